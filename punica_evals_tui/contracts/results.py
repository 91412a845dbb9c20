"""What a run found. This is the shape of `run --json`, so keys may be added but never changed."""

import math
from typing import Any, Literal

from pydantic import Field, model_serializer

from punica_evals_tui.contracts.errors import ExitCode
from punica_evals_tui.contracts.jsontext import Json
from punica_evals_tui.contracts.model import Record
from punica_evals_tui.contracts.samples import Spend

Status = Literal["completed", "interrupted", "error", "notRun"]
Direction = Literal["worse", "better", "same", "unclear"]


def close(a: float, b: float) -> bool:
    """Equal, float error aside."""
    return math.isclose(a, b, rel_tol=1e-12, abs_tol=1e-15)


class Threshold(Record):
    min: float | None = None
    max: float | None = None
    no_regression: bool = False

    @property
    def bounded(self) -> bool:
        return self.min is not None or self.max is not None

    @property
    def lower_is_better(self) -> bool:
        return self.min is None and self.max is not None

    def admits(self, value: float) -> bool:
        above = self.min is None or value >= self.min or close(value, self.min)
        return above and (self.max is None or value <= self.max or close(value, self.max))

    @model_serializer
    def _as_written(self) -> dict[str, Any]:
        fields = {"min": self.min, "max": self.max, "noRegression": self.no_regression or None}
        return {key: value for key, value in fields.items() if value is not None}


class Rules(Record):
    """What the gate asks of a suite."""

    thresholds: dict[str, Threshold] = Field(default_factory=dict)
    max_rejected: int = 0
    max_engine_errors: int = 0
    max_awaiting: int | None = None

    @property
    def guards_regression(self) -> bool:
        return any(threshold.no_regression for threshold in self.thresholds.values())


class Metric(Record):
    n: int = 0
    mean: float | None = None
    p50: float | None = None
    p95: float | None = None
    pass_rate: float | None = None
    variance: float | None = None
    interval: tuple[float, float] | None = None
    threshold: Threshold | None = None
    met: bool | None = None
    baseline: float | None = None
    delta: float | None = None
    change: Direction | None = None
    paired: int = 0
    p_value: float | None = None
    # Roughly the smallest drop that this many pairs would show; null where they are too few.
    detectable: float | None = None
    engine: str | None = None


class Counts(Record):
    cases: int = 0
    skipped: int = 0
    planned: int = 0
    calls: int = 0
    answered: int = 0
    failed: int = 0
    empty: int = 0
    truncated: int = 0
    judged: int = 0
    engine_errors: int = 0
    awaiting: int = 0
    rejected: int = 0
    decided: int = 0


class Change(Record):
    field: str
    before: Json = Field(alias="from")
    after: Json = Field(alias="to")

    @classmethod
    def of(cls, field: str, before: Json, after: Json) -> "Change":
        return cls.model_validate({"field": field, "from": before, "to": after})


class Drop(Record):
    """A case whose mean fell. Unless `confirmed`, noise alone could have done it."""

    case_id: str
    metric: str
    before: float
    after: float
    confirmed: bool


class Shortfall(Record):
    case_id: str
    why: str
    tokens_used: int | None = None
    tokens_allowed: int | None = None


class Latency(Record):
    p50: float
    p95: float


class SuiteResult(Record):
    id: str
    name: str = ""
    run_id: str = ""
    trace_id: str = ""
    started_at: str = ""
    status: Status = "notRun"
    passed: bool = Field(default=False, alias="pass")
    reason: str = ""
    counts: Counts = Field(default_factory=Counts)
    metrics: dict[str, Metric] = Field(default_factory=dict)
    verdicts: dict[str, dict[str, int]] = Field(default_factory=dict)
    categories: dict[str, dict[str, float]] = Field(default_factory=dict)
    changes: list[Change] = Field(default_factory=list)
    regressed: list[str] = Field(default_factory=list)
    under_allocated: list[str] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)
    drops: list[Drop] = Field(default_factory=list)
    flaky: list[str] = Field(default_factory=list)
    shortfalls: list[Shortfall] = Field(default_factory=list)
    category_cases: dict[str, int] = Field(default_factory=dict)
    target: dict[str, Json] = Field(default_factory=dict)
    samples: int = 1
    models_seen: list[str] = Field(default_factory=list)
    target_spend: Spend = Field(default_factory=Spend)
    engine_spend: Spend = Field(default_factory=Spend)
    latency_ms: Latency | None = None
    seconds: float = 0.0
    baseline_run_id: str | None = None
    baseline_updated: bool = False
    baseline_unreadable: bool = False
    stopped_because: str | None = None
    first_call_error: str | None = None
    first_engine_error: str | None = None


class RunResult(Record):
    version: int = 1
    passed: bool = Field(default=False, alias="pass")
    reason: str = ""
    suites: list[SuiteResult] = Field(default_factory=list)

    @classmethod
    def of(cls, suites: list[SuiteResult]) -> "RunResult":
        failed = [suite for suite in suites if not suite.passed]
        reason = "; ".join(f"{suite.id}: {suite.reason}" for suite in failed or suites)
        passed = bool(suites) and not failed
        return cls.model_validate({"pass": passed, "reason": reason or "no suite ran", "suites": suites})

    @classmethod
    def stopped_early(cls, reason: str) -> "RunResult":
        """No suite was started."""
        return cls(reason=reason)

    @property
    def exit_code(self) -> ExitCode:
        statuses = {suite.status for suite in self.suites}
        if "interrupted" in statuses:
            return ExitCode.INTERRUPTED
        if "error" in statuses or not statuses:
            return ExitCode.UNFINISHED
        return ExitCode.PASSED if self.passed else ExitCode.FAILED
