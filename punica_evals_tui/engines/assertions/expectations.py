"""`evals.assert.check`: refuse a broken expectation before any call is paid for."""

from collections.abc import Iterator
from itertools import islice

from punica_evals_tui.datatypes.errors import clip, some
from punica_evals_tui.datatypes.jsontext import Json, is_number
from punica_evals_tui.engines import declaring
from punica_evals_tui.engines.assertions.checks import CHECKS

_OPTIONS = {"checkAll": declaring.flag_fault}
# What other tools, or a first guess, call each check.
_OTHER_NAMES = {
    "contains": "icontains containsAll icontainsAll includes mustContain mustInclude shouldContain substring",
    "containsAny": "icontainsAny includesAny containsOne",
    "excludes": "notContains notIcontains notContainsAny notContainsAll notIcontainsAny containsNone "
    "doesNotContain mustNotContain shouldNotContain notIncludes doesNotInclude mustNotInclude forbidden",
    "equals": "exactMatch",
    "regex": "matches matchesRegex pattern",
    "json": "isJson validJson isValidJson containsJson",
    "jsonSchema": "matchesSchema",
    "maxLatencyMs": "maxLatency",
    "maxCostUsd": "maxCost",
}
_MEANINGS = {name: key for key, names in _OTHER_NAMES.items() for name in names.split()} | {
    # The nearest spelling would mean the opposite.
    "notEquals": "excludes",
    "notRegex": "excludes",
    "notMatches": "excludes",
}


def check(payload: Json) -> Json:
    problems = declaring.option_problems(payload, "assert", _OPTIONS)
    problems += declaring.misspelt_keys(payload, CHECKS, _MEANINGS, "check")
    if declaring.only_our_engines(payload):
        problems += islice(_not_objects(payload), declaring.MOST_PROBLEMS)
    return {
        "problems": problems + declaring.case_problems(payload, _faults),
        "warnings": _idle_checks(payload),
        "keys": list(CHECKS),
        "metrics": declaring.unit_metrics("assert.pass", *(f"assert.{key}" for key in CHECKS)),
    }


def _idle_checks(payload: Json) -> list[Json]:
    """Warnings of checks that can't fail, or that check less than they say; each at its first case."""
    first_case: dict[str, str | None] = {}
    previous = None
    for case_id, expect in declaring.expectations(payload):
        for message in _idle(expect) if isinstance(expect, dict) and expect != previous else ():
            first_case.setdefault(message, case_id)
        previous = expect
    return [declaring.problem(message, "", case) for message, case in first_case.items()][: declaring.MOST_PROBLEMS]


def _idle(expect: dict[str, Json]) -> Iterator[str]:
    if expect.get("contains") == []:
        yield "'contains' is an empty list, so every answer meets it"
    if "regex" in expect and not CHECKS["regex"].fault(expect["regex"]):
        from punica_evals_tui.engines.patterns import matches_any_text

        if matches_any_text(expect["regex"]):
            yield f"the regex /{clip(expect['regex'], 60)}/ matches an empty text, so every answer meets it"
    if "jsonSchema" in expect:
        from punica_evals_tui.engines.json_schema import unchecked_parts

        if parts := unchecked_parts(expect["jsonSchema"]):
            yield f"'jsonSchema' has {some(parts)}, which is not checked"
        schema = expect["jsonSchema"]
        if isinstance(schema, dict) and schema and schema.keys() <= {"required", "properties", "additionalProperties"}:
            yield """'jsonSchema' has no "type": "object", so any text, number or list fits it"""


def _not_objects(payload: Json) -> Iterator[Json]:
    for case_id, expect in declaring.expectations(payload):
        if not isinstance(expect, dict | None):
            yield declaring.problem("'expect' must be an object", 'Write it like {"contains": ["Paris"]}.', case_id)


def _faults(expect: dict[str, Json]) -> Iterator[tuple[str, str]]:
    for key, value in expect.items():
        if key in CHECKS and (fault := CHECKS[key].fault(value)):
            yield f"'{key}' {fault}", "Correct it, or remove the key."
    least, most = expect.get("minWords", 0), expect.get("maxWords")
    if is_number(most) and is_number(least) and least > most:
        yield "'minWords' is above 'maxWords', so no answer can pass", "Swap them."
