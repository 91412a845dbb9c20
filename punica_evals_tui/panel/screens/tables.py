"""The tables of the engines' summaries, such as a confusion table, with a cursor on their cells."""

from dataclasses import dataclass
from functools import cached_property

from rich.console import RenderableType
from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult

from punica_evals_tui.datatypes.errors import bad, count
from punica_evals_tui.datatypes.results import Table
from punica_evals_tui.datatypes.samples import Verdict
from punica_evals_tui.display.answers import label, preview
from punica_evals_tui.display.layout import spaced
from punica_evals_tui.display.metrics import largest_cells, summary_grid
from punica_evals_tui.display.tables import Grid, as_cell
from punica_evals_tui.display.text import fitted, line, lines, shorten
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.panel.bindings import Group, key
from punica_evals_tui.panel.inspection import Inspection
from punica_evals_tui.panel.pages.case_rows import id_cell, id_width, question_line
from punica_evals_tui.panel.screens.base import PanelScreen
from punica_evals_tui.panel.screens.cases import CasesScreen
from punica_evals_tui.panel.widgets.pane import Pane
from punica_evals_tui.panel.widgets.pointer import Click

_WIDEST_COLUMN = 16
# The screen's lines that neither the table's rows nor the cell's cases can have.
_OTHER_LINES = 8


@dataclass(eq=False)
class _Shown:
    """One table, with the run and the variant that it is of."""

    inspection: Inspection
    state: SuiteState
    table: Table

    @cached_property
    def grid(self) -> Grid:
        return summary_grid(self.table)

    @cached_property
    def widths(self) -> list[int]:
        columns = zip(self.grid.header, *self.grid.rows, strict=True)
        return [min(max(as_cell(cell).cell_len for cell in column), _WIDEST_COLUMN) for column in columns]

    def cases(self, row: int, column: int) -> list[str] | None:
        """None for a cell that names no samples."""
        cell = next(iter(self.table.rows[row][column:]), None)
        if not (isinstance(cell, dict) and "key" in cell):
            return None
        find = self.state.cases_with_key
        return self.inspection.cached("cell", (id(self), row, column), lambda: find(self.table.engine, cell["key"]))

    def answer(self, case_id: str, row: int, column: int) -> str:
        """Of the case's samples, the first that the cell counts."""
        wanted, engine = self.table.rows[row][column]["key"], self.table.engine
        samples = self.state.samples_of(case_id)
        return next((preview(s.output) for s in samples if s.verdicts.get(engine, Verdict()).key == wanted), "")


def _window(start: int, cursor: int, size: int) -> int:
    """The first of `size` places in view: as near to `start` as keeps the cursor among them."""
    return min(max(start, cursor - size + 1), cursor)


