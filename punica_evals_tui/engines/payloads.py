"""The public payloads of `score` and `check`, read once into types, and what every `check` looks for in them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from punica_evals_tui.datatypes.engine_answers import Finding
from punica_evals_tui.datatypes.errors import CallFailed, clip, nearest, some, suggest
from punica_evals_tui.datatypes.json_values import (
    Json,
    JsonObject,
    list_or_empty,
    number_or_none,
    object_or_empty,
    text_or_none,
)
from punica_evals_tui.datatypes.rules import DeclaredMetric
from punica_evals_tui.datatypes.samples import needs_no_last_word
from punica_evals_tui.datatypes.traces import CUT_SHORT, Trace
from punica_evals_tui.engines.answer_text import is_blank, text_of_output

MOST_PROBLEMS = 20
# The hub's part of a check's payload, and an answer's five fields, which an option may replace.
_NOT_OPTIONS = frozenset({"suite", "engines", "cases", "otherCases", "output", "expect", "caseId", "target"})
_OUR_ENGINES = frozenset({"assert", "judge", "manifest", "tools", "fields", "label", "similarity", "retrieval"})
# Comparing a key with ours is slow, and a dataset may give each case keys of its own.
_MOST_KEYS_COMPARED = 1_000

# Says what is wrong with a value, such as "must be text", or None where nothing is.
Vetting = Callable[[Json], str | None]


class Fault(NamedTuple):
    """Something wrong with a case's expectation."""

    message: str
    remedy: str = ""


class Failure(NamedTuple):
    """Something wrong with an answer."""

    reason: str
    # A few words that are the same for the same kind of failure.
    cause: str


EMPTY = Failure("the answer is empty", "empty answer")


class Options:
    """An engine's options, which stand flat in each payload. A null counts as unset."""

    def __init__(self, payload: JsonObject) -> None:
        self._payload = payload

    def value(self, name: str) -> Json:
        return self._payload.get(name)

    def text(self, name: str) -> str | None:
        return text_or_none(self._payload.get(name))

    def number(self, name: str) -> float | None:
        return number_or_none(self._payload.get(name))

    def problems(self, engine: str, options: Mapping[str, Vetting]) -> list[Finding]:
        """Options that the engine doesn't have, or whose value is wrong."""
        known = {**options, "ignoreKeys": texts_fault}
        found = []
        for name, value in self._payload.items():
            if name in known:
                if value is not None and (fault := known[name](value)):
                    message = f"{engine}'s option '{name}' {fault}"
                    found.append(Finding(message=message, remedy="Correct it, or remove it."))
            elif name not in _NOT_OPTIONS:
                found.append(Finding(message=f"{engine} has no option '{clip(name, 60)}'", remedy=suggest(name, known)))
        return found


class Answer:
    """The payload of `score`: one answer, with what its case expects."""

    def __init__(self, payload: Json) -> None:
        fields = object_or_empty(payload)
        target = object_or_empty(fields.get("target"))
        call = object_or_empty(target.get("call"))
        self.options = Options(fields)
        self.has_expect = isinstance(fields.get("expect"), dict)
        self.expect = object_or_empty(fields.get("expect"))
        self.input = call.get("input", "")
        self.output = fields.get("output")
        self.from_a_model = target.get("kind") == "instructionClass"
        # Text without the model's thinking; anything else as its JSON.
        self.text = text_of_output(self.output)
        self._call = call

    @cached_property
    def trace(self) -> Trace:
        """Read only for the checks that look past the text, since a conversation may be long."""
        return Trace.from_call_json(self.output, None, self._call)

    @property
    def is_empty(self) -> bool:
        """Calls stand in for words only where the sample ended at one, or the case expects nothing else."""
        is_silent = self._call.get("hadSilentTurn") or (is_blank(self.text) and not self.trace.ended_at_tool)
        return bool(is_silent) and not needs_no_last_word(self.trace, self.input, self.expect)

    @property
    def cut_short(self) -> Failure | None:
        why = CUT_SHORT.get(text_or_none(self._call.get("finishReason")) or "")
        return Failure(f"the answer was {why}", why) if why else None

    def require_text(self, check: str) -> None:
        """Raises CallFailed for a reply with several parts, as the text might be found in the wrong one."""
        output = self.output
        parts = next((item for item in output if isinstance(item, dict)), None) if isinstance(output, list) else output
        if self._call.get("outputIsReply") is True and isinstance(parts, dict):
            shape = "a list of objects" if isinstance(output, list) else "an object"
            raise CallFailed(
                f"{check} reads text, and the reply is {shape} with {clip(some(parts, 10), 200) or 'no field'}; "
                'set the target\'s `output` to the field that holds the answer, or to "." for all of it'
            )


