"""What the palette can find: the screen's actions, suites, cases, runs and themes."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import islice

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.display import figures
from punica_evals_tui.panel.bindings import Action, Group
from punica_evals_tui.panel.dialogs.palette import Entry
from punica_evals_tui.panel.pages.case_rows import question_line
from punica_evals_tui.panel.screens.history import HistoryScreen
from punica_evals_tui.panel.shell import Shell

_MOST_CASES, _MOST_RUNS = 50, 200


class Finder:
    """Made when the palette opens. `show` selects a suite or a case on the first screen."""

    def __init__(self, panel: Shell, show: Callable[[str, str | None], None], set_theme: Callable[[str], None]) -> None:
        self._panel, self._show, self._set_theme = panel, show, set_theme
        self._actions: Sequence[Action] = sorted(panel.actions(), key=lambda a: list(Group).index(a.binding.group))

    def __call__(self, query: str) -> Iterator[Entry]:
        yield from (Entry("action", action.binding.title, action, key=action.key) for action in self._actions)
        for name, runs in self._panel.results.runs.items():
            about = runs.whole.figures.name if runs.whole else ""
            yield Entry("suite", name, partial(self._show, name, None), about)
        if query:
            yield from self._cases(query)
            yield from self._runs
            yield from (Entry("theme", name, partial(self._set_theme, name)) for name in self._panel.available_themes)

    @cached_property
    def _all_cases(self) -> list[tuple[str, str, Case]]:
        """Each with the text that is searched."""
        suites = filter(None, map(self._panel.suite, self._panel.results.runs))
        return [
            (f"case {suite.id} {case.id} {as_text(case.input)[:200]}".casefold(), suite.id, case)
            for suite in suites
            for case in suite.dataset.cases.values()
        ]

    def _cases(self, query: str) -> Iterator[Entry]:
        found = self._all_cases
        for word in query.casefold().split():
            found = [one for one in found if word in one[0]]
        exact = [one for one in found if one[2].id == query]
        for _, suite_id, case in exact + [one for one in found[:_MOST_CASES] if one[2].id != query]:
            yield Entry("case", case.id, partial(self._show, suite_id, case.id), f"{suite_id} · {question_line(case)}")

    @cached_property
    def _runs(self) -> list[Entry]:
        headers = (run.header for run in islice(self._panel.results.bench.store.newest_first(), _MOST_RUNS))
        return [
            Entry(
                "trial" if header.options.partial else "run",
                header.label or header.id,
                partial(self._open_run, suite.id, header.id),
                " · ".join(filter(None, (suite.id, figures.ago(header.started_at), header.label and header.id))),
            )
            for header in headers
            for suite in header.suites
            if suite.id in self._panel.results.runs
        ]

    def _open_run(self, suite_id: str, run_id: str) -> None:
        self._show(suite_id, None)
        self._panel.open(HistoryScreen(suite_id, run_id))
