"""What all screens share: the workspace's results, the runs, messages and notes. It keeps them up to date."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from punica_evals_tui.datatypes.errors import Problem
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.orders import Ended
from punica_evals_tui.operations.results import Suite, WorkspaceResults
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.panel.input_loop import InputLoop
from punica_evals_tui.panel.run_queue import RunQueue
from punica_evals_tui.panel.slow_facts import SlowFacts
from punica_evals_tui.panel.watcher import Watcher

EVALS_FILE = ".punica/evals.yaml"

_TICK_SECONDS = 0.1
_LOOK_SECONDS = 0.25
# Looking for changes may take this share of the time, and no more.
_LOOK_SHARE = 0.05
_BUSY_SECONDS = 1.0
_AGE_SECONDS = 30
# Datasets up to this size in all are read before the first frame, and larger ones after it.
_READ_AT_ONCE_BYTES = 200_000
_MESSAGE_SECONDS, _ERROR_SECONDS = 4, 10


@dataclass(frozen=True)
class Message:
    """A line over the footer, which goes away by itself."""

    text: str
    error: bool
    since: float = field(default_factory=time.monotonic)


class PendingNote(NamedTuple):
    """A note on an answer that is not decided yet. It is saved with the decision."""

    case_id: str
    text: str


class Shell(InputLoop):
    """The app, less its keys and screens, so that screens can import it."""

    def __init__(self, bench: Workbench, also: Sequence[str] = ()) -> None:
        super().__init__()
        self.results = WorkspaceResults(bench, also)
        self.runs, self.facts = RunQueue(bench.root), SlowFacts()
        # Goes up whenever anything that a screen shows may have changed.
        self.version = 0
        self.decision_count = 0
        self.message: Message | None = None
        # By the key of the answer's row.
        self.notes: dict[object, PendingNote] = {}
        # For each decision that can be undone, the notes that it saved. Undoing it makes them pending again.
        self.saved_notes: list[dict[object, PendingNote]] = []
        # A decision whose key was pressed before this time is refused, since the selected row had just changed.
        self.no_decision_before = 0.0
        # Whether long prompts and tool results are shown whole.
        self.unfolded = False
        self.datasets_read = False
        self._run_problems: list[Problem] = []
        self._watcher = Watcher(self.results)
        self._next_look = self._changed_at = 0.0
        self._awaiting: tuple[int, int] | None = None
        if self.results.dataset_bytes() <= _READ_AT_ONCE_BYTES:
            self._read_datasets()

    def on_ready(self) -> None:
        self.set_interval(_TICK_SECONDS, self._tick)

    def on_unmount(self) -> None:
        self.facts.close()
        self.runs.close()

    def open_menu(self) -> None:
        raise NotImplementedError

    def create_starter(self, kind: str | None) -> None:
        raise NotImplementedError

    def tell(self, message: str, *, error: bool = False) -> None:
        self.message = Message(message, error)

    def input_arrived(self) -> None:
        # An error outlasts the rest of a burst of keys.
        if self.message and time.monotonic() - self.message.since > self.message.error:
            self.message = None

    @property
    def problems(self) -> list[Problem]:
        return list(dict.fromkeys(self.results.problems + self._run_problems))

    @property
    def has_evals_file(self) -> bool:
        return (self.results.root / EVALS_FILE).exists()

    def clear_run_problems(self) -> None:
        self._run_problems = []

    @property
    def awaiting_count(self) -> int:
        if self._awaiting is None or self._awaiting[0] != self.version:
            self._awaiting = self.version, 0
            with self.reporting():
                blocked = (runs.approvals for runs in self.results.runs.values())
                answered = sum(one.id in self.runs.answered for some in blocked if self.runs.answered for one in some)
                self._awaiting = self.version, self.results.awaiting_count - answered
        return self._awaiting[1]

    def changed(self) -> None:
        self.version += 1
        self._changed_at = time.monotonic()

    def decided(self) -> None:
        self.decision_count += 1
        self.changed()

    def reload(self) -> None:
        self.need_datasets()
        self._watcher.reloading()
        self._run_problems = []
        self.results.reload()
        self.facts.outdate()
        self.changed()

    def _read_datasets(self) -> bool:
        if not self.datasets_read:
            self.results.load_datasets()
            self.datasets_read = True
        return True

    def need_datasets(self) -> None:
        """Call this before anything that reads or writes a dataset, as a thread may still be reading them."""
        self.facts.wait_for("datasets")
        self._read_datasets()

    def suite(self, suite_id: str) -> Suite | None:
        """None while the datasets are being read, and where this one can't be."""
        return self.results.loaded_suite(suite_id) if self.datasets_read else None

    def stale(self, state: SuiteState) -> list[str]:
        """What has been edited since a run, as far as that is known yet."""
        if state.live or not self.datasets_read:
            return []
        if source := self.facts.get(("source", state.id), partial(self._find_source, state.id)):
            self._watcher.watch_also(source)
        return self.facts.get(("stale", state.id, state.header.id), partial(self._find_stale, state)) or []

    def _find_source(self, suite_id: str) -> Path:
        from punica_evals_tui.operations.editing import place_of_prompt

        return self.results.root / place_of_prompt(self.results, suite_id).file

    def _find_stale(self, state: SuiteState) -> list[str]:
        from punica_evals_tui.operations.editing import stale_parts

        return stale_parts(self.results, state)

    def read_ahead(self, state: SuiteState) -> None:
        """Read what the lists of a run will need, so that they open at once."""
        if self.datasets_read and not state.live:
            self.facts.get(("ahead", state.id, state.header.id), state.read_ahead)

    def history(self, suite_id: str) -> list[SuiteResult]:
        """Newest first; empty until it is known."""
        return self.facts.get(("history", suite_id), partial(self.results.stored_results, suite_id)) or []

    def baseline_of(self, suite_id: str) -> str | None:
        """The id of the run that is the suite's baseline now, once that is known."""
        return (self.facts.get("baselines", self._find_baselines) or {}).get(suite_id)

    def _find_baselines(self) -> dict[str, str]:
        from punica_evals_tui.operations.history import baseline_run_ids

        return baseline_run_ids(self.results.bench)

    def _tick(self) -> None:
        version, message, now = self.version, self.message, time.monotonic()
        started = time.thread_time()
        heard, ended = self.runs.follow()
        if not self.datasets_read:
            self.facts.get("datasets", self._read_datasets)
        # A redraw holds up a key that comes during it, so there are fewer while keys are coming.
        is_busy = now < self.event_time + _BUSY_SECONDS and now < self._changed_at + _BUSY_SECONDS
        looking = heard or (now >= self._next_look and not (is_busy and self.runs.active))
        with self.reporting():
            if looking:
                self._look()
            if ended:
                self._conclude(ended)
        if self.facts.collect() or heard or now > self._changed_at + _AGE_SECONDS:
            self.changed()
        if message and now > message.since + (_ERROR_SECONDS if message.error else _MESSAGE_SECONDS):
            self.message = None if self.message is message else self.message
        if (version, message) != (self.version, self.message):
            self.redraw()
        if looking:
            self._next_look = now + max(_LOOK_SECONDS, (time.thread_time() - started) / _LOOK_SHARE)

    def _look(self) -> None:
        """For edits to the workspace's files, and for what any process has written to the runs' records."""
        if self.datasets_read and self._watcher.changed():
            self.reload()
        before = self._whole_runs()
        if self.results.poll():
            self.runs.progressed()
            self.changed()
            if self._whole_runs() != before:
                self.facts.outdate()

    def _whole_runs(self) -> list[str]:
        return [runs.whole.header.id for runs in self.results.runs.values() if runs.whole]

    def _conclude(self, ended: Ended) -> None:
        self._run_problems = ended.problems
        self.facts.outdate()
        if ended.problems:
            self.tell("The run could not be made. The top of the screen says why.", error=True)
        elif ended.result and not ended.result.suites:
            self.tell(f"Nothing ran: {ended.result.reason}.")
        for suite in ended.result.suites if ended.result else ():
            if not suite.counts.planned and suite.status != "completed":
                self.tell(f"{suite.id}: {suite.reason}")