class Expectation(NamedTuple):
    """One case, as `check` is told of it."""

    # None for the option `expect`, which belongs to no case.
    case_id: str | None
    expect: Json
    # The names of the tools that the target is offered, where the hub knows them.
    tools: list[str] | None = None
    has_attachments: bool = False

    @property
    def keys(self) -> JsonObject:
        return object_or_empty(self.expect)


class SuiteToCheck:
    """The payload of `check`."""

    def __init__(self, payload: Json) -> None:
        fields = object_or_empty(payload)
        self.options = Options(fields)
        self.engines = [str(name) for name in list_or_empty(fields.get("engines"))]
        self.cases = _expectations(fields, "cases")
        # Those that this run leaves out.
        self.other_cases = _expectations(fields, "otherCases")
        # What there is to vet. An option named `expect` replaces every case's own.
        self.written = [Expectation(None, fields["expect"])] if "expect" in fields else self.cases

    @property
    def has_only_our_engines(self) -> bool:
        """Someone else's engine may read any part of `expect`."""
        return _OUR_ENGINES.issuperset(self.engines)

    def values_of(self, key: str) -> list[Json]:
        """In all of the suite's cases, also those that this run leaves out."""
        return [value for case in self.written + self.other_cases if (value := case.keys.get(key)) is not None]

    def ignores(self, key: str) -> bool:
        return key in list_or_empty(self.options.value("ignoreKeys"))

    def case_problems(self, faults: Callable[[JsonObject], Iterable[Fault]]) -> list[Finding]:
        """The first few. `faults` finds what is wrong with one case's `expect`."""
        found = (
            Finding(message=fault.message, remedy=fault.remedy, case_id=case.case_id)
            for case in self.written
            if isinstance(case.expect, dict)
            for fault in faults(case.expect)
        )
        return list(islice(found, MOST_PROBLEMS))

    def misspelt_keys(
        self, keys: Collection[str], other_names: Mapping[str, str] | None = None, noun: str = "key"
    ) -> list[Finding]:
        """Keys of `expect` that are nearly one of `keys`. `other_names` maps what other tools call a key to ours."""
        meanings = {_bare(name): key for name, key in (other_names or {}).items()} | {_bare(key): key for key in keys}
        found = []
        for key, case_id in islice(self._other_keys(keys), _MOST_KEYS_COMPARED):
            near = nearest(_bare(key), meanings, 0.8)
            # Someone else's engine may well use another tool's name for a key.
            if near and (self.has_only_our_engines or nearest(key, keys, 0.8)):
                remedy = f"Did you mean '{meanings[near]}'? If it is another engine's, list it under ignoreKeys."
                message = f"unknown {noun} '{clip(key, 60)}'"
                found.append(Finding(message=message, remedy=remedy, case_id=case_id, key=key))
        return found[:MOST_PROBLEMS]

    def _other_keys(self, keys: Collection[str]) -> Iterator[tuple[str, str | None]]:
        """Each with the first case that has it."""
        seen = set(keys)
        for case in self.written:
            for key in case.keys:
                if key not in seen and not self.ignores(key):
                    seen.add(key)
                    yield key, case.case_id


def _expectations(payload: JsonObject, key: str) -> list[Expectation]:
    return [
        Expectation(
            str(case.get("caseId")),
            payload.get("expect", case.get("expect")),
            [str(name) for name in list_or_empty(case["tools"])] if "tools" in case else None,
            bool(case.get("attachments")),
        )
        for case in map(object_or_empty, list_or_empty(payload.get(key)))
    ]


def _bare(name: str) -> str:
    return name.replace("_", "").replace("-", "").casefold()


def refuse_first(faults: Iterable[Fault]) -> None:
    """For `score`: a fault that `check` would report is an engine error."""
    for fault in faults:
        raise CallFailed(fault.message)


def unit_metrics(*names: str) -> list[DeclaredMetric]:
    """For scores from 0 to 1, where higher is better."""
    return [DeclaredMetric(name=name, unit=True) for name in names]


def text_fault(value: Json) -> str | None:
    return None if isinstance(value, str) and value.strip() else "must be text"


def texts_fault(value: Json) -> str | None:
    fits = isinstance(value, list) and not any(map(text_fault, value))
    return None if fits else 'must be a list of texts, such as ["a", "b"]'


def flag_fault(value: Json) -> str | None:
    return None if isinstance(value, bool) else "must be true or false, without quotes"


def amount_fault(value: Json) -> str | None:
    number = number_or_none(value)
    return None if number is not None and number >= 0 else "must be a number, 0 or more, without quotes"


def count_fault(value: Json) -> str | None:
    number = number_or_none(value)
    return (
        None if number is not None and number >= 0 and number == int(number) else "must be a whole number, such as 80"
    )


def positive_fault(value: Json) -> str | None:
    return None if value and not count_fault(value) else "must be a whole number, 1 or more"


def choice_fault(*choices: str) -> Vetting:
    return lambda value: None if value in choices else f"must be one of {', '.join(choices)}"
