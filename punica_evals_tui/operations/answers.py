"""A case's distinct answers, and why one did not pass."""

from typing import NamedTuple

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.samples import Mark, Sample, Verdict
from punica_evals_tui.operations.suite_state import Row, SuiteState

_WORST_FIRST: list[Mark] = ["fail", "error", "awaiting", "missing", "scored", "pass"]


class Answer(NamedTuple):
    """One distinct answer to a case, or one way in which its call failed, with the samples that gave it."""

    state: SuiteState
    case: Case
    # The worst first, each with its mark.
    samples: list[Sample]
    marks: list[Mark]
    # What a person decides. A failed call has none.
    row: Row | None

    @property
    def sample(self) -> Sample:
        return self.samples[0]

    @property
    def mark(self) -> Mark:
        return self.marks[0]

    @property
    def key(self) -> tuple[object, ...]:
        """The same for this answer in every run of this variant."""
        return self.state.variant, self.row.key if self.row else (self.case.id, self.sample.error)

    @property
    def why_not_passed(self) -> str:
        """Empty where it passed."""
        return why_not_passed(self.state, self.sample)


def answers_to(state: SuiteState, case_id: str) -> list[Answer]:
    """The worst first."""
    if (case := state.case(case_id)) is None:
        return []
    marks = dict(enumerate(state.marks(case_id), 1))
    rows = {row.answer_hash: row for row in state.rows_of(case_id)}
    found: dict[int | str, Answer] = {}
    for sample in sorted(state.samples_of(case_id), key=lambda s: _WORST_FIRST.index(marks.get(s.number, "missing"))):
        identity = sample.answer_hash if sample.error is None else sample.error
        row = rows.get(sample.answer_hash) if sample.error is None else None
        answer = found.setdefault(identity, Answer(state, case, [], [], row))
        answer.samples.append(sample)
        answer.marks.append(marks.get(sample.number, "missing"))
    return list(found.values())


def reason_of_worst(state: SuiteState, case_id: str, *, has_regressed: bool) -> str:
    """Why a case's worst sample did not pass. For one that regressed, what the checks said comes before a rejection."""
    marks = state.marks(case_id)
    checked = {number: mark for number, mark, _ in state.record.marks(case_id, state.variant) if number <= len(marks)}
    if not checked or not (has_regressed or "fail" in marks or "error" in marks):
        return ""
    numbers = sorted(checked, key=lambda number: _WORST_FIRST.index(marks[number - 1]))
    failed_by_checks = [number for number in numbers if has_regressed and checked[number] in ("fail", "error")]
    worst = state.record.samples(case_id, state.variant, most=(failed_by_checks or numbers)[0])[-1]
    return why_not_passed(state, worst) or (worst.reason if has_regressed else "")


def why_not_passed(state: SuiteState, sample: Sample) -> str:
    if sample.error is not None:
        return f"the call failed: {sample.error}"
    reasons = []
    for engine, verdict in sample.verdicts.items():
        if verdict.error is not None:
            reasons.append(f"{engine} could not check it: {verdict.error}")
        elif verdict.outcome(state.setup.rules) is False:
            reasons.append(verdict.reason or _outside_bounds(state, verdict) or f"{engine} failed it")
    if state.rulings(sample.case_id).get(sample.number) == "fail":
        reasons.append("a person rejected it")
    return "; ".join(reasons)


def _outside_bounds(state: SuiteState, verdict: Verdict) -> str:
    """For a check that gives scores and no reason."""
    return "; ".join(
        f"{name} is {score:.4g}, outside its threshold"
        for name, score in verdict.scores.items()
        if (bound := state.setup.rules.threshold_of(name)) and not bound.admits(score)
    )


def reason_for(state: SuiteState, case_id: str, cause: str) -> str:
    """What the check said that gave this cause. A case may fail in several ways. Empty where no check gave it."""
    verdicts = (verdict for sample in state.samples_of(case_id) for verdict in sample.verdicts.values())
    return next((verdict.reason for verdict in verdicts if verdict.cause == cause and not verdict.passed), "")
