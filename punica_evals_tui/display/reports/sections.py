"""What a report says about a suite, and in which order. The terminal, Markdown, HTML and the panel each draw this list.

To report something new, add it to a section here, or add a section to `_SECTIONS`.
"""

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, NamedTuple

from punica_evals_tui.datatypes.errors import clip, count, some
from punica_evals_tui.datatypes.metrics import Metric
from punica_evals_tui.datatypes.results import Change, SuiteResult
from punica_evals_tui.display import figures, findings, metrics
from punica_evals_tui.display.evidence import Evidence, side_name, why_regressed
from punica_evals_tui.display.leaderboard import Leaderboard
from punica_evals_tui.display.tables import LISTED, Cell, Grid
from punica_evals_tui.display.text import line
from punica_evals_tui.operations.answers import reason_for
from punica_evals_tui.operations.cases import CaseList, Group
from punica_evals_tui.operations.filters import Field, Filter, Kind, Term

_GROUPS = 5
_VARIANT_METRICS = 3
_REASON_LENGTH = 120
_SHORTFALLS = 100
Tone = Literal["plain", "strong", "dim", "warning"]


class Need(IntEnum):
    """How much a reader needs a section. Where not all fit, the lowest numbers stay."""

    VERDICT = 0
    FIGURES = 1
    CAUSES = 2
    CASES = 3
    EXTRAS = 6


class Room(NamedTuple):
    """What a medium has room for."""

    # In characters, for the tables that are laid out to fit.
    width: int
    # Every metric, where there are many.
    whole: bool = False


class Sentence(NamedTuple):
    text: str
    tone: Tone = "plain"
    # It follows the text, after a colon.
    command: str = ""
    # The cases that the command lists, for a medium that can link to them instead.
    link: Filter | None = None


class Table(NamedTuple):
    grid: Grid
    # Each row's metric, for a medium that draws the intervals, and the name of what they are measured against.
    drawn: Sequence[Metric] = ()
    against: str | None = None
    # The columns to leave out where it is too wide, in that order.
    spare: Sequence[str] = ()
    # The columns that only a terminal shows.
    fine: Sequence[str] = ()
    # For each row, the cases that it stands for.
    links: Sequence[Filter] = ()


class Changes(NamedTuple):
    changes: Sequence[Change]


class Folded(NamedTuple):
    """A medium that can't unfold shows only the summary."""

    summary: Sentence
    unfold: Callable[[], Sequence["Block"]]


Block = Sentence | Table | Changes | Folded


@dataclass(frozen=True)
class Section:
    title: str
    need: Need
    blocks: list[Block] = field(default_factory=list)


def _sentences(texts: Sequence[str | None], tone: Tone) -> list[Block]:
    return [Sentence(text, tone) for text in texts if text]


def _cautions(evidence: Evidence, room: Room) -> Iterator[Section]:
    result = evidence.result
    notes = [] if evidence.is_comparison else findings.run_notes(result)
    yield Section("", Need.VERDICT, _sentences(notes, "warning"))


def _facts(evidence: Evidence, room: Room) -> Iterator[Section]:
    result, facts = evidence.result, list[str | None]()
    if evidence.is_comparison and (cases := evidence.cases) and cases.before:
        for side, state in (("A", cases.before), ("B", cases.state)):
            own = state.result
            named = [side_name(state), *findings.run_marks(own), figures.verdict_word(own)[0]]
            parts = [" ".join(named), findings.target_line(own), *findings.usage_parts(own)]
            facts.append(f"{side}: " + "; ".join(filter(None, parts)))
    else:
        size = f"{findings.size_line(result)}, {figures.duration(result.seconds)}"
        facts.append(", ".join(filter(None, [findings.target_line(result), size, findings.run_line(result)])))
        facts += ["; ".join(findings.usage_parts(result)), findings.env_line(result)]
    yield Section("", Need.CAUSES, _sentences(facts, "dim"))


def _metrics(evidence: Evidence, room: Room) -> Iterator[Section]:
    result = evidence.result
    shown = metrics.shown_metrics(result, None if room.whole else metrics.SHOWN)

    def table_of(names: list[str]) -> Table:
        grid = metrics.compared_grid(result, names) if evidence.is_comparison else metrics.metric_grid(result, names)
        against = evidence.other if result.baseline_run_id else None
        return Table(
            grid, [result.metrics[name] for name in names], against, metrics.SPARE_COLUMNS, metrics.FINE_COLUMNS
        )

    def others() -> list[Block]:
        return [table_of([name for name in metrics.by_importance(result) if name not in shown])]

    blocks: list[Block] = [table_of(shown)]
    if rest := metrics.left_out(result, shown):
        blocks.append(Folded(Sentence(rest, "dim"), others))
    if evidence.is_comparison and (cases := evidence.cases) and cases.before:
        gone = [name for name in cases.before.figures.metrics if name not in result.metrics]
        blocks += _sentences([f"Only A has {some(gone)}." if gone else None], "plain")
    blocks += _sentences(findings.corrected_lines(result), "strong")
    blocks += _sentences([*findings.verdict_lines(result), *findings.sensitivities(result)], "dim")
    if not evidence.is_comparison:
        blocks.append(Table(metrics.check_grid(result, shown)))
    yield Section("", Need.FIGURES, blocks)
    yield Section("", Need.EXTRAS, [Table(metrics.reliability_grid(result))])


