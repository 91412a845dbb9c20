"""`run`, `resume` and `rescore`."""

from typing import Any

import click

from punica_evals_tui.cli import options
from punica_evals_tui.cli.output import Output
from punica_evals_tui.datatypes.errors import ExitCode


def _execute(output: Output, action: str, subject: Any, flags: dict[str, Any]) -> ExitCode:
    from punica_evals_tui.cli.execution import run_and_report
    from punica_evals_tui.cli.reports import Reports

    reports = Reports.asked_in(flags)
    return run_and_report(
        output,
        lambda runs, control: getattr(runs, action)(subject, options.run_options(output, flags), control),
        reports,
    )


@click.command()
@options.suites
@options.selection
@click.option("--stop-early", is_flag=True, help="Stop a suite once it is sure to fail.")
@options.label
@options.concurrency
@options.execution
@click.pass_obj
def run(output: Output, /, suites: tuple[str, ...], **flags: Any) -> ExitCode:
    """Run suites, or all of them, and give the verdict. Exits 1 where one fails."""
    return _execute(output, "run", suites, flags)


@click.command()
@options.run_id
@options.concurrency
@options.execution
@click.pass_obj
def resume(output: Output, /, run: str | None, **flags: Any) -> ExitCode:
    """Make only the calls of a run that are missing or failed."""
    return _execute(output, "resume", run, flags)


@click.command()
@options.run_id
@options.judge
@options.label
@options.execution
@click.pass_obj
def rescore(output: Output, /, run: str | None, **flags: Any) -> ExitCode:
    """Score a run's stored answers again, with no target call."""
    return _execute(output, "rescore", run, flags)


COMMANDS = [run, resume, rescore]
