"""From a capability's or a recorded reply to a turn: its answer, what it newly said, and what it spent."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import clip, some
from punica_evals_tui.datatypes.finish_reasons import ran_out_of_tokens
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, object_or_empty, text_or_none
from punica_evals_tui.datatypes.jsontext import as_text, is_number, json_identity, json_or_text, pick
from punica_evals_tui.datatypes.message_reader import (
    UnknownShape,
    final_answer,
    read_input,
    read_messages,
    with_results,
)
from punica_evals_tui.datatypes.messages import Message, ToolCall, is_message_list, opening_messages
from punica_evals_tui.datatypes.traces import ModelCall, Trace, Usage, is_empty
from punica_evals_tui.gateway.transports.frames import is_frames
from punica_evals_tui.hub.targets.base import turns_of
from punica_evals_tui.llm.conversation import Turn
from punica_evals_tui.workspace.targets import TargetConfig

# Ours, OpenAI's, Anthropic's and Vercel's names for the tokens in and out.
_TOKEN_NAMES = (
    ("inputTokens", "outputTokens"),
    ("prompt_tokens", "completion_tokens"),
    ("input_tokens", "output_tokens"),
    ("promptTokens", "completionTokens"),
)
# Anthropic counts these on top of `input_tokens`.
_CACHED_TOKENS = ("cache_read_input_tokens", "cache_creation_input_tokens")
_OPENS_A_PAGE = re.compile(r"\s*<(?:!doctype html|html)\b", re.IGNORECASE)
_WEB_PAGE = (
    'the reply is a whole web page: check the url and any login or, if the page is the answer, set `output: "."`'
)


class _Unreadable(Exception):
    """The reply lacks what the target's settings look for in it."""


def picking_settings(config: TargetConfig) -> JsonObject:
    """The settings that only pick from a reply. `rescore` takes today's, as the whole reply is stored."""
    return {"output": config.output, "messages": config.messages, "usage": config.usage, "cost": config.cost}


def conversation_in(question: Json) -> list[Message]:
    """A case's input as messages: a text, a conversation, or an object that holds one. Else none."""
    if isinstance(question, str):
        return list(opening_messages(None, question))
    for value in question.values() if isinstance(question, dict) else [question]:
        if is_message_list(value):
            return read_input([*value])
        if any("role" in object_or_empty(item) for item in list_or_empty(value)):
            with suppress(UnknownShape):
                return read_messages(value)
    return []


def as_message(output: Json) -> Message:
    return Message.of("assistant", "" if output is None else as_text(output))


