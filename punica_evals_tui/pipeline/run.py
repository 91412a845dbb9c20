"""Run a flow's stages in order, through the gateway."""

from collections.abc import Callable, Sequence

from punica_evals_tui.datatypes.errors import BadInput, Unfinished, collecting
from punica_evals_tui.datatypes.json_values import Json, object_or_empty
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.datatypes.pipelines import PipelineResult, StageResult, StageStatus
from punica_evals_tui.gateway.gateway import Gateway
from punica_evals_tui.pipeline.checks import capability_problems, fill, reference_problems
from punica_evals_tui.workspace import mlops
from punica_evals_tui.workspace.mlops import Flow, Stage
from punica_evals_tui.workspace.workspace import Workspace
from punica_evals_tui.workspace.yamlfile import read_yaml


async def plan_pipeline(workspace: Workspace, gateway: Gateway, chosen: Sequence[str]) -> Flow:
    """Names every stage that can't run, before any does."""
    problems = list(workspace.problems)
    with collecting(problems):
        document = read_yaml(workspace.file(mlops.PATH))
        flow = document.as_model(Flow)
        problems += capability_problems(flow, document, gateway.catalog.ids, chosen)
        problems += reference_problems(flow, document, chosen)
    if problems:
        raise BadInput(*problems)
    for stage in flow.stages:
        if stage.capability and (not chosen or stage.id in chosen):
            with collecting(problems):
                await gateway.prepare(gateway.catalog.get(stage.capability))
    if problems:
        raise BadInput(*problems)
    return flow


async def run_pipeline(
    flow: Flow, gateway: Gateway, chosen: Sequence[str], report: Callable[[StageResult], None]
) -> PipelineResult:
    results: list[StageResult] = []
    answers: dict[str, Json] = {}
    stopped_by = None
    for stage in flow.stages:
        if chosen and stage.id not in chosen:
            result = StageResult(id=stage.id, status="skipped", reason="left out by --stage")
        elif stopped_by:
            result = StageResult(id=stage.id, status="notRun", reason=f"stopped by {stopped_by}")
        else:
            result = await _run_stage(stage, gateway, answers)
            if result.status != "passed" and (stage.on_failure == "stop" or result.status != "failed"):
                stopped_by = stage.id
        results.append(result)
        report(result)
    failures = [f"{r.id}: {r.reason}" for r in results if r.status in ("failed", "error", "interrupted")]
    left_out = [result.id for result in results if result.status == "skipped"]
    passed = f"the chosen stages passed; not run: {', '.join(left_out)}" if left_out else "every stage passed"
    fields = {"reason": "; ".join(failures) or passed, "trace_id": gateway.audit.trace_id, "stages": results}
    return PipelineResult.model_validate({"pass": not failures, **fields})


async def _run_stage(stage: Stage, gateway: Gateway, answers: dict[str, Json]) -> StageResult:
    def ended(status: StageStatus, reason: Json, output: Json = None) -> StageResult:
        return StageResult(id=stage.id, status=status, reason=as_text(reason or ""), output=output)

    try:
        payload = fill(stage.input, answers)
    except LookupError as missing:
        return ended("failed", f"${{{missing.args[0]}}} has no value")
    try:
        assert stage.capability is not None
        ask = stage.approval == "step"
        reply = await gateway.invoke_once(stage.capability, payload, stage=f"stage {stage.id}", ask=ask)
    except Unfinished as error:
        stop = gateway.stopper.reason
        return ended("interrupted" if stop and stop.by_person else "error", str(error))
    except BadInput as error:
        return ended("failed", str(error))
    if reply.error is not None:
        return ended("failed", reply.error)
    answers[stage.id] = answer = reply.value
    said = object_or_empty(answer)
    # A stage that doesn't say what it is, and answers like a gate, is one.
    is_gate = stage.kind == "gate" or (stage.kind is None and "pass" in said)
    if not is_gate or said.get("pass") is True:
        return ended("passed", said.get("reason"), answer)
    reason = "the gate gave no `pass` that is true or false"
    if said.get("pass") is False:
        reason = as_text(said.get("reason") or "the gate said pass: false")
    if stage.kind is None:
        reason += " (if this stage is no gate, give it `kind: step`)"
    return ended("failed", reason, answer)
