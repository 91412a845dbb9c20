"""The `judge` engine: a model grades an answer by a rubric, or picks the better of two."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from punica_evals_tui.datatypes.chat import ChatReply, ChatRequest
from punica_evals_tui.datatypes.engine_answers import CheckAnswer, Finding, verdict_answer
from punica_evals_tui.datatypes.errors import CallFailed, clip, count, some
from punica_evals_tui.datatypes.json_values import Json, JsonObject, integer_or_none, list_or_empty, object_or_empty
from punica_evals_tui.datatypes.jsontext import as_text, pick
from punica_evals_tui.datatypes.rules import DeclaredMetric
from punica_evals_tui.datatypes.samples import Verdict
from punica_evals_tui.datatypes.traces import CUT_SHORT, Trace
from punica_evals_tui.engines.answer_text import is_blank, one_or_many, text_of_output
from punica_evals_tui.engines.judge import prompts, replies
from punica_evals_tui.engines.judge.prompts import COMPARE, GRADE, LIST_CLAIMS, PRESETS, Section, Task
from punica_evals_tui.engines.payloads import (
    EMPTY,
    Answer,
    Failure,
    Fault,
    Options,
    SuiteToCheck,
    amount_fault,
    choice_fault,
    positive_fault,
    text_fault,
)
from punica_evals_tui.gateway.handle import Handle

T = TypeVar("T")

_OPTIONS = {
    "model": text_fault,
    "temperature": amount_fault,
    "maxTokens": positive_fault,
    "rubric": text_fault,
    "rubricKey": text_fault,
    "preset": choice_fault(*PRESETS),
    "sources": text_fault,
}
# What other tools call these keys.
_RUBRIC_NAMES = ("rubric", "llmRubric", "criteria")
_REFERENCE_NAMES = ("groundTruth", "expectedOutput", "referenceAnswer", "ideal")
_ANY_QUESTION = "Which answer does what the question asks more correctly, completely and clearly?"
# The fields of `compare` that `score` doesn't have.
_COMPARED = ("input", "turns", "first", "second")
_PRESET_CAUSES = {"correct": "not correct", "relevant": "not relevant"}


class _Rubric(NamedTuple):
    """What the judge is asked to look for, and the preset that it comes from, if any."""

    text: str
    preset: str | None = None


def _rubric_key(options: Options) -> str | None:
    """The key of `expect` that holds a case's own rubric.

    A preset reads none unless one is named, so that it doesn't take the rubrics of the suite's other judge.
    """
    return options.text("rubricKey") or (None if options.text("preset") else "judge")


def _own_rubric(expect: JsonObject, options: Options) -> Json:
    key = _rubric_key(options)
    return expect.get(key) if key else None


def _rubric(expect: JsonObject, options: Options) -> _Rubric | None:
    """The case's own rubric, else the preset, else the option `rubric`. An empty text leaves a case ungraded."""
    text = _own_rubric(expect, options)
    if text is None and (preset := options.text("preset")):
        return _Rubric(PRESETS[preset], preset)
    text = options.text("rubric") if text is None else text
    return _Rubric(as_text(text)) if text else None


def _grading_rubric(expect: JsonObject, options: Options) -> _Rubric | None:
    """None where the judge declines the case."""
    rubric = _rubric(expect, options)
    return None if rubric and rubric.preset == "correct" and not _texts(expect.get("reference")) else rubric


def _texts(value: Json) -> list[str]:
    """One value or a list of them, as texts, without the empty ones."""
    return [text for item in one_or_many(value) if item not in (None, [], {}) and (text := as_text(item)).strip()]


async def score(payload: Json, gateway: Handle) -> Json:
    answer = Answer(payload)
    if (rubric := _grading_rubric(answer.expect, answer.options)) is None:
        return None
    return verdict_answer(await _graded(answer, rubric, gateway))


