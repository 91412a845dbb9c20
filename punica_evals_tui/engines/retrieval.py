"""The `retrieval` engine: how well a ranked list of sources finds the relevant ones, by trec_eval's measures."""

import math
from collections.abc import Iterator
from itertools import islice

from punica_evals_tui.datatypes.errors import CallFailed, clip, count, some
from punica_evals_tui.datatypes.jsontext import Json, is_number, pick
from punica_evals_tui.engines import answers, declaring
from punica_evals_tui.engines.answer_text import answer_of, parse_json

_MEASURES = ("ndcg", "mrr", "map", "precision", "recall", "hit")
_OPTIONS = {"path": declaring.text_fault, "idPath": declaring.text_fault, "k": declaring.positive_fault}
_REMEDY = 'Write it like ["doc-1", "doc-7"], or with grades like {"doc-1": 2, "doc-7": 1}.'
_TEXT_KEYS = ("text", "content", "page_content", "snippet", "title")
_HIGHEST_GRADE = 1_000_000
# `detail` lists this many of the first sources, of the relevant ones after them, and of the missing ones.
_MOST_LISTED = 20


async def score(payload: Json) -> Json:
    relevant = answers.expected(payload, "relevant")
    if relevant is None:
        return None
    answers.fail_on_first(_faults(payload["expect"]))
    grades, k = _grades(relevant), int(payload.get("k") or 10)
    ranked = _first_distinct(_sources(payload), payload.get("idPath") or "id", k)
    gains = [grades.get(source_id, 0) for source_id in ranked]
    measured = _measure(gains, list(grades.values()), k)
    missing = [source_id for source_id in grades if source_id not in ranked]
    return {
        "scores": {f"retrieval.{name}": measured[name] for name in _MEASURES},
        "reason": _reason(list(ranked), grades, missing, k) if missing or measured["ndcg"] < 1 else "",
        "detail": {"ranked": _listed(ranked, gains), "missing": missing[:_MOST_LISTED]},
    }


def _grades(relevant: Json) -> dict[str, int]:
    """The relevant ids only: a grade of 0 or less marks one that was judged and is not."""
    if isinstance(relevant, dict):
        return {source_id: int(grade) for source_id, grade in relevant.items() if grade > 0}
    return {str(answers.name_of(item)): 1 for item in (relevant if isinstance(relevant, list) else [relevant])}


def _sources(payload: Json) -> list[Json]:
    path = payload.get("path") or "sources"
    reply = answer_of(payload)[1].get("response", payload.get("output"))
    try:
        reply = parse_json(reply) if isinstance(reply, str) else reply
        sources = reply if isinstance(reply, list) and not payload.get("path") else pick(reply, path)
    except (ValueError, LookupError):
        has = (
            f"it has {clip(some(reply), 120)}"
            if isinstance(reply, dict) and reply
            else f"it is {answers.quoted(reply)}"
        )
        raise CallFailed(f"the reply has no list at '{path}' ({has}); set the option path") from None
    if not isinstance(sources, list):
        raise CallFailed(f"the reply's '{path}' is {answers.quoted(sources)}, not a list of sources")
    return sources


def _first_distinct(sources: list[Json], id_path: str, k: int) -> dict[str, Json]:
    """The first k sources by id, in rank order. A repeat takes no rank."""
    ranked: dict[str, Json] = {}
    for number, source in enumerate(sources, 1):
        try:
            source_id = answers.name_of(pick(source, id_path) if isinstance(source, dict | list) else source)
        except LookupError:
            source_id = None
        if source_id is None:
            raise CallFailed(
                f"source {number} has no id at '{id_path}': {answers.quoted(source)}; set the option idPath"
            )
        ranked.setdefault(source_id, source)
        if len(ranked) == k:
            break
    return ranked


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


def _reason(ranked: list[str], grades: dict[str, int], missing: list[str], k: int) -> str:
    if not grades:
        return "the case has no relevant source"
    best_first = sorted(grades, key=lambda source_id: -grades[source_id])
    comparison = f"expected {clip(some(best_first))}; found {clip(some(ranked)) or 'nothing'}"
    if not missing:
        return comparison
    return f"{comparison} ({len(missing):,} of {count(len(grades), 'relevant source')} not in the first {k:,})"


def _listed(ranked: dict[str, Json], gains: list[int]) -> list[Json]:
    rows = []
    wanted = (row for row in enumerate(zip(ranked, gains, strict=True), 1) if row[0] <= _MOST_LISTED or row[1][1])
    for rank, (source_id, gain) in islice(wanted, 2 * _MOST_LISTED):
        source = ranked[source_id] if isinstance(ranked[source_id], dict) else {}
        text = next((source[key] for key in _TEXT_KEYS if isinstance(source.get(key), str)), None)
        rows.append({"rank": rank, "id": source_id, "grade": gain} | ({"text": clip(text, 120)} if text else {}))
    return rows


def check(payload: Json) -> Json:
    return {
        "problems": [
            *declaring.option_problems(payload, "retrieval", _OPTIONS),
            *declaring.misspelt_keys(payload, ["relevant"], {"relevantIds": "relevant", "qrels": "relevant"}),
            *declaring.case_problems(payload, _faults),
        ],
        "warnings": declaring.case_problems(payload, _doubts),
        "keys": ["relevant"],
        "metrics": declaring.unit_metrics(*(f"retrieval.{name}" for name in _MEASURES)),
    }


def _faults(expect: dict[str, Json]) -> Iterator[tuple[str, str]]:
    relevant = expect.get("relevant")
    if relevant in ([], {}):
        yield "'relevant' names no source", "List the ids that should be found, or remove the key."
    elif isinstance(relevant, dict):
        for source_id, grade in relevant.items():
            if not (is_number(grade) and abs(grade) <= _HIGHEST_GRADE and grade == int(grade)):
                yield (
                    f"the grade of '{clip(source_id, 60)}' must be a whole number, not {answers.quoted(grade)}",
                    _REMEDY,
                )
    elif relevant is not None:
        items = relevant if isinstance(relevant, list) else [relevant]
        if any(isinstance(item, bool) or answers.name_of(item) is None for item in items):
            yield "'relevant' must hold ids, as text or numbers", _REMEDY


def _doubts(expect: dict[str, Json]) -> Iterator[tuple[str, str]]:
    if isinstance(relevant := expect.get("relevant"), dict) and not any(_faults(expect)) and not _grades(relevant):
        yield "no grade in 'relevant' is above 0, so the case always scores 0", "Grade a source 1 or more."
