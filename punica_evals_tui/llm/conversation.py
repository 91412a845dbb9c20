"""What is said next: the one loop between a case's user and whatever answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Protocol

from punica_evals_tui.datatypes.chat import ChatReply, ChatRequest
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.datatypes.message_reader import final_answer
from punica_evals_tui.datatypes.messages import PROVIDER_DATA, Message, ToolCall
from punica_evals_tui.datatypes.samples import Meter
from punica_evals_tui.datatypes.traces import CUT_SHORT, ModelCall, Trace, Usage, is_empty
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import Endpoint
from punica_evals_tui.gateway.scope import CallScope
from punica_evals_tui.workspace.tools import SimulatedTurns

ChatModel = Endpoint[ChatRequest, ChatReply]


class TurnEnding(Enum):
    """How a turn ended."""

    ANSWERED = auto()
    # At a call to a tool that has no reply.
    AT_TOOL = auto()
    # By the token limit, or at maxSteps.
    CUT_SHORT = auto()
    FAILED = auto()


@dataclass(slots=True)
class Turn:
    """What a target newly said to the user's last message, and how that ended."""

    messages: list[Message] = field(default_factory=list)
    tool_calls: list[ToolCall] = field(default_factory=list)
    calls_are_known: bool = True
    output: Json = None
    finish_reason: str | None = None
    waits_for_tool: bool = False
    error: str | None = None
    denied: bool = False
    latency_ms: float | None = None
    first_token_ms: float | None = None

    # A model's replies, one for each step.
    replies: list[ChatReply] = field(default_factory=list)
    # A capability's whole reply, where `output` is only a part of it.
    response: Json = None
    # What a capability's reply says that it spent.
    reported_spend: ModelCall | None = None
    # The conversation before this turn as the target itself gave it, such as with its own system prompt.
    retold: Sequence[Message] = ()

    @property
    def ending(self) -> TurnEnding:
        if self.error is not None:
            return TurnEnding.FAILED
        if self.finish_reason in CUT_SHORT:
            return TurnEnding.CUT_SHORT
        return TurnEnding.AT_TOOL if self.waits_for_tool else TurnEnding.ANSWERED

    @property
    def shown_to_user(self) -> Json:
        """None for a whole reply that is an object or a list, which may hold a system prompt or tool calls."""
        is_whole_reply = self.response is None or self.response == self.output
        if is_whole_reply and isinstance(self.output, dict | list):
            return final_answer(self.messages) if self.calls_are_known else None
        return self.output

    def add_time(self, milliseconds: float | None) -> None:
        if milliseconds is not None:
            self.latency_ms = (self.latency_ms or 0.0) + milliseconds


class Responder(Protocol):
    """A model with its tools, or a capability. It serves one sample."""

    async def respond(self, conversation: Sequence[Message], scope: CallScope) -> Turn:
        """Every call is a step of the scope, so a resumed sample repeats none."""


def as_seconds(milliseconds: float | None) -> float | None:
    return None if milliseconds is None else round(milliseconds / 1000, 4)


