"""What a case may expect of tool calls, and `evals.tools.check`, which refuses anything else before a call."""

from collections.abc import Iterator

from punica_evals_tui.datatypes.errors import clip, suggest
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.engines import answers, declaring

KEYS = ("toolCalls", "excludesTools", "toolMatch")
_MATCH_FAULT = declaring.choice_fault("anyOrder", "exact", "includes", "inOrder")
_CALL_KEYS = ("name", "arguments", "schema")
_OTHER_NAMES = dict.fromkeys(("tools", "expectedTools"), "toolCalls") | {"forbiddenTools": "excludesTools"}
_CALL_REMEDY = 'Write it like [{"name": "find_order", "arguments": {"id": "A-17"}}].'


def check(payload: Json) -> Json:
    compares = ["tools.precision", "tools.recall"] if answers.suite_values(payload, "toolCalls") else []
    return {
        "problems": [
            *declaring.option_problems(payload, "tools", {"toolMatch": _MATCH_FAULT}),
            *declaring.misspelt_keys(payload, KEYS, _OTHER_NAMES),
            *declaring.case_problems(payload, faults),
        ],
        "keys": list(KEYS),
        "metrics": [
            *declaring.unit_metrics("tools.pass", *compares, "tools.valid"),
            {"name": "tools.calls", "lowerIsBetter": True},
        ],
    }


def excluded_names(expect: dict[str, Json]) -> Json:
    """One name stands for a list of one."""
    names = expect.get("excludesTools")
    return [] if names is None else [names] if isinstance(names, str) else names


def schema_fault(schema: Json) -> str | None:
    from punica_evals_tui.engines import json_schema

    return json_schema.schema_fault(schema)


def faults(expect: dict[str, Json]) -> Iterator[tuple[str, str]]:
    calls, mode, excluded = expect.get("toolCalls"), expect.get("toolMatch"), excluded_names(expect)
    if mode is not None and (fault := _MATCH_FAULT(mode)):
        yield f"'toolMatch' {fault}", "Correct it, or remove it."
    elif mode is not None and calls is None:
        yield "'toolMatch' does nothing without 'toolCalls'", "Add the calls that you expect, or remove it."
    if fault := declaring.texts_fault(excluded):
        yield f"'excludesTools' {fault}", "List the names of the tools that must not be called."
    elif calls is not None and not isinstance(calls, list):
        yield "'toolCalls' must be a list of calls", _CALL_REMEDY
    else:
        for number, call in enumerate(calls or (), 1):
            for fault, remedy in _call_faults(call, excluded):
                yield f"call {number} of 'toolCalls' {fault}", remedy


def _call_faults(call: Json, excluded: list[str]) -> Iterator[tuple[str, str]]:
    if not isinstance(call, dict) or declaring.text_fault(call.get("name")):
        yield "must be an object with a name", _CALL_REMEDY
        return
    for key in call:
        if key not in _CALL_KEYS:
            yield f"has the unknown key '{clip(key, 60)}'", suggest(key, _CALL_KEYS)
    if not isinstance(call.get("arguments"), dict | None):
        yield "has 'arguments' that are not an object", _CALL_REMEDY
    if call.get("schema") is not None and (fault := schema_fault(call["schema"])):
        yield f"has a 'schema' that {fault}", "Correct it, or remove it."
    if call["name"] in excluded:
        yield "is also in 'excludesTools', so no answer can pass", "Remove one of them."
