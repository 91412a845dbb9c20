"""The Vercel AI SDK's two stream protocols: server-sent events from version 5 on, and coded lines before it."""

from dataclasses import dataclass, field

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.json_values import Json, JsonObject, object_or_empty, text_or_none
from punica_evals_tui.gateway.streams.events import (
    DONE,
    StreamFault,
    StreamReader,
    carried_error,
    cut,
    event_object,
    finish_reason_of,
    unknown_event,
)

# These change neither the text nor the tool calls.
_SILENT_TYPES = frozenset(
    {"start", "finish-step", "text-start", "text-end", "reasoning-start", "reasoning-delta", "reasoning-end"}
    | {"reasoning-file", "tool-input-delta", "tool-approval-request", "tool-approval-response", "file", "custom"}
)
_SILENT_CODES = ("c", "e", "g", "i", "j", "k")
# Version 4's codes for what an app sends beside the text, and the key of the reply that each goes under.
_LISTED_CODES = {"2": "data", "8": "annotations", "h": "sources"}


@dataclass
class _Step:
    """What one call of the app's model said, and what its tools answered."""

    text: list[str] = field(default_factory=list)
    # Both are by the call's id.
    calls: dict[str, Json] = field(default_factory=dict)
    results: dict[str, Json] = field(default_factory=dict)

    def messages(self) -> list[Json]:
        said: JsonObject = {"role": "assistant", "content": "".join(self.text)}
        if self.calls:
            said["tool_calls"] = list(self.calls.values())
        return [said, *self.results.values()] if self.text or self.calls else []


class VercelStream(StreamReader):
    """Either form. The text is all that a person would see, over every step."""

    def __init__(self) -> None:
        super().__init__()
        self._steps = [_Step()]
        self._others: JsonObject = {}
        self._finish_reason: Json = None
        self._has_ended = False

    def take(self, name: str, data: str) -> None:
        if not self.is_sse:
            self._take_coded_line(data)
        elif data.strip() == DONE:
            self._has_ended = True
        else:
            self._take_event(event_object("vercel", name, data))

    def _take_event(self, event: JsonObject) -> None:
        kind = text_or_none(event.get("type")) or ""
        if kind == "text-delta":
            self._add_text(event.get("delta"))
        elif kind == "start-step":
            self._steps.append(_Step())
        elif kind == "reset-step":
            self._steps[-1] = _Step()
        elif kind in ("tool-input-start", "tool-input-available", "tool-input-error"):
            self._add_call(event, event.get("input"))
        elif kind == "tool-output-available":
            self._add_result(event, event.get("output"), is_error=False)
        elif kind in ("tool-output-error", "tool-output-denied"):
            self._add_result(event, event.get("errorText", "denied"), is_error=True)
        elif kind in ("source-url", "source-document"):
            self._list_under("sources", [event])
        elif kind.startswith("data-"):
            self._others[kind] = event.get("data")
        elif kind == "abort":
            raise StreamFault("the app aborted its stream")
        elif kind not in _SILENT_TYPES and kind not in ("finish", "message-metadata"):
            raise unknown_event("vercel", event)
        self._finish_reason = event.get("finishReason", self._finish_reason)
        if metadata := object_or_empty(event.get("messageMetadata")):
            self._others["metadata"] = object_or_empty(self._others.get("metadata")) | metadata

    def _take_coded_line(self, line: str) -> None:
        code, _, text = line.partition(":")
        try:
            value = jsontext.loads(text)
        except ValueError:
            raise unknown_event("vercel", line) from None
        fields = object_or_empty(value)
        if code == "0":
            self._add_text(value)
        elif code == "f":
            self._steps.append(_Step())
        elif code in ("b", "9"):
            self._add_call(fields, fields.get("args"))
        elif code == "a":
            self._add_result(fields, fields.get("result"), is_error=False)
        elif code == "3":
            raise carried_error(value)
        elif code == "d":
            self._has_ended, self._finish_reason = True, fields.get("finishReason")
            usage = object_or_empty(fields.get("usage"))
            if jsontext.is_number(usage.get("promptTokens")) and jsontext.is_number(usage.get("completionTokens")):
                self._others["usage"] = {
                    "inputTokens": usage["promptTokens"],
                    "outputTokens": usage["completionTokens"],
                }
        elif code in _LISTED_CODES:
            self._list_under(_LISTED_CODES[code], value if isinstance(value, list) else [value])
        elif code not in _SILENT_CODES:
            raise unknown_event("vercel", line)

    def _add_text(self, piece: Json) -> None:
        if not isinstance(piece, str):
            raise unknown_event("vercel", piece)
        self._steps[-1].text.append(piece)
        self.has_output = self.has_output or bool(piece)

    def _add_call(self, event: JsonObject, arguments: Json) -> None:
        """A call counts from its start, and gets its arguments from a later event."""
        self.has_output = True
        call_id = str(event.get("toolCallId"))
        function: JsonObject = {
            "name": event.get("toolName"),
            "arguments": jsontext.as_text({} if arguments is None else arguments),
        }
        self._steps[-1].calls[call_id] = {"id": call_id, "type": "function", "function": function}

    def _add_result(self, event: JsonObject, result: Json, *, is_error: bool) -> None:
        call_id = str(event.get("toolCallId"))
        message: JsonObject = {"role": "tool", "tool_call_id": call_id, "content": jsontext.as_text(result)}
        for step in reversed(self._steps):
            if call_id in step.calls:
                step.results[call_id] = message | {"isError": True} if is_error else message
                return

    def _list_under(self, key: str, items: list[Json]) -> None:
        listed = self._others.setdefault(key, [])
        if isinstance(listed, list):
            listed.extend(items)

    def reply(self) -> JsonObject:
        if not self._has_ended:
            raise cut(f"before its {DONE}" if self.is_sse else "before its finish line, `d:`")
        # The SDK says these two where the model's server gave no reason that it knows.
        reason = None if self._finish_reason in ("unknown", "other") else self._finish_reason
        text = "".join(piece for step in self._steps for piece in step.text)
        has_calls = any(step.calls for step in self._steps)
        messages = [message for step in self._steps for message in step.messages()] if has_calls else []
        return self._others | {"text": text, "messages": messages, "finishReason": finish_reason_of(reason)}
