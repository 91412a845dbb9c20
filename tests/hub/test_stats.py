import random

import numpy as np
import pytest
from scipy import stats as scipy_stats

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.rules import Rules, Threshold
from punica_evals_tui.datatypes.runs import RunHeader, SuiteSetup
from punica_evals_tui.datatypes.samples import Sample, Verdict
from punica_evals_tui.datatypes.traces import Trace
from punica_evals_tui.hub.analysis import statistics
from punica_evals_tui.hub.analysis.aggregate import Ending, measure
from punica_evals_tui.hub.analysis.totals import RunningTotals


def metric_of(scores_by_case, threshold=None):
    rules = Rules(thresholds={"x": threshold} if threshold else {})
    totals = RunningTotals(SuiteSetup(id="s", samples=5, engines={"e": {}}, rules=rules))
    cases = [Case(str(n), n) for n in range(len(scores_by_case))]
    for position, scores in enumerate(scores_by_case):
        samples = [Sample(str(position), 1, Trace("said"), {"e": Verdict({"x": score})}) for score in scores]
        totals.add_case(position, cases[position], samples)
    return measure(RunHeader(id="r", trace_id="t", started_at=""), totals, cases, Ending()).metrics["x"]


def t_interval(values):
    return scipy_stats.t.interval(0.95, len(values) - 1, np.mean(values), scipy_stats.sem(values))


def scipy_p(deltas, resamples):
    side = "less" if sum(deltas) < 0 else "greater"
    options = {"permutation_type": "samples", "alternative": side, "n_resamples": resamples, "rng": 1}
    return scipy_stats.permutation_test((np.array(deltas),), np.sum, vectorized=True, **options).pvalue


@pytest.mark.parametrize("seed", range(12))
def test_figures_agree_with_numpy_and_scipy(seed):
    rng, scale = random.Random(seed), 1 if seed % 2 else 50
    cases = [[rng.random() * scale for _ in range(rng.randint(1, 5))] for _ in range(rng.choice([3, 20, 400]))]
    metric, flat, means = metric_of(cases, Threshold(min=0.5)), np.concatenate(cases), [np.mean(c) for c in cases]
    assert metric.mean == pytest.approx(np.mean(means))
    assert (metric.p50, metric.p95) == pytest.approx(tuple(np.percentile(flat, [50, 95])))
    assert metric.variance == pytest.approx(np.mean([np.var(c, ddof=1) for c in cases if len(c) > 1]))
    assert metric.pass_rate == pytest.approx(np.mean(flat >= 0.5))
    expected = np.clip(t_interval([*means, 0, 1]), 0, 1) if scale == 1 else t_interval(means)
    assert metric.interval == pytest.approx(tuple(expected), abs=1e-8)


def test_figures_that_cannot_be_had_are_null():
    metric = metric_of([[7.0]])
    assert (metric.variance, metric.pass_rate, metric.interval) == (None, None, None)


@pytest.mark.parametrize("freedom", [1, 2, 3, 4, 11, 30, 199, 200, 20_000])
def test_t_quantiles_agree_with_scipy(freedom):
    assert statistics.t_quantile(0.975, freedom) == pytest.approx(scipy_stats.t.ppf(0.975, freedom), rel=1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_the_exact_test_agrees_with_scipy(seed):
    rng = random.Random(seed)
    draw = (lambda: rng.randint(0, 5) / 5) if seed % 2 else rng.random
    deltas = statistics.differences([(draw(), draw()) for _ in range(rng.randint(4, 12))])
    assert statistics.sign_flip(deltas) == pytest.approx(scipy_p([round(d * 5, 9) for d in deltas], np.inf))


@pytest.mark.parametrize("seed", range(6))
def test_the_seeded_test_agrees_with_scipy_and_ignores_order(seed):
    rng = random.Random(seed)
    deltas = [rng.randint(-5, 4) / 5 if seed % 2 else rng.gauss(-0.1, 1) for _ in range(150)]
    assert statistics.sign_flip(deltas) == pytest.approx(scipy_p([round(d * 5, 9) for d in deltas], 30_000), abs=0.025)
    assert statistics.sign_flip(deltas) == statistics.sign_flip(deltas[::-1])


@pytest.mark.parametrize(("fell", "rose"), [(13, 2), (209, 152), (360, 76)])
def test_for_scores_of_0_and_1_it_is_scipys_binomial_test(fell, rose):
    expected = scipy_stats.binomtest(fell, fell + rose, alternative="greater").pvalue
    assert statistics.sign_flip([-1.0] * fell + [1.0] * rose + [0.0] * 9) == pytest.approx(expected, rel=1e-9)


def test_the_interval_of_a_difference_agrees_with_scipy():
    deltas = [-1.0] * 7 + [1.0] * 2 + [0.0] * 40
    low, high = t_interval([*deltas, -1, 1])
    assert statistics.delta_interval(deltas, unit_range=True) == pytest.approx((low - 1 / 49, high))
    assert statistics.delta_interval(deltas, unit_range=False) == pytest.approx(t_interval(deltas))


@pytest.mark.parametrize("cases", [30, 100, 200])
@pytest.mark.parametrize("sign", [-1, 1])
def test_it_holds_the_true_difference_also_where_cases_move_one_way_only(cases, sign):
    moved = np.arange(cases + 1)
    lows, highs = np.array(
        [statistics.delta_interval([sign] * n + [0] * (cases - n), unit_range=True) for n in range(cases + 1)]
    ).T
    for share in np.arange(0.01, 1, 0.01):
        holds = (lows <= sign * share) & (sign * share <= highs)
        assert scipy_stats.binom.pmf(moved[holds], cases, share).sum() >= 0.94


def test_holm_raises_the_bar_with_the_number_of_tests():
    def changes(*p_values):
        return statistics.holm([("worse" if p <= 0.05 else "unclear", p) for p in p_values])

    assert changes(0.04) == ["worse"]
    assert changes(0.04, 0.5) == ["unclear", "unclear"]
    assert changes(0.04, 0.001, 0.02) == ["worse", "worse", "worse"]
    assert changes(0.03, 0.001, 0.03) == ["unclear", "worse", "unclear"]


def test_directions():
    assert statistics.direction(statistics.differences([(0.1 + 0.2, 0.3)])) == ("same", None)
    assert statistics.direction([-1] * 4) == ("unclear", 1 / 16)
    assert statistics.direction([-1] * 5 + [0] * 50) == ("worse", 1 / 32)
    assert statistics.direction([-1] * 5, lower_is_better=True)[0] == "better"


def test_kappa():
    pairs = [(True, True)] * 20 + [(True, False)] * 5 + [(False, True)] * 10 + [(False, False)] * 15
    assert statistics.kappa(pairs) == pytest.approx(0.4)
    assert statistics.kappa([(True, True)] * 3) is None
