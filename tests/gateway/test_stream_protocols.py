"""The stream readers, beside each vendor's own SDK on the same bytes."""

import json
import random

import anthropic
import openai
import pytest

from punica_evals_tui.gateway.streams import PROTOCOLS, CustomStream, StreamFault
from tests.support.server import Reply
from tests.support.streams import ARGUMENTS, BODIES, TEXT, sse


def read(reader, body, seed=0):
    chance = random.Random(seed)
    while body:
        size = chance.choice([1, 2, 3, 17, 400])
        reader.feed(body[:size])
        body = body[size:]
    return reader.finish()


def chat_sdk(url):
    with openai.OpenAI(base_url=url, api_key="k").chat.completions.stream(model="m", messages=[]) as stream:
        whole = stream.get_final_completion()
    message = whole.choices[0].message
    calls = [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls]
    return message.content, calls, (whole.usage.prompt_tokens, whole.usage.completion_tokens)


def responses_sdk(url):
    with openai.OpenAI(base_url=url, api_key="k").responses.stream(model="m", input="q") as stream:
        whole = stream.get_final_response()
    calls = [(item.name, json.loads(item.arguments)) for item in whole.output if item.type == "function_call"]
    return whole.output_text, calls, (whole.usage.input_tokens, whole.usage.output_tokens)


def anthropic_sdk(url):
    with anthropic.Anthropic(base_url=url, api_key="k").messages.stream(model="m", messages=[], max_tokens=9) as stream:
        whole, text = stream.get_final_message(), stream.get_final_text()
    calls = [(block.name, block.input) for block in whole.content if block.type == "tool_use"]
    return text, calls, (whole.usage.input_tokens, whole.usage.output_tokens)


def calls_in(reply):
    found = []
    for message in reply["messages"]:
        found += [call["function"] for call in message.get("tool_calls", ())]
        found += [message] if message.get("type") == "function_call" else []
        blocks = message.get("content") if isinstance(message.get("content"), list) else []
        found += [block | {"arguments": json.dumps(block["input"])} for block in blocks if block["type"] == "tool_use"]
    return [(call["name"], json.loads(call["arguments"])) for call in found]


def tokens_in(reply):
    return tuple(reply["usage"].values())[:2]


def reader_for(form):
    return PROTOCOLS[form.removesuffix("-4")]()


@pytest.mark.parametrize(
    ("protocol", "sdk"), [("openai", chat_sdk), ("responses", responses_sdk), ("anthropic", anthropic_sdk)]
)
def test_we_read_what_the_vendors_sdk_reads(protocol, sdk, server):
    server.answer = Reply(BODIES[protocol], headers={"content-type": "text/event-stream"})
    text, calls, tokens = sdk(server.url)
    assert text == TEXT
    for seed in range(30):
        reply = read(reader_for(protocol), BODIES[protocol], seed)
        assert reply["text"] == text
        assert calls_in(reply) == calls
        assert tokens_in(reply) == tokens


@pytest.mark.parametrize("form", BODIES)
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_line_ends_and_a_byte_order_mark_change_nothing(form, line_end):
    reply = read(reader_for(form), b"\xef\xbb\xbf" + BODIES[form].replace(b"\n", line_end))
    assert reply["text"] == TEXT
    assert calls_in(reply) == [("refund", ARGUMENTS), ("log", {})]


@pytest.mark.parametrize("form", BODIES)
def test_a_stream_that_is_cut_anywhere_fails(form):
    for length in range(len(BODIES[form])):
        reader = reader_for(form)
        with pytest.raises(StreamFault):
            reader.feed(BODIES[form][:length])
            reader.finish()


@pytest.mark.parametrize("form", BODIES)
@pytest.mark.parametrize("other", BODIES)
def test_another_protocol_than_the_named_one_fails(form, other):
    if form.removesuffix("-4") == other.removesuffix("-4"):
        assert read(reader_for(form), BODIES[other])["text"] == TEXT
        return
    with pytest.raises(StreamFault):
        read(reader_for(form), BODIES[other])


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


