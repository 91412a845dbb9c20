"""Each distinct answer to one case. Any of them can be decided."""

from collections.abc import Hashable, Sequence

from rich.console import RenderableType
from rich.text import Text

from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.display import figures
from punica_evals_tui.display.text import ends, line, shorten
from punica_evals_tui.operations.suite_state import Row, SuiteState
from punica_evals_tui.panel.inspection import Answer, Inspection, filter_words
from punica_evals_tui.panel.pages.answer import answer_page
from punica_evals_tui.panel.pages.case import answer_line, tally
from punica_evals_tui.panel.pages.runs import hint, kind_of_later
from punica_evals_tui.panel.screens.browser import Browser
from punica_evals_tui.panel.screens.deciding import Deciding
from punica_evals_tui.panel.screens.reader import Reader

_TERMS = {"pass": "is:passed", "fail": "is:failed", "error": "is:error", "awaiting": "is:awaiting"}


class AnswersScreen(Deciding, Browser[Hashable]):
    """The worst answer comes first, and rows keep their places as they are decided."""

    FOOTER = "y n c u z r p C / escape"
    LIST_SHARE = 0.3

    def __init__(self, inspection: Inspection, case_id: str) -> None:
        super().__init__()
        self._inspection, self._case_id = inspection, case_id
        self._by_key: dict[Hashable, Answer] = {}

    @property
    def inspection(self) -> Inspection:
        return self._inspection

    @property
    def case_id(self) -> str:
        return self._case_id

    @property
    def row(self) -> Row | None:
        return next((answer.row for answer in self.answers()), None)

    def answers(self) -> list[Answer]:
        return [self._by_key[self.rows.current]] if self.rows.current in self._by_key else []

    def shown_run(self) -> SuiteState | None:
        return next((answer.state for answer in self.answers()), self._inspection.state)

    def place(self) -> str:
        return shorten(self._case_id, self.app.size.width // 5)

    def items(self) -> Sequence[Hashable]:
        found: dict[Hashable, Answer] = {answer.key: answer for answer in self._inspection.answers(self._case_id)}
        self._by_key = {name: found[name] for name in self._by_key} if found.keys() == self._by_key.keys() else found
        words = filter_words(self.filter_text)
        return [name for name, answer in self._by_key.items() if all(word in _words(answer) for word in words)]

    def draw_row(self, item: Hashable, width: int) -> Text:
        answer = self._by_key[item]
        decision = answer.row.decision if answer.row else None
        decided = (f"[{decision.verdict}ed] ", figures.MARKS[decision.verdict][1]) if decision else ""
        left = Text.assemble(tally(answer), " ", decided, (answer_line(answer.sample), "dim"))
        whose = answer.state.variant or (kind_of_later(answer.state) if answer.state is self._inspection.later else "")
        return ends(left, line(shorten(whose, width // 3), "blue"), width)

    def detail(self, item: Hashable) -> RenderableType:
        return answer_page(self._inspection, self._by_key[item], self.app.size.height)

    def status(self) -> Text:
        return self.last_step

    def when_empty(self) -> Text:
        return Text("This case has no answer yet. ", "dim") + hint("r tries it")

    def move(self, lines: int) -> None:
        self.moved_on()
        super().move(lines)

    def open_item(self, item: Hashable) -> None:
        self.panel.open(Reader(self))

    def rows_of_case(self) -> Sequence[Row]:
        rows = (self._by_key[name].row for name in self.rows.items)
        return list({row.key: row for row in rows if row}.values())

    def advance(self, decided: Sequence[Row]) -> None:
        self.rows.move(1 if len(decided) == 1 else 0)


def _words(answer: Answer) -> str:
    terms = " ".join(_TERMS.get(mark, "") for mark in answer.marks)
    return f"{as_text(answer.sample.output)} {answer.sample.reason} {terms}".casefold()
