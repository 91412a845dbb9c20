"""Merge a baseline by suite. An entry is taken whole and as it was written, unless it is pinned and took in cases."""

import json
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Literal

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.datatypes.jsontext import canonical
from punica_evals_tui.store.baseline import Baseline, CaseEntry, parse_entry
from punica_evals_tui.store.merging.three_way import Merged, both_changed, marked, newline_of
from punica_evals_tui.store.spans import children
from punica_evals_tui.store.versions import VERSION

Side = Literal["ours", "theirs"]


def merge_baselines(
    base: bytes,
    ours: bytes,
    theirs: bytes,
    is_guarded: Callable[[str], bool],
    mark_size: int = 7,
    favoured: Side | None = None,
) -> Merged:
    """`is_guarded` tells whether a suite is under noRegression. Raises BadInput where a side is not a baseline.

    `favoured` is the side that git's -X names. It wins wherever both sides moved an entry.
    """
    named = {"the common ancestor": base, "our side": ours, "their side": theirs}
    sides = [_entries(data, name) for name, data in named.items()]
    merged, newline = Merged(), newline_of(ours)
    # One entry for each suite, or the two of a conflict.
    kept: list[list[bytes | None]] = []
    for suite in sorted(sides[1].keys() | sides[2].keys()):
        before, our_entry, their_entry = entries = [side.get(suite) for side in sides]
        old_run, our_run, their_run = (entry and canonical(json.loads(entry)) for entry in entries)
        if not both_changed(old_run, our_run, their_run):
            chosen = [their_entry if our_run == old_run != their_run else our_entry]
        elif joined := _with_cases_of_both(before, our_entry, their_entry):
            merged.notes.append(f"suite '{suite}': kept the cases that either side's baseline took in")
            chosen = [bytes(joined.to_bytes()).replace(b"\n", newline)]
        elif favoured:
            chosen = [our_entry if favoured == "ours" else their_entry]
        else:
            chosen = _resolve(suite, our_entry, their_entry, is_guarded(suite), merged)
        if any(chosen):
            kept.append([entry and b"    %s: %s" % (jsontext.readable(suite).encode(), entry) for entry in chosen])
    merged.data = _render(kept, newline, mark_size)
    return merged


def _pinned(entry: bytes | None) -> Baseline | None:
    with suppress(ValueError):
        if entry and (baseline := parse_entry(entry.decode())).pinned:
            return baseline
    return None


def _with_cases_of_both(base: bytes | None, our_entry: bytes | None, their_entry: bytes | None) -> Baseline | None:
    """Where both are pinned, and one of them only took in cases: the other, with those cases."""
    ours, theirs = _pinned(our_entry), _pinned(their_entry)
    if not (base and ours and theirs):
        return None
    try:
        before = parse_entry(base.decode())
    except ValueError:
        return None
    keeper, taker = (ours, theirs) if theirs.run_id == before.run_id else (theirs, ours)
    if taker.run_id != before.run_id:
        return None
    taken = {}
    for case_id, case in taker.cases.items():
        old, kept = _question(before.cases.get(case_id)), _question(keeper.cases.get(case_id))
        if both_changed(old, kept, _question(case)):
            return None
        is_untouched = keeper.cases.get(case_id) == before.cases.get(case_id)
        if case != before.cases.get(case_id) and (is_untouched or kept == old != _question(case)):
            taken[case_id] = case
    return keeper.with_cases(taken)


def _question(case: CaseEntry | None) -> tuple[str, str] | None:
    return (case.input, case.expect) if case else None


def _resolve(suite: str, ours: bytes | None, theirs: bytes | None, guarded: bool, merged: Merged) -> list[bytes | None]:
    said = f"suite '{suite}': both sides moved its baseline"
    our_start, their_start = _started(ours), _started(theirs)
    if not (ours and theirs):
        merged.conflicts.append(f"suite '{suite}': one side removed its baseline, and the other moved it")
    elif guarded or _pinned(ours) or _pinned(theirs):
        merged.conflicts.append(f"{said}, and it is under noRegression, so keep the one that should guard it")
    elif not our_start or not their_start or our_start == their_start:
        merged.conflicts.append(f"{said}, and neither run is later")
    else:
        whose, later, earlier = ("ours", ours, theirs) if our_start > their_start else ("theirs", theirs, ours)
        if json.loads(earlier).get("pass") and json.loads(later).get("pass") is False:
            merged.conflicts.append(f"{said}, and the later run ({whose}) failed the gate, which the other passed")
        else:
            merged.notes.append(f"{said}; kept the later run, {json.loads(later).get('runId')} ({whose})")
            return [later]
    return [ours, theirs]


def _started(entry: bytes | None) -> float | None:
    try:
        return datetime.fromisoformat(json.loads(entry or b"{}")["startedAt"]).timestamp()
    except (KeyError, TypeError, ValueError):
        return None


def _entries(data: bytes, name: str) -> dict[str, bytes]:
    if not data:  # both sides created the file
        return {}
    try:
        content = jsontext.loads(data.decode("utf-8-sig"), unique_keys=True)
    except ValueError:
        content = None
    match content:
        case {"version": version, "suites": dict(suites), **others} if version == VERSION and not others:
            if all(isinstance(entry, dict) for entry in suites.values()):
                return _members(_members(data)["suites"])
    raise bad(f"{name} is not a baseline that this release reads")


def _members(text: bytes) -> dict[str, bytes]:
    parts = [text[start:end] for start, end in children(text)]
    return {json.loads(key): value for key, value in zip(parts[::2], parts[1::2], strict=True)}


def _render(suites: list[list[bytes | None]], newline: bytes, mark_size: int) -> bytes:
    body = []
    for number, entries in enumerate(suites, 1):
        end = (b"," if number < len(suites) else b"") + newline
        texts = [entry + end if entry else b"" for entry in entries]
        body.append(marked(texts[0], texts[1], newline, mark_size) if texts[1:] else texts[0])
    listed = b"{" + newline + b"".join(body) + b"  }" if body else b"{}"
    return newline.join((b"{", b'  "version": %d,' % VERSION, b'  "suites": ' + listed, b"}", b""))
