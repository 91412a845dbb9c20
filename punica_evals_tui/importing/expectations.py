"""Choose the check for a column of expected answers, and write each answer as an `expect`."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.errors import bad, clip, count, some
from punica_evals_tui.datatypes.json_values import Json, object_or_empty
from punica_evals_tui.datatypes.jsontext import as_text, is_number
from punica_evals_tui.importing.request import Request, simple
from punica_evals_tui.importing.table import Table, parsed_cell

_CELL_ERRORS = {"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#ERROR!"}
_NO_ANSWER = {"n/a", "n.a.", "tbd", "todo", "-", "--", "–", "—", "?", "??", "???"}
_NO_NUMBER = _NO_ANSWER | {"na", "nan", "inf", "-inf", "null", "none", "nil", "unknown", "missing", "x", "\\n"}
_LABEL_FIELDS = {"label", "class", "intent", "sentiment"}
_OPPOSITES = [("yes", "no"), ("true", "false")]
_PROMPTFOO_CELL = re.compile(r"(?:not-)?(?:i?contains(?:-a..)?|llm-rubric|starts-with|regex):|is-json$")
# An object with one of these as its only key is a wrapper around the answer.
_WRAPPERS = {"answer", "output", "expected", "reference", "groundtruth", "response", "text"}
_MOST_LABELS = 100
# No model repeats a longer text word for word.
_MOST_WORDS = 12
_LIST_OF_TEXTS = re.compile(r"""\[\s*["'].*["']\s*\]""", re.DOTALL)
# How a worked solution ends.
_RESULT = re.compile(
    r"(?:^|\s)####[ \t]*(?P<marked>\S.*)$"
    r"|\\boxed\{(?P<boxed>-?[0-9.,]+)\}[$\\\]\s.]*$"
    r"|\s(?:[Tt]he (?:final )?answer is:?|(?:Final a|A)nswer:|A:) ?\$?(?P<stated>-?[0-9][0-9,]*(?:\.[0-9]+)?)\.?$"
)


# A line, and the expected value on it.
Cell = tuple[int, Json]


def _written_with(point: str, groups: str) -> re.Pattern[str]:
    # India groups digits in twos, but for the last three.
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{groups}][0-9]{{3}})+|[1-9][0-9]?(?:[{groups}][0-9]{{2}})+[{groups}][0-9]{{3}}"
    return re.compile(rf"([-+]?)({grouped}|0|[1-9][0-9]*|(?={point}))(?:{point}([0-9]{{1,17}}))?([eE][-+][0-9]{{2}})?")


_NOTATIONS = {"point": _written_with(r"\.", r",\s'’"), "comma": _written_with(",", r".\s'’")}
_SMALL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,8}")
_UNIT = re.compile(r"^([-+]?)[$€£¥₹]\s?|\s?[$€£¥₹%]$")
# A loss as accountants write it, which may also be a footnote or a range.
_UNCLEAR = re.compile(r"\([0-9][0-9.,\s]*\)|[0-9][0-9.,]*-")
# Longer ones are codes, and a float can't hold them.
_MOST_DIGITS = 15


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
    if check not in ("equals", "expect") and simple(column.name) != "expect":
        cells = [(line, _unwrapped(value, table)) for line, value in cells]
    if check in (None, "number", "label") and (results := _results_of_solutions(cells, table)):
        cells, decimal = results, decimal or "point"
        notes.append(f"'{column.name}' holds worked solutions, so only the result at the end of each is expected")
    if check is None:
        check = _usual_check(column, cells, table)
    if check == "label":
        made = _as_labels(cells, table)
    elif check in ("number", "text") or (check == "expect" and request.expect_as is None):
        made = _cell_by_cell(cells, check, table, decimal, strict=request.expect_as == "number")
    else:
        made = Expectations(check, [_expect(value, check) for _, value in cells])
    made.notes[:0] = notes
    return made


def looks_for_text(expect: Json) -> bool:
    return bool(object_or_empty(expect).keys() & {"contains", "containsAny", "number", "regex", "label"})