def _categories(evidence: Evidence, room: Room) -> Iterator[Section]:
    result = evidence.result
    sides = ("A", "B") if evidence.is_comparison else ("baseline", "this run")
    tables: list[Block] = [
        Table(grid, links=[Filter((Term(Field.CATEGORY, str(row[0])),)) for row in grid.rows[: metrics.TABLE_ROWS]])
        for grid in metrics.category_grids(result, *sides)
    ]
    if tables and result.variants and result.category_changes:
        against = "The reference is measured against the baseline, and each variant against the reference."
        tables.append(Sentence(against, "dim"))
    is_worse_in_one = any(findings.worse_categories_sentence(each, "") for each in (result, *result.variants))
    yield Section("Categories", Need.FIGURES if is_worse_in_one else Need.EXTRAS, tables)


def _checks_own_tables(evidence: Evidence, room: Room) -> Iterator[Section]:
    for table in evidence.result.tables:
        yield Section(table.title, Need.EXTRAS, [Table(metrics.fitted_summary(table, room.width))])


def show_command(run_id: str, *flags: str) -> str:
    return shlex.join(["punica-evals", "show", run_id, *flags])


def groups_table(cases: CaseList, groups: Sequence[Group]) -> Table:
    """Each with its worst case as an example."""
    rows: list[list[Cell]] = []
    for group in groups:
        example = group.case_ids[0]
        name = group.name if group.by == "cause" else f"tagged {group.name}"
        why = clip(reason_for(cases.state, example, group.name) or cases.reason(example), _REASON_LENGTH)
        rows.append([name, f"{len(group.case_ids):,}", line(f"{example}: {why}", "dim")])
    return Table(Grid(["kind", "cases", "for example"], rows), links=[group.filter for group in groups])


def _has_failures(result: SuiteResult) -> bool:
    """Known without opening the run, which a passing one then never needs."""
    counts = result.counts
    failed = any(said.get("fail") for said in result.verdicts.values())
    return bool(failed or counts.failed or counts.engine_errors or counts.rejected or not result.passed)


def _kinds_of_failure(evidence: Evidence, room: Room) -> Iterator[Section]:
    if not (_has_failures(evidence.result) and (cases := evidence.cases) and (groups := cases.groups())):
        return
    blocks: list[Block] = [groups_table(cases, groups[:_GROUPS])]
    if rest := groups[_GROUPS:]:
        command = show_command(evidence.result.run_id, "--groups")
        summary = Sentence(f"and {count(len(rest), 'smaller group')}", "dim", command)
        blocks.append(Folded(summary, lambda: [groups_table(cases, rest[: metrics.TABLE_ROWS])]))
    yield Section(f"Kinds of failure ({count(cases.failed_count, 'case')})", Need.FIGURES, blocks)


def _changes(evidence: Evidence, room: Room) -> Iterator[Section]:
    if (result := evidence.result).baseline_run_id:
        blocks: list[Block] = [Changes(result.changes) if result.changes else Sentence("nothing", "dim")]
        yield Section(f"Changed since {evidence.other}", Need.CAUSES, blocks)


def _regressed_blocks(result: SuiteResult, cases: CaseList | None, other: str, *scope: Term) -> list[Block]:
    drops = findings.regressions(result)
    rows: list[list[Cell]] = []
    for drop in drops[:LISTED]:
        why = why_regressed(cases, drop.case_id, other) if cases else ""
        rows.append([drop.case_id, findings.fall(drop), line(clip(why, _REASON_LENGTH), "dim")])
    links = [Filter((Term(Field.ID, drop.case_id),)) for drop in drops[:LISTED]]
    blocks: list[Block] = [Table(Grid(["case", "score", "why"], rows), links=links)]
    if more := len(drops[LISTED:]):
        where = Filter((*scope, Term(Field.IS, Kind.REGRESSED)))
        command = show_command(result.run_id, "--where", str(where))
        if cases and cases.is_comparison and cases.before:
            command = shlex.join(["punica-evals", "compare", side_name(cases.before), side_name(cases.state), "--json"])
        blocks.append(Sentence(f"and {more:,} more", "dim", command, where))
    return blocks


