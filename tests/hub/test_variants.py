import pytest

from punica_evals_tui.datatypes.results import Metric
from punica_evals_tui.hub.analysis.variants import holm
from tests.support.project import passing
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
    assert (
        three_models.run(against=["twin"]).recommendation
        == "This suite can't tell twin from the reference on assert.pass."
    )
    assert three_models.run(against=["poor"]).recommendation.startswith("Keep the reference")
    assert "--against" in three_models.cli("check", "--model", "good", "--model", "poor").stderr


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


def test_holm_raises_the_bar_with_the_number_of_variants():
    def changes(*p_values):
        tests = [Metric(change="worse" if p <= 0.05 else "unclear", p_value=p) for p in p_values]
        return [test.change for test in holm(tests)]

    assert changes(0.04) == ["worse"]
    assert changes(0.04, 0.5) == ["unclear", "unclear"]
    assert changes(0.04, 0.001, 0.02) == ["worse", "worse", "worse"]
    assert changes(0.03, 0.001, 0.03) == ["unclear", "worse", "unclear"]
