"""Past runs: listing them, labelling one, making one the baseline, and pruning."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from punica_evals_tui.datatypes.errors import BadInput, bad
from punica_evals_tui.datatypes.json_values import JsonObject
from punica_evals_tui.datatypes.results import Change, SuiteResult
from punica_evals_tui.datatypes.runs import checked_options
from punica_evals_tui.hub.changes import Fingerprint, diff
from punica_evals_tui.hub.stored_facts import StoredFacts, set_baselines
from punica_evals_tui.operations import Workbench, decisions_about
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.store import case_index
from punica_evals_tui.store.baseline import baseline_runs, read_baselines, read_baselines_at
from punica_evals_tui.store.records import SuiteRecord, suite_of, suites_of
from punica_evals_tui.store.run_file import Damaged, claimed, delete_run, is_claimed
from punica_evals_tui.store.run_store import RunStore
from punica_evals_tui.workspace import git
from punica_evals_tui.workspace.disk import why
from punica_evals_tui.workspace.workspace import Workspace


def _records(store: RunStore) -> Iterator[SuiteRecord]:
    for run in store.newest_first():
        try:
            yield from suites_of(run)
        except BadInput as error:
            store.unreadable[run.header.id] = error


def recent_results(bench: Workbench, suite: str | None, most: int) -> tuple[list[SuiteResult], list[str]]:
    """Newest first, and a warning for each run that can't be read.

    A suite's latest run, and its latest that is no trial, have their verdict as decisions stand now.
    The others have the one that they ended with.
    """
    store, workspace, wanted = bench.store, bench.workspace(), suite and bench.source(suite)
    results: list[SuiteResult] = []
    listed = Counter[str]()
    # The suites that have a run in the list that is no trial.
    with_whole_run: set[str] = set()
    for record in _records(store):
        if wanted not in (None, record.id) or listed[record.id] >= most:
            continue
        is_trial = record.header.options.partial
        is_current = not listed[record.id] or not (is_trial or record.id in with_whole_run)
        if not is_trial:
            with_whole_run.add(record.id)
        decisions = decisions_about(record, workspace) if is_current or not record.status else None
        try:
            stored = record.result() if decisions is None else None
            results.append(stored or SuiteState(record, decisions).result)
            listed[record.id] += 1
        except BadInput as error:
            store.unreadable[record.header.id] = error
    return results, store.warnings


def baseline_run_ids(bench: Workbench) -> dict[str, str]:
    entries = read_baselines(bench.workspace().baseline_file).entries
    return {suite: str(entry.get("runId")) for suite, entry in entries.items()}


def audit_trail(bench: Workbench, run: str | None) -> tuple[str, Iterator[JsonObject]]:
    """The trace id, and every line under it: a pipeline and the runs that it started share one."""
    store = bench.store
    trace_id = store.find(run, any_kind=True).header.trace_id
    runs = (other for other in store.newest_first() if other.header.trace_id == trace_id)
    return trace_id, (entry for other in runs for entry in other.audit_entries())


def label_run(bench: Workbench, run_id: str, label: str) -> None:
    """An empty label removes the one that is there."""
    run = bench.store.find(run_id)
    options = run.header.options.model_copy(update={"label": checked_options(label=label.strip() or None).label})
    with claimed(run.folder):
        run.save_header(run.header.model_copy(update={"options": options}))


def require_todays_target(bench: Workbench, states: list[SuiteState]) -> None:
    """For a run that nobody named: after a checkout, the latest one may hold another branch's answers."""
    from punica_evals_tui.hub.running.today import another_targets, new_answers_needed
    from punica_evals_tui.hub.targets.resolving import Callables

    workspace = bench.workspace()
    for state in states:
        suite = workspace.suite(state.record.source, state.header.options.judge)
        if edits := new_answers_needed(state.record, suite, Callables.of(workspace)):
            raise another_targets(state.record, edits, "baseline")


def make_baseline(bench: Workbench, states: list[SuiteState], *, force: bool = False) -> None:
    if (file := bench.workspace().baseline_file) is None:
        raise bad("a baseline needs a workspace", "Create one with `punica-evals init`.")
    set_baselines(file, bench.store.folder, [(StoredFacts(state.record), state.result) for state in states], force)


