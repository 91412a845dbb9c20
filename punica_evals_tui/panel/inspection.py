"""What a place looks at: a suite's run, the trial since, and the run that it is measured against."""

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.operations.answers import Answer
from punica_evals_tui.operations.cases import CaseList
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.operations.trials import TrialOutcome, trial_outcome
from punica_evals_tui.panel.session import Session


class Inspection:
    """With no `run_id` it follows the suite: its last whole run, and any later run beside that."""

    def __init__(
        self,
        panel: Session,
        suite_id: str,
        run_id: str | None = None,
        *,
        variant: str | None = None,
        against_id: str | None = None,
        compares: bool = True,
    ) -> None:
        """The run `against_id` takes the baseline's place. Unless it `compares`, an answer is shown alone."""
        self.panel, self.suite_id, self.run_id = panel, suite_id, run_id
        self.variant, self.against_id, self.compares = variant, against_id, compares
        self._cases: CaseList | None = None
        self._outcome: TrialOutcome | None = None
        self._cases_version = self._outcome_version = -1
        self._made_from: tuple[object, ...] = ()

    @property
    def state(self) -> SuiteState | None:
        if self.run_id:
            state = self.panel.results.state(self.suite_id, self.run_id)
        else:
            runs = self.panel.results.runs.get(self.suite_id)
            state = runs.standing if runs else None
        return state.of_variant(self.variant) if state and self.variant in state.setup.variants else state

    @property
    def later(self) -> SuiteState | None:
        """A trial, an unfinished run or one in progress, which came after `state`."""
        runs = self.panel.results.runs.get(self.suite_id)
        later = runs.beside if runs and runs.whole and not self.run_id else None
        # A trial of other files than today's can't say what is fixed.
        is_outdated = later and later.status == "completed" and not later.setup.variants and self.panel.stale(later)
        return None if is_outdated else later

    @property
    def latest(self) -> SuiteState | None:
        return self.later or self.state

    def _other_run(self, state: SuiteState) -> SuiteState | None:
        """The run to measure against in place of the baseline that `state` had when it ran."""
        if self.against_id:
            return self.panel.results.state(self.suite_id, self.against_id)
        if self.run_id or not state.is_whole:
            return None
        baseline_id, figures = self.panel.baseline_of(self.suite_id), state.figures
        # A run that became the baseline by itself still shows how it differs from the one before.
        moved_by_itself = baseline_id == state.header.id and figures.baseline_updated
        if moved_by_itself and self.suite_id not in self.panel.moved_baselines:
            return None
        if baseline_id in (None, figures.baseline_run_id):
            return None
        return self.panel.results.state(self.suite_id, baseline_id)

    def _compared_figures(self, state: SuiteState, other: SuiteState | None) -> SuiteResult | None:
        if other is None:
            return None
        counts = other.figures.counts
        # A baseline fills the gaps that errors leave from the one before it, so then it is not just that run.
        is_own_baseline = state.figures.baseline_run_id == other.header.id and state.status == "completed"
        if is_own_baseline and not (counts.failed or counts.engine_errors):
            return state.figures
        name = self.suite_id, state.header.id, other.header.id
        return self.panel.comparisons.get(name, lambda: state.reopened().against(other.reopened()))

    @property
    def is_comparing(self) -> bool:
        """Two runs were asked for, and a worker is still comparing them."""
        state = self.state
        other = self._other_run(state) if state and self.against_id else None
        return bool(state and other and self._compared_figures(state, other) is None)

    @property
    def result(self) -> SuiteResult | None:
        """With the verdict as the baseline and people's decisions have it now."""
        if (state := self.state) is None:
            return None
        compared = self._compared_figures(state, self._other_run(state))
        return state.judged(compared) if compared else state.result

    @property
    def cases(self) -> CaseList | None:
        """The same list for as long as the runs are the same, so that rows hold still while one decides."""
        if self._cases_version != self.panel.version:
            self._cases_version, self._cases = self.panel.version, self._list_cases()
        return self._cases

    def _list_cases(self) -> CaseList | None:
        if (state := self.state) is None:
            return None
        before = self._other_run(state)
        figures = self._compared_figures(state, before)
        if figures is None:
            baseline_id = state.figures.baseline_run_id if state.variant is None else None
            before = self.panel.results.state(self.suite_id, baseline_id) if baseline_id else None
        made_from = state, before, self.later, id(figures)
        if self._cases and made_from == self._made_from:
            return self._cases
        self._made_from = made_from
        return CaseList(state, before, later=self.later, figures=figures, is_comparison=bool(self.against_id))

    @property
    def outcome(self) -> TrialOutcome | None:
        """What the later run found."""
        if self._outcome_version != self.panel.version:
            later, state = self.later, self.state
            self._outcome = trial_outcome(later, state) if later and state else None
            self._outcome_version = self.panel.version
        return self._outcome

    def written_case(self, case_id: str) -> Case | None:
        """As the dataset has it now."""
        suite = self.panel.suite(self.suite_id)
        return suite.dataset.cases.get(case_id) if suite else None

    def case(self, case_id: str) -> Case | None:
        """As it was last run, else as the dataset has it."""
        ran = (state.case(case_id) for state in (self.later, self.state) if state)
        return next(filter(None, ran), None) or self.written_case(case_id)

    def answers(self, case_id: str) -> list[Answer]:
        return self.cases.answers(case_id) if self.cases else []
