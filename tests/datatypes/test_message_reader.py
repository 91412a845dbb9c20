import json
import random
from dataclasses import dataclass, field

import pytest

from punica_evals_tui.datatypes.chat import ChatReply, ChatRequest
from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.datatypes.message_reader import UnknownShape, read_answer, read_conversation, read_input
from punica_evals_tui.datatypes.messages import Message
from punica_evals_tui.datatypes.traces import Trace
from punica_evals_tui.hub.targets.replies import ReplyReader, conversation_in
from punica_evals_tui.workspace.targets import TargetConfig


def said(content, **keys):
    return {"role": "assistant", "content": content, **keys}


def text(value):
    return {"type": "text", "text": value}


# Each writes one call (its id, name and arguments) and that call's result.
def openai(i, name, arguments, result):
    call = {"id": i, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [said(None, tool_calls=[call]), {"role": "tool", "tool_call_id": i, "content": result}]


def old_openai(i, name, arguments, result):
    call = {"name": name, "arguments": json.dumps(arguments)}
    return [said(None, function_call=call), {"role": "function", "name": name, "content": result}]


def responses(i, name, arguments, result):
    return [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "hm"}]},
        {"type": "function_call", "id": "fc", "call_id": i, "name": name, "arguments": json.dumps(arguments)},
        {"type": "function_call_output", "call_id": i, "output": result},
    ]


def responses_mcp(i, name, arguments, result):
    return [{"type": "mcp_call", "id": i, "name": name, "arguments": json.dumps(arguments), "output": result}]


def anthropic(i, name, arguments, result):
    return [
        said([text("Let me look."), {"type": "tool_use", "id": i, "name": name, "input": arguments}]),
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": i, "content": [text(result)]}]},
    ]


def anthropic_mcp(i, name, arguments, result):
    call = {"type": "mcp_tool_use", "id": i, "name": name, "server_name": "s", "input": arguments}
    return [said([call, {"type": "mcp_tool_result", "tool_use_id": i, "content": result}])]


def anthropic_server(i, name, arguments, result):
    call = {"type": "server_tool_use", "id": i, "name": name, "input": arguments}
    return [said([call, {"type": "web_search_tool_result", "tool_use_id": i, "content": result}])]


def vercel_model(i, name, arguments, result):
    answer = {"type": "tool-result", "toolCallId": i, "toolName": name, "output": {"type": "text", "value": result}}
    call = {"type": "tool-call", "toolCallId": i, "toolName": name, "input": arguments}
    return [said([call]), {"role": "tool", "content": [answer]}]


def vercel_ui(i, name, arguments, result):
    call = {"type": f"tool-{name}", "toolCallId": i, "state": "output-available", "input": arguments, "output": result}
    return [{"id": "m", "role": "assistant", "parts": [{"type": "step-start"}, call]}]


def vercel_4_ui(i, name, arguments, result):
    call = {"state": "result", "toolCallId": i, "toolName": name, "args": arguments, "result": result}
    return [said("", parts=[{"type": "tool-invocation", "toolInvocation": call}], toolInvocations=[call])]


def camel_case(i, name, arguments, result):
    return [said("", toolCalls=[{"id": i, "name": name, "args": arguments, "result": result}])]