class _PastRun:
    """Reading a large run's cases takes seconds, so they are read only where they differ from another run's."""

    def __init__(self, record: SuiteRecord, result: SuiteResult) -> None:
        self._record, setup = record, record.setup
        engines = setup.engines, setup.engine_settings
        self._settings = Fingerprint(setup.target, setup.samples, *engines, {}, answering_models=result.models_seen)

    @cached_property
    def _cases_digest(self) -> str:
        return case_index.cases_digest(self._record)

    @cached_property
    def _with_cases(self) -> Fingerprint:
        return Fingerprint.of_record(self._record)._replace(answering_models=self._settings.answering_models)

    def changes_since(self, before: "_PastRun") -> list[Change]:
        if self._cases_digest == before._cases_digest:
            return diff(before._settings, self._settings).changes
        return diff(before._with_cases, self._with_cases).changes


def changes_between(bench: Workbench, results: Sequence[SuiteResult]) -> dict[str, list[Change]]:
    """By run id, what differs from the whole run before it. `results` are one suite's, newest first."""
    found: dict[str, list[Change]] = {}
    store, before = bench.store, None
    for result in reversed(results):
        with suppress(BadInput):
            if record := suite_of(store.open(result.run_id), result.id):
                now = _PastRun(record, result)
                if before:
                    found[result.run_id] = now.changes_since(before)
                if record.is_whole:
                    before = now
    return found


def prune(bench: Workbench, keep: int, *, dry: bool) -> tuple[list[str], dict[str, str]]:
    """The runs removed, and those spared beyond the newest `keep`, each with why."""
    store, workspace = bench.store, bench.workspace()
    workspace.require_suites()
    old_runs = list(store.stamps())[keep:]
    needed = (
        _in_use(store)
        | _named_on_branches(workspace, old_runs)
        | baseline_runs(read_baselines(workspace.baseline_file))
    )
    for run_id, error in store.unreadable.items():
        if not isinstance(error, Damaged):
            needed.setdefault(run_id, error.problems[0].message)
    removed, spared = [], {}
    for run_id in old_runs:
        if reason := needed.get(run_id) or _delete(store.folder / run_id, dry):
            spared[run_id] = reason
        else:
            removed.append(run_id)
    return removed, spared


def _in_use(store: RunStore) -> dict[str, str]:
    """The runs that a person named, and those behind each suite's verdict, undecided answers and `resume`."""
    needed = {run.header.id: f"labelled '{run.header.label}'" for run in store.newest_first() if run.header.label}
    latest: dict[str, SuiteRecord] = {}
    last_whole: dict[str, SuiteRecord] = {}
    for record in _records(store):
        latest.setdefault(record.id, record)
        if record.is_whole:
            last_whole.setdefault(record.id, record)
    for role, records in (("the last whole run", last_whole), ("the latest run", latest)):
        for record in records.values():
            needed[record.header.id] = f"{role} of {record.id}"
            if record.header.answers_from and record.status != "completed":
                needed.setdefault(record.header.answers_from, f"the answers of unfinished run {record.header.id}")
    return needed


def _named_on_branches(workspace: Workspace, run_ids: list[str]) -> dict[str, str]:
    root, needed = workspace.root, dict[str, str]()
    for ref in git.local_branches(root) if workspace.exists and run_ids else ():
        branch = ref.removeprefix("refs/heads/")
        try:
            needed |= {
                run_id: f"{role} on {branch}" for run_id, role in baseline_runs(read_baselines_at(root, ref)).items()
            }
        except BadInput:  # such as a file with conflict marks, which still names its runs
            data = git.file_at(root, ref, workspace.file(workspace.config.baseline).name) or b""
            needed |= {run_id: f"in the baseline on {branch}" for run_id in run_ids if run_id.encode() in data}
    return needed


def _delete(folder: Path, dry: bool) -> str | None:
    """Gives why it could not be deleted."""
    if is_claimed(folder):
        return "still going"
    try:
        if not dry:
            delete_run(folder)
    except BadInput:
        return "still going"
    except OSError as error:
        return f"it can't be deleted ({why(error)})"
    return None
