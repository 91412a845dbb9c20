"""Home: the suites with their cases, and whichever is selected in full."""

from collections.abc import Callable
from functools import partial

from rich.console import RenderableType
from rich.text import Text
from textual.widget import Widget

from punica_evals_tui.display.layout import spaced
from punica_evals_tui.display.text import line, shorten
from punica_evals_tui.operations.filters import Field, Term
from punica_evals_tui.panel.browser import Browser
from punica_evals_tui.panel.keys import Group, key
from punica_evals_tui.panel.listings import Item, RunCases, SuiteTree
from punica_evals_tui.panel.pages import rows, runs
from punica_evals_tui.panel.pages.suite import SuitePage
from punica_evals_tui.panel.places.cases import Cases
from punica_evals_tui.panel.places.place import Place
from punica_evals_tui.panel.places.reader import Reader
from punica_evals_tui.panel.session import Session
from punica_evals_tui.panel.widgets.choices import Table
from punica_evals_tui.panel.widgets.parts import Click, Label, hint

# The cursor's mark, the arrow and a space.
_ARROW_COLUMNS = 3


class Home(Place):
    """A suite's page has its verdict, then the table of its metrics, which Tab moves to, then the rest."""

    FOOTER = "r enter g F f a m ?"

    def __init__(self, panel: Session) -> None:
        super().__init__(panel)
        self.tree_of_suites = SuiteTree(panel)
        self._head, self.metrics = Label(id="head"), Table(self._metric_clicked, id="metrics")
        self.browser = Browser(self.tree_of_suites, self._tree_clicked, "", self._head, self.metrics)
        self.pane, self.find = self.browser.pane, self.browser.find
        self._page: SuitePage | None = None
        self._page_for: object = None
        self._summary, self._summary_for = Text(), -1
        self._in_metrics = False

    @property
    def cursor(self) -> Widget:
        if self.find.typing:
            return self.find.field
        return self.metrics if self._in_metrics else self.browser.rows

    def move(self, lines: int) -> None:
        (self.metrics if self._in_metrics else self.browser.rows).move(lines)

    def heading(self) -> Text:
        if self._summary_for != self.panel.version:
            suites = map(self.tree_of_suites.of_suite, self.panel.results.runs)
            self._summary, self._summary_for = rows.summary(suites), self.panel.version
        name = line(shorten(self.panel.results.root.name, self.app.size.width // 5))
        return Text.assemble(("Punica Evals", "bold magenta"), "  ", name, "  ", self._summary)

    def draw(self) -> None:
        browser = self.browser
        self._update_page()
        self._in_metrics &= self.metrics.display
        self.metrics.show_cursor, browser.rows.active = self._in_metrics, not self._in_metrics
        browser.rows.display = browser.find.display = bool(self.panel.results.runs)
        browser.draw(self._detail, self._rows_when_narrow())
        if self._page and self._in_metrics:
            self.pane.show(self._metric(), self._page_for, partial(self._page.about_metric, self._metric()))
        elif not self.panel.results.runs:
            self.pane.show("welcome", self.panel.version, self._welcome)
        if browser.inspection and (state := browser.inspection.state):
            self.panel.read_ahead(state)

    def _update_page(self) -> None:
        item, size = self.browser.item, self.app.size
        suite_id = item.suite if item and item.case_id is None else None
        wanted = suite_id and (suite_id, self.browser.listings, size)
        if wanted == self._page_for and wanted is not None:
            return
        self._page_for, self._page = wanted, None
        if suite_id is not None:
            self._page = SuitePage(self.tree_of_suites.of_suite(suite_id), self.browser.detail_width, size.height)
            self.metrics.show(self._page.metric_grid())
            self.metrics.styles.height = self._page.metric_rows + 1
        self._head.show(self._page.head() if self._page else None)
        self.metrics.display = bool(self._page and self._page.metric_names)

    def _rows_when_narrow(self) -> int:
        height, suites = self.app.size.height, len(self.panel.results.runs)
        most = max(min(suites, height * 2 // 5), height // 4, 2)
        return most if self.tree_of_suites.unfolded else max(min(suites, most), 1)

    def _detail(self) -> RenderableType:
        if self._page:
            return self._page.rest()
        inspection = self.browser.inspection
        return spaced([runs.news(inspection, self.browser.detail_width) if inspection else None, self.case_detail()])

    def _welcome(self) -> RenderableType:
        question = Text("\nI changed a prompt, a model or a temperature; what broke?", "italic")
        steps = hint("i makes one", "e opens evals.yaml" if self.panel.has_evals_file else "", "q quits")
        return spaced([question, Text("There is no suite in this folder yet. ") + steps])

    def _metric(self) -> str:
        return self._page.metric_names[self.metrics.cursor_row] if self._page else ""

    def _tree_clicked(self, click: Click) -> object:
        self._in_metrics, item = False, self.browser.item
        if item and item.case_id is None and click.x < _ARROW_COLUMNS and not click.right:
            self.browser.update()
            self.set_unfolded(item.suite not in self.tree_of_suites.unfolded)
            return None
        return self.row_clicked(click)

    def _metric_clicked(self, click: Click) -> object:
        self._in_metrics = True
        return self.row_clicked(click)

    def go_to(self, suite_id: str, case_id: str | None = None) -> None:
        self.browser.set_filter("")
        self.browser.update()
        if case_id is not None:
            self.tree_of_suites.unfolded.add(suite_id)
        self._in_metrics = False
        self.browser.relist(Item(suite_id, case_id))

    def can_open(self) -> bool:
        item, inspection = self.browser.item, self.browser.inspection
        if item and inspection and item.case_id is None:
            return inspection.state is not None
        return super().can_open()

    def open_row(self) -> None:
        if (item := self.browser.item) and item.case_id is None:
            order = str(Term(Field.BY, self._metric())) if self._in_metrics else ""
            self.panel.open(Cases(RunCases(self.panel, item.suite), order))
        else:
            self.panel.open(Reader(self.browser))

    def way_back(self) -> Callable[[], object] | None:
        return self.switch_part if self._in_metrics and not self.find.typing else super().way_back()

    def set_unfolded(self, unfolded: bool) -> None:
        """On a case, → unfolds its long texts, and ← folds those before it folds the suite."""
        if (item := self.browser.item) is None:
            return
        if item.case_id is not None and (unfolded or self.panel.unfolded):
            super().set_unfolded(unfolded)
            return
        (self.tree_of_suites.unfolded.add if unfolded else self.tree_of_suites.unfolded.discard)(item.suite)
        self.browser.relist(Item(item.suite))

    @key("tab shift+tab", "To the metrics, and back", Group.MOVE, when=lambda home: home.metrics.display)
    def switch_part(self) -> None:
        self._in_metrics = not self._in_metrics
