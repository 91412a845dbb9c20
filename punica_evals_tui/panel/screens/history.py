"""A suite's past runs: open one, label it, compare two, or make one the baseline."""

import asyncio
from collections.abc import Sequence

from rich.console import RenderableType
from rich.text import Text

from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.display import figures, findings, past
from punica_evals_tui.display.answers import label
from punica_evals_tui.display.layout import spaced, stack
from punica_evals_tui.display.reports import terminal
from punica_evals_tui.display.text import ends, line, lines, plain
from punica_evals_tui.panel.bindings import key
from punica_evals_tui.panel.inspection import Inspection, filter_words
from punica_evals_tui.panel.pages.metrics import MetricTable, shown_first
from punica_evals_tui.panel.pages.runs import hint
from punica_evals_tui.panel.pages.suite_rows import result_words
from punica_evals_tui.panel.screens.browser import Browser
from punica_evals_tui.panel.screens.cases import CasesScreen, CompareScreen

_METRICS_SHOWN = 8
_PATIENCE_SECONDS = 0.1


class HistoryScreen(Browser[str]):
    """Its items are the ids of runs, newest first."""

    FOOTER = "enter space v b l / escape"

    def __init__(self, suite_id: str, at: str | None = None) -> None:
        super().__init__(at)
        self._suite_id = suite_id
        self._results: dict[str, SuiteResult] = {}
        self._marked: str | None = None

    @property
    def inspection(self) -> Inspection:
        return Inspection(self.panel, self._suite_id, self.rows.current)

    def place(self) -> str:
        return "history"

    def items(self) -> Sequence[str]:
        self._results = {result.run_id: result for result in self.panel.results.history(self._suite_id)}
        words = filter_words(self.filter_text)
        return [name for name, result in self._results.items() if all(word in self._words(result) for word in words)]

    def _words(self, result: SuiteResult) -> str:
        said = [result.run_id, result.label, findings.target_line(result), *self._tags(result), result_words(result)]
        return " ".join([*said, figures.verdict_word(result)[0]]).casefold()

    def _tags(self, result: SuiteResult) -> list[str]:
        return ["trial"] * result.partial + ["baseline"] * (result.run_id == self.panel.baseline_of(self._suite_id))

    def _word(self, result: SuiteResult) -> tuple[str, str]:
        runs = self.panel.results.runs.get(self._suite_id)
        live = runs and runs.beside and runs.beside.live and runs.beside.header.id == result.run_id
        return ("RUNNING", "blue") if live else figures.verdict_word(result)

    def draw_row(self, item: str, width: int) -> Text:
        result = self._results[item]
        (word, colour), name = self._word(result), result.lead_metric
        tags = " ".join([word.lower()] * (len(word) > 4) + self._tags(result))
        left = Text.assemble(
            ("A " if item == self._marked else "  ", "bold magenta"),
            (word if len(word) == 4 else "…   ", "dim" if result.partial else colour),
            (f" {figures.number(result.metrics[name].mean if name else None):>5} ", "bold"),
            (f"{figures.short_age(result.started_at):>4}  ", "dim"),
            line(result.label) or line(str(result.target.get("model") or "").rpartition("/")[2], "dim"),
        )
        return ends(left, Text(tags, "blue"), width)

    def detail(self, item: str) -> RenderableType:
        result = self._results[item]
        about = [figures.ago(result.started_at), findings.target_line(result), findings.size_line(result)]
        whole = [run for run in self._results.values() if run.status == "completed" and not run.partial]
        table = MetricTable(result, [run for run in whole[::-1] if run.run_id <= item], self.detail_width, live=False)
        names = shown_first(result)
        return spaced(
            [
                stack(
                    label("Trial" if result.partial else "Run", item) + "  " + line(result.label, "bold"),
                    Text.assemble(self._word(result), " ", plain(result.reason)),
                    line(", ".join([*about, *findings.usage_parts(result)]), "dim"),
                ),
                stack(table.header(), *map(table.row, names[:_METRICS_SHOWN])) if names else None,
                stack(label("Changed since its baseline"), terminal.changes_text(result, 6))
                if result.changes
                else None,
                stack(
                    label("Trend", "whole runs, oldest first"), past.sparklines(whole, max(self.detail_width - 32, 8))
                )
                if whole[1:]
                else None,
            ]
        )

    def banner(self) -> Text:
        return lines(*(line(warning, "yellow") for warning in self.panel.results.unreadable_runs[:2]))

    def status(self) -> Text:
        return hint("v compares it with A" if self._marked else "v compares it with the run before")

    def when_empty(self) -> Text:
        return Text("This suite has no run yet.", "dim")

    def open_item(self, item: str) -> None:
        self.panel.open(CasesScreen(self.inspection))

    @key("space", "Mark it as run A", short="Mark as A", when=lambda screen: screen.rows.items)
    def mark(self) -> None:
        self._marked = None if self._marked == self.rows.current else self.rows.current
        self.relist()

    @key("v", "Compare it with A, or with the run before", short="Compare", when=lambda screen: screen.rows.items)
    async def compare(self) -> None:
        second, older = self.rows.current, self.rows.items[self.rows.cursor + 1 :]
        before = next((name for name in older if not self._results[name].partial), None) or next(iter(older), None)
        if (first := self._marked if self._marked not in (None, second) else before) is None:
            raise bad("There is no run before this one", "Mark another with Space, and compare with that.")
        states = [self.panel.results.state(self._suite_id, run_id) for run_id in (first, second)]
        if not all(state and not state.live for state in states):
            raise bad("One of the two runs is still going, or no longer here")
        inspection = Inspection(self.panel, self._suite_id, second, against=states[0])
        comparing = asyncio.create_task(asyncio.to_thread(lambda: inspection.figures))
        if not (await asyncio.wait([comparing], timeout=_PATIENCE_SECONDS))[0]:
            self.panel.tell("Comparing the two runs…")
            self.redraw()
        await comparing
        self.panel.message = None
        self.panel.open(CompareScreen(inspection))
