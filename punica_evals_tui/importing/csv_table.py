"""Read a CSV or TSV as a spreadsheet saves it, or as a person types or pastes it."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import bad, clip, count
from punica_evals_tui.datatypes.json_values import JsonObject
from punica_evals_tui.importing.request import Request
from punica_evals_tui.importing.table import Table
from punica_evals_tui.workspace.disk import File

# A title, a date and a note or two may stand above the header.
_HEADER_WITHIN = 12
_FENCE = re.compile(r"```\w*|~~~\w*")
# The line under a Markdown table's header.
_RULE = re.compile(r":?-+:?")
_TOTAL = re.compile(r"(?:grand |sub-?)?totals?:?|gesamt|summe|totale?|totaal|итого|合计|合計|总计", re.IGNORECASE)
_LAST_ROW_SUMMARY = re.compile(r"(?:(?:grand )?totals?\b[^?]{0,20}|sum|average|avg|mean|count):?", re.IGNORECASE)
# Not the punctuation of a sentence, or of a number such as 2,125.
_SEPARATORS: dict[str | None, str] = {",": r"(?<![0-9]),(?! )|,(?! |[0-9]{3}\b)", ";": r";(?!\s)"}
_LITERAL_QUOTES = "If quotes in this file are ordinary characters, add --quotes literal"


@dataclass(frozen=True)
class _Record:
    """One row as the CSV reader gives it, with the lines of the file that it takes."""

    line: int
    cells: list[str]
    source: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def is_fence(self) -> bool:
        return len(self.filled) == 1 and bool(_FENCE.fullmatch(self.filled[0]))


def read_csv(file: File, text: str, request: Request) -> Table:
    """The header is the first row that names an input; that also tells the delimiter."""
    if "\0" in text:
        raise bad("the file is not UTF-8 text", "Save it as CSV UTF-8.", file.at(1))
    csv.field_size_limit(limits.LINE_BYTES)
    lines = io.StringIO(text, newline="").readlines()
    delimiter, header_line = _find_header(file, lines, request)
    if delimiter == "\t" and request.quotes is None and _quotes_are_text(lines[header_line - 1 :]):
        request = replace(request, quotes="literal")
    if request.quotes != "literal":
        lines[header_line - 1 :] = _without_space_after_quotes(lines[header_line - 1 :], delimiter)
    header, *records = list(_records(file, lines, header_line, delimiter, request)) or [_Record(1, [], [])]
    fields = header.filled
    if twice := next((name for name in fields if fields.count(name) > 1), None):
        raise bad(f"the column '{twice}' is there twice", "Rename one of them.", file.at(header_line))
    table = Table(file, fields, [], delimiter, header_line)
    if any(line.strip() for line in lines[: header_line - 1]):
        table.notes.append(f"left out what stands above the header, which is on line {header_line}")
    if any(_FENCE.match(line) for line in lines[: header_line - 1]):
        records = _inside_fence(records, table)
    inputs = [index for index, name in enumerate(header.cells) if request.names_input(name)]
    rows = [record for record in records if _is_data(record, header) and record.line not in request.skip_line]
    for record in rows:
        if request.quotes is None:
            _refuse_merged_rows(record, header, table)
        if record.line not in request.keep_line:
            _refuse_summary(record, header, table, inputs, records if record is rows[-1] else None)
        table.rows.append((record.line, _named(record, header, table, request)))
    for index, name in enumerate(header.cells):
        if not name and any(any(record.cells[index : index + 1]) for record in rows):
            table.notes.append(f"left out column {index + 1}, which has no name")
    return table


def _records(
    file: File, lines: list[str], first: int, delimiter: str, request: Request, *, strict: bool = True
) -> Iterator[_Record]:
    quoting: Literal[0, 3] = csv.QUOTE_NONE if request.quotes == "literal" else csv.QUOTE_MINIMAL
    rest, read = lines[first - 1 :], 0
    reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=strict, quoting=quoting)
    try:
        for cells in reader:
            trimmed = [cell.replace("\r\n", "\n").replace("\r", "\n").strip() for cell in cells]
            yield _Record(first + read, trimmed, rest[read : reader.line_num])
            read = reader.line_num
    except csv.Error as error:
        remedy = f'Close each quoted cell, and double any quote inside it (""). {_LITERAL_QUOTES}.'
        raise bad(f"this is not valid CSV: {error}", remedy, file.at(first + read)) from None


def _without_space_after_quotes(lines: list[str], delimiter: str) -> list[str]:
    """A space after a quoted cell can't be seen, and the csv module refuses it."""
    between = re.escape(delimiter)
    quoted_cell = rf'(?<![^{between}\r\n])( *"(?:[^"]++|"")*+")(?: +(?![^{between}\r\n]))?'
    return io.StringIO(re.sub(quoted_cell, r"\1", "".join(lines)), newline="").readlines()


