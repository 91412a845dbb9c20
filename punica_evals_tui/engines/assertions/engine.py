"""`evals.assert.score`."""

from punica_evals_tui.datatypes.errors import CallFailed
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.engines.answer_text import answer_of, cut_short, said_nothing
from punica_evals_tui.engines.assertions.checks import CHECKS, in_use
from punica_evals_tui.gateway.threads import in_thread

# An answer that misses one of these is listed as too short.
_LENGTH_CHECKS = ("minWords", "minItems")


async def score(payload: Json) -> Json:
    expect = payload.get("expect")
    if not isinstance(expect, dict) or (expect and not expect.keys() & CHECKS.keys()):
        if not payload.get("checkAll"):
            return None
        expect = {}
    wanted = in_use(expect)
    if any(CHECKS[key].slow for key in wanted):
        return await in_thread(lambda: _verdict(wanted, payload))
    return _verdict(wanted, payload)


def _verdict(wanted: dict[str, Json], payload: Json) -> Json:
    text, call = answer_of(payload)
    faults = ["the answer is empty"] if said_nothing(text, call) else []
    if cut := cut_short(call):
        faults.append(cut)
    misses = {}
    for key, value in wanted.items():
        # Slow checks were vetted before the run; a fault in one still ends as an error, not a score.
        if not CHECKS[key].slow and (fault := CHECKS[key].fault(value)):
            raise CallFailed(f"'{key}' {fault}")
        misses[key] = CHECKS[key].miss(value, text, call)
    faults += [f"{key}: {miss}" for key, miss in misses.items() if miss]
    scores = {"assert.pass": float(not faults)} | {f"assert.{key}": float(not miss) for key, miss in misses.items()}
    verdict = {"scores": scores, "pass": not faults, "reason": "; ".join(faults)}
    if short := [miss for key in _LENGTH_CHECKS if (miss := misses.get(key))]:
        verdict["detail"] = {"underAllocated": "; ".join(short)}
    return verdict
