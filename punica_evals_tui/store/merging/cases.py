"""Merge one dataset line that both sides changed: field by field, and its decisions, tags and notes one by one."""

import json
from collections.abc import Callable, Hashable
from typing import Generic, NamedTuple, TypeVar

from punica_evals_tui.datatypes.cases import person
from punica_evals_tui.datatypes.errors import clip
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, object_or_empty
from punica_evals_tui.datatypes.jsontext import as_text, canonical
from punica_evals_tui.store import spans
from punica_evals_tui.store.merging.three_way import both_changed, changed_side, merged_order
from punica_evals_tui.workspace.dataset import DECISIONS, NOTES, TAGS, notes_in, tags_in

K = TypeVar("K", bound=Hashable)
_OPPOSITE = "the verdicts are opposite"


class _Part(NamedTuple):
    """A field of a line, or the items of a list that have one key: its value, and the bytes that spell it."""

    value: Json
    text: bytes


class _Sides(NamedTuple):
    """One part as each side has it."""

    base: _Part | None
    ours: _Part | None
    theirs: _Part | None


class _Vote(NamedTuple):
    """What makes two decisions the same one: the answer, and the person."""

    output: str
    tool_calls: str
    person: str
    input_hash: str


class _Container(Generic[K]):
    """A JSON object or array as its parts, with the bytes around and between them."""

    def __init__(self, text: bytes) -> None:
        self.parts: dict[K, _Part] = {}
        self._gaps: dict[K, bytes] = {}
        self._text = text
        self._start = self._end = len(text) - 1

    def add(self, key: K, value: Json, span: spans.Span) -> None:
        if self.parts:
            self._gaps[key] = self._text[self._end : span.start]
        else:
            self._start = span.start
        self.parts[key], self._end = _Part(value, span.of(self._text)), span.end

    def holding(self, texts: dict[K, bytes]) -> bytes:
        usual_gap = next(iter(self._gaps.values()), b", ")
        pieces = [piece for key, text in texts.items() for piece in (self._gaps.get(key, usual_gap), text)]
        return b"".join((self._text[: self._start], *pieces[1:], self._text[self._end :]))


def merge_case(base: bytes | None, ours: bytes, theirs: bytes) -> tuple[bytes, list[str]]:
    """The merged line, and its conflicts. Where there is one, the line holds our side of it."""
    lines = [_fields(line) for line in (base or b"{}", ours, theirs)]
    conflicts: list[str] = []

    def resolve(name: str, field: _Sides) -> bytes | None:
        if name == DECISIONS:
            return _merge_decisions(field, conflicts)
        if _is_set(name, field):
            return _merge_set(name, field)
        conflicts.append(f"both sides changed '{name}'")
        return _text(field.ours)

    return lines[1].holding(_merge_parts(lines, resolve)), conflicts


def _merge_parts(containers: list[_Container[K]], resolve: Callable[[K, _Sides], bytes | None]) -> dict[K, bytes]:
    """`containers` are the base's, ours and theirs. `resolve` settles a part that both sides changed."""
    merged = {}
    for key in merged_order(*(container.parts for container in containers)):
        part = _Sides(*(container.parts.get(key) for container in containers))
        base, ours, theirs = (canonical(side.value) if side else None for side in part)
        if both_changed(base, ours, theirs):
            text = resolve(key, part)
        elif ours == theirs:  # the same value, which a side may have spelt anew
            text = changed_side(*map(_text, part))
        else:
            text = _text(part.theirs if ours == base else part.ours)
        if text is not None:
            merged[key] = text
    return merged


def _text(part: _Part | None) -> bytes | None:
    return part.text if part else None


def _fields(line: bytes) -> _Container[str]:
    fields = _Container[str](line)
    for field in spans.fields(line):
        fields.add(field.name, json.loads(field.value.of(line)), field.whole)
    return fields


