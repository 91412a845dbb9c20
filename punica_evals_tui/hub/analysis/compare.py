"""A run against a baseline: what was changed, what it did, and how sure that is."""

from collections.abc import Callable, Iterable, Sequence

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.datatypes.results import Change, Drop, Metric, SuiteResult, ThresholdCheck
from punica_evals_tui.datatypes.runs import SuiteSetup
from punica_evals_tui.datatypes.samples import OK_RATE
from punica_evals_tui.hub.analysis import statistics
from punica_evals_tui.hub.analysis.aggregate import with_met
from punica_evals_tui.store.baseline import Baseline

# Gives a metric's mean for each case that has one, by the case's position.
CaseMeans = Callable[[str], Iterable[tuple[int, float]]]
# Settings that the first release did not record. Where the older side lacks one, that is no change.
_RECORDED_LATER = ("imports",)


def baseline_means(baseline: Baseline | None, setup: SuiteSetup, cases: Sequence[Case]) -> dict[str, float]:
    if baseline is None:
        return {}
    if not setup.some_cases:
        return {name: metric["mean"] for name, metric in baseline.metrics.items()}
    # A few cases against the mean of all would show which were picked, not what changed.
    known = [baseline.cases[case.id].means for case in cases if case.id in baseline.cases]
    by_metric = {name: [means[name] for means in known if name in means] for name in baseline.metrics}
    return {name: statistics.mean(means) for name, means in by_metric.items() if means}


def with_deltas(result: SuiteResult, before: dict[str, float]) -> SuiteResult:
    def measured(metric: Metric, old: float | None) -> Metric:
        delta = None if old is None or metric.mean is None else statistics.differences([(old, metric.mean)])[0]
        return metric.model_copy(update={"baseline": old, "delta": delta})

    metrics = {name: measured(metric, before.get(name)) for name, metric in result.metrics.items()}
    return result.model_copy(update={"metrics": metrics})


def setting_changes(before: dict[str, Json], after: dict[str, Json], prefix: str = "") -> list[Change]:
    return [
        Change.of(prefix + ("target." + name if not prefix and name in ("kind", "id") else name), old, new)
        for name in {**after, **before}
        if (old := before.get(name)) != (new := after.get(name)) and not (old is None and name in _RECORDED_LATER)
    ]


