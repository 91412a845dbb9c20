"""Run other people's code where it can neither block our event loop nor hold up the exit.

`asyncio.to_thread` won't do: the interpreter joins its threads on the way out.
"""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

_unfinished: set[object] = set()


def any_abandoned() -> bool:
    """Whether code that we gave up on is still running."""
    return bool(_unfinished)


async def in_thread(function: Callable[[], T]) -> T:
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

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
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


async def on_side_loop(coroutine: Coroutine[Any, Any, T]) -> T:
    future = asyncio.run_coroutine_threadsafe(coroutine, side_loop())
    _unfinished.add(future)
    try:
        return await asyncio.wrap_future(future)
    finally:
        # A cancelled coroutine may have left a thread behind, so it stays on the books.
        if not future.cancelled() and future.done():
            _unfinished.discard(future)
