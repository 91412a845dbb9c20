"""One metric's scores, added up a case at a time in little memory. The order of the cases makes no difference."""

from array import array
from collections import Counter
from collections.abc import Iterator

from punica_evals_tui.datatypes.results import Metric
from punica_evals_tui.datatypes.rules import Threshold
from punica_evals_tui.hub.analysis import statistics
from punica_evals_tui.hub.analysis.reliability import pass_all_and_any

_MOST_COUNTED = 256


class Distribution:
    """Numbers, kept as counts where few of them differ, as pass-or-fail scores do."""

    def __init__(self) -> None:
        self._counts: dict[float, int] = {}
        self._others = array("d")

    def add(self, number: float) -> None:
        if number in self._counts:
            self._counts[number] += 1
        elif len(self._counts) < _MOST_COUNTED:
            self._counts[number] = 1
        else:
            self._others.append(number)

    def __len__(self) -> int:
        return sum(self._counts.values()) + len(self._others)

    def ordered(self) -> list[float]:
        numbers = list(self._others)
        for number, times in self._counts.items():
            numbers += [number] * times
        numbers.sort()
        return numbers

    def count_within(self, threshold: Threshold) -> int:
        counted = sum(times for number, times in self._counts.items() if threshold.admits(number))
        return counted + sum(map(threshold.admits, self._others))

    @property
    def only_0_or_1(self) -> bool:
        return self._counts.keys() <= {0.0, 1.0}

    @property
    def within_0_and_1(self) -> bool:
        return all(min(part) >= 0 and max(part) <= 1 for part in (self._counts, self._others) if part)


class MetricTotals:
    """The scores of one metric over a suite, or over one of its categories."""

    def __init__(self) -> None:
        self.positions = array("q")
        self._means = array("d")
        self._variances = array("d")
        self._scores = Distribution()
        # Cases by their number of scored samples, and of those that scored 1.
        self._tallies: Counter[tuple[int, int]] = Counter()

    def add_case(self, position: int, scores: list[float]) -> float:
        """Gives the case's mean."""
        self.positions.append(position)
        self._means.append(mean := statistics.mean(scores))
        if len(scores) > 1:
            self._variances.append(0.0 if min(scores) == max(scores) else statistics.variance(scores))
        for score in scores:
            self._scores.add(score)
        self._tallies[len(scores), scores.count(1.0)] += 1
        return mean

    def case_means(self) -> Iterator[tuple[int, float]]:
        return zip(self.positions, self._means, strict=True)

    def cases_with_fewer_than(self, samples: int) -> int:
        return sum(cases for (scored, _), cases in self._tallies.items() if scored < samples)

    def figures(self, threshold: Threshold | None, samples: int) -> Metric:
        if not (ordered := self._scores.ordered()):
            return Metric(threshold=threshold)
        pass_all, pass_any = pass_all_and_any(self._tallies, samples) if self._scores.only_0_or_1 else (None, None)
        return Metric(
            n=len(ordered),
            mean=statistics.mean(self._means),
            p50=statistics.percentile(ordered, 0.5),
            p95=statistics.percentile(ordered, 0.95),
            pass_rate=self._scores.count_within(threshold) / len(ordered) if threshold and threshold.bounded else None,
            variance=statistics.mean(self._variances) if self._variances else None,
            interval=statistics.interval(self._means, unit_range=self._scores.within_0_and_1),
            threshold=threshold,
            pass_all=pass_all,
            pass_any=pass_any,
        )
