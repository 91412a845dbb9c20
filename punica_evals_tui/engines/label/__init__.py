"""The `label` engine: whether an answer names the right one of a suite's labels."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import CallFailed, clip, suggest
from punica_evals_tui.datatypes.jsontext import Json, as_text, pick
from punica_evals_tui.engines import answers, declaring
from punica_evals_tui.engines.answer_text import answer_of, cut_short, parse_json
from punica_evals_tui.engines.label import confusion
from punica_evals_tui.engines.label.reading import Labels, Reading, spelling


async def score(payload: Json) -> Json:
    if (value := answers.expected(payload, "label")) is None:
        return None
    labels = _labels(tuple(filter(None, map(answers.name_of, payload.get("labels") or [value]))))
    if (wanted := labels.spelled(answers.name_of(value) or "")) is None:
        raise CallFailed(f"the expected label {answers.quoted(value)} is not one of the suite's labels")
    text, call = answer_of(payload)
    reading: Reading = await answers.without_blocking(
        len(text), lambda: _read(text, labels, payload.get("path"), cut_short(call))
    )
    passed = reading.label == wanted
    verdict = {
        "scores": {"label.pass": float(passed), "label.valid": float(reading.label is not None)},
        "pass": passed,
        "key": [wanted, reading.label],
    }
    if reading.label is None:
        verdict["reason"] = f"expected {wanted}, found {answers.quoted(text)}, which {reading.fault}"
    elif not passed:
        verdict["reason"] = f"expected {wanted}, found {reading.label}"
    return verdict


def _read(text: str, labels: Labels, path: str | None, cut: str | None) -> Reading:
    if path:
        try:
            value = pick(parse_json(text), path)
        except (ValueError, LookupError):
            return Reading(None, f"is not JSON with the field '{path}'")
        return labels.read(answers.name_of(value) or as_text(value))
    # A limit of a few tokens often ends a complete label. A longer answer might have gone on to another one.
    reading = labels.read(text, whole_only=bool(cut))
    return Reading(None, cut.removeprefix("the answer ")) if cut and reading.label is None else reading


@lru_cache(maxsize=64)
def _labels(names: tuple[str, ...]) -> Labels:
    return Labels(_names(names))


def _names(values: Iterable[Json]) -> tuple[str, ...]:
    """Each label once, in its first spelling."""
    names: dict[str, str] = {}
    for value in values:
        if name := answers.name_of(value):
            names.setdefault(spelling(name), name.strip())
    return tuple(names.values())


def summary(payload: Json) -> Json:
    return confusion.summarize(payload["counts"], _names(payload.get("labels") or []))


def check(payload: Json) -> Json:
    options = {"labels": _labels_fault, "path": declaring.text_fault}
    if problems := declaring.option_problems(payload, "label", options):
        return {"problems": problems}
    names = _names(payload.get("labels") or []) or tuple(sorted(_names(answers.suite_values(payload, "label"))))
    if len(names) > limits.LABELS:
        remedy = "Where each case has an answer of its own, use the assert engine's equals."
        message = f"the suite has {len(names):,} labels, more than the limit of {limits.LABELS}"
        return {"problems": [declaring.problem(message, remedy)]}
    lonely = declaring.problem(
        "the suite has only one label, so an answer that also names another one passes",
        "List all the labels in the option labels.",
    )
    figures = [f"label.{figure}.{name}" for name in names for figure in confusion.PER_LABEL]
    return {
        "problems": [
            *declaring.misspelt_keys(payload, ["label"]),
            *declaring.case_problems(payload, lambda expect: _faults(expect, _labels(names))),
        ],
        "warnings": [lonely] if len(names) == 1 else [],
        "keys": ["label"],
        "options": {"labels": list(names)} if names else {},
        "metrics": [
            *declaring.unit_metrics("label.pass", "label.valid"),
            {"name": "label.macroF1", "unit": True, "summary": True, "coversVerdicts": True},
            *(metric | {"summary": True} for metric in declaring.unit_metrics(*figures)),
        ],
    }


def _labels_fault(value: Json) -> str | None:
    fits = isinstance(value, list) and value and all(map(answers.name_of, value))
    return None if fits else "must be a list of labels, such as [refund, shipping]"


def _faults(expect: dict[str, Json], labels: Labels) -> Iterator[tuple[str, str]]:
    if (value := expect.get("label")) is None:
        return
    if (name := answers.name_of(value)) is None:
        yield f"'label' must be one label, not {answers.quoted(value)}", 'Write it like "refund".'
    elif labels.spelled(name) is None:
        yield f"the label '{clip(name, 60)}' is not in the option labels", suggest(name, labels.names)
