"""python -m benchmarks.variants: false alarms among variants and among categories, and `deltaInterval`'s coverage.

Each simulated run draws its cases' chances of passing afresh, and goes through the hub's own comparison. Exits 1
where false alarms are above 5%, or the interval holds the true difference in fewer than 94% of runs.
"""

import random
import sys
from statistics import fmean

from benchmarks.simulation import KINDS, comparer_with, simulated_side
from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.runs import SuiteSetup
from punica_evals_tui.hub.analysis.compare import variant_facts
from punica_evals_tui.hub.analysis.statistics import ALPHA

RUNS = 2000
VARIANTS = ("a", "b", "c", "d")
CATEGORIES = 8
# Cases, samples of each, and their kind.
SUITES = ((30, 5, "mixed"), (100, 1, "mixed"), (100, 5, "hard"), (300, 1, "hard"))
SUITES_OF_CATEGORIES = ((30, 1, "easy"), (30, 1, "hard"), (30, 5, "mixed"), (100, 1, "mixed"), (400, 1, "hard"))


def suite(size, samples):
    setup = SuiteSetup(id="s", samples=samples, engines={"e": {}}, variants={name: {} for name in VARIANTS})
    return setup, [Case(str(n), n, category=f"k{n % CATEGORIES}") for n in range(size)]


def variants_trial(setup, cases, shape, rng):
    """Whether any of four equal variants is `worse`: as the product says, and by each variant's own p-value."""
    chances = [rng.betavariate(*shape) for _ in cases]
    comparer = comparer_with(simulated_side(setup, cases, chances, rng), setup, cases)
    sides = [simulated_side(setup, cases, chances, rng, name) for name in VARIANTS]
    metrics = [facts.metrics["x"] for facts in variant_facts(comparer, sides)]
    return (
        any(metric.change == "worse" for metric in metrics),
        any(metric.delta < 0 and metric.p_value <= ALPHA for metric in metrics),
    )


def categories_trial(setup, cases, shape, rng):
    """Whether any category of an equal variant is `worse`; whether its interval holds, and that of a poorer one."""
    chances = [rng.betavariate(*shape) for _ in cases]
    comparer = comparer_with(simulated_side(setup, cases, chances, rng), setup, cases)
    equal = comparer.facts(simulated_side(setup, cases, chances, rng))
    poorer = comparer.facts(simulated_side(setup, cases, [0.8 * chance for chance in chances], rng))

    def holds(facts, truth):
        low, high = facts.metrics["x"].delta_interval
        return low <= truth <= high

    return (
        any(by_metric["x"].change == "worse" for by_metric in equal.category_changes.values()),
        holds(equal, 0),
        holds(poorer, -0.2 * shape[0] / sum(shape)),
    )


def shares(trial, size, samples, kind, runs=RUNS):
    rng, (setup, cases) = random.Random(f"{size} {samples} {kind}"), suite(size, samples)
    return [fmean(column) for column in zip(*(trial(setup, cases, KINDS[kind], rng) for _ in range(runs)), strict=True)]


def main():
    sound = True
    print("| Cases | Samples | Kind | Any false `worse` | Without Holm's correction |\n|---|---|---|---|---|")
    for size, samples, kind in SUITES:
        corrected, uncorrected = shares(variants_trial, size, samples, kind)
        print(f"| {size} | {samples} | {kind} | {corrected:.1%} | {uncorrected:.1%} |", flush=True)
        sound &= corrected <= ALPHA
    print("\n| Cases | Samples | Kind | Any category falsely `worse` | Coverage, no change | Coverage, a fifth lower |")
    print("|---" * 6 + "|")
    for size, samples, kind in SUITES_OF_CATEGORIES:
        alarms, *covered = shares(categories_trial, size, samples, kind)
        print(f"| {size} | {samples} | {kind} | {alarms:.1%} | {covered[0]:.1%} | {covered[1]:.1%} |", flush=True)
        sound &= alarms <= ALPHA and min(covered) >= 0.94
    return not sound


if __name__ == "__main__":
    sys.exit(main())
