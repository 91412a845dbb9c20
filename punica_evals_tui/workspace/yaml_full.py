"""Read any YAML 1.2 with ruamel, and say in plain words what is wrong with a file."""

import re
import warnings
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer, MaxDepthExceededError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.errors import BadInput, Place, bad, clip
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.workspace.yaml_simple import Lines, too_deep, too_many_values

_NOT_JSON_TAGS = {f"tag:yaml.org,2002:{tag}" for tag in ("binary", "set", "omap", "pairs")}
_NOT_FINITE = {".inf", "-.inf", "+.inf", ".nan"}
# Text copied from a web page has no-break spaces, which look like the spaces that YAML needs here.
_MISPLACED_SPACE = re.compile(r"^[ -]*(?:[\w.]+:)?\xa0", re.MULTILINE)


class _JsonConstructor(SafeConstructor):
    """Dates stay text, as the core schema of YAML 1.2 has it."""


for _tag in ("timestamp", "value"):
    _JsonConstructor.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_yaml_str)


class _TooManyValues(MarkedYAMLError):
    """The file passed the limit while it was being parsed."""


class _CountingComposer(Composer):
    """Stops at the limit on values, since parsing all of a huge file takes a minute."""

    values = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        is_key = isinstance(parent, MappingNode) and index is None
        self.values += not is_key
        if self.values > limits.YAML_NODES:
            raise _TooManyValues(problem_mark=self.parser.peek_event().start_mark)
        return super().compose_node(parent, index)


def read_full(text: str, name: str) -> tuple[Json, Lines]:
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer, yaml.Constructor = _CountingComposer, _JsonConstructor
    yaml.max_depth = limits.NESTING
    try:
        with warnings.catch_warnings(action="ignore"):
            documents = [node for node in yaml.compose_all(text) if not _is_blank(node)]
            if not documents:
                return None, {}
            if len(documents) > 1:
                place = Place(name, documents[1].start_mark.line + 1)
                raise bad("a second YAML document starts here", "Remove the --- line above it.", place)
            _inspect(documents[0], name)
            data = yaml.constructor.construct_document(documents[0])
        return jsontext.loads(jsontext.dumps(data)), {(): documents[0].start_mark.line + 1} | _lines(documents[0], ())
    except _TooManyValues as error:
        raise too_many_values(Place(name, error.problem_mark.line + 1)) from None
    except MaxDepthExceededError as error:
        raise too_deep(Place(name, error.problem_mark.line + 1)) from None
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


def _is_blank(node: Any) -> bool:
    return isinstance(node, ScalarNode) and node.tag == "tag:yaml.org,2002:null"


def _lines(node: Any, path: tuple[str, ...]) -> Lines:
    if isinstance(node, MappingNode):
        children = [(key.value, key, value) for key, value in node.value]
    else:
        children = [(str(i), item, item) for i, item in enumerate(node.value)] if isinstance(node, SequenceNode) else []
    lines: Lines = {}
    for step, start, child in children:
        lines[*path, step] = start.start_mark.line + 1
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


def _inspect(root: Any, name: str) -> None:
    """Walk the nodes with aliases expanded, before anything is built from them."""
    nodes = size = 0
    stack = [(root, 1)]
    while stack:
        node, depth = stack.pop()
        place = Place(name, node.start_mark.line + 1)
        nodes += 1
        if nodes > limits.YAML_NODES or size > limits.LINE_BYTES:
            message = f"with its aliases expanded, this passes the limit of {limits.YAML_NODES:,} values"
            raise bad(f"{message} or {limits.LINE_BYTES // limits.MB} MB", "Use fewer aliases.", place)
        if depth > limits.NESTING:
            raise too_deep(place)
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


def _check_keys(mapping: Any, name: str) -> None:
    lines: dict[str, int] = {}
    for key, _ in mapping.value:
        line = key.start_mark.line + 1
        if not isinstance(key, ScalarNode):
            raise bad("a key must be text", "Put text with braces or brackets in quotes.", Place(name, line))
        if key.value.startswith("\xa0") and not key.style:
            raise _no_break_space(Place(name, line))
        if key.value in lines:
            message = f"the key '{key.value}' is given twice, first on line {lines[key.value]}"
            raise bad(message, "Keep one of them.", Place(name, line))
        lines[key.value] = line
