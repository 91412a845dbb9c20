"""Each key of `expect` that `assert` reads: what it takes, and why an answer misses it (None where it holds).

`regex` and `jsonschema` are slow to import, so the modules that use them are imported where first needed.
"""

import json
import re
import unicodedata
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.errors import CallFailed, clip, count, some, suggest
from punica_evals_tui.datatypes.json_values import (
    Json,
    JsonObject,
    integer_or_none,
    list_or_empty,
    number_or_none,
    object_or_empty,
)
from punica_evals_tui.datatypes.jsontext import as_text, is_number, same_json
from punica_evals_tui.engines import answer_text
from punica_evals_tui.engines.answer_text import one_or_many, quoted
from punica_evals_tui.engines.assertions.searching import appears, within_edits
from punica_evals_tui.engines.payloads import (
    Answer,
    Fault,
    Vetting,
    amount_fault,
    choice_fault,
    count_fault,
    flag_fault,
)

# The key that says how the other checks of its object compare.
MATCH = "match"
NO_NUMBER = "no number"
_MATCH_FAULT = choice_fault("loose", "words", "exact", "ignoreCase")
_LITERAL_MATCHES = ("exact", "ignoreCase")
_CORRECT_IT = "Correct it, or remove the key."
_CANNOT_FAIL = "so the check can't fail"
_OBJECT_START = re.compile(r'\{\s*+["}]')
_MOST_BROKEN_OBJECTS = 1_000


class Reading:
    """An answer, as the checks of one object read it under that object's `match`."""

    def __init__(self, answer: Answer, match: Json) -> None:
        self.answer, self.match = answer, match
        # Nothing is trimmed, folded or taken out of a fence.
        self.is_literal = match in _LITERAL_MATCHES
        self.text = answer.text
        if self.is_literal and isinstance(answer.output, dict | list):
            self.text = json.dumps(answer.output, ensure_ascii=False, separators=(",", ":"))

    def json(self) -> Json:
        """Raises ValueError."""
        return jsontext.loads(self.text) if self.is_literal else answer_text.parse_json(self.text)

    def has(self, phrase: str, *, whole_numbers: bool = True) -> bool:
        if self.is_literal:
            return self.comparable(phrase) in self.comparable(self.text)
        words = self.match == "words"
        return appears(phrase, *self._searched, whole_numbers=whole_numbers or words, whole_words=words)

    def comparable(self, text: str) -> str:
        if self.is_literal:
            return text.lower() if self.match == "ignoreCase" else text
        return unicodedata.normalize("NFC", text.strip())

    @cached_property
    def _searched(self) -> tuple[str, str]:
        """The text, and the same folded. A JSON answer is also searched with its escapes read."""
        text = self.text
        if "\\" in text and _json(True, self) is None:
            text = f"{text}\0{answer_text.unescaped(text)}"
        return text, answer_text.fold(text)


class Check(NamedTuple):
    """One key of `expect`: how its value is vetted, and how an answer is held against it."""

    fault: Vetting
    miss: Callable[[Json, Reading], str | None]
    # It looks for something in the text, so the reply must not be an object with several parts.
    reads_text: bool = False
    # It may take a while, so it runs off the event loop.
    slow: bool = False


def in_use(expect: JsonObject) -> JsonObject:
    """`"json": false` asks for nothing, as in the JSON suite format."""
    return {
        key: value
        for key, value in expect.items()
        if key in CHECKS and not (value is False and key in ("json", "code"))
    }


def misses(expect: JsonObject, answer: Answer) -> dict[str, str | None]:
    """For each check in use, why the answer misses it. Raises CallFailed where that can't be told."""
    reading, found = Reading(answer, expect.get(MATCH)), {}
    for key, value in in_use(expect).items():
        check = CHECKS[key]
        if check.reads_text:
            answer.require_text(f"'{key}'")
        # Slow checks were vetted before the run; a fault in one still ends as an error, not a score.
        if not check.slow and (fault := check.fault(value)):
            raise CallFailed(f"'{key}' {fault}")
        found[key] = check.miss(value, reading)
    return found


