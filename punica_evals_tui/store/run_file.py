"""One run's folder: its SQLite database, and the lock that the process making the run holds.

docs/stored-formats.md describes the format.
"""

import json
import os
import shutil
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from punica_evals_tui.datatypes.errors import BadInput, Place, Problem, bad
from punica_evals_tui.datatypes.json_values import JsonObject
from punica_evals_tui.datatypes.jsontext import dumps
from punica_evals_tui.datatypes.runs import RunHeader
from punica_evals_tui.store.migration import load_version_1
from punica_evals_tui.store.rows import Row
from punica_evals_tui.store.versions import NewerFormat, newer_release
from punica_evals_tui.workspace.disk import LockHeld, locked, why

DATABASE_FILE = "run.db"
# What a version 1 record has in its place.
VERSION_1_FILE = "run.json"
# Version 3 has the tables of version 2, and may refer to `texts` in more places. So both are read alike.
VERSION, _OLDEST_DATABASE = 3, 2

# A column that holds a JSON value has text as TEXT, and anything else as a BLOB of JSON.
_TABLES = f"""
    BEGIN;
    CREATE TABLE run (header NOT NULL);
    CREATE TABLE suites (
        suite INTEGER PRIMARY KEY, status, unjudged, draw, setup NOT NULL, progress, result
    );
    CREATE TABLE baselines (suite INTEGER PRIMARY KEY, entry NOT NULL);
    CREATE TABLE cases (
        suite, position, id, input_hash, expect_hash, category, line, recorded, script, input, expect,
        UNIQUE (suite, position), UNIQUE (suite, id)
    );
    CREATE TABLE samples (
        suite, variant, case_id, number, error, call, output, UNIQUE (suite, variant, case_id, number)
    );
    CREATE TABLE scores (
        suite, variant, case_id, number, mark, answer_hash, reason, verdicts,
        PRIMARY KEY (suite, variant, case_id, number)
    ) WITHOUT ROWID;
    CREATE INDEX unjudged ON scores (suite, variant, case_id, answer_hash) WHERE mark = 'awaiting';
    CREATE TABLE case_means (
        suite, variant, metric, position, mean, PRIMARY KEY (suite, variant, metric, position)
    ) WITHOUT ROWID;
    CREATE TABLE steps (
        suite, variant, case_id, number, engine, capability, request_hash, occurrence, step,
        UNIQUE (suite, variant, case_id, number, engine, capability, request_hash, occurrence)
    );
    CREATE TABLE texts (id INTEGER PRIMARY KEY, value);
    CREATE TABLE approvals (id UNIQUE, suite, request);
    CREATE TABLE audit (entry);
    PRAGMA user_version = {VERSION};
    COMMIT;
"""

_BUSY_SECONDS = 10.0
# Another process may hold the lock for a moment, only to see whether it is free.
_CLAIM_SECONDS = 0.2
_AUDIT_PAGE = 1000
# However many records are in use, only this many have their database open. The others open it again when asked.
_MOST_OPEN = 32
# Those that are open, oldest first.
_open_files: "weakref.WeakKeyDictionary[RunFile, None]" = weakref.WeakKeyDictionary()
_open_files_lock = threading.RLock()


class Damaged(BadInput):
    """The record's own bytes are wrong. One that is only locked, or out of reach, is not damaged."""


def damaged(folder: Path) -> Damaged:
    remedy = "Delete this run's folder, or let `punica-evals prune` do it."
    return Damaged(Problem("this run record is damaged", remedy, Place(str(folder))))


def _unreadable(folder: Path, error: OSError | sqlite3.Error) -> BadInput:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # the higher bits only give details
    lacks_a_part = isinstance(error, FileNotFoundError) or str(error).startswith(("no such table", "no such column"))
    if lacks_a_part or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return damaged(folder)
    remedy = "Check its permissions, close any program that has it open, and try again."
    return bad(f"this run record can't be read just now ({why(error)})", remedy, Place(str(folder)))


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
        if (folder / "lock").exists():
            with locked(folder / "lock", 0):
                pass
    except LockHeld:
        return True
    except OSError:  # no run can be going in a folder that can't be written
        pass
    return False


def delete_run(folder: Path) -> None:
    with claimed(folder):
        shutil.rmtree(folder)


