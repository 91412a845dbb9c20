"""Thresholds that would be met on too little, or by the wrong figure."""

import pytest

from tests.support.project import case, passing
from tests.support.server import refuse

RECORDED = {"kind": "recorded"}


def in_category(category, cases):
    return [line | {"category": category} for line in cases]


def test_a_category_needs_answers_to_half_its_cases(project, server):
    server.answer = lambda request: refuse(400) if request.question == "filtered" else request.question
    safety = [case("s", contains="s"), *(case(f"s{n}", "filtered", contains="no") for n in range(2))]
    cases, bound = passing(4) + in_category("safety", safety), {"min": 1, "category": "safety"}
    project.suite(cases, thresholds={"assert.pass": bound})
    assert project.run().reason.startswith("assert.pass in safety has a threshold, but only 1 of 3 cases got any")
    project.suite(cases, thresholds={"assert.pass": bound, "target.okRate": 0.5})
    assert project.run().passed


@pytest.mark.parametrize(("short", "passes"), [(1, True), (2, False)])
def test_pass_any_does_not_rest_on_a_minority_of_the_cases(project, short, passes):
    replies = [["ok", "ok"], *[["no"]] * short]
    cases = [case(f"c{n}", contains="ok") | {"recorded": said} for n, said in enumerate(replies)]
    project.suite(cases, target=RECORDED, thresholds={"assert.pass": {"min": 0.9, "figure": "passAny"}})
    assert project.run().passed is passes


def test_a_metric_cannot_slip_out_from_under_a_wildcard(project, server):
    project.engine("e", "{'scores': {'e.short': 1} | ({'e.right': 1} if 'ok' in p['output'] else {})}")
    project.suite(passing(2), engines=["e"], thresholds={"e.*": {"noRegression": True}})
    assert project.run().passed
    server.answer = "no"
    result = project.run()
    assert (result.passed, result.reason.startswith("e.right has a threshold but got no score")) == (False, True)


def test_an_added_case_may_bring_a_new_metric_under_a_wildcard(project):
    old = [case("a", '{"x": 1}', fields={"x": 1})]
    project.suite(old, engines=["fields"], thresholds={"fields.*": {"noRegression": True}})
    project.run()
    project.cases([*old, case("b", '{"y": 1}', fields={"y": 1})])
    result = project.run()
    assert (result.passed, "noRegression could not guard 1 case" in result.reason) == (True, True)
    project.cases([case("c", '{"z": 1}', fields={"z": 1})])
    assert not project.run().passed


def test_failed_runs_the_cases_behind_a_missed_category(project):
    scored = [case("near", reference="near"), case("far", reference="other")]
    cases = [*in_category("k", scored), case("unguarded", reference="other")]
    project.suite(cases, engines=["similarity"], thresholds={"similarity.f1": {"min": 0.9, "category": "k"}})
    assert not project.run().passed
    assert not project.run(failed=True).passed
    assert project.state("latest").case_ids == ["far"]


def test_a_silent_model_does_not_pass_for_calling_no_tool(project, server):
    project.suite([case("a", toolCalls=[]), case("b", toolCalls=[])], engines=["tools"])
    assert project.run().passed
    server.answer = ""
    assert project.run().reason == "tools failed 2 answers"


def test_a_bare_number_where_lower_is_better_is_refused(project):
    project.suite([case("a", toolCalls=[])], engines=["tools"], thresholds={"tools.calls": 4})
    assert "Write {max: ...} for a limit, or {min: ...}" in project.refusal()
    for bound in ({"max": 4}, {"min": 0}):
        project.suite([case("a", toolCalls=[])], engines=["tools"], thresholds={"tools.calls": bound})
        assert project.run().passed


@pytest.mark.parametrize(
    ("engine", "typo", "meant"),
    [("manifest", "manifest.vaild", "manifest.valid"), ("label", "label.recall.spma", "label.recall.spam")],
)
def test_a_misspelt_threshold_is_found_before_any_call(project, engine, typo, meant):
    project.suite([case("a", label="spam"), case("b", label="ham")], engines=[engine], thresholds={typo: 1})
    assert f"Did you mean '{meant}'?" in project.refusal()


def test_a_validator_that_takes_the_name_of_ours_may_have_other_checks(project):
    project.capability("flow.validate", "def f(p):\n    return {'pass': True, 'checks': {'mine': True}}")
    project.suite([case("a")], engines=["manifest"], thresholds={"manifest.mine": 1})
    assert project.run().passed


@pytest.mark.parametrize("covers", [False, True])
def test_an_engines_only_metric_excuses_a_failure_that_scored_1_only_where_it_says_so(project, covers):
    project.engine("e", "{'scores': {'e.x': 1}, 'pass': False}")
    project.capability(
        "evals.e.check", f"def f(p):\n    return {{'metrics': [dict(name='e.x', coversVerdicts={covers})]}}"
    )
    project.suite([case("a")], engines=["e"], thresholds={"e.x": 1})
    assert project.run().passed is covers


def test_a_threshold_on_the_judges_score_stands_for_its_verdicts(project, server):
    server.answer = '{"score": 0.6, "pass": false}'
    cases = [case("a", judge="Is it polite?") | {"recorded": ["Hello."]}]
    project.suite(cases, target=RECORDED, engines=["judge"], thresholds={"judge.score": 0.5})
    assert project.run().passed


def test_an_early_stop_saves_no_call_on_answers_that_would_be_reused(project):
    project.suite([case(f"c{n}", contains="never") for n in range(80)], thresholds={"assert.pass": 1})
    project.run()
    assert project.run(reuse=True, stop_early=True).stopped_early.calls_saved == 0