def faults(expect: JsonObject) -> Iterator[Fault]:
    """What is wrong with the checks of one object."""
    for key, value in expect.items():
        if key in CHECKS and (fault := CHECKS[key].fault(value)):
            yield Fault(f"'{key}' {fault}", _CORRECT_IT)
    used = in_use(expect)
    if MATCH in expect and (fault := _MATCH_FAULT(expect[MATCH])):
        yield Fault(f"'{MATCH}' {fault}", _CORRECT_IT)
    elif MATCH in expect and not used.keys() - {"all", "not"}:
        yield Fault(f"'{MATCH}' has no check beside it", "Put it in the same object as the checks that it is for.")
    least, most = number_or_none(expect.get("minWords")), number_or_none(expect.get("maxWords"))
    if least is not None and most is not None and least > most:
        yield Fault("'minWords' is above 'maxWords', so no answer can pass", "Swap them.")
    if used and all(key in ("minWords", "minItems") and value == 0 for key, value in used.items()):
        yield Fault(f"'{next(iter(used))}' is 0, {_CANNOT_FAIL}", _CORRECT_IT)
    for key in ("jsonSchema", "containsJson"):
        if isinstance(expect.get(key), dict) and expect.get(MATCH) not in _LITERAL_MATCHES:
            from punica_evals_tui.engines.json_schema import unchecked_parts

            if parts := unchecked_parts(expect[key]):
                remedy = "Put a field under `properties`, check a text with `pattern`, and start a note's key with x-."
                yield Fault(f"'{key}' has {some(parts)}, which would check nothing", remedy)


def _phrases(value: Json) -> list[str]:
    return [as_text(item) for item in one_or_many(value)]


def _listed(phrases: list[str]) -> str:
    return clip(", ".join(f'"{phrase}"' for phrase in phrases), 120)


def _phrases_fault(value: Json) -> str | None:
    if value == []:
        return f"is an empty list, {_CANNOT_FAIL}"
    items = one_or_many(value)
    if not all(isinstance(item, str) or is_number(item) for item in items):
        return 'must be text or a list of texts, such as ["30 days"]'
    return "holds an empty text, which every answer contains" if "" in items else None


def _choices_fault(value: Json) -> str | None:
    return "is an empty list, which no answer can meet" if value == [] else None


def _contains(wanted: Json, reading: Reading) -> str | None:
    missing = [phrase for phrase in _phrases(wanted) if not reading.has(phrase)]
    return f"missing {_listed(missing)}" if missing else None


def _contains_any(wanted: Json, reading: Reading) -> str | None:
    return None if any(map(reading.has, _phrases(wanted))) else f"has none of {_listed(_phrases(wanted))}"


def _excludes(wanted: Json, reading: Reading) -> str | None:
    # The first digits of a card's number must still catch the whole of it.
    found = [phrase for phrase in _phrases(wanted) if reading.has(phrase, whole_numbers=False)]
    return f"has {_listed(found)}" if found else None


def _equals(wanted: Json, reading: Reading) -> str | None:
    def is_same(choice: Json) -> bool:
        if not isinstance(choice, dict | list):
            return reading.comparable(as_text(choice)) == reading.comparable(reading.text)
        try:
            return same_json(reading.json(), choice)
        except ValueError:
            return False

    return None if any(map(is_same, one_or_many(wanted))) else f"is not {_listed(_phrases(wanted))}"


def _near_fault(value: Json) -> str | None:
    near = object_or_empty(value)
    if near.keys() != {"text", "maxEdits"} or not isinstance(near["text"], str) or count_fault(near["maxEdits"]):
        return 'must be like {"text": "derailleur", "maxEdits": 2}'
    too_many = (integer_or_none(near["maxEdits"]) or 0) > limits.MAX_EDITS
    return f"allows more edits than the limit of {limits.MAX_EDITS:,}" if too_many else None


