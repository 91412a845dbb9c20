"""The first screen: the suites with their cases, and whichever is selected in full."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import repeat

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from punica_evals_tui.datatypes.errors import Place
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.datatypes.starters import KINDS
from punica_evals_tui.display.layout import spaced
from punica_evals_tui.display.text import line, shorten
from punica_evals_tui.panel.bindings import Group, key
from punica_evals_tui.panel.inspection import Inspection, filter_words
from punica_evals_tui.panel.pages import runs, suite_rows
from punica_evals_tui.panel.pages.case_rows import CaseRows
from punica_evals_tui.panel.pages.suite import Part, Pick, SuitePage
from punica_evals_tui.panel.screens.browser import Browser
from punica_evals_tui.panel.shell import EVALS_FILE
from punica_evals_tui.panel.widgets.pointer import Click

# A suite, or one of its cases.
Node = tuple[str, str | None]


def _on_suite(home: "HomeScreen") -> bool:
    return home.rows.current is not None and home.rows.current[1] is None


class HomeScreen(Browser[Node]):
    """Tab takes the cursor from the tree to the lists on a suite's page: its metrics, and its regressed cases."""

    LIST_SHARE = 0.36

    def __init__(self) -> None:
        super().__init__()
        self._unfolded: set[str] | None = None
        self._inspections: dict[str, Inspection] = {}
        self._case_rows: dict[str, CaseRows] = {}
        self._pick: Pick | None = None
        self._summary = Text()

    def _inspection_of(self, suite_id: str) -> Inspection:
        return self._inspections.setdefault(suite_id, Inspection(self.panel, suite_id))

    @property
    def inspection(self) -> Inspection | None:
        return self._inspection_of(node[0]) if (node := self.rows.current) else None

    @property
    def case_id(self) -> str | None:
        return self._picked("regressed") or (node[1] if (node := self.rows.current) else None)

    def cases_to_try(self) -> Sequence[str]:
        node = self.rows.current
        if node and self.filter_text and not self._pick and (node[1] is not None or not self._matches_itself(node[0])):
            return [case_id for suite_id, case_id in self.rows.items if suite_id == node[0] and case_id is not None]
        return super().cases_to_try()

    def edit_place(self) -> Place | None:
        return super().edit_place() or (Place(EVALS_FILE, 1) if self.panel.has_evals_file else None)

    def place(self) -> str:
        return self.panel.results.root.name

    def title_text(self) -> Text:
        name = line(shorten(self.place(), self.app.size.width // 5))
        return Text.assemble(("Punica Evals", "bold magenta"), "  ", name, "  ", self._summary)

    def footer_keys(self) -> str:
        if not self.panel.results.runs:
            return "i e q"
        if self.case_id is not None:
            return "x r f p z enter W / a + e"
        found = self.inspection.figures if self.inspection else None
        useful = ["f p g"] if found and found.regressed else ["f p"] if found and not found.passed else []
        return " ".join(["x r v #", *useful, "enter o a / h b R + w ctrl+p q"])

    def items(self) -> Sequence[Node]:
        suites, nodes = self.panel.results.runs, list[Node]()
        if self._unfolded is None and suites:
            # With several suites, the suites themselves are what one wants to see first.
            self._unfolded = set(suites) if len(suites) == 1 else set()
        self._summary = suite_rows.summary(self.panel)
        for name in suites:
            ids = self._cases_of(name) if name in (self._unfolded or ()) else []
            if ids or self._matches_itself(name):
                nodes += [(name, None), *zip(repeat(name), ids)]
        return nodes

    def _matches_itself(self, suite_id: str) -> bool:
        if not (words := filter_words(self.filter_text)):
            return True
        state = self._inspection_of(suite_id).state
        said = f"{suite_id} {state.figures.name} {suite_rows.result_words(state.result)}" if state else suite_id
        return all(word in said.casefold() for word in words)

    def _cases_of(self, suite_id: str) -> Sequence[str]:
        suite, inspection = self.panel.suite(suite_id), self._inspection_of(suite_id)
        cases = suite.dataset.cases if suite else {}
        self._case_rows[suite_id] = CaseRows(inspection, cases)
        words = [word for word in filter_words(self.filter_text) if word != suite_id.casefold()]
        if (found := inspection.matching(" ".join(words))) is None:
            return list(cases)
        ran = set(inspection.state.case_ids) if inspection.state else set()
        for case in (case for case in cases.values() if case.id not in ran):
            said = f"{case.id} {as_text(case.input)} category:{case.category}".casefold()
            found.update([case.id] * all(word in said for word in words))
        return [name for name in cases if name in found]

    def draw_row(self, item: Node, width: int) -> Text:
        suite_id, case_id = item
        if case_id is None:
            return suite_rows.suite_row(self.panel, suite_id, suite_id in (self._unfolded or ()), width)
        return Text("  ") + self._case_rows[suite_id].draw(case_id, width - 2)

    def _page(self, suite_id: str) -> SuitePage:
        return SuitePage(self._inspection_of(suite_id), self.detail_width, self.app.size.height)

    def detail(self, item: Node) -> RenderableType:
        if item[1] is None:
            return self._page(item[0]).content(self._pick)
        from punica_evals_tui.panel.pages.case import case_page

        inspection = self._inspection_of(item[0])
        stale = runs.staleness(self.panel, state, "r tries this case") if (state := inspection.state) else None
        news = runs.later_run(inspection, self.detail_width) or stale
        return spaced([news, case_page(inspection, item[1], self.app.size.height)])

    def detail_version(self) -> Hashable:
        return super().detail_version(), self._pick

    def when_empty(self) -> RenderableType:
        above = max((self.app.size.height - 20) // 2, 0)
        return Padding(suite_rows.welcome(has_evals_file=self.panel.has_evals_file), (above, 0, 0, 0))

    def action_for_key(self, name: str) -> Callable[[], object] | None:
        """The empty screen numbers the kinds of starter."""
        kind = {str(number): kind for number, kind in enumerate(KINDS, 1)}.get(name)
        return partial(self.panel.create_starter, kind) if kind and not self.panel.has_evals_file else None

    def status(self) -> Text:
        return Text("" if self.panel.datasets_read else "reading the datasets…", "dim")

    def stacked_rows(self) -> int:
        height, suites = self.app.size.height, len(self.panel.results.runs)
        most = max(min(suites, height * 2 // 5), height // 6, 2)
        return most if self._unfolded else min(suites, most)

    def draw(self) -> None:
        self.update_rows()
        if self._pick and not (_on_suite(self) and self._picked(self._pick.part)):
            self._pick = None
        super().draw()
        self.rows.activate(self._pick is None)
        self.side.display = bool(self.panel.results.runs)
        if self.inspection and (state := self.inspection.state):
            self.panel.read_ahead(state)
        if self._pick:
            self.pane.reveal_pick(tuple(self._pick))

    def _page_list(self, part: Part) -> list[str]:
        return self._page(node[0]).listed(part) if (node := self.rows.current) and node[1] is None else []

    def _picked(self, part: Part) -> str | None:
        listed = self._page_list(part) if self._pick and self._pick.part == part else []
        return listed[self._pick.row] if self._pick and self._pick.row < len(listed) else None

    def move(self, lines: int) -> None:
        if self._pick and lines:
            last = len(self._page_list(self._pick.part)) - 1
            self._pick = self._pick._replace(row=max(min(self._pick.row + lines, last), 0))
        else:
            self._pick = None
            super().move(lines)

    def next_case(self, step: int) -> bool:
        before, to = self._pick, self.rows.cursor + step
        if before:
            self.move(step)
            return self._pick != before
        return 0 <= to < len(self.rows.items) and self.rows.items[to][1] is not None and super().next_case(step)

    def pick_clicked(self, pick: object, click: Click) -> None:
        assert isinstance(pick, tuple)
        self._pick = Pick(*pick)
        if click.double:
            self.open_selected()

    def go_to(self, suite_id: str, case_id: str | None = None) -> None:
        self.clear_filter()
        if case_id is not None and self._unfolded is not None:
            self._unfolded.add(suite_id)
        self._pick = None
        self.relist((suite_id, case_id))

    def open_item(self, item: Node) -> None:
        from punica_evals_tui.panel.screens import cases
        from punica_evals_tui.panel.screens.answers import AnswersScreen

        inspection = self._inspection_of(item[0])
        if inspection.state is None:
            self.panel.tell("This suite has no run yet. Press r.")
        elif metric := self._picked("metrics"):
            self.panel.open(cases.MetricScreen(inspection, metric))
        elif case_id := self._picked("regressed"):
            self.panel.open(cases.RegressedScreen(inspection, case_id))
        else:
            self.panel.open(cases.CasesScreen(inspection) if item[1] is None else AnswersScreen(inspection, item[1]))

    def _cycle(self, step: int) -> None:
        parts: list[Part | None] = [None, "metrics", "regressed"]
        parts = [part for part in parts if part is None or self._page_list(part)]
        part = parts[(parts.index(self._pick and self._pick.part) + step) % len(parts)]
        self._pick = Pick(part, 0) if part else None

    @key("tab", "To the suite's next list", Group.MOVE, when=lambda home: _on_suite(home) and not home.field)
    def next_list(self) -> None:
        self._cycle(1)

    @key("shift+tab", "To its previous list", Group.MOVE, when=lambda home: _on_suite(home) and not home.field)
    def previous_list(self) -> None:
        self._cycle(-1)

    @key("escape", "Back to the tree", Group.MOVE, when=lambda home: home._pick and not home.field)
    def back_to_tree(self) -> None:
        self._pick = None

    def _fold(self, unfolded: bool | None) -> None:
        if (node := self.rows.current) and self._unfolded is not None:
            unfolded = node[0] not in self._unfolded if unfolded is None else unfolded
            (self._unfolded.add if unfolded else self._unfolded.discard)(node[0])
            self.relist(node if unfolded else (node[0], None))

    @key("right", "Show the suite's cases", Group.MOVE)
    def unfold(self) -> None:
        self._fold(True)

    @key("left", "Hide them", Group.MOVE)
    def fold(self) -> None:
        self._fold(False)

    @key("space", "Show or hide them", Group.MOVE)
    def toggle_fold(self) -> None:
        self._fold(None)
