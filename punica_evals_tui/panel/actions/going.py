"""The keys that open other screens. Each is imported when it is first opened, so that the panel starts sooner."""

from collections.abc import Callable
from functools import partial

from rich.console import RenderableType
from rich.text import Text

from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.panel.actions.base import Selecting, on_case, on_run, on_suite
from punica_evals_tui.panel.bindings import Group, key
from punica_evals_tui.panel.inspection import Inspection
from punica_evals_tui.panel.screens.base import PanelScreen
from punica_evals_tui.panel.screens.browser import Browser


def _figures_have(name: str) -> Callable[[Selecting], object]:
    def check(app: Selecting) -> object:
        inspection = app.view.inspection
        states = (inspection.later, inspection.state) if inspection else ()
        return any(state and getattr(state.figures, name) for state in states)

    return check


class GoingKeys(Selecting):
    """Esc leads back from each."""

    def go(self, screen: PanelScreen) -> None:
        """It takes the place of a screen of its own kind, so that pressing a key twice doesn't pile them up."""
        if type(self.view) is type(screen):
            self.close()
        self.open(screen)

    @key("z", "Read the answer on the whole screen", short="Read", when=on_case)
    def read(self) -> None:
        from punica_evals_tui.panel.screens.reader import Reader

        if not isinstance(self.view, Browser) or not self.view.answers():
            raise bad("There is no answer here to read")
        self.open(Reader(self.view))

    @key("g", "The regressed and flaky cases", Group.GO, "Regressed", when=on_run)
    def open_regressed(self) -> None:
        from punica_evals_tui.panel.screens.cases import RegressedScreen

        self.go(RegressedScreen(self.selected()))

    @key("w", "The whole report", Group.GO, "Report", when=on_run)
    def open_report(self) -> None:
        from punica_evals_tui.panel.screens.report import ReportScreen

        inspection = self.selected()
        self.go(ReportScreen(inspection, "two runs" if inspection.against else "report", partial(_report, inspection)))

    @key("h", "History, and comparing runs", Group.GO, "History", when=on_suite)
    def open_history(self) -> None:
        from punica_evals_tui.panel.screens.history import HistoryScreen

        self.go(HistoryScreen(self.selected().suite_id, self.selected().run_id))

    @key("v", "The cases by variants", Group.GO, "Variants", when=_figures_have("variants"))
    def open_variants(self) -> None:
        from punica_evals_tui.panel.screens.variants import VariantsScreen

        self.go(VariantsScreen(self.selected()))

    @key("#", "The engines' tables, such as confusion", Group.GO, "Tables", when=_figures_have("tables"))
    def open_tables(self) -> None:
        from punica_evals_tui.panel.screens.tables import TablesScreen

        self.go(TablesScreen(self.selected()))

    @key("t", "Engines against people", Group.GO, when=on_run)
    def open_agreement(self) -> None:
        from punica_evals_tui.panel.screens.agreement import AgreementScreen

        self.go(AgreementScreen(self.selected()))

    @key("a", "Awaiting a person", Group.GO, "Awaiting", when=lambda app: app.results.runs)
    def open_awaiting(self) -> None:
        from punica_evals_tui.panel.screens.awaiting import AwaitingScreen

        if not isinstance(self.view, AwaitingScreen):
            self.open(AwaitingScreen())


def _report(inspection: Inspection, width: int) -> RenderableType:
    from punica_evals_tui.display import past
    from punica_evals_tui.display.reports import terminal

    if (state := inspection.state) is None:
        return Text("This run is no longer here.", "dim")
    if inspection.against:
        return past.comparison(inspection.against, state, inspection.figures)
    return terminal.suite_report(state.result, width, whole=True)
