"""A run against a baseline: what was changed, what it did, and how sure that is."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.metrics import CategoryChange, Difference, Direction, Figures, Metric, ThresholdCheck
from punica_evals_tui.datatypes.results import Comparison, Drop, Measurements, SuiteFacts
from punica_evals_tui.datatypes.runs import SuiteSetup
from punica_evals_tui.datatypes.samples import OK_RATE
from punica_evals_tui.hub import changes
from punica_evals_tui.hub.analysis import statistics
from punica_evals_tui.store.baseline import Baseline

# With fewer pairs than this, the test misses too much, so noRegression also counts the cases that broke.
SMALL_SUITE = 20
# With this many samples a side, luck takes a case from all passing to all failing once in 1,024 runs at most.
_SAMPLES_TO_TRUST_ONE_CASE = 5

# Gives a metric's mean for each case that has one, by the case's position.
CaseMeans = Callable[[str], Iterable[tuple[int, float]]]


class Side(NamedTuple):
    """One target's answers to a suite's cases."""

    measured: Measurements
    means: CaseMeans
    # The means with the worst score in each failed call's place. It gives None where they are no different.
    worst_means: Callable[[str], Iterable[tuple[int, float]] | None] = lambda _: None


class Pair(NamedTuple):
    """One case's mean in the baseline and now."""

    position: int
    before: float
    after: float


class Pairs:
    """The paired cases of one metric, over the suite or over one category. Arrays keep a large suite's small."""

    def __init__(self, pairs: Iterable[Pair], *, lower_is_better: bool) -> None:
        self.lower_is_better = lower_is_better
        self.positions, self.before, self.after = array("q"), array("d"), array("d")
        for pair in pairs:
            self.positions.append(pair.position)
            self.before.append(pair.before)
            self.after.append(pair.after)
        self.deltas = statistics.differences(zip(self.before, self.after, strict=True))

    def __len__(self) -> int:
        return len(self.positions)

    def __iter__(self) -> Iterator[Pair]:
        return map(Pair, self.positions, self.before, self.after)

    @cached_property
    def test(self) -> tuple[Direction, float | None]:
        return statistics.direction(self.deltas, lower_is_better=self.lower_is_better)

    @cached_property
    def unit_range(self) -> bool:
        return all(0 <= mean <= 1 for mean in self.before + self.after)

    def is_worse(self, delta: float) -> bool:
        return delta > 0 if self.lower_is_better else delta < 0

    @cached_property
    def _whole_moves(self) -> list[float]:
        """The deltas of the cases that went from 1 to 0, or from 0 to 1."""
        return [delta for delta in self.deltas if abs(delta) == 1] if self.unit_range else []

    @property
    def broken(self) -> int:
        return sum(map(self.is_worse, self._whole_moves))

    @property
    def mended(self) -> int:
        return len(self._whole_moves) - self.broken

    def by_category(self, cases: Sequence[Case]) -> dict[str, "Pairs"]:
        grouped = defaultdict(list)
        for index, position in enumerate(self.positions):
            grouped[cases[position].category].append(index)
        return {category: self._only(indexes) for category, indexes in grouped.items()}

    def _only(self, indexes: Iterable[int]) -> "Pairs":
        chosen = (Pair(self.positions[index], self.before[index], self.after[index]) for index in indexes)
        return Pairs(chosen, lower_is_better=self.lower_is_better)


class _Move(NamedTuple):
    """How one case moved on one metric. Of a case's moves, the greatest says most."""

    confirmed: bool
    gated: bool
    size: float


