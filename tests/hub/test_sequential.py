import random
from itertools import combinations

import pytest

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.rules import Threshold
from punica_evals_tui.hub.analysis import statistics
from punica_evals_tui.hub.analysis.sequential import MinimumTest
from punica_evals_tui.hub.running.early_stop import EarlyStop, Finding, Guard, shuffled


def finding(guards, scores, arrival=None):
    stop = EarlyStop(guards, range(len(scores)))
    for position in arrival or range(len(scores)):
        stop.add(position, {} if scores[position] is None else {"x": scores[position]})
    return stop.sure_to_fail


def at_least(minimum, **more):
    return Guard("x", Threshold(min=minimum), **more)


def no_regression(before, **more):
    return Guard("x", Threshold(no_regression=True), baseline=lambda position: before, **more)


def test_the_order_depends_on_ids_and_not_on_the_dataset():
    cases = [Case(f"c{n}", n) for n in range(50)]

    def ids(cases, suite):
        return [cases[position].id for position in shuffled(cases, suite)]

    assert sorted(shuffled(cases, "s")) == list(range(50)) != shuffled(cases, "s")
    assert ids(cases, "s") == ids(cases[::-1], "s") != ids(cases, "t")
    assert ids(cases[1:], "s") == [name for name in ids(cases, "s") if name != "c0"]


@pytest.mark.parametrize("risk", [0.01, 0.1, 0.3])
def test_over_every_order_a_mean_at_its_minimum_is_stopped_within_the_risk(risk):
    stops = []
    for passing in combinations(range(14), 7):
        test = MinimumTest(0.5, 14, risk)
        stops.append(any(test.add(float(position in passing)) for position in range(14)))
    assert 0 < sum(stops) <= risk * len(stops)


@pytest.mark.parametrize(
    ("guard", "score", "rule"),
    [
        (at_least(0.5), 0.0, "min"),
        (Guard("x", Threshold(max=0.5)), 1.0, "max"),
        (no_regression(1.0), 0.0, "noRegression"),
        (no_regression(0.0, lower_is_better=True), 1.0, "noRegression"),
    ],
)
def test_a_broken_suite_stops_soon_and_its_opposite_never(guard, score, rule):
    found = finding([guard], [score] * 500)
    assert (found.metric, found.rule) == ("x", rule)
    assert 5 <= found.cases_seen <= 12
    assert finding([guard], [1 - score] * 500) is None


def test_an_improvement_is_no_regression():
    assert finding([no_regression(0.0)], [1.0] * 100) is None
    assert finding([no_regression(1.0, lower_is_better=True)], [0.0] * 100) is None


def test_a_regression_must_also_be_worse_by_the_ordinary_test(monkeypatch):
    monkeypatch.setattr(statistics, "direction", lambda deltas: ("unclear", 0.5))
    assert finding([no_regression(1.0)], [0.0] * 100) is None


def test_cases_that_do_not_pair_say_nothing():
    assert finding([no_regression(None)], [0.0] * 100) is None
    assert finding([no_regression(1.0)], [None] * 100) is None


def test_a_minimum_out_of_reach_stops_at_once():
    assert finding([at_least(1)], [1.0, 1.0, 0.8, 1.0, 1.0]) == Finding("x", "min", 3)
    assert finding([Guard("x", Threshold(max=0))], [0.0, 0.2, 0.0]) == Finding("x", "max", 2)


def test_float_error_is_no_miss():
    assert finding([at_least(0.1 + 0.2)], [0.3] * 200) is None
    assert finding([at_least(0.7)], [0.0, 0.0, 0.0] + [1.0] * 7) is None


def test_failures_that_answer_first_do_not_stop_a_sound_suite():
    scores = [float(position % 2) for position in range(400)]
    assert finding([at_least(0.5)], scores, sorted(range(400), key=scores.__getitem__)) is None


def test_the_finding_does_not_depend_on_timing():
    rng = random.Random(1)
    scores = [float(rng.random() < 0.2) for _ in range(400)]
    arrival = sorted(range(400), key=lambda position: position + 40 * rng.random())
    assert finding([at_least(0.5)], scores, arrival) == finding([at_least(0.5)], scores) is not None


def test_cases_with_no_score_are_neither_failures_nor_room_to_recover():
    assert finding([at_least(0.9)], [None] * 300 + [1.0] * 10) is None
    assert finding([at_least(0.9)], [None, 0.0] * 100).cases_seen <= 10
    # The scored cases end at exactly 0.5. Taking the unscored ones as still to be scored would bet on a miss.
    assert finding([at_least(0.5)], [1.0] * 40 + [0.0] * 40 + [None] * 2000) is None


def test_a_category_counts_only_its_own_cases():
    scores = [float(position % 10 > 0) for position in range(500)]
    assert finding([at_least(0.5, applies=lambda position: position % 10 == 0)], scores).cases_seen < 120
    assert finding([at_least(1, applies=lambda position: position % 10 > 0)], scores) is None
    assert finding([at_least(1, applies=lambda position: False)], scores) is None


def test_the_risk_is_shared_among_the_rules_that_can_fail():
    def seen(*others):
        return finding([at_least(0.5), *others], [0.0] * 500).cases_seen

    idle = Guard("y", Threshold(min=0, max=1, no_regression=True))
    assert seen() == seen(idle) < seen(*[Guard("y", Threshold(min=0.5))] * 9)


@pytest.mark.parametrize("outside", [7.0, -0.1, float("nan")])
def test_a_score_outside_the_unit_range_turns_the_guard_off(outside):
    assert finding([at_least(0.5)], [outside] + [0.0] * 100) is None
    assert finding([at_least(0.5)], [0.0] * 100 + [outside], [100, *range(100)]) is None
    assert finding([no_regression(outside)], [0.0] * 100) is None


def test_a_suite_whose_cases_are_all_complete_is_left_to_the_gate():
    assert finding([at_least(0.5)], [0.0] * 50, [*range(1, 50), 0]) is None
