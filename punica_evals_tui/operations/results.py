"""Each suite of a workspace with its current runs, and what awaits a person across all of them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from punica_evals_tui.datatypes.cases import Note, Ruling, now
from punica_evals_tui.datatypes.errors import BadInput, Problem, bad, collecting
from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.datatypes.runs import Approval
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.annotations import Annotations
from punica_evals_tui.operations.suite_state import Row, SuiteState
from punica_evals_tui.store import dataset_edits
from punica_evals_tui.store.dataset_edits import Edit
from punica_evals_tui.store.records import SuiteRecord, suite_of, suites_of
from punica_evals_tui.workspace import git
from punica_evals_tui.workspace.dataset import Dataset
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.suite import Suite
from punica_evals_tui.workspace.workspace import Workspace

__all__ = ["CurrentRuns", "Suite", "WorkspaceResults"]

_HISTORY = 100


@dataclass
class CurrentRuns:
    """The runs that stand for one suite now."""

    # The last whole run, which gives the suite its verdict.
    whole: SuiteState | None = None
    # The latest run where that is a later one: a trial, an unfinished run, or one in progress.
    beside: SuiteState | None = None

    @property
    def latest(self) -> SuiteState | None:
        return self.beside or self.whole

    @property
    def standing(self) -> SuiteState | None:
        """The one to show for the suite: its last whole run, and until there is one, its latest."""
        return self.whole or self.beside

    @property
    def states(self) -> list[SuiteState]:
        return [state for state in (self.whole, self.beside) if state]

    @property
    def approvals(self) -> list[Approval]:
        return self.beside.approvals if self.beside else []

    @property
    def _with_variants(self) -> list[SuiteState]:
        return [state.of_variant(variant) for state in self.states for variant in (None, *state.setup.variants)]

    @property
    def awaiting_count(self) -> int:
        """Answers and blocked calls. Quick, however many answers of the last whole run await."""
        if not self.states:
            return 0
        first, *others = (state.review for state in self._with_variants)
        more = {row.key: row.case_id for review in others if review.awaiting for row in review.rows(decided=False)}
        in_both = {row.key for case_id in set(more.values()) for row in first.rows_of(case_id) if row.awaiting}
        return first.awaiting + len(more.keys() - in_both) + len(self.approvals)

    @property
    def flagged_cases(self) -> set[str]:
        """Those that had an answer rejected when the run was first read."""
        return {case_id for state in self.states[:1] for case_id, flagged in state.review.flagged.items() if flagged}

    def rows(self, *, decided: bool) -> list[Row]:
        """An answer that several runs or variants gave is one row. Spot checks keep the order of their draw."""
        if len(states := self._with_variants) <= 1:
            return states[0].review.rows(decided=decided) if states else []
        distinct: dict[object, Row] = {}
        for state in states:
            for row in state.review.rows(decided=decided):
                distinct.setdefault(row.key, row)
        position = {case_id: index for index, case_id in enumerate(states[0].case_ids)}
        return sorted(distinct.values(), key=lambda row: (row.draw_rank, position.get(row.case_id, len(position))))


@dataclass(frozen=True)
class DatasetWrite:
    """One step that `undo` can take back."""

    suite: str
    edit: Edit
    # For a decision, the answer that it was about.
    row: Row | None


class WorkspaceResults:
    """The suites with their runs and decisions, kept up to date for a front end.

    Making one reads no sample, and of the datasets only the lines with decisions.
    """

    def __init__(self, bench: Workbench, also: Sequence[str] = ()) -> None:
        """`also` names JSON suites to show beside the workspace's own."""
        self.bench, self.root = bench, bench.root
        self._also = list(also)
        self._datasets: dict[Path, Dataset] = {}
        # By dataset.
        self._annotations: dict[Path, Annotations] = {}
        # The latest write to a dataset, for `undo`.
        self.last_write: DatasetWrite | None = None
        self._stamps: dict[str, tuple[int, ...]] = {}
        self._past: dict[tuple[str, str], tuple[tuple[int, ...], SuiteResult]] = {}
        self._suites: dict[str, Suite] = {}
        self._opened: list[SuiteState] = []
        # By suite id, in the order to show them.
        self.runs: dict[str, CurrentRuns] = {}
        self.problems: list[Problem] = []
        self.unreadable_runs: list[str] = []
        # The cases whose decisions the last `decide` or `undo` found changed: its own, and any of another process.
        self.last_decided: set[str] = set()
        # The last workspace that could be read, and the last that was tried, which tells what to watch.
        self.workspace = self.attempted = Workspace(self.root, self._datasets)
        self._take(self.workspace, with_datasets=False)

    def reload(self) -> None:
        """Read the files again, datasets too. Where one is broken, the last good state stays."""
        self._take(Workspace(self.root, self._datasets), with_datasets=True)

    def load_datasets(self) -> None:
        """Read every dataset whole, so that a broken one shows in `problems`. It may take a while."""
        problems = list(self.problems)
        for name in self.runs:
            with collecting(problems):
                self.suite(name)
        self.problems = list(dict.fromkeys(problems))

    def suite(self, suite_id: str) -> Suite:
        """With its dataset, which is read on first use. Raises BadInput."""
        if suite_id not in self._suites:
            self._suites[suite_id] = self.workspace.suite(suite_id)
        return self._suites[suite_id]

    def loaded_suite(self, suite_id: str) -> Suite | None:
        """Like `suite`, but it reads nothing."""
        return self._suites.get(suite_id)

    def dataset_bytes(self) -> int:
        size = 0
        for config in self.workspace.config.suites:
            with suppress(OSError, ValueError):
                size += self.workspace.file(config.dataset).path.stat().st_size
        return size

    def _take(self, workspace: Workspace, *, with_datasets: bool) -> None:
        self.attempted, problems = workspace, list(workspace.problems)
        suites = workspace.suites([*self._also, *(workspace.suite_ids if with_datasets else ())], problems)
        annotations = {}
        for file in dict.fromkeys(workspace.file(config.dataset) for config in workspace.config.suites):
            # With the datasets read whole, what is wrong in one is among the problems already.
            with collecting([] if with_datasets else problems):
                annotations[file.path.resolve()] = Annotations.read(file if file.exists() else None)
        self.problems = list(dict.fromkeys(problems))
        if problems and self.runs:
            return
        self.workspace, self._annotations = workspace, annotations
        self._suites = {suite.id: suite for suite in suites}
        self.runs = {name: CurrentRuns() for name in [*self._suites.keys() - workspace.suite_ids, *workspace.suite_ids]}
        self._stamps, self._opened = {}, []
        self.poll()

    def poll(self) -> bool:
        """Take in what any process has written to the run records. True if a state was replaced."""
        store = self.bench.store
        stamps = store.stamps()
        died = any(runs.beside and runs.beside.live and not runs.beside.still_running() for runs in self.runs.values())
        if stamps == self._stamps and not died:
            return False
        known = {
            (state.header.id, state.id): state
            for runs in self.runs.values()
            for state in runs.states
            if stamps.get(state.header.id) == self._stamps.get(state.header.id) and not (died and state.live)
        }
        self._stamps, found = stamps, {name: CurrentRuns() for name in self.runs}
        for run in store.newest_first():
            with suppress(BadInput):
                for record in suites_of(run):
                    if (runs := found.get(record.id)) and not runs.whole and (record.is_whole or not runs.beside):
                        state = known.get((run.header.id, record.id)) or self._state_of(record)
                        if record.is_whole:
                            runs.whole = state
                        else:
                            runs.beside = state
            if all(runs.whole for runs in found.values()):
                break
        self.runs, self.unreadable_runs = found, store.warnings
        return True

    def _state_of(self, record: SuiteRecord) -> SuiteState:
        return SuiteState(record, self.annotations(record.source))

    def annotations(self, suite_id: str) -> Annotations:
        """The decisions, tags and notes in the suite's dataset, also of cases that have not been run."""
        file = self.workspace.dataset_file(suite_id)
        return self._annotations.setdefault(file.path.resolve(), Annotations()) if file else Annotations()

    def state(self, suite_id: str, run_id: str | None) -> SuiteState | None:
        """Any stored run of the suite, which then follows decisions too. None where it is not on this machine."""
        current = self.runs.get(suite_id, CurrentRuns()).states
        if found := next((s for s in current + self._opened if (s.id, s.header.id) == (suite_id, run_id)), None):
            return found
        with suppress(BadInput):
            if (run := self.bench.store.get(run_id)) and (record := suite_of(run, suite_id)):
                self._opened = [*self._opened[-7:], state := self._state_of(record)]
                return state
        return None

    def history(self, suite_id: str) -> list[SuiteResult]:
        """The suite's runs, newest first. Those in `runs` have today's verdict; others, the one they ended with."""
        current = {state.header.id: state for state in self.runs.get(suite_id, CurrentRuns()).states}
        stored = self.stored_results(suite_id)
        return [current[result.run_id].result if result.run_id in current else result for result in stored]

    def stored_results(self, suite_id: str) -> list[SuiteResult]:
        """As they ended, newest first. It opens each record anew, so another thread may call it."""
        results, store = [], self.bench.store
        for record in islice(store.of_suite(suite_id), _HISTORY):
            name = record.header.id, suite_id
            stamp = self._stamps.get(record.header.id, ())
            with suppress(BadInput):
                if name not in self._past or self._past[name][0] != stamp:
                    self._past[name] = stamp, record.result() or SuiteState(record).result
                results.append(self._past[name][1])
        self.unreadable_runs = store.warnings
        return results

    def files(self) -> list[Path]:
        """All that a reload reads, as the last attempt found it."""
        named = self.attempted.files() + [suite.dataset.file for suite in self._suites.values()]
        return list(dict.fromkeys(file.path for file in named))

    @property
    def runs_folder(self) -> Path:
        return self.bench.store.folder

    def known_contents(self) -> dict[Path, bytes]:
        """The datasets as they were last read or written, so that a watcher can ignore our own decisions."""
        return {suite.dataset.file.path: suite.dataset.data for suite in self._suites.values()}

    @property
    def awaiting_count(self) -> int:
        return sum(runs.awaiting_count for runs in self.runs.values())

    def rows(self, *, decided: bool = False) -> list[Row | Approval]:
        """New answers to cases that were rejected before, then blocked calls, then the rest in the datasets' order."""
        flagged: list[Row | Approval] = []
        others: list[Row | Approval] = []
        for runs in self.runs.values():
            rows, first = runs.rows(decided=decided), runs.flagged_cases
            flagged += [row for row in rows if row.case_id in first] if first else []
            others += [row for row in rows if row.case_id not in first] if first else rows
        return [*flagged, *(approval for runs in self.runs.values() for approval in runs.approvals), *others]

    @cached_property
    def user(self) -> str:
        """Whose name goes on a decision or a note."""
        return git.user_name(self.root)

    def decide(self, rows: Sequence[Row], verdict: Ruling, notes: Mapping[object, str], by: str | None = None) -> File:
        """Rows of one suite, as one step to undo. `notes` go by a row's key; without one, an earlier note stays."""
        new = [row.new_decision(verdict, by or self.user, notes.get(row.key)) for row in rows]
        dataset = self.writable_dataset(rows[0].suite)
        self._keep(rows[0].suite, dataset_edits.write_decisions(dataset, new, self.runs_folder), rows[0])
        return dataset.file

    def note(self, suite_id: str, case_id: str, text: str, output: Json = None) -> None:
        """A remark with no verdict, on the case or on one answer to it."""
        note = Note(text, self.user, now(), output)
        self._keep(suite_id, dataset_edits.add_note(self.writable_dataset(suite_id), case_id, note, self.runs_folder))

    def tag(self, suite_id: str, case_ids: Iterable[str], name: str, *, remove: bool = False) -> None:
        write = dataset_edits.remove_tag if remove else dataset_edits.add_tag
        self._keep(suite_id, write(self.writable_dataset(suite_id), case_ids, name, self.runs_folder))

    def tags_in_use(self, suite_id: str) -> list[str]:
        """The most used first."""
        uses = Counter(tag for case in self.annotations(suite_id).cases.values() for tag in case.tags)
        return [tag for tag, _ in uses.most_common()]

    def add_case(self, suite_id: str, line: JsonObject) -> None:
        """`line` is such as {"id", "input", "expect"}."""
        self._keep(suite_id, dataset_edits.append_case(self.writable_dataset(suite_id), line, self.runs_folder))

    def delete_case(self, suite_id: str, case_id: str) -> None:
        self._keep(suite_id, dataset_edits.delete_case(self.writable_dataset(suite_id), case_id, self.runs_folder))

    def undo(self, write: DatasetWrite) -> None:
        """Takes back one of the writes above. A refusal is BadInput, and changes nothing."""
        dataset_edits.undo(self.writable_dataset(write.suite), write.edit, self.runs_folder)
        self._follow(write)

    def writable_dataset(self, suite_id: str) -> Dataset:
        dataset = self.suite(suite_id).dataset if suite_id in self.runs else None
        if dataset is None or not dataset.takes_decisions:
            remedy = "Give it one with `punica-evals import`."
            raise bad(f"decisions, tags and notes are kept in a jsonl dataset, and '{suite_id}' has none", remedy)
        return dataset

    def _keep(self, suite_id: str, edit: Edit, row: Row | None = None) -> None:
        self.last_write = DatasetWrite(suite_id, edit, row)
        self._follow(self.last_write)

    def _follow(self, write: DatasetWrite) -> None:
        """Several suites may share a dataset, and another process may have decided other cases meanwhile."""
        annotations = self.annotations(write.suite)
        changed = annotations.update(self.suite(write.suite).dataset.reviewed_cases())
        self.last_decided = changed.union(write.edit.case_ids)
        for state in [*self._opened, *(state for runs in self.runs.values() for state in runs.states)]:
            if state.annotations is annotations:
                for case_id in changed:
                    state.decisions_changed(case_id)
