"""How an answer ended, from the many ways in which servers spell it."""

from enum import Enum

from punica_evals_tui.datatypes.json_values import Json, object_or_empty, text_or_none

_WHOLE = frozenset(
    {"", "none", "null", "stop", "stopped", "stop_sequence", "stop_word", "end", "end_turn", "endoftext", "eos"}
    | {"eos_token", "eot", "complete", "completed", "done", "finish", "finished", "normal", "success"}
    | {"tool_calls", "tool-calls", "tool_call", "tool_use", "function_call"}
)
_OUT_OF_TOKENS = frozenset(
    {"length", "max_length", "model_length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"}
)
_SERVER_FAULT = frozenset({"error", "network_error", "insufficient_system_resource"})


class Ending(Enum):
    """What a finish reason means for the answer."""

    WHOLE = "whole"
    OUT_OF_TOKENS = "out of tokens"
    # Another try may work.
    SERVER_FAULT = "server fault"
    # Filtered, refused, or ended for a reason that we don't know.
    BROKEN_OFF = "broken off"


def ending_of(finish_reason: str | None) -> Ending:
    folded = (finish_reason or "").lower()
    if folded in _WHOLE:
        return Ending.WHOLE
    if folded in _OUT_OF_TOKENS:
        return Ending.OUT_OF_TOKENS
    return Ending.SERVER_FAULT if folded in _SERVER_FAULT else Ending.BROKEN_OFF


def ran_out_of_tokens(value: Json) -> bool:
    """Whether a vendor's reply, choice or message, as an app passes it on, says so."""
    fields = object_or_empty(value)
    reasons = [fields.get(key) for key in ("finish_reason", "finishReason", "stop_reason", "done_reason")]
    is_incomplete = fields.get("status") == "incomplete" and ("role" in fields or "incomplete_details" in fields)
    return is_incomplete or any(ending_of(text_or_none(reason)) is Ending.OUT_OF_TOKENS for reason in reasons)
