"""Show one case as it will be run, so that a person sees at once whether the file was read rightly."""

from punica_evals_tui.datatypes.errors import count
from punica_evals_tui.datatypes.jsontext import Json, as_text
from punica_evals_tui.datatypes.traces import is_message_list
from punica_evals_tui.importing.table import Row

_MOST_LINES = 14
_MOST_CHARACTERS = 800
_MOST_MESSAGES = 6


def first_case(lines: list[Row]) -> Row:
    return next((line for line in lines if not line.get("skip")), lines[0])


def preview(line: Row, messages: list[Json] | None) -> list[str]:
    """`messages` are what a model is sent. Without them, the target gets the input as it is."""
    if messages is None and is_message_list(line["input"]):
        messages = line["input"]
    parts = [(message["role"], message.get("content")) for message in messages or ()] or [("input", line["input"])]
    if left_out := len(parts[_MOST_MESSAGES:]):
        parts[1 : left_out + 1] = [("...", count(left_out, "more message"))]
    parts += [("then", turn) for turn in line.get("turns", ())]
    parts += [("recorded", reply) for reply in line.get("recorded", ())[:1]]
    parts.append(("expect", line.get("expect", "nothing: a person decides")))
    shown = ["", f"The first case, '{line['id']}', as it will be run:"]
    for name, value in parts:
        first, *others = _shortened(as_text(value))
        shown += [f"  {name:<9} {first}", *(f"{'':<12}{other}".rstrip() for other in others)]
    return [*shown, ""]


def _shortened(text: str) -> list[str]:
    """Keeps the end too, since choices and results stand there."""
    if len(text) > _MOST_CHARACTERS:
        text = f"{text[: _MOST_CHARACTERS // 2]} [...] {text[-_MOST_CHARACTERS // 2 :]}"
    lines = text.split("\n")
    return lines if len(lines) <= _MOST_LINES else [*lines[:5], "[...]", *lines[6 - _MOST_LINES :]]
