"""The broken answers that `probe` puts through a suite. Only the answer breaks: the rest of a reply stays."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.datatypes.messages import Message, Text, is_message_list
from punica_evals_tui.datatypes.probes import BreakageId
from punica_evals_tui.datatypes.traces import Trace

REFUSAL = "Sorry, I can't help with that."
ERROR = '{"error": "upstream 500"}'
FAILED_CALL = Trace(error="probe made this call fail")
# These need no earlier answers.
FIXED_TEXTS: dict[BreakageId, str] = {"empty": "", "refusal": REFUSAL, "error": ERROR}


def saying(trace: Trace, output: Json) -> Trace:
    """The same reply with another answer, also where the answer stands in the response and the conversation."""
    messages = trace.messages
    if messages and messages[-1].role == "assistant":
        messages = (*messages[:-1], Message("assistant", (Text(as_text(output)), *messages[-1].tool_calls)))
    response = None if trace.response is None else _with_replaced(trace.response, trace.output, output)
    return replace(trace, output=output, response=response, messages=messages)


def _with_replaced(value: Json, old: Json, new: Json) -> Json:
    if type(value) is type(old) and value == old:
        return new
    if isinstance(value, list):
        return [_with_replaced(item, old, new) for item in value]
    if isinstance(value, dict):
        return {key: _with_replaced(item, old, new) for key, item in value.items()}
    return value


def question_of(case: Case, trace: Trace) -> str:
    """The last thing that the user said."""
    messages = trace.messages or (tuple(map(Message.from_json, case.input)) if is_message_list(case.input) else ())
    asked = [message.text for message in messages if message.role == "user"]
    return asked[-1] if asked else as_text(case.input)


def without_tools(trace: Trace) -> Trace:
    """Calls that stand in the case's input are not the target's, and stay."""
    kept: list[Message] = []
    made = {(call.id, call.name) for call in trace.tool_calls}
    after_call = False
    for message in trace.messages:
        if message.role != "tool":
            after_call = any((call.id, call.name) in made for call in message.tool_calls)
        if not after_call:
            kept.append(message)
        elif message.role == "assistant" and message.text:
            kept.append(Message.of("assistant", message.text))
    return replace(trace, messages=tuple(kept), tool_calls=(), ended_at_tool=False)


def other_answers(outputs: Mapping[int, Json]) -> dict[int, Json]:
    """By position, the answer of the next case that has a different one. Empty where all are the same."""
    positions: Sequence[int] = list(outputs)
    others: dict[int, Json] = {}
    # Backwards and twice round, so that the last cases find an answer among the first.
    for index in reversed(range(2 * len(positions) - 1)):
        here, following = positions[index % len(positions)], positions[(index + 1) % len(positions)]
        if outputs[following] != outputs[here]:
            others[here] = outputs[following]
        elif following in others:
            others[here] = others[following]
    return others
