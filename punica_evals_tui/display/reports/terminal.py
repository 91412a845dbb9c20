"""A run's result for a terminal or a pipe."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from punica_evals_tui.datatypes.errors import clip, count, some
from punica_evals_tui.datatypes.results import RunResult, SuiteResult
from punica_evals_tui.display import figures, findings, metrics
from punica_evals_tui.display.evidence import Evidence
from punica_evals_tui.display.leaderboard import leaderboard
from punica_evals_tui.display.tables import LISTED, Cell, heading, listed, sections
from punica_evals_tui.display.text import line, lines, plain

# Throughout, a width of None is a pipe's. There the metric table keeps every figure, and the rest fits this.
_PIPE_WIDTH = 120
_CAUSE_LENGTH = 120
_SPARE_COLUMNS = ("variance", "pass rate", "p95", "p50", "n", "baseline", "95% interval")


def metric_table(result: SuiteResult, width: int | None, most: int | None = metrics.SHOWN) -> Text:
    names = metrics.shown_metrics(result, most)
    grid, rest = metrics.metric_grid(result, names), metrics.left_out(result, names)
    more = line(f"  {rest} (`punica-evals report` lists them all)", "dim") if rest else None
    if width is None or grid.width > width - 2:
        grid = grid.without(metrics.BAR)
    return lines((grid.within(width - 2, *_SPARE_COLUMNS) if width else grid).text(), more)


def changes_text(result: SuiteResult, most_lines: int = 40, indent: str = "  ", width: int = 2000) -> Text:
    shown = []
    for change in result.changes:
        said, diff = findings.describe_change(change, width)
        shown.append(line(indent + said))
        # With little room, show some of both sides rather than only what went.
        added = [row for row in diff if row[0] == "+"][: max(most_lines // 2, 1)]
        others = [row for row in diff if row[0] != "+"][: most_lines - len(added)]
        kept = diff if len(diff) <= most_lines else others + added
        shown += [plain(f"{indent}  {row}", {"+": "green", "-": "red"}.get(row[0], "")) for row in kept]
        if len(kept) < len(diff):
            shown[-len(kept) - 1].append(f" {len(kept)} of {len(diff)} changed lines", "dim")
    return lines(*shown) if shown else Text(f"{indent}nothing", "dim")


def summary_tables(result: SuiteResult, width: int | None) -> Iterator[Text]:
    for summary in result.tables:
        grid = metrics.fitted_summary(summary, (width or _PIPE_WIDTH) - 2)
        yield lines(heading(summary.title) + line(f"  {summary.engine}", "dim"), grid.text())


def under_allocated(result: SuiteResult) -> Text | None:
    return listed("Under-allocated", [[s.case_id, findings.shortfall(s)] for s in result.shortfalls], 100)


def _regressed(result: SuiteResult, evidence: Evidence | None) -> Text | None:
    rows: list[list[Cell]] = [[drop.case_id, findings.fall(drop), ""] for drop in findings.regressions(result)]
    for row in rows[:LISTED]:
        row[2] = line(clip(evidence.cause(str(row[0])), _CAUSE_LENGTH), "dim") if evidence else ""
    return listed("Regressed", rows)


def what_broke(
    result: SuiteResult, since: str = "the baseline", evidence: Evidence | None = None
) -> Iterator[Text | None]:
    if result.baseline_run_id:
        yield lines(heading(f"Changed since {since}"), changes_text(result))
    yield _regressed(result, evidence)
    for title, cases in (("Fixed", [rise.case_id for rise in findings.fixes(result)]), ("Flaky", result.flaky)):
        if cases:
            yield lines(heading(f"{title} ({len(cases):,})"), line(f"  {some(cases, LISTED)}"))


def _variants(result: SuiteResult, width: int, most: int | None) -> Text | None:
    if not result.variants:
        return None
    board = leaderboard(result, width, most=most, indent="  ")
    return lines(heading("Variants") + Text("  each against the reference", "dim"), board)


def verdict_line(result: SuiteResult) -> Text:
    word, colour = figures.verdict_word(result)
    trial = Text(" (partial run)" if result.partial else "", "yellow")
    return Text.assemble((word, f"bold {colour}"), " ", line(result.id, "bold"), trial, ": ", plain(result.reason))


def _head(result: SuiteResult) -> Text:
    title = f"{result.name} ({result.id})" if result.name else result.id
    size = f"{findings.size_line(result)}, {figures.duration(result.seconds)}, {findings.run_line(result)}"
    facts = [size, "; ".join(findings.usage_parts(result)), findings.env_line(result)]
    return lines(
        heading(title) + line(f"  {findings.target_line(result)}"), *(plain(fact, "dim") for fact in facts if fact)
    )


def _ending(result: SuiteResult) -> Text:
    warnings = [*result.warnings, *(f"{v.id}: {warning}" for v in result.variants for warning in v.warnings)]
    notes = [*(f"warning: {warning}" for warning in warnings), findings.worse_baseline_note(result)]
    advice = findings.baseline_note(result, f"punica-evals baseline {result.run_id}")
    return lines(
        *(plain(note, "yellow") for note in [*notes, *findings.run_notes(result)] if note),
        line(advice, "dim") if advice else None,
        verdict_line(result),
    )


def suite_report(
    result: SuiteResult, width: int | None = None, evidence: Evidence | None = None, *, whole: bool = False
) -> Text:
    """`whole` lists every metric, where there are many."""
    if not result.counts.calls:
        return _ending(result)
    notes = [*findings.verdict_lines(result), *findings.corrected_lines(result), *findings.sensitivities(result)]
    means = metric_table(result, width, None if whole else metrics.SHOWN)
    return sections(
        [
            _head(result),
            lines(means, *(line(f"  {note}") for note in notes)),
            metrics.check_grid(result, None if whole else metrics.shown_metrics(result)).text(),
            metrics.reliability_grid(result).text(),
            metrics.category_grid(result).text(),
            *summary_tables(result, width),
            *what_broke(result, evidence=evidence),
            under_allocated(result),
            _variants(result, width or _PIPE_WIDTH, None if whole else 3),
            _ending(result),
        ]
    )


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
    return sections([*parts, _total(result) if len(parts) > 1 else None, _next_step(result)])
