"""A case in full: its question, and its answers before and after, side by side."""

from rich.console import RenderableType
from rich.text import Text

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import clip, count
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.datatypes.samples import Sample, Verdict, is_empty
from punica_evals_tui.display import answers, figures, findings
from punica_evals_tui.display.answers import label, preview
from punica_evals_tui.display.details import detail_view
from punica_evals_tui.display.layout import Clipped, Columns, Hanging, OneLine, spaced, stack
from punica_evals_tui.display.rendering import PREVIEW_CHARACTERS, Rendered
from punica_evals_tui.display.text import block, line
from punica_evals_tui.display.timeline import Departure, arguments_text, first_departure
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.panel.inspection import Answer, Inspection, answers_to
from punica_evals_tui.panel.pages.runs import hint, kind_of_later, run_name

_ANSWERS_SHOWN = 10
_CALLS_SHOWN = 12
_TITLE_WIDTH = 10


def titled(title: str, content: RenderableType, most_lines: int | None = None) -> RenderableType:
    shown = Clipped(content, most_lines, "… z shows all") if most_lines else content
    return Hanging(label(title.ljust(_TITLE_WIDTH)), shown)


def question(case: Case, height: int) -> RenderableType:
    """Cut so that the answers stay in view on a screen of that height."""
    expect = None if case.expect is None else titled("Expect", block(case.expect), max(height // 8, 2))
    return stack(titled("Question", answers.question(case), max(height // 6, 2)), expect)


def tally(answer: Answer) -> Text:
    """Such as `✓ ×3`."""
    if answer.blind:
        marks = Text("◐", "blue")
    else:
        marks = figures.marks(answer.marks if len(set(answer.marks)) > 1 else answer.marks[:1], 6)
    return Text.assemble(marks, (f" ×{len(answer.samples)}" if answer.samples[1:] else "", "bold"))


def answer_line(sample: Sample) -> str:
    """For a row of a list."""
    called = ", ".join(call.name for call in sample.trace.tool_calls[:_CALLS_SHOWN])
    return preview(sample.error or (f"→ {called} {as_text(sample.output or '')}" if called else sample.output))


def answer_text(answer: Answer, *, raw: bool = False, most: int = PREVIEW_CHARACTERS) -> RenderableType:
    """Its tool calls come first, as a decision is about them too."""
    sample, calls = answer.sample, answer.sample.trace.tool_calls
    if sample.error is not None:
        return answers.answer(sample)
    called = [
        Text.assemble(
            ("→ ", "dim"), line(call.name, "bold cyan"), " ", line(clip(arguments_text(call.arguments)), "dim")
        )
        for call in calls[:_CALLS_SHOWN]
    ]
    if left_out := len(calls[_CALLS_SHOWN:]):
        called.append(Text(f"→ and {count(left_out, 'more call')}", "dim"))
    return stack(*called, None if calls and is_empty(sample.output) else Rendered(sample.output, raw, most))


def complaints(answer: Answer) -> list[Text]:
    """What the engines hold against it."""
    verdicts = {} if answer.blind else answer.sample.verdicts
    return [
        answers.verdict(engine, said) if said.error else line(f"{engine}: {said.reason or _scores(said)}", "red")
        for engine, said in verdicts.items()
        if said.error or said.outcome(answer.state.setup.rules) is False
    ]


def _scores(said: Verdict) -> str:
    return ", ".join(f"{name} {figures.number(score)}" for name, score in said.scores.items()) or "fail"


def departure(inspection: Inspection, case_id: str) -> Departure | None:
    """For a case that got worse, the step at which its tool calls first differ from those before."""
    state, (move, better) = inspection.state, inspection.moves.get(case_id, (None, False))
    if state is None or move is None or better or (before := inspection.before) is None:
        return None
    return first_departure(before, state, case_id)


def case_page(inspection: Inspection, case_id: str, height: int) -> RenderableType:
    if (case := inspection.case(case_id)) is None:
        return Text("This case is no longer here.", "dim")
    move, better = inspection.moves.get(case_id, (None, False))
    tried = inspection.later and inspection.later.record.position_and_hash(case_id)
    colour = "green" if better else "red" if move and move.confirmed else "yellow"
    moved = line(findings.fall(move), colour) if move and not tried else None
    about = line(case_id, "bold") + line(f"  {case.category}" * (case.category != "general"), "dim")
    columns = [_column(title, state, case_id) for title, state in _sides(inspection, case_id)]
    missing = None
    if not columns:
        missing = Text("Not run yet. ", "dim") + hint("r tries it")
    elif move and inspection.before is None:
        missing = Text("The baseline's run is not on this machine, so its answers can't be shown.", "dim")
    left = None if tried else departure(inspection, case_id)
    other = "run A" if inspection.against else "the reference" if inspection.variant else "the baseline"
    top = stack(about + "  " + (moved or ""), question(case, height), left.outline(other) if left else None)
    return spaced([top, Columns(columns) if columns else None, missing])


def _sides(inspection: Inspection, case_id: str) -> list[tuple[str, SuiteState]]:
    """The runs whose answers are shown, each with its heading."""
    state, later = inspection.state, inspection.later
    sides: list[tuple[str, SuiteState | None]]
    tried = later if later and later.record.position_and_hash(case_id) else None
    if tried and not tried.setup.variants:
        sides = [("Before", state), ("After" if kind_of_later(tried) == "trial" else "Now", tried)]
    elif inspection.against:
        sides = [("A", inspection.against), ("B", state)]
    elif state and state.variant is not None:
        sides = [("reference", inspection.before), (state.variant, state)]
    elif (run := tried or state) and run.setup.variants:
        sides = [("reference", run), *((variant, run.of_variant(variant)) for variant in run.setup.variants)]
    else:
        sides = [("Baseline", inspection.before if case_id in inspection.moves else None), ("This run", state)]
    return [(title, side) for title, side in sides if side and side.record.position_and_hash(case_id)]


def _column(title: str, state: SuiteState, case_id: str) -> RenderableType:
    found = answers_to(state, case_id)
    shown = [_brief(answer) for answer in found[:_ANSWERS_SHOWN]] or [Text("No answer yet.", "dim")]
    if left_out := len(found[_ANSWERS_SHOWN:]):
        shown.append(Text(f"Enter lists {count(left_out, 'more answer')}.", "dim"))
    heading = label(title, "" if title in (state.variant, "reference") else run_name(state))
    return stack(OneLine(heading), spaced(shown))


def _brief(answer: Answer) -> RenderableType:
    said = complaints(answer)
    if answer.row and answer.row.decision:
        said.append(answers.ruling(answer.row.decision))
    head = Text.assemble(tally(answer), " ", Text("\n").join(said))
    verdicts = answer.sample.verdicts.values() if answer.marks[0] == "fail" else ()
    details = (Clipped(view, 8) for said in verdicts if (view := detail_view(said.detail, others=False)))
    return stack(Clipped(head, 4), answer_text(answer), *details) if said else Hanging(head, answer_text(answer))
