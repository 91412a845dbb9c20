"""An answer as it reads best: Markdown rendered, and code and JSON highlighted."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.datatypes.jsontext import json_or_text
from punica_evals_tui.display.text import safe, with_files_named

PREVIEW_CHARACTERS = 20_000
# Past this, an answer is shown as typed, since parsing it would hold up the screen.
_PARSED_UP_TO = 100_000
# A longer line is wrapped in pieces, so that its start shows without the rest being measured.
_PIECE = 5_000
_MARKDOWN_SIGN = re.compile(r"[*`|~]|^ *(?:[-+>#]|\d+[.)] |___)", re.MULTILINE)
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}\[\],:]|[^\s{}\[\],:"]+')


@dataclass(frozen=True)
class Rendered:
    """A value from a user or a model. Whatever it holds shows as text; `raw` shows it as typed."""

    value: Json
    raw: bool = False
    most: int = PREVIEW_CHARACTERS

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        value = with_files_named(self.value)
        is_text = isinstance(value, str)
        whole = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        text = safe(whole[: self.most])
        if not whole.strip():
            yield Text("(empty)", "italic dim")
        elif self.raw or len(text) > _PARSED_UP_TO:
            yield from _as_typed(text)
        elif len(whole) <= self.most and (not is_text or _is_json(whole)):
            yield from _json_lines(text)
        elif is_text and _MARKDOWN_SIGN.search(text):
            from punica_evals_tui.display.markdown_text import markdown_lines

            yield from markdown_lines(text, console, options.max_width)
        else:
            yield from _as_typed(text)
        if len(whole) > self.most:
            yield Text(f"… {len(whole) - self.most:,} more characters", "italic dim")


def _as_typed(text: str) -> Iterator[Text]:
    for row in text.rstrip("\n").split("\n"):
        for start in range(0, len(row) or 1, _PIECE):
            yield Text(row[start : start + _PIECE])


def _is_json(text: str) -> bool:
    return text.lstrip()[:1] in "{[" and isinstance(json_or_text(text), dict | list)


def _json_lines(text: str) -> Iterator[Text]:
    """Indented token by token. Parsing and writing it again would hide a repeated key, and respell numbers."""
    tokens, depth, row = _JSON_TOKEN.findall(text), 0, Text()
    for token, following in zip(tokens, [*tokens[1:], ""], strict=True):
        if token in ("}", "]"):
            yield row
            depth -= 1
            row = Text("  " * depth)
        row.append(": " if token == ":" else token, _token_style(token, following))
        if token in ("{", "[", ","):
            yield row
            if token != ",":
                depth += 1
            row = Text("  " * depth)
    yield row


def _token_style(token: str, following: str) -> str:
    if token[0] in "{}[],:":
        return "dim"
    if following == ":":
        return "blue"
    return "green" if token.startswith('"') else "yellow"
