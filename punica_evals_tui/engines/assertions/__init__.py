"""The `assert` engine: whether an answer meets plain checks, such as `contains`."""

from itertools import islice

from punica_evals_tui.datatypes.engine_answers import CheckAnswer, Finding, verdict_answer
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, object_or_empty
from punica_evals_tui.datatypes.samples import Verdict
from punica_evals_tui.engines.answer_text import without_blocking
from punica_evals_tui.engines.assertions.checks import CHECKS, MATCH, NO_NUMBER, faults, in_use, misses
from punica_evals_tui.engines.payloads import (
    EMPTY,
    MOST_PROBLEMS,
    Answer,
    Failure,
    SuiteToCheck,
    flag_fault,
    unit_metrics,
)
from punica_evals_tui.gateway.threads import in_thread

# An answer that misses one of these is listed as too short.
_LENGTH_CHECKS = ("minWords", "minItems")
# Everyday words are close to these, as `note` is to `not`, without being misspellings.
_NEVER_SUGGESTED = ("all", "not", "near")
# What other tools, or a first guess, call each check.
_OTHER_NAMES = {
    "contains": "icontains containsAll icontainsAll includes mustContain mustInclude shouldContain substring",
    "containsAny": "icontainsAny includesAny containsOne",
    "excludes": "notContains notIcontains notContainsAny notContainsAll notIcontainsAny containsNone "
    "doesNotContain mustNotContain shouldNotContain notIncludes doesNotInclude mustNotInclude forbidden",
    "equals": "exactMatch",
    "near": "levenshtein",
    "not": "notEquals notRegex notMatches",
    "regex": "matches matchesRegex pattern",
    "json": "isJson validJson isValidJson",
    "jsonSchema": "matchesSchema",
    "maxLatencyMs": "maxLatency",
    "maxCostUsd": "maxCost",
}
_MEANINGS = {name: key for key, names in _OTHER_NAMES.items() for name in names.split()}


async def score(payload: Json) -> Json:
    answer = Answer(payload)
    is_ours = answer.has_expect and (not answer.expect or not CHECKS.keys().isdisjoint(answer.expect))
    if not (is_ours or answer.options.value("checkAll")):
        return None
    if any(CHECKS[key].slow for key in in_use(answer.expect)):
        return verdict_answer(await in_thread(lambda: _verdict(answer)))
    return verdict_answer(await without_blocking(len(answer.text), lambda: _verdict(answer)))


def _verdict(answer: Answer) -> Verdict:
    found = misses(answer.expect, answer)
    failures = [EMPTY] if answer.is_empty else []
    if answer.cut_short:
        failures.append(answer.cut_short)
    for key, miss in found.items():
        if miss:
            failures.append(Failure(f"{key}: {miss}", _cause(key, miss, answer.expect, answer)))
    too_short = [miss for key in _LENGTH_CHECKS if (miss := found.get(key))]
    return Verdict(
        scores={"assert.pass": float(not failures)} | {f"assert.{key}": float(not miss) for key, miss in found.items()},
        passed=not failures,
        reason="; ".join(failure.reason for failure in failures),
        cause=failures[0].cause if failures else "",
        detail={"underAllocated": "; ".join(too_short)} if too_short else None,
    )


def _cause(key: str, miss: str, expect: JsonObject, answer: Answer) -> str:
    """The name of the check that was missed, also where it stands inside `all` or `not`."""
    if key == "not":
        return f"not {', '.join(in_use(object_or_empty(expect[key])))}"
    if key == "all":
        for group in map(object_or_empty, list_or_empty(expect[key])):
            for inner_key, inner_miss in misses(group, answer).items():
                if inner_miss:
                    return _cause(inner_key, inner_miss, group, answer)
    return NO_NUMBER if key == "number" and miss.startswith(NO_NUMBER) else key


def check(payload: Json) -> Json:
    suite = SuiteToCheck(payload)
    problems = suite.options.problems("assert", {"checkAll": flag_fault})
    near_misses = suite.misspelt_keys([key for key in CHECKS if key not in _NEVER_SUGGESTED], _MEANINGS, "check")
    problems += [found for found in near_misses if found.key not in (*CHECKS, MATCH)]
    if suite.has_only_our_engines:
        remedy = 'Write it like {"contains": ["Paris"]}.'
        not_objects = (case.case_id for case in suite.written if not isinstance(case.expect, dict | None))
        problems += [
            Finding(message="'expect' must be an object", remedy=remedy, case_id=case_id)
            for case_id in islice(not_objects, MOST_PROBLEMS)
        ]
    return CheckAnswer(
        problems=problems + suite.case_problems(faults),
        keys=[*CHECKS, MATCH],
        metrics=unit_metrics("assert.pass", *(f"assert.{key}" for key in CHECKS)),
    ).answer()
