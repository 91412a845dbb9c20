"""Merge a baseline by suite. A suite's entry is one run's, so it is taken whole and as it was written."""

import json
from collections.abc import Callable
from datetime import datetime

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.datatypes.jsontext import canonical
from punica_evals_tui.store.merging.three_way import Merged, both_changed, marked, newline_of
from punica_evals_tui.store.spans import children
from punica_evals_tui.store.versions import VERSION


def merge_baselines(
    base: bytes, ours: bytes, theirs: bytes, is_guarded: Callable[[str], bool], mark_size: int = 7
) -> Merged:
    """`is_guarded` tells whether a suite is under noRegression. Raises BadInput where a side is not a baseline."""
    named = {"the common ancestor": base, "our side": ours, "their side": theirs}
    sides = [_entries(data, name) for name, data in named.items()]
    merged = Merged()
    # One entry for each suite, or the two of a conflict.
    kept: list[list[bytes | None]] = []
    for suite in sorted(sides[1].keys() | sides[2].keys()):
        entries = [side.get(suite) for side in sides]
        before, our_run, their_run = (entry and canonical(json.loads(entry)) for entry in entries)
        if not both_changed(before, our_run, their_run):
            chosen = [entries[2] if our_run == before != their_run else entries[1]]
        else:
            chosen = _resolve(suite, entries[1], entries[2], is_guarded(suite), merged)
        if any(chosen):
            kept.append([entry and b"    %s: %s" % (jsontext.readable(suite).encode(), entry) for entry in chosen])
    merged.data = _render(kept, newline_of(ours), mark_size)
    return merged


def _resolve(suite: str, ours: bytes | None, theirs: bytes | None, guarded: bool, merged: Merged) -> list[bytes | None]:
    said = f"suite '{suite}': both sides moved its baseline"
    our_start, their_start = _started(ours), _started(theirs)
    if not (ours and theirs):
        merged.conflicts.append(f"suite '{suite}': one side removed its baseline, and the other moved it")
    elif guarded:
        merged.conflicts.append(f"{said}, and it is under noRegression, so keep the one that should guard it")
    elif not our_start or not their_start or our_start == their_start:
        merged.conflicts.append(f"{said}, and neither run is later")
    else:
        whose, entry = ("ours", ours) if our_start > their_start else ("theirs", theirs)
        merged.notes.append(f"{said}; kept the later run, {json.loads(entry).get('runId')} ({whose})")
        return [entry]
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
