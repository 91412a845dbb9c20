"""The `similarity` engine: how close an answer is to a reference answer. Only `minCosine` gives a verdict."""

from collections.abc import Iterator

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.engine_answers import CheckAnswer, Finding, verdict_answer
from punica_evals_tui.datatypes.errors import CallFailed, clip, suggest
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, number_or_none, object_or_empty
from punica_evals_tui.datatypes.jsontext import as_text, is_number
from punica_evals_tui.datatypes.rules import DeclaredMetric
from punica_evals_tui.datatypes.samples import Verdict
from punica_evals_tui.engines.answer_text import is_blank, one_or_many, quoted, without_blocking
from punica_evals_tui.engines.payloads import (
    EMPTY,
    Answer,
    Fault,
    Options,
    SuiteToCheck,
    refuse_first,
    text_fault,
    unit_metrics,
)
from punica_evals_tui.engines.similarity import measures
from punica_evals_tui.gateway.handle import Handle

_BY_WORDS = {"exact": measures.exact, "f1": measures.f1, "rougeL": measures.rouge_l}
_MEASURES = (*_BY_WORDS, "cosine")
_KEYS = ["reference", "minCosine"]


async def score(payload: Json, gateway: Handle) -> Json:
    answer = Answer(payload)
    if answer.expect.get("reference") is None:
        return None
    min_cosine = number_or_none(answer.expect.get("minCosine"))
    wanted = _wanted(answer.options, with_cosine=min_cosine is not None)
    refuse_first(_faults(answer.expect, wanted))
    answer.require_text("similarity")
    references = _references(answer.expect)
    if is_blank(answer.text):
        scores = {f"similarity.{name}": 0.0 for name in wanted}
        verdict = Verdict(scores, reason=f"{EMPTY.reason}: expected {quoted(references[0])}", cause=EMPTY.cause)
    else:
        verdict = _closeness(await _measured(answer, references, wanted, gateway), answer.text, references)
    if min_cosine is not None:
        verdict.passed = verdict.scores["similarity.cosine"] >= min_cosine and not (answer.is_empty or answer.cut_short)
        verdict.scores["similarity.pass"] = float(verdict.passed)
        if answer.cut_short:
            verdict.reason, verdict.cause = answer.cut_short
    return verdict_answer(verdict)


# Its embeddings have their own time-out, and are sent in batches only where many answers wait at once.
vars(score).update(timeout_seconds=None, concurrency=256)


async def _measured(
    answer: Answer, references: list[str], wanted: list[str], gateway: Handle
) -> dict[str, list[float]]:
    """By measure, the score against each reference."""
    text, by_words = answer.text, [name for name in wanted if name in _BY_WORDS]
    found = await without_blocking(
        sum(len(text) + len(reference) for reference in references),
        lambda: {name: [_BY_WORDS[name](text, reference) for reference in references] for name in by_words},
    )
    if "cosine" in wanted:
        reply = await gateway.invoke("llm.embed", {"texts": [text, *references], "model": answer.options.text("model")})
        own, *others = (
            [number_or_none(number) or 0.0 for number in list_or_empty(vector)]
            for vector in list_or_empty(object_or_empty(reply).get("embeddings"))
        )
        found["cosine"] = [measures.cosine(own, other) for other in others]
    return {name: found[name] for name in wanted}


def _closeness(measured: dict[str, list[float]], text: str, references: list[str]) -> Verdict:
    scores = {f"similarity.{name}": max(found) for name, found in measured.items()}
    if min(scores.values()) == 1:
        return Verdict(scores)
    closest = max(range(len(references)), key=lambda index: sum(found[index] for found in measured.values()))
    reason = f"expected {quoted(references[closest], 120)}, found {quoted(text, 120)}"
    cause = "partly like the reference" if max(scores.values()) > 0 else "nothing like the reference"
    return Verdict(scores, reason=reason, cause=cause)


def _wanted(options: Options, *, with_cosine: bool) -> list[str]:
    names = [as_text(name) for name in one_or_many(options.value("measures") or "f1")]
    return list(dict.fromkeys([*names, "cosine"] if with_cosine else names))


def _references(expect: JsonObject) -> list[str]:
    return [as_text(reference) for reference in one_or_many(expect["reference"])]


async def check(payload: Json, gateway: Handle) -> Json:
    suite = SuiteToCheck(payload)
    if problems := suite.options.problems("similarity", {"measures": _measures_fault, "model": text_fault}):
        return CheckAnswer(problems=problems).answer()
    has_verdicts = bool(suite.values_of("minCosine"))
    wanted = _wanted(suite.options, with_cosine=has_verdicts)
    metrics = unit_metrics("similarity.pass") if has_verdicts else []
    for name in wanted:
        metric = f"similarity.{name}"
        metrics += [DeclaredMetric(name=metric, worst=-1)] if name == "cosine" else unit_metrics(metric)
    return CheckAnswer(
        problems=[
            *await _model_problems(suite.options.text("model"), "cosine" in wanted, gateway),
            *suite.misspelt_keys(_KEYS),
            *suite.case_problems(lambda expect: _faults(expect, wanted)),
        ],
        keys=_KEYS,
        metrics=metrics,
    ).answer()


async def _model_problems(model: str | None, needed: bool, gateway: Handle) -> list[Finding]:
    if not needed:
        message = "only the measure cosine uses similarity's option 'model'"
        return [Finding(message=message, remedy="Add cosine to the option measures, or remove model.")] if model else []
    if not model:
        remedy = "Set the option model to the profile of an embedding model in llm-profiles.yaml."
        return [Finding(message="cosine needs an embedding model", remedy=remedy)]
    try:
        # With no texts, this vets the profile and sends nothing.
        await gateway.invoke("llm.embed", {"texts": [], "model": model})
    except CallFailed as error:
        return [Finding(message=str(error))]
    return []


def _measures_fault(value: Json) -> str | None:
    for name in one_or_many(value) or [value]:
        if name not in _MEASURES:
            return f"has no measure '{clip(as_text(name), 40)}' ({suggest(as_text(name), _MEASURES)})"
    return None


def _faults(expect: JsonObject, wanted: list[str]) -> Iterator[Fault]:
    reference, min_cosine = expect.get("reference"), expect.get("minCosine")
    if min_cosine is not None and not (is_number(min_cosine) and -1 < min_cosine <= 1 and reference is not None):
        remedy = 'Write it like {"reference": "Paris", "minCosine": 0.75}.'
        yield Fault("'minCosine' must be a number above -1 and up to 1, with a 'reference' beside it", remedy)
    if reference is None:
        return
    if reference == [] or not all(is_number(each) or not text_fault(each) for each in one_or_many(reference)):
        remedy = 'Write it like "Paris", or ["Paris", "Paris, France"].'
        yield Fault("'reference' must be text, or a list of texts", remedy)
    elif "rougeL" in wanted:
        # Its time and memory grow with the product of the two lengths.
        long = (text for text in _references(expect) if len(text) > limits.ROUGE_REFERENCE_WORDS)
        if any(len(measures.rouge_words(text)) > limits.ROUGE_REFERENCE_WORDS for text in long):
            message = f"'reference' is longer than rougeL's limit of {limits.ROUGE_REFERENCE_WORDS:,} words"
            yield Fault(message, "Shorten it, or use the measure f1.")
