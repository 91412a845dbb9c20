"""A run's result for a pull request or a CI job's summary."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from punica_evals_tui.datatypes.errors import count
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.datatypes.limits import MARKDOWN_LENGTH
from punica_evals_tui.datatypes.results import Change, RunResult
from punica_evals_tui.display import answers, figures, findings, metrics
from punica_evals_tui.display.details import detail_view
from punica_evals_tui.display.evidence import Evidence, departure_of
from punica_evals_tui.display.reports.sections import (
    Block,
    Changes,
    Folded,
    Need,
    Room,
    Sentence,
    Table,
    headline,
    sections,
)
from punica_evals_tui.display.tables import Cell, Grid
from punica_evals_tui.display.text import one_line, safe, value_text
from punica_evals_tui.operations.answers import answers_to
from punica_evals_tui.operations.cases import CaseList

_CASES = 10
_DIFF_LINES = 60
_LONGEST_CELL = 2000
_LONGEST_QUOTE = 700
_TABLE_WIDTH = 200
_TABLE_ROWS = 101
_CUT = "*Parts are left out, to fit a pull request's comment. `punica-evals report --html FILE` has them.*"
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# An underscore inside a word starts nothing, and model names are full of them.
_PUNCTUATION = re.compile(
    r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|(?<=\w):(?=//)|(?<=www)\.|^[-+=:](?!\d)|(?<=^\d)[.)](?!\d)"
)
_MENTION = re.compile(r"(?<![^\W_])@(?=\w)")


class _Piece(NamedTuple):
    """A part of a suite's report that is kept or left out whole."""

    # A `Need`. A suite's worst case has CASES, and each later one has one more.
    need: int
    text: str


def _text(raw: str) -> str:
    flat = safe(raw if len(raw) <= _LONGEST_CELL else raw[:_LONGEST_CELL] + "…").replace("\n", "\\n").strip()
    escaped = _PUNCTUATION.sub(lambda match: f"\\{match[0]}", flat).translate(_ENTITIES)
    return _MENTION.sub("@&#8288;", escaped)  # a word joiner, so that nobody is notified


def _cell(cell: Cell) -> str:
    return figures.NONE if str(cell) == figures.NONE else _text(str(cell))


def _rows(rows: Sequence[Sequence[str]]) -> str:
    header, *body = ("| " + " | ".join(cells) + " |" for cells in rows)
    return "\n".join([header, "|---" * len(rows[0]) + "|", *body])


def _table(grid: Grid) -> str:
    grid = grid.without(metrics.BAR)
    rows: list[Sequence[Cell]] = [grid.header, *grid.first(_TABLE_ROWS).rows]
    return _rows([list(map(_cell, row)) for row in rows])


