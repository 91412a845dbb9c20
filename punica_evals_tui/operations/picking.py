"""`--failed` and `--where`, which pick a trial's cases from an earlier run."""

from collections.abc import Iterator

from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.datatypes.runs import RunOptions
from punica_evals_tui.operations import Workbench, decisions_about
from punica_evals_tui.operations.cases import CaseList
from punica_evals_tui.operations.filters import Field, Filter
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.workspace.suite import Suite


class Picker:
    """Picks the cases of each suite of one run."""

    def __init__(self, bench: Workbench, options: RunOptions) -> None:
        self._bench, self._options = bench, options
        self._where = Filter.parse(options.where) if options.where else None
        if self._where and self._where.value_of(Field.BY):
            raise bad("`by:` orders a list, and picks no case to run", "Leave it out, or name cases with --case.")
        # The suites whose gate failed though no case did, as on latency. --failed has nothing of theirs to run.
        self.failed_otherwise: list[SuiteResult] = []

    def pick(self, suite: Suite) -> set[str]:
        """Raises BadInput."""
        picked = set(suite.dataset.cases)
        if self._options.failed:
            picked &= self._failures(suite)
        if self._where:
            if (whole := self._bench.last_whole(suite.id)) is None:
                raise _never_run("--where", suite)
            picked &= CaseList(whole).matching(self._where)
        return picked

    def _failures(self, suite: Suite) -> set[str]:
        """The latest run's. For the cases that it didn't reach, the last whole run's."""
        records = self._bench.store.of_suite(suite.id)
        latest = next((record for record in records if record.status and not record.header.options.partial), None)
        if latest is None:
            raise _never_run("--failed", suite)
        state = SuiteState(latest, decisions_about(latest, self._bench.workspace()))
        failures = _failures_in(state)
        if not latest.is_whole and (whole := self._bench.last_whole(suite.id)):
            reached = {name for name, counts in state.mark_counts().items() if counts.done >= state.setup.samples}
            failures |= _failures_in(whole) - reached
        failures &= {case.id for case in suite.dataset.cases.values() if not case.skip}
        if not failures and not (result := state.result).passed:
            reason = f"no case is left to run again, but run {latest.header.id} did not pass: {result.reason}"
            self.failed_otherwise.append(SuiteResult(id=suite.id, reason=reason))
        return failures


def _never_run(flag: str, suite: Suite) -> Exception:
    return bad(
        f"{flag} needs a whole run, and {suite.id} has none yet", "Run it whole first, or name the other suites."
    )


def _failures_in(state: SuiteState) -> set[str]:
    """The cases that failed, erred, were rejected or regressed."""
    return {*CaseList(state).failed(), *state.figures.regressed, *_behind_missed_checks(state)}


def _behind_missed_checks(state: SuiteState) -> Iterator[str]:
    """A sample's mark goes by the threshold on the suite's mean, so it shows no miss of any other."""
    for name, metric in state.figures.metrics.items():
        for bound in (check.threshold for check in metric.checks if check.met is False):
            within = state.record.case_ids_in(bound.category) if bound.category else None
            for case_id, mean in state.case_means(name).items():
                if not bound.admits(mean) and (within is None or case_id in within):
                    yield case_id
