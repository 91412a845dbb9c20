"""The one reader of what a vendor or an agent says.

It knows OpenAI's chat messages and Responses items, Anthropic's messages, Vercel's model and UI messages, and
OpenTelemetry's GenAI messages. Any other shape is refused by name, since it may hold a tool call or the answer.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from punica_evals_tui.datatypes.errors import clip, some
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, object_or_empty, text_or_none
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.datatypes.messages import (
    Attachment,
    Message,
    Opaque,
    Part,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    parsed_arguments,
)

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_TEXT_BLOCKS = ("text", "input_text", "output_text")
_THINKING_BLOCKS = ("thinking", "redacted_thinking", "reasoning", "redacted-reasoning")
_CALL_BLOCKS = ("tool_use", "tool-call", "tool_call", "function_call", "custom_tool_call")
_SERVER_CALL_BLOCKS = ("server_tool_use", "mcp_tool_use")
_RESULT_BLOCKS = (
    "tool_result", "tool-result", "tool-error", "tool_call_response", "function_call_output", "custom_tool_call_output"
)  # fmt: skip
# Items of the Responses API for tools that OpenAI runs. The tool's name is the type, less "_call".
_BUILT_IN_CALLS = ("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call")
# Media and sources: they hold no call and nothing that was said.
_CARRIED_BLOCKS = (
    "image", "image_url", "input_image", "file", "input_file", "document", "audio", "input_audio", "blob", "uri",
    "source", "source-url", "source-document", "search_result", "container_upload",
)  # fmt: skip
_EMPTY_BLOCKS = ("step-start", "mcp_list_tools")

_NAME_KEYS = ("name", "toolName", "tool_name", "tool")
_ARGUMENT_KEYS = ("arguments", "input", "args", "parameters", "tool_input")
_CALL_ID_KEYS = ("call_id", "tool_call_id", "toolCallId", "tool_use_id", "id")
_RESULT_KEYS = ("content", "output", "result", "response")
_CALL_LISTS = ("tool_calls", "toolCalls", "toolInvocations")
_READ_KEYS = frozenset({"role", "content", "parts", "refusal", "function_call", *_CALL_LISTS})
# Vendors' own notes on a message. Some of them mention tools, and none is a call.
_NOTE_KEYS = frozenset({"usage", "annotations", "logprobs", "reasoning_details", "providerData"})
_ABOUT_CALLS = re.compile(r"(?:^|_|(?<=[a-z])(?=[A-Z]))(?i:tool|function|call|action)s?(?![a-z])")


class UnknownShape(ValueError):
    """Its text goes on from the name of what was read: "has a part of the unknown type 'x'"."""


class Transcript(NamedTuple):
    """Messages, and each tool call in them with its result."""

    messages: tuple[Message, ...]
    tool_calls: tuple[ToolCall, ...]


def read_conversation(items: Json) -> Transcript:
    """A list of messages that an agent returned or a product logged. Raises UnknownShape."""
    return with_results(read_messages(items))


def read_messages(items: Json) -> list[Message]:
    """Each tool's result becomes a message of its own. Raises UnknownShape."""
    if not isinstance(items, list):
        raise UnknownShape("is not a list of messages")
    messages: list[Message] = []
    for number, item in enumerate(items, 1):
        try:
            _append(messages, item)
        except UnknownShape as error:
            raise UnknownShape(f"{error}, in entry {number}") from None
    return messages


def read_input(items: Sequence[Json]) -> list[Message]:
    """A conversation in a case's input. A message that we can't read is the user's own, and is kept as it is."""
    messages: list[Message] = []
    for item in items:
        try:
            _append(messages, item)
        except UnknownShape:
            messages.append(Message.from_json(item))
    return messages


