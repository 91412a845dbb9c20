"""What every full screen has: the top bar, problems, pending notes, messages and the footer."""

import time
from collections.abc import Sequence
from typing import ClassVar, cast

from rich.text import Text
from textual.app import ComposeResult
from textual.geometry import Offset

from punica_evals_tui.datatypes.errors import Place
from punica_evals_tui.display.text import line, lines, plain, shorten
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.panel.bindings import Group, key
from punica_evals_tui.panel.inspection import Answer, Inspection
from punica_evals_tui.panel.moving import Moving
from punica_evals_tui.panel.pages.runs import hint, run_name
from punica_evals_tui.panel.shell import Shell
from punica_evals_tui.panel.widgets.bar import Bar, KeyBar
from punica_evals_tui.panel.widgets.label import Label

_PROBLEMS_SHOWN = 3
# About how long a person takes to notice that the screen has changed.
_REACTION_SECONDS = 0.4


class PanelScreen(Moving):
    """A subclass says what is selected on it, and the app's keys for suites, runs and cases then act on that."""

    # The keys that the footer shows while they apply, the most useful first.
    FOOTER: ClassVar[str] = "escape"
    DECIDES: ClassVar[bool] = False

    def __init__(self) -> None:
        super().__init__()
        self._top_bar, self._pending, self._footer = Bar(id="top"), Bar(id="pending"), KeyBar()
        self._problems, self._message = Label(id="problems"), Label(id="message")

    @property
    def panel(self) -> Shell:
        return cast(Shell, self.app)

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def draw(self) -> None:
        """Bring the body up to date. It is called after every key, so it should reuse what it can."""

    def place(self) -> str:
        """The screen's name, for the top bar."""
        raise NotImplementedError

    @property
    def inspection(self) -> Inspection | None:
        """The suite and the run that are selected."""
        return None

    @property
    def case_id(self) -> str | None:
        """The case that is selected."""
        return None

    def shown_run(self) -> SuiteState | None:
        """For the top bar."""
        return self.inspection.state if self.inspection else None

    def cases_to_try(self) -> Sequence[str]:
        """What `r` runs as a trial. With none, it runs the whole suite."""
        return [] if self.case_id is None else [self.case_id]

    def answers(self) -> list[Answer]:
        """What the reader shows. `C` copies the first."""
        return self.inspection.answers(self.case_id) if self.inspection and self.case_id is not None else []

    def edit_place(self) -> Place | None:
        self.panel.need_datasets()
        if (suite := self.panel.suite(self.inspection.suite_id) if self.inspection else None) is None:
            return None
        case = suite.dataset.cases.get(self.case_id or "")
        return suite.place if self.case_id is None else suite.dataset.file.at(case.line if case else None)

    def menu_place(self) -> Offset | None:
        return None

    def footer_keys(self) -> str:
        return self.FOOTER

    def selection_replaced(self, *, was_empty: bool) -> None:
        """Call this when a run or a reload, and not a key, has put another row under the cursor."""
        self.panel.no_decision_before = time.monotonic() + (0 if was_empty else _REACTION_SECONDS)

    def compose(self) -> ComposeResult:
        yield from (self._top_bar, self._problems)
        yield from self.body()
        yield from (self._pending, self._footer, self._message)

    def redraw(self) -> None:
        panel = self.panel
        with panel.reporting():
            self.draw()
            self._top_bar.show(self.title_text(), self._activity())
            self._draw_footer()
        self._problems.show(self._problem_text())
        self._draw_pending_note()
        self._message.set_class(bool(panel.message and panel.message.error), "-error")
        self._message.show(plain(panel.message.text) if panel.message else None)

    def _draw_footer(self) -> None:
        actions = {name: action for action in reversed(self.panel.actions()) for name in action.binding.keys}
        wanted = ("enter escape" if self.field else self.footer_keys()).split()
        shown = [actions[name] for name in wanted if name in actions and actions[name].binding.short]
        self._footer.show_keys(shown, actions.get("?"), self.app.size.width - 2)

    def title_text(self) -> Text:
        suite = f"{shorten(self.inspection.suite_id, self.app.size.width // 5)} › " if self.inspection else ""
        run = self.shown_run()
        name = line(run_name(run), "blue" if run.header.options.partial else "dim") if run else ""
        return Text.assemble((suite, "bold magenta"), line(self.place()), "  ", name)

    def _activity(self) -> Text:
        runs, awaiting = self.panel.runs, self.panel.awaiting_count
        going = (f"running, {len(runs.waiting)} queued  " if runs.waiting else "running  ") if runs.active else ""
        words = "Awaiting" if going and self.app.size.width < 100 else "Awaiting a person"
        return Text.assemble((going, "blue"), (f"{words}: {awaiting:,}", "bold yellow" if awaiting else "dim"))

    def _problem_text(self) -> Text | None:
        problems, results = self.panel.problems, self.panel.results
        if not problems:
            return None
        more = len(problems[_PROBLEMS_SHOWN:])
        hints = [
            f"{more} more: see `punica-evals check`." if more else "",
            "Press e to open it." if any(problem.place for problem in problems) else "",
            "Showing the last good state." if results.problems and results.runs else "",
        ]
        shown = [plain(f"✗ {problem}") for problem in problems[:_PROBLEMS_SHOWN]]
        return lines(*shown, Text(" ".join(filter(None, hints)), "italic") or None)

    def _draw_pending_note(self) -> None:
        notes = list(self.panel.notes.values())
        self._pending.display = bool(notes)
        if notes:
            more = f" (and {len(notes) - 1} more)" if notes[1:] else ""
            said = line(f"Note on {shorten(notes[-1].case_id, 20)}{more}, until y or n: ", "yellow")
            self._pending.show(said + line(notes[-1].text), hint("X discards"))

    @key("escape", "Back", Group.MOVE, "Back", when=lambda screen: len(screen.app.screen_stack) > 1)
    def go_back(self) -> None:
        self.panel.close()
