"""A promptfoo config and the files that it names, read so that each value knows its place."""

import glob
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from jinja2 import TemplateError, meta

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.errors import BadInput, Place, Problem, bad, clip, nearest, some
from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.importing.promptfoo.adapter import adapter
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.jsonl import read_objects
from punica_evals_tui.workspace.prompt_files import prompt_file
from punica_evals_tui.workspace.yamlfile import Document, parse_yaml

FILE = "file://"
JAVASCRIPT = (".js", ".cjs", ".mjs", ".ts", ".cts", ".mts")
# promptfoo fills these while it runs.
_RUN_TIME_VARIABLES = {"env", "_conversation"}
_NAME_OF_A_CHECK = re.compile(r"(?i)_*(assert(ion)?s?|expect(ed)?)")


class Unsupported(Exception):
    """Something that promptfoo does and we can't. `--skip-unsupported` goes on without it."""

    def __init__(self, message: str, place: Place) -> None:
        super().__init__(message)
        self.problem = Problem(message, "", place)


@dataclass(frozen=True)
class Node:
    """One value of a config, or of a file that it names."""

    value: Json
    document: Document
    # Where the file's own paths start.
    folder: Path
    path: tuple[str | int, ...] = ()

    @classmethod
    def at(cls, place: Place, folder: Path, value: Json) -> "Node":
        """For a value that takes one line, such as a row."""
        return cls(value, Document(place.file, value, {(): place.line or 1}), folder)

    @property
    def place(self) -> Place:
        return self.document.place(self.path)

    @property
    def keys(self) -> list[str]:
        return [key for key, value in self.value.items() if value is not None] if isinstance(self.value, dict) else []

    def __getitem__(self, step: str | int) -> "Node":
        """Its value is None where there is no such key."""
        value = self.value.get(str(step)) if isinstance(self.value, dict) else None
        if isinstance(self.value, list) and isinstance(step, int):
            value = self.value[step]
        return replace(self, value=value, path=(*self.path, step))

    def holding(self, value: Json) -> "Node":
        return replace(self, value=value)

    def entries(self) -> list["Node"]:
        """One value stands for a list of one."""
        if isinstance(self.value, list):
            return [self[index] for index in range(len(self.value))]
        return [] if self.value is None else [self]

    def text(self) -> str:
        if isinstance(self.value, dict | list | None):
            raise self.wrong("text")
        return adapter.printed(self.value)

    def number(self) -> float | None:
        if self.value is None or jsontext.is_number(self.value):
            return self.value
        raise self.wrong("a number")

    def mapping(self) -> JsonObject:
        if self.value is None or isinstance(self.value, dict):
            return self.value or {}
        raise self.wrong("a mapping")

    def wrong(self, shape: str) -> BadInput:
        name = next((f"'{step}'" for step in reversed(self.path) if isinstance(step, str)), "this")
        return bad(f"{name} must be {shape}", "Correct it.", self.place)

    def unsupported(self, message: str) -> Unsupported:
        return Unsupported(message, self.place)


