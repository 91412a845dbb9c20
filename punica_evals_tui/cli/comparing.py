"""`compare` and `history`."""

from contextlib import suppress
from typing import TYPE_CHECKING

import click

from punica_evals_tui.cli import options
from punica_evals_tui.cli.output import Output
from punica_evals_tui.datatypes.errors import BadInput, ExitCode, bad

if TYPE_CHECKING:
    from punica_evals_tui.datatypes.results import SuiteResult
    from punica_evals_tui.display.past import History
    from punica_evals_tui.operations import Workbench
    from punica_evals_tui.operations.suite_state import SuiteState

    Pairs = list[tuple[SuiteState, SuiteState]]

_HISTORY_FIELDS = {
    *("run_id", "trace_id", "started_at", "status", "passed", "reason", "label", "partial", "commit", "dirty"),
    *("counts", "metrics", "target", "target_spend", "engine_spend", "user_spend", "latency_ms", "first_token_ms"),
    *("seconds", "baseline_worse_than", "stopped_early"),
}
_RUNS_LISTED, _RUNS_DRAWN = 30, 500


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
@click.option("--by", "engine", metavar="CHECK", help="Also ask this check, such as judge, which answers are better.")
@options.approve
@click.option("--markdown", type=click.Path(dir_okay=False), metavar="FILE", help="Write a Markdown report.")
@options.html
@options.as_json
@click.pass_obj
def compare(
    output: Output,
    first: str,
    second: str,
    suite: str | None,
    engine: str | None,
    approve: tuple[str, ...],
    markdown: str | None,
    html: str | None,
    as_json: bool,
) -> ExitCode:
    """Put two runs side by side, with A in the baseline's place. Each is a RUN, or RUN:VARIANT."""
    from punica_evals_tui.cli.reports import Reports
    from punica_evals_tui.datatypes.results import RunResult
    from punica_evals_tui.display.evidence import Evidence
    from punica_evals_tui.display.reports.terminal import suite_report
    from punica_evals_tui.display.tables import paragraphs
    from punica_evals_tui.operations.cases import CaseList

    bench, reports = options.workbench(), Reports.to(markdown=markdown, html=html)
    with reports.around_work() if engine else reports.around_reading():
        pairs = _pairs(bench, first, second, suite)
        results = _measured(output, bench, pairs, engine, approve)
    evidence = [
        Evidence.of(CaseList(b, a, figures=result, is_comparison=True), result)
        for (a, b), result in zip(pairs, results, strict=True)
    ]
    if as_json:
        a, b = pairs[0]
        output.json({"version": 1, "a": a.header.id, "b": b.header.id, "suites": [r.to_json() for r in results]})
    else:
        output.print(paragraphs(suite_report(each.result, output.width, each) for each in evidence))
    output.flush()
    reports.write(RunResult.of(results), evidence)
    return ExitCode.UNFINISHED if any(r.preference and r.preference.errors for r in results) else ExitCode.PASSED


@click.command()
@click.argument("suite", required=False, shell_complete=options.complete_suites)
@click.option(
    "--last",
    type=click.IntRange(1),
    metavar="N",
    help=f"Runs of each suite: {_RUNS_LISTED} unless given, and {_RUNS_DRAWN} with --html.",
)
@click.option("--html", type=click.Path(dir_okay=False), metavar="FILE", help="Draw each metric over time.")
@options.as_json
@click.pass_obj
def history(output: Output, suite: str | None, last: int | None, html: str | None, as_json: bool) -> None:
    """List past runs, newest first, with what changed before each."""
    from punica_evals_tui.cli.reports import Reports
    from punica_evals_tui.display.past import History
    from punica_evals_tui.display.tables import paragraphs
    from punica_evals_tui.operations.history import baseline_run_ids, changes_between, recent_results

    bench, reports, baselines = options.workbench(), Reports.to(html=html), {}
    with suppress(BadInput):  # history is how one finds the run for `baseline --force`
        baselines = baseline_run_ids(bench)
    results, warnings = recent_results(bench, suite, last or (_RUNS_DRAWN if html else _RUNS_LISTED))
    for warning in warnings:
        output.warn(f"warning: {warning}")
    by_suite: dict[str, list[SuiteResult]] = {}
    for result in results:
        by_suite.setdefault(result.id, []).append(result)
    histories = {
        name: History(runs, baselines.get(name), changes_between(bench, runs)) for name, runs in by_suite.items()
    }
    if html:
        from punica_evals_tui.display.reports.html.history import history_page

        reports.write_page(history_page(list(histories.values())))
    if as_json:
        output.json([_history_json(result, histories[result.id]) for result in results])
    elif not results:
        output.print(f"There is no run of '{suite}' yet." if suite else "There is no run yet.")
    elif not html:
        output.print(paragraphs(each.text() for each in histories.values()))


def _history_json(result: "SuiteResult", history: "History") -> dict[str, object]:
    return {
        "suite": result.id,
        "isBaseline": history.baseline_run_id == result.run_id,
        **result.model_dump(by_alias=True, include=_HISTORY_FIELDS),
        "changedSincePrevious": [change.to_json() for change in history.changes.get(result.run_id, ())],
    }


COMMANDS = [compare, history]
