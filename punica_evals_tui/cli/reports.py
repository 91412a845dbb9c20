"""The report files that a command was asked for."""

import errno
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from punica_evals_tui.datatypes.errors import BadInput, Place, Unfinished, bad
from punica_evals_tui.datatypes.results import RunResult

if TYPE_CHECKING:
    from punica_evals_tui.display.evidence import Evidence

KINDS = ("markdown", "junit", "html")
# How each of our reports starts. Such a file may always be replaced.
_OUR_REPORT = re.compile(
    rb'## Evals: |<\?xml[^>]*>\n<testsuites name="punica-evals"|<!doctype html>\n.*content="punica-evals">'
)
_SIGNATURE_BYTES = 1000
_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO}


def _pieces(kind: str, result: RunResult, evidence: Sequence["Evidence"]) -> Iterable[str]:
    if kind == "markdown":
        from punica_evals_tui.display.reports.markdown import markdown_report

        return markdown_report(result, evidence)
    if kind == "junit":
        from punica_evals_tui.display.reports.junit import junit_report

        return junit_report(result, evidence)
    from punica_evals_tui.display.reports.html.run import html_report

    return html_report(result, evidence)


class _File:
    """A file that holds only the report. Each write replaces the one before, whole or not at all."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def begin(self, placeholder: Iterable[str]) -> None:
        self.write(placeholder)

    def write(self, pieces: Iterable[str]) -> None:
        target = Path(os.path.realpath(self.path))
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary = target.with_name(f".{target.name[:100]}.{os.getpid()}.tmp")
        try:
            with temporary.open("w", encoding="utf-8") as file:
                if target.exists():
                    shutil.copymode(target, temporary)
                file.writelines(pieces)
            temporary.replace(target)
        finally:
            with suppress(OSError):
                temporary.unlink()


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

    _stream: BinaryIO | None = None

    def begin(self, placeholder: Iterable[str]) -> None:
        # Opened now, as a run points the process's standard output elsewhere.
        self._stream = self.path.open("ab")

    def write(self, pieces: Iterable[str]) -> None:
        with suppress(BrokenPipeError), self._stream or self.path.open("ab") as stream:
            stream.writelines(piece.encode() for piece in pieces)


def _destination(name: str) -> _File:
    path, summary = Path(name).absolute(), os.environ.get("GITHUB_STEP_SUMMARY")
    if summary and os.path.realpath(summary) == os.path.realpath(path):
        return _StepSummary(path)
    is_device = os.path.exists(path) and not os.path.isfile(path)  # noqa: PTH110, PTH113
    return _Stream(path) if is_device or str(path).startswith(("/dev/std", "/dev/fd/")) else _File(path)


def _refuse_an_input(path: Path) -> None:
    from punica_evals_tui.operations import Workbench, inputs

    start = b""
    with suppress(OSError), path.open("rb") as file:
        start = file.read(_SIGNATURE_BYTES)
    if _OUR_REPORT.match(start):
        return
    bench = Workbench()
    if inputs.is_listed(bench, path) or (start and inputs.may_be_read(bench, path)):
        message = "the report would replace a file that the workspace reads"
        raise bad(message, "Nothing was changed. Give the report another path.", Place(str(path)))


@dataclass
class Reports:
    """The reports of one command. Its work goes inside `around_work` or `around_reading`, and `write` follows once."""

    as_json: bool = False
    files: dict[str, _File] = field(default_factory=dict)
    _has_begun: bool = False

    @classmethod
    def to(cls, *, as_json: bool = False, **names: str | None) -> "Reports":
        """`names` has the path of each kind of report that is wanted."""
        files = {kind: _destination(name) for kind, name in names.items() if name}
        paths = [file.path for file in files.values() if type(file) is _File]
        if len(set(map(os.path.realpath, paths))) < len(paths):
            raise bad("two reports would go to the same file", "Give each its own.")
        for path in paths:
            _refuse_an_input(path)
        return cls(as_json, files)

    @classmethod
    def asked_in(cls, flags: dict[str, object]) -> "Reports":
        """Takes its own flags out of `flags`."""
        names = {kind: str(name) for kind in KINDS if (name := flags.pop(kind, None))}
        return cls.to(as_json=bool(flags.pop("as_json", False)), **names)

    def write(self, result: RunResult, evidence: Sequence["Evidence"] = ()) -> None:
        """One that can't be written doesn't keep the others from it."""
        failures = []
        for kind, file in self.files.items():
            try:
                with _writing(file):
                    file.write(_pieces(kind, result, evidence))
            except (BadInput, Unfinished) as error:
                failures.append(error)
        if failures:
            # After calls were made, it is too late for "bad input".
            raise Unfinished(str(failures[0])) if self._has_begun else failures[0]

    def write_page(self, pieces: Iterable[str]) -> None:
        """For a web page that is not one run's report."""
        with _writing(file := self.files["html"]):
            file.write(pieces)

    @contextmanager
    def around_work(self) -> Iterator[None]:
        """Writes each report as failed. That proves the paths before any call, and a kill leaves no old pass there."""
        for kind, file in self.files.items():
            with _writing(file):
                file.begin(_pieces(kind, RunResult.not_started("the run did not finish"), ()))
        self._has_begun = True
        with self.around_reading():
            yield

    @contextmanager
    def around_reading(self) -> Iterator[None]:
        """Where there turns out to be no result, the reports say so in place of an old pass."""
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
        if error.errno in _NO_ROOM:
            raise Unfinished(f"{file.path}: {message}. Free some space, then use `punica-evals report`.") from None
        raise bad(message, "Choose another path.", Place(str(file.path))) from None
