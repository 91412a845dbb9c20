"""Run other people's code where it can neither block our event loop nor hold up the exit.

`asyncio.to_thread` won't do: the interpreter joins its threads on the way out.
"""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

T = TypeVar("T")

_unfinished: set[object] = set()
# Where it is set, it holds the threads and coroutines that were started for the current call and still run.
work_started: ContextVar[set[object]] = ContextVar("work_started")


def any_abandoned() -> bool:
    """Whether code that we gave up on is still running."""
    return bool(_unfinished)


async def in_thread(function: Callable[[], T]) -> T:
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    started = work_started.get(set())
    started.add(future)
    future.add_done_callback(started.discard)

    def work() -> None:
        try:
            result = function()
        except BaseException as error:
            _unfinished.discard(future)
            future.set_exception(error)
        else:
            _unfinished.discard(future)
            future.set_result(result)

    _unfinished.add(future)
    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(future)


@cache
def side_loop() -> asyncio.AbstractEventLoop:
    """One for the process, so that async clients that a module keeps stay on one loop."""
    loop = asyncio.new_event_loop()

    def run_for_good() -> None:
        while True:
            # sys.exit in a task ends run_forever. The task keeps the exception for whoever awaits it.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()

    threading.Thread(target=run_for_good, daemon=True).start()
    return loop


async def on_side_loop(coroutine: Coroutine[object, None, T]) -> T:
    async def tracked(started: set[object]) -> T:
        started.add(coroutine)
        try:
            return await coroutine
        finally:
            started.discard(coroutine)

    future = asyncio.run_coroutine_threadsafe(tracked(work_started.get(set())), side_loop())
    _unfinished.add(future)
    try:
        return await asyncio.wrap_future(future)
    finally:
        # A cancelled coroutine may have left a thread behind, so it stays on the books.
        if not future.cancelled() and future.done():
            _unfinished.discard(future)
