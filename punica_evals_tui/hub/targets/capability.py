"""Targets whose reply we only read: the user's own function, command or service, and recorded replies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Protocol, runtime_checkable

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import Place, Problem
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, object_or_empty
from punica_evals_tui.datatypes.jsontext import digest
from punica_evals_tui.datatypes.messages import FILE_KEY, Message, attachments_in, is_message_list, opening_messages
from punica_evals_tui.datatypes.traces import Trace
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import Endpoint
from punica_evals_tui.gateway.scope import CallScope
from punica_evals_tui.hub.targets.base import (
    MakeReady,
    SuiteCases,
    as_stored,
    fewest_calls,
    refuse,
    start_session,
    turns_of,
)
from punica_evals_tui.hub.targets.replies import ReplyReader, as_message, conversation_in, picking_settings
from punica_evals_tui.llm.conversation import Conversation, Turn, as_seconds
from punica_evals_tui.llm.prompts import at_their_lines
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.prompt_files import file_references, with_files
from punica_evals_tui.workspace.targets import TargetConfig
from punica_evals_tui.workspace.validation import Locator


@runtime_checkable
class ChecksPayloads(Protocol):
    """An endpoint that can tell, without a call, which payloads it can't take."""

    def problems(self, payloads: list[Json]) -> Iterator[tuple[int, Problem]]: ...

    def tells_apart(self, one: Json, other: Json) -> bool: ...


class CapabilityTarget:
    """Sends each case's input as it is or, where the case has turns, the conversation so far once a turn."""

    def __init__(
        self, config: TargetConfig, endpoint: Endpoint[Json, Json], cases: SuiteCases, locate: Locator
    ) -> None:
        self._cases, self._locate = cases, locate
        params = object_or_empty(with_files(config.params, cases.root, locate(["params"])))
        self._attachments = tuple(attachments_in(params))
        self.endpoint = endpoint.as_target(params)
        self._reader = ReplyReader(config, self.endpoint.streams, is_service=self.endpoint.kind == "http")
        self._settings: JsonObject = {"kind": config.kind, "id": endpoint.id}
        self._settings |= self.endpoint.settings() | picking_settings(config)
        self._settings["params"] = secrets.strike(config.params) or None
        if files := _hashes_of_files(config.params, cases, locate(["params"])):
            self._settings["dependsOn"] = object_or_empty(self._settings.get("dependsOn")) | files
        self.warnings = list(self.endpoint.warnings)
        self.prompt_files: dict[str, File] = {}
        self.is_reusable = endpoint.kind in ("python", "installed")

    @property
    def settings(self) -> JsonObject:
        return as_stored(self._settings | self._cases.settings())

    def locate(self, setting: str) -> Place:
        if setting in ("params", "output", "messages", "usage", "cost"):
            return self._locate([setting])
        return self.endpoint.source() or self._locate([])

    async def prepare(self, make_ready: MakeReady) -> None:
        self.endpoint = await make_ready(self.endpoint)
        await self._cases.prepare(make_ready)

    def check(self, cases: Sequence[Case]) -> None:
        refuse(self._cases.problems(cases))
        refuse(self._opening_problems(cases))
        if isinstance(self.endpoint, ChecksPayloads):
            payloads = [_first_payload(case) for case in cases]
            refuse(at_their_lines(self.endpoint.problems(payloads), cases, self._cases.dataset.file))
            refuse(self._unsent_turns(self.endpoint, cases))
        self.warnings += self._cases.unused_tools(cases, f"{self.endpoint.id}, which is a capability")

    def _opening_problems(self, cases: Sequence[Case]) -> Iterator[Problem]:
        for case in cases:
            if turns_of(case) is not None and not (isinstance(case.input, str) or is_message_list(case.input)):
                message = f"case '{case.id}': with 'turns', 'input' is text or a list of {{role, content}}"
                yield Problem(message, "Write the first user message there.", self._cases.place_of(case))

    def _unsent_turns(self, endpoint: ChecksPayloads, cases: Sequence[Case]) -> Iterator[Problem]:
        for case in cases:
            if turns_of(case) and not endpoint.tells_apart(_first_payload(case), _second_payload(case)):
                message = f"case '{case.id}' has turns, and '{self.endpoint.id}' would send the same request at each"
                remedy = "Put {{ message }}, the latest user text, or all of {{ messages }} in its request."
                yield Problem(message, remedy, self._cases.place_of(case))

    def tool_names(self, case: Case) -> list[str] | None:
        return None

    def calls_for(self, case: Case) -> int:
        return fewest_calls(case)

    async def run(self, case: Case, number: int, scope: CallScope) -> Trace:
        start_session(case, scope)
        opening, turns = conversation_in(case.input), self._cases.script_of(case).turns or ()
        conversation = Conversation(
            _CapabilityResponder(self.endpoint, self._reader, case), scope, self._cases.user_model
        )
        trace = await conversation.run(opening, turns, seen=opening)
        trace.streamed = self._reader.is_streamed
        trace.attachments = tuple(dict.fromkeys([*attachments_in(case.input), *self._attachments]))
        return trace


def _hashes_of_files(params: JsonObject, cases: SuiteCases, place: Place) -> JsonObject:
    """The settings hold `params` as they are written, so these show an edit to a file that one names."""
    return {str(one[FILE_KEY]): digest(with_files(one, cases.root, place)) for one in file_references(params)}


def _first_payload(case: Case) -> Json:
    return case.input if turns_of(case) is None else _turn_payload(opening_messages(None, case.input))