def _moved_cases(evidence: Evidence, room: Room) -> Iterator[Section]:
    result = evidence.result
    if drops := findings.regressions(result):
        blocks = _regressed_blocks(result, evidence.cases, evidence.other)
        yield Section(f"Regressed ({len(drops):,})", Need.CAUSES, blocks)
    for title, ids in (("Fixed", [rise.case_id for rise in findings.fixes(result)]), ("Flaky", result.flaky)):
        if ids:
            yield Section(f"{title} ({len(ids):,})", Need.EXTRAS, [Sentence(some(ids, LISTED))])


def _too_short(evidence: Evidence, room: Room) -> Iterator[Section]:
    rows = [[short.case_id, findings.shortfall(short)] for short in evidence.result.shortfalls]
    grid = Grid(["case", "why"], rows).first(_SHORTFALLS)
    yield Section(f"Answers that were too short ({len(rows):,})", Need.EXTRAS, [Table(grid)])


def _variants(evidence: Evidence, room: Room) -> Iterator[Section]:
    result = evidence.result
    if not result.variants:
        return
    board = Leaderboard(result, room.width)

    def tables_of(names: list[str]) -> list[Block]:
        return [
            Table(board.metric_grid(name), board.metrics_of(name), "the reference", board.SPARE_OF_METRIC)
            for name in names
        ]

    names = board.metric_names()
    shown = names if room.whole else names[:_VARIANT_METRICS]
    blocks = tables_of(shown)
    if rest := names[len(shown) :]:
        blocks.append(Folded(Sentence(f"They also differ on {some(rest, 3)}.", "dim"), lambda: tables_of(rest)))
    blocks.append(Table(board.run_grid(), spare=board.SPARE_OF_RUNS))
    yield Section("Variants, each against the suite's own target (the reference)", Need.FIGURES, blocks)
    for entry in board.entries:
        if entry.variant is not None and (drops := findings.regressions(entry.result)):
            cases = evidence.cases.of_variant(entry.variant) if evidence.cases else None
            listed = _regressed_blocks(entry.result, cases, "the reference", Term(Field.VARIANT, entry.variant))
            yield Section(f"Regressed with {entry.variant} ({len(drops):,})", Need.CAUSES, listed)


def _preference(evidence: Evidence, room: Room) -> Iterator[Section]:
    if preference := evidence.result.preference:
        yield Section("Preference", Need.FIGURES, _sentences(findings.preference_lines(preference), "plain"))


def _warnings(evidence: Evidence, room: Room) -> Iterator[Section]:
    result = evidence.result
    warnings = [*result.warnings, *(f"{v.id}: {warning}" for v in result.variants for warning in v.warnings)]
    yield Section("", Need.FIGURES, _sentences([f"warning: {warning}" for warning in warnings], "warning"))


def _baseline(evidence: Evidence, room: Room) -> Iterator[Section]:
    result = evidence.result
    if (result.baseline_updated or result.baseline_note) and not (evidence.is_comparison or result.partial):
        tone: Tone = "warning" if findings.worse_baseline_note(result) else "dim"
        yield Section("", Need.FIGURES, [Sentence(findings.baseline_state(result), tone)])


_SECTIONS = (
    _cautions,
    _facts,
    _metrics,
    _categories,
    _checks_own_tables,
    _kinds_of_failure,
    _changes,
    _moved_cases,
    _too_short,
    _variants,
    _preference,
    _warnings,
    _baseline,
)


class Headline(NamedTuple):
    """A suite's verdict, which each medium sets apart from the sections."""

    word: str
    colour: str
    # With, and without, the word's own meaning at its start.
    sentence: str
    reasons: str
    # To be said before anything else.
    first: str | None
    # What to do next: which variant to pick, or how to find what broke.
    advice: Sequence[Sentence] = ()


def headline(evidence: Evidence) -> Headline:
    result, first = evidence.result, findings.check_changed_note(evidence.result)
    if evidence.is_comparison:
        sentence = findings.comparison_sentence(result)
        return Headline(*findings.comparison_word(result), sentence, sentence, first)
    word, colour = figures.verdict_word(result)
    advice = [Sentence(result.recommendation, "strong")] if result.recommendation else []
    if command := findings.blame_advice(result):
        advice.append(Sentence("To find which change broke the cases", "strong", command))
    return Headline(word, colour, findings.verdict_sentence(result), findings.reason_sentence(result), first, advice)


def sections(evidence: Evidence, room: Room) -> Iterator[Section]:
    """Only those that have something to say."""
    for make in _SECTIONS if evidence.result.counts.calls else (_cautions, _warnings):
        for section in make(evidence, room):
            if blocks := [block for block in section.blocks if not isinstance(block, Table) or block.grid]:
                yield Section(section.title, section.need, blocks)
