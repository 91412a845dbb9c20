"""`blame`."""

from typing import TYPE_CHECKING

import click

from punica_evals_tui.cli import options
from punica_evals_tui.cli.output import Output
from punica_evals_tui.datatypes.errors import ExitCode

if TYPE_CHECKING:
    from punica_evals_tui.datatypes.blame import Blame
    from punica_evals_tui.operations.runs import Control, Runs


@click.command()
@click.argument("suite", required=False, shell_complete=options.complete_suites)
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True, metavar="N", help="Cases to try.")
@click.option(
    "--max-calls", type=click.IntRange(1), default=500, show_default=True, metavar="N", help="Stop at this many calls."
)
@click.option("--max-cost", type=float, metavar="USD", help="Stop at this cost.")
@options.approve
@options.as_json
@click.pass_obj
def blame(
    output: Output,
    suite: str | None,
    limit: int,
    max_calls: int,
    max_cost: float | None,
    approve: tuple[str, ...],
    as_json: bool,
) -> ExitCode:
    """Find which change broke the last run's cases, by trying them with changes undone."""
    from punica_evals_tui.cli.execution import drive
    from punica_evals_tui.datatypes.blame import BlameOptions
    from punica_evals_tui.display.blame import blame_report

    async def work(runs: "Runs", control: "Control") -> tuple["Blame", bool]:
        found = await runs.blame(suite, BlameOptions(limit, max_calls, max_cost, approve), control)
        return found, control.stopping

    found, was_interrupted = drive(output, options.workbench(), work)
    if as_json:
        output.json(found.to_json())
    else:
        output.print(blame_report(found))
    return ExitCode.INTERRUPTED if was_interrupted else ExitCode.PASSED


COMMANDS = [blame]
