"""Past runs as a web page: each metric over time with its interval, and what changed where."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from punica_evals_tui.datatypes.errors import clip, count
from punica_evals_tui.datatypes.results import Change, SuiteResult
from punica_evals_tui.display import figures, findings, metrics, past
from punica_evals_tui.display.figures import number
from punica_evals_tui.display.levels import levels
from punica_evals_tui.display.reports.html.markup import Child, Html, badge, fold, join, page, table, tag
from punica_evals_tui.display.reports.terminal import changes_text

_WIDTH, _HEIGHT = 960, 280
_LEFT, _RIGHT, _TOP, _BOTTOM = 50, 945, 30, 250
_GRID_LINES = 4
_DATES = 4
_CHARTS = 40
_NAMED_STEPS = 3
# Closer than this, two changes' numbers would run together.
_NUMBER_ROOM = 16


@dataclass(frozen=True)
class _Mark:
    """A run in which something had changed."""

    number: int
    place: int
    run: SuiteResult
    changes: Sequence[Change]


@dataclass(frozen=True)
class _Step:
    mark: _Mark
    before: float
    after: float

    @property
    def size(self) -> float:
        return self.after - self.before


def _when(run: SuiteResult) -> str:
    return f"{run.started_at[:10]} {run.started_at[11:16]}"


class _Chart:
    """One metric over the runs, oldest on the left. The scale fits the data."""

    def __init__(self, name: str, runs: Sequence[SuiteResult], marks: Sequence[_Mark]) -> None:
        self._name, self._runs, self._marks = name, runs, marks
        having = {place: run.metrics[name] for place, run in enumerate(runs) if name in run.metrics}
        self.means = {place: metric.mean for place, metric in having.items() if metric.mean is not None}
        self._intervals = {place: having[place].interval or (mean, mean) for place, mean in self.means.items()}
        ends = [end for interval in self._intervals.values() for end in interval]
        self._low, self._high = min(ends, default=0), max(ends, default=0)
        if self._high == self._low:
            self._low, self._high = self._low - 0.05, self._high + 0.05
        self._levels = levels(self.means, [mark.place for mark in marks])

    def _x(self, place: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * (place + 0.5) / len(self._runs)

    def _y(self, value: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * (value - self._low) / (self._high - self._low)

    def steps(self) -> list[_Step]:
        """The changes at which the level moved, the clearest move first."""
        marks = {mark.place: mark for mark in self._marks}
        pairs = sorted(pairwise(self._levels), key=lambda pair: pair[0].contrast(pair[1]), reverse=True)
        return [_Step(marks[after.start], before.mean, after.mean) for before, after in pairs]

    def _axes(self) -> Iterator[Html]:
        for line in range(_GRID_LINES + 1):
            value = self._low + (self._high - self._low) * line / _GRID_LINES
            yield _line("line.axis", _LEFT, self._y(value), _RIGHT, self._y(value))
            yield _label("text.end", number(value), _LEFT - 6, self._y(value) + 4)
        for place in sorted({len(self._runs) * (2 * part + 1) // (2 * _DATES) for part in range(_DATES)}):
            yield _label("text", _when(self._runs[place]), self._x(place), _BOTTOM + 20)

    def _data(self) -> Iterator[Html]:
        width = min((_RIGHT - _LEFT) / len(self._runs), 14)
        for place, (low, high) in self._intervals.items():
            x, y, height = self._x(place) - width / 2, self._y(high), self._y(low) - self._y(high)
            yield tag("rect.band", x=f"{x:.1f}", y=f"{y:.1f}", width=f"{width:.1f}", height=f"{height:.1f}")
        for level in self._levels:
            y = self._y(level.mean)
            yield _line("line.level", self._x(level.start - 0.5), y, self._x(level.end - 0.5), y)
        for place, mean in self.means.items():
            run = self._runs[place]
            about = f"{number(mean)} ({figures.span(self._intervals[place])}); {findings.run_line(run)}, {_when(run)}"
            dot = "circle.mean" if run.passed else "circle.failed"
            yield tag(dot, tag("title", about), cx=f"{self._x(place):.1f}", cy=f"{self._y(mean):.1f}", r="2.5")

    def _changes(self, largest: _Step | None) -> Iterator[Html]:
        last_number_at = float(-_NUMBER_ROOM)
        for mark in self._marks:
            x, is_largest = self._x(mark.place - 0.5), largest is not None and mark is largest.mark
            about = tag("title", f"{mark.number}: {findings.what_changed(mark.changes)}")
            yield _line("line.change.largest" if is_largest else "line.change", x, _TOP, x, _BOTTOM, about)
            if x - last_number_at >= _NUMBER_ROOM:
                last_number_at = x
                yield _label("text", str(mark.number), x, _TOP - 4)
        if largest:
            x = self._x(largest.mark.place - 0.5)
            said = f"{number(largest.size, signed=True)} with {clip(findings.what_changed(largest.mark.changes), 60)}"
            yield _label("text.step.end" if x > _WIDTH / 2 else "text.step.start", said, x, 12)

    def markup(self) -> Html:
        steps = self.steps()
        parts = [*self._axes(), *self._data(), *self._changes(steps[0] if steps else None)]
        label = f"{self._name} over {count(len(self.means), 'run')}"
        sentences = [
            f"Change {step.mark.number}, {_when(step.mark.run)}: from {number(step.before)} to {number(step.after)}"
            f" ({number(step.size, signed=True)}), with {findings.what_changed(step.mark.changes)}"
            for step in steps[:_NAMED_STEPS]
        ]
        if self._marks and not steps:
            sentences.append("No change moved it by more than the runs differ anyway.")
        drawing = tag("svg.chart", *parts, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=label)
        return join([tag("h3", self._name), tag("div.scrolls", drawing), *(tag("p", said) for said in sentences)])


def _line(name: str, x1: float, y1: float, x2: float, y2: float, about: Child = None) -> Html:
    return tag(name, about, x1=f"{x1:.1f}", y1=f"{y1:.1f}", x2=f"{x2:.1f}", y2=f"{y2:.1f}")


def _label(name: str, text: str, x: float, y: float) -> Html:
    return tag(name, text, x=f"{x:.1f}", y=f"{y:.1f}")


def _suite(history: past.History) -> Iterator[Child]:
    runs, latest = past.whole_runs(history.runs), history.runs[0]
    yield tag("h2", badge(*figures.verdict_word(runs[-1])) if runs else None, " ", latest.name or latest.id)
    yield tag("p.dim", f"{count(len(runs), 'whole run')}, oldest on the left. Trials are not drawn.")
    changed = [(place, run) for place, run in enumerate(runs) if place and history.changes.get(run.run_id)]
    marks = [_Mark(n, place, run, history.changes[run.run_id]) for n, (place, run) in enumerate(changed, 1)]
    if runs:
        legend = {"mean": "a run", "failed": "a failed run", "span": "95% interval", "level": "the level"}
        yield tag("p.legend", *(tag(f"span.{kind}", words) for kind, words in (legend | {"bound": "a change"}).items()))
        charts = {name: _Chart(name, runs, marks) for name in metrics.by_importance(runs[-1])[:_CHARTS]}
        first_with: dict[tuple[float, ...], str] = {}
        for name, chart in charts.items():
            first_with.setdefault(tuple(chart.means.values()), name)
        shown = [name for means, name in first_with.items() if len(set(means)) > 1] or list(charts)[:1]
        yield from (charts[name].markup() for name in shown)
        if rest := [chart.markup() for name, chart in charts.items() if name not in shown]:
            yield fold(f"{count(len(rest), 'more metric')}, which never moved or moved as one above", *rest)
    yield tag("h3", "What changed") if marks else None
    for mark in marks:
        yield tag("h4", f"{mark.number}. {_when(mark.run)}, {findings.run_line(mark.run)}")
        yield tag("div.text.code", changes_text(mark.changes, indent=""))
    yield tag("h3", "Runs")
    yield fold(count(len(history.runs), "run"), table(history.grid(_when)))


def history_page(histories: Sequence[past.History]) -> Iterator[str]:
    opening, closing = page(" · ".join(["History", *(history.runs[0].id for history in histories[:3]), "Evals"]))
    yield opening + tag("header", tag("h1.small", "Evals: history"))
    yield from (tag("section", *_suite(history)) for history in histories)
    yield closing if histories else tag("p", "There is no run yet.") + closing
