"""The keys that start and stop runs, and quitting."""

from collections.abc import Sequence
from functools import partial

from punica_evals_tui.datatypes.errors import bad, count
from punica_evals_tui.datatypes.runs import RunOptions
from punica_evals_tui.display.text import plain
from punica_evals_tui.operations.orders import Order
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.panel.actions.base import Selecting, on_case, on_run, on_suite
from punica_evals_tui.panel.bindings import Group, key
from punica_evals_tui.panel.run_queue import Job
from punica_evals_tui.panel.screens.browser import Browser


def _tries_several(app: Selecting) -> bool:
    return len(app.view.cases_to_try()) > 1


class RunningKeys(Selecting):
    """A run that is asked for during another waits in the queue."""

    def _queue(self, job: Job) -> None:
        if problems := self.results.attempted.problems:
            raise bad(f"Mend this first: {problems[0]}")
        self.clear_run_problems()
        if not self.runs.add(job):
            self.tell("That run is already queued.")
        elif self.runs.waiting:
            self.tell("Queued. It starts when the run that is going ends; x stops them all.")
        self.changed()

    def start_run(self, suite_ids: Sequence[str], options: RunOptions | None = None) -> None:
        self._queue(Job(Order("run", list(map(self.source_of, suite_ids)), options or RunOptions()), suite_ids))

    def source_of(self, suite_id: str) -> str:
        return suite.source if (suite := self.results.loaded_suite(suite_id)) else suite_id

    def _go_on(self, state: SuiteState, *, rescore: bool = False) -> None:
        run_id, suites = state.header.id, [suite.id for suite in state.header.suites] if rescore else [state.id]
        self._queue(Job(Order("rescore" if rescore else "resume", run_id), suites, None if rescore else run_id))

    def _run_whole(self, suite_ids: Sequence[str]) -> None:
        """Answers that were paid for are not thrown away unasked."""
        later = (self.results.runs[name].beside for name in suite_ids if name in self.results.runs)
        state = next(
            (s for s in later if s and not (s.live or s.header.options.partial) and s.figures.counts.calls), None
        )
        if state is None or (self.runs.active and self.runs.active.run_id == state.header.id):
            self.start_run(suite_ids)
            return
        from punica_evals_tui.panel.dialogs.choice import Choice, Option

        counts, edited = state.figures.counts, self.stale(state)
        options = [
            Option("s", "Resume it", partial(self._go_on, state), "and make only the missing calls"),
            Option("r", "Start over", partial(self.start_run, suite_ids), "with the files as they are now"),
        ]
        question = f"The last run of {state.id} stopped after {counts.calls:,} of {count(counts.planned, 'call')}."
        question += f" Edited since: {', '.join(edited)}." if edited else ""
        self.open(Choice("An unfinished run", options[::-1] if edited else options, question))

    @key("r", "Try the listed cases", Group.RUN, "Try these", when=_tries_several)
    @key("r", "Try this case", Group.RUN, "Try case", when=on_case)
    @key("r", "Run eval suite", Group.RUN, "Run")
    def run_selected(self) -> None:
        suite_id = self.selected().suite_id
        if cases := self.view.cases_to_try():
            self.start_run([suite_id], RunOptions(cases=tuple(cases)))
            if self.selected().run_id:
                self.tell("This screen stays on its own run. The first screen will show the trial.")
        elif isinstance(self.view, Browser) and self.view.filter_text and not self.view.rows.items:
            raise bad("No row matches the filter, so nothing was run")
        else:
            self._run_whole([suite_id])

    @key("f", "Try the failed and regressed cases", Group.RUN, "Try failed", when=on_run)
    def run_failed(self) -> None:
        self.start_run([self.selected().suite_id], RunOptions(failed=True))

    @key("W", "Run the whole suite", Group.RUN, "Whole suite", when=on_suite)
    def run_whole_suite(self) -> None:
        self._run_whole([self.selected().suite_id])

    @key("o", "Run with options, and see the cost first", Group.RUN, "Options", when=on_suite)
    def run_with_options(self) -> None:
        from punica_evals_tui.panel.dialogs.run_options import RunOptionsForm

        self.need_datasets()
        suite = self.results.suite(self.selected().suite_id)
        self.open(RunOptionsForm(self, suite, self.view.cases_to_try(), partial(self.start_run, [suite.id])))

    @key("R", "Run all suites", Group.RUN, "Run all", when=lambda app: app.results.runs)
    def run_all(self) -> None:
        self._run_whole(list(self.results.runs))

    @key("x", "Stop the run, keeping its answers", Group.RUN, "Stop", when=lambda app: app.runs.active)
    def stop_run(self) -> None:
        self.runs.stop()
        self.changed()

    def _latest(self) -> SuiteState:
        inspection, state = self.selected_run()
        if (latest := inspection.later or state).live:
            raise bad("This run is still going")
        return latest

    @key("s", "Resume the unfinished run", Group.RUN, "Resume", when=on_run)
    def resume_run(self) -> None:
        self._go_on(self._latest())

    @key("S", "Score the run's answers again", Group.RUN, "Rescore", when=on_run)
    def rescore_run(self) -> None:
        _, state = self.selected_run()
        self._go_on(self._latest() if state.live else state, rescore=True)

    @key("q ctrl+q", "Quit", Group.PANEL, "Quit")
    def leave(self) -> None:
        if not self.notes or self.top is not self.view:
            self._leave_now()
            return
        from punica_evals_tui.panel.dialogs.choice import Choice, Option

        question = (
            f"A note is saved with its decision, and {count(len(self.notes), 'note has', 'notes have')} none yet."
        )
        options = [Option("s", "Stay", lambda: None), Option("d", "Discard and quit", self._leave_now)]
        self.open(Choice("Quit?", options, question))

    def _leave_now(self) -> None:
        said = [f"This note on {note.case_id} was not saved: {note.text}" for note in self.notes.values()]
        if job := self.runs.active:
            command = f"punica-evals resume {job.run_id}" if job.run_id else "punica-evals resume"
            said.append(
                f"The run was stopped, and its answers are kept. To finish it, press s in the panel, or:\n{command}"
            )
        self.exit(message=plain("\n".join(said)) or None)

    @key("ctrl+c", "Say how to quit", Group.PANEL)
    def explain_quitting(self) -> None:
        if self.top is not self.view:
            self.close()
        self.tell("Press q to quit." + " x stops the run." * bool(self.runs.active))
