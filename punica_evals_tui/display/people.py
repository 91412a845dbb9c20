"""How far engines agree with people, and people with each other."""

from rich.text import Text

from punica_evals_tui.datatypes.errors import count
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.display import figures, findings
from punica_evals_tui.display.answers import preview
from punica_evals_tui.display.tables import Cell, listed, paragraphs, table
from punica_evals_tui.display.text import line, lines, one_line
from punica_evals_tui.operations.people import Agreement, PeoplesAgreement

_CHANGES = {
    "better": "got better",
    "worse": "got worse",
    "same": "gives the same verdicts",
    "unclear": "differs by no more than chance",
}


def agreement_report(
    engines: dict[str, Agreement], people: PeoplesAgreement | None, result: SuiteResult | None
) -> Text:
    sentences = [sentence for engine, found in engines.items() for sentence in _against(engine, found)]
    if people:
        kappa = "" if people.kappa is None else f" (kappa {people.kappa:.3f})"
        sentences.append(
            f"People agree with each other on {people.agreement:.1%} of {count(people.n, 'answer')}{kappa}."
        )
    differences = (listed(f"Where {engine} differs", _differences(found)) for engine, found in engines.items())
    return paragraphs([lines(*map(line, sentences)), agreement_table(engines, result), *differences])


def agreement_table(engines: dict[str, Agreement], result: SuiteResult | None) -> Text:
    """With each engine's corrected rate in that run under it."""
    rows: list[list[Cell]] = [
        [
            engine,
            f"{found.n:,}",
            figures.NONE if found.agreement is None else f"{found.agreement:.1%}",
            figures.NONE if found.kappa is None else f"{found.kappa:.3f}",
            Text(_reading(found), "dim"),
        ]
        for engine, found in engines.items()
    ]
    corrected = findings.corrected_lines(result) if result else []
    if result and not corrected and (waiting := result.counts.spot_checks_awaiting):
        corrected = [f"{count(waiting, 'spot check awaits', 'spot checks await')} a person; a corrected rate needs 20"]
    return lines(
        table(["check", "answers", "agreement", "kappa", ""], rows), *(line(f"  {said}", "bold") for said in corrected)
    )


def _reading(found: Agreement) -> str:
    if not found.n:
        return "decide some of the answers that it judged"
    if found.n < 20:
        return "too few decisions to tell"
    if found.kappa is None:
        return "needs both passes and fails"
    if found.kappa >= 0.8:
        return "close agreement"
    return "fair: read the differences" if found.kappa >= 0.6 else "weak"


def _against(engine: str, found: Agreement) -> list[str]:
    if (against := found.against) is None:
        return []
    if found.agreement is None or against.agreement is None:
        sentences = [
            f"{engine} can't be compared: no decided answer got a verdict both today and from the earlier run."
        ]
    else:
        p_value = "" if against.p_value is None else f" (p = {against.p_value:.2g})"
        sentences = [
            f"{engine} {_CHANGES[against.change]}: it agrees with people on {found.agreement:.1%} of"
            f" {count(found.n, 'answer')}, and did on {against.agreement:.1%}."
            f" It fixed {against.fixed:,} and broke {against.broke:,}{p_value}."
        ]
    if against.left_out:
        sentences.append(
            f"  Left out: {count(against.left_out, 'answer')} that it can't score from the decision alone."
        )
    return sentences


def _differences(found: Agreement) -> list[list[Cell]]:
    rows: list[list[Cell]] = []
    for row in found.differ:
        said = line(preview(row.output))
        if row.note:
            said += Text(f"  note: {one_line(row.note)}")
        if row.reason:
            said += Text(f"  check's reason: {one_line(row.reason)}", "dim")
        rows.append([row.case_id, f"check: {row.engine}", f"person: {row.person}", said])
    return rows
