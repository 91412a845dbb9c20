"""Past runs: their history, two side by side, and checks against people."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from rich.text import Text

from punica_evals_tui.datatypes.errors import count
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.datatypes.results import Change, SuiteResult
from punica_evals_tui.display import figures, findings, metrics
from punica_evals_tui.display.answers import preview
from punica_evals_tui.display.evidence import Evidence
from punica_evals_tui.display.figures import number
from punica_evals_tui.display.reports.terminal import suite_report
from punica_evals_tui.display.tables import Cell, Grid, heading, listed, paragraphs, table
from punica_evals_tui.display.text import line, lines, one_line
from punica_evals_tui.operations.cases import CaseList
from punica_evals_tui.operations.suite_state import Agreement, SuiteState


def whole_runs(newest_first: Sequence[SuiteResult]) -> list[SuiteResult]:
    """Those whose figures belong on one line over time, oldest first."""
    return [result for result in reversed(newest_first) if result.status == "completed" and not result.partial]


def sparklines(newest_first: Sequence[SuiteResult], most: int = 30) -> Text:
    runs, rows = whole_runs(newest_first)[-most:], []
    for name in metrics.shown_metrics(runs[-1]) if runs else ():
        means = [result.metrics[name].mean if name in result.metrics else None for result in runs]
        rows.append([line(name), figures.sparkline(means), f"now {number(means[-1])}"])
    return table([], rows)


@dataclass(frozen=True)
class History:
    """One suite's runs, newest first."""

    runs: Sequence[SuiteResult]
    baseline_run_id: str | None
    # By run id, what differs from the run before.
    changes: Mapping[str, Sequence[Change]]

    def _row(self, result: SuiteResult, when: str) -> list[Cell]:
        marks = ["baseline"] if result.run_id == self.baseline_run_id else []
        marks += findings.run_marks(result)
        if result.status == "stoppedEarly":
            marks.append("stopped early")
        if result.variants:
            marks.append(count(len(result.variants), "variant"))
        name = result.lead_metric
        return [
            result.run_id,
            when,
            Text(*figures.verdict_word(result)),
            line(f"{name} ") + metrics.mean_cell(result.metrics[name]) if name else "",
            findings.size_line(result),
            findings.model_of(result) or as_text(result.target.get("id", "")),
            findings.commit_text(result) or figures.NONE,
            " ".join(marks),
            line(findings.what_changed(self.changes.get(result.run_id, ())), "dim"),
        ]

    def grid(self, when: Callable[[SuiteResult], str]) -> Grid:
        header = ["run", "when", "verdict", "score", "size", "target", "commit", "", "changed"]
        return Grid(header, [self._row(result, when(result)) for result in self.runs]).without_empty("commit")

    def text(self) -> Text:
        rows = self.grid(lambda result: figures.ago(result.started_at))
        return paragraphs([lines(heading(self.runs[0].id), sparklines(self.runs) or None), rows.text()])


def comparison(a: SuiteState, b: SuiteState, second: SuiteResult, width: int | None = None) -> Text:
    """`second` is B measured against A."""
    return suite_report(second, width, Evidence.of(CaseList(b, a, figures=second, is_comparison=True), second))


def _reading(found: Agreement) -> str:
    if not found.n:
        return "decide some of the answers that it judged"
    if found.n < 20:
        return "too few decisions to tell"
    if found.kappa is None:
        return "needs both passes and fails"
    return "close agreement" if found.kappa >= 0.8 else "fair: read the differences" if found.kappa >= 0.6 else "weak"


def agreement_table(engines: dict[str, Agreement], result: SuiteResult) -> Text:
    """With each engine's corrected rate under it."""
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
    corrected = findings.corrected_lines(result)
    if not corrected and (waiting := result.counts.spot_checks_awaiting):
        corrected = [f"{count(waiting, 'spot check awaits', 'spot checks await')} a person; a corrected rate needs 20"]
    return lines(
        table(["engine", "n", "agreement", "kappa", ""], rows), *(line(f"  {said}", "bold") for said in corrected)
    )


def agreement_report(engines: dict[str, Agreement], result: SuiteResult) -> Text:
    def cells(found: Agreement) -> list[list[Cell]]:
        return [
            [
                *(row.case_id, f"engine: {row.engine}", f"person: {row.person}"),
                line(preview(row.output))
                + Text(f"  engine's reason: {one_line(row.reason)}" * bool(row.reason), "dim"),
            ]
            for row in found.differ
        ]

    differences = (listed(f"Where {engine} differs", cells(found)) for engine, found in engines.items())
    return paragraphs([agreement_table(engines, result), *differences])
