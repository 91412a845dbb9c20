"""What can be told about a user's Python by looking at its files. None of it is imported or run."""

import ast
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import bad, suggest
from punica_evals_tui.workspace.disk import File

Function = ast.FunctionDef | ast.AsyncFunctionDef

_ENVIRONMENT_NAMES = (".venv", "venv", "env", ".env")


def find_interpreter(root: Path, folder: Path) -> str | None:
    """The Python of the virtual environment that is nearest to `folder`, as a path from the root."""
    folders = [each for each in (folder, *folder.parents) if each.is_relative_to(root)]
    candidates = [each / name for each in folders for name in _ENVIRONMENT_NAMES]
    candidates += [config.parent for config in sorted(root.glob("*/pyvenv.cfg"))]
    for environment in candidates:
        # Its `python` is a link to the system's, which must not be followed.
        if os.path.lexists(environment / "bin" / "python"):
            return (environment / "bin" / "python").relative_to(root).as_posix()
    return None


def functions_in(file: File) -> dict[str, Function]:
    return {node.name: node for node in _parsed(file).body if isinstance(node, Function)}


def require_name(file: File, name: str) -> None:
    """Raises BadInput where the file surely defines nothing of that name."""
    module = _parsed(file)
    names = {"*"} if "__getattr__" in functions_in(file) else set()
    for node in ast.walk(module):
        if isinstance(node, Function | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
    if module.body and not names & {name.partition(".")[0], "*"}:
        raise bad(f"there is no function '{name}'", suggest(name, functions_in(file)), file.at())


def fields_returned(root: Path, reference: str) -> list[str]:
    """The keys of the dict that FILE:FUNCTION or MODULE:FUNCTION returns, where it writes that dict out."""
    path, _, name = reference.rpartition(":")
    file = _source_of(root, path)
    function = functions_in(file).get(name) if file else None
    keys = [
        key.value
        for statement in (_own_statements(function) if function else ())
        if isinstance(statement, ast.Return) and isinstance(statement.value, ast.Dict)
        for key in statement.value.keys
        if isinstance(key, ast.Constant) and isinstance(key.value, str)
    ]
    return list(dict.fromkeys(keys))


def _source_of(root: Path, file_or_module: str) -> File | None:
    stem = file_or_module.replace(".", "/")
    names = [file_or_module, *(f"{top}{stem}{end}" for top in ("", "src/") for end in (".py", "/__init__.py"))]
    return next((File.under(root, name) for name in names if (root / name).is_file()), None)


def _own_statements(node: ast.AST) -> Iterator[ast.AST]:
    """Without those of the functions inside it."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, Function):
            yield child
            yield from _own_statements(child)


def _parsed(file: File) -> ast.Module:
    """Empty where our Python can't parse the file, since the project's own may be newer."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(file.read_bytes(limits.PROMPT_BYTES))
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])
