"""A run's result as one web page that loads nothing."""

import hashlib
from base64 import b64encode
from collections.abc import Iterator, Sequence
from importlib.resources import files

from punica_evals_tui.datatypes.errors import count
from punica_evals_tui.datatypes.limits import HTML_BYTES, MB
from punica_evals_tui.datatypes.results import RunResult
from punica_evals_tui.display import figures, findings
from punica_evals_tui.display.evidence import RUN_A, Evidence
from punica_evals_tui.display.reports.html.cases import CaseList
from punica_evals_tui.display.reports.html.markup import Html, join, tag
from punica_evals_tui.display.reports.html.summary import badge, suite_summary

# For what stands around a suite's cases: their heading, the filter, and the note that some are left out.
_FRAME_BYTES = 2000


def _own_file(name: str) -> Html:
    return Html(files(__name__).joinpath(name).read_text("utf-8"))


def _head(title: str, style: Html, script: Html) -> Html:
    """The policy lets the browser use our own style and script, by their hashes, and nothing else."""
    style_hash, script_hash = (b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in (style, script))
    policy = (
        f"default-src 'none'; style-src 'sha256-{style_hash}'; script-src 'sha256-{script_hash}';"
        " base-uri 'none'; form-action 'none'"
    )
    return tag(
        "head",
        tag("meta", charset="utf-8"),
        Html(f'<meta http-equiv="Content-Security-Policy" content="{policy}">'),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", style),
    )


def _top(title: str, result: RunResult, evidence: Sequence[Evidence]) -> Html:
    started = next((suite.started_at for suite in result.suites if suite.started_at), "")
    when = tag("span.dim", f"{started[:10]} {started[11:16]} UTC") if started else None
    if len(evidence) == 1:
        return tag("header", tag("h1.small", title), when)
    links = (
        tag("a", badge(*figures.verdict_word(suite)), " ", suite.name or suite.id, href=f"#suite{at}")
        for at, suite in enumerate(each.result for each in evidence)
    )
    said = findings.failures(result) or (f"{count(len(evidence), 'suite')} passed" if evidence else result.reason)
    verdict = badge("PASS", "green") if result.passed else badge("FAIL", "red")
    return join([tag("header", tag("h1", verdict, " ", title), when), tag("p.reason", said), tag("nav", *links)])


def _case_lists(evidence: Sequence[Evidence], room: int) -> dict[int, Html]:
    """By the suite's position. Each gets an equal share of the room; what a small one leaves goes to the larger."""
    having = [(at, suite, suite.state) for at, suite in enumerate(evidence) if suite.state]
    lists = {}
    for done, (at, suite, state) in enumerate(sorted(having, key=lambda found: found[1].result.counts.calls)):
        cases = CaseList(suite, state, room // (len(having) - done))
        lists[at], room = cases.markup(f"{HTML_BYTES / MB:g} MB"), room - cases.size
    return lists


def html_report(result: RunResult, evidence: Sequence[Evidence]) -> Iterator[str]:
    """Failed suites come first."""
    evidence = sorted(evidence, key=lambda suite: suite.result.passed)
    title = "Evals: B against A" if any(suite.other == RUN_A for suite in evidence) else "Evals"
    script, top = _own_file("page.js"), _top(title, result, evidence)
    head = _head(f"{'PASS' if result.passed else 'FAIL'} · {title}", _own_file("page.css"), script)
    summaries = [join(suite_summary(suite)) for suite in evidence]
    fixed = sum(len(part.encode()) + _FRAME_BYTES for part in (head + top + script, *summaries))
    lists = _case_lists(evidence, HTML_BYTES - fixed)
    yield f'<!doctype html>\n<html lang="en">{head}<body><main>{top}\n'
    for at, summary in enumerate(summaries):
        yield tag("section", summary, lists.pop(at, None), id=f"suite{at}") + "\n"
    yield f"</main>{tag('script', script)}</body></html>\n"
