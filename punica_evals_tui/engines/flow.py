"""`flow.validate`: would `pipeline` accept this flow?"""

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import BadInput, Problem, bad
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.datatypes.jsontext import as_text, exceeds_bytes
from punica_evals_tui.engines.answer_text import split_code
from punica_evals_tui.gateway.handle import Handle
from punica_evals_tui.pipeline.checks import capability_problems, reference_problems
from punica_evals_tui.workspace.mlops import Flow
from punica_evals_tui.workspace.yamlfile import parse_yaml

CHECKS = ("parses", "schema", "capabilities", "references")


def _flow_text(flow: Json) -> str:
    text = as_text(flow)
    if exceeds_bytes(text, limits.YAML_BYTES):
        raise bad(f"the flow is larger than the limit of {limits.YAML_BYTES // limits.MB} MB")
    blocks, prose = split_code(text)
    if any(line.startswith("stages:") for line in prose):
        return text  # any fence is inside one of its values
    return next((block for block in blocks if "stages" in block), blocks[0] if blocks else text)


def validate(payload: Json, gateway: Handle) -> Json:
    """Takes {"flow": text or object}, or the flow itself."""
    checks = dict.fromkeys(CHECKS, False)
    problems: list[Problem] = []
    try:
        flow = payload["flow"] if isinstance(payload, dict) and "flow" in payload else payload
        document = parse_yaml(_flow_text(flow), "flow")
        if not isinstance(document.data, dict | list):
            raise bad("the answer is plain text, not a YAML or JSON flow")
        checks["parses"] = True
        parsed = document.as_model(Flow)
        unknown = capability_problems(parsed, document, gateway.capabilities)
        dangling = reference_problems(parsed, document)
        checks |= {"schema": True, "capabilities": not unknown, "references": not dangling}
        problems = unknown + dangling
    except BadInput as error:
        problems = error.problems
    reasons = [(f"line {p.place.line}: " if p.place else "") + p.message for p in problems[:10]]
    return {"pass": not problems, "reason": "; ".join(reasons) or "the flow is valid", "checks": {**checks}}
