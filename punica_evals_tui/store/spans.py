"""Where the parts of a JSON text lie, so that one can be replaced and every other byte kept.

Loading and dumping a text would respell its spacing, escapes and numbers, so new text is put in at the
position of the old.
"""

import json
import re
from typing import NamedTuple

_BETWEEN = re.compile(r"[ \t\r\n,:]*")
_OPENING = re.compile(r"[\[{]")
_DECODER = json.JSONDecoder()


class Span(NamedTuple):
    start: int
    end: int

    def of(self, text: bytes) -> bytes:
        return text[self.start : self.end]


class Field(NamedTuple):
    """One key of a JSON object, with its value."""

    name: str
    whole: Span
    value: Span


def children(text: bytes) -> list[Span]:
    """The spans of a valid JSON array's items, or of an object's keys and values in turn."""
    # Latin-1 has one character a byte, so positions in the text are positions in the bytes.
    chars = text.decode("latin-1")
    opening = _OPENING.search(chars)
    assert opening
    spans, end = [], opening.end()
    while (gap := _BETWEEN.match(chars, end)) and chars[gap.end()] not in "]}":
        _, end = _DECODER.raw_decode(chars, gap.end())
        spans.append(Span(gap.end(), end))
    return spans


def fields(text: bytes) -> list[Field]:
    """Of a valid JSON object."""
    spans = children(text)
    return [
        Field(json.loads(key.of(text)), Span(key.start, value.end), value)
        for key, value in zip(spans[::2], spans[1::2], strict=True)
    ]


def append_item(line: bytes, key: str, item: bytes) -> bytes:
    """Adds to the list under a key of an object that isn't empty. The key may be missing or null."""
    every = fields(line)
    field = next((field for field in every if field.name == key), None)
    if field is None:
        return _insert(line, every[-1].whole.end, f', "{key}": ['.encode() + item + b"]")
    array = field.value.of(line)
    if array == b"null" or not (items := children(array)):
        return _replace(line, field.value, b"[" + item + b"]")
    return _insert(line, field.value.start + items[-1].end, b", " + item)


def replace_item(line: bytes, key: str, index: int, item: bytes) -> bytes:
    field = next(field for field in fields(line) if field.name == key)
    array = field.value.of(line)
    return _replace(line, field.value, _replace(array, children(array)[index], item))


def remove_item(line: bytes, key: str, index: int) -> bytes:
    """The key goes with its list's last item."""
    every = fields(line)
    position = [field.name for field in every].index(key)
    array = every[position].value.of(line)
    items = children(array)
    if len(items) == 1:
        return _without(line, [field.whole for field in every], position)
    return _replace(line, every[position].value, _without(array, items, index))


def _replace(text: bytes, span: Span, new: bytes) -> bytes:
    return text[: span.start] + new + text[span.end :]


def _insert(text: bytes, position: int, new: bytes) -> bytes:
    return text[:position] + new + text[position:]


def _without(text: bytes, spans: list[Span], index: int) -> bytes:
    """Cuts one of several parts, with the comma that joined it to a neighbour."""
    if index > 0:
        return _replace(text, Span(spans[index - 1].end, spans[index].end), b"")
    return _replace(text, Span(spans[0].start, spans[1].start), b"")
