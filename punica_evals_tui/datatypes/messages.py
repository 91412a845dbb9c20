"""A conversation's messages and their parts, in the same types whoever wrote them.

Our own JSON for them is OpenAI's chat shape. `message_reader.py` reads everyone else's.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final, Literal, TypeGuard

from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.datatypes.json_values import (
    Json,
    JsonObject,
    integer_or_none,
    list_or_empty,
    number_or_none,
    object_or_empty,
    text_or_none,
    without_nulls,
)
from punica_evals_tui.datatypes.jsontext import as_text, json_or_text

SYSTEM_ROLES = ("system", "developer")
# The key of an assistant message that holds what its provider needs sent back.
PROVIDER_DATA = "providerData"
# The key of an object that stands for a file.
FILE_KEY = "$file"


@dataclass(frozen=True, slots=True)
class Text:
    """Something said. Commentary is what a model says while it works."""

    text: str
    kind: Literal["plain", "commentary", "refusal"] = "plain"
    # The block that a case's input wrote it as, with keys such as `cache_control`.
    written: JsonObject | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Thinking:
    """A model's reasoning. It is never part of an answer."""

    text: str


@dataclass(frozen=True, slots=True)
class Attachment:
    """An image or a PDF in the workspace. It holds no bytes, so that it costs nothing to store or send on."""

    # The path from the root.
    name: str
    media_type: str
    sha256: str
    size: int

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")

    def read(self, root: Path) -> bytes:
        """Raises BadInput unless the file is still the one that was hashed."""
        path = root / self.name
        try:
            content = path.read_bytes() if path.is_file() and path.stat().st_size == self.size else b""
        except OSError:
            content = b""
        if hashlib.sha256(content).hexdigest() != self.sha256:
            raise bad(f"{self.name} has changed or gone since the run began", "Restore it, or start a new run.")
        return content

    def to_json(self) -> JsonObject:
        """What stands for it in a case's input and in a message's content."""
        about: JsonObject = {"mediaType": self.media_type, "sha256": self.sha256, "bytes": self.size}
        return {"type": "attachment", FILE_KEY: self.name} | about

    @classmethod
    def from_json(cls, data: Json) -> "Attachment | None":
        """None for any other value."""
        if not isinstance(data, dict) or FILE_KEY not in data or "sha256" not in data:
            return None
        size = integer_or_none(data.get("bytes")) or 0
        return cls(str(data[FILE_KEY]), str(data.get("mediaType")), str(data["sha256"]), size)


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A request to run a tool and, once it has run, how that went."""

    name: str
    # Parsed; the model's own text where that isn't JSON.
    arguments: Json
    id: str = ""
    result: Json = None
    error: str | None = None
    # The model's server runs this tool itself, as it does a web search.
    by_server: bool = False
    # The call as it came in OpenAI's chat shape, with its arguments' exact text and keys such as `extra_content`.
    written: JsonObject | None = field(default=None, compare=False)

    @property
    def arguments_text(self) -> str:
        """The model's own text where that is known, since any change would spoil a server's prompt cache."""
        function = object_or_empty(object_or_empty(self.written).get("function"))
        return text_or_none(function.get("arguments")) or as_text(self.arguments)

    def to_json(self) -> JsonObject:
        outcome = without_nulls({"result": self.result, "error": self.error, "id": self.id or None})
        return {"name": self.name, "arguments": self.arguments, **outcome}

    def to_chat(self) -> JsonObject:
        return {"id": self.id, "type": "function", "function": {"name": self.name, "arguments": self.arguments_text}}

    @classmethod
    def from_json(cls, value: Json) -> "ToolCall":
        """From `to_json` or `to_chat`."""
        data = object_or_empty(value)
        call_id = str(data.get("id") or "")
        if "function" not in data:
            error = text_or_none(data.get("error"))
            return cls(str(data.get("name") or ""), data.get("arguments"), call_id, data.get("result"), error)
        function = object_or_empty(data["function"])
        return cls(str(function.get("name") or ""), parsed_arguments(function.get("arguments")), call_id, written=data)


def parsed_arguments(arguments: Json) -> Json:
    """A call's arguments, which may come as JSON text, or not at all."""
    if isinstance(arguments, str):
        arguments = json_or_text(arguments) if arguments.strip() else None
    return {} if arguments is None else arguments


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What a tool answered. It is the first part of a message whose role is `tool`."""

    call_id: str
    text: str
    is_error: bool = False


@dataclass(frozen=True, slots=True)
class Opaque:
    """A block that we only carry, such as an `image_url` in a case's input. It is sent on untouched."""

    block: Json

    @property
    def kind(self) -> str:
        return text_or_none(object_or_empty(self.block).get("type")) or "data"


Part = Text | Thinking | Attachment | ToolCall | ToolResult | Opaque


