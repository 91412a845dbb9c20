"""Rows of named fields, and how to read them from jsonl or JSON."""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.errors import BadInput, Place, Problem, bad, clip, count, some, suggest
from punica_evals_tui.datatypes.json_values import Json, JsonObject, object_or_empty
from punica_evals_tui.importing.request import Request, simple
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.jsonl import explain, is_array, key_lines, read_objects

_FENCED = re.compile(r"(\s*)```\w*[ \r]*(\n.*\n)```\s*", re.DOTALL)
_LONGEST_LIST = 100_000


@dataclass(frozen=True)
class Table:
    """A file's rows, each with the line that it starts on."""

    file: File
    fields: list[str]
    rows: list[tuple[int, JsonObject]]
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
        return row_refusal(self.file.at(line), message, remedy)


def row_refusal(place: Place, message: str, remedy: str) -> BadInput:
    return bad(message, f"{remedy.rstrip('.')}. To leave the row out, add --skip-line {place.line}.", place)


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


def is_one_object(text: str) -> bool:
    """Whether a .json file is one object, rather than an array or jsonl."""
    first, _, rest = _unfenced(text).lstrip().partition("\n")
    is_jsonl = rest.lstrip().startswith("{") and isinstance(jsontext.json_or_text(first), dict)
    return not (is_array(first) or is_jsonl)


def read_json_rows(file: File, text: str, request: Request, *, as_document: bool = False) -> Table:
    """`as_document` is for one JSON object that is a row, or holds a list of them."""
    text = _unfenced(text)
    problems: list[Problem] = []
    notes: list[str] = []
    if as_document or request.rows or is_array(text):
        found = _rows_of_document(file, text, request, notes)
    else:
        found = read_objects(file, text, problems)
    rows = [(line, row) for line, row in found if line not in request.skip_line]
    problems = [problem for problem in problems if not problem.place or problem.place.line not in request.skip_line]
    if problems:
        raise BadInput(*problems)
    for path in [name for name in (*request.named_fields, *request.wanted_values()) if "." in name]:
        for _, row in rows:
            if (value := value_at(row, path)) is not None:
                row[path] = value
    return Table(file, list(dict.fromkeys(name for _, row in rows for name in row)), rows, notes=notes)


def value_at(value: Json, path: str) -> Json:
    """The part at a dotted path, where a key may have dots of its own. None if there is none."""
    steps = path.split(".")
    for length in range(len(steps), 0, -1):
        key, rest = ".".join(steps[:length]), ".".join(steps[length:])
        inner = object_or_empty(value).get(key)
        if isinstance(value, list) and length == 1:
            with suppress(LookupError):
                inner = jsontext.pick(value, key)
        if inner is not None and (found := value_at(inner, rest) if rest else inner) is not None:
            return found
    return None


def only_wanted_rows(table: Table, request: Request) -> Table:
    """Those that --where keeps."""
    rows = table.rows
    for flag, values in request.wanted_values().items():
        name = flag if flag in table.fields else next((n for n in table.fields if simple(n) == simple(flag)), None)
        if name is None:
            raise bad(f"there is no field '{flag}'", suggest(flag, table.fields), table.file.at(table.header_line))
        present = dict.fromkeys(clip(where_text(row.get(name)), 40) for _, row in rows)
        rows = [(line, row) for line, row in rows if where_text(row.get(name)) in values]
        if not rows:
            remedy = f"Its values are: {some(present, 12)}."
            raise bad(f"no row is left with {flag}={some(sorted(values))}", remedy, table.file.at())
    if len(rows) < len(table.rows):
        table.notes.append(f"left out {count(len(table.rows) - len(rows), 'row')} that --where doesn't keep")
    return replace(table, rows=rows)


def where_text(value: Json) -> str:
    """A value as --where compares it."""
    return "" if value is None else jsontext.as_text(value).strip().casefold()


def parse_document(file: File, text: str) -> Json:
    try:
        return jsontext.loads(text, unique_keys=True)
    except ValueError as error:
        remedy = 'Check the commas, brackets and straight "double quotes" here.'
        raise bad(explain(error), remedy, file.at(getattr(error, "lineno", None))) from None


def _unfenced(text: str) -> str:
    """Without a code fence around it all, and with every line where it was."""
    fenced = _FENCED.fullmatch(text)
    return fenced[1] + fenced[2] if fenced else text


def _rows_of_document(file: File, text: str, request: Request, notes: list[str]) -> Iterator[tuple[int, JsonObject]]:
    document = parse_document(file, text)
    lists = list(_lists_of_objects(document, ""))
    path = request.rows or ""
    if isinstance(document, dict) and not path:
        if not lists or any(request.names_input(name) for name in document):
            yield 1, document
            return
        if len(lists) > 1:
            raise bad(f"{some(lists)} could each hold the rows", "Choose with --rows PATH.", file.at())
        path = lists[0]
        notes.append(f"the rows are the list '{path}' (--rows picks another)")
    items = value_at(document, path) if path else document
    if not isinstance(items, list):
        raise bad(f"there is no list at '{path}'", suggest(path, lists), file.at())
    lines = {
        steps[-1]: line
        for steps, line in key_lines(text)
        if isinstance(steps[-1], int) and ".".join(map(str, steps[:-1])) == path
    }
    for index, item in enumerate(items):
        if not isinstance(item, dict):
            message = f"item {index + 1} of the list is not a JSON object"
            raise bad(message, 'Write it like {"question": "..."}.', file.at(lines.get(index - 1, 1)))
        yield lines.get(index, 1), item


def _lists_of_objects(value: Json, prefix: str) -> Iterator[str]:
    for key, inner in object_or_empty(value).items():
        if isinstance(inner, list) and inner and isinstance(inner[0], dict):
            yield prefix + key
        yield from _lists_of_objects(inner, f"{prefix}{key}.")
