"""`.punica/evals/*.jsonl`: the cases."""

import re
import sys
import unicodedata
from dataclasses import dataclass, field
from functools import lru_cache

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.cases import Case, Decision, Note
from punica_evals_tui.datatypes.errors import BadInput, Problem, bad, nearest
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty
from punica_evals_tui.datatypes.jsontext import is_number
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.jsonl import BLANK, read_objects

DECISIONS, TAGS, NOTES = "decisions", "tags", "reviewNotes"
# These shape the conversation.
SCRIPT_KEYS = ("turns", "tools", "toolResults")
_KEYS = {"id", "input", "expect", "category", "skip", "recorded", DECISIONS, TAGS, NOTES, *SCRIPT_KEYS}
# Keys that people write beside `expect`, though they belong inside it.
_BELONG_IN_EXPECT = {
    *("judge", "rubric", "contains", "containsAny", "excludes", "equals", "regex", "jsonSchema"),
    *("minWords", "maxWords", "minItems", "toolCalls", "excludesTools"),
}
# These too, but a line that has an `expect` may well hold them for its own ends.
_OFTEN_OWN_KEYS = {"label", "number", "fields", "reference", "relevant"}
# What other tools call `expect`.
_OTHER_NAMES_OF_EXPECT = {"assert", "asserts", "assertions", "ideal", "groundtruth", "ground_truth"}
# A key that is nearly one of these is taken for a misspelling only where its value has that type too.
_TYPES = {"category": str, "skip": bool, "turns": list, "tools": list, "toolResults": dict, DECISIONS: list}
_HOW_TO_ADD_A_CASE = (
    'Add a line such as {"id": "first", "input": "A question", "expect": {"contains": "a word of the right answer"}},'
    " or add many with `punica-evals import FILE --append --suite ID`, where ID is the suite's id."
)
_REVIEW_KEY = re.compile(f'"(?:{DECISIONS}|{TAGS}|{NOTES})"')
_DECISIONS_KEY = re.compile(f'"{DECISIONS}"')


@dataclass
class Dataset:
    """The cases of one file, by id."""

    file: File
    cases: dict[str, Case]
    # The bytes that `cases` stands for, so that an unchanged file isn't parsed again.
    data: bytes = b""
    takes_decisions: bool = True
    # The ids of the cases that have decisions, tags or notes, or had some before a write.
    reviewed: set[str] = field(default_factory=set)

    def reviewed_cases(self) -> list[Case]:
        return sorted((self.cases[case_id] for case_id in self.reviewed), key=lambda case: case.line)


def read_dataset(file: File, known: Dataset | None = None) -> Dataset:
    dataset = parse_dataset(file, file.read_bytes(limits.DATA_FILE_BYTES), known)
    if not dataset.cases:
        raise bad("the dataset is empty, so the suite has no case yet", _HOW_TO_ADD_A_CASE, file.at())
    return dataset


def parse_dataset(file: File, data: bytes, known: Dataset | None = None) -> Dataset:
    """It may have no case."""
    if known is not None and known.data == data:
        return known
    problems: list[Problem] = []
    dataset = Dataset(file, {}, data=data)
    for line, row in read_objects(file, file.decode(data), problems):
        try:
            add_case(dataset, parse_case(row, file, line))
        except BadInput as error:
            problems += error.problems
    if problems:
        raise BadInput(*problems)
    return dataset


def read_decisions(file: File) -> dict[str, tuple[Decision, ...]]:
    """By case id. Quick on a large file."""
    found: dict[str, tuple[Decision, ...]] = {}
    for case in _cases_with(_DECISIONS_KEY, file):
        found[case.id] = found.get(case.id, ()) + case.decisions
    return found


def read_reviewed(file: File) -> dict[str, Case]:
    """By id, the cases that have decisions, tags or notes. Quick on a large file."""
    found: dict[str, Case] = {}
    for case in _cases_with(_REVIEW_KEY, file):
        if case.id in found:
            read_dataset(file)  # raises, naming both lines
        if case.is_reviewed:
            found[case.id] = case
    return found


def _cases_with(key: re.Pattern[str], file: File) -> list[Case]:
    """Parses only the lines in which the key's name stands. Their cases have no line number."""
    text = file.read_text(limits.DATA_FILE_BYTES) + "\n"
    cases, end = [], 0
    try:
        while found := key.search(text, end):
            start, end = text.rfind("\n", 0, found.start()) + 1, text.index("\n", found.end())
            cases.append(parse_case(parse_line(text[start:end]), file, 0))
    except (ValueError, BadInput):
        read_dataset(file)  # raises, with the line and the remedy
        raise
    return cases


