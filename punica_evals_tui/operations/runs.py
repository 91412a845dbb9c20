"""Everything that makes calls: running, resuming and rescoring suites, a pipeline, and a single capability."""

import sqlite3
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

from punica_evals_tui.datatypes.blame import Blame, BlameOptions
from punica_evals_tui.datatypes.errors import Unfinished, bad, suggest
from punica_evals_tui.datatypes.events import BlameStarted, RunFinished
from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.datatypes.pipelines import PipelineResult, StageResult
from punica_evals_tui.datatypes.results import Preference, RunResult, SuiteResult
from punica_evals_tui.datatypes.runs import RunHeader, RunOptions, SuiteSource, checked_options
from punica_evals_tui.gateway.approvals import Approvals
from punica_evals_tui.gateway.endpoint import Endpoint
from punica_evals_tui.gateway.gateway import Gateway
from punica_evals_tui.gateway.handle import Handle
from punica_evals_tui.gateway.scope import Reply
from punica_evals_tui.gateway.stopping import Stopper, StopReason
from punica_evals_tui.hub.changes import shareable
from punica_evals_tui.hub.running.control import Budget, Control, tell_subscribers
from punica_evals_tui.hub.running.estimate import Estimate, estimate
from punica_evals_tui.hub.running.plan import Plan
from punica_evals_tui.hub.running.planner import Planner
from punica_evals_tui.hub.running.run import Run
from punica_evals_tui.hub.targets.resolving import Callables
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.store.records import suites_of
from punica_evals_tui.store.run_file import RunFile, claimed
from punica_evals_tui.store.run_store import new_header
from punica_evals_tui.store.writer import RunWriter
from punica_evals_tui.workspace import git
from punica_evals_tui.workspace.disk import make_ignored_folder, why

if TYPE_CHECKING:
    from punica_evals_tui.hub.blame.trials import Trials
    from punica_evals_tui.operations.picking import Picker

__all__ = ["Control", "Estimate", "Handle", "Runs"]


class Session(NamedTuple):
    """The workspace as one run found it, and that run's gateway."""

    callables: Callables
    gateway: Gateway
    planner: Planner


