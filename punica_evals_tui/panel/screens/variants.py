"""A grid of cases by variants, with the selected case's answers side by side under it."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.console import RenderableType
from rich.text import Text

from punica_evals_tui.datatypes.errors import count
from punica_evals_tui.display import figures
from punica_evals_tui.display.evidence import disagreements
from punica_evals_tui.display.leaderboard import REFERENCE
from punica_evals_tui.display.text import fitted, line, lines, shorten
from punica_evals_tui.operations.case_lists import worst_first
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.panel.inspection import Inspection
from punica_evals_tui.panel.pages.case import case_page
from punica_evals_tui.panel.pages.case_rows import id_cell, id_width, question_line
from punica_evals_tui.panel.screens.answers import AnswersScreen
from punica_evals_tui.panel.screens.browser import Browser

_MOST_MARKS = 6
_NARROWEST_COLUMN = 5


class VariantsScreen(Browser[str]):
    """The cases on which the variants differ come first. It stays on the suite's latest run that has variants."""

    FOOTER = "enter z / J w escape"

    def __init__(self, inspection: Inspection) -> None:
        super().__init__()
        run = next((s for s in (inspection.later, inspection.state) if s and s.setup.variants), None)
        # The reference's, then each variant's.
        self._inspections = [
            Inspection(inspection.panel, inspection.suite_id, run.header.id if run else inspection.run_id, variant)
            for variant in (None, *(run.setup.variants if run else ()))
        ]
        self._states: list[SuiteState] = []
        self._differing: dict[str, float] = {}
        self._id_width = 0

    @property
    def inspection(self) -> Inspection:
        return self._inspections[0]

    @property
    def case_id(self) -> str | None:
        return self.rows.current

    @property
    def wide(self) -> bool:
        """Both the grid and the answers need the whole width."""
        return False

    def place(self) -> str:
        return "variants"

    def cases_to_try(self) -> Sequence[str]:
        return self.rows.items if self.filter_text else super().cases_to_try()

    def items(self) -> Sequence[str]:
        self._states = [state for inspection in self._inspections if (state := inspection.state)]
        if not self._states:
            return []
        # Ordered once for a run, so that rows hold still while one reads and decides.
        ids = self.inspection.cached("order", self._states[0].record.status, self._ordered)
        self._id_width = max(id_width(ids), _NARROWEST_COLUMN)
        found = [
            each for inspection in self._inspections if (each := inspection.matching(self.filter_text)) is not None
        ]
        return [name for name in ids if any(name in each for each in found)] if found else ids

    def _ordered(self) -> list[str]:
        if (reference := self._states[0]).live:
            return reference.case_ids
        self._differing = gaps = disagreements(self._states)
        return sorted(worst_first(reference), key=lambda name: -gaps.get(name, 0))

    def _row(self, first: str, cells: list[Text], last: Text, width: int) -> Text:
        """Each column is as wide as its variant's name, where there is room for that."""
        head = id_cell(first, self._id_width, width)
        widest = max((width - head.cell_len) // len(cells) - 2, _NARROWEST_COLUMN)
        samples = self._states[0].setup.samples
        for state, cell in zip(self._states, cells, strict=True):
            wanted = max(cell_len(_name(state)), _NARROWEST_COLUMN, samples if samples <= _MOST_MARKS else 10)
            room = min(wanted, widest)
            head += "  "
            head += fitted(cell if cell.spans else Text(shorten(cell.plain, room)), room)
        return fitted(head + "  " + (last if width - head.cell_len > 12 else ""), width)

    def banner(self) -> Text | None:
        if not self._states:
            return None
        width, lead = self.app.size.width - 2, self._states[0].figures.lead_metric
        names = self._row("case", [Text(_name(state)) for state in self._states], Text(), width)
        names.stylize("bold")
        means = [_mean(state, lead or "") for state in self._states]
        return lines(names, self._row("mean", means, line(lead or "", "dim"), width))

    def status(self) -> Text:
        if not self._states or self._states[0].live:
            return Text()
        return Text(f"They differ on {count(len(self._differing), 'case')}, listed first", "dim")

    def draw_row(self, item: str, width: int) -> Text:
        case, cells = self._states[0].case(item), [self._cell(state, item) for state in self._states]
        return self._row(item, cells, Text(question_line(case) if case else "", "dim"), width)

    def _cell(self, state: SuiteState, case_id: str) -> Text:
        """Its samples' marks or, where the engines give only scores, the case's mean."""
        marks, lead = state.marks(case_id), state.figures.lead_metric
        if set(marks) == {"scored"} and lead and not state.live:
            means = self.inspection.cached(f"means {state.variant}", state, lambda: state.case_means(lead))
            return line(figures.number(means.get(case_id)), "blue")
        return figures.marks(marks, _MOST_MARKS)

    def detail(self, item: str) -> RenderableType:
        return case_page(self.inspection, item, self.app.size.height)

    def open_item(self, item: str) -> None:
        self.panel.open(AnswersScreen(self.inspection, item))


def _name(state: SuiteState) -> str:
    return REFERENCE if state.variant is None else state.variant


def _mean(state: SuiteState, name: str) -> Text:
    if (metric := state.figures.metrics.get(name)) is None:
        return line(figures.NONE, "dim")
    change = (metric.change or "") if state.variant is not None else ""
    sign = {"worse": "▼", "better": "▲"}.get(change, "")
    return line(figures.number(metric.mean) + sign, figures.CHANGE_STYLES[change] if sign else "dim")
