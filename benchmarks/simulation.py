"""python -m benchmarks.simulation [CASES]...: how far the interval and the paired test can be trusted.

Each simulated run draws its cases' chances of passing afresh, then five samples of each, and
goes through the hub's own totals, baseline entry and comparison.
"""

import random
import sys
from statistics import fmean

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.runs import RunHeader, SuiteSetup
from punica_evals_tui.datatypes.samples import Sample, Verdict
from punica_evals_tui.datatypes.traces import Trace
from punica_evals_tui.hub.analysis.aggregate import Ending, measure
from punica_evals_tui.hub.analysis.baseline_rules import Candidate
from punica_evals_tui.hub.analysis.compare import Comparer, Side
from punica_evals_tui.hub.analysis.totals import RunningTotals

RUNS, SAMPLES, DROP = 2000, 5, 0.10
# The two parameters of a beta distribution of the cases' chances.
KINDS = {"easy": (19, 1), "hard": (3, 7), "mixed": (0.6, 0.4)}
HEADER = RunHeader(id="run", trace_id="trace", started_at="")
SETUP = SuiteSetup(id="s", samples=SAMPLES, engines={"e": {}})
VERDICTS = {passed: {"e": Verdict({"x": float(passed)})} for passed in (True, False)}
TRACE = Trace("answer")


def simulated_side(setup, cases, chances, rng, variant=None, header=HEADER):
    """One target's answers, each of which passes with its case's chance."""
    totals, numbers = RunningTotals(setup), range(1, setup.samples + 1)
    for position, (case, chance) in enumerate(zip(cases, chances, strict=True)):
        totals.add_case(position, case, [Sample(case.id, n, TRACE, VERDICTS[rng.random() < chance]) for n in numbers])
    return Side(measure(header, totals, cases, Ending("completed"), variant), totals.case_means)


def comparer_with(side, setup, cases):
    return Comparer(setup, cases, Candidate(side.measured, setup, cases, side.means).entry())


def trial(shape, cases, rng):
    truth, chances = shape[0] / sum(shape), [rng.betavariate(*shape) for _ in cases]
    first = simulated_side(SETUP, cases, chances, rng)
    comparer = comparer_with(first, SETUP, cases)

    def again(drop):
        # Every chance shrinks by one factor, so that the expected mean falls by `drop`.
        fallen = [chance * max(1 - drop / truth, 0) for chance in chances]
        return comparer.facts(simulated_side(SETUP, cases, fallen, rng)).metrics["x"]

    (low, high), unchanged = first.measured.metrics["x"].interval, again(0)
    stated = unchanged.detectable
    return (
        low <= truth <= high,
        unchanged.change == "worse",
        unchanged.delta < 0,
        again(DROP).change == "worse",
        stated,
        again(stated).change == "worse",
    )


def main(sizes):
    print("| Cases | Kind | Coverage | False `worse` | Any drop | Power, 10 points | Stated drop | Power there |")
    print("|---" * 8 + "|")
    sound = True
    for size in sizes:
        for kind, shape in KINDS.items():
            rng, cases = random.Random(f"{size} {kind}"), [Case(str(n), n) for n in range(size)]
            covered, alarms, drops, power, stated, reached = map(
                fmean, zip(*(trial(shape, cases, rng) for _ in range(RUNS)), strict=True)
            )
            figures = f"{covered:.1%} | {alarms:.1%} | {drops:.0%} | {power:.0%} | {stated:.2f} | {reached:.0%}"
            print(f"| {size} | {kind} | {figures} |", flush=True)
            sound &= covered >= 0.94 and alarms <= 0.05
    return not sound


if __name__ == "__main__":
    sys.exit(main([int(size) for size in sys.argv[1:]] or [10, 30, 100]))
