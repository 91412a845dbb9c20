"""From a stream's bytes to its events: server-sent events, or one event on each line.

httpx's `iter_lines` also splits at U+2028, and httpx-sse loses the event after a byte order mark, so we split here.
"""

import codecs
import io
from abc import ABC, abstractmethod

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.errors import clip
from punica_evals_tui.datatypes.finish_reasons import Ending, ending_of
from punica_evals_tui.datatypes.json_values import Json, JsonObject

# The data with which several protocols close a stream.
DONE = "[DONE]"
_SSE_LINE_STARTS = ("data:", "event:", "id:", "retry:", ":")


class StreamFault(Exception):
    """The stream was cut, carried an error, or is not in the protocol that was named."""

    def __init__(self, message: str, error: Json = None) -> None:
        super().__init__(message)
        # The server's own error, where it sent one.
        self.error = error


class StreamReader(ABC):
    """Reads one reply. Call `feed` with each chunk of its body, and then `finish`. Both raise StreamFault."""

    def __init__(self) -> None:
        # True from the first piece of text or of a tool call. The caller times the first token by it.
        self.has_output = False
        # None until the first line tells.
        self.is_sse: bool | None = None
        utf_8 = codecs.getincrementaldecoder("utf-8-sig")(errors="replace")
        self._decoder = io.IncrementalNewlineDecoder(utf_8, translate=True)
        self._open_line: list[str] = []
        self._event_name = ""
        self._data_lines: list[str] = []

    @abstractmethod
    def take(self, name: str, data: str) -> None:
        """One event. Its name is empty where it has none."""

    @abstractmethod
    def reply(self) -> JsonObject:
        """The stream as `{text, ...}`, once it has ended."""

    def feed(self, chunk: bytes) -> None:
        self._split(self._decoder.decode(chunk))

    def finish(self) -> JsonObject:
        self._split(self._decoder.decode(b"", final=True))
        rest = "".join(self._open_line)
        if not self.is_sse and _is_whole_object(rest):
            self._take_line(rest)  # the last of JSON lines needs no line break
        elif rest.strip() and self.is_sse is None:
            raise StreamFault(f"the reply is not a whole stream: {clip(rest)}")
        elif rest.strip() or self._data_lines or self._event_name:
            raise cut("in the middle of an event")
        return self.reply()

    def _split(self, text: str) -> None:
        *whole_lines, rest = text.split("\n")
        if whole_lines and self._open_line:
            whole_lines[0] = "".join(self._open_line) + whole_lines[0]
            self._open_line.clear()
        if rest:
            self._open_line.append(rest)
        for line in whole_lines:
            self._take_line(line)

    def _take_line(self, line: str) -> None:
        if self.is_sse is None and line.strip():
            self.is_sse = line.startswith(_SSE_LINE_STARTS)
        if not self.is_sse:
            if line.strip():
                self.take("", line)
        elif line:
            self._take_field(line)
        else:
            name, lines = self._event_name, self._data_lines
            self._event_name, self._data_lines = "", []
            if name or lines:
                self.take("" if name == "message" else name, "\n".join(lines))

    def _take_field(self, line: str) -> None:
        field, _, value = line.partition(":")
        if field == "data":
            self._data_lines.append(value.removeprefix(" "))
        elif field == "event":
            self._event_name = value.strip()
        elif field not in ("", "id", "retry"):
            # A browser would skip it. Mostly it is text after a line break that the server did not escape.
            raise StreamFault(f"the stream has a line that belongs to no event, so text would be lost: {clip(line)}")


def _is_whole_object(text: str) -> bool:
    return isinstance(jsontext.json_or_text(text), dict)


def cut(where: str) -> StreamFault:
    return StreamFault(f"the stream was cut {where}")


def carried_error(error: Json) -> StreamFault:
    said = error.get("message") or error if isinstance(error, dict) else error
    return StreamFault(f"the stream carried an error: {clip(jsontext.as_text(said))}", error)


def unknown_event(protocol: str, data: Json) -> StreamFault:
    return StreamFault(
        f"the stream has an event that is not of the {protocol} protocol: {clip(jsontext.as_text(data))}"
    )


def event_object(protocol: str, name: str, data: str) -> JsonObject:
    """The data of an event that must be a JSON object and no error."""
    value = jsontext.json_or_text(data)
    if isinstance(value, dict) and value.get("error"):
        raise carried_error(value["error"])
    if name == "error" or (isinstance(value, dict) and value.get("type") == "error"):
        raise carried_error(value.get("errorText", value) if isinstance(value, dict) else value)
    if not isinstance(value, dict):
        raise unknown_event(protocol, data)
    return value


def finish_reason_of(reason: Json) -> str:
    """`stop` or `length`. An answer that was filtered or broken off is no answer."""
    ending = ending_of(None if reason is None else str(reason))
    if ending is Ending.WHOLE:
        return "stop"
    if ending is Ending.OUT_OF_TOKENS:
        return "length"
    raise StreamFault(f"the stream gave no whole answer ({clip(str(reason), 60)})")
