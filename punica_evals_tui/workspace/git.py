"""What we ask of git."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from punica_evals_tui.datatypes.errors import bad, clip
from punica_evals_tui.workspace.environment import real_environment


class Checkout(NamedTuple):
    """What is checked out. `commit` is None before the first one."""

    commit: str | None
    branch: str
    # A file that git tracks differs from the commit.
    dirty: bool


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


def checkout(root: Path, ours: Path | None = None) -> Checkout | None:
    """None outside a repository. `ours` is a file that we write, whose changes don't make the tree dirty."""
    paths = [":/"]
    if ours and ours.is_relative_to(root):
        paths.append(f":(exclude,literal){ours.relative_to(root)}")
    options = ["--porcelain=v2", "--branch", "--no-ahead-behind", "--untracked-files=no"]
    done = _git(root, "--no-optional-locks", "status", *options, "--", *paths)
    if done.returncode:
        return None
    lines = done.stdout.decode(errors="replace").splitlines()
    headers = dict(line.removeprefix("# ").split(" ", 1) for line in lines if line.startswith("# "))
    commit = headers["branch.oid"]
    return Checkout(None if commit == "(initial)" else commit, headers["branch.head"], len(lines) > len(headers))


def is_repository(root: Path) -> bool:
    return _git(root, "rev-parse", "--git-dir").returncode == 0


def is_tracked(root: Path, path: str) -> bool:
    return _git(root, "ls-files", "--error-unmatch", "--", path).returncode == 0


def is_ignored(root: Path, path: str | Path) -> bool:
    """Also where a link that git tracks leads to a file that it ignores."""
    names = dict.fromkeys([str(root / path), os.path.realpath(root / path)])
    return any(_git(root, "check-ignore", "--quiet", "--", name).returncode == 0 for name in names)


def ignored_files(root: Path, folder: str) -> list[str]:
    """Their paths from the root."""
    listed = _git(root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", folder).stdout
    return [name for name in os.fsdecode(listed).split("\0") if name]


def state_file(root: Path, name: str) -> str:
    """The text of one of git's own files, such as rebase-merge/orig-head. Empty where there is none."""
    path = os.fsdecode(_git(root, "rev-parse", "--git-path", name).stdout).removesuffix("\n")
    try:
        return (root / path).read_text(errors="replace")
    except OSError:
        return ""


def local_branches(root: Path) -> Sequence[str]:
    listed = _git(root, "for-each-ref", "--format=%(refname)", "refs/heads/").stdout
    return os.fsdecode(listed).splitlines()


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
