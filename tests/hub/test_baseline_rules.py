"""When a run becomes the baseline, and what noRegression makes of it."""

import json

import pytest

from tests.support.project import case, passing
from tests.support.server import refuse

GUARD = {"assert.pass": {"noRegression": True}}
LOOSE_GUARD = {"assert.pass": {"min": 0, "noRegression": True}}


def breaks(server, count):
    server.answer = lambda request: "no" if int(request.question.split()[1]) < count else "ok"


def entry(project, suite="s"):
    return json.loads(project.baseline.read_text())["suites"][suite]


@pytest.mark.parametrize(
    ("thresholds", "before", "after", "written"),
    [
        ({"assert.pass": 0.1}, 0, 6, False),  # measurably worse, though it passes
        ({"assert.pass": 0.1}, 0, 1, True),  # within noise
        ({"assert.pass": 1}, 0, 1, False),  # it fails, and the baseline passed
        ({"assert.pass": 1}, 1, 2, False),  # both fail, and it is poorer
        ({"assert.pass": 1}, 2, 1, True),  # both fail, and it is no poorer
        ({}, 1, 2, False),
        ({}, 2, 0, True),
    ],
)
def test_the_baseline_is_the_last_run_unless_that_was_a_step_down(project, server, thresholds, before, after, written):
    project.suite(passing(10), thresholds=thresholds)
    breaks(server, before)
    assert project.run().baseline_updated
    breaks(server, after)
    result = project.run()
    assert result.baseline_updated is written
    assert ("punica-evals baseline" in result.baseline_note) is not written


def test_an_outage_becomes_the_baseline_only_by_force(project, server):
    project.suite(passing(4), thresholds={"assert.pass": 0.9})
    server.answer = lambda request: "ok" if request.question == "ok 0" else refuse(400)
    assert not project.run().baseline_updated
    assert "is an outage" in project.cli("baseline", code=2).stderr
    project.cli("baseline", "--force")
    assert entry(project)["pass"] is False


def test_no_regression_alone_allows_no_failed_answer_until_there_is_a_baseline(project, server):
    project.suite(passing(30), thresholds=GUARD)
    breaks(server, 1)
    result = project.run()
    assert (result.passed, project.baseline.exists()) == (False, False)
    assert "`punica-evals baseline`" in result.reason
    project.cli("baseline")
    assert project.run().passed


@pytest.mark.parametrize(("answer", "passes"), [("ok", True), ("no", False)])
def test_nor_in_a_trial_of_cases_that_the_baseline_lacks(project, server, answer, passes):
    project.suite(passing(3), thresholds=GUARD)
    project.run()
    project.cases(passing(4))
    server.answer = answer
    assert project.run(cases=["c3"]).passed is passes


def test_no_regression_pins_the_first_run_that_passes_and_not_a_failed_one_from_before(project, server):
    project.suite(passing(10), thresholds={"assert.pass": 0.9})
    breaks(server, 2)
    assert project.run().baseline_updated
    project.suite(passing(10), thresholds={"assert.pass": {"min": 0.9, "noRegression": True}})
    breaks(server, 1)
    assert project.run().run_id == entry(project)["runId"]


@pytest.mark.parametrize("also", [{}, {"maxWords": 5}])
def test_nor_a_score_of_0(project, server, also):
    server.answer = "garbage"
    project.suite(
        [case("a", reference="Paris", **also)],
        engines=["similarity", "assert"],
        thresholds={"similarity.f1": GUARD["assert.pass"]},
    )
    assert not project.run().passed
    server.answer = "In Paris"
    assert project.run().passed


@pytest.mark.parametrize(("samples", "broken", "passes"), [(1, 4, False), (1, 3, True), (5, 1, False), (4, 1, True)])
def test_a_small_suite_fails_by_the_cases_that_broke(project, server, samples, broken, passes):
    project.suite(passing(6), thresholds=GUARD, samples=samples)
    project.run()
    breaks(server, broken)
    result = project.run()
    assert result.passed is passes
    assert passes or f"{broken} of 6 cases always passed in the baseline and now always fail" in result.reason


def test_a_pinned_baseline_takes_in_new_and_edited_cases_and_keeps_the_rest(project, server):
    project.suite(passing(30), thresholds=GUARD)
    first = project.run()
    project.cases([case("c0", "ok 0", contains="o"), *passing(30)[1:], case("new", "ok 40", contains="ok")])
    server.answer = lambda request: "no" if request.question == "ok 1" else "ok"
    project.prompt("Another prompt.")
    second = project.run()
    assert "noRegression could not guard 2 cases" in second.reason
    assert second.baseline_note == "The baseline took in 2 cases."
    now = entry(project)
    assert (now["runId"], now["target"]["systemPrompt"]) == (first.run_id, "Be brief.")
    assert {name for name, held in now["cases"].items() if held.get("runId") == second.run_id} == {"c0", "new"}
    assert now["cases"]["c1"]["means"]["assert.pass"] == 1
    assert "could not guard" not in project.run().reason


def test_a_failing_run_and_manual_take_in_nothing(project, server):
    project.suite(passing(6), thresholds=GUARD)
    project.run()
    kept = project.baseline.read_bytes()
    project.suite(passing(9), thresholds=GUARD, top={"baselineUpdate": "manual"})
    assert project.run().passed
    project.suite(passing(9), thresholds=GUARD)
    breaks(server, 9)
    assert not project.run().passed
    assert project.baseline.read_bytes() == kept


