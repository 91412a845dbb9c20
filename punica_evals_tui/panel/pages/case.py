"""A case in full, for a list's detail and for the reader: its question, its answers, and what was said of them."""

from collections.abc import Sequence

from rich.console import RenderableType
from rich.text import Text

from punica_evals_tui.datatypes.cases import Case, Decision
from punica_evals_tui.datatypes.errors import clip, count
from punica_evals_tui.datatypes.runs import Approval
from punica_evals_tui.datatypes.samples import Verdict
from punica_evals_tui.datatypes.traces import is_empty
from punica_evals_tui.display import answers, figures, findings
from punica_evals_tui.display.answers import label, preview
from punica_evals_tui.display.details import detail_view
from punica_evals_tui.display.layout import Clipped, Columns, Deferred, Hanging, OneLine, spaced, stack
from punica_evals_tui.display.rendering import PREVIEW_CHARACTERS, Rendered
from punica_evals_tui.display.text import block, line, lines, plain
from punica_evals_tui.display.timeline import (
    Departure,
    arguments_text,
    faulty_step,
    first_departure,
    is_conversation,
    timeline,
)
from punica_evals_tui.operations.answers import Answer, answers_to
from punica_evals_tui.operations.cases import REFERENCE, Side
from punica_evals_tui.panel.inspection import Inspection
from punica_evals_tui.panel.pages.runs import run_name
from punica_evals_tui.panel.widgets.parts import hint

_ANSWERS_SHOWN = 10
_CALLS_SHOWN = 6
_EARLIER_SHOWN = 2
_SCORE_LINES = 4
_READER_CHARACTERS = 500_000
_TITLE_WIDTH = 10
_UNFOLD = "→ unfolds"


def approval_page(call: Approval) -> RenderableType:
    which = line(f"{call.suite} / {call.case_id}, sample {call.sample}", "dim")
    keys = hint("y approves it", "n denies it", "m can approve it for the whole run")
    question = stack(line(f"Approve this call to {call.capability}?", "bold"), which, keys)
    return spaced([question, stack(label("It would send"), block(call.payload))])


def case_page(
    inspection: Inspection, case_id: str, listed: Sequence[Answer], chosen: Answer | None, height: int, blind: bool
) -> RenderableType:
    """`listed` are the answers that `]` goes through, and `chosen` is the one that a decision would be about."""
    if (case := inspection.case(case_id)) is None:
        return Text("This case is no longer here.", "dim")
    top = [
        _title(inspection, case, blind),
        *_question(inspection, case, height),
        None if blind else _notes(inspection, case_id),
    ]
    if chosen is None or inspection.cases is None:
        return spaced([stack(*top), Text("Not run yet. ", "dim") + hint("r tries it")])
    unfolded = inspection.panel.unfolded
    more = Deferred(lambda: spaced(_particulars(inspection, chosen, unfolded=unfolded, blind=blind)))
    # A row of Awaiting is one answer, however many its case has.
    sides = inspection.cases.sides(case_id) if inspection.compares else []
    if not sides[1:] and not listed[1:]:
        answer = stack(_answer_heading(chosen, blind), _answer_text(chosen))
        return spaced([stack(*top, standing(chosen, blind=blind)), answer, more])
    if left := _departure(inspection, case_id):
        other = "run A" if inspection.against_id else "the reference" if inspection.variant else "the baseline"
        top.append(left.outline(other))
    # Only the first two columns are sure to be in view.
    sides[1:] = sorted(sides[1:], key=lambda side: side.state is not chosen.state)
    columns = Columns([_column(side, case_id, chosen, marks=bool(listed[1:])) for side in sides])
    return spaced([stack(*top), columns, more])


def reading_page(inspection: Inspection, answer: Answer, *, raw: bool, unfolded: bool, blind: bool) -> RenderableType:
    def rest() -> RenderableType:
        case = inspection.written_case(answer.case.id) or answer.case
        expect = None if case.expect is None else _titled("Expect", block(case.expect))
        particulars = _particulars(inspection, answer, unfolded=unfolded, blind=blind)
        return spaced([*particulars, _titled("Question", answers.question(answer.case)), expect])

    notes = None if blind else _notes(inspection, answer.case.id)
    text = _answer_text(answer, raw=raw, most=_READER_CHARACTERS)
    return spaced([stack(notes, _answer_heading(answer, blind), text), Deferred(rest)])


def _titled(title: str, content: RenderableType, most_lines: int | None = None) -> RenderableType:
    shown = Clipped(content, most_lines, "… Enter shows all") if most_lines else content
    return Hanging(label(title.ljust(_TITLE_WIDTH)), shown)


