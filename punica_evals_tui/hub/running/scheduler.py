"""Draws the (suite, variant, case, sample) jobs of a whole run, with a queue and workers for each server."""

import asyncio
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import Unfinished
from punica_evals_tui.datatypes.runs import Approval
from punica_evals_tui.gateway.gateway import Gateway
from punica_evals_tui.gateway.stopping import StopReason
from punica_evals_tui.hub.running.suite_run import Job, SuiteRun

# Calls that start in one turn of the event loop come back in one, and then each waits for all the
# others to be read and scored. Started a few at a time, they overlap with that work instead.
_STARTS_PER_TURN = 16


@dataclass
class _Queue:
    """The jobs that go to one server, suite after suite."""

    suites: deque[tuple[SuiteRun, Iterator[Job]]] = field(default_factory=deque)
    worker_count: int = 0


class Scheduler:
    """Keeps every server busy, so that a slow one holds up no other."""

    def __init__(self, gateway: Gateway, tasks: asyncio.TaskGroup) -> None:
        self._gateway, self._stopper, self._tasks = gateway, gateway.stopper, tasks
        self._queues: dict[str, _Queue] = {}
        self._queues_of: dict[str, dict[str | None, _Queue]] = {}
        self._start_limiter = asyncio.Semaphore(_STARTS_PER_TURN)
        gateway.approvals.on_change.append(self._approval_changed)

    def add(self, suite: SuiteRun) -> None:
        plan = suite.plan
        endpoints = {variant: target.endpoint for variant, target in plan.targets.items()}
        by_server: dict[str, list[str | None]] = {}
        for variant in plan.variants:
            endpoint = endpoints.get(variant)
            by_server.setdefault(endpoint.server_id if endpoint else "", []).append(variant)
        scoring = max((engine.endpoint.policy.concurrency for engine in plan.engines), default=1)
        for server, variants in by_server.items():
            queue = self._queues.setdefault(server, _Queue())
            queue.suites.append((suite, suite.jobs(variants)))
            self._queues_of.setdefault(plan.suite.id, {}).update(dict.fromkeys(variants, queue))
            # Enough to keep the target busy while the slowest engine works.
            wanted = scoring + (endpoint.policy.concurrency if (endpoint := endpoints.get(variants[0])) else 0)
            for _ in range(min(wanted - queue.worker_count, max(plan.samples, 1))):
                self._start_worker(queue)

    def _start_worker(self, queue: _Queue) -> None:
        queue.worker_count += 1
        self._tasks.create_task(self._work(queue))

    def _approval_changed(self, approval: Approval) -> None:
        approvals = self._gateway.approvals
        queue = self._queues_of.get(approval.suite, {}).get(approval.variant)
        if queue and queue.suites and approval.id in approvals.open and 0 < approvals.blocked < limits.OPEN_APPROVALS:
            self._start_worker(queue)  # since one is now blocked on this approval

    async def _work(self, queue: _Queue) -> None:
        try:
            while True:
                # Giving way also lets Ctrl-C be heard between calls that never wait.
                async with self._start_limiter:
                    await asyncio.sleep(0)
                if (drawn := self._draw(queue)) is None:
                    return
                await drawn[0].carry_out(drawn[1])
        finally:
            queue.worker_count -= 1

    def _draw(self, queue: _Queue) -> tuple[SuiteRun, Job] | None:
        while queue.suites and not self._stopper.reason:
            suite, jobs = queue.suites[0]
            try:
                return suite, next(jobs)
            except StopIteration:
                queue.suites.popleft()
            except Unfinished as error:
                self._stopper.stop(StopReason(str(error)))
        return None
