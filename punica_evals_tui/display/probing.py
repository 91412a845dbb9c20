"""What `probe` found, as text."""

from rich.text import Text

from punica_evals_tui.datatypes.errors import count, some
from punica_evals_tui.datatypes.probes import BREAKAGES, Breakage, ProbeResult, SuiteProbe
from punica_evals_tui.display.tables import paragraphs, table
from punica_evals_tui.display.text import line, lines, plain

_MARKS = {True: ("caught", "green"), False: ("would pass", "bold red"), None: ("unknown", "yellow")}


def probe_text(result: ProbeResult) -> Text:
    return paragraphs(part for suite in result.suites for part in _suite_parts(suite))


def _suite_parts(suite: SuiteProbe) -> list[Text | None]:
    rows = [[line(*_MARKS[found.caught]), found.id, BREAKAGES[found.id]] for found in suite.breakages]
    weak = suite.weak_cases
    return [
        Text.assemble(line(suite.id, "bold"), ": ", line(_summary(suite))),
        table([], rows) if rows else None,
        *_fixes([found for found in suite.breakages if found.caught is False]),
        *_unknowns([found for found in suite.breakages if found.caught is None]),
        plain(f"Weak cases ({len(weak):,}), which pass on the refusal or the error: {some(weak, 12)}")
        if weak
        else None,
        lines(*(plain(note, "dim") for note in suite.notes)),
    ]


def _summary(suite: SuiteProbe) -> str:
    tried = len(suite.breakages)
    if suite.passed:
        return f"the gate catches all {tried} kinds of broken answers."
    if missed := sum(found.caught is False for found in suite.breakages):
        return f"the gate would pass {missed} of {count(tried, 'kind')} of broken answers."
    unknown = sum(found.caught is None for found in suite.breakages)
    return f"probe can't tell whether the gate catches {unknown} of {tried} kinds." if tried else "nothing was tried."


def _fixes(missed: list[Breakage]) -> list[Text]:
    parts = []
    for fix in dict.fromkeys(found.fix for found in missed if found.fix):
        names = ", ".join(found.id for found in missed if found.fix == fix)
        parts.append(lines(plain(f"To catch {names}, add {fix.where}:"), plain(f"  {fix.line}", "cyan")))
    return parts


def _unknowns(unknown: list[Breakage]) -> list[Text]:
    return [
        plain(f"For {', '.join(found.id for found in unknown if found.reason == reason)}, {reason}.")
        for reason in dict.fromkeys(found.reason for found in unknown)
    ]
