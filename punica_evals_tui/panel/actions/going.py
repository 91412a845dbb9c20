"""The keys that open the list with a filter, or something to read."""

from functools import partial

from rich.console import RenderableType
from rich.text import Text

from punica_evals_tui.display.evidence import Evidence
from punica_evals_tui.display.layout import spaced
from punica_evals_tui.display.people import agreement_report
from punica_evals_tui.display.reports import terminal
from punica_evals_tui.operations.people import peoples_agreement
from punica_evals_tui.panel.actions.editing import Editing
from punica_evals_tui.panel.actions.selection import Keys
from punica_evals_tui.panel.dialogs.basic import Page
from punica_evals_tui.panel.dialogs.failures import Failures
from punica_evals_tui.panel.dialogs.history import History
from punica_evals_tui.panel.inspection import Inspection
from punica_evals_tui.panel.keys import Group, key
from punica_evals_tui.panel.listings import Awaiting


class Going(Keys):
    """Esc leads back from each."""

    def _list_here(self, *terms: str) -> None:
        """The cases of the run that is looked at."""
        self.list_cases(self.inspection.suite_id, self.run_terms(), *terms)

    @key("g", "The cases that regressed", Group.GO, "Regressed", when=Keys.on_run)
    def open_regressed(self) -> None:
        self._list_here("is:regressed")

    @key("F", "The kinds of failure, and the checks' tables", Group.GO, "Failures", when=Keys.on_run)
    def open_failures(self) -> None:
        if cases := self.inspection.cases:
            self.panel.open(Failures(cases, self._list_here))

    @key("a", "Awaiting a person", Group.GO, "Awaiting", when=lambda keys: keys.panel.results.runs)
    def open_awaiting(self) -> None:
        self.open_list(Awaiting(self.panel))

    @key("", "Give a second opinion, without seeing others' verdicts", Group.GO, when=Keys.on_run)
    def open_second_opinion(self) -> None:
        self.open_list(Awaiting(self.panel), "for:me")

    @key("h", "History, and comparing runs", Group.GO, when=Keys.on_run)
    def open_history(self) -> None:
        suite_id, editing = self.inspection.suite_id, Editing(self.panel, self.home)
        show = partial(self.list_cases, suite_id)
        self.panel.open(
            History(suite_id, self.inspection.run_id, show, editing.ask_for_baseline, editing.ask_for_label)
        )

    def with_variants(self) -> str | None:
        """The id of the latest run that has any."""
        states = (self.inspection.later, self.inspection.state) if self.on_suite() else ()
        return next((state.header.id for state in states if state and state.setup.variants), None)

    @key("", "The cases on which the variants differ", Group.GO, when=with_variants)
    def open_variants(self) -> None:
        self.list_cases(self.inspection.suite_id, f"run:{self.with_variants()}", "is:disputed")

    @key("", "The whole report", Group.GO, when=Keys.on_run)
    def open_report(self) -> None:
        self.panel.open(Page(f"Report of {self.inspection.suite_id}", partial(_report, self.inspection)))

    @key("", "How often the checks agree with people", Group.GO, when=Keys.on_finished_run)
    def open_agreement(self) -> None:
        state = self.state
        advice = Text("The filter is:overruled lists the cases where a person and the checks differ.", "dim")
        page = spaced([agreement_report(state.agreement(), peoples_agreement(state), state.result), advice])
        self.panel.open(Page("How often the checks agree with people", lambda _: page))


def _report(inspection: Inspection, width: int) -> RenderableType:
    cases, result = inspection.cases, inspection.result
    if cases is None or result is None:
        return Text("This run is no longer here.", "dim")
    return terminal.suite_report(result, width, Evidence.of(cases, result), whole=True)
