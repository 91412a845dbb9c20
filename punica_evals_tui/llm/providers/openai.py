"""Chat completions, as OpenAI and the servers compatible with it speak them."""

import re

from punica_evals_tui.datatypes.jsontext import Json, is_number
from punica_evals_tui.datatypes.traces import ToolCall, text_of
from punica_evals_tui.gateway.endpoint import CallError
from punica_evals_tui.gateway.transports.statuses import Refused
from punica_evals_tui.llm.providers.fallbacks import (
    TEMPERATURE,
    TOOL_CHOICE,
    UNSUPPORTED,
    Body,
    Fallback,
    ask_for_json,
    without,
)
from punica_evals_tui.llm.providers.hosted import HostedModel
from punica_evals_tui.llm.providers.request import (
    PROVIDER_DATA,
    TOOL_MODES,
    ChatReply,
    ChatRequest,
    Tokens,
    function_call,
    is_function_call,
    provider_data,
    replayed_text,
)
from punica_evals_tui.llm.providers.schemas import can_be_strict

_API = "chat"
_OUR_KEYS = frozenset({PROVIDER_DATA, "isError", "seconds", "costUsd"})
# Keys of an assistant message that DeepSeek, OpenRouter, vLLM or Gemini want back during a tool exchange.
_SENT_BACK = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
# OpenRouter gives the upstream server's own finish reason beside its translation.
_FILTERED = re.compile(r"safety|filter|refusal|recitation|prohibited|blocklist|spii|malformed", re.IGNORECASE)
_NEEDS_RESPONSES = "v1/responses"
_USE_RESPONSES = "set `api: responses` in the profile"


def _rename_max_tokens(body: Body) -> Body:
    return {"max_completion_tokens": body["max_tokens"]} | without("max_tokens")(body) if "max_tokens" in body else body


class ChatCompletions(HostedModel):
    """`provider: openai`."""

    path = "/chat/completions"
    fallbacks = (
        Fallback(
            "max_tokens",
            "max_tokens",
            _rename_max_tokens,
            "sent as max_completion_tokens",
            f"{UNSUPPORTED}|max_completion_tokens",
        ),
        TEMPERATURE,
        TOOL_CHOICE,
        Fallback(
            "reasoning together with tools",
            "reasoning",
            lambda body: body | {"reasoning_effort": "none"} if "tools" in body else body,
            f"turned off; to keep it, {_USE_RESPONSES}",
            "tools with reasoning",
            ("reasoning",),
        ),
        Fallback(
            "reasoning_effort",
            "reasoning|think",
            without("reasoning_effort"),
            complaint=f"(?s)^(?!.*tools with reasoning).*(?:{UNSUPPORTED})",
            depends_on=("reasoning",),
        ),
        ask_for_json("messages"),
        Fallback(
            "a strict outputSchema",
            "response.format|schema|strict",
            without("response_format.json_schema.strict"),
            "sent without `strict`, and may not be enforced",
            "invalid schema|strict",
            ("format",),
        ),
        Fallback(
            "response_format",
            "response.format|json.(?:schema|object|mode)",
            without("response_format"),
            "dropped: responseFormat and outputSchema are not enforced",
            depends_on=("format",),
        ),
    )

    async def complete(self, request: ChatRequest) -> ChatReply:
        try:
            return await super().complete(request)
        except Refused as refusal:
            if refusal.status in (400, 404) and _NEEDS_RESPONSES in str(refusal):
                message = f"{self.profile.model} needs the Responses API: {_USE_RESPONSES} ({refusal})"
                raise CallError(message, fatal=True) from None
            raise

    def body(self, request: ChatRequest) -> Body:
        # Ollama knows only max_tokens, and would silently not limit under the other name.
        limit = "max_completion_tokens" if self.connection.is_vendor else "max_tokens"
        body = {
            "model": self.profile.model,
            "messages": [_wire_message(message, request) for message in request.chat],
            "temperature": request.temperature,
            limit: request.max_tokens,
            "reasoning_effort": request.reasoning,
            "response_format": response_format(self, request),
        }
        if request.tools:
            body["tools"] = [{"type": "function", "function": function} for function in request.functions()]
        if choice := request.tool_choice:
            named = {"type": "function", "function": {"name": request.wire_name(choice)}}
            body["tool_choice"] = choice if choice in TOOL_MODES else named
        return body

    def tokens(self, usage: dict[str, Json]) -> Tokens:
        return tokens_of(usage, "prompt_tokens", "completion_tokens")

    def read(self, reply: Json, sent: Body) -> ChatReply:
        choice = reply["choices"][0]
        finish_reason, failure = choice.get("finish_reason"), choice.get("error")
        # A filtered or failed answer may come without a message.
        message = choice["message"] if finish_reason in (None, "stop") and not failure else choice.get("message") or {}
        calls = message.get("tool_calls") or []
        if not isinstance(message.get("content"), str | list | None) or not all(map(is_function_call, calls)):
            raise TypeError
        text, refusal = text_of(message.get("content")), text_of(message.get("refusal"))
        if failure:
            finish_reason = "error"
        elif text and refusal:
            finish_reason, failure = "refusal", refusal
        elif (native := choice.get("native_finish_reason")) and _FILTERED.search(native):
            finish_reason = native
        return ChatReply(
            text or refusal,
            finish_reason,
            self.tokens(reply.get("usage") or {}),
            allowed=sent.get("max_completion_tokens") or sent.get("max_tokens"),
            model=reply.get("model"),
            thinking=message.get("reasoning") or message.get("reasoning_content"),
            tool_calls=calls,
            provider_data=_to_send_back(message) if calls else {"api": _API},
            failure=failure,
        )


