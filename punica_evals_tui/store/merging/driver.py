"""What git calls to merge one file."""

import os
from collections.abc import Callable
from pathlib import Path

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.store.merging.baselines import merge_baselines
from punica_evals_tui.store.merging.datasets import merge_datasets
from punica_evals_tui.store.merging.three_way import Merged
from punica_evals_tui.workspace import evals_yaml, git
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.workspace import find_root
from punica_evals_tui.workspace.yamlfile import parse_yaml

# The driver's exit code where it left conflict marks. Python itself exits 1 when it can't start ours.
CONFLICT = 10


def merge_versions(kind: str, versions: list[Path], path: Path, mark_size: int) -> Merged:
    """`versions` hold the common ancestor, our side and their side of the file at `path`."""
    base, ours, theirs = (File(version, str(path)).read_bytes(limits.DATA_FILE_BYTES) for version in versions)
    if kind == "dataset":
        return merge_datasets(base, ours, theirs, mark_size)
    return merge_baselines(base, ours, theirs, _guard_test(find_root(path.resolve().parent)), mark_size)


def _guard_test(root: Path) -> Callable[[str], bool]:
    """A suite is guarded where either side has noRegression on it, or where we can't tell."""
    file = File.under(root, evals_yaml.PATH)
    # `git merge` names the commits that it brings in by setting a variable for each.
    commits = [name.removeprefix("GITHEAD_") for name in os.environ if name.startswith("GITHEAD_")]
    try:
        versions = [file.read_bytes(limits.YAML_BYTES), *(git.file_at(root, commit, file.name) for commit in commits)]
        configs = [evals_yaml.parse_evals(parse_yaml(file.decode(data), file.name)) for data in versions if data]
    except BadInput:
        return lambda _: True
    guarded = {suite.id for config in configs for suite in config.suites if suite.rules().guards_regression}
    return guarded.__contains__