def _unwrapped(value: Json, table: Table) -> Json:
    """`{"answer": "Lima"}` is Lima. Another object in a CSV's cell is that object, as it is in jsonl."""
    parsed = parsed_cell(value) if isinstance(value, str) and value.startswith("{") else value
    if not isinstance(parsed, dict):
        return value
    if len(parsed) == 1 and simple(next(iter(parsed))) in _WRAPPERS:
        return next(iter(parsed.values()))
    return parsed if table.untyped else value


def _results_of_solutions(cells: list[Cell], table: Table) -> list[Cell] | None:
    endings = [_RESULT.search(value.strip()[-200:]) if isinstance(value, str) else None for _, value in cells]
    if sum(map(bool, endings)) * 2 < len(cells):
        return None
    results: list[Cell] = []
    for (line, value), ending in zip(cells, endings, strict=True):
        if not ending and not _looks_like_a_number(value):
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
        if isinstance(value, str) and _PROMPTFOO_CELL.match(value):
            remedy = "Read the column so with --expect-as promptfoo, or as text with --expect-as contains."
            raise bad(f"'{clip(value, 40)}' looks like an assertion of promptfoo's", remedy, table.file.at(line))
    listed = [(line, value) for line, value in cells if isinstance(value, str) and _LIST_OF_TEXTS.fullmatch(value)]
    if len(listed) * 2 > len(cells):
        message = f"'{clip(listed[0][1], 40)}' could list several right answers, or be the one right answer"
        remedy = "Add --expect-as containsAny to accept any of them, or --expect-as contains to require this text."
        raise bad(message, remedy, table.file.at(listed[0][0]))
    is_numeric = sum(_looks_like_a_number(value) for _, value in cells) * 2 >= len(cells)
    if column.may_be_labels and _are_labels(column, [value for _, value in cells], is_numeric):
        return "label"
    long = [line for line, value in cells if isinstance(value, str) and _is_long(value)]
    if len(long) * 2 > len(cells):
        if simple(column.name) == "reference":
            return "judge"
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
    expects: list[Json] = []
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
    numbers = [(line, value) for line, value in cells if _looks_like_a_number(value)]
    notation = _notation_of(numbers, table, decimal) if check == "number" else "point"
    made, others = Expectations(check if check != "text" else "contains", []), []
    for line, value in cells:
        text, number = as_text(value).strip(), _read_number(value, notation)
        if check == "expect" and isinstance(written := _object_in(value, line, table), dict):
            made.expects.append(written)
        elif number is not None and check == "number":
            made.expects.append({"number": number})
        elif number is not None or (text.isdecimal() and not strict):
            # Not `number`, which takes the last one: "In 1969, on Apollo 11" is a right answer among others in words.
            made.expects.append(_expect(text, "contains"))
        elif strict or text.casefold() in (_NO_NUMBER if check == "number" else _NO_ANSWER):
            what = "a number" if check == "number" else "an answer"
            remedy = "Correct or empty the cell, or keep the column as text with --expect-as contains"
            raise table.refusal(line, f"the expected value '{clip(text, 30)}' is not {what}", remedy)
        else:
            made.expects.append(_expect(value, "contains"))
            others.append((line, text))
    if check == "number":
        rewritten = [value for _, value in numbers if isinstance(value, str) and re.search(r"[^0-9.-]", value)]
        made.notes += [f"'{value}' is read as {_read_number(value, notation):.15g}" for value in rewritten[:1]]
        made.notes += [
            f"{count(len(others), 'value')} checked as text, since '{clip(text, 30)}' on line {line} is not a number"
            for line, text in others[:1]
        ]
    return made


def _object_in(value: Json, line: int, table: Table) -> Json:
    if not (isinstance(value, str) and value.startswith("{")):
        return value
    if not isinstance(parsed := jsontext.json_or_text(value), dict):
        remedy = 'Write it like {"contains": ["Lima"]}, or keep it as text with --expect-as contains'
        raise table.refusal(line, "this 'expect' is not valid JSON", remedy)
    return parsed


