"""People's writes to a dataset: decisions, tags, notes, added and deleted cases, and undoing each.

Every write is atomic and keeps every other byte. `dataset` is the file as the person was shown it, and a write
brings it up to date. `runs` is the folder that holds the locks. A refusal is BadInput, and changes nothing.
"""

import codecs
import io
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.cases import Case, Decision, Note
from punica_evals_tui.datatypes.errors import BadInput, bad
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty
from punica_evals_tui.store import spans
from punica_evals_tui.store.merging.cases import merge_case
from punica_evals_tui.store.merging.three_way import newline_of
from punica_evals_tui.workspace.dataset import (
    DECISIONS,
    NOTES,
    TAGS,
    Dataset,
    notes_in,
    parse_case,
    parse_dataset,
    parse_line,
    tags_in,
)
from punica_evals_tui.workspace.disk import editing, write_atomically
from punica_evals_tui.workspace.replacing import require_replaceable

_TRIES = 20


class LineChange(NamedTuple):
    """One case's line, with its line end, before and after a write. None where the case wasn't there."""

    case_id: str
    number: int
    before: bytes | None
    after: bytes | None


class Edit(NamedTuple):
    """Enough to undo one write."""

    changes: tuple[LineChange, ...]
    # What an added case put after the last line, which had no line end.
    added_line_end: bytes = b""

    @property
    def case_ids(self) -> list[str]:
        return [change.case_id for change in self.changes]


class NewDecision(NamedTuple):
    """A decision to write, and the decisions that its case had when the person saw the answer."""

    case_id: str
    decision: Decision
    shown: tuple[Decision, ...] = ()


def write_decisions(
    dataset: Dataset, new: Sequence[NewDecision], runs: Path, notes: Sequence[tuple[str, Note]] = ()
) -> Edit:
    """All or none, with any notes by case id.

    Each replaces only the same person's decision on that answer, and only one that was shown.
    """

    def change(draft: _Draft) -> None:
        for case_id, decision, shown in new:
            line, entry = draft.line(case_id), _spelt(decision.to_json())
            current = draft.case(case_id).decisions
            index, shown_index = _own_index(decision, current), _own_index(decision, shown)
            if index is None:
                draft.replace(case_id, spans.append_item(line, DECISIONS, entry))
            elif shown_index is not None and shown[shown_index] == current[index]:
                draft.replace(case_id, spans.replace_item(line, DECISIONS, index, entry))
            else:
                message = f"this answer was given '{current[index].verdict}' in your name since it was shown"
                raise draft.refusal(case_id, message, "Look at it again, and then decide.")
        for case_id, note in notes:
            _append_note(draft, case_id, note)

    return _write(dataset, change, runs)


def _own_index(new: Decision, entries: Sequence[Decision]) -> int | None:
    """Of the entry that stands for the same person and answer."""
    own = [
        index
        for index, entry in enumerate(entries)
        if entry.is_by(new.by) and entry.holds_for(new.answer_hash, new.input_hash)
    ]
    return own[-1] if own else None


def add_tag(dataset: Dataset, case_ids: Iterable[str], tag: str, runs: Path) -> Edit:
    """A case that has the tag stays as it is."""
    names, tag = list(case_ids), tag.strip()
    if not tag:
        raise bad("a tag needs a name", "Type a few words for what goes wrong.")

    def change(draft: _Draft) -> None:
        for case_id in names:
            line = draft.line_as_shown(case_id)
            if (tags := tags_in(_row(line).get(TAGS))) is None:
                raise draft.refusal(case_id, f"its own '{TAGS}' is not a list of texts", "Rename that key first.")
            if tag not in tags:
                draft.replace(case_id, spans.append_item(line, TAGS, _spelt(tag)))

    return _write(dataset, change, runs)


def remove_tag(dataset: Dataset, case_ids: Iterable[str], tag: str, runs: Path) -> Edit:
    names = list(case_ids)

    def change(draft: _Draft) -> None:
        for case_id in names:
            line = draft.line_as_shown(case_id)
            while tag in draft.case(case_id).tags:
                line = spans.remove_item(line, TAGS, list_or_empty(_row(line)[TAGS]).index(tag))
                draft.replace(case_id, line)

    return _write(dataset, change, runs)


def add_note(dataset: Dataset, case_id: str, note: Note, runs: Path) -> Edit:
    return _write(dataset, lambda draft: _append_note(draft, case_id, note), runs)


def _append_note(draft: "_Draft", case_id: str, note: Note) -> None:
    line = draft.line_as_shown(case_id)
    if notes_in(_row(line).get(NOTES)) is None:
        raise draft.refusal(case_id, f"its own '{NOTES}' is not a list of notes", "Rename that key first.")
    draft.replace(case_id, spans.append_item(line, NOTES, _spelt(note.to_json())))


def delete_case(dataset: Dataset, case_id: str, runs: Path) -> Edit:
    def change(draft: _Draft) -> None:
        draft.line_as_shown(case_id)
        if len(draft.current.cases) == 1:
            raise draft.refusal(case_id, "it is the dataset's only case", "Add another one first.")
        draft.delete(case_id)

    return _write(dataset, change, runs)


def append_case(dataset: Dataset, row: JsonObject, runs: Path) -> Edit:
    """`row` is a line such as {"id", "input", "expect"}. The dataset may be empty."""

    def change(draft: _Draft) -> None:
        number = len(draft.lines) + 1
        draft.insert(parse_case(row, dataset.file, number).id, number, _spelt(row) + draft.line_end)

    return _write(dataset, change, runs)


