"""`show`, `report` and `audit`."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import click

from punica_evals_tui.cli import options
from punica_evals_tui.cli.output import Output

if TYPE_CHECKING:
    from punica_evals_tui.datatypes.cases import Case
    from punica_evals_tui.datatypes.samples import Sample
    from punica_evals_tui.display.evidence import Evidence
    from punica_evals_tui.operations.suite_state import SuiteState


def _sample_json(state: "SuiteState", case: "Case", sample: "Sample", ruling: str | None) -> dict[str, Any]:
    call = sample.trace.call_json()
    if messages := state.messages_of(case, sample):
        call["messages"] = [message.to_chat() for message in messages]
    return {
        "suite": state.setup.id,
        "variant": sample.variant,
        "caseId": sample.case_id,
        "sample": sample.number,
        "output": sample.output,
        "error": sample.error,
        "finishReason": sample.trace.finish_reason,
        "scores": sample.scores,
        "pass": {"pass": True, "fail": False}.get(sample.mark(state.setup)),
        "decision": ruling,
        "verdicts": {engine: verdict.to_json() for engine, verdict in sample.verdicts.items()},
        "call": call,
    }


def _chosen(suite: "SuiteState", cases: tuple[str, ...], failed: bool) -> Iterator[tuple["SuiteState", "Case"]]:
    """Each case with the reference, then with each variant."""
    variants = [suite.of_variant(variant) for variant in (None, *suite.setup.variants)]
    for case in suite.cases(cases or None):
        yield from ((state, case) for state in variants if not failed or {"fail", "error"} & set(state.marks(case.id)))


def _print_cases(
    output: Output, evidence: "Evidence", chosen: Iterable[tuple["SuiteState", "Case"]], *, full: bool
) -> None:
    from punica_evals_tui.display.reports.terminal import verdict_line
    from punica_evals_tui.display.transcript import case_text

    measured = {None: evidence} | {variant.id: evidence.of_variant(variant) for variant in evidence.result.variants}
    for state, case in chosen:
        left = measured[state.variant].departure(case.id) if state.variant in measured else None
        output.print(case_text(state, case, left, full=full))
    output.print(verdict_line(evidence.result))


@click.command()
@options.run_id
@options.one_suite
@click.option("--case", "cases", multiple=True, metavar="ID", help="Only this case. Repeatable.")
@click.option("--failed", is_flag=True, help="Only cases with a failed sample or an error.")
@click.option("--full", is_flag=True, help="Also the prompt as it was sent, long tool results and every score.")
@options.as_json
@click.pass_obj
def show(
    output: Output, run: str | None, suite: str | None, cases: tuple[str, ...], failed: bool, full: bool, as_json: bool
) -> None:
    """Print a run's answers; with --json, a line for each sample."""
    bench = options.workbench()
    states = bench.states(run, suite)
    for case_id in cases:
        if not any(state.case(case_id) for state in states):
            output.warn(f"warning: run {states[0].header.id} has no case '{case_id}'")
    if not as_json:
        from punica_evals_tui.display.evidence import stored_evidence

        for state, evidence in zip(states, stored_evidence(bench, states), strict=True):
            _print_cases(output, evidence, _chosen(state, cases, failed), full=full)
        return
    for state, case in (found for suite_state in states for found in _chosen(suite_state, cases, failed)):
        rulings = state.rulings(case.id)
        for sample in state.samples_of(case.id):
            output.json(_sample_json(state, case, sample, rulings.get(sample.number)), indent=None)


@click.command()
@options.run_id
@options.one_suite
@options.report_files
@options.as_json
@click.pass_obj
def report(output: Output, /, run: str | None, suite: str | None, **flags: Any) -> None:
    """Print a stored run's report with every metric, or write it to files. It makes no call."""
    from punica_evals_tui.cli.reports import Reports
    from punica_evals_tui.datatypes.results import RunResult
    from punica_evals_tui.display.evidence import never_started, stored_evidence
    from punica_evals_tui.display.reports.terminal import run_report

    bench, reports = options.workbench(), Reports.asked_in(flags)
    with reports.around_reading():
        states = bench.states(run, suite)
        evidence = [*stored_evidence(bench, states), *([] if suite else never_started(states))]
    result = RunResult.of([each.result for each in evidence])
    reports.write(result, evidence)
    if reports.as_json:
        output.json(result.to_json())
    elif not reports.files:
        output.print(run_report(result, evidence, output.width, whole=True))


@click.command()
@options.run_id
@options.as_json
@click.pass_obj
def audit(output: Output, run: str | None, as_json: bool) -> None:
    """Print a run's audit trail, a line for each call."""
    from punica_evals_tui.operations.history import audit_trail

    trace_id, entries = audit_trail(options.workbench(), run)
    if not as_json:
        output.print(f"trace {trace_id}")
    for entry in entries:
        if as_json:
            output.json(entry, indent=None)
            continue
        case = "/".join(str(entry[key]) for key in ("suite", "variant", "caseId", "sample") if entry.get(key))
        more = [
            f"{key} {entry[key]}" for key in ("attempts", "latencyMs", "caller", "approval", "error") if entry.get(key)
        ]
        output.print(f"{entry['at']}  {entry['status']:<7} {entry['capability']}  {case}  {', '.join(more)}")


COMMANDS = [show, report, audit]
