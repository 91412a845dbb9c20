"""Rows of named fields, and how to read them from jsonl or a JSON array."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.errors import BadInput, Problem, bad
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.importing.request import Request
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.jsonl import explain, is_array, read_objects

Row = dict[str, Json]

_FENCED = re.compile(r"(\s*)```\w*[ \r]*(\n.*\n)```\s*", re.DOTALL)
_LONGEST_LIST = 100_000
_BETWEEN_ITEMS = re.compile(r"[\s,]*")


@dataclass(frozen=True)
class Table:
    """A file's rows, each with the line that it starts on."""

    file: File
    fields: list[str]
    rows: list[tuple[int, Row]]
    # Only a CSV has one.
    delimiter: str | None = None
    header_line: int = 1
    # What was left out, in sentences.
    notes: list[str] = field(default_factory=list)

    @property
    def untyped(self) -> bool:
        """Every value is text, whatever it stands for."""
        return self.delimiter is not None

    def refusal(self, line: int, message: str, remedy: str) -> BadInput:
        return row_refusal(self.file, line, message, remedy)


def row_refusal(file: File, line: int, message: str, remedy: str) -> BadInput:
    return bad(message, f"{remedy.rstrip('.')}. To leave the row out, add --skip-line {line}.", file.at(line))


def is_blank(value: Json) -> bool:
    return value in (None, []) or (isinstance(value, str) and not value.strip())


def parsed_cell(cell: str) -> Json:
    """A list or object in a CSV's cell, as JSON or as Python prints it. None for other text."""
    if not isinstance(value := jsontext.json_or_text(cell), str):
        return value
    try:
        with warnings.catch_warnings(action="ignore"):
            return jsontext.loads(jsontext.dumps(ast.literal_eval(cell[:_LONGEST_LIST])))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def holds_rows(text: str) -> bool:
    """Whether a .json file is an array or jsonl, rather than a JSON suite."""
    first, _, rest = _unfenced(text).lstrip().partition("\n")
    return is_array(first) or (rest.lstrip().startswith("{") and isinstance(jsontext.json_or_text(first), dict))


def read_json_rows(file: File, text: str, request: Request) -> Table:
    text = _unfenced(text)
    problems: list[Problem] = []
    found = _array_items(file, text) if is_array(text) else read_objects(file, text, problems)
    rows = [(line, row) for line, row in found if line not in request.skip_line]
    if problems := [
        problem for problem in problems if not problem.place or problem.place.line not in request.skip_line
    ]:
        raise BadInput(*problems)
    for path in (name for name in request.named_fields if "." in name):
        for _, row in rows:
            with suppress(LookupError):
                row.setdefault(path, jsontext.pick(row, path))
    return Table(file, list(dict.fromkeys(name for _, row in rows for name in row)), rows)


def _unfenced(text: str) -> str:
    """Without a code fence around it all, and with every line where it was."""
    fenced = _FENCED.fullmatch(text)
    return fenced[1] + fenced[2] if fenced else text


def _array_items(file: File, text: str) -> Iterator[tuple[int, Row]]:
    try:
        items = jsontext.loads(text, unique_keys=True)
    except ValueError as error:
        remedy = 'Check the commas, brackets and straight "double quotes" here.'
        raise bad(explain(error), remedy, file.at(getattr(error, "lineno", None))) from None
    decoder, line, start, end = json.JSONDecoder(), 1, 0, text.index("[") + 1
    for item in items:
        gap = _BETWEEN_ITEMS.match(text, end)
        assert gap
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        if not isinstance(item, dict):
            raise bad("this item is not a JSON object", 'Write it like {"question": "..."}.', file.at(line))
        yield line, item
        _, end = decoder.raw_decode(text, start)