def _items(name: str, field: _Part | None, key_of: Callable[[Json], K]) -> _Container[K]:
    """A list's items by key. A part's value is a list, since a line that a person edited may have one key twice."""
    text = field.text if field and field.value else f'"{name}": []'.encode()
    items = _Container[K](text)
    # The brace makes the field an object, and shifts each position by one.
    list_start = spans.fields(b"{" + text + b"}")[0].value.start - 1
    for inside in spans.children(text[list_start:]):
        span = spans.Span(list_start + inside.start, list_start + inside.end)
        item = json.loads(span.of(text))
        key = key_of(item)
        earlier = items.parts.get(key)
        items.add(key, [item], span)
        if earlier:
            later = items.parts.pop(key)
            items.parts[key] = _Part([*list_or_empty(earlier.value), item], earlier.text + b", " + later.text)
    return items


def _is_set(name: str, field: _Sides) -> bool:
    """Tags and notes are sets. A user's own key of that name and another shape is an ordinary field."""
    values = [side.value for side in field if side]
    if name == TAGS:
        return all(tags_in(value) is not None for value in values)
    return name == NOTES and all(notes_in(value) is not None for value in values)


def _merge_set(name: str, field: _Sides) -> bytes | None:
    lists = [_items(name, side, canonical) for side in field]
    # Both sides can change an item only by repeating or removing it.
    merged = _merge_parts(lists, lambda _, item: _text(item.ours or item.theirs))
    return lists[1].holding(merged) if merged else None


def _vote(item: Json) -> _Vote:
    entry = object_or_empty(item)
    return _Vote(
        output=canonical(entry["output"]),
        tool_calls=canonical(entry.get("toolCalls") or []),
        person=person(str(entry.get("by") or "")),
        input_hash=str(entry.get("inputHash") or ""),
    )


def _merge_decisions(field: _Sides, conflicts: list[str]) -> bytes | None:
    lists = [_items(DECISIONS, side, _vote) for side in field]

    def resolve(vote: _Vote, decision: _Sides) -> bytes | None:
        _, ours, theirs = decision
        if ours and theirs and _verdict(ours) == _verdict(theirs):
            return _agreeing(ours, theirs)
        what = _OPPOSITE if ours and theirs else "one side undid a decision that the other changed"
        conflicts.append(f"{what}, on the answer {_quoted(vote)}")
        return _text(ours)

    merged = _merge_parts(lists, resolve)
    for vote in _overruling(*lists):
        conflicts.append(f"{_OPPOSITE}, on the answer {_quoted(vote)}")
        merged.pop(vote, None)
    return lists[1].holding(merged) if merged else None


def _agreeing(ours: _Part, theirs: _Part) -> bytes:
    """The later decision. The earlier stays before it where it says more, such as a note of its own."""
    earlier, later = sorted((theirs, ours), key=lambda part: str(_last(part).get("at") or ""))
    says_more = any(
        _last(later).get(key) != value
        for entry in list_or_empty(earlier.value)
        for key, value in object_or_empty(entry).items()
        if key not in ("by", "at")
    )
    return earlier.text + b", " + later.text if says_more else later.text


def _overruling(base: _Container[_Vote], ours: _Container[_Vote], theirs: _Container[_Vote]) -> list[_Vote]:
    """Their new decisions that oppose a new one of ours, where one has no input hash and so holds for any input."""
    return [
        their_vote
        for their_vote, their_verdict in _new_verdicts(theirs, base).items()
        for our_vote, our_verdict in _new_verdicts(ours, base).items()
        if our_vote._replace(input_hash="") == their_vote._replace(input_hash="")
        and bool(our_vote.input_hash) != bool(their_vote.input_hash)
        and our_verdict != their_verdict
        and their_vote not in ours.parts
    ]


def _new_verdicts(side: _Container[_Vote], base: _Container[_Vote]) -> dict[_Vote, Json]:
    return {
        vote: _verdict(part)
        for vote, part in side.parts.items()
        if vote not in base.parts or _verdict(base.parts[vote]) != _verdict(part)
    }


def _last(decisions: _Part) -> JsonObject:
    return object_or_empty(list_or_empty(decisions.value)[-1])


def _verdict(decisions: _Part) -> Json:
    return _last(decisions).get("verdict")


def _quoted(vote: _Vote) -> str:
    return f"'{clip(as_text(json.loads(vote.output)), 40)}'"
