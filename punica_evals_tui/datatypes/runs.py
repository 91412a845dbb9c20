"""What a run was asked to do, as its record keeps it."""

from typing import Literal

from pydantic import Field, ValidationError
from pydantic.alias_generators import to_snake

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import BadInput, Problem, bad
from punica_evals_tui.datatypes.json_values import Json, list_or_empty
from punica_evals_tui.datatypes.jsontext import digest
from punica_evals_tui.datatypes.model import Record
from punica_evals_tui.datatypes.rules import Rules

RunKind = Literal["run", "rescore", "pipeline", "invoke", "compare", "blame"]
Grant = Literal["once", "run", "deny"]


class RunOptions(Record):
    """The flags of `run`."""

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
    failed: bool = False
    categories: tuple[str, ...] = ()
    # A filter on the last whole run's cases.
    where: str | None = None
    reuse: bool = False
    variants: tuple[str, ...] = ()
    against: tuple[str, ...] = ()
    stop_early: bool = False
    label: str | None = Field(None, min_length=1, max_length=200)

    @property
    def picks_cases(self) -> bool:
        return bool(self.cases or self.categories or self.failed or self.where) or self.limit is not None

    @property
    def partial(self) -> bool:
        """A trial, which never stands in for a suite's last whole run."""
        return self.picks_cases or bool(self.reuse or self.samples or self.model)

    @property
    def may_move_baseline(self) -> bool:
        return not (self.partial or self.variants or self.against or self.baseline_ref or self.no_baseline)


def checked_options(**given: object) -> RunOptions:
    """From flags or keyword arguments."""
    if unknown := given.keys() - RunOptions.model_fields.keys():
        raise TypeError(f"unknown option '{min(unknown)}'")
    flags = {"model": "model", "against": "against", "categories": "category", "label": "label", "where": "where"}
    for name, flag in flags.items():
        written = given.get(name)
        values = written if isinstance(written, list | tuple) else [written]
        if any(isinstance(value, str) and not value.strip() for value in values):
            raise bad(f"--{flag} is empty", "Give it a value. Is a shell variable not set?")
    if isinstance(label := given.get("label"), str) and label.partition("~")[0] == "latest":
        raise bad(f"a run can't be labelled '{label}'", "Choose another label.")
    try:
        return RunOptions.model_validate(given)
    except ValidationError as error:
        found = [(to_snake(str(detail["loc"][0])).replace("_", "-"), detail["msg"]) for detail in error.errors()]
        raise BadInput(*(Problem(f"--{flag}: {message}") for flag, message in found)) from None


class SuiteSource(Record):
    """One of a run's suites, and how to find it again."""

    id: str
    # What `run` takes: a suite's id, a JSON suite's path, or "builtin".
    source: str


class RunHeader(Record):
    """What a run is, and which suites it holds."""

    id: str
    trace_id: str
    started_at: str
    kind: RunKind = "run"
    options: RunOptions = Field(default_factory=RunOptions)
    suites: list[SuiteSource] = Field(default_factory=list)
    # For a rescore, the run whose answers it scores.
    answers_from: str | None = None
    # Git's commit when the run began, and whether the tree had changes. None outside a repository.
    commit: str | None = None
    dirty: bool | None = None

    @property
    def label(self) -> str:
        return self.options.label or ""


class SuiteSetup(Record):
    """A suite's configuration as a run found it."""

    id: str
    name: str = ""
    samples: int = 1
    skipped: int = 0
    # The skipped cases, by category.
    skipped_in: dict[str, int] = Field(default_factory=dict)
    # It holds only some of the dataset's cases.
    some_cases: bool = Field(default=False, alias="partial")
    baseline_unreadable: bool = False
    # `kind`, `id`, and every setting that shapes an answer.
    target: dict[str, Json] = Field(default_factory=dict)
    engines: dict[str, dict[str, Json]] = Field(default_factory=dict)
    rules: Rules = Field(default_factory=Rules)
    warnings: list[str] = Field(default_factory=list)
    # Each variant's settings, as `target` holds the reference's.
    variants: dict[str, dict[str, Json]] = Field(default_factory=dict)
    # What shapes an engine's verdicts besides its options: its code, or the model that it asks.
    engine_settings: dict[str, dict[str, Json]] = Field(default_factory=dict)
    # A hash of each capability that a target may call and whose behaviour we can see from its files.
    capabilities: dict[str, str] = Field(default_factory=dict)
    # For `--reuse`, by variant ("" is the reference): a hash of `.env` and of how its model is reached.
    surroundings: dict[str, str] = Field(default_factory=dict)
    # The variants whose own code, or whose tools, opened a connection or started a process.
    reached_outside: list[str] = Field(default_factory=list)
    # For a rescore: the settings in which today's target differs from the one that gave the answers.
    edited_since_answers: list[str] = Field(default_factory=list)
    unread_keys: dict[str, int] = Field(default_factory=dict)
    # The dataset's categories that the run has no case of.
    categories_left_out: list[str] = Field(default_factory=list)
    env_names: list[str] = Field(default_factory=list)
    # The target's settings that come from a file that git ignores. Only their hashes leave this machine.
    private: list[str] = Field(default_factory=list)
    # By variant: why it can't be compared, as a server refused the only settings in which it differs from another.
    same_requests: dict[str, str] = Field(default_factory=dict)

    @property
    def is_recorded(self) -> bool:
        return self.target.get("kind") == "recorded"

    def samples_for(self, case: Case) -> int:
        return len(list_or_empty(case.recorded)) if self.is_recorded else self.samples

    def target_of(self, variant: str | None) -> dict[str, Json]:
        return self.target if variant is None else self.variants[variant]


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
    variant: str | None = None

    @property
    def id(self) -> str:
        call = [self.run_id, self.suite, self.case_id, self.sample, self.capability, self.nth]
        # An engine's payload holds timings, but those come from the run's record, so they are stable.
        asked = [*call, self.payload]
        return digest([*asked, self.variant] if self.variant else asked)[:12]
