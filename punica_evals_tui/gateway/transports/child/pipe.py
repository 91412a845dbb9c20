"""The messages between a run and its child. An answer has the `number` of the request that it answers."""

import asyncio
import pickle
from collections.abc import Callable
from typing import NamedTuple

from punica_evals_tui.datatypes.errors import ApprovalMissing, BadInput, CallFailed, Unfinished
from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.gateway.handle import RunFacts
from punica_evals_tui.gateway.transports.child.functions import Source, Wants
from punica_evals_tui.gateway.watching import Sighting

# How often a child shows that nothing blocks it.
BEAT_SECONDS = 0.05
_HEADER_BYTES = 8
# The newest that Python 3.10 reads.
_PICKLE_PROTOCOL = 5


class Load(NamedTuple):
    """To the child: import a function."""

    number: int
    root: str
    source: Source


class Ask(NamedTuple):
    """To the child: call a function."""

    number: int
    source: Source
    payload: Json
    params: JsonObject
    # Only for a function that wants a gateway.
    facts: RunFacts | None


class Cancel(NamedTuple):
    """To the child: give up an Ask. To the run: give up an Invoke."""

    number: int


class FirstPiece(NamedTuple):
    """To the run: a generator has yielded its first text."""

    number: int


class Done(NamedTuple):
    """To the run: how a Load or an Ask ended. An Ask's answer is JSON text."""

    number: int
    outcome: Wants | str | Exception
    sightings: list[Sighting]


class Invoke(NamedTuple):
    """To the run: a function calls a capability through its gateway."""

    number: int
    # The number of the function's own Ask.
    caller: int
    capability: str
    payload: Json


class Invoked(NamedTuple):
    """To the child: how an Invoke ended."""

    number: int
    outcome: Json | Exception
    approved: list[str]


class Beat(NamedTuple):
    """To the run: nothing blocks the child."""


PipeMessage = Load | Ask | Cancel | FirstPiece | Done | Invoke | Invoked | Beat


def sendable(error: BaseException) -> Exception:
    """As one of our own exceptions, since the other side may not know its class."""
    if isinstance(error, BadInput):
        return BadInput(*error.problems)
    known = next((kind for kind in (ApprovalMissing, Unfinished, CallFailed) if isinstance(error, kind)), None)
    return known(str(error)) if known else CallFailed(f"{type(error).__name__}: {error}")


class Pipe(asyncio.Protocol):
    """One end of the connection."""

    def __init__(self, on_message: Callable[[PipeMessage], None], on_close: Callable[[], None]) -> None:
        self._on_message, self._on_close = on_message, on_close
        self._received = bytearray()
        self._transport: asyncio.Transport | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        received = self._received
        received += data
        while len(received) >= _HEADER_BYTES:
            end = _HEADER_BYTES + int.from_bytes(received[:_HEADER_BYTES], "big")
            if len(received) < end:
                return
            message = pickle.loads(received[_HEADER_BYTES:end])
            del received[:end]
            self._on_message(message)

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_close()

    def send(self, message: PipeMessage) -> None:
        if self._transport and not self._transport.is_closing():
            data = pickle.dumps(message, _PICKLE_PROTOCOL)
            self._transport.write(len(data).to_bytes(_HEADER_BYTES, "big") + data)

    def close(self) -> None:
        if self._transport:
            self._transport.abort()
