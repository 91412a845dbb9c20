"""Standard output and standard error, safe for any encoding and any reader."""

import errno
import io
import json
import os
import re
import sys
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, TextIO

from punica_evals_tui.datatypes.errors import ExitCode

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer
    from rich.console import Console
    from rich.text import Text

# What CI runners obey in a log: GitHub's `::error::` at a line's start, and `##[error]`, `##vso[` or `##teamcity[`.
_LINE_COMMAND = re.compile(r"^([^\S\n]*):(?=:[\w-]+(?: [^\n]*)?::)", re.MULTILINE)
_INLINE_COMMAND = re.compile(r"##(?=\w*\[)")


def without_ci_commands(text: str) -> str:
    """One character of each is written as an escape, which JSON reads back as it was."""
    return _INLINE_COMMAND.sub(r"#\\u0023", _LINE_COMMAND.sub(r"\1\\u003a", text))


class _Descriptor(io.FileIO):
    """A failed write is reported and dropped, so that the run still ends in order and writes its reports."""

    def __init__(self, descriptor: int, on_failure: Callable[[OSError], None]) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._on_failure = on_failure

    def write(self, data: "ReadableBuffer", /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            self._on_failure(error)
            return memoryview(data).nbytes


class _Stream(io.TextIOWrapper):
    def write(self, text: str, /) -> int:
        super().write(without_ci_commands(text))
        return len(text)


class Output:
    """What a command prints: its result on stdout, and warnings on stderr."""

    def __init__(self) -> None:
        self.stream: TextIO = sys.stdout
        self._failure: OSError | None = None

    def guard_streams(self) -> None:
        """From here on it holds for all that this process prints: no write raises, and none commands a CI runner."""
        sys.stdout = self.stream = self._guarded(sys.stdout)
        sys.stderr = self._guarded(sys.stderr, by_line=True)

    def _guarded(self, stream: TextIO | None, *, by_line: bool = False, copy: bool = False) -> TextIO:
        """`stream` is None where the shell closed it, as `>&-` does."""
        descriptor = os.open(os.devnull, os.O_WRONLY) if stream is None else stream.fileno()
        raw = _Descriptor(os.dup(descriptor) if copy else descriptor, self._note_failure)
        encoding = stream.encoding if stream else "utf-8"
        return _Stream(io.BufferedWriter(raw), encoding, "backslashreplace", line_buffering=by_line or raw.isatty())

    def _note_failure(self, error: OSError) -> None:
        # `| head` closes the pipe early. The exit code must still be the verdict.
        if error.errno not in (errno.EPIPE, errno.ECONNRESET):
            self._failure = self._failure or error

    def finish(self, code: int) -> int:
        """The exit code, which is no longer the verdict where the output was lost."""
        self.flush()
        if self._failure is None or code not in (ExitCode.PASSED, ExitCode.FAILED):
            return code
        if self._failure.errno == errno.EIO:  # the terminal was closed
            return ExitCode.INTERRUPTED
        self.warn(f"error: could not finish: the output can't be written ({self._failure.strerror})")
        return ExitCode.UNFINISHED

    def reserve(self) -> None:
        """From here on only we write to stdout; what a target prints goes to stderr."""
        sys.stdout.flush()
        self.stream = self._guarded(sys.stdout, copy=True)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        sys.stdout = sys.stderr

    @cached_property
    def console(self) -> "Console":
        from rich.console import Console

        return Console(file=self.stream, soft_wrap=True, color_system=None if os.environ.get("NO_COLOR") else "auto")

    @property
    def width(self) -> int | None:
        """Of the terminal. None for a pipe."""
        return self.console.width if self.stream.isatty() else None

    def print(self, text: "Text | str") -> None:
        from punica_evals_tui.display.text import safe

        if isinstance(text, str):
            self.write(safe(text) + "\n")
        elif not self.stream.isatty():
            self.write(text.plain + "\n")
        else:
            self.console.print(text)

    def json(self, value: object, *, indent: int | None = 2) -> None:
        self.write(json.dumps(value, allow_nan=False, indent=indent) + "\n")

    def write(self, text: str) -> None:
        self.stream.write(text)

    def warn(self, text: str) -> None:
        from punica_evals_tui.display.text import safe

        self.flush()
        print(safe(text), file=sys.stderr)

    def flush(self) -> None:
        self.stream.flush()
