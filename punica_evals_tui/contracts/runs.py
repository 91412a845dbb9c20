"""What a run was asked to do, as its record keeps it."""

from typing import Literal

from pydantic import Field, ValidationError
from pydantic.alias_generators import to_snake

from punica_evals_tui.contracts import limits
from punica_evals_tui.contracts.errors import BadInput, Problem
from punica_evals_tui.contracts.jsontext import Json, digest
from punica_evals_tui.contracts.model import Record
from punica_evals_tui.contracts.results import Rules

RunKind = Literal["run", "rescore", "pipeline", "invoke"]
Grant = Literal["once", "run", "deny"]


class RunOptions(Record):
    samples: int | None = Field(None, ge=1, le=limits.SAMPLES)
    cases: tuple[str, ...] = ()
    limit: int | None = Field(None, ge=1)
    model: str | None = Field(None, min_length=1)
    concurrency: int | None = Field(None, ge=1, le=limits.CONCURRENCY)
    max_cost: float | None = Field(None, gt=0)
    approve: tuple[str, ...] = ()
    # None: a JSON suite's rubrics aren't graded. Empty: they are, by the default profile.
    judge: str | None = None
    no_baseline: bool = False
    baseline_ref: str | None = Field(None, min_length=1)
    scheduler: str | None = None

    @property
    def partial(self) -> bool:
        return bool(self.cases) or self.limit is not None

    @property
    def may_move_baseline(self) -> bool:
        return not (self.partial or self.samples or self.model or self.baseline_ref or self.no_baseline)


def checked_options(**given: Json) -> RunOptions:
    """From flags or keyword arguments."""
    if unknown := given.keys() - RunOptions.model_fields.keys():
        raise TypeError(f"unknown option '{min(unknown)}'")
    try:
        return RunOptions(**given)
    except ValidationError as error:
        found = [(to_snake(str(detail["loc"][0])).replace("_", "-"), detail["msg"]) for detail in error.errors()]
        raise BadInput(*(Problem(f"--{flag}: {message}") for flag, message in found)) from None


class SuiteSource(Record):
    id: str
    # What `run` takes: a suite's id, a JSON suite's path, or "builtin".
    source: str


class RunHeader(Record):
    version: int = 1
    id: str
    trace_id: str
    started_at: str
    kind: RunKind = "run"
    options: RunOptions = Field(default_factory=RunOptions)
    suites: list[SuiteSource] = Field(default_factory=list)


class SuiteSetup(Record):
    """A suite's configuration as a run found it."""

    id: str
    name: str = ""
    samples: int = 1
    skipped: int = 0
    partial: bool = False
    baseline_unreadable: bool = False
    # `kind`, `id`, and every setting that shapes an answer.
    target: dict[str, Json] = Field(default_factory=dict)
    engines: dict[str, dict[str, Json]] = Field(default_factory=dict)
    rules: Rules = Field(default_factory=Rules)
    warnings: list[str] = Field(default_factory=list)


class Approval(Record):
    """A call that waits for a person, with what it would send."""

    capability: str
    payload: Json
    run_id: str = ""
    suite: str = ""
    case_id: str = ""
    sample: int = 0
    # Tells apart the same request made twice for one sample.
    nth: int = 0

    @property
    def id(self) -> str:
        call = [self.run_id, self.suite, self.case_id, self.sample, self.capability, self.nth]
        # An engine's payload holds timings, but those come from the journal, so they are stable.
        return digest([*call, self.payload])[:12]
