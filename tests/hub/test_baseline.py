import json

import pytest

from tests.support.project import case, passing
from tests.support.server import refuse

GUARD = {"assert.pass": {"noRegression": True}}


def breaks(server, count):
    server.answer = lambda request: "no" if int(request.question.split()[1]) < count else "ok"


def test_a_drop_says_what_changed_what_it_did_and_which_cases(project, server):
    project.prompt("Be brief.\nBe right.", temperature=0.2)
    project.suite([*passing(10), *passing(1, "gone"), *passing(1, "edited")])
    assert project.run().metrics["assert.pass"].change is None
    assert project.run().metrics["assert.pass"].change == "same"

    breaks(server, 6)
    project.prompt("Be brief.\nBe wrong.", temperature=0.9)
    project.profile(model="other")
    engines = [{"id": "assert", "options": {"ignoreKeys": ["x"]}}]
    project.suite(
        [*passing(10), case("new", "ok 9", contains="ok"), case("edited0", "ok 9", contains="o")], engines=engines
    )
    printed = project.cli("run", "--no-baseline", code=1).stdout
    for part in (
        "worse",
        "- Be right.",
        "+ Be wrong.",
        "model: m -> other",
        "temperature: 0.2 -> 0.9",
        "Regressed (6)",
    ):
        assert part in printed
    (result,) = project.json("run", code=1)["suites"]
    metric = result["metrics"]["assert.pass"]
    assert (metric["baseline"], metric["delta"], metric["change"], metric["paired"]) == (1, -0.6, "worse", 10)
    assert result["regressed"] == [f"c{n}" for n in range(6)]
    assert {change["field"]: change["to"] for change in result["changes"]} == {
        "model": "other",
        "systemPrompt": "Be brief.\nBe wrong.",
        "temperature": 0.9,
        "engines.assert.ignoreKeys": ["x"],
        "cases.added": ["new"],
        "cases.removed": None,
        "cases.edited": ["edited0"],
    }


def test_noise_is_called_flaky_and_a_small_suite_says_what_it_could_detect(project, server):
    project.profile(concurrency=1)
    project.suite(passing(10), samples=2, thresholds={"assert.pass": 0})
    project.run()
    server.in_turn("no", "ok", "no", "no", "ok")
    printed = project.cli("run", "--no-baseline").stdout
    assert "Regressed (1)" in printed
    assert "Flaky (1)\n  c0" in printed
    assert "with 10 cases, a drop of about 0.50 would show" in printed
    server.in_turn("no", "ok", "no", "no", "ok")
    assert project.run().regressed == ["c1", "c0"]


def test_lower_is_better_under_a_max(project, server):
    project.engine("e", "{'scores': {'size': len(p['output'])}}")
    project.suite(passing(6), engines=["e"], thresholds={"size": {"max": 99, "noRegression": True}})
    project.run()
    server.answer = "a much longer answer"
    result = project.run()
    assert (result.passed, result.metrics["size"].change, len(result.regressed)) == (False, "worse", 6)


def test_no_regression_keeps_its_baseline_until_a_person_moves_it(project, server):
    project.suite(passing(12), thresholds={"assert.pass": {"min": 0, "noRegression": True}})
    breaks(server, 6)
    assert "no baseline before this run" in project.run().reason
    kept = project.baseline.read_bytes()
    breaks(server, 12)
    assert ["worse than the baseline" in project.run().reason for _ in range(2)] == [True, True]
    breaks(server, 0)
    assert "To have the gain guarded: punica-evals baseline" in project.cli("run").stdout
    assert project.baseline.read_bytes() == kept
    assert project.json("baseline")["suites"] == ["s"]
    assert project.run().metrics["assert.pass"].baseline == 1


def test_no_regression_fails_where_nothing_pairs(project):
    project.suite(passing(3), thresholds=GUARD)
    project.run()
    project.cases(passing(3, "renamed"))
    result = project.run()
    assert (result.passed, result.metrics["assert.pass"].met, "no case pairs" in result.reason) == (False, False, True)


