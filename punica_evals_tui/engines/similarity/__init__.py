"""The `similarity` engine: how close an answer is to a reference answer. It gives scores, and no verdict."""

from collections.abc import Iterator

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import CallFailed, clip, suggest
from punica_evals_tui.datatypes.jsontext import Json, as_text, is_number
from punica_evals_tui.engines import answers, declaring
from punica_evals_tui.engines.answer_text import answer_of, is_blank
from punica_evals_tui.engines.similarity import measures
from punica_evals_tui.gateway.handle import Handle

_BY_WORDS = {"exact": measures.exact, "f1": measures.f1, "rougeL": measures.rouge_l}
_MEASURES = (*_BY_WORDS, "cosine")


async def score(payload: Json, gateway: Handle) -> Json:
    if answers.expected(payload, "reference") is None:
        return None
    wanted = _wanted(payload)
    answers.fail_on_first(_faults(payload["expect"], wanted))
    answer, references = answer_of(payload)[0], _references(payload["expect"])
    if is_blank(answer):
        reason = f"the answer is empty: expected {answers.quoted(references[0])}"
        return {"scores": {f"similarity.{name}": 0.0 for name in wanted}, "reason": reason}
    found: dict[str, list[float]] = await answers.without_blocking(
        sum(len(answer) + len(reference) for reference in references),
        lambda: {name: [_BY_WORDS[name](answer, text) for text in references] for name in wanted if name != "cosine"},
    )
    if "cosine" in wanted:
        reply = await gateway.invoke("llm.embed", {"texts": [answer, *references], "model": payload.get("model")})
        own, *others = reply["embeddings"]
        found["cosine"] = [measures.cosine(own, other) for other in others]
    scores = {f"similarity.{name}": max(found[name]) for name in wanted}
    if min(scores.values()) == 1:
        return {"scores": scores}
    closest = max(range(len(references)), key=lambda index: sum(each[index] for each in found.values()))
    comparison = f"expected {answers.quoted(references[closest], 120)}, found {answers.quoted(answer, 120)}"
    return {"scores": scores, "reason": comparison}


# Its embeddings have their own time-out, and are sent in batches only where many answers wait at once.
score.timeout_seconds = None  # type: ignore[attr-defined]
score.concurrency = 256  # type: ignore[attr-defined]


def _wanted(payload: Json) -> list[str]:
    chosen = payload.get("measures") or "f1"
    return list(dict.fromkeys(chosen)) if isinstance(chosen, list) else [chosen]


def _references(expect: dict[str, Json]) -> list[str]:
    reference = expect["reference"]
    return [as_text(each) for each in (reference if isinstance(reference, list) else [reference])]


async def check(payload: Json, gateway: Handle) -> Json:
    options = {"measures": _measures_fault, "model": declaring.text_fault}
    if problems := declaring.option_problems(payload, "similarity", options):
        return {"problems": problems}
    wanted = _wanted(payload)
    return {
        "problems": [
            *await _model_problems(payload.get("model"), "cosine" in wanted, gateway),
            *declaring.misspelt_keys(payload, ["reference"]),
            *declaring.case_problems(payload, lambda expect: _faults(expect, wanted)),
        ],
        "keys": ["reference"],
        # A cosine may be negative.
        "metrics": [{"name": f"similarity.{name}", "unit": name != "cosine"} for name in wanted],
    }


async def _model_problems(model: str | None, needed: bool, gateway: Handle) -> list[Json]:
    if not needed:
        remedy = "Add cosine to the option measures, or remove model."
        return [declaring.problem("only the measure cosine uses similarity's option 'model'", remedy)] if model else []
    if not model:
        remedy = "Set the option model to the profile of an embedding model in llm-profiles.yaml."
        return [declaring.problem("cosine needs an embedding model", remedy)]
    try:
        # With no texts, this vets the profile and sends nothing.
        await gateway.invoke("llm.embed", {"texts": [], "model": model})
    except CallFailed as error:
        return [declaring.problem(str(error))]
    return []


def _measures_fault(value: Json) -> str | None:
    for name in value if isinstance(value, list) and value else [value]:
        if name not in _MEASURES:
            return f"has no measure '{clip(as_text(name), 40)}' ({suggest(as_text(name), _MEASURES)})"
    return None


def _faults(expect: dict[str, Json], wanted: list[str]) -> Iterator[tuple[str, str]]:
    if (reference := expect.get("reference")) is None:
        return
    given = reference if isinstance(reference, list) and reference else [reference]
    if not all(is_number(each) or (isinstance(each, str) and each.strip()) for each in given):
        yield "'reference' must be text, or a list of texts", 'Write it like "Paris", or ["Paris", "Paris, France"].'
    elif "rougeL" in wanted:
        # Its time and memory grow with the product of the two lengths.
        long = (text for text in _references(expect) if len(text) > limits.ROUGE_REFERENCE_WORDS)
        if any(len(measures.rouge_words(text)) > limits.ROUGE_REFERENCE_WORDS for text in long):
            message = f"'reference' is longer than rougeL's limit of {limits.ROUGE_REFERENCE_WORDS:,} words"
            yield message, "Shorten it, or use the measure f1."
