"""Thresholds by category, figure and wildcard, and on latency and cost."""

import pytest

from punica_evals_tui.operations.cases import CaseList, cell_filter
from tests.support.project import case, passing
from tests.support.server import refuse, say

MIXED = [*passing(3), case("unsafe", contains="never") | {"category": "safety"}]


def test_each_threshold_of_a_list_must_hold(project):
    project.suite(MIXED, thresholds={"assert.pass": [0.5, {"min": 1, "category": "safety"}]})
    result = project.run()
    assert result.reason.startswith("0% of answers in safety pass, and 100% must (assert.pass in safety)")
    assert (result.metrics["assert.pass"].met, [check.met for check in result.metrics["assert.pass"].checks]) == (
        False,
        [False],
    )


def test_a_category_that_a_trial_leaves_out_is_skipped_and_named(project):
    project.suite(MIXED, thresholds={"assert.pass": [0.5, {"min": 1, "category": "safety"}]})
    result = project.run(categories=["general"])
    assert (result.passed, result.counts.cases, "thresholds on safety were skipped" in result.reason) == (True, 3, True)
    assert "Did you mean 'safety'" in project.refusal(lambda: project.run(categories=["saftey"]))


@pytest.mark.parametrize(
    ("thresholds", "said"),
    [
        ({"assert.pass": {"min": 0, "category": "saftey"}}, "no case has the category 'saftey'"),
        ({"fields.*": 0}, "fields.* has a threshold but matches no metric"),
    ],
)
def test_a_category_or_wildcard_that_matches_nothing_fails(project, thresholds, said):
    project.suite(passing(2), thresholds=thresholds)
    result = project.run()
    assert (result.passed, said in result.reason) == (False, True)
    assert not project.run(cases=["c0"]).passed


def test_no_regression_can_guard_one_category(project, server):
    cases = [*passing(6), *(line | {"category": "safety", "input": "ok safe"} for line in passing(6, "s"))]
    project.suite(cases, thresholds={"assert.pass": [0, {"noRegression": True, "category": "safety"}]})
    project.run()
    server.answer = lambda request: "ok" if "safe" in request.question else "no"
    assert project.run().passed
    server.answer = lambda request: "no" if "safe" in request.question else "ok"
    assert "assert.pass in safety is worse than the baseline" in project.run().reason


def test_pass_all_and_pass_any(project, server):
    project.profile(concurrency=1)
    server.in_turn("ok", "ok", "ok", "no", "no", "no")
    project.suite(
        passing(3), samples=2, thresholds={"assert.pass": [{"min": 0.5, "figure": f} for f in ("passAll", "passAny")]}
    )
    result = project.run()
    metric = result.metrics["assert.pass"]
    assert (metric.pass_all, metric.pass_any) == (pytest.approx([0.5, 1 / 3]), pytest.approx([0.5, 2 / 3]))
    assert result.reason == "assert.pass passAll 0.33 is below 0.5"


@pytest.mark.parametrize("lost", [1, 2])
def test_pass_all_fails_where_a_case_lacks_samples(project, server, lost):
    project.profile(concurrency=1)
    server.in_turn(*[refuse(400)] * lost, "ok")
    project.suite(passing(3), samples=2, thresholds={"assert.pass": {"min": 0.5, "figure": "passAll"}})
    assert "1 case has fewer than 2 scored samples" in project.run().reason


def test_a_wildcard_gives_way_to_a_full_name_and_skips_lower_is_better(project):
    project.engine("e", "{'scores': {'e.a': 0.9, 'e.b': 0.2, 'e.calls': 0}}")
    project.capability(
        "evals.e.check", "def f(p): return {'metrics': [{'name': 'e.*'}, {'name': 'e.calls', 'lowerIsBetter': True}]}"
    )
    project.suite([case("a")], engines=["e"], thresholds={"e.*": 0.8, "e.b": 0.1})
    assert {name: m.met for name, m in project.run().metrics.items()} == {
        "e.a": True,
        "e.b": True,
        "e.calls": None,
        "target.okRate": None,
    }
    project.suite([case("a")], engines=["e"], thresholds={"e.*": 0.8})
    assert project.run().reason == "e.b 0.2 is below 0.8"


def test_latency_and_cost(project, server):
    server.answer = say("ok", delay=0.05)
    project.suite(passing(2), maxP95LatencyMs=10, maxCostUsd=0.01)
    assert "is above maxP95LatencyMs 10; maxCostUsd is set, but the target's cost is unknown" in project.run().reason
    project.profile(price={"input": 1000, "output": 2000})
    assert "the target's cost $0.04 is above maxCostUsd 0.01" in project.run().reason
    project.suite(passing(2), maxP95LatencyMs=60_000, maxCostUsd=0.04)
    assert project.run().passed


def test_an_engine_can_be_used_twice_under_another_name(project):
    project.engine("e", "{'scores': {'e.score': p['give']}, 'pass': p['give'] > 0}")
    engines = [{"id": "e", "options": {"give": 1}}, {"id": "e", "as": "tone", "options": {"give": 0}}]
    project.suite([case("a")], engines=engines, thresholds={"e.score": 1})
    result = project.run()
    assert (result.metrics["tone.score"].mean, result.reason) == (0, "tone failed 1 answer")
    project.suite([case("a")], engines=["e", "e"])
    assert "give one of them a name with `as:`" in project.refusal()


def test_an_engine_that_guards_nothing_gets_a_warning(project):
    project.engine("e", "{'scores': {'x': 0}}")
    project.suite(passing(1), engines=["assert", "e"])
    assert project.run().warnings == ["e guards nothing: it gives no verdict. Set a threshold on x"]


def test_a_summary_gives_metrics_and_tables(project):
    project.engine("e", "{'pass': True, 'key': len(p['output'])}")
    project.capability(
        "evals.e.summary",
        "def f(p): return {'scores': {'e.kinds': len(p['counts'])}, 'tables': [{'title': 'Lengths', 'columns': ['n'],"
        " 'rows': [[{'value': c['n'], 'key': c['key']}] for c in p['counts']]}]}",
    )
    project.suite([case("a"), case("b"), case("cc")], engines=["e"], thresholds={"e.kinds": 3})
    result = project.run()
    assert (result.reason, result.metrics["e.kinds"].interval) == ("e.kinds 2 is below 3", None)
    assert result.tables[0].rows == [[{"value": 2, "key": 1}], [{"value": 1, "key": 2}]]
    assert CaseList(project.state()).ids(cell_filter("e", 1)) == ["a", "b"]
    assert project.run().metrics["e.kinds"].delta == 0
    project.capability("evals.e.summary", "def f(p): return 1 / 0")
    assert "1 engine error" in project.run().reason


def test_no_regression_on_a_summary_is_refused_before_any_call(project, server):
    project.suite(
        [case("a", label="x"), case("b", label="y")],
        engines=["label"],
        thresholds={"label.macroF1": {"noRegression": True}},
    )
    assert "label.macroF1 is one figure for the whole suite" in project.refusal()
    assert server.requests == []