def undo(dataset: Dataset, edit: Edit, runs: Path) -> None:
    """Where a line was edited since, it takes back only what the write put there."""

    def change(draft: _Draft) -> None:
        for case_id, number, before, after in edit.changes:
            if after is None:
                draft.insert(case_id, number, before or b"")
                continue
            line = draft.line(case_id)
            if before is None and line == after:
                draft.delete(case_id, edit.added_line_end)
            elif before is not None and (restored := _restored(line, before, after)):
                draft.replace(case_id, restored)
            else:
                raise draft.refusal(case_id, "it was changed elsewhere, so this was not undone", "Edit its line.")

    _write(dataset, change, runs)


def _restored(line: bytes, before: bytes, after: bytes) -> bytes | None:
    if line == after:
        return before
    merged, conflicts = merge_case(base=after, ours=line, theirs=before)
    return None if conflicts else merged


class _Draft:
    """The file as it is now, with the changes that one write makes. A write adds or deletes one line at most."""

    def __init__(self, shown: Dataset, current: Dataset) -> None:
        self._shown, self.current = shown, current
        self.lines = _lines(current.data)
        self.changes: dict[str, LineChange] = {}
        self.added_line_end = b""

    @cached_property
    def line_end(self) -> bytes:
        return newline_of(self.current.data)

    @cached_property
    def _shown_lines(self) -> list[bytes]:
        return _lines(self._shown.data)

    def data(self) -> bytes:
        bom = codecs.BOM_UTF8 if self.current.data.startswith(codecs.BOM_UTF8) else b""
        return bom + b"".join(self.lines)

    def refusal(self, case_id: str, message: str, remedy: str) -> BadInput:
        place = self.current.file.at(self.current.cases[case_id].line)
        return bad(f"case '{case_id}': {message}", f"Nothing was changed. {remedy}", place)

    def _number(self, case_id: str) -> int:
        if case_id not in self.current.cases:
            raise bad(f"the case '{case_id}' is no longer here", "Nothing was changed.", self.current.file.at())
        return self.current.cases[case_id].line

    def line(self, case_id: str) -> bytes:
        return self.lines[self._number(case_id) - 1]

    def case(self, case_id: str) -> Case:
        return parse_case(_row(self.line(case_id)), self.current.file, self._number(case_id))

    def line_as_shown(self, case_id: str) -> bytes:
        line, shown = self.line(case_id), self._shown.cases.get(case_id)
        if self._shown is self.current or case_id in self.changes:
            return line
        if shown is None or self._shown_lines[shown.line - 1].rstrip() != line.rstrip():
            raise self.refusal(case_id, "its line has changed since it was shown", "Look at it again first.")
        return line

    def replace(self, case_id: str, line: bytes) -> None:
        if not _is_readable(line):
            message = "with this the line would pass the limits on length or nesting"
            raise self.refusal(case_id, message, "Shorten the case, or check it with an `expect`.")
        number = self._number(case_id)
        before = self.changes[case_id].before if case_id in self.changes else self.line(case_id)
        self.changes[case_id] = LineChange(case_id, number, before, line)
        self.lines[number - 1] = line

    def delete(self, case_id: str, line_end_before: bytes = b"") -> None:
        """Where it is the last line, the one before it loses `line_end_before`."""
        number = self._number(case_id)
        self.changes[case_id] = LineChange(case_id, number, self.lines.pop(number - 1), None)
        if self.lines and number > len(self.lines):
            self.lines[-1] = self.lines[-1].removesuffix(line_end_before)

    def insert(self, case_id: str, number: int, line: bytes) -> None:
        if number <= len(self.lines):
            line += b"" if line.endswith(b"\n") else self.line_end
        elif self.lines and not self.lines[-1].endswith(b"\n"):
            self.added_line_end = self.line_end
            self.lines[-1] += self.line_end
        self.changes[case_id] = LineChange(case_id, number, None, line)
        self.lines.insert(number - 1, line)

    def result(self) -> Dataset:
        """Raises BadInput for a dataset that could not be read back, such as one with an id twice."""
        current, data = self.current, self.data()
        if len(data) > limits.DATA_FILE_BYTES:
            message = f"with this the file would pass the limit of {limits.DATA_FILE_BYTES // limits.MB} MB"
            raise bad(message, "Nothing was changed. Split it into smaller files.", current.file.at())
        if any(change.before is None or change.after is None for change in self.changes.values()):
            return parse_dataset(current.file, data)
        cases = current.cases | {case_id: self.case(case_id) for case_id in self.changes}
        return Dataset(current.file, cases, data, reviewed=current.reviewed.union(self.changes))


def _write(dataset: Dataset, change: Callable[[_Draft], None], runs: Path) -> Edit:
    file = dataset.file
    with editing(file, runs):
        # An editor takes no lock, so it may save between our reading and our writing.
        for _ in range(_TRIES):
            draft = _Draft(dataset, parse_dataset(file, file.read_bytes(limits.DATA_FILE_BYTES), dataset))
            change(draft)
            written = draft.result()
            if draft.changes:
                require_replaceable(file)
            if not draft.changes or write_atomically(file.path, written.data, only_if=draft.current.data):
                dataset.cases, dataset.data, dataset.reviewed = written.cases, written.data, written.reviewed
                return Edit(tuple(draft.changes.values()), draft.added_line_end)
    raise bad("the file keeps changing", "Nothing was changed. Try again in a moment.", file.at())


def _lines(data: bytes) -> list[bytes]:
    """Each with its line end. Only LF ends a line."""
    return io.BytesIO(data.removeprefix(codecs.BOM_UTF8)).readlines()


def _row(line: bytes) -> JsonObject:
    return parse_line(line.decode())


def _is_readable(line: bytes) -> bool:
    try:
        _row(line)
    except ValueError:
        return False
    return len(line) <= limits.LINE_BYTES


def _spelt(value: Json) -> bytes:
    return jsontext.readable(value).encode()
