"""Each engine against people's decisions, and the rows where they differ."""

from collections.abc import Sequence

from rich.console import RenderableType
from rich.text import Text

from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.display import figures, past
from punica_evals_tui.display.answers import label
from punica_evals_tui.display.layout import spaced, stack
from punica_evals_tui.display.rendering import Rendered
from punica_evals_tui.display.text import block, ends, line, shorten
from punica_evals_tui.operations.suite_state import Agreement, Disagreement
from punica_evals_tui.panel.inspection import Inspection
from punica_evals_tui.panel.pages.case import question
from punica_evals_tui.panel.screens.answers import AnswersScreen
from punica_evals_tui.panel.screens.browser import Browser

# An engine, and the place of one of its differences.
Item = tuple[str, int]


def _said(who: str, verdict: str, why: str) -> Text:
    return line(f"{who} {verdict}ed it", f"bold {figures.MARKS[verdict][1]}") + (Text("  ") + block(why) if why else "")


class AgreementScreen(Browser[Item]):
    """The table of engines stands above the answers on which one differs from a person."""

    FOOTER = "enter z e a / escape"

    def __init__(self, inspection: Inspection) -> None:
        super().__init__()
        self._inspection = inspection
        self._engines: dict[str, Agreement] = {}
        self._table = Text()

    @property
    def inspection(self) -> Inspection:
        return self._inspection

    @property
    def case_id(self) -> str | None:
        return self._difference(item).case_id if (item := self.rows.current) else None

    def _difference(self, item: Item) -> Disagreement:
        return self._engines[item[0]].differ[item[1]]

    def place(self) -> str:
        return "engines against people"

    def items(self) -> Sequence[Item]:
        state = self._inspection.state
        self._engines = state.agreement() if state else {}
        self._table = past.agreement_table(self._engines, state.result) if state else Text()
        return [
            (engine, index)
            for engine, found in self._engines.items()
            for index, row in enumerate(found.differ)
            if self.has_words(f"{engine} {row.case_id} {row.reason} {row.note} {as_text(row.output)}")
        ]

    def banner(self) -> Text:
        return self._table

    def draw_row(self, item: Item, width: int) -> Text:
        row = self._difference(item)
        verdicts = Text.assemble(
            line(shorten(item[0], 16)), " ", figures.MARKS[row.engine], "  person ", figures.MARKS[row.person]
        )
        return ends(line(shorten(row.case_id, width // 3)) + line(f"  {row.reason}", "dim"), verdicts, width)

    def detail(self, item: Item) -> RenderableType:
        row = self._difference(item)
        case = self._inspection.case(row.case_id)
        return spaced(
            [
                stack(_said(item[0], row.engine, row.reason), _said("A person", row.person, row.note)),
                question(case, self.app.size.height) if case else None,
                stack(label("Answer"), Rendered(row.output)),
            ]
        )

    def when_empty(self) -> RenderableType:
        how = "To compare more, open a case with Enter in the tree, and press y or n on an answer."
        return spaced([Text("No engine differs from a person here."), Text(how, "dim")])

    def open_item(self, item: Item) -> None:
        self.panel.open(AnswersScreen(self._inspection, self._difference(item).case_id))
