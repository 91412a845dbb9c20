"""Tells when a workspace's files have changed, whichever way the editor saves them."""

from contextlib import suppress
from pathlib import Path

from punica_evals_tui.operations.results import WorkspaceResults

_Stamps = dict[Path, tuple[int, ...] | None]


def _stamp(path: Path) -> tuple[int, ...] | None:
    with suppress(OSError, ValueError):
        stat = path.stat()
        return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    return None


class Watcher:
    """Compares the files' sizes and times whenever it is asked, which also works on network and container mounts."""

    def __init__(self, results: WorkspaceResults) -> None:
        self._results = results
        self._more: set[Path] = set()
        self._known = self._seen = self._look()

    def _look(self) -> _Stamps:
        return {path: _stamp(path) for path in [*self._results.files(), *self._more]}

    def watch_also(self, path: Path) -> None:
        if path not in self._known:
            self._more.add(path)
            self._known[path] = self._seen[path] = _stamp(path)

    def reloading(self) -> None:
        """The files are about to be read."""
        self._known = self._seen = self._look()

    def changed(self) -> bool:
        """Not until two looks agree, so that a file isn't read while it is being saved."""
        before, self._seen = self._seen, self._look()
        if self._seen != before or self._seen == self._known:
            return False
        differing = {path for path in self._seen | self._known if self._seen.get(path) != self._known.get(path)}
        self._known = self._seen
        return bool(self._results.problems) or not all(map(self._is_our_decision, differing))

    def _is_our_decision(self, path: Path) -> bool:
        data, stamp = self._results.known_contents().get(path), self._seen.get(path)
        with suppress(OSError):
            return data is not None and stamp is not None and stamp[1] == len(data) and path.read_bytes() == data
        return False
