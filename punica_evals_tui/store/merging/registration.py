"""`git-setup`: name the driver in .gitattributes, and tell this clone how to run it."""

import re
import shlex
import sys
from pathlib import Path

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.store.merging.driver import CONFLICT
from punica_evals_tui.store.merging.three_way import newline_of
from punica_evals_tui.workspace import git
from punica_evals_tui.workspace.disk import File, write_atomically, write_failure
from punica_evals_tui.workspace.workspace import Workspace

KINDS = ("dataset", "baseline")
_DATASETS = ".punica/evals"


def register_driver(workspace: Workspace) -> list[str]:
    """What was done, in sentences."""
    if not workspace.exists:
        raise bad("there is no workspace here", "Create one with `punica-evals init`.")
    workspace.require_suites()
    root, said = workspace.root, []
    top = git.top_folder(root)
    rules = {root: [f"{_DATASETS}/*.jsonl merge=punica-dataset"]}
    kinds = {suite.dataset: "dataset" for suite in workspace.config.suites} | {workspace.config.baseline: "baseline"}
    for name, kind in kinds.items():
        path = workspace.file(name).path.resolve()
        if not path.is_relative_to(top):
            said.append(f"{name} is outside this repository, and was left out")
        elif kind == "baseline" or (path.parent, path.suffix) != (root / _DATASETS, ".jsonl"):
            folder = root if path.is_relative_to(root) else top
            rules.setdefault(folder, []).append(f"{_pattern(path.relative_to(folder))} merge=punica-{kind}")
    for folder, lines in rules.items():
        said += _add_lines(workspace.file(folder / ".gitattributes"), lines)
    for kind in KINDS:
        git.set_config(root, f"merge.punica-{kind}.driver", _command(kind))
    return [*said, "registered the merge driver in this clone's git config"]


def _command(kind: str) -> str:
    """If ours can't run or can't read a side, git merges by lines. Otherwise their side would be missing, unmarked."""
    # -P keeps the repository's own modules from replacing ours.
    python = shlex.quote(sys.executable).replace("%", "%%")
    ours = f"{python} -P -m punica_evals_tui git-merge -- {kind} %O %A %B %L %P"
    by_lines = "git merge-file --marker-size=%L -L ours -L base -L theirs %A %O %B"
    return f"{ours}; case $? in 0) ;; {CONFLICT}) exit 1 ;; *) {by_lines} ;; esac"


def _pattern(path: Path) -> str:
    """Matches this one file, whatever its name holds."""
    pattern = re.sub(r"[\\*?\[]|^[!#]", r"\\\g<0>", path.as_posix())
    pattern = pattern if "/" in pattern else f"/{pattern}"
    if re.search(r'[ \t\r\n"]', pattern):
        return '"' + re.sub(r'[\\"\t\r\n]', lambda match: f"\\{ord(match[0]):03o}", pattern) + '"'
    return pattern


def _add_lines(file: File, lines: list[str]) -> list[str]:
    before = file.read_bytes(limits.YAML_BYTES) if file.exists() else b""
    present = {line.strip() for line in before.splitlines()}
    missing = [line for line in dict.fromkeys(lines) if line.encode() not in present]
    if not missing:
        return [f"{file.name} already names the driver"]
    if file.exists():
        file.require_writable()
    newline = newline_of(before)
    start = newline if before and not before.endswith(b"\n") else b""
    try:
        write_atomically(file.path, before + start + b"".join(line.encode() + newline for line in missing))
    except OSError as error:
        raise write_failure(file, error) from None
    return [f"added to {file.name}: {line}" for line in missing]
