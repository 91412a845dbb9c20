"""HTML in which any plain string is escaped. Only `tag` and `join` make markup."""

from collections.abc import Iterable, Sequence
from functools import cache
from html import escape

from rich.text import Text

from punica_evals_tui.datatypes.results import Metric
from punica_evals_tui.display import figures
from punica_evals_tui.display.metrics import BAR
from punica_evals_tui.display.tables import Grid, Outline
from punica_evals_tui.display.text import safe

_STYLE_WORDS = {"bold", "dim", "italic", "red", "green", "yellow", "blue", "magenta", "cyan"}


class Html(str):
    """Markup. Adding a string to it gives a plain string, so a slip shows tags as text and never the reverse."""


Child = str | Text | None


def _styled(text: Text) -> str:
    """A style's words become classes. Where styles overlap, the first holds."""
    plain, parts, at = text.plain, [], 0
    for start, end, style in sorted(text.spans, key=lambda span: span.start):
        if start >= at and (classes := _classes(style if isinstance(style, str) else "")):
            parts += [_escaped(plain[at:start]), f'<span class="{classes}">{_escaped(plain[start:end])}</span>']
            at = end
    inner, classes = "".join([*parts, _escaped(plain[at:])]), _classes(str(text.style))
    return f'<span class="{classes}">{inner}</span>' if classes else inner


@cache
def _classes(style: str) -> str:
    return " ".join(word for word in style.split() if word in _STYLE_WORDS)


def _escaped(text: str) -> str:
    return escape(safe(text), quote=False)


def join(children: Iterable[Child]) -> Html:
    present = filter(None, children)
    return Html(
        "".join(c if isinstance(c, Html) else _styled(c) if isinstance(c, Text) else _escaped(c) for c in present)
    )


def tag(name: str, /, *children: Child, **attributes: str | None) -> Html:
    """`name` may end in classes, as `p.dim` does. In an attribute's name, `_` stands for `-`."""
    name, *classes = name.split(".")
    given = {"class": " ".join(filter(None, classes)) or None} | attributes
    pairs = "".join(f' {key.replace("_", "-")}="{escape(safe(v))}"' for key, v in given.items() if v is not None)
    return Html(
        f"<{name}{pairs}>" if name in ("meta", "input", "link") else f"<{name}{pairs}>{join(children)}</{name}>"
    )


def fold(summary: Child, *content: Child) -> Html:
    return tag("details", tag("summary", summary), *content)


def outline(rows: Outline) -> Html:
    return join(tag(f"div.row.depth{min(depth, 4)}", text) for depth, text in rows.rows)


def table(grid: Grid, drawn: Sequence[Metric] = ()) -> Html:
    """`drawn` has each row's metric, for the column of intervals. Such a table becomes cards on a phone."""
    if not grid:
        return Html()

    def cell(row: int, column: int) -> Html:
        title, content = grid.header[column], grid.rows[row][column]
        if not column:
            return tag("th", content, scope="row")
        if title == BAR and drawn:
            return tag("td.drawn", interval(drawn[row]))
        return tag("td.none" if str(content) == figures.NONE else "td", content, data_title=title if drawn else None)

    head = tag("tr", *(tag("th", title, scope="col") for title in grid.header))
    rows = (tag("tr", *(cell(row, at) for at in range(len(grid.header)))) for row in range(len(grid.rows)))
    return tag("div.scrolls", tag("table.cards" if drawn else "table", tag("thead", head), tag("tbody", *rows)))


def interval(metric: Metric) -> Html:
    """The interval and the mean, beside the baseline and the threshold. Scores from 0 to 1 keep that scale."""
    if metric.mean is None:
        return Html()
    bounds = [b for b in ((metric.threshold.min, metric.threshold.max) if metric.threshold else ()) if b is not None]
    earlier = [] if metric.baseline is None else [metric.baseline]
    start, end = metric.interval or (metric.mean, metric.mean)
    values = [start, end, metric.mean, *bounds, *earlier]
    low, high = min(0, *values), max(1, *values)

    def x(value: float) -> str:
        return f"{3 + 94 * (value - low) / (high - low):.1f}%"

    return tag(
        "svg",
        tag("line.axis", x1=x(low), x2=x(high), y1="10", y2="10"),
        tag("line.span", x1=x(start), x2=x(end), y1="10", y2="10"),
        *(tag("line.bound", x1=x(bound), x2=x(bound), y1="1", y2="19") for bound in bounds),
        *(tag("circle.earlier", cx=x(value), cy="10", r="5") for value in earlier),
        tag("circle.mean", cx=x(metric.mean), cy="10", r="3"),
        role="img",
        aria_label=f"mean {figures.number(metric.mean)}, interval {figures.interval(metric)}",
    )
