"""Stopping a run: no new paid call starts, and calls in flight get a short time to come back."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from punica_evals_tui.datatypes.errors import Unfinished

# Calls in flight are already paid for, so they are worth a short wait.
GRACE_SECONDS = 3.0


class StopReason(NamedTuple):
    """Why a run stops, and how."""

    text: str
    by_person: bool = False
    # How long to wait for calls in flight. None waits for all of them.
    grace: float | None = GRACE_SECONDS
    # A suite that got all its answers anyway counts as completed.
    keeps_finished_suites: bool = False


class Stopper:
    """Knows whether a run is stopping, and cancels what still runs once the grace time is over."""

    def __init__(self) -> None:
        self.reason: StopReason | None = None
        self.on_stop: list[Callable[[], None]] = []
        self._stopped = asyncio.Event()
        self._give_up_at: float | None = None
        self._timeouts: list[asyncio.Timeout] = []

    def stop(self, reason: StopReason) -> None:
        """The first reason stands, unless a person steps in. A person's second stop gives up at once."""
        grace = 0.0 if reason.by_person and self.reason and self.reason.by_person else reason.grace
        self.reason = reason if reason.by_person else self.reason or reason
        self._stopped.set()
        for callback in self.on_stop:
            callback()
        if grace is not None:
            when = asyncio.get_running_loop().time() + grace
            self._give_up_at = min(when, self._give_up_at or when)
            for timeout in self._timeouts:
                if not timeout.expired():
                    timeout.reschedule(self._give_up_at)

    def unfinished(self) -> Unfinished:
        return Unfinished(self.reason.text if self.reason else "the run was stopped")

    @asynccontextmanager
    async def until_given_up(self) -> AsyncIterator[None]:
        """Cancels the block and raises Unfinished when the run has stopped and its grace time is over."""
        timeout = asyncio.timeout_at(self._give_up_at)
        try:
            async with timeout:
                self._timeouts.append(timeout)
                try:
                    yield
                finally:
                    self._timeouts.remove(timeout)
        except TimeoutError:
            if not timeout.expired():
                raise
            raise self.unfinished() from None

    async def sleep(self, seconds: float) -> None:
        """Raises Unfinished as soon as the run stops."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._stopped.wait()
            raise self.unfinished()
