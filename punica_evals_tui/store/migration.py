"""Bringing older run records up to date, so that nothing else needs to know which version wrote one.

A version 1 record is a folder of JSON files, which stay as they are. Version 2 is read as it is.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.jsontext import dumps
from punica_evals_tui.datatypes.runs import RunHeader, SuiteSetup
from punica_evals_tui.datatypes.samples import Sample, Verdict
from punica_evals_tui.datatypes.traces import Trace
from punica_evals_tui.store import rows
from punica_evals_tui.store.repeats import Texts
from punica_evals_tui.store.versions import parse_stored, require_version

# What the JSON parser gave. A wrong shape raises one of the errors that `load_version_1` names.
Stored = dict[str, Any]


def load_version_1(folder: Path, database: sqlite3.Connection) -> None:
    """Raises BadInput, ValueError, LookupError or TypeError for a damaged record."""
    database.execute("BEGIN")
    header = RunHeader.model_validate(_read(folder / "run.json"))
    database.execute("INSERT INTO run VALUES (?)", [dumps(header.to_json())])
    for index in range(len(header.suites)):
        if (folder / f"{index + 1}.plan.json").exists():
            _load_suite(folder, database, index)
    database.executemany(rows.PUT_AUDIT, ([dumps(entry)] for entry in _entries(folder / "audit.jsonl")))
    database.execute("COMMIT")


def _read(path: Path) -> Stored:
    return parse_stored(path.read_text("utf-8"), str(path), "")


def _entries(path: Path) -> Iterator[Stored]:
    with suppress(FileNotFoundError), path.open(encoding="utf-8", errors="replace", newline="\n") as stream:
        with suppress(ValueError):
            require_version(json.loads(stream.readline()), str(path), "")
        for line in stream:
            # A damaged line counts as a missing call, which `resume` makes again.
            with suppress(ValueError):
                if line.endswith("\n"):
                    yield json.loads(line)


def _load_suite(folder: Path, database: sqlite3.Connection, index: int) -> None:
    def path(name: str) -> Path:
        return folder / f"{index + 1}.{name}"

    plan = _read(path("plan.json"))
    setup = SuiteSetup.model_validate(plan["setup"])
    if baseline := _read(path("baseline.json"))["baseline"]:
        database.execute("INSERT INTO baselines VALUES (?, ?)", (index, dumps(baseline)))
    cases = (rows.case_row(Case(*row), lambda same: same) for row in plan["cases"])
    database.executemany(rows.PUT_CASE, ((index, position, *row) for position, row in enumerate(cases)))

    by_case: dict[str, dict[int, Sample]] = {}
    for entry in _entries(path("journal.jsonl")):
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            if "approval" in entry:
                database.execute(rows.PUT_APPROVAL, (entry["approval"], index, rows.cell(entry["request"])))
            else:
                _apply(entry, by_case)
    samples = [sample for of_case in by_case.values() for sample in of_case.values()]
    texts: Texts = []
    for sample in samples:
        key = rows.key_cells(index, None, sample.case_id, sample.number)
        database.execute(rows.PUT_SAMPLE, key + rows.answer_row(sample.trace, texts))
        database.execute(rows.PUT_SCORES, key + rows.scores_row(sample, sample.mark(setup)))
    database.executemany(rows.PUT_TEXT, texts)

    database.execute("INSERT INTO suites (suite, setup) VALUES (?, ?)", (index, dumps(plan["setup"])))
    if path("result.json").exists():
        result = _with_later_facts(_read(path("result.json"))["result"], samples)
        sql = "UPDATE suites SET status = ?, result = ? WHERE suite = ?"
        database.execute(sql, (result["status"], dumps(result), index))


def _with_later_facts(result: Stored, samples: list[Sample]) -> Stored:
    """Version 1 did not write these down, but they follow from what it did write."""
    result["counts"]["answeredCases"] = len({sample.case_id for sample in samples if sample.error is None})
    for metric in result["metrics"].values():
        threshold = metric["threshold"] or {}
        metric["lowerIsBetter"] = "max" in threshold and "min" not in threshold
        metric["baselineCases"] = metric["paired"]
        is_guarded = bool(threshold.get("noRegression") and result["baselineRunId"])
        metric["tooFewPairs"] = is_guarded and not metric["paired"]
    return result


def _apply(entry: Stored, samples: dict[str, dict[int, Sample]]) -> None:
    """A later line about a sample replaces an earlier one."""
    if "call" in entry:
        trace = Trace.from_call_json(entry.get("output"), entry.get("error"), entry["call"])
        samples.setdefault(entry["case"], {})[entry["sample"]] = Sample(entry["case"], entry["sample"], trace)
    elif "verdict" in entry:
        samples[entry["case"]][entry["sample"]].verdicts[entry["engine"]] = Verdict.from_json(entry["verdict"])
    elif entry["forget"] is True:
        del samples[entry["case"]]
    else:
        for sample in samples[entry["case"]].values():
            sample.verdicts.pop(entry["forget"], None)
