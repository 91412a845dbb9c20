from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.panel.inspection import Inspection
from punica_evals_tui.panel.screens.base import PanelScreen
from punica_evals_tui.panel.shell import Shell


class Selecting(Shell):
    """Finds what is selected on the screen, for the keys that act on it."""

    @property
    def view(self) -> PanelScreen:
        """The full screen on top, which may be under a dialog."""
        return next(screen for screen in reversed(self.screen_stack) if isinstance(screen, PanelScreen))

    def selected(self) -> Inspection:
        if (inspection := self.view.inspection) is None:
            raise bad(f"Mend this first: {self.problems[0]}" if self.problems else "No suite is selected")
        return inspection

    def selected_run(self) -> tuple[Inspection, SuiteState]:
        if (state := self.selected().state) is None:
            raise bad("This suite has no run yet", "Press r.")
        return self.selected(), state


def on_suite(app: Selecting) -> bool:
    return app.view.inspection is not None


def on_run(app: Selecting) -> bool:
    return app.view.inspection is not None and app.view.inspection.state is not None


def on_case(app: Selecting) -> bool:
    return app.view.case_id is not None
