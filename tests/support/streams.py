"""One answer with two tool calls, as each stream protocol sends it."""

import json

PIECES = ["Héllo", " 🙂\u2028", "line\ntwo"]
TEXT = "".join(PIECES)
ARGUMENTS = {"order": "Ä1"}
ARGUMENT_PIECES = ['{"or', 'der": "Ä1"}']


def sse(*events):
    """An event is its data, or (name, data)."""
    lines = []
    for event in events:
        name, data = event if isinstance(event, tuple) else (None, event)
        lines += [f"event: {name}"] if name else []
        lines += [f"data: {data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)}", ""]
    return "".join(line + "\n" for line in lines).encode()


def named(*events):
    return sse(*((event["type"], event) for event in events))


def chat():
    envelope = {"id": "c", "object": "chat.completion.chunk", "created": 0, "model": "m"}

    def chunk(finish=None, **delta):
        return envelope | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    def call(index, name, arguments):
        function = {"name": name, "arguments": arguments}
        return chunk(tool_calls=[{"index": index, "id": f"c{index}", "type": "function", "function": function}])

    return sse(
        chunk(role="assistant", content=""),
        *(chunk(content=piece) for piece in PIECES),
        call(0, "refund", ""),
        *(chunk(tool_calls=[{"index": 0, "function": {"arguments": piece}}]) for piece in ARGUMENT_PIECES),
        call(1, "log", "{}"),
        chunk("tool_calls"),
        envelope | {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}},
        "[DONE]",
    )


def responses():
    part = {"type": "output_text", "text": "", "annotations": []}
    message = {"type": "message", "id": "m", "role": "assistant", "content": []}
    items = [
        message | {"content": [part | {"text": TEXT}]},
        {"type": "function_call", "call_id": "c0", "name": "refund", "arguments": "".join(ARGUMENT_PIECES)},
        {"type": "function_call", "call_id": "c1", "name": "log", "arguments": "{}"},
    ]
    response = {"id": "r", "model": "m", "error": None, "output": []}
    whole = response | {"status": "completed", "output": items, "usage": {"input_tokens": 10, "output_tokens": 5}}
    at = {"output_index": 0, "content_index": 0, "item_id": "m"}
    return named(
        {"type": "response.created", "response": response},
        {"type": "response.output_item.added", "output_index": 0, "item": message},
        {"type": "response.content_part.added", "part": part, **at},
        *({"type": "response.output_text.delta", "delta": piece, "logprobs": [], **at} for piece in PIECES),
        {"type": "response.completed", "response": whole},
    )


def anthropic():
    def block(index, start, kind, key, pieces):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for piece in pieces:
            yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, key: piece}}
        yield {"type": "content_block_stop", "index": index}

    def call(index, name, pieces):
        start = {"type": "tool_use", "id": f"c{index}", "name": name, "input": {}}
        return block(index, start, "input_json_delta", "partial_json", pieces)

    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": []}
    return named(
        {"type": "message_start", "message": message | {"usage": {"input_tokens": 10, "output_tokens": 1}}},
        *block(0, {"type": "text", "text": ""}, "text_delta", "text", PIECES),
        {"type": "ping"},
        *call(1, "refund", ARGUMENT_PIECES),
        *call(2, "log", [""]),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    )


def vercel():
    return sse(
        {"type": "start"},
        {"type": "start-step"},
        {"type": "tool-input-start", "toolCallId": "c0", "toolName": "refund"},
        {"type": "tool-input-available", "toolCallId": "c0", "toolName": "refund", "input": ARGUMENTS},
        {"type": "tool-input-available", "toolCallId": "c1", "toolName": "log", "input": {}},
        {"type": "tool-output-available", "toolCallId": "c0", "output": {"ok": True}},
        {"type": "finish-step"},
        {"type": "start-step"},
        {"type": "text-start", "id": "t"},
        *({"type": "text-delta", "id": "t", "delta": piece} for piece in PIECES),
        {"type": "text-end", "id": "t"},
        {"type": "finish", "finishReason": "stop"},
        "[DONE]",
    )


def vercel_4():
    lines = [
        ("f", {"messageId": "m"}),
        ("9", {"toolCallId": "c0", "toolName": "refund", "args": ARGUMENTS}),
        ("9", {"toolCallId": "c1", "toolName": "log", "args": {}}),
        ("a", {"toolCallId": "c0", "result": {"ok": True}}),
        ("f", {"messageId": "m"}),
        *(("0", piece) for piece in PIECES),
        ("d", {"finishReason": "stop", "usage": {"promptTokens": 10, "completionTokens": 5}}),
    ]
    return "".join(f"{code}:{json.dumps(value, ensure_ascii=False)}\n" for code, value in lines).encode()


BODIES = {
    "openai": chat(),
    "responses": responses(),
    "anthropic": anthropic(),
    "vercel": vercel(),
    "vercel-4": vercel_4(),
}
