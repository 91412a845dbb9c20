"""Suites, cases and answers as rows of a list."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from rich.cells import cell_len
from rich.text import Text

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.datatypes.messages import Message, is_message_list
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.datatypes.samples import Sample
from punica_evals_tui.display import figures, findings
from punica_evals_tui.display.answers import content, preview
from punica_evals_tui.display.text import ends, fitted, line, shorten
from punica_evals_tui.operations.answers import reason_for
from punica_evals_tui.operations.cases import REFERENCE, CaseList
from punica_evals_tui.operations.filters import Field, Filter, Kind, Term
from punica_evals_tui.operations.suite_state import Row, SuiteState
from punica_evals_tui.panel.inspection import Inspection

_MOST_MARKS = 6
_TALLY_WIDTH = 8
_WIDEST_VARIANT = 14
_IDS_MEASURED = 2_000
_CALLS_NAMED = 12


def question_line(case: Case) -> str:
    """Of a conversation, the last message; of variables, their values."""
    if is_message_list(case.input):
        return preview(content(Message.from_json(case.input[-1])))
    if isinstance(case.input, dict) and case.input:
        return " · ".join(map(preview, islice(case.input.values(), 6)))
    return preview(case.input)


def answer_line(sample: Sample) -> str:
    called = ", ".join(call.name for call in sample.trace.tool_calls[:_CALLS_NAMED])
    return preview(sample.error or (f"→ {called} {as_text(sample.output or '')}" if called else sample.output))


def id_width(ids: Iterable[str]) -> int:
    return max(map(cell_len, islice(ids, _IDS_MEASURED)), default=0)


def id_cell(case_id: str, longest: int, row_width: int) -> Text:
    width = min(longest, max(row_width // 3, 8))
    return fitted(Text(shorten(case_id, width)), width)


def _annotations(tags: Sequence[str], has_note: bool) -> Text:
    names = [f"#{shorten(tag, 14)}" for tag in tags[:1]]
    more = [f"+{len(tags) - 1}"] if tags[1:] else []
    return line(" ".join([*names, *more, *(["✎"] if has_note else [])]), "cyan")


def _marks_width(state: SuiteState) -> int:
    return state.setup.samples if state.setup.samples <= _MOST_MARKS else _TALLY_WIDTH


def _marks(state: SuiteState, case_id: str, width: int) -> Text:
    marks = figures.marks(state.marks(case_id), _MOST_MARKS) if state.has_case(case_id) else Text()
    return marks + " " * (width - marks.cell_len)


def variant_columns(cases: CaseList) -> list[tuple[str, SuiteState, int]]:
    """The name, the answers and the width of each column. Empty where the latest run has no variants."""
    run = cases.later or cases.state
    if cases.is_comparison or run.variant is not None or not run.setup.variants:
        return []
    named = [(REFERENCE, run), *((name, run.of_variant(name)) for name in run.setup.variants)]
    return [(name, state, max(min(cell_len(name), _WIDEST_VARIANT), _marks_width(run))) for name, state in named]


class CaseRows:
    """Draws one suite's cases, so that their columns line up: marks, id, why it failed, and what else is known."""

    def __init__(self, inspection: Inspection, ids: Iterable[str], where: Filter | None = None, *, grid: bool = False):
        """`where` is the list's filter: with `by:`, a row ends in that mean. With `grid`, each variant has a column."""
        self._inspection, self._id_width, self._grid, self._where = inspection, id_width(ids), grid, where or Filter()
        metric = self._where.value_of(Field.BY)
        self._means = inspection.state.case_means(metric) if metric and inspection.state else {}

    def draw(self, case_id: str, width: int) -> Text:
        inspection, cases = self._inspection, self._inspection.cases
        written = inspection.written_case(case_id)
        marks = self._marks(cases, case_id) + " " if cases else Text()
        left = Text.assemble(marks, id_cell(case_id, self._id_width, width), "  ", self._about(cases, case_id))
        right = [
            _annotations(written.tags, _has_note(written)) if written else None,
            self._change(cases, case_id, written),
            Text(figures.number(self._means[case_id]), "bold") if case_id in self._means else None,
        ]
        return ends(left, Text(" ").join(filter(None, right)), width)

    def _marks(self, cases: CaseList, case_id: str) -> Text:
        if self._grid and (columns := variant_columns(cases)):
            return Text("  ").join(_marks(state, case_id, width) for _, state, width in columns) + " "
        first, second = (cases.before, cases.state) if cases.is_comparison else (cases.state, cases.later)
        marks = _marks(first, case_id, _marks_width(first)) if first else Text()
        if second:
            arrow = " → " if second.has_case(case_id) else "   "
            marks += Text.assemble((arrow, "dim"), _marks(second, case_id, _marks_width(second)))
        return marks

    def _about(self, cases: CaseList | None, case_id: str) -> Text:
        """Why it failed when it was last tried, else its question."""
        if cases and cases.later and cases.later.has_case(case_id):
            cases = CaseList(cases.later)
        cause = self._where.value_of(Field.CAUSE)
        if cases and (reason := (cause and reason_for(cases.state, case_id, cause)) or cases.reason(case_id)):
            return line(reason)
        case = self._inspection.case(case_id)
        return Text(question_line(case) if case else "", "dim")

    def _change(self, cases: CaseList | None, case_id: str, written: Case | None) -> Text | None:
        """What a trial found outranks what the run before it did."""
        if written is None and self._inspection.panel.suite(self._inspection.suite_id):
            return Text("deleted", "dim")
        if written and written.skip:
            return Text("skip", "dim")
        known: list[tuple[Iterable[str], str, str]] = []
        if outcome := self._inspection.outcome:
            known += [(outcome.fixed, "fixed", "bold green"), (outcome.broken, "broken", "bold red")]
            known.append((outcome.still_failing, "still failing", "red"))
        if cases:
            known += [(cases.regressed, "regressed", "red"), (cases.fixed, "fixed", "green")]
            is_mixed = case_id in cases.figures.flaky and len(set(cases.state.marks(case_id))) > 1
            known.append((cases.figures.flaky, "flaky" if is_mixed else "worse?", "yellow"))
        # What the filter says of every row would only take room.
        telling = (entry for entry in known if entry[1] != self._where.value_of(Field.IS))
        return next((Text(word, style) for ids, word, style in telling if case_id in ids), None)


