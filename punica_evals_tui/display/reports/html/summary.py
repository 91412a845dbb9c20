"""The top of a suite's part of the page: its verdict, its figures and what changed."""

from collections.abc import Iterator

from rich.text import Text

from punica_evals_tui.datatypes.errors import count
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.display import figures, findings, metrics
from punica_evals_tui.display.evidence import RUN_A, Evidence, side_name
from punica_evals_tui.display.leaderboard import Leaderboard
from punica_evals_tui.display.reports import terminal
from punica_evals_tui.display.reports.html.markup import Child, Html, fold, join, table, tag
from punica_evals_tui.display.tables import Grid

# In characters; a wider table is listed by its largest cells.
_TABLE_WIDTH = 400
_CHANGED_LINES = 200
_VARIANT_METRICS = 3


def badge(word: str, colour: str) -> Html:
    return tag(f"span.badge.{colour}", word)


def _facts(evidence: Evidence) -> Iterator[str]:
    result = evidence.result
    if evidence.other == RUN_A and evidence.before and evidence.state:
        for side, state in (("A", evidence.before), ("B", evidence.state)):
            marks = findings.run_marks(state.figures)
            yield " ".join([f"{side}: {findings.target_line(state.figures)}, run {side_name(state)}", *marks])
    else:
        yield f"{findings.target_line(result)}, {findings.run_line(result)}"
    size = f"{findings.size_line(result)}, {figures.duration(result.seconds)}"
    yield "; ".join(filter(None, [size, *findings.usage_parts(result), findings.env_line(result)]))


def _metric_table(result: SuiteResult, names: list[str]) -> Html:
    grid = metrics.metric_grid(result, names).without("p50", "p95", "pass rate", "variance")
    return table(grid, [result.metrics[name] for name in names])


def _legend(earlier: str | None) -> Html:
    parts = [("mean", "mean"), ("span", "95% interval"), ("bound", "threshold"), ("earlier", earlier)]
    return tag("p.legend", *(tag(f"span.{kind}", words) for kind, words in parts if words))


def _metrics(evidence: Evidence) -> Iterator[Child]:
    result = evidence.result
    shown = metrics.shown_metrics(result)
    rest = [name for name in metrics.by_importance(result) if name not in shown]
    yield tag("h3", "Metrics")
    yield _metric_table(result, shown)
    yield fold(metrics.left_out(result, shown), _metric_table(result, rest)) if rest else None
    yield _legend(evidence.other if result.baseline_run_id else None)
    yield from (tag("p.strong", said) for said in findings.corrected_lines(result))
    yield from (tag("p.dim", said) for said in [*findings.verdict_lines(result), *findings.sensitivities(result)])
    yield table(metrics.check_grid(result))
    yield table(metrics.reliability_grid(result))


def _variants(result: SuiteResult) -> Iterator[Child]:
    board = Leaderboard(result)
    tables = [
        join([tag("h4", name), table(_retitled(board.metric_grid(name)), [e.metric(name) for e in board.entries])])
        for name in board.metric_names()
    ]
    rest = tables[_VARIANT_METRICS:]
    yield tag("h3", "Variants")
    yield tag("p.strong", result.recommendation)
    yield from tables[:_VARIANT_METRICS]
    yield fold(count(len(rest), "more metric"), *rest) if rest else None
    yield _legend("the reference")
    yield table(board.run_grid())


def _retitled(grid: Grid) -> Grid:
    return Grid(["variant", *grid.header[1:]], grid.rows)


def _titled(title: str, content: Child) -> Html:
    return join([tag("h3", title), content] if content else [])


def suite_summary(evidence: Evidence) -> Iterator[Child]:
    result = evidence.result
    yield tag("h2", badge(*figures.verdict_word(result)), " ", result.name or result.id)
    yield tag("p.reason", result.reason)
    notes = [*findings.run_notes(result), findings.worse_baseline_note(result) if evidence.other != RUN_A else None]
    yield from (tag("p.note", note) for note in [*notes, *(f"Warning: {w}" for w in result.warnings)] if note)
    if not result.counts.calls:
        return
    yield from (tag("p.dim", fact) for fact in _facts(evidence))
    yield from _metrics(evidence)
    if result.preference:
        yield _titled("Preference", tag("p", " ".join(findings.preference_lines(result.preference))))
    if result.baseline_run_id:
        changes: Text = terminal.changes_text(result, _CHANGED_LINES, "")
        yield _titled(f"Changed since {evidence.other}", tag("div.text.code", changes))
    if result.variants:
        yield from _variants(result)
    yield _titled("Categories", table(metrics.category_grid(result)))
    yield from (_titled(t.title, table(metrics.fitted_summary(t, _TABLE_WIDTH))) for t in result.tables)
    shortfalls = Grid(["case", "why"], [[short.case_id, findings.shortfall(short)] for short in result.shortfalls])
    yield _titled("Under-allocated", table(shortfalls.first(100)))
