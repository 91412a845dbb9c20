"""Past runs: listing them, labelling one, making one the baseline, and pruning."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from punica_evals_tui.datatypes.errors import BadInput, bad
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.datatypes.runs import checked_options
from punica_evals_tui.operations import Workbench, decisions_about
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.store.baseline import read_baselines, update_baselines
from punica_evals_tui.store.records import SuiteRecord, suites_of
from punica_evals_tui.store.run_file import claimed, delete_run, is_claimed
from punica_evals_tui.store.run_store import RunStore
from punica_evals_tui.store.versions import NewerFormat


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
    seen, past_trials = Counter[str](), set[str]()
    for record in _records(store):
        if wanted in (None, record.id) and seen[record.id] < most:
            is_trial = record.header.options.partial
            needs_decisions = not seen[record.id] or not (is_trial or record.id in past_trials) or not record.status
            past_trials.update([] if is_trial else [record.id])
            decisions = decisions_about(record, workspace) if needs_decisions else None
            try:
                stored = record.result() if decisions is None else None
                results.append(stored or SuiteState(record, decisions or {}).result)
                seen[record.id] += 1
            except BadInput as error:
                store.unreadable[record.header.id] = error
    return results, store.warnings


def baseline_run_ids(bench: Workbench) -> dict[str, str]:
    entries = read_baselines(bench.workspace().baseline_file, with_cases=False).entries
    return {suite: str(entry.get("runId")) for suite, entry in entries.items()}


def audit_trail(bench: Workbench, run: str | None) -> tuple[str, Iterator[dict[str, Json]]]:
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


def make_baseline(bench: Workbench, states: list[SuiteState], *, force: bool = False) -> None:
    if (file := bench.workspace().baseline_file) is None:
        raise bad("a baseline needs a workspace", "Create one with `punica-evals init`.")
    for state in states:
        name = f"run {state.header.id} of '{state.id}'"
        if state.record.status != "completed":
            raise bad(f"{name} did not finish", "Finish it with `punica-evals resume`.")
        if not state.figures.counts.answered:
            raise bad(f"no call answered in {name}", "Choose another run.")
        if state.setup.some_cases and not force:
            raise bad(f"{name} holds only some of the cases", "Choose a whole run, or add --force.")
    by_id = {state.id: state for state in states}
    update_baselines(file, bench.store.folder, by_id, lambda suite, old: by_id[suite].as_baseline(old), force=force)


def prune(bench: Workbench, keep: int, *, dry: bool) -> tuple[list[str], dict[str, str]]:
    """The runs removed, and those spared beyond the newest `keep`, each with why."""
    store, workspace = bench.store, bench.workspace()
    if workspace.suites_unreadable:
        raise BadInput(*workspace.problems)
    needed: dict[str, str] = {}
    for suite, entry in read_baselines(workspace.baseline_file).entries.items():
        needed[str(entry.get("worseThan"))] = f"the better run before the baseline of {suite}"
        needed[str(entry.get("runId"))] = f"the baseline of {suite}"
    seen: set[tuple[str, str]] = set()
    for record in _records(store):
        # A suite's verdict, its undecided answers and its calls to resume come from these two.
        for role in ["the latest run", *["the last whole run"] * record.is_whole]:
            if (role, record.id) not in seen:
                seen.add((role, record.id))
                needed.setdefault(record.header.id, f"{role} of {record.id}")
                if record.header.answers_from and record.status != "completed":
                    needed.setdefault(record.header.answers_from, f"the answers of unfinished run {record.header.id}")
    needed |= {
        run_id: "a newer release wrote it" for run_id, e in store.unreadable.items() if isinstance(e, NewerFormat)
    }
    removed, spared = [], {}
    for run_id in list(store.stamps())[keep:]:
        spared[run_id] = needed.get(run_id, "still going")
        if (run_id not in needed or _is_damaged(store, run_id)) and not is_claimed(store.folder / run_id):
            with suppress(BadInput):
                if not dry:
                    delete_run(store.folder / run_id)
                removed.append(run_id)
                del spared[run_id]
    return removed, spared


def _is_damaged(store: RunStore, run_id: str) -> bool:
    return run_id in store.unreadable and not isinstance(store.unreadable[run_id], NewerFormat)
