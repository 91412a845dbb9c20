"""The panel's end of the process that makes its runs, and what the two say to each other."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from punica_evals_tui.datatypes.blame import Blame
from punica_evals_tui.datatypes.errors import Problem
from punica_evals_tui.datatypes.events import Event
from punica_evals_tui.datatypes.probes import ProbeResult
from punica_evals_tui.datatypes.results import RunResult
from punica_evals_tui.datatypes.runs import Grant, RunOptions
from punica_evals_tui.operations.suite_state import Agreement

# Past either, the panel asks before it makes any call.
MOST_CALLS_UNASKED, MOST_DOLLARS_UNASKED = 200, 1.0

_CLOSING_SECONDS = 10


@dataclass(frozen=True)
class Order:
    """Something for that process to do. "check" only counts the calls of a run."""

    action: Literal["run", "resume", "rescore", "check", "blame", "probe", "agreement"]
    # The suites, as `run` takes them.
    sources: list[str]
    options: RunOptions = field(default_factory=RunOptions)
    # The run to resume, to score again, or whose checks to compare with today's.
    run_id: str | None = None
    # Answers to approvals that the run has yet to ask for, by their ids.
    given: dict[str, Grant] = field(default_factory=dict)
    # A person has seen the cost.
    agreed: bool = False

    @property
    def stores_a_run(self) -> bool:
        return self.action in ("run", "resume", "rescore")


@dataclass(frozen=True)
class Forecast:
    """The size of an order before it is carried out."""

    cases: int
    calls: int
    reused: int
    # Calls that checks make to a model.
    check_calls: int
    # Of all these calls, those to a model that is not on this machine.
    remote_calls: int
    # None where it is unknown.
    cost_usd: float | None

    @property
    def is_costly(self) -> bool:
        return self.remote_calls > MOST_CALLS_UNASKED or (self.cost_usd or 0) > MOST_DOLLARS_UNASKED


class ChecksCompared(NamedTuple):
    """Today's checks beside those of a run, on every answer that people have decided."""

    by_check: dict[str, Agreement]
    warnings: list[str]


Outcome = RunResult | Blame | ProbeResult | ChecksCompared


@dataclass(frozen=True)
class Ended:
    """How an order ended: with a result, with only a forecast, or with the problems that kept it from either."""

    result: Outcome | None = None
    forecast: Forecast | None = None
    problems: list[Problem] = field(default_factory=list)
    # The process is gone, or holds code that is stuck, so the next order needs a new one.
    needs_new_process: bool = False


class Granted(NamedTuple):
    """A person's answer to an approval."""

    approval_id: str
    grant: Grant


Request = Order | Granted | Literal["stop", "quit"]


def broke_off(why: str) -> Ended:
    return Ended(problems=[Problem(f"the run broke off: {why}", "Its answers are kept; press s to resume.")])


class RunProcess:
    """Starts that process, sends it requests, and reads what it reports."""

    def __init__(self, root: Path) -> None:
        from multiprocessing.connection import Pipe  # not needed until the first run

        self._connection, theirs = Pipe()
        start = f"from {__package__}.worker_process import main; main()"
        with theirs:
            # -P, so that no file of the workspace can stand in for a module. A session of its own,
            # so that Ctrl-C in $EDITOR doesn't reach it.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", start, str(theirs.fileno())],
                cwd=root,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def send(self, request: Request) -> None:
        with suppress(OSError):  # it has died, and `reports` says so
            self._connection.send(request)

    def reports(self) -> Iterator[list[Event | Ended]]:
        """Waits for each batch, until the process ends."""
        with self._connection, suppress(EOFError, OSError):
            while True:
                yield self._connection.recv()
        yield [replace(broke_off(f"its process ended with status {self._process.wait()}"), needs_new_process=True)]

    def close(self) -> None:
        """Stop any run, and wait for its record to be closed."""
        self.send("quit")
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_CLOSING_SECONDS)
        self._process.kill()
