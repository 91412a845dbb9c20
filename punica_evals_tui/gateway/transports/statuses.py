"""What a server's refusal means: try again, give up on this call, or stop the run."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import clip
from punica_evals_tui.datatypes.json_values import Json, JsonObject, object_or_empty
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.gateway.endpoint import CallError

# These patterns stay text, so that a run without a refusal compiles none of them.
# Anthropic says these with 400. A server may quote our request, so the short forms count only before any quote.
_NO_CREDIT = (
    r"""^[^'"`{\[]*(?:credit balance|usage limits)|Your credit balance is too low|reached your specified [\w ]*usage"""
)
# Gemini refuses a key with 400.
_BAD_KEY = r"""^[^'"`{\[]*(?:valid API key|API key expired)|API key not valid|API_KEY_INVALID"""
# Gemini gives both in the error's details.
_DAILY_QUOTA = r"""quotaId\W{1,8}[\w-]*PerDay"""
_RETRY_DELAY = r"""retryDelay\W{1,8}(\d{1,9}(?:\.\d+)?)s"""
# OpenRouter refuses one prompt with 403.
_ONE_PROMPT = r"(?i)moderat|flagged|guardrail|content.?(?:filter|policy)|request blocked|prompt.?injection"
_ABOUT_ONE_PROMPT = {"reasons", "flagged_input", "patterns", "provider_name"}
# And a spent budget with 403 too.
_NO_BUDGET = (
    r"(?i)(?:key|budget|credit|spend\w*|monthly|daily) limit (?:exceeded|reached)|budget.{,80}(?:exceeded|exhausted)"
)
# The Responses API reports these inside a 200.
_FINAL_CODE = r"invalid_|policy|image_"
PROXY_LOGIN = (
    "the proxy wants a user name and a password (HTTP 407); "
    "put them in HTTPS_PROXY or HTTP_PROXY, as in http://user:password@host:port"
)


class Refused(CallError):
    """A server answered with an error. A provider reads its status and body, to see whether a setting was at fault."""

    status = 0
    body: Json = None


def unreachable(host: str, detail: str) -> CallError:
    message = f"{host} is unreachable ({detail})"
    return CallError(message, retry=True, fatal=True, unavailable=True, lost=True, untouched=True)


def error_in(body: Json) -> JsonObject | None:
    """The error object of a reply. Gemini wraps it in an array; Ollama's may be plain text."""
    if isinstance(body, list) and len(body) == 1:
        body = body[0]
    if not isinstance(body, dict) or not (error := body.get("error")):
        return None
    return error if isinstance(error, dict) else {"message": error}


def retry_after(headers: Mapping[str, str]) -> float | None:
    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * scale):
                return max(seconds, 0.0)
    with suppress(KeyError, ValueError, OverflowError):
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0.0)
    return None


def failure(status: int, headers: Mapping[str, str], body: Json, host: str, *, from_model: bool = False) -> Refused:
    """Only a model server's text is read for a spent quota or a refused key: a user's own service may say anything."""
    refusal = _refusal(status, headers, body, host, from_model)
    refusal.status, refusal.body = status, body
    return refusal


def _refusal(status: int, headers: Mapping[str, str], body: Json, host: str, from_model: bool) -> Refused:
    error = error_in(body) or {}
    text = as_text(body)[:20_000]
    said = as_text(error.get("message") or re.sub(r"<[^<>]*>", " ", text))[:20_000]
    metadata = object_or_empty(error.get("metadata"))
    code = error.get("code") or error.get("type")
    label = f"HTTP {status}" + (f" {code}" if isinstance(code, str) else "")
    message = f"{label} from {host}" + (f": {said}" if said.strip() else "")
    if cause := metadata.get("raw"):  # OpenRouter's own message says only that the provider failed
        message += f": {clip(as_text(cause), 400)}"
    in_body = 200 <= status < 300
    if in_body and type(code) is int:
        if not from_model and 400 <= code < 500 and code not in (408, 409, 429):
            return Refused(message)
        status = code  # OpenRouter, once generation has begun

    if from_model and status == 402 and "in_flight_budget_exhausted" in text:
        status = 429  # OpenRouter has set credit aside for the calls in flight, and frees it as they end
    if from_model and status == 429 and "Request too large" in said:
        return Refused(message)  # no wait would let this one through
    if status == 402 or (from_model and _is_quota(status, error, said, text)):
        return Refused(f"the quota is spent ({message})", fatal=True)
    if status == 401 or (from_model and status == 400 and re.search(_BAD_KEY, said)):
        return Refused(f"the key was refused ({message})", fatal=True)
    if status == 407:
        return Refused(PROXY_LOGIN, fatal=True)
    if status == 403 and not (re.search(_ONE_PROMPT, text) or metadata.keys() & _ABOUT_ONE_PROMPT):
        return Refused(f"access was refused ({message})", suspect=True)
    if 300 <= status < 400:
        return Refused(f"{label} from {host}: redirects are not followed; give the final address", suspect=True)
    if status in (404, 405):
        to_check = "the address and the model's name" if from_model else "the address and the method"
        return Refused(f"{message} (check {to_check})", suspect=True)

    transient = status in (408, 409, 429) or status >= 500 or (in_body and not 400 <= status < 500)
    if from_model and in_body and isinstance(code, str) and re.search(_FINAL_CODE, code):
        transient = False
    if (advice := headers.get("x-should-retry")) in ("true", "false"):
        transient = advice == "true"
    if not transient:
        return Refused(message)
    wait = retry_after(headers)
    if delay := re.search(_RETRY_DELAY, text):
        wait = max(wait or 0.0, float(delay[1]))
    if wait is not None and wait > limits.RETRY_AFTER_SECONDS:
        return Refused(f"the server asks for a wait of {wait:,.0f} s ({message})", fatal=True)
    throttled = status == 429 or code == "rate_limit_exceeded"
    # A 503 that says when to come back was turned away at the door.
    untouched = status == 503 and wait is not None
    unavailable = status in (502, 503, 529)
    return Refused(message, retry=True, wait=wait, throttled=throttled, unavailable=unavailable, untouched=untouched)


def _is_quota(status: int, error: JsonObject, said: str, text: str) -> bool:
    details = error.get("details")
    codes = (error.get("code"), error.get("type"), details.get("error_code") if isinstance(details, dict) else None)
    if any(str(code).endswith(("insufficient_quota", "spend_limit_reached", "billing_error")) for code in codes):
        return True
    if status == 429:
        # A proxy in front of the vendor may pass its error on as text.
        return bool(re.search(_DAILY_QUOTA, text)) or "insufficient_quota" in text or "spend_limit_reached" in text
    if status == 403:
        return bool(re.search(_NO_BUDGET, said))
    return status == 400 and bool(re.search(_NO_CREDIT, said))
