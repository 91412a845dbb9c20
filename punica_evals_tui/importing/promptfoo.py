"""promptfoo's `__expected` cells, such as `icontains:hola`, as an `expect`."""

import csv
import re

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.errors import clip
from punica_evals_tui.datatypes.jsontext import Json, as_text

COLUMN = re.compile(r"__expected[0-9]*")

_CELL = re.compile(r"([a-z][a-z0-9-]*)(?:\(([0-9]+(?:\.[0-9]+)?)\))?(?::(.*))?", re.DOTALL)
_TEXT_CHECKS = {"contains": "contains", "not-contains": "excludes"}
_LIST_CHECKS = {"contains-all": "contains", "contains-any": "containsAny", "not-contains-any": "excludes"}
_LIMITS = {"latency": "maxLatencyMs", "cost": "maxCostUsd"}
_ONE_WORD_TYPE = re.compile(
    "equals|i?contains|regex|grade|javascript|python|ruby|fn|eval|file|package|similar|factuality|classifier"
    "|levenshtein|bleu|gleu|meteor|webhook|moderation|perplexity|guardrails|pi|latency|cost"
)
# The types that mean something with no value after them.
_WITHOUT_VALUE = re.compile(
    r"(?:not-)?(?:(?:is|contains)-(?:json|xml|sql|html|refusal|valid-.*)|(?:answer|context)-(?:relevance|faithfulness))"
)


def is_assertion(cell: Json) -> bool:
    """Whether a cell of any column is surely one of promptfoo's."""
    return isinstance(cell, str) and bool(
        re.match(r"(?:not-)?(?:i?contains(?:-a..)?|llm-rubric|starts-with|regex):|is-json$", cell)
    )


def expect_from(cells: list[Json]) -> dict[str, Json]:
    """All of a row's assertions must hold. Raises ValueError, with the reason, for one that we have no check for."""
    expect: dict[str, Json] = {}
    for cell in cells:
        key, value = _check(as_text(cell))
        if key not in expect:
            expect[key] = value
        elif key in ("contains", "excludes"):
            expect[key] += value
        elif key == "judge":
            expect[key] += f"\n{value}"
        else:
            raise ValueError(f"a case can have only one '{key}' check, and this row has two")
    return expect


def _check(cell: str) -> tuple[str, Json]:
    if "{{" in cell:
        raise ValueError(f"'{clip(cell, 40)}' holds a template, which an expectation can't")
    parts = _CELL.fullmatch(cell)
    if not parts or not _names_a_type(parts):
        return "equals", cell
    kind, limit, value = parts[1].replace("icontains", "contains"), parts[2], (parts[3] or "").strip()
    if kind in _LIMITS and limit:
        return _LIMITS[kind], jsontext.json_or_text(limit)
    if kind == "is-json" and not value:
        return "json", True
    if kind == "is-json" and isinstance(schema := jsontext.json_or_text(value), dict):
        return "jsonSchema", schema
    if value and not value.startswith("file://"):
        if kind in _TEXT_CHECKS:
            return _TEXT_CHECKS[kind], [value]
        if kind in _LIST_CHECKS:
            items = next(csv.reader([value.replace("\n", " ")], skipinitialspace=True))
            return _LIST_CHECKS[kind], [item.strip() for item in items if item.strip()]
        if kind in ("equals", "regex"):
            return kind, value
        if kind == "starts-with":
            return "regex", "^" + re.escape(value)
        if kind in ("llm-rubric", "grade"):
            return "judge", value
    raise ValueError(f"promptfoo's '{clip(cell, 40)}' has no counterpart here")


def _names_a_type(parts: re.Match[str]) -> bool:
    if parts[2] is None and parts[3] is None:
        return bool(_WITHOUT_VALUE.fullmatch(parts[1]))
    return "-" in parts[1] or bool(_ONE_WORD_TYPE.fullmatch(parts[1]))
