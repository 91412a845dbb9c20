"""The reader: one answer on the whole screen."""

from collections.abc import Callable

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.widget import Widget

from punica_evals_tui.display.text import fitted, line, lines, shorten
from punica_evals_tui.panel.browser import Browser
from punica_evals_tui.panel.keys import key
from punica_evals_tui.panel.pages import case, rows
from punica_evals_tui.panel.pages.runs import run_name
from punica_evals_tui.panel.places.place import Place
from punica_evals_tui.panel.widgets.pane import Pane
from punica_evals_tui.panel.widgets.parts import FindLine, Label


class Reader(Place):
    """It shows what is selected in the list that opened it, and moves that list's cursor as it goes on."""

    FOOTER = "r ] y n c # escape ?"

    def __init__(self, browser: Browser) -> None:
        super().__init__(browser.panel)
        self.browser, self.pane = browser, Pane(id="reading", more="Space pages")
        self.find, self._standing = FindLine("words to look for"), Label(id="standing")
        self._words = ""
        self._raw = False

    @property
    def cursor(self) -> Widget:
        return self.find.field if self.find.typing else self.pane

    def body(self) -> ComposeResult:
        yield from (self._standing, self.pane, self.find)

    def heading(self) -> Text:
        item, answer, room = self.browser.item, self.browser.answer, self.app.size.width // 5
        suite = f"{shorten(item.suite, room)} › " if item else ""
        name = shorten(item.case_id or "", room) if item else "reader"
        return Text.assemble((suite, "bold magenta"), name, "  ", line(run_name(answer.state) if answer else "", "dim"))

    def draw(self) -> None:
        browser, answer, width = self.browser, self.browser.answer, self.app.size.width - 2
        above = Text()
        if answer:
            asked = fitted(line("Question  ", "bold blue") + rows.question_line(answer.case), width)
            above = lines(asked, case.standing(answer, blind=browser.is_blind) or None)
        self._standing.show(above)
        # A word in folded text must be found too.
        unfolded = self.panel.unfolded or bool(self._words)
        is_new = self.pane.subject != browser.subject
        self.pane.show(browser.subject, (browser.listings, unfolded, self._raw), lambda: self._page(unfolded))
        if is_new and answer and browser.inspection and not browser.is_blind:
            self.pane.start_at_call = case.marked_call(browser.inspection, answer)
        self.find.show(self._words, "search", self._news(), self._position())

    def _news(self) -> Text:
        if self._words:
            return Text("Enter goes to the next", "dim") if self.pane.matches[1:] else Text()
        return self.panel.last_step

    def _position(self) -> str:
        if self._words:
            self.pane.line_count(0)
            return f"match {self.pane.match + 1:,} of {len(self.pane.matches):,}" if self.pane.matches else "no match"
        answers, answer = self.browser.answers, self.browser.answer
        which = f"answer {answers.index(answer) + 1} of {len(answers)} · " if answer and answers[1:] else ""
        return which + self.browser.rows.position

    def _page(self, unfolded: bool) -> RenderableType:
        answer, inspection = self.browser.answer, self.browser.inspection
        if answer is None or inspection is None:
            return self.case_detail() if self.browser.item else Text("Nothing is left in this list.", "dim")
        return case.reading_page(inspection, answer, raw=self._raw, unfolded=unfolded, blind=self.browser.is_blind)

    def can_open(self) -> bool:
        return bool(self._words)

    def open_row(self) -> None:
        self.pane.next_match()

    def start_finding(self) -> None:
        self.find.start("")

    def typed(self) -> None:
        self._words = self.find.text
        self.draw()
        self.pane.search(self._words)

    def keep_found(self) -> None:
        self.find.typing = False

    def way_back(self) -> Callable[[], object]:
        return self._close_search if self.find.typing or self._words else self.panel.close

    def _close_search(self) -> None:
        self.find.field.put("")
        self.typed()
        self.keep_found()

    @key("", "Show Markdown raw or rendered")
    def toggle_raw(self) -> None:
        self._raw = not self._raw
