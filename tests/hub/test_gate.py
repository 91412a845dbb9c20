import pytest

from tests.support.project import case, passing
from tests.support.server import refuse, say

HALF = [*passing(1), case("bad", contains="never")]


@pytest.mark.parametrize(
    ("bound", "passes", "said"),
    [
        (0.5, True, "50% of answers pass, and 50% must"),
        (0, True, "every threshold is met"),
        (0.500001, False, "50% of answers pass, and 50.0001% must (assert.pass)"),
        ({"max": 0}, False, "assert.pass 0.5 is above 0"),
    ],
)
def test_a_mean_against_its_threshold(project, bound, passes, said):
    project.suite(HALF, thresholds={"assert.pass": bound})
    result = project.run()
    assert (result.passed, result.metrics["assert.pass"].met) == (passes, passes)
    assert said in result.reason


def test_float_error_does_not_miss_a_threshold_and_a_near_miss_shows_its_digits(project):
    project.engine("e", "{'scores': {'x': 0.7 - 0.4, 'y': 0.8996}}")
    project.suite([case("a")], engines=["e"], thresholds={"x": 0.3, "y": 0.9})
    assert project.run().reason == "y 0.8996 is below 0.9"


def test_a_threshold_on_a_metric_nobody_reports_fails_with_the_nearest(project):
    project.engine("e", "{'scores': {'e.pass': 1}}")
    project.suite(passing(1), engines=["e"], thresholds={"e.pas": 0})
    assert project.run().reason.startswith("e.pas has a threshold but got no score (did you mean e.pass?)")


def test_a_failed_verdict_fails_unless_its_engine_has_a_threshold(project):
    project.suite(HALF, thresholds={"target.okRate": 1})
    assert (project.run().passed, project.run().reason) == (False, "assert failed 1 answer")


def test_an_engine_error_is_never_a_score(project):
    project.engine("e", "{'scores': {'x': 1 / (p['caseId'] == 'c0')}}")
    project.suite(passing(4), engines=["e"], thresholds={"x": 0.9})
    result = project.run()
    assert (result.passed, result.metrics["x"].n, result.metrics["x"].mean) == (False, 1, 1)
    assert "3 engine errors, 1 of 4 scored (e: ZeroDivisionError" in result.reason
    project.suite(passing(4), engines=["e"], thresholds={"x": 0.9}, maxEngineErrors=3)
    assert project.run().passed


@pytest.mark.parametrize(
    ("cases", "fields", "answer", "said"),
    [
        (passing(2), {}, refuse(400), "no call answered"),
        ([case("a") | {"skip": True}], {}, "x", "every case is skipped"),
        ([case("a")], {"thresholds": {"target.okRate": 1}}, "x", "no answer was scored, judged or decided"),
        ([case("a")], {"engines": []}, "x", "no answer was scored, judged or decided"),
        (
            [case("a")],
            {"engines": [], "thresholds": {"target.okRate": 1}},
            say(" "),
            "0% of calls give an answer, and 100% must (target.okRate)",
        ),
        ([*passing(1), case("a")], {"maxAwaiting": 0}, "ok", "maxAwaiting 0"),
    ],
)
def test_the_gate_never_passes_on_nothing(project, server, cases, fields, answer, said):
    server.answer = answer
    project.suite(cases, **fields)
    result = project.run()
    assert (result.status, result.passed) == ("completed", False)
    assert said in result.reason


def test_a_suite_without_engines_can_pass_on_ok_rate_and_0_and_false_are_output(project):
    project.capability("echo", "def f(p): return p")
    project.suite([case("zero", 0), case("no", False)], target="echo", engines=[], thresholds={"target.okRate": 1})
    assert project.run().reason == "every threshold is met; 2 answers await a person"


def test_no_suite_is_bad_input(project):
    project.suites()
    assert "no suite to run" in project.refusal()


def test_on_failure_stop_leaves_later_suites_unstarted(project, server):
    later = project.entry("later", passing(1, "later"))
    project.suites(project.entry("s", HALF), project.entry("t", HALF, onFailure="stop"), later)
    result = project.json("run", code=1)
    assert [suite["status"] for suite in result["suites"]] == ["completed", "completed", "notRun"]
    assert len(server.requests) == 4
    assert result["reason"].startswith("s: assert failed 1 answer; t: ")
