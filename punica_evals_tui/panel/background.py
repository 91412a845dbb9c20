"""A run on a thread of its own, so that keys never wait for calls, and calls never wait for $EDITOR."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

from punica_evals_tui.contracts.errors import BadInput, Problem, Unfinished
from punica_evals_tui.contracts.events import Event, Notice, SampleDone, SuiteStarted
from punica_evals_tui.contracts.results import RunResult
from punica_evals_tui.contracts.runs import Grant
from punica_evals_tui.contracts.samples import Sample
from punica_evals_tui.hub.control import Control

Work = Callable[[Control], Coroutine[Any, Any, RunResult]]

_NOTICE_SECONDS = 4
_LATEST = 12


class BackgroundRun:
    def __init__(self, work: Work, suites: list[str], given: dict[str, Grant] | None = None) -> None:
        # Those that haven't started yet.
        self.queued = set(suites)
        self.run_id: str | None = None
        self.result: RunResult | None = None
        self.problems: list[Problem] = []
        self.latest: deque[SampleDone] = deque(maxlen=_LATEST)
        self._events: deque[Event] = deque()
        self.control = Control(self._events.append, attended=True, given=given)
        self._notice, self._notice_at, self._sample_at = "", 0.0, 0.0
        # By suite: when its first answer came, and how many have since.
        self._pace: dict[str, tuple[float, int]] = {}
        self._thread = threading.Thread(target=self._work, args=(work,), daemon=True)
        self._thread.start()

    def _work(self, work: Work) -> None:
        try:
            self.result = asyncio.run(work(self.control))
        except BadInput as error:
            self.problems = error.problems
        except (Unfinished, OSError) as error:
            self.problems = [] if self.control.stopping else [Problem(str(error))]
        except Exception as error:
            self.problems = [Problem(f"the run broke off: {type(error).__name__}: {error}", "Its answers are kept.")]

    @property
    def over(self) -> bool:
        return not self._thread.is_alive() and not self._events

    def end(self) -> None:
        """Stop, and wait for the record to be closed."""
        self.control.stop()
        self._thread.join(10)

    def events(self) -> Iterator[Event]:
        now = time.monotonic()
        for _ in range(len(self._events)):
            match event := self._events.popleft():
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
        if self.control.stopping:
            return "stopping: waiting a moment for answers in flight"
        return "" if self._sample_at > self._notice_at + _NOTICE_SECONDS else self._notice

    def seconds_left(self, suite: str, remaining: int) -> float | None:
        # Timed from the first answer, as loading a model says nothing about the pace.
        since, done = self._pace.get(suite, (0.0, 0))
        elapsed = time.monotonic() - since
        return elapsed / done * remaining if done > 0 and elapsed > 0.5 else None

    def latest_of(self, suite: str) -> list[Sample]:
        return [event.sample for event in reversed(self.latest) if event.suite == suite]
