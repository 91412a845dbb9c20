import json

import pytest

from punica_evals_tui.hub.analysis.correction import corrected_rate
from tests.support.project import case, passing


def mixed(count):
    """The engine fails every fifth case."""
    return [case(f"c{n}", f"{'ok' if n % 5 else 'no'} {n}", contains="ok") for n in range(count)]


def drawn(project):
    return [row.case_id for row in project.results().rows(decided=True) if row.spot_check]


def decide(project, verdicts):
    results = project.results()
    rows = {row.case_id: row for row in results.rows(decided=True)}
    for case_id, verdict in verdicts.items():
        results.decide([rows[case_id]], verdict, {})


def corrected(project, engine="assert"):
    return project.results().runs["s"].whole.agreement()[engine].corrected


def test_spot_checks_await_blind_and_count_against_no_limit(project):
    project.suite(passing(12), spotChecks=3, maxAwaiting=0)
    result = project.run()
    assert (result.passed, result.counts.awaiting) == (True, 0)
    assert "3 spot checks await a person" in result.reason
    rows = project.json("awaiting")
    assert [row["kind"] for row in rows] == ["spotCheck"] * 3
    assert [word for word in ("assert", "pass", "score") if word in json.dumps(rows)] == []

    assert "PASS" in project.cli("decide", rows[0]["id"], "fail").stdout
    lines = map(json.loads, project.dataset.read_text().splitlines())
    ((decision,),) = [line["decisions"] for line in lines if "decisions" in line]
    assert (decision["verdict"], decision["spotCheck"]) == ("fail", True)
    result = project.run()
    assert (result.passed, result.counts.rejected) == (True, 0)
    assert "rejected 1 spot check; 2 spot checks await" in result.reason


def test_rejecting_an_answer_that_no_engine_judged_still_fails_the_suite(project):
    project.suite([*passing(2), case("open")], spotChecks=5)
    project.run()
    assert sorted(drawn(project)) == ["c0", "c1"]
    decide(project, {"open": "fail"})
    assert "spotCheck" not in project.dataset.read_text()
    assert not project.run().passed


def test_the_draw_is_the_same_whatever_the_order_or_the_verdicts_and_grows_at_its_end(project, server):
    project.suite(mixed(30), spotChecks=6)
    project.run()
    first = drawn(project)
    server.answer = "wrong"
    project.suite(mixed(30)[::-1], spotChecks=9)
    project.run()
    assert (len(first), drawn(project)[:6]) == (6, first)


@pytest.mark.parametrize(
    ("drawn_count", "rejected", "thresholds", "passes"),
    [
        (20, 20, {"assert.pass": 0.9}, False),
        (20, 2, {"assert.pass": 0.9}, True),
        (20, 20, {"assert.contains": 0.5}, False),
        (20, 6, {"assert.contains": 0.5}, True),
        (20, 20, {}, False),
        (20, 1, {}, True),
        (20, 12, {"assert.pass": 0.3}, True),
        (8, 8, {"assert.pass": 0.9}, False),
        (8, 1, {"assert.pass": 0.9}, True),
    ],
)
def test_spot_checks_fail_a_suite_whose_threshold_is_above_their_whole_interval(
    project, drawn_count, rejected, thresholds, passes
):
    cases = passing(40)
    project.suite(cases, spotChecks=drawn_count, thresholds=thresholds)
    project.run()
    rulings = {name: "fail" if n < rejected else "pass" for n, name in enumerate(drawn(project))}
    for line in cases:
        if line["id"] in rulings:
            line["decisions"] = [{"output": line["input"], "verdict": rulings[line["id"]], "spotCheck": True}]
    project.cases(cases)
    result = project.run()
    assert result.passed is passes
    assert passes or result.reason.startswith("by their spot checks, people would pass at most")


def test_a_changed_answer_awaits_again(project, server):
    project.suite(passing(10), spotChecks=4)
    project.run()
    names = drawn(project)
    decide(project, dict.fromkeys(names, "pass"))
    assert project.run().counts.spot_checks_awaiting == 0
    server.answer = lambda request: request.question + "!" * (request.question == f"ok {names[2][1:]}")
    assert project.run().counts.spot_checks_awaiting == 1
    assert [row.case_id for row in project.results().rows()] == [names[2]]


def test_only_the_draw_up_to_its_first_undecided_row_enters_the_corrected_rate(project):
    cases = mixed(60)
    project.suite(cases, spotChecks=30)
    project.run()
    names = drawn(project)
    # Rejections of answers that were not drawn, as a person who hunts for faults would make them.
    for line in cases:
        if line["id"] not in names:
            line["decisions"] = [{"output": line["input"], "verdict": "fail"}]
    project.cases(cases)
    people = {name: "pass" if int(name[1:]) % 5 > 1 else "fail" for name in names}

    def expected(count):
        pairs = [(int(name[1:]) % 5 > 0, people[name] == "pass") for name in names[:count]]
        mean, interval = corrected_rate(48, 60, pairs)
        return {"mean": pytest.approx(mean), "interval": pytest.approx(list(interval)), "n": count}

    decide(project, {name: people[name] for name in names[:19] + names[20:24] + names[25:]})
    assert corrected(project) is None
    decide(project, {names[19]: people[names[19]]})
    assert project.json("agreement", "s")["assert"]["corrected"] == expected(24)
    decide(project, {names[24]: people[names[24]]})
    assert project.rescore().to_json()["corrected"]["assert"] == expected(30)


def test_a_decision_made_before_the_draw_enters_it(project):
    cases = [line | {"decisions": [{"output": line["input"], "verdict": "pass"}]} for line in passing(25)]
    project.suite(cases, spotChecks=20)
    assert project.run().counts.spot_checks_awaiting == 0
    assert (corrected(project).mean, corrected(project).n) == (1, 20)


def test_one_decision_covers_every_drawn_sample_with_that_answer(project):
    project.suite(passing(5), samples=4, spotChecks=100)
    assert project.run().counts.spot_checks_awaiting == 5
    decide(project, {f"c{n}": "pass" if n else "fail" for n in range(5)})
    assert (corrected(project).mean, corrected(project).n) == (0.8, 20)


def test_another_engines_error_does_not_keep_a_sample_out_of_the_draw(project):
    project.engine("flaky", "1 / 0")
    project.suite([*mixed(5), case("open")], engines=["assert", "flaky"], spotChecks=10)
    project.run()
    assert sorted(drawn(project)) == [f"c{n}" for n in range(5)]


def test_a_trial_leaves_the_draw_as_it_is(project):
    project.suite(passing(20), spotChecks=4)
    project.run()
    first = drawn(project)
    assert project.run(limit=5).counts.spot_checks_awaiting == 0
    assert drawn(project) == first


def test_spot_checks_with_no_verdict_to_check_get_a_warning(project):
    project.suite([case("open")], spotChecks=5)
    assert any("spotChecks" in warning for warning in project.run().warnings)
