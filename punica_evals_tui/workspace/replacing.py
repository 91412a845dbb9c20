"""Whether a user's file can be replaced by a new copy with nothing lost."""

import fcntl
import signal
import sys

from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.workspace.disk import File


def require_replaceable(file: File) -> None:
    """An atomic write puts a new file under the old name. Whatever still holds the old file would not see it."""
    file.require_writable()
    if file.path.stat().st_nlink > 1:
        message = "the file has a hard link, which a write would split into two files"
        raise bad(message, "Nothing was changed. Make the other name a symbolic link, or a copy.", file.at())
    if _is_open_for_writing(file):
        message = "another program has the file open for writing, and what it writes next would be lost"
        raise bad(message, "Nothing was changed. Try again once that program has closed it.", file.at())


def _is_open_for_writing(file: File) -> bool:
    """Linux grants a read lease only on a file that nobody has open for writing. Closing the file ends the lease."""
    if sys.platform != "linux":
        return False
    with file.path.open("rb") as stream:
        try:
            # A writer that comes during the lease sends us a signal. The usual one would end the process.
            fcntl.fcntl(stream, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(stream, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:  # any other error means that there are no leases on this file
            return isinstance(error, BlockingIOError)
    return False
