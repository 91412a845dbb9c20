"""OpenAI's two stream protocols and Anthropic's. Each reader rebuilds the reply that comes without streaming."""

from abc import abstractmethod
from collections import defaultdict
from dataclasses import dataclass, field

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, object_or_empty, text_or_none
from punica_evals_tui.gateway.streams.events import (
    DONE,
    StreamFault,
    StreamReader,
    cut,
    event_object,
    finish_reason_of,
    unknown_event,
)


class VendorStream(StreamReader):
    """A protocol that model servers speak, and that an app may pass on."""

    def __init__(self, *, as_whole: bool = False) -> None:
        """With `as_whole`, the reply is the vendor's own body, in place of `{text, ...}`."""
        super().__init__()
        self._as_whole = as_whole
        # The last data of each named event that an app added to the protocol's own.
        self.other_events: JsonObject = {}

    @abstractmethod
    def whole(self) -> JsonObject:
        """The body that the server sends when it doesn't stream."""

    @abstractmethod
    def _as_answer(self) -> JsonObject: ...

    def reply(self) -> JsonObject:
        return self.whole() if self._as_whole else self._as_answer()

    def _answer(self, text: str, messages: list[Json], finish_reason: Json, whole: JsonObject) -> JsonObject:
        reply: JsonObject = {"text": text, "messages": messages, "finishReason": finish_reason_of(finish_reason)}
        reply |= {key: whole[key] for key in ("model", "usage") if whole.get(key)}
        return self.other_events | reply


@dataclass
class _Pieces:
    """An object that arrives in pieces: some keys are set whole, and others are text that grows."""

    fixed: JsonObject = field(default_factory=dict)
    texts: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def joined(self) -> JsonObject:
        return self.fixed | {key: "".join(pieces) for key, pieces in self.texts.items()}


def _joined_texts(parts: list[Json], kind: str, key: str = "text") -> str:
    objects = map(object_or_empty, parts)
    return "".join(text_or_none(part.get(key)) or "" for part in objects if part.get("type") == kind)


class ChatStream(VendorStream):
    """OpenAI's chat completions."""

    def __init__(self, *, as_whole: bool = False) -> None:
        super().__init__(as_whole=as_whole)
        self._envelope: JsonObject = {}
        self._choice: JsonObject = {}
        self._message = _Pieces({"role": "assistant", "content": None})
        self._calls: list[_Pieces] = []
        self._call_at: dict[int, _Pieces] = {}
        self._is_done = False

    def take(self, name: str, data: str) -> None:
        if data.strip() == DONE:
            self._is_done = True
            return
        if name not in ("", "error") and '"choices"' not in data:
            self.other_events[name] = jsontext.json_or_text(data)
            return
        chunk = event_object("openai", name, data)
        if "choices" not in chunk and "usage" not in chunk:
            raise unknown_event("openai", data)
        for key in ("model", "usage"):
            if chunk.get(key):
                self._envelope[key] = chunk[key]
        for choice in map(object_or_empty, list_or_empty(chunk.get("choices"))):
            if not choice.get("index"):
                self._take_choice(choice)

    def _take_choice(self, choice: JsonObject) -> None:
        if "message" in choice and "delta" not in choice:
            raise StreamFault("the reply is a whole chat completion, and no stream; remove `stream`")
        for key, value in object_or_empty(choice.get("delta")).items():
            if value is not None and key != "role":
                self._take_delta(key, value)
        for key in ("finish_reason", "native_finish_reason", "error"):
            if choice.get(key):
                self._choice[key] = choice[key]

    def _take_delta(self, key: str, value: Json) -> None:
        if isinstance(value, str):
            self._message.texts[key].append(value)
            if value and key in ("content", "refusal"):
                self.has_output = True
                self._choice.pop("finish_reason", None)  # an agent's next step needs an end of its own
        elif key == "tool_calls" and isinstance(value, list):
            for piece in value:
                self._take_call(object_or_empty(piece))
        elif key in ("content", "tool_calls", "function_call"):
            raise unknown_event("openai", {key: value})
        elif isinstance(value, list):
            self._message.fixed[key] = [*list_or_empty(self._message.fixed.get(key)), *value]
        else:
            self._message.fixed[key] = value

    def _take_call(self, piece: JsonObject) -> None:
        self.has_output = True
        index = piece.get("index")
        position = index if isinstance(index, int) else 0
        call, call_id = self._call_at.get(position), piece.get("id")
        # Gemini gives no index, so a new id also starts a new call.
        if call is None or (call_id and call.fixed.get("id") not in (None, call_id)):
            call = self._call_at[position] = _Pieces()
            self._calls.append(call)
        call.fixed |= {key: piece[key] for key in ("id", "extra_content") if piece.get(key)}
        if piece.get("type") not in (None, "", "function"):
            raise unknown_event("openai", piece)
        function = object_or_empty(piece.get("function"))
        # Some servers repeat the whole name in each piece.
        if isinstance(name := function.get("name"), str) and call.texts["name"] != [name] and name:
            call.texts["name"].append(name)
        if (arguments := function.get("arguments")) is not None:
            call.texts["arguments"].append(jsontext.as_text(arguments))

    def _whole_message(self) -> JsonObject:
        message = self._message.joined()
        calls: list[Json] = []
        for call in self._calls:
            function: JsonObject = {key: "".join(call.texts[key]) for key in ("name", "arguments")}
            calls.append(call.fixed | {"type": "function", "function": function})
        return message | {"tool_calls": calls} if calls else message

    def whole(self) -> JsonObject:
        if not self._is_done:
            raise cut(f"before its {DONE}")
        if not self._choice.get("finish_reason") and not self._choice.get("error"):
            raise cut("before its finish_reason")
        return self._envelope | {"choices": [self._choice | {"message": self._whole_message()}]}

    def _as_answer(self) -> JsonObject:
        whole, message = self.whole(), self._whole_message()
        text = text_or_none(message["content"]) or text_or_none(message.get("refusal")) or ""
        reason = "error" if self._choice.get("error") else self._choice["finish_reason"]
        said: JsonObject = {"role": "assistant", "content": text, "tool_calls": message.get("tool_calls")}
        return self._answer(text, [said] if self._calls else [], reason, whole)


