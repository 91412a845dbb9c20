"""The figures, in plain Python: numpy alone would double the start-up time. docs/figures.md explains them."""

import math
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from statistics import NormalDist

from punica_evals_tui.datatypes.metrics import Direction
from punica_evals_tui.datatypes.rules import close

ALPHA = 0.05
# With fewer pairs that differ, even all of them falling has a chance above ALPHA (1/16 for four).
FEWEST_PAIRS = 5
_FLIPS = 4095
_SEED = 0
_PLANES = 24
_MOST_FOR_EXACT_SIGN_TEST = 1000
_POWER = 0.8


def mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def variance(values: Sequence[float]) -> float:
    centre = mean(values)
    return math.fsum([(value - centre) ** 2 for value in values]) / (len(values) - 1)


def percentile(ordered: Sequence[float], share: float) -> float:
    below, part = divmod((len(ordered) - 1) * share, 1)
    low = ordered[int(below)]
    return low + (ordered[int(below) + 1] - low) * part if part else low


@lru_cache(maxsize=512)
def t_quantile(probability: float, freedom: int) -> float:
    """Student's t, for a probability above one half."""
    if freedom >= 200:
        # The Cornish-Fisher expansion, which is exact to about 1e-11 from here on.
        z = NormalDist().inv_cdf(probability)
        terms = (
            z,
            (z**3 + z) / 4,
            (5 * z**5 + 16 * z**3 + 3 * z) / 96,
            (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
            (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
        )
        return math.fsum(term / freedom**order for order, term in enumerate(terms))
    low, high = 0.0, math.pi / 2
    for _ in range(52):
        angle = (low + high) / 2
        low, high = (angle, high) if _central_mass(angle, freedom) < 2 * probability - 1 else (low, angle)
    return math.sqrt(freedom) * math.tan(low)


def _central_mass(angle: float, freedom: int) -> float:
    """P(|T| < sqrt(freedom) * tan(angle)), which is a finite sum for whole degrees of freedom."""
    odd, cosine = freedom % 2, math.cos(angle)
    term, total = cosine if odd else 1.0, 0.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    total *= math.sin(angle)
    return (angle + total) * 2 / math.pi if odd else total


def interval(case_means: Sequence[float], *, unit_range: bool) -> tuple[float, float] | None:
    """95%, with cases as the unit. Two pseudo-cases keep it honest when every case passes."""
    if not unit_range:
        return _t_interval(case_means)
    low, high = _t_interval([*case_means, 0.0, 1.0]) or (0.0, 1.0)
    return max(low, 0.0), min(high, 1.0)


def delta_interval(deltas: Sequence[float], *, unit_range: bool) -> tuple[float, float] | None:
    """95%, for the mean of paired differences. Two pseudo-pairs keep it honest when no pair differs."""
    if not unit_range:
        return _t_interval(deltas)
    low, high = _t_interval([*deltas, -1.0, 1.0]) or (-1.0, 1.0)
    # Where few cases differ, Student's t understates how far they may go. So its far end gets room for one more.
    change, one_case = mean_difference(deltas), 1 / len(deltas)
    if change < 0:
        low -= one_case
    elif change > 0:
        high += one_case
    return max(low, -1.0), min(high, 1.0)


def _t_interval(values: Sequence[float]) -> tuple[float, float] | None:
    if len(values) < 2:
        return None
    centre = mean(values)
    margin = t_quantile(0.975, len(values) - 1) * math.sqrt(variance(values) / len(values))
    return centre - margin, centre + margin


def differences(pairs: Iterable[tuple[float, float]]) -> list[float]:
    """After minus before, with float error counted as no difference."""
    return [0.0 if close(before, after) else after - before for before, after in pairs]


def mean_difference(deltas: Sequence[float]) -> float:
    """Exactly 0 where the gains and the losses cancel out, float error aside."""
    gains = math.fsum(delta for delta in deltas if delta > 0)
    losses = -math.fsum(delta for delta in deltas if delta < 0)
    return 0.0 if close(gains, losses) else mean(deltas)


def sign_flip(deltas: Sequence[float]) -> float:
    """One-sided p, in the direction of their sum. Exact for few pairs and for scores of 0 or 1, else seeded."""
    side = -1 if math.fsum(deltas) < 0 else 1
    ordered = sorted((delta * side for delta in deltas if delta), key=lambda delta: (abs(delta), delta))
    if not ordered:
        return 1.0
    if close(abs(ordered[0]), abs(ordered[-1])) and len(ordered) <= _MOST_FOR_EXACT_SIGN_TEST:
        return chance_of_at_least(sum(delta > 0 for delta in ordered), len(ordered))
    # Signs are the bits of one large integer, so a flip of 20,000 pairs is a few popcounts.
    groups, slack = _weighted_masks([abs(delta) for delta in ordered])

    def rising(signs: int) -> float:
        return sum([weight * (signs & mask).bit_count() for weight, mask in groups])

    size, observed = len(ordered), _bits(delta > 0 for delta in ordered)
    floor = rising(observed) - slack
    if 2**size <= _FLIPS + 1:
        return sum(rising(signs) >= floor for signs in range(1 << size)) / (1 << size)
    generator = random.Random(_SEED)
    return (1 + sum(rising(generator.getrandbits(size)) >= floor for _ in range(_FLIPS))) / (_FLIPS + 1)


def approximate_sign_flip(deltas: Sequence[float]) -> float:
    """By the normal distribution, for p-values smaller than the seeded flips can show. Not all deltas may be 0."""
    return NormalDist().cdf(-abs(math.fsum(deltas)) / math.hypot(*deltas))


def chance_of_at_least(heads: int, tosses: int) -> float:
    """With a fair coin."""
    ways = sum(math.comb(tosses, number) for number in range(heads, tosses + 1))
    return ways / (1 << tosses)


def _bits(flags: Iterable[object]) -> int:
    return int("".join(["1" if flag else "0" for flag in flags]), 2)


def _weighted_masks(sizes: Sequence[float]) -> tuple[list[tuple[float, int]], float]:
    """Masks whose weights add up to each size, and how far off rounding can leave a sum."""
    top = (1 << _PLANES) - 1
    steps = [round(size / sizes[-1] * top) for size in sizes]
    if len(distinct := set(steps)) <= _PLANES:
        return [(step, _bits(other == step for other in steps)) for step in distinct], len(sizes)
    return [(1 << plane, _bits(step >> plane & 1 for step in steps)) for plane in range(_PLANES)], len(sizes)


def direction(deltas: Sequence[float], *, lower_is_better: bool = False) -> tuple[Direction, float | None]:
    if not any(deltas):
        return "same", None
    p_value = sign_flip(deltas)
    if p_value > ALPHA:
        return "unclear", p_value
    return "better" if (math.fsum(deltas) < 0) == lower_is_better else "worse", p_value


def holm(tests: Sequence[tuple[Direction | None, float | None]]) -> list[Direction | None]:
    """Each test's direction, once their number is allowed for. The chance of any false `worse` stays at 5%."""
    corrected = [change for change, _ in tests]
    for claim in ("worse", "better"):
        claims = sorted((p_value or 0, index) for index, (change, p_value) in enumerate(tests) if change == claim)
        holding = True
        for rank, (p_value, index) in enumerate(claims):
            holding = holding and p_value <= ALPHA / (len(tests) - rank)
            if not holding:
                corrected[index] = "unclear"
    return corrected


def detectable_drop(deltas: Sequence[float], *, unit_range: bool) -> float | None:
    """Roughly the drop that would be called worse four times in five; None where none would."""
    pairs = len(deltas)
    if pairs < FEWEST_PAIRS:
        return None
    reach = t_quantile(1 - ALPHA, pairs - 1) + t_quantile(_POWER, pairs - 1)
    through_noise = reach * math.sqrt(variance(deltas) / pairs)
    # However quiet the suite, a drop that comes as whole cases breaking needs enough of them.
    return min(max(through_noise, FEWEST_PAIRS / pairs), 1.0) if unit_range else through_noise


def kappa(pairs: Sequence[tuple[bool, bool]]) -> float | None:
    """Cohen's. None where both sides always say the same one thing, and chance explains it all."""
    first, second = (mean([float(pair[side]) for pair in pairs]) for side in (0, 1))
    chance = first * second + (1 - first) * (1 - second)
    return None if chance == 1 else (mean([float(a == b) for a, b in pairs]) - chance) / (1 - chance)


def pass_all_and_any(
    tallies: Mapping[tuple[int, int], int], samples: int
) -> tuple[list[float | None], list[float | None]]:
    """pass^k and pass@k for k from 1 to `samples`, each a mean over the cases with at least k scored samples.

    `tallies` counts cases by (samples scored, samples passing). A figure is None where no case has k samples.
    """
    cases, all_pass, all_fail = [0] * samples, [0.0] * samples, [0.0] * samples
    # Sorted, so that rounding doesn't depend on the order in which the cases were counted.
    for (scored, passing), times in sorted(tallies.items()):
        longest = min(scored, samples)
        for index in range(longest):
            cases[index] += times
        for sums, wanted in ((all_pass, passing), (all_fail, scored - passing)):
            for index, chance in enumerate(_chances_of_only(wanted, scored, longest)):
                sums[index] += times * chance
    return (
        [total / count if count else None for total, count in zip(all_pass, cases, strict=True)],
        [(count - total) / count if count else None for total, count in zip(all_fail, cases, strict=True)],
    )


def _chances_of_only(wanted: int, scored: int, longest: int) -> Iterator[float]:
    """C(wanted, k) / C(scored, k) for k from 1 to `longest`. It ends where the rest would be 0."""
    chance = 1.0
    for taken in range(min(wanted, longest)):
        chance *= (wanted - taken) / (scored - taken)
        yield chance
