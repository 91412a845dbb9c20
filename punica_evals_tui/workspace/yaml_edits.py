"""Edit a person's YAML file. Only the edited span changes, so comments, layout and line ends stay.

Each edit takes the file's bytes and gives new ones. It is read back before it is returned, and a layout in which it
would mean something else is refused.
"""

import codecs
import io
import re
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedBase, CommentedMap, CommentedSeq
from ruamel.yaml.nodes import CollectionNode, MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.errors import BadInput, bad
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.validation import KeyPath
from punica_evals_tui.workspace.yamlfile import parse_yaml

# Other tools would read these labels as true and false.
_FLAGS_IN_YAML_1_1 = {"yes", "no", "on", "off"}


@dataclass(frozen=True)
class _Splice:
    """New text for the characters from `start` up to `end`."""

    start: int
    end: int
    text: str


def to_yaml(value: Json) -> str:
    yaml, stream = YAML(), io.StringIO()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = 4096
    yaml.dump(_styled(value), stream)
    return stream.getvalue()


def with_value(file: File, data: bytes, path: KeyPath, value: Json) -> bytes:
    """Sets the value at `path`, such as ["suites", 0, "samples"]. Missing keys are added, and an index one past a
    list's end adds an entry."""
    text = file.decode(data)
    wanted = _set(parse_yaml(text, file.name).data, path, value)
    remedy = f"Set '{_dotted(path)}' yourself, to: {_on_one_line(value)}"
    return _first_sound(file, data, _ways_to_set(text, _root(text), path, value), wanted, remedy)


def with_entry(file: File, data: bytes, key: str, entry: Json) -> bytes:
    """Adds an entry to the list under a top-level key. An entry that ruamel has read keeps its comments."""
    content = parse_yaml(file.decode(data), file.name).data
    entries = content.get(key) if isinstance(content, dict) else None
    if isinstance(entries, list):
        return with_value(file, data, [key, len(entries)], entry)
    return with_value(file, data, [key], [entry])


def without_key(file: File, data: bytes, path: KeyPath) -> bytes:
    """Removes the key at `path`, with its value."""
    text = file.decode(data)
    wanted = parse_yaml(text, file.name).data
    parent, node = wanted, _root(text)
    for step in path[:-1]:
        parent, node = _item(parent, step), _child(node, step)
    if not isinstance(parent, dict) or str(path[-1]) not in parent:
        return data
    del parent[str(path[-1])]
    ways = _ways_to_remove(text, node, str(path[-1])) if isinstance(node, MappingNode) else ()
    return _first_sound(file, data, ways, wanted, f"Remove '{_dotted(path)}' yourself.")


def _first_sound(file: File, data: bytes, ways: Iterable[_Splice], wanted: Json, remedy: str) -> bytes:
    text = file.decode(data)
    mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
    for way in ways:
        new = way.text.replace("\n", "\r\n") if "\r\n" in text else way.text
        changed = text[: way.start] + new + text[way.end :]
        with suppress(BadInput, UnicodeError):
            if not jsontext.same_json(parse_yaml(changed, file.name).data, wanted):
                continue
            result = mark + changed.encode()
            break
    else:
        raise bad("this layout can't be edited without rewriting it", f"Nothing was changed. {remedy}", file.at())
    if len(result) > limits.YAML_BYTES:
        message = f"the file would be larger than the limit of {limits.YAML_BYTES // limits.MB} MB"
        raise bad(message, "Nothing was changed. Shorten it.", file.at())
    return result


def _ways_to_set(text: str, root: Node | None, path: KeyPath, value: Json) -> Iterator[_Splice]:
    """The smallest edit first."""
    if root is None:
        yield _on_own_lines(text, len(text), to_yaml(_set(None, path, value)), 0)
        return
    parent = node = root
    for depth, step in enumerate(path):
        if (child := _child(node, step)) is None:
            value = _set(None, path[depth + 1 :], value)
            if isinstance(node, CollectionNode):
                yield from _ways_to_add(text, node, step, value)
                return
            # The key has nothing after it yet.
            value, path = _set(None, [step], value), path[:depth]
            break
        parent, node = node, child
    yield from _ways_to_replace(text, parent, path[-1], node, value)