def response_format(model: HostedModel, request: ChatRequest) -> Json:
    """For both of OpenAI's APIs."""
    chosen = request.format
    if request.output_schema:
        if request.response_format not in (None, "json_schema"):
            model.dropped("outputSchema", "it applies only where responseFormat is json_schema or not set")
        elif can_be_strict(request.output_schema):
            chosen["json_schema"]["strict"] = True
    return chosen


def tokens_of(usage: dict[str, Json], input_name: str, output_name: str) -> Tokens:
    """For both of OpenAI's APIs, which differ in those two names."""
    details, billed = usage.get(f"{input_name}_details") or {}, usage.get("cost")
    if usage.get("is_byok") and is_number(billed):
        # With the user's own vendor key, OpenRouter's `cost` is only its fee.
        upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost")
        billed = billed + upstream if is_number(upstream) else None
    return Tokens(
        usage.get(input_name),
        usage.get(output_name),
        usage.get("total_tokens"),
        details.get("cached_tokens"),
        details.get("cache_write_tokens"),
        billed,
    )


def _to_send_back(message: dict[str, Json]) -> dict[str, Json]:
    fields = {name: message[name] for name in _SENT_BACK if message.get(name) is not None}
    # Gemini signs its thinking here, and refuses the next request without the signature.
    return {
        "api": _API,
        "fields": fields,
        "extraContent": [call.get("extra_content") for call in message["tool_calls"]],
    }


def _wire_message(message: dict[str, Json], request: ChatRequest) -> dict[str, Json]:
    if "tool_calls" not in message and _OUR_KEYS.isdisjoint(message):
        return message
    data = provider_data(message, _API)
    wire = {name: value for name, value in message.items() if name not in _OUR_KEYS and name != "tool_calls"}
    extras = iter(data.get("extraContent", ()))
    for call in message.get("tool_calls") or ():
        typed = ToolCall.from_json(call)
        text = replayed_text(typed, call["function"].get("arguments"))
        sent = function_call(typed.id, request.wire_name(typed.name), text)
        if extra := next(extras, None) or call.get("extra_content"):
            sent["extra_content"] = extra
        wire.setdefault("tool_calls", []).append(sent)
    return wire | dict(data.get("fields", {}))
