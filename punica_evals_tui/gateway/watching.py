"""Sees which files Python code reads and writes, and whether it opens a connection or starts a process.

The child process uses this too, so it must run on Python 3.10 with nothing installed.
"""

import os
import sys
from collections import deque
from contextvars import ContextVar
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Literal, NamedTuple

Action = Literal["read", "wrote", "outside"]

_OUTSIDE_EVENTS = frozenset(
    {"socket.connect", "socket.sendto", "socket.getaddrinfo", "sqlite3.connect"}
    | {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork", "os.forkpty"}
)
# These start processes without an audit event.
_OUTSIDE_MODULES = frozenset({"multiprocessing.popen_spawn_posix", "multiprocessing.popen_forkserver"})
# Compiled code raises no audit event, so it may have read anything. That of these libraries opens nothing itself.
_HARMLESS_LIBRARIES = frozenset({"markupsafe", "numpy", "pydantic", "pydantic_core", "regex", "yaml"})
_EVENTS = _OUTSIDE_EVENTS | {"open", "import", "os.listdir", "os.scandir", "os.rename", "os.remove", "ctypes.dlopen"}
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_SYSTEM = ("/usr/lib", "/usr/share/", "/lib/", "/lib64/", "/etc/", "/proc/", "/sys/", "/dev/", "/System/", "/Library/")
_OUR_PACKAGE = f"{Path(__file__).parents[1]}/"


def is_installed(path: str) -> bool:
    return "/site-packages/" in path or "/dist-packages/" in path


def is_harmless(module: str) -> bool:
    """Whether all that the module opens is seen, even where it has compiled code."""
    library = module.partition(".")[0]
    return library in sys.stdlib_module_names or library in _HARMLESS_LIBRARIES


class Sighting(NamedTuple):
    """A path starts at the root where it lies under it, and is absolute otherwise."""

    action: Action
    path: str = ""


class Watch:
    """What some code was seen to do. Its threads may add to it at any time."""

    def __init__(self, root: Path) -> None:
        self._roots = (root, root.resolve())
        self._seen: set[tuple[Action, str]] = set()
        self._new: deque[Sighting] = deque()
        _start_hook()

    def take_new(self) -> list[Sighting]:
        return [self._new.popleft() for _ in range(len(self._new))]

    def note_outside(self) -> None:
        if ("outside", "") not in self._seen:
            self._seen.add(("outside", ""))
            self._new.append(Sighting("outside"))

    def note(self, event: str, arguments: tuple[object, ...]) -> None:
        first = arguments[0] if arguments else None
        if event == "open":
            flags = arguments[2]
            self._note_path("wrote" if isinstance(flags, int) and flags & _WRITING else "read", first)
        elif event in ("os.rename", "os.remove"):
            for path in arguments[:2]:
                self._note_path("wrote", path)
        elif event in ("os.listdir", "os.scandir"):
            if not _is_listed_for_an_import():
                self._note_path("read", first or ".", ending="/")
        elif event == "import":
            is_compiled = arguments[1] is not None  # only then does the event name a file
            if first in _OUTSIDE_MODULES or (is_compiled and not is_harmless(str(first))):
                self.note_outside()
        elif event == "ctypes.dlopen":
            if first is not None:  # `import ctypes` opens Python itself, as None
                self.note_outside()
        elif first != ":memory:":
            self.note_outside()

    def _note_path(self, action: Action, given: object, ending: str = "") -> None:
        if not isinstance(given, str | bytes | os.PathLike):
            return  # a file descriptor
        path = os.path.abspath(os.fsdecode(given))  # noqa: PTH100
        if (action, path) in self._seen or is_installed(path) or path.startswith(_OUR_PACKAGE):
            return
        self._seen.add((action, path))
        if "/__pycache__/" in path:
            if action == "wrote" or not path.endswith(".pyc"):
                return
            path = source_from_cache(path)  # an import that finds compiled code never opens the source
        root = next((root for root in self._roots if Path(path).is_relative_to(root)), None)
        if root:
            self._new.append(Sighting(action, str(Path(path).relative_to(root)) + ending))
        elif not path.startswith((*_SYSTEM, f"{sys.prefix}/lib", f"{sys.base_prefix}/lib")):
            self._new.append(Sighting(action, path))


# In a process that also runs other code, the watch of the call that is being made.
current_watch: ContextVar[Watch | None] = ContextVar("current_watch", default=None)
# In the child, where all code is the workspace's.
process_watch: Watch | None = None


def _is_listed_for_an_import() -> bool:
    """Imports list every folder that they search, whose other files make no difference to them."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename == __file__:
        frame = frame.f_back
    return "importlib" in frame.f_code.co_filename


def _on_event(event: str, arguments: tuple[object, ...]) -> None:
    if event in _EVENTS:
        if watch := process_watch or current_watch.get():
            try:
                watch.note(event, arguments)
            except (OSError, ValueError):  # an error here would fail the watched code's own call
                watch.note_outside()
    elif event.startswith("_thread.start_") and (watch := current_watch.get()):
        watch.note_outside()  # `current_watch` doesn't follow it into that thread


@cache
def _start_hook() -> None:
    sys.addaudithook(_on_event)
