"""The keys that start and stop runs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from punica_evals_tui.datatypes.blame import Blame
from punica_evals_tui.datatypes.errors import bad, count
from punica_evals_tui.datatypes.probes import ProbeResult
from punica_evals_tui.datatypes.results import RunResult
from punica_evals_tui.datatypes.runs import RunOptions
from punica_evals_tui.display.layout import spaced
from punica_evals_tui.display.people import agreement_report
from punica_evals_tui.display.probing import probe_text
from punica_evals_tui.display.text import line, lines, plain
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.operations.worker import ChecksCompared, Ended, Order, Outcome
from punica_evals_tui.panel.actions.selection import Keys
from punica_evals_tui.panel.dialogs.basic import Choice, Confirm, Option, Page
from punica_evals_tui.panel.dialogs.blame import BlamedChanges
from punica_evals_tui.panel.dialogs.run_options import RunOptionsForm, forecast_text
from punica_evals_tui.panel.keys import Group, key
from punica_evals_tui.panel.run_queue import Job

Then = Callable[[Outcome], object]


class Running(Keys):
    """A run that is asked for during another waits in the queue."""

    def start_run(self, suite_ids: Sequence[str], options: RunOptions | None = None, *, agreed: bool = False) -> None:
        sources = [self.panel.source_of(name) for name in suite_ids]
        self.start(Order("run", sources, options or RunOptions(), agreed=agreed), suite_ids)

    def start(self, order: Order, suite_ids: Sequence[str], then: Then | None = None) -> None:
        """`then` gets the result, unless the order was refused."""
        run_id = order.run_id if order.action == "resume" else None
        self.panel.queue(Job(order, suite_ids, partial(self._ended, order, suite_ids, then), run_id))

    def _ended(self, order: Order, suite_ids: Sequence[str], then: Then | None, ended: Ended) -> None:
        if ended.forecast:
            targets = [line(f"{name}: {self.panel.target_of(name)}", "dim") for name in suite_ids[:5]]
            about = lines(forecast_text(ended.forecast, at_most=order.action == "blame"), *targets)
            agree = partial(self.start, replace(order, agreed=True), suite_ids, then)
            self.panel.open(question := Confirm("This takes many calls. Make them?", about, "makes them", agree))
            question.came_unasked()
        elif ended.problems:
            said = "The run could not be made. The top of the screen says why."
            self.panel.tell(said if order.stores_a_run else str(ended.problems[0]), error=True)
        elif ended.result:
            if isinstance(ended.result, RunResult):
                self._tell_what_did_not_run(ended.result)
            if then:
                then(ended.result)

    def _tell_what_did_not_run(self, result: RunResult) -> None:
        if not result.suites:
            self.panel.tell(f"Nothing ran: {result.reason}.")
        for suite in result.suites:
            if not suite.counts.planned and suite.status != "completed":
                self.panel.tell(f"{suite.id}: {suite.reason}")

    def _resume(self, state: SuiteState) -> None:
        self.start(Order("resume", [], run_id=state.header.id), [state.id])

    def _run_whole(self, suite_ids: Sequence[str]) -> None:
        """Answers that were paid for are not thrown away unasked."""
        later = (self.panel.results.runs[name].beside for name in suite_ids if name in self.panel.results.runs)
        paid = (s for s in later if s and not (s.live or s.header.options.partial) and s.figures.counts.calls)
        state, active = next(paid, None), self.panel.runs.active
        if state is None or (active and active.run_id == state.header.id):
            self.start_run(suite_ids)
            return

        counts, stale = state.figures.counts, self.panel.stale(state)
        options = [
            Option("s", "Resume it", partial(self._resume, state), "and make only the missing calls"),
            Option("r", "Start over", partial(self.start_run, suite_ids), "with the files as they are now"),
        ]
        question = f"The last run of {state.id} stopped after {counts.calls:,} of {count(counts.planned, 'call')}."
        if stale:
            question += f" Edited since: {', '.join(stale.parts)}."
            options.reverse()
        self.panel.open(Choice("An unfinished run", options, question))

    def _try(self, suite_id: str, case_ids: Sequence[str]) -> None:
        self.start_run([suite_id], RunOptions(cases=tuple(case_ids)))
        if self.inspection.run_id:
            self.panel.tell("This list stays on its own run. Home will show the trial.")

    @key("r", "Run the selected suite, or try the selected case", Group.RUN, "Run", lambda keys: keys.can_run())
    def run_selected(self) -> None:
        if self.case_id is None and self.place is self.home:
            self._run_whole([self.inspection.suite_id])
        else:
            self._try(self.inspection.suite_id, [self.case_id or ""])

    def can_run(self) -> bool:
        """With a broken file and no suite, the key says what to mend."""
        return self.browser.item is not None or bool(self.panel.problems)

    @key("R", "Run all that is listed", Group.RUN, when=lambda keys: keys.browser.item)
    def run_listed(self) -> None:
        listed = self.browser.listed_cases()
        if self.browser is self.home.browser and not (self.browser.filter_text and listed):
            self._run_whole(list(dict.fromkeys(item.suite for item in self.browser.rows.items)))
            return
        for suite_id, case_ids in listed.items():
            self._try(suite_id, case_ids)

    @key("f", "Try the failed and regressed cases again", Group.RUN, "Retry", when=Keys.on_run)
    def run_failed(self) -> None:
        self.start_run([self.inspection.suite_id], RunOptions(failed=True))

    @key("", "Run the whole suite", Group.RUN, when=Keys.on_case)
    def run_whole_suite(self) -> None:
        self._run_whole([self.inspection.suite_id])

    @key("o", "Run with options: samples, models, variants", Group.RUN, when=Keys.on_suite)
    def run_with_options(self) -> None:
        self.panel.need_datasets()
        suite = self.panel.results.suite(self.inspection.suite_id)
        cases = self.browser.listed_cases().get(suite.id, []) if self.browser.filter_text else [self.case_id]
        start = partial(self.start_run, [suite.id])
        self.panel.open(RunOptionsForm(self.panel, suite, [name for name in cases if name is not None], start))

    @key("x", "Stop the run, keeping its answers", Group.RUN, when=lambda keys: keys.panel.runs.active)
    def stop_run(self) -> None:
        self.panel.runs.stop()
        self.panel.changed()

    def unfinished(self) -> SuiteState | None:
        latest = self.inspection.latest if self.on_suite() else None
        return latest if latest and not latest.live and latest.status != "completed" else None

    @key("s", "Resume the unfinished run", Group.RUN, when=lambda keys: keys.unfinished())
    def resume_run(self) -> None:
        if state := self.unfinished():
            self._resume(state)

    @key("S", "Score the same answers again", Group.RUN, when=Keys.on_run)
    def rescore_run(self) -> None:
        if self.state.live:
            raise bad("This run is still going")
        header = self.state.header
        order = Order("rescore", [suite.source for suite in header.suites], header.options, header.id)
        self.start(order, [suite.id for suite in header.suites])

    def can_blame(self) -> bool:
        """Blame takes a suite's last whole run."""
        return self.on_run() and self.state.is_whole and not self.inspection.run_id

    @key("B", "Blame: find the change that broke the cases", Group.RUN, "Blame", when=can_blame)
    def blame(self) -> None:
        state, active = self.state, self.panel.runs.active
        order = Order("blame", [self.panel.source_of(state.id)], RunOptions(approve=state.header.options.approve))
        if (known := self.panel.blames.get((state.id, state.header.id))) and not known.stopped_because:
            self._show(known)
        elif not (active and replace(active.order, agreed=False) == order):
            self.start(order, [state.id], self._show)

    @key("", "Probe: would this suite notice broken answers?", Group.RUN, when=Keys.on_suite)
    def probe(self) -> None:
        suite_id = self.inspection.suite_id
        self.start(Order("probe", [self.panel.source_of(suite_id)]), [suite_id], self._show)

    @key("", "Did the checks get better since this run?", Group.RUN, when=Keys.on_finished_run)
    def compare_checks(self) -> None:
        state = self.state
        order = Order("agreement", [state.id], RunOptions(approve=state.header.options.approve), state.header.id)
        about = plain(
            "Each answer that people decided is scored by today's checks and by this run's. A judge's calls cost."
        )
        self.panel.open(
            Confirm("Score them twice?", about, "does it", partial(self.start, order, [state.id], self._show))
        )

    def _show(self, found: Outcome) -> None:
        if isinstance(found, ProbeResult):
            self.panel.open(Page("Would this suite notice broken answers?", lambda _: probe_text(found)))
        elif isinstance(found, ChecksCompared):
            page = spaced(
                [agreement_report(found.by_check, None, None), *(plain(text, "yellow") for text in found.warnings)]
            )
            self.panel.open(Page("Did the checks get better?", lambda _: page))
        elif isinstance(found, Blame):
            self.panel.blames[found.suite, found.run_id] = found
            if self.panel.top.IS_DIALOG or self.panel.field:
                self.panel.tell("Blame has finished. B shows what it found.")
            else:
                self.panel.open(BlamedChanges(found, partial(self.list_cases, found.suite)))
