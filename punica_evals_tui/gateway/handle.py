"""What a Python capability gets when it has a parameter named `gateway`."""

import asyncio
import json
from collections import deque
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import NamedTuple

from punica_evals_tui.datatypes.errors import CallFailed
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.datatypes.python_values import json_text


class RunFacts(NamedTuple):
    """What a capability may know of the run that calls it."""

    # As text, since one Python can't unpickle the Path of every other.
    root: str
    trace_id: str
    capabilities: list[str]
    # The run's own set, which grows as people approve.
    approved: set[str]


def no_more_calls(capability: str) -> CallFailed:
    return CallFailed(f"{capability} has timed out or ended, so it can make no more calls")


class Handle:
    """Calls made through it are limited, approved, audited and costed under the run's trace."""

    def __init__(self, facts: RunFacts, call: Callable[[str, Json], Coroutine[None, None, Json]]) -> None:
        """`call` must run on the event loop that makes this handle."""
        self._facts, self._call = facts, call
        self._loop = asyncio.get_running_loop()

    @property
    def root(self) -> Path:
        return Path(self._facts.root)

    @property
    def trace_id(self) -> str:
        return self._facts.trace_id

    @property
    def capabilities(self) -> list[str]:
        return list(self._facts.capabilities)

    @property
    def approved(self) -> list[str]:
        """The capabilities that were approved for the whole run."""
        return sorted(self._facts.approved)

    async def invoke(self, capability: str, payload: object) -> Json:
        """The capability's answer. Raises CallFailed."""
        call = self._call(capability, json.loads(json_text(payload)))
        if asyncio.get_running_loop() is self._loop:
            return await call
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, self._loop))

    def invoke_sync(self, capability: str, payload: object) -> Json:
        """The same, for a capability that is a plain function."""
        return asyncio.run_coroutine_threadsafe(self.invoke(capability, payload), self._loop).result()


class NestedCalls:
    """The calls that one function has made. They outlive a child that dies, so its second try repeats none."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._made: list[tuple[str, Json, asyncio.Task[Json]]] = []
        self._replayable: dict[tuple[str, str], deque[asyncio.Task[Json]]] = {}

    @property
    def approved(self) -> list[str]:
        return self._handle.approved

    def facts(self) -> RunFacts:
        handle = self._handle
        return RunFacts(str(handle.root), handle.trace_id, handle.capabilities, set(handle.approved))

    def invoke(self, capability: str, payload: Json) -> "asyncio.Task[Json]":
        if self._replayable and (earlier := self._replayable.get(_request(capability, payload))):
            return earlier.popleft()
        task = asyncio.create_task(self._handle.invoke(capability, payload))
        self._made.append((capability, payload, task))
        return task

    def start_again(self) -> None:
        """From here on, a request that was made before gets the same reply, also one that is still to come."""
        for capability, payload, task in self._made:
            if not task.cancelling():
                self._replayable.setdefault(_request(capability, payload), deque()).append(task)


def _request(capability: str, payload: Json) -> tuple[str, str]:
    return capability, json.dumps(payload, sort_keys=True)
