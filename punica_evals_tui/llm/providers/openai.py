"""Chat completions, as OpenAI and the servers compatible with it speak them."""

import re
from pathlib import PurePosixPath

from punica_evals_tui.datatypes.chat import TOOL_MODES
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, object_or_empty, text_or_none
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.datatypes.message_reader import read_answer
from punica_evals_tui.datatypes.messages import PROVIDER_DATA, Attachment, Message
from punica_evals_tui.gateway.endpoint import CallContext, CallError
from punica_evals_tui.gateway.streams.vendors import ChatStream
from punica_evals_tui.gateway.transports.statuses import Refused
from punica_evals_tui.llm.providers.fallbacks import (
    TEMPERATURE,
    TEMPERATURE_ON_OPENROUTER,
    TOOL_CHOICE,
    UNSUPPORTED,
    Fallback,
    ask_for_json,
    without,
)
from punica_evals_tui.llm.providers.hosted import HostedModel
from punica_evals_tui.llm.providers.known_models import GEMINI_HOST
from punica_evals_tui.llm.providers.request import Incoming, Outgoing, Tokens, amount, function_call, replayed_text
from punica_evals_tui.llm.providers.schemas import can_be_strict

_OUR_KEYS = frozenset({PROVIDER_DATA, "isError", "seconds", "costUsd"})
# Signed thinking, which OpenRouter and Gemini want back with every assistant message.
_ALWAYS_SENT_BACK = ("reasoning_details", "extra_content")
# DeepSeek and vLLM want the thinking's text back wherever tools are offered. Other servers may refuse it.
_SENT_BACK_WITH_TOOLS = ("reasoning_content", "reasoning")
# OpenRouter gives the upstream server's own finish reason beside its translation.
_FILTERED = re.compile(r"safety|filter|refusal|recitation|prohibited|blocklist|spii|malformed", re.IGNORECASE)
_NEEDS_RESPONSES = "v1/responses"
_USE_RESPONSES = "set `api: responses` in the profile"


def _rename_max_tokens(body: JsonObject) -> JsonObject:
    return {"max_completion_tokens": body["max_tokens"]} | without("max_tokens")(body) if "max_tokens" in body else body