def _second_payload(case: Case) -> Json:
    """With made-up words, as no answer is known before the run."""
    later = Message.of("assistant", "An answer."), Message.of("user", "The user's second turn.")
    return _turn_payload([*opening_messages(None, case.input), *later])


def _turn_payload(conversation: Sequence[Message]) -> Json:
    return {"messages": [message.to_request() for message in conversation], "sessionId": ""}


class _CapabilityResponder:
    """Calls the capability once a turn. An agent gets its own messages back, in its own shape."""

    def __init__(self, endpoint: Endpoint[Json, Json], reader: ReplyReader, case: Case) -> None:
        self._endpoint, self._reader, self._case = endpoint, reader, case
        self._has_turns = turns_of(case) is not None
        self._history: list[Json] = []

    async def respond(self, conversation: Sequence[Message], scope: CallScope) -> Turn:
        reply = await scope.call(self._endpoint, self._payload(conversation, scope), is_step=self._has_turns)
        if reply.error is not None:
            return Turn(calls_are_known=False, error=reply.error, denied=reply.denied, latency_ms=reply.latency_ms)
        turn = self._reader.turn(reply.value, conversation)
        turn.latency_ms, turn.first_token_ms = reply.latency_ms, reply.first_token_ms
        if self._has_turns and turn.error is None:
            self._remember(reply.value, turn)
            # An agent runs its own tools, so a call whose result it doesn't show holds up no later turn.
            turn.waits_for_tool = False
        # Only the time of a whole turn is known, so that goes on its last message.
        if turn.messages and turn.messages[-1].role == "assistant":
            turn.messages[-1] = replace(turn.messages[-1], seconds=as_seconds(reply.latency_ms))
        return turn

    def _payload(self, conversation: Sequence[Message], scope: CallScope) -> Json:
        if not self._has_turns:
            return self._case.input
        new = conversation[-1:] if self._history else opening_messages(None, self._case.input)
        self._history = [*self._history, *(message.to_request() for message in new)]
        return {"messages": self._history, "sessionId": scope.session.id}

    def _remember(self, reply: Json, turn: Turn) -> None:
        # A stream's messages are our own account of it, in a shape that the service may not take.
        returned = self._reader.returned_messages(reply) if self._reader.config.messages else None
        if returned is None:
            history = [*self._history, as_message(turn.output).to_request()]
        else:
            history = _joined(self._history, returned)
        self._history = list_or_empty(secrets.redact_answer(history))


def _joined(sent: list[Json], returned: list[Json]) -> list[Json]:
    """An agent may return the whole conversation, its last turns, or only what it added."""
    questions = [position for position, item in enumerate(sent) if _is_question(item)]
    repeated = sum(map(_is_question, returned))
    if repeated >= len(questions):
        return returned
    return sent[: questions[-repeated]] + returned if repeated else sent + returned


def _is_question(item: Json) -> bool:
    """Anthropic's shape has tools' results in the user's role too."""
    fields = object_or_empty(item)
    blocks = map(object_or_empty, list_or_empty(fields.get("content")))
    return fields.get("role") == "user" and not any(block.get("type") == "tool_result" for block in blocks)


class RecordedTarget:
    """Answers each sample with the case's reply of that number, and makes no call."""

    def __init__(self, config: TargetConfig, cases: SuiteCases, locate: Locator) -> None:
        self.settings = as_stored({"kind": config.kind, "id": config.id or "recorded", **picking_settings(config)})
        self.warnings: list[str] = []
        self.prompt_files: dict[str, File] = {}
        self.endpoint = None
        # The replies are no part of the input's hash, so an edit to one would go unseen.
        self.is_reusable = False
        self._reader, self._cases, self._locate = ReplyReader(config), cases, locate

    def locate(self, setting: str) -> Place:
        return self._locate([setting])

    async def prepare(self, make_ready: MakeReady) -> None:
        """There is nothing to call."""

    def check(self, cases: Sequence[Case]) -> None:
        refuse(chain(self._problems(cases), self._cases.problems(cases)))
        self.warnings += self._cases.unused_tools(cases, "a recorded target")

    def _problems(self, cases: Sequence[Case]) -> Iterator[Problem]:
        for case in cases:
            if case.recorded is None or case.recorded == []:
                fault, remedy = "has no recorded reply", 'Add "recorded": ["the answer"], or "skip": true.'
            elif not isinstance(case.recorded, list):
                fault = "has a 'recorded' that is not a list"
                remedy = 'Write it like ["the answer"], with one for each sample.'
            elif len(case.recorded) > limits.SAMPLES:
                fault, remedy = f"has more recorded replies than the limit of {limits.SAMPLES:,}", "Keep fewer."
            else:
                continue
            yield Problem(f"case '{case.id}' {fault}", remedy, self._cases.place_of(case))

    def tool_names(self, case: Case) -> list[str] | None:
        return None

    def calls_for(self, case: Case) -> int:
        return 0

    async def run(self, case: Case, number: int, scope: CallScope) -> Trace:
        responder = _RecordedResponder(self._reader, list_or_empty(case.recorded)[number - 1])
        trace = await Conversation(responder, scope).run(conversation_in(case.input))
        trace.attachments = tuple(dict.fromkeys(attachments_in(case.input)))
        return trace


@dataclass(frozen=True)
class _RecordedResponder:
    reader: ReplyReader
    reply: Json

    async def respond(self, conversation: Sequence[Message], scope: CallScope) -> Turn:
        return self.reader.turn(self.reply, conversation)
