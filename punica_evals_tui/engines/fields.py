"""The `fields` engine: which fields of a JSON answer are right."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from punica_evals_tui.datatypes.engine_answers import CheckAnswer, verdict_answer
from punica_evals_tui.datatypes.errors import clip
from punica_evals_tui.datatypes.json_values import Json, JsonObject, object_or_empty
from punica_evals_tui.datatypes.jsontext import pick, same_json
from punica_evals_tui.datatypes.samples import Verdict
from punica_evals_tui.engines.answer_text import fold_case, joined, parse_json, quoted, shortened, without_blocking
from punica_evals_tui.engines.payloads import Answer, Failure, Fault, SuiteToCheck, refuse_first, unit_metrics

_REMEDY = 'Write it like {"customer.name": "Ada", "items.0.price": 12.5}.'
_OTHER_PATH_SYNTAX = re.compile(r"^\$\.|\[(?:-?[0-9]+|\*)?\]|(?:^|\.)\*(?:\.|$)")
_LIST_INDEX = re.compile(r"\.-?[0-9]+(?=\.|$)")


class _Field(NamedTuple):
    """One expected field beside the answer's."""

    path: str
    expected: Json
    actual: Json = None
    found: bool = False
    ok: bool = False

    def failure(self) -> Failure:
        """A wrong price is one kind of failure, whichever item of a list has it."""
        actual = quoted(self.actual) if self.found else "no such field"
        return Failure(f"{self.path}: expected {quoted(self.expected)}, found {actual}", _LIST_INDEX.sub("", self.path))

    def to_json(self) -> JsonObject:
        sides = {"expected": shortened(self.expected), "actual": shortened(self.actual)}
        return {"path": self.path, **sides, "found": self.found, "ok": self.ok}


async def score(payload: Json) -> Json:
    answer = Answer(payload)
    if answer.expect.get("fields") is None:
        return None
    refuse_first(_faults(answer.expect))
    return verdict_answer(await without_blocking(len(answer.text), lambda: _verdict(answer)))


def _verdict(answer: Answer) -> Verdict:
    wanted = object_or_empty(answer.expect["fields"])
    failures = [answer.cut_short] if answer.cut_short else []
    try:
        given = parse_json(answer.text)
    except ValueError as error:
        fields = [_Field(path, value) for path, value in wanted.items()]
        comparison = f"expected {quoted(wanted)}, found {quoted(answer.text)}"
        failures.append(Failure(f"the answer is not JSON ({clip(str(error), 80)}): {comparison}", "not JSON"))
    else:
        fields = [_compare(path, value, given) for path, value in wanted.items()]
        failures += [field.failure() for field in fields if not field.ok]
    scores = {"fields.pass": float(not failures)} | {_metric(field.path): float(field.ok) for field in fields}
    if not failures:
        return Verdict(scores, passed=True)
    return Verdict(
        scores,
        passed=False,
        reason=joined([failure.reason for failure in failures]),
        cause=failures[0].cause,
        detail={"fields": [field.to_json() for field in fields]},
    )


def _compare(path: str, wanted: Json, given: Json) -> _Field:
    try:
        # A key may have a dot of its own, as "Invoice no." has.
        actual = given[path] if isinstance(given, dict) and path in given else pick(given, path)
    except LookupError:
        return _Field(path, wanted)
    return _Field(path, wanted, actual, found=True, ok=same_json(_folded(wanted), _folded(actual)))


def _folded(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _folded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_folded(item) for item in value]
    return fold_case(value).strip() if isinstance(value, str) else value


def _metric(path: str) -> str:
    # A field may be called pass, and its score must not replace the verdict's.
    return 'fields."pass"' if path == "pass" else f"fields.{path}"


def check(payload: Json) -> Json:
    suite = SuiteToCheck(payload)
    paths = dict.fromkeys(path for value in suite.values_of("fields") for path in object_or_empty(value))
    return CheckAnswer(
        problems=suite.options.problems("fields", {}) + suite.misspelt_keys(["fields"]) + suite.case_problems(_faults),
        keys=["fields"],
        metrics=unit_metrics("fields.pass", *map(_metric, paths)),
    ).answer()


def _faults(expect: JsonObject) -> Iterator[Fault]:
    wanted = expect.get("fields")
    if wanted is not None and not object_or_empty(wanted):
        yield Fault("'fields' must be an object with at least one path and its value", _REMEDY)
    for path in object_or_empty(wanted):
        if not path.strip() or _OTHER_PATH_SYNTAX.search(path):
            yield Fault(f"'{clip(path, 60)}' in 'fields' is not a dotted path to one value", _REMEDY)
