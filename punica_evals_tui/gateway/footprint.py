"""What a capability's answers depend on beside its settings: the files that it read, and anything outside."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from punica_evals_tui.gateway.watching import Sighting

_BLOCK_BYTES = 1 << 24
_NEVER_PART_OF_A_TARGET = ("__pycache__", ".git", "site-packages", ".DS_Store")
# We write these ourselves, with each run.
_OUR_OWN = (".punica/runs", ".punica/evals/baseline.json")


@dataclass(frozen=True, slots=True)
class Footprint:
    """`files` has the `file_hash` of each path from the root. A path that ends in "/" is a folder that was listed."""

    files: dict[str, str | None] = field(default_factory=dict)
    # It used a connection, a process, compiled code or a file outside the root, so its answer may change unseen.
    reached_outside: bool = False

    def __or__(self, other: "Footprint") -> "Footprint":
        return Footprint(self.files | other.files, self.reached_outside or other.reached_outside)


def file_hash(root: Path, path: str | Path) -> str | None:
    """Of a file's content, or of the names in a folder. None where there is neither."""
    where, hashed = root / path, hashlib.sha256()
    try:
        if where.is_dir():
            names = (entry.name for entry in where.iterdir() if entry.name not in _NEVER_PART_OF_A_TARGET)
            hashed.update(os.fsencode("/".join(sorted(names))))
        elif where.is_file():
            with where.open("rb") as stream:
                while block := stream.read(_BLOCK_BYTES):
                    # Line ends aside, so that a checkout on another system isn't a change.
                    hashed.update(block.replace(b"\r\n", b"\n"))
        else:
            return None
    except (OSError, ValueError):
        return None
    return hashed.hexdigest()[:16]


def files_matching(root: Path, pattern: str) -> Iterator[str]:
    """Their paths from the root. A folder that matches stands for all the files in it."""
    for match in root.glob(pattern):
        for path in match.rglob("*") if match.is_dir() else [match]:
            name = path.relative_to(root).as_posix()
            if path.is_file() and _may_be_part_of_a_target(root, name) and not _holds_keys(name):
                yield name


def _holds_keys(name: str) -> bool:
    return Path(name).name.startswith(".env")


def _may_be_part_of_a_target(root: Path, name: str) -> bool:
    path = Path(name)
    if name.startswith(_OUR_OWN) or any(part in _NEVER_PART_OF_A_TARGET for part in path.parts):
        return False
    folders = (root / folder for folder in [path, *path.parents][:-1])
    return not any(_is_virtual_environment(folder) for folder in folders)


def _is_virtual_environment(folder: Path) -> bool:
    return os.path.exists(folder / "pyvenv.cfg") or os.path.exists(folder / "conda-meta")  # noqa: PTH110


class Observed:
    """Gathers what Python code was seen to do. Each file is hashed when it is first seen, before any later edit."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._read: dict[str, str | None] = {}
        # Files that can't be followed by their hash: outside the root, or holding keys.
        self._read_elsewhere: set[str] = set()
        self._written: set[str] = set()
        self._reached_outside = False
        self._footprint: Footprint | None = None

    def add(self, sightings: Iterable[Sighting]) -> None:
        for action, path in sightings:
            self._footprint = None
            if action == "outside":
                self._reached_outside = True
            elif action == "wrote":
                # Its folder's list of names is then the target's own doing, too.
                self._written |= {path, f"{Path(path).parent}/"}
            elif path == ".env":
                continue  # a run follows that file by itself, and never stores its hash in a baseline
            elif Path(path).is_absolute() or _holds_keys(path):
                if os.path.isfile(self._root / path):  # noqa: PTH113
                    self._read_elsewhere.add(path)
            elif path not in self._read and _may_be_part_of_a_target(self._root, path):
                self._read[path] = file_hash(self._root, path)

    def footprint(self) -> Footprint:
        if self._footprint is None:
            files = {path: hashed for path, hashed in self._read.items() if path not in self._written}
            self._footprint = Footprint(files, self._reached_outside or bool(self._read_elsewhere - self._written))
        return self._footprint
