"""Writes to whole files, kept so that the panel can take them back."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from punica_evals_tui.datatypes import limits
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.file_edits import FileEdit, undo_all, write_all

__all__ = ["FileEdit", "recording", "undo_all", "write_all"]


@contextmanager
def recording(root: Path, path: Path) -> Iterator[list[FileEdit]]:
    """Once the block has ended, the list holds what happened to the file in it, if anything did."""
    file, edits = File.under(root, path), list[FileEdit]()

    def content() -> bytes | None:
        return file.read_bytes(limits.DATA_FILE_BYTES) if file.exists() else None

    before = content()
    yield edits
    if (after := content()) != before:
        edits.append(FileEdit(file, before, after))
