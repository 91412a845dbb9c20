"""`F`: the kinds of failure with their counts, and the checks' own tables, such as a confusion table."""

from collections.abc import Callable

from rich.text import Text

from punica_evals_tui.datatypes.errors import bad, count
from punica_evals_tui.display.answers import label
from punica_evals_tui.display.metrics import largest_cells, summary_grid
from punica_evals_tui.display.text import fitted, line, lines, shorten
from punica_evals_tui.operations.cases import CaseList, Group, cell_filter
from punica_evals_tui.operations.filters import Field, Filter, Term
from punica_evals_tui.panel.dialogs.basic import Dialog
from punica_evals_tui.panel.keys import key
from punica_evals_tui.panel.pages.rows import id_cell, id_width, question_line
from punica_evals_tui.panel.pages.runs import progress_bar
from punica_evals_tui.panel.widgets.choices import Options, Table
from punica_evals_tui.panel.widgets.parts import Click, Label

_MOST_GROUPS = 200
_BAR_WIDTH = 10
_EXAMPLES = 3


class Failures(Dialog):
    """Tab goes from the groups through the tables. `show` opens the list of cases with the terms that it is given."""

    def __init__(self, cases: CaseList, show: Callable[..., None]) -> None:
        super().__init__("", "")
        self._cases, self._show, groups = cases, show, cases.groups()
        self._groups, self._failed = groups[:_MOST_GROUPS], cases.failed_count
        self._tables = [table for table in cases.figures.tables if any(table.rows)]
        self._list = Options([self._line(group) for group in self._groups], self.open_cases)
        self._table, self._examples = Table(self._clicked, id="cells"), Label(id="examples")
        self._table.cursor_type, self._table.fixed_columns = "cell", 1
        # The table in view, or None for the groups.
        self._at: int | None = 0 if self._tables and not self._groups else None
        self._table_in_view: int | None = None
        self.hold(self._list, self._table, self._examples)

    @property
    def cursor(self) -> Options | Table:
        return self._list if self._at is None else self._table

    def _line(self, group: Group) -> Text:
        name = line(f"#{group.name}", "cyan") if group.by == "tag" else line(group.name)
        size = len(group.case_ids)
        return Text.assemble((f"{size:>6,} ", "bold"), progress_bar(size, self._failed, _BAR_WIDTH), " ", name)

    def redraw(self) -> None:
        self._list.display, self._table.display = self._at is None and bool(self._groups), self._at is not None
        self._list.styles.height = min(len(self._groups), self.app.size.height // 2)
        title = f"Kinds of failure among {count(self._failed, 'failed case')}"
        if self._at is not None:
            table = self._tables[self._at]
            title = f"{table.title} ({table.engine})"
            if self._table_in_view != self._at:
                self._table_in_view = self._at
                self._table.show(summary_grid(table))
                row, column = next(iter(largest_cells(table)), (0, 1))
                self._table.move_cursor(row=row, column=column)
        following = self._following()
        tab = f"Tab: {'the groups' if following is None else shorten(self._tables[following].title, 24)} · "
        self.retitle(title, f"{tab if following != self._at else ''}Enter lists the cases · Esc closes")
        self._examples.show(self._about_selected())

    def _following(self) -> int | None:
        order = [*([None] if self._groups or not self._tables else []), *range(len(self._tables))]
        return order[(order.index(self._at) + 1) % len(order)]

    def _selected(self) -> Filter | None:
        if self._at is None:
            return None if self._list.highlighted is None else self._groups[self._list.highlighted].filter
        table, (row, column) = self._tables[self._at], self._table.cursor_coordinate
        cell = next(iter(table.rows[row][column:]), None)
        return cell_filter(table.engine, cell["key"]) if isinstance(cell, dict) and "key" in cell else None

    def _about_selected(self) -> Text:
        if (where := self._selected()) is None:
            return Text("No case failed." if self._at is None else "This cell counts no cases.", "dim")
        group = next((group for group in self._groups if group.filter == where), None)
        ids, width = group.case_ids if group else self._cases.ids(where), self.box.content_size.width or 70
        rows = [label(count(len(ids), "case"), str(where))]
        longest = id_width(ids[:_EXAMPLES])
        for case in self._cases.state.cases(ids[:_EXAMPLES]):
            about = self._cases.reason(case.id) or question_line(case)
            rows.append(id_cell(case.id, longest, width) + line(f"  {about}", "dim"))
        return lines(*(fitted(row, width - 2) for row in rows))

    def _clicked(self, click: Click) -> None:
        if click.double:
            self.open_cases()

    @key("enter", "List the cases")
    def open_cases(self) -> None:
        if (where := self._selected()) is None:
            raise bad("There are no cases here")
        variant = self._cases.state.variant
        self._show(str(Term(Field.VARIANT, variant)) if variant else "", str(where))

    @key("tab", "The next table")
    def next_table(self) -> None:
        self._at = self._following()

    @key("left", "The cell to the left")
    def move_left(self) -> None:
        self._table.action_cursor_left()

    @key("right", "The cell to the right")
    def move_right(self) -> None:
        self._table.action_cursor_right()
