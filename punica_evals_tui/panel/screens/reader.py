"""The reader: one answer on the whole screen."""

from collections.abc import Hashable, Sequence
from typing import Any

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import HorizontalGroup
from textual.widgets import Static

from punica_evals_tui.display.answers import label
from punica_evals_tui.display.layout import spaced
from punica_evals_tui.display.text import fitted, line, lines, shorten
from punica_evals_tui.operations.suite_state import Row, SuiteState
from punica_evals_tui.panel.bindings import Group, key
from punica_evals_tui.panel.inspection import Answer, Inspection
from punica_evals_tui.panel.pages.answer import particulars, standing
from punica_evals_tui.panel.pages.case import answer_text, tally
from punica_evals_tui.panel.pages.case_rows import question_line
from punica_evals_tui.panel.screens.browser import Browser
from punica_evals_tui.panel.screens.deciding import Deciding
from punica_evals_tui.panel.widgets.bar import Bar
from punica_evals_tui.panel.widgets.field import Field
from punica_evals_tui.panel.widgets.label import Label
from punica_evals_tui.panel.widgets.pane import Pane

_MOST_CHARACTERS = 500_000
_STANDING_LINES = 6


def _is_searching(reader: "Reader") -> bool:
    return bool(reader.words)


class Reader(Deciding):
    """It shows what is selected in the list that opened it, and moves that list's cursor as it goes on."""

    def __init__(self, source: Browser[Any]) -> None:
        super().__init__()
        self.pane = Pane(id="pane", more="Space pages")
        self.words = ""
        self._source = source
        self._answers: list[Answer] = []
        self._at = 0
        self._read: tuple[int, Hashable] | None = None
        self._raw = self._typing = False
        self._standing, self._status, self._found = Label(id="standing"), Bar(id="status"), Bar(id="count")
        self._field = Field(placeholder="search")
        self._entry = HorizontalGroup(Static("/"), self._field, self._found, id="typing")

    @property
    def answer(self) -> Answer | None:
        return self._answers[self._at] if self._answers else None

    @property
    def row(self) -> Row | None:
        return self.answer.row if self.answer else None

    @property
    def inspection(self) -> Inspection | None:
        return self._source.inspection

    @property
    def case_id(self) -> str | None:
        return self._source.case_id

    @property
    def mover(self) -> Pane:
        return self.pane

    @property
    def field(self) -> Field | None:
        return self._field if self._typing else None

    def answers(self) -> list[Answer]:
        return self._answers[self._at :]

    def shown_run(self) -> SuiteState | None:
        return self.answer.state if self.answer else None

    def place(self) -> str:
        return shorten(self.case_id or "reader", self.app.size.width // 5)

    def body(self) -> ComposeResult:
        yield from (self._standing, self.pane, self._status, self._entry)

    def _update_answers(self) -> None:
        """The same answer stays on screen for as long as it is there."""
        self._source.update_rows()
        if (wanted := (self.panel.version, self._source.rows.current)) == self._read:
            return
        same_case = self._read is not None and self._read[1] == wanted[1]
        before, order = self.answer, [answer.key for answer in self._answers]
        self._read, self._answers = wanted, self._source.answers()
        if same_case and set(order) == {answer.key for answer in self._answers}:
            self._answers.sort(key=lambda answer: order.index(answer.key))
        keys = [answer.key for answer in self._answers]
        self._at = keys.index(before.key) if before and before.key in keys else 0
        if same_case and not (before and before.key in keys):
            self.selection_replaced(was_empty=before is None)

    def draw(self) -> None:
        self._update_answers()
        answer, width = self.answer, self.app.size.width - 2
        above = Text()
        if answer:
            asked = label("Question") + "  " + question_line(answer.case)
            rows = [asked, *standing(self.panel, answer).split()][:_STANDING_LINES]
            above = lines(*(fitted(row, width) for row in rows if row))
        self._standing.show(above)
        self.pane.show(
            answer and answer.key,
            (self.panel.decision_count, self.panel.unfolded, self._raw),
            lambda: self._page(answer),
        )
        matches = f"match {self.pane.match + 1:,} of {len(self.pane.matches):,}" if self.pane.matches else "no match"
        search = line(f"/{self.words}  ", "magenta") + matches if self.words else None
        self._status.show(Text("  ").join(filter(None, (self._which(), search or self.last_step))), self._where())
        self._found.show(Text(), Text(matches if self.words else "", "dim"))
        self._status.display, self._entry.display = not self._typing, self._typing

    def _which(self) -> Text:
        several = f" answer {self._at + 1} of {len(self._answers)}" if self._answers[1:] else ""
        return Text.assemble(tally(self.answer) if self.answer else "", several, ("  raw" * self._raw, "yellow"))

    def _where(self) -> Text:
        return Text(f"{f'line {self.pane.top + 1:,}  ' if self.pane.top else ''}{self._source.rows.position}", "dim")

    def _page(self, answer: Answer | None) -> RenderableType:
        if answer is None or (inspection := self.inspection) is None:
            return Text(
                "There is no answer here." if self._source.rows.items else "Nothing is left in this list.", "dim"
            )
        text = answer_text(answer, raw=self._raw, most=_MOST_CHARACTERS)
        return spaced([text, Text("─" * 20, "dim"), particulars(inspection, answer, whole_question=True)])

    def rows_of_case(self) -> Sequence[Row]:
        if isinstance(self._source, Deciding):
            return self._source.rows_of_case()
        return list({answer.row.key: answer.row for answer in self._answers if answer.row}.values())

    def advance(self, decided: Sequence[Row]) -> None:
        done = {row.key for row in decided}
        left = [
            i for i, answer in enumerate(self._answers) if i > self._at and answer.row and answer.row.key not in done
        ]
        if isinstance(self._source, Deciding):
            self._source.advance(decided)
        elif left:
            self._at = left[0]
        else:
            self._source.next_case(1)

    def report(self, done: str, case_id: str, mark: str, times: int = 1) -> None:
        super().report(done, case_id, mark, times)
        if isinstance(self._source, Deciding):
            self._source.last_step = self.last_step

    def return_to(self, row: Row) -> None:
        if isinstance(self._source, Deciding):
            self._source.return_to(row)
        elif self.case_id != row.case_id and self._source.next_case(-1) and self.case_id != row.case_id:
            self._source.next_case(1)

    def _turn(self, step: int) -> None:
        self.moved_on()
        if not self._source.next_case(step):
            self.panel.tell(f"This is the {'last' if step > 0 else 'first'} one.")

    @key("]", "The next case", Group.MOVE, "Next")
    def next_case(self) -> None:
        self._turn(1)

    @key("[", "The previous case", Group.MOVE, "Previous")
    def previous_case(self) -> None:
        self._turn(-1)

    @key("tab right", "This case's next answer", Group.MOVE, "Answer", when=lambda reader: reader._answers[1:])
    def next_answer(self) -> None:
        self.moved_on()
        self._at = (self._at + 1) % len(self._answers)

    @key("shift+tab left", "This case's previous answer", Group.MOVE, when=lambda reader: reader._answers[1:])
    def previous_answer(self) -> None:
        self.moved_on()
        self._at = (self._at - 1) % len(self._answers)

    @key("space J", "A page down", Group.MOVE)
    def next_page(self) -> None:
        self.page_down()

    @key("K", "A page up", Group.MOVE)
    def previous_page(self) -> None:
        self.page_up()

    @key("M", "Show Markdown raw or rendered", short="Raw")
    def toggle_raw(self) -> None:
        self._raw = not self._raw

    @key("/", "Search the answer", Group.MOVE, "Search")
    def start_search(self) -> None:
        self._field.put("")
        self._typing = True

    def typed(self) -> None:
        self.words = self._field.text
        self.pane.search(self.words)

    @key("enter", "Keep the search", Group.MOVE, "Done", when=lambda reader: reader.field)
    def keep_search(self) -> None:
        self._typing = False

    @key("escape", "Close the search", Group.MOVE, "Close search", when=lambda reader: reader.field or reader.words)
    def close_search(self) -> None:
        self._field.put("")
        self.typed()
        self._typing = False

    @key("n", "The next match, while a search is open", Group.MOVE, "Next match", when=_is_searching)
    def next_match(self) -> None:
        self.pane.next_match(1)

    @key("N", "The previous match", Group.MOVE, "Previous match", when=_is_searching)
    def previous_match(self) -> None:
        self.pane.next_match(-1)

    @key("z", "Close the reader", Group.MOVE)
    def close_reader(self) -> None:
        self.panel.close()

    def footer_keys(self) -> str:
        return "n N escape ] [ y c" if self.words else "] [ tab y n c / M C escape"
