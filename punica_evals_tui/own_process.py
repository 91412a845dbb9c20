"""Setting up a process that is ours alone. The Python API leaves its host's as it is."""

import gc
import os

from punica_evals_tui.gateway.transports import child

# Names the file that --verbose writes to, for the process that makes the panel's runs.
_LOG_VARIABLE = "PUNICA_DEBUG_LOG"


def set_up_process() -> None:
    child.is_on = True
    # A collection stalls every call in flight, whose latency we report. A short command never reaches this threshold.
    gc.set_threshold(200_000, 10, 100)
    if path := os.environ.pop(_LOG_VARIABLE, None):
        start_log(path)


def collect_in_small_steps() -> None:
    """For the panel, once it shows: many short collections, so that none holds up a key."""
    gc.set_threshold(5_000, 4, 100)


def start_log(path: str | None = None) -> None:
    from punica_evals_tui.gateway import debug_log

    debug_log.start_log(path)


def pass_log_on(path: str) -> None:
    """The process that makes the panel's runs will log to that file."""
    os.environ[_LOG_VARIABLE] = path
