"""`baseline` and `prune`."""

import click

from punica_evals_tui.cli import options
from punica_evals_tui.cli.output import Output
from punica_evals_tui.datatypes.errors import count


@click.command()
@options.run_id
@options.one_suite
@click.option("--force", is_flag=True, help="Take a trial or an outage; replace an unreadable or newer baseline.")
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


COMMANDS = [baseline, prune]
