"""The report files that a command was asked for."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from punica_evals_tui.datatypes.errors import BadInput, Place, Unfinished, bad
from punica_evals_tui.datatypes.results import RunResult

if TYPE_CHECKING:
    from punica_evals_tui.display.evidence import Evidence

KINDS = ("markdown", "junit", "html")


def _pieces(kind: str, result: RunResult, evidence: Sequence["Evidence"]) -> Iterable[str]:
    if kind == "markdown":
        from punica_evals_tui.display.reports.markdown import markdown_report

        return markdown_report(result, evidence)
    if kind == "junit":
        from punica_evals_tui.display.reports.junit import junit_report

        return junit_report(result, evidence)
    from punica_evals_tui.display.reports.html import html_report

    return html_report(result, evidence)


class _File:
    """A file that holds only the report. Each write replaces the one before."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def begin(self, placeholder: Iterable[str]) -> None:
        self.write(placeholder)

    def write(self, pieces: Iterable[str]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("w", encoding="utf-8") as file:
            file.writelines(pieces)


class _StepSummary(_File):
    """GitHub's summary of a step, to which other commands write too. Only our own earlier write is replaced."""

    _written = b""

    def write(self, pieces: Iterable[str]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+b") as file:
            file.seek(0)
            content = file.read()
            start = content.rfind(self._written)
            before, after = (content, b"") if start < 0 else (content[:start], content[start + len(self._written) :])
            # A blank line keeps our heading out of the paragraph or table before it.
            self._written = (b"\n\n" if before else b"") + "".join(pieces).encode() + b"\n"
            file.truncate(len(before))
            file.write(self._written + after)


class _Stream(_File):
    """A pipe or a device, such as /dev/stdout. Nothing can be taken back from it, so it gets no placeholder."""

    _stream: BinaryIO

    def begin(self, placeholder: Iterable[str]) -> None:
        # Opened now, as a run points the process's standard output elsewhere.
        self._stream = self.path.open("ab")

    def write(self, pieces: Iterable[str]) -> None:
        with self._stream:
            self._stream.writelines(piece.encode() for piece in pieces)


def _destination(name: str) -> _File:
    path, summary = Path(name).absolute(), os.environ.get("GITHUB_STEP_SUMMARY")
    if summary and os.path.realpath(summary) == os.path.realpath(path):
        return _StepSummary(path)
    is_stream = str(path).startswith(("/dev/std", "/dev/fd/")) or (os.path.exists(path) and not os.path.isfile(path))  # noqa: PTH110, PTH113
    return _Stream(path) if is_stream else _File(path)


@dataclass
class Reports:
    """The reports of one command. Its work goes inside `around_work`, and `write` follows once."""

    as_json: bool = False
    files: dict[str, _File] = field(default_factory=dict)

    @classmethod
    def asked_in(cls, flags: dict[str, Any]) -> "Reports":
        """Takes its own flags out of `flags`."""
        files = {kind: _destination(name) for kind in KINDS if (name := flags.pop(kind, None))}
        paths = [os.path.realpath(file.path) for file in files.values() if type(file) is _File]
        if len(set(paths)) < len(paths):
            raise bad("two reports would go to the same file", "Give each its own.")
        return cls(flags.pop("as_json", False), files)

    def write(self, result: RunResult, evidence: Sequence["Evidence"] = ()) -> None:
        """The paths were good at the start, so a failure here is Unfinished and not bad input."""
        try:
            for kind, file in self.files.items():
                with _writing(file):
                    file.write(_pieces(kind, result, evidence))
        except BadInput as error:
            raise Unfinished(str(error)) from None

    @contextmanager
    def around_work(self) -> Iterator[None]:
        """Writes each report as failed. That proves the paths before any call, and a kill leaves no old pass there."""
        for kind, file in self.files.items():
            with _writing(file):
                file.begin(_pieces(kind, RunResult.not_started("the run did not finish"), ()))
        try:
            yield
        except (BadInput, Unfinished) as error:
            self.write(RunResult.not_started(str(error)))
            raise


@contextmanager
def _writing(file: _File) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"the report can't be written ({error.strerror})"
        raise bad(message, "Choose another path.", Place(str(file.path))) from None
