"""What runs inside the child. It imports little, so that it starts fast."""

import asyncio
import itertools
import os
import socket
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import ParamSpec, TypeVar

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.gateway import watching
from punica_evals_tui.gateway.handle import Handle
from punica_evals_tui.gateway.threads import side_loop, work_started
from punica_evals_tui.gateway.transports.child.functions import Function, Source, Wants, cancelled_by_itself
from punica_evals_tui.gateway.transports.child.modules import Modules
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

P = ParamSpec("P")
T = TypeVar("T")


class _Executor(ThreadPoolExecutor):
    """Counts an `asyncio.to_thread` as the work of the call that started it."""

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future = super().submit(fn, *args, **kwargs)
        if (started := work_started.get(None)) is not None:
            started.add(future)
            future.add_done_callback(started.discard)
        return future


class _Server:
    """Loads and calls functions for the run, and passes their own calls back to it."""

    def __init__(self) -> None:
        self._closed = asyncio.Event()
        self._pipe = Pipe(self._receive, self._closed.set)
        self._modules: Modules | None = None
        self._functions: dict[Source, Function] = {}
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._cancelled: set[int] = set()
        self._invoked: dict[int, asyncio.Future[Json]] = {}
        self._numbers = itertools.count()
        self._approved: set[str] = set()

    async def serve(self, connection: socket.socket) -> None:
        side_loop().set_default_executor(_Executor(limits.CONCURRENCY))
        await asyncio.get_running_loop().create_connection(lambda: self._pipe, sock=connection)
        beating = asyncio.create_task(self._keep_beating())
        await self._closed.wait()
        beating.cancel()

    async def _keep_beating(self) -> None:
        while True:
            # By way of the loop that async functions run on, since one of them may block it.
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(asyncio.sleep(BEAT_SECONDS), side_loop()))
            self._pipe.send(Beat())

    def _receive(self, message: PipeMessage) -> None:
        match message:
            case Load() | Ask():
                self._tasks[message.number] = asyncio.create_task(self._work_on(message))
            case Cancel(number) if number in self._tasks:
                self._cancelled.add(number)
                # After its first step, or it would never report.
                asyncio.get_running_loop().call_soon(self._tasks[number].cancel)
            case Invoked(number, outcome, approved) if number in self._invoked and not self._invoked[number].done():
                self._approved.update(approved)
                if isinstance(outcome, Exception):
                    self._invoked[number].set_exception(outcome)
                else:
                    self._invoked[number].set_result(outcome)

    async def _work_on(self, request: Load | Ask) -> None:
        started: set[object] = set()
        work_started.set(started)
        outcome: Wants | str | Exception
        try:
            outcome = await self._load(request) if isinstance(request, Load) else await self._call(request)
        except asyncio.CancelledError:
            # Done only once nothing of it still runs. The run ends this process if that takes long.
            while started and request.number in self._cancelled:
                await asyncio.sleep(BEAT_SECONDS / 5)
            outcome = cancelled_by_itself()
        except BaseException as error:
            outcome = sendable(error)
        del self._tasks[request.number]
        self._cancelled.discard(request.number)
        self._pipe.send(
            Done(request.number, outcome, watching.process_watch.take_new() if watching.process_watch else [])
        )

    async def _load(self, request: Load) -> Wants:
        if self._modules is None:
            self._modules = Modules(Path(request.root))
            watching.process_watch = watching.Watch(Path(request.root))
        function = await Function.load(partial(request.source.find, self._modules))
        self._functions[request.source] = function
        return function.wants

    async def _call(self, request: Ask) -> str:
        handle = None
        if request.facts:
            self._approved.update(request.facts.approved)
            handle = Handle(request.facts._replace(approved=self._approved), partial(self._invoke, request.number))
        loop = asyncio.get_running_loop()

        def on_first_piece() -> None:
            loop.call_soon_threadsafe(self._pipe.send, FirstPiece(request.number))

        return await self._functions[request.source].answer(request.payload, handle, request.params, on_first_piece)

    async def _invoke(self, caller: int, capability: str, payload: Json) -> Json:
        number = next(self._numbers)
        reply: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._invoked[number] = reply
        try:
            self._pipe.send(Invoke(number, caller, str(capability), payload))
            return await reply
        except asyncio.CancelledError:
            self._pipe.send(Cancel(number))
            raise
        finally:
            del self._invoked[number]


def serve(descriptor: int) -> None:
    sys.stdout = sys.stderr
    sys.dont_write_bytecode = True
    # A busy function hands the interpreter to the others after this long.
    sys.setswitchinterval(0.001)
    os.set_inheritable(descriptor, False)
    asyncio.run(_Server().serve(socket.socket(fileno=descriptor)))
