"""What a Python capability gets when it has a parameter named `gateway`."""

import asyncio
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from punica_evals_tui.contracts import jsontext, limits
from punica_evals_tui.contracts.errors import BadInput, CallFailed
from punica_evals_tui.contracts.jsontext import Json

if TYPE_CHECKING:
    from punica_evals_tui.gateway.gateway import Gateway


@dataclass(slots=True)
class Origin:
    """On whose behalf a call is made."""

    suite: str = ""
    case_id: str = ""
    sample: int = 0
    is_target: bool = False
    caller: str = ""
    depth: int = 0
    # Filled with the `usage` and `costUsd` of each model call made along the way.
    model_calls: list[dict[str, Json]] = field(default_factory=list)


class Handle:
    """Calls made through it are limited, approved, audited and costed under the run's trace."""

    def __init__(self, gateway: "Gateway", caller: str, origin: Origin) -> None:
        self._gateway = gateway
        self._caller = caller
        self._origin = origin
        self._home = asyncio.get_running_loop()

    @property
    def root(self) -> Path:
        return self._gateway.catalog.root

    @property
    def trace_id(self) -> str:
        return self._gateway.audit.trace_id

    @property
    def capabilities(self) -> list[str]:
        return self._gateway.catalog.ids

    @property
    def approved(self) -> list[str]:
        """The capabilities that were approved for the whole run."""
        return sorted(self._gateway.approvals.for_the_run)

    async def invoke(self, capability: str, payload: Json) -> Json:
        """The capability's answer. Raises CallFailed."""
        call = self._invoke(capability, jsontext.loads(jsontext.dumps(payload)))
        if asyncio.get_running_loop() is self._home:
            return await call
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, self._home))

    def invoke_sync(self, capability: str, payload: Json) -> Json:
        """The same, for a capability that is a plain function."""
        return asyncio.run_coroutine_threadsafe(self.invoke(capability, payload), self._home).result()

    async def _invoke(self, capability: str, payload: Json) -> Json:
        if self._origin.depth >= limits.CALL_DEPTH:
            raise CallFailed(f"capabilities call each other deeper than the limit of {limits.CALL_DEPTH}")
        origin = replace(self._origin, caller=self._caller, depth=self._origin.depth + 1)
        try:
            endpoint = await self._gateway.prepare(self._gateway.catalog.get(capability).route(payload))
        except BadInput as error:
            raise CallFailed(str(error)) from None
        reply = await self._gateway.invoke(endpoint, payload, origin)
        if reply.error is not None:
            raise CallFailed(f"{capability}: {reply.error}")
        return reply.value