def _expect(value: Json, check: str) -> Json:
    if check in ("judge", "similarity"):
        return {"reference": value if isinstance(value, list) else as_text(value)}
    if check == "containsAny" and isinstance(value, str):
        value = items if isinstance(items := parsed_cell(value), list) else [value]
    if isinstance(value, dict):
        return {"equals": value}
    if check not in ("contains", "containsAny"):
        return {check: value if isinstance(value, list) else as_text(value)}
    # A list of ideal answers is a list of alternatives.
    answers: list[Json] = value if isinstance(value, list) else [as_text(value)]
    if all(re.fullmatch("[A-Z]", as_text(answer)) for answer in answers):
        # `contains` ignores case, and would find the answer A in "a guess".
        return {"regex": rf"\b[{''.join(map(as_text, answers))}]\b"}
    return {"containsAny" if isinstance(value, list) else "contains": answers, "match": "words"}


def _read_number(value: Json, notation: str) -> float | None:
    if not isinstance(value, str):
        return value if is_number(value) else None
    if _SMALL_INTEGER.fullmatch(value):  # most cells, and the same in either notation
        return int(value)
    # Full-width digits only: in a square or a fraction, folding would change the value.
    text = re.sub("[，-９]", lambda wide: unicodedata.normalize("NFKC", wide[0]), value[:80].strip())
    text = _UNIT.sub(lambda unit: unit[1] or "", text.replace("−", "-").removeprefix("'"))
    if not (parts := _NOTATIONS[notation].fullmatch(text)):
        return None
    sign, whole, decimals, exponent = parts[1].strip("+"), re.sub(r"\D", "", parts[2]), parts[3], parts[4]
    if len(whole) > _MOST_DIGITS or not (whole or decimals):
        return None
    if not (decimals or exponent):
        return int(sign + whole)
    number = float(f"{sign}{whole or 0}.{decimals or 0}{exponent or ''}")
    return int(number) if exponent and abs(number) < 10**_MOST_DIGITS and number == int(number) else number


def _looks_like_a_number(value: Json) -> bool:
    unclear = isinstance(value, str) and _UNCLEAR.fullmatch(value)
    return bool(unclear) or any(_read_number(value, notation) is not None for notation in _NOTATIONS)


def _notation_of(cells: Sequence[Cell], table: Table, chosen: str | None) -> str:
    """Which sign marks the decimals. Each cell looks like a number."""
    remedy = "Write numbers like -1234.5, or keep them as text with --expect-as contains"
    fitting = [chosen] if chosen else list(_NOTATIONS)
    for line, value in cells:
        fitting = [notation for notation in fitting if _read_number(value, notation) is not None]
        if not fitting and _UNCLEAR.fullmatch(as_text(value)):
            raise table.refusal(line, f"'{value}' can be read as several numbers", remedy)
        if not fitting:
            others = f"as --decimal {chosen} says" if chosen else "like the numbers above it"
            raise table.refusal(line, f"'{clip(as_text(value), 30)}' is not written {others}", remedy)
    differing = [(line, value) for line, value in cells if len({_read_number(value, each) for each in fitting}) > 1]
    if not differing:
        return fitting[0]
    if _decimal_point_is_likely(cells, [as_text(value) for _, value in differing], table):
        return "point"
    line, value = differing[0]
    point, comma = (f"{_read_number(value, notation):.15g}" for notation in _NOTATIONS)
    remedy = f"Add --decimal point for {point}, or --decimal comma for {comma}"
    raise table.refusal(line, f"'{value}' can be read as several numbers", remedy)


def _decimal_point_is_likely(cells: Sequence[Cell], differing: list[str], table: Table) -> bool:
    # Spreadsheets save with semicolons in the countries that write a decimal comma.
    if table.delimiter == ";":
        return False
    if not any("," in value for value in differing):
        return True
    # Whoever writes 18 with no decimals writes one and a half as 1,5 and not as 1,500.
    has_bare_integer = any(str(value).lstrip("-").isdigit() for _, value in cells)
    return has_bare_integer and any(re.search(r",[0-9]{2}0", value) for value in differing)
