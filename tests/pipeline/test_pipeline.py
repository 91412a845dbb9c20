import asyncio
import json

import pytest

from punica_evals_tui.datatypes.runs import RunOptions
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.runs import Control, Runs
from tests.support.project import passing

GATE = {"id": "evals", "kind": "gate", "capability": "evals.suite.run", "input": {"suite": "s"}}
SHIP = {"id": "ship", "capability": "ship", "input": {"gate": "${evals}", "text": "passed: ${evals.pass}"}}


@pytest.fixture
def flow(project):
    project.capability("ship", command=["tee", "shipped.json"])
    project.suite(passing(2), thresholds={"assert.pass": 0.9})
    return lambda *stages: project.write(".punica/mlops.yaml", {"version": 1, "stages": list(stages)})


def pipeline(project, *stages, **options):
    runs = Runs(Workbench(project.root))
    return asyncio.run(runs.pipeline(stages, RunOptions(**options), Control(), lambda stage: None))


def shipped(project):
    return (project.root / "shipped.json").exists()


def test_a_passing_gate_lets_the_next_stage_run_with_its_answer(project, flow):
    flow(GATE, SHIP)
    result = project.json("pipeline")
    given = json.loads((project.root / "shipped.json").read_text())
    assert (given["gate"]["pass"], given["text"]) == (True, "passed: true")
    trail = project.audit()
    assert {row["traceId"] for row in trail} == {result["traceId"]}
    assert {"evals.suite.run", "llm.chat", "ship"} <= {row["capability"] for row in trail}


def test_a_failing_gate_stops_it_and_names_the_metric(project, server, flow):
    server.answer = "no"
    flow(GATE, SHIP)
    assert "0% of answers pass, and 90% must (assert.pass)" in project.cli("pipeline", code=1).stdout
    assert not shipped(project)


def test_on_failure_continue_goes_on_but_never_passes(project, server, flow):
    server.answer = "no"
    flow(GATE | {"onFailure": "continue"}, SHIP)
    assert not pipeline(project).passed
    assert shipped(project)


@pytest.mark.parametrize("answer", ["None", "{'pass': 'true'}", "{'reason': 'fine'}", "1 / 0"])
def test_a_gate_that_does_not_say_pass_has_not_passed(project, flow, answer):
    project.capability("vague", f"def f(p): return {answer}")
    flow(GATE | {"capability": "vague"}, SHIP)
    assert [stage.status for stage in pipeline(project).stages] == ["failed", "notRun"]


def test_a_stage_with_no_kind_that_says_pass_false_stops_it_unless_it_is_a_step(project, flow):
    project.capability("review", "def f(p): return {'pass': False}")
    review, ship = {"id": "review", "capability": "review"}, SHIP | {"input": {}}
    flow(review, ship)
    assert "kind: step" in pipeline(project).reason
    flow(review | {"type": "gate"}, ship)
    assert "Write `kind: gate`" in project.refusal(lambda: pipeline(project))
    assert not shipped(project)
    flow(review | {"kind": "step"}, ship)
    assert pipeline(project).passed
    assert shipped(project)


def test_stages_that_cannot_run_are_named_before_any_starts(project, server, flow):
    flow(GATE, {"id": "train", "kind": "pipeline"}, {"id": "deploy", "capability": "mlops.deploy"}, SHIP)
    said = project.refusal(lambda: pipeline(project))
    assert ("'train'" in said, "'mlops.deploy'" in said, server.requests) == (True, True, [])
    assert "Add --stage evals" in project.refusal(lambda: pipeline(project, "ship"))
    stages = project.json("pipeline", "--stage", "evals", "--stage", "ship")["stages"]
    assert [stage["status"] for stage in stages] == ["passed", "skipped", "skipped", "passed"]


def test_a_stage_waits_for_its_approval(project, flow):
    project.capability("ship", command=["tee", "shipped.json"], approval="step")
    flow(GATE, SHIP)
    assert "--approve ship" in project.cli("pipeline", code=3).stdout
    assert not shipped(project)
    project.cli("pipeline", "--approve", "ship")
    assert shipped(project)


def test_an_approval_that_is_misspelt_is_refused(project, flow):
    flow(GATE, SHIP | {"approval": "manual"})
    assert "'approval' must be 'step' or 'none'" in project.refusal(lambda: pipeline(project))
    assert not shipped(project)


def test_invoke_prints_the_answer_and_exits_by_it(project, server, flow):
    assert json.loads(project.cli("invoke", "evals.suite.run").stdout)["pass"] is True
    server.answer = "no"
    assert "assert.pass" in project.cli("invoke", "evals.suite.run", "--input", '{"suite": "s"}', code=1).stdout
    for wrong in ('{"suite": "t"}', '{"suit": "s"}', "{"):
        project.cli("invoke", "evals.suite.run", "--input", wrong, code=2)
