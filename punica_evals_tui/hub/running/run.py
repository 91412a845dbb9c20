"""One run: its suites, from their plans to their verdicts and the baseline."""

import asyncio
import logging
import time
from contextlib import suppress
from itertools import combinations

from punica_evals_tui.datatypes.errors import ApprovalMissing, Unfinished, some
from punica_evals_tui.datatypes.events import Listener, SuiteFinished
from punica_evals_tui.datatypes.json_values import JsonObject
from punica_evals_tui.datatypes.results import RunResult, Status, SuiteResult
from punica_evals_tui.gateway.gateway import Gateway
from punica_evals_tui.gateway.stopping import StopReason
from punica_evals_tui.hub.analysis.aggregate import Summaries
from punica_evals_tui.hub.changes import target_changes
from punica_evals_tui.hub.review import spot_checks
from punica_evals_tui.hub.running.baselines import move_baselines
from punica_evals_tui.hub.running.concluding import Conclusion, status_of
from punica_evals_tui.hub.running.plan import Plan
from punica_evals_tui.hub.running.scheduler import Scheduler
from punica_evals_tui.hub.running.suite_run import SuiteRun
from punica_evals_tui.hub.running.summaries import summarise
from punica_evals_tui.hub.running.today import why_not_own
from punica_evals_tui.hub.targets.instruction_class import InstructionClassTarget
from punica_evals_tui.store.writer import RunWriter
from punica_evals_tui.workspace import git
from punica_evals_tui.workspace.workspace import Workspace

_log = logging.getLogger(__name__)

_REQUEST_SETTINGS = ("temperature", "maxTokens", "responseFormat", "outputSchema", "reasoning")
_PROGRESS_SECONDS = 0.25
# Working out the figures so far may take this share of a large run's time, and no more.
_PROGRESS_SHARE = 0.015


