"""Anthropic's Messages API."""

import re
from itertools import takewhile

from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, object_or_empty, text_or_none
from punica_evals_tui.datatypes.message_reader import read_answer
from punica_evals_tui.datatypes.messages import SYSTEM_ROLES, Attachment, Message
from punica_evals_tui.gateway.streams.vendors import AnthropicStream
from punica_evals_tui.llm.providers.fallbacks import TEMPERATURE, TOOL_CHOICE, UNSUPPORTED, Fallback, without
from punica_evals_tui.llm.providers.hosted import HostedModel
from punica_evals_tui.llm.providers.request import (
    JSON_FORMATS,
    Incoming,
    Outgoing,
    Tokens,
    amount,
    inline_data,
    replayed_arguments,
)
from punica_evals_tui.llm.providers.schemas import for_anthropic

_API = "anthropic"
# Later versions refuse any temperature, and changing that is half of what people measure.
_VERSION = "2023-06-01"
_DEFAULT_MAX_TOKENS = 4096
_LEAST_THINKING_BUDGET = 1024
_FINISH_REASONS = {"end_turn": "stop", "stop_sequence": "stop", "tool_use": "tool_calls"}
_TOOL_MODES = {"auto": "auto", "required": "any", "none": "none"}


def _thinking_on_a_budget(body: JsonObject) -> JsonObject:
    """Models up to 4.5 think only on a budget, which must leave room for the answer."""
    most = int(amount(body["max_tokens"]) or 0)
    budget = max(most // 2, _LEAST_THINKING_BUDGET)
    if body.get("thinking") != {"type": "adaptive"} or budget >= most:
        return body
    return body | {"thinking": {"type": "enabled", "budget_tokens": budget}}


def _thinking_between_tools(body: JsonObject) -> JsonObject:
    """This is how Sonnet 5.5 is told not to think before it answers."""
    return body | {"thinking": {"type": "between_tools"}} if body.get("thinking") == {"type": "disabled"} else body


def _system_messages_first(body: JsonObject) -> JsonObject:
    """Older models have no system role among the messages."""
    turns = [object_or_empty(turn) for turn in list_or_empty(body["messages"])]
    later = [block for turn in turns if turn.get("role") == "system" for block in _as_blocks(turn["content"])]
    if not later:
        return body
    system = _as_blocks(body.get("system")) + later
    return body | {"system": system, "messages": [turn for turn in turns if turn.get("role") != "system"]}


class Messages(HostedModel):
    """`provider: anthropic`."""

    api = _API
    path = "/messages"
    stream_reader = AnthropicStream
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
            "a system message after the first turn",
            "role",
            _system_messages_first,
            "moved to the system prompt",
            "system|'user' or 'assistant'",
            about_content=True,
        ),
        Fallback("disabled thinking", "", _thinking_between_tools, complaint="between_tools", keeps_meaning=True),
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

    def body(self, request: Outgoing) -> JsonObject:
        self.drop_other_keys(request, "cache_control")
        opening = list(takewhile(lambda message: message.role in SYSTEM_ROLES, request.messages))
        body: JsonObject = {
            "model": self.profile.model,
            "max_tokens": request.max_tokens or _DEFAULT_MAX_TOKENS,
            "system": _system(opening, request),
            "messages": _turns(request.messages[len(opening) :], request),
            "temperature": request.temperature,
        }
        output: JsonObject = {}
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
            named: JsonObject = {"type": "tool", "name": request.wire_name(choice)}
            body["tool_choice"] = {"type": _TOOL_MODES[choice]} if choice in _TOOL_MODES else named
        return body

    def _schema(self, request: Outgoing) -> Json:
        """A schema is Anthropic's only way to ask for JSON."""
        schema: Json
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

    def tokens(self, usage: JsonObject) -> Tokens:
        # Here the cached tokens come on top of input_tokens.
        cached = amount(usage.get("cache_read_input_tokens")) or 0
        written = amount(usage.get("cache_creation_input_tokens")) or 0
        read = (amount(usage.get("input_tokens")) or 0) + cached + written
        return Tokens(read, amount(usage.get("output_tokens")), None, cached, written, amount(usage.get("cost")))

    def read(self, reply: JsonObject, sent: JsonObject) -> Incoming | None:
        blocks, stop = reply.get("content"), text_or_none(reply.get("stop_reason"))
        if not isinstance(blocks, list):
            return None
        is_only_text = all(object_or_empty(block).get("type") == "text" for block in blocks)
        return Incoming(
            read_answer([{"role": "assistant", "content": blocks}]),
            _FINISH_REASONS.get(stop or "", stop),
            self.tokens(object_or_empty(reply.get("usage"))),
            allowed=amount(sent.get("max_tokens")),
            model=text_or_none(reply.get("model")),
            to_send_back={} if is_only_text else {"blocks": blocks},
        )


