"""What a run found. This is the shape of `run --json`, so keys may be added but never changed."""

from typing import Literal

from pydantic import Field

from punica_evals_tui.datatypes.errors import ExitCode
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.datatypes.model import Record, new_list
from punica_evals_tui.datatypes.rules import Threshold as Threshold
from punica_evals_tui.datatypes.samples import Spend

Status = Literal["completed", "stoppedEarly", "interrupted", "error", "notRun"]
Direction = Literal["worse", "better", "same", "unclear"]


class ThresholdCheck(Record):
    """A threshold on one category, or on another figure than the mean, and how it went."""

    threshold: Threshold
    value: float | None = None
    met: bool | None = None
    # The run has no case that it applies to, as a trial left its category out.
    skipped: bool = False
    # Under noRegression: it is worse than in the baseline, or too few of its cases pair with that.
    regressed: bool = False
    # Why it was missed, where the value alone doesn't say.
    problem: str | None = None


class Metric(Record):
    """The figures of one score over a suite."""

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
    lower_is_better: bool = False
    # pass^k and pass@k, for k from 1 to `samples`; null unless every score is 0 or 1.
    pass_all: list[float | None] | None = None
    pass_any: list[float | None] | None = None
    checks: list[ThresholdCheck] = Field(default_factory=new_list)
    # The baseline's cases that this run should have paired with.
    baseline_cases: int | None = None
    # Under noRegression: fewer than half of those did.
    too_few_pairs: bool = False
    # One figure for the whole suite, from an engine's summary: it has no interval and no test.
    summary: bool = False
    # Taken at an early stop, which biases it.
    partial: bool = False

    @property
    def gated(self) -> bool:
        return self.threshold is not None or bool(self.checks)


class Counts(Record):
    """How many cases, samples and distinct answers of each kind a suite had."""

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
    # Null in records that did not count them.
    answered_cases: int | None = None
    reused: int = 0
    tool_calls: int = 0
    tool_errors: int = 0
    # Undecided answers to cases that had an answer rejected.
    after_rejection: int = 0
    spot_checks_awaiting: int = 0
    spot_checks_rejected: int = 0


class Change(Record):
    """A setting that differs from the baseline's."""

    field: str
    before: Json = Field(alias="from")
    after: Json = Field(alias="to")

    @classmethod
    def of(cls, field: str, before: Json, after: Json) -> "Change":
        return cls.model_validate({"field": field, "from": before, "to": after})


class Drop(Record):
    """A case whose mean got worse or, among `rises`, better. Unless `confirmed`, noise alone could have done it."""

    case_id: str
    metric: str
    before: float
    after: float
    confirmed: bool


class Shortfall(Record):
    """A case whose answer was too short."""

    case_id: str
    why: str
    tokens_used: int | None = None
    tokens_allowed: int | None = None


class Latency(Record):
    """The target's time for one sample, in milliseconds."""

    p50: float
    p95: float


class Table(Record):
    """A table from an engine's summary. A cell may be {value, key}, where the key names its samples."""

    engine: str
    title: str
    columns: list[Json]
    rows: list[list[Json]]


class EarlyStopResult(Record):
    """Why a suite stopped before its end, and what that saved."""

    metric: str
    rule: Literal["min", "max", "noRegression"]
    cases: int
    confidence: float = 0.99
    calls_saved: int
    cost_saved_usd: float | None


class Corrected(Record):
    """The share of all samples that a person would pass, from an engine's verdicts and `n` spot checks."""

    mean: float
    interval: tuple[float, float]
    n: int


class Preference(Record):
    """The cases in which an engine preferred each run's answer, in both orders."""

    a: int = 0
    b: int = 0
    tie: int = 0
    inconsistent: int = 0
    errors: int = 0
    # For B.
    change: Direction = "same"
    p_value: float | None = None


class SuiteResult(Record):
    """One suite in one run, or one of its variants."""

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
    changes: list[Change] = Field(default_factory=new_list)
    regressed: list[str] = Field(default_factory=new_list)
    under_allocated: list[str] = Field(default_factory=new_list)
    warnings: list[str] = Field(default_factory=new_list)
    drops: list[Drop] = Field(default_factory=new_list)
    flaky: list[str] = Field(default_factory=new_list)
    shortfalls: list[Shortfall] = Field(default_factory=new_list)
    category_cases: dict[str, int] = Field(default_factory=dict)
    target: dict[str, Json] = Field(default_factory=dict)
    samples: int = 1
    models_seen: list[str] = Field(default_factory=new_list)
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
    label: str = ""
    # A trial: it ran with flags such as --case or --model, and never stands in for a whole run.
    partial: bool = False
    improved: list[str] = Field(default_factory=new_list)
    rises: list[Drop] = Field(default_factory=new_list)
    # By engine, the failed answers that no threshold allows for.
    unexcused: dict[str, int] = Field(default_factory=dict)
    # The keys of `expect` that no engine reads, each with its number of cases.
    unread_keys: dict[str, int] = Field(default_factory=dict)
    tables: list[Table] = Field(default_factory=new_list)
    # Each has the variant's id, and is measured against the reference.
    variants: list["SuiteResult"] = Field(default_factory=new_list)
    recommendation: str | None = None
    stopped_early: EarlyStopResult | None = None
    corrected: dict[str, Corrected] = Field(default_factory=dict)
    preference: Preference | None = None
    # The run that the baseline was measurably worse than, when it took that run's place.
    baseline_worse_than: str | None = None
    # The variables that .env supplied.
    env_names: list[str] = Field(default_factory=new_list)

    @property
    def lead_metric(self) -> str | None:
        """The one that best stands for the suite: an engine's, and gated if there is such."""
        return min(self.metrics, key=lambda name: self.metrics[name].engine is None, default=None)


class RunResult(Record):
    """All the suites of one run."""

    version: int = 1
    passed: bool = Field(default=False, alias="pass")
    reason: str = ""
    suites: list[SuiteResult] = Field(default_factory=new_list)

    @classmethod
    def of(cls, suites: list[SuiteResult]) -> "RunResult":
        failed = [suite for suite in suites if not suite.passed]
        reason = "; ".join(f"{suite.id}: {suite.reason}" for suite in failed or suites)
        passed = bool(suites) and not failed
        return cls.model_validate({"pass": passed, "reason": reason or "no suite ran", "suites": suites})

    @classmethod
    def not_started(cls, reason: str) -> "RunResult":
        return cls(reason=reason)

    @property
    def exit_code(self) -> ExitCode:
        statuses = {suite.status for suite in self.suites}
        if "interrupted" in statuses:
            return ExitCode.INTERRUPTED
        if "error" in statuses or not (statuses or self.passed):
            return ExitCode.UNFINISHED
        return ExitCode.PASSED if self.passed else ExitCode.FAILED
