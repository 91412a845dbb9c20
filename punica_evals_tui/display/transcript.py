"""A case and its samples in full, as `show` prints them."""

from rich.text import Text

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.datatypes.samples import Sample, Verdict
from punica_evals_tui.display import answers, figures
from punica_evals_tui.display.details import detail_view
from punica_evals_tui.display.tables import Outline
from punica_evals_tui.display.text import block, line, lines, plain
from punica_evals_tui.display.timeline import Departure, faulty_step, is_conversation, timeline
from punica_evals_tui.operations.suite_state import SuiteState

_SCORES_SHOWN = 12
_HINT = "--full shows all"


def _without(reply: Json, path: list[str]) -> Json:
    if not (isinstance(reply, dict) and path[0] in reply):
        return reply
    inner = _without(reply[path[0]], path[1:]) if path[1:] else None
    return {key: inner if key == path[0] else value for key, value in reply.items() if key != path[0] or inner}


def rest_of_reply(state: SuiteState, sample: Sample) -> Json:
    """What a reply holds beside its answer and its conversation, such as sources. None where that is nothing."""
    reply, target = sample.trace.response, state.setup.target_of(sample.variant)
    for setting in ("output", "messages"):
        if isinstance(path := target.get(setting), str):
            reply = None if path == "." else _without(reply, path.split("."))
    return None if reply in ({}, sample.output) else reply


def _scores(said: Verdict, full: bool) -> Text:
    """Of many scores, the lowest."""
    scores = list(said.scores.items())
    if not full and len(scores) > _SCORES_SHOWN:
        scores = sorted(scores, key=lambda named: named[1])[:_SCORES_SHOWN]
    text = ", ".join(f"{name} {figures.number(score)}" for name, score in scores)
    left_out = len(said.scores) - len(scores)
    return plain(f"{text}, and {left_out:,} more, none lower" if left_out else text, "dim")


def verdicts(sample: Sample, *, full: bool = False) -> Outline:
    """Each engine's verdict, scores and detail. `full` adds every score, and details that have no view."""
    outline = Outline()
    for engine, said in sample.verdicts.items():
        outline.add(0, answers.verdict(engine, said)).add(1, _scores(said, full))
        outline.extend(detail_view(said.detail, others=full), 1)
    return outline


def _sample(state: SuiteState, sample: Sample, left: Departure | None, full: bool) -> Outline:
    outline, messages = Outline(), sample.trace.messages
    left = left if left and left.sample == sample.number else None
    if messages and (full or is_conversation(messages)):
        steps = timeline(messages, unfolded=full, hint=_HINT, marked=faulty_step(sample, left))
        outline.add(0, Text("conversation:", "dim")).extend(steps, 1).add(0, Text("answer:", "dim"))
    outline.add(0, answers.answer(sample))
    if (rest := rest_of_reply(state, sample)) is not None:
        outline.add(0, Text("also in the reply:", "dim")).add(1, block(rest, "dim"))
    outline.extend(verdicts(sample, full=full))
    if left:
        outline.extend(left.outline("the baseline" if state.variant is None else "the reference"))
    return outline


def case_text(state: SuiteState, case: Case, left: Departure | None, *, full: bool) -> Text:
    """`left` is where a regressed case left the earlier path."""
    variant = "" if state.variant is None else f" ({state.variant})"
    parts = [line(f"{state.id} / {case.id}{variant}", "bold"), answers.question(case)]
    if tags := state.tags(case.id):
        parts.append(line("tags: " + ", ".join(tags), "magenta"))
    parts += [plain(f"note: {note}", "magenta") for note in state.notes(case.id)]
    marks = state.marks(case.id)
    for sample in state.samples_of(case.id):
        facts = (marks[sample.number - 1], answers.call_facts(sample))
        parts.append(answers.label(f"--- sample {sample.number}", ", ".join(filter(None, facts))))
        parts.append(_sample(state, sample, left, full).text())
    return lines(*parts, Text())
