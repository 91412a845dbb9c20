"""A call's time-out and latency, which count only the time in which the callee works."""

import asyncio
import math
import time
from weakref import WeakKeyDictionary


class _Alarm:
    """One timer for all the clocks on an event loop. A timer for each attempt would cost more than most checks do."""

    def __init__(self) -> None:
        self.deadlines: dict[WorkClock, float] = {}
        self._rings_at = math.inf

    def ring_by(self, when: float) -> None:
        if when < self._rings_at:
            self._rings_at = when
            asyncio.get_running_loop().call_later(when - time.perf_counter(), self._ring, when)

    def _ring(self, when: float) -> None:
        if when != self._rings_at:
            return  # an earlier deadline took its place
        now, self._rings_at = time.perf_counter(), math.inf
        for clock in [clock for clock, deadline in self.deadlines.items() if deadline <= now]:
            del self.deadlines[clock]
            clock.expire()
        self.ring_by(min(self.deadlines.values(), default=math.inf))


_alarms: WeakKeyDictionary[asyncio.AbstractEventLoop, _Alarm] = WeakKeyDictionary()


class WorkClock:
    """Runs during an attempt, except while every call that the callee has made is itself waiting.

    A call waits for a slot, a retry or a person whenever its own clock is not running.
    """

    __slots__ = (
        "_alarm", "_caller", "_limit", "_nested", "_nested_working", "_since", "_started", "_task", "expired", "seconds"
    )  # fmt: skip

    def __init__(self, caller: "WorkClock | None" = None) -> None:
        # Worked so far in this attempt.
        self.seconds = self._started = self._limit = 0.0
        self.expired = False
        self._caller = caller
        self._nested = self._nested_working = 0
        self._since: float | None = None
        # The task that makes the attempt, while one is going on.
        self._task: asyncio.Task[object] | None = None
        self._alarm: _Alarm | None = None
        if caller:
            caller._nested += 1
            caller._update()

    def start(self, limit: float | None) -> None:
        """Begin an attempt. The current task is cancelled after `limit` seconds of work."""
        self.seconds, self.expired, self._started = 0.0, False, time.perf_counter()
        self._task = asyncio.current_task()
        if limit is not None:
            loop = asyncio.get_running_loop()
            self._limit, self._alarm = limit, _alarms.get(loop) or _alarms.setdefault(loop, _Alarm())
        self._update()

    def elapsed(self) -> float:
        """Seconds worked so far in this attempt."""
        return self.seconds + (0.0 if self._since is None else time.perf_counter() - self._since)

    def expire(self) -> None:
        if self._task and not self.expired:
            self.expired = True
            self._task.cancel()

    def stop(self) -> None:
        """End the attempt. Raises CancelledError where it timed out, and someone else has cancelled the task too."""
        task, self._task = self._task, None
        self._update()
        if self.expired and task and task.uncancel():
            self.expired = False
            raise asyncio.CancelledError

    def add_remote_work(self, seconds: float) -> None:
        """Count work that was timed on another machine toward this call and those that waited for it."""
        self.seconds = seconds
        caller, now = self._caller, time.perf_counter()
        while caller and caller._since is None:
            # Calls that ran side by side can't add up to more than the time that has passed.
            caller.seconds = min(caller.seconds + seconds, now - caller._started)
            caller = caller._caller

    def add_earlier_work(self, seconds: float) -> None:
        """Count a replayed step toward the latency of the calls that made it, but not toward their time-outs."""
        caller = self._caller
        while caller:
            caller.seconds += seconds
            caller._limit += seconds
            caller._started -= seconds
            caller = caller._caller

    def close(self) -> None:
        """The call is over, so its caller no longer waits for it."""
        if caller := self._caller:
            caller._nested -= 1
            caller._update()

    def _update(self) -> None:
        working = self._task is not None and (not self._nested or self._nested_working > 0)
        if working == (self._since is not None):
            return
        now = time.perf_counter()
        if self._since is not None:
            self.seconds += now - self._since
        self._since = now if working else None
        if alarm := self._alarm:
            if working:
                alarm.deadlines[self] = deadline = now + self._limit - self.seconds
                alarm.ring_by(deadline)
            else:
                alarm.deadlines.pop(self, None)
        if caller := self._caller:
            caller._nested_working += 1 if working else -1
            caller._update()
