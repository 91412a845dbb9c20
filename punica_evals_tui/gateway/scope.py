"""Who owns a call: every call, nested or not, belongs to the scope of one sample's target or engine."""

import asyncio
from collections.abc import Coroutine, Iterable
from dataclasses import dataclass
from typing import Generic, Protocol

from punica_evals_tui.datatypes.errors import Unfinished
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.datatypes.jsontext import digest
from punica_evals_tui.datatypes.traces import ModelCall, SampleKey, Step
from punica_evals_tui.gateway.clock import WorkClock
from punica_evals_tui.gateway.endpoint import Answer, Callee, Endpoint, Request, Session
from punica_evals_tui.gateway.footprint import Footprint
from punica_evals_tui.gateway.handle import no_more_calls

# A step's capability, request hash and occurrence.
StepId = tuple[str, str, int]


@dataclass(slots=True)
class Reply(Generic[Answer]):
    """How a call ended. Secrets are not yet struck from `value`: whoever stores or shows it must do that."""

    # None where the call failed.
    value: Answer | None = None
    error: str | None = None
    # Over all attempts that the callee worked on, also where the call failed.
    latency_ms: float | None = None
    # Where the answer came in pieces.
    first_token_ms: float | None = None
    attempts: int = 0
    # The attempts that were made again because the callee had failed.
    retries: int = 0
    denied: bool = False
    # The callee, or a call that it needed, gave no answer of its own: a time-out, a dead process or connection.
    lost: bool = False
    # Its own model call, or those that it made in turn.
    model_calls: tuple[ModelCall, ...] = ()


class Invoke(Protocol):
    """The gateway's way to make a call."""

    def __call__(
        self, endpoint: Endpoint[Request, Answer], request: Request, call: "Call"
    ) -> Coroutine[None, None, Reply[Answer]]: ...


class CallScope:
    """The calls made for one sample by its target, or by one engine: their steps, spend and stop."""

    def __init__(
        self, invoke: Invoke, run_id: str, key: SampleKey | None, engine: str, stored: Iterable[Step], stage: str
    ) -> None:
        self.run_id = run_id
        # None outside a suite.
        self.key = key
        # Empty in a target's scope.
        self.engine = engine
        self.stage = stage
        self.model_calls: list[ModelCall] = []
        # Once set, no more calls are made, and what the scope's function returns is dropped.
        self.stopped: Unfinished | None = None
        # A reply held a secret, which the caller may now pass on.
        self.saw_secret = False
        # Over all its calls, nested ones included.
        self.retries = 0
        self.called: set[Callee] = set()
        # A target that has a session gives it its id.
        self.session = Session()
        self._invoke = invoke
        self._stored = {(s.capability, s.request_hash, s.occurrence): s for s in stored}
        self._made: dict[tuple[str, str], int] = {}

    def call(
        self,
        endpoint: Endpoint[Request, Answer],
        request: Request,
        *,
        is_step: bool = True,
        ask: bool = False,
        as_tool: bool = False,
    ) -> Coroutine[None, None, Reply[Answer]]:
        """A failed call is a Reply. Raises Unfinished where the call is still to be made.

        Turn `is_step` off for a call whose reply is stored at once anyway, as the sample or the verdict.
        `ask` wants an approval, whatever the capability says.
        With `as_tool`, an error that the callee itself gives is a finished step too, and is not asked for again.
        """
        call = Call(self, endpoint.id, None)
        call.is_step, call.ask, call.as_tool = is_step, ask, as_tool
        return self._invoke(endpoint, request, call)

    def identify(self, call: "Call", payload: Json) -> StepId:
        # With the caller's own id, so that equal requests made by different callers are different steps.
        request = call.capability, digest([call.caller and call.caller.step_id, payload])
        self._made[request] = occurrence = self._made.get(request, -1) + 1
        return *request, occurrence

    def footprint(self) -> Footprint:
        """All that the endpoints which it called have read and reached so far in this run, their imports included."""
        footprint = Footprint()
        for endpoint in self.called:
            footprint |= endpoint.footprint()
        return footprint

    @property
    def has_steps(self) -> bool:
        return bool(self._made or self._stored)

    def stored_step(self, call: "Call") -> Step | None:
        step = self._stored.get(call.step_id) if call.step_id else None
        return step if step and (step.replayable or (call.as_tool and not step.struck)) else None


class Call:
    """One call in progress, and the call that it was made from."""

    def __init__(self, scope: CallScope, capability: str, caller: "Call | None") -> None:
        self.scope, self.capability, self.caller = scope, capability, caller
        self.is_step, self.ask, self.as_tool = True, False, False
        self.depth: int = caller.depth + 1 if caller else 0
        self.clock: WorkClock = WorkClock(caller.clock if caller else None)
        self.step_id: StepId | None = None
        self.model_calls: list[ModelCall] = []
        self.sent = self.ended = False
        # Whether a call that this one made was denied by a person, or lost.
        self.denied = self.lost = False
        # The calls that this one has made and that are not back yet, each with the task that makes it.
        self.nested: dict[Call, asyncio.Task[object]] = {}

    def require_wanted(self) -> None:
        """Raises where the scope has stopped, or a call above this one has timed out or returned."""
        if self.scope.stopped:
            raise self.scope.stopped
        if self.caller and (ended := self.ended_caller()):
            raise no_more_calls(ended.capability)

    def ended_caller(self) -> "Call | None":
        caller = self.caller
        while caller and not caller.ended:
            caller = caller.caller
        return caller

    async def end_nested(self, *, keep_sent: bool) -> None:
        """A function can return or raise while calls of its own are out. Those that were sent may be paid for."""
        self.ended = True
        tasks = set(self.nested.values())
        for call, task in self.nested.items():
            if not (keep_sent and call.sent):
                task.cancel()
        try:
            if keep_sent:
                await asyncio.wait(tasks)
        finally:
            for task in tasks:
                task.cancel()

    def add_spend(self, model_calls: tuple[ModelCall, ...]) -> None:
        call: Call | None = self
        self.scope.model_calls += model_calls
        while call:
            call.model_calls += model_calls
            call = call.caller
