"""Reading within a limit, and writing so that a crash leaves the old file or the new one."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import BadInput, Place, Unfinished, bad
from punica_evals_tui.datatypes.jsontext import digest

_LOCK_SECONDS = 30
# A write that fails with one of these was given a wrong path or lacks permission. Any other is the machine's fault.
_WRONG_PATH = {
    errno.EACCES,
    errno.EPERM,
    errno.ENOENT,
    errno.EEXIST,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.ENAMETOOLONG,
    errno.ELOOP,
}


@dataclass(frozen=True, slots=True)
class File:
    """A user's file: where it is, and how messages name it."""

    path: Path
    name: str

    @classmethod
    def under(cls, root: Path, path: str | Path) -> "File":
        full = Path(os.path.normpath(root / path))
        return cls(full, full.relative_to(root).as_posix() if full.is_relative_to(root) else str(full))

    def at(self, line: int | None = None) -> Place:
        return Place(self.name, line)

    def exists(self) -> bool:
        return os.path.lexists(self.path)

    def missing(self, role: str, named_at: Place) -> BadInput:
        """The error for a file that a setting names, and that does not exist."""
        slashes = " and use / between folders" if "\\" in self.name else ""
        remedy = f"Paths start at the folder that holds .punica/. Create the file, or correct the path{slashes}."
        return bad(f"the {role} {self.name} does not exist", remedy, named_at)

    def read_bytes(self, limit: int) -> bytes:
        try:
            status = self.path.stat()
            if not stat.S_ISREG(status.st_mode):
                raise bad("this is not a file", "Give the path of a file.", self.at())
            if status.st_size > limit:
                remedy = "Split it into smaller files."
                raise bad(f"the file is larger than the limit of {limit // limits.MB} MB", remedy, self.at())
            return self.path.read_bytes()
        except FileNotFoundError:
            raise bad("the file does not exist", "Create it, or correct the path.", self.at()) from None
        except (OSError, ValueError) as error:
            remedy = "Check its path and permissions."
            raise bad(f"the file can't be read ({why(error)})", remedy, self.at()) from None

    def decode(self, data: bytes) -> str:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise bad("the file is not UTF-8 text", "Save it as UTF-8.", self.at(line)) from None
        if text.startswith("version https://git-lfs"):
            raise bad("this is a Git LFS pointer, not the data", "Run `git lfs pull`.", self.at(1))
        return text

    def read_text(self, limit: int) -> str:
        return self.decode(self.read_bytes(limit))

    def require_writable(self) -> None:
        # Replacing the file would ignore its mode, and os.access is always true for root, so check both.
        if not (self.path.stat().st_mode & 0o222 and os.access(self.path, os.W_OK)):
            raise bad("the file is read-only", "Make it writable (chmod u+w) and try again.", self.at())


def why(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def write_atomically(
    path: Path, data: bytes | bytearray, *, only_if: bytes | None = None, mode: int | None = None
) -> bool:
    """Replace the file behind any symlink, keeping its mode. False if it no longer holds `only_if`.

    With `mode`, the file keeps only those of its permissions that `mode` has too.
    """
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.tmp")
    try:
        with temporary.open("xb") as stream:
            with suppress(FileNotFoundError):
                old = target.stat()
                with suppress(PermissionError):
                    os.chown(temporary, old.st_uid, old.st_gid)
                temporary.chmod(stat.S_IMODE(old.st_mode))
            if mode is not None:
                temporary.chmod(stat.S_IMODE(temporary.stat().st_mode) & mode)
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        # Editors take no lock, so look once more, as late as possible.
        if only_if is not None and target.read_bytes() != only_if:
            return False
        temporary.replace(target)
        return True
    finally:
        temporary.unlink(missing_ok=True)


def make_ignored_folder(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / ".gitignore").exists():
        write_atomically(folder / ".gitignore", b"*\n")


class LockHeld(Exception):
    """Another process holds the lock."""


@contextmanager
def locked(path: Path, seconds: float) -> Iterator[None]:
    """Holds a lock file, which the system frees if we die. Raises LockHeld after waiting that long."""
    from filelock import FileLock, Timeout

    with ExitStack() as held:
        try:
            held.enter_context(FileLock(path).acquire(seconds, poll_interval=0.01))
        except Timeout:
            raise LockHeld(path) from None
        yield


@contextmanager
def editing(file: File, runs: Path) -> Iterator[None]:
    """Lock the file against our other processes. Locks live under `runs`, where git doesn't see them.

    A failed write inside the block becomes BadInput or Unfinished, as `write_failure` decides.
    """
    try:
        make_ignored_folder(runs)
        with locked(runs / "locks" / digest(str(file.path.resolve())), _LOCK_SECONDS):
            yield
    except LockHeld:
        raise Unfinished(f"{file.name}: another process keeps this file locked. Try again in a moment.") from None
    except OSError as error:
        raise write_failure(file, error) from None


def write_failure(file: File, error: OSError) -> BadInput | Unfinished:
    message = f"the file can't be written ({why(error)})"
    if error.errno in _WRONG_PATH:
        return bad(message, "Nothing was changed. Check its path and permissions, and try again.", file.at())
    return Unfinished(f"{file.name}: {message}. Nothing was changed. Check the disk's free space, and try again.")
