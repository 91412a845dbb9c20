"""Add an entry to a list in a person's YAML file. It only inserts, so every byte there stays."""

import codecs
import io
import textwrap
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedBase, CommentedSeq
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.errors import BadInput, bad
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.importing.writing import Change
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.yamlfile import parse_yaml

# Other tools would read these labels as true and false.
_FLAGS_IN_YAML_1_1 = {"yes", "no", "on", "off"}


def to_yaml(value: Json) -> str:
    yaml, stream = YAML(), io.StringIO()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = 4096
    yaml.dump(_styled(value), stream)
    return stream.getvalue()


def _styled(value: Json) -> Json:
    """As a person would write it: a prompt of several lines as a block, and a list of names on one line."""
    if isinstance(value, CommentedBase):  # it has a style and comments of its own
        return value
    if isinstance(value, dict):
        return {key: _styled(item) for key, item in value.items()}
    if isinstance(value, list):
        items = CommentedSeq(map(_styled, value))
        if all(isinstance(item, str) for item in value):
            items.fa.set_flow_style()
        return items
    if isinstance(value, str) and value.casefold() in _FLAGS_IN_YAML_1_1:
        return DoubleQuotedScalarString(value)
    is_block = isinstance(value, str) and "\n" in value and value.replace("\n", "").isprintable()
    return LiteralScalarString(value) if is_block else value


def with_entries(file: File, key: str, entries: list[dict[str, Json]], version: int) -> Change:
    """`version` is for a file that is missing or empty. An entry that is a CommentedMap keeps its comments."""
    data = file.read_bytes(limits.YAML_BYTES) if file.exists() else None
    text = file.decode(data or b"") or f"version: {version}\n"
    for entry in entries:
        text = _with_entry(file, text, key, entry)
    return Change(file, data, (codecs.BOM_UTF8 if data and data.startswith(codecs.BOM_UTF8) else b"") + text.encode())


def _with_entry(file: File, text: str, key: str, entry: dict[str, Json]) -> str:
    before = parse_yaml(text, file.name).data or {}
    roots = YAML(typ="safe", pure=True).compose_all(text)
    at, new = _insertion(text, next((root for root in roots if isinstance(root, MappingNode)), None), key, entry)
    changed = text[:at] + (new.replace("\n", "\r\n") if "\r\n" in text else new) + text[at:]
    if len(changed.encode()) > limits.YAML_BYTES:
        message = f"the file would be larger than the limit of {limits.YAML_BYTES // limits.MB} MB"
        raise bad(message, "Nothing was changed. Shorten it.", file.at())
    try:
        sound = parse_yaml(changed, file.name).data == before | {key: [*(before.get(key) or []), entry]}
    except BadInput:
        sound = False
    if not sound:
        remedy = f"Nothing was changed. Write '{key}:' as a plain list, or add this yourself:\n{to_yaml([entry])}"
        raise bad("an entry can't be added to this layout without rewriting it", remedy, file.at())
    return changed


def _insertion(text: str, root: Any, key: str, entry: dict[str, Json]) -> tuple[int, str]:
    pairs = root.value if isinstance(root, MappingNode) else []
    index = next((i for i, (name, _) in enumerate(pairs) if name.value == key), None)
    end = root.end_mark.index if pairs else len(text)
    if index is None:
        return _on_own_lines(text, end, to_yaml({key: [entry]}), pairs[0][0].start_mark.column if pairs else 0)
    name, entries = pairs[index]
    if isinstance(entries, SequenceNode) and entries.flow_style:
        if not entries.value:
            return entries.start_mark.index + 1, jsontext.readable(entry)
        return entries.value[-1].end_mark.index, ", " + jsontext.readable(entry)
    column = name.start_mark.column + 2 if isinstance(entries, ScalarNode) else entries.start_mark.column
    if pairs[index + 1 :]:
        end = text.rfind("\n", 0, pairs[index + 1][0].start_mark.index) + 1
    # Unindented comments and blank lines at the end belong to what follows.
    lines = text[:end].split("\n")
    while lines and (not lines[-1].strip() or lines[-1].startswith("#")):
        lines.pop()
    end = min(len("\n".join(lines)) + 1, len(text))
    return _on_own_lines(text, end, textwrap.dedent(to_yaml([entry])), column)


def _on_own_lines(text: str, at: int, block: str, column: int) -> tuple[int, str]:
    return at, ("" if text[:at].endswith("\n") else "\n") + textwrap.indent(block, " " * column)