def read_answer(items: Json) -> Message:
    """One reply of a model's server, as one message. Raises UnknownShape.

    `items` is [the chat message], [Anthropic's whole reply] or the Responses API's `output`.
    A call that the server ran itself has its result. The other calls keep their ids as they came, even empty ones.
    """
    parts = [part for message in read_messages(items) for part in message.parts]
    results = {part.call_id: part for part in parts if isinstance(part, ToolResult)}
    has_final_text = any(isinstance(part, Text) and part.kind != "commentary" for part in parts)
    kept: list[Part] = []
    for part in parts:
        if isinstance(part, ToolCall) and part.id in results:
            kept.append(replace(_answered(part, results[part.id]), by_server=True))
        elif isinstance(part, Text) and part.kind == "commentary" and has_final_text:
            continue
        elif not isinstance(part, ToolResult):
            kept.append(part)
    return Message("assistant", tuple(kept))


def _append(messages: list[Message], item: Json) -> None:
    if not isinstance(item, dict):
        raise UnknownShape(f"has {clip(as_text(item), 40)!r} in place of a message")
    is_bare_part = "role" not in item
    read = _split("assistant", _block_parts(item), {}) if is_bare_part else _role_messages(item)
    # The Responses API lists a message's reasoning before it and its calls after it, one item each.
    if read and messages and read[0].role == messages[-1].role == "assistant":
        only_thinks = bool(messages[-1].parts) and all(isinstance(part, Thinking) for part in messages[-1].parts)
        if only_thinks or (is_bare_part and read[0].tool_calls):
            read[0] = Message("assistant", messages.pop().parts + read[0].parts, other=read[0].other)
    messages += read


def _role_messages(item: JsonObject) -> list[Message]:
    role = item["role"]
    if not isinstance(role, str) or role not in _ROLES:
        raise UnknownShape(f"has a message with the unknown role '{clip(as_text(role), 40)}'")
    other = {"name": item["name"]} if item.get("name") else {}
    _refuse_unread_calls(item)
    if role in ("tool", "function"):
        return _split("tool", _tool_message_parts(item), other)
    if _READ_KEYS.isdisjoint(item.keys() - {"role"}):
        raise UnknownShape(f"has a message with no 'content' (its keys are {some(item)})")
    return _split(role, _message_parts(item), other) or [Message(role, other=other)]


def _split(role: str, parts: Iterable[Part], other: JsonObject) -> list[Message]:
    messages: list[Message] = []
    for are_results, group in groupby(parts, key=lambda part: isinstance(part, ToolResult)):
        if are_results:
            messages += [Message("tool", (result,), other=other if role == "tool" else {}) for result in group]
        else:
            messages.append(Message(role, tuple(group), other=other))
    return messages


def _refuse_unread_calls(item: JsonObject) -> None:
    """Logs add keys of their own, such as `timestamp`. Those are fine unless they may hold a call."""
    for key, value in item.items():
        if key in _READ_KEYS or key in _NOTE_KEYS or not value or item["role"] != "assistant":
            continue
        names_a_call = key in _NAME_KEYS[1:] or (isinstance(value, dict | list) and _ABOUT_CALLS.search(key))
        if names_a_call or _holds_a_call(value):
            raise UnknownShape(f"has a message with the unknown key '{clip(key, 40)}', which may hold a tool call")


def _holds_a_call(value: Json) -> bool:
    if isinstance(value, dict):
        is_call = any(key in value for key in _NAME_KEYS) and any(key in value for key in _ARGUMENT_KEYS)
        return is_call or any(map(_holds_a_call, value.values()))
    return isinstance(value, list) and any(map(_holds_a_call, value))


def _message_parts(item: JsonObject) -> list[Part]:
    parts: list[Part] = []
    if thinking := text_or_none(item.get("reasoning")) or text_or_none(item.get("reasoning_content")):
        parts.append(Thinking(thinking))
    content, listed = _content_parts(item.get("content")), _content_parts(item.get("parts"))
    # Vercel's version 4 repeats the text of `parts` in `content`, and its calls in `toolInvocations`.
    if any(isinstance(part, Text) for part in listed):
        content = [part for part in content if not isinstance(part, Text)]
    said = listed + content
    if item.get("phase") == "commentary":
        said = [replace(part, kind="commentary") if isinstance(part, Text) else part for part in said]
    parts += said
    if item.get("refusal"):
        parts += [Text(part.text, "refusal") for part in _content_parts(item["refusal"]) if isinstance(part, Text)]
    seen = [part for part in parts if isinstance(part, ToolCall)]
    for call, results in _listed_calls(item):
        if call in seen:
            seen.remove(call)
            continue
        # A message that lists its calls with their results was finished after them, so its text comes last.
        at = next((n for n, part in enumerate(parts) if isinstance(part, Text)), len(parts)) if results else len(parts)
        parts[at:at] = [call, *results]
    return parts


