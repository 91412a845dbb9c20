"""The panel's own runs: the one that is going, and those that wait their turn."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from punica_evals_tui.datatypes.events import BlameProgress, Event, Notice, SuiteStarted
from punica_evals_tui.datatypes.runs import Approval, Grant, RunOptions
from punica_evals_tui.operations.worker import Ended, Granted, Order, RunProcess

_NOTICE_SECONDS = 4


@dataclass(eq=False)
class Job:
    """An order, the suites that it runs, and what follows it."""

    order: Order
    suites: Sequence[str] = ()
    # Called when it has ended, however it did.
    then: Callable[[Ended], object] | None = None
    # Known once it has started, and from the first for a resume.
    run_id: str | None = None
    started: set[str] = field(default_factory=set)
    stopping: bool = False


class RunQueue:
    """Jobs are done one at a time, in a process that is started for the first and kept for the rest."""

    def __init__(self, start_process: Callable[["RunQueue"], RunProcess]) -> None:
        """`start_process` also sees to it that `take` gets all that the process reports."""
        self.active: Job | None = None
        self.waiting: deque[Job] = deque()
        # The ids of approvals that a person has answered and that the run's record may still list.
        self.answered: set[str] = set()
        self.process: RunProcess | None = None
        self._start_process = start_process
        self._notice, self._notice_at, self._progress_at = "", 0.0, 0.0

    def add(self, job: Job) -> bool:
        """False if the same order is already waiting."""
        if any(job.order == other.order for other in self.waiting):
            return False
        self.waiting.append(job)
        self._start_next()
        return True

    def _start_next(self) -> None:
        if self.active or not self.waiting:
            return
        if not (self.process and self.process.alive):
            self.process = self._start_process(self)
        self.active, self._notice = self.waiting.popleft(), ""
        self.process.send(self.active.order)

    def stop(self) -> None:
        """Also drops those that wait."""
        self.waiting.clear()
        if self.active and self.process:
            self.active.stopping = True
            self.process.send("stop")

    def grant(self, approvals: Sequence[Approval], grant: Grant, *, live: bool) -> None:
        """The approvals are of one run, which may be `live`. If it has ended, this resumes it."""
        first, given = approvals[0], {approval.id: grant for approval in approvals}
        self.answered.update(given)
        # A run's record can show an approval before its process has said which run it is making.
        is_active = self.active and (self.active.run_id == first.run_id or (live and self.active.run_id is None))
        if self.active and self.process and is_active and not self.active.stopping:
            for approval_id in given:
                self.process.send(Granted(approval_id, grant))
        elif queued := next((job for job in self.waiting if job.run_id == first.run_id), None):
            queued.order.given.update(given)
        else:
            options = RunOptions(approve=(first.capability,) if grant == "run" else ())
            self.add(
                Job(Order("resume", [], options, first.run_id, given, agreed=True), [first.suite], run_id=first.run_id)
            )

    def take(self, report: Event | Ended) -> Job | None:
        """Follows one report of the process. Returns the job that it ended, if any."""
        if (job := self.active) is None:
            return None
        match report:
            case SuiteStarted():
                job.run_id = report.run_id
                job.started.add(report.suite)
            case Notice():
                self._notice, self._notice_at = report.text, time.monotonic()
            case BlameProgress():
                said = f"{report.doing} ({report.calls:,} of at most {report.most_calls:,} calls)"
                self._notice, self._notice_at = said, time.monotonic()
            case Ended():
                if report.needs_new_process:
                    self.close()
                self.active = None
                if not self.waiting:
                    self.answered.clear()
                self._start_next()
                return job
        return None

    def progressed(self) -> None:
        self._progress_at = time.monotonic()

    @property
    def notice(self) -> str:
        """Why nothing seems to happen. It shows until answers come again."""
        if self.active is None:
            return ""
        if self.active.stopping:
            return "stopping: waiting a moment for answers in flight"
        return "" if self._progress_at > self._notice_at + _NOTICE_SECONDS else self._notice

    def is_starting(self, suite_id: str) -> bool:
        return self.active is not None and suite_id in self.active.suites and suite_id not in self.active.started

    def is_queued(self, suite_id: str) -> bool:
        return any(suite_id in job.suites for job in self.waiting)

    def close(self) -> None:
        if self.process:
            self.process.close()
            self.process = None
