"""What all places share: the workspace's results, the runs, and the writes that can be undone.

Workers watch the files, listen to the process that makes the runs, and find slow facts. Each posts a
message to the app, so that the data changes between two keys and never during one.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Collection, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

from rich.text import Text
from textual import work
from textual.message import Message
from textual.reactive import var

from punica_evals_tui.datatypes.blame import Blame, BlamedChange
from punica_evals_tui.datatypes.errors import Problem, bad
from punica_evals_tui.datatypes.events import Event
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.display.text import line, shorten
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.cases import CaseList, Group
from punica_evals_tui.operations.history import baseline_run_ids
from punica_evals_tui.operations.results import Suite, WorkspaceResults
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.operations.undoing import FileEdit, undo_all
from punica_evals_tui.operations.worker import Ended, RunProcess
from punica_evals_tui.panel.input_loop import REPORTED, InputLoop
from punica_evals_tui.panel.run_queue import Job, RunQueue
from punica_evals_tui.panel.widgets.parts import hint

if TYPE_CHECKING:
    from punica_evals_tui.operations.editing import Stale

T = TypeVar("T")
EVALS_FILE = ".punica/evals.yaml"

# How often the run records are read: while no run is going, and while one is.
_IDLE_MS, _LIVE_SECONDS = 1000, 0.25
_AGE_SECONDS = 30
# Datasets up to this size in all are read before the first frame, and larger ones after it.
_READ_AT_ONCE_BYTES = 200_000
# A file's time may lag the clock by this much.
_FILE_CLOCK_SECONDS = 0.02


@dataclass(frozen=True)
class Write:
    """One step for `u` to take back."""

    # Such as "passed returns".
    done: str
    undo: Callable[[], object]
    # The change that it reverted, if that is what it did.
    reverts: BlamedChange | None = None


@dataclass
class Looked(Message):
    """The watcher woke up, with the paths that have changed, if any."""

    paths: set[Path]


@dataclass
class Reported(Message):
    """A process that makes runs has sent a batch."""

    queue: RunQueue
    process: RunProcess
    reports: list[Event | Ended]


class Facts(Generic[T]):
    """Facts that take too long to find while a key waits. A place asks for one, and draws without it meanwhile."""

    def __init__(self, session: "Session") -> None:
        self._session = session
        self._known: dict[Hashable, T | None] = {}
        # The session's `reading` in which each was last asked for.
        self._asked: dict[Hashable, int] = {}

    def get(self, name: Hashable, find: Callable[[], T]) -> T | None:
        """The last value that was found, if any."""
        if self._asked.get(name) != self._session.reading:
            self._asked[name] = self._session.reading
            self._session.look_up(find, partial(self._put, name))
        return self._known.get(name)

    def _put(self, name: Hashable, value: T | None) -> None:
        if value != self._known.get(name):
            self._known[name] = value
            self._session.changed()


class Session(InputLoop):
    """The app, less its places and keys, so that those can import it."""

    # Goes up whenever anything that a place shows may have changed.
    version = var(0, init=False)

    def __init__(self, bench: Workbench, also: Sequence[str] = ()) -> None:
        super().__init__()
        self._read_at = time.time()
        self.results = WorkspaceResults(bench, also)
        # Counting a run's calls has a process of its own, as it must not wait for a run.
        self.runs, self.counting = RunQueue(self._start_process), RunQueue(self._start_process)
        self.writes: list[Write] = []
        self._writes_ever = 0
        # What was last written or taken back, such as "passed returns".
        self.last_step = Text()
        # Whether long prompts and tool results are shown whole.
        self.unfolded = False
        # The cases that the last change was to, where it was to nothing else.
        self.changed_cases: Collection[str] | None = None
        # Goes up whenever slow facts must be found again.
        self.reading = 0
        # Slow facts are found one at a time, so that keys stay quick.
        self._finding = asyncio.Lock()
        # A write whose key was pressed before this time is refused, since the selected row had just changed.
        self.no_write_before = 0.0
        # The suites whose baseline a person has moved since their last run here.
        self.moved_baselines: set[str] = set()
        # What blame found, by suite and run, so that looking at it again makes no call.
        self.blames: dict[tuple[str, str], Blame] = {}
        self.datasets_read = False
        self.comparisons = Facts[SuiteResult](self)
        self._stale = Facts["Stale"](self)
        self._targets = Facts[str](self)
        self._groups = Facts[list[Group]](self)
        # The sources of targets and checks, and what those read.
        self._dependencies: list[Path] = []
        self._histories = Facts[list[SuiteResult]](self)
        self._baselines = Facts[dict[str, str]](self)
        self._chores = Facts[bool | None](self)
        self._run_problems: list[Problem] = []
        self._dataset_lock = threading.Lock()
        self._files: set[Path] = set()
        self._folders: set[Path] = set()
        self._changed_at = 0.0
        self._awaiting: tuple[int, int] | None = None
        if self.results.dataset_bytes() <= _READ_AT_ONCE_BYTES:
            self.need_datasets()

    async def on_ready(self) -> None:
        if not self.datasets_read:
            self._chores.get("datasets", self.need_datasets)
        self._watch_files()
        self.set_interval(_LIVE_SECONDS, self._follow_live_runs)
        self.set_interval(_AGE_SECONDS, self.changed)

    def on_unmount(self) -> None:
        self.runs.close()
        self.counting.close()

    def changed(self, only_cases: Collection[str] | None = None) -> None:
        self.changed_cases, self._changed_at = only_cases, time.monotonic()
        self.version += 1

    def watch_version(self) -> None:
        self.call_next(self.redraw)

    def wrote(self, write: Write, style: str = "") -> None:
        self.writes.append(write)
        self._writes_ever += 1
        self.last_step = line(shorten(write.done, 36), style) + line(" · ", "dim") + hint("u undoes")

    def wrote_files(self, done: str, edits: Sequence[FileEdit], reverts: BlamedChange | None = None) -> None:
        if edits:
            self.wrote(Write(done, partial(self._undo_files, edits), reverts))
        self.reload()

    def _undo_files(self, edits: Sequence[FileEdit]) -> None:
        undo_all(self.results.root, edits)
        self.reload()

    # The workspace's files

    @property
    def problems(self) -> list[Problem]:
        return list(dict.fromkeys(self.results.problems + self._run_problems))

    @property
    def has_evals_file(self) -> bool:
        return (self.results.root / EVALS_FILE).exists()

    def need_datasets(self) -> bool:
        """Call this before anything that reads or writes a dataset, as a worker may still be reading them."""
        with self._dataset_lock:
            if not self.datasets_read:
                self.results.load_datasets()
                self.datasets_read = True
        return True

    def suite(self, suite_id: str) -> Suite | None:
        """None while the datasets are being read, and where this one can't be."""
        return self.results.loaded_suite(suite_id) if self.datasets_read else None

    def reload(self) -> None:
        self.need_datasets()
        self._run_problems, self._read_at = [], time.time()
        self.results.reload()
        self.reading += 1
        self.changed()
        self._watch_files()

    def _watch_files(self) -> None:
        """Folders are watched, as editors save by replacing a file. One that is missing is watched from above."""
        self._chores.get("dependencies", self._find_dependencies)
        named = [*self.results.files(), *self._dependencies]
        self._files = {*named, *(path.resolve() for path in named)}
        folders = {next(folder for folder in path.parents if folder.is_dir()) for path in self._files}
        if folders != self._folders:
            self._folders = folders
            self._watch(folders)

    @work(exclusive=True, group="watcher")
    async def _watch(self, folders: set[Path], *, polling: bool | None = None) -> None:
        from watchfiles import awatch

        is_first = True
        watching = awatch(
            *folders,
            watch_filter=None,
            recursive=False,
            debounce=_IDLE_MS,
            rust_timeout=_IDLE_MS,
            yield_on_timeout=True,
            force_polling=polling,
        )
        try:
            async for changes in watching:
                paths = {Path(path) for _, path in changes}
                self.post_message(Looked(paths | self._saved_since_reading() if is_first else paths))
                is_first = False
        except (OSError, RuntimeError):
            # A folder has just gone, or the system allows no more watches.
            await asyncio.sleep(_LIVE_SECONDS)
            self._watch({folder for folder in folders if folder.is_dir()} or {Path("/")}, polling=True)

    def _saved_since_reading(self) -> set[Path]:
        """The watcher can't tell of a save that came while it was starting."""
        since, found = self._read_at - _FILE_CLOCK_SECONDS, set()
        for path in self._files:
            with suppress(OSError, ValueError):
                if path.stat().st_ctime >= since:
                    found.add(path)
        return found

    def on_looked(self, looked: Looked) -> None:
        with self.reporting():
            if looked.paths and self._is_an_edit(looked.paths):
                self.reload()
            self._read_runs()

    def _is_an_edit(self, paths: set[Path]) -> bool:
        """Whether a file that we read has changed, other than by a write of ours that is on screen already."""
        files = self._files.union(self.results.files())
        touched = paths & files.union(*(path.parents for path in files))
        known = {} if self.results.problems else self.results.known_contents()
        with suppress(OSError):
            return any(path not in known or path.read_bytes() != known[path] for path in touched)
        return True

    # Runs

    def _start_process(self, queue: RunQueue) -> RunProcess:
        process = RunProcess(self.results.root)
        self._listen(queue, process)
        return process

    @work(thread=True, group="processes")
    def _listen(self, queue: RunQueue, process: RunProcess) -> None:
        for reports in process.reports():
            self.post_message(Reported(queue, process, reports))

    async def on_reported(self, reported: Reported) -> None:
        for report in reported.reports:
            job = reported.queue.take(report) if reported.process is reported.queue.process else None
            if job and isinstance(report, Ended):
                await self.act(partial(self._conclude, job, report))
        with self.reporting():
            self._read_runs()
        self.changed()

    def _conclude(self, job: Job, ended: Ended) -> None:
        self._read_runs()
        if job.order.stores_a_run:
            self._run_problems = ended.problems
            self.moved_baselines.difference_update(job.suites)
            self.reading += 1
            self._watch_files()
        if job.then:
            job.then(ended)

    def queue(self, job: Job) -> None:
        if problems := self.results.attempted.problems:
            raise bad(f"Mend this first: {problems[0]}")
        self._run_problems = []
        if not self.runs.add(job):
            self.tell("That run is already queued.")
        elif self.runs.waiting:
            self.tell("Queued. It starts when the run that is going ends; x stops them all.")
        self.changed()

    def source_of(self, suite_id: str) -> str:
        return suite.source if (suite := self.results.loaded_suite(suite_id)) else suite_id

    def _follow_live_runs(self) -> None:
        # A redraw holds up a key that comes during it, so there is one a second while keys are coming.
        is_busy = time.monotonic() < min(self.event_time, self._changed_at) + 1
        is_live = any(runs.beside and runs.beside.live for runs in self.results.runs.values())
        if (is_live or self.runs.active) and not is_busy:
            with self.reporting():
                self._read_runs()

    def _read_runs(self) -> None:
        """Takes in what any process has written to the runs' records."""
        before = self._whole_runs()
        if self.results.poll():
            self.runs.progressed()
            if self._whole_runs() != before:
                self.reading += 1
            self.changed()

    def _whole_runs(self) -> list[str]:
        return [runs.whole.header.id for runs in self.results.runs.values() if runs.whole]

    @property
    def awaiting_count(self) -> int:
        if self._awaiting is None or self._awaiting[0] != self.version:
            self._awaiting = self.version, 0
            with self.reporting():
                approvals = (approval for runs in self.results.runs.values() for approval in runs.approvals)
                answered = sum(one.id in self.runs.answered for one in approvals) if self.runs.answered else 0
                self._awaiting = self.version, self.results.awaiting_count - answered
        return self._awaiting[1]

    # Slow facts

    @work(group="facts")
    async def look_up(self, find: Callable[[], T], then: Callable[[T | None], object]) -> None:
        value = None
        async with self._finding:
            with suppress(*REPORTED):  # a broken file is reported where the files are read
                value = await asyncio.to_thread(find)
        self.call_later(then, value)

    def stale(self, state: SuiteState) -> "Stale | None":
        """What has been edited since a run, as far as that is known yet."""
        if state.live or not self.datasets_read:
            return None
        stale = self._stale.get((state.id, state.header.id), partial(self._find_stale, state))
        return stale if stale and stale.parts else None

    def target_of(self, suite_id: str) -> str:
        """Such as "gpt-x at api.openai.com"."""
        if not self.datasets_read:
            return ""
        return self._targets.get(suite_id, partial(self._describe_target, suite_id)) or ""

    def _describe_target(self, suite_id: str) -> str:
        from punica_evals_tui.operations.editing import describe_target

        return describe_target(self.results, suite_id)

    def _find_stale(self, state: SuiteState) -> "Stale":
        from punica_evals_tui.operations.editing import staleness

        return staleness(self.results, state)

    def _find_dependencies(self) -> None:
        from punica_evals_tui.operations.editing import files_to_watch

        self._dependencies = files_to_watch(self.results)
        self.call_later(self._watch_files)

    def groups_of(self, state: SuiteState | None) -> list[Group]:
        """The kinds of failure in a run, largest first."""
        if state is None or state.live:
            return []
        name = state.id, state.header.id, len(self.writes), self._writes_ever
        return self._groups.get(name, lambda: CaseList(state.reopened()).groups()) or []

    def read_ahead(self, state: SuiteState) -> None:
        """Read what the lists of a run will need, so that they open at once."""
        if self.datasets_read and not state.live:
            self._chores.get((state.id, state.header.id), state.read_ahead)

    def history(self, suite_id: str) -> list[SuiteResult]:
        """Newest first; empty until it is known."""
        return self._histories.get(suite_id, partial(self.results.stored_results, suite_id)) or []

    def baseline_of(self, suite_id: str) -> str | None:
        """The id of the run that is the suite's baseline now, once that is known."""
        return (self._baselines.get("all", partial(baseline_run_ids, self.results.bench)) or {}).get(suite_id)
