"""A capability as a target: the user's own function, command or service."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Protocol, runtime_checkable

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import BadInput, Problem
from punica_evals_tui.datatypes.jsontext import Json, dumps
from punica_evals_tui.datatypes.message_reader import read_conversation
from punica_evals_tui.datatypes.samples import opening_messages
from punica_evals_tui.datatypes.traces import Message, Trace, is_message_list
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import Endpoint
from punica_evals_tui.gateway.scope import CallScope
from punica_evals_tui.hub.targets.base import MakeReady
from punica_evals_tui.hub.targets.replies import conversation_after, picking_settings, trace_of_reply
from punica_evals_tui.hub.targets.scripts import refuse, script_of, turns_of, unused_tools
from punica_evals_tui.llm.prompts import at_their_lines
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.targets import TargetConfig


@runtime_checkable
class ChecksPayloads(Protocol):
    """An endpoint that can tell, without a call, which payloads it can't take."""

    def problems(self, payloads: list[Json]) -> Iterator[tuple[int, Problem]]: ...


class CapabilityTarget:
    """Sends each case's input as it is or, where the case has turns, the conversation so far once a turn."""

    def __init__(self, config: TargetConfig, endpoint: Endpoint, dataset: File) -> None:
        self.settings = {"kind": config.kind, "id": config.id} | endpoint.settings() | picking_settings(config)
        self.warnings = list(endpoint.warnings)
        self.endpoint: Endpoint | None = endpoint
        self.is_reusable = endpoint.kind in ("python", "installed")
        self._config, self._dataset = config, dataset

    async def prepare(self, make_ready: MakeReady) -> None:
        assert self.endpoint
        self.endpoint = await make_ready(self.endpoint)

    def check(self, cases: Sequence[Case]) -> None:
        scripted = [case for case in cases if case.script]
        refuse(self._script_problems(scripted))
        if isinstance(self.endpoint, ChecksPayloads):
            payloads = [_first_payload(case) for case in cases]
            refuse(at_their_lines(self.endpoint.problems(payloads), cases, self._dataset))
        self.warnings += unused_tools(scripted, self._dataset, f"{self._config.id}, which is a capability")

    def _script_problems(self, cases: Sequence[Case]) -> Iterator[Problem]:
        for case in cases:
            try:
                turns = script_of(case, self._dataset).turns
            except BadInput as error:
                yield from error.problems
                continue
            if turns is not None and not (isinstance(case.input, str) or is_message_list(case.input)):
                message = f"case '{case.id}': with 'turns', 'input' is text or a list of {{role, content}}"
                yield Problem(message, "Write the first user message there.", self._dataset.at(case.line))

    def calls_for(self, case: Case) -> int:
        return 1 + len(turns_of(case) or ())

    async def run(self, case: Case, number: int, scope: CallScope) -> Trace:
        assert self.endpoint
        if (turns := turns_of(case)) is not None:
            return await self._converse(case, turns, scope)
        reply = await scope.call(self.endpoint, case.input, is_step=False)
        if reply.error is not None:
            return Trace(error=reply.error, denied=reply.denied)
        return trace_of_reply(reply.value, self._config, Trace(latency_ms=reply.latency_ms))

    async def _converse(self, case: Case, turns: list[str], scope: CallScope) -> Trace:
        assert self.endpoint
        # The same when the sample is resumed, so that its finished turns are not asked again.
        session = str(uuid.uuid5(uuid.NAMESPACE_OID, dumps([scope.run_id, scope.key, case.input_hash])))
        asked, latencies = opening_messages(None, case.input), []
        for next_turn in (*turns, None):
            reply = await scope.call(self.endpoint, {"messages": asked, "sessionId": session})
            if reply.error is not None:
                return _failed(Trace(error=reply.error, denied=reply.denied), asked)
            latencies.append(reply.latency_ms or 0.0)
            trace = trace_of_reply(reply.value, self._config, Trace(latency_ms=round(sum(latencies), 1)), asked)
            if trace.error is not None:
                # `rescore` picks again from a stored reply, and must not take an early one for the last.
                return _failed(trace if next_turn is None else Trace(error=trace.error), asked)
            if next_turn is not None:
                so_far = conversation_after(asked, reply.value, self._config, trace.output)
                asked = [*secrets.redact_answer(so_far), {"role": "user", "content": next_turn}]
        trace.messages = _timed(trace.messages, latencies)
        return trace


def _first_payload(case: Case) -> Json:
    return case.input if turns_of(case) is None else {"messages": opening_messages(None, case.input), "sessionId": ""}


def _failed(trace: Trace, asked: list[Json]) -> Trace:
    """With the conversation up to the failure."""
    try:
        trace.messages, trace.tool_calls = read_conversation(asked)
    except ValueError:
        trace.messages = ()
    return trace


def _timed(messages: tuple[Message, ...], latencies_ms: list[float]) -> tuple[Message, ...]:
    """Only the time of a whole turn is known, so that goes on the turn's last message."""
    timed = list(messages)
    ends = [at - 1 for at, message in enumerate(messages) if at and message.role == "user"] + [len(messages) - 1]
    for end, latency in zip(reversed(ends), reversed(latencies_ms), strict=False):
        if end >= 0 and timed[end].role == "assistant":
            timed[end] = replace(timed[end], seconds=round(latency / 1000, 4))
    return tuple(timed)