@dataclass
class Project:
    """The folder that a config belongs to, and what reading it has turned up."""

    # The workspace's.
    root: Path
    # The config's.
    folder: Path
    unsupported: list[Problem] = field(default_factory=list)
    # Keys that change no verdict, or that promptfoo ignores too.
    unused_keys: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @contextmanager
    def noting_unsupported(self) -> Iterator[None]:
        try:
            yield
        except Unsupported as error:
            self.unsupported.append(error.problem)

    def only_keys(self, node: Node, read: Collection[str], refused: Collection[str] = ()) -> None:
        """Any other key is named in the summary. One that nearly is a key of `read` would lose a check."""
        for key in sorted(set(node.keys) - set(read)):
            if key in refused:
                raise node[key].unsupported(f"`{key}` has no counterpart here")
            if (meant := nearest(key, read, 0.85)) and meant not in node.keys:
                raise node[key].unsupported(f"promptfoo ignores `{key}`, which probably means `{meant}`")
            if _NAME_OF_A_CHECK.fullmatch(key) and ("assert" not in read or "assert" not in node.keys):
                raise node[key].unsupported(f"promptfoo ignores `{key}` here; checks go under a test's `assert`")
            if key not in self.unused_keys:
                self.unused_keys.append(key)

    def files(self, node: Node, reference: str | None = None) -> list[File]:
        """The file that a value names, or those that its pattern matches."""
        name = (reference or node.text()).removeprefix(FILE)
        if "://" in name:
            raise node.unsupported(f"{clip(name, 60)} would have to be fetched")
        folder = next((folder for folder in (node.folder, self.folder) if os.path.lexists(folder / name)), None)
        if folder:
            return [self._inside(folder / name, node)]
        self._inside(self.folder / name, node)
        matches = glob.glob(name, root_dir=self.folder, recursive=True)  # noqa: PTH207
        if not matches:
            raise bad(f"the file {name} does not exist", "Paths start at the config's folder.", node.place)
        return [self._inside(self.folder / match, node) for match in sorted(matches)]

    def _inside(self, path: Path, node: Node) -> File:
        top = self.root if self.folder.is_relative_to(self.root) else self.folder
        try:
            prompt_file(top, str(path))
        except BadInput:
            message = f"{os.path.relpath(path, self.folder)} lies outside the project's folder, or may hold keys"
            raise bad(message, "Move it inside, or run `import` from a folder that holds it.", node.place) from None
        return File.under(self.root, path)

    def loaded(self, node: Node) -> Node:
        """The value of the YAML or JSON file that a node names, or the node itself."""
        if isinstance(node.value, str) and re.search(r"\.(ya?ml|jsonl?)$", node.value, re.IGNORECASE):
            return self.read(self.files(node)[0])
        return node

    def read(self, file: File) -> Node:
        text = file.read_text(limits.DATA_FILE_BYTES if file.path.suffix == ".jsonl" else limits.YAML_BYTES)
        if file.path.suffix.lower() != ".jsonl":
            document = parse_yaml(text, file.name)
            root = Node(document.data, document, file.path.parent)
            return root.holding(self._without_refs(root, root, 0))
        problems: list[Problem] = []
        rows = list(read_objects(file, text, problems))
        if problems:
            raise BadInput(*problems)
        values: Json = [row for _, row in rows]
        lines: dict[tuple[str, ...], int] = {(str(index),): line for index, (line, _) in enumerate(rows)}
        return Node(values, Document(file.name, values, lines), file.path.parent)

    def _without_refs(self, node: Node, root: Node, depth: int) -> Json:
        """With each `$ref` replaced by what it points at. One inside a JSON Schema belongs to that schema."""
        if isinstance(node.value, list):
            return [self._without_refs(entry, root, depth) for entry in node.entries()]
        if not isinstance(node.value, dict):
            return node.value
        own = {key: self._without_refs(node[key], root, depth) for key in node.value}
        reference = node["$ref"].value
        if not isinstance(reference, str) or reference.startswith(("#/$defs", "#/definitions")) or reference == "#":
            return own
        name, _, pointer = reference.partition("#")
        found = source = self.read(self.files(node["$ref"], name)[0]) if name else root
        for step in filter(None, pointer.split("/")):
            found = found[int(step) if step.isdecimal() and int(step) < len(found.entries()) else step]
        if found.value is None or depth > 4:
            raise bad(f"{reference} points at nothing, or at itself", "Correct the `$ref`.", node.place)
        value = self._without_refs(found, source, depth + 1)
        del own["$ref"]
        return value | own if isinstance(value, dict) else value

    def code(self, node: Node, language: str, usual_function: str) -> JsonObject:
        """A piece of code as the adapter takes it: its source, or the file and function that a value names."""
        source = node.text()
        if not source.startswith(FILE):
            return {"language": language, "source": source}
        name, function = file_and_function(source)
        path = self.files(node, name)[0].path
        if not path.is_relative_to(self.root):
            raise bad(f"{name} lies outside the workspace", "Run `import` in the config's project.", node.place)
        if path.suffix not in (".py", *JAVASCRIPT):
            raise node.unsupported(f"{name} is neither JavaScript nor Python")
        if path.suffix.endswith("ts"):
            self.notes.append("TypeScript runs as `node` runs it, which takes Node 22.18 or later")
        code: JsonObject = {"language": "python" if path.suffix == ".py" else "javascript"}
        code["file"] = os.path.relpath(path, self.folder)
        if function or path.suffix == ".py":
            code["function"] = function or usual_function
        return code


def file_and_function(reference: str) -> tuple[str, str]:
    """The two parts of file://FILE:FUNCTION. The second may be empty."""
    path, colon, function = reference.removeprefix(FILE).rpartition(":")
    return (path, function) if colon and "/" not in function else (reference.removeprefix(FILE), "")


def variables_in(template: Json, node: Node) -> set[str]:
    """The names that a template reads, or each template in a list or an object."""
    if isinstance(template, dict | list):
        parts = template.values() if isinstance(template, dict) else template
        return {name for part in parts for name in variables_in(part, node)}
    if not isinstance(template, str) or not adapter.is_template(template):
        return set()
    try:
        return meta.find_undeclared_variables(adapter.NUNJUCKS.parse(template))
    except (TemplateError, RecursionError) as error:
        raise node.unsupported(f"this template can't be read ({error})") from None


def filled(template: Json, variables: JsonObject, node: Node) -> Json:
    if late := (variables_in(template, node) & _RUN_TIME_VARIABLES) - variables.keys():
        raise node.unsupported(f"this template reads `{some(sorted(late))}`, which exists only while promptfoo runs")
    try:
        return adapter.fill(template, variables)
    except (TemplateError, ValueError, TypeError, ArithmeticError) as error:
        raise node.unsupported(f"this template can't be filled ({clip(str(error), 80)})") from None
