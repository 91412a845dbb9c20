"""Reading one suite of a stored run, a page at a time."""

import json
from collections.abc import Iterator
from functools import cached_property

from punica_evals_tui.datatypes.cases import Case, answer_hash
from punica_evals_tui.datatypes.json_values import text_or_none
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.datatypes.runs import Approval, RunHeader, SuiteSetup
from punica_evals_tui.datatypes.samples import Mark, Sample
from punica_evals_tui.datatypes.traces import Step, Trace
from punica_evals_tui.store import rows
from punica_evals_tui.store.baseline import Baseline, parse_entry
from punica_evals_tui.store.rows import Row, cell, text, value
from punica_evals_tui.store.run_file import RunFile

_CASES_A_PAGE = 200
_ONE_CASE = "suite = ? AND variant = ? AND case_id = ?"


class SuiteRecord:
    """One suite that a stored run started. A `variant` of None is the suite's own target."""

    def __init__(self, run: RunFile, index: int, status: str | None) -> None:
        self.run, self.index = run, index
        self.id, self.source = run.header.suites[index].id, run.header.suites[index].source
        # None while the suite is going, or where its run was killed.
        self.status = status

    @property
    def header(self) -> RunHeader:
        return self.run.header

    @property
    def is_whole(self) -> bool:
        """Finished, and not a trial."""
        return self.status == "completed" and not self.header.options.partial

    def _stored(self, column: str) -> object:
        ((stored,),) = self.run.query(f"SELECT {column} FROM suites WHERE suite = ?", [self.index])
        return json.loads(stored) if stored else None

    @cached_property
    def setup(self) -> SuiteSetup:
        with self.run.reading():
            return SuiteSetup.model_validate(self._stored("setup"))

    def result(self, *, or_progress: bool = False) -> SuiteResult | None:
        """None until the suite has ended. `or_progress` accepts the figures that it last wrote while running."""
        with self.run.reading():
            stored = self._stored("coalesce(result, progress)" if or_progress else "result")
            if not isinstance(stored, dict):
                return None
            return SuiteResult.model_validate(stored).model_copy(
                update={"label": self.header.label, "partial": self.header.options.partial}
            )

    def baseline(self) -> Baseline | None:
        """What this run was measured against, which the run itself may since have replaced."""
        found = self.run.query("SELECT entry FROM baselines WHERE suite = ?", [self.index])
        with self.run.reading():
            return parse_entry(found[0][0]) if found else None

    def spot_check_draw(self) -> list[tuple[str, int]]:
        """Case ids and sample numbers, in the order that they were drawn."""
        drawn = self._stored("draw")
        return [(case_id, number) for case_id, number in drawn] if isinstance(drawn, list) else []

    def approvals(self) -> list[Approval]:
        if self.status == "completed":
            return []
        sql = "SELECT request FROM approvals WHERE suite = ? AND request NOT NULL ORDER BY rowid"
        return [Approval.model_validate(value(request)) for (request,) in self.run.query(sql, [self.index])]

    def case_ids(self) -> list[str]:
        found = self.run.query("SELECT id FROM cases WHERE suite = ? ORDER BY position", [self.index])
        return [text(case_id) for (case_id,) in found]

    def case_ids_in(self, category: str) -> set[str]:
        sql = "SELECT id, category FROM cases WHERE suite = ?"
        wanted = category.casefold()
        return {text(row[0]) for row in self.run.query(sql, [self.index]) if text(row[1]).casefold() == wanted}

    def cases(self, *, content: bool = True) -> Iterator[Case]:
        """In the dataset's order. Without `content`, each has its hashes but no input or expectation."""
        columns = rows.CASE_COLUMNS if content else rows.CASE_COLUMNS.replace("script, input, expect", "NULL,NULL,NULL")
        sql, start = f"SELECT {columns} FROM cases WHERE suite = ? AND position >= ? ORDER BY position LIMIT ?", 0
        while page := self.run.query(sql, (self.index, start, _CASES_A_PAGE)):
            start += len(page)
            yield from map(rows.case_from, page)

    def case(self, case_id: str) -> Case | None:
        sql = f"SELECT {rows.CASE_COLUMNS} FROM cases WHERE suite = ? AND id = ?"
        return next(map(rows.case_from, self.run.query(sql, (self.index, cell(case_id)))), None)

    def position_and_hash(self, case_id: str) -> tuple[int, str] | None:
        """The case's position in the run, and the hash of its input."""
        sql = "SELECT position, input_hash FROM cases WHERE suite = ? AND id = ?"
        return next(iter(self.run.query(sql, (self.index, cell(case_id)))), None)

    def input_hash(self, case_id: str) -> str | None:
        found = self.position_and_hash(case_id)
        return found[1] if found else None

    def _of_case(self, sql: str, case_id: str, variant: str | None, *more: object) -> list[Row]:
        return self.run.query(sql, (self.index, cell(variant or ""), cell(case_id), *more))

    def samples(self, case_id: str, variant: str | None = None, *, most: int | None = None) -> list[Sample]:
        sql = (
            "SELECT number, error, call, output, verdicts FROM samples JOIN scores"
            f" USING (suite, variant, case_id, number) WHERE {_ONE_CASE} AND number <= ? ORDER BY number"
        )
        samples = []
        for number, error, call, output, verdicts in self._of_case(sql, case_id, variant, most or self.setup.samples):
            with self.run.reading():
                trace = self._with_conversation(rows.trace_from(error, call, output, self._text), case_id, variant)
                samples.append(Sample(case_id, number, trace, rows.verdicts_from(verdicts), variant))
        return samples

    def _with_conversation(self, trace: Trace, case_id: str, variant: str | None) -> Trace:
        """A model's conversation is not stored where it follows from the prompt and the input."""
        target = self.setup.target_of(variant)
        if trace.messages or trace.error is not None or target.get("kind") != "instructionClass":
            return trace
        case = self.case(case_id)
        return trace.with_conversation(text_or_none(target.get("systemPrompt")), case.input) if case else trace

    def _text(self, text_id: int) -> str:
        return text(self.run.query("SELECT value FROM texts WHERE id = ?", [text_id])[0][0])

    def attachment(self, sha256: str) -> bytes | None:
        """The content of a file that a sample was sent."""
        found = self.run.query("SELECT value FROM texts WHERE id = ?", [answer_hash(sha256)])
        return bytes(found[0][0]) if found else None

    def marks(self, case_id: str, variant: str | None = None) -> list[tuple[int, Mark, int | None]]:
        """Each sample's number, mark and answer hash, without reading its answer."""
        sql = f"SELECT number, mark, answer_hash FROM scores WHERE {_ONE_CASE} AND number <= ? ORDER BY number"
        return self._of_case(sql, case_id, variant, self.setup.samples)

    def has_answers(self, variant: str | None = None) -> bool:
        sql = "SELECT 1 FROM scores WHERE suite = ? AND variant = ? AND answer_hash NOT NULL LIMIT 1"
        return bool(self.run.query(sql, (self.index, cell(variant or ""))))

    def judged_samples(self) -> Iterator[tuple[str, int]]:
        """The case id and number of each of the reference's samples that an engine passed or failed."""
        sql = (
            "SELECT case_id, group_concat(number) FROM scores WHERE suite = ? AND variant = ''"
            " AND (mark IN ('pass', 'fail') OR mark = 'error' AND EXISTS"  # one engine passed it, and another erred
            " (SELECT 1 FROM json_each(verdicts) WHERE json_extract(value, '$.pass')))"
            " AND number <= ? GROUP BY case_id"
        )
        for case_id, numbers in self.run.query(sql, (self.index, self.setup.samples)):
            yield from ((text(case_id), int(number)) for number in numbers.split(","))

    def cases_with_errors(self) -> tuple[set[int], set[int]]:
        """The positions of the reference's cases with no answer at all, and of those with an engine error."""
        sql = (
            "SELECT position, max(answer_hash NOT NULL), max(answer_hash NOT NULL AND verdicts LIKE '%\"error\":%')"
            " FROM scores CROSS JOIN cases ON cases.suite = scores.suite AND id = case_id"
            " WHERE scores.suite = ? AND variant = '' GROUP BY case_id"
        )
        found = self.run.query(sql, [self.index])
        return {row[0] for row in found if not row[1]}, {row[0] for row in found if row[2]}

    def latest_samples(self, most: int) -> list[Sample]:
        """Newest first."""
        sql = "SELECT variant, case_id, number FROM samples WHERE +suite = ? ORDER BY rowid DESC LIMIT ?"
        keys = [(text(v) or None, text(c), number) for v, c, number in self.run.query(sql, (self.index, most))]
        return [s for variant, case_id, number in keys for s in self.samples(case_id, variant) if s.number == number]

    def unjudged_count(self, variant: str | None = None) -> int:
        """The distinct answers that every engine declined."""
        if isinstance(counted := self._stored("unjudged"), dict):
            return int(counted[variant or ""])
        sql = (
            "SELECT count(*) FROM (SELECT DISTINCT case_id, answer_hash FROM scores INDEXED BY unjudged"
            " WHERE suite = ? AND variant = ? AND mark = 'awaiting' AND number <= ?)"
        )
        return int(self.run.query(sql, (self.index, cell(variant or ""), self.setup.samples))[0][0])

    def unjudged(self, variant: str | None = None) -> list[tuple[int, str, str, int]]:
        """The position, id and input hash of the case, and the answer's hash, for each of those."""
        sql = (
            "SELECT position, case_id, input_hash, answer_hash FROM scores INDEXED BY unjudged CROSS JOIN cases"
            " ON cases.suite = scores.suite AND id = case_id WHERE scores.suite = ? AND variant = ?"
            " AND mark = 'awaiting' AND number <= ? GROUP BY case_id, answer_hash ORDER BY position, min(number)"
        )
        found = self.run.query(sql, (self.index, cell(variant or ""), self.setup.samples))
        return [(position, text(case_id), input_hash, answer) for position, case_id, input_hash, answer in found]

    def has_case_means(self) -> bool:
        return bool(self._stored("unjudged"))

    def case_means(self, metric: str, variant: str | None = None) -> list[tuple[int, float]]:
        """By the case's position. Only where `has_case_means`."""
        sql = "SELECT position, mean FROM case_means WHERE suite = ? AND variant = ? AND metric = ?"
        return self.run.query(sql, (self.index, cell(variant or ""), cell(metric)))

    def steps(self, case_id: str, number: int, variant: str | None = None, engine: str = "") -> list[Step]:
        sql = (
            "SELECT capability, request_hash, occurrence, step FROM steps"
            f" WHERE {_ONE_CASE} AND number = ? AND engine = ? ORDER BY rowid"
        )
        return [rows.step_from(row, self._text) for row in self._of_case(sql, case_id, variant, number, cell(engine))]

    def search(self, word: str) -> set[str]:
        """The cases with that word in their id, input, an answer or a reason, ignoring case."""
        wanted = word.casefold()

        def holds(stored: rows.Cell, _: rows.Cell) -> bool:
            return wanted in as_text(value(stored) or "").casefold()

        # SQLite's own LIKE is far quicker, but folds only ASCII, and would miss what JSON escapes.
        plain = word.isascii() and wanted.isprintable() and not set(wanted) & set('%_"\\')
        test = "CAST({} AS TEXT) LIKE '%' || ?2 || '%'" if plain else "holds({}, ?2)"
        places = [("id", "cases", "id"), ("id", "cases", "input"), ("case_id", "samples", "output")]
        sql = " UNION ".join(
            f"SELECT {case_id} FROM {table} WHERE suite = ?1 AND {test.format(column)}"
            for case_id, table, column in [*places, ("case_id", "scores", "reason")]
        )
        return {text(case_id) for (case_id,) in self.run.query(sql, (self.index, cell(wanted)), holds=holds)}


def suites_of(run: RunFile) -> list[SuiteRecord]:
    """Those that were started."""
    with run.reading():
        return [SuiteRecord(run, *row) for row in run.query("SELECT suite, status FROM suites ORDER BY suite")]


def suite_of(run: RunFile, suite_id: str) -> SuiteRecord | None:
    return next((record for record in suites_of(run) if record.id == suite_id), None)