def _listed_calls(item: JsonObject) -> Iterator[tuple[ToolCall, list[ToolResult]]]:
    for key in (*_CALL_LISTS, "function_call"):
        listed = item.get(key) or []
        for entry in listed if isinstance(listed, list) else [listed]:
            yield _call(entry), _inline_results(object_or_empty(entry))


def _tool_message_parts(item: JsonObject) -> list[Part]:
    blocks = list_or_empty(item.get("parts") or item.get("content"))
    if any(object_or_empty(block).get("type") in _RESULT_BLOCKS for block in blocks):
        return _content_parts(blocks)
    call_id = str(item.get("tool_call_id") or item.get("toolCallId") or "")
    failed = item.get("is_error") is True or item.get("isError") is True
    return [ToolResult(call_id, _result_text(item.get("parts") or item.get("content")), failed)]


def _content_parts(content: Json) -> list[Part]:
    if content is None:
        return []
    if isinstance(content, list):
        return [part for block in content for part in _block_parts(block)]
    if _holds_a_call(content):
        return _block_parts(content)
    return [Text(as_text(content))]


def _block_parts(block: Json) -> list[Part]:
    if isinstance(block, str):
        return [Text(block)]
    if not isinstance(block, dict):
        raise UnknownShape(f"has {clip(as_text(block), 40)} in place of a part")
    if attachment := Attachment.from_json(block):
        return [attachment]
    kind = block.get("type")
    if not isinstance(kind, str):
        raise UnknownShape(f"has an object with no 'role' or 'type' (its keys are {some(block) or 'none'})")
    if kind in _TEXT_BLOCKS:
        return [Text(_required_text(block, ("text", "content")))]
    if kind == "refusal":
        return [Text(_required_text(block, ("refusal",)), "refusal")]
    if kind in _THINKING_BLOCKS:
        return [Thinking(_thinking_text(block))]
    if kind in _CARRIED_BLOCKS or (kind.startswith("data-") and not _holds_a_call(block)):
        return [Opaque(block)]
    return [] if kind in _EMPTY_BLOCKS else _tool_parts(kind, block)


def _tool_parts(kind: str, block: JsonObject) -> list[Part]:
    if kind in _CALL_BLOCKS:
        return [_call(block), *_inline_results(block)]
    if kind in _SERVER_CALL_BLOCKS or kind == "mcp_call":
        return [replace(_call(block), by_server=True), *_inline_results(block)]
    if kind in _BUILT_IN_CALLS:
        call_id = str(block.get("id") or "")
        arguments = block.get("action") or {key: block[key] for key in ("queries", "code") if key in block}
        result = ToolResult(call_id, _result_text(block.get("results") or block.get("outputs")))
        return [ToolCall(kind.removesuffix("_call"), arguments, call_id, by_server=True), result]
    if kind in _RESULT_BLOCKS or kind.endswith("_tool_result"):
        return [_result(block)]
    if kind == "tool-invocation":
        invocation = block.get("toolInvocation")
        return [_call(invocation), *_inline_results(object_or_empty(invocation))]
    # Vercel's UI messages put the tool's name in the type.
    if (kind == "dynamic-tool" or kind.startswith("tool-")) and "toolCallId" in block and "state" in block:
        return [_call({"toolName": kind.removeprefix("tool-"), **block}), *_inline_results(block)]
    raise UnknownShape(f"has a part of the unknown type '{clip(kind, 40)}'")


def _first(fields: JsonObject, keys: Sequence[str]) -> Json:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def _required_text(block: JsonObject, keys: Sequence[str]) -> str:
    text = _first(block, keys)
    if not isinstance(text, str):
        raise UnknownShape(f"has a part of the type '{block['type']}' whose '{keys[0]}' is not text")
    return text


