"""The run's side of the child processes: starting one, asking it, and replacing one that died or is blocked."""

import asyncio
import codecs
import itertools
import logging
import os
import signal
import socket
import sys
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from punica_evals_tui.datatypes.errors import clip
from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.clock import awake_time
from punica_evals_tui.gateway.footprint import Observed
from punica_evals_tui.gateway.handle import NestedCalls, no_more_calls
from punica_evals_tui.gateway.transports import process_groups
from punica_evals_tui.gateway.transports.child.functions import Source, Wants
from punica_evals_tui.gateway.transports.child.pipe import (
    BEAT_SECONDS,
    Ask,
    Beat,
    Cancel,
    Done,
    FirstPiece,
    Invoke,
    Invoked,
    Load,
    Pipe,
    PipeMessage,
    sendable,
)

_log = logging.getLogger(__name__)
# A child whose beat is later than this is blocked.
_LATE_SECONDS = 3 * BEAT_SECONDS
# How long a cancelled function may take to end.
_CANCEL_SECONDS = 0.25
# How long a retired child may stay blocked.
_BLOCKED_SECONDS = 1.0
# How long exit handlers may run.
_EXIT_SECONDS = 2.0
_PIPE_BYTES = 1 << 20


class ChildDied(Exception):
    """The child ended while a request was in it."""


class Launch(NamedTuple):
    """How a child is started."""

    root: Path
    # None for the Python that runs us.
    interpreter: str | None
    variables: dict[str, str]


class _Output:
    """Passes on what a child prints, a line at a time, so that keys can be struck from it."""

    def __init__(self) -> None:
        self._readable, self.writable = os.pipe()
        self.last_line = ""
        self._open_line = ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        os.set_blocking(self._readable, False)
        asyncio.get_running_loop().add_reader(self._readable, self._read)

    def _read(self) -> None:
        with suppress(BlockingIOError):
            self._open_line += self._decoder.decode(os.read(self._readable, _PIPE_BYTES))
        end = max(self._open_line.rfind("\n"), self._open_line.rfind("\r")) + 1
        self._pass_on(len(self._open_line) if len(self._open_line) > _PIPE_BYTES else end)

    def _pass_on(self, end: int) -> None:
        text, self._open_line = secrets.redact(self._open_line[:end]), self._open_line[end:]
        self.last_line = text.strip().rpartition("\n")[2] or self.last_line
        if text:
            with suppress(OSError, ValueError):  # a closed terminal is no reason to lose the run
                print(text, end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._readable)
        self._read()
        self._pass_on(len(self._open_line))
        os.close(self._readable)
        os.close(self.writable)


