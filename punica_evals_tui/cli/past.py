"""`history`, `baseline` and `prune`."""

from contextlib import suppress

import click

from punica_evals_tui.cli import options
from punica_evals_tui.cli.output import Output
from punica_evals_tui.datatypes.errors import BadInput, count

_HISTORY_FIELDS = {
    *("run_id", "trace_id", "started_at", "status", "passed", "reason", "label", "partial"),
    *("counts", "metrics", "target", "target_spend", "engine_spend", "latency_ms", "seconds"),
    *("baseline_worse_than", "stopped_early"),
}


@click.command()
@click.argument("suite", required=False, shell_complete=options.complete_suites)
@click.option("--last", type=click.IntRange(1), default=30, show_default=True, help="Runs of each suite.")
@options.as_json
@click.pass_obj
def history(output: Output, suite: str | None, last: int, as_json: bool) -> None:
    """List past runs, newest first."""
    from punica_evals_tui.display import past
    from punica_evals_tui.display.tables import sections
    from punica_evals_tui.operations.history import baseline_run_ids, recent_results

    bench, baselines = options.workbench(), {}
    with suppress(BadInput):  # history is how one finds the run for `baseline --force`
        baselines = baseline_run_ids(bench)
    results, warnings = recent_results(bench, suite, last)
    for warning in warnings:
        output.warn(f"warning: {warning}")
    if as_json:
        marks = [{"suite": r.id, "isBaseline": baselines.get(r.id) == r.run_id} for r in results]
        output.json(
            [
                more | r.model_dump(by_alias=True, include=_HISTORY_FIELDS)
                for r, more in zip(results, marks, strict=True)
            ]
        )
        return
    names = dict.fromkeys(result.id for result in results)
    parts = (past.suite_history([r for r in results if r.id == name], baselines.get(name)) for name in names)
    output.print(sections(parts) or (f"There is no run of '{suite}' yet." if suite else "There is no run yet."))


@click.command()
@options.run_id
@options.one_suite
@click.option("--force", is_flag=True, help="Overwrite an unreadable or newer baseline; take a partial run.")
@options.as_json
@click.pass_obj
def baseline(output: Output, run: str | None, suite: str | None, force: bool, as_json: bool) -> None:
    """Make a run the baseline of its suites."""
    from punica_evals_tui.operations.history import make_baseline, require_todays_target

    bench = options.workbench()
    states = bench.states(run, suite)
    if run is None:
        require_todays_target(bench, states)
    make_baseline(bench, states, force=force)
    for state in () if as_json else states:
        output.print(f"{state.id}: run {state.header.id} is now the baseline")
    if as_json:
        output.json({"version": 1, "runId": states[0].header.id, "suites": [state.setup.id for state in states]})


@click.command()
@click.option("--keep", type=click.IntRange(0), default=20, show_default=True, help="The newest runs to keep.")
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
@options.as_json
@click.pass_obj
def prune(output: Output, keep: int, dry_run: bool, as_json: bool) -> None:
    """Delete old run records, except those with a label, and those that a baseline or a verdict needs."""
    from punica_evals_tui.operations.history import prune as prune_runs

    removed, spared = prune_runs(options.workbench(), keep, dry=dry_run)
    if as_json:
        output.json({"version": 1, "removed": removed, "spared": spared})
        return
    for run_id, why in spared.items():
        output.print(f"kept {run_id}: {why}")
    output.print(f"{'Would remove' if dry_run else 'Removed'} {count(len(removed), 'run')}.")


COMMANDS = [history, baseline, prune]