async def _graded(answer: Answer, rubric: _Rubric, gateway: Handle) -> Verdict:
    if answer.is_empty:
        return _failed(EMPTY)
    faithful = rubric.preset == "faithful"
    sections = prompts.asked(answer.input, answer.trace)
    question = next(section for section in sections if section.name == "question")
    if rubric.preset == "relevant" and is_blank(question.text) and question is sections[-1]:
        raise CallFailed("the preset 'relevant' needs a question, and the case's input is empty")
    if not faithful:  # there, a reference would seem to support claims that the sources don't
        sections += [Section("reference", text) for text in _texts(answer.expect.get("reference"))]
    if path := answer.options.text("sources") or ("sources" if faithful else None):
        passages = _passages(answer, path)
        if faithful and not passages:
            return _failed(Failure(f"'{path}' is empty, so nothing supports the answer", "no sources"), {"claims": []})
        sections.append(Section("sources", [Section("source", text) for text in passages]))
    sections.append(Section("answer", answer.text))
    text = f"{rubric.text}\n\nNote that {answer.cut_short.reason}." if answer.cut_short else rubric.text
    task, read = (LIST_CLAIMS, replies.read_claims) if faithful else (GRADE, replies.read_verdict)
    verdict, model = await _ask(gateway, answer.options, task, read, text, sections)
    verdict.detail = object_or_empty(verdict.detail) | {"model": model}
    if not verdict.cause and (not verdict.passed or verdict.scores["judge.score"] < 1):
        # The judge words each reason anew, so the rubric is what failures have in common.
        verdict.cause = _PRESET_CAUSES.get(rubric.preset or "") or f"rubric: {clip(rubric.text, 60)}"
    return verdict


def _failed(failure: Failure, detail: Json = None) -> Verdict:
    return Verdict({"judge.score": 0}, passed=False, reason=failure.reason, cause=failure.cause, detail=detail)


def _passages(answer: Answer, path: str) -> list[str]:
    """From a capability's or a recorded reply. A model has no such reply: its sources are a variable of its input."""
    has_reply = answer.trace.response is not None
    try:
        if (found := pick(answer.trace.response if has_reply else answer.input, path)) is not None:
            return _texts(found)
    except LookupError:
        pass
    holder = "target's reply" if has_reply else "case's input"
    raise CallFailed(f"the {holder} has no sources at '{path}'; set the judge's option `sources` to their dotted path")


async def compare(payload: Json, gateway: Handle) -> Json:
    fields = object_or_empty(payload)
    options = Options({name: value for name, value in fields.items() if name not in _COMPARED})
    # No `check` comes before a comparison, and a misspelt `model` must not fall back on the default one.
    if problems := _option_problems(options):
        raise CallFailed(f"{problems[0].message}. {problems[0].remedy}")
    expect = object_or_empty(fields.get("expect"))
    rubric = _rubric(expect, options) or _Rubric(_ANY_QUESTION)
    if rubric.preset == "faithful":
        raise CallFailed("the preset 'faithful' can't compare answers without their sources; use a judge with a rubric")
    sections = [
        *prompts.asked(fields.get("input", ""), Trace()),
        *(Section("later-question", as_text(turn)) for turn in list_or_empty(fields.get("turns"))),
        *(Section("reference", text) for text in _texts(expect.get("reference"))),
        *(Section(f"{place}-answer", text_of_output(fields[place])) for place in ("first", "second")),
    ]
    choice, _ = await _ask(gateway, options, COMPARE, replies.read_winner, rubric.text, sections)
    return {"winner": choice.winner, "reason": choice.reason}


# Their model calls have their own time-out and limit, and may wait their turn for a long while.
vars(score).update(timeout_seconds=None, concurrency=64)
vars(compare).update(timeout_seconds=None, concurrency=64)


