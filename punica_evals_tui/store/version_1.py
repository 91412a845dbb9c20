"""Reading a version 1 run record, which is a folder of JSON files, into a database. The files are never changed."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.jsontext import Json, dumps
from punica_evals_tui.datatypes.runs import RunHeader, SuiteSetup
from punica_evals_tui.datatypes.samples import Sample, Verdict
from punica_evals_tui.datatypes.traces import Trace
from punica_evals_tui.store import rows
from punica_evals_tui.store.database import DAMAGED_REMEDY, VERSION_1_FILE, Database, damaged
from punica_evals_tui.store.versions import parse_stored, require_version


def load_version_1(folder: Path, database: Database, *, with_samples: bool) -> None:
    """Without samples it loads only the header and the results, which is all that a list of runs needs."""
    try:
        database.execute("BEGIN")
        database.execute("DELETE FROM run")
        header = RunHeader.model_validate(_read(folder / VERSION_1_FILE))
        database.execute("INSERT INTO run VALUES (?)", [dumps(header.to_json())])
        for index in range(len(header.suites)):
            if (folder / f"{index + 1}.plan.json").exists():
                _load_suite(folder, database, index, with_samples)
        if with_samples:
            database.executemany(rows.PUT_AUDIT, ([dumps(entry)] for entry in _entries(folder / "audit.jsonl")))
        database.execute("COMMIT")
    except (OSError, ValueError, LookupError, TypeError):
        raise damaged(folder) from None
    finally:
        if database.in_transaction:
            database.execute("ROLLBACK")


def _read(path: Path) -> dict[str, Json]:
    return parse_stored(path.read_text("utf-8"), str(path), DAMAGED_REMEDY)


def _entries(path: Path) -> Iterator[dict[str, Json]]:
    with suppress(FileNotFoundError), path.open(encoding="utf-8", errors="replace", newline="\n") as stream:
        with suppress(ValueError):
            require_version(json.loads(stream.readline()), str(path), DAMAGED_REMEDY)
        for line in stream:
            # A damaged line counts as a missing call, which `resume` makes again.
            with suppress(ValueError):
                if line.endswith("\n"):
                    yield json.loads(line)


def _load_suite(folder: Path, database: Database, index: int, with_samples: bool) -> None:
    def path(name: str) -> Path:
        return folder / f"{index + 1}.{name}"

    plan = _read(path("plan.json"))
    setup = SuiteSetup.model_validate(plan["setup"])
    result = _read(path("result.json"))["result"] if path("result.json").exists() else None
    database.execute(
        "REPLACE INTO suites (suite, status, setup, result) VALUES (?, ?, ?, ?)",
        (index, result and result["status"], dumps(plan["setup"]), result and dumps(result)),
    )
    if not with_samples:
        return
    if baseline := _read(path("baseline.json"))["baseline"]:
        database.execute("INSERT INTO baselines VALUES (?, ?)", (index, dumps(baseline)))
    cases = (rows.case_row(Case(*row), lambda same: same) for row in plan["cases"])
    database.executemany(rows.PUT_CASE, ((index, position, *row) for position, row in enumerate(cases)))
    samples: dict[str, dict[int, Sample]] = {}
    for entry in _entries(path("journal.jsonl")):
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            if "approval" in entry:
                database.execute(rows.PUT_APPROVAL, (entry["approval"], index, rows.cell(entry["request"])))
            else:
                _apply(entry, samples)
    for sample in (sample for made in samples.values() for sample in made.values()):
        key = rows.key_cells(index, None, sample.case_id, sample.number)
        database.execute(rows.PUT_SAMPLE, key + rows.answer_row(sample.trace, []))
        database.execute(rows.PUT_SCORES, key + rows.scores_row(sample, sample.mark(setup)))


def _apply(entry: dict[str, Json], samples: dict[str, dict[int, Sample]]) -> None:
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
