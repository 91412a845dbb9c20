"""Users' regular expressions, bounded in size and time."""

import re
import threading
import time
from functools import lru_cache

import regex

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import CallFailed, clip

_PART = re.compile(r"\\.|\[(?:\\.|[^\]\\])*+\]|\{([0-9]{1,12})(?:,[0-9]*)?\}|.", re.DOTALL)
_NAMED_BACKREFERENCE = re.compile(r"\\k<(\w+)>|\\.", re.DOTALL)
_BOUNDARY_OR_LOOK_AROUND = re.compile(r"\\[bBG]|\(\?<?[=!]")
_ANCHORS_BY_END = ({"^", r"\A"}, {"$", r"\Z", r"\z"})
_NEVER = "(?:(?!))"
# A search this short is not counted, so a large answer may be searched many thousand times.
_QUICK_SECONDS = 0.001
_ONE_LONG_SEARCH = threading.Lock()


def _expanded_size(pattern: str) -> int:
    """Its parts once each `{n}` is written out n times. Compiling does that, with no time limit."""
    sizes, last = [0], 0
    for part in _PART.finditer(pattern):
        if part[1]:
            sizes[-1] += last * max(int(part[1]) - 1, 0)
            last *= max(int(part[1]), 1)
        elif part[0] == "(":
            sizes.append(0)
        else:
            last = sizes.pop() if part[0] == ")" and len(sizes) > 1 else 1
            sizes[-1] += last
    return sum(sizes)


@lru_cache(maxsize=1024)
def compiled(pattern: str) -> "regex.Pattern[str]":
    """Raises ValueError."""
    if len(pattern) > limits.REGEX_REPEATS or _expanded_size(pattern) > limits.REGEX_REPEATS:
        raise ValueError(f"with its repeats written out, it passes the limit of {limits.REGEX_REPEATS:,} parts")
    try:
        return regex.compile(_NAMED_BACKREFERENCE.sub(lambda m: f"(?P={m[1]})" if m[1] else m[0], pattern))
    except (regex.error, RecursionError, OverflowError, KeyError) as error:
        raise ValueError(str(error)) from None


@lru_cache(maxsize=1024)
def matches_any_text(pattern: str) -> bool:
    """Whether a valid pattern, such as `yes|` or `^[0-9]*`, matches an empty piece of every text.

    It does if it matches an empty text without the anchors of one end, since every text has the other end.
    """
    if _BOUNDARY_OR_LOOK_AROUND.search(pattern):
        return False
    parts = [part[0] for part in _PART.finditer(pattern)]
    variants = ["".join(_NEVER if part in anchors else part for part in parts) for anchors in _ANCHORS_BY_END]
    try:
        return any(RegexClock().matches(variant, "") for variant in variants)
    except (CallFailed, ValueError):
        return False


class RegexClock:
    """The CPU time that regular expressions may still use on one answer. Use it off the event loop."""

    def __init__(self) -> None:
        self._seconds_left = limits.REGEX_SECONDS

    def matches(self, pattern: str, text: str) -> bool:
        """Raises CallFailed once the time is spent."""
        search = compiled(pattern).search
        try:
            return search(text, timeout=_QUICK_SECONDS, concurrent=False) is not None
        except TimeoutError:
            pass
        # The library's time-out counts the CPU time of all our threads. So long searches take turns,
        # and one that was stopped before this thread had used its time is tried again with more.
        with _ONE_LONG_SEARCH:
            allowed = self._seconds_left
            while self._seconds_left > 0:
                started = time.thread_time()
                try:
                    found = search(text, timeout=allowed, concurrent=True) is not None
                except TimeoutError:
                    if time.thread_time() - started > 0.9 * self._seconds_left:
                        break
                    allowed *= 2
                else:
                    self._seconds_left -= time.thread_time() - started
                    return found
        message = f"the regex /{clip(pattern, 60)}/ took longer than the limit of {limits.REGEX_SECONDS:g} s"
        raise CallFailed(f"{message}; simplify it")
