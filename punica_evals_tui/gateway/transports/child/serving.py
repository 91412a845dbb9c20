"""What runs inside the child. It imports little, so that it starts fast."""

import asyncio
import itertools
import os
import socket
import sys
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.gateway.handle import Handle, RunFacts
from punica_evals_tui.gateway.threads import side_loop, work_started
from punica_evals_tui.gateway.transports.child.pipe import BEAT_SECONDS, Pipe, sendable
from punica_evals_tui.gateway.transports.functions import Function
from punica_evals_tui.gateway.transports.modules import Modules


class _Executor(ThreadPoolExecutor):
    """Counts an `asyncio.to_thread` as the work of the call that started it."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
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
        self._functions: dict[str, Function] = {}
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._replies: dict[int, asyncio.Future[Json]] = {}
        self._numbers = itertools.count()
        self._approved: set[str] = set()

    async def serve(self, connection: socket.socket) -> None:
        await asyncio.get_running_loop().create_connection(lambda: self._pipe, sock=connection)
        side_loop().set_default_executor(_Executor(limits.CONCURRENCY))
        beating = asyncio.create_task(self._keep_beating())
        await self._closed.wait()
        beating.cancel()

    async def _keep_beating(self) -> None:
        while True:
            # By way of the loop that async functions run on, since one of them may block it.
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(asyncio.sleep(BEAT_SECONDS), side_loop()))
            self._pipe.send("beat", 0)

    def _receive(self, kind: str, number: int, *content: Any) -> None:
        if kind == "load":
            self._tasks[number] = asyncio.create_task(self._report(number, partial(self._load, *content)))
        elif kind == "call":
            self._tasks[number] = asyncio.create_task(self._report(number, partial(self._call, number, *content)))
        elif kind == "cancel" and (task := self._tasks.get(number)):
            # After its first step, or it would never report.
            asyncio.get_running_loop().call_soon(task.cancel)
        elif kind == "reply" and (reply := self._replies.get(number)) and not reply.done():
            value, error, approved = content
            self._approved.update(approved)
            reply.set_exception(error) if error else reply.set_result(value)

    async def _report(self, number: int, work: Callable[[], Coroutine[Any, Any, Any]]) -> None:
        started: set[object] = set()
        work_started.set(started)
        outcome: tuple[Any, Exception | None]
        try:
            outcome = await work(), None
        except asyncio.CancelledError as error:
            # Done only once nothing of it still runs. The run ends this process if that takes long.
            while started:
                await asyncio.sleep(BEAT_SECONDS / 5)
            outcome = None, sendable(error)
        except BaseException as error:
            outcome = None, sendable(error)
        del self._tasks[number]
        self._pipe.send("done", number, *outcome)

    async def _load(self, root: Path, reference: str) -> bool:
        modules = self._modules = self._modules or Modules(root)
        self._functions[reference] = function = await Function.load(lambda: modules.load(reference))
        return function.wants_gateway

    async def _call(self, number: int, reference: str, payload: Json, facts: RunFacts | None) -> str:
        handle = None
        if facts:
            self._approved.update(facts.approved)
            facts = RunFacts(facts.root, facts.trace_id, facts.capabilities, self._approved)
            handle = Handle(facts, partial(self._invoke, number))
        return await self._functions[reference].answer(payload, handle)

    async def _invoke(self, caller: int, capability: str, payload: Json) -> Json:
        number = next(self._numbers)
        self._replies[number] = reply = asyncio.get_running_loop().create_future()
        try:
            self._pipe.send("invoke", number, caller, str(capability), payload)
            return await reply
        except asyncio.CancelledError:
            self._pipe.send("drop", number)
            raise
        finally:
            del self._replies[number]


def serve(descriptor: int) -> None:
    sys.stdout = sys.stderr
    # A busy function hands the interpreter to the others after this long.
    sys.setswitchinterval(0.001)
    os.set_inheritable(descriptor, False)
    asyncio.run(_Server().serve(socket.socket(fileno=descriptor)))
