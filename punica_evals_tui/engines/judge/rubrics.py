"""Which rubric a case is graded by, and what else of its `expect` the judge sees."""

from typing import NamedTuple

from punica_evals_tui.datatypes.jsontext import Json, as_text

PRESETS = {
    "faithful": (
        "List every claim of fact that the answer makes, one by one, and say whether the sources support it. "
        "A claim is supported only if the sources state it or it follows directly from them. What you know "
        "yourself, and what the question says, is no support. Greetings, questions and refusals are not claims."
    ),
    "correct": (
        "Is the answer correct, taking the reference as the truth? Where there are several references, agreeing "
        "with one is enough. Wording doesn't matter, nor does extra detail that contradicts nothing. Fail an answer "
        "that contradicts the reference, leaves out what the question asks for, or offers several conflicting "
        "answers. The score is the share of what was asked that it gets right."
    ),
    "relevant": (
        "Does the answer address the question that was asked? Don't judge whether it is true. Fail an answer that "
        "is about something else, evades or refuses, or only repeats the question. The score is lower the more "
        "of the question it leaves open, and the more of it is off the subject."
    ),
}


class Rubric(NamedTuple):
    """What the judge is asked to look for, and the preset that it comes from, if any."""

    text: str
    preset: str | None = None


def rubric_key(options: Json) -> str | None:
    """The key of `expect` that holds a case's own rubric.

    A preset reads none unless one is named, so that it doesn't take the rubrics of the suite's other judge.
    """
    return options.get("rubricKey") or (None if options.get("preset") else "judge")


def own_rubric(expect: Json, options: Json) -> Json:
    return expect.get(rubric_key(options)) if isinstance(expect, dict) else None


def rubric_of(expect: Json, options: Json) -> Rubric | None:
    """The case's own rubric, else the preset, else the option `rubric`. An empty text leaves a case ungraded."""
    text = own_rubric(expect, options)
    if text is None and (preset := options.get("preset")):
        return Rubric(PRESETS[preset], preset)
    text = options.get("rubric") if text is None else text
    return Rubric(as_text(text)) if text else None


def references_of(expect: Json) -> list[str]:
    return texts_of(expect.get("reference") if isinstance(expect, dict) else None)


def texts_of(value: Json) -> list[str]:
    """One value or a list of them, as texts, without the empty ones."""
    items = value if isinstance(value, list) else [value]
    return [text for item in items if item not in (None, [], {}) and (text := as_text(item)).strip()]
