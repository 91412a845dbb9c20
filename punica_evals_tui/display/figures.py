"""Numbers, thresholds and states, as short text. Each state has a word or a sign, never only a colour."""

import math
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from rich.text import Text

from punica_evals_tui.datatypes.metrics import Metric
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.datatypes.rules import Threshold

NONE = "-"
MARKS = {
    "pass": ("✓", "green"),
    "fail": ("✗", "red"),
    "error": ("!", "bold red"),
    "awaiting": ("?", "yellow"),
    "scored": ("•", "blue"),
    "missing": ("·", "dim"),
}
CHANGE_STYLES = {"worse": "bold red", "better": "bold green", "same": "dim", "unclear": "yellow"}
# Short of a full cell, so that the sparklines of a table don't run together.
_BARS = "▁▂▃▄▅▆"
# A suite that can't see a drop of ten points is too small to guard against most regressions.
_USEFUL_DROP = 0.1
# Three decimals would show a smaller number as 0.
_TINY = 0.0005


def number(value: float | None, *, signed: bool = False) -> str:
    """Never rounded to 0 or to 1, which would say that nothing passed, or everything."""
    if value is None:
        return NONE
    sign, size = "+" if signed and value else "", abs(value)
    if size >= 1e7 or 0 < size < _TINY:
        return f"{value:{sign}.1e}"
    if 0.999 < size < 1:
        return f"{math.copysign(0.999, value):{sign}.3f}"
    if 0 < size < 0.005 or 0.995 <= size < 1:
        return f"{value:{sign}.3f}"
    return f"{value:{sign}.{0 if size >= 100 else 2}f}"


def span(ends: tuple[float, float] | None, *, signed: bool = False) -> str:
    """The end of a wide interval has no use for a fourth decimal, so there 0.0002 is 0.00."""
    if not ends:
        return NONE
    is_wide = ends[1] - ends[0] >= 0.05
    return " to ".join(number(0 if is_wide and abs(end) < _TINY else end, signed=signed) for end in ends)


def interval(metric: Metric) -> str:
    return span(metric.interval)


def threshold(bound: Threshold | None) -> str:
    if bound is None:
        return NONE
    parts = []
    if bound.min is not None:
        parts.append(f"at least {bound.min:g}")
    if bound.max is not None:
        parts.append(f"at most {bound.max:g}")
    if bound.no_regression:
        parts.append("no worse")
    figure = "" if bound.figure == "mean" else f"{bound.figure} "
    category = "" if bound.category is None else f" in {bound.category}"
    return figure + ", ".join(parts) + category


def change_word(metric: Metric) -> str:
    """In JSON, both ways of not knowing are `unclear`."""
    if metric.change != "unclear":
        return metric.change or NONE
    return "too few to tell" if metric.detectable is None or metric.detectable > _USEFUL_DROP else "within noise"


def money(usd: float | None, *, estimated: bool = False) -> str:
    """An estimate comes from a list of known prices, not from the server or the user's own `price`."""
    if usd is None:
        return "unknown"
    if 0 < usd < 0.000001:
        amount = "under $0.000001"
    elif 0 < usd < 1:
        amount = f"${usd:.4f}" if usd >= 0.001 else f"${usd:.6f}"
    else:
        amount = f"${usd:,.2f}"
    return f"{amount} (estimated)" if estimated else amount


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 90:
        return f"{seconds:.{1 if seconds < 10 else 0}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _since(timestamp: str) -> tuple[int, str] | None:
    """In the largest unit that fits. None within the first minute."""
    seconds = (datetime.now(UTC) - datetime.fromisoformat(timestamp)).total_seconds()
    units = (("d", 86_400), ("h", 3600), ("min", 60))
    return next(((int(seconds // length), unit) for unit, length in units if seconds >= length), None)


def ago(timestamp: str) -> str:
    return f"{since[0]} {since[1]} ago" if (since := _since(timestamp)) else "just now"


def short_age(timestamp: str) -> str:
    """For a narrow column, such as "5m"."""
    return f"{since[0]}{since[1][0]}" if (since := _since(timestamp)) else "now"


def verdict_word(result: SuiteResult) -> tuple[str, str]:
    """The word and its colour."""
    if result.status == "completed":
        return ("PASS", "green") if result.passed else ("FAIL", "red")
    if result.status == "stoppedEarly":
        return "FAIL", "red"
    return ("NOT RUN", "dim") if result.status == "notRun" else ("UNFINISHED", "yellow")


def marks(kinds: Sequence[str], most: int = 10) -> Text:
    if len(kinds) <= most:
        return Text.assemble(*(MARKS[kind] for kind in kinds))
    tallies = [(f"{kinds.count(kind)}{sign}", style) for kind, (sign, style) in MARKS.items() if kind in kinds]
    return Text(" ").join(Text(*tally) for tally in tallies)


def _scale(values: Iterable[float | None]) -> tuple[float, float]:
    known = [value for value in values if value is not None]
    low, high = min(known, default=0), max(known, default=1)
    return (0, 1) if low >= 0 and high <= 1 else (low, high if high > low else low + 1)


def sparkline(values: Sequence[float | None]) -> Text:
    """Scaled to its data. The lowest and highest value stand beside it, so that noise doesn't pass for a cliff."""
    if not (known := [value for value in values if value is not None]):
        return Text()
    low, high = min(known), max(known)

    def bar(value: float) -> str:
        height = (value - low) / (high - low) if high > low else 0.5
        return _BARS[round(height * (len(_BARS) - 1))]

    bars = "".join(" " if value is None else bar(value) for value in values)
    return Text.assemble((bars, "blue"), (f" {span((low, high)) if high > low else number(low)}", "dim"))


def bounds(metric: Metric) -> list[float]:
    limits = (metric.threshold.min, metric.threshold.max) if metric.threshold else ()
    return [limit for limit in limits if limit is not None]


def interval_bar(metric: Metric, width: int) -> Text:
    """The interval (━) and mean (●), beside the baseline (◇) and the threshold (│)."""
    if metric.mean is None:
        return Text()
    ends = metric.interval or (metric.mean, metric.mean)
    low, high = _scale([*ends, metric.mean, metric.baseline, *bounds(metric)])

    def at(value: float) -> int:
        return round((value - low) / (high - low) * (width - 1))

    cells = [("━", "blue") if at(ends[0]) <= x <= at(ends[1]) else ("·", "dim") for x in range(width)]
    for bound in bounds(metric):
        cells[at(bound)] = ("│", "bold yellow")
    if metric.baseline is not None:
        cells[at(metric.baseline)] = ("◇", "bold")
    on_baseline = metric.baseline is not None and at(metric.baseline) == at(metric.mean)
    cells[at(metric.mean)] = ("◆" if on_baseline else "●", "bold blue")
    return Text.assemble(*cells)
