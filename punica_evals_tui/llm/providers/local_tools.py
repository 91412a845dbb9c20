"""Tools for a local model: they go in through its chat template, and calls come back as JSON in its text."""

import re
from typing import Any

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.datatypes.traces import Message
from punica_evals_tui.llm.providers.request import ChatRequest, function_call, replayed_arguments

_TAGGED = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
_NAME = re.compile(r'"name"\s*:\s*"([^"]*)"')


def template_message(message: Message, request: ChatRequest) -> dict[str, Json]:
    """As chat templates take it: text only, and arguments as an object."""
    turn: dict[str, Json] = {"role": message.role, "content": message.text}
    if message.tool_calls:
        turn["tool_calls"] = [
            function_call(one.id, request.wire_name(one.name), replayed_arguments(one)) for one in message.tool_calls
        ]
    if message.tool_call_id:
        turn["tool_call_id"] = message.tool_call_id
    return turn


def split_calls(text: str) -> tuple[str, list[dict[str, Json]]]:
    """(what else it says, its calls). Calls are in <tool_call> tags, or are the whole text."""
    if tagged := _TAGGED.findall(text):
        return _TAGGED.sub("", text).strip(), [_tagged_call(inner.strip()) for inner in tagged]
    value = jsontext.json_or_text(text.strip())
    calls = [_call(item) for item in (value if isinstance(value, list) else [value])]
    return ("", list(filter(None, calls))) if calls and all(calls) else (text, [])


def _call(value: Json) -> dict[str, Json] | None:
    match value:
        case {"name": str(name), "arguments": arguments} | {"name": str(name), "parameters": arguments}:
            return function_call(None, name, arguments)
    return None


def _tagged_call(text: str) -> dict[str, Json]:
    value = jsontext.json_or_text(text)
    if call := _call({"arguments": {}} | value if isinstance(value, dict) and len(value) == 1 else value):
        return call
    # A broken call is still a call, whose arguments aren't JSON.
    name = _NAME.search(text)
    return function_call(None, name[1] if name else "", text)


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
    pairs = enumerate(zip(asked, answered, strict=False))
    written = answered[next((index for index, (one, other) in pairs if one != other), len(asked)) :]
    text = tokenizer.decode(tokenizer.encode(written, add_special_tokens=False), skip_special_tokens=True)
    if [made["function"] for made in split_calls(text)[1]] != [{"name": "look_up", "arguments": {"word": "a"}}]:
        return "its chat template writes calls in a form other than JSON"
    return None
