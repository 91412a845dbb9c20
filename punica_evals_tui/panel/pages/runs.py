"""A line or two about a run: its name, its verdict, how far it is, and what a trial found."""

from rich.text import Text

from punica_evals_tui.datatypes.errors import count
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.display import figures
from punica_evals_tui.display.text import line, lines, plain, shorten
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.panel.inspection import Inspection
from punica_evals_tui.panel.shell import Shell
from punica_evals_tui.panel.widgets.bar import KEY_STYLE

_LONGEST_LABEL = 24
_COUNTED_UP_TO = 2_000


def run_name(state: SuiteState) -> str:
    """Such as `run 20261225-174148-8806e`, or `trial "shorter prompt"`."""
    header = state.header
    name = f'"{shorten(header.label, _LONGEST_LABEL)}"' if header.label else header.id
    return f"{'trial' if header.options.partial else 'run'} {name}" + (f":{state.variant}" if state.variant else "")


def kind_of_later(state: SuiteState) -> str:
    """For a run that is not a suite's last whole one."""
    if state.live:
        return "running"
    return {"completed": "trial", "stoppedEarly": "stopped early"}.get(state.record.status or "", "unfinished")


def hint(*parts: str) -> Text:
    """Each part starts with a key, as in "r runs it"."""
    pairs = (part.partition(" ") for part in parts if part)
    return Text(" · ", "dim").join(Text.assemble((key, f"not dim {KEY_STYLE}"), f" {does}") for key, _, does in pairs)


def badge(word: str, colour: str) -> Text:
    return Text.assemble((f" {word} ", f"bold reverse {colour}"), " ")


def verdict(state: SuiteState, *, stale: bool = False) -> Text:
    """A trial's figures are not the suite's verdict, so it is marked as a trial."""
    result = state.result
    word, colour = figures.verdict_word(result)
    said = badge("TRIAL", "blue") + line(f"{word} ", colour) if result.partial else badge(word, colour)
    said += badge("stale", "yellow") if stale else ""
    if result.status == "completed":
        return said + plain(result.reason)
    return said + plain(f"{result.reason}. ") + hint("a approves" if state.approvals else "s resumes")


def staleness(panel: Shell, state: SuiteState, *hints: str) -> Text | None:
    if not (edited := panel.stale(state)):
        return None
    return badge("stale", "yellow") + line(f"edited since: {', '.join(edited)}. ", "yellow") + hint(*hints)


def progress(panel: Shell, state: SuiteState, width: int) -> Text:
    parts: list[SuiteResult] = [state.figures, *state.figures.variants]
    done, failed = sum(part.counts.calls for part in parts), sum(part.counts.failed for part in parts)
    if parts[0].counts.planned <= _COUNTED_UP_TO:
        # The run's own figures wait for all the samples of a case.
        variants = (state.of_variant(variant) for variant in (None, *state.setup.variants))
        done = sum(len(marks) - marks.count("m") for part in variants for marks in part.mark_letters().values())
    planned, seconds = sum(part.counts.planned for part in parts), state.figures.seconds
    length = min(max(width - 52, 8), 40)
    filled = round(length * done / max(planned, 1))
    bar = badge("TRIAL" if state.header.options.partial else "RUNNING", "blue")
    bar += Text.assemble(("━" * filled, "blue"), ("─" * (length - filled), "dim"), f" {done:,} of {planned:,}")
    if 0 < done < planned and seconds > 1:
        bar.append(f"  {figures.duration(max(seconds / done * (planned - done), 1))} left", "dim")
    bar.append(f"  {failed:,} failed" if failed else "", "red")
    ours = panel.runs.active is not None and panel.runs.active.run_id in (None, state.header.id)
    if waiting := sum(approval.id not in panel.runs.answered for approval in state.approvals):
        return lines(bar, Text(f"{count(waiting, 'call awaits', 'calls await')} approval: press a", "yellow"))
    if not ours:
        return bar.append("  in another process", "dim")
    return lines(bar, line(panel.runs.notice, "yellow") or None)


def trial_summary(inspection: Inspection) -> Text:
    if (outcome := inspection.outcome) is None:
        return Text()
    tallies = [
        ("fixed", outcome.fixed, "bold green", bool(outcome.still_failing)),
        ("still failing", outcome.still_failing, "bold red" if outcome.still_failing else "", bool(outcome.fixed)),
        ("broken", outcome.broken, "bold red", False),
        ("still passing", outcome.still_passing, "", False),
        ("not compared", outcome.other, "dim", False),
    ]
    return Text(", ").join(line(f"{word} {len(ids):,}", style) for word, ids, style, always in tallies if ids or always)


def later_run(inspection: Inspection, width: int) -> Text | None:
    """What has happened to the suite since its last whole run, or is about to."""
    panel, suite_id = inspection.panel, inspection.suite_id
    runs = panel.results.runs.get(suite_id)
    queued = Text("Another run of it is queued.", "blue") if panel.runs.is_queued(suite_id) else None
    if runs and runs.beside and runs.beside.live:
        return lines(progress(panel, runs.beside, width), queued)
    if panel.runs.is_starting(suite_id):
        return badge("RUNNING", "blue") + line(panel.runs.notice or "Starting…", "blue")
    if queued:
        return badge("QUEUED", "blue") + "It starts when the run before it ends."
    if (later := inspection.later) is None:
        return None
    if later.record.status != "completed":
        return verdict(later)
    model = later.header.options.model
    said = trial_summary(inspection) + line(f" on {model}" if model else "") + ". "
    if panel.stale(later):
        return badge("TRIAL", "blue") + badge("stale", "yellow") + said + hint("f tries again")
    failing = inspection.outcome and (inspection.outcome.still_failing or inspection.outcome.broken)
    return badge("TRIAL", "blue") + said + hint("p edits" if failing else "", "W runs the whole suite")
