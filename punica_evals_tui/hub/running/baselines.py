"""When a run's suites become the baseline by themselves."""

from collections.abc import Mapping
from pathlib import Path

from punica_evals_tui.datatypes.errors import BadInput, Unfinished, count
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.datatypes.runs import RunHeader
from punica_evals_tui.hub.analysis.baseline_entry import entry_for
from punica_evals_tui.hub.running.suite_run import SuiteRun
from punica_evals_tui.store.baseline import Baseline, update_baselines
from punica_evals_tui.workspace.workspace import Workspace


def move_baselines(
    workspace: Workspace, runs: Path, header: RunHeader, ended: Mapping[str, tuple[SuiteRun, SuiteResult]]
) -> dict[str, SuiteResult]:
    """Writes the file once for the whole run. Gives the results that now have something more to say."""
    file, policy = workspace.baseline_file, workspace.config.baseline_update
    if file is None or policy == "manual" or header.kind != "run" or not header.options.may_move_baseline:
        return {}
    fit = [
        name
        for name, (_, result) in ended.items()
        if result.status == "completed" and result.counts.answered and (policy == "always" or result.passed)
    ]
    warnings: dict[str, str] = {}
    written: dict[str, Baseline] = {}

    def replace(name: str, old: Baseline | None) -> Baseline | None:
        suite, result = ended[name]
        if old and old.run_id != result.run_id:
            # Otherwise small drops would add up unseen, and a failure would pass when run again.
            if suite.plan.setup.rules.guards_regression:
                return None
            if old.started_at > result.started_at:
                warnings[name] = f"the baseline is from a later run ({old.started_at}), so it stays"
                return None
        totals = suite.totals[None]
        if len(totals.answered - totals.with_engine_errors) * 2 < result.counts.cases:
            warnings[name] = "fewer than half the cases were answered and scored, so this run is not made the baseline"
            return None
        lacking = result.counts.cases - len(totals.answered - totals.with_engine_errors)
        if lacking and suite.plan.setup.rules.guards_regression:
            warnings[name] = (
                f"the new baseline lacks scores for {count(lacking, 'case')}, which noRegression therefore won't guard."
                " `punica-evals resume` fills them in"
            )
        entry = _entry(suite, result, old)
        return None if old and entry.has_the_figures_of(old) else written.setdefault(name, entry)

    try:
        if fit:
            update_baselines(file, runs, fit, replace)
    except (BadInput, Unfinished) as error:
        written, warnings = {}, dict.fromkeys(fit, f"the baseline was not updated: {error}")
    results = {name: ended[name][1] for name in (*warnings, *written)}
    for name, warning in warnings.items():
        results[name] = results[name].model_copy(update={"warnings": [*results[name].warnings, warning]})
    for name, entry in written.items():
        update = {"baseline_updated": True, "baseline_worse_than": entry.worse_than}
        results[name] = results[name].model_copy(update=update)
    return results


def _entry(suite: SuiteRun, result: SuiteResult, old: Baseline | None) -> Baseline:
    plan, totals = suite.plan, suite.totals[None]
    unanswered = totals.with_failed_calls - totals.answered
    entry = entry_for(result, plan.setup, plan.cases, totals.case_means, old, unanswered, totals.with_engine_errors)
    changes = {metric.change for metric in result.metrics.values()}
    # Noise between equally bad runs must not make the report forget the good one.
    inherited = None if "better" in changes else result.baseline_worse_than
    worse_than = inherited or (result.baseline_run_id if "worse" in changes else None)
    return entry.model_copy(update={"worse_than": worse_than})
