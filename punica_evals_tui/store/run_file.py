"""One run's folder: its database, and the lock that the process making the run holds."""

import fcntl
import json
import os
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.datatypes.jsontext import Json, dumps
from punica_evals_tui.datatypes.runs import RunHeader
from punica_evals_tui.store.database import (
    DATABASE_FILE,
    Database,
    create_database,
    damaged,
    open_database,
    temporary_database,
)
from punica_evals_tui.store.rows import Row
from punica_evals_tui.workspace.disk import LockHeld, locked

# Another process may hold the lock for a moment, only to see whether it is free.
_CLAIM_SECONDS = 0.2
_AUDIT_PAGE = 1000


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Two processes on one run would pay for each call twice."""
    with ExitStack() as exits:
        try:
            exits.enter_context(locked(folder / "lock", _CLAIM_SECONDS))
        except LockHeld:
            raise bad(f"run {folder.name} is still going in another process", "Wait for it, or stop it.") from None
        yield


def is_claimed(folder: Path) -> bool:
    try:
        with (folder / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def delete_run(folder: Path) -> None:
    with claimed(folder):
        shutil.rmtree(folder)


class RunFile:
    """A run's database, open for reading. Another process may be writing it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / DATABASE_FILE
        # A version 1 record is read into a temporary database, and its samples only once they are asked for.
        self._is_temporary = self._lacks_samples = not os.path.lexists(self.path)
        self.database = temporary_database() if self._is_temporary else open_database(self.path)
        if self._is_temporary:
            self._load_version_1(self.database, with_samples=False)
        with self.reading():
            self.header = RunHeader.model_validate(json.loads(self.summary("SELECT header FROM run")[0][0]))

    @classmethod
    def create(cls, folder: Path, header: RunHeader) -> None:
        def fill(database: Database) -> None:
            database.execute("INSERT INTO run VALUES (?)", [dumps(header.to_json())])

        create_database(folder / DATABASE_FILE, fill)

    def _load_version_1(self, database: Database, *, with_samples: bool) -> None:
        from punica_evals_tui.store.version_1 import load_version_1

        load_version_1(self.folder, database, with_samples=with_samples)

    def make_writable(self) -> None:
        """A version 1 record gets a database beside its files, which is the one that is read from then on."""
        if self._is_temporary:
            create_database(self.path, lambda database: self._load_version_1(database, with_samples=True))
            self.database = open_database(self.path)
            self._is_temporary = self._lacks_samples = False

    def save_header(self, header: RunHeader) -> None:
        self.database.execute("UPDATE run SET header = ?", [dumps(header.to_json())])
        self.header = header

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError):
            raise damaged(self.folder) from None

    def summary(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        """A query on the tables `run` and `suites`. All rows are fetched at once, so no lock stays held."""
        try:
            return self.database.execute(sql, parameters).fetchall()
        except sqlite3.Error:
            raise damaged(self.folder) from None

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        if self._lacks_samples:
            self._load_version_1(self.database, with_samples=True)
            self._lacks_samples = False
        return self.summary(sql, parameters)

    def audit_entries(self) -> Iterator[dict[str, Json]]:
        sql, last = "SELECT rowid, entry FROM audit WHERE rowid > ? ORDER BY rowid LIMIT ?", 0
        while page := self.query(sql, (last, _AUDIT_PAGE)):
            last = page[-1][0]
            yield from (json.loads(entry) for _, entry in page)
