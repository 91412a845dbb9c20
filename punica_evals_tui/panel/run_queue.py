"""The panel's own runs: the one that is going, and those that wait their turn."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from punica_evals_tui.datatypes.events import Notice, SuiteStarted
from punica_evals_tui.datatypes.runs import Approval, Grant, RunOptions
from punica_evals_tui.operations.orders import Ended, Order
from punica_evals_tui.operations.worker import Worker

_NOTICE_SECONDS = 4


@dataclass
class Job:
    """An order, and the suites that it is for."""

    order: Order
    suites: Sequence[str]
    # Known once it has started, and from the first for a resume.
    run_id: str | None = None
    stopping: bool = False


class RunQueue:
    """Runs are made one at a time, in a process that is started for the first and kept for the rest."""

    def __init__(self, root: Path) -> None:
        self.active: Job | None = None
        self.waiting: deque[Job] = deque()
        # The ids of approvals that a person has answered and that the run's record may still list.
        self.answered: set[str] = set()
        self._root = root
        self._worker: Worker | None = None
        self._checker: Worker | None = None
        self._started: set[str] = set()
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
        if not (self._worker and self._worker.alive):
            self._worker = Worker(self._root)
        self.active, self._started, self._notice = self.waiting.popleft(), set(), ""
        self._worker.send(self.active.order)

    def stop(self) -> None:
        """Also drops those that wait."""
        self.waiting.clear()
        if self.active and self._worker:
            self.active.stopping = True
            self._worker.send("stop")

    def grant(self, approvals: Sequence[Approval], grant: Grant, *, live: bool) -> None:
        """The approvals are of one run, which may be `live`. If it has ended, this resumes it."""
        run_id, given = approvals[0].run_id, {approval.id: grant for approval in approvals}
        self.answered.update(given)
        # A run's record can show an approval before its process has said which run it is making.
        is_active = self.active and (self.active.run_id == run_id or (live and self.active.run_id is None))
        if self.active and self._worker and is_active and not self.active.stopping:
            for answer in given.items():
                self._worker.send(answer)
        elif queued := next((job for job in self.waiting if job.run_id == run_id), None):
            queued.order.given.update(given)
        else:
            options = RunOptions(approve=(approvals[0].capability,) if grant == "run" else ())
            self.add(Job(Order("resume", run_id, options, given), [approvals[0].suite], run_id))

    def follow(self) -> tuple[bool, Ended | None]:
        """Take in what the process has sent: whether there was anything, and the end of the run if it has come."""
        if not (self.active and self._worker and (inbox := self._worker.inbox)):
            return False, None
        while inbox:
            match event := inbox.popleft():
                case SuiteStarted(run_id, suite):
                    self.active.run_id = run_id
                    self._started.add(suite)
                case Notice(text):
                    self._notice, self._notice_at = text, time.monotonic()
                case Ended():
                    if event.needs_new_process:
                        self._worker.close()
                    self.active = None
                    if not self.waiting:
                        self.answered.clear()
                    self._start_next()
                    return True, event
        return True, None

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
        return self.active is not None and suite_id in self.active.suites and suite_id not in self._started

    def is_queued(self, suite_id: str) -> bool:
        return any(suite_id in job.suites for job in self.waiting)

    def check(self, source: str, options: RunOptions) -> Ended:
        """Count a run's calls, and wait for the answer. It has its own process, as it must not wait for a run."""
        if not (self._checker and self._checker.alive):
            self._checker = Worker(self._root)
        self._checker.send(Order("check", [source], options))
        return self._checker.wait_for_end()

    def close(self) -> None:
        for worker in filter(None, (self._worker, self._checker)):
            worker.close()
