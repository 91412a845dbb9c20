"""A row for each metric, those that fail first. Columns come and go with the room there is."""

from collections.abc import Sequence

from rich.text import Text

from punica_evals_tui.datatypes.results import Metric, SuiteResult
from punica_evals_tui.display import figures
from punica_evals_tui.display.figures import number
from punica_evals_tui.display.metrics import change_cell, mean_cell, needs_attention, shown_metrics
from punica_evals_tui.display.text import fitted, lines, safe, shorten

_TREND_RUNS = 8
_SHORTEST_NAME, _NARROWEST_NAME = 16, 20
# Left out in this order where the table is too wide.
_OPTIONAL = ("95% interval", "Trend", "", "Base")
_COMPARED = ("Base", "Delta", "Change")
_RIGHT_ALIGNED = ("Mean", "Base", "Delta")
_LEGEND = "● mean  ◇ baseline  ◆ both  │ threshold"


def shown_first(result: SuiteResult) -> list[str]:
    """Every metric, with those that miss a threshold or got worse before the rest."""
    return sorted(shown_metrics(result, None), key=lambda name: not needs_attention(result.metrics[name]))


class MetricTable:
    """The lines of the table for one result. `earlier` has the whole runs up to it, oldest first."""

    def __init__(self, result: SuiteResult, earlier: Sequence[SuiteResult], width: int, *, live: bool) -> None:
        self._result, self._earlier, self._width, self._live = result, earlier[-_TREND_RUNS:], width, live
        self._cells = {name: self._cells_of(name, metric) for name, metric in result.metrics.items()}
        first = next(iter(self._cells.values()), {})
        self._widths = {t: max(len(t), *(row[t].cell_len for row in self._cells.values())) for t in first}
        names = max((Text(safe(name)).cell_len for name in self._cells), default=0)
        if all(metric.baseline is None for metric in result.metrics.values()):
            self._widths = {title: width for title, width in self._widths.items() if title not in _COMPARED}
        for title in _OPTIONAL:
            if self._room_for_names(1) < min(max(names, _SHORTEST_NAME), _NARROWEST_NAME):
                self._widths.pop(title, None)
        self._gap = 2 if self._room_for_names(2) >= max(names, _SHORTEST_NAME) else 1
        self._name_width = max(min(names, self._room_for_names(self._gap)), _SHORTEST_NAME)

    def _room_for_names(self, gap: int) -> int:
        return self._width - sum(width + gap for width in self._widths.values())

    def _cells_of(self, name: str, metric: Metric) -> dict[str, Text]:
        bounds = [figures.threshold(metric.threshold)] if metric.threshold or not metric.checks else []
        bound = " ".join(bounds + [f"+{len(metric.checks)} more" if bounds else "see below"] * bool(metric.checks))
        known = metric.gated and not (self._live and not metric.n) and (metric.met is not None or metric.checks)
        sign = figures.MARKS["fail" if metric.met is False else "pass"] if known else " "
        means = [run.metrics[name].mean if name in run.metrics else None for run in self._earlier]
        return {
            "Mean": mean_cell(metric),
            "95% interval": Text(figures.interval(metric), "dim"),
            "": figures.interval_bar(metric, 13),
            "Threshold": Text.assemble(
                sign, " ", (bound.replace(">=", "≥").replace("<=", "≤"), "" if metric.gated else "dim")
            ),
            "Base": Text(number(metric.baseline), "dim"),
            "Delta": Text(number(metric.delta, signed=True), "" if metric.delta else "dim"),
            "Change": change_cell(metric),
            "Trend": Text(figures.sparkline(means), "blue"),
        }

    def _joined(self, name: Text, cells: dict[str, Text]) -> Text:
        aligned = [
            Text(" " * (width - cells[title].cell_len)) + cells[title]
            if title in _RIGHT_ALIGNED
            else fitted(cells[title], width)
            for title, width in self._widths.items()
        ]
        return Text(" " * self._gap).join([fitted(name, self._name_width), *aligned])

    def header(self, remark: str = "") -> Text:
        return self._joined(
            Text(f"Metric  {remark}".strip(), "dim"), {title: Text(title, "dim") for title in self._widths}
        )

    def row(self, name: str) -> Text:
        style = "" if self._result.metrics[name].gated else "dim"
        return self._joined(Text(shorten(name, self._name_width), style), self._cells[name])

    def about(self, name: str, *, full: bool) -> Text | None:
        """Its further thresholds; and, `full`, the figures that have no column."""
        metric, said = self._result.metrics[name], []
        for check in metric.checks:
            sign = figures.MARKS["missing" if check.met is None else "pass" if check.met else "fail"]
            found = safe(check.problem or ("skipped" if check.met is None else number(check.value)))
            said.append(Text.assemble(sign, f" {safe(name)} {safe(figures.threshold(check.threshold))}: {found}"))
        if full and metric.mean is not None and not metric.summary:
            facts = (
                f"n {metric.n:,}  95% {figures.interval(metric)}  p50 {number(metric.p50)}  p95 {number(metric.p95)}"
            )
            said.append(Text(f"{facts}  pass {number(metric.pass_rate)}  var {number(metric.variance)}", "dim"))
            said += [Text(_LEGEND, "dim")] * ("" in self._widths)
        return lines(*said) or None
