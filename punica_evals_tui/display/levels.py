"""A metric over time, as the levels at which it stayed and the steps between them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

# With fewer runs, their scatter says little, and every difference is shown.
_RUNS_FOR_NOISE = 10
# How many standard errors make a step. It is high, as a history has many changes to try.
_STEP = 3.5
# Two normal draws differ by a median of this many standard deviations.
_MEDIAN_GAP = 0.954


@dataclass(frozen=True)
class Level:
    """The runs from place `start` up to, and without, `end`."""

    start: int
    end: int
    # Of those that have the metric.
    runs: int
    total: float

    @property
    def mean(self) -> float:
        return self.total / self.runs

    def joined(self, later: "Level") -> "Level":
        return Level(self.start, later.end, self.runs + later.runs, self.total + later.total)

    def contrast(self, later: "Level") -> float:
        """The difference, weighed by the runs behind it. Divided by one run's noise, it is in standard errors."""
        return round(abs(later.mean - self.mean) / math.sqrt(1 / self.runs + 1 / later.runs), 9)


def levels(means: Mapping[int, float], changes: Sequence[int]) -> list[Level]:
    """`means` go by a run's place, and `changes` are the places of the runs in which something had changed.

    It starts with a level between each two changes, and joins neighbours that differ by no more than noise.
    """
    found = []
    for start, end in pairwise([0, *changes, max(means, default=0) + 1]):
        if values := [means[place] for place in range(start, end) if place in means]:
            found.append(Level(start, end, len(values), sum(values)))
    least = _STEP * _noise(list(means.values()))
    contrasts = [one.contrast(other) for one, other in pairwise(found)]
    while contrasts and (weakest := min(contrasts)) <= least:
        at = contrasts.index(weakest)
        found[at : at + 2] = [found[at].joined(found[at + 1])]
        first = max(at - 1, 0)
        contrasts[first : at + 2] = [one.contrast(other) for one, other in pairwise(found[first : at + 2])]
    return found


def _noise(values: Sequence[float]) -> float:
    """One run's standard deviation, from the gaps between neighbours. A few real steps don't move their median."""
    if len(values) < _RUNS_FOR_NOISE:
        return 0
    return median(abs(later - earlier) for earlier, later in pairwise(values)) / _MEDIAN_GAP
