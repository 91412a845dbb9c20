"""One answer in full, as the inspector, the awaiting list and the reader show it."""

from collections.abc import Sequence

from rich.console import RenderableType
from rich.text import Text

from punica_evals_tui.datatypes.cases import Decision
from punica_evals_tui.datatypes.errors import clip
from punica_evals_tui.datatypes.samples import Verdict
from punica_evals_tui.datatypes.traces import Message
from punica_evals_tui.display import answers, figures
from punica_evals_tui.display.answers import label, preview
from punica_evals_tui.display.details import detail_view
from punica_evals_tui.display.layout import Clipped, Deferred, spaced, stack
from punica_evals_tui.display.rendering import Rendered
from punica_evals_tui.display.text import block, line, lines, plain
from punica_evals_tui.display.timeline import is_conversation, timeline
from punica_evals_tui.panel.inspection import Answer, Inspection
from punica_evals_tui.panel.pages.case import answer_text, complaints, departure, question, tally, titled
from punica_evals_tui.panel.shell import Shell

_EARLIER_SHOWN = 2
_SCORES_SHOWN = 12
_UNFOLD = "U unfolds"


def earlier_decisions(answer: Answer) -> list[Decision]:
    """On the case's other answers."""
    own = answer.row.decision if answer.row else None
    return [decision for decision in answer.state.decisions.get(answer.case.id, ()) if decision != own]


def standing(panel: Shell, answer: Answer) -> Text:
    """What engines and people have said so far. It goes above the answer, which may be long."""
    row, earlier = answer.row, earlier_decisions(answer)
    said = complaints(answer)
    if answer.blind:
        said.append(Text("A spot check: the engines' verdicts are hidden until you decide.", "blue"))
    if row and row.decision:
        said.append(answers.ruling(row.decision))
    if row and (note := panel.notes.get(row.key)):
        said.append(plain(f"note: {note.text} (saved with y or n)", "yellow"))
    # The latest; rejections and those with notes go before the others.
    for decision in sorted(earlier, key=lambda d: (d.verdict == "fail", bool(d.note)))[-_EARLIER_SHOWN:]:
        word = line("✓ passed", "green") if decision.verdict == "pass" else line("✗ failed", "red")
        about = line(f"note: {decision.note}") if decision.note else Text(clip(preview(decision.output), 32), "dim")
        said.append(Text.assemble(("An earlier answer ", "dim"), word, "  ", about))
    return lines(*said)


def heading(answer: Answer) -> Text:
    planned = answer.state.setup.samples_for(answer.case)
    times = f"came {len(answer.samples)} of {planned} times" if planned > 1 else ""
    facts = [times, answer.state.variant, answer.sample.trace.cut_short]
    return label("Answer") + "  " + tally(answer)[:1] + line("  " + ", ".join(filter(None, facts)), "dim")


def answer_page(inspection: Inspection, answer: Answer, height: int) -> RenderableType:
    top = stack(question(answer.case, height), standing(inspection.panel, answer))
    return spaced([top, stack(heading(answer), answer_text(answer)), particulars(inspection, answer)])


def particulars(inspection: Inspection, answer: Answer, *, whole_question: bool = False) -> RenderableType:
    """All that follows the answer itself. It is made only once it comes into view."""
    return Deferred(lambda: spaced(_particulars(inspection, answer, whole_question)))


def _particulars(inspection: Inspection, answer: Answer, whole_question: bool) -> list[RenderableType | None]:
    sample, case, trace = answer.sample, answer.case, answer.sample.trace
    checks = [_check(engine, said) for engine, said in sample.verdicts.items() if not (answer.blind or said.declined)]
    messages = answer.state.messages_of(case, sample)
    told = _messages(inspection, answer, messages)
    extras = {"Thinking": trace.thinking, "Whole reply": trace.response}
    return [
        answers.earlier_decisions(sample.output, earlier_decisions(answer)) if answer.row else None,
        told if is_conversation(messages) else None,
        stack(label("Checks"), *checks) if checks else None,
        titled("Question", answers.question(case)) if whole_question else None,
        titled("Expect", block(case.expect)) if whole_question and case.expect is not None else None,
        titled("Call", line(facts, "dim")) if (facts := answers.call_facts(sample)) else None,
        None if is_conversation(messages) else told,
        *(stack(label(title), Rendered(value)) for title, value in extras.items() if value is not None),
    ]


def _check(engine: str, said: Verdict) -> RenderableType:
    scores = [line(f"  {figures.number(score):>5}  {name}", "dim") for name, score in said.scores.items()]
    return stack(
        answers.verdict(engine, said),
        detail_view(said.detail),
        Clipped(lines(*scores), _SCORES_SHOWN) if scores else None,
    )


def _messages(inspection: Inspection, answer: Answer, messages: Sequence[Message]) -> RenderableType | None:
    """The conversation as a timeline; or, for one question and its answer, the prompt as it was sent."""
    unfolded = inspection.panel.unfolded
    if not is_conversation(messages):
        sent = [message for message in messages if message.role != "assistant"]
        return (
            stack(label("Prompt", "as it was sent"), timeline(sent, unfolded=unfolded, hint=_UNFOLD)) if sent else None
        )
    is_compared = answer.state is inspection.state and not answer.blind
    found = departure(inspection, answer.case.id) if is_compared else None
    step = found.step if found and found.sample in [sample.number for sample in answer.samples] else 0
    return stack(label("Conversation"), timeline(messages, unfolded=unfolded, hint=_UNFOLD, marked=step))
