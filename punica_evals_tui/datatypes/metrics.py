"""One metric of a suite: its figures, its thresholds, and how it differs from a baseline's."""

from typing import Literal, Self

from pydantic import Field, computed_field

from punica_evals_tui.datatypes.model import Record
from punica_evals_tui.datatypes.rules import Threshold

Direction = Literal["worse", "better", "same", "unclear"]


def fields_of(value: Record, kind: type[Record]) -> dict[str, object]:
    """The fields that `kind` declares. `value` may be of a subclass, which has more."""
    return {name: getattr(value, name) for name in kind.model_fields}


class ThresholdCheck(Record):
    """One threshold, and what was measured for it."""

    threshold: Threshold
    value: float | None = None
    # The failed calls that count against it, and its value with the worst score in each one's place.
    failed_calls: int = 0
    worst: float | None = None
    # The run has no case that it applies to, as a trial left its category out.
    skipped: bool = False
    # Under noRegression: it is worse than in the baseline; fewer than half of its cases pair with that.
    regressed: bool = False
    too_few_pairs: bool = False
    # Why it has nothing to measure.
    problem: str | None = None

    @property
    def within_bounds(self) -> bool:
        return self.value is not None and self.threshold.admits(self.value)

    @property
    def holds_with_failed_calls(self) -> bool:
        return not self.failed_calls or (self.worst is not None and self.threshold.admits(self.worst))

    @computed_field  # type: ignore[prop-decorator]  # mypy can't yet check a decorated property
    @property
    def met(self) -> bool | None:
        if self.skipped:
            return None
        if self.problem or self.regressed or self.too_few_pairs:
            return False
        return self.within_bounds and self.holds_with_failed_calls


class Figures(Record):
    """The figures of one score over a suite."""

    n: int = 0
    mean: float | None = None
    p50: float | None = None
    p95: float | None = None
    pass_rate: float | None = None
    variance: float | None = None
    interval: tuple[float, float] | None = None
    # pass^k and pass@k, for k from 1 to `samples`; null unless every score is 0 or 1.
    pass_all: list[float | None] | None = None
    pass_any: list[float | None] | None = None
    engine: str | None = None
    lower_is_better: bool = False
    # The threshold on the suite's mean, and those on a category or on another figure.
    threshold: Threshold | None = None
    checks: list[ThresholdCheck] = Field(default_factory=list)
    # The failed calls that count against `threshold`, and the mean with the worst score in each one's place.
    failed_calls: int = 0
    worst: float | None = None
    # One figure for the whole suite, from an engine's summary: it has no interval and no test.
    summary: bool = False
    # Taken at an early stop, which biases it.
    partial: bool = False

    @property
    def gated(self) -> bool:
        return self.threshold is not None or bool(self.checks)


class Difference(Record):
    """One metric against a baseline, over the cases that pair."""

    baseline: float | None = None
    delta: float | None = None
    delta_interval: tuple[float, float] | None = None
    change: Direction | None = None
    paired: int = 0
    p_value: float | None = None
    # Roughly the smallest drop that this many pairs would show; null where they are too few.
    detectable: float | None = None
    # The paired cases that went from always passing to always failing, and the other way.
    broken: int = 0
    mended: int = 0
    # The baseline's cases that this run should have paired with, and this run's that have nothing to pair with.
    baseline_cases: int | None = None
    unpaired: int = 0
    # What fails noRegression, besides a `change` of "worse".
    too_few_pairs: bool = False
    too_many_broken: bool = False
    worse_with_failed_calls: bool = False

    @property
    def regressed(self) -> bool:
        return self.change == "worse" or self.too_many_broken or self.worse_with_failed_calls


class Metric(Difference, Figures):
    """One score over a suite: its figures, and how they differ from the baseline's."""

    @classmethod
    def of(cls, figures: Figures, difference: Difference, checks: list[ThresholdCheck]) -> Self:
        return cls.model_validate(fields_of(figures, Figures) | fields_of(difference, Difference) | {"checks": checks})

    @property
    def check_of_mean(self) -> ThresholdCheck | None:
        """`threshold`, in the form that the others have."""
        if self.threshold is None:
            return None
        return ThresholdCheck(
            threshold=self.threshold,
            value=self.mean,
            failed_calls=self.failed_calls,
            worst=self.worst,
            regressed=self.threshold.no_regression and self.regressed,
            too_few_pairs=self.too_few_pairs,
        )

    @property
    def all_checks(self) -> list[ThresholdCheck]:
        of_mean = self.check_of_mean
        return [of_mean, *self.checks] if of_mean else self.checks

    @computed_field  # type: ignore[prop-decorator]  # mypy can't yet check a decorated property
    @property
    def met(self) -> bool | None:
        tested = [check.met for check in self.all_checks if not check.skipped]
        return all(tested) if tested else None


class CategoryChange(Record):
    """One metric in one category, over the cases that pair. `change` allows for the number of categories."""

    delta: float
    change: Direction | None
    before: float
    after: float
    paired: int
    # The cases that lost more than half of a score from 0 to 1.
    broken: int = 0
