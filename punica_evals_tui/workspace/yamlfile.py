"""Read a person's YAML 1.2 as JSON values, with the line of every key, and say plainly what is wrong with it."""

import re
import warnings
from contextlib import suppress
from typing import NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.errors import BadInput, Place, bad, clip
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.validation import KeyPath, M, validate

# By path, with a list's indexes as text.
Lines = dict[tuple[str, ...], int]

_NOT_JSON_TAGS = {f"tag:yaml.org,2002:{tag}" for tag in ("binary", "set", "omap", "pairs")}
_NOT_FINITE = {".inf", "-.inf", "+.inf", ".nan"}
# Text copied from a web page has no-break spaces, which look like the spaces that YAML needs here.
_MISPLACED_SPACE = re.compile(r"^[ -]*(?:[\w.]+:)?\xa0", re.MULTILINE)


class _JsonConstructor(SafeConstructor):
    """Dates stay text, as the core schema of YAML 1.2 has it."""


for _tag in ("timestamp", "value"):
    _JsonConstructor.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_yaml_str)


class Document(NamedTuple):
    """A YAML file's content, and the line on which each part of it starts."""

    name: str
    data: Json
    lines: Lines | None = None

    def place(self, path: KeyPath = ()) -> Place:
        """The line of the deepest part of `path` that the file has."""
        lines = self.lines or {}
        found: tuple[str, ...] = ()
        for step in map(str, path):
            if (*found, step) in lines:
                found = (*found, step)
        return Place(self.name, lines.get(found, 1))

    def as_model(self, model: type[M]) -> M:
        return validate(model, {} if self.data is None else self.data, self.place)


def read_yaml(file: File) -> Document:
    return parse_yaml(file.read_text(limits.YAML_BYTES), file.name)


def parse_yaml(text: str, name: str) -> Document:
    _refuse_too_many_values(text, name)
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _JsonConstructor
    yaml.max_depth = limits.NESTING
    try:
        with warnings.catch_warnings(action="ignore"):
            roots = [node for node in yaml.compose_all(text) if not _is_blank(node)]
            if not roots:
                return Document(name, None)
            if len(roots) > 1:
                place = Place(name, _line(roots[1]))
                raise bad("a second YAML document starts here", "Remove the --- line above it.", place)
            _inspect(roots[0], name)
            data = yaml.constructor.construct_document(roots[0])
        return Document(name, jsontext.loads(jsontext.dumps(data)), {(): _line(roots[0])} | _lines(roots[0], ()))
    except MaxDepthExceededError as error:
        raise _too_deep(Place(name, error.problem_mark.line + 1)) from None
    except MarkedYAMLError as error:
        raise _syntax_error(error, text, name) from None
    except ReaderError as error:
        place = Place(name, text.count("\n", 0, error.position) + 1)
        remedy = "Remove it, and save the file as UTF-8."
        raise bad(f"YAML allows no control character (U+{error.character:04X})", remedy, place) from None
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError, OverflowError) as error:
        # ruamel raises plain errors for odd tagged scalars and directives, such as `!!int x`.
        message = f"this is not valid YAML ({clip(str(error), 60)})"
        raise bad(message, "Use plain text, numbers, lists and mappings.", Place(name, 1)) from None


def _refuse_too_many_values(text: str, name: str) -> None:
    """Counts with PyYAML's C parser, since ruamel takes many seconds to get as far as the limit."""
    if len(text) <= limits.YAML_NODES:
        return
    import yaml

    # The two lists have an entry for each open collection. A key doesn't count as a value.
    values, in_mapping, expects_key = 0, [False], [False]
    with suppress(yaml.YAMLError, UnicodeError):  # ruamel explains it
        for event in yaml.parse(text, yaml.CBaseLoader):
            if isinstance(event, yaml.CollectionEndEvent):
                in_mapping.pop()
                expects_key.pop()
            elif isinstance(event, yaml.NodeEvent):
                if not expects_key[-1]:
                    values += 1
                expects_key[-1] = in_mapping[-1] and not expects_key[-1]
            if isinstance(event, yaml.CollectionStartEvent):
                in_mapping.append(isinstance(event, yaml.MappingStartEvent))
                expects_key.append(in_mapping[-1])
            line = event.start_mark.line + 1 if event.start_mark else 1
            if len(in_mapping) > limits.NESTING + 1:
                raise _too_deep(Place(name, line))
            if values > limits.YAML_NODES:
                message = f"the file holds more than the limit of {limits.YAML_NODES:,} values"
                raise bad(message, "Shorten it. Cases belong in a dataset.", Place(name, line))