def sync(path: Path) -> None:
    """Never for a database that this process has open: closing any descriptor of a file drops its locks."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _connect(address: str) -> sqlite3.Connection:
    return sqlite3.connect(address, _BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)


def _create(path: Path, fill: Callable[[sqlite3.Connection], None]) -> None:
    """No reader ever sees it half made."""
    unfinished = path.with_suffix(f".{os.urandom(4).hex()}.new")
    try:
        with closing(_connect(unfinished.as_uri())) as database:
            database.executescript(f"PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; {_TABLES}")
            fill(database)
        sync(unfinished)
        if not path.exists():  # another process may have migrated the same record meanwhile
            unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def _open(path: Path) -> sqlite3.Connection:
    try:
        return _checked(_connect(f"{path.as_uri()}?mode=rw"), path)
    except sqlite3.OperationalError as error:
        # SQLite wants to make files beside a record in WAL mode. With no log to read, it can do without.
        log = path.with_name(f"{path.name}-wal")
        cannot_write = error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)
        if not cannot_write or (log.exists() and log.stat().st_size):
            raise
        return _checked(_connect(f"{path.as_uri()}?immutable=1"), path)


def _checked(database: sqlite3.Connection, path: Path) -> sqlite3.Connection:
    with ExitStack() as on_failure:
        on_failure.callback(database.close)
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise newer_release(version, VERSION, Place(str(path)))
        if version < _OLDEST_DATABASE:
            raise damaged(path.parent)
        on_failure.pop_all()
    return database


def _migrated(folder: Path) -> sqlite3.Connection:
    """A version 1 record gets a database beside its files. In a read-only folder, that is a temporary one."""
    try:
        with suppress(sqlite3.OperationalError):
            _create(folder / DATABASE_FILE, lambda database: load_version_1(folder, database))
            return _open(folder / DATABASE_FILE)
        database = _connect("")
        database.executescript(_TABLES)
        load_version_1(folder, database)
    except NewerFormat:
        raise
    except (BadInput, ValueError, LookupError, TypeError):
        raise damaged(folder) from None
    return database


class RunFile:
    """A run's database, for reading. Another process may be writing it, and any thread may ask."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / DATABASE_FILE
        self._database: sqlite3.Connection | None = None
        self._in_use = threading.RLock()
        with self.reading():
            self.header = RunHeader.model_validate(json.loads(self.query("SELECT header FROM run")[0][0]))

    @classmethod
    def create(cls, folder: Path, header: RunHeader) -> None:
        def fill(database: sqlite3.Connection) -> None:
            database.execute("INSERT INTO run VALUES (?)", [dumps(header.to_json())])

        _create(folder / DATABASE_FILE, fill)

    def _connection(self) -> sqlite3.Connection:
        if self._database is None:
            self._database = _open(self.path) if os.path.lexists(self.path) else _migrated(self.folder)
            with _open_files_lock:
                _open_files[self] = None
                for oldest in list(_open_files)[:-_MOST_OPEN]:
                    oldest.close()
        return self._database

    def for_writing(self) -> sqlite3.Connection:
        """It stays open until `close`, however many other records are read meanwhile."""
        with self._in_use:
            database = self._connection()
            with _open_files_lock:
                _open_files.pop(self, None)
            return database

    def close(self) -> None:
        """Unless another thread is reading it just now. The next query opens it again."""
        if self._in_use.acquire(blocking=False):
            database, self._database = self._database, None
            self._in_use.release()
            if database:
                database.close()
                with _open_files_lock:
                    _open_files.pop(self, None)

    def __del__(self) -> None:
        if self._database:
            self._database.close()

    def save_header(self, header: RunHeader) -> None:
        with self._in_use:
            self._connection().execute("UPDATE run SET header = ?", [dumps(header.to_json())])
        self.header = header

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Around code that parses what a query gave."""
        try:
            yield
        except (ValueError, LookupError, TypeError):
            raise damaged(self.folder) from None

    def query(self, sql: str, parameters: Sequence[object] = (), **functions: Callable[..., bool]) -> list[Row]:
        """All rows are fetched at once, so no lock stays held. `functions` are for the SQL to call."""
        try:
            with self._in_use:
                database = self._connection()
                for name, function in functions.items():
                    database.create_function(name, -1, function, deterministic=True)
                return database.execute(sql, parameters).fetchall()
        except (sqlite3.Error, OSError) as error:
            raise _unreadable(self.folder, error) from None

    def audit_entries(self) -> Iterator[JsonObject]:
        sql, last = "SELECT rowid, entry FROM audit WHERE rowid > ? ORDER BY rowid LIMIT ?", 0
        while page := self.query(sql, (last, _AUDIT_PAGE)):
            last = page[-1][0]
            yield from (json.loads(entry) for _, entry in page)
