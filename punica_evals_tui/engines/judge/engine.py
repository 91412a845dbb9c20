"""`evals.judge.score` and `evals.judge.compare`."""

from collections.abc import Callable

from punica_evals_tui.datatypes.errors import CallFailed, clip
from punica_evals_tui.datatypes.jsontext import Json, as_text, pick
from punica_evals_tui.datatypes.traces import CUT_SHORT
from punica_evals_tui.engines.answer_text import answer_of, cut_short, is_blank, said_nothing, text_of_output
from punica_evals_tui.engines.judge import prompts, replies
from punica_evals_tui.engines.judge.expectations import option_problems
from punica_evals_tui.engines.judge.prompts import COMPARE, GRADE, LIST_CLAIMS, Section, Task
from punica_evals_tui.engines.judge.rubrics import Rubric, references_of, rubric_of, texts_of
from punica_evals_tui.gateway.handle import Handle

_ANY_QUESTION = "Which answer does what the question asks more correctly, completely and clearly?"
_COMPARED = ("input", "turns", "first", "second")
# For each task: how a reply is read, and what one that can't be read lacks.
_READERS: dict[Task, tuple[Callable[[str, str, bool], Json], str]] = {
    GRADE: (replies.read_verdict, "verdict with a score from 0 to 1"),
    LIST_CLAIMS: (replies.read_claims, "list of claims"),
    COMPARE: (replies.read_winner, "winner"),
}


async def score(payload: Json, gateway: Handle) -> Json:
    expect = payload.get("expect")
    rubric, references = rubric_of(expect, payload), references_of(expect)
    if rubric is None or (rubric.preset == "correct" and not references):
        return None
    answer, call = answer_of(payload)
    if said_nothing(answer, call):
        return _failed("the answer is empty")
    faithful = rubric.preset == "faithful"
    sections = prompts.asked(call)
    if rubric.preset == "relevant" and is_blank(sections[-1].text):
        raise CallFailed("the preset 'relevant' needs a question, and the case's input is empty")
    # For `faithful`, a reference would seem to support claims that the sources don't.
    sections += [] if faithful else [Section("reference", text) for text in references]
    if path := payload.get("sources") or ("sources" if faithful else None):
        passages = _passages(call, path)
        if faithful and not passages:
            return _failed(f"'{path}' is empty, so nothing supports the answer") | {"detail": {"claims": []}}
        sections.append(Section("sources", [Section("source", text) for text in passages]))
    sections.append(Section("answer", answer))
    text = f"{rubric.text}\n\nNote that {cut}." if (cut := cut_short(call)) else rubric.text
    verdict, model = await _ask(gateway, payload, LIST_CLAIMS if faithful else GRADE, text, sections)
    return verdict | {"detail": verdict.get("detail", {}) | {"model": model}}


async def compare(payload: Json, gateway: Handle) -> Json:
    # No `check` comes before a comparison, and a misspelt `model` must not fall back on the default one.
    if problems := option_problems({name: value for name, value in payload.items() if name not in _COMPARED}):
        raise CallFailed(f"{problems[0]['message']}. {problems[0]['remedy']}")
    expect = payload.get("expect")
    rubric = rubric_of(expect, payload) or Rubric(_ANY_QUESTION)
    if rubric.preset == "faithful":
        raise CallFailed("the preset 'faithful' can't compare answers without their sources; use a judge with a rubric")
    sections = [
        *prompts.asked({"input": payload.get("input", "")}),
        *(Section("later-question", as_text(turn)) for turn in payload.get("turns", ())),
        *(Section("reference", text) for text in references_of(expect)),
        *(Section(f"{place}-answer", text_of_output(payload[place])) for place in ("first", "second")),
    ]
    return (await _ask(gateway, payload, COMPARE, rubric.text, sections))[0]


for _capability in (score, compare):
    # Their model calls have their own time-out and limit, and may wait their turn for a long while.
    _capability.timeout_seconds = None  # type: ignore[attr-defined]
    _capability.concurrency = 64  # type: ignore[attr-defined]


def _failed(reason: str) -> dict[str, Json]:
    return {"scores": {"judge.score": 0}, "pass": False, "reason": reason}


def _passages(call: dict[str, Json], path: str) -> list[str]:
    """From a capability's or a recorded reply. A model has no such reply: its sources are a variable of its input."""
    where = "response" if "response" in call else "input"
    try:
        if (found := pick(call.get(where), path)) is not None:
            return texts_of(found)
    except LookupError:
        pass
    holder = "target's reply" if where == "response" else "case's input"
    raise CallFailed(f"the {holder} has no sources at '{path}'; set the judge's option `sources` to their dotted path")


async def _ask(gateway: Handle, options: Json, task: Task, rubric: str, sections: list[Section]) -> tuple[Json, str]:
    """What the judge said, and which model it was. A reply that can't be read is asked for once more."""
    read, wanted = _READERS[task]
    system, user = prompts.messages_for(task, rubric, sections)
    data = "\n".join(section.text for section in sections)
    request = {"temperature": 0} | {
        key: options[key] for key in ("model", "temperature", "maxTokens") if key in options
    }
    for last_try in (False, True):
        reply = await gateway.invoke("llm.chat", {**request, "messages": [system, user]})
        # A reply that was cut off may end on a verdict that it was about to take back.
        cut = CUT_SHORT.get(reply["finishReason"])
        if not cut and (found := read(reply["output"] or "", data, last_try)):
            return found, reply["model"]
        user = {"role": "user", "content": f"{user['content']}\n{task.format}"}
    why = f", {cut} (raise its option maxTokens)" if cut else ""
    raise CallFailed(f"the judge twice gave no {wanted}{why}: '{clip(reply['output'] or '', 120)}'")
