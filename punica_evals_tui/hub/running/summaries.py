"""An engine's `summary`: figures and tables over a whole suite, made from the samples' keys."""

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.engine_answers import MalformedAnswer
from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.datatypes.traces import SampleKey
from punica_evals_tui.gateway.gateway import Gateway
from punica_evals_tui.hub.analysis.aggregate import Summaries
from punica_evals_tui.hub.analysis.totals import RunningTotals
from punica_evals_tui.hub.running.plan import Plan
from punica_evals_tui.hub.running.scoring import Engine


async def summarise(plan: Plan, variant: str | None, totals: RunningTotals, gateway: Gateway) -> Summaries:
    """Raises Unfinished where a summary can't be asked for now."""
    found = Summaries()
    for engine in plan.engines:
        if engine.summary and (keys := totals.keys.get(engine.name)):
            counts: Json = [{"key": jsontext.loads(key), "n": samples} for key, samples in sorted(keys.items())]
            scope = gateway.scope(SampleKey(plan.suite.id, variant, "", 0), engine.name)
            payload: JsonObject = {"suite": plan.suite.id, "counts": counts, **engine.options}
            try:
                reply = await scope.call(engine.summary, payload, is_step=False)
                fault = reply.error or _take(engine, reply.value, totals, found)
            except (BadInput, MalformedAnswer) as error:
                fault = str(error)
            totals.engine_meter.add(scope.model_calls)
            if fault:
                found.errors.append(f"{engine.name}'s summary: {fault}")
    return found


def _take(engine: Engine, answer: Json, totals: RunningTotals, found: Summaries) -> str | None:
    """Adds the answer to `found`, or says what is wrong with it."""
    scores, tables = engine.read_summary(answer)
    if clash := next((name for name in scores if name in totals.owners), None):
        return f"{clash} is also a score of single answers"
    found.scores |= {name: (engine.name, score) for name, score in scores.items()}
    found.tables += tables
    return None
