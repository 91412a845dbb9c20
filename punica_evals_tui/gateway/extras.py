"""Optional parts of the install, and the exact command that adds one."""

import shlex
import sys
from importlib.metadata import requires
from importlib.util import find_spec

from punica_evals_tui.datatypes.errors import Place, bad

DISTRIBUTION = "punica-evals-tui"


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