class Run:
    """Starts the suites together, except that one with `onFailure: stop` holds back those after it."""

    def __init__(
        self,
        workspace: Workspace,
        writer: RunWriter,
        gateway: Gateway,
        listener: Listener,
        checkout: git.Checkout | None,
    ) -> None:
        self._checkout = checkout
        self._workspace, self._writer, self._gateway, self._listener = workspace, writer, gateway, listener
        self._stopper = gateway.stopper
        self._suites: list[SuiteRun] = []
        self._conclusions: dict[str, Conclusion] = {}
        self._ended: dict[str, tuple[SuiteRun, SuiteResult]] = {}
        self._held_back_by: str | None = None

    async def execute(self, plans: list[Plan]) -> RunResult:
        for plan in plans:
            _log.debug("plan %s: %d samples, target %s", plan.suite.id, plan.samples, plan.setup.target)
        progress = asyncio.create_task(self._keep_writing_progress())
        try:
            with suppress(Unfinished):
                async with self._stopper.until_given_up():
                    await self._run_suites(plans)
        except ExceptionGroup as group:  # such as a damaged record, met by several workers at once
            raise group.exceptions[0] from None
        finally:
            progress.cancel()
        for suite in self._suites:
            if suite.record and suite.plan.suite.id not in self._ended:
                await self._end(suite)
        header, runs = self._writer.run.header, self._writer.run.folder.parent
        for name, result in move_baselines(self._workspace, runs, header, self._still_own()).items():
            self._store(self._ended[name][0], result)
        return RunResult.of(self._results(plans))

    def _still_own(self) -> dict[str, tuple[SuiteRun, SuiteResult]]:
        """The ended suites whose files and record are still this run's. Only those may become a baseline."""
        workspace, header = self._workspace, self._writer.run.header
        is_manual = workspace.config.baseline_update == "manual"
        if is_manual or header.kind != "run" or not (header.options.may_move_baseline and workspace.exists):
            return self._ended
        now, own = workspace.read_again(), {}
        of_all = self._why_none_is_own(now)
        for name, (suite, result) in list(self._ended.items()):
            plan = suite.plan
            if why := of_all or why_not_own(plan.suite, plan.setup, plan.cases, now, header.options):
                result.warnings.append(f"the baseline was not updated: {why}")
                self._store(suite, result)
            else:
                own[name] = suite, result
        return own

    def _why_none_is_own(self, now: Workspace) -> str | None:
        if not self._writer.run.path.exists():
            return "the run's record was moved or deleted while it ran"
        if (now.baseline_file, now.config.baseline_update) != (
            self._workspace.baseline_file,
            self._workspace.config.baseline_update,
        ):
            return "evals.yaml changed while it ran"
        if self._checkout and (later := git.checkout(now.root)) and later.branch != self._checkout.branch:
            return f"{later.branch} was checked out while it ran"
        return None

    async def _run_suites(self, plans: list[Plan]) -> None:
        async with asyncio.TaskGroup() as tasks:
            scheduler = Scheduler(self._gateway, tasks)
            for plan in plans:
                if self._stopper.reason:
                    break
                self._suites.append(suite := SuiteRun(plan, self._gateway, self._writer, self._listener))
                scheduler.add(suite)
                watcher = tasks.create_task(self._end_when_drained(suite))
                if plan.suite.config.on_failure == "stop":
                    await watcher
                    if plan.suite.id in self._ended and not self._ended[plan.suite.id][1].passed:
                        self._held_back_by = plan.suite.id
                        break

    async def _end_when_drained(self, suite: SuiteRun) -> None:
        self._stopper.on_stop.append(suite.drained.set)
        if not self._stopper.reason:
            await suite.drained.wait()
        # After a stop, calls may still be in flight, so `execute` ends the suite once they are back.
        if suite.record and not self._stopper.reason:
            await self._end(suite)

    async def _end(self, suite: SuiteRun) -> None:
        assert suite.record
        suite.count_unfinished_cases()
        suite.plan.setup.same_requests.update(_same_requests(suite.plan))
        stop, summaries = self._stopper.reason, dict[str | None, Summaries]()
        try:
            if suite.is_complete and (stop is None or stop.keeps_finished_suites):
                for variant, totals in suite.totals.items():
                    summaries[variant] = await summarise(suite.plan, variant, totals, self._gateway)
        except ApprovalMissing as missing:
            suite.missing_approval = str(missing)
        except Unfinished as error:
            stop = StopReason(str(error), by_person=bool(self._stopper.reason and self._stopper.reason.by_person))
        try:
            self._writer.note_setup(suite.plan.setup)
            means = {v: {name: t.case_means(name) for name in t.metrics} for v, t in suite.totals.items()}
            self._writer.commit()
            self._writer.set_figures(suite.record, means, spot_checks.draw(suite.record) if suite.is_complete else [])
        except Unfinished as error:
            self._stopper.stop(stop := stop or StopReason(str(error)))
        result = self._conclusion(suite).final(stop, summaries, self._gateway.warnings)
        suite.plan.baseline = None  # it may be large, and the file is read again before it is written
        self._store(suite, result)
        self._listener(SuiteFinished(result))

    def _conclusion(self, suite: SuiteRun) -> Conclusion:
        name = suite.plan.suite.id
        return self._conclusions.get(name) or self._conclusions.setdefault(name, Conclusion(suite))

    def _store(self, suite: SuiteRun, result: SuiteResult) -> None:
        try:
            self._writer.set_result(result)
        except Unfinished as error:
            result.warnings.append(f"the result was not stored ({error}); `resume` makes it again")
        self._ended[result.id] = suite, result

    async def _keep_writing_progress(self) -> None:
        """For the panel, which may be in another process."""
        pause = _PROGRESS_SECONDS
        while True:
            await asyncio.sleep(pause)
            started = time.thread_time()
            for suite in self._suites:
                if suite.record and suite.plan.suite.id not in self._ended:
                    with suppress(Unfinished):
                        self._writer.set_progress(self._conclusion(suite).so_far())
            pause = max(_PROGRESS_SECONDS, (time.thread_time() - started) / _PROGRESS_SHARE)

    def _results(self, plans: list[Plan]) -> list[SuiteResult]:
        stop, header = self._stopper.reason, self._writer.run.header
        # A stop between two suites must still show in the exit code.
        stop_shows = not stop or any(result.status in ("error", "interrupted") for _, result in self._ended.values())
        why = f"{self._held_back_by} did not pass, and has onFailure: stop" if self._held_back_by else ""
        results = []
        for plan in plans:
            if plan.suite.id in self._ended:
                results.append(self._ended[plan.suite.id][1])
                continue
            status: Status = "notRun"
            reason = f"not run: {why or 'the run stopped before it'}"
            if stop and not stop_shows:
                status, reason, stop_shows = status_of(stop), stop.text, True
            results.append(
                SuiteResult(id=plan.suite.id, run_id=header.id, trace_id=header.trace_id, status=status, reason=reason)
            )
        return results


def _same_requests(plan: Plan) -> dict[str, str]:
    """The variants that sent the same requests as another, as their server refused all that sets them apart."""

    def sent(variant: str | None) -> JsonObject:
        """Its settings, with those of the request as the server really got them."""
        settings, target = plan.setup.target_of(variant), plan.targets[variant]
        if not isinstance(target, InstructionClassTarget) or target.endpoint is None:
            return settings
        others = {name: value for name, value in settings.items() if name not in _REQUEST_SETTINGS}
        return others | {"profile": target.endpoint.server_id, "request": target.sent_settings()}

    found: dict[str, str] = {}
    for one, other in combinations(plan.targets, 2):
        differing = [change.field for change in target_changes(plan.setup.target_of(one), plan.setup.target_of(other))]
        if differing and sent(one) == sent(other):
            names = f"{one or 'the reference'} and {other}"
            why = f"{some(differing)} was not sent, so {names} made the same requests and can't be compared"
            found |= {name: why for name in (one, other) if name is not None}
    return found
