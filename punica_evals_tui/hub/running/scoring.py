"""The engine contract: five fields and the options go in; scores and a verdict come out."""

from dataclasses import dataclass, field

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import clip
from punica_evals_tui.datatypes.jsontext import Json, as_text, is_number
from punica_evals_tui.datatypes.samples import OK_RATE, Verdict, opening_messages
from punica_evals_tui.datatypes.traces import Trace
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import Endpoint
from punica_evals_tui.gateway.scope import Reply


@dataclass
class Engine:
    """One entry of a suite's `engines`, ready to call."""

    id: str
    # What its metrics and verdicts are called: its id, or what `as` gives.
    name: str
    options: dict[str, Json]
    endpoint: Endpoint
    summary: Endpoint | None = None
    # The metrics that each of the suite's engines has reported so far, with the engine's name.
    owners: dict[str, str] = field(default_factory=dict)

    def metric_name(self, reported: str) -> str:
        if self.name == self.id:
            return reported
        return self.name if reported == self.id else f"{self.name}.{reported.removeprefix(self.id + '.')}"

    def read_verdict(self, reply: Reply) -> Verdict:
        if reply.error is not None:
            return Verdict(error=reply.error, denied=reply.denied)
        if (answer := secrets.redact_answer(reply.value)) is None:
            return Verdict()
        if fault := self.fault_in(answer):
            return Verdict(error=fault)
        said = answer.get("pass"), answer.get("reason") or "", answer.get("detail")
        return Verdict(self.scores_in(answer), *said, key=answer.get("key"), cause=answer.get("cause") or "")

    def scores_in(self, answer: dict[str, Json]) -> dict[str, float]:
        scores = {self.metric_name(name): float(score) for name, score in (answer.get("scores") or {}).items()}
        self.owners.update(dict.fromkeys(scores, self.name))
        return scores

    def fault_in(self, answer: Json) -> str | None:
        if not isinstance(answer, dict):
            return f"it answered '{clip(as_text(answer), 80)}', not {{scores, pass, reason}} in strict JSON"
        for key, kind, name in _FIELDS:
            if answer.get(key) is not None and not isinstance(answer[key], kind):
                return f"its '{key}' is not {name}"
        if self.summary is None:
            answer.pop("key", None)  # only a summary reads it, and an older engine may use the name for its own ends
        elif jsontext.exceeds_bytes(answer.get("key"), limits.SUMMARY_KEY_CHARACTERS):
            return f"its 'key' is longer than the limit of {limits.SUMMARY_KEY_CHARACTERS:,} characters"
        for reported, score in (answer.get("scores") or {}).items():
            metric = self.metric_name(reported)
            if not is_number(score) or abs(score) > limits.SCORE_MAGNITUDE:
                return f"its score for {metric} is not a finite number: {clip(as_text(score), 40)}"
            if (owner := "the hub" if metric == OK_RATE else self.owners.get(metric, self.name)) != self.name:
                return f"{metric} is reported by both {owner} and {self.name}"
        return None


_FIELDS = (("scores", dict, "a mapping"), ("pass", bool, "true or false"), ("reason", str, "text"))


def five_fields(suite: str, target: dict[str, Json], case: Case, trace: Trace) -> dict[str, Json]:
    """What every engine is told about one sample."""
    kind, call = target["kind"], {"input": case.input, **trace.call_json()}
    if kind != "instructionClass":
        call.setdefault("response", trace.output)
        if not target.get("messages"):
            call.pop("toolCalls", None)  # we know its turns, but not which tools it called
    elif not trace.messages:
        answer = {"role": "assistant", "content": trace.output}
        call["messages"] = [*opening_messages(target.get("systemPrompt"), case.input), answer]
        call.setdefault("toolCalls", [])
    return {
        "output": trace.output,
        "expect": case.expect,
        "caseId": case.id,
        "suite": suite,
        "target": {"kind": kind, "id": target["id"], "call": call},
    }


def struck(trace: Trace) -> Trace:
    """The trace as it may be stored and shown: itself, unless it holds a secret."""
    if not secrets.any_known():
        return trace
    whole = [trace.output, trace.error, trace.call_json(timings=True)]
    if (shown := secrets.redact_answer(whole)) == whole:
        return trace
    clean = Trace.from_call_json(*shown)
    # A secret that stands only in the prompt changes nothing that an engine scores.
    clean.struck = trace.struck or _answer_parts(clean) != _answer_parts(trace)
    return clean


def _answer_parts(trace: Trace) -> list[Json]:
    said = [message.content for message in trace.messages if message.role == "assistant"]
    return [trace.output, trace.response, trace.thinking, trace.tool_calls, said]