class Comparer:
    """Pairs a run's cases with a baseline's. A case pairs where its input and expectation are unchanged."""

    def __init__(self, setup: SuiteSetup, cases: Sequence[Case], baseline: Baseline) -> None:
        self._setup, self._rules, self._cases, self._baseline = setup, setup.rules, cases, baseline
        self._before = [baseline.paired_means(case) for case in cases]

    def pairs(self, metric: str, means: Iterable[tuple[int, float]]) -> Pairs:
        before, now = self._before, dict(means)
        found = (Pair(at, before[at][metric], now[at]) for at in sorted(now) if metric in before[at])
        return Pairs(found, lower_is_better=self._rules.lower_is_better(metric))

    def so_far(self, side: Side, variants: Sequence[SuiteFacts] = ()) -> SuiteFacts:
        """For a run that is going: each metric's delta, but no test."""
        metrics = {}
        for name, figures in side.measured.metrics.items():
            deltas = self.pairs(name, side.means(name)).deltas
            delta = statistics.mean_difference(deltas) if deltas else None
            metrics[name] = Metric.of(
                figures, Difference(baseline=self._mean_before(name), delta=delta), figures.checks
            )
        return SuiteFacts.of(side.measured, Comparison(), metrics, side.measured.flaky, variants)

    def facts(
        self, side: Side, variants: Sequence[SuiteFacts] = (), corrected: Mapping[str, Direction | None] | None = None
    ) -> SuiteFacts:
        """`corrected` gives each metric's `change`, where this is one comparison of several."""
        measured, baseline = side.measured, self._baseline
        metrics: dict[str, Metric] = {}
        by_category: dict[str, dict[str, CategoryChange]] = defaultdict(dict)
        worse, better = _Moves(self._cases, "worse"), _Moves(self._cases, "better")
        for name, figures in measured.metrics.items():
            pairs = self.pairs(name, side.means(name))
            change = corrected[name] if corrected else pairs.test[0]
            metrics[name] = metric = self._metric(name, figures, side, pairs, change)
            for category, found in _category_changes(pairs.by_category(self._cases)).items():
                by_category[category][name] = found
            worse.add(name, metric, pairs)
            better.add(name, metric, pairs)
        drops, rises = worse.ranked(), better.ranked()
        comparison = Comparison(
            baseline_run_id=baseline.run_id,
            changes=changes.since_baseline(baseline, self._setup, self._cases, measured.target, measured.models_seen),
            regressed=[drop.case_id for drop in drops],
            drops=drops,
            improved=[rise.case_id for rise in rises],
            rises=rises,
            category_changes={name: by_category[name] for name in measured.categories if name in by_category},
        )
        unsure = {*measured.flaky, *comparison.regressed} - {drop.case_id for drop in drops if drop.confirmed}
        flaky = [case.id for case in self._cases if case.id in unsure]
        return SuiteFacts.of(measured, comparison, metrics | self._vanished(side), flaky, variants)

    def _metric(self, name: str, figures: Figures, side: Side, pairs: Pairs, change: Direction | None) -> Metric:
        before = self._mean_before(name)
        if figures.summary:
            both = [(before, figures.mean)] if before is not None and figures.mean is not None else []
            delta = next(iter(statistics.differences(both)), None)
            return Metric.of(figures, Difference(baseline=before, delta=delta), figures.checks)
        guarded = bool(figures.threshold and figures.threshold.no_regression)
        if not pairs:
            # Where nothing was compared, "same" would claim that something was.
            change = "unclear" if guarded or before is not None else None
        has_no_regression = any(bound.no_regression for bound in self._rules.thresholds_of(name))
        worst_means = side.worst_means(name) if has_no_regression else None
        worst = None if worst_means is None else self.pairs(name, worst_means)
        wanted = self._should_pair(name)
        difference = Difference(
            baseline=before,
            delta=statistics.mean_difference(pairs.deltas) if pairs else None,
            delta_interval=statistics.delta_interval(pairs.deltas, unit_range=pairs.unit_range) if pairs else None,
            change=change,
            paired=len(pairs),
            p_value=pairs.test[1],
            detectable=statistics.detectable_drop(pairs.deltas, unit_range=pairs.unit_range),
            broken=pairs.broken,
            mended=pairs.mended,
            baseline_cases=wanted,
            unpaired=sum(1 for _ in side.means(name)) - len(pairs),
            too_few_pairs=guarded and self._too_few(name, side, len(pairs), wanted),
            too_many_broken=guarded and self._too_many_broken(pairs),
            worse_with_failed_calls=guarded and worst is not None and self._regressed(worst),
        )
        checks = [self._tested(name, check, side, [pairs, *filter(None, [worst])]) for check in figures.checks]
        return Metric.of(figures, difference, checks)

    def _tested(self, name: str, check: ThresholdCheck, side: Side, views: list[Pairs]) -> ThresholdCheck:
        """noRegression on one category. `views` are the pairs as measured, and then with the failed calls."""
        category = check.threshold.category
        if not check.threshold.no_regression or category is None:
            return check
        of_category = [view.by_category(self._cases).get(category) for view in views]
        regressed = any(self._regressed(pairs) for pairs in of_category if pairs)
        too_few = self._too_few(name, side, len(of_category[0] or ()), self._should_pair(name, category))
        return check.model_copy(update={"regressed": regressed, "too_few_pairs": too_few})

    def _regressed(self, pairs: Pairs) -> bool:
        return pairs.test[0] == "worse" or self._too_many_broken(pairs)

    def _too_many_broken(self, pairs: Pairs) -> bool:
        if len(pairs) >= SMALL_SUITE:
            return False
        if min(self._setup.samples, self._baseline.samples) >= _SAMPLES_TO_TRUST_ONE_CASE:
            return pairs.broken > 0
        return pairs.broken * 2 > len(pairs)

    def _mean_before(self, metric: str) -> float | None:
        baseline = self._baseline
        if not self._setup.some_cases:
            return baseline.metrics[metric]["mean"] if metric in baseline.metrics else None
        # A few cases against the mean of all would show which were picked, not what changed.
        known = (baseline.cases[case.id].means for case in self._cases if case.id in baseline.cases)
        means = [of_case[metric] for of_case in known if metric in of_case]
        return statistics.mean(means) if means else None

    def _should_pair(self, metric: str, category: str | None = None) -> int:
        known = self._baseline.cases
        if category is None and not self._setup.some_cases:
            return self._baseline.cases_with(metric)
        chosen = (case for case in self._cases if category in (None, case.category) and case.id in known)
        return sum(metric in known[case.id].means for case in chosen)

    def _too_few(self, metric: str, side: Side, paired: int, wanted: int) -> bool:
        """Cases that a trial picks may all be new, which is no failure."""
        return paired * 2 < wanted or not (paired or self._setup.some_cases or self._is_added(metric, side))

    def _is_added(self, metric: str, side: Side) -> bool:
        """Whether only added cases have it, under a wildcard that has other metrics to compare."""
        wildcards = set(self._rules.entries_for(metric)) - {metric}
        if any(self._cases[position].id in self._baseline.cases for position, _ in side.means(metric)):
            return False
        others = (other for other in self._baseline.metrics if wildcards & set(self._rules.entries_for(other)))
        return any(self.pairs(other, side.means(other)) for other in others)

    def _vanished(self, side: Side) -> dict[str, Metric]:
        """Metrics that a wildcard guards, which unchanged cases had in the baseline and now lack."""
        vanished = {}
        for name in self._baseline.metrics:
            threshold = self._rules.threshold_of(name)
            if name not in side.measured.metrics and threshold and threshold.no_regression:
                answered = (position for position, ok_rate in side.means(OK_RATE) if ok_rate)
                if any(name in self._before[position] for position in answered):
                    vanished[name] = Metric(threshold=threshold)
        return vanished


