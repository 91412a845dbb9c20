"""What is installed beside us: other packages' entry points, and our own optional extras."""

import shlex
import sys
from functools import lru_cache
from importlib.metadata import Distribution, EntryPoints, entry_points, requires
from importlib.util import find_spec
from pathlib import Path

from punica_evals_tui.datatypes.errors import Place, bad

DISTRIBUTION = "punica-evals-tui"
_GROUPS = ("punica.capabilities", "punica.subscribers")


def installed(group: str) -> EntryPoints:
    return _all_entry_points(tuple(map(_changed_at, sys.path))).select(group=group)


@lru_cache(maxsize=1)
def _all_entry_points(_path: tuple[tuple[str, int], ...]) -> EntryPoints:
    """Finding them reads a file of each package. The argument tells the cache when a package has come or gone."""
    found = entry_points()
    return EntryPoints(entry for group in _GROUPS for entry in found.select(group=group))


def _changed_at(folder: str) -> tuple[str, int]:
    try:
        return folder, Path(folder).stat().st_mtime_ns
    except OSError:
        return folder, 0


@lru_cache(maxsize=64)
def name_and_version(package: Distribution) -> str:
    metadata = package.metadata
    return f"{metadata['Name']} {metadata['Version']}"


def require_extra(extra: str, needed_by: str, *modules: str, place: Place | None = None) -> None:
    if all(find_spec(module) for module in modules):
        return
    # The extra's own requirements, since this package may have come from a wheel or a git URL.
    parts = [line.partition(";") for line in requires(DISTRIBUTION) or []]
    packages = [name.strip() for name, _, marker in parts if extra in marker]
    pip = [sys.executable, "-m", "pip", "install"]
    command = pip if find_spec("pip") else ["uv", "pip", "install", "--python", sys.executable]
    remedy = f'In a clone: pip install ".[{extra}]". Anywhere: {shlex.join(command + packages)}'
    raise bad(f"{needed_by} needs the '{extra}' extra, which is not installed", remedy, place)
