"""What a run found, and the shape of `run --json`.

`Measurements` are a run's own figures, and a `Comparison` sets them against a baseline. Together they are the
`SuiteFacts`, from which `hub/analysis/verdict.py` derives a `SuiteResult`.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, Self

from pydantic import Field

from punica_evals_tui.datatypes.errors import ExitCode
from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.datatypes.metrics import CategoryChange, Direction, Figures, Metric, fields_of
from punica_evals_tui.datatypes.model import Record
from punica_evals_tui.datatypes.samples import Spend

Status = Literal["completed", "stoppedEarly", "interrupted", "error", "notRun"]


class Counts(Record):
    """How many cases, samples and distinct answers of each kind a suite had."""

    # Of cases.
    cases: int = 0
    skipped: int = 0
    answered_cases: int = 0
    # Of samples.
    planned: int = 0
    calls: int = 0
    retries: int = 0
    answered: int = 0
    failed: int = 0
    empty: int = 0
    truncated: int = 0
    reused: int = 0
    judged: int = 0
    engine_errors: int = 0
    tool_calls: int = 0
    tool_errors: int = 0
    # Conversations that a simulated user had not ended after its `maxTurns`.
    at_max_turns: int = 0
    # Of distinct answers, by what people decided.
    awaiting: int = 0
    rejected: int = 0
    decided: int = 0
    # Undecided answers to cases that had an answer rejected.
    after_rejection: int = 0
    spot_checks_awaiting: int = 0
    spot_checks_rejected: int = 0


class Unguarded(Record):
    """Samples that no threshold accounts for. Each fails the gate."""

    failed_calls: int = 0
    # Empty and cut-off answers that no engine failed.
    empty: int = 0
    cut_off: int = 0
    # By engine, the answers that got nothing but scores with no threshold.
    only_scored: dict[str, int] = Field(default_factory=dict)
    # Failed answers and calls that only a noRegression allows for. These fail it only while there is no baseline.
    without_baseline: int = 0


class Change(Record):
    """A setting that differs from the baseline's."""

    field: str
    before: Json = Field(alias="from")
    after: Json = Field(alias="to")

    @classmethod
    def of(cls, field: str, before: object, after: object) -> "Change":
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


class Measurements(Record):
    """What a run measured of one suite, or of one of its variants."""

    id: str
    name: str = ""
    run_id: str = ""
    trace_id: str = ""
    started_at: str = ""
    label: str = ""
    # Git's commit when the run began, and whether the tree had changes.
    commit: str | None = None
    dirty: bool | None = None
    # A trial: it ran with flags such as --case or --model, and never stands in for a whole run.
    partial: bool = False
    target: JsonObject = Field(default_factory=dict)
    samples: int = 1
    # The variables that .env supplied.
    env_names: list[str] = Field(default_factory=list)
    baseline_unreadable: bool = False
    # Why it sent the same requests as another variant, so that there is nothing to compare.
    same_request: str | None = None

    status: Status = "notRun"
    stopped_because: str | None = None
    stopped_early: EarlyStopResult | None = None
    warnings: list[str] = Field(default_factory=list)
    first_call_error: str | None = None
    first_engine_error: str | None = None

    counts: Counts = Field(default_factory=Counts)
    metrics: Mapping[str, Figures] = Field(default_factory=dict)
    verdicts: dict[str, dict[str, int]] = Field(default_factory=dict)
    # By engine, the failed answers that no threshold allows for.
    unexcused: dict[str, int] = Field(default_factory=dict)
    unguarded: Unguarded = Field(default_factory=Unguarded)
    # The keys of `expect` that no engine reads, each with its number of cases.
    unread_keys: dict[str, int] = Field(default_factory=dict)
    categories: dict[str, dict[str, float]] = Field(default_factory=dict)
    category_cases: dict[str, int] = Field(default_factory=dict)
    tables: list[Table] = Field(default_factory=list)
    flaky: list[str] = Field(default_factory=list)
    under_allocated: list[str] = Field(default_factory=list)
    shortfalls: list[Shortfall] = Field(default_factory=list)

    models_seen: list[str] = Field(default_factory=list)
    target_spend: Spend = Field(default_factory=Spend)
    # What the reused answers cost in the run that made them.
    reused_spend: Spend = Field(default_factory=Spend)
    engine_spend: Spend = Field(default_factory=Spend)
    user_spend: Spend = Field(default_factory=Spend)
    latency_ms: Latency | None = None
    first_token_ms: Latency | None = None
    seconds: float = 0.0

    @property
    def cost_of_answers(self) -> float | None:
        """In US dollars, with what the reused ones cost at the time. None where any part is unknown."""
        costs = [spend.cost_usd for spend in (self.target_spend, self.reused_spend) if spend.calls]
        return None if not costs or None in costs else round(sum(filter(None, costs)), 12)


