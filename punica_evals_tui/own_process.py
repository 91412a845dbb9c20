"""Setting up a process that is ours alone. The Python API leaves its host's as it is."""

import gc
import os

from punica_evals_tui.gateway.transports import child

# Names the file that --verbose writes to, for the process that makes the panel's runs.
_LOG_VARIABLE = "PUNICA_DEBUG_LOG"


def set_up_process() -> None:
    child.is_on = True
    # A collection stalls the panel and every call in flight, whose latency we report. By default they come so often
    # that they take a seventh of a busy run's time.
    gc.set_threshold(200_000, 10, 100)
    if path := os.environ.pop(_LOG_VARIABLE, None):
        start_log(path)


def start_log(path: str | None = None) -> None:
    from punica_evals_tui.gateway import debug_log

    debug_log.start_log(path)


def pass_log_on(path: str) -> None:
    """The process that makes the panel's runs will log to that file."""
    os.environ[_LOG_VARIABLE] = path
