"""Writing a run's database while the run goes."""

import asyncio
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from punica_evals_tui.datatypes.cases import Case, answer_hash
from punica_evals_tui.datatypes.errors import BadInput, Unfinished
from punica_evals_tui.datatypes.json_values import Json, JsonObject, text_or_none
from punica_evals_tui.datatypes.jsontext import dumps
from punica_evals_tui.datatypes.messages import Attachment
from punica_evals_tui.datatypes.results import SuiteFacts, SuiteResult
from punica_evals_tui.datatypes.runs import Approval, SuiteSetup
from punica_evals_tui.datatypes.samples import Sample
from punica_evals_tui.datatypes.traces import SampleKey, Step
from punica_evals_tui.store import rows
from punica_evals_tui.store.baseline import Baseline
from punica_evals_tui.store.records import SuiteRecord
from punica_evals_tui.store.rows import Row, cell
from punica_evals_tui.store.run_file import VERSION, RunFile, sync

_SYNC_SECONDS = 1.0
_DROP_STEPS = "DELETE FROM steps WHERE suite = ? AND variant = ? AND case_id = ? AND number = ? AND engine = ?"
# In the order that they are carried out within one commit.
_STATEMENTS = (rows.PUT_TEXT, rows.PUT_STEP, _DROP_STEPS, rows.PUT_SAMPLE, rows.PUT_APPROVAL, rows.PUT_AUDIT)


