"""Loading and calling other people's Python functions, in our own process or in the child."""

import asyncio
import inspect
import sys
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import BadInput, CallFailed, Unfinished
from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.datatypes.python_values import json_text
from punica_evals_tui.gateway.handle import Handle
from punica_evals_tui.gateway.threads import in_thread, on_side_loop
from punica_evals_tui.gateway.transports.child.modules import Modules
from punica_evals_tui.gateway.watching import Watch, current_watch

_TOO_LARGE = f"the reply is larger than the limit of {limits.ANSWER_BYTES // limits.MB} MB"
_PASSED_ON = (Unfinished, BadInput, CallFailed, asyncio.CancelledError, GeneratorExit)


class Source(NamedTuple):
    """Names a function of the workspace."""

    # `file.py:function` or `package.module:function`.
    reference: str
    # Where it is a plain function that serves as a check: that check's name.
    check: str = ""

    def find(self, modules: Modules) -> object:
        function = modules.load(self.reference)
        if not self.check:
            return function
        from punica_evals_tui.gateway.transports.check_function import as_engine

        return as_engine(function, self.check)


class Wants(NamedTuple):
    """The parameters that a function has beside the payload."""

    gateway: bool = False
    params: bool = False


class Function:
    """A loaded capability: sync or async, perhaps a generator. What goes wrong in it is raised as CallFailed."""

    def __init__(self, function: object, *, shares_loop: bool, watch: Watch | None) -> None:
        if not callable(function):
            raise CallFailed(f"it is a {type(function).__name__}, not a function")
        self._function: Callable[..., object] = function
        self._shares_loop, self._watch = shares_loop, watch
        self._is_async = inspect.iscoroutinefunction(function)
        try:
            after_payload = list(inspect.signature(function).parameters)[1:]
        except ValueError:  # a built-in function without a signature
            after_payload = []
        self.wants = Wants("gateway" in after_payload, "params" in after_payload)

    @classmethod
    async def load(
        cls, find: Callable[[], object], *, shares_loop: bool = False, watch: Watch | None = None
    ) -> "Function":
        def find_guarded() -> object:
            with _guarded(watch):
                return find()

        return cls(await in_thread(find_guarded), shares_loop=shares_loop, watch=watch)

    async def answer(
        self, payload: Json, handle: Handle | None, params: JsonObject, on_first_piece: Callable[[], None]
    ) -> str:
        """As JSON text. Where the function yields its answer, any thread may call `on_first_piece`."""
        named: dict[str, object] = {}
        if self.wants.gateway:
            named["gateway"] = handle
        if self.wants.params:
            named["params"] = params
        pieces = _Pieces(on_first_piece)

        def start() -> object:
            with _guarded(self._watch):
                value = self._function(payload, **named)
                return pieces.joined(value) if isinstance(value, Iterator) else value

        try:
            value = start() if self._is_async else await in_thread(start)
            if isinstance(value, Awaitable | AsyncIterator):
                finishing = self._finish(value, pieces)
                value = await (finishing if self._shares_loop else on_side_loop(finishing))
        except asyncio.CancelledError:
            pieces.is_wanted = False
            raise
        return _as_json_text(value)

    async def _finish(self, value: object, pieces: "_Pieces") -> object:
        with _guarded(self._watch):
            if isinstance(value, Awaitable):
                value = await value
            if isinstance(value, AsyncIterator):
                return await pieces.joined_async(value)
            return pieces.joined(value) if isinstance(value, Iterator) else value


class _Pieces:
    """The text that a generator yields."""

    def __init__(self, on_first_piece: Callable[[], None]) -> None:
        # Turned off when the call is cancelled, since a thread can't be.
        self.is_wanted = True
        self._on_first_piece = on_first_piece
        self._pieces: list[str] = []
        self._characters = 0

    def joined(self, generator: Iterator[object]) -> str:
        for piece in generator:
            self._add(piece)
        return self._text()

    async def joined_async(self, generator: AsyncIterator[object]) -> str:
        async for piece in generator:
            self._add(piece)
        return self._text()

    def _text(self) -> str:
        if len(self._pieces) > 1 and all(piece.startswith("{") and piece.endswith("}\n") for piece in self._pieces):
            raise CallFailed("it yields lines of JSON, and a generator must yield the answer's text")
        return "".join(self._pieces)

    def _add(self, piece: object) -> None:
        if not self.is_wanted:
            raise CallFailed("its answer is no longer wanted")
        # OpenAI's SDK gives None for a chunk that holds no text.
        if piece is None or piece == "":
            return
        if not isinstance(piece, str):
            raise CallFailed(f"it yields a {type(piece).__name__}, and a generator must yield the answer's text")
        if not self._pieces:
            self._on_first_piece()
        self._pieces.append(piece)
        self._characters += len(piece)
        if self._characters > limits.ANSWER_BYTES:
            raise CallFailed(_TOO_LARGE)


@contextmanager
def _guarded(watch: Watch | None) -> Iterator[None]:
    """Runs other people's code under that watch, and turns what it raises into CallFailed."""
    watching = current_watch.set(watch)
    try:
        yield
    except _PASSED_ON:
        raise
    except BaseException as error:  # sys.exit included
        raise _as_failure(error) from None
    finally:
        current_watch.reset(watching)


def _as_failure(error: BaseException) -> CallFailed:
    frames = reversed(traceback.extract_tb(error.__traceback__))
    last = next((frame for frame in frames if "punica_evals_tui" not in frame.filename), None)
    message = f"{type(error).__name__}: {error}"
    if last and not last.filename.startswith("<"):
        message += f" ({last.filename.rpartition('/')[2]}:{last.lineno})"
    if isinstance(error, ModuleNotFoundError):
        message += f"; it ran in {sys.executable}, and `interpreter` names another Python, such as .venv/bin/python"
    return CallFailed(message)


def _as_json_text(value: object) -> str:
    try:
        text = json_text(value)
    except Exception as error:  # the value's own methods may raise anything
        raise not_json(error) from None
    if len((value if isinstance(value, str) else text).encode(errors="surrogatepass")) > limits.ANSWER_BYTES:
        raise CallFailed(_TOO_LARGE)
    return text


def not_json(error: Exception) -> CallFailed:
    return CallFailed(f"its answer is not strict JSON: {error}")


def cancelled_by_itself() -> CallFailed:
    return CallFailed("CancelledError: it awaited a task that was cancelled")