class ReplyReader(NamedTuple):
    """Reads the replies of one target."""

    config: TargetConfig
    # The reply is what a stream reader made: {text, messages?, usage?, finishReason?, ...}.
    is_streamed: bool = False
    # A service may give its home page or a login page, with status 200, where no answer was made.
    is_service: bool = False

    def turn(self, reply: Json, asked: Sequence[Message]) -> Turn:
        """`asked` is the conversation that the reply answers."""
        turn = Turn(calls_are_known=False)
        if self.is_streamed or any(picking_settings(self.config).values()):
            turn.response = reply
        try:
            turn.reported_spend = self._spend(reply)
            if (returned := self.returned_messages(reply)) is not None:
                self._take_new_messages(turn, returned, asked)
            if path := self.config.output or ("text" if self.is_streamed else None):
                turn.output = _picked(reply, path, "output")
                if self._picks_from_the_messages and not turn.messages:
                    turn.output = ""  # it picked something that was said before
            else:
                turn.output = reply if returned is None else final_answer(turn.messages)
            if is_frames(turn.output):
                raise _Unreadable("the answer is the raw frames of a stream; give its text alone")
            if self.is_service and not path and isinstance(reply, str) and _OPENS_A_PAGE.match(reply):
                raise _Unreadable(_WEB_PAGE)
        except _Unreadable as error:
            return Turn(calls_are_known=False, error=str(error), response=reply, reported_spend=turn.reported_spend)
        if not returned and asked:
            turn.messages = [as_message(turn.output)]
        if self.is_streamed:
            turn.finish_reason = text_or_none(object_or_empty(reply).get("finishReason"))
        if any(map(ran_out_of_tokens, [*_holders(reply, path or self.config.messages), *(returned or [])[-1:]])):
            turn.finish_reason = "length"
        return turn

    @property
    def _picks_from_the_messages(self) -> bool:
        """As with `messages: history` and `output: history.-1.content`."""
        messages, output = self.config.messages, self.config.output or ""
        return messages == "." or (messages is not None and output.startswith(f"{messages}."))

    def returned_messages(self, reply: Json) -> list[Json] | None:
        """In the agent's own shape. None where the target shows none."""
        if not self.config.messages:
            streamed = object_or_empty(reply).get("messages") if self.is_streamed else None
            return streamed if isinstance(streamed, list) else None
        returned = _picked(reply, self.config.messages, "messages")
        if "role" in object_or_empty(returned):  # as with `messages: choices.0.message`
            return [returned]
        if not isinstance(returned, list):
            raise _Unreadable(f"the reply's '{self.config.messages}' (target.messages) is not a list of messages")
        return returned

    def _take_new_messages(self, turn: Turn, returned: list[Json], asked: Sequence[Message]) -> None:
        try:
            messages = read_messages([*returned])
            whole = with_results(messages)
            _require_calls_of_results(whole.messages, asked)
        except UnknownShape as error:
            whose = f"the reply's '{self.config.messages}' (target.messages)" if self.config.messages else "the stream"
            raise _Unreadable(f"{whose} {error}") from None
        repeated = _length_of_echo(messages, asked)
        if repeated and len(_questions(messages[:repeated])) >= len(_questions(asked)):
            turn.retold = whole.messages[:repeated]
        turn.messages = list(whole.messages[repeated:])
        turn.tool_calls = list(whole.tool_calls[len(_calls(messages[:repeated])) :])
        turn.calls_are_known = True
        last = turn.messages[-1] if turn.messages else None
        turn.waits_for_tool = last is not None and any(not call.by_server for call in last.tool_calls)

    def _spend(self, reply: Json) -> ModelCall | None:
        usage = cost = None
        if self.config.usage:
            usage = _usage(_picked(reply, self.config.usage, "usage"), self.config.usage)
        elif self.is_streamed:
            with suppress(_Unreadable):  # a stream of the user's own may have an event of that name
                usage = _usage(object_or_empty(reply).get("usage"), "usage")
        if self.config.cost:
            cost = _cost(_picked(reply, self.config.cost, "cost"), self.config.cost)
        return ModelCall(usage, cost) if usage or self.config.usage or self.config.cost else None


def _picked(reply: Json, path: str, setting: str) -> Json:
    try:
        return reply if path == "." else pick(reply, path)
    except LookupError:
        has = f"; it has {some(reply)}" if isinstance(reply, dict) and reply else ""
        raise _Unreadable(f"the reply has no '{path}' (target.{setting}){has}") from None


def _holders(reply: Json, path: str | None) -> list[Json]:
    """The reply and each part of it on the way to the output. One of them may say how that ended."""
    steps = path.split(".") if path and path != "." else []
    holders = [reply] if steps else []
    for length in range(1, len(steps)):
        with suppress(LookupError):  # a key may have dots in it
            holders.append(pick(reply, ".".join(steps[:length])))
    return holders


def _amount(value: Json) -> float | None:
    return value if is_number(value) and 0 <= value < 1e12 else None


def _usage(value: Json, path: str) -> Usage | None:
    if value is None:
        return None
    counts = object_or_empty(value)
    for input_name, output_name in _TOKEN_NAMES:
        tokens_in, tokens_out = _amount(counts.get(input_name)), _amount(counts.get(output_name))
        if tokens_in is not None and tokens_out is not None:
            cached = sum(_amount(counts.get(name)) or 0 for name in _CACHED_TOKENS if input_name == "input_tokens")
            return Usage(int(tokens_in + cached), int(tokens_out))
    wanted = "inputTokens and outputTokens, or OpenAI's or Anthropic's names for them"
    raise _Unreadable(f"the reply's '{path}' (target.usage) doesn't count {wanted}: {clip(as_text(value), 80)}")


def _cost(value: Json, path: str) -> float | None:
    # A decimal is often sent as text.
    amount = _amount(json_or_text(value) if isinstance(value, str) else value)
    if amount is None and value is not None:
        raise _Unreadable(f"the reply's '{path}' (target.cost) is no amount of dollars: {clip(as_text(value), 80)}")
    return amount


