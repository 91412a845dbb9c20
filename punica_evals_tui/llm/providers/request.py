"""What every provider makes of a request before it is sent, and what it reads from a reply."""

import base64
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.chat import ChatRequest
from punica_evals_tui.datatypes.json_values import Json, JsonObject, without_nulls
from punica_evals_tui.datatypes.messages import Attachment, Message, ToolCall

JSON_FORMATS = ("json", "json_object", "json_schema")
_LONGEST_NAME = 64
_REFUSED_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]")


class Outgoing:
    """A request on its way to one profile's model."""

    def __init__(self, request: ChatRequest, default_reasoning: str | None, root: Path) -> None:
        self.messages = request.messages
        self.temperature = request.temperature
        self.max_tokens = request.max_tokens
        self.reasoning = request.reasoning or default_reasoning
        self.response_format = request.response_format
        self.output_schema = request.output_schema
        self.tools = request.tools
        self.tool_choice = request.tool_choice if request.tools else None
        self.root = root
        self._wire_names = _wire_names([tool.name for tool in request.tools])

    @property
    def format(self) -> JsonObject | None:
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

    def functions(self) -> list[JsonObject]:
        """Each tool as {name, description?, parameters}, under its name on the wire."""
        no_arguments: JsonObject = {"type": "object", "properties": {}}
        return [
            without_nulls(
                {
                    "name": self.wire_name(tool.name),
                    "description": tool.description or None,
                    "parameters": no_arguments | (tool.parameters or {}),
                }
            )
            for tool in self.tools
        ]

    def base64_of(self, attachment: Attachment) -> str:
        return base64.b64encode(attachment.read(self.root)).decode()

    def data_url(self, attachment: Attachment) -> str:
        return f"data:{attachment.media_type};base64,{self.base64_of(attachment)}"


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


def replayed_arguments(call: ToolCall) -> JsonObject:
    """Servers refuse a conversation that holds arguments which are no JSON object, even their own model's."""
    return call.arguments if isinstance(call.arguments, dict) else {}


def replayed_text(call: ToolCall) -> str:
    """The model's own text where that is sound, since any change would spoil the server's prompt cache."""
    written = call.arguments_text
    return written if isinstance(jsontext.json_or_text(written), dict) else "{}"


def function_call(call_id: str, name: str, arguments: Json) -> JsonObject:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def inline_data(url: str) -> tuple[str, str] | None:
    """The media type and the base64 text of a data URL."""
    match = re.fullmatch(r"data:([^;,]+);base64,(.*)", url, re.DOTALL)
    return (match[1], match[2]) if match else None


def amount(value: Json) -> float | None:
    """A count or a sum of money that a server gave. None where it makes no sense."""
    return value if jsontext.is_number(value) and 0 <= value < 1e12 else None


class Tokens(NamedTuple):
    """The token counts of a reply. The cached ones are part of the input."""

    input: float | None = None
    output: float | None = None
    total: float | None = None
    cached: float | None = None
    cache_written: float | None = None
    # USD, where the server says what it charged.
    billed: float | None = None


@dataclass(slots=True)
class Incoming:
    """What a provider read from its model's reply."""

    # Tools have their names on the wire.
    message: Message
    finish_reason: str | None
    tokens: Tokens
    # The most tokens that the request allowed.
    allowed: float | None = None
    model: str | None = None
    # What the server needs sent back with this message.
    to_send_back: JsonObject = field(default_factory=dict)
    # What the server said about an answer that it did not finish.
    failure: str = ""
