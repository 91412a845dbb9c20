"""`.punica/capabilities.yaml`: the workspace's own targets and engines."""

import re
from typing import Annotated, Literal, Self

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


class HttpConfig(Strict):
    """A service, and how a payload becomes a request to it."""

    url: HttpUrl = Field(description="${NAME} reads the environment, and {{ key }} the payload.")
    headers: dict[str, Argument] = Field(default_factory=dict, description="${NAME} reads the environment.")
    method: Method = "POST"
    body: Json = Field(None, description="JSON whose strings are templates. Without it, the payload is the body.")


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
    command: Command | None = None
    http: HttpConfig | None = None
    mcp: McpConfig | None = Field(None, description="Its tools are callable as ID.TOOL.")
    timeout_seconds: Seconds = limits.CAPABILITY_SECONDS
    concurrency: Concurrency = 8
    max_retries: Retries = Field(4, description="For http only.")
    requests_per_minute: PerMinute | None = None
    approval: Literal["step", "none"] = Field("none", description="step: a person approves each call.")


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
