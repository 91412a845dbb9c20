"""Write all of an import's files, or none."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.workspace.disk import File, editing, write_atomically, write_failure
from punica_evals_tui.workspace.yaml_edits import with_entry


@dataclass(frozen=True)
class Change:
    """A file's new bytes. `before` is None for a file that must not exist yet."""

    file: File
    before: bytes | None
    after: bytes


def write_all(root: Path, changes: list[Change]) -> None:
    """The last change is the one that puts the others to use, so its file is the one that is locked."""
    for change in changes:
        if len(change.after) > limits.DATA_FILE_BYTES:
            message = f"the file would be larger than the limit of {limits.DATA_FILE_BYTES // limits.MB} MB"
            raise bad(message, "Split the cases into several suites.", change.file.at())
        if change.before is not None:
            change.file.require_writable()
    runs = root / ".punica" / "runs"
    folders = [runs, *(change.file.path.parent for change in changes)]
    with _removing_new_folders_on_failure(folders, runs), editing(changes[-1].file, runs), ExitStack() as undoing:
        for change in changes:
            _write(change)
            undoing.callback(_undo, change)
        undoing.pop_all()


def _write(change: Change) -> None:
    try:
        appeared = change.before is None and change.file.exists()
        if appeared or not write_atomically(change.file.path, change.after, only_if=change.before):
            raise bad("the file changed while importing", "Nothing was changed. Try again.", change.file.at())
    except OSError as error:
        raise write_failure(change.file, error) from None


def _undo(change: Change) -> None:
    if change.before is None:
        change.file.path.unlink(missing_ok=True)
    else:
        write_atomically(change.file.path, change.before, only_if=change.after)


@contextmanager
def _removing_new_folders_on_failure(folders: list[Path], runs: Path) -> Iterator[None]:
    """An empty `.punica/` would make its folder a workspace."""
    new = {path for folder in folders for path in (folder, *folder.parents) if not path.exists()}
    try:
        yield
    except BaseException:
        with suppress(OSError):
            if runs in new and {path.name for path in runs.iterdir()} <= {"locks", ".gitignore"}:
                new.add(runs / "locks")
                for path in (*runs.glob("locks/*"), runs / ".gitignore"):
                    path.unlink(missing_ok=True)
        for folder in sorted(new, reverse=True):
            with suppress(OSError):
                folder.rmdir()
        raise


def with_entries(file: File, key: str, entries: Sequence[Json]) -> Change:
    """Adds to the list under a top-level key of a YAML file, which may not exist yet."""
    before = file.read_bytes(limits.YAML_BYTES) if file.exists() else None
    after = before or b""
    for entry in entries:
        after = with_entry(file, after, key, entry)
    return Change(file, before, after)
