"""A suite's result together with the cases behind it, for the reports that quote them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.datatypes.results import RunResult, SuiteResult
from punica_evals_tui.display.timeline import Departure, first_departure
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.cases import CaseList
from punica_evals_tui.operations.suite_state import SuiteState


def side_name(state: SuiteState) -> str:
    """As `compare` takes it."""
    return state.header.id + ("" if state.variant is None else f":{state.variant}")


@dataclass
class Evidence:
    """A suite's result and its cases. The run is opened on first use, and may be gone."""

    result: SuiteResult
    open_cases: Callable[[], CaseList | None] = lambda: None
    # The result is run B's, measured against run A.
    is_comparison: bool = False

    @classmethod
    def of(cls, cases: CaseList, result: SuiteResult) -> "Evidence":
        return cls(result, lambda: cases, cases.is_comparison)

    @cached_property
    def cases(self) -> CaseList | None:
        return self.open_cases()

    @property
    def other(self) -> str:
        """What the result is measured against."""
        return "A" if self.is_comparison else "the baseline"


def departure_of(cases: CaseList, case_id: str) -> Departure | None:
    """Where a regressed case left the path of tool calls that it took before."""
    if case_id not in cases.regressed or cases.before is None:
        return None
    return first_departure(cases.before, cases.state, case_id)


def why_regressed(cases: CaseList, case_id: str, other: str) -> str:
    """The step that left the earlier path, else what its worst answer got wrong."""
    left = departure_of(cases, case_id)
    return left.headline(other).plain if left and left.step else cases.reason(case_id)


def evidence_of(bench: Workbench, result: RunResult, opened: Sequence[SuiteState] = ()) -> list[Evidence]:
    """`opened` has the run's states, where the caller has read them already."""
    known = {state.id: state for state in opened}

    @cache
    def states(run_id: str | None) -> dict[str, SuiteState]:
        try:
            return {state.id: state for state in bench.states(run_id)} if run_id else {}
        except BadInput:
            return {}

    def of(suite: SuiteResult) -> Evidence:
        def open_cases() -> CaseList | None:
            state = (known or states(suite.run_id)).get(suite.id)
            has_moved = suite.drops or suite.rises
            before = states(suite.baseline_run_id).get(suite.id) if has_moved else None
            return CaseList(state, before, figures=suite) if state else None

        return Evidence(suite, open_cases)

    return [of(suite) for suite in result.suites]


def stored_evidence(bench: Workbench, states: Sequence[SuiteState]) -> list[Evidence]:
    return evidence_of(bench, RunResult.of([state.result for state in states]), states)


def never_started(states: Sequence[SuiteState]) -> list[Evidence]:
    """The run's other suites. Without them, a run that was killed after its first suite would pass."""
    header, started = states[0].header, {state.id for state in states}
    reason = "the run ended before this suite started"
    return [
        Evidence(SuiteResult(id=s.id, run_id=header.id, reason=reason)) for s in header.suites if s.id not in started
    ]
