"""What `blame` is asked, and what it finds. `Blame` is the shape of `blame --json`."""

from typing import Literal, NamedTuple

from pydantic import Field

from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.datatypes.model import Record

Cause = Literal["changes", "code", "elsewhere", "chance", "unclear"]


class BlameOptions(NamedTuple):
    """The flags of `blame`."""

    limit: int = 20
    max_calls: int = 500
    max_cost: float | None = None
    approve: tuple[str, ...] = ()


class BlamedChange(Record):
    """A setting, a model, a tool, a param, or a prompt's line or sentence. Null stands for "not there"."""

    field: str
    before: Json = Field(alias="from")
    after: Json = Field(alias="to")
    # The cases that come back when it is undone.
    broke: list[str] = Field(default_factory=list)
    # For a prompt: its line in the run's text.
    line: int | None = None
    can_undo: bool = True
    # It may be behind cases that were left unexplained, but that is not shown.
    suspect: bool = False
    # The target that it is a change from, which reverting it needs.
    earlier_target: JsonObject = Field(default_factory=dict, exclude=True, repr=False)


class Blame(Record):
    """Why a run's cases regressed."""

    version: int = 1
    suite: str
    cause: Cause
    calls: int
    changes: list[BlamedChange]
    reason: str
    run_id: str
    baseline_run_id: str
    # The cases that were tried, and among them those that no change is named for.
    cases: list[str]
    passing_again: list[str] = Field(default_factory=list)
    failing_anyway: list[str] = Field(default_factory=list)
    unexplained: list[str] = Field(default_factory=list)
    # Shell commands that would find the commit, where something that can't be undone has changed.
    bisect: str | None = None
    # Why the search ended before its end, if it did.
    stopped_because: str | None = None
