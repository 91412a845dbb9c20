"""A sample, the engines' verdicts on it, and what it cost."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from punica_evals_tui.datatypes.cases import answer_hash, calls_made
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.datatypes.model import Record
from punica_evals_tui.datatypes.rules import Rules
from punica_evals_tui.datatypes.runs import SuiteSetup
from punica_evals_tui.datatypes.traces import Message, ModelCall, Trace, is_message_list

# How a sample went. `scored` has scores but no verdict; `missing` is not made, or not scored, yet.
Mark = Literal["pass", "fail", "error", "awaiting", "scored", "missing"]
OK_RATE = "target.okRate"


def is_empty(output: Json) -> bool:
    return output is None or (isinstance(output, str) and not output.strip())


class Spend(Record):
    """What some model calls used. A figure is null where no call reported it."""

    calls: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    # Null unless every call had a price; `known_cost_usd` sums those that had one.
    cost_usd: float | None = None
    known_cost_usd: float = 0.0


@dataclass(slots=True)
class Meter:
    """Adds up model calls."""

    calls: int = 0
    counted: int = 0
    priced: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    # In whole trillionths of a dollar, so that the sum doesn't depend on the order of the calls.
    _cost: int = 0

    def add(self, model_calls: Iterable[ModelCall]) -> None:
        for usage, cost in model_calls:
            self.calls += 1
            if usage:
                self.counted += 1
                self.input_tokens += usage.input_tokens
                self.output_tokens += usage.output_tokens
            if cost is not None:
                self.priced += 1
                self._cost += round(cost * 10**12)

    def total(self) -> Spend:
        cost = self._cost / 10**12
        return Spend(
            calls=self.calls,
            input_tokens=self.input_tokens if self.counted else None,
            output_tokens=self.output_tokens if self.counted else None,
            cost_usd=cost if 0 < self.calls == self.priced else None,
            known_cost_usd=cost,
        )


@dataclass(slots=True)
class Verdict:
    """What one engine said about one answer."""

    scores: dict[str, float] = field(default_factory=dict)
    passed: bool | None = None
    reason: str = ""
    detail: Json = None
    error: str | None = None
    denied: bool = False
    model_calls: tuple[ModelCall, ...] = ()
    # What the engine's summary counts this sample under.
    key: Json = None
    # A few words that are the same for the same kind of failure.
    cause: str = ""

    @property
    def declined(self) -> bool:
        return self.error is None and self.passed is None and not self.scores

    def outcome(self, rules: Rules) -> bool | None:
        """The engine's own verdict, else whether its scores are within their thresholds."""
        if self.passed is not None:
            return self.passed
        bounds = [(rules.threshold_of(name), score) for name, score in self.scores.items()]
        within = [bound.admits(score) for bound, score in bounds if bound and bound.bounded]
        return all(within) if within else None

    def to_json(self) -> dict[str, Json]:
        fields = {
            "scores": self.scores or None,
            "pass": self.passed,
            "reason": self.reason or None,
            "detail": self.detail,
            "error": self.error,
            "denied": self.denied or None,
            "modelCalls": [call.to_json() for call in self.model_calls] or None,
            "key": self.key,
            "cause": self.cause or None,
        }
        return {key: value for key, value in fields.items() if value is not None}

    @classmethod
    def from_json(cls, data: dict[str, Json]) -> "Verdict":
        get = data.get
        return cls(
            get("scores", {}),
            get("pass"),
            get("reason", ""),
            get("detail"),
            get("error"),
            get("denied", False),
            tuple(map(ModelCall.from_json, get("modelCalls", ()))),
            get("key"),
            get("cause", ""),
        )


@dataclass(slots=True)
class Sample:
    """One try of a target at one case, and what the engines said about it."""

    case_id: str
    number: int
    trace: Trace
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    variant: str | None = None

    @property
    def output(self) -> Json:
        return self.trace.output

    @property
    def error(self) -> str | None:
        return self.trace.error

    @property
    def has_output(self) -> bool:
        return self.trace.error is None and (bool(self.trace.tool_calls) or not is_empty(self.trace.output))

    @property
    def answer_hash(self) -> int:
        trace = self.trace
        return answer_hash(trace.output, calls_made(trace.tool_calls) if trace.tool_calls else ())

    @property
    def scores(self) -> dict[str, float]:
        return {name: score for verdict in self.verdicts.values() for name, score in verdict.scores.items()}

    @property
    def reason(self) -> str:
        """Why it failed, or what the engines remarked."""
        said = (verdict.error or verdict.reason for verdict in self.verdicts.values())
        return self.trace.error or "; ".join(filter(None, said))

    def mark(self, setup: SuiteSetup) -> Mark:
        """Whether the sample passed, by its engines. This is the only definition of that."""
        if self.trace.error is not None:
            return "error"
        mark: Mark = "awaiting"
        broken = False
        for verdict in self.verdicts.values():
            outcome = verdict.outcome(setup.rules)
            if outcome is False:
                return "fail"
            broken |= verdict.error is not None
            if outcome:
                mark = "pass"
            elif verdict.scores and mark == "awaiting":
                mark = "scored"
        return "error" if broken else "missing" if len(self.verdicts) < len(setup.engines) else mark


def opening_messages(system_prompt: str | None, question: Json) -> list[Json]:
    """The system prompt goes first, unless the question is a conversation with its own."""
    turns = question if is_message_list(question) else [{"role": "user", "content": question}]
    if not system_prompt or any(turn["role"] in ("system", "developer") for turn in turns):
        return list(turns)
    return [{"role": "system", "content": system_prompt}, *turns]


def conversation(trace: Trace, target: dict[str, Json], question: Json) -> tuple[Message, ...]:
    """A sample's messages, also where the trace leaves them out as following from the target and the input."""
    if trace.messages or target.get("kind") != "instructionClass" or trace.error is not None:
        return trace.messages
    seconds = None if trace.latency_ms is None else trace.latency_ms / 1000
    answer = Message("assistant", trace.output, seconds=seconds, cost_usd=trace.cost_usd)
    return *map(Message.from_json, opening_messages(target.get("systemPrompt"), question)), answer