class Conversation:
    """One sample, from its opening messages to its trace."""

    def __init__(self, responder: Responder, scope: CallScope, user_model: ChatModel | None = None) -> None:
        self._responder, self._scope, self._user_model = responder, scope, user_model
        self._messages: list[Message] = []
        # Only what a user would see of them. Kept for a simulated user.
        self._seen: list[Message] = []
        self._has_unseen_turn = False
        self._turns: list[Turn] = []
        self._spent: list[ModelCall] = []
        self._trace = Trace()

    async def run(
        self, opening: Sequence[Message], further: Sequence[str | SimulatedTurns] = (), seen: Sequence[Message] = ()
    ) -> Trace:
        """`seen` is the opening as the user saw it, for a simulated user."""
        self._messages = list(opening)
        self._seen = [one for one in seen if one.role == "user" or (one.role == "assistant" and one.text)]
        goes_on = await self._take_turn()
        for entry in further:
            if not goes_on:
                # `rescore` picks again from a stored reply, and must not take an early one for the last.
                self._turns[-1].response = None
                break
            goes_on = await self._say(entry) if isinstance(entry, str) else await self._simulate(entry)
        return self._whole_trace()

    async def _say(self, text: str) -> bool:
        message = Message.of("user", text)
        self._messages.append(message)
        self._seen.append(message)
        return await self._take_turn()

    async def _take_turn(self) -> bool:
        """False where the sample ends here, so that a later turn can't hide one that was cut off or empty."""
        scope = self._scope
        calls_before, retries_before = len(scope.model_calls), scope.retries
        turn = await self._responder.respond(self._messages, scope)
        self._trace.retries += scope.retries - retries_before
        self._spent += [turn.reported_spend] if turn.reported_spend else scope.model_calls[calls_before:]
        if turn.retold and not self._turns:
            self._messages = list(turn.retold)
        self._turns.append(turn)
        self._messages += turn.messages
        if self._user_model:
            self._show_to_user(turn)
        return turn.ending is TurnEnding.ANSWERED and (bool(turn.tool_calls) or not is_empty(turn.output))

    def _show_to_user(self, turn: Turn) -> None:
        shown = turn.shown_to_user
        if not is_empty(shown):
            self._seen.append(Message.of("assistant", as_text(shown)))
        elif shown is None and turn.output is not None:
            self._has_unseen_turn = True

    async def _simulate(self, user: SimulatedTurns) -> bool:
        assert self._user_model, "a target that has simulated turns resolves the model for them"
        for _ in range(user.max_turns):
            if self._has_unseen_turn:
                self._trace.user_error = _NEEDS_OUTPUT
                return False
            calls_before = len(self._scope.model_calls)
            reply = await self._scope.call(self._user_model, _user_request(user.simulate, self._seen))
            self._trace.user_calls += tuple(self._scope.model_calls[calls_before:])
            fault = reply.error if reply.value is None else _user_fault(reply.value)
            if reply.value is None or fault:
                self._trace.user_error = f"the simulated user failed: {fault}"
                return False
            if DONE in reply.value.output.upper():
                return True
            if not await self._say(reply.value.output.strip()):
                self._turns[-1].response = None
                return False
        self._trace.reached_max_turns = True
        return True

    def _whole_trace(self) -> Trace:
        trace, turns, last = self._trace, self._turns, self._turns[-1]
        trace.error, trace.denied, trace.response = last.error, last.denied, last.response
        trace.messages = tuple(map(_without_provider_data, self._messages))
        trace.tool_calls = tuple(call for turn in turns for call in turn.tool_calls)
        trace.calls_are_known = all(turn.calls_are_known for turn in turns)
        if times := [turn.latency_ms for turn in turns if turn.latency_ms is not None]:
            trace.latency_ms = round(sum(times), 1)
        if last.ending is TurnEnding.FAILED:
            trace.model_calls = tuple(self._spent)
            return trace
        trace.output, trace.finish_reason = last.output, last.finish_reason
        trace.ended_at_tool = last.ending is TurnEnding.AT_TOOL
        trace.had_silent_turn = any(is_empty(turn.output) for turn in turns[:-1])
        trace.first_token_ms = max((t.first_token_ms for t in turns if t.first_token_ms is not None), default=None)
        if replies := [reply for turn in turns for reply in turn.replies]:
            trace.model, trace.requested_model = replies[-1].model, replies[-1].requested_model
            trace.max_tokens = replies[-1].max_tokens
            trace.thinking = "\n\n".join(reply.thinking for reply in replies if reply.thinking) or None
        has_total = bool(replies) or any(turn.reported_spend for turn in turns)
        if has_total:
            spent = total_of(self._spent)
            trace.usage, trace.cost_usd, trace.cost_estimated = spent.usage, spent.cost_usd, spent.estimated
        if not has_total or len(self._spent) > 1:
            trace.model_calls = tuple(self._spent)
        return trace


def total_of(model_calls: Sequence[ModelCall]) -> ModelCall:
    """The cost is None unless every call has one."""
    if len(model_calls) == 1:
        return model_calls[0]
    meter = Meter()
    meter.add(model_calls)
    spend = meter.total()
    usage = None if spend.input_tokens is None else Usage(spend.input_tokens, spend.output_tokens or 0)
    return ModelCall(usage, spend.cost_usd, any(call.estimated for call in model_calls))


def _without_provider_data(message: Message) -> Message:
    if PROVIDER_DATA not in message.other:
        return message
    return replace(message, other={key: value for key, value in message.other.items() if key != PROVIDER_DATA})


DONE = "[DONE]"
_NEEDS_OUTPUT = "the simulated user can't be shown a whole reply that is no text; name its answer with `output`"
_USER_PROMPT = f"""You play a user who is talking to an assistant. This is who you are and what you want:

{{brief}}

Write only your next message to the assistant, in your own words, as that user would. Never write the assistant's \
part. Tell it only what it needs next, and invent no fact that contradicts the above. Once you have what you wanted, \
or it is clear that you won't get it, answer with {DONE} and nothing else."""


def _user_request(brief: str, seen: Sequence[Message]) -> ChatRequest:
    """The roles are swapped, since here the model speaks for the user."""
    messages = [Message.of("system", _USER_PROMPT.format(brief=brief))]
    if not seen or seen[0].role == "user":
        messages.append(Message.of("user", "(The conversation starts.)"))
    for message in seen:
        role = "assistant" if message.role == "user" else "user"
        text = secrets.redact(" ".join([message.text, *(f"[{one.name}]" for one in message.attachments)]))
        # Many chat templates want the two roles in turn.
        if messages[-1].role == role:
            text = f"{messages.pop().text}\n\n{text}"
        messages.append(Message.of(role, text))
    if messages[-1].role != "user":
        messages.append(Message.of("user", "(The assistant says nothing.)"))
    return ChatRequest(tuple(messages))


def _user_fault(reply: ChatReply) -> str | None:
    if cut := CUT_SHORT.get(reply.finish_reason or ""):
        return f"its message was {cut}"
    return None if reply.output.strip() else "it said nothing"
