"""`h`: a suite's past runs. Open one, compare two, label one, or make one the baseline."""

from collections.abc import Callable

from rich.text import Text

from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.display import figures, findings, past
from punica_evals_tui.display.tables import Cell, Grid
from punica_evals_tui.display.text import fitted, line, lines, plain, shorten
from punica_evals_tui.operations.history import changes_between
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.panel.dialogs.basic import Dialog
from punica_evals_tui.panel.keys import key
from punica_evals_tui.panel.widgets.choices import Table
from punica_evals_tui.panel.widgets.parts import Click, Label

_TRENDS_SHOWN = 3
_NARROWEST_CHANGES = 12


class History(Dialog):
    """Newest first. `show` opens the list of cases with the terms that it is given."""

    def __init__(
        self,
        suite_id: str,
        at: str | None,
        show: Callable[[str], None],
        make_baseline: Callable[[SuiteState], None],
        label: Callable[[SuiteState], None],
    ) -> None:
        super().__init__(f"Runs of {suite_id}", "Enter opens · v compares · Space marks · b baseline · l label")
        self._suite_id, self._at = suite_id, at
        self._show, self._make_baseline, self._label = show, make_baseline, label
        self._trends, self._table, self._about = Label(id="trends"), Table(self._clicked, id="runs"), Label(id="run")
        self._results: list[SuiteResult] = []
        self._marked: str | None = None
        self._drawn_for: object = None
        self.hold(self._trends, self._table, self._about, cursor=self._table)

    @property
    def _selected(self) -> SuiteResult:
        if not self._results:
            raise bad("This suite has no run here")
        return self._results[self._table.cursor_row]

    def redraw(self) -> None:
        width = self.app.size.width - 4
        if self._drawn_for != (self.panel.version, width, self._marked):
            self._drawn_for = self.panel.version, width, self._marked
            at = self._selected.run_id if self._results else self._at
            self._results = self.panel.results.history(self._suite_id)
            self._table.show(self._grid(width))
            self._table.move_cursor(row=next((n for n, one in enumerate(self._results) if one.run_id == at), 0))
            trends = past.sparklines(self._results, max(width - 46, 8)).split()[:_TRENDS_SHOWN]
            damaged = (line(warning, "yellow") for warning in self.panel.results.unreadable_runs[:2])
            self._trends.show(lines(*(fitted(row, width) for row in trends if self._results[1:]), *damaged))
        self._about.show(self._describe(self._selected, width) if self._results else None)

    def _grid(self, width: int) -> Grid:
        grid = Grid(["", "Verdict", "Score", "Age", "Commit", "Run"], list(map(self._row, self._results)))
        grid = grid if any(result.commit for result in self._results) else grid.without("Commit")
        room = max(width - grid.width - 6, _NARROWEST_CHANGES)
        changes = changes_between(self.panel.results.bench, self._results)
        changed = (
            fitted(line(findings.what_changed(changes.get(result.run_id, ()))), room) for result in self._results
        )
        return Grid(
            [*grid.header, "What changed"], [[*row, text] for row, text in zip(grid.rows, changed, strict=True)]
        )

    def _row(self, result: SuiteResult) -> list[Cell]:
        runs = self.panel.results.runs.get(self._suite_id)
        is_live = runs and runs.beside and runs.beside.live and runs.beside.header.id == result.run_id
        word, colour = ("RUNNING", "blue") if is_live else figures.verdict_word(result)
        names = [shorten(result.label, 16), "trial" if result.partial else ""]
        names.append("baseline" if result.run_id == self.panel.baseline_of(self._suite_id) else "")
        return [
            Text("A" if result.run_id == self._marked else " ", "bold magenta"),
            Text(word, "dim" if result.partial else colour),
            line(findings.headline_figure(result), "bold"),
            Text(figures.short_age(result.started_at), "dim"),
            line(findings.commit_text(result), "dim"),
            line(" ".join(filter(None, names)), "blue"),
        ]

    def _describe(self, result: SuiteResult, width: int) -> Text:
        about = [result.run_id, findings.target_line(result), findings.size_line(result), *findings.usage_parts(result)]
        other = "the run marked A" if self._marked not in (None, result.run_id) else "the whole run before it"
        rows = [plain(result.reason), line(" · ".join(about), "dim"), Text(f"v compares it with {other}.", "dim")]
        return lines(*(fitted(Text(" ").join(row.split()), width) for row in rows))

    def _state(self, run_id: str) -> SuiteState:
        state = self.panel.results.state(self._suite_id, run_id)
        if state is None or state.live:
            raise bad("That run is still going, or no longer here")
        return state

    def _clicked(self, click: Click) -> None:
        if click.double:
            self.open_run()

    @key("enter", "List its cases")
    def open_run(self) -> None:
        self._show(f"run:{self._selected.run_id}")

    @key("space", "Mark it, to compare another with it")
    def mark(self) -> None:
        self._marked = None if self._marked == self._selected.run_id else self._selected.run_id

    @key("v", "Compare it with the marked run, or with the one before")
    def compare(self) -> None:
        second, older = self._selected.run_id, self._results[self._table.cursor_row + 1 :]
        # A whole run if there is one, else a trial.
        before = [result.run_id for result in sorted(older, key=lambda result: result.partial)]
        if self._marked and self._marked != second:
            before = [self._marked]
        if not before:
            raise bad("There is no run before this one", "Mark another with Space, and compare with that.")
        self._show(f"run:{self._state(second).header.id} against:{self._state(before[0]).header.id}")

    @key("b", "Make it the baseline")
    def make_baseline(self) -> None:
        self._make_baseline(self._state(self._selected.run_id))

    @key("l", "Label it")
    def label(self) -> None:
        self._label(self._state(self._selected.run_id))
