"""python -m benchmarks.variants: how often one of four variants that equal the reference is called `worse`.

Each simulated run draws its cases' chances of passing afresh, gives the reference and every variant the same chances,
and goes through the hub's own comparison of variants. Exits 1 where false alarms are above 5%.
"""

import random
import sys
from statistics import fmean

from benchmarks.simulation import HEADER, KINDS, simulated_totals
from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.runs import SuiteSetup
from punica_evals_tui.hub.analysis.aggregate import aggregate
from punica_evals_tui.hub.analysis.baseline_entry import entry_for
from punica_evals_tui.hub.analysis.statistics import ALPHA
from punica_evals_tui.hub.analysis.variants import against_reference

RUNS = 2000
VARIANTS = ("a", "b", "c", "d")
# Cases, samples of each, and their kind.
SUITES = ((30, 5, "mixed"), (100, 1, "mixed"), (100, 5, "hard"), (300, 1, "hard"))


def trial(setup, cases, shape, rng):
    """Whether any variant is `worse`: as the product says, and by each variant's own p-value."""
    chances = [rng.betavariate(*shape) for _ in cases]
    first = simulated_totals(setup, cases, chances, rng)
    reference = entry_for(aggregate(HEADER, first, cases), setup, cases, first.case_means)
    totals = {name: simulated_totals(setup, cases, chances, rng) for name in VARIANTS}
    results = [aggregate(HEADER, totals[name], cases, name) for name in VARIANTS]
    means = {name: totals[name].case_means for name in VARIANTS}
    metrics = [result.metrics["x"] for result in against_reference(results, means, setup, cases, reference)]
    return (
        any(metric.change == "worse" for metric in metrics),
        any(metric.delta < 0 and metric.p_value <= ALPHA for metric in metrics),
    )


def main():
    print("| Cases | Samples | Kind | Any false `worse` | Without Holm's correction |\n|---|---|---|---|---|")
    sound = True
    for size, samples, kind in SUITES:
        setup = SuiteSetup(id="s", samples=samples, engines={"e": {}}, variants={name: {} for name in VARIANTS})
        rng, cases = random.Random(f"{size} {samples} {kind}"), [Case(str(n), n) for n in range(size)]
        trials = [trial(setup, cases, KINDS[kind], rng) for _ in range(RUNS)]
        corrected, uncorrected = map(fmean, zip(*trials, strict=True))
        print(f"| {size} | {samples} | {kind} | {corrected:.1%} | {uncorrected:.1%} |", flush=True)
        sound &= corrected <= ALPHA
    return not sound


if __name__ == "__main__":
    sys.exit(main())
