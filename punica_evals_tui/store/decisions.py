"""Write a person's decisions into a dataset, and take them back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.cases import Case, Decision
from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.store import splice
from punica_evals_tui.workspace.dataset import Dataset, parse_case, read_dataset
from punica_evals_tui.workspace.disk import editing, write_atomically
from punica_evals_tui.workspace.jsonl import BLANK

_TRIES = 20


@dataclass(frozen=True)
class Edit:
    """Enough to undo one write."""

    case_id: str
    before: bytes
    after: bytes
    # Each decision that was written, with the text of the entry that it replaced.
    written: list[tuple[Decision, bytes | None]]


def write_decisions(dataset: Dataset, case_id: str, decisions: Sequence[Decision], runs: Path) -> Edit:
    written: list[tuple[Decision, bytes | None]] = []

    def apply(line: bytes) -> bytes:
        written.clear()
        for decision in decisions:
            index = _index_of(decision, _case(dataset, line).decisions)
            written.append((decision, None if index is None else splice.entry_text(line, index)))
            line = splice.set_entry(line, index, jsontext.readable(decision.to_json()).encode())
        return line

    return Edit(case_id, *_rewrite_line(dataset, case_id, apply, runs), written)


def undo_decisions(dataset: Dataset, edit: Edit, runs: Path) -> None:
    def revert(line: bytes) -> bytes:
        if line == edit.after:
            return edit.before
        # The line was edited since, so take back only what we put there.
        for decision, replaced in reversed(edit.written):
            current = _case(dataset, line).decisions
            if decision not in current:
                message = f"the decision on '{edit.case_id}' was changed elsewhere, so it was not undone"
                raise bad(message, "Decide it again to change it.", dataset.file.at())
            line = splice.set_entry(line, current.index(decision), replaced)
        return line

    _rewrite_line(dataset, edit.case_id, revert, runs)


def _index_of(decision: Decision, entries: Sequence[Decision]) -> int | None:
    """The entry in force for the same answer: the last that holds."""
    holding = [i for i, entry in enumerate(entries) if entry.holds_for(decision.answer_hash, decision.input_hash)]
    return holding[-1] if holding else None


def _row(line: bytes) -> dict[str, Json]:
    row: dict[str, Json] = jsontext.loads(line.decode().strip(BLANK), unique_keys=True)
    return row


def _case(dataset: Dataset, line: bytes, number: int = 0) -> Case:
    return parse_case(_row(line), dataset.file, number, dataset.version)


def _rewrite_line(dataset: Dataset, case_id: str, change: Callable[[bytes], bytes], runs: Path) -> tuple[bytes, bytes]:
    """Change the case's line in the file as it is now, and bring `dataset` up to date with it."""
    file = dataset.file
    with editing(file, runs):
        for _ in range(_TRIES):
            current = read_dataset(file, dataset)
            file.require_writable()
            if case_id not in current.cases:
                raise bad(f"the case '{case_id}' is no longer here", "Nothing was changed.", file.at())
            number = current.cases[case_id].line
            lines = current.data.split(b"\n")
            before = lines[number - 1]
            lines[number - 1] = after = change(before)
            _verify(before, after, dataset, number)
            data = b"\n".join(lines)
            if write_atomically(file.path, data, only_if=current.data):
                dataset.cases, dataset.warnings = current.cases, current.warnings
                dataset.cases[case_id] = _case(dataset, after, number)
                dataset.data = data
                return before, after
    raise bad("the file keeps changing", "Nothing was changed. Try again in a moment.", file.at())


def _verify(before: bytes, after: bytes, dataset: Dataset, number: int) -> None:
    """Never write a line that we couldn't read back, or whose other fields differ."""
    try:
        sound = _row(before) | {"decisions": None} == _row(after) | {"decisions": None}
    except ValueError:
        sound = False
    if not sound or len(after) > limits.LINE_BYTES:
        message = "with this answer the line would pass the limits on length or nesting"
        raise bad(message, "Nothing was changed. Give the case an `expect` instead.", dataset.file.at(number))
