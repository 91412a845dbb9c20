"""The `fields` engine: which fields of a JSON answer are right."""

import re
from collections.abc import Iterator

from punica_evals_tui.datatypes.errors import clip
from punica_evals_tui.datatypes.jsontext import Json, pick, same_json
from punica_evals_tui.engines import answers, declaring
from punica_evals_tui.engines.answer_text import answer_of, cut_short, fold_case, parse_json

_REMEDY = 'Write it like {"customer.name": "Ada", "items.0.price": 12.5}.'
_OTHER_PATH_SYNTAX = re.compile(r"^\$\.|\[(?:-?[0-9]+|\*)?\]|(?:^|\.)\*(?:\.|$)")


async def score(payload: Json) -> Json:
    wanted = answers.expected(payload, "fields")
    if wanted is None:
        return None
    answers.fail_on_first(_faults(payload["expect"]))
    text, call = answer_of(payload)
    return await answers.without_blocking(len(text), lambda: _verdict(wanted, text, call))


def _verdict(wanted: dict[str, Json], text: str, call: dict[str, Json]) -> Json:
    faults = [cut] if (cut := cut_short(call)) else []
    try:
        answer = parse_json(text)
    except ValueError as error:
        rows = [_compare(path, value, None) for path, value in wanted.items()]
        comparison = f"expected {answers.quoted(wanted)}, found {answers.quoted(text)}"
        faults.append(f"the answer is not JSON ({clip(str(error), 80)}): {comparison}")
    else:
        rows = [_compare(path, value, answer) for path, value in wanted.items()]
        faults += [_describe(row) for row in rows if not row["ok"]]
    scores = {"fields.pass": float(not faults)} | {_metric(row["path"]): float(row["ok"]) for row in rows}
    if not faults:
        return {"scores": scores, "pass": True}
    kept = [row | {side: answers.shortened(row[side]) for side in ("expected", "actual")} for row in rows]
    return {"scores": scores, "pass": False, "reason": answers.reason(faults), "detail": {"fields": kept}}


def _compare(path: str, wanted: Json, answer: Json) -> dict[str, Json]:
    try:
        # A key may have a dot of its own, as "Invoice no." has.
        actual = answer[path] if isinstance(answer, dict) and path in answer else pick(answer, path)
    except LookupError:
        return {"path": path, "expected": wanted, "actual": None, "found": False, "ok": False}
    ok = same_json(_folded(wanted), _folded(actual))
    return {"path": path, "expected": wanted, "actual": actual, "found": True, "ok": ok}


def _folded(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _folded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_folded(item) for item in value]
    return fold_case(value).strip() if isinstance(value, str) else value


def _describe(row: dict[str, Json]) -> str:
    found = answers.quoted(row["actual"]) if row["found"] else "no such field"
    return f"{row['path']}: expected {answers.quoted(row['expected'])}, found {found}"


def _metric(path: str) -> str:
    # A field may be called pass, and its score must not replace the verdict's.
    return 'fields."pass"' if path == "pass" else f"fields.{path}"


def check(payload: Json) -> Json:
    paths = {
        path: None for value in answers.suite_values(payload, "fields") if isinstance(value, dict) for path in value
    }
    return {
        "problems": [
            *declaring.option_problems(payload, "fields", {}),
            *declaring.misspelt_keys(payload, ["fields"]),
            *declaring.case_problems(payload, _faults),
        ],
        "keys": ["fields"],
        "metrics": declaring.unit_metrics("fields.pass", *map(_metric, paths)),
    }


def _faults(expect: dict[str, Json]) -> Iterator[tuple[str, str]]:
    wanted = expect.get("fields")
    if wanted is not None and not (isinstance(wanted, dict) and wanted):
        yield "'fields' must be an object with at least one path and its value", _REMEDY
        return
    for path in wanted or ():
        if not path.strip() or _OTHER_PATH_SYNTAX.search(path):
            yield f"'{clip(path, 60)}' in 'fields' is not a dotted path to one value", _REMEDY
