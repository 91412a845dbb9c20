"""Merge one dataset line that both sides changed: field by field, and its decisions answer by answer."""

import json
from collections.abc import Callable, Hashable
from typing import NamedTuple

from punica_evals_tui.datatypes.errors import clip
from punica_evals_tui.datatypes.jsontext import Json, as_text, canonical
from punica_evals_tui.store.merging.three_way import both_changed, changed_side, merged_order
from punica_evals_tui.store.spans import children

DECISIONS = "decisions"


class _Part(NamedTuple):
    """A field of a line, or the decisions on one answer: its value, and the bytes that spell it."""

    value: Json
    text: bytes


class _Answer(NamedTuple):
    """What a decision is about."""

    output: str
    tool_calls: str
    input_hash: str


class _Container:
    """A JSON object or array as its parts, with the bytes around and between them."""

    def __init__(self, text: bytes) -> None:
        self.parts: dict[Hashable, _Part] = {}
        self._gaps: dict[Hashable, bytes] = {}
        self._text = text
        self._start = self._end = len(text) - 1

    def add(self, key: Hashable, value: Json, start: int, end: int) -> None:
        if self.parts:
            self._gaps[key] = self._text[self._end : start]
        else:
            self._start = start
        self.parts[key], self._end = _Part(value, self._text[start:end]), end

    def holding(self, texts: dict[Hashable, bytes]) -> bytes:
        usual_gap = next(iter(self._gaps.values()), b", ")
        pieces = [piece for key, text in texts.items() for piece in (self._gaps.get(key, usual_gap), text)]
        return b"".join((self._text[: self._start], *pieces[1:], self._text[self._end :]))


def merge_case(base: bytes | None, ours: bytes, theirs: bytes) -> tuple[bytes, list[str]]:
    """The merged line, and its conflicts. Where there is one, the line holds our side of it."""
    sides = [_fields(line) for line in (base or b"{}", ours, theirs)]
    conflicts: list[str] = []

    def resolve(name: Hashable, *parts: _Part | None) -> bytes | None:
        if name == DECISIONS:
            return _merge_decisions(parts, conflicts)
        conflicts.append(f"both sides changed '{name}'")
        return _text(parts[1])

    return sides[1].holding(_merge_parts(sides, resolve)), conflicts


def _merge_parts(sides: list[_Container], resolve: Callable[..., bytes | None]) -> dict[Hashable, bytes]:
    merged = {}
    for key in merged_order(*(side.parts for side in sides)):
        parts = [side.parts.get(key) for side in sides]
        base, ours, theirs = (part and canonical(part.value) for part in parts)
        if both_changed(base, ours, theirs):
            text = resolve(key, *parts)
        elif ours == theirs:  # the same value, which a side may have spelt anew
            text = changed_side(*map(_text, parts))
        else:
            text = _text(parts[2] if ours == base else parts[1])
        if text is not None:
            merged[key] = text
    return merged


def _text(part: _Part | None) -> bytes | None:
    return part.text if part else None


def _fields(line: bytes) -> _Container:
    fields, spans = _Container(line), children(line)
    for key, value in zip(spans[::2], spans[1::2], strict=True):
        fields.add(json.loads(line[slice(*key)]), json.loads(line[slice(*value)]), key[0], value[1])
    return fields


def _decisions(field: _Part | None) -> _Container:
    """By answer. A part's value is a list, since a line that was edited by hand may decide one answer twice."""
    text = field.text if field and field.value else b'"decisions": []'
    decisions = _Container(text)
    offset = children(b"{" + text + b"}")[1][0] - 1
    for start, end in children(text[offset:]):
        entry = json.loads(text[offset + start : offset + end])
        answer = _Answer(
            canonical(entry["output"]), canonical(entry.get("toolCalls") or []), str(entry.get("inputHash") or "")
        )
        earlier = decisions.parts.get(answer)
        decisions.add(answer, [entry], offset + start, offset + end)
        if earlier:
            later = decisions.parts.pop(answer)
            decisions.parts[answer] = _Part(earlier.value + later.value, earlier.text + b", " + later.text)
    return decisions


def _merge_decisions(fields: tuple[_Part | None, ...], conflicts: list[str]) -> bytes | None:
    sides = [_decisions(field) for field in fields]

    def resolve(answer: _Answer, _: _Part | None, ours: _Part | None, theirs: _Part | None) -> bytes | None:
        if ours and theirs and _verdict(ours) == _verdict(theirs):
            return _agreeing(ours, theirs)
        what = "the verdicts are opposite" if ours and theirs else "one side undid a decision that the other changed"
        conflicts.append(f"{what}, on the answer {_quoted(answer)}")
        return _text(ours)

    merged = _merge_parts(sides, resolve)
    for answer in _overruling(*sides):
        conflicts.append(f"the verdicts are opposite, on the answer {_quoted(answer)}")
        merged.pop(answer, None)
    return sides[1].holding(merged) if merged else None


def _agreeing(ours: _Part, theirs: _Part) -> bytes:
    """The later decision. The earlier stays before it where it says more, such as a note of its own."""
    earlier, later = sorted((theirs, ours), key=lambda part: str(part.value[-1].get("at") or ""))
    says_more = any(
        later.value[-1].get(key) != value
        for entry in earlier.value
        for key, value in entry.items()
        if key not in ("by", "at")
    )
    return earlier.text + b", " + later.text if says_more else later.text


def _overruling(base: _Container, ours: _Container, theirs: _Container) -> list[_Answer]:
    """Their new decisions that oppose a new one of ours, where one has no input hash and so holds for any input."""
    our_new, their_new = (
        [
            (key, part)
            for key, part in side.parts.items()
            if isinstance(key, _Answer) and _is_new(part, base.parts.get(key))
        ]
        for side in (ours, theirs)
    )
    return [
        their_answer
        for their_answer, their_part in their_new
        for answer, part in our_new
        if (answer.output, answer.tool_calls) == (their_answer.output, their_answer.tool_calls)
        and bool(answer.input_hash) != bool(their_answer.input_hash)
        and _verdict(part) != _verdict(their_part)
        and their_answer not in ours.parts
    ]


def _is_new(part: _Part, before: _Part | None) -> bool:
    return before is None or _verdict(before) != _verdict(part)


def _verdict(part: _Part) -> Json:
    return part.value[-1].get("verdict")


def _quoted(answer: _Answer) -> str:
    return f"'{clip(as_text(json.loads(answer.output)), 40)}'"
