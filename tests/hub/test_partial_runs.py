"""Trials: --failed, --reuse and their kind, which never stand in for the last whole run."""

import pytest

import punica_evals_tui
from tests.support.project import case, passing, wait_for
from tests.support.server import Reply, refuse, say

CASES = [*passing(2), case("bad", contains="never"), case("open")]


def calls_of(server, action):
    before = len(server.requests)
    action()
    return [request.question for request in server.requests[before:]]


def test_failed_runs_what_failed_erred_or_was_rejected(project, server):
    rejected = case("rude") | {"decisions": [{"output": "rude", "verdict": "fail"}]}
    project.suite([*CASES, rejected])
    assert "--failed needs a whole run" in project.refusal(lambda: project.run(failed=True))
    server.answer = lambda request: refuse(400) if request.question == "ok 1" else request.question
    project.run()
    kept = project.baseline.read_bytes()
    assert project.check(failed=True).calls == 3
    server.answer = "ok never"
    for _ in range(2):
        assert sorted(calls_of(server, lambda: project.run(failed=True))) == ["bad", "ok 1", "rude"]
    assert project.baseline.read_bytes() == kept


def test_failed_with_nothing_failing_says_so_and_passes(project, server):
    project.suite(passing(2))
    project.run()
    assert "no case failed" in project.cli("run", "--failed").stdout
    assert (punica_evals_tui.run(root=project.root, failed=True).exit_code, len(server.requests)) == (0, 2)


def test_failed_never_passes_over_a_later_run_that_cannot_be_read(project):
    project.suite(passing(2))
    project.run()
    project.write(".punica/runs/29990101-000000-00000/run.db", "")
    assert "damaged" in project.refusal(lambda: project.run(failed=True))


def test_failed_says_why_where_the_gate_failed_on_no_case(project, server):
    server.answer = say("ok", delay=0.05)
    project.suite(passing(2), maxP95LatencyMs=1)
    project.run()
    assert "maxP95LatencyMs" in project.cli("run", "--failed", code=1).stdout
    assert len(server.requests) == 2


def test_failed_runs_the_failures_of_a_run_that_stopped_early(project, server):
    project.profile(concurrency=1)
    project.suite(passing(60), thresholds={"assert.pass": 0.9})
    project.run()
    server.answer = "no"
    stopped = project.run(stop_early=True)
    assert stopped.status == "stoppedEarly"
    assert project.run(failed=True).counts.cases == stopped.counts.answered


def test_reuse_asks_only_what_changed(project, server):
    project.profile(price={"input": 1000, "output": 2000})
    project.suite(passing(5))
    project.run()
    project.cases(
        [*passing(3), case("c3", "ok 3", contains="never"), case("c4", "ok edited", contains="ok"), *passing(2, "new")]
    )
    assert (project.check(reuse=True).calls, project.check(reuse=True).cost_usd) == (3, pytest.approx(0.06))
    result = project.run(reuse=True)
    assert (result.counts.reused, len(server.requests), result.passed, result.target_spend.calls) == (4, 8, False, 3)
    project.prompt(temperature=1)
    assert project.run(reuse=True).counts.reused == 0


def test_reuse_asks_afresh_whatever_touched_a_service_or_changed_code(project, server):
    server.answer = Reply("ok")
    project.capability("service", http={"url": server.url})
    project.capability("helper", "def f(p): return p")
    project.capability("t", "def f(p, gateway): return gateway.invoke_sync(p, 'ok') if p != 'ok' else p")
    project.suite([case(name, contains="ok") for name in ("ok", "helper")], target="t")
    project.run()

    def reused():
        project.run(reuse=True)
        return [sample.case_id for sample in project.samples() if sample.trace.reused]

    assert reused() == ["ok", "helper"]
    project.rescore(project.results().runs["s"].whole.header.id)
    assert reused() == ["ok", "helper"]
    project.write("tools/other.py", "def f(p): return p")
    project.capability("helper", python="tools/other.py:f")
    assert reused() == ["ok"]
    project.capability("helper", "def f(p): return p * 2")
    assert reused() == []
    project.suite([case(name, contains="ok") for name in ("ok", "service")], target="t")
    project.run()
    assert reused() == []
    project.suite(passing(1), target="service")
    project.run()
    assert reused() == []


@pytest.mark.parametrize("options", [{"cases": ["c0"]}, {"limit": 1}, {"samples": 2}, {"model": "x"}, {"reuse": True}])
def test_a_trial_stands_beside_the_last_whole_run(project, options):
    project.suite(CASES)
    whole, trial = project.run(), project.run(**options)
    results = project.results()
    runs = results.runs["s"]
    assert (runs.whole.header.id, runs.beside.header.id, trial.partial) == (whole.run_id, trial.run_id, True)
    assert (runs.whole.result.passed, [row.case_id for row in results.rows()], results.awaiting_count) == (
        False,
        ["open"],
        1,
    )
    assert project.rescore().partial
    assert not project.rescore(whole.run_id).partial


def test_a_trials_own_undecided_answers_join_the_list(project, server):
    project.suite(CASES)
    project.run()
    server.answer = "another"
    project.run(cases=["open"])
    results = project.results()
    assert ([row.output for row in results.rows()], results.awaiting_count) == (["open", "another"], 2)


def test_a_run_that_has_just_begun_or_was_stopped_hides_nothing(project, server):
    project.suite(CASES)
    whole = project.run()
    server.answer = say("late", delay=120)
    process = project.start("run")
    wait_for(lambda: len(server.requests) == 8)
    results = project.results()
    assert (results.runs["s"].beside.live, results.runs["s"].whole.header.id, results.awaiting_count) == (
        True,
        whole.run_id,
        1,
    )
    process.kill()
    process.communicate()
    assert results.poll()
    assert (results.runs["s"].beside.live, results.runs["s"].beside.result.status, results.awaiting_count) == (
        False,
        "interrupted",
        1,
    )


@pytest.mark.parametrize("blank", [{"against": [""]}, {"categories": [" "]}, {"model": " "}, {"label": ""}])
def test_a_flag_left_empty_is_refused(project, blank):
    project.suite(passing(1))
    assert "is empty" in project.refusal(lambda: project.run(**blank))


def test_a_model_that_no_suite_would_ask_is_refused(project, server):
    project.capability("t", "def f(p): return p")
    project.suites(project.entry("app", passing(1), target="t"), project.entry("s", passing(1)))
    assert "--model would have no effect on app" in project.refusal(lambda: project.run("app", model="x"))
    assert project.run(model="x").passed
    assert [request.body["model"] for request in server.requests] == ["x"]


def test_a_label_stands_for_its_run(project):
    project.suite(passing(1))
    first = project.run(label="before the edit")
    project.run()
    assert project.state("before the edit").result.run_id == first.run_id
    assert "can't be labelled" in project.refusal(lambda: project.run(label="latest"))
