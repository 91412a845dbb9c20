"""The baseline file around a run: finding each suite's entry before it, and writing it after."""

from collections.abc import Container, Mapping, Sequence
from pathlib import Path

from punica_evals_tui.datatypes.errors import BadInput, Unfinished, some
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.datatypes.runs import RunHeader, RunOptions
from punica_evals_tui.hub import changes
from punica_evals_tui.hub.analysis.baseline_rules import Candidate, Move, next_baseline
from punica_evals_tui.hub.running.plan import Plan
from punica_evals_tui.hub.running.suite_run import SuiteRun
from punica_evals_tui.store.baseline import Baseline, Baselines, editing_baselines, read_baselines, read_baselines_at
from punica_evals_tui.workspace.suite import BUILTIN
from punica_evals_tui.workspace.workspace import Workspace


def attach_baselines(plans: Sequence[Plan], workspace: Workspace, options: RunOptions) -> None:
    """Raises BadInput where the file can't be read."""
    ref = options.baseline_ref
    try:
        stored = read_baselines_at(workspace.root, ref) if ref else read_baselines(workspace.baseline_file)
        names = [_entry_name(stored, plan, workspace.suite_ids) for plan in plans]
        for plan, name in zip(plans, names, strict=True):
            plan.baseline = stored.get(name)
    except BadInput as error:
        # Without this way through, a fresh clone could make no run to give `baseline --force`.
        if ref or not options.no_baseline:
            raise
        for plan in plans:
            plan.warn(str(error))
            plan.update_setup(baseline_unreadable=True)
        return
    unclaimed = [name for name in _gone(stored, workspace.suite_ids) if name not in names]
    for plan, name in zip(plans, names, strict=True):
        if name != plan.suite.id:
            plan.warn(f"'{plan.suite.id}' is compared with the baseline of '{name}', which has gone and had its cases")
        elif plan.baseline is None and ref:
            plan.warn(f"{ref} has no baseline for '{plan.suite.id}'")
        elif plan.baseline is None and unclaimed:
            advice = "If this suite is the same one, rename the entry; else remove it"
            plan.warn(f"the baseline has an entry for {some(unclaimed)}, which evals.yaml doesn't list. {advice}")


def _gone(stored: Baselines, listed: Container[str]) -> list[str]:
    own = (name for name in stored.entries if name != BUILTIN and not name.lower().endswith((".json", ".jsonc")))
    return [name for name in own if name not in listed]


def _entry_name(stored: Baselines, plan: Plan, listed: Container[str]) -> str:
    """The suite's own id or, where it was renamed, that of a suite that has gone and most of whose cases it has."""
    name = plan.suite.id
    if name in stored.entries or name not in listed:
        return name
    # Two suites that have gone may have shared a dataset, so of those the one with the closer target wins.
    closeness = {}
    for other in _gone(stored, listed):
        if old := stored.get(other):
            paired = sum(bool(old.paired_means(case)) for case in plan.suite.dataset.cases.values())
            if paired * 2 > len(old.cases):
                closeness[other] = paired, -len(changes.target_changes(old.target, plan.setup.target))
    return max(closeness, key=closeness.__getitem__, default=name)


def move_baselines(
    workspace: Workspace, runs: Path, header: RunHeader, ended: Mapping[str, tuple[SuiteRun, SuiteResult]]
) -> dict[str, SuiteResult]:
    """Writes the file once for the whole run. Gives the results that now have something more to say."""
    file, policy = workspace.baseline_file, workspace.config.baseline_update
    if file is None or policy == "manual" or header.kind != "run" or not header.options.may_move_baseline:
        return {}
    fit = {
        name: (suite, result)
        for name, (suite, result) in ended.items()
        if result.status == "completed" and result.counts.answered and (result.passed or policy != "onPass")
    }
    if not fit:
        return {}
    moves: dict[str, Move] = {}
    try:
        with editing_baselines(file, runs) as stored:
            earlier = {name: _entry_name(stored, suite.plan, workspace.suite_ids) for name, (suite, _) in fit.items()}
            before = {name: stored.get(earlier[name]) for name in fit}
            for name, (suite, result) in fit.items():
                old = before[name]
                moves[name] = move = _move(_candidate(suite, result), old, unless_worse=policy == "unlessWorse")
                if entry := move.entry or (old if earlier[name] != name else None):
                    stored.remove(earlier[name])
                    stored.put(name, entry)
    except (BadInput, Unfinished) as error:
        moves = dict.fromkeys(fit, Move(warning=f"the baseline was not updated: {error}"))
    return {name: _told(fit[name][1], move) for name, move in moves.items() if move != Move()}


def _candidate(suite: SuiteRun, result: SuiteResult) -> Candidate:
    plan, totals = suite.plan, suite.totals[None]
    unanswered = totals.with_failed_calls - totals.answered
    gaps = unanswered, totals.with_engine_errors
    return Candidate(result, plan.setup, plan.cases, totals.case_means, result.passed, *gaps)


def _move(run: Candidate, old: Baseline | None, *, unless_worse: bool) -> Move:
    if old and old.run_id != run.measured.run_id and old.started_at > run.measured.started_at:
        return Move(warning=f"the baseline is from a later run ({old.started_at}), so it stays")
    if run.is_outage:
        return Move(warning="too few cases were answered and scored, so this run is not made the baseline")
    return next_baseline(run, old, unless_worse=unless_worse)


def _told(result: SuiteResult, move: Move) -> SuiteResult:
    """What became of the baseline is known only after the verdict, on which it depends."""
    better = move.entry.worse_than if move.entry else None
    update = {
        "baseline_updated": move.entry is not None,
        "baseline_note": move.note,
        # Only the run that took the better one's place says so.
        "baseline_worse_than": better if better == result.baseline_run_id else None,
        "warnings": [*result.warnings, move.warning] if move.warning else result.warnings,
    }
    return result.model_copy(update=update)