@dataclass(slots=True)
class Message:
    """One message of a conversation. Samples may share one, so change a copy, with `replace`."""

    # system, developer, user, assistant or tool. Only a case's input may have another.
    role: str
    parts: Final[tuple[Part, ...]] = ()
    # How long the model or the tool took over this message, and what it cost.
    seconds: float | None = None
    cost_usd: float | None = None
    # Further keys, such as `name` and PROVIDER_DATA, which are passed on as they are.
    other: JsonObject = field(default_factory=dict)
    # The JSON that `from_json` read. It is sent on as it is, so a message with other parts must not keep it.
    written: JsonObject | None = field(default=None, compare=False)

    # Taken from the parts. `text` is what it says, or what its tool answered.
    text: str = field(init=False, repr=False)
    tool_calls: tuple[ToolCall, ...] = field(init=False, repr=False)
    attachments: tuple[Attachment, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        texts, calls, attachments = [], [], []
        for part in self.parts:
            if isinstance(part, (Text, ToolResult)):
                texts.append(part.text)
            elif isinstance(part, ToolCall):
                calls.append(part)
            elif isinstance(part, Attachment):
                attachments.append(part)
        self.text, self.tool_calls, self.attachments = "".join(texts), tuple(calls), tuple(attachments)

    @classmethod
    def of(cls, role: str, text: str) -> "Message":
        return cls(role, (Text(text),))

    @property
    def thinking(self) -> str:
        return "\n".join(part.text for part in self.parts if isinstance(part, Thinking) and part.text)

    @property
    def result(self) -> ToolResult | None:
        return self.parts[0] if self.parts and isinstance(self.parts[0], ToolResult) else None

    @property
    def tool_call_id(self) -> str:
        return self.result.call_id if self.result else ""

    @property
    def is_error(self) -> bool:
        return self.result is not None and self.result.is_error

    def provider_data(self, api: str) -> JsonObject:
        """What that API wants back with this message, such as signed thinking. Another API's is of no use to it."""
        data = object_or_empty(self.other.get(PROVIDER_DATA))
        return data if data.get("api") == api else {}

    @property
    def content(self) -> Json:
        """The chat shape's `content`: text where that says it all, else a list of blocks, or None."""
        if self.written is not None:
            return self.written.get("content")
        for part in self.parts:
            if isinstance(part, (Attachment, Opaque)) or (isinstance(part, Text) and part.written):
                return [_block(part) for part in self.parts if not isinstance(part, Thinking | ToolCall)]
        has_text = self.text or any(isinstance(part, Text | ToolResult) for part in self.parts)
        return self.text if has_text else None

    def to_chat(self) -> JsonObject:
        """In the shape of OpenAI's chat messages."""
        chat: JsonObject = {"role": self.role, "content": self.content, **self.other}
        if calls := self.tool_calls:
            chat["tool_calls"] = [call.to_chat() for call in calls]
        if self.tool_call_id:
            chat["tool_call_id"] = self.tool_call_id
        return chat

    def to_request(self) -> JsonObject:
        """As `llm.chat` is sent it. Stored steps are found by the hash of this, so it can never change."""
        if self.written is not None:
            return self.written
        return self.to_chat() | {"isError": True} if self.is_error else self.to_chat()

    def to_json(self) -> JsonObject:
        """The chat shape, with what only we record."""
        stored = self.to_chat()
        if self.is_error:
            stored["isError"] = True
        if self.seconds is not None:
            stored["seconds"] = self.seconds
        if self.cost_usd is not None:
            stored["costUsd"] = self.cost_usd
        return stored

    @classmethod
    def from_json(cls, value: Json) -> "Message":
        """From the chat shape: a case's input, or what we stored. It keeps what it doesn't know."""
        data = object_or_empty(value)
        role, parts = str(data.get("role")), list(_content_parts(data.get("content")))
        if role == "tool":
            text = "".join(part.text for part in parts if isinstance(part, Text))
            result = ToolResult(str(data.get("tool_call_id") or ""), text, bool(data.get("isError")))
            parts = [result, *(part for part in parts if not isinstance(part, Text))]
        parts += map(ToolCall.from_json, list_or_empty(data.get("tool_calls")))
        other = {key: value for key, value in data.items() if key not in _OWN_KEYS}
        seconds, cost = number_or_none(data.get("seconds")), number_or_none(data.get("costUsd"))
        return cls(role, tuple(parts), seconds, cost, other, data)


_OWN_KEYS = frozenset({"role", "content", "tool_calls", "tool_call_id", "isError", "seconds", "costUsd"})


def _content_parts(content: Json) -> Iterator[Part]:
    if not isinstance(content, list):
        if content is not None:
            yield Attachment.from_json(content) or Text(as_text(content))
        return
    for block in content:
        if isinstance(block, dict) and block.get("type") == "text":
            yield Text(str(block.get("text", "")), written=block)
        else:
            yield Attachment.from_json(block) or Opaque(block)


def _block(part: Text | ToolResult | Attachment | Opaque) -> Json:
    if isinstance(part, Attachment):
        return part.to_json()
    if isinstance(part, Opaque):
        return part.block
    if isinstance(part, Text) and part.written:
        return part.written
    return {"type": "text", "text": part.text}


def attachments_in(value: Json) -> Iterator[Attachment]:
    """The files that stand anywhere in a case's input."""
    if attachment := Attachment.from_json(value):
        yield attachment
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from attachments_in(item)


def is_message_list(value: Json) -> TypeGuard[list[JsonObject]]:
    """Whether a case's input is a conversation."""
    return isinstance(value, list) and bool(value) and all(map(_is_message, value))


def _is_message(value: Json) -> bool:
    if not isinstance(value, dict) or not isinstance(value.get("role"), str):
        return False
    return isinstance(value.get("content"), str | list) or "tool_calls" in value


def opening_messages(system_prompt: str | None, question: Json) -> tuple[Message, ...]:
    """A case's input as messages. The system prompt goes first, unless the input is a conversation with its own."""
    if is_message_list(question):
        messages = tuple(map(Message.from_json, question))
    else:
        messages = (Message("user", (Attachment.from_json(question) or Text(as_text(question)),)),)
    if not system_prompt or any(message.role in SYSTEM_ROLES for message in messages):
        return messages
    return Message.of("system", system_prompt), *messages
