"""A suite's result together with the answers behind it, for the reports that quote cases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.datatypes.results import Drop, RunResult, SuiteResult
from punica_evals_tui.datatypes.samples import Mark, Sample
from punica_evals_tui.display.timeline import Departure, first_departure
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.case_lists import worst_first
from punica_evals_tui.operations.suite_state import SuiteState

RUN_A = "A"
_WORST_FIRST: list[Mark] = ["fail", "error", "awaiting", "missing", "scored", "pass"]


def side_name(state: SuiteState) -> str:
    """As `compare` takes it."""
    return state.header.id + ("" if state.variant is None else f":{state.variant}")


@dataclass
class Answer:
    """The samples of a case that gave one answer and got one mark."""

    mark: Mark
    samples: list[Sample] = field(default_factory=list)


def distinct_answers(state: SuiteState, case_id: str) -> list[Answer]:
    """The worst first."""
    marks, found = state.marks(case_id), dict[object, Answer]()
    for sample in state.samples_of(case_id):
        mark = marks[sample.number - 1]
        found.setdefault((mark, sample.error, sample.answer_hash), Answer(mark)).samples.append(sample)
    return sorted(found.values(), key=lambda answer: _WORST_FIRST.index(answer.mark))


def why_not_passed(sample: Sample, state: SuiteState) -> str:
    if sample.error is not None:
        return f"the call failed: {sample.error}"
    said = [
        f"engine error: {verdict.error}" if verdict.error else verdict.reason
        for verdict in sample.verdicts.values()
        if verdict.error or verdict.outcome(state.setup.rules) is False
    ]
    said += ["a person rejected it"] * (state.rulings(sample.case_id).get(sample.number) == "fail")
    return "; ".join(filter(None, said))


def disagreements(states: Sequence[SuiteState]) -> dict[str, float]:
    """The cases on which variants differ, each with the gap between their highest and lowest share of passes.

    Where the engines give only scores, it is the gap in the lead metric.
    """
    shares: dict[str, list[float]] = {}
    for state in states:
        letters, lead = state.mark_letters(), state.figures.lead_metric
        means = state.case_means(lead) if lead and any("s" in marks for marks in letters.values()) else {}
        for case_id, marks in letters.items():
            if judged := sum(map(marks.count, "pfe")):
                shares.setdefault(case_id, []).append(marks.count("p") / judged)
            elif case_id in means:
                shares.setdefault(case_id, []).append(means[case_id])
    return {case_id: gap for case_id, each in shares.items() if (gap := max(each) - min(each))}


@dataclass
class Evidence:
    """A suite's result, its run and the earlier run. Each run is opened on first use, and may be gone."""

    result: SuiteResult
    open_state: Callable[[], SuiteState | None] = lambda: None
    open_before: Callable[[], SuiteState | None] = lambda: None
    # What the result is measured against.
    other: str = "the baseline"

    @cached_property
    def state(self) -> SuiteState | None:
        return self.open_state()

    @cached_property
    def before(self) -> SuiteState | None:
        return self.open_before()

    @cached_property
    def drops(self) -> dict[str, Drop]:
        """The regressed cases, worst first."""
        return {drop.case_id: drop for drop in self.result.drops if drop.confirmed}

    @cached_property
    def rises(self) -> dict[str, Drop]:
        return {rise.case_id: rise for rise in self.result.rises if rise.confirmed}

    @cached_property
    def variants(self) -> list[SuiteState]:
        return [self.state.of_variant(variant.id) for variant in self.result.variants] if self.state else []

    @cached_property
    def disagreements(self) -> dict[str, float]:
        return disagreements([self.state, *self.variants]) if self.state and self.variants else {}

    def worst_cases(self) -> list[str]:
        """Every case: the regressed ones, those on which variants differ, then by how many samples failed."""
        if self.state is None:
            return []
        ordered = sorted(worst_first(self.state), key=lambda case_id: -self.disagreements.get(case_id, 0))
        return list(dict.fromkeys([*self.drops, *ordered]))

    def of_variant(self, variant: SuiteResult) -> "Evidence":
        state = self.state
        return Evidence(variant, lambda: state and state.of_variant(variant.id), lambda: state, "the reference")

    def departure(self, case_id: str) -> Departure | None:
        if case_id not in self.drops or self.state is None or self.before is None:
            return None
        return first_departure(self.before, self.state, case_id)

    def cause(self, case_id: str) -> str:
        """Why a case regressed: the step that left the earlier path, else what its worst answer got wrong."""
        if (left := self.departure(case_id)) and left.step:
            return left.headline(self.other).plain
        if self.state is None or not (found := distinct_answers(self.state, case_id)):
            return ""
        return why_not_passed(found[0].samples[0], self.state) or found[0].samples[0].reason


def compared(a: SuiteState, b: SuiteState, result: SuiteResult) -> Evidence:
    """`result` is B measured against A."""
    return Evidence(result, lambda: b, lambda: a, RUN_A)


def evidence_of(bench: Workbench, result: RunResult, opened: Sequence[SuiteState] = ()) -> list[Evidence]:
    """`opened` has the run's states, where the caller has read them already."""

    @cache
    def states(run_id: str | None) -> dict[str, SuiteState]:
        try:
            return {state.id: state for state in bench.states(run_id)} if run_id else {}
        except BadInput:
            return {}

    def of(suite: SuiteResult) -> Evidence:
        return Evidence(
            suite,
            lambda: (known or states(suite.run_id)).get(suite.id),
            lambda: states(suite.baseline_run_id).get(suite.id),
        )

    known = {state.id: state for state in opened}
    return list(map(of, result.suites))


def stored_evidence(bench: Workbench, states: Sequence[SuiteState]) -> list[Evidence]:
    return evidence_of(bench, RunResult.of([state.result for state in states]), states)


def never_started(states: Sequence[SuiteState]) -> list[Evidence]:
    """The run's other suites. Without them, a run that was killed after its first suite would pass."""
    header, started = states[0].header, {state.id for state in states}
    reason = "the run ended before this suite started"
    return [
        Evidence(SuiteResult(id=s.id, run_id=header.id, reason=reason)) for s in header.suites if s.id not in started
    ]