@pytest.mark.parametrize(
    ("protocol", "body", "said"),
    [
        ("openai", sse(chunk(content="ok"), {"error": {"message": "overloaded"}}, "[DONE]"), "overloaded"),
        ("openai", sse(chunk("content_filter", content="ok"), "[DONE]"), "content_filter"),
        ("openai", sse(chunk(content="ok"), "[DONE]"), "finish_reason"),
        ("openai", sse(chunk("stop", function_call={"name": "refund"}), "[DONE]"), "function_call"),
        ("responses", sse({"type": "error", "message": "overloaded"}), "overloaded"),
        ("responses", sse({"type": "response.failed", "response": {"error": {"message": "down"}}}), "down"),
        ("anthropic", sse(("error", {"type": "error", "error": {"message": "overloaded"}})), "overloaded"),
        ("vercel", sse({"type": "error", "errorText": "overloaded"}, "[DONE]"), "overloaded"),
        ("vercel", sse({"type": "abort"}, "[DONE]"), "aborted"),
        ("vercel", b'0:"ok"\n3:"overloaded"\nd:{}\n', "overloaded"),
    ],
)
def test_a_fault_inside_a_stream_is_named(protocol, body, said):
    with pytest.raises(StreamFault, match=said):
        read(reader_for(protocol), body)


def test_calls_without_an_index_are_told_apart_by_their_ids():
    calls = [{"id": name, "function": {"name": name, "arguments": "{}"}} for name in "ab"]
    body = sse({"choices": []}, *(chunk(tool_calls=[call]) for call in calls), chunk("length"), "[DONE]")
    reply = read(reader_for("openai"), body)
    assert calls_in(reply) == [("a", {}), ("b", {})]
    assert reply["finishReason"] == "length"


def test_the_first_token_is_text_and_not_the_opening_frame():
    reader = reader_for("openai")
    reader.feed(b": waiting\n\n" + sse(chunk(role="assistant", content="")))
    assert not reader.has_output
    reader.feed(sse(chunk(content="Hi")))
    assert reader.has_output


def test_a_step_that_is_reset_leaves_no_text():
    texts = [{"type": "text-delta", "delta": text} for text in ("wrong", "right")]
    body = sse({"type": "start-step"}, texts[0], {"type": "reset-step"}, texts[1], "[DONE]")
    assert read(reader_for("vercel"), body)["text"] == "right"


@pytest.mark.parametrize(
    ("settings", "body", "reply"),
    [
        ({"text": "."}, sse("I can", "not ", 7, "[DONE]"), {"text": "I cannot 7"}),
        ({"text": "."}, sse('"a\\n"', '"b"'), {"text": "a\nb"}),
        ({"text": "."}, sse("say ", '"hi"'), {"text": 'say "hi"'}),
        ({"text": "."}, b"data: a\ndata: b\n\nid: 1\n\n: ping\n\n", {"text": "a\nb"}),
        (
            {"text": "t", "event": "token", "end": "done"},
            sse(("token", {"t": "a"}), ("sources", [1]), ("sources", [2]), ("done", {"usd": 1})),
            {"text": "a", "sources": [2], "done": {"usd": 1}},
        ),
        (
            {"text": "message.content", "end": "done"},
            b'{"message": {"content": "a"}, "done": false}\n{"message": {"content": "b"}, "done": true}',
            {"text": "ab", "done": {"message": {"content": "b"}, "done": True}},
        ),
        ({"text": "v", "event": "token"}, b'{"type": "token", "v": "a"}\n', {"text": "a"}),
    ],
)
def test_an_apps_own_stream(settings, body, reply):
    assert read(CustomStream(**settings), body) == reply


@pytest.mark.parametrize(
    ("settings", "body", "said"),
    [
        ({"text": ".", "end": "[DONE]"}, sse("a"), "cut before"),
        ({"text": "."}, b"data: a\n\ndata: b", "middle of an event"),
        ({"text": "."}, b"data: a\nlost\n\n", "text would be lost"),
        ({"text": "."}, sse("a", ("error", "boom")), "boom"),
        ({"text": "."}, sse({"token": "a"}), "keys token"),
        ({"text": "t"}, sse({"token": "a"}), "no event holds text"),
        ({"text": "t"}, sse({"t": "a"}, "Traceback"), "not JSON"),
        ({"text": "t"}, b'{"t": "a"}\n{"error": "boom"}\n', "boom"),
        ({"text": "t"}, b'{"t": "a", "done": false}\n', "done: true"),
        ({"text": "t"}, b"<html>\n", "neither"),
    ],
)
def test_a_fault_in_an_apps_own_stream_is_named(settings, body, said):
    with pytest.raises(StreamFault, match=said):
        read(CustomStream(**settings), body)
