"""Edits to people's files: all are made or none, none lands on a file that has changed, and each can be undone."""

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
class FileEdit:
    """A file's bytes before and after an edit. None stands for no file."""

    file: File
    before: bytes | None
    after: bytes | None
    # The most that the file's mode may allow afterwards.
    mode: int | None = None

    def reversed(self) -> "FileEdit":
        return FileEdit(self.file, self.after, self.before, self.mode)


def write_all(root: Path, edits: Sequence[FileEdit]) -> None:
    """The last edit is the one that puts the others to use, so its file is the one that is locked."""
    if not edits:
        return
    for edit in edits:
        if len(edit.after or b"") > limits.DATA_FILE_BYTES:
            message = f"the file would be larger than the limit of {limits.DATA_FILE_BYTES // limits.MB} MB"
            raise bad(message, "Split the cases into several suites.", edit.file.at())
        if edit.before is not None and edit.file.exists():
            edit.file.require_writable()
    runs = root / ".punica" / "runs"
    folders = [runs, *(edit.file.path.parent for edit in edits)]
    with _removing_new_folders_on_failure(folders, runs), editing(edits[-1].file, runs), ExitStack() as undoing:
        for edit in edits:
            if not _apply(edit):
                raise bad("the file has changed meanwhile", "Nothing was changed. Try again.", edit.file.at())
            undoing.callback(_apply, edit.reversed())
        undoing.pop_all()


def undo_all(root: Path, edits: Sequence[FileEdit]) -> None:
    write_all(root, [edit.reversed() for edit in reversed(edits)])


def _apply(edit: FileEdit) -> bool:
    """False where the file no longer holds `before`."""
    path = edit.file.path
    if edit.file.exists() != (edit.before is not None):
        return False
    try:
        if edit.after is not None:
            return write_atomically(path, edit.after, only_if=edit.before, mode=edit.mode)
        if path.read_bytes() != edit.before:
            return False
        path.unlink()
        return True
    except OSError as error:
        raise write_failure(edit.file, error) from None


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


def with_entries(file: File, key: str, entries: Sequence[Json]) -> FileEdit:
    """Adds to the list under a top-level key of a YAML file, which may not exist yet."""
    before = file.read_bytes(limits.YAML_BYTES) if file.exists() else None
    after = before or (b"version: 2\n" if key == "suites" else b"version: 1\n")
    for entry in entries:
        after = with_entry(file, after, key, entry)
    return FileEdit(file, before, after)
