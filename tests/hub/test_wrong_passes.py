"""Broken products that the gate must not pass."""

import re

import pytest

from tests.support.project import case, passing
from tests.support.server import refuse, say

GUARDED = {"assert.pass": {"noRegression": True}}


def answering_only(server, *questions):
    server.answer = lambda request: request.question if request.question in questions else refuse(400)


def test_a_suite_fails_where_fewer_than_half_its_cases_answered(project, server):
    answering_only(server, "ok 0")
    project.suite(passing(10), thresholds={"assert.pass": 0.9})
    result = project.run()
    assert not result.passed
    assert "only 1 of 10 cases got any answer (to allow that, set a min on target.okRate)" in result.reason
    project.suite(passing(10), thresholds={"assert.pass": 0.9, "target.okRate": 0.1})
    assert project.run().passed


def test_a_threshold_excuses_only_the_failures_that_it_counts(project):
    short = [case(f"c{n}", "short", contains="never", maxWords=5) for n in range(3)]
    project.suite(short, thresholds={"assert.maxWords": 1})
    assert project.run().reason.startswith("assert failed 3 answers that no threshold counts (to allow some, set a")
    project.suite([*passing(19), case("x", contains="never")], thresholds={"assert.contains": 0.9})
    assert project.run().passed


def test_a_threshold_on_one_category_excuses_no_other(project):
    cases = [case("a", contains="a") | {"category": "safety"}, case("b", contains="never")]
    project.suite(cases, thresholds={"assert.pass": {"min": 1, "category": "safety"}})
    assert "assert failed 1 answer that no threshold counts" in project.run().reason


@pytest.mark.parametrize(
    ("score", "bound", "passes"),
    [
        (1, 0.5, False),
        (0.7, 0.5, False),
        (0.4, 0.5, True),
        (0, 0, True),
        (0, {"max": 1}, False),
        (2, {"max": 1.5}, True),
    ],
)
def test_a_threshold_allows_for_a_failed_answer_only_where_its_score_counts_against_it(project, score, bound, passes):
    project.engine(
        "e", f"{{'scores': {{'x': {score}}}, 'pass': False}} if p['caseId'] == 'c0' else {{'scores': {{'x': 1}}}}"
    )
    project.suite(passing(4), engines=["e"], thresholds={"x": bound})
    assert project.run().passed is passes


@pytest.mark.parametrize(
    ("thresholds", "passes"),
    [
        ({"assert.contains": 0.9}, False),
        ({"assert.contains": 0.9, "assert.excludes": 0.9}, True),
        ({"assert.pass": 0.9}, True),
    ],
)
@pytest.mark.parametrize("answer", ["password", "ok password"])
def test_each_failed_check_needs_a_threshold(project, thresholds, passes, answer):
    cases = [case(f"c{n}", "ok" if n else answer, contains="ok", excludes="password") for n in range(20)]
    project.suite(cases, thresholds=thresholds)
    assert project.run().passed is passes


@pytest.mark.parametrize(
    ("answer", "thresholds", "said"),
    [
        (say(" "), {}, "1 answer is empty, and no check noticed"),
        (say(" "), {"target.okRate": 0.5}, None),
        (say("I was about to", finish="length"), {"target.okRate": 0}, "1 answer was cut off"),
        (say("Fine."), {}, None),
    ],
)
def test_a_case_with_no_check_still_needs_a_whole_answer(project, server, answer, thresholds, said):
    server.answer = lambda request: answer if request.question == "open" else "ok"
    project.suite([*passing(3), case("open")], thresholds=thresholds)
    result = project.run()
    assert result.passed is (said is None)
    assert (said or "") in result.reason


@pytest.mark.parametrize("answer", [say(" "), say("I was about to", finish="length")])
@pytest.mark.parametrize(
    ("check", "thresholds", "passes"),
    [
        ("{'pass': True}", {}, False),
        ("{'scores': {'rude': 0}}", {"rude": {"max": 0.1}}, False),
        ("{'scores': {'good': float(p['output'] == 'ok')}}", {"good": 0.7}, True),
    ],
)
def test_a_check_for_all_cases_hides_no_empty_or_cut_off_answer(project, server, answer, check, thresholds, passes):
    server.answer = lambda request: answer if request.question == "c0" else "ok"
    project.engine("e", check)
    project.suite([case(f"c{n}") for n in range(4)], engines=["e"], thresholds=thresholds)
    assert project.run().passed is passes


def test_scores_with_no_threshold_check_nothing(project):
    scored = case("a", "garbage", reference="Paris")
    project.suite([scored], engines=["similarity"])
    assert project.run().reason.startswith("nothing checked 1 answer: similarity gives only scores")
    project.suite([*passing(3), scored], engines=["assert", "similarity"])
    assert not project.run().passed
    project.suite([case("a", "ok", contains="ok", reference="Paris")], engines=["assert", "similarity"])
    assert project.run().passed


