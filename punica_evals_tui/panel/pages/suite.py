"""One suite on one page: the verdict, the metrics, what was changed and which cases to read."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from rich.console import RenderableType
from rich.style import Style
from rich.text import Text

from punica_evals_tui.datatypes.errors import count, some
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.display import figures, findings
from punica_evals_tui.display.answers import label, preview
from punica_evals_tui.display.layout import Clipped, spaced, stack
from punica_evals_tui.display.metrics import category_grid, reliability_grid
from punica_evals_tui.display.reports import terminal
from punica_evals_tui.display.tables import table
from punica_evals_tui.display.text import fitted, line, lines, plain
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.panel.inspection import Inspection
from punica_evals_tui.panel.pages import runs
from punica_evals_tui.panel.pages.case_rows import CaseRows, id_cell, id_width
from punica_evals_tui.panel.pages.metrics import MetricTable, shown_first

Part = Literal["metrics", "regressed"]
_ROOMY_FROM = 30


class Pick(NamedTuple):
    """A row of one of the page's two lists."""

    part: Part
    row: int


class SuitePage:
    """Made anew whenever the suite, the selected row or the room changes."""

    def __init__(self, inspection: Inspection, width: int, height: int) -> None:
        self._inspection, self._panel = inspection, inspection.panel
        self._width, self._height, self._roomy = width, height, height >= _ROOMY_FROM
        later = inspection.later
        # A whole run in progress fills the table. Any other later run stays beside the last whole one.
        self.state = later if later and later.live and not later.header.options.partial else inspection.state

    def listed(self, part: Part) -> list[str]:
        """The names of the metrics, or the ids of the regressed cases."""
        if self.state is None:
            return []
        result = self.state.figures
        if part == "metrics":
            return list(result.metrics) if self.state.live else shown_first(result)
        return [drop.case_id for drop in findings.regressions(result)]

    def content(self, selected: Pick | None) -> RenderableType:
        inspection, state = self._inspection, self.state
        later = runs.later_run(inspection, self._width)
        if state is None:
            return self._before_any_run(later)
        judged = inspection.state if inspection.state and not inspection.state.live else None
        stale = runs.staleness(self._panel, judged, "r runs it again") if judged and not later else None
        head = stack(self._title(state), Clipped(self._verdict(judged), 6) if judged else None, stale, later)
        live = next((run for run in (inspection.later, state) if run and run.live), None)
        board = self._leaderboard(inspection.later) or self._leaderboard(state)
        if live is state:
            return spaced([head, board or self._metrics(state, selected), self._latest(state)])
        parts = [self._metrics(state, selected), self._changes(state.figures), self._regressed(selected)]
        return spaced([head, board, self._latest(live) if live else None, *parts, *self._notes(state)])

    def _title(self, state: SuiteState) -> Text:
        result = state.figures
        model = str(result.target.get("model") or result.target.get("id", "")).rpartition("/")[2]
        about = " · ".join(filter(None, (runs.run_name(state), figures.ago(state.header.started_at), model)))
        return fitted(Text.assemble(line(result.name or state.id, "bold"), "  ", line(about, "dim")), self._width)

    def _verdict(self, state: SuiteState) -> Text:
        if state is not self.state:
            word, colour = figures.verdict_word(state.result)
            return Text.assemble(("The last whole run: ", "dim"), (word, colour))
        return runs.verdict(state, stale=bool(self._inspection.later and self._panel.stale(state)))

    def _leaderboard(self, state: SuiteState | None) -> Text | None:
        if state is None or not state.figures.variants:
            return None
        from punica_evals_tui.display.leaderboard import leaderboard

        result = state.figures if state.live else state.result
        return leaderboard(result, self._width, live=state.live, most=2 if self._roomy else 1, indent=" ")

    def _before_any_run(self, starting: Text | None) -> RenderableType:
        invitation = starting or Text("Not run yet. ") + runs.hint("r runs it", "o shows the cost first")
        if (suite := self._panel.suite(self._inspection.suite_id)) is None:
            return stack(line(self._inspection.suite_id, "bold"), invitation)
        config, cases = suite.config, [case for case in suite.dataset.cases.values() if not case.skip]
        size = f"{count(len(cases), 'case')} x {config.samples} = {count(len(cases) * config.samples, 'call')}"
        rules, recorded = config.rules(), config.target.kind == "recorded"
        bounds = [f"{name} {figures.threshold(bound)}" for name in rules.names for bound in rules.written_under(name)]
        about = [
            ("Target", "recorded answers" if recorded else config.target.id),
            ("Size", count(len(cases), "case") if recorded else size),
            ("Engines", ", ".join(engine.name for engine in config.engines) or "none"),
            *(("" if index else "Gate", bound) for index, bound in enumerate(bounds)),
        ]
        facts = table([], [[Text(name, "dim"), value] for name, value in about], "")
        return spaced([stack(line(suite.name or suite.id, "bold"), invitation), facts])

    def _list(self, part: Part, draw: Callable[[str], Text], most: int, selected: Pick | None) -> list[Text]:
        """As many rows as there is room for, around the selected one."""
        names = self.listed(part)
        at = selected.row if selected and selected.part == part else None
        first = max(min((at or 0) - most + 2, len(names) - most), 0)
        rows = []
        for index, name in enumerate(names[first : first + most], first):
            rows.append(Text.assemble(("▌", "magenta") if index == at else " ", fitted(draw(name), self._width - 1)))
            rows[-1].stylize(Style(meta={"pick": (part, index)}, bold=index == at or None))
        return rows

    def _place(self, part: Part, most: int, selected: Pick | None) -> str:
        total = len(self.listed(part))
        if selected and selected.part == part:
            return f"{selected.row + 1:,} of {total:,}"
        return f"{most} of {total:,}" if total > most else ""

    def _metrics(self, state: SuiteState, selected: Pick | None) -> RenderableType | None:
        result, names = state.figures, self.listed("metrics")
        if not names:
            return None
        whole = [run for run in self._panel.history(state.id) if run.status == "completed" and not run.partial]
        metrics = MetricTable(result, whole[::-1], self._width - 1, live=state.live)
        crowded = result.regressed or result.changes or result.variants
        most = (
            (self._height // 4 if self._roomy else 2)
            if crowded
            else max(self._height // 4 if state.live else self._height - 18, 3)
        )
        chosen = names[min(selected.row, len(names) - 1)] if selected and selected.part == "metrics" else None
        about = metrics.about(chosen or names[0], full=self._roomy or chosen is not None)
        rows = self._list("metrics", metrics.row, most, selected)
        return stack(
            Text(" ") + metrics.header(self._place("metrics", most, selected)),
            *rows,
            about and lines(*(Text(" ") + row for row in about.split())),
        )

    def _changes(self, result: SuiteResult) -> Text | None:
        if not result.changes:
            return None
        diff = terminal.changes_text(result, 8 if self._roomy else 2, " ", self._width * (2 if self._roomy else 1) - 6)
        return lines(label("Changed since the baseline", "w shows all"), diff)

    def _regressed(self, selected: Pick | None) -> RenderableType | None:
        if not (ids := self.listed("regressed")):
            return None
        rows, moves = CaseRows(self._inspection, ids), self._inspection.moves

        def draw(case_id: str) -> Text:
            return rows.draw(case_id, self._width - 1, line(findings.fall(moves[case_id][0]), "dim"), tagged=False)

        most = max(self._height - 32, 8) if self._roomy else 2
        place = self._place("regressed", len(ids), selected)
        about = " · ".join(filter(None, (place, "g opens them", "f tries them again")))
        return stack(label(f"Regressed ({len(ids):,})", about), *self._list("regressed", draw, most, selected))

    def _latest(self, state: SuiteState) -> RenderableType | None:
        samples = state.latest_samples(12 if self._roomy else 4)
        longest, rows = id_width(sample.case_id for sample in samples), []
        for sample in samples:
            mark, name = figures.marks([sample.mark(state.setup)]), id_cell(sample.case_id, longest, self._width)
            said = Text(preview(sample.error or sample.output), "dim")
            rows.append(fitted(Text.assemble(" ", mark, " ", name, "  ", said), self._width))
        usage = line(", ".join(reversed(findings.usage_parts(state.figures))), "dim")
        return stack(label("Latest answers"), *rows, usage) if rows else None

    def _notes(self, state: SuiteState) -> Sequence[Text | None]:
        result = state.result
        said = [plain(f"Warning: {warning}", "yellow") for warning in result.warnings]
        said += map(line, findings.sensitivities(result))
        for title, ids in (("Fixed", [rise.case_id for rise in findings.fixes(result)]), ("Flaky", result.flaky)):
            said += [label(f"{title} ({len(ids):,})") + line(f"  {some(ids, 8)}")] if ids else []
        said += map(line, [*findings.early_stop_lines(result), *findings.corrected_lines(result)])
        said += [runs.hint(f"# opens {some([one.title for one in result.tables], 3)}")] if result.tables else []
        is_baseline = self._panel.baseline_of(state.id) == state.header.id
        if is_baseline and (worse := findings.worse_baseline_note(result, "h, then b on run {run}")):
            said.append(plain(worse, "yellow"))
        elif is_baseline:
            said.append(Text("This run is the baseline.", "green"))
        elif not result.baseline_updated and (advice := findings.baseline_note(result, "press b")):
            said.append(Text(advice, "green"))
        quiet = findings.verdict_lines(result)
        if result.baseline_run_id is None or not result.changes:
            quiet.append(
                "nothing was changed since the baseline" if result.baseline_run_id else "no baseline before it"
            )
        quiet += [f"{findings.size_line(result)} in {figures.duration(result.seconds)}", *findings.usage_parts(result)]
        facts = plain(
            " · ".join(filter(None, [findings.target_line(result), *quiet, findings.env_line(result)])), "dim"
        )
        tables = [grid.text(" ") for grid in (reliability_grid(result), category_grid(result)) if grid]
        return [lines(*said), *tables, terminal.under_allocated(result), facts]