@pytest.mark.parametrize(
    "options",
    [{"cases": ["c0"]}, {"limit": 1}, {"samples": 1}, {"model": "m"}, {"no_baseline": True}, {"baseline_ref": "main"}],
)
def test_these_runs_never_write_it(project, options):
    project.suite(passing(2))
    project.run()
    project.commit()
    assert project.run(**options).metrics["assert.pass"].delta == 0
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("policy", "written"), [("always", [True, True]), ("onPass", [False, True]), ("manual", [False, False])]
)
def test_baseline_update(project, server, policy, written):
    project.suite(passing(1), top={"baselineUpdate": policy})
    server.in_turn("no", "ok")
    assert [project.run().baseline_updated for _ in range(2)] == written
    assert project.baseline.exists() == any(written)


def test_a_case_whose_calls_all_failed_keeps_its_old_means(project, server):
    project.suite(passing(3), top={"baselineUpdate": "always"})
    project.run()
    server.answer = lambda request: refuse(400) if request.question == "ok 0" else "no"
    project.run()
    cases = json.loads(project.baseline.read_text())["suites"]["s"]["cases"]
    assert [cases[name]["means"]["assert.pass"] for name in ("c0", "c1")] == [1, 0]


def test_an_older_run_does_not_replace_a_newer_baseline(project, server):
    project.suite(passing(1))
    server.in_turn(refuse(401), "ok")
    old, new = project.run(), project.run()
    assert project.resume(old.run_id).status == "completed"
    assert json.loads(project.baseline.read_text())["suites"]["s"]["runId"] == new.run_id


def test_the_file_is_stable_with_a_line_for_each_case(project, server):
    project.suite(passing(5), thresholds={"assert.pass": 0.5})
    project.run()
    project.commit()
    breaks(server, 1)
    project.run()
    added = [row for row in project.git("diff", "-U0").splitlines() if row.startswith("+ ")]
    assert [row.split('"')[1] for row in added] == ["runId", "startedAt", "assert.contains", "assert.pass", "c0"]


def test_processes_that_write_it_at_once_all_survive(project):
    names = list("abcdef")
    project.suites(*(project.entry(name, passing(1)) for name in names))
    processes = [project.start("run", name) for name in names]
    assert [process.communicate() and process.returncode for process in processes] == [0] * 6
    assert list(json.loads(project.baseline.read_text())["suites"]) == names


def test_a_pull_request_cannot_bring_its_own_baseline(project, server):
    project.suite(passing(6), thresholds=GUARD)
    project.run()
    project.commit()
    breaks(server, 6)
    project.suite(passing(6), thresholds=GUARD, top={"baseline": "mine.json"})
    project.run()
    project.cli("baseline")
    assert project.run().passed
    assert "worse than the baseline" in project.run(baseline_ref="main").reason
    assert "git fetch" in project.refusal(lambda: project.run(baseline_ref="origin/nowhere"))


def test_a_partial_run_is_measured_against_the_same_cases(project, server):
    project.suite(passing(4))
    breaks(server, 2)
    project.run()
    result = project.run(cases=["c0"])
    assert (result.metrics["assert.pass"].delta, result.changes) == (0, [])
    assert "only some of the cases" in project.cli("baseline", code=2).stderr


def test_two_models_side_by_side(project, server):
    project.suite(passing(6), thresholds={"assert.pass": 0})
    server.answer = lambda request: "ok" if request.body["model"] == "good" else "no"
    first, second = project.run(model="good"), project.run(model="poor")
    (compared,) = project.json("compare", first.run_id, second.run_id)["suites"]
    assert (compared["metrics"]["assert.pass"]["change"], len(compared["regressed"])) == ("worse", 6)
    assert compared["changes"] == [{"field": "model", "from": "good", "to": "poor"}]
    assert "model: good -> poor" in project.cli("compare", "latest~1", "latest").stdout
    for model in ("good", "poor"):
        project.profile(model=model)
        project.run()
    assert " ▆▁ " in project.cli("history", env={"PYTHONIOENCODING": "utf-8"}).stdout, "trials are no part of it"