def _system(messages: list[Message], request: Outgoing) -> Json:
    """One text, unless a message has blocks, which may carry `cache_control`."""
    contents = [_content(message, request) for message in messages]
    if any(isinstance(content, list) for content in contents):
        return [block for content in contents for block in _as_blocks(content)]
    return "\n\n".join(message.text for message in messages) or None


def _turns(messages: tuple[Message, ...], request: Outgoing) -> list[Json]:
    turns: list[Json] = []
    # The results of parallel calls must all be in one user turn.
    open_results: list[Json] = []
    for message in messages:
        if message.role == "tool":
            if not open_results:
                turns.append({"role": "user", "content": open_results})
            open_results.append(_result(message, request))
            continue
        open_results = []
        if message.role != "assistant":
            role = "system" if message.role in SYSTEM_ROLES else message.role
            turns.append({"role": role, "content": _content(message, request)})
        elif content := _assistant_content(message, request):  # an empty turn would be refused
            turns.append({"role": "assistant", "content": content})
    return turns


def _result(message: Message, request: Outgoing) -> JsonObject:
    content = _content(message, request)
    result: JsonObject = {"type": "tool_result", "tool_use_id": _call_id(message.tool_call_id), "content": content}
    return result | {"is_error": True} if message.is_error else result


def _assistant_content(message: Message, request: Outgoing) -> Json:
    blocks = list_or_empty(message.provider_data(_API).get("blocks"))
    if not blocks:
        if not message.tool_calls:
            return _content(message, request)
        blocks = _as_blocks(_content(message, request))
        blocks += [{"type": "tool_use"} for _ in message.tool_calls]
    calls = iter(message.tool_calls)
    content: list[Json] = []
    # Thinking blocks go back unchanged and in order, even those without text.
    for block in map(object_or_empty, blocks):
        if block.get("type") == "tool_use" and (call := next(calls, None)):
            name = request.wire_name(call.name)
            block = block | {"id": _call_id(call.id), "name": name, "input": replayed_arguments(call)}
        if block.get("type") != "text" or str(block.get("text", "")).strip():
            content.append(block)
    return content


def _call_id(call_id: str) -> str:
    """A conversation from another server may have characters in its ids that this one refuses."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call_id)


def _as_blocks(content: Json) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return list_or_empty(content)


def _content(message: Message, request: Outgoing) -> Json:
    content, cache_control = message.content, message.other.get("cache_control")
    if isinstance(content, list):
        blocks = [_block(block, request) for block in content]
    elif message.attachments:
        blocks = [_block(content, request)]
    elif cache_control:
        blocks = _as_blocks(message.text)
    else:
        return message.text
    if cache_control and blocks:
        # Proxies take it on the message. Anthropic takes it on the last block.
        blocks[-1] = object_or_empty(blocks[-1]) | {"cache_control": cache_control}
    return blocks


def _block(block: Json, request: Outgoing) -> Json:
    """A file, or one in OpenAI's shape, is translated. Any other block is passed on as it is."""
    if attachment := Attachment.from_json(block):
        return _inline_block(attachment.media_type, request.base64_of(attachment))
    match block:
        case {"type": "image_url", "image_url": {"url": str(url)}} | {"type": "file", "file": {"file_data": str(url)}}:
            if inline := inline_data(url):
                return _inline_block(*inline)
            return {"type": "image", "source": {"type": "url", "url": url}}
    return block


def _inline_block(media_type: str, data: str) -> JsonObject:
    kind = "image" if media_type.startswith("image/") else "document"
    return {"type": kind, "source": {"type": "base64", "media_type": media_type, "data": data}}
