"""`awaiting`, `decide` and `agreement`."""

from typing import TYPE_CHECKING

import click

from punica_evals_tui.cli import options
from punica_evals_tui.cli.output import Output
from punica_evals_tui.datatypes.errors import BadInput, ExitCode, bad, count
from punica_evals_tui.datatypes.json_values import JsonObject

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


def _name(_context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    if value is not None and not value.strip():
        raise bad(f"{parameter.opts[0]} needs a person's name", "Write it as their decisions have it under `by`.")
    return value and value.strip()


def _kind(row: "Row", *, blind: bool) -> str:
    if row.tied and not blind:
        return "tied"
    return "spotCheck" if row.spot_check and not row.unjudged else "answer"


def _row_json(row: "Row | Approval", *, blind: bool) -> JsonObject:
    """A blind row tells nothing of what anyone decided."""
    from punica_evals_tui.datatypes.runs import Approval

    if isinstance(row, Approval):
        return {
            "id": row.id,
            "kind": "approval",
            "suite": row.suite,
            "caseId": row.case_id,
            "output": None,
            "capability": row.capability,
            "input": row.payload,
            "runId": row.run_id,
        }
    listed: JsonObject = {
        "id": row.id,
        "kind": _kind(row, blind=blind),
        "suite": row.suite,
        "caseId": row.case_id,
        "output": row.output,
        "input": row.case.input,
        "count": len(row.samples),
        "rejectedBefore": row.after_rejection and not blind,
        "decision": row.decision.verdict if row.decision and not blind else None,
    }
    if row.variant:
        listed["variant"] = row.variant
    if row.tool_calls:
        listed["toolCalls"] = list(row.tool_calls)
    return listed


def _described(row: "Row | Approval", *, blind: bool) -> str:
    from punica_evals_tui.datatypes.runs import Approval
    from punica_evals_tui.display.answers import preview

    if isinstance(row, Approval):
        return f"approve {row.capability}? {preview(row.payload)}"
    marks: list[str] = []
    if row.decision and not blind:
        marks.append("tied" if row.tied else row.decision.verdict)
    if row.spot_check and not row.unjudged:
        marks.append("spot check")
    if row.variant:
        marks.append(row.variant)
    if row.after_rejection and not blind:
        marks.append("rejected before")
    if len(row.samples) > 1:
        marks.append(f"x{len(row.samples)}")
    return "".join(f"[{mark}] " for mark in marks) + preview(row.output)


@click.command()
@click.option("--all", "decided", is_flag=True, help="Also list the answers that are decided.")
@click.option("--for", "name", metavar="NAME", callback=_name, help="What NAME hasn't decided, with nobody's verdict.")
@click.option("--export", type=click.Path(dir_okay=False), metavar="FILE.csv", help="Write them for a spreadsheet.")
@options.as_json
@click.pass_obj
def awaiting(output: Output, decided: bool, name: str | None, export: str | None, as_json: bool) -> None:
    """List the answers and the calls that await a person."""
    from punica_evals_tui.display.tables import table
    from punica_evals_tui.operations import people
    from punica_evals_tui.operations.suite_state import Row

    if decided and name:
        raise bad("--for already lists what others have decided", "Leave out --all.")
    results, blind = _results(output), name is not None
    rows = people.rows_for(results, name) if name else results.rows(decided=decided)
    answers = [row for row in rows if isinstance(row, Row)]
    if export is not None:
        people.export_sheet(results.bench, answers, export)
    if as_json:
        output.json([_row_json(row, blind=blind) for row in rows])
    elif export is not None:
        output.print(
            f"Wrote {count(len(answers), 'answer')} to {export}. Each verdict is pass or fail, or stays empty."
        )
        output.print("Read it back with: punica-evals decide --from FILE.csv --by NAME")
    elif rows:
        cells = [[row.id, row.suite, row.case_id, _described(row, blind=blind)] for row in rows]
        output.print(table(["id", "suite", "case", ""], cells, ""))
        output.print(f"\nDecide one with: punica-evals decide ID pass|fail {'--by NAME ' if name else ''}[--note TEXT]")
    elif any(runs.latest for runs in results.runs.values()):
        output.print(f"Nothing awaits {name or 'a person'}.")
    else:
        output.print("Nothing has run yet. Start with `punica-evals run`.")


@click.command()
@click.argument("row_id", metavar="ID", required=False)
@click.argument("verdict", type=click.Choice(["pass", "fail"]), required=False)
@click.option("--note", metavar="TEXT", help="Stored with the decision.")
@click.option("--by", metavar="NAME", callback=_name, help="Who decides. Default: git's user.name.")
@click.option("--from", "sheet", metavar="FILE.csv", help="Read the verdicts from a file of `awaiting --export`.")
@click.pass_obj
def decide(
    output: Output, row_id: str | None, verdict: "Ruling | None", note: str | None, by: str | None, sheet: str | None
) -> ExitCode:
    """Decide an answer that `awaiting` lists. For a blocked call, pass approves it once and fail denies it;
    either resumes its run."""
    if sheet is None and row_id is not None and verdict is not None:
        return _decide_one(output, row_id, verdict, note, by)
    if sheet is None or row_id is not None or note is not None or by is None:
        raise bad("decide takes an ID and a verdict, or --from and --by", "See `punica-evals decide --help`.")
    from punica_evals_tui.operations.people import decide_from_sheet

    counts = decide_from_sheet(_results(output), sheet, by)
    said = f"{by} passed {count(counts['pass'], 'answer')} and failed {counts['fail']:,}."
    if undecided := counts["empty"] + counts["note"]:
        said += f" {count(undecided, 'row has', 'rows have')} no verdict."
    if counts["note"]:
        said += f" Of those, {count(counts['note'], 'note is', 'notes are')} kept in `reviewNotes`."
    output.print(said)
    return ExitCode.PASSED


def _decide_one(output: Output, row_id: str, verdict: "Ruling", note: str | None, by: str | None) -> ExitCode:
    from punica_evals_tui.cli.execution import run_and_report
    from punica_evals_tui.cli.reports import Reports
    from punica_evals_tui.datatypes.runs import Approval, RunOptions
    from punica_evals_tui.display.evidence import Evidence
    from punica_evals_tui.display.reports.terminal import verdict_line

    results = _results(output)
    matches = [row for row in results.rows(decided=True) if row_id and row.id.startswith(row_id)]
    if len(matches) != 1:
        message = f"{'several rows have' if matches else 'no row has'} the id '{row_id}'"
        raise bad(message, "See `punica-evals awaiting`.")
    if isinstance(row := matches[0], Approval):
        return run_and_report(
            output,
            lambda runs, control: runs.resume(row.run_id, RunOptions(), control),
            Reports(),
            {row.id: "once" if verdict == "pass" else "deny"},
        )
    earlier = row.decision_by(by or results.user)
    file = results.decide([row], verdict, {} if note is None else {row.key: note}, by)
    output.print(f"{row.case_id}: {verdict}, written to {file.name}")
    if earlier and earlier.verdict != verdict:
        its_note = f", and its note: {earlier.note}" if earlier.note else "."
        output.print(f"It replaces your earlier {earlier.verdict}{its_note}")
    for state in results.runs[row.suite].states[:1]:
        output.print(verdict_line(Evidence(state.result)))
    return ExitCode.PASSED


@click.command()
@click.argument("suite", shell_complete=options.complete_suites)
@click.option("--run", metavar="RUN", help="Default: the suite's last whole run.")
@click.option("--against", metavar="RUN", help="Score every decided answer by today's checks and by that run's.")
@options.approve
@options.as_json
@click.pass_obj
def agreement(
    output: Output, suite: str, run: str | None, against: str | None, approve: tuple[str, ...], as_json: bool
) -> None:
    """Compare each check's verdicts with people's decisions."""
    from punica_evals_tui.display.people import agreement_report
    from punica_evals_tui.operations import people

    if run and against:
        raise bad("--against measures today's checks, not those of a run", "Leave out --run.")
    bench = options.workbench()
    named = run or against
    state = (None if named else bench.last_whole(suite)) or bench.states(named, suite)[0]
    if against:
        from punica_evals_tui.cli.execution import drive
        from punica_evals_tui.datatypes.runs import checked_options

        settings = checked_options(approve=approve)
        engines, warnings = drive(
            output, bench, lambda runs, control: people.agreement_against(runs, state, settings, control)
        )
        for warning in warnings:
            output.warn(f"warning: {warning}")
    else:
        engines = state.agreement()
    between = people.peoples_agreement(state)
    if as_json:
        of_people = {"people": between.to_json()} if between else {}
        output.json(of_people | {engine: found.to_json() for engine, found in engines.items()})
    else:
        output.print(agreement_report(engines, between, None if against else state.result))


COMMANDS = [awaiting, decide, agreement]
