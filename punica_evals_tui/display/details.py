"""An engine's `detail`, drawn by its shape, so that any engine that answers in one of these shapes gets its view."""

import json
from collections.abc import Callable

from rich.text import Text

from punica_evals_tui.datatypes.errors import count, some
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty
from punica_evals_tui.datatypes.jsontext import as_text, is_number
from punica_evals_tui.display.tables import Outline
from punica_evals_tui.display.text import block, line, one_line
from punica_evals_tui.display.timeline import arguments_text, differing_arguments

_ROWS = 100
_RIGHT_FIELDS_NAMED = 8
_GOOD, _BAD, _NEUTRAL = ("✓ ", "green"), ("✗ ", "red"), ("· ", "dim")
Rows = list[JsonObject]


def _marked(mark: tuple[str, str], text: str, style: str = "") -> Text:
    return line(*mark) + line(text, style)


def _pair(expected: str, actual: str) -> tuple[Text, Text]:
    return line("expected  ", "dim") + line(expected, "green"), line("actual    ", "dim") + line(actual, "red")


def _quoted(value: Json) -> str:
    """As JSON, so that the text "12" and the number 12 look different."""
    return json.dumps(value, ensure_ascii=False)


def _fields(rows: Rows) -> Outline:
    outline, right = Outline(), [as_text(row["path"]) for row in rows if row["ok"]]
    for row in [row for row in rows if not row["ok"]][:_ROWS]:
        actual = _quoted(row["actual"]) if row.get("found", True) else "(no such field)"
        outline.add(0, _marked(_BAD, as_text(row["path"]), "bold")).add(1, *_pair(_quoted(row["expected"]), actual))
    said = f"{len(right):,} of {count(len(rows), 'field')} right: {some(right, _RIGHT_FIELDS_NAMED)}"
    return outline.add(0, _marked(_GOOD, said, "dim") if right else None)


def _call(call: Json) -> str:
    if not (isinstance(call, dict) and "name" in call):
        return "(no such call)" if call is None else as_text(call)
    return f"{call['name']}({arguments_text(call.get('arguments'))})"


def _calls(rows: Rows) -> Outline:
    outline = Outline()
    for row in rows[:_ROWS]:
        expected, actual = row["expected"], row["actual"]
        if row["ok"]:
            outline.add(0, _marked(_NEUTRAL if expected is None else _GOOD, one_line(_call(actual), 100), "dim"))
        elif expected is None or actual is None:
            problem = "not expected" if expected is None else "not called"
            outline.add(0, _marked(_BAD, f"{problem}: ", "red") + line(_call(expected or actual)))
        else:
            outline.extend(_wrong_call(expected, actual))
    return outline


def _wrong_call(expected: Json, actual: Json) -> Outline:
    name, sides = "call", (_call(expected), _call(actual))
    if isinstance(expected, dict) and isinstance(actual, dict) and expected.get("name") == actual.get("name"):
        name, wanted, given = as_text(actual.get("name")), expected.get("arguments"), actual.get("arguments")
        if isinstance(wanted, dict) and isinstance(given, dict):
            # Arguments that the case doesn't list are free.
            given = {key: value for key, value in given.items() if key in wanted}
        sides = differing_arguments(wanted, given)
        if not wanted or sides[0] == sides[1]:
            # Its place or its schema is what is wrong, which the engine's reason says.
            return Outline().add(0, _marked(_BAD, _call(actual)))
    return Outline().add(0, _marked(_BAD, name, "bold")).add(1, *_pair(*sides))


def _ranked(rows: Rows) -> Outline:
    outline = Outline()
    for row in rows[:_ROWS]:
        relevant = is_number(grade := row["grade"]) and grade > 0
        head = _marked(_GOOD if relevant else _NEUTRAL, f"{row['rank']:>2}  {row['id']}", "bold" if relevant else "")
        remark = "  relevant" if grade == 1 else f"  relevant, grade {grade}"
        outline.add(0, head + line(remark if relevant else "", "green"))
        outline.add(3, line(as_text(row.get("text") or ""), "dim"))
    return outline.add(0, None if rows else Text("no source was found", "dim"))


def _claims(rows: Rows) -> Outline:
    outline = Outline()
    for row in sorted(rows, key=lambda row: bool(row["supported"]))[:_ROWS]:
        if row["supported"]:
            outline.add(0, _marked(_GOOD, as_text(row["claim"]), "dim"))
        else:
            outline.add(0, _marked(_BAD, "unsupported: ", "red") + line(as_text(row["claim"])))
            outline.add(1, line(as_text(row.get("reason") or ""), "dim"))
    return outline


# By key of `detail`: the keys that each of its rows must have, and what draws them.
_SHAPES: dict[str, tuple[set[str], Callable[[Rows], Outline]]] = {
    "fields": ({"path", "expected", "actual", "ok"}, _fields),
    "calls": ({"expected", "actual", "ok"}, _calls),
    "ranked": ({"rank", "id", "grade"}, _ranked),
    "claims": ({"claim", "supported"}, _claims),
}


def _rows_of(key: str, value: Json) -> Rows | None:
    """None unless the value has the shape that goes with its key."""
    if key not in _SHAPES or not isinstance(value, list):
        return None
    rows = [row for row in value if isinstance(row, dict) and _SHAPES[key][0] <= row.keys()]
    if key == "ranked" and not all(is_number(row["rank"]) for row in rows):
        return None
    return rows if len(rows) == len(value) else None


def detail_view(detail: Json, *, others: bool = True) -> Outline:
    """What has no known shape follows as YAML, unless `others` is false."""
    outline = Outline()
    if not isinstance(detail, dict):
        return outline.add(0, block(detail, "dim") if others and detail is not None else None)
    rest: JsonObject = {}
    for key, value in detail.items():
        if (rows := _rows_of(key, value)) is None:
            rest[key] = value
            continue
        outline.extend(_SHAPES[key][1](rows))
        if len(rows) > _ROWS:
            outline.add(0, Text(f"{len(rows):,} in all: see `show --json`", "italic dim"))
    if "ranked" in detail.keys() - rest.keys() and isinstance(rest.get("missing"), list):
        missing = some(map(as_text, list_or_empty(rest.pop("missing"))), 20)
        outline.add(0, _marked(_BAD, "relevant, and not found: ", "red") + line(missing) if missing else None)
    return outline.add(0, block(rest, "dim") if others and rest else None)
