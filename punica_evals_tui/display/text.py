"""All text from users and models passes through here, so that whatever it holds shows as text."""

import re

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.datatypes.messages import Attachment

# Controls (ESC and C1 among them), bidi overrides, separators, and what can't be encoded.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_SHOWN_AT_MOST = 20_000
_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+);base64,([A-Za-z0-9+/=]{200,})")


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"


def safe(text: str) -> str:
    return _UNSAFE.sub(_escape, text.replace("\r\n", "\n")).replace("\t", "    ")


def inert_markup(markup: str) -> str:
    """For HTML and XML. As entities, `::error::` and `##[error]` read the same, and command no CI runner."""
    return markup.replace("::", "&#58;:").replace("##", "#&#35;")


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


def file_label(name: str, size: int) -> str:
    amount = f"{size / 1024**2:.1f} MB" if size >= 1024**2 else f"{size / 1024:.0f} KB" if size >= 1024 else f"{size} B"
    return f"[{name}, {amount}]"


def with_files_named(value: Json) -> Json:
    """Each attachment and data URL becomes its name and size. Their bytes say nothing, and would hold up a screen."""
    if isinstance(value, str):
        return _DATA_URL.sub(lambda url: file_label(url[1], len(url[2]) * 3 // 4), value)
    if attachment := Attachment.from_json(value):
        return file_label(attachment.name, attachment.size)
    if isinstance(value, list):
        return [with_files_named(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") == "base64" and isinstance(data := value.get("data"), str):  # as Anthropic writes a file
        return file_label(str(value.get("media_type", "a file")), len(data) * 3 // 4)
    return {key: with_files_named(item) for key, item in value.items()}


def value_text(value: Json) -> str:
    """Text as it is; anything else as YAML, which reads better than JSON."""
    value = with_files_named(value)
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
