"""A case as a row of a list: its marks, its id, its question, and how it changed."""

from collections.abc import Iterable
from itertools import islice

from rich.cells import cell_len
from rich.text import Text

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.traces import is_message_list, text_of
from punica_evals_tui.display import figures
from punica_evals_tui.display.answers import preview
from punica_evals_tui.display.text import ends, fitted, shorten
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.panel.inspection import Inspection

_MOST_MARKS = 6
_TALLY_WIDTH = 8
_IDS_MEASURED = 2_000


def question_line(case: Case) -> str:
    """Of a conversation, the last message; of variables, their values."""
    if is_message_list(case.input):
        return preview(text_of(case.input[-1].get("content")))
    if isinstance(case.input, dict) and case.input:
        return " · ".join(map(preview, islice(case.input.values(), 6)))
    return preview(case.input)


def id_width(ids: Iterable[str]) -> int:
    return max(map(cell_len, islice(ids, _IDS_MEASURED)), default=0)


def id_cell(case_id: str, longest: int, row_width: int) -> Text:
    width = min(longest, max(row_width // 3, 8))
    return fitted(Text(shorten(case_id, width)), width)


class CaseRows:
    """Draws the rows of one suite's cases, so that their columns line up."""

    def __init__(self, inspection: Inspection, ids: Iterable[str]) -> None:
        self._inspection, self._id_width = inspection, id_width(ids)
        self._tags: dict[str, tuple[str, str]] | None = None

    def draw(self, case_id: str, width: int, right: Text | None = None, *, tagged: bool = True) -> Text:
        inspection = self._inspection
        first, second = (
            (inspection.against, inspection.state) if inspection.against else (inspection.state, inspection.later)
        )
        left = _marks(first, case_id) if first else Text()
        if second:
            after = _marks(second, case_id)
            left += Text.assemble((" → " if after.plain.strip() else "   ", "dim"), after)
        case = inspection.case(case_id)
        left += Text.assemble(" " if left else "", id_cell(case_id, self._id_width, width), "  ")
        left.append(question_line(case) if case else "", "dim")
        tag = Text("skip", "dim") if case and case.skip else Text(*self.tags.get(case_id, ("", ""))) if tagged else None
        return ends(left, Text(" ").join(filter(None, (tag, right))), width)

    @property
    def tags(self) -> dict[str, tuple[str, str]]:
        """A word and its colour by case. What a trial found outranks what the run before it did."""
        if self._tags is None:
            inspection = self._inspection
            self._tags = dict.fromkeys(inspection.figures.flaky, ("flaky", "yellow"))
            for case_id, (move, better) in inspection.moves.items():
                if move.confirmed:
                    self._tags[case_id] = ("fixed", "green") if better else ("regressed", "red")
            if outcome := inspection.outcome:
                self._tags |= dict.fromkeys(outcome.fixed, ("fixed", "bold green"))
                self._tags |= dict.fromkeys(outcome.still_failing, ("still failing", "red"))
                self._tags |= dict.fromkeys(outcome.broken, ("broken", "bold red"))
        return self._tags


def _marks(state: SuiteState, case_id: str) -> Text:
    width = state.setup.samples if state.setup.samples <= _MOST_MARKS else _TALLY_WIDTH
    ran = state.record.position_and_hash(case_id) is not None
    marks = figures.marks(state.marks(case_id), _MOST_MARKS) if ran else Text()
    return marks + " " * (width - marks.cell_len)
