"""The run's end of one child process."""

import asyncio
import itertools
import logging
import signal
import socket
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.gateway.handle import no_more_calls
from punica_evals_tui.gateway.transports.child.nested import NestedCalls
from punica_evals_tui.gateway.transports.child.pipe import BEAT_SECONDS, Pipe, sendable

_log = logging.getLogger(__name__)
# A child whose beat is later than this is blocked.
_LATE_SECONDS = 3 * BEAT_SECONDS
# For a cancelled function to end; for a retired child to stay blocked; for exit handlers to run.
_CANCEL_SECONDS, _BLOCKED_SECONDS, _EXIT_SECONDS = 0.25, 1.0, 2.0


class ChildDied(Exception):
    """The child ended while a request was in it."""


class Child:
    """One process. It is retired when a function that we gave up on goes on running in it.

    A retired child gets no new calls, and is ended once its other calls are back or it stays blocked.
    """

    def __init__(self, root: Path, environment: dict[str, str] | None) -> None:
        self.is_retired = False
        self.calls_made = 0
        self._root = root
        self._pipe = Pipe(self._receive, self._pipe_closed)
        self._numbers = itertools.count()
        self._loads: dict[str, asyncio.Task[bool]] = {}
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._given_up: set[int] = set()
        self._callers: dict[int, NestedCalls] = {}
        # The functions' own calls, each with the number of the call that made it.
        self._nested: dict[int, tuple[int, asyncio.Task[Json]]] = {}
        self._last_beat, self._blocked_before = time.monotonic(), 0.0
        self._process: asyncio.subprocess.Process | None = None
        self._is_connected = asyncio.Event()
        self._must_end = False
        self._how_it_ended = ""
        self.life = asyncio.create_task(self._live(environment))

    async def _live(self, environment: dict[str, str] | None) -> None:
        ours, theirs = socket.socketpair()
        # -P keeps the script's folder off the path. A session of its own, so that Ctrl-C reaches only the run.
        command = [sys.executable, "-P", str(Path(__file__).with_name("start.py")), str(theirs.fileno())]
        try:
            with theirs:
                self._process = process = await asyncio.create_subprocess_exec(
                    *command,
                    *map(str, sys.path),
                    stdin=asyncio.subprocess.PIPE,
                    stdout=2,
                    env=environment,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            _log.debug("started the Python process %d", process.pid)
            await asyncio.get_running_loop().create_connection(lambda: self._pipe, sock=ours)
            self._is_connected.set()
            if self._must_end:
                self.kill()
            how = _how_it_ended(await process.wait())
            self._how_it_ended = self._how_it_ended or how
            _log.debug("the Python process %d %s", process.pid, self._how_it_ended)
            await asyncio.sleep(0)  # for the answers that it sent last
        except OSError as error:
            ours.close()
            self._how_it_ended = f"can't be started ({error})"
        finally:
            self.kill()
            self._pipe.close()
            self._is_connected.set()
            for waiter in self._waiting.values():
                if not waiter.done():
                    waiter.set_exception(ChildDied(self._how_it_ended))

    @property
    def is_blocked(self) -> bool:
        return time.monotonic() - self._last_beat > _LATE_SECONDS

    @property
    def seconds_blocked(self) -> float:
        """In all, so far."""
        return self._blocked_before + max(time.monotonic() - self._last_beat - _LATE_SECONDS, 0)

    @property
    def has_leftovers(self) -> bool:
        """Whether a call that we gave up on may still be running in it."""
        return bool(self._given_up)

    def has(self, reference: str) -> bool:
        return reference in self._loads

    async def load(self, reference: str, seconds: float) -> bool:
        """Whether the function wants a gateway. Raises CallFailed, ChildDied or TimeoutError."""
        if (loading := self._loads.get(reference)) is None:
            loading = self._loads[reference] = asyncio.create_task(self._load(reference, seconds))
            loading.add_done_callback(lambda task: task.cancelled() or task.exception())
        return loading.result() if loading.done() else await asyncio.shield(loading)

    async def _load(self, reference: str, seconds: float) -> bool:
        await self._is_connected.wait()
        async with asyncio.timeout(seconds):
            return bool(await self._ask(next(self._numbers), "load", self._root, reference))

    async def call(self, reference: str, payload: Json, nested: NestedCalls | None) -> str:
        """The answer as JSON text."""
        number = next(self._numbers)
        self.calls_made += 1
        if nested:
            self._callers[number] = nested
        try:
            return str(await self._ask(number, "call", reference, payload, nested and nested.facts()))
        finally:
            self._callers.pop(number, None)

    async def _ask(self, number: int, kind: str, *content: Any) -> Any:
        if self.life.done():
            raise ChildDied(self._how_it_ended)
        loop = asyncio.get_running_loop()
        self._waiting[number] = waiter = loop.create_future()
        try:
            self._pipe.send(kind, number, *content)
            return await waiter
        finally:
            del self._waiting[number]
            if waiter.cancelled():
                self._given_up.add(number)
                self._pipe.send("cancel", number)
                loop.call_later(0 if self.is_blocked else _CANCEL_SECONDS, self._retire_if_running, number)
                self.is_retired |= self.is_blocked

    def _retire_if_running(self, number: int) -> None:
        if self.life.done() or not (self.is_retired or number in self._given_up):
            return
        self.is_retired = True
        if self._waiting and time.monotonic() - self._last_beat < _BLOCKED_SECONDS:
            asyncio.get_running_loop().call_later(BEAT_SECONDS, self._retire_if_running, number)
        else:
            self._how_it_ended = self._how_it_ended or "was ended, since a call that timed out went on running in it"
            self.kill()

    def _receive(self, kind: str, number: int, *content: Any) -> None:
        if kind == "beat":
            self._blocked_before, self._last_beat = self.seconds_blocked, time.monotonic()
        elif kind == "done":
            self._given_up.discard(number)
            if (waiter := self._waiting.get(number)) and not waiter.done():
                value, error = content
                waiter.set_exception(error) if error else waiter.set_result(value)
        elif kind == "invoke":
            self._invoke(number, *content)
        elif kind == "drop" and number in self._nested:
            caller, task = self._nested[number]
            if caller in self._callers:  # else the caller may run again, and want it
                task.cancel()

    def _invoke(self, number: int, caller: int, capability: str, payload: Json) -> None:
        if (nested := self._callers.get(caller)) is None:
            self._pipe.send("reply", number, None, no_more_calls("the function"), [])
            return
        task = nested.invoke(capability, payload)
        self._nested[number] = caller, task
        task.add_done_callback(partial(self._reply, number, nested))

    def _reply(self, number: int, nested: NestedCalls, task: "asyncio.Task[Json]") -> None:
        del self._nested[number]
        error = no_more_calls("the function") if task.cancelled() else task.exception()
        self._pipe.send("reply", number, None if error else task.result(), error and sendable(error), nested.approved)

    def _pipe_closed(self) -> None:
        # It is on its way out. Ending it this moment would hide its own exit status.
        self.is_retired = True
        asyncio.get_running_loop().call_later(_EXIT_SECONDS, self.kill)

    def kill(self) -> None:
        """With every process that it started."""
        self.is_retired = self._must_end = True
        if self._process and self._process.stdin:
            self._process.stdin.close()

    async def close(self) -> None:
        """An idle child may first run its exit handlers and flush its files."""
        self.is_retired = True
        try:
            if self._is_connected.is_set() and not (self._waiting or self._given_up):
                self._pipe.close()
                await asyncio.wait([self.life], timeout=_EXIT_SECONDS)
        finally:
            self.kill()
        await asyncio.wait([self.life])


def _how_it_ended(status: int) -> str:
    with suppress(ValueError):
        return f"was ended by {signal.Signals(status - 128 if status > 0 else -status).name}"
    return f"exited with status {status}"
