"""Imports the workspace's Python as plain Python would: from the file's folder, the root, then installed packages."""

import hashlib
import importlib
import importlib.util
import operator
import os
import sys
import types
from collections.abc import Iterable
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from punica_evals_tui.gateway.watching import is_harmless, is_installed

_OUR_PACKAGE = __name__.partition(".")[0]
_PREFIX = "punica_workspace_"
# Python has imported these before any script runs, so no file stands in for them.
_ALWAYS_PYTHONS = frozenset({"abc", "codecs", "encodings", "genericpath", "io", "os", "posixpath", "site", "stat"})


def file_of(root: Path, reference: str) -> Path | None:
    """The file that `file.py:f` or `package.module:f` names, where the workspace holds it."""
    where = reference.rpartition(":")[0]
    if where.endswith(".py"):
        return root / where
    stem = root / where.replace(".", "/")
    return next((path for path in (Path(f"{stem}.py"), stem / "__init__.py") if path.is_file()), None)


def search_folders(root: Path, reference: str) -> list[Path]:
    """Where its imports look first. A file in a package also finds that package, as `src/shop/bot.py` finds `shop`."""
    where = reference.rpartition(":")[0]
    if not where.endswith(".py"):
        return [root]
    folder = (root / where).parent
    return list(dict.fromkeys([folder, root, _above_packages(folder)]))


def _above_packages(folder: Path) -> Path:
    while (folder / "__init__.py").is_file() and folder != folder.parent:
        folder = folder.parent
    return folder


def _folder_with(name: str, folders: Iterable[Path]) -> Path | None:
    """The first that holds a module or a regular package of that name."""
    if name in _ALWAYS_PYTHONS or name in sys.builtin_module_names or name in (_OUR_PACKAGE, "__main__"):
        return None
    holding = (
        folder for folder in folders if _is_file(folder / f"{name}.py") or _is_file(folder / name / "__init__.py")
    )
    return next(holding, None)


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  (`Path.is_file` raises for a name that is too long)


def _module_name(path: Path) -> str:
    return _PREFIX + hashlib.sha256(os.fsencode(path)).hexdigest()[:16]


def _file_of_module(name: str) -> str:
    # Not `getattr`, which makes a lazy module load itself.
    return getattr(sys.modules.get(name), "__dict__", {}).get("__file__") or ""


class FileFinder:
    """Imports a capability's file by the name that we gave it, in a process that multiprocessing has spawned."""

    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        if not name.startswith(_PREFIX):
            return None
        files = (path for folder in sys.path for path in Path(folder).glob("*.py"))
        found = next((path for path in files if _module_name(path) == name), None)
        return importlib.util.spec_from_file_location(name, found) if found else None


class Modules:
    """Loads functions in a process that is theirs alone."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._files: dict[Path, types.ModuleType] = {}
        self._searched: list[Path] = []

    def load(self, reference: str) -> object:
        where, _, name = reference.rpartition(":")
        folders = [folder for folder in search_folders(self.root, reference) if folder not in self._searched]
        self._searched += folders
        self._search(folders)
        # A cached .pyc would litter the workspace, and can miss an edit made within a second.
        kept, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            importlib.invalidate_caches()
            module = self._run(self.root / where) if where.endswith(".py") else importlib.import_module(where)
        finally:
            sys.dont_write_bytecode = kept
        return operator.attrgetter(name)(module)

    def _search(self, folders: list[Path]) -> None:
        sys.path[:0] = map(str, folders)
        # We imported `signal` or `queue` before the workspace could offer its own. In a package, a `logging.py` is
        # that package's, and `import logging` still means Python's.
        plain_folders = [folder for folder in folders if not _is_file(folder / "__init__.py")]
        for name in list(sys.modules):
            if _folder_with(name.partition(".")[0], plain_folders):
                del sys.modules[name]

    def _run(self, path: Path) -> types.ModuleType:
        if path not in self._files:
            module = types.ModuleType(_module_name(path))
            module.__file__ = str(path)
            # For its relative imports.
            module.__package__ = ".".join(path.parent.relative_to(_above_packages(path.parent)).parts)
            sys.modules[module.__name__] = module
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True, optimize=0), module.__dict__)
            self._files[path] = module
        return self._files[path]


class SharedModules(Modules):
    """Loads functions beside other code: in the process that calls the Python API, or in a cluster's worker.

    There a name can mean only one module. So each function first claims the names that it imports.
    """

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        # The folder that each name is imported from. None where it is not in one of the function's folders.
        self._claims: dict[str, Path | None] = {}
        self._modules_before = set(sys.modules)
        self._path_before = list(sys.path)
        # The first function's file to import each name.
        self._claimed_by: dict[str, str] = {}

    def claim(self, reference: str, names: set[str]) -> str | None:
        """Reserves the top-level names that a function imports. If one means another module here, gives that name."""
        folders = search_folders(self.root, reference)
        wanted = {name: _folder_with(name, folders) for name in sorted(names)}
        where = reference.rpartition(":")[0]
        for name, folder in wanted.items():
            if self._claims.get(name, folder) != folder or self._is_taken(name, folder, where):
                return name
        self._claims |= wanted
        self._claimed_by = dict.fromkeys(wanted, where) | self._claimed_by
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        return None

    def _is_taken(self, name: str, folder: Path | None, where: str) -> bool:
        file = _file_of_module(name)
        if folder:
            own = ((folder / f"{name}.py").resolve(), (folder / name / "__init__.py").resolve())
            return name in sys.modules and Path(file).resolve() not in own
        if self._claimed_by.get(name, where) == where:
            return False
        # Another function may have put a folder of its own on `sys.path`, and finds it there.
        added = (Path(entry) for entry in sys.path if entry not in self._path_before)
        return _folder_with(name, added) is not None

    def has_imported(self, names: set[str]) -> bool:
        """Whether any of those was loaded before we could watch it. Harmless libraries don't count."""
        libraries = [name for name in names - {_OUR_PACKAGE} if is_installed(_file_of_module(name))]
        return any(map(self._is_the_workspaces, names)) or not all(map(is_harmless, libraries))

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        folder = self._claims.get(name)
        return PathFinder.find_spec(name, [str(folder)]) if folder else None

    def _search(self, folders: list[Path]) -> None:
        # Last, so that a tools/json.py can't stand in for a library that the rest of this process imports.
        sys.path += [str(folder) for folder in folders if str(folder) not in sys.path]

    def _is_the_workspaces(self, name: str) -> bool:
        file = _file_of_module(name)
        is_library = is_installed(file) or file.startswith(f"{sys.base_prefix}/lib/")
        added = [entry for entry in sys.path if entry not in self._path_before]
        folders = tuple(f"{folder}/" for folder in (self.root, *self._searched, *added))
        return file.startswith(folders) and not is_library and not name.startswith(_OUR_PACKAGE)

    def forget(self) -> None:
        """Drop the workspace's modules, or the next run would measure old code."""
        for name in sys.modules.keys() - self._modules_before:
            if self._is_the_workspaces(name):
                del sys.modules[name]
        sys.path[:] = [entry for entry in sys.path if entry in self._path_before]
        if self in sys.meta_path:
            sys.meta_path.remove(self)
