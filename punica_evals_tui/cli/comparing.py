"""`compare`."""

from typing import TYPE_CHECKING, Any

import click

from punica_evals_tui.cli import options
from punica_evals_tui.cli.output import Output
from punica_evals_tui.datatypes.errors import ExitCode, bad

if TYPE_CHECKING:
    from punica_evals_tui.datatypes.results import SuiteResult
    from punica_evals_tui.operations import Workbench
    from punica_evals_tui.operations.suite_state import SuiteState

    Pairs = list[tuple[SuiteState, SuiteState]]


def _pairs(bench: "Workbench", first: str, second: str, suite: str | None) -> "Pairs":
    earlier = {state.id: state for state in bench.variant_states(first, suite)}
    pairs = [(earlier[b.id], b) for b in bench.variant_states(second, suite) if b.id in earlier]
    if not pairs:
        raise bad("those runs have no suite in common", "See `punica-evals history`.")
    return pairs


def _measured(
    output: Output, bench: "Workbench", pairs: "Pairs", engine: str | None, approve: tuple[str, ...]
) -> list["SuiteResult"]:
    """Each B against its A, with the engine's preference where one is named."""
    results = [b.against(a) for a, b in pairs]
    if engine is None:
        return results
    from punica_evals_tui.cli.execution import drive

    how = options.run_options(output, {"approve": approve})
    preferences = drive(output, bench, lambda runs, control: runs.prefer(pairs, engine, how, control))
    for warning in filter(None, (warning for _, warning in preferences)):
        output.warn(f"warning: {warning}")
    return [
        result.model_copy(update={"preference": found, "warnings": [*result.warnings, *filter(None, [warning])]})
        for result, (found, warning) in zip(results, preferences, strict=True)
    ]


@click.command()
@click.argument("first", metavar="A")
@click.argument("second", metavar="B")
@options.one_suite
@click.option("--by", "engine", metavar="ENGINE", help="Also ask this engine which answers are better.")
@options.approve
@options.html
@options.as_json
@click.pass_obj
def compare(
    output: Output, /, first: str, second: str, suite: str | None, engine: str | None, **flags: Any
) -> ExitCode:
    """Put two runs side by side, with A in the baseline's place. Each is a RUN, or RUN:VARIANT."""
    from punica_evals_tui.cli.reports import Reports
    from punica_evals_tui.datatypes.results import RunResult
    from punica_evals_tui.display import past
    from punica_evals_tui.display.evidence import compared
    from punica_evals_tui.display.tables import sections

    bench, reports = options.workbench(), Reports.asked_in(flags)
    with reports.around_work() if engine else reports.around_reading():
        pairs = _pairs(bench, first, second, suite)
        results = _measured(output, bench, pairs, engine, flags["approve"])
    sides = [(a, b, result) for (a, b), result in zip(pairs, results, strict=True)]
    if reports.as_json:
        ids = {"a": pairs[0][0].header.id, "b": pairs[0][1].header.id}
        output.json({"version": 1, **ids, "suites": [result.to_json() for result in results]})
    else:
        output.print(sections(past.comparison(*side) for side in sides))
    output.flush()
    reports.write(RunResult.of(results), [compared(*side) for side in sides])
    return ExitCode.UNFINISHED if any(r.preference and r.preference.errors for r in results) else ExitCode.PASSED


COMMANDS = [compare]