def _added_up(usages: list[JsonObject]) -> JsonObject:
    """The usage of several replies, as when an agent passes on the stream of each of its steps."""
    total: JsonObject = {}
    for usage in usages:
        for key, value in usage.items():
            before = total.get(key)
            total[key] = before + value if jsontext.is_number(before) and jsontext.is_number(value) else value
    return total


class ResponsesStream(VendorStream):
    """OpenAI's Responses API. Its last event holds the whole response."""

    _OUTPUT_EVENTS = ("response.output_text.delta", "response.refusal.delta", "response.function_call_arguments.delta")

    def __init__(self, *, as_whole: bool = False) -> None:
        super().__init__(as_whole=as_whole)
        self._responses: list[JsonObject] = []
        self._done_items: list[Json] = []
        self._is_open = True

    def take(self, name: str, data: str) -> None:
        if data.strip() == DONE:
            return
        if name not in ("", "error") and not name.startswith("response."):
            self.other_events[name] = jsontext.json_or_text(data)
            return
        event = event_object("responses", name, data)
        kind = text_or_none(event.get("type")) or name
        if kind == "keepalive":
            return
        if not kind.startswith("response."):
            raise unknown_event("responses", data)
        self._is_open = kind not in ("response.completed", "response.incomplete", "response.failed")
        if kind in self._OUTPUT_EVENTS:
            self.has_output = self.has_output or bool(event.get("delta"))
        elif kind == "response.output_item.done":
            self._done_items.append(event.get("item"))
        elif not self._is_open:
            response = event_object("responses", "", jsontext.dumps(event.get("response")))
            # Some servers leave the items out of the last event, having sent each before.
            ended: JsonObject = {"status": kind.removeprefix("response.")}
            self._responses.append(ended | response | {"output": response.get("output") or self._done_items})
            self._done_items = []

    def whole(self) -> JsonObject:
        if self._is_open:
            raise cut("before its response.completed")
        items = [item for response in self._responses for item in list_or_empty(response["output"])]
        usage = _added_up([object_or_empty(response.get("usage")) for response in self._responses])
        last = next((one for one in self._responses if one["status"] != "completed"), self._responses[-1])
        return last | {"output": items, "usage": usage}

    def _as_answer(self) -> JsonObject:
        whole = self.whole()
        items = [object_or_empty(item) for item in list_or_empty(whole["output"])]
        parts = [part for item in items if item.get("type") == "message" for part in list_or_empty(item.get("content"))]
        text = _joined_texts(parts, "output_text") or _joined_texts(parts, "refusal", "refusal")
        reason = object_or_empty(whole.get("incomplete_details")).get("reason") or whole["status"]
        only_text = all(item.get("type") in ("message", "reasoning") for item in items)
        return self._answer(text, [] if only_text else [*items], reason, whole)


