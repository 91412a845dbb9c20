"""The `manifest` engine: scores a generated flow with a validator capability."""

from punica_evals_tui.datatypes.errors import CallFailed, suggest
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.engines import declaring
from punica_evals_tui.engines.answer_text import answer_of, cut_short
from punica_evals_tui.engines.flow import CHECKS
from punica_evals_tui.gateway.handle import Handle
from punica_evals_tui.workspace.workspace import Workspace

_VALIDATOR = "flow.validate"


async def score(payload: Json, gateway: Handle) -> Json:
    validator = payload.get("validator") or _VALIDATOR
    text, call = answer_of(payload)
    answer = await gateway.invoke(
        validator, {"flow": text if isinstance(payload["output"], str) else payload["output"]}
    )
    said = answer if isinstance(answer, dict) else {}
    valid, checks = said.get("pass", said.get("valid")), said.get("checks") or {}
    if not isinstance(checks, dict) or not all(isinstance(flag, bool) for flag in (valid, *checks.values())):
        raise CallFailed(f"{validator} must answer {{pass, reason, checks}}, with true or false for each")
    reason = said.get("reason")
    # The first stages of a flow are a valid flow too.
    if cut := cut_short(call):
        valid, reason = False, cut
    scores = {f"manifest.{name}": float(held) for name, held in {**checks, "valid": valid}.items()}
    return {"scores": scores, "pass": valid, "reason": reason}


# The validator has its own time-out, and may wait for an approval.
score.timeout_seconds = None  # type: ignore[attr-defined]


async def check(payload: Json, gateway: Handle) -> Json:
    problems = declaring.option_problems(payload, "manifest", {"validator": declaring.text_fault})
    validator = payload.get("validator") or _VALIDATOR
    if not problems and validator not in gateway.capabilities:
        message = f"the validator '{validator}' is not in the catalog"
        problems.append(declaring.problem(message, suggest(validator, gateway.capabilities)))
    metrics = [f"manifest.{name}" for name in ("valid", *_checks_of(validator, gateway))]
    return {"problems": problems, "keys": [], "metrics": declaring.unit_metrics(*metrics)}


def _checks_of(validator: Json, gateway: Handle) -> tuple[str, ...]:
    """Those of someone else's validator, which may have taken the name of ours, are known only once it answers."""
    ours = validator == _VALIDATOR and all(own.id != validator for own, _ in Workspace(gateway.root).capabilities)
    return CHECKS if ours else ("*",)
