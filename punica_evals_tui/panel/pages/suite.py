"""One suite on one page: the verdict, the metrics, what was changed, and the kinds of failure."""

from collections.abc import Sequence

from rich.console import RenderableType
from rich.text import Text

from punica_evals_tui.datatypes.errors import count
from punica_evals_tui.datatypes.metrics import Metric
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.display import figures, findings
from punica_evals_tui.display.answers import label, preview
from punica_evals_tui.display.figures import number
from punica_evals_tui.display.layout import Deferred, spaced, stack
from punica_evals_tui.display.leaderboard import leaderboard
from punica_evals_tui.display.metrics import (
    category_grids,
    change_cell,
    mean_cell,
    needs_attention,
    reliability_grid,
    shown_metrics,
)
from punica_evals_tui.display.reports import terminal
from punica_evals_tui.display.tables import Cell, Grid, table
from punica_evals_tui.display.text import fitted, line, lines, plain, shorten
from punica_evals_tui.operations.filters import Filter
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.panel.inspection import Inspection
from punica_evals_tui.panel.pages import runs
from punica_evals_tui.panel.pages.rows import CaseRows, id_cell, id_width
from punica_evals_tui.panel.widgets.parts import hint

_ROOMY_FROM = 30
_TREND_RUNS = 8
_LONGEST_NAME = 28
_BAR = "Likely range"
# Left out in this order where the table is too wide.
_SPARE_COLUMNS = ("at 95%", _BAR, "Trend", "Baseline")
_LEGEND = "● mean  ━ 95% interval  ◇ baseline  ◆ both  │ threshold"


