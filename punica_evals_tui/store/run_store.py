"""`.punica/runs/`: finding runs by id, label or suite."""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from punica_evals_tui.datatypes.errors import BadInput, bad, some
from punica_evals_tui.datatypes.runs import RunHeader, RunKind, RunOptions
from punica_evals_tui.store.records import SuiteRecord, suite_of
from punica_evals_tui.store.run_file import DATABASE_FILE, VERSION_1_FILE, RunFile


def new_header(kind: RunKind, options: RunOptions, trace_id: str | None = None) -> RunHeader:
    now = datetime.now(UTC)
    return RunHeader(
        # Sorts by time, so the newest run is found without opening any file.
        id=f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03}{os.urandom(1).hex()}",
        trace_id=trace_id or os.urandom(16).hex(),
        started_at=now.isoformat(timespec="microseconds").replace("+00:00", "Z"),
        kind=kind,
        options=options,
    )


class RunStore:
    """The stored runs of one workspace."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # The runs that a listing passed over, each with why it can't be read.
        self.unreadable: dict[str, BadInput] = {}

    def stamps(self) -> dict[str, tuple[int, ...]]:
        """Each run's id, newest first, with a value that changes whenever its record does."""
        found = {}
        with suppress(OSError):
            for name in sorted(os.listdir(self.folder), reverse=True):  # noqa: PTH208
                paths = (f"{self.folder}/{name}/{file}" for file in (DATABASE_FILE, VERSION_1_FILE))
                if any(stamp := tuple(map(_modified, paths))):
                    found[name] = (*stamp, _modified(f"{self.folder}/{name}/{DATABASE_FILE}-wal", if_filled=True))
        return found

    def open(self, run_id: str) -> RunFile:
        return RunFile(self.folder / run_id)

    def get(self, run_id: str | None) -> RunFile | None:
        return self.open(run_id) if run_id and run_id in self.stamps() else None

    def newest_first(self) -> Iterator[RunFile]:
        for run_id in self.stamps():
            try:
                yield self.open(run_id)
            except BadInput as error:
                self.unreadable[run_id] = error

    def find(self, name: str | None, *, any_kind: bool = False) -> RunFile:
        """By id, by a unique start or end of one, or by label. `latest~N` counts back, and None is the latest."""
        word, _, back = (name or "latest").partition("~")
        if word == "latest" and (back or "0").isdecimal():
            return self._counting_back(int(back or 0), any_kind)
        ids = list(self.stamps())
        if name in ids:
            return self.open(word)
        if labelled := next((run for run in self.newest_first() if run.header.label == name), None):
            return labelled
        matches = [run_id for run_id in ids if run_id.startswith(word) or run_id.endswith(word)]
        if len(matches) == 1 and not back:
            return self.open(matches[0])
        if len(matches) > 1:
            raise bad(f"'{name}' fits several runs: {some(matches)}", "Give more of the id.")
        raise bad(f"there is no run '{name}'", "`punica-evals history` lists them.")

    def _counting_back(self, back: int, any_kind: bool) -> RunFile:
        runs = (run for run in self.newest_first() if run.header.suites or any_kind)
        found = next((run for age, run in enumerate(runs) if age == back), None)
        # An older run must not be taken for the latest one just because that can't be read.
        if self.unreadable and (found is None or (not back and max(self.unreadable) > found.header.id)):
            raise self.unreadable[max(self.unreadable)]
        if found is None:
            raise bad(f"there is no {'such ' if back else ''}run yet", "Start one with `punica-evals run`.")
        return found

    def of_suite(self, suite_id: str) -> Iterator[SuiteRecord]:
        """Newest first."""
        for run in self.newest_first():
            if any(suite.id == suite_id for suite in run.header.suites) and (record := suite_of(run, suite_id)):
                yield record

    def last_whole(self, suite_id: str) -> SuiteRecord | None:
        return next((record for record in self.of_suite(suite_id) if record.is_whole), None)

    @property
    def warnings(self) -> list[str]:
        return [f"run {run_id} was skipped: {error}" for run_id, error in self.unreadable.items()]


def _modified(path: str, *, if_filled: bool = False) -> int:
    """0 where there is no such file. A reader makes an empty write-ahead log, which is no change."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return 0
    return 0 if if_filled and not status.st_size else status.st_mtime_ns + status.st_size
