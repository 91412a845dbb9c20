"""All text from users and models passes through here, so that whatever it holds shows as text."""

import re

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from punica_evals_tui.datatypes.jsontext import Json

# Controls (ESC and C1 among them), bidi overrides, separators, and what can't be encoded.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_SHOWN_AT_MOST = 20_000


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"


def safe(text: str) -> str:
    return _UNSAFE.sub(_escape, text.replace("\r\n", "\n")).replace("\t", "    ")


def one_line(text: str, most: int = 400) -> str:
    return safe(text[:most]).replace("\n", " ") + ("..." if len(text) > most else "")


def plain(text: str, style: str = "") -> Text:
    """Never parsed as markup. The style is a span, so it doesn't spread to text added later."""
    return Text().append(safe(text), style)


def line(text: str, style: str = "") -> Text:
    return Text().append(one_line(text), style)


def shorten(name: str, width: int) -> str:
    """Cut in the middle, since names often differ only at the end."""
    name = safe(name).replace("\n", " ")
    if cell_len(name) <= width:
        return name
    end = name[len(name) - max(width, 0) // 2 :]
    while end and cell_len(end) > width // 2:
        end = end[1:]
    return f"{set_cell_size(name, width - cell_len(end) - 1)}…{end}" if width > 0 else ""


def fitted(text: Text, width: int) -> Text:
    """Exactly that wide: padded, or cut with an ellipsis."""
    text = text.copy()
    text.truncate(max(width, 1), overflow="ellipsis", pad=True)
    return text


def ends(left: Text, right: Text, width: int) -> Text:
    """One line with a text at each end. The left one is cut where they don't fit."""
    return Text.assemble(fitted(left, width - right.cell_len - 1), " ", right) if right else fitted(left, width)


def value_text(value: Json) -> str:
    """Text as it is; anything else as YAML, which reads better than JSON."""
    if isinstance(value, str):
        return value
    import yaml

    class Dumper(yaml.SafeDumper):
        """Writes text of several lines as it is. YAML's quoted form would double each line break."""

        def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
            return super().represent_scalar(tag, value, "|" if "\n" in value else style)

    dumped = yaml.dump(value, None, Dumper, allow_unicode=True, sort_keys=False, default_flow_style=None, width=10_000)
    return dumped.removesuffix("...\n").rstrip("\n")


def block(value: Json, style: str = "") -> Text:
    """A whole value, short of what would freeze a screen."""
    text = value_text(value)
    shown = plain(text[:_SHOWN_AT_MOST], style) if text.strip() else Text().append("(empty)", "italic dim")
    if len(text) > _SHOWN_AT_MOST:
        shown.append(f"\n... {len(text) - _SHOWN_AT_MOST:,} more characters: see `show --json`", "italic dim")
    return shown


def lines(*parts: Text | None) -> Text:
    return Text("\n").join(part for part in parts if part is not None)
