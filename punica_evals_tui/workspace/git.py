"""What we ask of git."""

import os
import subprocess
from pathlib import Path

from punica_evals_tui.datatypes.errors import bad, clip
from punica_evals_tui.workspace.environment import real_environment


def _git(root: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    command = ["git", *arguments]
    try:
        return subprocess.run(
            command, cwd=root, capture_output=True, timeout=30, stdin=subprocess.DEVNULL, env=real_environment()
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 1, b"", ascii(str(error)).encode())


def user_name(root: Path) -> str:
    return _git(root, "config", "user.name").stdout.decode(errors="replace").strip()


def file_at(root: Path, ref: str, path: str) -> bytes | None:
    """A file's bytes at a commit; None only where the commit is there and lacks the file."""

    def ask(*arguments: str) -> bytes:
        done = _git(root, *arguments)
        if done.returncode:
            remedy = "Check the name. In a shallow clone, fetch it first: git fetch origin main."
            raise bad(f"git can't read '{ref}' ({_complaint(done)})", remedy)
        return done.stdout

    commit = ask("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").decode().strip()
    return ask("cat-file", "blob", f"{commit}:./{path}") if ask("ls-tree", commit, "--", path) else None


def top_folder(root: Path) -> Path:
    done = _git(root, "rev-parse", "--show-toplevel")
    if done.returncode:
        raise bad(f"git finds no repository here ({_complaint(done)})", "Run `git init` first.")
    return Path(os.fsdecode(done.stdout.removesuffix(b"\n"))).resolve()


def set_config(root: Path, key: str, value: str) -> None:
    done = _git(root, "config", "--local", "--replace-all", key, value)
    if done.returncode:
        raise bad(f"git can't change this clone's config ({_complaint(done)})", "Check .git/config's permissions.")


def _complaint(done: subprocess.CompletedProcess[bytes]) -> str:
    return clip(done.stderr.decode(errors="replace"))
