"""Answers as a CSV file for a person with a spreadsheet, and that person's verdicts read back from it."""

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.cases import INVISIBLE, Ruling
from punica_evals_tui.datatypes.errors import Place, bad, clip
from punica_evals_tui.datatypes.json_values import list_or_empty
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.datatypes.message_reader import read_input
from punica_evals_tui.datatypes.messages import Attachment, ToolCall, is_message_list
from punica_evals_tui.hub.review.awaiting import Row
from punica_evals_tui.workspace.disk import File

_COLUMNS = ("id", "question", "answer", "verdict", "note")
_RULINGS: dict[str, Ruling] = {
    **dict.fromkeys(("pass", "passed", "yes", "y", "true"), "pass"),
    **dict.fromkeys(("fail", "failed", "no", "n", "false"), "fail"),
}
# Excel holds 32,767 units in a cell, and a character takes up to two.
_CELL_CHARACTERS = 16_000
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_FORMULA_START = re.compile(r"""[\s"']*[=+\-@#＝＋－＠]|'""")
# Numbers, amounts, dates, times and truth values, which a spreadsheet would respell.
_VALUE = re.compile(
    r"(?=.*\d)(?:[\W\d]|[etz]|[ap]m|usd|eur|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}+)++"
    r"|\s*(?:true|false|wahr|falsch|vrai|faux)\s*",
    re.IGNORECASE | re.DOTALL,
)
_HEADER = re.compile(r"""(?i)(?:^|[,;\t])["\s]*verdict["\s]*(?:$|[,;\t])""")
# What a spreadsheet on Windows saves as plain "CSV", in Western languages.
_WINDOWS_ENCODING = "cp1252"
_MISREAD_BOM = codecs.BOM_UTF8.decode(_WINDOWS_ENCODING)


class Entry(NamedTuple):
    """One row of a returned sheet."""

    place: Place
    id: str
    # None where the sheet has no such column.
    answer: str | None
    verdict: Ruling | None
    note: str

    def shows_the_answer_of(self, row: Row) -> bool:
        exported = _cell(_answer_text(row))
        # An encoding that lacks a character has a question mark in its place.
        spellings = exported, exported.encode(_WINDOWS_ENCODING, "replace").decode(_WINDOWS_ENCODING)
        return self.answer is None or _comparable(self.answer) in map(_comparable, spellings)


def sheet_of(rows: Iterable[Row]) -> bytes:
    """It holds nobody's verdict. The BOM tells Excel that it is UTF-8."""
    text = io.StringIO()
    # No quotes in this row: a program that doesn't know the BOM would take them for a part of the first name.
    csv.writer(text).writerow(_COLUMNS)
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerows([_cell(row.id), _cell(_question_text(row)), _cell(_answer_text(row)), "", ""] for row in rows)
    return text.getvalue().encode("utf-8-sig")


def _question_text(row: Row) -> str:
    question = row.case.input
    if is_message_list(question):
        asked = [f"{message.role}: {message.text}" for message in read_input(question) if message.text]
    else:
        asked = [file.name if (file := Attachment.from_json(question)) else as_text(question)]
    return "\n\n".join([*asked, *map(as_text, list_or_empty((row.case.script or {}).get("turns")))])


def _answer_text(row: Row) -> str:
    calls = [f"[calls {call.name} {call.arguments_text}]" for call in map(ToolCall.from_json, row.tool_calls)]
    return "\n".join([*calls, "" if row.output is None else as_text(row.output)])


def _cell(text: str) -> str:
    """An apostrophe goes before whatever a spreadsheet would run, or take for a value."""
    # LibreOffice drops a tab from a cell of several lines.
    text = _CONTROLS.sub("\ufffd", text.replace("\r\n", "\n").replace("\r", "\n").replace("\t", "    "))
    if len(text) > _CELL_CHARACTERS:
        text = f"{text[:_CELL_CHARACTERS]} [and {len(text) - _CELL_CHARACTERS:,} more characters]"
    return f"'{text}" if _FORMULA_START.match(text) or _VALUE.fullmatch(text) else text


def _comparable(cell: str) -> str:
    """A spreadsheet may drop the apostrophe, change line ends and spaces, and write ? or ?? for one emoji."""
    visible = unicodedata.normalize("NFC", cell).translate(dict.fromkeys(map(ord, INVISIBLE)))
    return " ".join(re.sub(r"\?+", "?", visible).strip().lstrip("'").split())


def read_sheet(file: File) -> list[Entry]:
    """Raises BadInput at the first line that can't be read."""
    records = _records(file)
    line, header = next(records, (1, []))
    names = [name.strip().casefold() for name in header]
    if names and names[0].startswith(_MISREAD_BOM):
        remedy = "Its answers are garbled. To keep the verdicts, name the first column id and delete the column answer."
        raise bad("the spreadsheet did not open the file as UTF-8", remedy, file.at(line))
    for name in _COLUMNS:
        if names.count(name) > 1 or (name in ("id", "verdict") and name not in names):
            remedy = "Keep the first row as `awaiting --export` wrote it, and save the file as CSV."
            raise bad(f"the sheet needs one column named '{name}'", remedy, file.at(line))
    return [_entry(file.at(line), names, cells) for line, cells in records]


def _entry(place: Place, names: list[str], cells: list[str]) -> Entry:
    if any(cell.strip() for cell in cells[len(names) :]):
        raise bad("the row has more cells than the first row", "Put quotes around a note that has a comma.", place)
    named = dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
    word = unicodedata.normalize("NFKC", _comparable(named["verdict"])).casefold()
    verdict = _RULINGS.get(word.removesuffix("."))
    if word and verdict is None:
        raise bad(f"'{clip(word, 40)}' is no verdict", "Write pass or fail, or leave it empty.", place)
    note = named.get("note", "").replace("\r\n", "\n").strip()
    return Entry(place, _comparable(named["id"]).lower(), named.get("answer"), verdict, note)


def _records(file: File) -> Iterator[tuple[int, list[str]]]:
    """Each row that isn't empty, with the line on which it starts."""
    lines = io.StringIO(_text_of(file), newline="").readlines()
    # A title, or Excel's `sep=;`, may stand above the columns' names.
    above, header = next(((above, line) for above, line in enumerate(lines) if _HEADER.search(line)), (0, ""))
    lines[:above] = ["\n"] * above
    csv.field_size_limit(limits.LINE_BYTES)
    reader, start = csv.reader(lines, delimiter=max(",;\t", key=header.count), strict=True), 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise bad(f"this is not valid CSV ({error})", "Save it again from the spreadsheet.", file.at(start)) from None


def _text_of(file: File) -> str:
    """A spreadsheet saves UTF-8, UTF-16 with a BOM, or the system's own encoding."""
    data = file.read_bytes(limits.DATA_FILE_BYTES)
    if data.startswith(b"PK\x03\x04"):
        raise bad("this is a workbook, not a CSV file", "Save it as CSV UTF-8.", file.at())
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if is_wide else ("utf-8-sig", _WINDOWS_ENCODING):
        try:
            return data.decode(encoding)
        except UnicodeDecodeError:
            continue
    raise bad("the file's encoding is none that we read", "Save it as CSV UTF-8.", file.at())