def _questions(messages: Sequence[Message]) -> list[int]:
    return [position for position, message in enumerate(messages) if message.role == "user"]


def _calls(messages: Sequence[Message]) -> list[ToolCall]:
    return [call for message in messages for call in message.tool_calls]


def _identity(call: ToolCall) -> Hashable:
    return call.name, json_identity(call.arguments)


def _require_calls_of_results(returned: Sequence[Message], asked: Sequence[Message]) -> None:
    """A result with no call means that a tool ran unseen. Its call may stand in the input, and there lack an id."""
    known = {call.id for call in _calls([*asked, *returned])}
    if _calls(asked):
        known.add("")
    for message in returned:
        if message.result and message.tool_call_id not in known:
            tool = as_text(message.other.get("name") or message.tool_call_id or message.text)
            raise UnknownShape(f"has a tool's result ({clip(tool, 40)}) without the call that asked for it")


def _length_of_echo(returned: Sequence[Message], asked: Sequence[Message]) -> int:
    """How many of the returned messages only repeat what was asked.

    An agent may return the whole conversation, its last part, or only what it added. It may also reword a
    question, or add messages in the user's role. A call that it wasn't sent is its own, wherever that stands.
    """
    sent_calls = Counter(map(_identity, _calls(asked)))
    candidates = []
    for position, message in enumerate(returned):
        sent_calls.subtract(map(_identity, message.tool_calls))
        if any(sent_calls[_identity(call)] < 0 for call in message.tool_calls):
            break
        if message.role == "user":
            candidates.append(position)
    questions = _questions(asked)
    if not candidates or not questions:
        return 0
    last_text = asked[questions[-1]].text
    if same_text := [position for position in candidates if returned[position].text == last_text]:
        times_asked = sum(asked[position].text == last_text for position in questions)
        length = same_text[:times_asked][-1] + 1
    else:
        length = candidates[: len(questions)][-1] + 1
    # It repeats the last question, perhaps in other words, unless it stops at an earlier one.
    same_question = [position for position in questions if asked[position].text == returned[length - 1].text]
    repeated_question = (same_question or questions)[-1]
    # The input may go on after that question, with an earlier answer or a tool's result.
    for sent, again in zip(asked[repeated_question + 1 :], returned[length:], strict=False):
        same_calls = list(map(_identity, sent.tool_calls)) == list(map(_identity, again.tool_calls))
        if not same_calls or (sent.role, sent.text) != (again.role, again.text):
            break
        length += 1
    return length


def picked_again(trace: Trace, config: TargetConfig, case: Case) -> Trace:
    """A stored trace, with today's `output`, `messages`, `usage` and `cost` picked from its reply."""
    has_turns = config.kind == "capability" and turns_of(case) is not None
    # A conversation that ended early keeps no reply.
    may_have_ended_early = has_turns and (is_empty(trace.output) or trace.cut_short)
    if trace.response is None and (trace.error is not None or may_have_ended_early):
        return trace
    asked = opening = conversation_in(case.input)
    if has_turns and (questions := _questions(trace.messages)):
        asked = list(trace.messages[: questions[-1] + 1])
    reader = ReplyReader(config, trace.streamed, is_service=trace.error == _WEB_PAGE)
    turn = reader.turn(trace.output if trace.response is None else trace.response, asked)
    # Only the last turn's reply is stored, so what the earlier turns called and spent stays as it was read then.
    is_only_turn = len(_questions(asked)) <= len(_questions(opening))
    earlier_calls = with_results(asked).tool_calls[len(_calls(opening)) :]
    again = replace(
        trace,
        output=turn.output,
        error=turn.error,
        finish_reason=turn.finish_reason,
        response=turn.response,
        tool_calls=(*earlier_calls, *turn.tool_calls),
        calls_are_known=turn.calls_are_known and (is_only_turn or trace.calls_are_known),
        ended_at_tool=turn.waits_for_tool and not has_turns,
    )
    messages = (*((is_only_turn and turn.retold) or asked), *turn.messages)
    if [message.to_chat() for message in messages] != [message.to_chat() for message in trace.messages]:
        again.messages = messages  # else the stored ones stay, with their timings
    if is_only_turn and (turn.reported_spend or not trace.model_calls):
        spent = turn.reported_spend or ModelCall(None, None)
        again.usage, again.cost_usd, again.model_calls = spent.usage, spent.cost_usd, ()
    return again