def _ways_to_replace(text: str, parent: Node, step: str | int, node: Node, value: Json) -> Iterator[_Splice]:
    start, end = node.start_mark.index, _end(text, node)
    in_brackets = isinstance(parent, CollectionNode) and parent.flow_style
    key = _key(parent, step)
    if key and isinstance(node, ScalarNode) and not node.value and not node.style:
        start = end = text.find(":", key.end_mark.index) + 1
        if isinstance(value, dict | list) and value and not in_brackets:
            block = textwrap.dedent(to_yaml(value))
            yield _on_own_lines(text, _end_of_block(text, end), block, key.start_mark.column + 2)
        yield _Splice(start, end, " " + _on_one_line(value))
        return
    if isinstance(node, ScalarNode) and isinstance(value, str):
        if node.style:
            yield from _ways_within_text(text, node, value)
        if "\n" in value and not in_brackets:
            header, _, block = to_yaml({"key": value}).removeprefix("key: ").partition("\n")
            indented = textwrap.indent(block, " " * parent.start_mark.column).removesuffix("\n")
            yield _Splice(start, end, f"{header}\n{indented}")
    yield _Splice(start, end, _on_one_line(value))
    yield _Splice(start, end, jsontext.readable(value))


def _ways_within_text(text: str, node: ScalarNode, new: str) -> Iterator[_Splice]:
    """Changes only the characters that differ, so that a long prompt keeps its style and its other lines."""
    old = node.value
    places = _places_of_characters(text, node)
    if not places:
        return
    same_start = _shared_start(old, new)
    same_end = _shared_start(old[same_start:][::-1], new[same_start:][::-1])
    # Spaces and line breaks are written in many ways, so the edit reaches to the nearest other characters.
    head, tail = old[:same_start].rstrip(), old[len(old) - same_end :].lstrip()
    middle = new[len(head) : len(new) - len(tail)]
    start = places[len(head) - 1] + 1 if head else min(places.values())
    end = places[len(old) - len(tail)] if tail else max(places.values()) + 1
    if not tail and node.style in "|>":
        middle = middle.rstrip("\n")
    indent = re.search(r"\n( *)\S", text[node.start_mark.index : node.end_mark.index])
    yield _Splice(start, end, re.sub(r"\n(?!\n)", "\n" + (indent[1] if indent else ""), middle))


def _places_of_characters(text: str, node: ScalarNode) -> dict[int, int]:
    """For each visible character of the value, by its index, where the file has it. Empty if one is escaped."""
    at = _end_of_line(text, node.start_mark.index) if node.style in "|>" else node.start_mark.index + 1
    places = {}
    for index, character in enumerate(node.value):
        if not character.isspace():
            places[index] = text.find(character, at, node.end_mark.index)
            if places[index] < 0:
                return {}
            at = places[index] + 1
    return places


def _shared_start(one: str, other: str) -> int:
    differing = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _ways_to_add(text: str, node: CollectionNode, step: str | int, value: Json) -> Iterator[_Splice]:
    is_mapping = isinstance(node, MappingNode)
    if not node.flow_style:
        block = textwrap.dedent(to_yaml({str(step): value} if is_mapping else [value]))
        yield _on_own_lines(text, _end_of_block(text, _end(text, node)), block, node.start_mark.column)
        return
    at = _end(text, _values(node)[-1]) if node.value else node.start_mark.index + 1
    comma = ", " if node.value else ""
    for write in (_on_one_line, jsontext.readable):
        yield _Splice(at, at, f"{comma}{write(str(step))}: {write(value)}" if is_mapping else comma + write(value))


def _ways_to_remove(text: str, node: MappingNode, name: str) -> Iterator[_Splice]:
    for index, (key, value) in enumerate(node.value):
        if key.value != name:
            continue
        start, end = key.start_mark.index, _end(text, value)
        if len(node.value) == 1:
            yield _Splice(node.start_mark.index, _end(text, node), "{}")
        line_start = text.rfind("\n", 0, start) + 1
        if not node.flow_style and not text[line_start:start].strip():
            yield _Splice(line_start, _end_of_line(text, end), "")
        if index + 1 < len(node.value):
            yield _Splice(start, node.value[index + 1][0].start_mark.index, "")
        elif index:
            yield _Splice(_end(text, node.value[index - 1][1]), end, "")