class Runs:
    """Makes runs in one workspace. Each method raises BadInput before any call is made."""

    def __init__(self, bench: Workbench) -> None:
        self._bench = bench

    async def check(self, sources: Sequence[str], options: RunOptions) -> list[Estimate]:
        """Validates and counts, without running any of the workspace's code."""
        async with self.session(new_header("run", options), Control(), dry=True) as session:
            names, picker = [self._bench.source(name) for name in sources], self._picker(options)
            plans = await session.planner.for_run(names, picker.pick if picker else None)
        return [estimate(plan, self._bench.store) for plan in plans]

    async def run(
        self, sources: Sequence[str], options: RunOptions, control: Control, trace_id: str | None = None
    ) -> RunResult:
        names = [self._bench.source(name) for name in sources]
        header, picker = new_header("run", options, trace_id), self._picker(options)
        result = await self._execute(
            header, control, lambda planner: planner.for_run(names, picker.pick if picker else None)
        )
        if picker and picker.failed_otherwise:
            return RunResult.of(result.suites + picker.failed_otherwise)
        return result

    def _picker(self, options: RunOptions) -> "Picker | None":
        if not (options.failed or options.where):
            return None
        from punica_evals_tui.operations.picking import Picker

        return Picker(self._bench, options)

    async def resume(self, run: str | None, changes: RunOptions, control: Control) -> RunResult:
        """`changes` may alter how calls are made, but not which."""
        stored = self._run_of_suites(run)
        before = stored.header.options
        how = {
            "approve": tuple(dict.fromkeys(before.approve + changes.approve)),
            "concurrency": changes.concurrency or before.concurrency,
            "max_cost": changes.max_cost,
            "scheduler": changes.scheduler,
            "stop_early": False,
        }
        header = stored.header.model_copy(update={"options": before.model_copy(update=how)})
        picker = self._picker(before)
        pick = picker.pick if picker else None
        with claimed(stored.folder):
            return await self._execute(header, control, lambda planner: planner.for_resume(stored, pick), stored)

    async def rescore(self, run: str | None, changes: RunOptions, control: Control) -> RunResult:
        """A new record, so that the first scores stay as they were."""
        stored = self._run_of_suites(run)
        if not (records := suites_of(stored)):
            raise bad(f"run {stored.header.id} has no answers", "Finish it with `punica-evals resume`.")
        before = stored.header.options
        how = {name: getattr(changes, name) for name in ("approve", "max_cost", "scheduler", "label")}
        how |= {"judge": before.judge if changes.judge is None else changes.judge, "stop_early": False}
        header = new_header("rescore", before.model_copy(update=how))
        header = header.model_copy(
            update={"answers_from": stored.header.id, "commit": stored.header.commit, "dirty": stored.header.dirty}
        )
        return await self._execute(
            header, control, lambda planner: planner.for_rescore(records, is_named=run is not None)
        )

    async def invoke(self, capability: str, payload: Json, options: RunOptions, control: Control) -> Reply:
        header = new_header("invoke", options)
        async with self.session(header, control) as session:
            session.callables.workspace.require_sound()
            session.callables.catalog.get(capability).route(payload).verify()
            with self.recording(header, session.gateway):
                return await session.gateway.invoke_once(capability, payload)

    async def pipeline(
        self, stages: Sequence[str], options: RunOptions, control: Control, report: Callable[[StageResult], None]
    ) -> PipelineResult:
        from punica_evals_tui.pipeline.run import plan_pipeline, run_pipeline

        header = new_header("pipeline", options)
        async with self.session(header, control) as session:
            gateway = session.gateway
            async with gateway.stopper.until_given_up():
                flow = await plan_pipeline(session.callables.workspace, gateway, stages)
            with self.recording(header, gateway):
                return await run_pipeline(flow, gateway, stages, report)

    async def prefer(
        self, pairs: Sequence[tuple[SuiteState, SuiteState]], engine: str, options: RunOptions, control: Control
    ) -> list[tuple[Preference, str | None]]:
        """For each pair of runs of one suite: which answers the engine prefers, and a warning of any errors."""
        from punica_evals_tui.hub.running.preference import PreferenceRun

        header, found = new_header("compare", options), []
        async with self.session(header, control) as session:
            session.callables.workspace.require_sound()
            runs = [PreferenceRun(session.gateway, engine, *await _comparer(session, b.id, engine)) for _, b in pairs]
            with self.recording(header, session.gateway):
                for run, (a, b) in zip(runs, pairs, strict=True):
                    preference = await run.compare((a.record, a.variant), (b.record, b.variant))
                    found.append((preference, run.warning(preference)))
        return found

    async def plan_blame(self, suite: str | None, options: BlameOptions) -> BlameStarted:
        """What `blame` would try, without running any of the workspace's code."""
        async with self._blaming(suite, options, Control(), dry=True) as (_, _, trials):
            return await trials.prepare()

    async def blame(self, suite: str | None, options: BlameOptions, control: Control) -> Blame:
        """Without a suite, it takes the one that regressed. Its record holds only the audit trail."""
        async with self._blaming(suite, options, control) as (header, gateway, trials):
            async with gateway.stopper.until_given_up():
                control.listener(await trials.prepare())
            with self.recording(header, gateway):
                return await trials.run(control.listener)

    @asynccontextmanager
    async def _blaming(
        self, suite: str | None, options: BlameOptions, control: Control, *, dry: bool = False
    ) -> AsyncIterator[tuple[RunHeader, Gateway, "Trials"]]:
        from punica_evals_tui.hub.blame.suspects import Suspects, run_to_blame
        from punica_evals_tui.hub.blame.trials import Trials

        store = self._bench.store
        record = run_to_blame(self._bench.workspace(), store, suite and self._bench.source(suite))
        how = checked_options(approve=options.approve, max_cost=options.max_cost, judge=record.header.options.judge)
        header = new_header("blame", how)
        async with self.session(header, control, dry=dry) as session:
            session.callables.workspace.require_sound()
            suspects = Suspects(record, store, session.callables, options.limit)
            async with session.gateway.stopper.until_given_up():
                (plan,) = await session.planner.for_probe([record.source], ask_models=True)
            yield header, session.gateway, Trials(suspects, plan, session.gateway, session.planner.make_ready, options)

    def _run_of_suites(self, run: str | None) -> RunFile:
        stored = self._bench.store.find(run)
        if not stored.header.suites:
            raise bad(
                f"run {stored.header.id} is a {stored.header.kind} command, not a run of suites", "See `history`."
            )
        return stored

    async def _execute(
        self,
        header: RunHeader,
        control: Control,
        make_plans: Callable[[Planner], Coroutine[None, None, list[Plan]]],
        resumed: RunFile | None = None,
    ) -> RunResult:
        async with self.session(header, control) as session:
            workspace = session.callables.workspace
            checkout = git.checkout(workspace.root, workspace.file(workspace.config.baseline).path)
            async with session.gateway.stopper.until_given_up():
                plans = await make_plans(session.planner)
            if not plans:
                self._bench.store.find(None)  # raises where a later run, which may have failed, can't be read
                return RunResult.model_validate({"pass": True, "reason": "no case failed in the last whole run"})
            if not resumed:
                sources = [SuiteSource(id=plan.suite.id, source=plan.suite.source) for plan in plans]
                header = header.model_copy(update={"suites": sources})
                if checkout and checkout.commit and header.kind == "run":
                    header = header.model_copy(update={"commit": checkout.commit, "dirty": checkout.dirty})
            with self.recording(header, session.gateway, resumed) as writer:
                result = await Run(workspace, writer, session.gateway, control.listener, checkout).execute(plans)
        if not control.stopping:
            result.suites[-1].warnings.extend(
                await tell_subscribers(RunFinished(self._bench.root, _shareable(result, plans)))
            )
        control.listener(RunFinished(self._bench.root, result))
        return result

    @contextmanager
    def recording(self, header: RunHeader, gateway: Gateway, resumed: RunFile | None = None) -> Iterator[RunWriter]:
        store = self._bench.store
        with ExitStack() as exits:
            try:
                if resumed is None:
                    make_ignored_folder(store.folder)
                    exits.enter_context(claimed(store.folder / header.id))
                    RunFile.create(store.folder / header.id, header)
                writer = RunWriter(
                    resumed or store.open(header.id), lambda text: gateway.stopper.stop(StopReason(text))
                )
                exits.callback(writer.close)
                if resumed:
                    writer.run.save_header(header)
            except (OSError, sqlite3.Error) as error:
                raise Unfinished(f"{store.folder} can't be written ({why(error)})") from None
            gateway.record_to(writer)
            yield writer
            # An approval for the run also holds when the run is resumed.
            if (approved := gateway.approvals.for_the_run) != set(header.options.approve):
                options = header.options.model_copy(update={"approve": tuple(sorted(approved))})
                with suppress(sqlite3.Error):
                    writer.run.save_header(header.model_copy(update={"options": options}))

    @asynccontextmanager
    async def session(self, header: RunHeader, control: Control, *, dry: bool = False) -> AsyncIterator[Session]:
        callables, options, stopper = Callables.of(self._bench.workspace()), header.options, Stopper()
        listener = control.listener
        approvals = Approvals(listener, attended=control.attended, for_the_run=options.approve, given=control.given)
        gateway = Gateway(callables.catalog, approvals, stopper, listener, header.id, header.trace_id)
        if options.max_cost is not None:
            gateway.on_spend = Budget(options.max_cost, stopper).spend
        control.bind(gateway)
        async with AsyncExitStack() as exits:
            if not dry:
                exits.enter_context(callables.workspace.environment.applied())
            if options.scheduler:
                from punica_evals_tui.gateway.transports.cluster import Cluster, RemoteEndpoint

                cluster = Cluster(options.scheduler)
                exits.push_async_callback(cluster.close)
                async with stopper.until_given_up():
                    await cluster.connect()
                gateway.place = lambda endpoint: RemoteEndpoint(endpoint, cluster)
            exits.push_async_callback(gateway.close)
            yield Session(callables, gateway, Planner(callables, gateway, self._bench.store, options, dry=dry))


def _shareable(result: RunResult, plans: list[Plan]) -> RunResult:
    """Without the text of any prompt that git ignores."""

    def of_suite(suite: SuiteResult, private: list[str]) -> SuiteResult:
        update = {
            "target": shareable(suite.target, private),
            "changes": [change for change in suite.changes if change.field not in private],
            "variants": [of_suite(variant, private) for variant in suite.variants],
        }
        return suite.model_copy(update=update)

    suites = [of_suite(suite, plan.setup.private) for suite, plan in zip(result.suites, plans, strict=True)]
    return result.model_copy(update={"suites": suites})


async def _comparer(session: Session, suite: str, engine: str) -> tuple[Endpoint, JsonObject]:
    """The engine's `compare` capability, and its options where the suite lists it."""
    workspace, catalog = session.callables.workspace, session.callables.catalog
    listed = [config for entry in workspace.config.suites if entry.id == suite for config in entry.engines]
    config = next((config for config in listed if config.name == engine), None)
    if (capability := f"evals.{config.id if config else engine}.compare") not in catalog:
        known = catalog.engines_with("compare")
        raise bad(f"there is no engine '{engine}' that can compare answers", suggest(engine, known))
    return await session.gateway.prepare(catalog.get(capability)), config.options if config else {}
