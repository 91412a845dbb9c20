"""What an engine answers: to `score`, to `check` and to `summary`. Any other shape is refused by name."""

from typing import Annotated

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import clip, some
from punica_evals_tui.datatypes.json_values import (
    Json,
    JsonObject,
    list_or_empty,
    number_or_none,
    object_or_empty,
    text_or_none,
)
from punica_evals_tui.datatypes.jsontext import as_text, exceeds_bytes
from punica_evals_tui.datatypes.model import Record
from punica_evals_tui.datatypes.rules import DeclaredMetric
from punica_evals_tui.datatypes.samples import Verdict

_VERDICT_KEYS = ("scores", "pass", "reason", "cause", "detail", "key")
_SUMMARY_KEYS = ("scores", "tables")
_TYPES = {
    "scores": (dict, "a mapping"),
    "pass": (bool, "true or false"),
    "reason": (str, "text"),
    "cause": (str, "text"),
    "tables": (list, "a list"),
}


class MalformedAnswer(ValueError):
    """Its text says what is wrong with an engine's answer, such as "its 'pass' is not true or false"."""


def read_verdict(answer: Json) -> Verdict:
    """From the answer of `score`. Null declines. Raises MalformedAnswer."""
    fields = _fields(answer, _VERDICT_KEYS)
    key, passed = fields.get("key"), fields.get("pass")
    if key is not None and exceeds_bytes(key, limits.SUMMARY_KEY_CHARACTERS):
        raise MalformedAnswer(f"its 'key' is longer than the limit of {limits.SUMMARY_KEY_CHARACTERS:,} characters")
    return Verdict(
        scores=_scores(fields),
        passed=passed if isinstance(passed, bool) else None,
        reason=text_or_none(fields.get("reason")) or "",
        detail=fields.get("detail"),
        key=key,
        cause=clip(text_or_none(fields.get("cause")) or "", limits.CAUSE_CHARACTERS),
    )


def verdict_answer(verdict: Verdict) -> JsonObject:
    """What our own engines answer to `score`."""
    return verdict.to_json() | {"reason": verdict.reason}


def read_summary(answer: Json) -> tuple[dict[str, float], list[Json]]:
    """Its scores and its tables. Raises MalformedAnswer."""
    fields = _fields(answer, _SUMMARY_KEYS)
    return _scores(fields), list_or_empty(fields.get("tables"))


def _fields(answer: Json, known: tuple[str, ...]) -> JsonObject:
    if answer is None:
        return {}
    if not isinstance(answer, dict):
        raise MalformedAnswer(f"it answered '{clip(as_text(answer), 80)}', not an object with {', '.join(known)}")
    if unknown := [f"'{clip(key, 40)}'" for key in answer if key not in known]:
        raise MalformedAnswer(f"its answer has {some(unknown)}, but the keys of an answer are {', '.join(known)}")
    for key, value in answer.items():
        if value is not None and key in _TYPES and not isinstance(value, _TYPES[key][0]):
            raise MalformedAnswer(f"its '{key}' is not {_TYPES[key][1]}")
    return answer


def _scores(fields: JsonObject) -> dict[str, float]:
    scores = {}
    for metric, value in object_or_empty(fields.get("scores")).items():
        score = number_or_none(value)
        if score is None or abs(score) > limits.SCORE_MAGNITUDE:
            raise MalformedAnswer(f"its score for {metric} is not a finite number: {clip(as_text(value), 40)}")
        scores[metric] = float(score)
    return scores


class Finding(Record):
    """A problem or a warning from an engine's `check`."""

    message: str
    remedy: str | None = None
    case_id: str | int | None = None
    # The unknown key of `expect` that it is about. The hub drops the finding where another engine reads that key.
    key: str | None = None


def _text_as_finding(value: object) -> object:
    return {"message": value} if isinstance(value, str) else value


def _text_as_metric(value: object) -> object:
    return {"name": value} if isinstance(value, str) else value


class CheckAnswer(Record):
    """What an engine says of a suite before any call."""

    model_config = ConfigDict(extra="forbid")

    problems: list[Annotated[Finding, BeforeValidator(_text_as_finding)]] = Field(default_factory=list)
    warnings: list[Annotated[Finding, BeforeValidator(_text_as_finding)]] = Field(default_factory=list)
    # False, with a reason, is one problem.
    passed: bool = Field(default=True, alias="pass")
    reason: str = ""
    # The keys of `expect` that it reads, and the metrics that it reports. None where it doesn't say.
    keys: list[str] | None = None
    metrics: list[Annotated[DeclaredMetric, BeforeValidator(_text_as_metric)]] | None = None
    # Values for the options that the suite leaves unset.
    options: JsonObject = Field(default_factory=dict)
    # For one sample of each case.
    model_calls: int = 0
    model: str | None = None
    # The ids of the cases whose attachments it sends to that model.
    sends_files_of: list[str] = Field(default_factory=list)

    @classmethod
    def read(cls, answer: Json) -> "CheckAnswer":
        """A null counts as unset. Raises MalformedAnswer."""
        if not isinstance(answer, dict | None):
            raise MalformedAnswer("its answer is not an object")
        try:
            return cls.model_validate({key: value for key, value in (answer or {}).items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            fault = "is no key of a check's answer" if first["type"] == "extra_forbidden" else "has another shape"
            raise MalformedAnswer(f"its '{clip(str(first['loc'][0]), 40)}' {fault}") from None

    def answer(self) -> JsonObject:
        """What our own engines answer to `check`."""
        always: JsonObject = {"problems": [], "warnings": []}
        return always | self.model_dump(by_alias=True, exclude_defaults=True)
