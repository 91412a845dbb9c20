"""The messages between a run and its child. Each is a tuple: its kind, a number, and what it carries.

To the child:  ("load", n, root, reference), ("call", n, reference, payload, facts), ("cancel", n),
               ("reply", nested, value, error, approved)
To the run:    ("done", n, value, error), ("invoke", nested, n, capability, payload), ("drop", nested), ("beat", 0)
"""

import asyncio
import pickle
from collections.abc import Callable
from typing import Any

from punica_evals_tui.datatypes.errors import ApprovalMissing, BadInput, CallFailed, Unfinished

# How often a child shows that nothing blocks it.
BEAT_SECONDS = 0.05
_HEADER = 8


def sendable(error: BaseException) -> Exception:
    """As one of our own exceptions, since the other side may not know its class."""
    if isinstance(error, BadInput):
        return BadInput(*error.problems)
    known = next((kind for kind in (ApprovalMissing, Unfinished, CallFailed) if isinstance(error, kind)), None)
    return known(str(error)) if known else CallFailed(f"{type(error).__name__}: {error}")


class Pipe(asyncio.Protocol):
    """One end of the connection."""

    def __init__(self, on_message: Callable[..., None], on_close: Callable[[], None]) -> None:
        self._on_message, self._on_close = on_message, on_close
        self._received = bytearray()
        self._transport: asyncio.Transport | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        received = self._received
        received += data
        while len(received) >= (end := _HEADER + int.from_bytes(received[:_HEADER])):
            message = pickle.loads(received[_HEADER:end])
            del received[:end]
            self._on_message(*message)

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_close()

    def send(self, *message: Any) -> None:
        if self._transport and not self._transport.is_closing():
            data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
            self._transport.write(len(data).to_bytes(_HEADER) + data)

    def close(self) -> None:
        if self._transport:
            self._transport.abort()
