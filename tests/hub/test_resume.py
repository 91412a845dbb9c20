import random
import resource
import signal

import pytest

from tests.support.project import case, passing, wait_for
from tests.support.server import Reply, refuse, say


def answers_only(server, count, then):
    server.in_turn(*["ok"] * count, then)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_after_a_signal_only_the_missing_calls_are_paid_for(project, server, how):
    project.profile(concurrency=2)
    project.suite(passing(10))
    answers_only(server, 6, say("late", delay=120))
    process = project.start("run")
    wait_for(lambda: len(server.requests) == 8)
    assert "still going" in project.refusal(project.resume)
    process.send_signal(how)
    process.communicate(timeout=60)
    assert process.returncode == (-9 if how == signal.SIGKILL else 130)
    assert not project.baseline.exists()
    assert project.state().result.status == "interrupted"

    server.answer = "ok"
    (result,) = project.json("resume")["suites"]
    assert (result["counts"]["answered"], len(server.requests)) == (10, 12)
    assert project.baseline.exists()
    assert {row["traceId"] for row in project.audit()} == {result["traceId"]}


def test_a_commit_torn_by_a_power_cut_costs_only_its_own_call(project, server):
    project.profile(concurrency=1)
    project.suite(passing(4))
    answers_only(server, 3, say("late", delay=120))
    process = project.start("run")
    wait_for(lambda: len(server.requests) == 4)
    process.kill()
    process.communicate()
    (log,) = project.root.glob(".punica/runs/*/run.db-wal")
    data = log.read_bytes()
    log.write_bytes(data[: data.rindex(b"c2")])
    log.with_name("run.db-shm").unlink()
    server.answer = "ok"
    assert (project.resume().counts.judged, len(server.requests)) == (4, 6)
    assert (project.resume().counts.judged, len(server.requests)) == (4, 6)


def test_a_full_disk_stops_the_run_and_it_resumes(project, server):
    project.profile(concurrency=1)
    project.suite(passing(20))
    server.answer = "ok " + "x" * 20_000
    limited = project.cli("run", code=3, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_000,) * 2))
    assert "can't be written" in limited.stdout
    assert 0 < len(server.requests) < 20
    assert project.resume().counts.answered == 20
    assert len(server.requests) <= 22


def test_answers_in_flight_are_kept_when_the_quota_runs_out(project, server):
    project.profile(concurrency=3)
    project.suite(passing(6))
    server.in_turn(say("ok", delay=0.5), say("ok", delay=0.5), refuse(429, code="insufficient_quota"))
    stopped = project.run()
    assert (stopped.status, stopped.counts.answered) == ("error", 2)
    server.answer = "ok"
    assert (project.resume().passed, len(server.requests)) == (True, 7)


def test_it_redoes_failed_target_and_engine_calls_and_nothing_else(project, server):
    outage = project.write("outage", "")
    project.engine("e", f"{{'scores': {{'x': 1 / (p['caseId'] != 'c1' or not open('{outage}').read() == '')}}}}")
    project.suite(passing(3), engines=["e"])
    server.answer = lambda request: refuse(500) if request.question == "ok 0" else "ok"
    first = project.run()
    server.answer = "ok"
    outage.write_text("over")
    result = project.resume()
    assert (first.counts.engine_errors, result.counts.judged, len(server.requests)) == (1, 3, 4)
    scored = [row["caseId"] for row in project.audit() if row["capability"] == "evals.e.score"]
    assert sorted(scored) == ["c0", "c1", "c1", "c2"]


def test_a_resumed_run_is_never_measured_against_itself(project):
    project.suite(passing(2))
    assert project.run().baseline_updated
    assert project.resume().baseline_run_id is None


def test_an_edited_engine_scores_every_answer_again(project, server):
    project.engine("e", "{'scores': {'x': 1}}")
    project.suite(passing(3), engines=["e"])
    project.run()
    project.engine("e", "{'scores': {'x': 0}}")
    project.resume()
    assert ([sample.scores["x"] for sample in project.samples()], len(server.requests)) == ([0, 0, 0], 3)


