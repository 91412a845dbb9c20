"""`.punica/capabilities.yaml`: the workspace's own targets and engines."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import BadInput, Place
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.datatypes.jsontext import is_number
from punica_evals_tui.workspace.urls import HttpUrl
from punica_evals_tui.workspace.validation import (
    Concurrency,
    Name,
    PerMinute,
    Retries,
    Seconds,
    Strict,
    Version,
    invalid,
    repeated,
)
from punica_evals_tui.workspace.yamlfile import Document

PATH = ".punica/capabilities.yaml"


def _function_reference(text: str) -> str:
    if not re.fullmatch(r".+:[^\W\d]\w*(\.\w+)*", text):
        raise invalid("names no function", "Write tools/search.py:answer or package.module:function.")
    return text


def _argument(value: object) -> object:
    # `[sleep, 5]` is natural to type. A float stays an error: 1.10 would lose its zero.
    return str(value) if is_number(value) and isinstance(value, int) else value


def _no_shell(value: object) -> object:
    if isinstance(value, str):
        raise invalid("must be a list, as no shell is used", "Write it like [node, tools/tone.mjs].")
    return value


Argument = Annotated[str, BeforeValidator(_argument, json_schema_input_type=str | int)]


Command = Annotated[list[Argument], Field(min_length=1), BeforeValidator(_no_shell)]
Method = Annotated[
    Literal["GET", "POST", "PUT", "PATCH", "DELETE"],
    BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value),
]


def _glob(pattern: str) -> str:
    is_misplaced = any("**" in part and part != "**" for part in pattern.split("/"))
    if not Path(pattern).parts or pattern.startswith(("/", "~")) or is_misplaced:
        raise invalid("is not a pattern that starts at the root", "Write it like prompts/*.md or docs/**/*.txt.")
    return pattern


def _one_or_more(value: object) -> object:
    return [value] if isinstance(value, str) else value


Globs = Annotated[
    list[Annotated[str, AfterValidator(_glob)]], BeforeValidator(_one_or_more, json_schema_input_type=list[str] | str)
]


class StreamConfig(Strict):
    """A service's own server-sent events or JSON lines."""

    text: Name = Field(description="The dotted path to each piece of text, or . for an event's whole data.")
    event: Name | None = Field(None, description="The name of the events that hold text.")
    end: Name | None = Field(None, description="The event, or the data, that must close the stream.")


def _stream(value: object) -> object:
    """One message for a wrong value, in place of one for each form that it might have had."""
    if isinstance(value, dict):
        if unknown := [key for key in value if key not in StreamConfig.model_fields]:
            raise invalid(f"has the unknown key '{unknown[0]}'", "Its keys are text, event and end.")
        if "text" not in value or not all(isinstance(item, str) for item in value.values()):
            raise invalid("needs `text`, and each of its values is text", 'Write it like {text: delta, end: "[DONE]"}.')
    elif value not in get_args(StreamProtocol):
        remedy = f"Write one of {', '.join(get_args(StreamProtocol))}, or {{text: PATH}} for your own events."
        raise invalid("names no protocol", remedy)
    return value


StreamProtocol = Literal["openai", "responses", "anthropic", "vercel"]
Stream = Annotated[StreamProtocol | StreamConfig, BeforeValidator(_stream)]
_FORM_TYPES = ("application/x-www-form-urlencoded", "multipart/")


