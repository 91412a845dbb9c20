"""JSON as people save it: an object a line, and the lines of a document's parts."""

import json
import re
from collections.abc import Iterator

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.errors import Problem, bad
from punica_evals_tui.datatypes.json_values import JsonObject
from punica_evals_tui.workspace.disk import File

# A BOM can start any line of files that were joined with `cat`.
BLANK = " \t\r\ufeff"
MOST_PROBLEMS = 20
_OPENS_AN_ARRAY = re.compile(rf"[{BLANK}\n]*\[")
_TOKEN = re.compile(rf"({jsontext.STRING})(\s*:)?|[\[\]{{}},]", re.DOTALL)


def read_objects(file: File, text: str, problems: list[Problem]) -> Iterator[tuple[int, JsonObject]]:
    """Each line's number and object. Stops early once `problems` has enough to work on."""
    if is_array(text):
        remedy = "Write one object a line, with no brackets around them and no commas between them."
        raise bad("this is a JSON array, and a dataset is jsonl", remedy, file.at(1))
    for number, raw in enumerate(_lines(text), 1):
        if len(problems) >= MOST_PROBLEMS:
            return
        if not (line := raw.strip(BLANK)) or line.isspace():
            continue
        if is_too_long(line):
            message = f"the line is longer than the limit of {limits.LINE_BYTES // limits.MB} MB"
            problems.append(Problem(message, "Shorten the case.", file.at(number)))
            continue
        try:
            value = jsontext.loads(line, unique_keys=True)
        except ValueError as error:
            problems.append(Problem(explain(error), _remedy(line), file.at(number)))
            continue
        if isinstance(value, dict):
            yield number, value
        else:
            remedy = 'Write it like {"id": "a", "input": "..."}.'
            problems.append(Problem("the line is not a JSON object", remedy, file.at(number)))


def is_array(text: str) -> bool:
    return bool(_OPENS_AN_ARRAY.match(text))


def is_too_long(line: str) -> bool:
    return jsontext.exceeds_bytes(line, limits.LINE_BYTES)


def _lines(text: str) -> Iterator[str]:
    """One at a time. Only LF ends a line: JSON allows U+2028 and U+0085 inside a string."""
    start = 0
    while (end := text.find("\n", start)) >= 0:
        yield text[start:end]
        start = end + 1
    yield text[start:]


def key_lines(text: str) -> Iterator[tuple[tuple[str | int, ...], int]]:
    """The path and line of each key and each nested value's opening bracket."""
    path: list[str | int] = []
    line, seen = 1, 0
    for token in _TOKEN.finditer(text):
        line, seen = line + text.count("\n", seen, token.start()), token.start()
        if token[2] and path:
            path[-1] = token[1][1:-1]
            yield tuple(path), line
        elif token[0] in "[{":
            if path and isinstance(path[-1], int):
                yield tuple(path), line
            path.append(0 if token[0] == "[" else "")
        elif token[0] in "]}":
            del path[-1:]
        elif token[0] == "," and path and isinstance(path[-1], int):
            path[-1] += 1


def explain(error: ValueError) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"this is not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
    return f"this is not valid JSON: {error}"


def _remedy(line: str) -> str:
    if line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        return "Resolve the merge conflict: keep one line a case, with the decisions of both sides."
    if line.startswith(("#", "//")):
        return 'jsonl has no comments. Remove the line, or set "skip": true on a case.'
    if line.startswith("```"):
        return "Remove the ``` lines around the cases."
    if "\0" in line:
        return "Save the file as UTF-8."
    if "\r" in line:
        return "Save the file with LF or CRLF line ends."
    if re.search(r"[:,\[]\s*(?:NaN|-?Infinity|None|True|False)\s*[,}\]]", line):
        return "JSON's only words are true, false and null. Write null for a missing value."
    if line.endswith(","):
        return "Keep each case whole on one line, with no comma after it."
    if line.removesuffix("}").rstrip().endswith(","):
        return "Remove the comma before the closing brace."
    return 'Keep each case whole on one line, with straight "double quotes" and commas between its fields.'
