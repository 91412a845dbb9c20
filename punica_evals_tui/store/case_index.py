"""What a list of cases needs from a stored run, for all its cases at once and without reading an answer."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.store.records import SuiteRecord
from punica_evals_tui.store.rows import cell, text

_ONE_VARIANT = "suite = ? AND variant = ? AND number <= ?"


class MarkCounts(NamedTuple):
    """How many of a case's samples have each mark."""

    passed: int = 0
    failed: int = 0
    errors: int = 0
    awaiting: int = 0
    scored: int = 0
    missing: int = 0

    @classmethod
    def of(cls, marks: Iterable[str]) -> "MarkCounts":
        listed = list(marks)
        return cls(*(listed.count(mark) for mark in ("pass", "fail", "error", "awaiting", "scored", "missing")))

    @property
    def bad(self) -> int:
        return self.failed + self.errors

    @property
    def done(self) -> int:
        return self.passed + self.bad + self.awaiting + self.scored

    @property
    def all_passed(self) -> bool:
        return self.passed == self.done > 0 and not self.missing


class EngineOutcome(NamedTuple):
    """The part of an engine's verdict that tells kinds of failure apart."""

    engine: str
    passed: bool | None
    cause: str | None
    erred: bool


class Failure(NamedTuple):
    """One way in which samples failed: the call's error, or else what each engine said."""

    call_error: str | None
    engines: tuple[EngineOutcome, ...]
    case_ids: list[str]


def _rows(record: SuiteRecord, sql: str, variant: str | None, *first: object) -> list[tuple[str, ...]]:
    return record.run.query(sql, (*first, record.index, cell(variant or ""), record.setup.samples))


@cache
def _counted(joined_marks: str) -> MarkCounts:
    return MarkCounts.of(joined_marks.split(","))


def mark_counts(record: SuiteRecord, variant: str | None) -> dict[str, MarkCounts]:
    """For every case that has samples."""
    sql = f"SELECT case_id, group_concat(mark) FROM scores WHERE {_ONE_VARIANT} GROUP BY case_id"
    return {text(case_id): _counted(marks) for case_id, marks in _rows(record, sql, variant)}


def cases_digest(record: SuiteRecord) -> str:
    """Two runs with the same digest have the same cases, which ask and expect the same."""
    sql = "SELECT CAST(group_concat(quote(id) || input_hash || expect_hash) AS BLOB) FROM cases WHERE suite = ?"
    return hashlib.sha256(record.run.query(sql, [record.index])[0][0] or b"").hexdigest()


def failures(record: SuiteRecord, variant: str | None) -> Iterator[Failure]:
    """SQLite picks the few keys out of each verdict, which is several times quicker than parsing it here."""
    engines = list(record.setup.engines)
    paths = [f'$."{engine}".{key}' for engine in engines for key in ("pass", "cause", "error")]
    picked = f"json_extract(verdicts, {', '.join('?' for _ in paths)})" if paths else "'[]'"
    sql = (
        f"SELECT case_id, CASE WHEN answer_hash IS NULL THEN reason END, {picked} FROM scores"
        f" WHERE {_ONE_VARIANT} AND mark IN ('fail', 'error')"
    )
    alike: dict[tuple[str, str], list[str]] = {}
    for case_id, call_error, said in _rows(record, sql, variant, *paths):
        alike.setdefault((call_error, said), []).append(text(case_id))
    for (call_error, said), case_ids in alike.items():
        keys = json.loads(said)
        outcomes = tuple(
            EngineOutcome(engine, passed, cause, error is not None)
            for engine, passed, cause, error in zip(engines, keys[0::3], keys[1::3], keys[2::3], strict=True)
        )
        yield Failure(None if call_error is None else text(call_error), outcomes, case_ids)


def summary_keys(record: SuiteRecord, variant: str | None) -> Iterator[tuple[str, str, Json]]:
    """The case, the engine and the key, for each sample that an engine's table counts."""
    sql = f"SELECT case_id, verdicts FROM scores WHERE {_ONE_VARIANT} AND instr(verdicts, '\"key\":')"
    for case_id, verdicts in _rows(record, sql, variant):
        for engine, said in json.loads(verdicts).items():
            if "key" in said:
                yield text(case_id), engine, said["key"]