def _fence(code: str, least: int) -> str:
    """More backticks than any run of them in the code."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", code))])


def _sentence(sentence: Sentence) -> str:
    text = {"strong": "**{}**", "warning": "> {}"}.get(sentence.tone, "{}").format(_text(sentence.text))
    if not (command := one_line(sentence.command)):
        return text
    fence = _fence(command, 1)
    return f"{text}: {fence}{command}{fence}"


def _change(change: Change) -> Iterator[str]:
    said, diff = findings.describe_change(change, 300)
    yield f"- {_text(said)}"
    if diff:
        body = safe("\n".join(diff[:_DIFF_LINES]))
        fence = _fence(body, 3)
        yield f"{fence}diff\n{body}\n{fence}"
    if len(diff) > _DIFF_LINES:
        yield f"and {count(len(diff) - _DIFF_LINES, 'more line')}."


def _block(block: Block) -> str:
    match block:
        case Sentence():
            return _sentence(block)
        case Folded():
            return _sentence(block.summary)
        case Changes():
            return "\n\n".join(part for change in block.changes for part in _change(change))
        case Table():
            return _table(block.grid.without(*block.fine))


def _quote(value: Json) -> str:
    """For a table's cell. A long text loses its middle, since an answer's end often matters most."""
    text, half = value_text(value).strip(), _LONGEST_QUOTE // 2
    if len(text) > _LONGEST_QUOTE + 50:
        text = f"{text[:half]}\n… {len(text) - 2 * half:,} characters …\n{text[-half:]}"
    return "<br>".join(map(_text, text.split("\n"))) or "*(empty)*"


def _case(cases: CaseList, case_id: str, other: str) -> str:
    if not (found := answers_to(cases.state, case_id)):
        return ""
    case, sample, drop = found[0].case, found[0].sample, cases.regressed.get(case_id)
    earlier = answers_to(cases.before, case_id) if cases.before and drop else []
    left = departure_of(cases, case_id)
    details = [view.text().plain for v in sample.verdicts.values() if (view := detail_view(v.detail, others=False))]
    rows: dict[str, Json] = {
        "Input": answers.question(case).plain,
        "Expected": case.expect,
        "Before": answers.answer(earlier[-1].sample).plain if earlier else None,
        "Now" if drop else "Answer": answers.answer(sample).plain,
        "Why": cases.reason(case_id) or None,
        "Detail": "\n".join(details) or None,
        "Path": left.outline(other).text().plain if left and left.step else None,
        "Tags": ", ".join(cases.state.tags(case_id)) or None,
    }
    head = [_text(case_id), _text(findings.fall(drop)) if drop else "failed"]
    return _rows([head, *([title, _quote(value)] for title, value in rows.items() if value is not None)])


def _worst_cases(evidence: Evidence) -> Iterator[_Piece]:
    """The regressed ones or, where a suite fails with none, the failed ones."""
    has_regressed = findings.regressions(evidence.result)
    if (evidence.result.passed and not has_regressed) or (cases := evidence.cases) is None:
        return
    chosen = islice(cases.regressed or cases.failed(), _CASES)
    for rank, quoted in enumerate(filter(None, (_case(cases, case_id, evidence.other) for case_id in chosen))):
        yield _Piece(Need.CASES + rank, quoted if rank else f"**The worst cases**\n\n{quoted}")


def _suite(evidence: Evidence) -> Iterator[_Piece]:
    result, said = evidence.result, headline(evidence)
    head = [f"### {said.word}: {_text(result.name or result.id)}", _text(said.sentence), *map(_sentence, said.advice)]
    if said.first:
        head.insert(1, f"**{_text(said.first)}**")
    yield _Piece(Need.VERDICT, "\n\n".join(head))
    for section in sections(evidence, Room(_TABLE_WIDTH)):
        title = [f"**{_text(section.title)}**"] if section.title else []
        yield _Piece(section.need, "\n\n".join([*title, *map(_block, section.blocks)]))
    yield from _worst_cases(evidence)


def markdown_report(result: RunResult, evidence: Sequence[Evidence]) -> Iterator[str]:
    """Failed suites get their room first."""
    if any(suite.is_comparison for suite in evidence):
        head = ["## Evals: B against A"]
    else:
        head = [f"## Evals: {'PASS' if result.passed else 'FAIL'}"]
        if len(evidence) != 1 and (summary := findings.failures(result) if evidence else result.reason):
            head.append(_text(summary))
    pieces = [(suite, piece) for suite in evidence for piece in _suite(suite)]

    def urgency(index: int) -> int:
        suite, piece = pieces[index]
        return piece.need + Need.CASES if suite.result.passed else piece.need

    room = MARKDOWN_LENGTH - len("\n\n".join([*head, _CUT, ""]).encode())
    kept: set[int] = set()
    headed: set[str] = set()
    for index in sorted(range(len(pieces)), key=urgency):
        suite, piece = pieces[index]
        size = len(piece.text.encode()) + len("\n\n")
        if size <= room and (piece.need == Need.VERDICT or suite.result.id in headed):
            kept.add(index)
            headed.add(suite.result.id)
            room -= size
    body = [piece.text for index, (_, piece) in enumerate(pieces) if index in kept]
    if len(kept) < len(pieces):
        body.append(_CUT)
    yield "\n\n".join([*head, *body]) + "\n"
