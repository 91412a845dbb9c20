"""The run in flight, as the screens see it: its events, its pace and its latest answers."""

import time
from collections import deque
from collections.abc import Iterator

from punica_evals_tui.contracts.events import Event, Notice, SampleDone, SuiteStarted
from punica_evals_tui.contracts.samples import Sample
from punica_evals_tui.panel.run_process import RunProcess
from punica_evals_tui.panel.run_server import Ended, Order

_NOTICE_SECONDS = 4
_LATEST = 12


class BackgroundRun:
    def __init__(self, process: RunProcess, order: Order, suites: list[str]) -> None:
        self.process = process
        # Those that haven't started yet.
        self.queued = set(suites)
        self.run_id: str | None = None
        self.ended: Ended | None = None
        self.latest: deque[SampleDone] = deque(maxlen=_LATEST)
        self._stopping = False
        self._notice, self._notice_at, self._sample_at = "", 0.0, 0.0
        # By suite: when its first answer came, and how many have since.
        self._pace: dict[str, tuple[float, int]] = {}
        process.send(order)

    def stop(self) -> None:
        self._stopping = True
        self.process.send("stop")

    def events(self) -> Iterator[Event]:
        now, inbox = time.monotonic(), self.process.inbox
        for _ in range(len(inbox)):
            match event := inbox.popleft():
                case Ended():
                    self.ended = event
                    return
                case SampleDone(suite):
                    since, done = self._pace.get(suite, (now, -1))
                    self._pace[suite], self._sample_at = (since, done + 1), now
                    self.latest.append(event)
                case SuiteStarted(header, setup):
                    self.run_id = header.id
                    self.queued.discard(setup.id)
                case Notice(text):
                    self._notice, self._notice_at = text, now
            yield event

    @property
    def notice(self) -> str:
        """Shown until answers flow again."""
        if self._stopping:
            return "stopping: waiting a moment for answers in flight"
        return "" if self._sample_at > self._notice_at + _NOTICE_SECONDS else self._notice

    def seconds_left(self, suite: str, remaining: int) -> float | None:
        # Timed from the first answer, as loading a model says nothing about the pace.
        since, done = self._pace.get(suite, (0.0, 0))
        elapsed = time.monotonic() - since
        return elapsed / done * remaining if done > 0 and elapsed > 0.5 else None

    def latest_of(self, suite: str) -> list[Sample]:
        return [event.sample for event in reversed(self.latest) if event.suite == suite]