def _thinking_text(block: JsonObject) -> str:
    keys = ("thinking", "text", "reasoning", "summary", "content")
    thought = next((block[key] for key in keys if block.get(key)), "")
    if isinstance(thought, list):
        return "\n".join(as_text(object_or_empty(piece).get("text", piece)) for piece in thought)
    return as_text(thought)


def _call(entry: Json) -> ToolCall:
    fields = object_or_empty(entry)
    function = object_or_empty(fields.get("function") or fields.get("custom")) or fields
    name = _first(function, _NAME_KEYS)
    if not isinstance(name, str):
        raise UnknownShape(f"has a tool call with no name: {clip(as_text(entry), 80)}")
    arguments, call_id = _first(function, _ARGUMENT_KEYS), str(_first(fields, _CALL_ID_KEYS) or "")
    written: JsonObject = fields if "function" in fields else {"function": {"arguments": arguments}}
    return ToolCall(name, parsed_arguments(arguments), call_id, written=written)


def _inline_results(call: JsonObject) -> list[ToolResult]:
    """Some shapes keep a call's result in the call itself."""
    has_outcome = any(call.get(key) is not None for key in ("result", "output", "error", "errorText"))
    return [_result(call)] if has_outcome or call.get("state") in ("result", "output-available") else []


def _result(block: JsonObject) -> ToolResult:
    call_id = str(_first(block, _CALL_ID_KEYS) or "")
    if error := block.get("error") or block.get("errorText"):
        return ToolResult(call_id, as_text(error), is_error=True)
    value, failed = _first(block, _RESULT_KEYS), block.get("is_error") is True or block.get("isError") is True
    # Vercel's version 5 wraps the value, and its type tells an error.
    if block.get("type") == "tool-result" and isinstance(value, dict) and value.keys() == {"type", "value"}:
        return ToolResult(call_id, _result_text(value["value"]), str(value["type"]).startswith("error"))
    return ToolResult(call_id, _result_text(value), failed)


def _result_text(content: Json) -> str:
    if isinstance(content, list) and content and all(object_or_empty(one).get("type") == "text" for one in content):
        return "".join(as_text(_first(object_or_empty(one), ("text", "content")) or "") for one in content)
    return "" if content is None else as_text(content)


def with_results(said: Iterable[Message]) -> Transcript:
    """Gives each call an id and its result.

    Logs repeat ids and leave them out, so a result goes to the first open call that it can belong to.
    """
    messages = list(said)
    calls: list[ToolCall] = []
    # The positions in `calls` of those that have no result yet, the latest message's first.
    unanswered: list[int] = []
    for index, message in enumerate(messages):
        if message.tool_calls:
            messages[index] = message = _with_ids(message, index)
            ids = {call.id for call in message.tool_calls}
            earlier = [at for at in unanswered if calls[at].id not in ids]
            unanswered = [*range(len(calls), len(calls) + len(message.tool_calls)), *earlier]
            calls += message.tool_calls
        elif result := message.result:
            at = next((at for at in unanswered if _answers(message, calls[at])), None)
            if at is not None:
                unanswered.remove(at)
                calls[at] = _answered(calls[at], result)
                parts = (replace(result, call_id=calls[at].id), *message.parts[1:])
                messages[index] = replace(message, parts=parts, written=None)
    return Transcript(tuple(messages), tuple(calls))


def _with_ids(message: Message, index: int) -> Message:
    calls = [replace(call, id=call.id or f"call_{index}_{n}") for n, call in enumerate(message.tool_calls)]
    said = [part for part in message.parts if not isinstance(part, ToolCall)]
    return replace(message, parts=(*said, *calls), written=None)


def _answers(result: Message, call: ToolCall) -> bool:
    return result.tool_call_id == call.id if result.tool_call_id else result.other.get("name") in (None, call.name)


def _answered(call: ToolCall, result: ToolResult) -> ToolCall:
    return replace(call, error=result.text) if result.is_error else replace(call, result=result.text)


def final_answer(messages: Sequence[Message]) -> str:
    """The last thing that the assistant said after the last user message and the last tool's result."""
    for message in reversed(messages):
        if message.role in ("user", "tool"):
            break
        if message.role == "assistant" and (message.text or message.tool_calls):
            return message.text
    return ""
