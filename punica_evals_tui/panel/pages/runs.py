"""A line or two about a run: its name, its verdict, how far it is, and what a trial found."""

from rich.text import Text

from punica_evals_tui.datatypes.errors import count
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.display import figures, findings
from punica_evals_tui.display.metrics import change_cell
from punica_evals_tui.display.text import fitted, line, lines, plain, shorten
from punica_evals_tui.operations.cases import CaseList
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.operations.trials import TrialOutcome
from punica_evals_tui.panel.inspection import Inspection
from punica_evals_tui.panel.pages.rows import variant_columns
from punica_evals_tui.panel.session import Session
from punica_evals_tui.panel.widgets.parts import hint

_LONGEST_LABEL = 24
_COUNTED_UP_TO = 2_000


def run_name(state: SuiteState) -> str:
    """Such as `run 20261225-174148-8806e`, or `trial "shorter prompt"`."""
    header = state.header
    name = f'"{shorten(header.label, _LONGEST_LABEL)}"' if header.label else header.id
    return f"{'trial' if header.options.partial else 'run'} {name}" + (f":{state.variant}" if state.variant else "")


def badge(word: str, colour: str) -> Text:
    return Text.assemble((f" {word} ", f"bold reverse {colour}"), " ")


def verdict(state: SuiteState, result: SuiteResult) -> Text:
    """A trial's figures are not the suite's verdict, so it is marked as a trial."""
    word, colour = figures.verdict_word(result)
    said = badge("TRIAL", "blue") + line(f"{word} ", colour) if result.partial else badge(word, colour)
    if result.status == "completed":
        return said + plain(findings.reason_sentence(result))
    return said + plain(f"{result.reason}. ") + hint("a approves" if state.approvals else "s resumes")


def verdict_line(inspection: Inspection, width: int, *, named: bool = False) -> Text:
    state, result = inspection.state, inspection.result
    said = Text(" ").join(verdict(state, result).split()) if state and result and not state.live else Text()
    return fitted(line(f"{inspection.suite_id} " if named else "", "bold") + said, width)


def staleness(panel: Session, state: SuiteState, next_step: str) -> Text | None:
    if (stale := panel.stale(state)) is None:
        return None
    edited = line(f"edited since: {', '.join(stale.parts)}. ", "yellow")
    return (
        badge("stale", "yellow") + edited + hint("S scores the same answers again" if stale.only_scoring else next_step)
    )


def progress_bar(done: int, total: int, width: int) -> Text:
    filled = round(width * min(done / max(total, 1), 1))
    return Text.assemble(("━" * filled, "blue"), ("─" * (width - filled), "dim"))


def _progress(panel: Session, state: SuiteState, width: int) -> Text:
    parts: list[SuiteResult] = [state.figures, *state.figures.variants]
    done, failed = sum(part.counts.calls for part in parts), sum(part.counts.failed for part in parts)
    if parts[0].counts.planned <= _COUNTED_UP_TO:
        # The run's own figures wait for all the samples of a case.
        variants = (state.of_variant(variant) for variant in (None, *state.setup.variants))
        done = sum(counted.done - counted.missing for part in variants for counted in part.mark_counts().values())
    planned, seconds = sum(part.counts.planned for part in parts), state.figures.seconds
    bar = badge("TRIAL" if state.header.options.partial else "RUNNING", "blue")
    bar += progress_bar(done, planned, min(max(width - 52, 8), 40)) + f" {done:,} of {planned:,}"
    if 0 < done < planned and seconds > 1:
        bar.append(f"  {figures.duration(max(seconds / done * (planned - done), 1))} left", "dim")
    bar.append(f"  {failed:,} failed" if failed else "", "red")
    if waiting := sum(approval.id not in panel.runs.answered for approval in state.approvals):
        return lines(bar, Text(f"{count(waiting, 'call awaits', 'calls await')} approval: press a", "yellow"))
    if panel.runs.active is None or panel.runs.active.run_id not in (None, state.header.id):
        return bar.append("  in another process", "dim")
    return lines(bar + "  " + hint("x stops"), line(panel.runs.notice, "yellow") or None)


