"""The hub's side of the engine contract: five fields and the options go in; scores and a verdict come out."""

from dataclasses import dataclass, field

from pydantic import ValidationError

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.engine_answers import MalformedAnswer, read_summary, read_verdict
from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.datatypes.json_values import Json, JsonObject, object_or_empty, text_or_none
from punica_evals_tui.datatypes.results import Table
from punica_evals_tui.datatypes.samples import OK_RATE, Verdict
from punica_evals_tui.datatypes.traces import Trace
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import Endpoint
from punica_evals_tui.gateway.scope import CallScope, Reply


@dataclass
class Engine:
    """One entry of a suite's `engines`, ready to call."""

    id: str
    # What its metrics and verdicts are called: its id, or what `as` gives.
    name: str
    options: JsonObject
    endpoint: Endpoint
    summary: Endpoint | None = None
    # The metrics that each of the suite's engines has reported so far, with the engine's name.
    owners: dict[str, str] = field(default_factory=dict)
    # What its check said: the keys of `expect` that it reads, and its model calls for one sample of each case.
    keys: list[str] | None = None
    model_calls: int = 0

    def metric_name(self, reported: str) -> str:
        if self.name == self.id:
            return reported
        return self.name if reported == self.id else f"{self.name}.{reported.removeprefix(self.id + '.')}"

    async def score(self, scope: CallScope, fields: JsonObject) -> Verdict:
        """`fields` are those of `five_fields`. Whatever goes wrong is an engine error; only Unfinished is raised."""
        try:
            verdict = self.read_verdict(await scope.call(self.endpoint, fields | self.options, is_step=False))
        except BadInput as error:
            verdict = Verdict(error=str(error))
        verdict.model_calls = tuple(scope.model_calls)
        return verdict

    def read_verdict(self, reply: Reply) -> Verdict:
        if reply.error is not None:
            return Verdict(error=reply.error, denied=reply.denied)
        try:
            verdict = read_verdict(secrets.redact_answer(reply.value))
            verdict.scores = self._claimed(verdict.scores)
        except MalformedAnswer as error:
            return Verdict(error=str(error))
        if self.summary is None:
            verdict.key = None  # only a summary reads it
        return verdict

    def read_summary(self, answer: Json) -> tuple[dict[str, float], list[Table]]:
        """Raises MalformedAnswer."""
        scores, tables = read_summary(secrets.redact_answer(answer))
        try:
            read = [Table.model_validate(object_or_empty(table) | {"engine": self.name}) for table in tables]
        except ValidationError:
            raise MalformedAnswer("its 'tables' is not a list of {title, columns, rows}") from None
        return self._claimed(scores), read

    def _claimed(self, reported: dict[str, float]) -> dict[str, float]:
        """The scores under this entry's name. No two engines may report one metric."""
        scores = {self.metric_name(name): score for name, score in reported.items()}
        for metric in scores:
            owner = "the hub" if metric == OK_RATE else self.owners.get(metric, self.name)
            if owner != self.name:
                raise MalformedAnswer(f"{metric} is reported by both {owner} and {self.name}")
        self.owners.update(dict.fromkeys(scores, self.name))
        return scores


def five_fields(suite: str, target: JsonObject, case: Case, trace: Trace) -> JsonObject:
    """What every engine is told about one sample. `target` holds the target's settings."""
    is_model = target["kind"] == "instructionClass"
    if is_model:  # an answer that was stored, or made up, may lack its messages
        trace = trace.with_conversation(text_or_none(target.get("systemPrompt")), case.input)
    call = {"input": case.input, **trace.call_json()}
    if not is_model:
        call.setdefault("response", trace.output)
        if isinstance(trace.output, dict | list) and not target.get("output"):
            call["outputIsReply"] = True
    return {
        "output": trace.output,
        "expect": case.expect,
        "caseId": case.id,
        "suite": suite,
        "target": {"kind": target["kind"], "id": target["id"], "call": call},
    }


def struck(trace: Trace) -> Trace:
    """The trace as it may be stored and shown: itself, unless it holds a secret."""
    if not secrets.any_known():
        return trace
    whole: JsonObject = {"output": trace.output, "error": trace.error, "call": trace.call_json(timings=True)}
    if (shown := object_or_empty(secrets.redact_answer(whole))) == whole:
        return trace
    clean = Trace.from_call_json(shown["output"], text_or_none(shown["error"]), object_or_empty(shown["call"]))
    # A secret that stands only in the prompt changes nothing that an engine scores.
    clean.struck = trace.struck or _answer_parts(clean) != _answer_parts(trace)
    return clean


def _answer_parts(trace: Trace) -> list[object]:
    said = [message.content for message in trace.messages if message.role == "assistant"]
    return [trace.output, trace.response, trace.thinking, trace.tool_calls, said]
