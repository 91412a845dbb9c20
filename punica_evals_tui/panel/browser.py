"""A list with its filter, and the selected row in full: beside it in a wide terminal, and under it in a narrow one."""

import time
from collections.abc import Callable, Hashable

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container, Vertical
from textual.geometry import Offset
from textual.timer import Timer
from textual.widget import Widget

from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.datatypes.runs import Approval
from punica_evals_tui.display.text import plain
from punica_evals_tui.operations.answers import Answer
from punica_evals_tui.operations.filters import FILTER_HINT
from punica_evals_tui.panel.input_loop import REACTION_SECONDS
from punica_evals_tui.panel.inspection import Inspection
from punica_evals_tui.panel.listings import Item, Listing
from punica_evals_tui.panel.widgets.pane import Pane
from punica_evals_tui.panel.widgets.parts import Click, FindLine, Label
from punica_evals_tui.panel.widgets.row_list import RowList

_WIDE_FROM = 110
_LIST_SHARE = 0.4
# A filter that is slow, or has many rows to search, waits for a pause in the typing.
_QUICK_SECONDS, _MANY_ROWS, _PAUSE_SECONDS = 0.02, 2_000, 0.25


class Browser(Vertical):
    """It knows what is selected: a row, and one of that row's answers."""

    def __init__(
        self, listing: Listing, when_clicked: Callable[[Click], object], filter_text: str = "", *above: Widget
    ) -> None:
        """`above` are widgets to stand over the detail."""
        super().__init__()
        self.listing, self.panel = listing, listing.panel
        self.rows: RowList[Item] = RowList(listing.draw, when_clicked, id="rows")
        self.pane = Pane(id="pane", more="Space pages")
        self.find = FindLine(FILTER_HINT)
        # The filter that it was opened with, and the one in force.
        self.first_filter = self.filter_text = filter_text
        # Goes up whenever the rows may look different.
        self.listings = 0
        self.answers: list[Answer] = []
        self.most_rows = 0
        self._banner = Label(id="banner")
        self._detail = Vertical(*above, self.pane, id="detail")
        self._both = Container(self.rows, self.find, self._detail, id="both")
        self._select: Item | None = None
        self._answer_key: Hashable = None
        # The version of the data and the filter that the rows were listed for.
        self._listed: tuple[int, str] | None = None
        self._answers_of: tuple[int, Item | None] = (-1, None)
        self._banner_for: tuple[int, int] | None = None
        self._listing_seconds = 0.0
        self._trouble = ""
        self._pause: Timer | None = None

    def compose(self) -> ComposeResult:
        yield from (self._banner, self._both)

    # What is selected

    @property
    def item(self) -> Item | None:
        return self.rows.current

    @property
    def inspection(self) -> Inspection | None:
        return self.listing.inspection_of(self.item)

    @property
    def answer(self) -> Answer | None:
        return next((answer for answer in self.answers if answer.key == self._answer_key), None)

    @property
    def approval(self) -> Approval | None:
        return self.listing.approval(self.item) if self.item else None

    @property
    def is_blind(self) -> bool:
        return self.listing.is_blind(self.answer.row if self.answer else None)

    @property
    def subject(self) -> Hashable:
        """Differs for each thing that a key could write to."""
        return self.item, self._answer_key

    def listed_cases(self) -> dict[str, list[str]]:
        """The ids of all that are listed, by suite."""
        found: dict[str, list[str]] = {}
        for suite_id, case_id in dict.fromkeys((item.suite, item.case_id) for item in self.rows.items):
            if case_id is not None:
                found.setdefault(suite_id, []).append(case_id)
        return found

    def items_of_case(self) -> list[Item]:
        return [item for item in self.rows.items if self.item and item.is_of_case(self.item)]

    def answers_of_case(self) -> list[Answer]:
        return [answer for item in self.items_of_case() for answer in self.listing.answers(item)]

    def select(self, item: Item | None, answer_key: Hashable = None) -> None:
        """At the next update, if it is listed then."""
        self._select, self._answer_key = item, answer_key

    def relist(self, select: Item | None = None) -> None:
        self._listed = None
        self.select(select)

    def neighbour(self, step: int, *, whole_case: bool = False) -> tuple[Item, Hashable] | None:
        """The next or previous answer: of this row, else the first of the next row that is a case."""
        keys: list[Hashable] = [answer.key for answer in self.answers]
        at = keys.index(self._answer_key) + step if keys else -1
        if self.item and 0 <= at < len(keys) and not whole_case:
            return self.item, keys[at]
        items, index = self.rows.items, self.rows.cursor + step
        while whole_case and 0 <= index < len(items) and items[index].is_of_case(items[self.rows.cursor]):
            index += step
        return (items[index], None) if 0 <= index < len(items) and items[index].case_id is not None else None

    # Following the data

    def update(self) -> None:
        """Brings the rows and the selected row's answers up to date."""
        before, was_asked = self.subject, self._select is not None
        by_itself = self._listed is not None and self._listed[1] == self.filter_text and not was_asked
        was_read = self._answers_of[1] == self.item
        self._update_rows()
        self._update_answers()
        if by_itself and was_read and self.subject != before and self.panel.changed_cases is None:
            # A run or an edit, and not a key, has put something else under the cursor.
            had_answer = before != (None, None) and before != (self.item, None)
            self.panel.no_write_before = time.monotonic() + (REACTION_SECONDS if had_answer else 0)

    def _update_rows(self) -> None:
        version, written = self.panel.version, self.panel.changed_cases
        select, self._select = self._select, None
        if self._listed == (version, self.filter_text):
            if select is not None:
                self.rows.show(self.rows.items, select, lambda _: False)
            return
        follows_write = self._listed == (version - 1, self.filter_text)
        items = self.listing.items_after_write(self.rows.items, written) if written and follows_write else ()
        # An undo may bring back a row that the last listing left out, and then all is listed anew.
        if written and follows_write and (select is None or select in items):
            self.rows.show(items, select, lambda item: item.case_id is None or item.case_id in written)
        else:
            started, self._trouble, items = time.thread_time(), "", ()
            try:
                items = self.listing.items(self.filter_text)
            except BadInput as error:
                self._trouble = str(error)
            self.rows.show(items, select)
            self._listing_seconds = time.thread_time() - started
        self._listed, self.listings = (version, self.filter_text), self.listings + 1
        self.most_rows = max(self.most_rows, len(items))

    def _update_answers(self) -> None:
        """A case's answers keep their order as they are decided. When a trial brings a new one, that is selected."""
        if self._answers_of != (self.listings, self.item):
            order = [answer.key for answer in self.answers]
            known_runs = (
                {answer.state.header.id for answer in self.answers} if self._answers_of[1] == self.item else set()
            )
            self._answers_of, self.answers = (self.listings, self.item), []
            self.answers = self.listing.answers(self.item) if self.item else []
            if set(order) == {answer.key for answer in self.answers}:
                self.answers.sort(key=lambda answer: order.index(answer.key))
            elif known_runs and self.answers and self.answers[0].state.header.id not in known_runs:
                self._answer_key = None
        if self.answer is None:
            self._answer_key = self.answers[0].key if self.answers else None

    # Drawing

    @property
    def is_wide(self) -> bool:
        """Answers of variants stand side by side, and need the whole width."""
        cases = self.inspection.cases if self.inspection and self._banner.display else None
        return self.app.size.width >= _WIDE_FROM and not (cases and cases.variant_ids)

    @property
    def detail_width(self) -> int:
        width = self.app.size.width
        return width - int(width * _LIST_SHARE) - 4 if self.is_wide else width - 2

    @property
    def menu_place(self) -> Offset:
        return self.rows.region.offset + Offset(6, self.rows.cursor_line + 1)

    def draw(self, detail: Callable[[], RenderableType], rows_when_narrow: int) -> None:
        if self._banner_for != (self.listings, self.app.size.width):
            self._banner_for = self.listings, self.app.size.width
            self._banner.show(self.listing.banner(self.app.size.width - 2))
        wide = self.is_wide
        self._both.styles.layout = "horizontal" if wide else "vertical"
        # Under a narrow list, the filter's line parts it from the detail.
        self.find.styles.dock = "top" if wide else "none"
        self.rows.styles.width = int(self.app.size.width * _LIST_SHARE) if wide else "100%"
        self.rows.styles.height = "100%" if wide else rows_when_narrow
        self._detail.styles.padding = (1, 2, 0, 2) if wide else (0, 1)
        self.find.show(self.filter_text, "filter", self.panel.last_step, self.rows.position)
        version = self.listings, self.app.size, self.panel.unfolded
        self.pane.show(self.subject, version, detail if self.item else self._nothing)

    def _nothing(self) -> RenderableType:
        if self._trouble:
            return plain(self._trouble, "yellow")
        if self.filter_text != self.first_filter:
            return Text("No row matches the filter. Esc takes it back.", "dim")
        return self.listing.when_empty()

    # The filter

    def start_typing(self) -> None:
        self.find.start(f"{self.filter_text} " if self.filter_text else "")

    def typed(self) -> None:
        if self._pause:
            self._pause.stop()
        if self._listing_seconds < _QUICK_SECONDS and self.most_rows < _MANY_ROWS:
            self.filter_text = self.find.text
        else:
            self._pause = self.app.set_timer(_PAUSE_SECONDS, self._filter_after_pause)

    def _filter_after_pause(self) -> None:
        if self.find.typing:
            self.filter_text = self.find.text
            self.panel.redraw()

    def set_filter(self, text: str) -> None:
        self.filter_text, self.find.typing = text, False
