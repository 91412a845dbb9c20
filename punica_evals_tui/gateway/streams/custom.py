"""An app's own stream, as `stream: {text, event, end}` describes it."""

from contextlib import suppress

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.errors import clip, some
from punica_evals_tui.datatypes.json_values import Json, JsonObject, object_or_empty, text_or_none
from punica_evals_tui.gateway.streams.events import DONE, StreamFault, StreamReader, carried_error, cut

WHOLE_DATA = "."


class CustomStream(StreamReader):
    """Server-sent events or JSON lines. An event with no name of its own goes by its data's `event` or `type`."""

    def __init__(self, text: str, event: str | None = None, end: str | None = None) -> None:
        super().__init__()
        self._text_path, self._text_event, self._end = text, event, end
        self._pieces: list[str] = []
        self._others: JsonObject = {}
        # The first event that held no text, to show where no event holds any.
        self._example: str | None = None
        self._has_ended = False
        # Ollama and its like say `done: false` on every line but the last.
        self._promises_more = False

    def take(self, name: str, data: str) -> None:
        value = self._parsed(data)
        fields = object_or_empty(value)
        name = name or text_or_none(fields.get("event")) or text_or_none(fields.get("type")) or ""
        if name == "error" or fields.get("error"):
            raise carried_error(fields.get("error") or value)
        if "done" in fields:
            self._promises_more = fields["done"] is False
        if self._end is not None and (self._end in (name, data.strip()) or value == self._end):
            self._has_ended = True
            if name and data:
                self._others[name] = value
            return
        if data.strip() == DONE:
            return
        piece = self._piece(name, data, value)
        if piece is not None:
            self._pieces.append(piece)
            self.has_output = self.has_output or bool(piece)
            self._has_ended = False
        else:
            self._example = self._example or f"{name} {data}".strip()
            if name:
                self._others[name] = value
        # As in Ollama's `done: true`, a key may close the stream. That line's other keys, such as counts, are kept.
        if self._end is not None and fields.get(self._end) is True:
            self._has_ended = True
            self._others[self._end] = value

    def _parsed(self, data: str) -> Json:
        try:
            return jsontext.loads(data)
        except ValueError:
            if self.is_sse:
                return data
            raise StreamFault(f"the reply is neither server-sent events nor JSON lines: {clip(data)}") from None

    def _piece(self, name: str, data: str, value: Json) -> str | None:
        """The text that this event holds, if it holds any."""
        if self._text_event is not None and (name or "message") != self._text_event:
            return None
        if self._text_path == WHOLE_DATA:
            return None if name and self._text_event is None else data
        if not isinstance(value, dict | list):
            if not name and data.strip():
                raise StreamFault(f"an event is not JSON, so it has no '{self._text_path}': {clip(data)}")
            return None
        found = None
        with suppress(LookupError):
            found = jsontext.pick(value, self._text_path)
        if isinstance(found, dict | list):
            if name and self._text_event is None:
                return None
            raise StreamFault(f"'{self._text_path}' of an event is not text: {clip(jsontext.as_text(found))}")
        return None if found is None else jsontext.as_text(found)

    def reply(self) -> JsonObject:
        if self._end is not None and not self._has_ended:
            raise cut(f"before its '{self._end}'")
        if self._promises_more:
            raise cut("before a line with `done: true`")
        if not self._pieces and self._example:
            raise StreamFault(f"no event holds text where `stream` says; the first is: {clip(self._example)}")
        pieces = _as_meant(self._pieces) if self._text_path == WHOLE_DATA else self._pieces
        return self._others | {"text": "".join(pieces)}


def _as_meant(pieces: list[str]) -> list[str]:
    """Whole data is the text itself, unless every piece is a JSON string. Objects are frames, and never the text."""
    values = [jsontext.json_or_text(piece) for piece in pieces]
    if values and all(isinstance(value, dict) for value in values):
        keys = some(object_or_empty(values[0]))
        raise StreamFault(f"each event is an object with the keys {keys}; in `stream`, set `text` to one of them")
    if all(piece.startswith('"') and value != piece for piece, value in zip(pieces, values, strict=True)):
        return [jsontext.as_text(value) for value in values]
    return pieces
