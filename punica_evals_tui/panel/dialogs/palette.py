"""Type a few letters to find an action, a suite, a case or a run."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

from rich.text import Text

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.display import figures
from punica_evals_tui.display.text import ends, line
from punica_evals_tui.panel.dialogs.basic import Dialog
from punica_evals_tui.panel.keys import Action, Group, key
from punica_evals_tui.panel.pages.rows import question_line
from punica_evals_tui.panel.widgets.choices import Options
from punica_evals_tui.panel.widgets.parts import KEY_STYLE, Field

_MOST_LINES, _MOST_CASES, _MOST_RUNS = 16, 50, 200
_WIDEST = 90


class Entry(NamedTuple):
    """Something that the palette can find. Its kind, title and remark are all searched."""

    kind: str
    title: str
    action: Callable[[], object]
    remark: str = ""
    key: str = ""


class _Searched(NamedTuple):
    """A case, with the text in which a query's words are looked for."""

    text: str
    suite_id: str
    case: Case


def ranked(entries: Iterable[Entry], query: str) -> list[Entry]:
    """Those that hold every word: first where the title is the query, then starts with it, then holds the words."""
    query = query.strip().casefold()
    words = query.split()

    def rank(entry: Entry) -> tuple[bool, ...]:
        title = entry.title.casefold()
        return title != query, not title.startswith(query), not all(word in title for word in words)

    found = (e for e in entries if all(word in f"{e.kind} {e.title} {e.remark}".casefold() for word in words))
    return sorted(found, key=rank)


class Palette(Dialog):
    """`actions` are those that applied when it was opened."""

    def __init__(
        self,
        actions: Iterable[Action],
        go_home: Callable[..., None],
        list_cases: Callable[[str, str], None],
        set_theme: Callable[[str], None],
    ) -> None:
        super().__init__("Go anywhere", "Enter picks · Esc closes")
        self._go_home, self._list_cases, self._set_theme = go_home, list_cases, set_theme
        self._actions = [action for action in actions if action.binding.group is not Group.MOVE]
        self._field, self._list = Field(placeholder="an action, a suite, a case or a run"), Options([], self.pick)
        self._query: str | None = None
        self.found: list[Entry] = []
        self.hold(self._field, self._list, cursor=self._field)

    def move(self, lines: int) -> None:
        self._list.move(lines)

    def redraw(self) -> None:
        self._list.styles.height = max(min(self.app.size.height - 8, _MOST_LINES), 1)
        if self._query != (query := self._field.text):
            self._query, self.found = query, ranked(self._entries(query), query)
            self._list.show([self._line(entry) for entry in self.found])

    def _line(self, entry: Entry) -> Text:
        left = Text.assemble((f"{entry.kind:<7}", "dim"), line(entry.title), "  ", line(entry.remark, "dim"))
        return ends(left, Text(entry.key, KEY_STYLE), min(self.app.size.width, _WIDEST) - 5)

    def _entries(self, query: str) -> Iterator[Entry]:
        yield from (Entry("action", action.binding.title, action, key=action.key) for action in self._actions)
        for name, runs in self.panel.results.runs.items():
            yield Entry("suite", name, partial(self._go_home, name), runs.whole.setup.name if runs.whole else "")
        if query:
            yield from self._cases(query)
            yield from self._runs
            yield from (Entry("theme", name, partial(self._set_theme, name)) for name in self.app.available_themes)

    @cached_property
    def _all_cases(self) -> list[_Searched]:
        return [
            _Searched(f"case {suite.id} {case.id} {as_text(case.input)[:200]}".casefold(), suite.id, case)
            for suite in filter(None, map(self.panel.suite, self.panel.results.runs))
            for case in suite.dataset.cases.values()
        ]

    def _cases(self, query: str) -> Iterator[Entry]:
        found = self._all_cases
        for word in query.casefold().split():
            found = [one for one in found if word in one.text]
        for _, suite_id, case in sorted(found, key=lambda one: one.case.id != query)[:_MOST_CASES]:
            show = partial(self._go_home, suite_id, case.id)
            yield Entry("case", case.id, show, f"{suite_id} · {question_line(case)}")

    @cached_property
    def _runs(self) -> list[Entry]:
        return [
            Entry(
                "trial" if header.options.partial else "run",
                header.label or header.id,
                partial(self._list_cases, suite.id, f"run:{header.id}"),
                " · ".join(filter(None, (suite.id, figures.ago(header.started_at), header.label and header.id))),
            )
            for header in self.panel.results.bench.recent_runs(_MOST_RUNS)
            for suite in header.suites
            if suite.id in self.panel.results.runs
        ]

    @key("enter", "Pick this one", when=lambda palette: palette.found)
    def pick(self) -> object:
        return self.finish(self.found[self._list.highlighted or 0].action)

    @key("ctrl+n tab", "Down", Group.MOVE)
    def next_entry(self) -> None:
        self.move(1)

    @key("ctrl+p shift+tab", "Up", Group.MOVE)
    def previous_entry(self) -> None:
        self.move(-1)
