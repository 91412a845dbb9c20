"""A call to `llm.chat` and its reply, in the same shape whatever the provider."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.errors import bad, suggest
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.datatypes.traces import ToolCall, is_message_list

# The key of an assistant message that holds what its provider needs sent back.
PROVIDER_DATA = "providerData"
TOOL_MODES = ("auto", "required", "none")
JSON_FORMATS = ("json", "json_object", "json_schema")
_LONGEST_NAME = 64
_REFUSED_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]")


def check_payload(payload: Json) -> None:
    """Raises BadInput for what no provider could send."""
    if not isinstance(payload, dict) or not is_message_list(payload.get("messages")):
        raise bad("llm.chat needs messages", 'Send {"messages": [{"role": "user", "content": "..."}]}.')
    for message in payload["messages"]:
        if (calls := message.get("tool_calls")) and not (isinstance(calls, list) and all(map(is_function_call, calls))):
            remedy = 'Write each as {"id": "...", "function": {"name": "...", "arguments": "{}"}}.'
            raise bad("a message's tool_calls are not a list of function calls", remedy)
    tools, choice = payload.get("tools") or [], payload.get("toolChoice")
    if not isinstance(tools, list) or not all(map(_is_tool, tools)):
        raise bad("llm.chat's tools are not a list of tools", 'Write each as {"name": "...", "parameters": {...}}.')
    names = [tool["name"] for tool in tools]
    if choice not in (None, "auto", "none") and not (names and choice in ("required", *names)):
        raise bad(f"toolChoice '{choice}' fits no tool that is offered", suggest(str(choice), names))


def is_function_call(call: Json) -> bool:
    return isinstance(call, dict) and isinstance(call.get("function"), dict)


def _is_tool(tool: Json) -> bool:
    return (
        isinstance(tool, dict) and isinstance(tool.get("name"), str) and isinstance(tool.get("parameters"), dict | None)
    )


class ChatRequest:
    """A checked payload of `llm.chat`."""

    def __init__(self, payload: dict[str, Json], default_reasoning: str | None = None) -> None:
        get = payload.get
        # As they were given, in OpenAI's chat shape.
        self.chat: list[dict[str, Json]] = payload["messages"]
        self.temperature: float | None = get("temperature")
        self.max_tokens: int | None = get("maxTokens")
        self.reasoning: str | None = get("reasoning") or default_reasoning
        self.response_format: Json = get("responseFormat")
        self.output_schema: Json = get("outputSchema")
        self.tools: list[dict[str, Json]] = get("tools") or []
        self.tool_choice: str | None = get("toolChoice") if self.tools else None
        self._wire_names = _wire_names([tool["name"] for tool in self.tools]) if self.tools else {}

    @property
    def format(self) -> Json:
        """The shape that the answer must have, as OpenAI's `response_format`; None for free text."""
        if isinstance(self.response_format, dict):
            return self.response_format
        if self.output_schema and self.response_format in (None, "json_schema"):
            return {"type": "json_schema", "json_schema": {"name": "output", "schema": self.output_schema}}
        return {"type": "json_object"} if self.response_format in JSON_FORMATS else None

    def wire_name(self, name: str) -> str:
        """A tool's name, in the characters and the length that every server takes."""
        return self._wire_names.get(name) or _wire_names([name])[name]

    def own_name(self, wire_name: str) -> str:
        return next((own for own, wire in self._wire_names.items() if wire == wire_name), wire_name)

    def functions(self) -> list[dict[str, Json]]:
        """Each tool as {name, description?, parameters}, under its name on the wire."""
        return [
            {"name": self.wire_name(tool["name"])}
            | ({"description": tool["description"]} if tool.get("description") else {})
            | {"parameters": {"type": "object", "properties": {}} | (tool.get("parameters") or {})}
            for tool in self.tools
        ]


def _wire_names(names: list[str]) -> dict[str, str]:
    wire_names: dict[str, str] = {}
    taken = set(names)
    for name in names:
        wire = _REFUSED_IN_NAMES.sub("_", name)
        if not 0 < len(wire) <= _LONGEST_NAME or (wire != name and wire in taken):
            wire = f"{wire[: _LONGEST_NAME - 9]}_{jsontext.digest(name)[:8]}"
        wire_names[name] = wire
        taken.add(wire)
    return wire_names


def replayed_arguments(call: ToolCall) -> dict[str, Json]:
    """Servers refuse a conversation that holds arguments which are no JSON object, even their own model's."""
    return call.arguments if isinstance(call.arguments, dict) else {}


def replayed_text(call: ToolCall, written: Json) -> str:
    """The model's own text where that is sound, since any change would spoil the server's prompt cache."""
    if isinstance(written, str) and isinstance(jsontext.json_or_text(written), dict):
        return written
    return jsontext.as_text(replayed_arguments(call))


def provider_data(message: dict[str, Json], api: str) -> dict[str, Json]:
    """What that API left in a message. Another API's data is of no use to it."""
    data = message.get(PROVIDER_DATA)
    return data if isinstance(data, dict) and data.get("api") == api else {}


def function_call(call_id: Json, name: Json, arguments: Json) -> dict[str, Json]:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


class Tokens(NamedTuple):
    """The token counts of a reply, as the server gave them. The cached ones are part of the input."""

    input: Json = None
    output: Json = None
    total: Json = None
    cached: Json = None
    cache_written: Json = None
    # USD, where the server says what it charged.
    billed: Json = None


@dataclass(slots=True)
class ChatReply:
    """What a provider read from its server's reply."""

    text: str
    finish_reason: Json
    tokens: Tokens
    # The most tokens that the request allowed.
    allowed: Json = None
    model: Json = None
    thinking: Json = None
    # In OpenAI's shape, with the names on the wire.
    tool_calls: list[dict[str, Json]] = field(default_factory=list)
    # What the server needs sent back with this message.
    provider_data: dict[str, Json] = field(default_factory=dict)
    # What the server said about an answer that it did not finish.
    failure: Json = None
