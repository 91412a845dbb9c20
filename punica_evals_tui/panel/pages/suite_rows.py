"""A suite as a row of the first screen, the count of them all, and that screen when there is no suite."""

from collections import Counter

from rich.align import Align
from rich.console import RenderableType
from rich.text import Text

from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.datatypes.starters import KINDS
from punica_evals_tui.display import figures, findings
from punica_evals_tui.display.layout import spaced, stack
from punica_evals_tui.display.tables import table
from punica_evals_tui.display.text import line, shorten
from punica_evals_tui.panel.pages.runs import kind_of_later
from punica_evals_tui.panel.shell import Shell
from punica_evals_tui.panel.widgets.bar import KEY_STYLE

_TAG_STYLES = {"running": "blue", "queued": "blue", "trial": "blue"}


def suite_row(panel: Shell, suite_id: str, unfolded: bool, width: int) -> Text:
    """The verdict, score, delta and age are those of its last whole run."""
    runs = panel.results.runs[suite_id]
    if panel.runs.is_starting(suite_id) or (runs.beside and runs.beside.live):
        tags = ["running"]
    elif panel.runs.is_queued(suite_id):
        tags = ["queued"]
    else:
        tags = [kind_of_later(runs.beside)] if runs.beside else []
        tags += ["stale"] * bool(runs.whole and panel.stale(runs.whole))
    right = Text.assemble(*((f"{tag} ", _TAG_STYLES.get(tag, "yellow")) for tag in tags))
    if runs.whole:
        result = runs.whole.result
        word, colour = figures.verdict_word(result)
        metric = result.metrics.get(result.lead_metric or "")
        delta = figures.number(metric.delta, signed=True) if metric and metric.delta is not None else ""
        right.append(word.lower(), colour).append(f" {figures.number(metric.mean if metric else None):>4}", "bold")
        right.append(f" {delta:>5}", figures.CHANGE_STYLES.get((metric and metric.change) or "", "dim"))
        right.append(f" {figures.short_age(result.started_at):>3}", "dim")
    elif not tags:
        right.append("new", "dim")
    room = max(width - right.cell_len - 3, 4)
    name = Text(shorten(suite_id, room), "bold")
    return Text.assemble(("▾ " if unfolded else "▸ ", "dim"), name, " " * (room - name.cell_len + 1), right)


def summary(panel: Shell) -> Text:
    """Such as "11 pass, 1 fails"."""
    found = Counter(
        ("pass" if runs.whole.result.passed else "fail")
        if runs.whole
        else "with no verdict"
        if runs.beside
        else "not run"
        for runs in panel.results.runs.values()
    )
    styles = {"pass": "green", "fail": "bold red", "with no verdict": "dim", "not run": "dim"}
    singular = {"pass": "passes", "fail": "fails"}
    counted = ((found[word], word, style) for word, style in styles.items() if found[word])
    return Text(", ").join(
        Text(f"{n:,} {singular.get(word, word) if n == 1 else word}", style) for n, word, style in counted
    )


def result_words(result: SuiteResult) -> str:
    """The terms of a filter that hold for a suite's run as a whole."""
    counts, finished = result.counts, result.status in ("completed", "stoppedEarly")
    terms = {
        "is:passed": finished and result.passed,
        "is:failed": finished and not result.passed,
        "is:error": counts.failed or counts.engine_errors or result.status == "error",
        "is:regressed": findings.regressions(result),
        "is:fixed": findings.fixes(result),
        "is:flaky": result.flaky,
        "is:awaiting": counts.awaiting or counts.spot_checks_awaiting,
    }
    return " ".join([*(term for term, holds in terms.items() if holds), *(f"category:{c}" for c in result.categories)])


def welcome(*, has_evals_file: bool) -> RenderableType:
    question = Text("I changed a prompt, a model or a temperature; what broke?", "italic")
    if has_evals_file:
        step = Text.assemble("No suite is ready yet. Press ", ("e", KEY_STYLE), " to open evals.yaml.")
        return Align.center(spaced([question, step]))
    kinds = [[line(f"{n} ", KEY_STYLE) + kind, Text(about, "dim")] for n, (kind, about) in enumerate(KINDS.items(), 1)]
    offer = Text.assemble("Press ", ("i", KEY_STYLE), " to create the starter in .punica/: a small support assistant.")
    parts: list[RenderableType] = [
        question,
        stack(Text("There are no suites in this folder yet."), offer),
        stack(Text("Or start from one that is nearer to your product:"), table([], kinds, "")),
        Text("Nothing is overwritten, and no model is called until you run it.", "dim"),
        Text("Have prompts already?  punica-evals import cases.csv", "dim"),
    ]
    return Align.center(spaced(parts))
