"""The workspace's own modules that a Python file imports, found without running it."""

import ast
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.jsontext import digest
from punica_evals_tui.gateway.footprint import file_hash
from punica_evals_tui.gateway.transports.child.modules import file_of

# The dots before it, and its dotted name.
_Import = tuple[int, str]
_IMPORT_CALLS = ("import_module", "__import__")


class Imports:
    """All that a function's file imports from the workspace, directly or not."""

    def __init__(self, root: Path, reference: str) -> None:
        self._root, self._file = root, file_of(root, reference)
        where = reference.rpartition(":")[0]
        # `src` holds the packages of many projects, which put it on the path or install it as editable.
        folders = [root, root / "src"]
        if self._file and where.endswith(".py"):
            folders.append(self._file.parent)
            self._found = {self._file}
            # Those of libraries too.
            self.top_level_names: set[str] = set()
        else:
            self._found = set(_files_of(where, folders))
            self.top_level_names = {where.partition(".")[0]}
        self._follow(folders)

    def _follow(self, folders: list[Path]) -> None:
        waiting = list(self._found)
        while waiting:
            path = waiting.pop()
            for level, name in _imports_in(path):
                if level:
                    places = list(path.parents)[level - 1 : level]
                else:
                    places = [*folders, *_if_no_package(path.parent)]
                    self.top_level_names.add(name.partition(".")[0])
                new = set(_files_of(name, places)) - self._found
                self._found |= new
                waiting += new

    def words(self) -> set[str]:
        """Those of all these files, in capitals: a settings class reads `api_url` from the variable API_URL."""
        sources = (path.read_text("utf-8", "replace") for path in self._found if path.is_file())
        return {word for source in sources for word in re.findall(r"\w{2,}", source.upper())}

    def hash(self) -> str | None:
        """Over the files that it imports. None where there are none."""
        hashes = []
        for path in self._found - {self._file}:
            name = path.relative_to(self._root) if path.is_relative_to(self._root) else path.name
            hashes.append([str(name), file_hash(self._root, path) or ""])
        return digest(sorted(hashes)) if hashes else None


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
