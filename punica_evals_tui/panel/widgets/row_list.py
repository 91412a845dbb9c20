"""A list that draws only the lines on screen, so 100,000 rows cost what 30 do."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import ClassVar, Generic, TypeVar

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.geometry import Region
from textual.reactive import reactive
from textual.strip import Strip
from textual.widget import Widget

from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.display.text import fitted
from punica_evals_tui.panel.widgets.parts import Click

T = TypeVar("T")
# Rows kept in view beyond the cursor.
_MARGIN = 2


class RowList(Widget, Generic[T]):
    """Rows with a cursor. An item is a cheap key, which `draw` turns into a line of the width that it is given."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {"row-list--cursor"}

    cursor = reactive(0)
    # Whether the keys that move go to this list.
    active = reactive(True)

    def __init__(self, draw: Callable[[T, int], Text], on_click: Callable[[Click], object], *, id: str) -> None:
        super().__init__(id=id)
        self.items: Sequence[T] = []
        self._draw, self._on_row_click = draw, on_click
        self._top = 0
        # The lines on screen by item, so that a key costs only the lines that it changes.
        self._drawn: dict[T, Strip] = {}
        self._look = (0, Style())

    @property
    def current(self) -> T | None:
        return self.items[self.cursor] if self.items else None

    @property
    def position(self) -> str:
        return f"{self.cursor + 1:,} of {len(self.items):,}" if self.items else "0 of 0"

    @property
    def cursor_line(self) -> int:
        return self.cursor - self._top

    def show(self, items: Sequence[T], select: T | None = None, changed: Callable[[T], bool] | None = None) -> None:
        """The cursor stays on its item, or goes to `select`; failing that, it keeps its place.

        Every row is drawn anew, unless `changed` tells which look different.
        """
        wanted = self.current if select is None else select
        self.items = items
        self._drawn = {item: line for item, line in self._drawn.items() if changed and not changed(item)}
        self.cursor = max(min(self.cursor, len(items) - 1), 0)
        if wanted is not None and wanted != self.current:
            with suppress(ValueError):
                self.cursor = items.index(wanted)
        self.refresh()

    def move(self, lines: int) -> None:
        self.cursor = max(min(self.cursor + lines, len(self.items) - 1), 0)

    def clicked(self, click: Click) -> Callable[[], object] | None:
        index = self._top + click.y
        return partial(self._take_click, index, click) if click.y >= 0 and index < len(self.items) else None

    def _take_click(self, index: int, click: Click) -> object:
        self.move(index - self.cursor)
        return self._on_row_click(click)

    def render_lines(self, crop: Region) -> list[Strip]:
        height = self.size.height
        margin = min(_MARGIN, (height - 1) // 4)
        top = min(max(self._top, self.cursor + margin - height + 1), self.cursor - margin)
        self._top = max(min(top, len(self.items) - height), 0)
        if (look := (self.size.width, self.rich_style)) != self._look or len(self._drawn) > 4 * height:
            self._look, self._drawn = look, {}
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        index, (width, style) = self._top + y, self._look
        if index >= len(self.items):
            return Strip.blank(width, style)
        if (item := self.items[index]) not in self._drawn:
            row = Text("…", "dim")
            with suppress(BadInput):  # the pane beside the list says what is wrong
                row = self._draw(item, max(width - 2, 1))
            self._drawn[item] = Strip([Segment(" "), *fitted(row, width - 1).render(self.app.console)])
        if index != self.cursor or not self.active:
            # A strip remembers how it looks in a style, so a row that only scrolls costs nothing.
            return self._drawn[item].apply_style(style)
        _, *row_itself = self._drawn[item]
        style += self.get_component_rich_style("row-list--cursor")
        return Strip([Segment("▌", Style(color="magenta")), *row_itself]).apply_style(style)
