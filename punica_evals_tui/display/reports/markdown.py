"""A run's result for a pull request or a CI job's summary."""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import islice

from punica_evals_tui.datatypes.errors import count, some
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.datatypes.limits import MARKDOWN_LENGTH
from punica_evals_tui.datatypes.results import RunResult, SuiteResult
from punica_evals_tui.display import answers, figures, findings, metrics
from punica_evals_tui.display.details import detail_view
from punica_evals_tui.display.evidence import Evidence, distinct_answers, why_not_passed
from punica_evals_tui.display.leaderboard import Leaderboard
from punica_evals_tui.display.tables import LISTED, Cell, Grid
from punica_evals_tui.display.text import safe, value_text

_CASES = 10
_DIFF_LINES = 60
_LONGEST_CELL = 2000
_LONGEST_QUOTE = 700
_TABLE_WIDTH = 200
_CUT = "*Parts are left out, to fit a pull request's comment. `punica-evals report --html FILE` has them.*"
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# An underscore inside a word starts nothing, and model names are full of them.
_PUNCTUATION = re.compile(
    r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|(?<=\w):(?=//)|(?<=www)\.|^[-+=](?!\d)|(?<=^\d)[.)](?!\d)"
)
_MENTION = re.compile(r"(?<![^\W_])@(?=\w)")


class _Need(IntEnum):
    """How much a reviewer needs a block. Where not all fit, the lowest numbers stay."""

    VERDICT = 0
    FIGURES = 1
    CAUSES = 2
    # The worst case of a suite has this, and each later one has one more.
    CASES = 3
    EXTRAS = 6


Block = tuple[int, str]


def _text(raw: str) -> str:
    flat = safe(raw[:_LONGEST_CELL] + "…" * (len(raw) > _LONGEST_CELL)).replace("\n", "\\n").strip()
    escaped = _PUNCTUATION.sub(lambda match: f"\\{match[0]}", flat).translate(_ENTITIES)
    return _MENTION.sub("@&#8288;", escaped)  # a word joiner, so that nobody is notified


def _cell(cell: Cell) -> str:
    return figures.NONE if str(cell) == figures.NONE else _text(str(cell))


def _rows(rows: Sequence[Sequence[str]]) -> str:
    header, *body = ("| " + " | ".join(cells) + " |" for cells in rows)
    return "\n".join([header, "|---" * len(rows[0]) + "|", *body])


def _table(grid: Grid, title: str = "") -> str:
    if not grid:
        return ""
    grid = grid.without(metrics.BAR)
    rows: list[Sequence[Cell]] = [grid.header, *grid.rows]
    return (f"**{_text(title)}**\n\n" if title else "") + _rows([list(map(_cell, row)) for row in rows])


def _listed(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return _table(Grid(header, rows).first(LISTED), f"{title} ({len(rows):,})")


def _changes(result: SuiteResult) -> str:
    parts = ["**Changed since the baseline**" + ("" if result.changes else ": nothing")]
    for change in result.changes:
        said, diff = findings.describe_change(change, 300)
        parts.append(f"- {_text(said)}")
        if diff:
            body = safe("\n".join(diff[:_DIFF_LINES]))
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
            more = f"\n\nand {count(len(diff) - _DIFF_LINES, 'more line')}." * (len(diff) > _DIFF_LINES)
            parts.append(f"{fence}diff\n{body}\n{fence}{more}")
    return "\n\n".join(parts)


def _quote(value: Json) -> str:
    """For a table's cell. A long text loses its middle, since an answer's end often matters most."""
    text, half = value_text(value).strip(), _LONGEST_QUOTE // 2
    if len(text) > _LONGEST_QUOTE + 50:
        text = f"{text[:half]}\n… {len(text) - 2 * half:,} characters …\n{text[-half:]}"
    return "<br>".join(map(_text, text.split("\n"))) or "*(empty)*"


def _case(evidence: Evidence, case_id: str) -> str:
    state, before, drop = evidence.state, evidence.before, evidence.drops.get(case_id)
    if state is None or (case := state.case(case_id)) is None or not (found := distinct_answers(state, case_id)):
        return ""
    sample, left = found[0].samples[0], evidence.departure(case_id)
    earlier = distinct_answers(before, case_id) if before and drop else []
    details = [view.text().plain for v in sample.verdicts.values() if (view := detail_view(v.detail, others=False))]
    rows = {
        "Input": answers.question(case).plain,
        "Expected": case.expect,
        "Before": answers.answer(earlier[-1].samples[0]).plain if earlier else None,
        "Now" if drop else "Answer": answers.answer(sample).plain,
        "Why": why_not_passed(sample, state) or sample.reason or None,
        "Detail": "\n".join(details) or None,
        "Path": left.outline().text().plain if left and left.step else None,
    }
    head = [_text(case_id), _text(findings.fall(drop)) if drop else "failed"]
    return _rows([head, *([title, _quote(value)] for title, value in rows.items() if value is not None)])


def _cases(evidence: Evidence) -> Iterator[Block]:
    """The worst regressed cases or, where a suite fails with none, its worst failed ones."""
    chosen: Iterable[str] = evidence.drops
    if not (chosen or evidence.result.passed) and evidence.state:
        letters = evidence.state.mark_letters()
        chosen = (name for name in evidence.worst_cases() if {"f", "e"} & set(letters.get(name, "")))
    title = "**The worst cases**\n\n"
    for rank, quoted in enumerate(filter(None, (_case(evidence, name) for name in islice(chosen, _CASES)))):
        yield _Need.CASES + rank, (title if not rank else "") + quoted


def _variants(result: SuiteResult) -> str:
    board = Leaderboard(result)
    grids = [*map(board.metric_grid, board.metric_names(3)), board.run_grid()]
    pick = f": {_text(result.recommendation)}" if result.recommendation else ""
    return "\n\n".join([f"**Variants**{pick}", *map(_table, grids)])


def _figures(result: SuiteResult) -> Iterator[Block]:
    names = metrics.shown_metrics(result)
    grid = metrics.metric_grid(result, names).without("n", "p50", "p95", "pass rate", "variance").first(50)
    notes = [metrics.left_out(result, names), *findings.corrected_lines(result), *findings.sensitivities(result)]
    yield _Need.FIGURES, _table(Grid([title.capitalize() for title in grid.header], grid.rows))
    yield _Need.FIGURES, "\n\n".join(_text(note) for note in notes if note)
    yield _Need.FIGURES, _table(metrics.check_grid(result, names).first(LISTED))
    yield _Need.EXTRAS, _table(metrics.reliability_grid(result))
    yield _Need.FIGURES, _variants(result) if result.variants else ""
    yield _Need.EXTRAS, _table(metrics.category_grid(result))
    yield from ((_Need.EXTRAS, _table(metrics.fitted_summary(t, _TABLE_WIDTH), t.title)) for t in result.tables)


def _moved_cases(result: SuiteResult) -> Iterator[Block]:
    falls = [[drop.case_id, findings.fall(drop)] for drop in findings.regressions(result)]
    yield _Need.CAUSES, _listed("Regressed", ["Case", "Fall"], falls)
    for title, ids in (("Fixed", [rise.case_id for rise in findings.fixes(result)]), ("Flaky", result.flaky)):
        yield _Need.EXTRAS, f"**{title} ({len(ids):,})**: {_text(some(ids, LISTED))}" if ids else ""
    shortfalls = [[short.case_id, findings.shortfall(short)] for short in result.shortfalls]
    yield _Need.EXTRAS, _listed("Under-allocated", ["Case", "Why"], shortfalls)


def _suite(evidence: Evidence) -> Iterator[Block]:
    result = evidence.result
    said = [result.reason, *findings.run_notes(result), findings.worse_baseline_note(result)]
    head = f"### {figures.verdict_word(result)[0]}: {_text(result.name or result.id)}"
    yield _Need.VERDICT, "\n\n".join([head, *(_text(sentence) for sentence in said if sentence)])
    yield from _figures(result)
    yield _Need.CAUSES, _changes(result) if result.baseline_run_id else ""
    yield from _moved_cases(result)
    yield from _cases(evidence)
    yield from ((_Need.FIGURES, f"> Warning: {_text(warning)}") for warning in result.warnings)
    if not result.baseline_updated and (advice := findings.baseline_note(result, "punica-evals baseline")):
        yield _Need.EXTRAS, _text(advice)
    if result.counts.calls:
        facts = [findings.target_line(result), findings.size_line(result), *findings.usage_parts(result)]
        yield (
            _Need.CAUSES,
            _text("; ".join(filter(None, [*facts, findings.env_line(result), findings.run_line(result)]))),
        )


def markdown_report(result: RunResult, evidence: Sequence[Evidence]) -> Iterator[str]:
    """Failed suites get their room first."""
    head = [f"## Evals: {'PASS' if result.passed else 'FAIL'}"]
    if len(evidence) != 1 and (summary := findings.failures(result) if evidence else result.reason):
        head.append(_text(summary))
    blocks = [(at, need, text) for at, suite in enumerate(evidence) for need, text in _suite(suite) if text]

    def urgency(index: int) -> int:
        at, need, _ = blocks[index]
        return need + _Need.CASES * evidence[at].result.passed

    room = MARKDOWN_LENGTH - len("\n\n".join([*head, _CUT, ""]).encode())
    kept, headed = set[int](), set[int]()
    for index in sorted(range(len(blocks)), key=urgency):
        at, need, text = blocks[index]
        if (size := len(text.encode()) + 2) <= room and (need == _Need.VERDICT or at in headed):
            kept.add(index)
            headed.add(at)
            room -= size
    body = [blocks[index][2] for index in sorted(kept)]
    yield "\n\n".join([*head, *body, *[_CUT] * (len(kept) < len(blocks))]) + "\n"
