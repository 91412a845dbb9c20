import pytest

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.hub.running.early_stop import shuffled
from tests.support.project import passing
from tests.support.server import refuse, say

CASES = 60
HALF = {"assert.pass": 0.5}
ORDER = shuffled([Case(f"c{n}", n) for n in range(CASES)], "s")


def number(request):
    return int(request.question.split()[1])


def stop_early(project, **options):
    return project.run(stop_early=True, concurrency=2, **options)


def test_a_broken_suite_stops_leaves_the_baseline_and_resumes_to_the_end(project, server):
    project.profile(price={"input": 1000, "output": 2000})
    project.suite(passing(CASES), thresholds=HALF)
    project.run()
    baseline = project.baseline.read_bytes()
    server.requests.clear()
    server.answer = "no"

    (suite,) = project.json("run", "--stop-early", "--concurrency", 2, code=1)["suites"]
    made = len(server.requests)
    assert (suite["status"], suite["pass"], suite["counts"]["calls"]) == ("stoppedEarly", False, made)
    assert made < CASES / 3
    stop = suite["stoppedEarly"]
    assert (stop["metric"], stop["rule"], stop["callsSaved"]) == ("assert.pass", "min", CASES - made)
    assert stop["costSavedUsd"] == pytest.approx(0.02 * (CASES - made))
    assert "99% sure that assert.pass is below 0.5" in suite["reason"]
    assert suite["metrics"]["assert.pass"]["partial"]
    assert project.baseline.read_bytes() == baseline
    assert project.results().runs["s"].whole.result.passed

    finished = project.resume()
    assert (finished.status, finished.passed, finished.stopped_early) == ("completed", False, None)
    assert (finished.metrics["assert.pass"].n, finished.metrics["assert.pass"].partial) == (CASES, False)
    assert sorted(map(number, server.requests)) == list(range(CASES))


def test_nothing_passes_early_and_cases_run_in_the_shuffled_order(project, server):
    project.suite(passing(CASES), thresholds=HALF)
    result = project.run(stop_early=True, concurrency=1)
    assert (result.status, result.passed, result.baseline_updated) == ("completed", True, True)
    assert list(map(number, server.requests)) == ORDER


def test_a_regression_stops_but_edited_cases_do_not(project, server):
    guarded = {"assert.pass": {"noRegression": True}}
    project.suite(passing(CASES), samples=2, thresholds=guarded)
    project.run()
    server.answer = "no"
    result = stop_early(project)
    assert (result.status, result.stopped_early.rule) == ("stoppedEarly", "noRegression")
    assert "assert.pass is worse than the baseline" in result.reason
    project.suite([line | {"input": "edited"} for line in passing(CASES)], thresholds=guarded)
    assert stop_early(project).status == "completed"


def test_a_sound_suite_runs_whole_though_its_failures_come_first_and_answer_sooner(project, server):
    project.suite(passing(CASES), thresholds=HALF)
    server.answer = lambda request: "no" if number(request) < CASES / 2 else say("ok", delay=0.2)
    assert project.run(stop_early=True, concurrency=CASES).passed


def test_failed_calls_are_no_low_scores_but_can_miss_a_threshold_on_ok_rate(project, server):
    server.answer = lambda request: refuse(400) if number(request) in ORDER[:20] else "ok"
    project.suite(passing(CASES), thresholds={"assert.pass": 1})
    result = stop_early(project)
    assert result.stopped_early is None
    assert result.reason.startswith("20 calls failed, and with them")
    project.suite(passing(CASES), thresholds={"assert.pass": 1, "target.okRate": 0.9})
    assert stop_early(project).stopped_early.metric == "target.okRate"


def test_a_threshold_on_a_category_is_watched_and_named(project, server):
    cases = passing(CASES)
    cases[ORDER[4]]["category"] = "safety"
    server.answer = lambda request: "no" if number(request) == ORDER[4] else "ok"
    project.suite(cases, thresholds={"assert.*": [{"min": 0.5}, {"min": 1, "category": "safety"}]})
    result = stop_early(project)
    assert result.stopped_early.cases == 5
    assert "in safety is below 1" in result.reason


def test_cases_that_a_stop_left_out_are_not_called_unanswered(project, server):
    server.answer = lambda request: "no"
    cases = [case | {"category": "safety"} for case in passing(CASES)]
    project.suite(cases, thresholds={"assert.pass": [{"min": 0.5, "category": "safety"}]})
    result = stop_early(project)
    (check,) = result.metrics["assert.pass"].checks
    assert result.stopped_early.cases < CASES / 2
    assert (check.value, check.problem, check.met) == (0, None, False)


@pytest.mark.parametrize("unit", [True, False])
def test_an_engine_is_watched_only_where_it_declares_scores_from_0_to_1(project, unit):
    project.engine("risk", "{'scores': {'risk.level': 1.0}}")
    project.capability(
        "evals.risk.check", f"def f(p):\n    return {{'metrics': [{{'name': 'risk.level', 'unit': {unit}}}]}}\n"
    )
    project.suite(passing(CASES), engines=["risk"], thresholds={"risk.level": {"max": 0.2}})
    result = stop_early(project)
    assert (result.status, result.passed) == ("stoppedEarly" if unit else "completed", False)
    assert "is above 0.2" in result.reason
    assert any("nothing to watch" in warning for warning in result.warnings) != unit


def test_a_threshold_on_another_figure_is_left_to_the_gate(project, server):
    server.answer = "no"
    project.suite(passing(20), thresholds={"assert.pass": {"min": 0.9, "figure": "p95"}})
    result = stop_early(project)
    assert (result.status, result.passed) == ("completed", False)


def test_one_suite_stopping_leaves_the_others_to_finish(project, server):
    broken = [line | {"expect": {"contains": "never"}} for line in passing(CASES)]
    project.suites(project.entry("s", broken, thresholds=HALF), project.entry("t", passing(CASES), thresholds=HALF))
    suites = project.json("run", "--stop-early", "--concurrency", 2, code=1)["suites"]
    assert [(suite["status"], suite["pass"]) for suite in suites] == [("stoppedEarly", False), ("completed", True)]


def test_variants_stop_with_the_reference_but_never_stop_it(project, server):
    project.suite(passing(CASES), thresholds=HALF)
    server.answer = lambda request: "no" if request.body["model"] == "other" else "ok"
    assert stop_early(project, against=["other"]).passed
    server.answer = lambda request: "ok" if request.body["model"] == "other" else "no"
    result = stop_early(project, against=["other"])
    (variant,) = result.variants
    assert (result.status, variant.passed) == ("stoppedEarly", False)
    assert result.stopped_early.calls_saved == 2 * CASES - result.counts.calls - variant.counts.calls > CASES


def test_a_pipeline_gate_can_stop_early(project, server):
    server.answer = "no"
    project.profile(concurrency=2)
    project.suite(passing(CASES), thresholds=HALF)
    said = project.cli("invoke", "evals.suite.run", "--input", '{"suite": "s", "stopEarly": true}', code=1).stdout
    assert '"pass": false' in said
    assert "stopped early" in said
    assert len(server.requests) < CASES / 3