class ChatCompletions(HostedModel):
    """`provider: openai`."""

    api = "chat"
    path = "/chat/completions"
    stream_reader = ChatStream
    fallbacks = (
        Fallback(
            "max_tokens",
            "max_tokens",
            _rename_max_tokens,
            "sent as max_completion_tokens",
            f"{UNSUPPORTED}|max_completion_tokens",
        ),
        TEMPERATURE,
        TEMPERATURE_ON_OPENROUTER,
        Fallback("stream_options", "stream.options", without("stream_options"), "dropped: tokens may go uncounted"),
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

    async def complete(self, request: Outgoing, context: CallContext) -> Incoming:
        try:
            return await super().complete(request, context)
        except Refused as refusal:
            if refusal.status in (400, 404) and _NEEDS_RESPONSES in str(refusal):
                message = f"{self.profile.model} needs the Responses API: {_USE_RESPONSES} ({refusal})"
                raise CallError(message, fatal=True) from None
            raise

    def body(self, request: Outgoing) -> JsonObject:
        # Ollama knows only max_tokens, and would silently not limit under the other name.
        limit = "max_completion_tokens" if self.connection.is_vendor else "max_tokens"
        body: JsonObject = {
            "model": self.profile.model,
            "messages": [self._wire_message(message, request) for message in request.messages],
            "temperature": request.temperature,
            limit: request.max_tokens,
            "reasoning_effort": request.reasoning,
            "response_format": response_format(self, request),
        }
        if request.tools:
            body["tools"] = [{"type": "function", "function": function} for function in request.functions()]
        if choice := request.tool_choice:
            named: JsonObject = {"type": "function", "function": {"name": request.wire_name(choice)}}
            body["tool_choice"] = choice if choice in TOOL_MODES else named
        if self.profile.stream:
            body["stream_options"] = {"include_usage": True}
        if f".{self.host_name}".endswith(".openrouter.ai"):
            # Otherwise it may choose a server that ignores a setting.
            body["provider"] = {"require_parameters": True}
        return body

    def _wire_message(self, message: Message, request: Outgoing) -> JsonObject:
        chat = message.to_request()
        wire = {key: value for key, value in chat.items() if key not in _OUR_KEYS and key != "tool_calls"}
        if message.attachments:
            content = wire["content"]
            blocks = content if isinstance(content, list) else [content]
            wire["content"] = [self._wire_block(block, request) for block in blocks]
        data = message.provider_data(self.api)
        signatures = iter(list_or_empty(data.get("extraContent")))
        calls: list[Json] = []
        for call in message.tool_calls:
            sent = function_call(call.id, request.wire_name(call.name), replayed_text(call))
            if signature := next(signatures, None) or object_or_empty(call.written).get("extra_content"):
                sent["extra_content"] = signature
            calls.append(sent)
        if calls:
            wire["tool_calls"] = calls
        return wire | object_or_empty(data.get("fields"))

    def _wire_block(self, block: Json, request: Outgoing) -> Json:
        attachment = Attachment.from_json(block)
        if attachment is None:
            return block
        url = request.data_url(attachment)
        # Gemini refuses a `file` part, and reads a PDF in place of an image.
        if attachment.is_image or self.host_name == GEMINI_HOST:
            return {"type": "image_url", "image_url": {"url": url}}
        return {"type": "file", "file": {"filename": PurePosixPath(attachment.name).name, "file_data": url}}

    def tokens(self, usage: JsonObject) -> Tokens:
        return tokens_of(usage, "prompt_tokens", "completion_tokens")

    def read(self, reply: JsonObject, sent: JsonObject) -> Incoming | None:
        choices = list_or_empty(reply.get("choices"))
        choice = object_or_empty(choices[0]) if choices else {}
        reason, error = text_or_none(choice.get("finish_reason")), choice.get("error")
        message = object_or_empty(choice.get("message"))
        # Only a filtered or failed answer may come without a message.
        if not isinstance(choice.get("message"), dict) and reason in (None, "stop") and not error:
            return None
        if not isinstance(message.get("content"), str | list | None):
            return None
        native_reason = text_or_none(choice.get("native_finish_reason"))
        if error:
            reason = "error"
        elif native_reason and _FILTERED.search(native_reason):
            reason = native_reason
        return Incoming(
            read_answer([{"content": None, **message, "role": "assistant"}]),
            reason,
            self.tokens(object_or_empty(reply.get("usage"))),
            allowed=amount(sent.get("max_completion_tokens") or sent.get("max_tokens")),
            model=text_or_none(reply.get("model")),
            to_send_back=_to_send_back(message, has_tools="tools" in sent),
            failure=as_text(error or ""),
        )


def response_format(model: HostedModel, request: Outgoing) -> JsonObject | None:
    """For both of OpenAI's APIs."""
    chosen = request.format
    if request.output_schema:
        if request.response_format not in (None, "json_schema"):
            model.dropped("outputSchema", "it applies only where responseFormat is json_schema or not set")
        elif chosen and can_be_strict(request.output_schema):
            object_or_empty(chosen["json_schema"])["strict"] = True
    return chosen


def tokens_of(usage: JsonObject, input_name: str, output_name: str) -> Tokens:
    """For both of OpenAI's APIs, which differ in those two names."""
    details, billed = object_or_empty(usage.get(f"{input_name}_details")), amount(usage.get("cost"))
    if usage.get("is_byok") and billed is not None:
        # With the user's own vendor key, OpenRouter's `cost` is only its fee.
        upstream = amount(object_or_empty(usage.get("cost_details")).get("upstream_inference_cost"))
        billed = None if upstream is None else billed + upstream
    return Tokens(
        amount(usage.get(input_name)),
        amount(usage.get(output_name)),
        amount(usage.get("total_tokens")),
        amount(details.get("cached_tokens")),
        amount(details.get("cache_write_tokens")),
        billed,
    )


def _to_send_back(message: JsonObject, *, has_tools: bool) -> JsonObject:
    calls = list_or_empty(message.get("tool_calls"))
    names = _SENT_BACK_WITH_TOOLS + _ALWAYS_SENT_BACK if has_tools or calls else _ALWAYS_SENT_BACK
    data: JsonObject = {}
    if fields := {name: message[name] for name in names if message.get(name) is not None}:
        data["fields"] = fields
    if calls:
        # Gemini signs its thinking in each call, and refuses the next request without the signature.
        data["extraContent"] = [object_or_empty(call).get("extra_content") for call in calls]
    return data
