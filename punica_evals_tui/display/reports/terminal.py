"""A run's result for a terminal or a pipe. The verdict comes last, where the eye lands."""

from collections.abc import Sequence

from rich.text import Text

from punica_evals_tui.datatypes.errors import count
from punica_evals_tui.datatypes.results import Change, RunResult, SuiteResult
from punica_evals_tui.display import findings, metrics
from punica_evals_tui.display.evidence import Evidence
from punica_evals_tui.display.reports.sections import (
    Block,
    Changes,
    Folded,
    Room,
    Section,
    Sentence,
    Table,
    headline,
    sections,
)
from punica_evals_tui.display.tables import heading, paragraphs
from punica_evals_tui.display.text import line, lines, plain

# Throughout, a width of None is a pipe's. There a table keeps every figure, and what is laid out fits this.
_PIPE_WIDTH = 120
_INDENT = "  "
_STYLES = {"plain": "", "strong": "bold", "dim": "dim", "warning": "yellow"}


def changes_text(changes: Sequence[Change], most_lines: int = 40, indent: str = _INDENT, width: int = 2000) -> Text:
    shown = []
    for change in changes:
        said, diff = findings.describe_change(change, width)
        kept = diff
        if len(diff) > most_lines:
            # With little room, show some of both sides rather than only what went.
            added = [row for row in diff if row.startswith("+")][: max(most_lines // 2, 1)]
            kept = [row for row in diff if not row.startswith("+")][: most_lines - len(added)] + added
        remark = f" {len(kept)} of {len(diff)} changed lines" if len(kept) < len(diff) else ""
        shown.append(line(indent + said) + line(remark, "dim"))
        shown += [plain(f"{indent}  {row}", {"+": "green", "-": "red"}.get(row[0], "")) for row in kept]
    return lines(*shown) if shown else Text(f"{indent}nothing", "dim")


def block_text(block: Block, width: int | None, indent: str = _INDENT) -> Text:
    match block:
        case Sentence():
            return plain(indent + ": ".join(filter(None, [block.text, block.command])), _STYLES[block.tone])
        case Folded():
            return block_text(block.summary, width, indent)
        case Changes():
            return changes_text(block.changes)
        case Table():
            grid = block.grid.within(width - len(_INDENT), *block.spare) if width else block.grid.without(metrics.BAR)
            return grid.text(_INDENT)


def _section(section: Section, width: int | None) -> Text:
    has_table = any(isinstance(block, Table) for block in section.blocks)
    indent = _INDENT if section.title or has_table else ""
    parts = [heading(section.title)] if section.title else []
    for place, block in enumerate(section.blocks):
        if place and isinstance(block, Table):
            parts.append(Text())
        parts.append(block_text(block, width, indent))
    return lines(*parts)


def verdict_line(evidence: Evidence) -> Text:
    said, result = headline(evidence), evidence.result
    trial = Text(" (trial)" if result.partial else "", "yellow")
    word = Text(said.word, f"bold {said.colour}")
    return Text.assemble(word, " ", line(result.id, "bold"), trial, ": ", plain(said.reasons))


def suite_report(
    result: SuiteResult, width: int | None = None, evidence: Evidence | None = None, *, whole: bool = False
) -> Text:
    """`whole` lists every metric, where there are many."""
    evidence = evidence or Evidence(result)
    room = Room((width or _PIPE_WIDTH) - len(_INDENT), whole)
    said = headline(evidence)
    ending = lines(*(block_text(sentence, width, "") for sentence in said.advice), verdict_line(evidence))
    body = paragraphs([*(_section(section, width) for section in sections(evidence, room)), ending])
    if not result.counts.calls:
        return body
    title = heading(f"{result.name} ({result.id})" if result.name else result.id)
    return lines(title, plain(said.first, "bold yellow") if said.first else None, body)


def _total(result: RunResult) -> Text:
    if result.passed:
        return line("PASS", "bold green") + f" {len(result.suites):,} of {count(len(result.suites), 'suite')} passed"
    return line("FAIL", "bold red") + plain(f" {findings.failures(result)}")


def _next_step(result: RunResult) -> Text | None:
    if stopped := next((s for s in result.suites if s.status in ("interrupted", "error", "stoppedEarly")), None):
        return Text(f"Finished calls are kept. To make the rest: punica-evals resume {stopped.run_id}")
    if any(suite.counts.awaiting or suite.counts.spot_checks_awaiting for suite in result.suites):
        return Text("To decide what awaits a person: `punica-evals awaiting`, or `a` in the panel.", "dim")
    return None


def run_report(result: RunResult, evidence: Sequence[Evidence], width: int | None, *, whole: bool = False) -> Text:
    if not result.suites:
        return plain(f"Nothing to run: {result.reason}.")
    parts = [suite_report(suite.result, width, suite, whole=whole) for suite in evidence]
    return paragraphs([*parts, _total(result) if len(parts) > 1 else None, _next_step(result)])