class Comparison(Record):
    """A suite against its baseline, a variant against the suite's own target, or one run against another."""

    baseline_run_id: str | None = None
    changes: list[Change] = Field(default_factory=list)
    regressed: list[str] = Field(default_factory=list)
    drops: list[Drop] = Field(default_factory=list)
    improved: list[str] = Field(default_factory=list)
    rises: list[Drop] = Field(default_factory=list)
    category_changes: dict[str, dict[str, CategoryChange]] = Field(default_factory=dict)

    @property
    def check_changed(self) -> bool:
        """An engine has changed and the target hasn't, so a new figure says nothing about the product."""
        changed = {change.field.partition(".")[0] for change in self.changes}
        return changed - {"cases", "samples"} == {"engines"}


class SuiteFacts(Comparison, Measurements):
    """All that the verdict on a suite rests on, besides its rules and people's decisions."""

    metrics: Mapping[str, Metric] = Field(default_factory=dict)
    # Each has the variant's id, and is measured against the suite's own target.
    variants: Sequence["SuiteFacts"] = Field(default_factory=list)
    # What the run then did with the baseline.
    baseline_updated: bool = False
    baseline_note: str | None = None
    # Where it took the place of a measurably better run: that run.
    baseline_worse_than: str | None = None

    @classmethod
    def of(
        cls,
        measured: Measurements,
        comparison: Comparison,
        metrics: Mapping[str, Metric],
        flaky: list[str],
        variants: Sequence["SuiteFacts"] = (),
    ) -> Self:
        own = {"metrics": metrics, "flaky": flaky, "variants": list(variants)}
        return cls.model_validate(fields_of(measured, Measurements) | fields_of(comparison, Comparison) | own)

    @property
    def lead_metric(self) -> str | None:
        """The one that best stands for the suite: an engine's, and gated if there is such."""
        of_engines = (name for name, metric in self.metrics.items() if metric.engine)
        return next(of_engines, next(iter(self.metrics), None))


class Failure(Record):
    """A rule of the gate that a suite fails. `rule` names it the same way in every run."""

    rule: str
    text: str
    # A threshold found no score, no such category, or too few pairs.
    nothing_to_measure: bool = False


class Judgement(Record):
    """The gate's verdict."""

    passed: bool = Field(default=False, alias="pass")
    # The failures and the notes, as one text.
    reason: str = ""
    failures: list[Failure] = Field(default_factory=list)
    # What a verdict must not hide, though it fails nothing.
    notes: list[str] = Field(default_factory=list)
    corrected: dict[str, Corrected] = Field(default_factory=dict)
    recommendation: str | None = None
    # The variant that the recommendation picks, if it picks one.
    recommended: str | None = None


class SuiteResult(Judgement, SuiteFacts):
    """One suite in one run, or one of its variants: the facts, and the verdict that follows from them."""

    metrics: dict[str, Metric] = Field(default_factory=dict)
    variants: list["SuiteResult"] = Field(default_factory=list)
    preference: Preference | None = None

    @classmethod
    def judged(cls, facts: SuiteFacts, counts: Counts, judgement: Judgement, variants: list["SuiteResult"]) -> Self:
        """`counts` are those of the facts, with people's part."""
        own = {"counts": counts, "variants": variants}
        return cls.model_validate(fields_of(facts, SuiteFacts) | fields_of(judgement, Judgement) | own)


class RunResult(Record):
    """All the suites of one run."""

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
