"""Every call goes through here, to be approved, limited, made and recorded."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import partial
from typing import Protocol

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import ApprovalMissing, BadInput, CallFailed, Unfinished
from punica_evals_tui.datatypes.events import Listener, Notice, ignore
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty
from punica_evals_tui.datatypes.runs import Approval
from punica_evals_tui.datatypes.traces import ModelCall, SampleKey, Step
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.approvals import Approvals
from punica_evals_tui.gateway.attempts import Attempts, ServerLimits, milliseconds
from punica_evals_tui.gateway.catalog import Catalog
from punica_evals_tui.gateway.endpoint import Answer, CallContext, Callee, Cookie, Endpoint, Request
from punica_evals_tui.gateway.handle import Handle, RunFacts
from punica_evals_tui.gateway.rate import AdaptiveRate
from punica_evals_tui.gateway.scope import Call, CallScope, Reply
from punica_evals_tui.gateway.stopping import Stopper

_log = logging.getLogger(__name__)
_GRANTS = {"once": "approved once", "run": "approved for the run", "deny": "denied"}


class Recorder(Protocol):
    """A run's record. None of these raises: a record that can't be written stops the run instead."""

    def add_audit(self, entry: JsonObject) -> None: ...

    def add_step(self, key: SampleKey, engine: str, step: Step) -> None: ...

    def set_approval(self, approval: Approval, *, is_open: bool) -> None: ...


class Audit:
    """A line for each call and each approval, under one trace id."""

    def __init__(self, trace_id: str) -> None:
        self.trace_id = trace_id
        self.recorder: Recorder | None = None
        # Engines check expectations before a run has a record; a refused run never gets one.
        self._early: list[JsonObject] = []

    def record_to(self, recorder: Recorder) -> None:
        self.recorder = recorder
        for entry in self._early:
            recorder.add_audit(entry)
        self._early.clear()

    def record(self, call: Call, status: str, attempts: int, more: JsonObject) -> None:
        entry: JsonObject = {
            "at": datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "traceId": self.trace_id,
            "capability": call.capability,
            "status": status,
            "attempts": attempts,
        }
        if key := call.scope.key:
            entry["suite"], entry["caseId"], entry["sample"] = key.suite, key.case or None, key.number
            if key.variant is not None:
                entry["variant"] = key.variant
        if caller := call.caller.capability if call.caller else call.scope.stage:
            entry["caller"] = caller
        entry |= more
        if "model" in entry:
            entry["model"] = secrets.redact_answer(entry["model"])
        _log.debug("call: %s", entry)
        if self.recorder:
            self.recorder.add_audit(entry)
        else:
            self._early.append(entry)


class Placer(Protocol):
    """Gives an endpoint's stand-in on a cluster."""

    def __call__(self, endpoint: Endpoint[Request, Answer]) -> Endpoint[Request, Answer]: ...


