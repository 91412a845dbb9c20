"""The workspace's own modules that a Python file imports, found without running it."""

import ast
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.jsontext import digest
from punica_evals_tui.gateway.transports.modules import code_hash

# The dots before it, and its dotted name.
_Import = tuple[int, str]
_IMPORT_CALLS = ("import_module", "__import__")


def imports_hash(root: Path, file: Path, reference: str) -> str | None:
    """Over all that `file` imports from the workspace, directly or not. None where there is nothing."""
    where = reference.rpartition(":")[0]
    # `src` holds the packages of many projects, which put it on the path or install it as editable.
    folders = [root, root / "src", *([file.parent] if where.endswith(".py") else [])]
    found = {file, *(() if where.endswith(".py") else _files_of(where, folders))}
    waiting = list(found)
    while waiting:
        path = waiting.pop()
        for level, name in _imports_in(path):
            places = list(path.parents)[level - 1 : level] if level else [*folders, *_if_no_package(path.parent)]
            new = set(_files_of(name, places)) - found
            found |= new
            waiting += new
    names = {path: path.relative_to(root) if path.is_relative_to(root) else path.name for path in found - {file}}
    return digest(sorted([str(name), code_hash(path) or ""] for path, name in names.items())) if names else None


def _files_of(name: str, folders: list[Path]) -> Iterator[Path]:
    """Importing `a.b` runs `a/__init__.py`, then `a/b.py`."""
    for folder in folders:
        for part in filter(None, name.split(".")):
            folder /= part
            yield from (path for path in (folder / "__init__.py", folder.with_name(f"{part}.py")) if _is_file(path))


def _if_no_package(folder: Path) -> list[Path]:
    """A module that is in no package was found on the path, and so are the modules beside it."""
    return [] if _is_file(folder / "__init__.py") else [folder]


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False


def _imports_in(path: Path) -> tuple[_Import, ...]:
    try:
        with path.open("rb") as stream:
            return _imports_of(stream.read(limits.LINE_BYTES))
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return ()  # loading it reports the fault


@lru_cache(maxsize=256)
def _imports_of(source: bytes) -> tuple[_Import, ...]:
    found: list[_Import] = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names):
                found += [(0, alias.name) for alias in names]
            case ast.ImportFrom(module, names, level):
                found += [(level, f"{module or ''}.{alias.name}") for alias in names]
                found += [(level, "__init__")] if level else []
            case ast.Call(ast.Name(called) | ast.Attribute(_, called), [ast.Constant(str(name)), *_]):
                if called in _IMPORT_CALLS and all(map(str.isidentifier, name.split("."))):
                    found.append((0, name))
    return tuple(found)
