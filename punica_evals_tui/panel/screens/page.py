from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll

from punica_evals_tui.panel.inspection import Inspection
from punica_evals_tui.panel.screens.base import PanelScreen
from punica_evals_tui.panel.screens.cases import CasesScreen
from punica_evals_tui.panel.widgets.label import Label


class Page(PanelScreen):
    """A report to read: one run in full, or two side by side."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "app.pop_screen", "Back"),
        Binding("g,enter", "regressed", "Regressed cases", key_display="g"),
        Binding("j", "step(1)", show=False),
        Binding("k", "step(-1)", show=False),
    ]

    def __init__(self, title: str, text: Callable[[], Text], inspection: Inspection) -> None:
        super().__init__()
        self._place, self._text, self._inspection = title, text, inspection
        self._label = Label(id="page-text")

    def place(self) -> str:
        return f"› {self._inspection.state.setup.id} › {self._place}"

    def body(self) -> ComposeResult:
        yield VerticalScroll(self._label, id="page")

    def draw(self) -> None:
        self._label.show(self._text())

    def action_step(self, rows: int) -> None:
        self.query_one(VerticalScroll).scroll_relative(y=rows, animate=False)

    def action_regressed(self) -> None:
        self.app.push_screen(CasesScreen(self._inspection, regressed=True))
