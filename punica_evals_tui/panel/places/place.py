"""What the three places share: the top bar, problems, messages, the footer, and the keys that look and move."""

from collections.abc import Callable
from typing import ClassVar

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult

from punica_evals_tui.display.text import lines, plain
from punica_evals_tui.panel.browser import Browser
from punica_evals_tui.panel.input_loop import KeyedScreen
from punica_evals_tui.panel.keys import Group, actions_of, key
from punica_evals_tui.panel.pages.case import approval_page, case_page
from punica_evals_tui.panel.session import Session
from punica_evals_tui.panel.widgets.pane import Pane
from punica_evals_tui.panel.widgets.parts import Bar, Click, FindLine, Footer, Label

_PROBLEMS_SHOWN = 3


def _has_calls(place: "Place") -> bool:
    answer = place.browser.answer
    return answer is not None and bool(answer.sample.trace.tool_calls)


class Place(KeyedScreen):
    """Every key is declared once, here or in `actions/`, and acts on what the place's browser has selected."""

    # The keys that the footer shows, eight at most.
    FOOTER: ClassVar[str]

    browser: Browser
    # Where the selected answer is shown, and the line that `/` types in.
    pane: Pane
    find: FindLine

    def __init__(self, panel: Session) -> None:
        super().__init__()
        self.panel = panel
        self._top_bar, self._footer = Bar(id="top"), Footer()
        self._problems = Label(id="problems")
        # The subject on whose page `t` last went to a tool call, and that call's number.
        self._call: tuple[object, int] = (None, 0)

    def body(self) -> ComposeResult:
        yield self.browser

    def heading(self) -> Text:
        raise NotImplementedError

    def draw(self) -> None:
        """Bring the body up to date. It is called after every key, so it should reuse what it can."""
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield from (self._top_bar, self._problems)
        yield from self.body()
        yield from (self._footer, self.message_line)

    def redraw(self) -> None:
        panel = self.panel
        with panel.reporting():
            self.browser.update()
            self.draw()
            self._top_bar.left, self._top_bar.right = self.heading(), self._activity()
        by_key = {one.binding.keys[0]: one for one in actions_of(self, *panel.key_owners) if one.binding.keys}
        self._footer.show([(by_key[name], panel.applies(by_key[name])) for name in self.FOOTER.split()])
        self._problems.show(self._problem_text())

    def _activity(self) -> Text:
        runs, awaiting = self.panel.runs, self.panel.awaiting_count
        going = f"running, {len(runs.waiting)} queued  " if runs.waiting else "running  "
        words = "Awaiting" if runs.active and self.app.size.width < 100 else "Awaiting a person"
        counted = f"{words}: {awaiting:,}", "bold yellow" if awaiting else "dim"
        return Text.assemble((going if runs.active else "", "blue"), counted)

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

    def case_detail(self) -> RenderableType:
        browser = self.browser
        if browser.approval:
            return approval_page(browser.approval)
        if browser.inspection is None or browser.item is None or browser.item.case_id is None:
            return Text()
        room = self.app.size.height
        return case_page(
            browser.inspection, browser.item.case_id, browser.answers, browser.answer, room, browser.is_blind
        )

    def row_clicked(self, click: Click) -> object:
        """A right click opens the menu, and a double click the row."""
        self.browser.update()
        name = "m" if click.right else "enter" if click.double else None
        action = next((action for action in self.panel.actions() if name in action.binding.keys), None)
        return action() if action else None

    # What the keys below do in a list. The reader has its own ways.

    def open_row(self) -> None:
        raise NotImplementedError

    def can_open(self) -> bool:
        return self.browser.answer is not None

    def typed(self) -> None:
        self.browser.typed()

    def keep_found(self) -> None:
        self.browser.set_filter(self.find.text)

    def way_back(self) -> Callable[[], object] | None:
        """What Esc would do."""
        if self.find.typing or self.browser.filter_text != self.browser.first_filter:
            return lambda: self.browser.set_filter(self.browser.first_filter)
        return self.panel.close if len(self.app.screen_stack) > 1 else None

    def set_unfolded(self, unfolded: bool) -> None:
        self.panel.unfolded = unfolded

    @key("enter z", "Open it (in a search: the next match)", short="Open", when=lambda p: p.find.typing or p.can_open())
    def enter(self) -> None:
        if self.find.typing:
            self.keep_found()
        else:
            self.open_row()

    @key("/", "Find: filter the list, or search the answer", Group.MOVE, "Find")
    def start_finding(self) -> None:
        self.browser.start_typing()

    @key("escape", "Back", Group.MOVE, "Back", when=lambda place: place.way_back())
    def go_back(self) -> None:
        if way := self.way_back():
            way()

    def _turn(self, step: int) -> None:
        if neighbour := self.browser.neighbour(step):
            self.browser.select(*neighbour)
        else:
            self.panel.tell(f"This is the {'last' if step > 0 else 'first'} one.")

    @key("]", "The next answer, then the next case", Group.MOVE, "Next", when=lambda place: place.browser.item)
    def next_answer(self) -> None:
        self._turn(1)

    @key("[", "The previous one", Group.MOVE, when=lambda place: place.browser.item)
    def previous_answer(self) -> None:
        self._turn(-1)

    @key("t", "The next tool call", Group.MOVE, when=_has_calls)
    def next_call(self) -> None:
        """After the last call comes the first."""
        subject, last = self._call
        if found := self.pane.call_lines():
            number = last + 1 if subject == self.pane.subject and last + 1 in found else min(found)
            self._call = self.pane.subject, number
            self.pane.move(found[number] - self.pane.top)

    @key("right", "Unfold: a suite's cases, or long texts", Group.MOVE)
    def unfold(self) -> None:
        self.set_unfolded(True)

    @key("left", "Fold", Group.MOVE)
    def fold(self) -> None:
        self.set_unfolded(False)

    @key("space J", "Page down in the detail", Group.MOVE)
    def page_detail_down(self) -> None:
        self.pane.move(max(self.pane.size.height - 2, 1))

    @key("K", "Page up in the detail", Group.MOVE)
    def page_detail_up(self) -> None:
        self.pane.move(-max(self.pane.size.height - 2, 1))