def telemetry(i, name, arguments, result):
    return [
        {"role": "assistant", "parts": [{"type": "tool_call", "id": i, "name": name, "arguments": arguments}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": i, "response": result}]},
    ]


SHAPES = [
    *(openai, old_openai, responses, responses_mcp, anthropic, anthropic_mcp, anthropic_server),
    *(vercel_model, vercel_ui, vercel_4_ui, camel_case, telemetry),
]
ANSWERS = [
    said,
    lambda answer: said([{"type": "thinking", "thinking": "hm", "signature": "s"}, text(answer)]),
    lambda answer: said([{"type": "output_text", "text": answer}], type="message"),
    lambda answer: {"role": "assistant", "parts": [text(answer)]},
    lambda answer: said(answer, timestamp=1, metadata={"lang": "en"}, tool_calls=None, call_id="phone-7"),
]
REFUND = {"name": "refund", "args": {}}
# By the name that a refusal must give.
UNKNOWN = {
    "hologram": said([{"type": "hologram", **REFUND}]),
    "functionCall": {"role": "assistant", "parts": [{"functionCall": REFUND}]},
    "toolUse": said([{"toolUse": REFUND}]),
    "critic": {"role": "critic", "content": "fine"},
    "teleport_call": {"type": "teleport_call", "id": "1"},
    "actions": said("ok", actions=["refund"]),
    "additional_kwargs": said("ok", additional_kwargs={"steps": [REFUND]}),
    "toolName": said("ok", toolName="refund"),
    "utterance": {"role": "assistant", "utterance": "hi"},
    "tool-approval-request": said([{"type": "tool-approval-request", "toolCallId": "1"}]),
    "no name": said(None, tool_calls=[{"id": "1", "arguments": "{}"}]),
    "17": 17,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_call(shape):
    _, calls = read_conversation(shape("c1", "refund", {"id": 7}, "done"))
    assert [(call.name, call.arguments, call.result) for call in calls] == [("refund", {"id": 7}, "done")]


@dataclass
class Exchange:
    """A question and all that an agent did about it."""

    items: list
    calls: list = field(default_factory=list)
    answer: str = ""


def exchange(chance, number):
    made = Exchange([{"role": "user", "content": chance.choice(["yes", f"question {number}"])}])
    for step in range(chance.randrange(4)):
        name, arguments = chance.choice(["find", "refund"]), {"id": chance.randrange(2)}
        call_id = chance.choice([f"c{number}.{step}", "call_1", None])
        made.items += chance.choice(SHAPES)(call_id, name, arguments, f"result {number}.{step}")
        made.calls.append((name, arguments, f"result {number}.{step}"))
    if chance.random() < 0.7:
        made.answer = f"answer {number}"
        made.items.append(chance.choice(ANSWERS)(made.answer))
    return made


@pytest.mark.parametrize("seed", range(4))
def test_a_conversation_is_read_whole_or_refused_by_name(seed):
    chance = random.Random(seed)
    reader = ReplyReader(TargetConfig.model_validate({"kind": "recorded", "messages": "."}))
    refused = 0
    for _ in range(500):
        *earlier, last = [exchange(chance, number) for number in range(chance.randint(1, 4))]
        asked = [item for one in earlier for item in one.items] + last.items[:1]
        # The agent returns its input or a part of it, and then what it added.
        repeated = [item for one in earlier[chance.randint(0, len(earlier)) :] for item in one.items] + last.items[:1]
        returned = chance.choice([repeated, []]) + last.items[1:]
        unknown = chance.choice(list(UNKNOWN)) if chance.random() < 0.3 else None
        if unknown:
            returned.insert(chance.randint(0, len(returned)), UNKNOWN[unknown])
        turn = reader.turn(returned, conversation_in(asked))
        if unknown:
            refused += 1
            assert unknown in turn.error
            continue
        assert turn.error is None
        assert [(call.name, call.arguments, call.result) for call in turn.tool_calls] == last.calls
        assert turn.output == last.answer
    assert 100 < refused < 200


def scramble(chance, value):
    """The value with one part of it replaced by something of another shape."""
    if isinstance(value, dict | list) and value and chance.random() < 0.8:
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        changed = value.copy()
        changed[key] = scramble(chance, value[key])
        return changed
    return chance.choice([None, 0, True, "x", [], {}, [[]], [None], {"type": []}, {"type": "text"}, [{"type": {}}]])


def test_a_broken_conversation_never_crashes_the_reader_and_always_opens_from_the_store():
    chance = random.Random(0)
    refused = 0
    for _ in range(3000):
        items = scramble(chance, exchange(chance, 0).items)
        try:
            read_conversation(items)
        except UnknownShape:
            refused += 1
        if isinstance(items, list):
            read_input(items)
        Trace.from_call_json("", None, {"messages": items, "toolCalls": items, "tools": items}).call_json()
    assert refused > 500


def test_a_server_s_reply_is_one_message_with_the_calls_that_it_ran_itself():
    items = [
        said([{"type": "output_text", "text": "Searching."}], type="message", phase="commentary"),
        {"type": "web_search_call", "id": "w", "action": {"query": "q"}},
        said([{"type": "output_text", "text": "Found."}], type="message", phase="final_answer"),
        {"type": "function_call", "call_id": "c", "name": "find", "arguments": '{ "a":1 }'},
    ]
    message = read_answer(items)
    assert message.text == "Found."
    assert [(call.name, call.by_server) for call in message.tool_calls] == [("web_search", True), ("find", False)]
    assert message.tool_calls[1].arguments_text == '{ "a":1 }'


def test_a_request_goes_on_exactly_as_it_was_written():
    messages = [
        {"role": "system", "content": [text("Be brief.") | {"cache_control": {"type": "ephemeral"}}]},
        {"role": "narrator", "name": "n", "content": [{"type": "hologram"}, "bare"]},
        {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{ }"}, "extra_content": 1}]},
        {"role": "assistant", "content": [], "tool_calls": [], "phase": "commentary"},
    ]
    payload = {"messages": messages, "temperature": 0, "tools": [{"name": "f", "parameters": {}}], "toolChoice": "f"}
    assert json.dumps(ChatRequest.from_json(payload).to_json()) == json.dumps(payload)


@pytest.mark.parametrize("setting", [{"temperature": "hot"}, {"maxTokens": True}, {"outputSchema": []}, {"model": 3}])
def test_a_request_s_setting_of_another_type_is_refused(setting):
    with pytest.raises(BadInput, match=next(iter(setting))):
        ChatRequest.from_json({"messages": [{"role": "user", "content": "hi"}], **setting})


def test_a_reply_that_was_stored_is_sent_back_as_a_new_one_is():
    stored = {"output": "", "model": "m", "finishReason": "stop", "usage": None, "costUsd": None}
    reply = ChatReply.from_json(stored)
    assert reply.to_json() == stored
    fresh = ChatReply(Message("assistant"), "m", "stop", reply.spent)
    assert fresh.sent_back(None).to_request() == reply.sent_back(None).to_request() == said("")
