"""A run's samples, flat, as `show --json` prints them and the Python API yields them."""

from collections.abc import Iterator
from dataclasses import dataclass

from punica_evals_tui.datatypes.cases import Case, Ruling
from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.operations.answers import why_not_passed
from punica_evals_tui.operations.suite_state import SuiteState


@dataclass(frozen=True, slots=True)
class SampleResult:
    """One try at one case, and what the checks and people said about it."""

    suite: str
    # None for the suite's own target.
    variant: str | None
    case_id: str
    # From 1.
    sample: int
    input: Json
    expect: Json
    category: str
    tags: list[str]
    output: Json
    error: str | None
    finish_reason: str | None
    scores: dict[str, float]
    # By the checks. None where they gave no verdict, as after a failed call.
    passed: bool | None
    decision: Ruling | None
    # Why it did not pass. Empty where it did.
    reason: str
    verdicts: dict[str, JsonObject]
    call: JsonObject

    def to_json(self) -> JsonObject:
        return {
            "suite": self.suite,
            "variant": self.variant,
            "caseId": self.case_id,
            "sample": self.sample,
            "input": self.input,
            "expect": self.expect,
            "category": self.category,
            "tags": [*self.tags],
            "output": self.output,
            "error": self.error,
            "finishReason": self.finish_reason,
            "scores": {**self.scores},
            "pass": self.passed,
            "decision": self.decision,
            "reason": self.reason,
            "verdicts": {**self.verdicts},
            "call": self.call,
        }


def sample_results(state: SuiteState, case: Case) -> Iterator[SampleResult]:
    rulings = state.rulings(case.id)
    for sample in state.samples_of(case.id):
        yield SampleResult(
            suite=state.id,
            variant=sample.variant,
            case_id=case.id,
            sample=sample.number,
            input=case.input,
            expect=case.expect,
            category=case.category,
            tags=list(state.tags(case.id)),
            output=sample.output,
            error=sample.error,
            finish_reason=sample.trace.finish_reason,
            scores=sample.scores,
            passed={"pass": True, "fail": False}.get(sample.mark(state.setup)),
            decision=rulings.get(sample.number),
            reason=why_not_passed(state, sample),
            verdicts={engine: verdict.to_json() for engine, verdict in sample.verdicts.items()},
            call=sample.trace.call_json(),
        )
