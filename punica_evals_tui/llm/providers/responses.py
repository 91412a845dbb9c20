"""OpenAI's Responses API. The server stores nothing, so each request carries the whole conversation."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from punica_evals_tui.datatypes.chat import TOOL_MODES
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, object_or_empty, text_or_none
from punica_evals_tui.datatypes.message_reader import read_answer
from punica_evals_tui.datatypes.messages import Attachment, Message, Opaque
from punica_evals_tui.gateway.streams.vendors import ResponsesStream
from punica_evals_tui.llm.providers.fallbacks import TEMPERATURE, TOOL_CHOICE, Fallback, ask_for_json, without
from punica_evals_tui.llm.providers.hosted import HostedModel
from punica_evals_tui.llm.providers.openai import response_format, tokens_of
from punica_evals_tui.llm.providers.request import Incoming, Outgoing, Tokens, amount, replayed_text

_AZURE_DEPLOYMENT = re.compile(r"(?<=/openai)/deployments/[^/]+$")


def _not_strict(body: JsonObject) -> JsonObject:
    text = object_or_empty(body.get("text"))
    chosen = object_or_empty(text.get("format"))
    return body | {"text": text | {"format": chosen | {"strict": False}}} if chosen.get("strict") else body


class Responses(HostedModel):
    """`provider: openai` with `api: responses`."""

    api = "responses"
    path = "/responses"
    stream_reader = ResponsesStream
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

    def full_path(self, prefix: str) -> str:
        # On Azure this API is not under a deployment: `model` names the deployment.
        return _AZURE_DEPLOYMENT.sub("", prefix) + self.path

    def body(self, request: Outgoing) -> JsonObject:
        self.drop_other_keys(request, "phase")
        body: JsonObject = {
            "model": self.profile.model,
            "input": [item for message in request.messages for item in self._items(message, request)],
            "store": False,
            "temperature": request.temperature,
            "max_output_tokens": request.max_tokens,
            "reasoning": {"effort": request.reasoning} if request.reasoning else None,
        }
        if chosen := response_format(self, request):
            # Here the schema's keys sit beside the type. Left unsaid, `strict` would be true.
            schema = object_or_empty(chosen.get("json_schema"))
            body["text"] = {"format": {"type": "json_schema", "strict": False, **schema} if schema else chosen}
        if request.tools:
            # A strict tool would have all its optional arguments required.
            body["tools"] = [{"type": "function", **function, "strict": False} for function in request.functions()]
        if choice := request.tool_choice:
            named: JsonObject = {"type": "function", "name": request.wire_name(choice)}
            body["tool_choice"] = choice if choice in TOOL_MODES else named
        return body

    def _items(self, message: Message, request: Outgoing) -> Iterator[JsonObject]:
        if message.role == "tool":
            yield {
                "type": "function_call_output",
                "call_id": message.tool_call_id,
                "output": _content(message, request),
            }
            return
        items = [object_or_empty(item) for item in list_or_empty(message.provider_data(self.api).get("items"))]
        if not items:
            items = [{"type": "function_call"} for _ in message.tool_calls]
            if message.content or not items:
                # llama.cpp needs the type, which OpenAI would infer.
                said: JsonObject = {"type": "message", "role": message.role, "content": _content(message, request)}
                yield said | {"phase": message.other["phase"]} if message.other.get("phase") else said
        calls = iter(message.tool_calls)
        for item in items:
            # The server's own items go back untouched, but for an id that we filled in and arguments that it refuses.
            if item.get("type") == "function_call" and (call := next(calls, None)):
                name, arguments = request.wire_name(call.name), replayed_text(call)
                item = item | {"call_id": call.id, "name": name, "arguments": arguments}
            yield item

    def tokens(self, usage: JsonObject) -> Tokens:
        return tokens_of(usage, "input_tokens", "output_tokens")

    def read(self, reply: JsonObject, sent: JsonObject) -> Incoming | None:
        items = reply.get("output")
        if not isinstance(items, list):
            return None
        message = read_answer(items)
        status = text_or_none(reply.get("status")) or "completed"
        if status != "completed":
            reason = text_or_none(object_or_empty(reply.get("incomplete_details")).get("reason")) or status
        else:
            reason = "tool_calls" if any(not call.by_server for call in message.tool_calls) else "stop"
        read_items = map(object_or_empty, items)
        is_only_text = all(item.get("type") == "message" and not item.get("phase") for item in read_items)
        return Incoming(
            message,
            reason,
            self.tokens(object_or_empty(reply.get("usage"))),
            allowed=amount(sent.get("max_output_tokens")),
            model=text_or_none(reply.get("model")),
            to_send_back={} if is_only_text else {"items": items},
        )


def _content(message: Message, request: Outgoing) -> Json:
    content = message.content
    has_media = any(isinstance(part, Attachment | Opaque) for part in message.parts)
    if not has_media and (message.role in ("assistant", "tool") or not isinstance(content, list)):
        return message.text
    return [_part(block, request) for block in (content if isinstance(content, list) else [content])]


def _part(block: Json, request: Outgoing) -> Json:
    """A block of a chat message, under this API's names. Any other block is passed on as it is."""
    if attachment := Attachment.from_json(block):
        url = request.data_url(attachment)
        if attachment.is_image:
            return {"type": "input_image", "image_url": url, "detail": "auto"}
        return {"type": "input_file", "filename": PurePosixPath(attachment.name).name, "file_data": url}
    match block:
        case {"type": "text", "text": text}:
            return {"type": "input_text", "text": text}
        case {"type": "image_url", "image_url": dict(image)}:
            return {"type": "input_image", "image_url": image.get("url"), "detail": image.get("detail", "auto")}
        case {"type": "file", "file": dict(file)}:
            return {"type": "input_file", **file}
    return block
