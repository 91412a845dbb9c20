"""Names for kinds of failure, so that the cases which failed alike can be counted together."""

import re

from punica_evals_tui.datatypes.errors import clip
from punica_evals_tui.store.case_index import Failure

REJECTED = "rejected by a person"
_LOW_SCORE = "a score outside its threshold"
_KNOWN_ERRORS = (
    (re.compile(r"\b(HTTP \d{3})\b"), r"\1"),
    (re.compile(r"^(?:\S+ )?(?:raised )?([\w.]*[a-z](?:Error|Exception))\b"), r"\1"),
    (re.compile(r"timed out|time-out|timeout|no answer within", re.IGNORECASE), "timed out"),
)
# What differs from one call to the next in the same kind of message.
_PARTICULARS = re.compile(r"""(?<!\w)'[^']*'|"[^"]*"|[\w.-]*\d[\w.-]*""")


def kind_of_error(message: str) -> str:
    """Such as "HTTP 500", "timed out" or "KeyError"; else the start of the message, without its particulars."""
    for pattern, name in _KNOWN_ERRORS:
        if match := pattern.search(message[:200]):
            return match.expand(name)
    return clip(_PARTICULARS.sub("…", message[:200].partition(": ")[0]), 60)


def causes_of(failure: Failure) -> list[str]:
    """An engine that names no cause has its own name stand for it."""
    if failure.call_error is not None:
        return [f"failed call: {kind_of_error(failure.call_error)}"]
    causes = []
    for said in failure.engines:
        if said.erred:
            causes.append(f"{said.engine} could not check it")
        elif said.passed is False or (said.passed is None and said.cause):
            causes.append(said.cause or said.engine)
    return causes or [_LOW_SCORE]
