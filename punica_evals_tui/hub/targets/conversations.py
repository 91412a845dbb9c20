"""Reads a conversation that a product logged or an agent returned, in OpenAI's or Anthropic's shape."""

from collections.abc import Iterator
from dataclasses import replace

from punica_evals_tui.datatypes.jsontext import Json, as_text
from punica_evals_tui.datatypes.traces import Message, ToolCall, text_of

# The messages, and each tool call with its result.
Conversation = tuple[tuple[Message, ...], tuple[ToolCall, ...]]

# The Responses API's names for a block of text.
_TEXT_BLOCKS = ("input_text", "output_text")
_NOT_SAID = ("tool_use", "tool_result", "thinking", "redacted_thinking")


def read_conversation(items: Json) -> Conversation:
    """Raises ValueError, which says what is wrong."""
    if not isinstance(items, list):
        raise ValueError("is not a list of messages")
    messages: list[Message] = []
    for number, item in enumerate(items, 1):
        try:
            read = list(_messages_in(item))
        except (LookupError, TypeError, AttributeError):
            raise ValueError(f"has an entry ({number}) that is no message in OpenAI's or Anthropic's shape") from None
        # The Responses API lists a message's calls after it, one item each.
        if item.get("type") == "function_call" and messages and messages[-1].role == "assistant":
            messages[-1] = replace(messages[-1], tool_calls=messages[-1].tool_calls + read[0].tool_calls)
        else:
            messages += read
    return _with_results(messages)


def is_question(item: Json) -> bool:
    """Whether a user said it. Anthropic's shape has tools' results in the user's role too."""
    if not isinstance(item, dict) or item.get("role") != "user":
        return False
    blocks = item["content"] if isinstance(item.get("content"), list) else ()
    return not any(isinstance(block, dict) and block.get("type") == "tool_result" for block in blocks)


def _messages_in(item: dict[str, Json]) -> Iterator[Message]:
    if "role" not in item:
        yield from _from_response_item(item)
        return
    role, content = item["role"], item.get("content")
    if role not in ("system", "developer", "user", "assistant", "tool", "function"):
        raise LookupError(role)
    other = {"name": item["name"]} if item.get("name") else {}
    if role in ("tool", "function"):
        yield replace(_result(item.get("tool_call_id"), content, item.get("is_error")), other=other)
        return
    calls = [_call(call.get("id"), call.get("function", call)) for call in item.get("tool_calls") or ()]
    calls += [_call(None, item["function_call"])] if item.get("function_call") else []
    if isinstance(content, list):
        blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in content]
        calls += [_call(block.get("id"), block) for block in blocks if block["type"] == "tool_use"]
        results = [block for block in blocks if block["type"] == "tool_result"]
        yield from (_result(block.get("tool_use_id"), block.get("content"), block.get("is_error")) for block in results)
        content = _content([block for block in blocks if block["type"] not in _NOT_SAID])
        if results and content is None:
            return
    yield Message(role, content, tuple(calls), other=other)


def _from_response_item(item: dict[str, Json]) -> Iterator[Message]:
    if item["type"] == "function_call":
        yield Message("assistant", None, (_call(item.get("call_id"), item),))
    elif item["type"] == "function_call_output":
        yield _result(item.get("call_id"), item.get("output"), False)
    elif item["type"] != "reasoning":
        raise LookupError(item["type"])


def _content(blocks: list[dict[str, Json]]) -> Json:
    """Plain text, where the blocks hold nothing else."""
    blocks = [block | {"type": "text"} if block["type"] in _TEXT_BLOCKS else block for block in blocks]
    return blocks if any(block["type"] != "text" for block in blocks) else text_of(blocks) or None


def _call(call_id: Json, function: dict[str, Json]) -> ToolCall:
    arguments = next((function[key] for key in ("arguments", "input", "args") if key in function), None)
    return ToolCall.from_json({"id": call_id, "function": {"name": function["name"], "arguments": arguments}})


def _result(call_id: Json, content: Json, is_error: Json) -> Message:
    if isinstance(content, list) and all(isinstance(block, dict) and block.get("type") == "text" for block in content):
        content = text_of(content)
    text = "" if content is None else as_text(content)
    return Message("tool", text, tool_call_id=str(call_id or ""), is_error=is_error is True)


def _with_results(messages: list[Message]) -> Conversation:
    """Logs repeat ids and leave them out, so a result goes to the first open call that it can belong to."""
    calls: list[ToolCall] = []
    # The positions of the latest calls that have no result yet.
    unanswered: list[int] = []
    for index, message in enumerate(messages):
        if message.tool_calls:
            named = [replace(call, id=call.id or f"call_{index}_{n}") for n, call in enumerate(message.tool_calls)]
            ids = {call.id for call in named}
            earlier = [at for at in unanswered if calls[at].id not in ids]
            unanswered = [*range(len(calls), len(calls) + len(named)), *earlier]
            calls += named
            messages[index] = replace(message, tool_calls=tuple(named))
        elif message.role == "tool":
            at = next((at for at in unanswered if _answers(message, calls[at])), None)
            if at is not None:
                unanswered.remove(at)
                outcome = {"error": message.text} if message.is_error else {"result": message.content}
                calls[at] = replace(calls[at], **outcome)
                messages[index] = replace(message, tool_call_id=calls[at].id)
    return tuple(messages), tuple(calls)


def _answers(result: Message, call: ToolCall) -> bool:
    return result.tool_call_id == call.id if result.tool_call_id else result.other.get("name") in (None, call.name)
