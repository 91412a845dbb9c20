"""What `blame` found: its sentence, then the diff with the cases beside each guilty change."""

from rich.text import Text

from punica_evals_tui.datatypes.blame import Blame, BlamedChange
from punica_evals_tui.datatypes.errors import count, some
from punica_evals_tui.datatypes.events import BlameStarted
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.display.figures import money
from punica_evals_tui.display.text import line, lines, one_line, plain

_MOST_CHARACTERS = 300
_CASES_NAMED = 8


def blame_plan(started: BlameStarted) -> str:
    changes = f"against {count(started.changes, 'change')}" if started.changes else "again, with no change to undo"
    tried = f"{count(started.cases, 'regressed case')} {changes}"
    cost = "" if started.cost_usd is None else f" and about {money(started.cost_usd)}"
    unknown = ", whose cost is unknown" if started.cost_usd is None and not started.local else ""
    return f"{started.suite}: trying {tried}, in at most {count(started.most_calls, 'call')}{cost}{unknown}"


def change_lines(change: BlamedChange) -> Text:
    """What went, behind -, and what came, behind +."""
    before, after = change.before, change.after
    if change.field in ("code", "imports") or change.field.startswith("files."):  # known only by their hashes
        return Text("added" if before is None else "removed" if after is None else "edited")
    if isinstance(before, dict) and isinstance(after, dict):  # such as a tool, of which one key changed
        differing = [key for key in after | before if before.get(key) != after.get(key)]
        before, after = ({key: side[key] for key in differing if key in side} for side in (before, after))
    return lines(*_signed("-", before, "red"), *_signed("+", after, "green"))


def _signed(sign: str, value: Json, style: str) -> list[Text]:
    rows = [] if value is None else as_text(value).split("\n")
    return [plain(f"{sign} {one_line(row, _MOST_CHARACTERS) or '(an empty line)'}", style) for row in rows]


def _finding(change: BlamedChange) -> Text:
    if change.broke:
        return Text(f"  <- broke {count(len(change.broke), 'case')}", "bold red")
    if change.suspect:
        return Text("  <- a suspect", "yellow")
    return Text("" if change.can_undo else "  <- can't be undone here", "yellow")


def _change(number: int, change: BlamedChange) -> Text:
    place = change.field if change.line is None else f"{change.field}, line {change.line}"
    rows = [Text("     ") + row for row in change_lines(change).split()] or [Text("")]
    rows[-1] += _finding(change)
    cases = line(f"cases: {some(change.broke, _CASES_NAMED)}") if change.broke else None
    heading = Text(f"{number:>3}. ") + line(place, "bold" if change.broke else "dim")
    return lines(heading, *rows, Text("     ") + cases if cases else None)


def blame_report(blame: Blame) -> Text:
    parts = [line(f"{blame.suite}: {blame.reason}", "bold")]
    if blame.changes:
        parts.append(lines(*(_change(number, change) for number, change in enumerate(blame.changes, 1))))
    others = {
        "Pass again with nothing undone": blame.passing_again,
        "Still fail": blame.failing_anyway,
        "Not explained": blame.unexplained,
    }
    notes = [line(f"{title}: {some(cases, _CASES_NAMED)}") for title, cases in others.items() if cases]
    if blame.bisect:
        notes += [
            Text("To find the commit (`git diff` shows an edit that is in none yet):"),
            plain(f"  {blame.bisect}"),
        ]
    stopped = f" It stopped early, as {blame.stopped_because}." if blame.stopped_because else ""
    summary = f"Run {blame.run_id} against the baseline's {blame.baseline_run_id}, in {count(blame.calls, 'call')}."
    parts.append(lines(*notes, line(summary + stopped, "dim")))
    return Text("\n\n").join(parts)