class RunWriter:
    """Commits all that one turn of the event loop produced at the start of the next turn, so a kill loses no more.

    A thread syncs the commits to the disk every second, so a power cut loses no more than that.
    """

    def __init__(self, run: RunFile, on_failure: Callable[[str], None]) -> None:
        self.run, self._database, self._on_failure = run, run.for_writing(), on_failure
        self._database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 4000;"
            f"PRAGMA user_version = {VERSION};"
        )
        # `blame` and `compare --by` have no suites of their own and are never resumed, so they keep only the audit.
        self._indexes = {suite.id: index for index, suite in enumerate(run.header.suites)}
        self._pending: dict[str, list[Row]] = {statement: [] for statement in _STATEMENTS}
        # Turned into rows only at the commit, since most are scored in the same turn as they are answered.
        self._scored: dict[Row, tuple[Sample, SuiteSetup]] = {}
        self._attachments: set[str] = set()
        self._setups: dict[int, SuiteSetup] = {}
        self._commit_is_due = self._unsynced = False
        self._closed = threading.Event()
        self._loop = asyncio.get_running_loop()
        threading.Thread(target=self._keep_syncing, daemon=True).start()

    def _keep_syncing(self) -> None:
        while not self._closed.wait(_SYNC_SECONDS):
            if self._unsynced:
                self._unsynced = False
                with suppress(OSError):
                    sync(self.run.path.with_name(f"{self.run.path.name}-wal"))

    def _add(self, statement: str, row: Row) -> None:
        self._pending[statement].append(row)
        self._commit_soon()

    def _commit_soon(self) -> None:
        if not self._commit_is_due:
            self._commit_is_due = True
            self._loop.call_soon(self._commit_or_stop)

    def _commit_or_stop(self) -> None:
        if self._commit_is_due and not self._closed.is_set():
            try:
                self.commit()
            except Unfinished as error:
                self._on_failure(str(error))

    def commit(self) -> None:
        """Raises Unfinished. What could not be written is tried again with the next commit."""
        self._commit_is_due = False
        with self._transaction():
            for statement, pending in self._pending.items():
                if pending:
                    self._database.executemany(statement, pending)
            scored = (
                key + rows.scores_row(sample, sample.mark(setup)) for key, (sample, setup) in self._scored.items()
            )
            self._database.executemany(rows.PUT_SCORES, scored)
            for index, setup in self._setups.items():
                self._database.execute("UPDATE suites SET setup = ? WHERE suite = ?", (dumps(setup.to_json()), index))
        self._scored.clear()
        self._setups.clear()
        for pending in self._pending.values():
            pending.clear()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            self._database.execute("BEGIN IMMEDIATE")
            yield
            self._database.execute("COMMIT")
            self._unsynced = True
        except sqlite3.Error as error:
            raise Unfinished(f"{self.run.path} can't be written ({error}); free some space") from None
        finally:
            if self._database.in_transaction:
                self._database.execute("ROLLBACK")

    def _key(self, key: SampleKey) -> Row:
        return rows.key_cells(self._indexes[key.suite], key.variant, key.case, key.number)

    def add_audit(self, entry: JsonObject) -> None:
        self._add(rows.PUT_AUDIT, (dumps(entry),))

    def add_step(self, key: SampleKey, engine: str, step: Step) -> None:
        if key.suite in self._indexes:
            self._add(
                rows.PUT_STEP, (*self._key(key), cell(engine), *rows.step_row(step, self._pending[rows.PUT_TEXT]))
            )

    def drop_steps(self, key: SampleKey, engine: str) -> None:
        if key.suite in self._indexes:
            self._add(_DROP_STEPS, (*self._key(key), cell(engine)))

    def set_approval(self, approval: Approval, *, is_open: bool) -> None:
        if (index := self._indexes.get(approval.suite)) is not None:
            self._add(rows.PUT_APPROVAL, (approval.id, index, cell(approval.to_json()) if is_open else None))

    def add_answer(self, key: SampleKey, sample: Sample, case: Case, setup: SuiteSetup) -> None:
        """A model's conversation is left out where it only repeats the prompt, the input and the answer."""
        cells, trace, target = self._key(key), sample.trace, setup.target_of(key.variant)
        is_model, prompt = target.get("kind") == "instructionClass", text_or_none(target.get("systemPrompt"))
        is_plain = is_model and trace.has_plain_conversation(prompt, case.input)
        answer = rows.answer_row(trace, self._pending[rows.PUT_TEXT], with_messages=not is_plain)
        self._add(rows.PUT_SAMPLE, cells + answer)
        self._scored[cells] = sample, setup

    def add_attachment(self, attachment: Attachment, root: Path) -> None:
        """Once for the whole run, so that a report can show it after the file has changed."""
        if attachment.sha256 not in self._attachments:
            self._attachments.add(attachment.sha256)
            with suppress(BadInput):  # it changed in mid-run, which the call that sends it reports
                self._add(rows.PUT_TEXT, (answer_hash(attachment.sha256), attachment.read(root)))

    def set_verdicts(self, key: SampleKey, sample: Sample, setup: SuiteSetup) -> None:
        self._scored[self._key(key)] = sample, setup
        self._commit_soon()

    def start_suite(
        self,
        setup: SuiteSetup,
        cases: Sequence[Case],
        baseline: Baseline | None,
        strike: Callable[[Json], Json],
        outdated_cases: Iterable[str] = (),
        remarked: Iterable[Sample] = (),
    ) -> SuiteRecord:
        """In one transaction, so that the stored cases never claim answers or verdicts that are for older ones."""
        index, database = self._indexes[setup.id], self._database
        with self._transaction():
            outdated = [
                (index, cell(variant or ""), cell(case_id))
                for case_id in outdated_cases
                for variant in (None, *setup.variants)
            ]
            for table in ("samples", "scores", "steps"):
                database.executemany(f"DELETE FROM {table} WHERE suite = ? AND variant = ? AND case_id = ?", outdated)
            for sample in remarked:
                key = rows.key_cells(index, sample.variant, sample.case_id, sample.number)
                database.execute(rows.PUT_SCORES, key + rows.scores_row(sample, sample.mark(setup)))
            for table in ("cases", "case_means", "baselines", "approvals"):
                database.execute(f"DELETE FROM {table} WHERE suite = ?", [index])
            database.execute("REPLACE INTO suites (suite, setup) VALUES (?, ?)", (index, dumps(setup.to_json())))
            numbered = ((index, position, *rows.case_row(case, strike)) for position, case in enumerate(cases))
            database.executemany(rows.PUT_CASE, numbered)
            if baseline:
                database.execute("INSERT INTO baselines VALUES (?, CAST(? AS TEXT))", (index, baseline.to_bytes()))
        record = SuiteRecord(self.run, index, None)
        record.setup = setup
        return record

    def note_setup(self, setup: SuiteSetup) -> None:
        """For what a run learns about its target only as it goes. It is committed with the answer that showed it."""
        self._setups[self._indexes[setup.id]] = setup
        self._commit_soon()

    def set_progress(self, result: SuiteFacts) -> None:
        self._update(result.id, progress=result.to_json())

    def set_figures(
        self,
        record: SuiteRecord,
        means: Mapping[str | None, Mapping[str, Iterable[tuple[int, float]]]],
        draw: list[tuple[str, int]],
    ) -> None:
        """What readers would otherwise work out from all the samples. `means` is by variant, then metric."""
        self.commit()
        with self._transaction():
            for variant, by_metric in means.items():
                for metric, by_position in by_metric.items():
                    names = record.index, cell(variant or ""), cell(metric)
                    numbered = (names + pair for pair in by_position)
                    self._database.executemany("INSERT INTO case_means VALUES (?, ?, ?, ?, ?)", numbered)
        unjudged = {variant or "": record.unjudged_count(variant) for variant in means}
        self._update(record.id, unjudged=unjudged, draw=draw)

    def set_result(self, result: SuiteResult) -> None:
        with self._transaction():
            sql = "UPDATE suites SET status = ?, result = ?, progress = NULL WHERE suite = ?"
            self._database.execute(sql, (result.status, dumps(result.to_json()), self._indexes[result.id]))

    def _update(self, suite_id: str, **values: object) -> None:
        sql = f"UPDATE suites SET {', '.join(f'{column} = ?' for column in values)} WHERE suite = ?"
        with self._transaction():
            self._database.execute(sql, (*map(dumps, values.values()), self._indexes[suite_id]))

    def close(self) -> None:
        self._closed.set()
        with suppress(Unfinished):
            self.commit()
        # Back to one file, which can be read from a read-only folder. It fails while the panel is reading.
        with suppress(sqlite3.Error):
            self._database.executescript(
                "PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(PASSIVE); PRAGMA journal_mode = DELETE;"
            )
        self.run.close()