class TablesScreen(PanelScreen):
    """One table at a time; moving past its last row leads to the next. The cursor starts on the largest mix-up."""

    FOOTER = "enter left right escape"

    def __init__(self, inspection: Inspection) -> None:
        super().__init__()
        self._inspection, self._pane = inspection, Pane(id="pane", on_click=self._clicked)
        self._tables: list[_Shown] = []
        run = next((s for s in (inspection.state, inspection.later) if s and s.figures.tables), None)
        for variant in dict.fromkeys([run.variant, *run.setup.variants]) if run else ():
            own = Inspection(inspection.panel, inspection.suite_id, run.header.id if run else None, variant)
            if state := own.state:
                self._tables += [_Shown(own, state, table) for table in state.figures.tables if any(table.rows)]
        self._places = [(shown, row) for shown in self._tables for row in range(len(shown.table.rows))]
        self._place, self._column = next(iter(largest_cells(self._tables[0].table) if self._tables else ()), (0, 1))
        self._top, self._left = 0, 1

    @property
    def inspection(self) -> Inspection:
        return self._places[self._place][0].inspection if self._places else self._inspection

    @property
    def mover(self) -> "TablesScreen":
        return self

    @property
    def page_size(self) -> int:
        """The table's rows in view."""
        return max((self.app.size.height - _OTHER_LINES) * 2 // 3, 1)

    def move(self, lines: int) -> None:
        self._place = max(min(self._place + lines, len(self._places) - 1), 0)

    def place(self) -> str:
        return "tables"

    def body(self) -> ComposeResult:
        yield self._pane

    def draw(self) -> None:
        if self._places:
            self._column = min(max(self._column, 1), len(self._places[self._place][0].widths) - 1)
        self._pane.show("tables", (self._place, self._column, self.app.size), self._content)

    def _content(self) -> RenderableType:
        if not self._places:
            return Text("The engines' tables are empty.", "dim")
        shown, row = self._places[self._place]
        others = f"table {self._tables.index(shown) + 1} of {len(self._tables)}" if self._tables[1:] else None
        title = label(shown.table.title, ", ".join(filter(None, (shown.table.engine, shown.state.variant, others))))
        table, width = self._table(shown, row), self.app.size.width - 2
        room = self.app.size.height - _OTHER_LINES - len(shown.grid.rows[: self.page_size])
        return spaced([lines(fitted(title, width), table), self._cases(shown, row, max(room, 1), width)])

    def _columns_in_view(self, shown: _Shown) -> list[int]:
        widths, room = shown.widths, self.app.size.width - 3 - shown.widths[0]
        self._left = max(min(self._left, self._column), 1)
        while self._left < self._column and sum(w + 2 for w in widths[self._left : self._column + 1]) > room:
            self._left += 1
        columns = [0]
        for column in range(self._left, len(widths)):
            if (room := room - widths[column] - 2) < 0 and column > self._column:
                break
            columns.append(column)
        return columns

    def _table(self, shown: _Shown, cursor: int) -> Text:
        columns, grid = self._columns_in_view(shown), shown.grid
        self._top = _window(min(self._top, max(len(grid.rows) - self.page_size, 0)), cursor, self.page_size)
        rows = range(self._top, min(self._top + self.page_size, len(grid.rows)))

        def cell(row: int | None, column: int) -> Text:
            whole = Text(grid.header[column], "dim") if row is None else as_cell(grid.rows[row][column])
            text = Text(shorten(whole.plain, shown.widths[column]), whole.style)
            text.align("right" if column else "left", shown.widths[column])
            chosen = (row, column) == (cursor, self._column)
            if chosen or (row, column) in ((None, self._column), (cursor, 0)):
                text.style = "bold reverse" if chosen else "bold"
            text = Text.assemble("[" if chosen else " " if column else "", text, "]" if chosen else " ")
            if row is not None and column:
                text.stylize(Style(meta={"pick": (self._place - cursor + row, column)}))
            return text

        head, *body = (Text().join(cell(row, column) for column in columns) for row in (None, *rows))
        hidden = {"←": self._left - 1, "→": len(shown.widths) - 1 - columns[-1], "↑": rows[0]}
        hidden["↓"] = len(grid.rows) - 1 - rows[-1]
        more = "  ".join(f"{arrow} {number:,} more" for arrow, number in hidden.items() if number)
        return lines(head, *body, Text(more, "dim") if more else None)

    def _cell_name(self, shown: _Shown, row: int) -> str:
        return f"{shown.grid.rows[row][0]} → {shown.grid.header[self._column]}"

    def _cases(self, shown: _Shown, row: int, most: int, width: int) -> Text:
        if (ids := shown.cases(row, self._column)) is None:
            return line(f"{self._cell_name(shown, row)}: {shown.grid.rows[row][self._column]}")
        listed, longest = [fitted(label(self._cell_name(shown, row), count(len(ids), "case")), width)], id_width(ids)
        questions = {case.id: Text(question_line(case), "dim") for case in shown.state.cases(ids[:most])}
        room = min(max((text.cell_len for text in questions.values()), default=0), (width - longest) * 3 // 5)
        for name, question in questions.items():
            parts = id_cell(name, longest, width), fitted(question, room), Text(shown.answer(name, row, self._column))
            listed.append(fitted(Text("  ").join(parts), width))
        return lines(*listed)

    def _clicked(self, pick: object, click: Click) -> None:
        assert isinstance(pick, tuple)
        self._place, self._column = pick
        if click.double:
            self.open_cell()

    @key("left", "The cell to the left", Group.MOVE, "Left")
    def move_left(self) -> None:
        self._column = max(self._column - 1, 1)

    @key("right", "The cell to the right", Group.MOVE, "Right")
    def move_right(self) -> None:
        self._column = min(self._column + 1, len(self._places[self._place][0].widths) - 1) if self._places else 1

    @key("enter", "List the cell's cases", short="Cases", when=lambda screen: screen._places)
    def open_cell(self) -> None:
        shown, row = self._places[self._place]
        if not (ids := shown.cases(row, self._column)):
            raise bad("This cell has no cases")
        title = shorten(self._cell_name(shown, row), self.app.size.width // 3)
        self.panel.open(CasesScreen(shown.inspection, title, lambda _: ids))