def test_a_wildcard_holds_beside_a_categorys_threshold(project):
    cases = [case(f"c{n}", '{"total": 1}', fields={"total": n}) for n in range(1, 6)]
    cases[0]["category"] = "big"
    for own in ({"min": 1, "category": "big"}, {"noRegression": True}):
        project.suite(cases, engines=["fields"], thresholds={"fields.*": 0.8, "fields.pass": 0, "fields.total": own})
        assert "20% of answers pass, and 80% must (fields.total)" in project.run().reason


def guarding_safety(project, cases):
    project.suite([*passing(3), *cases], thresholds={"assert.pass": [0.5, {"min": 1, "category": "safety"}]})


@pytest.mark.parametrize(("skipped", "passes"), [(9, False), (5, True)])
def test_a_guarded_categorys_skipped_cases_count(project, skipped, passes):
    guarding_safety(
        project, [line | {"category": "safety", "skip": n < skipped} for n, line in enumerate(passing(10, "s"))]
    )
    assert project.run().passed is passes


def test_a_rescore_has_nothing_to_measure_in_a_new_guarded_category(project):
    project.suite(passing(3))
    project.run()
    guarding_safety(project, [case("s", contains="no") | {"category": "safety"}])
    assert not project.rescore().passed


@pytest.mark.parametrize("spelling", ["Safety", "safety.", "safe-ty"])
def test_a_category_that_is_nearly_a_guarded_one_is_refused(project, spelling):
    cases = [case("a", contains="a") | {"category": "safety"}, case("b", contains="b") | {"category": spelling}]
    guarding_safety(project, cases)
    assert f"s.jsonl:5: the category '{spelling}' differs only in case or punctuation" in project.refusal()
    project.suite(cases)
    assert project.run().passed


@pytest.mark.parametrize("unread", [{"startsWith": "Dear"}, {"judge": "Is it polite?"}, {"label": "refund"}])
def test_a_key_that_no_engine_reads_fails_the_gate(project, unread):
    (key,) = unread
    project.suite([case("a", contains="a", **unread)])
    assert re.search(rf"s.jsonl:1: no \w+ of this suite reads '{key}'", project.check().warnings[0])
    result = project.run()
    assert (result.passed, result.reason.partition(":")[0]) == (False, f"nothing checked '{key}' (1 case)")
    project.suite([case("a", contains="a", **unread)], engines=[{"id": "assert", "options": {"ignoreKeys": [key]}}])
    assert project.run().passed


def test_expectations_with_no_engine_at_all_fail_the_gate(project):
    project.suite([case("a", contains="never")], engines=[], thresholds={"target.okRate": 1})
    assert "nothing checked 'contains'" in project.run().reason


def test_no_regression_fails_where_most_of_the_baseline_no_longer_pairs(project):
    project.suite(passing(40), thresholds=GUARDED)
    project.run()
    project.cases([*passing(5), *(case(f"c{n}", "edited", contains="ok") for n in range(5, 40))])
    assert "only 5 of 40 cases pair with the baseline" in project.run().reason
    project.cases(passing(5))
    assert not project.run().passed
    project.cases([*passing(40), *passing(60, "new")])
    assert project.run(no_baseline=True).passed
    only_new = project.run(cases=["new1"])
    assert (only_new.passed, "noRegression could not guard 1 case" in only_new.reason) == (True, True)


def test_a_run_in_an_outage_never_becomes_the_baseline_by_itself(project, server):
    answering_only(server, "ok 0")
    project.suite(passing(30), thresholds=GUARDED | {"target.okRate": 0})
    assert "is not made the baseline" in project.run().warnings[0]
    assert not project.baseline.exists()


def test_nor_does_one_in_an_engines_outage(project):
    project.engine("e", "{'scores': {'x': 1 / (p['caseId'] == 'c0')}}")
    project.suite(passing(9), engines=["e"], thresholds={"x": {"noRegression": True}}, maxEngineErrors=9)
    assert not project.run().baseline_updated


def test_a_threshold_on_an_unknown_metric_is_found_before_any_call(project, server):
    project.suite(passing(1), thresholds={"assert.pas": 0})
    assert (
        "evals.yaml:11: no check of this suite reports 'assert.pas'. Did you mean 'assert.pass'?" in project.refusal()
    )
    assert server.requests == []


def test_new_answers_to_a_rejected_case_are_counted(project, server):
    rejected = {"decisions": [{"output": "ok, rudely", "verdict": "fail"}]}
    project.suite([case("a", "ok", contains="ok") | rejected])
    assert project.run().reason.endswith("1 new answer to cases that were rejected before")


def test_a_worse_baseline_remembers_the_better_run(project, server):
    project.suite(passing(8), thresholds={"assert.pass": 0}, top={"baselineUpdate": "always"})
    good = project.run().run_id
    server.answer = "no"
    worse, again = project.run(), project.run()
    assert (worse.baseline_worse_than, again.baseline_worse_than) == (good, None), "it is said once"
    assert good in project.baseline.read_text()
    project.cli("baseline", good)
    assert "worseThan" not in project.baseline.read_text()


def test_a_run_with_the_same_figures_leaves_the_baseline_as_it_is(project):
    project.suite(passing(3))
    project.run()
    before = project.baseline.read_bytes()
    assert (project.run().baseline_updated, project.baseline.read_bytes()) == (False, before)
