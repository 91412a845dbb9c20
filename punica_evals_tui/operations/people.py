"""Working with several people: what each has yet to decide, a sheet for one with no terminal, and their agreement."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from punica_evals_tui.datatypes.cases import Note, now
from punica_evals_tui.datatypes.errors import BadInput, Problem, Unfinished, bad
from punica_evals_tui.datatypes.runs import RunOptions
from punica_evals_tui.hub.review.agreement import Agreement, PeoplesAgreement, between_people
from punica_evals_tui.hub.review.awaiting import Row
from punica_evals_tui.hub.review.sheet import Entry, read_sheet, sheet_of
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.results import WorkspaceResults
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.store import dataset_edits
from punica_evals_tui.store.dataset_edits import Edit, NewDecision
from punica_evals_tui.store.run_store import new_header
from punica_evals_tui.workspace.dataset import Dataset
from punica_evals_tui.workspace.disk import File, write_atomically, write_failure
from punica_evals_tui.workspace.jsonl import MOST_PROBLEMS

if TYPE_CHECKING:
    from punica_evals_tui.operations.runs import Control, Runs

__all__ = ["Agreement", "PeoplesAgreement"]


def rows_for(results: WorkspaceResults, name: str) -> list[Row]:
    """The answers that await or that others decided, less this person's. Their order tells nothing of any verdict."""
    return [row for runs in results.runs.values() for row in runs.rows(decided=True) if not row.decision_by(name)]


def export_sheet(bench: Workbench, rows: Sequence[Row], path: str) -> None:
    """It replaces no file but a sheet that nobody has filled in."""
    file = File(bench.start / path, path)
    if file.exists() and not _is_untouched_sheet(file):
        raise bad("the file exists, and may hold someone's work", "Give another name, or delete it first.", file.at())
    try:
        write_atomically(file.path, sheet_of(rows))
    except OSError as error:
        raise write_failure(file, error) from None


def _is_untouched_sheet(file: File) -> bool:
    with suppress(BadInput):
        return all(entry.answer is not None and not entry.verdict and not entry.note for entry in read_sheet(file))
    return False


@dataclass
class _Write:
    """What a sheet adds to one dataset."""

    dataset: Dataset
    decisions: list[NewDecision] = field(default_factory=list)
    notes: list[tuple[str, Note]] = field(default_factory=list)


def decide_from_sheet(results: WorkspaceResults, path: str, by: str) -> Counter[str]:
    """All rows or none. It counts the rows: `pass`, `fail`, `note` for one with only a note, and `empty`."""
    entries = read_sheet(File(results.bench.start / path, path))
    writes: dict[str, _Write] = {}
    counts: Counter[str] = Counter()
    for entry, row in _with_rows(entries, results):
        counts[entry.verdict or ("note" if entry.note else "empty")] += 1
        if entry.verdict or entry.note:
            dataset = results.writable_dataset(row.suite)
            _add(writes.setdefault(str(dataset.file.path.resolve()), _Write(dataset)), entry, row, by)
    done: list[tuple[Dataset, Edit]] = []
    try:
        for write in writes.values():
            edit = dataset_edits.write_decisions(write.dataset, write.decisions, results.runs_folder, write.notes)
            done.append((write.dataset, edit))
    except (BadInput, Unfinished):
        for dataset, edit in done:
            dataset_edits.undo(dataset, edit, results.runs_folder)
        raise
    return counts


def _add(write: _Write, entry: Entry, row: Row, by: str) -> None:
    """What the dataset already says is left as it is, so that a sheet can be read twice."""
    if entry.verdict is None:
        case = write.dataset.cases.get(row.case_id)
        known = [(note.note, note.by, note.output) for note in case.review_notes] if case else []
        if (entry.note, by, row.output) not in known:
            write.notes.append((row.case_id, Note(entry.note, by, now(), row.output)))
        return
    new, earlier = row.new_decision(entry.verdict, by, entry.note or None), row.decision_by(by)
    is_known = earlier and (earlier.verdict, earlier.note) == (new.decision.verdict, new.decision.note)
    if not is_known:
        write.decisions.append(new)


def _with_rows(entries: list[Entry], results: WorkspaceResults) -> list[tuple[Entry, Row]]:
    """Each answer once. Raises BadInput with every line at fault."""
    missing, rows = {entry.id for entry in entries}, {}
    for known in _every_row(results):
        if (row_id := known.id) in missing:
            rows[row_id] = known
            missing.remove(row_id)
        if not missing:
            break
    problems: list[Problem] = []
    found: dict[str, tuple[Entry, Row]] = {}
    for entry in entries:
        if (row := rows.get(entry.id)) is None:
            remedy = "Keep each id as it was exported, and read the sheet where its run is stored."
            problems.append(Problem(f"no answer has the id '{entry.id[:40]}'", remedy, entry.place))
        elif not entry.shows_the_answer_of(row):
            remedy = "Put it back, and write any correction under `note`. If nobody edited it, save it as CSV UTF-8."
            problems.append(Problem("the answer is not the one that was exported", remedy, entry.place))
        else:
            first, _ = found.setdefault(entry.id, (entry, row))
            if (first.verdict, first.note) != (entry.verdict, entry.note):
                message = f"line {first.place.line} has this answer too, with another verdict or note"
                problems.append(Problem(message, "Keep one of them.", entry.place))
    if problems:
        raise BadInput(*problems[:MOST_PROBLEMS])
    return list(found.values())


def _every_row(results: WorkspaceResults) -> Iterator[Row]:
    """Today's first. A sheet may come back after newer runs have given other answers."""
    yield from (row for row in results.rows(decided=True) if isinstance(row, Row))
    for suite_id in results.runs:
        for stored in results.stored_results(suite_id):
            if state := results.state(suite_id, stored.run_id):
                for variant in (None, *state.setup.variants):
                    yield from state.of_variant(variant).review.rows(decided=True)


def peoples_agreement(state: SuiteState) -> PeoplesAgreement | None:
    """Over all of the dataset's decisions, whichever run gave the answers."""
    return between_people(state.annotations.cases.values())


async def agreement_against(
    runs: "Runs", earlier: SuiteState, options: RunOptions, control: "Control"
) -> tuple[dict[str, Agreement], list[str]]:
    """Today's engines beside those of that run, on every decided answer of the dataset; and any warnings."""
    from punica_evals_tui.hub.running.decided_answers import DecidedAnswers

    header = new_header("compare", options)
    async with runs.session(header, control) as session:
        workspace = session.callables.workspace
        workspace.require_sound()
        suite = workspace.suite(earlier.record.source)
        answers = await DecidedAnswers.plan(suite, earlier.record, session.callables, session.gateway)
        with runs.recording(header, session.gateway):
            return await answers.measure(), answers.warnings
