"""`--stop-early`: the order in which cases run, and the moment at which a suite is sure to fail."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.jsontext import digest
from punica_evals_tui.datatypes.rules import Threshold
from punica_evals_tui.datatypes.samples import OK_RATE
from punica_evals_tui.hub.analysis.sequential import MinimumTest, RegressionTest
from punica_evals_tui.hub.running.plan import Plan

# The chance of stopping a sound suite, over all of its thresholds together.
RISK = 0.01

Rule = Literal["min", "max", "noRegression"]


def shuffled(cases: Sequence[Case], suite: str) -> list[int]:
    """The cases' positions, in an order that depends only on their ids and the suite's."""
    return sorted(range(len(cases)), key=lambda position: digest(["stopEarly", suite, cases[position].id]))


class Guard(NamedTuple):
    """A threshold on the mean of a metric whose scores are in [0, 1]."""

    metric: str
    threshold: Threshold
    lower_is_better: bool = False
    # The baseline's mean for the case at a position, or None where the case doesn't pair.
    baseline: Callable[[int], float | None] | None = None
    # Whether the case at a position counts, for a threshold on one category.
    applies: Callable[[int], bool] | None = None

    @property
    def rules(self) -> list[Rule]:
        """Those that scores in [0, 1] can break."""
        threshold = self.threshold
        breakable: dict[Rule, bool] = {
            "min": threshold.min is not None and threshold.min > 0,
            "max": threshold.max is not None and threshold.max < 1,
            "noRegression": threshold.no_regression and self.baseline is not None,
        }
        return [rule for rule, can_break in breakable.items() if can_break]

    def covers(self, position: int) -> bool:
        return self.applies is None or self.applies(position)


@dataclass(frozen=True, slots=True)
class Finding:
    """The rule that the suite is sure to fail, and how many of its cases it took to know."""

    metric: str
    rule: Rule
    cases_seen: int
    threshold: Threshold = field(default_factory=Threshold, compare=False)

    @property
    def claim(self) -> str:
        """Such as "assert.pass in safety is below 0.9"."""
        bound = self.threshold
        what = self.metric + (f" in {bound.category}" if bound.category else "")
        if self.rule == "noRegression":
            return f"{what} is worse than the baseline (noRegression)"
        return f"{what} is below {bound.min:.15g}" if self.rule == "min" else f"{what} is above {bound.max:.15g}"


class _GuardTests:
    """The tests of one guard's rules. Each test looks for low scores, so a score is flipped where high is bad."""

    def __init__(self, guard: Guard, order: Sequence[int], risk: float) -> None:
        self.guard = guard
        self._enabled = True
        rules, threshold = guard.rules, guard.threshold
        cases = sum(map(guard.covers, order))
        self._min = MinimumTest(threshold.min or 0, cases, risk) if "min" in rules else None
        self._max = MinimumTest(1 - (threshold.max or 0), cases, risk) if "max" in rules else None
        self._regression = RegressionTest(risk) if "noRegression" in rules else None

    def check_range(self, score: float | None) -> None:
        """The tests hold only for scores in [0, 1], so one outside it turns them off."""
        if score is not None and not 0 <= score <= 1:
            self._enabled = False

    def add(self, position: int, score: float | None) -> Rule | None:
        """The rule that is sure to fail after this case, if any."""
        guard = self.guard
        if not guard.covers(position):
            return None
        before = guard.baseline(position) if self._regression and guard.baseline else None
        self.check_range(before)
        if not self._enabled:
            return None
        if self._min and self._min.add(score):
            return "min"
        if self._max and self._max.add(None if score is None else 1 - score):
            return "max"
        if self._regression and before is not None and score is not None:
            sign = -1 if guard.lower_is_better else 1
            if self._regression.add(sign * before, sign * score):
                return "noRegression"
        return None


class EarlyStop:
    """Watches one suite's cases complete, and says when the suite is sure to fail.

    The tests get the cases in `order`, not as they complete: wrong answers may well come back sooner than right ones.
    """

    def __init__(self, guards: Sequence[Guard], order: Sequence[int]) -> None:
        rules = sum(len(guard.rules) for guard in guards)
        self._tests = [_GuardTests(guard, order, RISK / rules) for guard in guards if guard.rules]
        self._order = order
        self._seen = 0
        # Completed cases that wait for an earlier one, by position: a score for each of `_tests`.
        self._waiting: dict[int, list[float | None]] = {}
        self._finding: Finding | None = None

    @property
    def sure_to_fail(self) -> Finding | None:
        return self._finding

    def add(self, position: int, means: Mapping[str, float]) -> None:
        """Takes a completed case, once. `means` lacks the metrics for which it got no score."""
        if self._finding or not self._tests:
            return
        scores = self._waiting[position] = [means.get(tests.guard.metric) for tests in self._tests]
        for tests, score in zip(self._tests, scores, strict=True):
            tests.check_range(score)
        if self._seen + len(self._waiting) >= len(self._order):
            # Every case is complete, so there is nothing to save and the gate decides.
            return
        while not self._finding and self._order[self._seen] in self._waiting:
            self._test_next_case()

    def _test_next_case(self) -> None:
        position = self._order[self._seen]
        self._seen += 1
        for tests, score in zip(self._tests, self._waiting.pop(position), strict=True):
            if rule := tests.add(position, score):
                self._finding = Finding(tests.guard.metric, rule, self._seen, tests.guard.threshold)
                return


def guards_of(plan: Plan) -> list[Guard]:
    """Those on the mean of a metric whose scores are declared to be from 0 to 1. Warns where there is none."""
    rules = plan.setup.rules
    declared = [known.name for metrics in rules.declared.values() for known in metrics]
    named = [name for name in dict.fromkeys([*rules.names, *declared, OK_RATE]) if not name.endswith("*")]
    guards = [
        Guard(
            name,
            bound,
            rules.lower_is_better(name),
            partial(_baseline_mean, plan, name) if plan.baseline else None,
            None if bound.category is None else partial(_is_in, plan, bound.category),
        )
        for name in named
        if name == OK_RATE or ((known := rules.declaration(name)) and known.unit and not known.summary)
        for bound in rules.thresholds_of(name)
        if bound.figure == "mean"
    ]
    if not any(guard.rules for guard in guards):
        plan.warn("--stop-early has nothing to watch: it needs a threshold on the mean of scores from 0 to 1")
    return guards


def _baseline_mean(plan: Plan, metric: str, position: int) -> float | None:
    return plan.baseline.paired_means(plan.cases[position]).get(metric) if plan.baseline else None


def _is_in(plan: Plan, category: str, position: int) -> bool:
    return plan.cases[position].category == category
