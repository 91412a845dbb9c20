"""Which changes the history page names as steps."""

import random

import pytest

from punica_evals_tui.display.levels import levels


def noisy(seed, rate_at, runs=200):
    """Each run's share of passes in 100 cases."""
    draw = random.Random(seed).random
    return {place: sum(draw() < rate_at(place) for _ in range(100)) / 100 for place in range(runs)}


def steps(means, changes):
    return [level.start for level in levels(means, changes)[1:]]


@pytest.mark.parametrize("every", [10, 40])
def test_a_step_of_five_points_is_found_among_harmless_changes(every):
    histories = (noisy(seed, lambda place: 0.85 if place < 120 else 0.80) for seed in range(40))
    found = [steps(means, range(every, 200, every)) for means in histories]
    assert sum(each == [120] for each in found) >= 32


def test_noise_is_seldom_named():
    named = [steps(noisy(seed, lambda _: 0.85), range(10, 200, 10)) for seed in range(40)]
    assert sum(map(bool, named)) <= 3


def test_a_short_dip_has_both_its_steps():
    means = noisy(0, lambda place: 0.3 if 100 <= place < 102 else 0.85)
    assert steps(means, [50, 100, 102, 150]) == [100, 102]


def test_a_short_history_names_any_move_and_only_a_move():
    assert steps({0: 0.1, 1: 0.1, 2: 0.1, 3: 0.1, 4: 0.2}, [3, 4]) == [4]


def test_runs_without_the_metric_are_passed_over():
    assert steps({2: 1.0, 5: 0.5}, [1, 3, 4, 7]) == [4]
    assert levels({}, [1]) == []