def _root(text: str) -> Node | None:
    roots = YAML(typ="safe", pure=True).compose_all(text)
    return next((root for root in roots if isinstance(root, CollectionNode)), None)


def _key(node: Node | None, step: str | int) -> Node | None:
    pairs = node.value if isinstance(node, MappingNode) else []
    return next((key for key, _ in pairs if key.value == step), None)


def _child(node: Node | None, step: str | int) -> Node | None:
    if isinstance(node, MappingNode):
        return next((value for key, value in node.value if key.value == step), None)
    if isinstance(node, SequenceNode) and isinstance(step, int) and step < len(node.value):
        return _values(node)[step]
    return None


def _values(node: CollectionNode) -> list[Node]:
    return [value for _, value in node.value] if isinstance(node, MappingNode) else list(node.value)


def _end(text: str, node: Node) -> int:
    """Just after the node's last character. ruamel counts the comments and blank lines after a block as its own."""
    end = int(node.end_mark.index)
    if isinstance(node, CollectionNode) and not node.flow_style:
        lines = text[:end].split("\n")
        last = _values(node)[-1]
        # An alias has the place of its anchor, and an empty value that of whatever follows it.
        is_in_place = last.start_mark.index > node.start_mark.index and (last.value or isinstance(last, CollectionNode))
        if is_in_place:
            return _end(text, last)
        while not lines[-1].strip() or lines[-1].lstrip().startswith("#"):
            lines.pop()
        end = len("\n".join(lines))
    return len(text[:end].rstrip())


def _end_of_line(text: str, at: int) -> int:
    line_break = text.find("\n", at)
    return len(text) if line_break < 0 else line_break + 1


def _end_of_block(text: str, at: int) -> int:
    """After the line at `at`, and after the indented comments that follow it."""
    at = _end_of_line(text, at)
    comments = re.compile(r"(?:[ \r]*\n)* +#.*\n?").match
    while found := comments(text, at):
        at = found.end()
    return at


def _on_own_lines(text: str, at: int, block: str, column: int) -> _Splice:
    start = "" if at == 0 or text[:at].endswith("\n") else "\n"
    return _Splice(at, at, start + textwrap.indent(block, " " * column))


def _on_one_line(value: Json) -> str:
    yaml, stream = YAML(), io.StringIO()
    yaml.default_flow_style, yaml.width = True, limits.YAML_BYTES
    yaml.dump({"key": jsontext.loads(jsontext.dumps(value))}, stream)
    return stream.getvalue().strip().removeprefix("{key: ").removesuffix("}")


def _styled(value: Json) -> object:
    """As a person would write it: a long prompt as a block, and a threshold or a list of names on one line."""
    if isinstance(value, CommentedBase):  # it has a style and comments of its own
        return value
    if isinstance(value, dict):
        mapping = CommentedMap((key, _styled(item)) for key, item in value.items())
        if "min" in value and not any(isinstance(item, str | list | dict) for item in value.values()):
            mapping.fa.set_flow_style()
        return mapping
    if isinstance(value, list):
        items = CommentedSeq(map(_styled, value))
        if all(isinstance(item, str) and "\n" not in item for item in value):
            items.fa.set_flow_style()
        return items
    if isinstance(value, str) and value.casefold() in _FLAGS_IN_YAML_1_1:
        return DoubleQuotedScalarString(value)
    if isinstance(value, str) and "\n" in value and value.replace("\n", "").isprintable() and value.strip():
        return LiteralScalarString(value)
    return value


def _item(data: Json, step: str | int) -> Json:
    if isinstance(data, dict):
        return data.get(str(step))
    return data[step] if isinstance(data, list) and isinstance(step, int) and step < len(data) else None


def _set(data: Json, path: KeyPath, value: Json) -> Json:
    """A copy of `data` with the value at `path`."""
    if not path:
        return value
    step, inner = path[0], _set(_item(data, path[0]), path[1:], value)
    if isinstance(step, int):
        items = data if isinstance(data, list) else []
        return [*items[:step], inner, *items[step + 1 :]]
    return (data if isinstance(data, dict) else {}) | {step: inner}


def _dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))
