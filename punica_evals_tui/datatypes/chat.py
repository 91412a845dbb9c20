"""The request and the reply of `llm.chat`, and their JSON, which engines send and the store keeps."""

from dataclasses import replace
from typing import NamedTuple

from punica_evals_tui.datatypes.errors import bad, suggest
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
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.datatypes.messages import Message, Text, ToolCall, is_message_list
from punica_evals_tui.datatypes.traces import ModelCall, ToolDefinition

TOOL_MODES = ("auto", "required", "none")


class ChatRequest(NamedTuple):
    """What a model is asked."""

    messages: tuple[Message, ...] = ()
    model: str | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    # A name such as "json_object", or OpenAI's `response_format` object.
    response_format: str | JsonObject | None = None
    output_schema: JsonObject | None = None
    reasoning: str | None = None
    tools: tuple[ToolDefinition, ...] = ()
    # One of TOOL_MODES, or a tool's name.
    tool_choice: str | None = None

    def to_json(self) -> JsonObject:
        """Only what is set. Stored steps are found by the hash of this, so it can never change."""
        return without_nulls(
            {
                "messages": [message.to_request() for message in self.messages],
                "model": self.model,
                "temperature": self.temperature,
                "maxTokens": self.max_tokens,
                "responseFormat": self.response_format,
                "outputSchema": self.output_schema,
                "reasoning": self.reasoning,
                "tools": [tool.to_json() for tool in self.tools] or None,
                "toolChoice": self.tool_choice,
            }
        )

    @classmethod
    def from_json(cls, value: Json) -> "ChatRequest":
        """Raises BadInput for what no provider could send."""
        payload = object_or_empty(value)
        _check_settings(payload)
        tools, choice = _read_tools(payload.get("tools") or []), text_or_none(payload.get("toolChoice"))
        names = [tool.name for tool in tools]
        if choice not in (None, "auto", "none") and not (names and choice in ("required", *names)):
            raise bad(f"toolChoice '{choice}' fits no tool that is offered", suggest(str(choice), names))
        response_format = payload.get("responseFormat")
        return cls(
            messages=_read_messages(payload.get("messages")),
            model=text_or_none(payload.get("model")),
            temperature=number_or_none(payload.get("temperature")),
            max_tokens=integer_or_none(payload.get("maxTokens")),
            response_format=response_format if isinstance(response_format, str | dict) else None,
            output_schema=object_or_empty(payload.get("outputSchema")) or None,
            reasoning=text_or_none(payload.get("reasoning")),
            tools=tools,
            tool_choice=choice if tools else None,
        )


_SETTING_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "model": ((str,), "text"),
    "temperature": ((int, float), "a number"),
    "maxTokens": ((int, float), "a number"),
    "responseFormat": ((str, dict), "text or an object"),
    "outputSchema": ((dict,), "an object"),
    "reasoning": ((str,), "text"),
    "toolChoice": ((str,), "text"),
}


def _check_settings(payload: JsonObject) -> None:
    for key, (types, wanted) in _SETTING_TYPES.items():
        value = payload.get(key)
        if value is not None and (isinstance(value, bool) or not isinstance(value, types)):
            raise bad(f"llm.chat's {key} is not {wanted}", "Correct it, or leave it out.")


def _read_messages(messages: Json) -> tuple[Message, ...]:
    if not is_message_list(messages):
        raise bad("llm.chat needs messages", 'Send {"messages": [{"role": "user", "content": "..."}]}.')
    for message in messages:
        calls = message.get("tool_calls") or []
        if not isinstance(calls, list) or not all(isinstance(object_or_empty(c).get("function"), dict) for c in calls):
            remedy = 'Write each as {"id": "...", "function": {"name": "...", "arguments": "{}"}}.'
            raise bad("a message's tool_calls are not a list of function calls", remedy)
    return tuple(map(Message.from_json, messages))


def _read_tools(tools: Json) -> tuple[ToolDefinition, ...]:
    if not isinstance(tools, list) or not all(map(_is_tool, tools)):
        raise bad("llm.chat's tools are not a list of tools", 'Write each as {"name": "...", "parameters": {...}}.')
    return tuple(map(ToolDefinition.from_json, tools))


def _is_tool(value: Json) -> bool:
    tool = object_or_empty(value)
    return isinstance(tool.get("name"), str) and isinstance(tool.get("parameters"), dict | None)


class ChatReply(NamedTuple):
    """What a model answered."""

    # Its text, the calls that it wants run, and in `other` what its provider needs back. It has no thinking.
    message: Message
    # As the server names it.
    model: str
    finish_reason: str | None
    spent: ModelCall
    # The model that was asked for, where the server names another.
    requested_model: str | None = None
    # The most tokens that the request allowed.
    max_tokens: int | None = None
    thinking: str | None = None
    # The calls that the server ran itself, with their results.
    server_calls: tuple[ToolCall, ...] = ()
    first_token_ms: float | None = None

    @property
    def output(self) -> str:
        return self.message.text

    def sent_back(self, seconds: float | None) -> Message:
        """The message for the next request. It is the same whether this reply was just made or was stored."""
        if self.message.tool_calls or self.message.other:
            return replace(self.message, seconds=seconds, cost_usd=self.spent.cost_usd)
        return Message("assistant", (Text(self.output),), seconds, self.spent.cost_usd)

    def to_json(self) -> JsonObject:
        calls: list[Json] = [call.to_chat() for call in self.message.tool_calls]
        always: JsonObject = {
            "output": self.output,
            "model": self.model,
            "finishReason": self.finish_reason,
            **self.spent.to_json(),
        }
        where_set: JsonObject = {
            "requestedModel": self.requested_model,
            "maxTokens": self.max_tokens,
            "thinking": self.thinking or None,
            "firstTokenMs": self.first_token_ms,
            "toolCalls": calls or None,
            "serverToolCalls": [call.to_json() for call in self.server_calls] or None,
            "message": self.message.to_request() if calls or self.message.other else None,
        }
        return always | without_nulls(where_set)

    @classmethod
    def from_json(cls, value: Json) -> "ChatReply":
        data = object_or_empty(value)
        output, thinking = text_or_none(data.get("output")) or "", data.get("thinking")
        server_calls = map(ToolCall.from_json, list_or_empty(data.get("serverToolCalls")))
        return cls(
            message=Message.from_json(data["message"]) if data.get("message") else Message.of("assistant", output),
            model=str(data.get("model")),
            finish_reason=text_or_none(data.get("finishReason")),
            spent=ModelCall.from_json(data),
            requested_model=text_or_none(data.get("requestedModel")),
            max_tokens=integer_or_none(data.get("maxTokens")),
            thinking=as_text(thinking) if thinking else None,
            server_calls=tuple(replace(call, by_server=True) for call in server_calls),
            first_token_ms=number_or_none(data.get("firstTokenMs")),
        )
