"""Tool exchanges over the three APIs, held against the vendors' own SDK types."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module

import pytest
from pydantic import TypeAdapter

from punica_evals_tui.datatypes.chat import ChatRequest
from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.datatypes.messages import Message
from punica_evals_tui.gateway.endpoint import CallError
from punica_evals_tui.llm.providers.request import Outgoing
from tests.support.server import refuse, say
from tests.support.vendors import APIS, Turn, attach

QUESTION = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Where are orders 1 and 2?"}]
TOOLS = [
    {"name": "shop.find", "description": "Look up.", "parameters": {"properties": {"id": {"type": "string"}}}},
    {"name": "hand_over"},
]
SDK_TYPES = {
    "chat": (
        "openai.types.chat.completion_create_params:CompletionCreateParamsNonStreaming",
        "openai.types.chat:ChatCompletion",
    ),
    "responses": (
        "openai.types.responses.response_create_params:ResponseCreateParamsNonStreaming",
        "openai.types.responses:Response",
    ),
    "anthropic": ("anthropic.types.message_create_params:MessageCreateParamsNonStreaming", "anthropic.types:Message"),
}


@cache
def adapter(reference):
    module, name = reference.split(":")
    return TypeAdapter(getattr(import_module(module), name))


def read_through(value):
    """Pydantic checks an Iterable only as it is read."""
    if isinstance(value, dict):
        return {key: read_through(item) for key, item in value.items()}
    return [read_through(item) for item in value] if isinstance(value, list | Iterator) else value


def result(call, text="found", **more):
    return {"role": "tool", "tool_call_id": call["id"], "content": text, **more}


@pytest.mark.parametrize("api", APIS)
async def test_two_steps_with_parallel_calls_and_thinking(api, project, server, connect, ask):
    calls = [("shop_find", {"id": "1"}), ("shop_find", {"id": "2"})]
    vendor = attach(api, project, server, Turn("Looking.", calls, "two orders"), Turn("One is lost.", thinking="so"))
    model, settings = connect(), {"tools": TOOLS, "toolChoice": "auto", "reasoning": "low", "maxTokens": 2000}
    first = await ask(model, QUESTION, **settings)
    assert [call["function"] for call in first["toolCalls"]] == [
        {"name": "shop.find", "arguments": '{"id": "1"}'},
        {"name": "shop.find", "arguments": '{"id": "2"}'},
    ]
    assert (first["output"], first["thinking"], first["usage"]["outputTokens"]) == ("Looking.", "two orders", 5)
    # The message also survives being stored as a typed one.
    message = Message.from_json(first["message"]).to_json()
    results = [result(first["toolCalls"][0]), result(first["toolCalls"][1], "no such order", isError=True)]
    second = await ask(model, [*QUESTION, message, *results], **settings)
    assert (second["output"], second["finishReason"], "toolCalls" in second) == ("One is lost.", "stop", False)
    await ask(model, [*QUESTION, first["message"], *results, second["message"], QUESTION[1]], **settings)
    assert (vendor.refused, model.warnings) == ([], [])

    request_type, reply_type = map(adapter, SDK_TYPES[api])
    for request, reply in zip(server.requests, vendor.replied, strict=True):
        sent = request.body
        if api == "chat":  # less what Gemini and DeepSeek add to OpenAI's shape
            for message in sent["messages"]:
                message.pop("reasoning_content", None)
                for call in message.get("tool_calls", ()):
                    call.pop("extra_content", None)
        # A key that the type doesn't know would be missing from the copy.
        assert read_through(request_type.validate_python(sent)) == sent
        reply_type.validate_python(reply)
    if api == "anthropic":
        assert [block.get("is_error") for block in server.requests[1].body["messages"][-1]["content"]] == [None, True]


@pytest.mark.parametrize("api", APIS)
async def test_the_scripted_server_refuses_a_message_without_its_provider_data(api, project, server, connect, ask):
    attach(api, project, server, Turn(calls=[("hand_over", {})], thinking="hm"))
    model = connect()
    first = await ask(model, QUESTION, tools=TOOLS)
    bare = Message.from_json(first["message"] | {"providerData": None}).to_chat()
    with pytest.raises(CallError, match="HTTP 400"):
        await ask(model, [*QUESTION, bare, result(first["toolCalls"][0])], tools=TOOLS)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("written", ['{"id": ', "[1]", ""])
async def test_invalid_arguments_are_kept_as_written_and_replayed_empty(api, written, project, server, connect, ask):
    attach(api, project, server, Turn(calls=[("shop_find", written)]), Turn("Sorry."))
    model = connect()
    first = await ask(model, QUESTION, tools=TOOLS)
    assert first["toolCalls"][0]["function"]["arguments"] == (written or "{}")
    second = await ask(model, [*QUESTION, first["message"], result(first["toolCalls"][0])], tools=TOOLS)
    assert second["output"] == "Sorry."


@pytest.mark.parametrize("api", APIS)
async def test_a_conversation_from_another_server_is_translated(api, project, server, connect, ask):
    attach(api, project, server, Turn("Done."))
    call = {"id": "functions.find:0", "function": {"name": "shop.find", "arguments": {"id": "1"}}}
    message = {"role": "assistant", "content": None, "tool_calls": [call], "providerData": {"api": "other", "items": 1}}
    assert (await ask(connect(), [*QUESTION, message, result(call)], tools=TOOLS))["output"] == "Done."


@pytest.mark.parametrize(
    ("api", "named", "required"),
    [
        ("chat", {"type": "function", "function": {"name": "shop_find"}}, "required"),
        ("responses", {"type": "function", "name": "shop_find"}, "required"),
        ("anthropic", {"type": "tool", "name": "shop_find"}, {"type": "any"}),
    ],
)
async def test_tool_choice_and_a_model_that_refuses_it(api, named, required, project, server, connect, ask):
    attach(api, project, server, Turn("Done."))
    model = connect()
    for choice in ("shop.find", "required"):
        await ask(model, tools=TOOLS, toolChoice=choice)
    assert [r.body["tool_choice"] for r in server.requests if "tool_choice" in r.body] == [named, required]
    assert ["refused tool_choice" in warning for warning in model.warnings] == [True] * (api == "anthropic")


@pytest.mark.parametrize("api", ["chat", "anthropic"])
async def test_plain_text_has_no_message_to_send_back(api, project, server, connect, ask):
    attach(api, project, server, Turn("Hello."))
    assert set(await ask(connect())) - {"maxTokens"} == {"output", "model", "finishReason", "usage", "costUsd"}


async def test_missing_and_repeated_ids_are_replaced(server, connect, ask):
    calls = [{"id": given, "function": {"name": "hand_over", "arguments": {"a": 1}}} for given in ("", None, "x", "x")]
    server.answer = say(None, tool_calls=calls)
    made = (await ask(connect(), tools=TOOLS))["toolCalls"]
    assert len({call["id"] for call in made} - {"", None}) == 4
    assert made[2] == {"id": "x", "type": "function", "function": {"name": "hand_over", "arguments": '{"a": 1}'}}


def test_names_that_would_collide_on_the_wire_stay_apart():
    names = ["a.b", "a_b", "a/b", "x" * 70 + "1", "x" * 70 + "2", "поиск", "найти"]
    request = Outgoing(ChatRequest.from_json({"messages": QUESTION, "tools": [{"name": n} for n in names]}), None, None)
    wire = [function["name"] for function in request.functions()]
    assert [request.own_name(name) for name in wire] == names
    assert (wire[1], max(map(len, wire)), "".join(wire).isascii()) == ("a_b", 64, True)


@pytest.mark.parametrize("takes_none", [True, False])
async def test_a_model_that_cannot_reason_with_tools_in_chat(takes_none, server, connect, ask):
    def answer(request):
        if "tools" in request.body and request.body.get("reasoning_effort") != "none":
            said = "Function tools with reasoning_effort are not supported for m. Please use /v1/responses instead."
            return refuse(400, said, param="reasoning_effort")
        if request.body.get("reasoning_effort") == "none" and not takes_none:
            return refuse(400, "Unsupported value: 'none'", param="reasoning_effort")
        return "ok"

    server.answer, model = answer, connect()
    if takes_none:
        await ask(model, tools=TOOLS, reasoning="high")
        await ask(model, reasoning="high")
        assert [request.body["reasoning_effort"] for request in server.requests] == ["high", "none", "high"]
        assert "api: responses" in model.warnings[0]
    else:
        with pytest.raises(CallError, match="set `api: responses`") as raised:
            await ask(model, tools=TOOLS)
        assert raised.value.fatal


@pytest.mark.parametrize(
    "payload",
    [
        {"tools": [{"type": "function", "function": {"name": "a"}}]},
        {"tools": TOOLS, "toolChoice": "shop.fnd"},
        {"toolChoice": "required"},
        {"messages": [{"role": "assistant", "tool_calls": ["a"]}]},
    ],
)
def test_a_payload_that_no_server_could_take_is_bad_input(payload):
    with pytest.raises(BadInput):
        ChatRequest.from_json({"messages": QUESTION} | payload)