class Gateway:
    """Makes the calls of one run."""

    def __init__(
        self, catalog: Catalog, approvals: Approvals, stopper: Stopper, listener: Listener, run_id: str, trace_id: str
    ) -> None:
        self.catalog, self.approvals, self.stopper = catalog, approvals, stopper
        self.audit = Audit(trace_id)
        self.place: Placer | None = None
        # Told of each model call that is paid for.
        self.on_spend: Callable[[ModelCall], None] = ignore
        # Told of each call that is about to go out. It may raise Unfinished.
        self.before_call: Callable[[Callee, Call], None] | None = None
        self._listener, self._run_id = listener, run_id
        self._facts = RunFacts(str(catalog.root), trace_id, catalog.ids, approvals.for_the_run)
        self._attempts = Attempts(stopper, listener)
        self._servers: dict[str, ServerLimits] = {}
        self._rates: dict[str, AdaptiveRate] = {}
        self._prepared: dict[Callee, asyncio.Future[None]] = {}
        stopper.on_stop.append(approvals.stop_waiting)

    def record_to(self, recorder: Recorder) -> None:
        self.audit.record_to(recorder)
        self.approvals.on_change.append(
            lambda approval: recorder.set_approval(approval, is_open=approval.id in self.approvals.open)
        )

    def scope(self, key: SampleKey | None, engine: str = "", stored: Iterable[Step] = (), stage: str = "") -> CallScope:
        """`stored` holds the steps from an earlier try at the same sample."""
        return CallScope(self._invoke, self._run_id, key, engine, stored, stage)

    async def prepare(self, endpoint: Endpoint[Request, Answer]) -> Endpoint[Request, Answer]:
        """The endpoint to call, ready. Raises BadInput."""
        if self.place and not (endpoint.stays_local or endpoint.on_cluster):
            endpoint.on_cluster = self.place(endpoint)
        placed = endpoint.on_cluster or endpoint
        if placed not in self._prepared:
            self._prepared[placed] = asyncio.ensure_future(self._prepare(placed))
        ready = self._prepared[placed]
        await (ready if ready.done() else asyncio.shield(ready))
        return placed

    async def _prepare(self, endpoint: Callee) -> None:
        endpoint.notify = self._notify
        await endpoint.prepare()
        _log.debug("%s is ready (%s, %s): %s", endpoint.id, endpoint.kind, endpoint.host(), endpoint.policy)

    def _notify(self, text: str) -> None:
        self._listener(Notice(text))

    def _new_limits(self, endpoint: Callee) -> ServerLimits:
        rate = None
        if endpoint.is_server and not endpoint.joins_calls:
            host = endpoint.host()
            rate = self._rates.setdefault(host, AdaptiveRate(secrets.redact(host), self._notify))
        return self._servers.setdefault(endpoint.server_id, ServerLimits(endpoint.policy, rate))

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(warning for endpoint in self._prepared for warning in endpoint.warnings))

    async def invoke_once(self, capability: str, payload: Json, *, stage: str = "", ask: bool = False) -> Reply:
        """A call outside any suite, with secrets struck from its reply."""
        endpoint = self.catalog.get(capability).route(payload)
        async with self.stopper.until_given_up():
            reply = await self.scope(None, stage=stage).call(await self.prepare(endpoint), payload, ask=ask)
        reply.value = secrets.redact_answer(reply.value)
        return reply

    async def _invoke(self, endpoint: Endpoint[Request, Answer], request: Request, call: Call) -> Reply[Answer]:
        scope, codec = call.scope, endpoint.codec
        try:
            call.require_wanted()
            scope.called.add(endpoint)
            if (scope.engine or scope.saw_secret) and not endpoint.sees_secrets and secrets.any_known():
                request = codec.read_request(secrets.redact_answer(codec.write_request(request)))
            if call.is_step and scope.key:
                call.step_id = scope.identify(call, codec.write_request(request))
                if step := scope.stored_step(call):
                    return _replayed(endpoint, call, step)
            return await self._make(endpoint, request, call)
        except Unfinished as error:
            scope.stopped = scope.stopped or error
            raise
        finally:
            call.ended = True

    async def _make(self, endpoint: Endpoint[Request, Answer], request: Request, call: Call) -> Reply[Answer]:
        note: JsonObject = {}
        reply: Reply[Answer] = Reply()
        needs_approval = call.ask or endpoint.policy.needs_approval
        if needs_approval and not await self._approved(endpoint, endpoint.codec.write_request(request), call, note):
            reply.error, reply.denied = f"a person denied the call to {endpoint.id}", True
            self._finish(endpoint, call, reply, note)
            return reply
        server = self._servers.get(endpoint.server_id) or self._new_limits(endpoint)
        if endpoint.policy.needs_approval:
            await self._load_approved(endpoint)
        handle = Handle(self._facts, partial(self._call_from, call)) if endpoint.wants_gateway else None
        context = CallContext(call.clock, handle, call.scope.session, call.depth)
        charged: list[ModelCall] = []
        async with server.slots(endpoint, call.depth):
            if self.before_call:
                self.before_call(endpoint, call)
            try:
                await self._attempts.make(endpoint, server, request, call, context, reply, charged)
                if call.nested:
                    await call.end_nested(keep_sent=not reply.lost)
                if call.scope.stopped and handle:
                    raise call.scope.stopped  # the function caught it, and its answer is not a real one
            except BaseException as error:
                if reply.attempts:
                    status = "error" if reply.error or not isinstance(error, asyncio.CancelledError) else "stopped"
                    self.audit.record(call, status, reply.attempts, note | {"error": reply.error or str(error)})
                if call.nested:
                    await call.end_nested(keep_sent=isinstance(error, Exception))
                raise
            finally:
                if charged:
                    self._spend(call, charged)
            if reply.error is not None:
                reply.denied, reply.lost = call.denied, reply.lost or call.lost
            # Before the slot is free, so that this reply is committed before the next request goes out.
            self._finish(endpoint, call, reply, note)
        return reply

    async def _load_approved(self, endpoint: Callee) -> None:
        """Code that needs an approval is loaded only once it has one."""
        try:
            await endpoint.load()
        except BadInput as error:
            raise Unfinished(str(error)) from None

    def _spend(self, call: Call, model_calls: list[ModelCall]) -> None:
        for model_call in model_calls:
            call.add_spend((model_call,))
            self.on_spend(model_call)

    def _finish(self, endpoint: Endpoint[Request, Answer], call: Call, reply: Reply[Answer], note: JsonObject) -> None:
        answer: Json = None
        if reply.value is not None and (call.is_step or endpoint.is_model):
            answer = endpoint.codec.write_answer(reply.value)
        call.scope.retries += reply.retries
        if reply.error is None:
            note["latencyMs"] = reply.latency_ms
            if endpoint.is_model and isinstance(answer, dict):
                note["model"], note["usage"], note["costUsd"] = answer["model"], answer["usage"], answer["costUsd"]
                self._spend(call, [ModelCall.from_json(answer)])
            self.audit.record(call, "ok", reply.attempts, note)
        elif reply.attempts:
            self.audit.record(call, "error", reply.attempts, note | {"error": reply.error})
        else:
            self.audit.record(call, "denied", 0, note)
        if call.is_step:
            reply.model_calls = tuple(call.model_calls)
            self._store_step(endpoint, call, reply, answer)

    def _store_step(self, endpoint: Callee, call: Call, reply: Reply[Answer], answer: Json) -> None:
        scope, recorder = call.scope, self.audit.recorder
        cookies: Json = [[*cookie] for cookie in scope.session.cookies] or None
        shown, shown_cookies = secrets.redact_answer(answer), secrets.redact_answer(cookies)
        scope.saw_secret |= shown != answer
        # A function whose caller has ended was refused its further calls, so its answer may not be a real one.
        is_cut_short = endpoint.wants_gateway and call.ended_caller()
        # The model is never told of a tool that gave no answer, so a resumed sample asks it again.
        is_lost_tool = call.as_tool and reply.lost
        if call.step_id and scope.key and recorder and not (is_cut_short or is_lost_tool):
            step = Step(
                *call.step_id,
                reply=shown,
                error=reply.error,
                denied=reply.denied,
                struck=shown != answer or shown_cookies != cookies,
                model_calls=reply.model_calls,
                seconds=(reply.latency_ms or 0.0) / 1000,
                first_token_seconds=None if reply.first_token_ms is None else reply.first_token_ms / 1000,
                retries=reply.retries,
                cookies=shown_cookies,
            )
            recorder.add_step(scope.key, scope.engine, step)

    async def _approved(self, endpoint: Callee, payload: Json, call: Call, note: JsonObject) -> bool:
        key = call.scope.key or SampleKey("", None, "", 0)
        approval = Approval(
            capability=call.capability,
            payload=secrets.redact_answer(payload),
            run_id=self._run_id,
            suite=key.suite,
            variant=key.variant,
            case_id=key.case,
            sample=key.number,
        )
        try:
            grant = await self.approvals.ask(approval, endpoint.server_id)
        except ApprovalMissing:
            self.audit.record(call, "blocked", 0, note)
            raise
        note["approval"] = _GRANTS[grant]
        return grant != "deny"

    async def _call_from(self, caller: Call, capability: str, payload: Json) -> Json:
        """What a capability's `gateway.invoke` does."""
        if caller.depth >= limits.CALL_DEPTH:
            raise CallFailed(f"capabilities call each other deeper than the limit of {limits.CALL_DEPTH}")
        call, task = Call(caller.scope, capability, caller), asyncio.current_task()
        assert task
        caller.nested[call] = task
        try:
            reply = await self._invoke(await self._callee(call, payload), payload, call)
        finally:
            del caller.nested[call]
            call.clock.close()
        if reply.error is not None:
            caller.denied |= reply.denied
            caller.lost |= reply.lost
            raise CallFailed(f"{capability}: {reply.error}")
        return reply.value

    async def _callee(self, call: Call, payload: Json) -> Endpoint:
        call.require_wanted()
        try:
            return await self.prepare(self.catalog.get(call.capability).route(payload))
        except BadInput as error:
            raise CallFailed(str(error)) from None

    async def close(self) -> None:
        for pending in self._prepared.values():
            pending.cancel()
        for endpoint in list(self._prepared):
            await endpoint.close()


def _replayed(endpoint: Endpoint[Request, Answer], call: Call, step: Step) -> Reply[Answer]:
    _log.debug("%s: a stored call to %s is replayed", call.scope.key, call.capability)
    call.add_spend(step.model_calls)
    call.clock.add_earlier_work(step.seconds)
    call.scope.retries += step.retries
    call.scope.session.cookies = tuple(Cookie(*map(str, list_or_empty(one))) for one in list_or_empty(step.cookies))
    return Reply(
        value=endpoint.codec.read_answer(step.reply) if step.error is None else None,
        error=step.error,
        latency_ms=milliseconds(step.seconds),
        first_token_ms=None if step.first_token_seconds is None else milliseconds(step.first_token_seconds),
        retries=step.retries,
        denied=step.denied,
        model_calls=step.model_calls,
    )
