"""JUnit XML that is red exactly when the gate is.

Each suite has a test named `gate`, and one for each case. A suite may pass with some failed
cases, so those count as failures only where its gate failed; otherwise they are marked skipped.
A variant is never red, since the gate is the reference's.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO
from xml.sax.saxutils import escape, quoteattr

from punica_evals_tui.datatypes.errors import some
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.datatypes.results import RunResult, SuiteResult
from punica_evals_tui.display import figures, findings
from punica_evals_tui.display.evidence import Evidence
from punica_evals_tui.display.figures import number
from punica_evals_tui.display.reports.terminal import suite_report
from punica_evals_tui.display.text import inert_markup, one_line, safe
from punica_evals_tui.operations.answers import why_not_passed
from punica_evals_tui.operations.suite_state import SuiteState

# GitLab refuses a file of 30 MB, so answers are quoted only until this much is spent.
_QUOTE_BUDGET = 4_000_000
_QUOTE_LENGTH = 2000
_REPORT_LENGTH = 20_000
_CHUNK = 256 * 1024
_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def _start(tag: str, **attributes: object) -> str:
    pairs = "".join(f" {name}={quoteattr(safe(str(value)))}" for name, value in attributes.items())
    return f"<{tag}{inert_markup(pairs)}>"


def _element(tag: str, text: str = "", **attributes: object) -> str:
    return f"{_start(tag, **attributes)}{inert_markup(escape(safe(text)))}</{tag}>"


def _spool() -> IO[str]:
    """An opening tag holds the totals of what follows it, so that waits here, on disk once it is large."""
    return SpooledTemporaryFile(_CHUNK, "w+", encoding="utf-8")


def _chunks(spool: IO[str]) -> Iterator[str]:
    spool.seek(0)
    return iter(partial(spool.read, _CHUNK), "")


def _group(name: str) -> str:
    return one_line(name).replace(".", "_")  # Jenkins splits a class name at its last dot


def _properties(result: SuiteResult) -> str:
    facts = {"runId": result.run_id, "traceId": result.trace_id, "label": result.label or None}
    facts |= {"partial": "true" if result.partial else None, "recommendation": result.recommendation}
    facts["commit"] = result.commit
    facts |= {name: number(metric.mean) for name, metric in result.metrics.items()}
    listed = (_element("property", name=one_line(name), value=v) for name, v in facts.items() if v is not None)
    return "    <properties>\n" + "".join(f"      {entry}\n" for entry in listed) + "    </properties>\n"


class _Tests:
    """Makes the tests of suites and variants, and counts them by outcome."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._quote_budget = _QUOTE_BUDGET

    def _test(self, group: str, name: str, seconds: float, outcome: str = "", message: str = "", text: str = "") -> str:
        self.counts.update(["testcase", outcome])
        inner = _element(outcome, text, message=message) if outcome else _element("system-out", text) if text else ""
        return f"    {_start('testcase', classname=group, name=name, time=f'{seconds:.3f}')}{inner}</testcase>\n"

    def of_suite(self, evidence: Evidence) -> Iterator[str]:
        result, group = evidence.result, _group(evidence.result.id)
        # A suite that did not run is excused only by an earlier one that is red.
        is_red = self.counts["failure"] or self.counts["error"]
        outcomes = {"completed": "failure", "stoppedEarly": "failure", "notRun": "skipped" if is_red else "error"}
        outcome = "" if result.passed else outcomes.get(result.status, "error")
        message = " ".join(filter(None, [findings.check_changed_note(result), findings.verdict_sentence(result)]))
        text = suite_report(result, None, evidence).plain[:_REPORT_LENGTH]
        yield self._test(f"gate.{group}", "gate", 0, outcome, one_line(message, 4000), text)
        if evidence.cases is None:
            return
        state = evidence.cases.state
        names: set[str] = set()
        for case_id in state.case_ids:
            name = one_line(case_id)
            while name in names:  # GitLab keeps only the first of two tests with one name
                name += "'"
            names.add(name)
            yield self._test(f"cases.{group}", name, *self._case(state, case_id, result.passed))

    def _case(self, state: SuiteState, case_id: str, gate_passed: bool) -> tuple[float, str, str, str]:
        """Its time, outcome, message and text."""
        marks, samples = state.marks(case_id), state.samples_of(case_id)
        seconds = sum(sample.trace.latency_ms or 0 for sample in samples) / 1000
        if not (bad := [sample for sample in samples if marks[sample.number - 1] in ("fail", "error")]):
            message = "awaits a person" if "awaiting" in marks else "not run" if "missing" in marks else ""
            return seconds, "skipped" if message else "", message, ""
        whys = [why_not_passed(state, sample)[:_QUOTE_LENGTH] for sample in bad[:5]]
        message = f"{len(bad)} of {len(marks)} failed: {whys[0]}"
        if gate_passed:
            message = f"within the gate; {message}"
        quotes = (
            f"sample {s.number}: {why}\n{'' if s.output is None else as_text(s.output)[:_QUOTE_LENGTH]}"
            for s, why in zip(bad, whys, strict=False)
        )
        text = "\n\n".join(quotes) if self._quote_budget > 0 else ""
        self._quote_budget -= len(safe(text).encode())
        outcome = "skipped" if gate_passed else "failure" if "fail" in marks else "error"
        return seconds, outcome, one_line(message, 300), text

    def of_variant(self, suite_id: str, variant: SuiteResult) -> Iterator[str]:
        said = [variant.reason]
        for name, m in variant.metrics.items():
            change = (
                f", {number(m.delta, signed=True)} against the reference: {figures.change_word(m)}" if m.change else ""
            )
            said.append(f"{name} {number(m.mean)} ({figures.interval(m)}){change}")
        said += findings.usage_parts(variant)
        if regressed := [drop.case_id for drop in findings.regressions(variant)]:
            said.append(f"{len(regressed):,} regressed: {some(regressed, 100)}")
        message = one_line(f"a variant, which doesn't decide the gate; {variant.reason}", 4000)
        outcome = "" if variant.passed else "skipped"
        yield self._test(f"variants.{_group(suite_id)}", one_line(variant.id), 0, outcome, message, "\n".join(said))