def parse_line(line: str) -> JsonObject:
    """Raises ValueError."""
    row = jsontext.loads(line.strip(BLANK + "\n"), unique_keys=True)
    if not isinstance(row, dict):
        raise ValueError("the line is not a JSON object")
    return row


@lru_cache(maxsize=256)
def _meant(key: str) -> str | None:
    """The key of ours that an unknown one nearly is."""
    lower = key.strip().lower()
    if lower.startswith("expect") or lower in _OTHER_NAMES_OF_EXPECT:
        return "expect"
    near = nearest(key.strip(), ["expect", *_TYPES], 0.8)
    # A longer word, such as `subcategory`, is a key of the user's own.
    return None if near and near.lower() in lower and len(lower) > len(near) + 1 else near


def _stray_keys(row: JsonObject) -> tuple[str, ...]:
    return tuple(sorted(key for key in row.keys() - _KEYS if _is_stray(key, row)))


def _is_stray(key: str, row: JsonObject) -> bool:
    """Whether the line says something with this key that a run would leave out."""
    meant = _meant(key)
    if key in _BELONG_IN_EXPECT:
        return True
    if key in _OFTEN_OWN_KEYS or meant == "expect":
        return row.get("expect") is None
    return meant is not None and meant not in row and isinstance(row[key], _TYPES[meant])


def remedy_for_stray(key: str) -> str:
    if meant := _meant(key):
        return f"Did you mean '{meant}'?"
    inside = "judge" if key == "rubric" else key
    return f'It belongs inside `expect`: "expect": {{"{inside}": ...}}.'


def add_case(dataset: Dataset, case: Case) -> None:
    if (first := dataset.cases.setdefault(case.id, case)) is not case:
        message = f"the id '{case.id}' on line {case.line} is already used on line {first.line}"
        raise bad(message, "Give each case its own id; ids are compared as text.", dataset.file.at(case.line))
    if case.is_reviewed:
        dataset.reviewed.add(case.id)


def id_text(value: Json) -> str | None:
    if isinstance(value, str):
        return value if value.strip() else None
    return str(value) if is_number(value) else None


def category_name(value: Json) -> str:
    """Names that look the same are one category."""
    return sys.intern(unicodedata.normalize("NFC", (id_text(value) or "general").strip()))


def parse_case(row: JsonObject, file: File, line: int) -> Case:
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
    if (decisions := decisions_in(row.get(DECISIONS))) is None:
        remedy = 'Write it like [{"output": "the answer", "verdict": "pass"}]; a verdict is pass or fail.'
        raise bad("'decisions' is not a list of decisions", remedy, file.at(line))
    return Case(
        id=case_id,
        input=row["input"],
        expect=row.get("expect"),
        category=category_name(category),
        line=line,
        skip=bool(skip),
        decisions=decisions,
        script={key: row[key] for key in SCRIPT_KEYS if row.get(key) is not None} or None,
        recorded=row.get("recorded"),
        tags=tags_in(row.get(TAGS)) or (),
        review_notes=notes_in(row.get(NOTES)) or (),
        stray_keys=_stray_keys(row),
    )


def decisions_in(entries: Json) -> tuple[Decision, ...] | None:
    """None where the value has another shape."""
    if not isinstance(entries, list):
        return () if entries is None else None
    decisions = []
    for entry in entries:
        if not isinstance(entry, dict) or "output" not in entry or entry.get("verdict") not in ("pass", "fail"):
            return None
        decision = Decision(
            output=entry["output"],
            verdict="pass" if entry["verdict"] == "pass" else "fail",
            input_hash=_text(entry, "inputHash") or None,
            note=_text(entry, "note"),
            by=_text(entry, "by"),
            at=_text(entry, "at"),
            tool_calls=tuple(list_or_empty(entry.get("toolCalls"))),
            spot_check=entry.get("spotCheck") is True,
        )
        decisions.append(decision)
    return tuple(decisions)


def tags_in(entries: Json) -> tuple[str, ...] | None:
    """None where the value has another shape: then the key is the user's own."""
    if not isinstance(entries, list):
        return () if entries is None else None
    tags = [entry for entry in entries if isinstance(entry, str)]
    return tuple(dict.fromkeys(tags)) if len(tags) == len(entries) else None


def notes_in(entries: Json) -> tuple[Note, ...] | None:
    """None where the value has another shape: then the key is the user's own."""
    if not isinstance(entries, list):
        return () if entries is None else None
    notes = [
        Note(_text(entry, "note"), _text(entry, "by"), _text(entry, "at"), entry.get("output"))
        for entry in entries
        if isinstance(entry, dict) and isinstance(entry.get("note"), str)
    ]
    return tuple(notes) if len(notes) == len(entries) else None


def _text(entry: JsonObject, key: str) -> str:
    return str(entry.get(key) or "")
