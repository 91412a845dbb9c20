"""What the gate asks of a suite."""

import math
from functools import cached_property
from typing import Any, Literal

from pydantic import Field, model_serializer

from punica_evals_tui.datatypes.model import Record

Figure = Literal["mean", "passAll", "passAny", "p50", "p95"]


def close(a: float, b: float) -> bool:
    """Equal, float error aside."""
    return math.isclose(a, b, rel_tol=1e-12, abs_tol=1e-15)


def name_fits(pattern: str, name: str) -> bool:
    """A pattern is a metric's name, or the start of one followed by `*`."""
    return name.startswith(pattern[:-1]) if pattern.endswith("*") else name == pattern


class Threshold(Record):
    """A bound on one figure of a metric, over the suite or over one category."""

    min: float | None = None
    max: float | None = None
    no_regression: bool = False
    category: str | None = None
    figure: Figure = "mean"

    @property
    def bounded(self) -> bool:
        return self.min is not None or self.max is not None

    @property
    def lower_is_better(self) -> bool:
        return self.min is None and self.max is not None

    @property
    def on_suite_mean(self) -> bool:
        return self.category is None and self.figure == "mean"

    def admits(self, value: float) -> bool:
        above = self.min is None or value >= self.min or close(value, self.min)
        return above and (self.max is None or value <= self.max or close(value, self.max))

    @model_serializer
    def _as_written(self) -> dict[str, Any]:
        fields = {
            "min": self.min,
            "max": self.max,
            "noRegression": self.no_regression or None,
            "category": self.category,
            "figure": None if self.figure == "mean" else self.figure,
        }
        return {key: value for key, value in fields.items() if value is not None}


class DeclaredMetric(Record):
    """A metric that an engine says it reports. The name may end in `*`."""

    name: str
    lower_is_better: bool = False
    # Every score is from 0 to 1.
    unit: bool = False
    # It comes from the engine's summary, as one figure for the suite.
    summary: bool = False
    # A threshold on it allows for the engine's failed answers, whatever they scored.
    covers_verdicts: bool = False


class Rules(Record):
    """A suite's thresholds and limits."""

    # By metric or wildcard: the threshold on the suite's mean, and those on categories or other figures.
    thresholds: dict[str, Threshold] = Field(default_factory=dict)
    further: dict[str, list[Threshold]] = Field(default_factory=dict)
    max_rejected: int = 0
    max_engine_errors: int = 0
    max_awaiting: int | None = None
    max_p95_latency_ms: float | None = None
    max_cost_usd: float | None = None
    spot_checks: int = 0
    # By engine, for those that declare their metrics.
    declared: dict[str, list[DeclaredMetric]] = Field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return list(self.thresholds | self.further)

    @property
    def guards_regression(self) -> bool:
        return any(bound.no_regression for name in self.names for bound in self.written_under(name))

    def written_under(self, name: str) -> list[Threshold]:
        return [*([self.thresholds[name]] if name in self.thresholds else []), *self.further.get(name, ())]

    def declaration(self, metric: str) -> DeclaredMetric | None:
        fitting = [known for metrics in self.declared.values() for known in metrics if name_fits(known.name, metric)]
        return max(fitting, key=lambda known: (known.name == metric, len(known.name)), default=None)

    def governing_name(self, metric: str) -> str | None:
        """The entry whose thresholds hold for a metric: its own, else the longest wildcard that fits."""
        if metric not in self._governing:
            known = self.declaration(metric)
            fitting = [] if known and known.lower_is_better else [n for n in self.names if name_fits(n, metric)]
            self._governing[metric] = metric if metric in self.names else max(fitting, key=len, default=None)
        return self._governing[metric]

    def thresholds_of(self, metric: str) -> list[Threshold]:
        return self.written_under(self.governing_name(metric) or "")

    def threshold_of(self, metric: str) -> Threshold | None:
        """The one on the suite's mean."""
        return self.thresholds.get(self.governing_name(metric) or "")

    def lower_is_better(self, metric: str) -> bool:
        if (known := self.declaration(metric)) and known.lower_is_better:
            return True
        bounded = [bound for bound in self.thresholds_of(metric) if bound.bounded]
        return bool(bounded) and all(bound.lower_is_better for bound in bounded)

    @cached_property
    def _governing(self) -> dict[str, str | None]:
        return {}
