from itertools import combinations
from math import comb
from statistics import fmean

import pytest

from punica_evals_tui.hub.analysis.statistics import pass_all_and_any


def test_the_figures_are_those_of_trying_every_choice_of_k_samples():
    tallies = {(5, 5): 2, (5, 3): 3, (5, 0): 1, (3, 1): 2, (1, 1): 1, (0, 0): 4}
    cases = [[True] * c + [False] * (n - c) for (n, c), times in tallies.items() for _ in range(times)]
    for figure, rule in zip(pass_all_and_any(tallies, 5), (all, any), strict=True):
        expected = [fmean(fmean(map(rule, combinations(c, k))) for c in cases if len(c) >= k) for k in range(1, 6)]
        assert figure == pytest.approx(expected)


def test_a_k_that_no_case_reaches_has_no_figure():
    assert pass_all_and_any({(2, 1): 1}, 3) == ([0.5, 0.0, None], [0.5, 1.0, None])
    assert pass_all_and_any({}, 2) == ([None, None], [None, None])


def test_cases_that_always_pass_or_always_fail_give_exact_figures():
    assert pass_all_and_any({(3, 3): 7, (3, 0): 3}, 3) == ([0.7] * 3, [0.7] * 3)


def test_a_thousand_samples_lose_no_precision():
    every, some = pass_all_and_any({(1000, 990): 1}, 1000)
    for k in (1, 10, 500, 990, 991, 1000):
        assert every[k - 1] == pytest.approx(comb(990, k) / comb(1000, k), rel=1e-12, abs=0)
        assert some[k - 1] == pytest.approx(1 - comb(10, k) / comb(1000, k), rel=1e-12)
