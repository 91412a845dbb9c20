"""What the gate asks of a suite."""

import math
from functools import cached_property
from typing import Literal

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

    def covers(self, category: str) -> bool:
        return self.category in (None, category)

    def admits(self, value: float) -> bool:
        above = self.min is None or value >= self.min or close(value, self.min)
        return above and (self.max is None or value <= self.max or close(value, self.max))

    @model_serializer
    def _as_written(self) -> dict[str, bool | float | str]:
        fields: dict[str, bool | float | str | None] = {
            "min": self.min,
            "max": self.max,
            "noRegression": self.no_regression or None,
            "category": self.category,
            "figure": None if self.figure == "mean" else self.figure,
        }
        return {key: value for key, value in fields.items() if value is not None}


def all_of(bounds: list[Threshold]) -> Threshold:
    """The one threshold on the suite's mean that holds where each of these does."""
    return Threshold(
        min=max((bound.min for bound in bounds if bound.min is not None), default=None),
        max=min((bound.max for bound in bounds if bound.max is not None), default=None),
        no_regression=any(bound.no_regression for bound in bounds),
    )


class DeclaredMetric(Record):
    """A metric that an engine says it reports. The name may end in `*`."""

    name: str
    lower_is_better: bool = False
    # Every score is from 0 to 1.
    unit: bool = False
    # The worst score that an answer can get, where `unit` doesn't tell.
    worst: float | None = None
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
    max_p95_first_token_ms: float | None = None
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
        """The one with the metric's own name, else the longest wildcard that fits."""
        if metric in self._declarations:
            return self._declarations[metric]
        fitting = [name for name in self._declared_wildcards if name_fits(name, metric)]
        return self._declarations[max(fitting, key=len)] if fitting else None

    def entries_for(self, metric: str) -> list[str]:
        """The names in `thresholds` that fit a metric: its own first, then the wildcards, longest first."""
        own = [metric] if metric in self.thresholds or metric in self.further else []
        known = self.declaration(metric)
        if known and known.lower_is_better:
            return own
        return own + [name for name in self._wildcards if name != metric and name_fits(name, metric)]

    def thresholds_of(self, metric: str) -> list[Threshold]:
        if metric not in self._resolved:
            self._resolved[metric] = self._resolve(metric)
        return self._resolved[metric]

    def _resolve(self, metric: str) -> list[Threshold]:
        """A closer name replaces a wildcard's threshold only with bounds on the same figure of the same cases."""
        found: list[Threshold] = []
        for name in self.entries_for(metric):
            replaced = {(bound.category, bound.figure) for bound in found if bound.bounded}
            found += [bound for bound in self.written_under(name) if (bound.category, bound.figure) not in replaced]
        on_mean = [bound for bound in found if bound.on_suite_mean]
        further = [bound for bound in found if not bound.on_suite_mean]
        return [all_of(on_mean), *further] if on_mean else further

    def threshold_of(self, metric: str) -> Threshold | None:
        """The one on the suite's mean."""
        bounds = self.thresholds_of(metric)
        return bounds[0] if bounds and bounds[0].on_suite_mean else None

    def lower_is_better(self, metric: str) -> bool:
        if (known := self.declaration(metric)) and known.lower_is_better:
            return True
        bounded = [bound for bound in self.thresholds_of(metric) if bound.bounded]
        return bool(bounded) and all(bound.lower_is_better for bound in bounded)

    @cached_property
    def _wildcards(self) -> list[str]:
        return sorted((name for name in self.names if name.endswith("*")), key=len, reverse=True)

    @cached_property
    def _declarations(self) -> dict[str, DeclaredMetric]:
        return {known.name: known for metrics in self.declared.values() for known in metrics}

    @cached_property
    def _declared_wildcards(self) -> list[str]:
        return [name for name in self._declarations if name.endswith("*")]

    @cached_property
    def _resolved(self) -> dict[str, list[Threshold]]:
        return {}
