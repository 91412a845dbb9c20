"""The `tools` engine: whether a model or an agent made the expected tool calls."""

from punica_evals_tui.datatypes.errors import CallFailed
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.engines import answers
from punica_evals_tui.engines.answer_text import answer_of, cut_short, said_nothing
from punica_evals_tui.engines.tools.comparison import Comparison, invalid_calls
from punica_evals_tui.engines.tools.expectations import check, excluded_names, faults
from punica_evals_tui.gateway.threads import in_thread

__all__ = ["check", "score"]

# Comparing more calls than this, each with each expectation, would hold up the run's other calls.
_MANY_CALLS = 50


async def score(payload: Json) -> Json:
    wanted = answers.expected(payload, "toolCalls")
    if wanted is None and answers.expected(payload, "excludesTools") is None:
        return None
    call = answer_of(payload)[1]
    # Without this, "calls no tool" would pass for an agent whose calls we never see.
    if "toolCalls" not in call and (payload.get("target") or {}).get("kind") != "instructionClass":
        raise CallFailed("the target's tool calls are unknown; set its `messages` to the conversation in its reply")
    # A schema's pattern may take long.
    with_schemas = isinstance(wanted, list) and any(isinstance(each, dict) and "schema" in each for each in wanted)
    made = call.get("toolCalls") or []
    if with_schemas or (made and call.get("tools")) or len(made) > _MANY_CALLS:
        return await in_thread(lambda: _verdict(payload, call))
    return _verdict(payload, call)


def _verdict(payload: Json, call: dict[str, Json]) -> Json:
    expect, made = payload["expect"], call.get("toolCalls") or []
    answers.fail_on_first(faults(expect))
    wanted = expect.get("toolCalls")
    mode = "includes" if wanted is None else expect.get("toolMatch") or payload.get("toolMatch") or "anyOrder"
    comparison = Comparison(wanted or [], made, mode, excluded_names(expect))
    failures = list(filter(None, [cut_short(call) or _silence(payload), *comparison.faults()]))
    invalid = invalid_calls(made, call.get("tools") or [])
    scores = {"tools.pass": float(not failures)}
    if wanted is not None:
        scores |= {"tools.precision": comparison.precision, "tools.recall": comparison.recall}
    scores |= {"tools.valid": float(not invalid), "tools.calls": float(len(made))}
    verdict = {"scores": scores, "pass": not failures, "reason": answers.reason([*failures, *invalid])}
    return verdict | {"detail": {"calls": comparison.rows()}} if failures else verdict


def _silence(payload: Json) -> str | None:
    """Otherwise a model that answers nothing at all would meet "calls no tool"."""
    text, call = answer_of(payload)
    return "the answer is empty" if "finishReason" in call and said_nothing(text, call) else None
