"""Choose the check for a column of expected answers, and write each answer as an `expect`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.errors import bad, clip, count, some
from punica_evals_tui.datatypes.jsontext import Json, as_text
from punica_evals_tui.importing import promptfoo
from punica_evals_tui.importing.numbers import Cell, looks_like_a_number, notation_of, read_number
from punica_evals_tui.importing.request import Request, simple
from punica_evals_tui.importing.table import Table, parsed_cell

_CELL_ERRORS = {"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#ERROR!"}
_NO_ANSWER = {"n/a", "n.a.", "tbd", "todo", "-", "--", "–", "—", "?", "??", "???"}
_NO_NUMBER = _NO_ANSWER | {"na", "nan", "inf", "-inf", "null", "none", "nil", "unknown", "missing", "x", "\\n"}
_LABEL_FIELDS = {"label", "class", "intent", "sentiment"}
_OPPOSITES = [("yes", "no"), ("true", "false")]
_MOST_LABELS = 100
# No model repeats a longer text word for word.
_MOST_WORDS = 12
_WITH_UNIT = re.compile(r"(-?[0-9]+(?:[.,][0-9]+)*) ?[^\s0-9]+")
_LIST_OF_TEXTS = re.compile(r"""\[\s*["'].*["']\s*\]""", re.DOTALL)
# How a worked solution ends.
_RESULT = re.compile(
    r"(?:^|\s)####[ \t]*(?P<marked>\S.*)$"
    r"|\\boxed\{(?P<boxed>-?[0-9.,]+)\}[$\\\]\s.]*$"
    r"|\s(?:[Tt]he (?:final )?answer is:?|(?:Final a|A)nswer:|A:) ?\$?(?P<stated>-?[0-9][0-9,]*(?:\.[0-9]+)?)\.?$"
)


@dataclass
class Column:
    """The expected answers of a table, and what is known about them."""

    name: str
    cells: list[Cell]
    # How many different questions they answer.
    questions: int
    # False where the cases join a suite that has no label engine.
    may_be_labels: bool = True


@dataclass
class Expectations:
    """An `expect` for each cell of a column."""

    check: str
    expects: list[Json]
    notes: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)


def expectations_for(column: Column, table: Table, request: Request) -> Expectations:
    cells, check, notes = column.cells, request.expect_as, []
    decimal = request.decimal
    if check in (None, "number", "label") and (results := _results_of_solutions(cells, table)):
        cells, decimal = results, decimal or "point"
        notes.append(f"'{column.name}' holds worked solutions, so only the result at the end of each is expected")
    if check is None:
        check = _usual_check(column, cells, table)
    if check == "label":
        made = _as_labels(cells, table)
    elif check in ("number", "text") or (check == "expect" and request.expect_as is None):
        made = _cell_by_cell(cells, check, table, decimal, strict=request.expect_as == "number")
    elif check == "promptfoo":
        made = _from_promptfoo(cells, table)
    else:
        made = Expectations(check, [_expect(value, check) for _, value in cells])
    made.notes[:0] = notes
    return made


def _results_of_solutions(cells: list[Cell], table: Table) -> list[Cell] | None:
    endings = [_RESULT.search(value.strip()[-200:]) if isinstance(value, str) else None for _, value in cells]
    if sum(map(bool, endings)) * 2 < len(cells):
        return None
    results = []
    for (line, value), ending in zip(cells, endings, strict=True):
        if not ending and not looks_like_a_number(value):
            message = "most expected answers end in a result, such as '#### 12', and this one does not"
            raise table.refusal(line, message, "Add its result, or choose a check for whole answers with --expect-as")
        results.append((line, ending[ending.lastgroup or 0].strip() if ending else value))
    return results


def _usual_check(column: Column, cells: list[Cell], table: Table) -> str:
    if simple(column.name) == "expect":
        return "expect"
    for line, value in cells:
        if as_text(value) in _CELL_ERRORS:
            remedy = "Correct the cell, or keep it as text with --expect-as contains"
            raise table.refusal(line, f"'{value}' is a spreadsheet's error, not an answer", remedy)
        if promptfoo.is_assertion(value):
            remedy = "Read the column so with --expect-as promptfoo, or as text with --expect-as contains."
            raise bad(f"'{clip(value, 40)}' looks like an assertion of promptfoo's", remedy, table.file.at(line))
    listed = [(line, value) for line, value in cells if isinstance(value, str) and _LIST_OF_TEXTS.fullmatch(value)]
    if len(listed) * 2 > len(cells):
        message = f"'{clip(listed[0][1], 40)}' could list several right answers, or be the one right answer"
        remedy = "Add --expect-as containsAny to accept any of them, or --expect-as contains to require this text."
        raise bad(message, remedy, table.file.at(listed[0][0]))
    is_numeric = sum(looks_like_a_number(value) for _, value in cells) * 2 >= len(cells)
    if column.may_be_labels and _are_labels(column, [value for _, value in cells], is_numeric):
        return "label"
    long = [line for line, value in cells if isinstance(value, str) and _is_long(value)]
    if len(long) * 2 > len(cells):
        remedy = (
            "Add --expect-as judge to have a model compare each answer with it, --expect-as similarity to score "
            "shared words, --expect-as contains to require it word for word, or --expected '' to decide by hand."
        )
        message = f"'{column.name}' holds whole answers, which no model will repeat word for word"
        raise bad(message, remedy, table.file.at(long[0]))
    return "number" if is_numeric else "text"


def _is_long(text: str) -> bool:
    # The length is for scripts that have no spaces.
    return len(text.split()) > _MOST_WORDS or len(text.encode(errors="replace")) > 10 * _MOST_WORDS


def _are_labels(column: Column, values: list[Json], is_numeric: bool) -> bool:
    if any(isinstance(value, list | dict) for value in values):
        return False
    names = {as_text(value).strip().casefold() for value in values}
    if len(names) > _MOST_LABELS or any(len(name.split()) > 5 for name in names):
        return False
    if simple(column.name) in _LABEL_FIELDS and len(names) > 1:
        return True
    if any(names <= set(pair) for pair in _OPPOSITES) or all(re.fullmatch("[A-E]", as_text(value)) for value in values):
        return True
    repeats = column.questions / len(names)
    return not is_numeric and len(names) > 1 and repeats >= (1.25 if len(names) <= 4 else 2 if len(names) <= 12 else 4)


def _as_labels(cells: Sequence[Cell], table: Table) -> Expectations:
    spellings: dict[str, str] = {}
    expects = []
    for line, value in cells:
        if isinstance(value, list | dict):
            raise table.refusal(line, "a label is one value, not a list or an object", "Choose another --expect-as")
        name = " ".join(as_text(value).split())
        expects.append({"label": spellings.setdefault(name.casefold(), name)})
    # A label that no case expects must still be known, or "yes and no" would pass for "yes".
    letters = "ABCDE" if {"e"} & spellings.keys() else "ABCD"
    for family in (*_OPPOSITES, letters):
        if spellings.keys() <= {name.casefold() for name in family}:
            spellings = {name.casefold(): name for name in family} | spellings
    labels = sorted(spellings.values(), key=str.casefold)
    return Expectations("label", expects, [f"the labels are {some(labels, 12)}"], labels)


def _cell_by_cell(cells: list[Cell], check: str, table: Table, decimal: str | None, *, strict: bool) -> Expectations:
    """`contains` "18" would pass "180", so no number is checked that way, whatever else its column holds."""
    numbers = [(line, value) for line, value in cells if looks_like_a_number(value)]
    notation = notation_of(numbers, table, decimal) if check == "number" else "point"
    made, others = Expectations(check if check != "text" else "contains", []), []
    has_units = sum(bool(_WITH_UNIT.fullmatch(as_text(value))) for _, value in cells) > max(1, len(cells) / 2)
    for line, value in cells:
        text, number = as_text(value).strip(), read_number(value, notation)
        if check == "expect" and isinstance(written := _object_in(value, line, table), dict):
            made.expects.append(written)
        elif number is not None and check == "number":
            made.expects.append({"number": number})
        elif number is not None or (text.isdecimal() and not strict):
            # Not `number`, which takes the last one: "In 1969, on Apollo 11" is a right answer among others in words.
            made.expects.append(_whole_number(text))
        elif strict or text.casefold() in (_NO_NUMBER if check == "number" else _NO_ANSWER):
            what = "a number" if check == "number" else "an answer"
            remedy = "Correct or empty the cell, or keep the column as text with --expect-as contains"
            raise table.refusal(line, f"the expected value '{clip(text, 30)}' is not {what}", remedy)
        else:
            amount = _WITH_UNIT.fullmatch(text) if has_units else None
            made.expects.append(_expect(value, "contains") | (_whole_number(amount[1]) if amount else {}))
            others.append((line, text))
    if check == "number":
        rewritten = [value for _, value in numbers if isinstance(value, str) and re.search(r"[^0-9.-]", value)]
        made.notes += [f"'{value}' is read as {read_number(value, notation):.15g}" for value in rewritten[:1]]
        made.notes += [
            f"{count(len(others), 'value')} checked as text, since '{clip(text, 30)}' on line {line} is not a number"
            for line, text in others[:1]
        ]
    return made


def _whole_number(digits: str) -> dict[str, str]:
    return {"regex": rf"(?<![0-9])(?<![0-9][.,]){re.escape(digits)}(?![.,]?[0-9])"}


def _object_in(value: Json, line: int, table: Table) -> Json:
    if not (isinstance(value, str) and value.startswith("{")):
        return value
    if not isinstance(parsed := jsontext.json_or_text(value), dict):
        remedy = 'Write it like {"contains": ["Lima"]}, or keep it as text with --expect-as contains'
        raise table.refusal(line, "this 'expect' is not valid JSON", remedy)
    return parsed


def _from_promptfoo(cells: list[Cell], table: Table) -> Expectations:
    made = Expectations("promptfoo", [])
    for line, value in cells:
        try:
            made.expects.append(promptfoo.expect_from(value if isinstance(value, list) else [value]))
        except ValueError as error:
            raise table.refusal(line, str(error), "Change the cell, or import no checks with --expected ''") from None
    if any(re.search(r"(?<![a-z])contains(?:-a..)?:", as_text(value)) for _, value in cells):
        made.notes.append("our `contains` ignores case, as promptfoo's `icontains` does")
    return made


def _expect(value: Json, check: str) -> Json:
    if check in ("judge", "similarity"):
        return {"reference": value if isinstance(value, list) else as_text(value)}
    if check == "containsAny" and isinstance(value, str):
        value = items if isinstance(items := parsed_cell(value), list) else [value]
    if isinstance(value, dict):
        return {"equals": value}
    if isinstance(value, list):  # a list of ideal answers is a list of alternatives
        return {"containsAny" if check == "contains" else check: value}
    return {check: [as_text(value)] if check == "contains" else as_text(value)}
