"""Textual's option list and data table, for lists that are short."""

from collections.abc import Callable, Sequence
from functools import partial

from rich.text import Text
from textual.widgets import DataTable, OptionList

from punica_evals_tui.display.tables import Grid, as_cell
from punica_evals_tui.panel.widgets.parts import Click


class Options(OptionList):
    """Lines to pick from. A click on one calls `pick`."""

    def __init__(self, lines: Sequence[Text], pick: Callable[[], object]) -> None:
        super().__init__(markup=False, compact=True)
        self._pick = pick
        self.show(lines)

    def show(self, lines: Sequence[Text], at: int = 0) -> None:
        self.set_options(lines)
        self.highlighted = min(at, len(lines) - 1) if lines else None

    def move(self, lines: int) -> None:
        if self.highlighted is not None:
            self.highlighted = max(min(self.highlighted + lines, self.option_count - 1), 0)

    def clicked(self, click: Click) -> Callable[[], object] | None:
        index = click.meta.get("option")
        return partial(self._pick_at, index) if isinstance(index, int) and index < self.option_count else None

    def _pick_at(self, index: int) -> object:
        self.highlighted = index
        return self._pick()


class Table(DataTable[Text]):
    """A grid with a cursor. A click moves the cursor, and then calls `when_clicked`."""

    def __init__(self, when_clicked: Callable[[Click], object], *, id: str) -> None:
        super().__init__(id=id, cursor_type="row", cursor_foreground_priority="renderable")
        self._when_clicked = when_clicked
        self._grid = Grid([], [])

    def show(self, grid: Grid) -> None:
        """The cursor keeps its place."""
        if grid == self._grid:
            return
        self._grid, (row, column) = grid, self.cursor_coordinate
        self.clear(columns=True)
        rows = [list(map(as_cell, cells)) for cells in grid.rows]
        for at, title in enumerate(grid.header):
            heading = as_cell(title)
            # Given here, as the table would otherwise measure its columns only after its first frame.
            self.add_column(heading, width=max(cell.cell_len for cell in [heading, *(cells[at] for cells in rows)]))
        self.add_rows(rows)
        self.move_cursor(row=row, column=column)

    def move(self, lines: int) -> None:
        self.move_cursor(row=max(min(self.cursor_row + lines, self.row_count - 1), 0))

    def clicked(self, click: Click) -> Callable[[], object] | None:
        row, column = click.meta.get("row"), click.meta.get("column")
        if isinstance(row, int) and isinstance(column, int) and 0 <= row < self.row_count:
            return partial(self._take_click, row, column, click)
        return None

    def _take_click(self, row: int, column: int, click: Click) -> object:
        self.move_cursor(row=row, column=column)
        return self._when_clicked(click)
