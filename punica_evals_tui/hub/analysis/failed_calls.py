"""Failed calls as the gate sees them: each is a failed answer with the worst score, though no figure counts it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.rules import Threshold
from punica_evals_tui.datatypes.samples import OK_RATE
from punica_evals_tui.hub.analysis.allowances import Allowed
from punica_evals_tui.hub.analysis.totals import Gap, MetricTotals, RunningTotals


def _expect_keys(case: Case) -> set[str]:
    """With those one level down: {"fields": {"total": 9}} has `fields` and `total`."""
    if not isinstance(case.expect, dict):
        return set()
    inner = (key for value in case.expect.values() if isinstance(value, dict) for key in value)
    return {*case.expect, *inner}


class FailedCalls:
    """The failed calls that no threshold on target.okRate allows for."""

    def __init__(self, totals: RunningTotals, cases: Sequence[Case]) -> None:
        self._totals, self._cases, self._rules = totals, cases, totals.setup.rules
        self._keys_needed = cache(self._find_keys_needed)

    def gaps(self, metric: str, category: str | None = None) -> dict[int, Gap]:
        """Those of the cases that would have had a score of that metric."""
        if metric == OK_RATE:
            return {}  # there a failed call has its score of 0 already
        return {
            position: gap
            for position, gap in self._totals.gaps.items()
            if category in (None, self._cases[position].category) and self._would_score(metric, position)
        }

    def _would_score(self, metric: str, position: int) -> bool:
        needed = self._keys_needed(metric)
        return not needed or needed <= _expect_keys(self._cases[position])

    def _find_keys_needed(self, metric: str) -> set[str]:
        """`assert.contains` needs `contains`, as it is named after that key and no case without the key has it."""
        if metric not in self._totals.metrics:
            return set()
        needed = set(metric.split(".", 1))
        for position in self._totals.metrics[metric].positions:
            if not (needed := needed & _expect_keys(self._cases[position])):
                break
        return needed

    def lost_metrics(self) -> list[str]:
        """The metrics of checks that only cases with failed calls have. A wildcard must not lose sight of them."""
        keys = {key for position in self._totals.gaps for key in _expect_keys(self._cases[position])}
        declared = (known for metrics in self._rules.declared.values() for known in metrics if not known.summary)
        return [
            known.name
            for known in declared
            if known.name not in self._totals.metrics
            and known.name.partition(".")[2] in keys
            and self._rules.thresholds_of(known.name)
        ]

    def worst_scores(self, metric: str, bound: Threshold) -> list[float] | None:
        """One for each side that the threshold guards. None where a side has no end."""
        known, scores = self._rules.declaration(metric), self._totals.metrics.get(metric, MetricTotals()).scores
        lower_is_better = self._rules.lower_is_better(metric)
        if known and known.worst is not None:
            lowest, highest = (None, known.worst) if lower_is_better else (known.worst, None)
        elif (known and known.unit) or (scores.within_0_and_1 and not (known and known.lower_is_better)):
            lowest, highest = 0.0, 1.0
        else:
            return None
        ends = []
        if bound.min is not None or (bound.no_regression and not lower_is_better):
            ends.append(lowest)
        if bound.max is not None or (bound.no_regression and lower_is_better):
            ends.append(highest)
        return None if None in ends else [end for end in ends if end is not None]

    def worst_case_means(self, metric: str) -> Iterable[tuple[int, float]] | None:
        """For noRegression. None where no failed call counts, or the metric has no worst score."""
        gaps, worst = self.gaps(metric), self.worst_scores(metric, Threshold(no_regression=True))
        if not (gaps and worst and metric in self._totals.metrics):
            return None
        return self._totals.metrics[metric].filled(metric, gaps, worst[0]).case_means()

    def allowed(self) -> Counter[Allowed]:
        """The failed calls, by whether the thresholds allow for a failed answer in their place."""
        found: Counter[Allowed] = Counter()
        for position, gap in self._totals.gaps.items():
            found[min(self._allowed_by_engines(position), default=Allowed.NO)] += gap.failed_calls
        return found

    def _allowed_by_engines(self, position: int) -> Iterator[Allowed]:
        totals = self._totals
        for engine, said in totals.verdicts.items():
            reported = [name for name, owner in totals.owners.items() if owner == engine]
            expected = [name for name in reported if self._would_score(name, position)]
            if reported and not expected:
                continue  # it checks other cases only
            category = self._cases[position].category
            if not reported or said["pass"] or said["fail"]:
                yield totals.allowances.failed_call(engine, expected, category)
            elif by_scores := totals.allowances.by_any_threshold(expected, category):
                yield by_scores  # with no threshold, an engine that gives only scores can fail no answer
