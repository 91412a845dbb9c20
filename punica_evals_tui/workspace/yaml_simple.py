"""Read everyday YAML with libyaml, which is ten times as fast as ruamel.

libyaml implements YAML 1.1. So this takes only what means the same in 1.2, and leaves the rest, with
every syntax error, to `yaml_full`. A test holds the two to the same results.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import yaml

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import BadInput, Place, bad
from punica_evals_tui.datatypes.jsontext import Json

# By path, with a list's indexes as text.
Lines = dict[tuple[str, ...], int]

_WORDS = {
    spelling: value
    for word, value in (("true", True), ("false", False), ("null", None), ("~", None), ("", None))
    for spelling in (word, word.title(), word.upper())
}
_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(\.[0-9]{1,17})?")
# Hexadecimal, an exponent, .inf, the merge key and the like.
_MAYBE_NOT_TEXT = re.compile(r"[-+.0-9][-+.\w]*|<<|[=!&*]")
_BEFORE_A_VALUE = re.compile(r",|[-:](?!\S)")
# Tabs, unusual line breaks, directives, document marks, explicit keys, and a comment with no space before it.
_READ_DIFFERENTLY = re.compile(
    r"[\t\x85\u2028\u2029\ufeff]|\r(?!\n)|^(?:%|---|\.\.\.)|^[ -]*[?:]|[|>][-+0-9]*#|[|>][-+0-9]* *(?:#.*)?\r?\n *\r?$",
    re.MULTILINE,
)


def too_many_values(place: Place) -> BadInput:
    message = f"the file holds more than the limit of {limits.YAML_NODES:,} values"
    return bad(message, "Shorten it. Cases belong in a dataset.", place)


def too_deep(place: Place) -> BadInput:
    return bad(f"nested deeper than the limit of {limits.NESTING} levels", "Flatten it.", place)


def read_simple(text: str, name: str) -> tuple[Json, Lines] | None:
    """None where the text needs the full reader."""
    if not yaml.__with_libyaml__:
        return None
    reader = _Reader(yaml.parse(text, yaml.CBaseLoader), name)
    try:
        data = reader.document()
    except (yaml.YAMLError, UnicodeError):
        _refuse_if_too_many(text, name)
        return None
    return (data, reader.lines) if reader.simple and not _READ_DIFFERENTLY.search(text) else None


def _refuse_if_too_many(text: str, name: str) -> None:
    """An estimate from the punctuation, as the full reader takes seconds to count as far as the limit."""
    if past := next(islice(_BEFORE_A_VALUE.finditer(text), limits.YAML_NODES, None), None):
        raise too_many_values(Place(name, text.count("\n", 0, past.start()) + 1))


class _Reader:
    """Builds values from libyaml's events. It reads on past what isn't simple, to find a passed limit early."""

    def __init__(self, events: Iterator[Any], name: str) -> None:
        self.lines: Lines = {}
        self.simple = True
        self._events = events
        self._name = name
        self._values = 0

    def document(self) -> Json:
        data = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                self.simple &= not self.lines and isinstance(event, yaml.CollectionStartEvent)
                self.lines[()] = _line(event)
                data = self._value(event, (), in_brackets=False)
        return data

    def _value(self, event: Any, path: tuple[str, ...], in_brackets: bool) -> Json:
        self._values += 1
        if self._values > limits.YAML_NODES:
            raise too_many_values(Place(self._name, _line(event)))
        if len(path) >= limits.NESTING:
            raise too_deep(Place(self._name, _line(event)))
        if isinstance(event, yaml.CollectionStartEvent):
            self.simple &= not (event.anchor or event.tag)
            read = self._mapping if isinstance(event, yaml.MappingStartEvent) else self._list
            return read(path, bool(event.flow_style))
        return self._scalar(event, in_brackets)

    def _list(self, path: tuple[str, ...], in_brackets: bool) -> list[Json]:
        items: list[Json] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            here = (*path, str(len(items)))
            self.lines[here] = _line(event)
            items.append(self._value(event, here, in_brackets))
        return items

    def _mapping(self, path: tuple[str, ...], in_brackets: bool) -> dict[str, Json]:
        mapping: dict[str, Json] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if isinstance(event, yaml.CollectionStartEvent):
                raise yaml.YAMLError("a key must be text")
            key = self._scalar(event, in_brackets)
            self.simple &= isinstance(key, str) and key not in mapping and not key.startswith("\xa0")
            here = (*path, key)
            self.lines[here] = _line(event)
            mapping[key] = self._value(next(self._events), here, in_brackets)
        return mapping

    def _scalar(self, event: Any, in_brackets: bool) -> Json:
        if event.anchor or event.tag:
            self.simple = False
            return None
        text = event.value
        if event.style:
            return text
        if in_brackets and (not text or ":" in text or "?" in text):
            self.simple = False
        if text in _WORDS:
            return _WORDS[text]
        if number := _DECIMAL.fullmatch(text):
            return float(text) if number[1] else int(text)
        if _MAYBE_NOT_TEXT.fullmatch(text):
            self.simple = False
        return text


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
