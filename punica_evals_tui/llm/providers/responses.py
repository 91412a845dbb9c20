"""OpenAI's Responses API. The server stores nothing, so each request carries the whole conversation."""

from collections.abc import Iterator

from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.datatypes.traces import Message
from punica_evals_tui.llm.providers.fallbacks import (
    TEMPERATURE,
    TOOL_CHOICE,
    Body,
    Fallback,
    ask_for_json,
    without,
)
from punica_evals_tui.llm.providers.hosted import HostedModel
from punica_evals_tui.llm.providers.openai import response_format, tokens_of
from punica_evals_tui.llm.providers.request import (
    TOOL_MODES,
    ChatReply,
    ChatRequest,
    Tokens,
    function_call,
    provider_data,
    replayed_text,
)

_API = "responses"


def _not_strict(body: Body) -> Body:
    chosen = body.get("text", {}).get("format", {})
    return body | {"text": body["text"] | {"format": chosen | {"strict": False}}} if chosen.get("strict") else body


class Responses(HostedModel):
    """`provider: openai` with `api: responses`."""

    path = "/responses"
    fallbacks = (
        TEMPERATURE,
        TOOL_CHOICE,
        Fallback("reasoning.effort", "reasoning", without("reasoning.effort"), depends_on=("reasoning",)),
        ask_for_json("input"),
        Fallback(
            "a strict outputSchema",
            "format|schema|strict",
            _not_strict,
            "sent without `strict`, and may not be enforced",
            "invalid schema|strict",
            ("format",),
        ),
        Fallback(
            "text.format",
            "text.format|json.(?:schema|object)",
            without("text.format"),
            "dropped: responseFormat and outputSchema are not enforced",
            depends_on=("format",),
        ),
    )

    def body(self, request: ChatRequest) -> Body:
        body: Body = {
            "model": self.profile.model,
            "input": [item for message in self.typed_messages(request) for item in _items(message, request)],
            "store": False,
            "temperature": request.temperature,
            "max_output_tokens": request.max_tokens,
            "reasoning": request.reasoning and {"effort": request.reasoning},
        }
        if chosen := response_format(self, request):
            # Here the schema's keys sit beside the type. Left unsaid, `strict` would be true.
            schema = chosen.get("json_schema")
            body["text"] = {"format": {"type": "json_schema", "strict": False} | schema if schema else chosen}
        if request.tools:
            # A strict tool would have all its optional arguments required.
            body["tools"] = [{"type": "function", **function, "strict": False} for function in request.functions()]
        if choice := request.tool_choice:
            named = {"type": "function", "name": request.wire_name(choice)}
            body["tool_choice"] = choice if choice in TOOL_MODES else named
        return body

    def tokens(self, usage: dict[str, Json]) -> Tokens:
        return tokens_of(usage, "input_tokens", "output_tokens")

    def read(self, reply: Json, sent: Body) -> ChatReply:
        items = reply["output"]
        messages = [item for item in items if item["type"] == "message"]
        # Commentary is what the model says while it works; it is the answer only where nothing else is.
        final = [item for item in messages if item.get("phase") != "commentary"] or messages
        parts = [part for item in final for part in item["content"]]
        text = "".join(part["text"] for part in parts if part["type"] == "output_text")
        refusal = "".join(part["refusal"] for part in parts if part["type"] == "refusal")
        thoughts = [item.get("summary") or item.get("content") or [] for item in items if item["type"] == "reasoning"]
        calls = [
            function_call(item.get("call_id"), item["name"], item.get("arguments"))
            for item in items
            if item["type"] == "function_call"
        ]
        if (status := reply.get("status") or "completed") != "completed":
            finish_reason = (reply.get("incomplete_details") or {}).get("reason") or status
        else:
            finish_reason = "refusal" if text and refusal else "tool_calls" if calls else "stop"
        return ChatReply(
            text or refusal,
            finish_reason,
            self.tokens(reply.get("usage") or {}),
            allowed=sent.get("max_output_tokens"),
            model=reply.get("model"),
            thinking="\n".join(part["text"] for thought in thoughts for part in thought),
            tool_calls=calls,
            provider_data={"api": _API, "items": items},
        )


def _items(message: Message, request: ChatRequest) -> Iterator[dict[str, Json]]:
    if message.role == "tool":
        yield {"type": "function_call_output", "call_id": message.tool_call_id, "output": message.text}
        return
    calls = iter(message.tool_calls)
    items = provider_data(message.other, _API).get("items")
    if items is None:
        items = [{"type": "function_call"} for _ in message.tool_calls]
        if message.content or not items:
            # llama.cpp needs the type, which OpenAI would infer.
            yield {"type": "message", "role": message.role, "content": _content(message)}
    for item in items:
        # The server's own items go back untouched, but for an id that we filled in and arguments that it would refuse.
        if item["type"] == "function_call" and (call := next(calls, None)):
            text = replayed_text(call, item.get("arguments"))
            item = item | {"call_id": call.id, "name": request.wire_name(call.name), "arguments": text}
        yield item


def _content(message: Message) -> Json:
    if message.role == "assistant" or not isinstance(message.content, list):
        return message.text
    return [_part(part) for part in message.content]


def _part(part: Json) -> Json:
    """A block of a chat message, under this API's names. Any other block is passed on as it is."""
    match part:
        case {"type": "text", "text": text}:
            return {"type": "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": url} as image}:
            return {"type": "input_image", "image_url": url, "detail": image.get("detail", "auto")}
        case {"type": "file", "file": dict(file)}:
            return {"type": "input_file", **file}
    return part
