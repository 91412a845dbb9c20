"""A list, with the selected row in full beside it, and a filter."""

from collections.abc import Hashable, Sequence
from typing import ClassVar, Generic, TypeVar

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.widgets import Input, Static

from punica_evals_tui.panel.screens.base import PanelScreen
from punica_evals_tui.panel.widgets.row_list import RowList

T = TypeVar("T")


class Browser(PanelScreen, Generic[T]):
    AUTO_FOCUS = "#rows"
    BINDINGS: ClassVar[list[BindingType]] = [
        # Priority, so that what is typed right after it reaches the filter.
        Binding("slash", "filter", "Filter", priority=True),
        Binding("escape", "back", "Back"),
        Binding("J", "scroll_detail(1)", show=False),
        Binding("K", "scroll_detail(-1)", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.rows: RowList[T] = RowList(self.draw_row, self.key_of, id="rows")
        self.select_next: Hashable = None
        self.filter_text = ""
        self._detail = Static(id="detail", markup=False)
        self._pane = VerticalScroll(self._detail, id="pane", can_focus=False)
        self._filter = Input(placeholder="filter", id="filter", compact=True)
        self._filter.display = False
        self._shown: tuple[Hashable, RenderableType] | None = None

    def items(self) -> Sequence[T]:
        raise NotImplementedError

    def key_of(self, item: T) -> Hashable:
        raise NotImplementedError

    def draw_row(self, item: T, width: int) -> Text:
        raise NotImplementedError

    def words_of(self, item: T) -> str:
        """What the filter searches."""
        raise NotImplementedError

    def detail(self, item: T) -> RenderableType:
        raise NotImplementedError

    def when_empty(self) -> Text:
        return Text("Nothing here.", "dim")

    @property
    def detail_width(self) -> int:
        return self._detail.size.width or self.app.size.width * 9 // 16

    def body(self) -> ComposeResult:
        yield Horizontal(Vertical(self.rows, self._filter, id="side"), self._pane)

    def draw(self) -> None:
        items, wanted = self.items(), self.filter_text.casefold()
        if wanted:
            items = [item for item in items if wanted in self.words_of(item).casefold()]
        self.rows.show(items, self.select_next)
        self.select_next = None
        self._draw_detail()

    def _draw_detail(self) -> None:
        item = self.rows.current
        shown: tuple[Hashable, RenderableType]
        if item is None:
            shown = (
                None,
                Text("No row matches the filter. Esc clears it.", "dim") if self.filter_text else self.when_empty(),
            )
        else:
            shown = self.key_of(item), self.detail(item)
        if shown != self._shown:
            if self._shown and shown[0] != self._shown[0]:
                self._pane.scroll_home(animate=False, immediate=True)
            self._shown = shown
            self._detail.update(shown[1])

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        # While one types a filter, even the keys with priority are only letters.
        return self.focused is not self._filter or action not in ("filter", "note")

    def on_row_list_moved(self) -> None:
        self._draw_detail()

    def action_scroll_detail(self, direction: int) -> None:
        self._pane.scroll_relative(y=direction * max(self._pane.size.height // 2, 1), animate=False)

    def action_filter(self) -> None:
        self._filter.display = True
        self.set_focus(self._filter)

    def on_input_changed(self, event: Input.Changed) -> None:
        self.filter_text = event.value
        self.redraw()

    def on_input_submitted(self) -> None:
        self._filter.display = bool(self.filter_text)
        self.set_focus(self.rows)

    def action_back(self) -> None:
        if self._filter.display:
            self._filter.value, self._filter.display = "", False
            self.set_focus(self.rows)
        else:
            self.app.pop_screen()
