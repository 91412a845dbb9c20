"""A page of text that scrolls. Its lines are made only as they come into view."""

import re
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterator
from itertools import accumulate, islice
from typing import NamedTuple

from rich.console import RenderableType
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.display.layout import lines_of
from punica_evals_tui.display.text import plain

_MATCH, _CURRENT_MATCH = Style(color="yellow", reverse=True), Style(color="magenta", reverse=True, bold=True)


class _Piece(NamedTuple):
    """The part of a match that is on one line."""

    line: int
    start: int
    end: int


class Pane(Widget):
    """Shows one subject at a time, with paging and search."""

    def __init__(self, *, id: str, more: str = "") -> None:
        """`more` is shown where lines follow."""
        super().__init__(id=id)
        self.top = 0
        self.subject: Hashable = None
        # The subject that was last drawn on the terminal.
        self.painted: Hashable = None
        self.matches: list[list[_Piece]] = []
        self.match = 0
        # The number of a tool call to bring into view when the subject is first drawn, or 0.
        self.start_at_call = 0
        self._more = more
        self._content: Callable[[], RenderableType] = Text
        self._version: Hashable = None
        self._pattern: re.Pattern[str] | None = None
        self._lines: list[Strip] = []
        self._rest: Iterator[list[Segment]] = iter(())
        self._width: int | None = None
        self._style = Style()

    def show(self, subject: Hashable, version: Hashable, content: Callable[[], RenderableType]) -> None:
        """A new subject starts at its top; a new version of the same one keeps its place."""
        if (subject, version) != (self.subject, self._version):
            if subject != self.subject:
                self.top = self.match = 0
            self.subject, self._version, self._content, self._width = subject, version, content, None
            self.refresh()

    def forget_painted(self) -> None:
        """It was covered, so it counts as seen only once it is drawn again."""
        self.painted = None
        self.refresh()

    def line_count(self, at_most: int | None = None) -> int:
        """Makes that many lines, or all of them."""
        if self._width != (width := max(self.size.width, 1)):
            self._width, self._lines, self._rest = width, [], self._make_lines(width)
            self._find()
        wanted = None if at_most is None else max(at_most - len(self._lines), 0)
        self._lines += (Strip(segments, width) for segments in islice(self._rest, wanted))
        return len(self._lines)

    def _make_lines(self, width: int) -> Iterator[list[Segment]]:
        try:
            yield from lines_of(self._content(), self.app.console, width)
        except BadInput as error:  # a run can be pruned while it is on screen
            yield from lines_of(plain(str(error), "red"), self.app.console, width)

    def move(self, lines: int) -> None:
        top = max(self.top + lines, 0)
        self.top = max(min(top, self.line_count(top + self.size.height) - self.size.height), 0)
        self.refresh()

    def reveal_line(self, index: int) -> None:
        if not self.top <= index < self.top + self.size.height - 1:
            self.move(index - self.size.height // 3 - self.top)

    def call_lines(self) -> dict[int, int]:
        """The line on which each tool call of a conversation starts, by the call's number."""
        self.line_count()
        found: dict[int, int] = {}
        for index, row in enumerate(self._lines):
            for segment in row:
                if segment.style and "call" in segment.style.meta:
                    found.setdefault(segment.style.meta["call"], index)
        return found

    def search(self, words: str) -> None:
        """Ignoring case and where lines wrap. It goes to the first match from here on."""
        parts = (r"(?: *\n)?".join(map(re.escape, word)) for word in words.split())
        self._pattern = re.compile(r"\s+".join(parts), re.IGNORECASE) if words.strip() else None
        self._find()
        self.match = next((index for index, match in enumerate(self.matches) if match[0].line >= self.top), 0)
        self.next_match(0)

    def next_match(self, step: int = 1) -> None:
        if self.line_count(0) and self.matches:
            self.match = (self.match + step) % len(self.matches)
            self.reveal_line(self.matches[self.match][0].line)
        self.refresh()

    def _find(self) -> None:
        self.matches = []
        if self._pattern is None:
            return
        self.line_count()
        rows, self.matches = [row.text for row in self._lines], []
        starts = [0, *accumulate(len(row) + 1 for row in rows)]
        for found in self._pattern.finditer("\n".join(rows)):
            first, last = (bisect_right(starts, at) - 1 for at in (found.start(), found.end() - 1))
            self.matches.append(
                [_Piece(y, max(found.start() - starts[y], 0), found.end() - starts[y]) for y in range(first, last + 1)]
            )
        self.match = min(self.match, max(len(self.matches) - 1, 0))

    def render_lines(self, crop: Region) -> list[Strip]:
        height = self.size.height
        if self.start_at_call:
            self.reveal_line(self.call_lines().get(self.start_at_call, 0))
            self.start_at_call = 0
        self.top = max(min(self.top, self.line_count(self.top + height + 1) - height), 0)
        self.painted, self._style = self.subject, self.rich_style
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        index, width = self.top + y, self.size.width
        if index >= len(self._lines):
            return Strip.blank(width, self._style)
        row = self._marked(index) if self.matches else self._lines[index]
        if self._more and y == self.size.height - 1 and index + 1 < len(self._lines):
            row = Strip([Segment(f"↓ {self._more}".rjust(width), Style(dim=True))])
        return row.apply_style(self._style)

    def _marked(self, index: int) -> Strip:
        text = Text.assemble(*((segment.text, segment.style or "") for segment in self._lines[index]))
        number = bisect_right(self.matches, index - 1, key=lambda match: match[-1].line)
        while number < len(self.matches) and self.matches[number][0].line <= index:
            _, start, end = self.matches[number][index - self.matches[number][0].line]
            text.stylize(_CURRENT_MATCH if number == self.match else _MATCH, start, end)
            number += 1
        return Strip(text.render(self.app.console))