class Child:
    """One process. It is retired when a function that we gave up on goes on running in it.

    A retired child gets no new calls, and is ended once its other calls are back or it stays blocked.
    """

    def __init__(self, launch: Launch, observed: Observed) -> None:
        self.is_retired = False
        self.calls_made = 0
        self._launch, self._observed = launch, observed
        self._pipe = Pipe(self._receive, self._pipe_closed)
        self._numbers = itertools.count()
        self._loads: dict[Source, asyncio.Task[Wants]] = {}
        self._waiting: dict[int, asyncio.Future[Wants | str]] = {}
        self._on_first_piece: dict[int, Callable[[], None]] = {}
        self._given_up: set[int] = set()
        self._callers: dict[int, NestedCalls] = {}
        # The functions' own calls, each with the number of the call that made it.
        self._nested: dict[int, tuple[int, asyncio.Task[Json]]] = {}
        self._last_beat, self._blocked_before = awake_time(), 0.0
        self._has_spoken = False
        self._group: int | None = None
        self._is_connected = asyncio.Event()
        self._must_end = False
        self._how_it_ended = ""
        self.life = asyncio.create_task(self._live())

    async def _live(self) -> None:
        ours, theirs = socket.socketpair()
        output = _Output()
        try:
            with theirs:
                process = await self._start(theirs.fileno(), output.writable)
            self._group = process.pid
            process_groups.guard(process.pid)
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
            output.close()
            if output.last_line and not self._has_spoken:
                self._how_it_ended += f": {clip(output.last_line)}"
            self._is_connected.set()
            for waiter in self._waiting.values():
                if not waiter.done():
                    waiter.set_exception(ChildDied(self._how_it_ended))

    async def _start(self, connection: int, output: int) -> asyncio.subprocess.Process:
        launch = self._launch
        # Our own Python gets our own path, to which the caller of the Python API may have added.
        folders = [] if launch.interpreter else [str(Path(folder).absolute()) for folder in sys.path]
        return await asyncio.create_subprocess_exec(
            launch.interpreter or sys.executable,
            Path(__file__).with_name("start.py"),
            str(connection),
            *folders,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=launch.root,
            # With PYTHONOPTIMIZE, every `assert` of a check would pass.
            env=launch.variables | {"PYTHONOPTIMIZE": ""},
            pass_fds=[connection],
            start_new_session=True,  # so that Ctrl-C reaches only the run
        )

    @property
    def is_blocked(self) -> bool:
        return awake_time() - self._last_beat > _LATE_SECONDS

    @property
    def seconds_blocked(self) -> float:
        """In all, so far."""
        return self._blocked_before + max(awake_time() - self._last_beat - _LATE_SECONDS, 0)

    @property
    def has_leftovers(self) -> bool:
        """Whether a call that we gave up on may still be running in it."""
        return bool(self._given_up)

    def has(self, source: Source) -> bool:
        return source in self._loads

    async def load(self, source: Source, seconds: float) -> Wants:
        """Raises CallFailed, ChildDied or TimeoutError."""
        if (loading := self._loads.get(source)) is None:
            loading = self._loads[source] = asyncio.create_task(self._load(source, seconds))
            # Taking its exception keeps asyncio from logging it, where every caller has gone.
            loading.add_done_callback(lambda task: task.cancelled() or task.exception())
        return loading.result() if loading.done() else await asyncio.shield(loading)

    async def _load(self, source: Source, seconds: float) -> Wants:
        await self._is_connected.wait()
        async with asyncio.timeout(seconds):
            wants = await self._request(Load(next(self._numbers), str(self._launch.root), source))
        assert isinstance(wants, Wants)
        return wants

    async def call(
        self,
        source: Source,
        payload: Json,
        params: JsonObject,
        nested: NestedCalls | None,
        on_first_piece: Callable[[], None],
    ) -> str:
        """The answer as JSON text. Raises CallFailed or ChildDied."""
        number = next(self._numbers)
        self.calls_made += 1
        self._on_first_piece[number] = on_first_piece
        if nested:
            self._callers[number] = nested
        try:
            return str(await self._request(Ask(number, source, payload, params, nested.facts() if nested else None)))
        finally:
            self._callers.pop(number, None)
            del self._on_first_piece[number]

    async def _request(self, request: Load | Ask) -> Wants | str:
        if self.life.done():
            raise ChildDied(self._how_it_ended)
        loop, number = asyncio.get_running_loop(), request.number
        waiter: asyncio.Future[Wants | str] = loop.create_future()
        self._waiting[number] = waiter
        try:
            self._pipe.send(request)
            return await waiter
        finally:
            del self._waiting[number]
            if waiter.cancelled():
                self._given_up.add(number)
                self._pipe.send(Cancel(number))
                loop.call_later(0 if self.is_blocked else _CANCEL_SECONDS, self._retire_if_running, number)
                self.is_retired |= self.is_blocked

    def _retire_if_running(self, number: int) -> None:
        if self.life.done() or not (self.is_retired or number in self._given_up):
            return
        self.is_retired = True
        if self._waiting and awake_time() - self._last_beat < _BLOCKED_SECONDS:
            asyncio.get_running_loop().call_later(BEAT_SECONDS, self._retire_if_running, number)
        else:
            self._how_it_ended = self._how_it_ended or "was ended, since a call that timed out went on running in it"
            self.kill()

    def _receive(self, message: PipeMessage) -> None:
        self._has_spoken = True
        match message:
            case Beat():
                self._blocked_before, self._last_beat = self.seconds_blocked, awake_time()
            case FirstPiece(number) if number in self._on_first_piece:
                self._on_first_piece[number]()
            case Done():
                self._finish(message)
            case Invoke():
                self._invoke(message)
            case Cancel(number) if number in self._nested:
                caller, task = self._nested[number]
                if caller in self._callers:  # else the caller may run again, and want it
                    task.cancel()

    def _finish(self, done: Done) -> None:
        self._observed.add(done.sightings)
        self._given_up.discard(done.number)
        if (waiter := self._waiting.get(done.number)) is None or waiter.done():
            return
        if isinstance(done.outcome, Exception):
            waiter.set_exception(done.outcome)
        else:
            waiter.set_result(done.outcome)

    def _invoke(self, request: Invoke) -> None:
        if (nested := self._callers.get(request.caller)) is None:
            self._pipe.send(Invoked(request.number, no_more_calls("the function"), []))
            return
        task = nested.invoke(request.capability, request.payload)
        self._nested[request.number] = request.caller, task
        task.add_done_callback(partial(self._reply, request.number, nested))

    def _reply(self, number: int, nested: NestedCalls, task: "asyncio.Task[Json]") -> None:
        del self._nested[number]
        error = no_more_calls("the function") if task.cancelled() else task.exception()
        self._pipe.send(Invoked(number, sendable(error) if error else task.result(), nested.approved))

    def _pipe_closed(self) -> None:
        # It is on its way out. Ending it this moment would hide its own exit status.
        self.is_retired = True
        asyncio.get_running_loop().call_later(_EXIT_SECONDS, self.kill)

    def kill(self) -> None:
        """With every process that it started."""
        self.is_retired = self._must_end = True
        if self._group:
            process_groups.end(self._group)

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
        return f"was ended by {signal.Signals(-status).name}"
    return f"exited with status {status}"


class Children:
    """The children of one group of functions. Their calls share one, except while a call must run alone."""

    def __init__(self, launch: Launch) -> None:
        self.observed = Observed(launch.root)
        self._launch = launch
        self._alive: set[Child] = set()
        # The shared one is under None. Calls that run alone have one for each depth, so that none waits for its caller.
        self._current: dict[int | None, Child] = {}
        self._turns: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._queued: Counter[int] = Counter()
        self._closing: set[asyncio.Task[None]] = set()

    def shared(self) -> Child:
        return self._usable(None)

    @asynccontextmanager
    async def alone(self, depth: int) -> AsyncIterator[Child]:
        self._queued[depth] += 1
        try:
            async with self._turns[depth]:
                child = self._usable(depth)
                if child.has_leftovers:
                    child.kill()
                    child = self._usable(depth)
                yield child
        finally:
            self._queued[depth] -= 1
            if not self._queued[depth] and (idle := self._current.pop(depth, None)):
                self._closing.add(task := asyncio.create_task(idle.close()))
                task.add_done_callback(self._closing.discard)

    def _usable(self, key: int | None) -> Child:
        if (child := self._current.get(key)) is None or child.is_retired:
            child = self._current[key] = new = Child(self._launch, self.observed)
            self._alive.add(new)
            new.life.add_done_callback(lambda _: self._alive.discard(new))
        return child

    async def close(self) -> None:
        await asyncio.gather(*(child.close() for child in self._alive))
