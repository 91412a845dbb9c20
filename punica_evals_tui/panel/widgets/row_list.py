"""A list that draws only the lines on screen, so 100,000 rows cost what 30 do."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Offset, Region, Size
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
        # By index, for the rows on screen, so that a key or an answer costs only the lines that it changes.
        self._drawn: dict[int, tuple[Text, Strip]] = {}
        self._look: tuple[int, Style] | None = None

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
        if self.size:
            self.call_next(self._redraw_changed)
        else:
            self._drawn = {}
            self.refresh()

    def _redraw_changed(self) -> None:
        top, width = self.scroll_offset.y, self.text_width
        before, self._drawn = self._drawn, {}
        for index in range(top, top + self.size.height):
            listed = index < len(self.items)
            if listed and index in before and before[index][0] == self._row(index, width):
                self._drawn[index] = before[index]
            elif listed or index in before:
                self.refresh_line(index)

    def move_to(self, index: int) -> None:
        was, self.cursor = self.cursor, max(min(index, len(self.items) - 1), 0)
        self._reveal()
        self._redraw(was, self.cursor)
        self.post_message(self.Moved(self))

    def _redraw(self, *indexes: int) -> None:
        for index in indexes:
            self._drawn.pop(index, None)
            self.refresh_line(index)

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

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        self._redraw(self.cursor)

    def _row(self, index: int, width: int) -> Text:
        text = self._draw(self.items[index], width)
        text.truncate(width, overflow="ellipsis", pad=True)
        marker = ("▌", "magenta") if self.has_focus else ("›", "dim")
        return Text.assemble(marker if index == self.cursor else " ", text)

    def render_lines(self, crop: Region) -> list[Strip]:
        if (look := (self.text_width, self.rich_style)) != self._look:
            self._look, self._drawn = look, {}
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        index = y + self.scroll_offset.y
        width, style = self._look or (self.text_width, self.rich_style)
        if index >= len(self.items):
            return Strip.blank(width + 1, style)
        if index not in self._drawn:
            if index == self.cursor and self.has_focus:
                style += self.get_component_rich_style("row-list--cursor")
            row = self._row(index, width)
            self._drawn[index] = row, Strip(row.render(self.app.console), width + 1).apply_style(style)
        return self._drawn[index][1]