def _category_changes(by_category: Mapping[str, Pairs]) -> dict[str, CategoryChange]:
    corrected = statistics.holm([pairs.test for pairs in by_category.values()])
    return {
        category: CategoryChange(
            delta=statistics.mean_difference(pairs.deltas),
            change=change,
            before=statistics.mean(pairs.before),
            after=statistics.mean(pairs.after),
            paired=len(pairs),
            broken=sum(pairs.is_worse(delta) and abs(delta) > 0.5 for delta in pairs.deltas) if pairs.unit_range else 0,
        )
        for (category, pairs), change in zip(by_category.items(), corrected, strict=True)
    }


class _Moves:
    """The cases that got worse, or those that got better. Each is listed once, by the move that says most."""

    def __init__(self, cases: Sequence[Case], direction: Direction) -> None:
        self._cases, self._direction = cases, direction
        self._best: dict[int, tuple[_Move, str, Pair]] = {}

    def add(self, name: str, metric: Metric, pairs: Pairs) -> None:
        for pair, delta in zip(pairs, pairs.deltas, strict=True):
            if delta and pairs.is_worse(delta) == (self._direction == "worse"):
                confirmed = metric.change == self._direction or {pair.before, pair.after} == {0, 1}
                move = _Move(confirmed, metric.gated, round(abs(delta), 12))
                if pair.position not in self._best or move > self._best[pair.position][0]:
                    self._best[pair.position] = move, name, pair

    def ranked(self) -> list[Drop]:
        """Gated metrics first, then large moves, then confirmed ones, then in the dataset's order."""

        def order(position: int) -> tuple[bool, float, bool, int]:
            move = self._best[position][0]
            return not move.gated, -move.size, not move.confirmed, position

        drops = []
        for position in sorted(self._best, key=order):
            move, name, pair = self._best[position]
            case_id = self._cases[position].id
            drops.append(
                Drop(case_id=case_id, metric=name, before=pair.before, after=pair.after, confirmed=move.confirmed)
            )
        return drops


def alone(measured: Measurements, variants: Sequence[SuiteFacts] = ()) -> SuiteFacts:
    """With nothing to compare with."""
    metrics = {name: Metric.of(figures, Difference(), figures.checks) for name, figures in measured.metrics.items()}
    return SuiteFacts.of(measured, Comparison(), metrics, measured.flaky, variants)


def variant_facts(comparer: Comparer, sides: Sequence[Side]) -> list[SuiteFacts]:
    """Each variant against the suite's own target, with Holm's correction over the variants."""
    corrected: list[dict[str, Direction | None]] = [{} for _ in sides]
    for name in dict.fromkeys(name for side in sides for name in side.measured.metrics):
        having = [index for index, side in enumerate(sides) if name in side.measured.metrics]
        tests = [comparer.pairs(name, sides[index].means(name)).test for index in having]
        for index, change in zip(having, statistics.holm(tests), strict=True):
            corrected[index][name] = change
    return [comparer.facts(side, corrected=of_side) for side, of_side in zip(sides, corrected, strict=True)]
