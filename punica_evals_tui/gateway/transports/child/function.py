"""Calls to one function in the child, and what happens when the child dies or is blocked under them."""

from weakref import WeakKeyDictionary

from punica_evals_tui.datatypes.errors import CallFailed, Unfinished
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.gateway.clock import WorkClock
from punica_evals_tui.gateway.endpoint import CallContext, CallError, Disturbed, Endpoint
from punica_evals_tui.gateway.transports.child.children import Children
from punica_evals_tui.gateway.transports.child.nested import NestedCalls
from punica_evals_tui.gateway.transports.child.process import Child, ChildDied
from punica_evals_tui.gateway.transports.functions import read_answer
from punica_evals_tui.gateway.transports.modules import Modules

# A time-out may be another call's fault where the child was blocked for this share of it.
_BLOCKED_SHARE = 0.2
# Each run has its own Modules.
_children: WeakKeyDictionary[Modules, Children] = WeakKeyDictionary()


class FunctionInChild:
    """Makes an endpoint's attempts. One that another call may have spoilt raises Disturbed."""

    def __init__(self, endpoint: Endpoint, reference: str, modules: Modules, load_seconds: float) -> None:
        self._endpoint, self._reference, self._load_seconds = endpoint, reference, load_seconds
        self._children = _children.setdefault(modules, Children(modules.root, modules.environment.for_capabilities()))
        self._settings = endpoint.settings()

    async def load(self) -> bool:
        """Whether it wants a gateway. Raises CallFailed or TimeoutError."""
        try:
            return await self._children.shared().load(self._reference, self._load_seconds)
        except ChildDied:
            pass  # perhaps through another function's call
        try:
            async with self._children.alone(-1) as child:
                return await child.load(self._reference, self._load_seconds)
        except ChildDied as death:
            raise CallFailed(f"its process {death}") from None

    async def call(self, payload: Json, context: CallContext) -> Json:
        clock, nested = context.clock, None
        if context.handle:
            nested = context.nested = context.nested or NestedCalls(context.handle)
        if context.run_alone:
            return await self._call_alone(payload, nested, clock, context.depth)
        child, blocked_before = self._children.shared(), 0.0
        try:
            await self._load_in(child)
            blocked_before = child.seconds_blocked
            return await self._endpoint.timed(self._attempt(child, payload, nested), clock)
        except ChildDied as death:
            disturbed = Disturbed(f"its process {death}", lost=True)
        except CallError as error:
            blocked = child.seconds_blocked - blocked_before
            was_blocked = child.is_blocked or blocked > clock.seconds * _BLOCKED_SHARE
            if not (error.timed_out and was_blocked and child.calls_made > 1):
                raise
            disturbed = Disturbed(str(error), timed_out=True)
        raise disturbed

    async def _call_alone(self, payload: Json, nested: NestedCalls | None, clock: WorkClock, depth: int) -> Json:
        async with self._children.alone(depth) as child:
            if nested:
                nested.start_again()
            try:
                await self._load_in(child)
                return await self._endpoint.timed(self._attempt(child, payload, nested), clock)
            except ChildDied as death:
                raise CallError(f"its process {death}", lost=True) from None

    async def _load_in(self, child: Child) -> None:
        name = self._endpoint.id
        if not child.has(self._reference) and self._endpoint.settings() != self._settings:
            raise Unfinished(f"'{name}' needs a new process, and its code was edited since the run began")
        try:
            await child.load(self._reference, self._load_seconds)
        except (CallFailed, TimeoutError) as error:
            why = CallError(str(error) or "its import does not end")
            raise Unfinished(f"'{name}' can't be loaded again in a new process: {why}") from None

    async def _attempt(self, child: Child, payload: Json, nested: NestedCalls | None) -> Json:
        try:
            return read_answer(await child.call(self._reference, payload, nested))
        except CallFailed as error:
            raise CallError(str(error)) from None

    async def close(self) -> None:
        await self._children.close()