def _trial_summary(outcome: TrialOutcome) -> Text:
    tallies = []
    if outcome.fixed or outcome.still_failing:
        tallies.append(line(f"fixed {len(outcome.fixed):,}", "bold green"))
        tallies.append(
            line(f"still failing {len(outcome.still_failing):,}", "bold red" if outcome.still_failing else "")
        )
    others = [
        ("broken", outcome.broken, "bold red"),
        ("still passing", outcome.still_passing, ""),
        ("not compared", outcome.other, "dim"),
    ]
    return Text(", ").join([*tallies, *(line(f"{word} {len(ids):,}", style) for word, ids, style in others if ids)])


def later_run(inspection: Inspection, width: int) -> Text | None:
    """What has happened to the suite since its last whole run, or is about to."""
    panel, suite_id = inspection.panel, inspection.suite_id
    runs = panel.results.runs.get(suite_id)
    queued = Text("Another run of it is queued.", "blue") if panel.runs.is_queued(suite_id) else None
    if runs and runs.beside and runs.beside.live:
        return lines(_progress(panel, runs.beside, width), queued)
    if (job := panel.runs.active) and panel.runs.is_starting(suite_id):
        word = "RUNNING" if job.order.stores_a_run else job.order.action.upper()
        return badge(word, "blue") + line(f"{panel.runs.notice or 'Starting…'}  ", "blue") + hint("x stops")
    if queued:
        return badge("QUEUED", "blue") + "It starts when the run before it ends."
    if (later := inspection.later) is None or (outcome := inspection.outcome) is None:
        return None
    if later.status != "completed":
        return verdict(later, later.result)
    model = later.header.options.model
    said = _trial_summary(outcome) + line(f" on {model}" if model else "") + ". "
    if panel.stale(later):
        return badge("TRIAL", "blue") + badge("stale", "yellow") + "The variants were tried on other files."
    return (
        badge("TRIAL", "blue")
        + said
        + hint("p edits the prompt" if outcome.still_failing else "r on the suite runs all of it")
    )


def news(inspection: Inspection, width: int) -> Text | None:
    """For a case: the run in progress or the trial, else what has been edited."""
    state = inspection.state
    is_past = inspection.run_id and not (state and state.live)
    later = None if is_past else later_run(inspection, width)
    return later or (
        staleness(inspection.panel, state, "r tries this case, and R all that are listed") if state else None
    )


def list_banner(inspection: Inspection, width: int) -> Text | None:
    """Always two lines, so that the list doesn't move as a trial starts and ends; and the names of any variants."""
    if (cases := inspection.cases) is None:
        return None
    if cases.is_comparison:
        return lines(*(fitted(row, width) for row in _comparison(cases)))
    advice = hint("f tries all that fail", "F groups them", "B finds what broke them" if cases.regressed else "")
    second = Text("  ").join((news(inspection, width) or (advice if cases.failed_count else Text(" "))).split())
    names = Text("  ").join(fitted(line(shorten(name, room), "bold"), room) for name, _, room in variant_columns(cases))
    return lines(verdict_line(inspection, width), fitted(second, width), fitted(names, width) if names else None)


def _comparison(cases: CaseList) -> tuple[Text, Text]:
    sides = line(f"A {run_name(cases.before)}  →  B {run_name(cases.state)}" if cases.before else "")
    worse, better, found = len(cases.regressed), len(cases.fixed), cases.figures
    said = line(f"{worse:,} got worse", "bold red" if worse else "") + ", "
    said += line(f"{better:,} better", "bold green" if better else "")
    if name := found.lead_metric:
        metric = found.metrics[name]
        said += line(f"  {name} {figures.number(metric.baseline)} → {figures.number(metric.mean)} ")
        said += change_cell(metric)
    return sides, said + line(f"  {findings.worse_categories_sentence(found, 'B')}", "red")
