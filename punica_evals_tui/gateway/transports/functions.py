"""Loading and calling other people's Python functions, in our own process or in the child."""

import asyncio
import inspect
import traceback
from collections.abc import Awaitable, Callable
from typing import Any

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.errors import BadInput, CallFailed, Unfinished
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.gateway.handle import Handle
from punica_evals_tui.gateway.threads import in_thread, on_side_loop

TOO_LARGE = f"the reply is larger than the limit of {limits.ANSWER_BYTES // limits.MB} MB"
_PASSED_ON = (Unfinished, BadInput, CallFailed, asyncio.CancelledError, GeneratorExit)


def _as_failure(error: BaseException) -> CallFailed:
    frames = traceback.extract_tb(error.__traceback__)
    last = next((frame for frame in reversed(frames) if "punica_evals_tui" not in frame.filename), None)
    where = f" ({last.filename.rpartition('/')[2]}:{last.lineno})" if last else ""
    return CallFailed(f"{type(error).__name__}: {error}{where}")


def _guarded(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    try:
        return function(*arguments, **named)
    except _PASSED_ON:
        raise
    except BaseException as error:  # sys.exit included
        raise _as_failure(error) from None


async def _guarded_async(awaitable: Awaitable[Any]) -> Any:
    try:
        return await awaitable
    except _PASSED_ON:
        raise
    except BaseException as error:
        raise _as_failure(error) from None


class Function:
    """A loaded capability, sync or async. What goes wrong in it is raised as CallFailed."""

    def __init__(self, function: Callable[..., Any], *, shares_loop: bool) -> None:
        self._function, self._shares_loop = function, shares_loop
        self._is_async = inspect.iscoroutinefunction(function)
        try:
            self.wants_gateway = "gateway" in inspect.signature(function).parameters
        except ValueError:  # a built-in function without a signature
            self.wants_gateway = False
        except TypeError as error:
            raise CallFailed(str(error)) from None

    @classmethod
    async def load(cls, find: Callable[[], Any], *, shares_loop: bool = False) -> "Function":
        return cls(await in_thread(lambda: _guarded(find)), shares_loop=shares_loop)

    async def answer(self, payload: Json, handle: Handle | None) -> str:
        """As JSON text."""
        extra = {"gateway": handle} if self.wants_gateway else {}
        try:
            if self._is_async:
                value = _guarded(self._function, payload, **extra)
            else:
                value = await in_thread(lambda: _guarded(self._function, payload, **extra))
            if inspect.isawaitable(value):
                value = await (_guarded_async(value) if self._shares_loop else on_side_loop(_guarded_async(value)))
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise CallFailed("CancelledError: it awaited a task that was cancelled") from None
        return _as_json_text(value)


def _as_json_text(value: object) -> str:
    try:
        text = jsontext.dumps(value)
        # The text escapes what is not ASCII, so it is never shorter than the answer in UTF-8.
        if len(text) > limits.ANSWER_BYTES and jsontext.exceeds_bytes(value, limits.ANSWER_BYTES):
            raise CallFailed(TOO_LARGE)
    except CallFailed:
        raise
    except Exception as error:  # the value's own methods may raise anything
        raise _not_json(error) from None
    return text


def read_answer(text: str) -> Json:
    try:
        return jsontext.loads(text)
    except (ValueError, RecursionError) as error:
        raise _not_json(error) from None


def _not_json(error: Exception) -> CallFailed:
    return CallFailed(f"its answer is not strict JSON: {error}")
