"""What is selected, for the keys that act on it."""

from rich.text import Text

from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.panel.browser import Browser
from punica_evals_tui.panel.inspection import Inspection
from punica_evals_tui.panel.listings import Listing, RunCases
from punica_evals_tui.panel.places.cases import Cases
from punica_evals_tui.panel.places.home import Home
from punica_evals_tui.panel.places.place import Place
from punica_evals_tui.panel.session import Session


class Keys:
    """A group of keys. The methods that start with `on_` or `has_` say when a key applies."""

    def __init__(self, panel: Session, home: Home) -> None:
        self.panel, self.home = panel, home

    @property
    def place(self) -> Place:
        """The one on top, which may be under a dialog."""
        return next(screen for screen in reversed(self.panel.screen_stack) if isinstance(screen, Place))

    @property
    def browser(self) -> Browser:
        return self.place.browser

    @property
    def inspection(self) -> Inspection:
        if (inspection := self.browser.inspection) is None:
            problems = self.panel.problems
            raise bad(f"Mend this first: {problems[0]}" if problems else "No suite is selected")
        return inspection

    @property
    def state(self) -> SuiteState:
        if (state := self.inspection.state) is None:
            raise bad("This suite has no run yet", "Press r.")
        return state

    @property
    def case_id(self) -> str | None:
        return item.case_id if (item := self.browser.item) else None

    def on_suite(self) -> bool:
        return self.browser.inspection is not None

    def on_run(self) -> bool:
        return self.on_suite() and self.inspection.state is not None

    def on_finished_run(self) -> bool:
        return self.on_run() and self.state.status is not None

    def on_case(self) -> bool:
        return self.case_id is not None

    def go_home(self, suite_id: str | None = None, case_id: str | None = None) -> None:
        while len(self.panel.screen_stack) > 1:
            self.panel.close()
        if suite_id is not None:
            self.home.go_to(suite_id, case_id)

    def open_list(self, listing: Listing, filter_text: str = "") -> None:
        """There is one list at a time, so Esc always leads from it to home."""
        self.go_home()
        self.panel.last_step = Text()  # it would cover the filter
        self.panel.open(Cases(listing, filter_text))

    def list_cases(self, suite_id: str, *terms: str) -> None:
        self.open_list(RunCases(self.panel, suite_id), " ".join(filter(None, terms)))

    def run_terms(self) -> str:
        """The terms that keep a list on the run that is looked at."""
        inspection = self.inspection
        runs = {"run": inspection.run_id, "against": inspection.against_id}
        return " ".join(f"{name}:{run_id}" for name, run_id in runs.items() if run_id)
