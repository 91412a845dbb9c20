"""Each key of `expect`: what it takes, and why an answer misses it (None where it holds)."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

from punica_evals_tui.datatypes.errors import CallFailed, clip, count
from punica_evals_tui.datatypes.jsontext import Json, as_text, is_number, same_json
from punica_evals_tui.engines import answer_text
from punica_evals_tui.engines.answer_text import fold, fold_case
from punica_evals_tui.engines.declaring import amount_fault, flag_fault


@dataclass(frozen=True)
class Check:
    """One key of `expect`: how its value is vetted, and how an answer is held against it."""

    # What is wrong with the expected value, if anything.
    fault: Callable[[Json], str | None]
    # Takes the expected value, the answer and `target.call`.
    miss: Callable[[Json, str, dict[str, Json]], str | None]
    # May take a while, so it runs off the event loop.
    slow: bool = False


def _strings(value: Json) -> list[str]:
    return [as_text(item) for item in (value if isinstance(value, list) else [value])]


def _quoted(strings: list[str]) -> str:
    return clip(", ".join(f'"{text}"' for text in strings), 120)


def _strings_fault(value: Json) -> str | None:
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) or is_number(item) for item in items):
        return 'must be text or a list of texts, such as ["30 days"]'
    return "holds an empty text, which every answer contains" if "" in items else None


def _choices_fault(value: Json) -> str | None:
    return "is an empty list, which no answer can meet" if value == [] else _strings_fault(value)


def _count_fault(value: Json) -> str | None:
    return None if is_number(value) and value >= 0 and value == int(value) else "must be a whole number, such as 80"


def _wanted_number(value: Json) -> Decimal | None:
    if isinstance(value, str):
        plain = value.strip().lstrip("-").replace(".", "", 1)
        return Decimal(value) if plain.isascii() and plain.isdigit() and "--" not in value else None
    return Decimal(str(value)) if is_number(value) else None


def _number_fault(value: Json) -> str | None:
    return "must be a number, such as 1250" if _wanted_number(value) is None else None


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
    return None


def _schema_fault(value: Json) -> str | None:
    from punica_evals_tui.engines import json_schema

    return json_schema.schema_fault(value)


def _found(wanted: Json, text: str, *, present: bool) -> list[str]:
    if "\\" in text and _json(True, text, {}) is None:
        text = f"{text}\0{answer_text.unescaped(text)}"
    folded = fold(text)
    return [item for item in _strings(wanted) if _appears(item, text, folded) == present]


def _appears(item: str, text: str, folded: str) -> bool:
    sought = fold(item)
    if sought in folded:
        # Whoever looks for a bare "—" means that very mark, and not any dash.
        return item.isalnum() or answer_text.has_word(item) or fold_case(item) in fold_case(text)
    # A phrase is still there where a line break or two spaces stand between its words.
    return " " in sought.strip() and sought in " ".join(folded.split())


def _contains(wanted: Json, text: str, _: Json) -> str | None:
    return f"missing {_quoted(missing)}" if (missing := _found(wanted, text, present=False)) else None


def _contains_any(wanted: Json, text: str, _: Json) -> str | None:
    return None if _found(wanted, text, present=True) else f"has none of {_quoted(_strings(wanted))}"


def _excludes(wanted: Json, text: str, _: Json) -> str | None:
    return f"has {_quoted(found)}" if (found := _found(wanted, text, present=True)) else None


def _equals(wanted: Json, text: str, _: Json) -> str | None:
    def same(item: Json) -> bool:
        if isinstance(item, dict | list):
            try:
                return same_json(answer_text.parse_json(text), item)
            except ValueError:
                return False
        return unicodedata.normalize("NFC", as_text(item).strip()) == unicodedata.normalize("NFC", text.strip())

    return (
        None
        if any(map(same, wanted if isinstance(wanted, list) else [wanted]))
        else f"is not {_quoted(_strings(wanted))}"
    )


def _regex(wanted: Json, text: str, _: Json) -> str | None:
    from punica_evals_tui.engines import patterns

    return None if patterns.RegexClock().matches(wanted, text) else f"no match for /{clip(wanted, 80)}/"


def _min_words(wanted: Json, text: str, _: Json) -> str | None:
    words = answer_text.word_count(text)
    return f"{count(words, 'word')}, short of {wanted}" if words < wanted else None


def _max_words(wanted: Json, text: str, _: Json) -> str | None:
    words = answer_text.word_count(text)
    return f"{count(words, 'word')}, over {wanted}" if words > wanted else None


def _min_items(wanted: Json, text: str, _: Json) -> str | None:
    items = answer_text.item_count(text)
    return f"{count(items, 'list item')}, short of {wanted}" if items < wanted else None


def _json(_: Json, text: str, __: Json) -> str | None:
    try:
        answer_text.parse_json(text)
    except ValueError as error:
        return f"not strict JSON ({clip(str(error), 80)})"
    return None


def _json_schema(wanted: Json, text: str, call: Json) -> str | None:
    from punica_evals_tui.engines import json_schema

    return _json(True, text, call) or json_schema.misfit(wanted, answer_text.parse_json(text))


def _code(_: Json, text: str, __: Json) -> str | None:
    if not (blocks := answer_text.split_code(text)[0]):
        return "no closed fenced code block"
    return "the code block is empty" if all(map(answer_text.is_blank, blocks)) else None


def _number(wanted: Json, text: str, _: Json) -> str | None:
    from punica_evals_tui.engines.numbers import last_number

    last = last_number(text)
    if last is None:
        return f"no number; expected {wanted}"
    return None if last == _wanted_number(wanted) else f"the last number is {clip(str(last), 40)}, not {wanted}"


def _within(field: str, unknown: str) -> Callable[[Json, str, dict[str, Json]], str | None]:
    def miss(wanted: Json, _: str, call: dict[str, Json]) -> str | None:
        if not is_number(measured := call.get(field)):
            raise CallFailed(unknown)  # neither a pass nor a fail
        return f"{measured:g} is over {wanted:g}" if measured > wanted else None

    return miss


CHECKS = {
    "contains": Check(_strings_fault, _contains),
    "containsAny": Check(_choices_fault, _contains_any),
    "excludes": Check(_strings_fault, _excludes),
    "equals": Check(lambda value: _choices_fault(value) if value == [] else None, _equals),
    "regex": Check(_regex_fault, _regex, slow=True),
    "minWords": Check(_count_fault, _min_words),
    "maxWords": Check(_count_fault, _max_words),
    "minItems": Check(_count_fault, _min_items),
    "json": Check(flag_fault, _json),
    "code": Check(flag_fault, _code),
    "number": Check(_number_fault, _number),
    "jsonSchema": Check(_schema_fault, _json_schema, slow=True),
    "maxLatencyMs": Check(amount_fault, _within("latencyMs", "maxLatencyMs: the call's time is unknown")),
    "maxCostUsd": Check(amount_fault, _within("costUsd", "maxCostUsd: the cost is unknown; give the profile a price")),
}


def in_use(expect: dict[str, Json]) -> dict[str, Json]:
    """`"json": false` asks for nothing, as in the JSON suite format."""
    return {
        key: value
        for key, value in expect.items()
        if key in CHECKS and not (value is False and key in ("json", "code"))
    }
