"""A suite's past runs, as a table and as sparklines."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from rich.text import Text

from punica_evals_tui.datatypes.errors import count
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.datatypes.results import Change, SuiteResult
from punica_evals_tui.display import figures, findings, metrics
from punica_evals_tui.display.figures import number
from punica_evals_tui.display.tables import Cell, Grid, heading, paragraphs, table
from punica_evals_tui.display.text import line, lines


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
