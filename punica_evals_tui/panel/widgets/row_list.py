"""A list that draws only the lines on screen, so 100,000 rows cost what 30 do."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Offset, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

T = TypeVar("T")
_RIGHT_BUTTON = 3


class RowList(ScrollView, Generic[T], can_focus=True):
    COMPONENT_CLASSES: ClassVar[set[str]] = {"row-list--cursor"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j,down", "move(1)", show=False),
        Binding("k,up", "move(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("home", "move(-1_000_000_000)", show=False),
        Binding("end", "move(1_000_000_000)", show=False),
        Binding("enter", "open", show=False),
    ]

    @dataclass
    class Event(Message):
        rows: "RowList[Any]"

        @property
        def control(self) -> "RowList[Any]":
            return self.rows

    class Moved(Event):
        pass

    class Opened(Event):
        pass

    @dataclass
    class MenuAsked(Event):
        at: Offset

    def __init__(
        self, draw: Callable[[T, int], Text], key: Callable[[T], Hashable] = lambda item: item, *, id: str
    ) -> None:
        """`draw` gets an item and the width that it may fill."""
        super().__init__(id=id)
        self.items: Sequence[T] = []
        self.cursor = 0
        self._draw, self._key = draw, key

    @property
    def current(self) -> T | None:
        return self.items[self.cursor] if self.items else None

    @property
    def text_width(self) -> int:
        return max(self.scrollable_content_region.width - 1, 1)

    def show(self, items: Sequence[T], select: Hashable = None) -> None:
        """The cursor stays on its item, or goes to `select`; failing that, it keeps its place."""
        if select is None and (current := self.current) is not None:
            select = self._key(current)
        self.items, was = items, self.cursor
        self.cursor = max(min(self.cursor, len(items) - 1), 0)
        if items and select is not None and self._key(items[self.cursor]) != select:
            self.cursor = next((i for i, item in enumerate(items) if self._key(item) == select), self.cursor)
        if self.virtual_size.height != len(items):
            self.virtual_size = Size(1, len(items))
        if self.cursor != was:
            self.call_after_refresh(self._reveal)
        self.refresh()

    def move_to(self, index: int) -> None:
        self.cursor = max(min(index, len(self.items) - 1), 0)
        self._reveal()
        self.refresh()
        self.post_message(self.Moved(self))

    def _reveal(self) -> None:
        top = min(max(self.scroll_offset.y, self.cursor - self.size.height + 1), self.cursor)
        if top != self.scroll_offset.y:
            self.scroll_to(y=top, animate=False, immediate=True)

    def action_move(self, step: int) -> None:
        self.move_to(self.cursor + step)

    def action_page(self, direction: int) -> None:
        self.move_to(self.cursor + direction * max(self.size.height - 1, 1))

    def action_open(self) -> None:
        if self.items:
            self.post_message(self.Opened(self))

    def on_click(self, event: events.Click) -> None:
        event.prevent_default()
        offset = event.get_content_offset(self)
        if offset is None or (index := offset.y + self.scroll_offset.y) >= len(self.items):
            return
        self.move_to(index)
        if event.button == _RIGHT_BUTTON:
            self.post_message(self.MenuAsked(self, event.screen_offset))
        elif event.chain == 2:
            self.action_open()

    def on_focus(self) -> None:
        self.refresh()

    def on_blur(self) -> None:
        self.refresh()

    def render_line(self, y: int) -> Strip:
        index, width = y + self.scroll_offset.y, self.text_width
        if index >= len(self.items):
            return Strip.blank(width + 1, self.rich_style)
        selected = index == self.cursor
        style = self.rich_style
        if selected and self.has_focus:
            style += self.get_component_rich_style("row-list--cursor")
        text = self._draw(self.items[index], width)
        text.truncate(width, overflow="ellipsis", pad=True)
        marker = ("▌", "magenta") if self.has_focus else ("›", "dim")
        row = Text.assemble(marker if selected else " ", text)
        return Strip(row.render(self.app.console), width + 1).apply_style(style)