@pytest.mark.parametrize(
    "change", [lambda p: p.prompt("New."), lambda p: p.prompt(temperature=1), lambda p: p.profile(model="x")]
)
def test_it_refuses_to_mix_in_a_changed_target(project, server, change):
    project.profile(concurrency=1)
    project.suite(passing(3))
    answers_only(server, 1, refuse(401))
    project.run()
    change(project)
    assert "the target of 's' changed" in project.refusal(project.resume)
    assert len(server.requests) == 2


def test_edited_code_is_a_changed_target(project):
    project.capability("t", "def f(p): return p")
    project.suite(passing(1), target="t")
    project.run()
    project.capability("t", "def f(p): return p * 2")
    assert "code:" in project.refusal(project.resume)


def test_an_edited_case_never_keeps_its_old_answer_or_score(project, server):
    project.suite(passing(2))
    project.run()
    project.cases([case("c0", "other", contains="ok"), case("c1", "ok 1", contains="never")])
    assert project.resume().metrics["assert.pass"].mean == 0
    assert ([s.verdicts["assert"].passed for s in project.samples()], len(server.requests)) == ([False, False], 3)


def test_random_failures_change_no_metric_given_retries(project, server):
    project.profile(maxRetries=12, timeoutSeconds=1, concurrency=32)
    project.suite([*passing(20), *(case(f"x{n}", contains="never") for n in range(10))], samples=2)
    clean, rng, now = project.run(no_baseline=True), random.Random(5), {"Retry-After": "0"}
    faults = [refuse(429, headers=now), refuse(500, headers=now), Reply(drop=True), say("late", delay=3)]
    server.answer = lambda request: rng.choice(faults) if rng.random() < 0.3 else request.question
    assert project.run().metrics == clean.metrics
    assert len(server.requests) > 130


def test_rescore_calls_no_target_and_leaves_the_baseline(project, server):
    project.suite([case("a", contains="never")])
    first, kept = project.run(), project.baseline.read_bytes()
    project.engine("e", "{'scores': {'x': 1}}")
    project.profile(apiKeyEnv="NOT_NEEDED_NOW")
    project.suite([case("a", contains="a"), case("new")], engines=["assert", "e"], thresholds={"x": 1})
    (again,) = project.json("rescore")["suites"]
    assert (first.passed, again["pass"], len(server.requests)) == (False, True, 1)
    assert "left out 1 case" in again["warnings"][0]
    assert project.baseline.read_bytes() == kept
    assert project.json_lines("show", first.run_id)[0]["pass"] is False


def test_rescore_refuses_a_changed_input_and_never_passes_an_unfinished_run(project, server):
    project.profile(concurrency=1)
    project.suite(passing(2))
    answers_only(server, 1, refuse(401))
    project.run()
    assert (project.rescore().passed, project.rescore().status) == (False, "error")
    project.cases([case("c0", "changed", contains="ok")])
    assert "s.jsonl:1: the input of case 'c0' changed" in project.refusal(project.rescore)


def test_a_rescore_that_stopped_resumes_from_the_stored_answers(project, server):
    project.suite(passing(30))
    project.run()
    project.engine("e", "{'scores': {'x': 1}}", approval="step")
    project.suite(passing(30), engines=["e"], thresholds={"x": 1})
    assert project.rescore().status == "error"
    assert (project.resume(approve=["evals.e.score"]).passed, len(server.requests)) == (True, 30)


def test_cost_is_estimated_capped_and_never_shown_as_zero(project, server):
    project.suite(passing(10))
    assert "cost unknown" in project.cli("run").stdout
    assert "needs a price" in project.refusal(lambda: project.run(max_cost=1))
    project.profile(concurrency=1, price={"input": 1000, "output": 2000})
    assert project.check().cost_usd == pytest.approx(0.2)
    (capped,) = project.json("run", "--max-cost", 0.05, code=3)["suites"]
    assert (capped["counts"]["answered"], capped["targetSpend"]["costUsd"]) == (3, 0.06)
    assert (project.resume().target_spend.cost_usd, len(server.requests)) == (0.2, 20)
    assert project.run(model="unpriced").target_spend.cost_usd is None


def test_limit_picks_the_same_cases_each_time(project):
    project.suite(passing(40))
    picks = [project.run(limit=5) and [sample.case_id for sample in project.samples()] for _ in range(2)]
    assert picks[0] == picks[1] != [f"c{n}" for n in range(5)]
    assert len(picks[0]) == 5
