"""What git calls to merge one file."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.store.merging.baselines import Side, merge_baselines
from punica_evals_tui.store.merging.datasets import merge_datasets
from punica_evals_tui.store.merging.three_way import Merged
from punica_evals_tui.workspace import evals_yaml, git
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.workspace import find_root
from punica_evals_tui.workspace.yamlfile import parse_yaml

# The driver's exit code where it left conflict marks. Python itself exits 1 when it can't start ours.
CONFLICT = 10
_SIDE_OPTION = re.compile(r"(?:^| )(?:-X ?|--strategy-option[= ])(ours|theirs)(?= |$)")


def merge_versions(kind: str, versions: list[Path], path: Path, mark_size: int) -> Merged:
    """`versions` hold the common ancestor, our side and their side of the file at `path`."""
    base, ours, theirs = (File(version, str(path)).read_bytes(limits.DATA_FILE_BYTES) for version in versions)
    root = find_root(path.resolve().parent)
    favoured = _favoured_side()
    if kind == "baseline":
        return merge_baselines(base, ours, theirs, _guard_test(root), mark_size, favoured)
    merged = merge_datasets(base, ours, theirs, mark_size)
    if favoured is None or not merged.conflicts:
        return merged
    settled = [f"took {favoured}, as git's -X asks, in {conflict}" for conflict in merged.conflicts]
    return Merged(_only(favoured, merged.data, mark_size), notes=merged.notes + settled)


def _only(side: Side, data: bytes, mark_size: int) -> bytes:
    """Each conflict is replaced by that side's lines."""
    conflict = rb"^<{%d} ours\r?\n(.*?)^={%d}\r?\n(.*?)^>{%d} theirs\r?\n" % (mark_size, mark_size, mark_size)
    return re.sub(conflict, rb"\1" if side == "ours" else rb"\2", data, flags=re.MULTILINE | re.DOTALL)


def _favoured_side() -> Side | None:
    """The side that `-X ours` or `-X theirs` names. Git tells a driver nothing of it, so we read its command line."""
    import psutil

    command = ""
    with suppress(psutil.Error, StopIteration):
        caller = next(process for process in psutil.Process().parents() if process.name().startswith("git"))
        command = " ".join(argument for argument in caller.cmdline() if " " not in argument)
    # After `--continue`, a rebase or a cherry-pick has its options in a file.
    kept = git.state_file(Path.cwd(), "rebase-merge/strategy_opts") + git.state_file(Path.cwd(), "sequencer/opts")
    named = _SIDE_OPTION.findall(command) or re.findall(r"\b(ours|theirs)\b", kept)
    if not named:
        return None
    return "ours" if named[-1] == "ours" else "theirs"


def _guard_test(root: Path) -> Callable[[str], bool]:
    """A suite is guarded where either side has noRegression on it, or where we can't tell."""
    file = File.under(root, evals_yaml.PATH)
    # `git merge` sets a variable for each commit that it brings in. A rebase names its branch in a file.
    commits = [name.removeprefix("GITHEAD_") for name in os.environ if name.startswith("GITHEAD_")]
    for folder in ("rebase-merge", "rebase-apply"):
        commits += git.state_file(root, f"{folder}/orig-head").split()
    try:
        versions = [file.read_bytes(limits.YAML_BYTES), *(git.file_at(root, commit, file.name) for commit in commits)]
        configs = [evals_yaml.parse_evals(parse_yaml(file.decode(data), file.name)) for data in versions if data]
    except BadInput:
        return lambda _: True
    guarded = {suite.id for config in configs for suite in config.suites if suite.rules().guards_regression}
    return guarded.__contains__
