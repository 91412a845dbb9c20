"""The reference and its variants, best first. It also takes the figures of a run in progress."""

import math
from typing import NamedTuple

from rich.text import Text

from punica_evals_tui.datatypes.errors import some
from punica_evals_tui.datatypes.metrics import Metric
from punica_evals_tui.datatypes.results import Latency, SuiteResult
from punica_evals_tui.display import figures, findings
from punica_evals_tui.display.figures import NONE, number
from punica_evals_tui.display.metrics import BAR, DELTA_INTERVAL, mean_cell, needs_attention, reference_name
from punica_evals_tui.display.tables import Cell, Grid, paragraphs
from punica_evals_tui.display.text import line, lines, plain, shorten

_SHORTEST_NAME = 12
# What a metric's table needs beside the names.
_FIGURES_WIDTH = 35


class Entry(NamedTuple):
    """One row of the leaderboard. `variant` is None for the reference."""

    variant: str | None
    result: SuiteResult

    @property
    def name(self) -> str:
        return reference_name(self.result) if self.variant is None else self.variant

    def metric(self, name: str) -> Metric:
        metric = self.result.metrics.get(name, Metric())
        # The reference's own change is against the baseline, which is another comparison.
        against_nothing = {"baseline": None, "delta": None, "delta_interval": None, "change": None}
        return metric.model_copy(update=against_nothing) if self.variant is None else metric


class Leaderboard:
    """The tables that compare a suite's variants."""

    SPARE_OF_METRIC = (BAR, "95% interval", DELTA_INTERVAL)
    SPARE_OF_RUNS = ("differs in", "p95", "fixed", "regressed", "first token")

    def __init__(self, result: SuiteResult, width: int = 100, *, live: bool = False) -> None:
        self._live, self._name_width = live, max(width - _FIGURES_WIDTH, _SHORTEST_NAME)
        self.entries = [Entry(None, result), *(Entry(variant.id, variant) for variant in result.variants)]
        self._names = list(dict.fromkeys(name for entry in self.entries for name in entry.result.metrics))
        scored = (name for name in self._names if any(m.engine and not m.summary for m in self.metrics_of(name)))
        self._lead = next(scored, next(iter(self._names), None))
        # Rows that change places while they fill are hard to follow.
        if not live:
            self.entries.sort(key=self._merit, reverse=True)

    def _merit(self, entry: Entry) -> float:
        lead = entry.metric(self._lead or "")
        if lead.mean is None:
            return -math.inf
        return -lead.mean if lead.lower_is_better else lead.mean

    def metrics_of(self, name: str) -> list[Metric]:
        return [entry.metric(name) for entry in self.entries]

    def metric_names(self) -> list[str]:
        """The lead metric, then those that tell the variants apart, failing ones first. Repeats are left out."""

        def importance(name: str) -> tuple[bool, bool, bool]:
            metrics = self.metrics_of(name)
            return name == self._lead, any(map(needs_attention, metrics)), any(metric.gated for metric in metrics)

        distinct: dict[tuple[float | None, ...], str] = {}
        for name in sorted(self._names, key=importance, reverse=True):
            means = tuple(metric.mean for metric in self.metrics_of(name))
            if name == self._lead or len(set(means)) > 1:
                distinct.setdefault(means, name)
        return list(distinct.values())

    def _name(self, entry: Entry) -> Text:
        return line(shorten(entry.name, self._name_width), "bold" if entry.variant is None else "")

    def metric_grid(self, name: str) -> Grid:
        metrics = self.metrics_of(name)
        rows: list[list[Cell]] = [
            [
                self._name(entry),
                mean_cell(metric),
                figures.interval(metric),
                figures.interval_bar(metric, 21),
                _change(metric),
                figures.span(metric.delta_interval, signed=True),
            ]
            for entry, metric in zip(self.entries, metrics, strict=True)
        ]
        grid = Grid([shorten(name, self._name_width), "mean", "95% interval", BAR, "change", DELTA_INTERVAL], rows)
        grid = grid.without_empty(DELTA_INTERVAL)
        # Outside 0 to 1, each bar would have a scale of its own.
        return grid if all(0 <= end <= 1 for m in metrics for end in m.interval or [m.mean or 0]) else grid.without(BAR)

    def run_grid(self) -> Grid:
        """Each one's verdict, cost and speed, and how it differs from the reference."""
        state = "done" if self._live else "gate"
        header = ["variant", state, "regressed", "fixed", "cost", "p50", "p95", "first token", "differs in"]
        rows = [[self._name(each), self._state(each.result), *_moved(each), *_usage(each)] for each in self.entries]
        grid = Grid(header, rows).without_empty("first token")
        return grid.without("regressed", "fixed", "differs in") if self._live else grid

    def _state(self, result: SuiteResult) -> Text:
        if self._live:
            return Text(f"{result.counts.calls:,}/{result.counts.planned:,}")
        return Text(*figures.verdict_word(result))


def _change(metric: Metric) -> Text:
    if metric.delta is None:
        return Text(NONE, "dim")
    word = f" {figures.change_word(metric)}" if metric.change else ""
    return Text(number(metric.delta, signed=True) + word, figures.CHANGE_STYLES.get(metric.change or "", ""))


def _moved(entry: Entry) -> list[Cell]:
    """The variants of a run that was killed were never compared."""
    if entry.variant is None or not entry.result.baseline_run_id:
        return [Text(NONE, "dim"), Text(NONE, "dim")]
    return [f"{len(findings.regressions(entry.result)):,}", f"{len(findings.fixes(entry.result)):,}"]


def _times(times: Latency | None) -> tuple[str, str]:
    return (figures.duration(times.p50 / 1000), figures.duration(times.p95 / 1000)) if times else (NONE, NONE)


def _usage(entry: Entry) -> list[Cell]:
    result, spend = entry.result, entry.result.target_spend
    cost = figures.money(spend.cost_usd, estimated=spend.estimated) if spend.calls else NONE
    first_token, _ = _times(result.first_token_ms)
    changed = [] if entry.variant is None else [change.field for change in result.changes]
    return [cost, *_times(result.latency_ms), first_token, line(some(changed, 3), "dim")]


def leaderboard(result: SuiteResult, width: int, *, live: bool = False, most: int = 3) -> Text:
    """For the panel: up to `most` metrics, then cost and speed, then which to pick."""
    board = Leaderboard(result, width, live=live)
    names = board.metric_names()
    grids = [board.metric_grid(name).within(width, *board.SPARE_OF_METRIC) for name in names[:most]]
    grids.append(board.run_grid().within(width, *board.SPARE_OF_RUNS))
    notes = [
        line(f"They also differ on {some(names[most:], 3)}.", "dim") if names[most:] else None,
        plain(result.recommendation, "bold") if result.recommendation else None,
    ]
    return paragraphs([*(grid.text("") for grid in grids), None if live else lines(*notes)])
