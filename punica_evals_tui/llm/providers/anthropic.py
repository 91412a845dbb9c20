"""Anthropic's Messages API."""

import re

from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.datatypes.traces import Message, text_of
from punica_evals_tui.llm.providers.fallbacks import TEMPERATURE, TOOL_CHOICE, UNSUPPORTED, Body, Fallback, without
from punica_evals_tui.llm.providers.hosted import HostedModel
from punica_evals_tui.llm.providers.request import (
    JSON_FORMATS,
    ChatReply,
    ChatRequest,
    Tokens,
    function_call,
    provider_data,
    replayed_arguments,
)
from punica_evals_tui.llm.providers.schemas import for_anthropic

_API = "anthropic"
# Later versions refuse any temperature, and changing that is half of what people measure.
_VERSION = "2023-06-01"
_DEFAULT_MAX_TOKENS = 4096
_LEAST_THINKING_BUDGET = 1024
_SYSTEM_ROLES = ("system", "developer")
_FINISH_REASONS = {"end_turn": "stop", "stop_sequence": "stop", "tool_use": "tool_calls"}
_TOOL_MODES = {"auto": "auto", "required": "any", "none": "none"}
_DATA_URL = re.compile(r"data:([^;,]+);base64,(.*)", re.DOTALL)


def _thinking_on_a_budget(body: Body) -> Body:
    """Models up to 4.5 think only on a budget, which must leave room for the answer."""
    budget = max(body["max_tokens"] // 2, _LEAST_THINKING_BUDGET)
    if body.get("thinking") != {"type": "adaptive"} or budget >= body["max_tokens"]:
        return body
    return body | {"thinking": {"type": "enabled", "budget_tokens": budget}}


class Messages(HostedModel):
    """`provider: anthropic`."""

    path = "/messages"
    fallbacks = (
        TEMPERATURE,
        TOOL_CHOICE,
        Fallback(
            "outputSchema",
            "output.format|config.format|schema|structured output",
            without("output_config.format"),
            "dropped, and is not enforced",
            f"{UNSUPPORTED}|too complex|recursi|circular",
            ("format",),
        ),
        Fallback(
            "adaptive thinking",
            "adaptive",
            _thinking_on_a_budget,
            "given half of maxTokens to think in",
            f"{UNSUPPORTED}|does not match|input should be",
        ),
        Fallback(
            "the thinking that `reasoning` asks for",
            "thinking",
            without("thinking"),
            complaint=f"{UNSUPPORTED}|does not match|input should be",
            depends_on=("reasoning", "max_tokens"),
        ),
        Fallback(
            "the effort that `reasoning` sets", "effort", without("output_config.effort"), depends_on=("reasoning",)
        ),
        Fallback(
            "output_config",
            r"output_config(?!\.)",
            without("output_config"),
            "dropped: neither the effort of `reasoning` nor outputSchema applies",
        ),
    )

    def full_path(self, prefix: str) -> str:
        return prefix.removesuffix("/v1") + "/v1" + self.path

    def vendor_headers(self, url: str, key: str | None) -> dict[str, str]:
        return {"anthropic-version": _VERSION} | ({"x-api-key": key} if key else {})

    def body(self, request: ChatRequest) -> Body:
        messages = self.typed_messages(request)
        body: Body = {
            "model": self.profile.model,
            "max_tokens": request.max_tokens or _DEFAULT_MAX_TOKENS,
            "system": "\n\n".join(message.text for message in messages if message.role in _SYSTEM_ROLES) or None,
            "messages": _turns([message for message in messages if message.role not in _SYSTEM_ROLES], request),
            "temperature": request.temperature,
        }
        output: dict[str, Json] = {}
        if schema := self._schema(request):
            output["format"] = {"type": "json_schema", "schema": schema}
        if request.reasoning:
            # Both are said, since some models think by default and others don't.
            body["thinking"] = {"type": "disabled" if request.reasoning == "none" else "adaptive"}
        if request.reasoning == "minimal":
            self.warn(f"{self.profile.model} has no reasoning 'minimal', so it was sent as 'low'")
        if request.reasoning not in (None, "none"):
            output["effort"] = "low" if request.reasoning == "minimal" else request.reasoning
        body["output_config"] = output or None
        if request.tools:
            body["tools"] = [
                {"input_schema": function.pop("parameters"), **function} for function in request.functions()
            ]
        if choice := request.tool_choice:
            named = {"type": "tool", "name": request.wire_name(choice)}
            body["tool_choice"] = {"type": _TOOL_MODES[choice]} if choice in _TOOL_MODES else named
        return body

    def _schema(self, request: ChatRequest) -> Json:
        """A schema is Anthropic's only way to ask for JSON."""
        match request.format:
            case {"json_schema": {"schema": schema}} | {"type": "json_schema", "schema": schema}:
                pass
            case _ if request.output_schema and request.response_format in JSON_FORMATS:
                schema = request.output_schema
            case None | {"type": "text"}:
                schema = None
            case _:
                schema = None
                self.dropped("responseFormat", "Anthropic enforces JSON only with an outputSchema")
        if request.output_schema and schema is not request.output_schema:
            self.dropped("outputSchema", "it applies only where responseFormat is json_schema or not set")
        loosened: set[str] = set()
        sent = for_anthropic(schema, loosened)
        if loosened:
            self.warn(
                f"{self.profile.model} can't enforce these parts of outputSchema: {', '.join(sorted(loosened))}. "
                "To check them, put the schema in `expect`"
            )
        return sent

    def tokens(self, usage: dict[str, Json]) -> Tokens:
        # Here the cached tokens come on top of input_tokens.
        cached, written = usage.get("cache_read_input_tokens") or 0, usage.get("cache_creation_input_tokens") or 0
        read = (usage.get("input_tokens") or 0) + cached + written
        return Tokens(read, usage.get("output_tokens"), None, cached, written, usage.get("cost"))

    def read(self, reply: Json, sent: Body) -> ChatReply:
        blocks, stop = reply["content"], reply.get("stop_reason")
        return ChatReply(
            text_of(blocks),
            _FINISH_REASONS.get(stop, stop),
            self.tokens(reply.get("usage") or {}),
            allowed=sent["max_tokens"],
            model=reply.get("model"),
            thinking="\n".join(
                filter(None, (block["thinking"] for block in blocks if block.get("type") == "thinking"))
            ),
            tool_calls=[
                function_call(block.get("id"), block["name"], block.get("input"))
                for block in blocks
                if block.get("type") == "tool_use"
            ],
            provider_data={"api": _API, "blocks": blocks},
        )


def _turns(messages: list[Message], request: ChatRequest) -> list[dict[str, Json]]:
    turns: list[dict[str, Json]] = []
    previous_role = ""
    for message in messages:
        if message.role == "tool":
            # The results of parallel calls must all be in one user turn.
            if previous_role != "tool":
                turns.append({"role": "user", "content": []})
            result = {
                "type": "tool_result",
                "tool_use_id": _call_id(message.tool_call_id),
                "content": _content(message),
            }
            turns[-1]["content"].append(result | ({"is_error": True} if message.is_error else {}))
        elif message.role != "assistant":
            turns.append({"role": message.role, "content": _content(message)})
        elif content := _assistant_content(message, request):  # an empty turn would be refused
            turns.append({"role": "assistant", "content": content})
        previous_role = message.role
    return turns


def _assistant_content(message: Message, request: ChatRequest) -> Json:
    blocks = provider_data(message.other, _API).get("blocks")
    if blocks is None:
        if not message.tool_calls:
            return _content(message)
        blocks = [{"type": "text", "text": message.text}, *({"type": "tool_use"} for _ in message.tool_calls)]
    calls, content = iter(message.tool_calls), []
    # Thinking blocks go back unchanged and in order, even those without text.
    for block in blocks:
        if block.get("type") == "tool_use" and (call := next(calls, None)):
            name = request.wire_name(call.name)
            block = block | {"id": _call_id(call.id), "name": name, "input": replayed_arguments(call)}
        if block.get("type") != "text" or block["text"].strip():
            content.append(block)
    return content


def _call_id(call_id: str) -> str:
    """A conversation from another server may have characters in its ids that this one refuses."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call_id)


def _content(message: Message) -> Json:
    return [_block(block) for block in message.content] if isinstance(message.content, list) else message.text


def _block(block: Json) -> Json:
    """An image in OpenAI's shape is translated. Any other block is passed on as it is."""
    match block:
        case {"type": "image_url", "image_url": {"url": str(url)}}:
            if inline := _DATA_URL.fullmatch(url):
                return {"type": "image", "source": {"type": "base64", "media_type": inline[1], "data": inline[2]}}
            return {"type": "image", "source": {"type": "url", "url": url}}
    return block
