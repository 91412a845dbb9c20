"""`.punica/evals/*.jsonl`: the cases."""

import sys
import unicodedata
from dataclasses import dataclass, field
from functools import lru_cache

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.cases import Case, Decision
from punica_evals_tui.datatypes.errors import BadInput, Problem, bad, nearest
from punica_evals_tui.datatypes.jsontext import Json, is_number
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.jsonl import BLANK, read_objects

_KEYS = {"id", "input", "expect", "category", "skip", "decisions"}
# These shape the conversation, and only under version 2 of evals.yaml.
SCRIPT_KEYS = ("turns", "tools", "toolResults")
_ALL_KEYS = {*_KEYS, *SCRIPT_KEYS, "recorded"}
# Keys that people write beside `expect`, though they belong inside it.
_BELONG_IN_EXPECT = {
    *("judge", "rubric", "contains", "containsAny", "excludes", "equals", "regex", "jsonSchema"),
    *("minWords", "maxWords", "minItems", "toolCalls", "excludesTools", "fields", "reference", "relevant"),
}
# These too, but a line that has an `expect` may well hold them for its own ends.
_OFTEN_OWN_KEYS = {"label", "number"}


@dataclass
class Dataset:
    """The cases of one file, by id."""

    file: File
    cases: dict[str, Case]
    warnings: list[str] = field(default_factory=list)
    # The bytes that `cases` stands for, so that an unchanged file isn't parsed again.
    data: bytes = b""
    takes_decisions: bool = True
    # Of the evals.yaml that names it.
    version: int = 1


def read_dataset(file: File, known: Dataset | None = None, version: int | None = None) -> Dataset:
    data = file.read_bytes(limits.DATA_FILE_BYTES)
    version = version or (known.version if known else 1)
    if known is not None and known.data == data and known.version == version:
        return known
    problems: list[Problem] = []
    dataset = Dataset(file, {}, data=data, version=version)
    ignored: dict[tuple[str, str], list[int]] = {}
    for line, row in read_objects(file, file.decode(data), problems):
        try:
            add_case(dataset, parse_case(row, file, line, version))
        except BadInput as error:
            problems += error.problems
        for key in row.keys() - _KEYS:
            if advice := _advice(key, row, version):
                ignored.setdefault((key, advice), []).append(line)
    if problems:
        raise BadInput(*problems)
    if not dataset.cases:
        raise bad("the dataset is empty", 'Add a line like {"id": "a", "input": "..."}.', file.at())
    for (key, advice), lines in sorted(ignored.items()):
        more = f" (and on {len(lines) - 1:,} more lines)" if lines[1:] else ""
        dataset.warnings.append(f"{file.at(lines[0])}: '{key}' is ignored{more}. {advice}")
    return dataset


def read_decisions(file: File) -> dict[str, tuple[Decision, ...]]:
    """By case id. Only the lines that may hold a decision are parsed, so this is quick on a large file."""
    text = file.read_text(limits.DATA_FILE_BYTES)
    found: dict[str, tuple[Decision, ...]] = {}
    end = 0
    try:
        while (at := text.find('"decisions"', end)) >= 0:
            start, end = text.rfind("\n", 0, at) + 1, text.find("\n", at) % (len(text) + 1)
            case = parse_case(jsontext.loads(text[start:end].strip(BLANK), unique_keys=True), file, 0)
            found[case.id] = found.get(case.id, ()) + case.decisions
    except (ValueError, TypeError, AttributeError, BadInput):
        read_dataset(file)  # raises, with the line and the remedy
        raise
    return found


def _advice(key: str, row: dict[str, Json], version: int) -> str | None:
    """For a key that we don't act on, though its writer probably expects us to."""
    if key in SCRIPT_KEYS:
        return "It needs `version: 2` in evals.yaml." if version < 2 else None
    if key in _BELONG_IN_EXPECT or (key in _OFTEN_OWN_KEYS and "expect" not in row):
        inside = "judge" if key == "rubric" else key
        return f'It belongs inside `expect`: "expect": {{"{inside}": ...}}.'
    meant = None if key in _ALL_KEYS else _meant(key)
    return f"Did you mean '{meant}'?" if meant and meant not in row else None


@lru_cache(maxsize=256)
def _meant(key: str) -> str | None:
    if key.strip().lower().startswith("expect"):
        return "expect"
    return nearest(key, sorted(_ALL_KEYS - {"id", "input"}), 0.8)


def add_case(dataset: Dataset, case: Case) -> None:
    if (first := dataset.cases.setdefault(case.id, case)) is not case:
        message = f"the id '{case.id}' on line {case.line} is already used on line {first.line}"
        raise bad(message, "Give each case its own id; ids are compared as text.", dataset.file.at(case.line))


def id_text(value: Json) -> str | None:
    if isinstance(value, str):
        return value if value.strip() else None
    return str(value) if is_number(value) else None


def category_name(value: Json) -> str:
    """Names that look the same are one category."""
    return sys.intern(unicodedata.normalize("NFC", (id_text(value) or "general").strip()))


def parse_case(row: dict[str, Json], file: File, line: int, version: int = 1) -> Case:
    for key in ("id", "input"):
        if key not in row:
            other = nearest(key, row.keys() - _KEYS)
            remedy = f"Rename '{other}'." if other else "Add it, or map other names with `punica-evals import`."
            raise bad(f"the case has no '{key}'", remedy, file.at(line))
    if (case_id := id_text(row["id"])) is None:
        raise bad("'id' must be text or a number, and not empty", 'Write it like "refund".', file.at(line))
    category, skip = row.get("category"), row.get("skip")
    if not (category is None or isinstance(category, str) or is_number(category)):
        raise bad(f"case '{case_id}': 'category' must be text", 'Write it like "fact".', file.at(line))
    if not (skip is None or isinstance(skip, bool)):
        raise bad(f"case '{case_id}': 'skip' must be true or false", "Leave out the quotes.", file.at(line))
    decisions = row.get("decisions")
    return Case(
        case_id,
        row["input"],
        row.get("expect"),
        category_name(category),
        line,
        bool(skip),
        () if decisions is None else _parse_decisions(decisions, file, line),
        _script(row) if version > 1 else None,
        row.get("recorded"),
    )


def _script(row: dict[str, Json]) -> dict[str, Json] | None:
    return {key: row[key] for key in SCRIPT_KEYS if row.get(key) is not None} or None


def _parse_decisions(entries: Json, file: File, line: int) -> tuple[Decision, ...]:
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and "output" in entry and entry.get("verdict") in ("pass", "fail") for entry in entries
    ):
        remedy = 'Write it like [{"output": "the answer", "verdict": "pass"}]; a verdict is pass or fail.'
        raise bad("'decisions' is not a list of decisions", remedy, file.at(line))
    return tuple(
        Decision(
            entry["output"],
            entry["verdict"],
            str(entry.get("inputHash") or "") or None,
            str(entry.get("note") or ""),
            str(entry.get("by") or ""),
            str(entry.get("at") or ""),
            tuple(calls) if isinstance(calls := entry.get("toolCalls"), list) else (),
            entry.get("spotCheck") is True,
        )
        for entry in entries
    )
