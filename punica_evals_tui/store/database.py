"""A run's SQLite database: its tables, and opening it. docs/stored-formats.md describes the format."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from punica_evals_tui.datatypes.errors import BadInput, Place, bad
from punica_evals_tui.store.versions import newer_release

DATABASE_FILE = "run.db"
# What a version 1 record has in its place.
VERSION_1_FILE = "run.json"
DAMAGED_REMEDY = "Delete this run's folder, or let `punica-evals prune` do it."

# Each is keyed by the version that it leads to. Once released, a migration is never edited.
# A column that holds a JSON value has text as TEXT, and anything else as a BLOB of JSON.
MIGRATIONS = {
    2: """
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
    """
}
VERSION = max(MIGRATIONS)


class Database(sqlite3.Connection):
    """A connection that closes itself once nothing refers to it, as records are opened by the hundred."""

    def __del__(self) -> None:
        self.close()


def damaged(path: Path) -> BadInput:
    return bad("this run record is damaged", DAMAGED_REMEDY, Place(str(path)))


def _connect(address: str) -> Database:
    return sqlite3.connect(address, 10, isolation_level=None, check_same_thread=False, factory=Database, uri=True)


def _migrate(database: Database, found: int) -> None:
    for version, script in MIGRATIONS.items():
        if version > found:
            database.executescript(f"BEGIN; {script}; PRAGMA user_version = {version}; COMMIT;")


def temporary_database() -> Database:
    """An empty record that SQLite keeps in memory or in a file of its own, and removes on closing."""
    database = _connect("")
    _migrate(database, 0)
    return database


def create_database(path: Path, fill: Callable[[Database], None]) -> None:
    """No reader ever sees it half made."""
    unfinished = path.with_suffix(".new")
    unfinished.unlink(missing_ok=True)
    with closing(_connect(unfinished.as_uri())) as database:
        database.executescript("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF;")
        _migrate(database, 0)
        fill(database)
    sync(unfinished)
    unfinished.replace(path)


def open_database(path: Path) -> Database:
    try:
        database = _connect(f"{path.as_uri()}?mode=rw")
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise newer_release(version, VERSION, Place(str(path)))
        if version < min(MIGRATIONS):
            raise damaged(path)
        _migrate(database, version)
    except sqlite3.Error:
        raise damaged(path) from None
    return database


def sync(path: Path) -> None:
    """Never for a database that this process has open: closing any descriptor of a file drops its locks."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