def _totals(counts: Counter[str]) -> dict[str, int]:
    return {attribute: counts[tag] for attribute, tag in _TOTALS.items()}


def _suite(name: str, result: SuiteResult, seconds: float, tests: _Tests, cases: Iterator[str]) -> Iterator[str]:
    before = tests.counts.copy()
    with _spool() as spool:
        for case in cases:
            spool.write(case)
        yield f"  {_start('testsuite', name=one_line(name), time=f'{seconds:.3f}', **_totals(tests.counts - before))}\n"
        yield _properties(result)
        yield from _chunks(spool)
    yield "  </testsuite>\n"


def _suites(evidence: Sequence[Evidence], tests: _Tests) -> Iterator[str]:
    for suite in evidence:
        result = suite.result
        yield from _suite(result.id, result, result.seconds, tests, tests.of_suite(suite))
        for variant in result.variants:
            yield from _suite(f"{result.id}:{variant.id}", variant, 0, tests, tests.of_variant(result.id, variant))


def junit_report(result: RunResult, evidence: Sequence[Evidence]) -> Iterator[str]:
    """In pieces, so that a large run is never in memory whole."""
    # Readers refuse a report with no test.
    alone = {"id": "punica-evals", "status": "error", "pass": result.passed, "reason": result.reason}
    tests, seconds = _Tests(), sum(suite.seconds for suite in result.suites)
    with _spool() as spool:
        for piece in _suites(evidence or [Evidence(SuiteResult.model_validate(alone))], tests):
            spool.write(piece)
        yield '<?xml version="1.0" encoding="UTF-8"?>\n'
        yield _start("testsuites", name="punica-evals", **_totals(tests.counts), time=f"{seconds:.3f}") + "\n"
        yield from _chunks(spool)
    yield "</testsuites>\n"