class SuitePage:
    """Made anew whenever the suite, the data or the room changes."""

    def __init__(self, inspection: Inspection, width: int, height: int) -> None:
        self._inspection, self._panel = inspection, inspection.panel
        self._width, self._height, self._roomy = width, height, height >= _ROOMY_FROM
        # A whole run in progress fills the table. Any other later run stays beside the last whole one.
        later = inspection.later
        is_filling = later and later.live and not later.header.options.partial
        self._state = later if is_filling else inspection.state
        self._result = self._state.figures if self._state and self._state.live else inspection.result
        self.metric_names = self._ordered_metrics()

    def _ordered_metrics(self) -> list[str]:
        """Those that miss a threshold or got worse come first, but rows hold still while they fill."""
        if (result := self._result) is None or self._state is None:
            return []
        if self._state.live:
            return list(result.metrics)
        return sorted(shown_metrics(result, None), key=lambda name: not needs_attention(result.metrics[name]))

    # Above the table

    def head(self) -> Text:
        inspection, state, result = self._inspection, self._state, self._result
        later = runs.later_run(inspection, self._width)
        if state is None or result is None:
            invitation = Text("Not run yet. ") + hint("r runs it", "o shows the cost first")
            return lines(line(inspection.suite_id, "bold"), later or invitation)
        model = findings.model_of(result).rpartition("/")[2]
        about = " · ".join(filter(None, (model, figures.ago(state.header.started_at), runs.run_name(state))))
        title = fitted(line(result.name or state.id, "bold") + line(f"  {about}", "dim"), self._width)
        if state.live:
            last = inspection.result if inspection.state is not state else None
            before = Text.assemble(("The last whole run: ", "dim"), figures.verdict_word(last)) if last else None
            return lines(title, before, later)
        verdict = runs.verdict(state, result)
        verdict.truncate(self._width * (5 if self._roomy else 3) - 16, overflow="ellipsis")
        stale = None if later else runs.staleness(self._panel, state, "r runs it again")
        compared = self._with_variants()
        recommendation = plain(compared.recommendation, "bold") if compared and compared.recommendation else None
        first = plain(findings.check_changed_note(result) or "", "bold yellow") or None
        categories = line(findings.worse_categories_sentence(result, "It"), "red") or None
        return lines(title, first, verdict, categories, self._baseline(state, result), recommendation, stale, later)

    def _baseline(self, state: SuiteState, result: SuiteResult) -> Text | None:
        """What the run did to the baseline, unless that has moved since."""
        if not state.is_whole:
            return None
        baseline_id, figures = self._panel.baseline_of(state.id), state.figures
        then = state.header.id if figures.baseline_updated else figures.baseline_run_id
        if baseline_id not in (None, then) or state.id in self._panel.moved_baselines:
            said = "This run is the baseline." if baseline_id == state.header.id else f"The baseline is {baseline_id}."
            return Text(said if baseline_id else "There is no baseline yet.", "dim")
        if worse := findings.worse_baseline_note(result, "h, then b on that run"):
            return plain(worse, "yellow")
        step = "" if then == state.header.id else "b makes this run the baseline"
        step = "B finds what broke the cases" if findings.blame_advice(result) else step
        # A second sentence would name the command, where we name the key.
        said = findings.baseline_state(result).partition(". ")[0].removesuffix(".")
        return plain(f"{said}. ", "dim") + hint(step)

    def _with_variants(self) -> SuiteResult | None:
        """The latest run that compared variants."""
        for state in (self._inspection.later, self._state):
            if state and state.setup.variants:
                return state.figures if state.live else state.result
        return None

    # The table

    @property
    def metric_rows(self) -> int:
        """Few, where there is more to say under them."""
        result = self._result
        if self._with_variants() and not self._roomy:
            return min(len(self.metric_names), 1)
        is_crowded = result and (result.drops or result.changes or self._with_variants())
        return min(len(self.metric_names), self._height // (8 if is_crowded else 4))

    def metric_grid(self) -> Grid:
        if (result := self._result) is None:
            return Grid([], [])
        whole = [run for run in self._panel.history(result.id) if run.status == "completed" and not run.partial]
        earlier = whole[:_TREND_RUNS][::-1]
        hidden = len(self.metric_names) - self.metric_rows
        title = f"Metric (Tab: {hidden:,} more)" if hidden else "Metric"
        grid = Grid(
            [title, "Mean", _BAR, "at 95%", "Must be", "Baseline", "Change", "Trend"],
            [self._metric_row(name, result.metrics[name], earlier) for name in self.metric_names],
        )
        if all(metric.baseline is None for metric in result.metrics.values()):
            grid = grid.without("Baseline", "Change")
        if not any(metric.gated for metric in result.metrics.values()):
            grid = grid.without("Must be")
        grid = (grid if earlier[1:] else grid.without("Trend")).within(self._width - 2, *_SPARE_COLUMNS)
        # A run that became the baseline is compared with the one before it.
        renamed = {"Baseline": "Before"} if result.baseline_updated else {}
        return Grid([renamed.get(name, name) for name in grid.header], grid.rows)

    def _metric_row(self, name: str, metric: Metric, earlier: Sequence[SuiteResult]) -> list[Cell]:
        means = [run.metrics[name].mean if name in run.metrics else None for run in earlier]
        failed_calls = metric.failed_calls and metric.gated and metric.worst is not None
        delta = Text(f"{number(metric.delta, signed=True):>5} ", "" if metric.delta else "dim")
        return [
            Text(shorten(name, min(_LONGEST_NAME, self._width // 3)), "" if metric.gated else "dim"),
            mean_cell(metric) + line(f" ({number(metric.worst)} with failed calls)" if failed_calls else "", "red"),
            figures.interval_bar(metric, 13),
            Text(figures.interval(metric), "dim"),
            self._threshold(metric),
            Text(number(metric.baseline), "dim"),
            Text.assemble(delta, change_cell(metric)),
            figures.sparkline(means),
        ]

    def _threshold(self, metric: Metric) -> Text:
        bounds = [figures.threshold(metric.threshold)] if metric.threshold else []
        if metric.checks:
            bounds.append(f"+{len(metric.checks)} more" if bounds else count(len(metric.checks), "rule"))
        is_known = metric.gated and metric.n and metric.met is not None
        sign = figures.MARKS["pass" if metric.met else "fail"] if is_known else " "
        return Text.assemble(sign, " ", line(" ".join(bounds)))

    def about_metric(self, name: str) -> Text:
        """Its further thresholds, and the figures that have no column."""
        assert self._result is not None
        metric, said = self._result.metrics[name], [Text(), label(name) + "  " + hint("Enter lists its worst cases")]
        for check in metric.checks:
            sign = figures.MARKS["missing" if check.met is None else "pass" if check.met else "fail"]
            found = check.problem or ("skipped" if check.met is None else number(check.value))
            said.append(Text.assemble(sign, line(f" {figures.threshold(check.threshold)}: {found}")))
        if metric.mean is not None and not metric.summary:
            said.append(Text(f"{count(metric.n, 'score')}; the mean is likely from {figures.interval(metric)}"))
            spread = f"median {number(metric.p50)}, p95 {number(metric.p95)}, variance {number(metric.variance)}"
            said.append(Text(f"{spread}, pass rate {number(metric.pass_rate)}", "dim"))
        return lines(*said, line(findings.sensitivity(name, metric) or "") or None, Text(_LEGEND, "dim"))

    # Under the table

    def rest(self) -> RenderableType:
        state, result = self._state, self._result
        if state is None or result is None:
            return stack(Text(" "), self._before_any_run())
        live = next((run for run in (self._inspection.later, state) if run and run.live), None)
        parts = [self._leaderboard(live is not None), self._latest(live) if live else None]
        if live is not state:
            parts += [self._changes(result), self._regressed(), Deferred(lambda: spaced(self._notes(result)))]
        return stack(Text(" "), spaced(parts))

    def _before_any_run(self) -> RenderableType | None:
        if (suite := self._panel.suite(self._inspection.suite_id)) is None:
            return None
        config, cases = suite.config, sum(not case.skip for case in suite.dataset.cases.values())
        size = count(cases, "case") if cases else "no case yet: + adds one"
        if cases and config.target.kind != "recorded":
            size += f" x {config.samples} = {count(cases * config.samples, 'call')}"
        rules = config.rules()
        bounds = [f"{name} {figures.threshold(bound)}" for name in rules.names for bound in rules.written_under(name)]
        about = [
            ("Target", self._panel.target_of(suite.id)),
            ("Size", size),
            ("Checks", ", ".join(engine.name for engine in config.engines) or "none: a person decides"),
            *(("" if index else "Must be", bound) for index, bound in enumerate(bounds)),
        ]
        return table([], [[Text(name, "dim"), value] for name, value in about], "")

    def _leaderboard(self, live: bool) -> Text | None:
        if (result := self._with_variants()) is None:
            return None

        said_above = result.model_copy(update={"recommendation": None})
        return leaderboard(said_above, self._width, live=live, most=2 if self._roomy else 1)

    def _changes(self, result: SuiteResult) -> Text | None:
        if not result.changes:
            return None
        diff = terminal.changes_text(
            result.changes, 8 if self._roomy else 2, " ", self._width * (2 if self._roomy else 1) - 6
        )
        return lines(label("Changed since the baseline" + (" before it" if result.baseline_updated else "")), diff)

    def _regressed(self) -> RenderableType | None:
        cases = self._inspection.cases if self._result and self._result.drops else None
        if not (cases and (ids := list(cases.regressed))):
            return None
        shown = ids[: 6 if self._roomy else 3]
        rows = CaseRows(self._inspection, shown, Filter.parse("is:regressed"))
        title = label(f"{count(len(ids), 'case')} got worse") + "  " + hint("g lists them", "f tries them again")
        return stack(title, *(Text(" ") + rows.draw(case_id, self._width - 1) for case_id in shown))

    def _failures(self) -> Text | None:
        if not (groups := self._panel.groups_of(self._inspection.state)):
            return None
        rows = [
            [f"{len(group.case_ids):>5,}", shorten(("#" if group.by == "tag" else "") + group.name, self._width - 8)]
            for group in groups[:5]
        ]
        return lines(label("Kinds of failure") + "  " + hint("F opens them"), table([], rows, ""))

    def _latest(self, state: SuiteState) -> RenderableType | None:
        samples = state.latest_samples(12 if self._roomy else 4)
        longest, rows = id_width(sample.case_id for sample in samples), []
        for sample in samples:
            mark, name = figures.marks([sample.mark(state.setup)]), id_cell(sample.case_id, longest, self._width)
            said = Text(preview(sample.error or sample.output), "dim")
            rows.append(fitted(Text.assemble(" ", mark, " ", name, "  ", said), self._width))
        usage = line(", ".join(reversed(findings.usage_parts(state.figures))), "dim")
        return stack(label("Latest answers"), *rows, usage) if rows else None

    def _notes(self, result: SuiteResult) -> Sequence[Text | None]:
        said = [plain(f"Warning: {warning}", "yellow") for warning in result.warnings]
        said += map(line, [*findings.sensitivities(result), *findings.run_notes(result)])
        said += map(line, findings.corrected_lines(result))
        said += [line(f"{short.case_id}: {findings.shortfall(short)}", "yellow") for short in result.shortfalls[:20]]
        size = f"{findings.size_line(result)} in {figures.duration(result.seconds)}"
        quiet = [self._panel.target_of(result.id), size, *findings.usage_parts(result), findings.env_line(result)]
        tables = [grid.text(" ") for grid in (*category_grids(result), reliability_grid(result)) if grid]
        facts = plain(" · ".join(filter(None, quiet)), "dim")
        return [self._failures(), lines(*said), *tables, facts]
