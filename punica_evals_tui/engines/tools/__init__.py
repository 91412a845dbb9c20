"""The `tools` engine: whether a model or an agent made the expected tool calls."""

from collections.abc import Iterator
from itertools import islice

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.engine_answers import CheckAnswer, Finding, verdict_answer
from punica_evals_tui.datatypes.errors import CallFailed, clip, suggest
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, object_or_empty
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.datatypes.rules import DeclaredMetric
from punica_evals_tui.datatypes.samples import Verdict
from punica_evals_tui.engines.answer_text import joined, one_or_many
from punica_evals_tui.engines.payloads import (
    EMPTY,
    MOST_PROBLEMS,
    Answer,
    Fault,
    SuiteToCheck,
    choice_fault,
    refuse_first,
    text_fault,
    texts_fault,
    unit_metrics,
)
from punica_evals_tui.engines.tools.comparison import Comparison, ExpectedCall, invalid_calls, schema_fault
from punica_evals_tui.gateway.threads import in_thread

_KEYS = ["toolCalls", "excludesTools", "toolMatch"]
_MATCH_FAULT = choice_fault("anyOrder", "exact", "includes", "inOrder")
_CALL_KEYS = ("name", "arguments", "schema")
_OTHER_NAMES = dict.fromkeys(("tools", "expectedTools"), "toolCalls") | {"forbiddenTools": "excludesTools"}
_CALL_REMEDY = 'Write it like [{"name": "find_order", "arguments": {"id": "A-17"}}].'
# Comparing more calls than this, each with each expectation, would hold up the run's other calls.
_MANY_CALLS = 50


async def score(payload: Json) -> Json:
    answer = Answer(payload)
    wanted, made = answer.expect.get("toolCalls"), answer.trace.tool_calls
    if wanted is None and answer.expect.get("excludesTools") is None:
        return None
    # Without this, "calls no tool" would pass for an agent whose calls we never see.
    if not (answer.trace.calls_are_known or answer.from_a_model):
        raise CallFailed("the target's tool calls are unknown; set its `messages` to the conversation in its reply")
    # A schema's pattern may take long.
    has_schemas = any("schema" in object_or_empty(call) for call in list_or_empty(wanted))
    if has_schemas or (made and answer.trace.tools) or len(made) > _MANY_CALLS:
        return verdict_answer(await in_thread(lambda: _verdict(answer)))
    return verdict_answer(_verdict(answer))


def _verdict(answer: Answer) -> Verdict:
    expect, made = answer.expect, answer.trace.tool_calls
    refuse_first(_faults(expect))
    lists_calls = expect.get("toolCalls") is not None
    mode = as_text(expect.get("toolMatch") or answer.options.text("toolMatch") or "anyOrder")
    wanted = [ExpectedCall.from_json(call) for call in list_or_empty(expect.get("toolCalls"))]
    comparison = Comparison(wanted, made, mode if lists_calls else "includes", _excluded(expect))
    failures = comparison.failures()
    if answer.cut_short:
        failures.insert(0, answer.cut_short)
    elif answer.is_empty:  # or a target that does nothing at all would meet "calls no tool"
        failures.insert(0, EMPTY)
    invalid = invalid_calls(made, answer.trace.tools)
    scores = {"tools.pass": float(not failures)}
    if lists_calls:
        scores |= {"tools.precision": comparison.precision, "tools.recall": comparison.recall}
    scores |= {"tools.valid": float(not invalid), "tools.calls": float(len(made))}
    remarks = failures + invalid
    return Verdict(
        scores,
        passed=not failures,
        reason=joined([remark.reason for remark in remarks]),
        cause=remarks[0].cause if remarks else "",
        detail={"calls": comparison.rows()} if failures else None,
    )


def _excluded(expect: JsonObject) -> list[str]:
    names = expect.get("excludesTools")
    return [] if names is None else [as_text(name) for name in one_or_many(names)]


def check(payload: Json) -> Json:
    suite = SuiteToCheck(payload)
    compares = ["tools.precision", "tools.recall"] if suite.values_of("toolCalls") else []
    return CheckAnswer(
        problems=[
            *suite.options.problems("tools", {"toolMatch": _MATCH_FAULT}),
            *suite.misspelt_keys(_KEYS, _OTHER_NAMES),
            *(suite.case_problems(_faults) or islice(_tools_never_offered(suite), MOST_PROBLEMS)),
        ],
        keys=_KEYS,
        metrics=[
            *unit_metrics("tools.pass", *compares, "tools.valid"),
            DeclaredMetric(name="tools.calls", lower_is_better=True),
        ],
    ).answer()


def _tools_never_offered(suite: SuiteToCheck) -> Iterator[Finding]:
    """After a tool is renamed, excluding its old name would check nothing."""
    for case in suite.cases:
        for name in _excluded(case.keys):
            if case.tools is not None and name not in case.tools:
                message = f"'excludesTools' has '{clip(name, 60)}', which the target is not offered and so can't call"
                yield Finding(message=message, remedy=suggest(name, case.tools), case_id=case.case_id)


def _faults(expect: JsonObject) -> Iterator[Fault]:
    calls, mode, excluded = expect.get("toolCalls"), expect.get("toolMatch"), expect.get("excludesTools")
    if mode is not None and (fault := _MATCH_FAULT(mode)):
        yield Fault(f"'toolMatch' {fault}", "Correct it, or remove it.")
    elif mode is not None and calls is None:
        yield Fault("'toolMatch' does nothing without 'toolCalls'", "Add the calls that you expect, or remove it.")
    if excluded is not None and (fault := texts_fault(one_or_many(excluded))):
        yield Fault(f"'excludesTools' {fault}", "List the names of the tools that must not be called.")
    elif excluded == [] and calls is None:
        remedy = 'Name a tool, or expect no call at all with "toolCalls": [].'
        yield Fault("'excludesTools' is an empty list, so the check can't fail", remedy)
    elif not isinstance(calls, list | None):
        yield Fault("'toolCalls' must be a list of calls", _CALL_REMEDY)
    elif len(calls or ()) > limits.EXPECTED_TOOL_CALLS:
        yield Fault(f"'toolCalls' has more calls than the limit of {limits.EXPECTED_TOOL_CALLS:,}", "Split the case.")
    else:
        for number, call in enumerate(calls or (), 1):
            for message, remedy in _call_faults(call, _excluded(expect)):
                yield Fault(f"call {number} of 'toolCalls' {message}", remedy)


def _call_faults(call: Json, excluded: list[str]) -> Iterator[Fault]:
    if not isinstance(call, dict) or text_fault(call.get("name")):
        yield Fault("must be an object with a name", _CALL_REMEDY)
        return
    for key in call:
        if key not in _CALL_KEYS:
            yield Fault(f"has the unknown key '{clip(key, 60)}'", suggest(key, _CALL_KEYS))
    if not isinstance(call.get("arguments"), dict | None):
        yield Fault("has 'arguments' that are not an object", _CALL_REMEDY)
    if call.get("schema") is not None and (fault := schema_fault(call["schema"], must_all_count=True)):
        yield Fault(f"has a 'schema' that {fault}", "Correct it, or remove it.")
    if call["name"] in excluded:
        yield Fault("is also in 'excludesTools', so no answer can pass", "Remove one of them.")
