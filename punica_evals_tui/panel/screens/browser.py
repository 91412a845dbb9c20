"""A list with a filter, and the selected row in full: beside it in a wide terminal, and under it in a narrow one."""

import time
from collections.abc import Hashable, Iterable, Sequence
from typing import ClassVar, Generic, TypeVar

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container, HorizontalGroup, Vertical
from textual.geometry import Offset
from textual.timer import Timer
from textual.widgets import Static

from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.display.text import line, plain
from punica_evals_tui.panel.bindings import Group, key
from punica_evals_tui.panel.moving import Movable
from punica_evals_tui.panel.screens.base import PanelScreen
from punica_evals_tui.panel.widgets.bar import Bar
from punica_evals_tui.panel.widgets.field import Field
from punica_evals_tui.panel.widgets.label import Label
from punica_evals_tui.panel.widgets.pane import Pane
from punica_evals_tui.panel.widgets.pointer import Click
from punica_evals_tui.panel.widgets.row_list import RowList

T = TypeVar("T", bound=Hashable)

WIDE_FROM = 110
# A filter that is slow, or has many rows to search, waits for a pause in the typing.
_QUICK_SECONDS, _MANY_ROWS, _PAUSE_SECONDS = 0.02, 2_000, 0.25


class Browser(PanelScreen, Generic[T]):
    """An item is a cheap, hashable key. Rows and details are made only for what is on screen."""

    FOOTER: ClassVar[str] = "enter / escape"
    # The list's part of a wide terminal's width.
    LIST_SHARE: ClassVar[float] = 0.4

    def __init__(self, at: T | None = None) -> None:
        super().__init__()
        self.rows: RowList[T] = RowList(self.draw_row, self._row_clicked, id="rows")
        self.pane = Pane(id="pane", more="J scrolls", on_click=self.pick_clicked)
        self.filter_text = ""
        self._select = at
        # What the rows were listed for: the version of the data, and the filter.
        self._listed: tuple[int, str] | None = None
        self._listing_seconds = 0.0
        self._listings = self._most_rows = 0
        self._trouble = ""
        self._typing = False
        self._pause: Timer | None = None
        self._field = Field(placeholder="words, is:failed, category:NAME")
        self._banner, self._status, self._count = Label(id="banner"), Bar(id="status"), Bar(id="count")
        self._entry = HorizontalGroup(Static("/"), self._field, self._count, id="typing")
        self.side = Vertical(self.rows, self._status, self._entry, id="side")
        self._both = Container(self.side, self.pane, id="both")

    def items(self) -> Sequence[T]:
        """The rows that `filter_text` leaves. Called again when the data or the filter changes."""
        raise NotImplementedError

    def draw_row(self, item: T, width: int) -> Text:
        raise NotImplementedError

    def detail(self, item: T) -> RenderableType:
        raise NotImplementedError

    def detail_version(self) -> Hashable:
        """The detail is made again when this changes."""
        return self._listings, self.app.size

    def banner(self) -> Text | None:
        """Stands above the list and the detail."""
        return None

    def status(self) -> Text:
        """Stands under the list, unless there is a filter to show."""
        return Text()

    def when_empty(self) -> RenderableType:
        return Text("Nothing here.", "dim")

    def open_item(self, item: T) -> None:
        """What Enter does."""

    def pick_clicked(self, pick: object, click: Click) -> None:
        """Called for a click on text in the detail whose style has `pick` in its meta."""

    def next_case(self, step: int) -> bool:
        """For the reader: move the cursor to the next or previous row. False at the end of the list."""
        before = self.rows.cursor
        self.move(step)
        return self.rows.cursor != before

    def has_words(self, text: str) -> bool:
        """For lists that hold no cases: whether a row's text has every word of the filter."""
        return all(word in text.casefold() for word in self.filter_text.casefold().split())

    @property
    def wide(self) -> bool:
        return self.app.size.width >= WIDE_FROM

    @property
    def list_width(self) -> int:
        return int(self.app.size.width * self.LIST_SHARE) if self.wide else self.app.size.width

    @property
    def detail_width(self) -> int:
        return self.app.size.width - (self.list_width + 5 if self.wide else 2)

    @property
    def mover(self) -> Movable:
        return self.rows

    @property
    def field(self) -> Field | None:
        return self._field if self._typing else None

    def body(self) -> ComposeResult:
        yield from (self._banner, self._both)

    def relist(self, select: T | None = None) -> None:
        """List the rows again at the next redraw, with the cursor on `select`."""
        self._listed, self._select = None, select

    def rows_patched(self, items: Sequence[T], changed: Iterable[T], select: T | None) -> None:
        """In place of `relist`, for a screen that has followed the one change to the data since its last redraw."""
        self.rows.show(items, select, changed)
        self._listed, self._listings = (self.panel.version, self.filter_text), self._listings + 1

    @property
    def changes_behind(self) -> int | None:
        """How many times the data has changed since the rows were listed."""
        return self.panel.version - self._listed[0] if self._listed else None

    def update_rows(self) -> None:
        if (wanted := (self.panel.version, self.filter_text)) == self._listed:
            return
        started = time.thread_time()
        try:
            items, self._trouble = self.items(), ""
        except BadInput as error:
            items, self._trouble = [], str(error)
        before = self.rows.current
        self.rows.show(items, self._select)
        if self._listed and self._listed[1] == self.filter_text and self.rows.current != before:
            self.selection_replaced(was_empty=before is None)
        self._listed, self._select, self._listings = wanted, None, self._listings + 1
        self._most_rows = max(self._most_rows, len(items))
        self._listing_seconds = time.thread_time() - started

    def draw(self) -> None:
        self.update_rows()
        self._arrange()
        self._banner.show(self.banner())
        count = Text(self.rows.position, "dim")
        self._status.show(Text("/", "magenta") + line(self.filter_text) if self.filter_text else self.status(), count)
        self._count.show(Text(), count)
        self._status.display, self._entry.display = not self._typing, self._typing
        item = self.rows.current
        self.pane.show(item, self.detail_version(), self._nothing if item is None else lambda: self.detail(item))

    def _nothing(self) -> RenderableType:
        if self._trouble:
            return plain(self._trouble, "yellow")
        return Text("No row matches the filter. Esc clears it.", "dim") if self.filter_text else self.when_empty()

    def stacked_rows(self) -> int:
        """How many rows a narrow terminal shows above the detail. It never shrinks, so that the detail holds still."""
        return min(self._most_rows or 1, max(self.app.size.height // 4, 2))

    def _arrange(self) -> None:
        self._both.styles.layout = "horizontal" if self.wide else "vertical"
        self.side.styles.width = self.list_width
        self.side.styles.height = "100%" if self.wide else self.stacked_rows() + 1
        self.pane.styles.padding = (1, 2, 0, 3) if self.wide else (0, 1)

    def _row_clicked(self, click: Click) -> None:
        self.move(0)
        if click.right:
            self.panel.open_menu()
        elif click.double:
            self.open_selected()

    def menu_place(self) -> Offset | None:
        return self.rows.region.offset + Offset(6, self.rows.cursor_line + 1)

    def typed(self) -> None:
        if self._pause:
            self._pause.stop()
        if self._listing_seconds < _QUICK_SECONDS and self._most_rows < _MANY_ROWS:
            self.filter_text = self._field.text
        else:
            self._pause = self.app.set_timer(_PAUSE_SECONDS, self._filter_after_pause)

    def _filter_after_pause(self) -> None:
        self.filter_text = self._field.text
        self.panel.redraw()

    @key("enter", "Keep the filter", Group.MOVE, "Done", when=lambda screen: screen.field)
    def keep_filter(self) -> None:
        self.filter_text, self._typing = self._field.text, False

    @key("escape", "Clear the filter", Group.MOVE, "Clear", when=lambda screen: screen.field or screen.filter_text)
    def clear_filter(self) -> None:
        self._field.put("")
        self.keep_filter()

    @key("enter", "Open it", short="Open", when=lambda screen: screen.rows.items)
    def open_selected(self) -> None:
        if (item := self.rows.current) is not None:
            self.open_item(item)

    @key("/", "Filter the list", Group.MOVE, "Filter")
    def start_filter(self) -> None:
        self._typing = True

    @key("J", "Scroll the detail down", Group.MOVE)
    def scroll_detail_down(self) -> None:
        self.pane.move((self.pane.page_size + 1) // 2)

    @key("space", "Page the detail down", Group.MOVE)
    def page_detail_down(self) -> None:
        self.pane.move(self.pane.page_size)

    @key("K", "Scroll the detail up", Group.MOVE)
    def scroll_detail_up(self) -> None:
        self.pane.move(-((self.pane.page_size + 1) // 2))
