"""A run's cases, with a mark for each sample, and the selected one's answers beside them."""

from collections.abc import Callable, Sequence

from rich.console import RenderableType
from rich.text import Text

from punica_evals_tui.display import figures, findings
from punica_evals_tui.display.text import fitted, line, lines
from punica_evals_tui.operations.case_lists import worst_first
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.panel.inspection import Inspection
from punica_evals_tui.panel.pages import runs
from punica_evals_tui.panel.pages.case import case_page
from punica_evals_tui.panel.pages.case_rows import CaseRows
from punica_evals_tui.panel.screens.browser import Browser


class CasesScreen(Browser[str]):
    """All of them, worst first, unless `only` gives the ids to list. `title` says what the list is."""

    FOOTER = "r f p W z enter / b escape"

    def __init__(
        self,
        inspection: Inspection,
        title: str = "cases",
        only: Callable[[SuiteState], Sequence[str]] | None = None,
        at: str | None = None,
    ) -> None:
        super().__init__(at)
        self._inspection, self._title, self._only = inspection, title, only or worst_first
        self._case_rows = CaseRows(inspection, ())

    @property
    def inspection(self) -> Inspection:
        return self._inspection

    @property
    def case_id(self) -> str | None:
        return self.rows.current

    def cases_to_try(self) -> Sequence[str]:
        return self.rows.items if self.filter_text else super().cases_to_try()

    def place(self) -> str:
        return self._title

    def items(self) -> Sequence[str]:
        if (state := self._inspection.state) is None:
            return []
        # Ordered once for a run, so that rows hold still while one reads and decides.
        run = state.header.id, state.record.status
        ids = self._inspection.cached(f"order {id(self)}", run, lambda: self._only(state))
        self._case_rows = CaseRows(self._inspection, ids)
        found = self._inspection.matching(self.filter_text)
        return ids if found is None else [name for name in ids if name in found]

    def draw_row(self, item: str, width: int) -> Text:
        return self._case_rows.draw(item, width)

    def detail(self, item: str) -> RenderableType:
        return case_page(self._inspection, item, self.app.size.height)

    def banner(self) -> Text | None:
        inspection, width = self._inspection, self.app.size.width - 2
        return inspection.cached("banner", (self.panel.version, width), lambda: self._banner_text(width))

    def _banner_text(self, width: int) -> Text | None:
        """Always two lines, so that the list doesn't move as a trial starts and ends."""
        if (state := self._inspection.state) is None:
            return None
        later = None if self._inspection.run_id and not state.live else runs.later_run(self._inspection, width)
        stale = runs.staleness(self.panel, state, "r tries this case", "f all that fail")
        advice = runs.hint("p edits the prompt", "r tries this case", "f tries all that fail")
        first = Text() if state.live else runs.verdict(state, stale=bool(stale and later))
        second = Text("  ").join(later.split()) if later else stale or advice
        return lines(fitted(Text(" ").join(first.split()), width), fitted(second, width))

    def when_empty(self) -> Text:
        return Text("No case is in this list.", "dim")

    def open_item(self, item: str) -> None:
        from punica_evals_tui.panel.screens.answers import AnswersScreen

        self.panel.open(AnswersScreen(self._inspection, item))


class RegressedScreen(CasesScreen):
    """The cases that regressed, then the flaky ones."""

    def __init__(self, inspection: Inspection, at: str | None = None) -> None:
        super().__init__(inspection, "regressed", self._regressed, at)

    def _regressed(self, _: SuiteState) -> list[str]:
        found = self.inspection.figures
        return list(dict.fromkeys([drop.case_id for drop in findings.regressions(found)] + found.flaky))

    def when_empty(self) -> Text:
        return Text("No case regressed, and none is flaky.", "dim")


class MetricScreen(CasesScreen):
    """The cases that have one metric, by their means, worst first."""

    def __init__(self, inspection: Inspection, metric: str) -> None:
        super().__init__(inspection, f"by {metric}", self._by_mean)
        self._metric = metric
        self._means: dict[str, float] = {}

    def _by_mean(self, state: SuiteState) -> list[str]:
        self._means = state.case_means(self._metric)
        return worst_first(state, self._metric)

    def draw_row(self, item: str, width: int) -> Text:
        return self._case_rows.draw(item, width, Text(figures.number(self._means.get(item)), "bold"))

    def when_empty(self) -> Text:
        return Text("No case has a score of its own for this metric.", "dim")


class CompareScreen(CasesScreen):
    """Run B against run A, case by case: those that regressed, those that were fixed, then the rest."""

    FOOTER = "z enter w g / escape"

    def __init__(self, inspection: Inspection) -> None:
        super().__init__(inspection, "compare", self._changed_first)

    def _changed_first(self, state: SuiteState) -> list[str]:
        moves = self.inspection.moves
        changed = sorted(moves, key=lambda name: (not moves[name][0].confirmed, moves[name][1]))
        return list(dict.fromkeys([*changed, *worst_first(state)]))

    def _banner_text(self, width: int) -> Text | None:
        state, other, found = self.inspection.state, self.inspection.against, self.inspection.figures
        if state is None or other is None:
            return None
        sides = line(f"A {runs.run_name(other)}  →  B {runs.run_name(state)}")
        worse, better = len(findings.regressions(found)), len(findings.fixes(found))
        said = line(f"regressed {worse:,}", "bold red" * bool(worse)) + ", "
        said += line(f"fixed {better:,}", "bold green" * bool(better))
        if name := found.lead_metric:
            metric = found.metrics[name]
            said += line(f"  {name} {figures.number(metric.baseline)} → {figures.number(metric.mean)} ")
            said.append(metric.change or "", figures.CHANGE_STYLES.get(metric.change or "", ""))
        return lines(fitted(sides, width), fitted(said + "  " + runs.hint("w shows all"), width))