async def _ask(
    gateway: Handle,
    options: Options,
    task: Task,
    read: Callable[[str, str, bool], T | None],
    rubric: str,
    sections: list[Section],
) -> tuple[T, str]:
    """What the judge said, and which model it was. A reply that can't be read is asked for once more."""
    data = "\n".join(section.text for section in sections)
    for last_try in (False, True):
        request = ChatRequest(
            messages=prompts.messages_for(task, rubric, sections, repeat_format=last_try),
            model=options.text("model"),
            temperature=options.number("temperature") or 0,
            max_tokens=integer_or_none(options.value("maxTokens")),
        )
        reply = ChatReply.from_json(await gateway.invoke("llm.chat", request.to_json()))
        # A reply that was cut off may end on a verdict that it was about to take back.
        cut = CUT_SHORT.get(reply.finish_reason or "")
        if not cut and (found := read(reply.output, data, last_try)):
            return found, reply.model
    why = f", {cut} (raise its option maxTokens)" if cut else ""
    raise CallFailed(f"the judge twice gave no {task.wanted}{why}: '{clip(reply.output, 120)}'")


def check(payload: Json) -> Json:
    suite = SuiteToCheck(payload)
    options, metrics = suite.options, [DeclaredMetric(name="judge.score", unit=True, covers_verdicts=True)]
    if problems := _option_problems(options):
        return CheckAnswer(problems=problems, metrics=metrics).answer()
    key = _rubric_key(options)
    keys = [key, "reference"] if key else ["reference"]
    other_names = dict.fromkeys(_REFERENCE_NAMES, "reference") | (dict.fromkeys(_RUBRIC_NAMES, key) if key else {})

    def faults(expect: JsonObject) -> Iterator[Fault]:
        if not isinstance(_own_rubric(expect, options), str | None):
            yield Fault("the rubric must be text", 'Write it like "Is it polite?"')

    problems = suite.case_problems(faults)
    if suite.has_only_our_engines:
        problems += suite.misspelt_keys(keys, other_names)
    graded = [case for case in suite.cases if _grading_rubric(case.keys, options)]
    lacking = _without_reference(suite)
    if graded or any(_grading_rubric(case.keys, options) for case in suite.other_cases):
        problems += _unused_references(suite)
    elif not problems:
        remedy = "Give it a rubric, or remove it from `engines`."
        message = f"judge has nothing to grade: no case has expect.{key}, and it has no option `rubric`"
        problems += lacking or [Finding(message=message, remedy=remedy)]
    return CheckAnswer(
        problems=problems,
        warnings=[] if problems else lacking,
        keys=keys,
        metrics=metrics,
        model_calls=len(graded),
        model=options.text("model"),
        sends_files_of=[case.case_id for case in graded if case.case_id and case.has_attachments],
    ).answer()


def _option_problems(options: Options) -> list[Finding]:
    problems = options.problems("judge", _OPTIONS)
    if options.value("preset") and options.value("rubric"):
        remedy = "Keep one. For both, list the judge twice, and name one of them with `as`."
        problems.append(Finding(message="judge has both a 'preset' and a 'rubric'", remedy=remedy))
    return problems


def _without_reference(suite: SuiteToCheck) -> list[Finding]:
    ids = [
        str(case.case_id)
        for case in suite.cases
        if _rubric(case.keys, suite.options) and not _grading_rubric(case.keys, suite.options)
    ]
    message = f"the preset 'correct' has no reference to grade {count(len(ids), 'case')} ({some(ids)}) by"
    remedy = 'Give each one, like "expect": {"reference": "Paris"}.'
    return [Finding(message=message, remedy=remedy, case_id=ids[0])] if ids else []


def _unused_references(suite: SuiteToCheck) -> list[Finding]:
    """The judge says that it reads `reference`, but it does so only with a rubric."""
    others_may_read = "similarity" in suite.engines or suite.engines.count("judge") > 1
    if others_may_read or not suite.has_only_our_engines or suite.ignores("reference"):
        return []
    ids = [
        str(case.case_id)
        for case in suite.cases
        if _texts(case.keys.get("reference")) and not _rubric(case.keys, suite.options)
    ]
    message = f"nothing checks the reference of {count(len(ids), 'case')} with no rubric ({some(ids)})"
    remedy = "Give each a rubric, use the judge's preset `correct`, or list `reference` in its option ignoreKeys."
    return [Finding(message=message, remedy=remedy, case_id=ids[0])] if ids else []
