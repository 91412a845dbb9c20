"""The calls that a function in the child makes through its gateway."""

import asyncio
from collections import deque

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.gateway.handle import Handle, RunFacts


class NestedCalls:
    """Kept until the function's call is over. They outlive a child that dies, so its second try repeats none."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._made: list[tuple[str, Json, asyncio.Task[Json]]] = []
        self._replayable: dict[tuple[str, str], deque[asyncio.Task[Json]]] = {}

    @property
    def approved(self) -> list[str]:
        return self._handle.approved

    def facts(self) -> RunFacts:
        handle = self._handle
        return RunFacts(handle.root, handle.trace_id, handle.capabilities, set(handle.approved))

    def invoke(self, capability: str, payload: Json) -> "asyncio.Task[Json]":
        if self._replayable and (earlier := self._replayable.get((capability, jsontext.canonical(payload)))):
            return earlier.popleft()
        task = asyncio.create_task(self._handle.invoke(capability, payload))
        self._made.append((capability, payload, task))
        return task

    def start_again(self) -> None:
        """From here on, a request that was made before gets the same reply, also one that is still to come."""
        for capability, payload, task in self._made:
            if not task.cancelling():
                self._replayable.setdefault((capability, jsontext.canonical(payload)), deque()).append(task)
