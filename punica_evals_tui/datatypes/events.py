"""What a run tells its readers: the panel, the command line and subscribers."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from punica_evals_tui.datatypes.results import RunResult, SuiteResult
from punica_evals_tui.datatypes.runs import Approval
from punica_evals_tui.datatypes.samples import Sample


class SuiteStarted(NamedTuple):
    """A suite's first call is about to be made."""

    run_id: str
    suite: str
    # Samples, over all variants. A resumed run has finished some already.
    planned: int
    finished: int


class SampleDone(NamedTuple):
    """A sample has its answer and all its verdicts."""

    suite: str
    sample: Sample


class Notice(NamedTuple):
    """Why nothing seems to happen: a model loads, or a server asked us to wait."""

    text: str


class ApprovalAsked(NamedTuple):
    """A call waits for a person."""

    approval: Approval


class ApprovalSettled(NamedTuple):
    """A person has answered, so the call no longer waits."""

    approval: Approval


class SuiteFinished(NamedTuple):
    """A suite has ended, finished or not."""

    result: SuiteResult


class RunFinished(NamedTuple):
    """Every suite has ended, and the baseline is written."""

    root: Path
    result: RunResult


class BlameStarted(NamedTuple):
    """What `blame` is about to try, and the most that it may take."""

    suite: str
    cases: int
    # Those that it can undo.
    changes: int
    most_calls: int
    # None where it is unknown.
    cost_usd: float | None
    # Every model that it calls is on this machine.
    local: bool


class BlameProgress(NamedTuple):
    """A trial has ended."""

    calls: int
    most_calls: int
    doing: str


Event = (
    BlameStarted
    | BlameProgress
    | SuiteStarted
    | SampleDone
    | Notice
    | ApprovalAsked
    | ApprovalSettled
    | SuiteFinished
    | RunFinished
)
Listener = Callable[[Event], None]


def ignore(_: object) -> None:
    """The listener for when nobody watches."""