def test_it_takes_in_a_case_whose_call_failed_in_the_first_run(project, server):
    server.in_turn(refuse(400), "ok")
    project.suite(passing(3), thresholds=GUARD | {"target.okRate": 0.5})
    assert project.run().baseline_updated
    assert project.run().baseline_note == "The baseline took in 1 case."


@pytest.mark.parametrize(
    ("cases", "samples", "mended", "moves"), [(30, 1, 10, True), (30, 1, 9, False), (6, 3, 3, True), (6, 1, 5, False)]
)
def test_a_pinned_baseline_moves_only_beyond_doubt(project, server, cases, samples, mended, moves):
    project.suite(passing(cases), thresholds=LOOSE_GUARD, samples=samples)
    breaks(server, mended)
    project.run()
    breaks(server, 0)
    result = project.run()
    assert result.baseline_updated is moves
    assert (entry(project)["runId"] == result.run_id) is moves
    assert ("punica-evals baseline" in result.baseline_note) is not moves


@pytest.mark.parametrize(("wrong_now", "is_offered"), [({0}, True), ({0, 1}, False), ({2}, False)])
def test_a_small_gain_with_no_loss_is_offered_to_a_person(project, server, wrong_now, is_offered):
    project.suite(passing(6), thresholds=LOOSE_GUARD)
    breaks(server, 2)
    project.run()
    project.cases(passing(7))
    server.answer = lambda request: "no" if int(request.question.split()[1]) in wrong_now else "ok"
    note = project.run().baseline_note
    assert note.startswith("The baseline took in 1 case.")
    assert ("punica-evals baseline" in note) is is_offered


@pytest.mark.parametrize(
    ("mended", "prompt", "moves"), [(16, "Be brief.", False), (16, "New.", True), (30, "Be brief.", True)]
)
def test_an_unchanged_target_whose_cases_move_both_ways_needs_more_proof(project, server, mended, prompt, moves):
    project.suite(passing(32), thresholds=LOOSE_GUARD)
    breaks(server, mended)
    project.run()
    project.prompt(prompt)
    server.answer = lambda request: "no" if request.question in ("ok 30", "ok 31") else "ok"
    assert project.run().baseline_updated is moves


def test_it_stays_where_another_guarded_metric_is_poorer(project, server):
    cases = [case(f"c{n}", f"ok {n}", contains="ok", maxWords=2) for n in range(30)]
    project.suite(cases, thresholds={"assert.*": LOOSE_GUARD["assert.pass"]})
    breaks(server, 15)
    project.run()
    server.answer = lambda request: "ok, at some length" if request.question == "ok 29" else "ok"
    result = project.run()
    assert (result.passed, result.baseline_updated) == (True, False)


@pytest.mark.parametrize("ref", [None, "main"])
def test_a_renamed_suite_keeps_its_baseline(project, server, ref):
    project.suite(passing(10), thresholds=LOOSE_GUARD)
    first = project.run()
    project.commit()
    project.suites(project.entry("renamed", passing(10), thresholds=LOOSE_GUARD))
    breaks(server, 10)
    assert not project.run(baseline_ref=ref).passed
    breaks(server, 0)
    assert project.run().passed
    assert json.loads(project.baseline.read_text())["suites"].keys() == {"renamed"}
    assert entry(project, "renamed")["runId"] == first.run_id


def test_a_new_suite_takes_no_other_suites_baseline(project):
    project.suite(passing(4))
    project.run()
    project.suites(project.entry("s", passing(4)), project.entry("twin", passing(4)))
    assert project.run("twin").baseline_run_id is None
    project.suites(project.entry("other", passing(4, "x")))
    result = project.run()
    assert result.baseline_run_id is None
    assert "the baseline has an entry for s, twin, which evals.yaml doesn't list" in result.warnings[0]


def test_a_gain_and_a_loss_that_cancel_out_are_a_delta_of_exactly_0(project):
    def run_with(passes):
        replies = [["ok"] * count + ["no"] * (5 - count) for count in passes]
        cases = [line | {"recorded": recorded} for line, recorded in zip(passing(2), replies, strict=True)]
        project.suite(cases, target={"kind": "recorded"}, thresholds={"assert.pass": 0})
        return project.run()

    run_with([2, 1])
    metric = run_with([3, 0]).metrics["assert.pass"]
    assert metric.delta == 0
    assert metric.change == "unclear"


def test_delta_is_over_the_paired_cases(project, server):
    project.suite(passing(10), thresholds={"assert.pass": 0})
    breaks(server, 5)
    project.run()
    project.cases([*passing(10), *(case(f"new{n}", "ok 99", contains="ok") for n in range(90))])
    breaks(server, 10)
    metric = project.run().metrics["assert.pass"]
    assert (metric.baseline, metric.mean) == (0.5, 0.9)
    assert (metric.delta, metric.change) == (-0.5, "worse")


def test_the_model_that_answered_is_a_change(project, server):
    project.suite(passing(2))
    project.run()
    assert entry(project)["models"] == ["m"]
    project.baseline.write_text(project.baseline.read_text().replace('["m"]', '["m-2025"]'))
    (change,) = project.run().changes
    assert (change.field, change.before, change.after) == ("answeringModel", "m-2025", "m")
