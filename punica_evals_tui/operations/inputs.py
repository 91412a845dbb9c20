"""Does the workspace read this file? A report must never replace one that it does."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.datatypes.jsontext import readable
from punica_evals_tui.gateway.footprint import files_matching
from punica_evals_tui.operations import Workbench
from punica_evals_tui.workspace.workspace import Workspace

# No setting names a JSON suite or an imported module, so data and code are known by their suffix.
_DATA_AND_CODE = {".json", ".jsonc", ".jsonl", ".yaml", ".yml", ".toml", ".csv", ".py", ".js", ".mjs", ".cjs", ".sh"}


def is_listed(bench: Workbench, path: Path) -> bool:
    """It is one of the workspace's own files, whether it exists yet or not."""
    workspace = bench.workspace()
    own = [file.path for file in (*workspace.files(), workspace.baseline_file) if file]
    return any(_is_same(path, other) for other in own) or _real(path).is_relative_to(_real(bench.store.folder))


def may_be_read(bench: Workbench, path: Path) -> bool:
    """For a file that exists: a setting or a case names it, a run read it, or it is data or code."""
    real, root, workspace = _real(path), _real(bench.root), bench.workspace()
    if {path.suffix.lower(), real.suffix.lower()} & _DATA_AND_CODE or real.is_relative_to(root / ".punica"):
        return True
    if not real.is_relative_to(root):
        return False
    name = real.relative_to(root).as_posix()
    patterns = (pattern for config, _ in workspace.capabilities for pattern in config.depends_on)
    if any(_is_same(real, root / match) for pattern in patterns for match in files_matching(root, pattern)):
        return True
    return any(_names(text, name) for text in _texts_that_name_files(bench, workspace))


def _texts_that_name_files(bench: Workbench, workspace: Workspace) -> Iterator[str]:
    for file in [*workspace.files(), workspace.file(".punica/mlops.yaml")]:
        if file.path.is_file() and file.path.suffix in _DATA_AND_CODE:
            with suppress(OSError):
                yield file.path.read_text("utf-8", "replace")
    for suite_id in workspace.suite_ids:
        with suppress(BadInput):
            if record := bench.store.last_whole(suite_id):
                yield readable(record.setup.to_json())


def _names(text: str, name: str) -> bool:
    """As a whole path, so that `r.md` is not found in `answer.md`."""
    return bool(re.search(rf"(?<![\w./-])(?:\./)?{re.escape(name)}(?![\w./-])", text))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _is_same(first: Path, second: Path) -> bool:
    """Also through a link, or in other letter case where the disk ignores that."""
    try:
        return first.samefile(second)
    except (OSError, ValueError):
        return "\0" not in str(second) and _real(first) == _real(second)