def _title(inspection: Inspection, case: Case, blind: bool) -> Text:
    title = line(case.id, "bold") + line("" if case.category == "general" else f"  {case.category}", "dim")
    cases = None if blind else inspection.cases
    if cases and not (cases.later and cases.later.has_case(case.id)):
        if drop := cases.regressed.get(case.id):
            title += line(f"  got worse: {findings.fall(drop)}", "red")
        elif rise := cases.fixed.get(case.id):
            title += line(f"  got better: {findings.fall(rise)}", "green")
        if (drop or case.id in cases.fixed) and cases.before is None:
            title += line("  (the baseline's answers are not on this machine)", "dim")
    return title


def _question(inspection: Inspection, case: Case, height: int) -> list[RenderableType | None]:
    """Cut so that the answers stay in view. The expectation is the one that the dataset has now."""
    now = inspection.written_case(case.id) or case
    expect = None if now.expect is None else _titled("Expect", block(now.expect), max(height // 8, 2))
    edited = None
    if now.input_hash != case.input_hash:
        edited = Text("The question was edited since this answer. ", "yellow") + hint("r asks it again")
    elif now.expect_hash != case.expect_hash:
        edited = Text("The expectation was edited since this answer was scored. ", "yellow") + hint("S scores again")
    return [_titled("Question", answers.question(case), max(height // 6, 2)), expect, edited]


def _notes(inspection: Inspection, case_id: str) -> RenderableType | None:
    if (case := inspection.written_case(case_id)) is None or not (case.tags or case.review_notes):
        return None
    tags = _titled("Tags", line(" ".join(f"#{tag}" for tag in case.tags), "cyan")) if case.tags else None
    notes = (plain(note.note, "cyan") + line(f"  {note.by}", "dim") for note in case.review_notes[-3:])
    return stack(tags, *(_titled("Note", note) for note in notes))


def _tally(answer: Answer, blind: bool = False) -> Text:
    """Such as `✓ ×3`."""
    marks = answer.marks if len(set(answer.marks)) > 1 else answer.marks[:1]
    times = f" ×{len(answer.samples)}" if answer.samples[1:] else ""
    return Text.assemble(Text("◐", "blue") if blind else figures.marks(marks, 6), (times, "bold"))


def _answer_heading(answer: Answer, blind: bool) -> Text:
    planned = answer.state.setup.samples_for(answer.case)
    times = f"came {len(answer.samples)} of {planned} times" if planned > 1 else ""
    facts = [times, answer.state.variant, answer.sample.trace.cut_short]
    return label("Answer") + "  " + _tally(answer, blind)[:1] + line("  " + ", ".join(filter(None, facts)), "dim")


def _answer_text(answer: Answer, *, raw: bool = False, most: int = PREVIEW_CHARACTERS) -> RenderableType:
    """Its tool calls come first, as a decision is about them too."""
    sample, calls = answer.sample, answer.sample.trace.tool_calls
    if sample.error is not None:
        return answers.answer(sample)
    called: list[RenderableType] = [
        OneLine(line("→ ", "dim") + line(call.name, "bold cyan") + line(f" {arguments_text(call.arguments)}", "dim"))
        for call in calls[:_CALLS_SHOWN]
    ]
    if left_out := len(calls[_CALLS_SHOWN:]):
        called.append(Text(f"→ and {count(left_out, 'more call')}. ", "dim") + hint("t goes from call to call"))
    return stack(*called, None if calls and is_empty(sample.output) else Rendered(sample.output, raw, most))


def _complaints(answer: Answer) -> list[Text]:
    """What the checks hold against it, and what people decided."""
    said = []
    for engine, verdict in answer.sample.verdicts.items():
        if verdict.error:
            said.append(answers.verdict(engine, verdict))
        elif verdict.outcome(answer.state.setup.rules) is False:
            scores = ", ".join(f"{name} {figures.number(score)}" for name, score in verdict.scores.items())
            said.append(line(f"{engine}: {verdict.reason or scores or 'fail'}", "red"))
    if answer.row and answer.row.tied:
        said.append(Text("People differ. It counts as rejected until another decides it.", "yellow"))
    decisions = answer.row.decisions if answer.row else ()
    return [*said, *(line("A person: ", "dim") + answers.ruling(decision) for decision in decisions)]


def _earlier_decisions(answer: Answer) -> list[Decision]:
    """On the case's other answers."""
    own = answer.row.decisions if answer.row else ()
    return [decision for decision in answer.state.decisions.get(answer.case.id, ()) if decision not in own]


def standing(answer: Answer, *, blind: bool) -> Text:
    """What checks and people have said so far. It goes above the answer, which may be long."""
    if blind:
        return Text("Other verdicts on this answer are hidden until you have decided it.", "blue")
    said = _complaints(answer)
    # The latest; rejections and those with notes go before the others.
    earlier = sorted(_earlier_decisions(answer), key=lambda one: (one.verdict == "fail", bool(one.note)))
    for decision in earlier[-_EARLIER_SHOWN:]:
        word = line("✓ passed", "green") if decision.verdict == "pass" else line("✗ failed", "red")
        about = line(f"note: {decision.note}") if decision.note else Text(clip(preview(decision.output), 32), "dim")
        said.append(Text.assemble(("An earlier answer ", "dim"), word, "  ", about))
    return lines(*said)


def _column(side: Side, case_id: str, chosen: Answer, *, marks: bool) -> RenderableType:
    """The chosen answer comes first, and with `marks` it is marked."""
    found = answers_to(side.state, case_id)
    found.sort(key=lambda answer: answer.key != chosen.key)
    shown = [
        _brief(answer, marked=marks and answer.state is chosen.state and answer.key == chosen.key)
        for answer in found[:_ANSWERS_SHOWN]
    ]
    if left_out := len(found[_ANSWERS_SHOWN:]):
        shown.append(Text(f"] goes on to {count(left_out, 'more answer')}.", "dim"))
    heading = label(side.title, "" if side.title in (side.state.variant, REFERENCE) else run_name(side.state))
    return stack(OneLine(heading), spaced(shown) if shown else Text("No answer yet.", "dim"))


def _brief(answer: Answer, *, marked: bool) -> RenderableType:
    said = _complaints(answer)
    head = Text.assemble(("▶ ", "bold magenta") if marked else "", _tally(answer), " ", Text("\n").join(said))
    verdicts = answer.sample.verdicts.values() if answer.mark == "fail" else ()
    details = (Clipped(view, 8) for verdict in verdicts if (view := detail_view(verdict.detail, others=False)))
    return stack(Clipped(head, 4), _answer_text(answer), *details) if said else Hanging(head, _answer_text(answer))


def _departure(inspection: Inspection, case_id: str) -> Departure | None:
    """For a case that got worse, the step at which its tool calls first differ from those before."""
    cases = inspection.cases
    if cases is None or cases.before is None or case_id not in cases.regressed:
        return None
    return (
        None if cases.later and cases.later.has_case(case_id) else first_departure(cases.before, cases.state, case_id)
    )


def marked_call(inspection: Inspection, answer: Answer) -> int:
    """The number of the call that a check faults, else of the one that left the baseline's path. 0 for none."""
    left = _departure(inspection, answer.case.id) if answer.state is inspection.state else None
    return faulty_step(answer.sample, left)


def _particulars(inspection: Inspection, answer: Answer, *, unfolded: bool, blind: bool) -> list[RenderableType | None]:
    """All that follows the answer itself."""
    sample, trace = answer.sample, answer.sample.trace
    checks = [_check(engine, said) for engine, said in sample.verdicts.items() if not (blind or said.declined)]
    messages = sample.trace.messages
    conversation = prompt = None
    if is_conversation(messages):
        marked = 0 if blind else marked_call(inspection, answer)
        conversation = stack(label("Conversation"), timeline(messages, unfolded=unfolded, hint=_UNFOLD, marked=marked))
    elif sent := [message for message in messages if message.role != "assistant"]:
        prompt = stack(label("Prompt", "as it was sent"), timeline(sent, unfolded=unfolded, hint=_UNFOLD))
    extras = {"Thinking": trace.thinking, "Whole reply": trace.response}
    return [
        answers.earlier_decisions(sample.output, _earlier_decisions(answer)) if answer.row and not blind else None,
        stack(label("Checks"), *checks) if checks else None,
        conversation,
        _titled("Call", line(facts, "dim")) if (facts := answers.call_facts(sample)) else None,
        prompt,
        *(stack(label(title), Rendered(value)) for title, value in extras.items() if value is not None),
    ]


def _check(engine: str, said: Verdict) -> RenderableType:
    scores = plain(" · ".join(f"{name} {figures.number(score)}" for name, score in said.scores.items()), "dim")
    return stack(
        answers.verdict(engine, said), detail_view(said.detail), Clipped(scores, _SCORE_LINES) if scores else None
    )
