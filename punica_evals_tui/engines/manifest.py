"""The `manifest` engine: scores a generated flow with a validator capability."""

from punica_evals_tui.datatypes.engine_answers import CheckAnswer, Finding, verdict_answer
from punica_evals_tui.datatypes.errors import CallFailed, suggest
from punica_evals_tui.datatypes.json_values import Json, object_or_empty
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.datatypes.samples import Verdict
from punica_evals_tui.engines.flow import CHECKS
from punica_evals_tui.engines.payloads import Answer, SuiteToCheck, text_fault, unit_metrics
from punica_evals_tui.gateway.handle import Handle
from punica_evals_tui.workspace.workspace import Workspace

_VALIDATOR = "flow.validate"


async def score(payload: Json, gateway: Handle) -> Json:
    answer = Answer(payload)
    validator = answer.options.text("validator") or _VALIDATOR
    flow = answer.text if isinstance(answer.output, str) else answer.output
    said = object_or_empty(await gateway.invoke(validator, {"flow": flow}))
    valid, checks = said.get("pass", said.get("valid")), said.get("checks") or {}
    if not isinstance(checks, dict) or not all(isinstance(flag, bool) for flag in (valid, *checks.values())):
        raise CallFailed(f"{validator} must answer {{pass, reason, checks}}, with true or false for each")
    verdict = Verdict(passed=bool(valid), reason=as_text(said.get("reason") or ""))
    if answer.cut_short:  # the first stages of a flow are a valid flow too
        verdict.passed, verdict.reason, verdict.cause = False, answer.cut_short.reason, answer.cut_short.cause
    elif not valid:
        verdict.cause = next((name for name, held in checks.items() if not held), "invalid flow")
    verdict.scores = {f"manifest.{name}": float(bool(held)) for name, held in checks.items()}
    verdict.scores["manifest.valid"] = float(bool(verdict.passed))
    return verdict_answer(verdict)


# The validator has its own time-out, and may wait for an approval.
vars(score).update(timeout_seconds=None)


async def check(payload: Json, gateway: Handle) -> Json:
    options = SuiteToCheck(payload).options
    problems = options.problems("manifest", {"validator": text_fault})
    validator = options.text("validator") or _VALIDATOR
    if not problems and validator not in gateway.capabilities:
        message = f"the validator '{validator}' is not in the catalog"
        problems.append(Finding(message=message, remedy=suggest(validator, gateway.capabilities)))
    metrics = [f"manifest.{name}" for name in ("valid", *_checks_of(validator, gateway))]
    return CheckAnswer(problems=problems, keys=[], metrics=unit_metrics(*metrics)).answer()


def _checks_of(validator: str, gateway: Handle) -> tuple[str, ...]:
    """Those of someone else's validator, which may have taken the name of ours, are known only once it answers."""
    ours = validator == _VALIDATOR and all(own.id != validator for own, _ in Workspace(gateway.root).capabilities)
    return CHECKS if ours else ("*",)