def _find_header(file: File, lines: list[str], request: Request) -> tuple[str, int]:
    stated = re.fullmatch(r'"?sep=(.)"?\s*', lines[0]) if lines else None
    delimiters = stated[1] if stated else "\t,;|" if file.path.suffix.lower() == ".tsv" else ",;\t|"
    start = [line[:10_000] for line in lines[:_HEADER_WITHIN]]
    candidates = [
        (delimiter, record)
        for delimiter in delimiters
        for record in _records(file, start, 1, delimiter, request, strict=False)
    ]
    if not candidates:
        return ",", 1
    delimiter, header = max(candidates, key=lambda candidate: _likeness_to_a_header(candidate[1], request))
    return delimiter, header.line


def _likeness_to_a_header(record: _Record, request: Request) -> tuple[bool, bool, int, int]:
    """It names an input, has several cells, comes early, and has many cells: in that order."""
    cells = record.filled
    return any(map(request.names_input, cells)), len(cells) > 1, -record.line, len(cells)


def _quotes_are_text(lines: list[str]) -> bool:
    """Whether a TSV was written with no quoting: each line is a row, and a cell only begins with a quotation."""
    rows = [line.rstrip("\r\n").split("\t") for line in lines if line.strip()]
    cells = [cell.strip() for row in rows for cell in row if cell.startswith('"')]
    is_regular = len({len(row) for row in rows}) == 1 and not any('""' in cell for cell in cells)
    return is_regular and any('"' in cell[1:-1] for cell in cells)


def _inside_fence(records: list[_Record], table: Table) -> list[_Record]:
    fences = [index for index, record in enumerate(records) if record.is_fence]
    if fences[1:]:
        remedy = "Keep one table in the file."
        raise bad("a second code block starts here", remedy, table.file.at(records[fences[1]].line))
    if fences and any(record.filled for record in records[fences[0] + 1 :]):
        table.notes.append(f"left out what follows the closing ``` on line {records[fences[0]].line}")
    return records[: fences[0]] if fences else records


def _is_data(record: _Record, header: _Record) -> bool:
    is_rule = record.line == header.line + 1 and all(map(_RULE.fullmatch, record.filled))
    # Files that were joined repeat their header, perhaps after a byte-order mark.
    repeats_header = [cell.lstrip("\ufeff") for cell in record.filled] == header.filled
    return bool(record.filled) and not is_rule and not repeats_header


def _refuse_merged_rows(record: _Record, header: _Record, table: Table) -> None:
    """A stray quote joins lines into one cell. It shows in that each of those lines would be a whole row."""
    lines = [line for line in record.source if line.strip()]
    has_doubled_quote = any('"' in cell for cell in record.cells)  # so whatever wrote it knew of quoting
    if len(lines) < 2 or has_doubled_quote or (len(header.cells) < 2 and table.delimiter != "\t"):
        return
    separator = re.compile(_SEPARATORS.get(table.delimiter) or re.escape(table.delimiter or ""))
    if all(len(separator.split(line)) == len(header.cells) for line in lines):
        last = record.line + len(record.source) - 1
        message = f"a quote joins lines {record.line} to {last} into one row, though each looks like a row of its own"
        raise bad(message, f"{_LITERAL_QUOTES}. If it is one row, add --quotes csv.", table.file.at(record.line))


def _refuse_summary(
    record: _Record, header: _Record, table: Table, inputs: list[int], all_if_last: list[_Record] | None
) -> None:
    """A total, a footnote or a stray fence would be sent as a question.

    `inputs` are the columns of the question. The last row comes with all the file's records, as it is looked at harder.
    """
    first = record.filled[0]
    asked = [cell for index, cell in enumerate(record.cells) if index in inputs]
    asks_something = any(cell != first and re.search(r"[^\W\d]", cell) for cell in asked)
    odd = record.is_fence or (not asks_something and _TOTAL.fullmatch(first))
    if all_if_last and not odd:
        above = [other for other in all_if_last if other.line < record.line]
        stands_apart = sum(not other.filled for other in above) in (1, 2, 3) and not above[-1].filled
        is_footnote = stands_apart and len(record.filled) == 1 < len(header.filled)
        odd = is_footnote or _TOTAL.fullmatch(first) or (not asks_something and _LAST_ROW_SUMMARY.fullmatch(first))
    if odd:
        message = f"'{clip(first, 40)}' looks like a total or a note, not a case"
        raise table.refusal(record.line, message, f"If it is a case, add --keep-line {record.line}")


def _named(record: _Record, header: _Record, table: Table, request: Request) -> JsonObject:
    width = max((index + 1 for index, name in enumerate(header.cells) if name), default=0)
    message = f"this row has {count(len(record.cells), 'cell')}, and the header {width}"
    if any(record.cells[width:]):
        raise table.refusal(record.line, message, "Put text that holds the delimiter in double quotes")
    # Where the header ends in a delimiter, a row that does so too has one empty cell that is no field's.
    ends_alike = table.delimiter == "|" and len(header.cells) > width and not record.cells[-1]
    if len(record.cells[:-1] if ends_alike else record.cells) < width and not request.short_rows:
        remedy = "Add the missing cell. If short rows lack only their last cells, add --short-rows"
        raise table.refusal(record.line, f"{message}, so its values may be in the wrong columns", remedy)
    return {name: cell for name, cell in zip(header.cells, record.cells, strict=False) if name and cell}
