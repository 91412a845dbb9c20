"""A run's result as one web page."""

from collections.abc import Iterator, Sequence

from punica_evals_tui.datatypes.errors import count, some
from punica_evals_tui.datatypes.limits import HTML_BYTES, MB
from punica_evals_tui.datatypes.results import RunResult
from punica_evals_tui.display import findings
from punica_evals_tui.display.evidence import Evidence
from punica_evals_tui.display.reports.html.cases import CasesOnPage, address
from punica_evals_tui.display.reports.html.markup import Child, Html, badge, fold, join, page, table, tag
from punica_evals_tui.display.reports.sections import Block, Changes, Folded, Room, Sentence, Table, headline, sections
from punica_evals_tui.display.reports.terminal import changes_text

# For what stands around a suite's cases: their heading, the filter, and the note that some are left out.
_FRAME_BYTES = 4000
# In characters; a wider table is listed by its largest cells.
_TABLE_WIDTH = 400
_CHANGED_LINES = 200
_TONES = {"plain": "p", "strong": "p.strong", "dim": "p.dim", "warning": "p.note"}


def _legend(against: str | None) -> Html:
    parts = [("mean", "mean"), ("span", "95% interval"), ("bound", "threshold"), ("earlier", against)]
    return tag("p.legend", *(tag(f"span.{kind}", words) for kind, words in parts if words))


def _sentence(sentence: Sentence, suite: str) -> Html:
    if sentence.link:
        return tag(_TONES[sentence.tone], tag("a", sentence.text, href=f"#{address(suite, where=sentence.link)}"))
    command = [": ", tag("code", sentence.command)] if sentence.command else []
    return tag(_TONES[sentence.tone], sentence.text, *command)


def _block(block: Block, suite: str) -> Html:
    match block:
        case Sentence():
            return _sentence(block, suite)
        case Folded():
            return fold(block.summary.text, *(_block(inner, suite) for inner in block.unfold()))
        case Changes():
            return tag("div.text.code", changes_text(block.changes, _CHANGED_LINES, ""))
        case Table():
            links = [f"#{address(suite, where=where)}" for where in block.links]
            drawn = table(block.grid.without(*block.fine), block.drawn, links)
            return join([drawn, _legend(block.against) if block.drawn else None])


def _summary(evidence: Evidence) -> Iterator[Child]:
    result, said = evidence.result, headline(evidence)
    yield tag("h2", badge(said.word, said.colour), " ", result.name or result.id)
    yield tag("p.note", said.first) if said.first else None
    yield tag("p.reason", said.sentence)
    yield from (_sentence(sentence, result.id) for sentence in said.advice)
    for section in sections(evidence, Room(_TABLE_WIDTH)):
        title = tag("h3", section.title) if section.title else None
        yield tag("div.part", title, *(_block(block, result.id) for block in section.blocks))


def _top(result: RunResult, evidence: Sequence[Evidence], is_comparison: bool) -> Html:
    title = "Evals: B against A" if is_comparison else "Evals"
    started = next((suite.started_at for suite in result.suites if suite.started_at), "")
    when = tag("span.dim", f"{started[:10]} {started[11:16]} UTC") if started else None
    if len(evidence) == 1:
        return tag("header", tag("h1.small", title), when)
    links = []
    for suite in evidence:
        said, name = headline(suite), suite.result.name or suite.result.id
        links.append(tag("a", badge(said.word, said.colour), " ", name, href=f"#{address(suite.result.id)}"))
    if is_comparison:
        return join([tag("header", tag("h1", title), when), tag("nav", *links)])
    reason = findings.failures(result) or (f"{count(len(evidence), 'suite')} passed" if evidence else result.reason)
    verdict = badge("PASS", "green") if result.passed else badge("FAIL", "red")
    return join([tag("header", tag("h1", verdict, " ", title), when), tag("p.reason", reason), tag("nav", *links)])


def _case_lists(evidence: Sequence[Evidence], room: int) -> dict[str, Html]:
    """By suite. Each gets an equal share of the room; what a small one leaves goes to the larger."""
    lists = {}
    waiting = sorted(evidence, key=lambda suite: suite.result.counts.calls, reverse=True)
    while waiting:
        share = room // len(waiting)
        if cases := (suite := waiting.pop()).cases:
            on_page = CasesOnPage(suite, cases, share)
            lists[suite.result.id] = on_page.markup(f"{HTML_BYTES / MB:g} MB")
            room -= on_page.size
    return lists


def html_report(result: RunResult, evidence: Sequence[Evidence]) -> Iterator[str]:
    """Failed suites come first."""
    evidence = sorted(evidence, key=lambda suite: suite.result.passed)
    is_comparison = any(suite.is_comparison for suite in evidence)
    word = "B against A" if is_comparison else "PASS" if result.passed else "FAIL"
    names = some((suite.result.name or suite.result.id for suite in evidence), 3)
    opening, closing = page(" · ".join(filter(None, [word, names, "Evals"])), script="page.js")
    top = _top(result, evidence, is_comparison)
    summaries = {suite.result.id: join(_summary(suite)) for suite in evidence}
    fixed = sum(len(part.encode()) + _FRAME_BYTES for part in (opening + top + closing, *summaries.values()))
    lists = _case_lists(evidence, HTML_BYTES - fixed)
    yield f"{opening}{top}\n"
    for suite, summary in summaries.items():
        yield tag("section", summary, lists.pop(suite, None), id=address(suite)) + "\n"
    yield closing
