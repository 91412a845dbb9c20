"""The `label` engine: whether an answer names the right one of a suite's labels, and a classifier's figures."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.engine_answers import CheckAnswer, Finding, verdict_answer
from punica_evals_tui.datatypes.errors import CallFailed, clip, suggest
from punica_evals_tui.datatypes.json_values import (
    Json,
    JsonObject,
    integer_or_none,
    list_or_empty,
    object_or_empty,
    text_or_none,
)
from punica_evals_tui.datatypes.jsontext import as_text, pick
from punica_evals_tui.datatypes.rules import DeclaredMetric
from punica_evals_tui.datatypes.samples import Verdict
from punica_evals_tui.engines.answer_text import name_of, parse_json, quoted, without_blocking
from punica_evals_tui.engines.label.reading import Labels, Reading, spelling
from punica_evals_tui.engines.payloads import Answer, Fault, SuiteToCheck, text_fault, unit_metrics

_INVALID = "(invalid)"
_PER_LABEL = ("precision", "recall", "f1")


async def score(payload: Json) -> Json:
    answer = Answer(payload)
    if (value := answer.expect.get("label")) is None:
        return None
    labels = _labels(tuple(filter(None, map(name_of, list_or_empty(answer.options.value("labels")) or [value]))))
    if (wanted := labels.spelled(name_of(value) or "")) is None:
        raise CallFailed(f"the expected label {quoted(value)} is not one of the suite's labels")
    named, fault = await without_blocking(len(answer.text), lambda: _read(answer, labels))
    scores = {"label.pass": float(named == wanted), "label.valid": float(named is not None)}
    verdict = Verdict(scores, passed=named == wanted, key=[wanted, named])
    if named != wanted:
        verdict.reason = f"expected {wanted}, found {named or f'{quoted(answer.text)}, which {fault}'}"
        verdict.cause = f"{wanted} → {named or _INVALID}"
    return verdict_answer(verdict)


def _read(answer: Answer, labels: Labels) -> Reading:
    if path := answer.options.text("path"):
        try:
            value = pick(parse_json(answer.text), path)
        except (ValueError, LookupError):
            return Reading(None, f"is not JSON with the field '{path}'")
        return labels.read(name_of(value) or as_text(value))
    answer.require_text("label")
    # A limit of a few tokens often ends a complete label. A longer answer might have gone on to another one.
    cut = answer.trace.cut_short
    reading = labels.read(answer.text, whole_only=bool(cut))
    return Reading(None, f"was {cut}") if cut and reading.label is None else reading


@lru_cache(maxsize=64)
def _labels(names: tuple[str, ...]) -> Labels:
    return Labels(_names(names))


def _names(values: Iterable[Json]) -> tuple[str, ...]:
    """Each label once, in its first spelling."""
    names: dict[str, str] = {}
    for value in values:
        if name := name_of(value):
            names.setdefault(spelling(name), name.strip())
    return tuple(names.values())


def summary(payload: Json) -> Json:
    """Each key is [expected, named]. An invalid answer names null, and so counts against recall only."""
    fields = object_or_empty(payload)
    cells: Counter[tuple[str, str | None]] = Counter()
    expected: Counter[str] = Counter()
    predicted: Counter[str | None] = Counter()
    for entry in map(object_or_empty, list_or_empty(fields.get("counts"))):
        first, second = list_or_empty(entry["key"])
        wanted, named, samples = as_text(first), text_or_none(second), integer_or_none(entry["n"]) or 0
        cells[wanted, named] += samples
        expected[wanted] += samples
        predicted[named] += samples
    if not cells:
        return None
    # A label that no sample expects or names has no figures, and stays out of the average.
    used = {label for label in (*expected, *predicted) if label is not None}
    order = dict.fromkeys([*_names(list_or_empty(fields.get("labels"))), *sorted(used)])
    labels = [label for label in order if label in used]
    scores = {}
    for label in labels:
        right = cells[label, label]
        scores[f"label.precision.{label}"] = right / predicted[label] if right else 0.0
        scores[f"label.recall.{label}"] = right / expected[label] if right else 0.0
        scores[f"label.f1.{label}"] = 2 * right / (predicted[label] + expected[label])
    macro = sum(scores[f"label.f1.{label}"] for label in labels) / len(labels)
    columns: list[str | None] = [*labels, None] if predicted[None] else [*labels]
    table = _confusion_table(cells, [label for label in labels if expected[label]], columns)
    return {"scores": {"label.macroF1": macro, **scores}, "tables": [table]}


def _confusion_table(cells: Counter[tuple[str, str | None]], rows: list[str], columns: list[str | None]) -> Json:
    def cell(row: str, column: str | None) -> Json:
        return {"value": cells[row, column], "key": [row, column]}

    return {
        "title": "Expected label by answered label",
        "columns": ["expected", *(column or _INVALID for column in columns)],
        "rows": [[row, *(cell(row, column) for column in columns)] for row in rows],
    }


def check(payload: Json) -> Json:
    suite = SuiteToCheck(payload)
    if problems := suite.options.problems("label", {"labels": _labels_fault, "path": text_fault}):
        return CheckAnswer(problems=problems).answer()
    names = _names(list_or_empty(suite.options.value("labels"))) or tuple(sorted(_names(suite.values_of("label"))))
    if len(names) > limits.LABELS:
        remedy = "Where each case has an answer of its own, use the assert engine's equals."
        message = f"the suite has {len(names):,} labels, more than the limit of {limits.LABELS}"
        return CheckAnswer(problems=[Finding(message=message, remedy=remedy)]).answer()
    only_one = Finding(
        message="the suite has only one label, so it can't tell a classifier from one that always gives that label",
        remedy="Add cases with the other labels, and list them all in the option labels.",
    )
    figures = [f"label.{figure}.{name}" for name in names for figure in _PER_LABEL]
    return CheckAnswer(
        problems=suite.misspelt_keys(["label"]) + suite.case_problems(lambda expect: _faults(expect, _labels(names))),
        warnings=[only_one] if len(names) == 1 else [],
        keys=["label"],
        options={"labels": [*names]} if names else {},
        metrics=[
            *unit_metrics("label.pass", "label.valid"),
            DeclaredMetric(name="label.macroF1", unit=True, summary=True, covers_verdicts=True),
            *(DeclaredMetric(name=figure, unit=True, summary=True) for figure in figures),
        ],
    ).answer()


def _labels_fault(value: Json) -> str | None:
    fits = isinstance(value, list) and value and all(map(name_of, value))
    return None if fits else "must be a list of labels, such as [refund, shipping]"


def _faults(expect: JsonObject, labels: Labels) -> Iterator[Fault]:
    if (value := expect.get("label")) is None:
        return
    if (name := name_of(value)) is None:
        yield Fault(f"'label' must be one label, not {quoted(value)}", 'Write it like "refund".')
    elif labels.spelled(name) is None:
        yield Fault(f"the label '{clip(name, 60)}' is not in the option labels", suggest(name, labels.names))
