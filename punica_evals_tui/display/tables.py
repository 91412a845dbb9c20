"""Tables and outlines. Each is built once, and drawn by the terminal, the panel, Markdown and HTML alike."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rich.console import Console, ConsoleOptions, RenderResult
from rich.padding import Padding
from rich.text import Text

from punica_evals_tui.display.figures import NONE
from punica_evals_tui.display.text import line, lines

Cell = str | Text
LISTED = 20
_GAP = "  "


def as_cell(value: object) -> Text:
    return value if isinstance(value, Text) else line(str(value))


def table(header: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "  ") -> Text:
    """Aligned by spaces and never wrapped, so that a row can be found with grep."""
    body = [list(map(as_cell, row)) for row in rows]
    grid = [[line(name, "dim") for name in header], *body] if header else body
    widths = [max(cell.cell_len for cell in column) for column in zip(*grid, strict=True)]
    printed = []
    for row in grid:
        padded = (cell + " " * (width - cell.cell_len) for cell, width in zip(row, widths, strict=True))
        printed.append(Text(indent) + Text(_GAP).join(padded))
        printed[-1].rstrip()
    return lines(*printed)


class Grid(NamedTuple):
    """A table's cells. It is false where it has no rows."""

    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def __bool__(self) -> bool:
        return bool(self.rows)

    def text(self, indent: str = "  ") -> Text:
        return table(self.header, self.rows, indent) if self else Text()

    @property
    def width(self) -> int:
        columns = zip(self.header, *self.rows, strict=True)
        return sum(max(as_cell(cell).cell_len for cell in column) + len(_GAP) for column in columns) - len(_GAP)

    def without(self, *titles: str) -> "Grid":
        """The first column always stays, since a user's own name may head it."""
        kept = [at for at, title in enumerate(self.header) if at == 0 or title not in titles]
        return Grid([self.header[at] for at in kept], [[row[at] for at in kept] for row in self.rows])

    def without_empty(self, *titles: str) -> "Grid":
        """Leaves out those of the named columns in which no row has a value."""
        filled = {title for row in self.rows for title, cell in zip(self.header, row, strict=True) if str(cell) != NONE}
        return self.without(*(title for title in titles if title not in filled))

    def first(self, most: int) -> "Grid":
        """With a last row that counts the others."""
        if len(self.rows) <= most:
            return self
        rest: list[Cell] = [Text(f"and {len(self.rows) - most:,} more", "dim"), *[""] * (len(self.header) - 1)]
        return Grid(self.header, [*self.rows[:most], rest])

    def within(self, width: int, *spare: str) -> "Grid":
        """Leaves out the `spare` columns, in that order, until it fits."""
        grid = self
        for title in spare:
            grid = grid.without(title) if grid.width > width else grid
        return grid


@dataclass
class Outline:
    """Texts, each at a depth. On a screen, a text that wraps keeps its indent. It is false where it is empty."""

    rows: list[tuple[int, Text]] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.rows)

    def add(self, depth: int, *texts: Text | None) -> "Outline":
        self.rows += [(depth, text) for text in texts if text]
        return self

    def extend(self, other: "Outline", depth: int = 0) -> "Outline":
        self.rows += [(depth + own, text) for own, text in other.rows]
        return self

    def text(self, indent: str = "") -> Text:
        return lines(
            *(Text(indent + _GAP * depth) + row for depth, text in self.rows for row in text.split(allow_blank=True))
        )

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for depth, text in self.rows:
            yield Padding(text, (0, 0, 0, len(_GAP) * depth), expand=False)


def heading(title: str) -> Text:
    return line(title, "bold")


def listed(title: str, rows: Sequence[Sequence[Cell]], most: int | None = LISTED) -> Text | None:
    if not rows:
        return None
    rest = len(rows) - len(rows[:most])
    more = Text(f"  and {rest:,} more (--json lists them all)", "dim") if rest else None
    return lines(heading(f"{title} ({len(rows):,})"), table([], rows[:most]), more)


def paragraphs(parts: Iterable[Text | None]) -> Text:
    return Text("\n\n").join(part for part in parts if part)
