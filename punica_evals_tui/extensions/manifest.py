"""The `manifest` engine: scores a generated flow with a validator capability."""

from punica_evals_tui.contracts.errors import CallFailed, suggest
from punica_evals_tui.contracts.jsontext import Json
from punica_evals_tui.gateway.handle import Handle

_VALIDATOR = "flow.validate"


async def score(payload: Json, gateway: Handle) -> Json:
    validator = payload.get("validator", _VALIDATOR)
    answer = await gateway.invoke(validator, {"flow": payload["output"]})
    said = answer if isinstance(answer, dict) else {}
    valid, checks = said.get("pass", said.get("valid")), said.get("checks") or {}
    if not isinstance(checks, dict) or not all(isinstance(flag, bool) for flag in (valid, *checks.values())):
        raise CallFailed(f"{validator} must answer {{pass, reason, checks}}, with true or false for each")
    scores = {f"manifest.{name}": float(held) for name, held in {**checks, "valid": valid}.items()}
    return {"scores": scores, "pass": valid, "reason": said.get("reason")}


# The validator has its own time-out, and may wait for an approval.
score.timeout_seconds = None  # type: ignore[attr-defined]


async def check(payload: Json, gateway: Handle) -> Json:
    validator = str(payload.get("validator", _VALIDATOR))
    if validator in gateway.capabilities:
        return None
    message = f"the validator '{validator}' is not in the catalog"
    return {"problems": [{"message": message, "remedy": suggest(validator, gateway.capabilities)}]}
