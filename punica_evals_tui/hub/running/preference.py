"""`compare --by`: asking an engine which of two runs' answers is better, in both orders."""

import asyncio
from collections import Counter
from dataclasses import dataclass

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import Unfinished, clip, count
from punica_evals_tui.datatypes.json_values import JsonObject, object_or_empty
from punica_evals_tui.datatypes.jsontext import as_text, same_json
from punica_evals_tui.datatypes.results import Preference
from punica_evals_tui.datatypes.samples import Sample
from punica_evals_tui.datatypes.traces import SampleKey
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import Endpoint
from punica_evals_tui.gateway.gateway import Gateway
from punica_evals_tui.hub.analysis import statistics
from punica_evals_tui.store.records import SuiteRecord

# A stored suite, and one of its variants.
Side = tuple[SuiteRecord, str | None]
# By the winner with A shown first, and the winner with B shown first.
_OUTCOMES = {("first", "second"): "a", ("second", "first"): "b", ("tie", "tie"): "tie"}


def _first_answers(case: Case, a: Side, b: Side) -> list[Sample] | None:
    """None unless both runs answered the case, with the same input."""
    record_a, _ = a
    _, input_hash = record_a.position_and_hash(case.id) or (None, None)
    if input_hash == case.input_hash:
        samples = [s for record, variant in (a, b) for s in record.samples(case.id, variant, most=1)]
        if len(samples) == 2 and all(sample.error is None for sample in samples):
            return samples
    return None


@dataclass
class PreferenceRun:
    """Compares the answers of one suite."""

    gateway: Gateway
    engine: str
    endpoint: Endpoint
    options: JsonObject
    first_error: str | None = None
    # B's cases that one side did not answer, or answered for another input.
    left_out: int = 0

    def warning(self, preference: Preference) -> str | None:
        """Names the cases that the counts don't cover."""
        gaps = []
        if preference.errors:
            gaps.append(f"{self.engine} could not compare {count(preference.errors, 'case')} ({self.first_error})")
        if self.left_out:
            gaps.append(f"the preference leaves out {count(self.left_out, 'case')} that the two did not both answer")
        return "; ".join(gaps) or None

    async def compare(self, a: Side, b: Side) -> Preference:
        """Raises Unfinished where the calls were stopped."""
        outcomes: Counter[str] = Counter()
        record_b, _ = b
        cases = record_b.cases()
        stops: list[Unfinished] = []

        async def work() -> None:
            try:
                for case in cases:
                    if answers := _first_answers(case, a, b):
                        outcome = await self._outcome(record_b.id, case, *answers)
                        outcomes[outcome] += 1
                    else:
                        self.left_out += 1
            except Unfinished as error:
                stops.append(error)

        async with self.gateway.stopper.until_given_up(), asyncio.TaskGroup() as tasks:
            for _ in range(self.endpoint.policy.concurrency):
                tasks.create_task(work())
        if stops:
            raise stops[0]
        # With differences of 1 and -1 only, the paired test is the sign test.
        change, p_value = statistics.direction([1.0] * outcomes["b"] + [-1.0] * outcomes["a"])
        if change == "same" and (outcomes["inconsistent"] or outcomes["errors"] or not outcomes):
            change = "unclear"
        return Preference(**outcomes, change=change, p_value=p_value)

    async def _outcome(self, suite: str, case: Case, a: Sample, b: Sample) -> str:
        # The engine sees only the outputs, so different tool calls give it nothing to choose by.
        if same_json(a.output, b.output):
            return "tie"
        winners = []
        asked: JsonObject = {"caseId": case.id, "suite": suite, "input": case.input, "expect": case.expect}
        if turns := (case.script or {}).get("turns"):
            asked["turns"] = turns
        for first, second in ((a, b), (b, a)):
            payload = asked | {"first": first.output, "second": second.output} | self.options
            scope = self.gateway.scope(SampleKey(suite, None, case.id, 1), self.engine)
            reply = await scope.call(self.endpoint, payload, is_step=False)
            winner = object_or_empty(reply.value).get("winner")
            if winner not in ("first", "second", "tie"):
                said = f"it answered '{clip(secrets.redact(as_text(reply.value)), 80)}', not a winner"
                self.first_error = self.first_error or reply.error or said
                return "errors"
            winners.append(str(winner))
        return _OUTCOMES.get((winners[0], winners[1]), "inconsistent")