class HttpConfig(Strict):
    """A service, and how a payload becomes a request to it."""

    url: HttpUrl = Field(description="${NAME} reads the environment, and {{ key }} the payload.")
    headers: dict[str, Argument] = Field(default_factory=dict, description="Values are templates, as the URL is.")
    method: Method = "POST"
    body: Json = Field(None, description="JSON whose strings are templates. Without it, the payload is the body.")
    form: dict[str, Json] | None = Field(None, description="Fields to send in place of a body. Each is a template.")
    stream: Stream | None = Field(None, description="How to read a reply that is streamed.")

    @property
    def content_type(self) -> str:
        """As a header gives it. Empty where none does."""
        return next((value.lower() for name, value in self.headers.items() if name.lower() == "content-type"), "")

    @model_validator(mode="after")
    def _one_kind_of_content(self) -> Self:
        if self.form is not None and self.body is not None:
            raise invalid("has both `body` and `form`", "Keep one.")
        if self.form is not None and self.method == "GET":
            raise invalid("has a `form`, which a GET can't send", "Put the fields in the URL, as ?q={{ input }}.")
        if self.form is not None and self.content_type:
            raise invalid("has a `form`, which sets its own Content-Type", "Remove that header.")
        if self.content_type.startswith(_FORM_TYPES):
            remedy = 'Remove that header and `body`, and write the fields as form: {q: "{{ input }}"}.'
            raise invalid("has a form's Content-Type, but would send JSON", remedy)
        if isinstance(self.body, str) and re.match(r"""\s*(\{\s*["'\w]|\[\s*[{"'])""", self.body):
            remedy = 'Drop the outer quotes, as in body: {message: "{{ input }}"}.'
            raise invalid("has a `body` that is JSON inside a text, which would be sent as one string", remedy)
        return self


class McpConfig(Strict):
    """An MCP server: a program that speaks on stdio, or an address that speaks streamable HTTP."""

    command: Command | None = None
    url: HttpUrl | None = None
    headers: dict[str, Argument] = Field(default_factory=dict, description="${NAME} reads the environment.")

    @model_validator(mode="after")
    def _one_way_to_connect(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise invalid("needs exactly one of command and url", "Keep or add one.")
        if self.command and self.headers:
            raise invalid("has `headers`, which need a `url`", "Remove them: a command sees the environment.")
        return self


class CapabilitySettings(Strict):
    """How a capability is called. A suite's `target` may hold these keys itself."""

    description: str = ""
    python: Annotated[str, AfterValidator(_function_reference)] | None = None
    interpreter: Name | None = Field(None, description="The Python that runs it, such as .venv/bin/python.")
    command: Command | None = None
    http: HttpConfig | None = None
    mcp: McpConfig | None = Field(None, description="Its tools are callable as ID.TOOL.")
    depends_on: Globs = Field(default_factory=list, description="Further files whose edits change its answers.")
    needs: list[Name] = Field(default_factory=list, description="Programs that it starts, such as node.")
    timeout_seconds: Seconds = limits.CAPABILITY_SECONDS
    concurrency: Concurrency = 8
    max_retries: Retries = Field(
        4, description="For http and mcp. Once it is written, any failure that may pass is tried again."
    )
    requests_per_minute: PerMinute | None = None
    approval: Literal["step", "none"] = Field("none", description="step: a person approves each call.")

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        if self.interpreter and not self.python:
            raise invalid("has an `interpreter`, which only `python` takes", "Remove it.")
        if self.max_retries and "max_retries" in self.model_fields_set and (self.python or self.command):
            raise invalid("has `maxRetries`, which only `http` and `mcp` take", "Remove it.")
        return self


class CapabilityConfig(CapabilitySettings):
    """One entry of `capabilities`."""

    id: Name

    @model_validator(mode="after")
    def _one_way_to_call(self) -> Self:
        if sum(way is not None for way in (self.python, self.command, self.http, self.mcp)) != 1:
            raise invalid("needs exactly one of python, command, http and mcp", "Keep or add one.")
        return self


class CapabilitiesConfig(Strict):
    """The whole of capabilities.yaml."""

    version: Version = 1
    capabilities: list[CapabilityConfig] = Field(default_factory=list)


def parse_capabilities(document: Document) -> list[tuple[CapabilityConfig, Place]]:
    entries = document.as_model(CapabilitiesConfig).capabilities
    places = [document.place(["capabilities", index]) for index in range(len(entries))]
    if problems := repeated([entry.id for entry in entries], "capability id", places.__getitem__):
        raise BadInput(*problems)
    return list(zip(entries, places, strict=True))
