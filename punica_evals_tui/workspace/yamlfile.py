"""YAML 1.2 as JSON values, with the line of every key."""

from dataclasses import dataclass

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import Place
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.validation import KeyPath, M, validate
from punica_evals_tui.workspace.yaml_simple import Lines, read_simple


@dataclass(frozen=True)
class Document:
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
    if simple := read_simple(text, name):
        return Document(name, *simple)
    from punica_evals_tui.workspace.yaml_full import read_full

    return Document(name, *read_full(text, name))
