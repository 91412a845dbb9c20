"""`?`: the keys that apply now, what the signs mean, and the terms of a filter."""

from collections.abc import Iterable, Sequence

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from punica_evals_tui.display.answers import label
from punica_evals_tui.display.layout import Columns, spaced, stack
from punica_evals_tui.operations.filters import FILTER_HELP
from punica_evals_tui.panel.keys import Action, Group, key_label
from punica_evals_tui.panel.listings import PANEL_TERMS
from punica_evals_tui.panel.widgets.parts import KEY_STYLE

_TWO_COLUMNS_FROM = 110
_SIGNS = {
    "✓ ✗ !": "passed, failed, met an error",
    "? • ·": "awaits a person, scored with no verdict, not run",
    "✗ → ✓": "in the last whole run, and in the trial since",
    "▶": "the answer that y and n decide",
    "# ✎": "a tag, a note",
    "⚑ ◐": "follows a rejection, verdicts are hidden",
    "= »": "people differ, a call needs approval",
}


def help_page(actions: Sequence[Action], width: int) -> RenderableType:
    keyed = [action.binding for action in actions if action.key]
    keys = [
        _section(group.value, [(" ".join(map(key_label, b.keys)), b.title) for b in keyed if b.group is group])
        for group in Group
    ]
    terms = _section("In a filter, all must hold", (FILTER_HELP | PANEL_TERMS).items())
    others = [_section("Signs", _SIGNS.items()), terms]
    return Columns([spaced(keys), spaced(others)]) if width >= _TWO_COLUMNS_FROM else spaced([*keys, *others])


def _section(title: str, rows: Iterable[tuple[str, str]]) -> RenderableType | None:
    table = Table.grid(padding=(0, 1))
    table.add_column(min_width=13, style=KEY_STYLE)
    for keys, meaning in rows:
        table.add_row(Text(keys), Text(meaning))
    return stack(label(title), table) if table.rows else None
