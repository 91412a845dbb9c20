"""`show`, `report` and `audit`."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import click

from punica_evals_tui.cli import options
from punica_evals_tui.cli.output import Output
from punica_evals_tui.datatypes.errors import BadInput, count

if TYPE_CHECKING:
    from punica_evals_tui.datatypes.cases import Case
    from punica_evals_tui.display.evidence import Evidence
    from punica_evals_tui.operations.cases import CaseList
    from punica_evals_tui.operations.filters import Filter


class _Choice(NamedTuple):
    """Which cases `show` was asked for."""

    where: "Filter"
    case_ids: tuple[str, ...]
    failed: bool
    limit: int | None

    def lists(self, cases: "CaseList") -> list["CaseList"]:
        """The variant that the filter names; else the suite's own target, then each variant."""
        from punica_evals_tui.operations.filters import Field

        if self.where.value_of(Field.VARIANT) is not None:
            return [cases.chosen_by(self.where)]
        return [cases, *map(cases.of_variant, cases.variant_ids)]

    def ids(self, cases: "CaseList") -> list[str]:
        """Worst first where a filter or a limit picks them, else in the dataset's order."""
        ids = cases.ids(self.where) if self.where or self.limit else cases.state.case_ids
        named = set(self.case_ids)
        return [case_id for case_id in ids if case_id in named] if named else ids

    def shown(self, cases: "CaseList") -> Iterator[tuple["CaseList", "Case"]]:
        """Each case, with every list whose answers to it are wanted."""
        lists, left = self.lists(cases), self.limit
        failing = {listed: set(listed.failed()) for listed in lists} if self.failed else None
        for case_id in self.ids(cases):
            wanted = [listed for listed in lists if failing is None or case_id in failing[listed]]
            if wanted and (case := cases.state.case(case_id)):
                yield from ((listed, case) for listed in wanted)
                if left is not None and (left := left - 1) == 0:
                    return


def _understanding(choice: _Choice, evidence: Sequence["Evidence"]) -> list[tuple["Evidence", "CaseList"]]:
    """The suites that have the variant and the metric that the filter names. It is bad input if none has."""
    found, refusals = [], []
    for suite in evidence:
        if cases := suite.cases:
            try:
                cases.require_known(choice.where)
                found.append((suite, cases))
            except BadInput as refusal:
                refusals.append(refusal)
    if refusals and not found:
        raise refusals[0]
    return found


def _print_cases(output: Output, evidence: "Evidence", cases: "CaseList", choice: _Choice, *, full: bool) -> None:
    from punica_evals_tui.display.evidence import departure_of
    from punica_evals_tui.display.reports.terminal import verdict_line
    from punica_evals_tui.display.transcript import case_text

    is_empty = True
    for listed, case in choice.shown(cases):
        output.print(case_text(listed.state, case, departure_of(listed, case.id), full=full))
        is_empty = False
    if is_empty:
        output.print(f"No case of {evidence.result.id} matches.")
    output.print(verdict_line(evidence))


def _print_groups(output: Output, suites: Sequence["CaseList"], choice: _Choice, *, as_json: bool) -> None:
    from punica_evals_tui.display.reports.sections import groups_table, show_command
    from punica_evals_tui.display.reports.terminal import block_text
    from punica_evals_tui.display.tables import heading
    from punica_evals_tui.operations.filters import Filter

    entries = []
    for cases in suites:
        listed = cases.chosen_by(choice.where)
        failed = listed.failed(choice.ids(cases) if choice.where or choice.case_ids else None)
        groups = listed.groups(failed)[: choice.limit]
        named = [{"name": group.name, "by": group.by, "cases": group.case_ids} for group in groups]
        entries.append({"id": cases.state.id, "failed": len(failed), "groups": named})
        if not as_json:
            output.print(heading(f"{cases.state.id}: {count(len(failed), 'case')} failed"))
            if groups:
                output.print(block_text(groups_table(listed, groups), None))
                largest = Filter((*choice.where.terms, *groups[0].filter.terms))
                command = show_command(cases.state.header.id, "--where", str(largest))
                output.print(f"To read the largest group: {command}")
    if as_json:
        output.json({"version": 1, "suites": entries})


@click.command()
@options.run_id
@options.one_suite
@click.option("--case", "case_ids", multiple=True, metavar="ID", help="Only this case. Repeatable.")
@click.option("--failed", is_flag=True, help="Only cases with a failed answer or an error.")
@click.option("--where", multiple=True, metavar="FILTER", help="Only the cases that match, such as 'is:regressed'.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Only the N worst cases, or the N largest groups.")
@click.option("--groups", is_flag=True, help="Count the failed cases by cause and by tag.")
@click.option("--full", is_flag=True, help="Also the prompt as it was sent, long tool results and every score.")
@options.as_json
@click.pass_obj
def show(
    output: Output,
    run: str | None,
    suite: str | None,
    case_ids: tuple[str, ...],
    failed: bool,
    where: tuple[str, ...],
    limit: int | None,
    groups: bool,
    full: bool,
    as_json: bool,
) -> None:
    """Print a run's answers, or its kinds of failure."""
    from punica_evals_tui.display.evidence import stored_evidence
    from punica_evals_tui.operations.filters import Filter
    from punica_evals_tui.operations.sample_lines import sample_results

    if groups and full:
        raise click.UsageError("--full is for answers, and --groups prints none")
    terms = tuple(term for text in where for term in Filter.parse(text).terms)
    choice, bench = _Choice(Filter(terms), case_ids, failed, limit), options.workbench()
    states = bench.states(run, suite)
    for case_id in case_ids:
        if not any(state.has_case(case_id) for state in states):
            output.warn(f"warning: run {states[0].header.id} has no case '{case_id}'")
    suites = _understanding(choice, stored_evidence(bench, states))
    for result in (evidence.result for evidence, _ in suites if evidence.result.status != "completed"):
        output.warn(f"warning: {result.id} has not finished, so answers are missing ({result.reason})")
    if groups:
        _print_groups(output, [cases for _, cases in suites], choice, as_json=as_json)
        return
    for evidence, cases in suites:
        if not as_json:
            _print_cases(output, evidence, cases, choice, full=full)
            continue
        for listed, case in choice.shown(cases):
            for sample in sample_results(listed.state, case):
                output.json(sample.to_json(), indent=None)


@click.command()
@options.run_id
@options.one_suite
@options.report_files
@options.as_json
@click.pass_obj
def report(output: Output, /, run: str | None, suite: str | None, as_json: bool, **files: str | None) -> None:
    """Print a stored run's report with every metric, or write it to files. It makes no call."""
    from punica_evals_tui.cli.reports import Reports
    from punica_evals_tui.datatypes.results import RunResult
    from punica_evals_tui.display.evidence import never_started, stored_evidence
    from punica_evals_tui.display.reports.terminal import run_report

    bench, reports = options.workbench(), Reports.to(as_json=as_json, **files)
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