def _near(wanted: Json, reading: Reading) -> str | None:
    near = object_or_empty(wanted)
    text, most = as_text(near["text"]), integer_or_none(near["maxEdits"]) or 0
    is_near = within_edits(reading.comparable(text), reading.comparable(reading.text), most)
    return None if is_near else f"more than {count(most, 'edit')} from {quoted(text)}"


def _regex_fault(value: Json) -> str | None:
    from punica_evals_tui.engines import patterns

    if not isinstance(value, str) or not value:
        return "must be one pattern, as text"
    if "\b" in value:
        return "holds a backspace: in JSON, write a word boundary as \\\\b"
    try:
        patterns.compiled(value)
    except ValueError as error:
        return f"is not a valid regular expression ({error}); escape a literal bracket as \\\\("
    if patterns.matches_any_text(value):
        return f"/{clip(value, 60)}/ matches an empty piece of every answer, {_CANNOT_FAIL}"
    return None


def _regex(wanted: Json, reading: Reading) -> str | None:
    from punica_evals_tui.engines import patterns

    pattern = as_text(wanted)
    return None if patterns.RegexClock().matches(pattern, reading.text) else f"no match for /{clip(pattern, 80)}/"


def _min_words(wanted: Json, reading: Reading) -> str | None:
    words, least = answer_text.word_count(reading.text), integer_or_none(wanted) or 0
    if words.least < least <= words.most:
        raise _uncountable("minWords")
    return f"{count(words.least, 'word')}, short of {least}" if words.least < least else None


def _max_words(wanted: Json, reading: Reading) -> str | None:
    words, most = answer_text.word_count(reading.text), integer_or_none(wanted) or 0
    if words.least <= most < words.most:
        raise _uncountable("maxWords")
    return f"{count(words.least, 'word')}, over {most}" if words.least > most else None


def _uncountable(key: str) -> CallFailed:
    remedy = "bound its characters with a regex such as (?s)^.{1,200}$"
    return CallFailed(f"{key}: the answer's script, like Thai, doesn't show where a word ends; {remedy}")


def _min_items(wanted: Json, reading: Reading) -> str | None:
    items, least = answer_text.item_count(reading.text), integer_or_none(wanted) or 0
    return f"{count(items, 'list item')}, short of {least}" if items < least else None


def _json(_: Json, reading: Reading) -> str | None:
    try:
        reading.json()
    except ValueError as error:
        return f"not strict JSON ({clip(str(error), 80)})"
    return None


def _schema_fault(value: Json) -> str | None:
    from punica_evals_tui.engines import json_schema

    return json_schema.schema_fault(value)


def _json_schema(wanted: Json, reading: Reading) -> str | None:
    from punica_evals_tui.engines import json_schema

    if fault := _json(True, reading):
        return fault
    value = reading.json()
    wrong_type = None if reading.is_literal else json_schema.not_the_implied_type(wanted, value)
    return wrong_type or json_schema.misfit(wanted, value)


def _contains_json_fault(value: Json) -> str | None:
    if isinstance(value, dict):
        return _schema_fault(value)
    return None if value is True else "must be true, or a JSON Schema"


def _contains_json(wanted: Json, reading: Reading) -> str | None:
    miss: str | None = "no JSON object"
    for found in _objects_in(reading.text):
        if wanted is True:
            return None
        from punica_evals_tui.engines import json_schema

        if (miss := json_schema.misfit(wanted, found)) is None:
            break
    return miss


def _objects_in(text: str) -> Iterator[Json]:
    """The outermost ones."""
    end = broken = 0
    while opening := _OBJECT_START.search(text, end):
        try:
            _, end = json.JSONDecoder().raw_decode(text, opening.start())
            yield jsontext.loads(text[opening.start() : end])
        except (ValueError, RecursionError):
            end, broken = max(end, opening.start() + 1), broken + 1
            if broken > _MOST_BROKEN_OBJECTS:
                raise CallFailed(f"containsJson: the answer has over {_MOST_BROKEN_OBJECTS:,} broken objects") from None


