"""A call's time-out and latency, which count only the time in which the callee works."""

import asyncio
import time
from weakref import WeakKeyDictionary

# While any call is being made, time-outs are checked this often.
_TICK_SECONDS = 0.02
# A longer gap between two ticks, in which we used no CPU either, means that this process was stopped.
_STOPPED_AFTER_SECONDS = 0.5


class _Ticker:
    """Watches the running clocks of one event loop. Its ticks also show when we were stopped, as by Ctrl-Z."""

    def __init__(self) -> None:
        self._running: set[WorkClock] = set()
        self._is_ticking = False
        self._stopped_seconds = self._last_seen = self._cpu_at_last_tick = 0.0

    def now(self) -> float:
        now = time.perf_counter()
        if self._is_ticking and (gap := now - self._last_seen) > _STOPPED_AFTER_SECONDS:
            idle = gap - (time.process_time() - self._cpu_at_last_tick)
            if idle > _STOPPED_AFTER_SECONDS:
                self._stopped_seconds += idle
        self._last_seen = now
        return now - self._stopped_seconds

    def add(self, clock: "WorkClock") -> None:
        self._running.add(clock)
        if not self._is_ticking:
            self._tick()

    def discard(self, clock: "WorkClock") -> None:
        self._running.discard(clock)

    def _tick(self) -> None:
        now = self.now()
        for clock in self._running:
            clock.expire_if_over(now)
        self._is_ticking, self._cpu_at_last_tick = bool(self._running), time.process_time()
        if self._is_ticking:
            asyncio.get_running_loop().call_later(_TICK_SECONDS, self._tick)


_tickers: WeakKeyDictionary[asyncio.AbstractEventLoop, _Ticker] = WeakKeyDictionary()


def _ticker() -> _Ticker:
    loop = asyncio.get_running_loop()
    if loop not in _tickers:
        _tickers[loop] = _Ticker()
    return _tickers[loop]


def awake_time() -> float:
    """Seconds since some fixed moment, less those for which this process was stopped during a call."""
    return _ticker().now()


class WorkClock:
    """Runs during an attempt, except while every call that the callee has made is itself waiting.

    A call waits for a slot, a retry or a person whenever its own clock is not running.
    """

    def __init__(self, caller: "WorkClock | None" = None) -> None:
        # Worked in this attempt, until the clock last paused or stopped.
        self.seconds = 0.0
        self.expired = False
        self._caller = caller
        self._ticker: _Ticker = caller._ticker if caller else _ticker()
        self._limit: float | None = None
        self._started = 0.0
        self._nested = self._nested_working = 0
        # When it last began to run. None while it doesn't.
        self._since: float | None = None
        # The task that makes the attempt, while one is going on.
        self._task: asyncio.Task[object] | None = None
        if caller:
            caller._nested += 1
            caller._update()

    def start(self, limit: float | None) -> None:
        """Begin an attempt. The current task is cancelled after `limit` seconds of work."""
        self.seconds, self.expired, self._started = 0.0, False, self._ticker.now()
        self._task, self._limit = asyncio.current_task(), limit
        self._update()

    def elapsed(self) -> float:
        """Seconds worked so far in this attempt."""
        return self.seconds + (0.0 if self._since is None else self._ticker.now() - self._since)

    def expire_if_over(self, now: float) -> None:
        if self._limit is None or self._since is None or self._task is None or self.expired:
            return
        if self.seconds + now - self._since >= self._limit:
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
        caller, now = self._caller, self._ticker.now()
        while caller and caller._since is None:
            # Calls that ran side by side can't add up to more than the time that has passed.
            caller.seconds = min(caller.seconds + seconds, now - caller._started)
            caller = caller._caller

    def add_earlier_work(self, seconds: float) -> None:
        """Count a replayed step toward the latency of the calls that made it, but not toward their time-outs."""
        caller = self._caller
        while caller:
            caller.seconds += seconds
            caller._started -= seconds
            if caller._limit is not None:
                caller._limit += seconds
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
        if working:
            self._since = self._ticker.now()
            self._ticker.add(self)
        else:
            self.seconds, self._since = self.elapsed(), None
            self._ticker.discard(self)
        if caller := self._caller:
            caller._nested_working += 1 if working else -1
            caller._update()
