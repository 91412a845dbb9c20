"""A sample, the engines' verdicts on it, and what it cost."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from punica_evals_tui.datatypes.cases import Case, answer_hash, calls_made
from punica_evals_tui.datatypes.json_values import (
    Json,
    JsonObject,
    list_or_empty,
    number_or_none,
    object_or_empty,
    text_or_none,
    without_nulls,
)
from punica_evals_tui.datatypes.messages import Message, opening_messages
from punica_evals_tui.datatypes.model import Record
from punica_evals_tui.datatypes.rules import Rules
from punica_evals_tui.datatypes.runs import SuiteSetup
from punica_evals_tui.datatypes.traces import ModelCall, Trace

# How a sample went. `scored` has scores but no verdict; `missing` is not made, or not scored, yet.
Mark = Literal["pass", "fail", "error", "awaiting", "scored", "missing"]
OK_RATE = "target.okRate"
_KEYS_ABOUT_CALLS = {"toolCalls", "toolMatch", "excludesTools"}


def needs_no_last_word(trace: Trace, question: Json, expect: Json) -> bool:
    """Where a case expects only tool calls, the target may end in silence, unless it did nothing at all."""
    if not (isinstance(expect, dict) and "toolCalls" in expect and expect.keys() <= _KEYS_ABOUT_CALLS):
        return False
    return bool(trace.tool_calls) or _replies_in(trace.messages) > _replies_in(opening_messages(None, question))


def _replies_in(messages: Iterable[Message]) -> int:
    return sum(message.role == "assistant" and bool(message.text.strip()) for message in messages)


class Spend(Record):
    """What some model calls used. A figure is null where no call reported it."""

    calls: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    # Null unless every call had a price; `known_cost_usd` sums those that had one.
    cost_usd: float | None = None
    known_cost_usd: float = 0.0
    # Some of the cost comes from a list of known prices.
    estimated: bool = False


@dataclass(slots=True)
class Meter:
    """Adds up model calls."""

    calls: int = 0
    counted: int = 0
    priced: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    estimated: bool = False
    # In whole trillionths of a dollar, so that the sum doesn't depend on the order of the calls.
    _cost: int = 0

    def add(self, model_calls: Iterable[ModelCall]) -> None:
        for call in model_calls:
            self.calls += 1
            if usage := call.usage:
                self.counted += 1
                self.input_tokens += usage.input_tokens
                self.output_tokens += usage.output_tokens
            if call.cost_usd is not None:
                self.priced += 1
                self.estimated |= call.estimated
                self._cost += round(call.cost_usd * 10**12)

    def total(self) -> Spend:
        cost = self._cost / 10**12
        return Spend(
            calls=self.calls,
            input_tokens=self.input_tokens if self.counted else None,
            output_tokens=self.output_tokens if self.counted else None,
            cost_usd=cost if 0 < self.calls == self.priced else None,
            known_cost_usd=cost,
            estimated=self.estimated,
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

    def to_json(self) -> JsonObject:
        return without_nulls(
            {
                "scores": {**self.scores} if self.scores else None,
                "pass": self.passed,
                "reason": self.reason or None,
                "detail": self.detail,
                "error": self.error,
                "denied": self.denied or None,
                "modelCalls": [call.to_json() for call in self.model_calls] or None,
                "key": self.key,
                "cause": self.cause or None,
            }
        )

    @classmethod
    def from_json(cls, value: Json) -> "Verdict":
        """From what `to_json` stored."""
        data = object_or_empty(value)
        passed = data.get("pass")
        return cls(
            scores={name: number_or_none(score) or 0.0 for name, score in object_or_empty(data.get("scores")).items()},
            passed=passed if isinstance(passed, bool) else None,
            reason=text_or_none(data.get("reason")) or "",
            detail=data.get("detail"),
            error=text_or_none(data.get("error")),
            denied=data.get("denied") is True,
            model_calls=tuple(map(ModelCall.from_json, list_or_empty(data.get("modelCalls")))),
            key=data.get("key"),
            cause=text_or_none(data.get("cause")) or "",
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

    def answers(self, case: Case) -> bool:
        """False for a failed call or an empty answer."""
        trace = self.trace
        return trace.error is None and (not trace.says_nothing or needs_no_last_word(trace, case.input, case.expect))

    @property
    def answer_hash(self) -> int:
        return answer_hash(self.trace.output, calls_made(self.trace.tool_calls))

    @property
    def scores(self) -> dict[str, float]:
        return {name: score for verdict in self.verdicts.values() for name, score in verdict.scores.items()}

    @property
    def reason(self) -> str:
        """Why it failed, or what the engines remarked."""
        said = (verdict.error or verdict.reason for verdict in self.verdicts.values())
        return self.trace.error or self.trace.user_error or "; ".join(filter(None, said))

    def mark(self, setup: SuiteSetup) -> Mark:
        """Whether the sample passed, by its engines. This is the only definition of that."""
        if self.trace.error is not None or self.trace.user_error is not None:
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
        if broken:
            return "error"
        return "missing" if len(self.verdicts) < len(setup.engines) else mark
