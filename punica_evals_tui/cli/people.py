"""`awaiting`, `decide` and `agreement`."""

from typing import TYPE_CHECKING, Any

import click

from punica_evals_tui.cli import options
from punica_evals_tui.cli.output import Output
from punica_evals_tui.datatypes.errors import BadInput, ExitCode, bad

if TYPE_CHECKING:
    from punica_evals_tui.datatypes.cases import Ruling
    from punica_evals_tui.datatypes.runs import Approval
    from punica_evals_tui.operations.results import WorkspaceResults
    from punica_evals_tui.operations.suite_state import Row


def _results(output: Output) -> "WorkspaceResults":
    from punica_evals_tui.operations.results import WorkspaceResults

    results = WorkspaceResults(options.workbench())
    results.load_datasets()
    if results.problems:
        raise BadInput(*results.problems)
    for warning in results.unreadable_runs:
        output.warn(f"warning: {warning}")
    return results


def _row_json(row: "Row | Approval") -> dict[str, Any]:
    from punica_evals_tui.datatypes.runs import Approval

    if isinstance(row, Approval):
        head = {"id": row.id, "kind": "approval", "suite": row.suite, "caseId": row.case_id, "output": None}
        return head | {"capability": row.capability, "input": row.payload, "runId": row.run_id}
    kind = "spotCheck" if row.spot_check and not row.unjudged else "answer"
    head = {"id": row.id, "kind": kind, "suite": row.suite, "caseId": row.case_id, "output": row.output}
    more = {"input": row.case.input, "count": len(row.samples), "rejectedBefore": row.after_rejection}
    more |= {"decision": row.decision and row.decision.verdict}
    return (
        head | more | {key: value for key, value in (("variant", row.variant), ("toolCalls", row.tool_calls)) if value}
    )


@click.command()
@click.option("--all", "decided", is_flag=True, help="Also list the answers that are decided.")
@options.as_json
@click.pass_obj
def awaiting(output: Output, decided: bool, as_json: bool) -> None:
    """List the answers and the calls that await a person."""
    from punica_evals_tui.display.answers import preview
    from punica_evals_tui.display.tables import table

    def what(row: dict[str, Any]) -> str:
        if row["kind"] == "approval":
            return f"approve {row['capability']}? {preview(row['input'])}"
        tags = [
            row["decision"],
            row["kind"] == "spotCheck" and "spot check",
            row.get("variant"),
            row["rejectedBefore"] and "rejected before",
            row["count"] > 1 and f"x{row['count']}",
        ]
        return "".join(f"[{tag}] " for tag in tags if tag) + preview(row["output"])

    results = _results(output)
    rows = [_row_json(row) for row in results.rows(decided=decided)]
    if as_json:
        output.json(rows)
    elif rows:
        output.print(
            table(["id", "suite", "case", ""], [[r["id"], r["suite"], r["caseId"], what(r)] for r in rows], "")
        )
        output.print("\nDecide one with: punica-evals decide ID pass|fail [--note TEXT]")
    elif any(runs.latest for runs in results.runs.values()):
        output.print("Nothing awaits a person.")
    else:
        output.print("Nothing has run yet. Start with `punica-evals run`.")


@click.command()
@click.argument("row_id", metavar="ID")
@click.argument("verdict", type=click.Choice(["pass", "fail"]))
@click.option("--note", metavar="TEXT", help="Stored with the decision.")
@click.pass_obj
def decide(output: Output, row_id: str, verdict: "Ruling", note: str | None) -> ExitCode:
    """Decide an answer in that list. For a blocked call, pass approves it once and fail denies it;
    either resumes its run."""
    from punica_evals_tui.cli.execution import run_and_report
    from punica_evals_tui.cli.reports import Reports
    from punica_evals_tui.datatypes.runs import Approval, RunOptions
    from punica_evals_tui.display.reports.terminal import verdict_line

    results = _results(output)
    matches = [row for row in results.rows(decided=True) if row_id and row.id.startswith(row_id)]
    if len(matches) != 1:
        raise bad(
            f"{'several rows have' if matches else 'no row has'} the id '{row_id}'",
            "See `punica-evals awaiting`.",
        )
    if isinstance(row := matches[0], Approval):
        return run_and_report(
            output,
            lambda runs, control: runs.resume(row.run_id, RunOptions(), control),
            Reports(),
            {row.id: "once" if verdict == "pass" else "deny"},
        )
    file = results.decide([row], verdict, {} if note is None else {row.key: note})
    output.print(f"{row.case_id}: {verdict}, written to {file.name}")
    for state in results.runs[row.suite].states[:1]:
        output.print(verdict_line(state.result))
    return ExitCode.PASSED


@click.command()
@click.argument("suite", shell_complete=options.complete_suites)
@click.option("--run", metavar="RUN", help="Default: the suite's last whole run.")
@options.as_json
@click.pass_obj
def agreement(output: Output, suite: str, run: str | None, as_json: bool) -> None:
    """Compare each engine's verdicts with people's decisions."""
    from punica_evals_tui.display.past import agreement_report

    bench = options.workbench()
    whole = None if run else bench.store.last_whole(bench.source(suite))
    state = bench.states(whole.header.id if whole else run, suite)[0]
    engines = state.agreement()
    if as_json:
        output.json({engine: found.to_json() for engine, found in engines.items()})
    else:
        output.print(agreement_report(engines, state.result))


COMMANDS = [awaiting, decide, agreement]
