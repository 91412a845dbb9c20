"""Layouts that make their lines one at a time, so that a screen pays only for the lines that it shows."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice, zip_longest
from typing import NamedTuple

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.segment import Segment
from rich.text import Text

from punica_evals_tui.display.text import fitted

_NARROWEST_COLUMN = 30
_GUTTER = " │ "


def lines_of(content: RenderableType, console: Console, width: int) -> Iterator[list[Segment]]:
    """Each is padded to the width."""
    options = console.options.update(width=width, height=None, overflow="fold", no_wrap=False)
    return iter(Segment.split_and_crop_lines(console.render(content, options), width, include_new_lines=False))


def stack(*parts: RenderableType | None) -> Group:
    """One under the other, leaving out the empty ones."""
    return Group(*filter(None, parts))


def spaced(parts: Iterable[RenderableType | None]) -> Group:
    """Like `stack`, with a blank line between them."""
    pieces: list[RenderableType] = []
    for part in filter(None, parts):
        pieces += [Text(), part] if pieces else [part]
    return Group(*pieces)


class Columns(NamedTuple):
    """Parts side by side, in as many rows as the width calls for."""

    parts: list[RenderableType]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        room = options.max_width + len(_GUTTER)
        across = max(min(len(self.parts), room // (_NARROWEST_COLUMN + len(_GUTTER))), 1)
        width = max(room // across - len(_GUTTER), 1)
        gutter, blank = Segment(_GUTTER, console.get_style("dim")), [Segment(" " * width)]
        for start in range(0, len(self.parts), across):
            if start:
                yield Segment.line()
            columns = (lines_of(part, console, width) for part in self.parts[start : start + across])
            for first, *others in zip_longest(*columns, fillvalue=blank):
                yield from first
                for cell in others:
                    yield from (gutter, *cell)
                yield Segment.line()


class Deferred(NamedTuple):
    """Content that is not made unless its first line is wanted."""

    make: Callable[[], RenderableType]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.make()


class OneLine(NamedTuple):
    """A text that is cut, not wrapped, where it is too wide."""

    text: Text

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield fitted(self.text, options.max_width)


class Hanging(NamedTuple):
    """A heading, with all the lines of the content to the right of it."""

    heading: Text
    content: RenderableType

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        start, indent = list(self.heading.render(console)), [Segment(" " * self.heading.cell_len)]
        for row in lines_of(self.content, console, max(options.max_width - self.heading.cell_len, 1)):
            yield from (*start, *row, Segment.line())
            start = indent


class Clipped(NamedTuple):
    """The first lines of something long, and a remark where more follow."""

    content: RenderableType
    most: int
    remark: str = "…"

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        shown = list(islice(lines_of(self.content, console, options.max_width), self.most + 1))
        cut = len(shown) > self.most
        for row in shown[: self.most - 1] if cut else shown:
            yield from (*row, Segment.line())
        if cut:
            yield Text(self.remark, "italic dim")
