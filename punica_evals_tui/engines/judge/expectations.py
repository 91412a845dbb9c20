"""`evals.judge.check`: find what the judge lacks, and count its calls, before any is paid for."""

from collections.abc import Iterator

from punica_evals_tui.datatypes.errors import count, some
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.engines import declaring
from punica_evals_tui.engines.declaring import problem, text_fault
from punica_evals_tui.engines.judge.rubrics import PRESETS, own_rubric, references_of, rubric_key, rubric_of

_OPTIONS = {
    "model": text_fault,
    "temperature": declaring.amount_fault,
    "maxTokens": declaring.positive_fault,
    "rubric": text_fault,
    "rubricKey": text_fault,
    "preset": declaring.choice_fault(*PRESETS),
    "sources": text_fault,
}
# What other tools call these keys.
_RUBRIC_NAMES = ("rubric", "llmRubric", "criteria")
_REFERENCE_NAMES = ("groundTruth", "expectedOutput", "referenceAnswer", "ideal")


def check(payload: Json) -> Json:
    metrics = [{"name": "judge.score", "unit": True, "coversVerdicts": True}]
    if problems := option_problems(payload):
        return {"problems": problems, "metrics": metrics}
    key = rubric_key(payload)
    keys = [key, "reference"] if key else ["reference"]
    other_names = dict.fromkeys(_REFERENCE_NAMES, "reference") | (dict.fromkeys(_RUBRIC_NAMES, key) if key else {})

    def faults(expect: dict[str, Json]) -> Iterator[tuple[str, str]]:
        if not isinstance(own_rubric(expect, payload), str | None):
            yield "the rubric must be text", 'Write it like "Is it polite?"'

    problems = declaring.case_problems(payload, faults)
    if declaring.only_our_engines(payload):
        problems += declaring.misspelt_keys(payload, keys, other_names)
    calls, without_reference = _count_calls(payload)
    warnings: list[Json] = []
    if without_reference:
        cases = f"{count(len(without_reference), 'case')} ({some(without_reference)})"
        message = f"the preset 'correct' has no reference to grade {cases} by"
        remedy = 'Give each one, like "expect": {"reference": "Paris"}.'
        (warnings if calls else problems).append(problem(message, remedy, without_reference[0]))
    elif not calls:
        warnings.append(problem(f"judge has nothing to grade: no case has expect.{key}, and it has no rubric option"))
    if calls and (unused := _unused_references(payload)):
        message = f"nothing checks the reference of {count(len(unused), 'case')} with no rubric ({some(unused)})"
        warnings.append(problem(message, "Give each a rubric, or use the judge's preset `correct`.", unused[0]))
    return {
        "problems": problems,
        "warnings": warnings,
        "keys": keys,
        "metrics": metrics,
        "modelCalls": calls,
        "model": payload.get("model"),
    }


def option_problems(payload: Json) -> list[Json]:
    problems = declaring.option_problems(payload, "judge", _OPTIONS)
    if payload.get("preset") and payload.get("rubric"):
        remedy = "Keep one. For both, list the judge twice, and name one of them with `as`."
        problems.append(problem("judge has both a 'preset' and a 'rubric'", remedy))
    return problems


def _count_calls(payload: Json) -> tuple[int, list[str]]:
    """How many cases will be graded, and the ids of those that can't be for want of a reference."""
    calls, without_reference = 0, []
    for case in payload["cases"]:
        expect = payload.get("expect", case["expect"])
        if rubric := rubric_of(expect, payload):
            if rubric.preset == "correct" and not references_of(expect):
                without_reference.append(case["caseId"])
            else:
                calls += 1
    return calls, without_reference


def _unused_references(payload: Json) -> list[str]:
    """The ids of the cases whose reference the judge won't look at, where no other engine could."""
    engines = payload.get("engines", [])
    if "expect" in payload or "similarity" in engines or engines.count("judge") > 1:
        return []
    cases = payload["cases"] if declaring.only_our_engines(payload) else []
    return [c["caseId"] for c in cases if references_of(c["expect"]) and not rubric_of(c["expect"], payload)]
