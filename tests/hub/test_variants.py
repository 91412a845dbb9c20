import pytest

from benchmarks import variants as simulation
from tests.support.project import case, passing
from tests.support.server import refuse


@pytest.fixture
def three_models(project, server):
    """Of 20 cases, the reference gets 10 right, `good` all and `poor` none."""
    right = {"m": 10, "good": 20, "poor": 0, "twin": 10}
    server.answer = lambda request: "ok" if int(request.question[3:]) < right[request.body["model"]] else "no"
    variants = [{"id": name, "model": name} for name in ("good", "poor")]
    project.suite(passing(20), thresholds={"assert.pass": 0.5}, variants=variants)
    return project


def test_variants_are_measured_against_the_reference_in_one_run(three_models, server):
    (result,) = three_models.json("run", "--variant", "all")["suites"]
    good, poor = result["variants"]
    assert (result["pass"], good["pass"], poor["pass"]) == (True, True, False)
    figures = [[v["metrics"]["assert.pass"][key] for key in ("mean", "baseline", "change")] for v in (good, poor)]
    assert (figures, len(poor["regressed"]), len(good["improved"])) == ([[1, 0.5, "better"], [0, 0.5, "worse"]], 10, 10)
    assert result["recommendation"].startswith("Pick good")
    assert {request.body["model"] for request in server.requests[:16]} == {"m", "good", "poor"}, "interleaved"
    assert not three_models.baseline.exists()
    assert [row["variant"] for row in three_models.json_lines("show", "--case", "c0")] == [None, "good", "poor"]


def test_against_adds_a_model_and_says_when_it_cannot_be_told_apart(three_models):
    assert three_models.check(against=["twin"]).calls == 40
    assert three_models.run(against=["twin"]).recommendation == (
        "This suite can't tell twin from the suite's own target (m) on assert.pass: twin is at most 0.14 lower."
    )
    assert three_models.run(against=["poor"]).recommendation.startswith("Keep the suite's own target (m)")


def test_an_unknown_variant_is_refused(three_models):
    assert "Did you mean 'good'" in three_models.refusal(lambda: three_models.run(variants=["god"]))
    three_models.suite(passing(1))
    assert "no variant to run" in three_models.refusal(lambda: three_models.run(variants=["all"]))


def test_a_run_with_variants_is_resumed_rescored_and_compared(three_models, server):
    answer = server.answer
    server.answer = lambda request: refuse(400) if request.body["model"] == "good" else answer(request)
    assert not three_models.run(variants=["all"]).variants[0].passed
    server.answer = answer
    assert (three_models.resume().variants[0].passed, len(server.requests)) == (True, 80)
    assert [v.metrics["assert.pass"].mean for v in three_models.rescore().variants] == [1, 0]
    (compared,) = three_models.json("compare", "latest:poor", "latest:good")["suites"]
    assert (compared["metrics"]["assert.pass"]["delta"], compared["changes"][0]["to"], len(server.requests)) == (
        1,
        "good",
        80,
    )


def switching(project, server, cases, wrong, **prices):
    """`wrong` gives, by model, the numbers of the cases that it fails. The suite's own model is m."""
    server.answer = lambda request: "no" if int(request.question[3:]) in wrong[request.body["model"]] else "ok"
    profiles = [
        {
            "id": name,
            "provider": "openai",
            "model": name,
            "baseUrl": project.url,
            "price": {"input": price, "output": 0},
        }
        for name, price in prices.items()
    ]
    project.profile(*profiles, price={"input": 9, "output": 0})
    project.suite(cases, thresholds={"assert.pass": 0.5})
    return project.run(against=list(prices))


def with_joins(joins):
    return [line | {"category": "joins" if n < joins else f"k{n % 7}"} for n, line in enumerate(passing(100))]


def test_a_variant_that_ruins_one_category_is_worse_there_and_not_recommended(project, server):
    result = switching(project, server, with_joins(12), {"m": range(12, 24), "mini": range(12)}, mini=1)
    (mini,) = result.to_json()["variants"]
    assert (mini["metrics"]["assert.pass"]["delta"], mini["pass"]) == (0, True)
    joins = mini["categoryChanges"]["joins"]["assert.pass"]
    assert (joins["delta"], joins["change"]) == (-1, "worse")
    assert "mini" not in result.recommendation
    assert "ruled out, for doing worse in joins" in result.recommendation


def test_nor_is_a_better_one_that_breaks_most_of_a_small_category(project, server):
    result = switching(project, server, with_joins(3), {"m": range(50, 90), "mini": range(2)}, mini=1)
    assert result.variants[0].metrics["assert.pass"].change == "better"
    assert result.variants[0].category_changes["joins"]["assert.pass"].change == "unclear"
    assert (result.recommended, "mini" in result.recommendation) == (None, False)


def test_the_cheaper_of_two_that_cannot_be_told_apart_gets_its_price_and_its_risk(project, server):
    result = switching(project, server, with_joins(12), {"m": [], "mini": [], "nano": range(99)}, mini=1, nano=0.1)
    assert result.recommendation.endswith("Of those that pass, mini costs a ninth, and is at most 0.03 lower.")


def test_a_stricter_check_on_the_same_target_is_told_apart(project):
    project.suite([case("a", "ok", contains="ok")])
    project.run()
    project.suite([case("a", "ok", contains="ok")], engines=[{"id": "assert", "options": {"ignoreKeys": ["x"]}}])
    assert project.run(no_baseline=True).check_changed
    project.prompt("Another prompt.")
    assert not project.run().check_changed


def test_categories_raise_few_false_alarms_and_the_interval_holds():
    alarms, *covered = simulation.shares(simulation.categories_trial, 64, 1, "hard", runs=150)
    assert alarms <= 0.05
    assert min(covered) >= 0.94
