"""python -m benchmarks.early_stopping: how often `--stop-early` stops a sound suite, and how soon a broken one.

Every run takes its order from `shuffled` and its verdict from `EarlyStop`. Exits 1 where sound suites are stopped
more often than simulation error explains.
"""

import heapq
import math
import random
import sys
from dataclasses import dataclass
from statistics import fmean, median, quantiles

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.rules import Threshold
from punica_evals_tui.hub.running.early_stop import RISK, EarlyStop, Guard, shuffled

SOUND_RUNS, SOUND_CASES = 4000, 200
BROKEN_RUNS, BROKEN_CASES = 400, 1319


@dataclass(frozen=True)
class Conditions:
    """What a simulated run has to cope with."""

    samples: int = 1
    failures_first: bool = False
    failures_faster: bool = False
    failed_calls: float = 0.0


CONDITIONS = {
    "1 sample a case": Conditions(),
    "5 samples a case": Conditions(samples=5),
    "Dataset sorted, failures first": Conditions(failures_first=True),
    "Failures answer 10 times faster, 64 in flight": Conditions(failures_faster=True),
    "30% of calls fail": Conditions(failed_calls=0.3),
    "All of these, with 5 samples": Conditions(5, failures_first=True, failures_faster=True, failed_calls=0.3),
}


def case_mean(chance, conditions, rng):
    """None where every call of the case failed."""
    scores = [rng.random() < chance for _ in range(conditions.samples) if rng.random() >= conditions.failed_calls]
    return sum(scores) / len(scores) if scores else None


def arrivals(order, scores, in_flight=64):
    """The order in which cases complete, where a passing case takes ten times as long as a failing one."""
    free_at, done = [0.0] * in_flight, []
    for position in order:
        end = free_at[0] + 1 + 9 * (scores[position] or 0)
        heapq.heapreplace(free_at, end)
        done.append((end, position))
    return [position for _, position in sorted(done, key=lambda entry: entry[0])]


def cases_until_stop(guard, order, scores, arrival=None):
    stop = EarlyStop([guard], order)
    for position in arrival or order:
        stop.add(position, {} if scores[position] is None else {"x": scores[position]})
        if stop.sure_to_fail:
            return stop.sure_to_fail.cases_seen
    return None


def sound_run(conditions, order, chances, rng):
    """Whether it is stopped: with `min` at exactly its final mean, and unchanged under `noRegression`."""
    pairs = [(case_mean(chance, conditions, rng), case_mean(chance, conditions, rng)) for chance in chances]
    if conditions.failures_first:
        pairs.sort(key=lambda pair: pair[1] or 0)
    before, scores = zip(*pairs, strict=True)
    arrival = arrivals(order, scores) if conditions.failures_faster else order
    guards = (
        Guard("x", Threshold(min=fmean(score for score in scores if score is not None))),
        Guard("x", Threshold(no_regression=True), baseline=before.__getitem__),
    )
    return [cases_until_stop(guard, order, scores, arrival) is not None for guard in guards]


def orders(size, runs):
    cases = [Case(str(number), number) for number in range(size)]
    return [shuffled(cases, f"suite {run}") for run in range(runs)]


def sound_suites():
    print("| Conditions | Stopped, exactly at `min` | Stopped, unchanged under `noRegression` |\n|---|---|---|")
    rng, worst = random.Random("sound"), 0.0
    runs = [(order, [rng.betavariate(0.6, 0.4) for _ in order]) for order in orders(SOUND_CASES, SOUND_RUNS)]
    for name, conditions in CONDITIONS.items():
        stops = [sound_run(conditions, order, chances, rng) for order, chances in runs]
        at_min, unchanged = map(fmean, zip(*stops, strict=True))
        print(f"| {name} | {at_min:.2%} | {unchanged:.2%} |", flush=True)
        worst = max(worst, at_min, unchanged)
    return worst <= RISK + 2 * math.sqrt(RISK * (1 - RISK) / SOUND_RUNS)


def below(minimum, mean):
    scores = [float(position < round(mean * BROKEN_CASES)) for position in range(BROKEN_CASES)]
    return f"Mean {mean}, `min: {minimum}`", Guard("x", Threshold(min=minimum)), scores


def regressed(broke, fixed):
    same = BROKEN_CASES - broke - fixed
    before, scores = [1.0] * broke + [0.0] * (fixed + same), [0.0] * broke + [1.0] * fixed + [0.0] * same
    guard = Guard("x", Threshold(no_regression=True), baseline=before.__getitem__)
    return f"{broke} cases worse and {fixed} better, `noRegression`", guard, scores


def broken_suites():
    print("\n| Suite | Stopped | Cases run, median | Cases run, 9 runs in 10 |\n|---|---|---|---|")
    suites = [below(0.5, mean) for mean in (0.22, 0.35, 0.39, 0.45)] + [below(0.9, mean) for mean in (0.5, 0.8)]
    runs = orders(BROKEN_CASES, BROKEN_RUNS)
    for name, guard, scores in [*suites, regressed(360, 76), regressed(209, 152)]:
        stops = [cases_until_stop(guard, order, scores) for order in runs]
        seen = [stop or BROKEN_CASES for stop in stops]
        stopped = fmean(stop is not None for stop in stops)
        print(f"| {name} | {stopped:.0%} | {median(seen):,.0f} | {quantiles(seen, n=10)[-1]:,.0f} |", flush=True)


if __name__ == "__main__":
    held = sound_suites()
    broken_suites()
    sys.exit(not held)
