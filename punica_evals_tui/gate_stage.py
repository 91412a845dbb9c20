"""`evals.suite.run`: run suites and answer {pass, reason}, for a pipeline's gate."""

from contextvars import ContextVar

from punica_evals_tui.datatypes.errors import ExitCode, Unfinished, bad, suggest
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.datatypes.runs import checked_options
from punica_evals_tui.gateway.handle import Handle
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.runs import Control, Runs

_KEYS = ("suite", "baselineRef", "stopEarly")
_running: ContextVar[bool] = ContextVar("running", default=False)


async def run(payload: Json, gateway: Handle) -> Json:
    asked = {} if payload is None else payload
    if not isinstance(asked, dict) or not isinstance(asked.get("suite", ""), str):
        raise bad("evals.suite.run takes a suite's id", 'Send {"suite": "ID"}, or {} for all.')
    if unknown := sorted(asked.keys() - set(_KEYS)):
        raise bad(f"evals.suite.run takes no '{unknown[0]}'", suggest(unknown[0], _KEYS))
    if _running.get():
        raise bad("a suite can't call evals.suite.run, which would never end")
    options = checked_options(
        approve=gateway.approved, baseline_ref=asked.get("baselineRef"), stop_early=asked.get("stopEarly", False)
    )
    suites = [str(asked["suite"])] if "suite" in asked else []
    token = _running.set(True)
    try:
        result = await Runs(Workbench(gateway.root)).run(suites, options, Control(), gateway.trace_id)
    finally:
        _running.reset(token)
    if result.exit_code not in (ExitCode.PASSED, ExitCode.FAILED):
        raise Unfinished(result.reason)
    return {"pass": result.passed, "reason": result.reason, "runId": result.suites[0].run_id}


run.timeout_seconds = None  # type: ignore[attr-defined]