def _too_deep(place: Place) -> BadInput:
    return bad(f"nested deeper than the limit of {limits.NESTING} levels", "Flatten it.", place)


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1


def _is_blank(node: Node) -> bool:
    return isinstance(node, ScalarNode) and node.tag == "tag:yaml.org,2002:null"


def _lines(node: Node, path: tuple[str, ...]) -> Lines:
    if isinstance(node, MappingNode):
        children = [(key.value, key, value) for key, value in node.value]
    elif isinstance(node, SequenceNode):
        children = [(str(index), item, item) for index, item in enumerate(node.value)]
    else:
        children = []
    lines: Lines = {}
    for step, start, child in children:
        lines[*path, step] = _line(start)
        lines |= _lines(child, (*path, step))
    return lines


def _no_break_space(place: Place) -> BadInput:
    return bad("this line has a no-break space (U+00A0) where YAML needs a space", "Type its spaces again.", place)


def _syntax_error(error: MarkedYAMLError, text: str, name: str) -> BadInput:
    if space := _MISPLACED_SPACE.search(text):
        return _no_break_space(Place(name, text.count("\n", 0, space.end()) + 1))
    mark = error.problem_mark or error.context_mark
    line = mark.line + 1 if mark else 1
    source = "".join(text.split("\n")[line - 1 : line])
    context = ""
    if error.context and error.context_mark and error.context_mark.line + 1 != line:
        context = f" ({error.context} from line {error.context_mark.line + 1})"
    if "\t" in source:
        remedy = "Use spaces: YAML allows no tabs here."
    elif source.startswith("```"):
        remedy = "Remove the ``` lines around the YAML."
    elif "\n<<<<<<< " in f"\n{text}":
        remedy = "Resolve the merge conflict in this file."
    else:
        remedy = "Check the indentation and brackets, and quote text that holds ': ' or starts with a symbol."
    return bad(f"this is not valid YAML: {clip(str(error.problem))}{context}", remedy, Place(name, line))


def _inspect(root: Node, name: str) -> None:
    """Walk the nodes with aliases expanded, before anything is built from them."""
    nodes = size = 0
    stack = [(root, 1)]
    while stack:
        node, depth = stack.pop()
        place = Place(name, _line(node))
        nodes += 1
        if nodes > limits.YAML_NODES or size > limits.LINE_BYTES:
            message = f"with its aliases expanded, this passes the limit of {limits.YAML_NODES:,} values"
            raise bad(f"{message} or {limits.LINE_BYTES // limits.MB} MB", "Use fewer aliases.", place)
        if depth > limits.NESTING:
            raise _too_deep(place)
        is_float = node.tag == "tag:yaml.org,2002:float"
        if node.tag in _NOT_JSON_TAGS or (is_float and str(node.value).lower() in _NOT_FINITE):
            raise bad("JSON has no such value", "Use text, a finite number, a list or a mapping.", place)
        if isinstance(node, MappingNode):
            _check_keys(node, name)
            stack.extend((value, depth + 1) for _, value in node.value)
        elif isinstance(node, SequenceNode):
            stack.extend((item, depth + 1) for item in node.value)
        else:
            size += len(node.value.encode(errors="surrogatepass"))


def _check_keys(mapping: MappingNode, name: str) -> None:
    lines: dict[str, int] = {}
    for key, _ in mapping.value:
        line = _line(key)
        if not isinstance(key, ScalarNode):
            raise bad("a key must be text", "Put text with braces or brackets in quotes.", Place(name, line))
        if key.value.startswith("\xa0") and not key.style:
            raise _no_break_space(Place(name, line))
        if key.value in lines:
            message = f"the key '{key.value}' is given twice, first on line {lines[key.value]}"
            raise bad(message, "Keep one of them.", Place(name, line))
        lines[key.value] = line
