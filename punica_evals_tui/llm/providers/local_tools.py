"""Tools for a local model: they go in through its chat template, and calls come back as JSON in its text."""

import re
from typing import Any

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.datatypes.messages import Message, ToolCall, parsed_arguments
from punica_evals_tui.llm.providers.request import Outgoing, function_call, replayed_arguments

_TAGGED = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
_NAME = re.compile(r'"name"\s*:\s*"([^"]*)"')


def template_message(message: Message, request: Outgoing) -> JsonObject:
    """As chat templates take it: text only, and arguments as an object."""
    turn: JsonObject = {"role": message.role, "content": message.text}
    if message.tool_calls:
        turn["tool_calls"] = [
            function_call(one.id, request.wire_name(one.name), replayed_arguments(one)) for one in message.tool_calls
        ]
    if message.tool_call_id:
        turn["tool_call_id"] = message.tool_call_id
    return turn


def split_calls(text: str) -> tuple[str, list[ToolCall]]:
    """(what else it says, its calls). Calls are in <tool_call> tags, or are the whole text."""
    if tagged := _TAGGED.findall(text):
        return _TAGGED.sub("", text).strip(), [_tagged_call(inner.strip()) for inner in tagged]
    value = jsontext.json_or_text(text.strip())
    calls = [_call(item) for item in (value if isinstance(value, list) else [value])]
    return ("", list(filter(None, calls))) if calls and all(calls) else (text, [])


def _call(value: Json) -> ToolCall | None:
    match value:
        case {"name": str(name), "arguments": arguments} | {"name": str(name), "parameters": arguments}:
            return ToolCall(name, parsed_arguments(arguments))
    return None


def _tagged_call(text: str) -> ToolCall:
    value = jsontext.json_or_text(text)
    if call := _call({"arguments": {}, **value} if isinstance(value, dict) and len(value) == 1 else value):
        return call
    # A broken call is still a call, whose arguments aren't JSON.
    name = _NAME.search(text)
    return ToolCall(name[1] if name else "", text)


def why_no_tools(tokenizer: Any) -> str | None:
    """Has the template write a call, and reads it back as the model's own would be read."""
    parameters = {"type": "object", "properties": {"word": {"type": "string", "description": "A word."}}}
    tools = [{"type": "function", "function": {"name": "look_up", "description": "Look up.", "parameters": parameters}}]
    question = {"role": "user", "content": "Hello"}
    call = {"role": "assistant", "content": "", "tool_calls": [function_call("call12345", "look_up", {"word": "a"})]}
    try:
        asked = tokenizer.apply_chat_template([question], tools=tools, tokenize=False, add_generation_prompt=True)
        if "look_up" not in asked:
            return "its chat template has no place for them"
        answered = tokenizer.apply_chat_template([question, call], tools=tools, tokenize=False)
    except Exception as error:
        return f"its chat template refuses them ({error})"
    shared = 0
    while shared < len(asked) and answered[shared : shared + 1] == asked[shared]:
        shared += 1
    written = answered[shared:]
    text = tokenizer.decode(tokenizer.encode(written, add_special_tokens=False), skip_special_tokens=True)
    if split_calls(text)[1] != [ToolCall("look_up", {"word": "a"})]:
        return "its chat template writes calls in a form other than JSON"
    return None
