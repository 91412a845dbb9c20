"""The one API of both front ends. `Workbench` reads stored runs; `runs.Runs` makes new ones.

They are apart so that a command that only reads doesn't import the gateway.
"""

import os
from itertools import islice
from pathlib import Path

from punica_evals_tui.datatypes.errors import bad, suggest
from punica_evals_tui.datatypes.runs import RunHeader
from punica_evals_tui.operations.annotations import Annotations
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.store.records import SuiteRecord, suites_of
from punica_evals_tui.store.run_store import RunStore
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.workspace import Workspace, find_root, runs_folder


class Workbench:
    """A workspace and its stored runs, found from the folder where a command starts."""

    def __init__(self, start: str | os.PathLike[str] = ".") -> None:
        self.start = Path(start).resolve()
        self.root = find_root(self.start)

    @property
    def store(self) -> RunStore:
        return RunStore(runs_folder(self.root))

    def workspace(self) -> Workspace:
        """The files as they are now. A run keeps the one that it started with."""
        return Workspace(self.root)

    def source(self, name: str) -> str:
        """A JSON suite's path is typed from where one stands, and stored from the root."""
        path = self.start / name
        return File.under(self.root, path).name if path.suffix.lower().startswith(".json") and path.exists() else name

    def states(self, run: str | None, suite: str | None = None) -> list[SuiteState]:
        """A stored run's suites, with people's decisions as they stand now."""
        if suite and not run:
            records = list(filter(None, [next(self.store.of_suite(self.source(suite)), None)]))
        else:
            wanted = suite and self.source(suite)
            records = [record for record in suites_of(self.store.find(run)) if wanted in (None, record.id)]
        if not records:
            raise bad(f"there is no run of '{suite}'" if suite else "that run started no suite", "See `history`.")
        workspace = self.workspace()
        return [SuiteState(record, decisions_about(record, workspace)) for record in records]

    def last_whole(self, suite: str) -> SuiteState | None:
        """The run that gives the suite its verdict, if it has one."""
        record = self.store.last_whole(self.source(suite))
        return SuiteState(record, decisions_about(record, self.workspace())) if record else None

    def recent_runs(self, most: int) -> list[RunHeader]:
        """Newest first."""
        return [run.header for run in islice(self.store.newest_first(), most)]

    def variant_states(self, name: str, suite: str | None = None) -> list[SuiteState]:
        """Like `states`, where the run may be given as RUN:VARIANT."""
        run, colon, variant = name.partition(":")
        if not colon or any(stored.header.label == name for stored in self.store.newest_first()):
            return self.states(name, suite)
        states = self.states(run or "latest", suite)
        if variant == "reference":
            return states
        if not (having := [state.of_variant(variant) for state in states if variant in state.setup.variants]):
            known = dict.fromkeys(other for state in states for other in state.setup.variants)
            raise bad(f"run {states[0].header.id} has no variant '{variant}'", suggest(variant, known))
        return having


def decisions_about(record: SuiteRecord, workspace: Workspace) -> Annotations:
    """With the tags and notes. A broken file raises, as it may hide a rejection."""
    workspace.require_suites()
    return Annotations.read(workspace.dataset_file(record.source))
