"""The share of samples that people would pass, from an engine's verdicts on all and people's on a random draw.

This is PPI++ (Angelopoulos, Duchi and Zrnic, 2023) for verdicts of pass or fail. docs/spot-checks.md explains it.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from punica_evals_tui.datatypes.results import Corrected
from punica_evals_tui.datatypes.samples import Sample
from punica_evals_tui.hub.analysis import statistics

FEWEST_ROWS = 20
# One row for each way that engine and person can answer. They are added for the interval only: without them,
# a small draw in which people never disagree with the engine would claim certainty.
_PSEUDO_ROWS = [(engine, person) for engine in (False, True) for person in (False, True)]


def corrected_rates(
    verdicts: Mapping[str, Mapping[str, int]], checked: Sequence[tuple[Sample, bool]]
) -> dict[str, Corrected]:
    """By engine. `checked` holds drawn samples, each with whether a person passed it."""
    found = {}
    for engine, said in verdicts.items():
        votes = ((sample.verdicts.get(engine), person) for sample, person in checked)
        pairs = [(verdict.passed, person) for verdict, person in votes if verdict and verdict.passed is not None]
        if estimate := corrected_rate(said["pass"], said["pass"] + said["fail"], pairs):
            found[engine] = Corrected(mean=estimate[0], interval=estimate[1], n=len(pairs))
    return found


def corrected_rate(
    engine_passes: int, engine_total: int, drawn: Sequence[tuple[bool, bool]]
) -> tuple[float, tuple[float, float]] | None:
    """The share and its 95% interval, or None where the draw is too small.

    `drawn` holds (engine, person) verdicts, on samples that are among the `engine_total`.
    """
    if len(drawn) < FEWEST_ROWS:
        return None
    estimate, _ = plain_estimate(engine_passes, engine_total, drawn)
    padded = _Verdicts.of(engine_passes + 2, engine_total + 4, [*drawn, *_PSEUDO_ROWS])
    # The draw's own variance, since pseudo-rows make the engine look far more varied there than it is overall.
    centre, error = padded.estimate(engine_variance=_variance(padded.engine))
    margin = statistics.t_quantile(0.975, len(drawn) - 1) * error
    return _clamp(estimate), (_clamp(min(centre - margin, estimate)), _clamp(max(centre + margin, estimate)))


def plain_estimate(engine_passes: int, engine_total: int, drawn: Sequence[tuple[bool, bool]]) -> tuple[float, float]:
    """PPI++ as published, and its standard error: nothing is added for a small draw."""
    variance = _variance(engine_passes / engine_total) * engine_total / (engine_total - 1)
    return _Verdicts.of(engine_passes, engine_total, drawn).estimate(engine_variance=variance)


class _Verdicts(NamedTuple):
    """The shares of the drawn rows that the engine, the person and both passed, and the engine's share of the rest."""

    rows: int
    engine: float
    person: float
    both: float
    others: int
    engine_on_others: float

    @classmethod
    def of(cls, engine_passes: int, engine_total: int, drawn: Sequence[tuple[bool, bool]]) -> "_Verdicts":
        rows, passes = len(drawn), sum(engine for engine, _ in drawn)
        others = engine_total - rows
        return cls(
            rows=rows,
            engine=passes / rows,
            person=sum(person for _, person in drawn) / rows,
            both=sum(engine and person for engine, person in drawn) / rows,
            others=others,
            engine_on_others=(engine_passes - passes) / others if others else 0.0,
        )

    def estimate(self, *, engine_variance: float) -> tuple[float, float]:
        """People's share of the draw, moved by how far the engine finds the rest better or worse; and its error."""
        if not self.others or not engine_variance:
            return self.person, math.sqrt(_variance(self.person) / self.rows)
        covariance = self.both - self.engine * self.person
        # How far to rely on the engine: 0 where its verdicts say nothing about people's.
        weight = _clamp(covariance / engine_variance * self.others / (self.rows + self.others))
        in_draw = _variance(self.person) - 2 * weight * covariance + weight**2 * _variance(self.engine)
        in_others = weight**2 * _variance(self.engine_on_others)
        error = math.sqrt(max(in_draw, 0) / self.rows + in_others / self.others)
        return self.person + weight * (self.engine_on_others - self.engine), error


def _variance(share: float) -> float:
    return share * (1 - share)


def _clamp(share: float) -> float:
    return min(max(share, 0.0), 1.0)
