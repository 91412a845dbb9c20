"""Import the workspace's Python, afresh for each run."""

import hashlib
import importlib
import importlib.util
import operator
import sys
import types
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from punica_evals_tui.datatypes.jsontext import digest
from punica_evals_tui.workspace.environment import Environment

_PACKAGE = __name__.partition(".")[0]
_PREFIX = "punica_workspace_"


def code_hash(path: Path) -> str | None:
    try:
        # Line ends aside, so that a checkout on another system isn't a change.
        with path.open("rb") as stream:
            return hashlib.sha256(stream.read(1 << 24).replace(b"\r\n", b"\n")).hexdigest()[:16]
    except (OSError, ValueError):
        return None


def _module_name(path: Path) -> str:
    return _PREFIX + digest(str(path))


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
    """The workspace's modules in this process."""

    def __init__(self, root: Path, environment: Environment | None = None) -> None:
        self.root = root
        # What the processes that run the workspace's code see.
        self.environment = environment or Environment()
        self._files: dict[Path, types.ModuleType] = {}
        self._folders: list[str] = []
        self._added: list[str] = []
        self._before: set[str] | None = None

    def __reduce__(self) -> tuple[type["Modules"], tuple[Path]]:
        """A cluster's worker imports them for itself."""
        return Modules, (self.root,)

    def path_of(self, reference: str) -> Path | None:
        """The file that `file.py:f` or `package.module:f` names, where the workspace holds it."""
        where = reference.rpartition(":")[0]
        if where.endswith(".py"):
            return self.root / where
        stem = self.root / where.replace(".", "/")
        return next((path for path in (Path(f"{stem}.py"), stem / "__init__.py") if path.is_file()), None)

    def load(self, reference: str) -> Any:
        where, _, name = reference.rpartition(":")
        if self._before is None:
            self._before = set(sys.modules)
        self._search(self.root)
        # A cached .pyc would litter the workspace, and can miss an edit made within a second.
        kept, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            importlib.invalidate_caches()
            module = self._run(self.root / where) if where.endswith(".py") else importlib.import_module(where)
        finally:
            sys.dont_write_bytecode = kept
        return operator.attrgetter(name)(module)

    def _search(self, folder: Path) -> None:
        self._folders.append(str(folder))
        if str(folder) not in sys.path:
            # Last, so that a tools/json.py can't stand in for a library that we import later.
            sys.path.append(str(folder))
            self._added.append(str(folder))

    def _run(self, path: Path) -> types.ModuleType:
        if path not in self._files:
            self._search(path.parent)
            module = types.ModuleType(_module_name(path))
            module.__file__ = str(path)
            sys.modules[module.__name__] = module
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), module.__dict__)
            self._files[path] = module
        return self._files[path]

    def forget(self) -> None:
        """Drop the workspace's modules, or the panel's next run would measure old code."""
        if self._before is None:
            return
        folders = tuple(f"{folder}/" for folder in self._folders)
        for name in sys.modules.keys() - self._before:
            attributes = getattr(sys.modules[name], "__dict__", {})
            file = attributes.get("__file__") or ""
            installed = "-packages/" in file or file.startswith(sys.base_prefix + "/lib/")
            if file.startswith(folders) and not installed and not name.startswith(_PACKAGE):
                del sys.modules[name]
        sys.path[:] = [folder for folder in sys.path if folder not in self._added]
        self._before, self._files, self._folders, self._added = None, {}, [], []
