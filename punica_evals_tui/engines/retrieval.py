"""The `retrieval` engine: how well a ranked list of sources finds the relevant ones, by trec_eval's measures."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from punica_evals_tui.datatypes.engine_answers import CheckAnswer, verdict_answer
from punica_evals_tui.datatypes.errors import CallFailed, clip, count, some
from punica_evals_tui.datatypes.json_values import Json, JsonObject, integer_or_none, object_or_empty, text_or_none
from punica_evals_tui.datatypes.jsontext import is_number, pick
from punica_evals_tui.datatypes.samples import Verdict
from punica_evals_tui.engines.answer_text import name_of, one_or_many, parse_json, quoted
from punica_evals_tui.engines.payloads import (
    Answer,
    Failure,
    Fault,
    SuiteToCheck,
    positive_fault,
    refuse_first,
    text_fault,
    unit_metrics,
)

_MEASURES = ("ndcg", "mrr", "map", "precision", "recall", "hit")
_OPTIONS = {"path": text_fault, "idPath": text_fault, "k": positive_fault}
_REMEDY = 'Write it like ["doc-1", "doc-7"], or with grades like {"doc-1": 2, "doc-7": 1}.'
_TEXT_KEYS = ("text", "content", "page_content", "snippet", "title")
_HIGHEST_GRADE = 1_000_000
# `detail` lists this many of the first sources, of the relevant ones after them, and of the missing ones.
_MOST_LISTED = 20


class _Source(NamedTuple):
    """One source of the reply. Its grade is 0 unless it is relevant."""

    rank: int
    id: str
    grade: int
    text: str | None

    def to_json(self) -> JsonObject:
        listed: JsonObject = {"rank": self.rank, "id": self.id, "grade": self.grade}
        return listed | {"text": clip(self.text, 120)} if self.text else listed


async def score(payload: Json) -> Json:
    answer = Answer(payload)
    if (relevant := answer.expect.get("relevant")) is None:
        return None
    refuse_first(_faults(answer.expect))
    grades, k = _grades(relevant), int(answer.options.number("k") or 10)
    ranked = _first_distinct(_sources(answer), answer.options.text("idPath") or "id", k, grades)
    measured = _measure([source.grade for source in ranked], list(grades.values()), k)
    found = {source.id for source in ranked}
    missing = [source_id for source_id in grades if source_id not in found]
    listed = [source for source in ranked if source.rank <= _MOST_LISTED or source.grade][: 2 * _MOST_LISTED]
    verdict = Verdict(
        scores={f"retrieval.{name}": measured[name] for name in _MEASURES},
        detail={"ranked": [source.to_json() for source in listed], "missing": [*missing[:_MOST_LISTED]]},
    )
    if missing or measured["ndcg"] < 1:
        verdict.reason, verdict.cause = _shortfall(ranked, grades, missing, k)
    return verdict_answer(verdict)


def _grades(relevant: Json) -> dict[str, int]:
    """The relevant ids only: a grade of 0 or less marks one that was judged and is not."""
    if not isinstance(relevant, dict):
        return {str(name_of(item)): 1 for item in one_or_many(relevant)}
    grades = {source_id: integer_or_none(grade) or 0 for source_id, grade in relevant.items()}
    return {source_id: grade for source_id, grade in grades.items() if grade > 0}


def _sources(answer: Answer) -> list[Json]:
    chosen = answer.options.text("path")
    path = chosen or "sources"
    reply = answer.output if answer.trace.response is None else answer.trace.response
    try:
        reply = parse_json(reply) if isinstance(reply, str) else reply
        sources = reply if isinstance(reply, list) and not chosen else pick(reply, path)
    except (ValueError, LookupError):
        has = f"it has {clip(some(reply), 120)}" if isinstance(reply, dict) and reply else f"it is {quoted(reply)}"
        raise CallFailed(f"the reply has no list at '{path}' ({has}); set the option path") from None
    if not isinstance(sources, list):
        raise CallFailed(f"the reply's '{path}' is {quoted(sources)}, not a list of sources")
    return sources


def _first_distinct(sources: list[Json], id_path: str, k: int, grades: dict[str, int]) -> list[_Source]:
    """The first k sources. A repeated id takes no rank."""
    ranked: dict[str, _Source] = {}
    for number, source in enumerate(sources, 1):
        try:
            source_id = name_of(pick(source, id_path) if isinstance(source, dict | list) else source)
        except LookupError:
            source_id = None
        if source_id is None:
            raise CallFailed(f"source {number} has no id at '{id_path}': {quoted(source)}; set the option idPath")
        text = next(filter(None, (text_or_none(object_or_empty(source).get(key)) for key in _TEXT_KEYS)), None)
        ranked.setdefault(source_id, _Source(len(ranked) + 1, source_id, grades.get(source_id, 0), text))
        if len(ranked) == k:
            break
    return list(ranked.values())


def _measure(gains: list[int], grades: list[int], k: int) -> dict[str, float]:
    ranks = [rank for rank, gain in enumerate(gains, 1) if gain]
    if not ranks:
        return dict.fromkeys(_MEASURES, 0.0)
    return {
        "ndcg": _discounted(gains) / _discounted(sorted(grades, reverse=True)[:k]),
        "mrr": 1 / ranks[0],
        "map": sum(found / rank for found, rank in enumerate(ranks, 1)) / len(grades),
        "precision": len(ranks) / k,
        "recall": len(ranks) / len(grades),
        "hit": 1.0,
    }


def _discounted(gains: list[int]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1) if gain)


def _shortfall(ranked: list[_Source], grades: dict[str, int], missing: list[str], k: int) -> Failure:
    if not grades:
        return Failure("the case has no relevant source", "no relevant source exists")
    best_first = sorted(grades, key=lambda source_id: -grades[source_id])
    comparison = f"expected {clip(some(best_first))}; found {clip(some(source.id for source in ranked)) or 'nothing'}"
    if not missing:
        return Failure(comparison, "relevant sources ranked low")
    reason = f"{comparison} ({len(missing):,} of {count(len(grades), 'relevant source')} not in the first {k:,})"
    if not ranked:
        return Failure(reason, "no source returned")
    return Failure(reason, "no relevant source found" if len(missing) == len(grades) else "relevant sources missing")


def check(payload: Json) -> Json:
    suite = SuiteToCheck(payload)
    return CheckAnswer(
        problems=[
            *suite.options.problems("retrieval", _OPTIONS),
            *suite.misspelt_keys(["relevant"], {"relevantIds": "relevant", "qrels": "relevant"}),
            *suite.case_problems(_faults),
        ],
        warnings=suite.case_problems(_doubts),
        keys=["relevant"],
        metrics=unit_metrics(*(f"retrieval.{name}" for name in _MEASURES)),
    ).answer()


def _faults(expect: JsonObject) -> Iterator[Fault]:
    relevant = expect.get("relevant")
    if relevant in ([], {}):
        yield Fault("'relevant' names no source", "List the ids that should be found, or remove the key.")
    elif isinstance(relevant, dict):
        for source_id, grade in relevant.items():
            if not (is_number(grade) and abs(grade) <= _HIGHEST_GRADE and grade == int(grade)):
                yield Fault(
                    f"the grade of '{clip(source_id, 60)}' must be a whole number, not {quoted(grade)}", _REMEDY
                )
    elif relevant is not None and any(isinstance(item, bool) or not name_of(item) for item in one_or_many(relevant)):
        yield Fault("'relevant' must hold ids, as text or numbers", _REMEDY)


def _doubts(expect: JsonObject) -> Iterator[Fault]:
    relevant = expect.get("relevant")
    if isinstance(relevant, dict) and not any(_faults(expect)) and not _grades(relevant):
        yield Fault("no grade in 'relevant' is above 0, so the case always scores 0", "Grade a source 1 or more.")
