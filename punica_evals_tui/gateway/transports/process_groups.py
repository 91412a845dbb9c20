"""Ends the process groups that a run started, also when the run itself is killed."""

import os
import signal
import subprocess
import threading
from contextlib import suppress

# Each line that it reads lists the living groups. Its input closes when we end, however that happens.
_GUARD = 'while read -r line; do groups=$line; done; for group in $groups; do kill -9 "-$group"; done'

_living: set[int] = set()
_guard: subprocess.Popen[bytes] | None = None
_changing = threading.Lock()


def guard(group: int) -> None:
    """The group will be ended with this process, unless `end` comes first."""
    global _guard
    with _changing:
        _living.add(group)
        if _guard is None:
            nowhere = subprocess.DEVNULL
            _guard = subprocess.Popen(
                ["/bin/sh", "-c", _GUARD],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=nowhere,
                stderr=nowhere,
                start_new_session=True,
            )
        _tell(_guard)


def end(group: int) -> None:
    """Kills every process of a guarded group. A second call does nothing, as the id may be another's by then."""
    global _guard
    with _changing:
        if group not in _living or _guard is None:
            return
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)
        _living.remove(group)
        if _living:
            _tell(_guard)
        else:
            with _guard:
                _guard.kill()
            _guard = None


def _tell(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin
    with suppress(BrokenPipeError):
        process.stdin.write(" ".join(map(str, _living)).encode() + b"\n")
