"""A failed call is no score, but for the gate it is a failed answer."""

import pytest

from tests.support.project import case, passing
from tests.support.server import refuse, say

TARGET = "def f(p):\n    return 1 / 0 if 'down' in p else p"
NO_REGRESSION = {"noRegression": True}


def down(count, prefix="d", **expect):
    return [case(f"{prefix}{n}", "down", **expect or {"contains": "ok"}) for n in range(count)]


@pytest.fixture
def suite(project):
    project.capability("t", TARGET)

    def run(cases, **fields):
        project.suite(cases, target="t", **fields)
        return project.run()

    return run


def test_half_the_calls_failing_misses_a_min_and_both_figures_are_given(suite, project):
    result = suite(passing(50) + down(50), thresholds={"assert.pass": 0.9})
    metric = result.metrics["assert.pass"]
    assert (metric.mean, metric.worst, metric.met) == (1, 0.5, False)
    assert result.reason.startswith("50 calls failed, and with them 50% of answers pass, and 90% must")
    assert not project.baseline.exists()


def test_a_rare_failed_call_passes(suite):
    result = suite(passing(49) + down(1), thresholds={"assert.pass": 0.9})
    assert result.passed
    assert "assert.pass is 1 without the failed calls, and 0.98 with them" in result.reason


@pytest.mark.parametrize(
    ("thresholds", "passes"),
    [
        ({}, False),
        ({"target.okRate": 0.5}, True),
        ({"target.okRate": NO_REGRESSION}, False),
        ({"assert.pass": 0.9, "target.okRate": 0.5}, True),
        ({"assert.pass": 0.9, "target.okRate": {"min": 0, "category": "flaky"}}, True),
        ({"assert.pass": 0.9, "target.okRate": {"min": 0, "category": "general"}}, False),
        ({"assert.contains": 0.5}, False),
        ({"assert.pass": {"max": 1}}, False),
        ({"assert.*": 0.5}, True),
    ],
)
def test_what_allows_for_a_failed_call(suite, thresholds, passes):
    flaky = [line | {"category": "flaky"} for line in down(1)]
    assert suite(passing(3) + flaky, thresholds=thresholds).passed is passes


def test_it_counts_only_against_the_checks_that_its_case_has(suite):
    short = [case("short", "ok", contains="ok", maxWords=1)]
    thresholds = {"assert.pass": 0.5, "assert.maxWords": 1}
    assert suite(short + passing(3) + down(1), thresholds=thresholds).passed
    assert not suite(short + passing(3) + down(1, maxWords=1), thresholds=thresholds).passed


def test_a_wildcard_does_not_lose_a_check_that_only_a_failed_case_has(suite):
    assert "assert.maxWords" in suite(passing(9) + down(1, maxWords=1), thresholds={"assert.*": 0.5}).reason


def test_a_metric_with_no_worst_score_does_not_hold(suite, project):
    project.engine("e", "{'scores': {'size': len(p['output'])}}")
    cases = [case(f"c{n}", "words") for n in range(9)] + [case("d", "down")]
    assert "size has no worst score" in suite(cases, engines=["e"], thresholds={"size": {"max": 99}}).reason
    assert suite(cases, engines=["e"], thresholds={"size": {"max": 99}, "target.okRate": 0.9}).passed


def test_an_engine_that_only_informs_does_not_stand_in_the_way(suite, project):
    project.engine("e", "{'scores': {'size': len(p['output'])}}")
    assert suite(passing(19) + down(1), engines=["assert", "e"], thresholds={"assert.pass": 0.9}).passed


def test_pass_any_counts_the_case_whose_last_call_failed(project, server):
    project.profile(concurrency=1)
    server.in_turn(*["no"] * 4, refuse(400), "ok")
    project.suite(passing(3), samples=5, thresholds={"assert.pass": {"min": 1, "figure": "passAny"}})
    result = project.run()
    assert (result.passed, result.metrics["assert.pass"].checks[0].worst) == (False, pytest.approx(2 / 3))


@pytest.mark.parametrize(("failing", "passes"), [(1, True), (12, False)])
def test_no_regression_counts_failed_calls(project, server, failing, passes):
    project.suite(passing(30), thresholds={"assert.pass": NO_REGRESSION})
    project.run()
    server.answer = lambda request: refuse(400) if int(request.question.split()[1]) < failing else "ok"
    assert project.run().passed is passes


def test_a_time_out_counts_as_latency(project, server):
    project.profile(timeoutSeconds=0.6)
    server.answer = lambda request: say("ok", delay=5 if request.question in ("ok 0", "ok 1") else 0)
    project.suite(passing(5), thresholds={"target.okRate": 0.5}, maxP95LatencyMs=500)
    assert "is above maxP95LatencyMs 500" in project.run().reason


def test_reused_answers_keep_their_cost(project):
    project.profile(price={"input": 1000, "output": 2000})
    project.suite(passing(2), maxCostUsd=0.01)
    project.run()
    result = project.run(reuse=True)
    assert result.target_spend.calls == 0
    assert "$0.04 is above maxCostUsd 0.01, reused answers included" in result.reason
    project.suite(passing(2), maxCostUsd=1)
    assert project.run(reuse=True).passed


def test_a_first_try_that_times_out_counts_though_its_retry_is_quick(project, server):
    project.profile(timeoutSeconds=0.6, maxRetries=1)
    server.in_turn(say("ok", delay=5), "ok")
    project.suite(passing(1), maxP95LatencyMs=500)
    result = project.run()
    assert result.counts.failed == 0
    assert "is above maxP95LatencyMs 500; 1 retry was needed" in result.reason


def test_a_slow_step_still_counts_when_a_resumed_sample_replays_it(project, server):
    server.in_turn(say("Hello.", delay=0.6), refuse(401), "ok")
    project.suite([case("a", contains="ok") | {"turns": ["And then?"]}], maxP95LatencyMs=500)
    assert project.run().status == "error"
    result = project.resume()
    assert len(server.requests) == 3
    assert "is above maxP95LatencyMs 500" in result.reason