class Comparison:
    """Pairs a run's cases with a baseline's. A case pairs where its input and expectation are unchanged."""

    def __init__(self, setup: SuiteSetup, cases: Sequence[Case], means: CaseMeans, baseline: Baseline) -> None:
        self._setup, self._cases, self._means, self._baseline = setup, cases, means, baseline
        self._before = [paired_means(baseline, case) for case in cases]

    def _pairs(self, metric: str) -> list[tuple[int, float, float]]:
        """The position, the mean before and the mean now."""
        before = self._before
        return sorted(
            (position, old[metric], now)
            for position, now in self._means(metric)
            if (old := before[position]) and metric in old
        )

    def tested(self, result: SuiteResult) -> SuiteResult:
        """With each metric's delta and `change`, and the settings that differ."""
        result = with_deltas(result, baseline_means(self._baseline, self._setup, self._cases))
        metrics = {name: self._test(name, metric) for name, metric in result.metrics.items()}
        update = {
            "metrics": metrics | self._vanished(metrics),
            "changes": self._changes(result.target),
            "baseline_run_id": self._baseline.run_id,
            "baseline_worse_than": self._baseline.worse_than,
            "baseline_updated": False,
        }
        return result.model_copy(update=update)

    def _vanished(self, metrics: dict[str, Metric]) -> dict[str, Metric]:
        """Metrics that a wildcard guards, which unchanged cases had in the baseline and now lack."""
        return {
            name: Metric(threshold=threshold, met=False)
            for name in self._baseline.metrics
            if name not in metrics
            and (threshold := self._setup.rules.threshold_of(name))
            and threshold.no_regression
            and any(ok_rate and name in (self._before[position] or ()) for position, ok_rate in self._means(OK_RATE))
        }

    def _is_added(self, metric: str) -> bool:
        """Whether only added cases have it, under a wildcard that the baseline has other metrics for."""
        rules, baseline = self._setup.rules, self._baseline
        wildcard = rules.governing_name(metric)
        return (
            wildcard not in (None, metric)
            and not any(self._cases[position].id in baseline.cases for position, _ in self._means(metric))
            and any(rules.governing_name(other) == wildcard and self._pairs(other) for other in baseline.metrics)
        )

    def _should_pair(self, metric: str, category: str | None = None) -> int:
        known = self._baseline.cases
        if category is None and not self._setup.some_cases:
            return sum(metric in entry.means for entry in known.values())
        chosen = (case for case in self._cases if category in (None, case.category) and case.id in known)
        return sum(metric in known[case.id].means for case in chosen)

    def _too_few(self, metric: str, paired: int, wanted: int) -> bool:
        """Cases that a trial picks may all be new, which is no failure."""
        return paired * 2 < wanted or not (paired or self._setup.some_cases or self._is_added(metric))

    def _test(self, name: str, metric: Metric) -> Metric:
        if metric.summary:
            return metric
        pairs = self._pairs(name)
        guarded = bool(metric.threshold and metric.threshold.no_regression)
        wanted = self._should_pair(name)
        update: dict[str, Json] = {
            "paired": len(pairs),
            "baseline_cases": wanted,
            "too_few_pairs": guarded and self._too_few(name, len(pairs), wanted),
            "checks": [self._test_category(name, metric, check, pairs) for check in metric.checks],
            # Where nothing was compared, "same" would claim that something was.
            "change": "unclear" if guarded or metric.baseline is not None else None,
            "p_value": None,
            "detectable": None,
        }
        if pairs:
            deltas = statistics.differences(pair[1:] for pair in pairs)
            unit_range = all(0 <= before <= 1 and 0 <= after <= 1 for _, before, after in pairs)
            update["change"], update["p_value"] = statistics.direction(deltas, lower_is_better=_lower_is_better(metric))
            update["detectable"] = statistics.detectable_drop(deltas, unit_range=unit_range)
        return with_met(metric.model_copy(update=update))

    def _test_category(
        self, name: str, metric: Metric, check: ThresholdCheck, pairs: list[tuple[int, float, float]]
    ) -> ThresholdCheck:
        if not check.threshold.no_regression:
            return check
        category = check.threshold.category
        deltas = statistics.differences(pair[1:] for pair in pairs if self._cases[pair[0]].category == category)
        worse = statistics.direction(deltas, lower_is_better=_lower_is_better(metric))[0] == "worse"
        too_few = self._too_few(name, len(deltas), self._should_pair(name, category))
        return check.model_copy(update={"regressed": worse or too_few})

    def with_moved_cases(self, result: SuiteResult) -> SuiteResult:
        """With the cases that got worse or better, judged by the `change` that each metric has in `result`."""
        drops, rises = self._moved(result, "worse"), self._moved(result, "better")
        broken = {drop.case_id for drop in drops if drop.confirmed}
        flaky = ({*result.flaky} | {drop.case_id for drop in drops}) - broken
        update = {
            "drops": drops,
            "regressed": [drop.case_id for drop in drops],
            "rises": rises,
            "improved": [rise.case_id for rise in rises],
            "flaky": [case.id for case in self._cases if case.id in flaky],
        }
        return result.model_copy(update=update)

    def _moved(self, result: SuiteResult, direction: str) -> list[Drop]:
        """Each case once, by the move that says most; gated metrics and large moves first."""
        best: dict[int, tuple[tuple[bool, bool, float], int, str, float, float]] = {}
        for order, (name, metric) in enumerate(result.metrics.items()):
            falling = (direction == "worse") != _lower_is_better(metric)
            pairs = self._pairs(name)
            for (position, before, after), delta in zip(
                pairs, statistics.differences(p[1:] for p in pairs), strict=True
            ):
                if delta and (delta < 0) == falling:
                    confirmed = metric.change == direction or (before, after) == ((1, 0) if falling else (0, 1))
                    weight = confirmed, metric.gated, round(abs(delta), 12)
                    if position not in best or weight > best[position][0]:
                        best[position] = weight, order, name, before, after
        ranked = sorted(best.items(), key=lambda at: (not at[1][0][1], -at[1][0][2], not at[1][0][0], at[1][1], at[0]))
        return [
            Drop(case_id=self._cases[position].id, metric=name, before=before, after=after, confirmed=weight[0])
            for position, (weight, _, name, before, after) in ranked
        ]

    def _changes(self, target: dict[str, Json]) -> list[Change]:
        setup, baseline = self._setup, self._baseline
        changes = setting_changes(baseline.target, target)
        if baseline.samples != setup.samples:
            changes.append(Change.of("samples", baseline.samples, setup.samples))
        if baseline.engines.keys() != setup.engines.keys():
            changes.append(Change.of("engines", list(baseline.engines), list(setup.engines)))
        for engine, options in setup.engines.items():
            settings = setup.engine_settings.get(engine, {})
            before = baseline.engine_settings.get(engine, settings) | baseline.engines.get(engine, options)
            changes += setting_changes(before, settings | options, f"engines.{engine}.")
        ids = {case.id for case in self._cases}
        added = [case.id for case in self._cases if case.id not in baseline.cases]
        unpaired = (case for case, before in zip(self._cases, self._before, strict=True) if before is None)
        edited = [case.id for case in unpaired if case.id in baseline.cases]
        removed = [] if setup.some_cases else [case_id for case_id in baseline.cases if case_id not in ids]
        if added:
            changes.append(Change.of("cases.added", None, added))
        if removed:
            changes.append(Change.of("cases.removed", removed, None))
        if edited:
            changes.append(Change.of("cases.edited", None, edited))
        return changes


def paired_means(baseline: Baseline, case: Case) -> dict[str, float] | None:
    """The baseline's means for a case, unless the case is new or was edited."""
    old = baseline.cases.get(case.id)
    return old.means if old and (old.input, old.expect) == (case.input_hash, case.expect_hash) else None


def _lower_is_better(metric: Metric) -> bool:
    # A version 1 result has only the threshold to tell.
    return metric.lower_is_better or bool(metric.threshold and metric.threshold.lower_is_better and not metric.checks)


def against(
    result: SuiteResult, setup: SuiteSetup, cases: Sequence[Case], means: CaseMeans, baseline: Baseline | None
) -> SuiteResult:
    if baseline is None:
        return result
    comparison = Comparison(setup, cases, means, baseline)
    return comparison.with_moved_cases(comparison.tested(result))
