"""The panel's end of the process that makes its runs."""

import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from punica_evals_tui.datatypes.events import Event
from punica_evals_tui.operations.orders import Ended, Request, broke_off

_CLOSING_SECONDS = 10


class Worker:
    """Starts that process, sends it requests, and collects its events in `inbox`."""

    def __init__(self, root: Path) -> None:
        from multiprocessing.connection import Pipe  # not needed until the first run

        self.inbox: deque[Event | Ended] = deque()
        self._server, theirs = Pipe()
        start = f"from {__package__}.worker_process import main; main()"
        with theirs:
            # -P, so that no file of the workspace can stand in for a module. A session of its own,
            # so that Ctrl-C in $EDITOR doesn't reach it.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", start, str(theirs.fileno())],
                cwd=root,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
        threading.Thread(target=self._receive, daemon=True).start()

    def _receive(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                self.inbox.extend(self._server.recv())
        ended = broke_off(f"its process ended with status {self._process.wait()}")
        self.inbox.append(replace(ended, needs_new_process=True))

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def send(self, request: Request) -> None:
        with suppress(OSError):  # it has died, and `inbox` says so
            self._server.send(request)

    def wait_for_end(self) -> Ended:
        """For an order that has no events worth following."""
        while not (self.inbox and isinstance(self.inbox[-1], Ended)):
            time.sleep(0.02)
        ended = self.inbox.pop()
        assert isinstance(ended, Ended)
        return ended

    def close(self) -> None:
        """Stop any run, and wait for its record to be closed."""
        self.send("quit")
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_CLOSING_SECONDS)
        self._process.kill()
