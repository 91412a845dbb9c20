"""HTML in which any plain string is escaped. Only `tag` and `join` make markup."""

import hashlib
from base64 import b64encode
from collections.abc import Iterable, Sequence
from functools import cache
from html import escape
from importlib.resources import files

from rich.text import Text

from punica_evals_tui.datatypes.metrics import Metric
from punica_evals_tui.display import figures
from punica_evals_tui.display.metrics import BAR
from punica_evals_tui.display.tables import Grid, Outline
from punica_evals_tui.display.text import inert_markup, safe

_LONG_CELL = 40
_VOID_ELEMENTS = ("meta", "input", "img")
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
    return inert_markup(escape(safe(text), quote=False))


def join(children: Iterable[Child]) -> Html:
    return Html("".join(map(_markup, filter(None, children))))


def _markup(child: str | Text) -> str:
    if isinstance(child, Html):
        return child
    return _styled(child) if isinstance(child, Text) else _escaped(child)


def tag(name: str, /, *children: Child, **attributes: str | None) -> Html:
    """`name` may end in classes, as `p.dim` does. In an attribute's name, `_` stands for `-`."""
    name, *classes = name.split(".")
    given = {"class": " ".join(filter(None, classes)) or None} | attributes
    pairs = "".join(f' {key.replace("_", "-")}="{escape(safe(v))}"' for key, v in given.items() if v is not None)
    opening = f"<{name}{inert_markup(pairs)}>"
    return Html(opening if name in _VOID_ELEMENTS else f"{opening}{join(children)}</{name}>")


def page(title: str, script: str | None = None) -> tuple[str, str]:
    """What goes before and after the content. The policy allows our own style and script, and loads nothing."""
    style, code = _own_file("page.css"), _own_file(script) if script else None
    policy = f"default-src 'none'; style-src {_hash(style)}; img-src data:; base-uri 'none'; form-action 'none';"
    if code:
        policy += f" script-src {_hash(code)};"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        Html(f'<meta http-equiv="Content-Security-Policy" content="{policy}">'),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", name="generator", content="punica-evals"),
        tag("title", title),
        tag("style", style),
    )
    ending = f"</main>{tag('script', code) if code else ''}</body></html>\n"
    return f'<!doctype html>\n<html lang="en">{head}<body><main>', ending


def _own_file(name: str) -> Html:
    return Html(files(__package__).joinpath(name).read_text("utf-8"))


def _hash(code: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"


def badge(word: str, colour: str) -> Html:
    return tag(f"span.badge.{colour}", word)


def fold(summary: Child, *content: Child) -> Html:
    return tag("details", tag("summary", summary), *content)


def outline(rows: Outline) -> Html:
    return join(tag(f"div.row.depth{min(depth, 4)}", text) for depth, text in rows.rows)


def table(grid: Grid, drawn: Sequence[Metric] = (), links: Sequence[str] = ()) -> Html:
    """`drawn` has each row's metric, for the column of intervals, and `links` where each row's name leads.

    A table with intervals becomes cards on a phone.
    """
    if not grid:
        return Html()

    def cell(row: int, column: int) -> Html:
        title, content = grid.header[column], grid.rows[row][column]
        if not column:
            return tag("th", tag("a", content, href=links[row]) if row < len(links) else content, scope="row")
        if title == BAR and drawn:
            return tag("td.drawn", interval(drawn[row]))
        kind = "td.none" if str(content) == figures.NONE else "td.long" if len(content) > _LONG_CELL else "td"
        return tag(kind, content, data_title=title if drawn else None)

    head = tag("tr", *(tag("th", title, scope="col") for title in grid.header))
    rows = (tag("tr", *(cell(row, at) for at in range(len(grid.header)))) for row in range(len(grid.rows)))
    return tag("div.scrolls", tag("table.cards" if drawn else "table", tag("thead", head), tag("tbody", *rows)))


def interval(metric: Metric) -> Html:
    """The interval and the mean, beside the baseline and the threshold. Scores from 0 to 1 keep that scale."""
    if metric.mean is None:
        return Html()
    bounds = figures.bounds(metric)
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