def _has_note(case: Case) -> bool:
    return bool(case.review_notes) or any(decision.note for decision in case.decisions)


def answer_row(row: Row, state: SuiteState | None, name: Text, width: int, *, blind: bool) -> Text:
    if blind:
        sign = "◐", "blue"
    elif row.tied:
        sign = "=", "bold yellow"
    elif row.after_rejection:
        sign = "⚑", "bold red"
    else:
        sign = figures.MARKS[row.decision.verdict if row.decision else "awaiting"]
    times = f"×{len(row.samples)} " if row.samples[1:] else ""
    left = Text.assemble(sign, " ", name, "  ", (times, "bold"), (answer_line(row.samples[0]), "dim"))
    known = _annotations(state.tags(row.case_id), bool(state.notes(row.case_id))) if state and not blind else Text()
    return ends(left, known, width)


def _kind_of_later(state: SuiteState) -> str:
    """For a run that is not a suite's last whole one."""
    if state.live:
        return "running"
    return {"completed": "trial", "stoppedEarly": "stopped early"}.get(state.status or "", "unfinished")


def _activity(inspection: Inspection) -> Text:
    panel, suite_id = inspection.panel, inspection.suite_id
    runs = panel.results.runs[suite_id]
    if panel.runs.is_starting(suite_id) or (runs.beside and runs.beside.live):
        return Text("running ", "blue")
    if panel.runs.is_queued(suite_id):
        return Text("queued ", "blue")
    later = _kind_of_later(state) if (state := inspection.later if runs.whole else runs.beside) else ""
    stale = "stale " if runs.whole and panel.stale(runs.whole) else ""
    return Text.assemble((later and f"{later} ", "blue" if later == "trial" else "yellow"), (stale, "yellow"))


def _whole_result(inspection: Inspection) -> SuiteResult | None:
    return inspection.result if inspection.panel.results.runs[inspection.suite_id].whole else None


def suite_row(inspection: Inspection, unfolded: bool, width: int) -> Text:
    """The verdict, score, delta and age are those of its last whole run."""
    right = Text() + _activity(inspection)
    if result := _whole_result(inspection):
        word, colour = figures.verdict_word(result)
        metric = result.metrics.get(result.lead_metric or "")
        delta = (
            figures.number(metric.delta, signed=True) if metric and metric.engine and metric.delta is not None else ""
        )
        right.append(word.lower(), colour).append(f" {findings.headline_figure(result):>4}", "bold")
        right.append(f" {delta:>5}", figures.CHANGE_STYLES.get((metric and metric.change) or "", "dim"))
        right.append(f" {figures.short_age(result.started_at):>3}", "dim")
    elif not right:
        right.append("new", "dim")
    name = Text(shorten(inspection.suite_id, max(width - right.cell_len - 3, 4)), "bold")
    return ends(Text.assemble(("▾ " if unfolded else "▸ ", "dim"), name), right, width)


def summary(suites: Iterable[Inspection]) -> Text:
    """Such as "11 pass, 1 fails"."""
    found = Counter[str]()
    for inspection in suites:
        if result := _whole_result(inspection):
            found["pass" if result.passed else "fail"] += 1
        else:
            found["with no verdict" if inspection.state else "not run"] += 1
    styles = {"pass": "green", "fail": "bold red", "with no verdict": "dim", "not run": "dim"}
    singular = {"pass": "passes", "fail": "fails"}
    counted = ((found[word], word, style) for word, style in styles.items() if found[word])
    return Text(", ").join(
        Text(f"{n:,} {singular.get(word, word) if n == 1 else word}", style) for n, word, style in counted
    )


def suite_matches(inspection: Inspection, where: Filter) -> bool:
    """Whether a filter holds for a suite's run as a whole."""
    if (result := inspection.result) is None:
        return where.holds_for(inspection.suite_id)
    counts, finished = result.counts, result.status in ("completed", "stoppedEarly")
    holds = {
        Kind.PASSED: finished and result.passed,
        Kind.FAILED: finished and not result.passed,
        Kind.ERROR: counts.failed or counts.engine_errors or result.status == "error",
        Kind.REGRESSED: findings.regressions(result),
        Kind.FIXED: findings.fixes(result),
        Kind.FLAKY: result.flaky,
        Kind.AWAITING: counts.awaiting or counts.spot_checks_awaiting,
    }
    categories = [Term(Field.CATEGORY, name) for name in result.categories]
    return where.holds_for(f"{inspection.suite_id} {result.name}", [kind for kind in holds if holds[kind]], categories)
