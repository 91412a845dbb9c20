"""Merge a dataset by case id."""

import codecs
import io
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.datatypes.json_values import JsonObject
from punica_evals_tui.datatypes.jsontext import canonical
from punica_evals_tui.store.merging.cases import merge_case
from punica_evals_tui.store.merging.three_way import (
    Merged,
    both_changed,
    changed_side,
    marked,
    merged_order,
    newline_of,
)
from punica_evals_tui.workspace.dataset import DECISIONS, id_text, parse_line
from punica_evals_tui.workspace.jsonl import BLANK


class _Key(NamedTuple):
    """Names a line by the case on it or, for a blank line, by the nearest case above it."""

    case_id: str
    lines_below: int


@dataclass
class _Side:
    """One version of a dataset, in parts that give its bytes back."""

    bom: bytes
    lines: dict[_Key, bytes]
    endings: dict[_Key, bytes]
    ends_with_newline: bool


def merge_datasets(base: bytes, ours: bytes, theirs: bytes, mark_size: int = 7) -> Merged:
    """Raises BadInput where a side is not a dataset."""
    named = {"the common ancestor": base, "our side": ours, "their side": theirs}
    try:
        sides = [_read(data, name) for name, data in named.items()]
    finally:
        _id_of.cache_clear()
    merged = Merged()
    pieces = [changed_side(*(side.bom for side in sides))]
    ending = b""
    for key in merged_order(*(side.lines for side in sides)):
        endings = [side.endings.get(key) for side in sides]
        newline = changed_side(*endings) or endings[1] or endings[2] or b"\n"
        our_line, their_line, conflicts = _merge_line(key, *(side.lines.get(key) for side in sides))
        if conflicts:
            merged.conflicts += [f"case '{key.case_id}': {conflict}" for conflict in conflicts]
            halves = [line + newline if line else b"" for line in (our_line, their_line)]
            pieces.append(marked(halves[0], halves[1], newline, mark_size))
            ending = b""
        elif our_line is not None:
            pieces.append(our_line + newline)
            ending = newline
    if not changed_side(*(side.ends_with_newline for side in sides)):
        pieces[-1] = pieces[-1].removesuffix(ending)
    merged.data = b"".join(pieces)
    return merged


def _merge_line(
    key: _Key, base: bytes | None, ours: bytes | None, theirs: bytes | None
) -> tuple[bytes | None, bytes | None, list[str]]:
    """The line with our side of each conflict, the line with theirs, and the conflicts."""
    is_blank = key.lines_below > 0
    if is_blank or not both_changed(base, ours, theirs):
        return changed_side(base, ours, theirs), None, []
    if ours and theirs:
        if base is None and canonical(_row(ours).get("input")) != canonical(_row(theirs).get("input")):
            return ours, theirs, ["each side added another case with this id; give one a new id to keep both"]
        (our_line, conflicts), (their_line, more) = merge_case(base, ours, theirs), merge_case(base, theirs, ours)
        return our_line, their_line, conflicts or more
    before, kept = (_row(line or b"") for line in (base, ours or theirs))
    if canonical(before) == canonical(kept):
        return None, None, []
    verb = "changed" if before.get(DECISIONS) == kept.get(DECISIONS) else "decided"
    return ours, theirs, [f"one side deleted it, and the other {verb} it"]


def _read(data: bytes, name: str) -> _Side:
    content = data.removeprefix(codecs.BOM_UTF8)
    side = _Side(data[: len(data) - len(content)], {}, {}, not content or content.endswith(b"\n"))
    key = _Key("", 0)
    for number, raw in enumerate(io.BytesIO(content), 1):
        line = raw.removesuffix(b"\n").removesuffix(b"\r")
        try:
            case_id = _id_of(line)
        except ValueError:
            raise bad(f"line {number} of {name} is not a case") from None
        key = _Key(key.case_id, key.lines_below + 1) if case_id is None else _Key(case_id, 0)
        if key in side.lines:
            raise bad(f"line {number} of {name} repeats the id '{case_id}'")
        side.lines[key] = line
        side.endings[key] = raw[len(line) :] if raw.endswith(b"\n") else newline_of(content)
    return side


def _row(line: bytes) -> JsonObject:
    return parse_line(line.decode())


@cache  # most lines are the same on all three sides
def _id_of(line: bytes) -> str | None:
    """None for a blank line. Raises ValueError for one that is neither blank nor a case."""
    if not line.decode().strip(BLANK).strip():
        return None
    row = _row(line)
    if (case_id := id_text(row.get("id"))) is None:
        raise ValueError
    decisions = [] if row.get(DECISIONS) is None else row[DECISIONS]
    if not isinstance(decisions, list) or not all(isinstance(entry, dict) and "output" in entry for entry in decisions):
        raise ValueError
    return case_id
