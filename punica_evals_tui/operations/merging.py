"""What the front ends need of the merge driver."""

from collections.abc import Callable
from pathlib import Path

from punica_evals_tui.datatypes.errors import BadInput, ExitCode
from punica_evals_tui.store.merging.driver import CONFLICT, merge_versions
from punica_evals_tui.store.merging.registration import register_driver
from punica_evals_tui.workspace.disk import write_atomically

__all__ = ["merge_for_git", "register_driver"]


def merge_for_git(kind: str, versions: list[Path], path: Path, mark_size: int, say: Callable[[str], None]) -> int:
    """Replace our side, the second of `versions`, with the merged file. Returns the driver's exit code."""
    try:
        merged = merge_versions(kind, versions, path, mark_size)
    except BadInput as error:
        say(f"{path}: {error.problems[0].message}, so git merges it by lines")
        return ExitCode.BAD_INPUT
    for sentence in (*merged.notes, *(f"conflict in {conflict}" for conflict in merged.conflicts)):
        say(f"{path}: {sentence}")
    # Last of all: after any failure git merges by lines, and needs our side as it was.
    write_atomically(versions[1], merged.data)
    return CONFLICT if merged.conflicts else ExitCode.PASSED
