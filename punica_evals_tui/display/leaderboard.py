"""The reference and its variants, best first. It also takes the figures of a run in progress."""

from dataclasses import dataclass

from rich.text import Text

from punica_evals_tui.datatypes.errors import some
from punica_evals_tui.datatypes.results import Metric, SuiteResult
from punica_evals_tui.display import figures, findings
from punica_evals_tui.display.figures import NONE, number
from punica_evals_tui.display.metrics import BAR, mean_cell, needs_attention
from punica_evals_tui.display.tables import Cell, Grid, sections
from punica_evals_tui.display.text import line, lines, plain, shorten

REFERENCE = "reference"
_SHORTEST_NAME = 12
# What a metric's table needs beside the names.
_FIGURES_WIDTH = 35


@dataclass(frozen=True)
class Entry:
    """One row of the leaderboard. `variant` is None for the reference."""

    variant: str | None
    result: SuiteResult

    @property
    def name(self) -> str:
        return REFERENCE if self.variant is None else self.variant

    def metric(self, name: str) -> Metric:
        metric = self.result.metrics.get(name, Metric())
        # The reference's own change is against the baseline, which is another comparison.
        against_nothing = {"baseline": None, "delta": None, "change": None}
        return metric.model_copy(update=against_nothing) if self.variant is None else metric


class Leaderboard:
    """The tables that compare a suite's variants."""

    def __init__(self, result: SuiteResult, *, live: bool = False, name_width: int = 60) -> None:
        self._result, self._live, self._name_width = result, live, name_width
        self.entries = [Entry(None, result), *(Entry(variant.id, variant) for variant in result.variants)]
        self._names = list(dict.fromkeys(name for entry in self.entries for name in entry.result.metrics))
        scored = (n for n in self._names for e in self.entries if e.metric(n).engine and not e.metric(n).summary)
        self._lead = next(scored, next(iter(self._names), None))
        # Rows that change places while they fill are hard to follow.
        if (lead := self._lead) and not live:
            sign = 1 if any(entry.metric(lead).lower_is_better for entry in self.entries) else -1
            self.entries.sort(key=lambda e: (e.metric(lead).mean is None, sign * (e.metric(lead).mean or 0)))

    def metric_names(self, most: int | None = None) -> list[str]:
        """The lead metric, then those that tell the variants apart, failing ones first. Repeats are left out."""

        def rank(name: str) -> tuple[bool, bool, bool]:
            metrics = [entry.metric(name) for entry in self.entries]
            return name != self._lead, not any(map(needs_attention, metrics)), not any(m.gated for m in metrics)

        distinct: dict[tuple[float | None, ...], str] = {}
        for name in sorted(self._names, key=rank):
            means = tuple(entry.metric(name).mean for entry in self.entries)
            if name == self._lead or len(set(means)) > 1:
                distinct.setdefault(means, name)
        return list(distinct.values())[:most]

    def others(self, shown: list[str]) -> list[str]:
        return [name for name in self._names if name not in shown]

    def _name(self, entry: Entry) -> Text:
        return line(shorten(entry.name, self._name_width), "bold" if entry.variant is None else "")

    def metric_grid(self, name: str) -> Grid:
        metrics = [entry.metric(name) for entry in self.entries]
        rows: list[list[Cell]] = [
            [self._name(entry), mean_cell(m), figures.interval(m), figures.interval_bar(m, 21), _change(m)]
            for entry, m in zip(self.entries, metrics, strict=True)
        ]
        grid = Grid([shorten(name, self._name_width), "mean", "95% interval", BAR, "change"], rows)
        # Outside 0 to 1, each bar would have a scale of its own.
        return grid if all(0 <= end <= 1 for m in metrics for end in m.interval or [m.mean or 0]) else grid.without(BAR)

    def run_grid(self) -> Grid:
        """Each one's verdict, cost and latency, and how it differs from the reference."""
        header = ["variant", "done" if self._live else "gate", "regressed", "fixed", "cost", "p50", "p95", "differs in"]
        rows = [
            [self._name(entry), self._state(entry.result), *_moved(entry), *_usage(entry)] for entry in self.entries
        ]
        return Grid(header, rows).without(*(("regressed", "fixed", "differs in") if self._live else ()))

    def _state(self, result: SuiteResult) -> Text:
        if self._live:
            return Text(f"{result.counts.calls:,}/{result.counts.planned:,}")
        return Text(*figures.verdict_word(result))


def _change(metric: Metric) -> Text:
    if metric.delta is None:
        return Text(NONE, "dim")
    said = f"{number(metric.delta, signed=True)} {metric.change or ''}".rstrip()
    return Text(said, figures.CHANGE_STYLES.get(metric.change or "", ""))


def _moved(entry: Entry) -> list[Cell]:
    """The variants of a run that was killed were never compared."""
    if entry.variant is None or not entry.result.baseline_run_id:
        return [Text(NONE, "dim"), Text(NONE, "dim")]
    return [f"{len(findings.regressions(entry.result)):,}", f"{len(findings.fixes(entry.result)):,}"]


def _usage(entry: Entry) -> list[Cell]:
    spend, latency = entry.result.target_spend, entry.result.latency_ms
    times = [figures.duration(ms / 1000) for ms in (latency.p50, latency.p95)] if latency else [NONE, NONE]
    changed = [] if entry.variant is None else [change.field for change in entry.result.changes]
    return [figures.money(spend.cost_usd) if spend.calls else NONE, *times, line(some(changed, 3), "dim")]


def _side_by_side(left: Grid, right: Grid) -> Grid:
    rows = [[*first, *second[1:]] for first, second in zip(left.rows, right.rows, strict=True)]
    return Grid([*left.header, *right.header[1:]], rows)


def leaderboard(result: SuiteResult, width: int, *, live: bool = False, most: int | None = 3, indent: str = "") -> Text:
    """Up to `most` metrics. Cost and latency stand beside the first where they fit, and else below."""
    room = width - len(indent)
    board = Leaderboard(result, live=live, name_width=max(room - _FIGURES_WIDTH, _SHORTEST_NAME))
    names = board.metric_names(most)
    grids = [board.metric_grid(name).within(room, BAR, "95% interval") for name in names]
    spare = ("differs in", "p95", "fixed")
    joined = _side_by_side(grids[0], board.run_grid()).within(room, *spare) if grids else None
    if joined and joined.width <= room:
        grids[0] = joined
    else:
        grids.append(board.run_grid().within(room, *spare, "regressed"))
    others = board.others(names)
    notes = [
        line(f"{indent}Not shown: {some(others, 3)}.", "dim") if others and not live else None,
        plain(indent + result.recommendation, "bold") if result.recommendation and not live else None,
    ]
    return sections([*(grid.text(indent) for grid in grids), lines(*notes)])
