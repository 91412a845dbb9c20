"""Files that hold a prompt, such as the application's own."""

import os
from pathlib import Path

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import Place, bad
from punica_evals_tui.workspace.disk import File


def prompt_file(root: Path, path: str, place: Place | None = None) -> File:
    """Raises BadInput for a file that may hold keys, as its text would go to a server, and into the baseline."""
    if "\0" in path:
        raise bad("the prompt's path holds a NUL", "Correct the path.", place)
    file = File.under(root, path)
    real = Path(os.path.realpath(file.path))
    if not real.is_relative_to(real_root := os.path.realpath(root)):
        raise bad(f"the prompt file {path} lies outside the workspace", "Move it inside the root.", place)
    names = {file.path.name.casefold(), real.name.casefold()}
    if (
        any(name == ".env" or name.startswith(".env.") for name in names)
        or str(real) == os.path.realpath(root / ".env")
        or ".git" in real.relative_to(real_root).parts
    ):
        raise bad(f"{path} can't be a prompt file, as it may hold keys", "Name another file.", place)
    return file


def read_prompt(file: File, place: Place) -> str:
    """`place` is where the file is named."""
    if not file.exists():
        raise file.missing("prompt file", place)
    # A checkout on Windows must send the same prompt, and show no change.
    return file.read_text(limits.PROMPT_BYTES).replace("\r\n", "\n").replace("\r", "\n")