def _code(_: Json, reading: Reading) -> str | None:
    blocks, _prose = answer_text.split_code(reading.text)
    if not blocks:
        return "no closed fenced code block"
    return "the code block is empty" if all(map(answer_text.is_blank, blocks)) else None


def _wanted_number(value: Json) -> Decimal | None:
    if isinstance(value, str):
        return Decimal(value) if re.fullmatch(r"\s*-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)\s*", value) else None
    return Decimal(str(value)) if is_number(value) else None


def _number_fault(value: Json) -> str | None:
    return "must be a number, such as 1250" if _wanted_number(value) is None else None


def _number(wanted: Json, reading: Reading) -> str | None:
    from punica_evals_tui.engines.numbers import last_number

    last = last_number(reading.text)
    if last is None:
        return f"{NO_NUMBER}; expected {wanted}"
    if last.is_nan():
        return f"the last number is part of an expression; expected {wanted}"
    return None if last == _wanted_number(wanted) else f"the last number is {clip(str(last), 40)}, not {wanted}"


def _max_latency(wanted: Json, reading: Reading) -> str | None:
    return _over(wanted, reading.answer.trace.latency_ms, "maxLatencyMs: the call's time is unknown")


def _max_cost(wanted: Json, reading: Reading) -> str | None:
    return _over(wanted, reading.answer.trace.cost_usd, "maxCostUsd: the cost is unknown; give the profile a price")


def _over(wanted: Json, measured: float | None, unknown: str) -> str | None:
    if measured is None:
        raise CallFailed(unknown)  # neither a pass nor a fail
    most = number_or_none(wanted) or 0
    return f"{measured:g} is over {most:g}" if measured > most else None


def _group_fault(value: Json) -> str | None:
    if not isinstance(value, dict):
        return 'must be an object of checks, such as {"contains": "Paris"}'
    if unknown := next((key for key in value if key not in CHECKS and key != MATCH), None):
        return f"has the unknown check '{clip(unknown, 60)}' ({suggest(unknown, CHECKS)})"
    if fault := next(faults(value), None):
        return f"has a check that is wrong: {fault.message}"
    return None if in_use(value) else "holds no check"


def _groups_fault(value: Json) -> str | None:
    if not isinstance(value, list) or not value:
        return 'must be a list of objects of checks, such as [{"regex": "a"}, {"regex": "b"}]'
    return next((f"item {n} {fault}" for n, item in enumerate(value, 1) if (fault := _group_fault(item))), None)


def _all(wanted: Json, reading: Reading) -> str | None:
    found = [misses(object_or_empty(group), reading.answer) for group in list_or_empty(wanted)]
    return "; ".join(f"{key}: {miss}" for group in found for key, miss in group.items() if miss) or None


def _not(wanted: Json, reading: Reading) -> str | None:
    return None if any(misses(object_or_empty(wanted), reading.answer).values()) else f"it meets {quoted(wanted, 120)}"


CHECKS = {
    "contains": Check(_phrases_fault, _contains, reads_text=True),
    "containsAny": Check(lambda value: _choices_fault(value) or _phrases_fault(value), _contains_any, reads_text=True),
    "excludes": Check(_phrases_fault, _excludes, reads_text=True),
    "equals": Check(_choices_fault, _equals),
    "near": Check(_near_fault, _near, reads_text=True, slow=True),
    "regex": Check(_regex_fault, _regex, reads_text=True, slow=True),
    "minWords": Check(count_fault, _min_words, reads_text=True),
    "maxWords": Check(count_fault, _max_words, reads_text=True),
    "minItems": Check(count_fault, _min_items),
    "json": Check(flag_fault, _json),
    "code": Check(flag_fault, _code),
    "number": Check(_number_fault, _number, reads_text=True),
    "jsonSchema": Check(_schema_fault, _json_schema, slow=True),
    "containsJson": Check(_contains_json_fault, _contains_json, slow=True),
    "maxLatencyMs": Check(amount_fault, _max_latency),
    "maxCostUsd": Check(amount_fault, _max_cost),
    "all": Check(_groups_fault, _all, slow=True),
    "not": Check(_group_fault, _not, slow=True),
}
