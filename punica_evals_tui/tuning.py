"""Interpreter settings for a process that is ours alone. The Python API leaves its host's as they are."""

import gc
import sys


def tune_process() -> None:
    # A run makes many objects and few cycles, and a collection stalls every call in flight.
    gc.set_threshold(20_000, 20, 100)
    # Each read or write hands a busy Python capability the interpreter for this long.
    sys.setswitchinterval(0.0005)
    # httpx imports its own command line, and all that it needs, unless that import fails.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