class AnthropicStream(VendorStream):
    """Anthropic's Messages API."""

    # Each kind of delta that holds text, with its key.
    _TEXT_DELTAS = (
        ("text_delta", "text"),
        ("thinking_delta", "thinking"),
        ("signature_delta", "signature"),
        ("input_json_delta", "partial_json"),
    )

    def __init__(self, *, as_whole: bool = False) -> None:
        super().__init__(as_whole=as_whole)
        self._envelope: JsonObject = {}
        self._usages: list[JsonObject] = []
        self._blocks: list[_Pieces] = []
        self._block_at: dict[str, _Pieces] = {}
        self._is_open = True

    def take(self, name: str, data: str) -> None:
        if data.strip() == DONE:
            return
        if name not in ("", "error", "ping") and not name.startswith(("message_", "content_block_")):
            self.other_events[name] = jsontext.json_or_text(data)
            return
        event = event_object("anthropic", name, data)
        kind = event.get("type") or name
        if kind == "message_start":
            self._start_message(object_or_empty(event.get("message")))
        elif kind == "content_block_start":
            self._start_block(event)
        elif kind == "content_block_delta":
            self._take_delta(event)
        elif kind == "message_delta" and self._usages:
            self._envelope |= object_or_empty(event.get("delta"))
            # These counts are totals so far.
            counts = object_or_empty(event.get("usage"))
            self._usages[-1] |= {key: count for key, count in counts.items() if count is not None}
        elif kind == "message_stop":
            self._is_open = False
        elif kind not in ("ping", "content_block_stop"):
            raise unknown_event("anthropic", data)

    def _start_message(self, message: JsonObject) -> None:
        if self._usages and self._is_open:
            raise cut("before a message_stop")
        self._is_open, self._block_at = True, {}
        self._envelope = message
        self._usages.append(object_or_empty(message.get("usage")))

    def _start_block(self, event: JsonObject) -> None:
        block = _Pieces(object_or_empty(event.get("content_block")))
        for key in ("text", "thinking"):
            if first_piece := text_or_none(block.fixed.get(key)):
                block.texts[key].append(first_piece)
        self._blocks.append(block)
        self._block_at[str(event.get("index"))] = block
        if "input" in block.fixed or block.fixed.get("text"):
            self.has_output = True

    def _take_delta(self, event: JsonObject) -> None:
        block, delta = self._block_at.get(str(event.get("index"))), object_or_empty(event.get("delta"))
        if block is None:
            raise unknown_event("anthropic", event)
        for kind, key in self._TEXT_DELTAS:
            if delta.get("type") == kind and isinstance(piece := delta.get(key), str):
                block.texts[key].append(piece)
                if piece and key == "text":
                    self.has_output = True
                return
        if delta.get("type") != "citations_delta":
            raise unknown_event("anthropic", event)
        block.fixed["citations"] = [*list_or_empty(block.fixed.get("citations")), delta.get("citation")]

    def whole(self) -> JsonObject:
        if self._is_open or not self._usages:
            raise cut("before its message_stop")
        content: list[Json] = []
        for pieces in self._blocks:
            block = pieces.joined()
            if arguments := text_or_none(block.pop("partial_json", None)):
                block["input"] = jsontext.json_or_text(arguments)
            content.append(block)
        return self._envelope | {"content": content, "usage": _added_up(self._usages)}

    def _as_answer(self) -> JsonObject:
        whole = self.whole()
        blocks = list_or_empty(whole["content"])
        only_text = all(object_or_empty(one).get("type") in ("text", "thinking", "redacted_thinking") for one in blocks)
        messages: list[Json] = [] if only_text else [{"role": "assistant", "content": blocks}]
        return self._answer(_joined_texts(blocks, "text"), messages, whole.get("stop_reason"), whole)
