"""One suite while it runs: which samples remain, and the totals of the cases that are done."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from punica_evals_tui.datatypes.errors import ApprovalMissing, Unfinished
from punica_evals_tui.datatypes.events import Listener, SampleDone, SuiteStarted
from punica_evals_tui.datatypes.samples import Sample
from punica_evals_tui.datatypes.traces import SampleKey
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.gateway import Gateway
from punica_evals_tui.gateway.stopping import StopReason
from punica_evals_tui.hub.analysis.totals import RunningTotals
from punica_evals_tui.hub.running.continuing import Leftovers
from punica_evals_tui.hub.running.early_stop import EarlyStop, Finding, guards_of, shuffled
from punica_evals_tui.hub.running.plan import Plan
from punica_evals_tui.hub.running.sampling import Sampler
from punica_evals_tui.store.records import SuiteRecord
from punica_evals_tui.store.writer import RunWriter


@dataclass(slots=True)
class OpenCase:
    """One variant's samples of a case that is not done yet. Only these are held in memory."""

    variant: str | None
    position: int
    samples: dict[int, Sample]
    earlier: dict[int, Sample]
    remaining: int


Job = tuple[OpenCase, int]


class SuiteRun:
    """Gives the scheduler the suite's jobs, one for each sample, and carries them out."""

    def __init__(self, plan: Plan, gateway: Gateway, writer: RunWriter, listener: Listener) -> None:
        self.plan = plan
        self.totals = {variant: RunningTotals(plan.setup) for variant in plan.variants}
        # None until the suite's first job is drawn.
        self.record: SuiteRecord | None = None
        self.missing_approval: str | None = None
        self.stopped_early: Finding | None = None
        # Set once no job is left or in flight.
        self.drained = asyncio.Event()
        self._gateway, self._writer, self._listener = gateway, writer, listener
        self._sampler = Sampler(plan, gateway, writer)
        self._counted = {variant: bytearray(len(plan.cases)) for variant in plan.variants}
        self._open: dict[tuple[str | None, int], OpenCase] = {}
        self._order: Sequence[int] = range(len(plan.cases))
        self._early_stop: EarlyStop | None = None
        self._busy = 0
        self._started, self._earlier_seconds = 0.0, 0.0

    @property
    def seconds(self) -> float:
        return round(self._earlier_seconds + time.monotonic() - self._started, 3)

    @property
    def is_complete(self) -> bool:
        return all(all(counted) for counted in self._counted.values())

    def _start(self) -> None:
        plan, self._started = self.plan, time.monotonic()
        if self._writer.run.header.options.stop_early:
            self._order = shuffled(plan.cases, plan.suite.id)
            self._early_stop = EarlyStop(guards_of(plan), self._order)
        leftovers = Leftovers(plan, plan.resumed) if plan.resumed else None
        if plan.resumed and (earlier := plan.resumed.result(or_progress=True)):
            self._earlier_seconds = earlier.seconds
        gone, remarked = (leftovers.cases, leftovers.remarked()) if leftovers else ((), ())
        self.record = self._writer.start_suite(
            plan.setup, plan.cases, plan.baseline, secrets.redact_answer, gone, remarked
        )
        finished = self._count_finished_cases() if plan.resumed else 0
        self._listener(SuiteStarted(self._writer.run.header.id, plan.suite.id, plan.samples, finished))

    def _stored(self, variant: str | None, position: int) -> dict[int, Sample]:
        if not (self.plan.resumed and self.record):
            return {}
        case = self.plan.cases[position]
        samples = self.record.samples(case.id, variant, most=self.plan.setup.samples_for(case))
        return {sample.number: sample for sample in samples}

    def _unfinished_numbers(self, position: int, samples: dict[int, Sample]) -> list[int]:
        numbers = range(1, self.plan.setup.samples_for(self.plan.cases[position]) + 1)
        return [number for number in numbers if not self._sampler.is_finished(samples.get(number))]

    def _count_finished_cases(self) -> int:
        """Gives the number of finished samples."""
        finished = 0
        for variant in self.plan.variants:
            for position in self._order:
                samples = self._stored(variant, position)
                finished += sum(map(self._sampler.is_finished, samples.values()))
                if not self._unfinished_numbers(position, samples):
                    self._count(variant, position, samples)
            for engine in self.plan.engines[:1]:  # they share one mapping
                engine.owners.update(self.totals[variant].owners)
        return finished

    def _count(self, variant: str | None, position: int, samples: dict[int, Sample]) -> None:
        in_order = [samples[number] for number in sorted(samples)]
        means = self.totals[variant].add_case(position, self.plan.cases[position], in_order)
        self._counted[variant][position] = 1
        if self._early_stop and variant is None and not self.stopped_early:
            self._early_stop.add(position, means)
            self.stopped_early = self._early_stop.sure_to_fail
            if self.stopped_early:
                self._sampler.stop_asking("the suite stopped early")

    def jobs(self, variants: list[str | None]) -> Iterator[Job]:
        """The jobs of the variants that share one server, interleaved. Raises Unfinished if it can't be recorded."""
        self._busy += 1
        return self._jobs(variants)

    def _jobs(self, variants: list[str | None]) -> Iterator[Job]:
        plan = self.plan
        try:
            if self.record is None:
                self._start()
            for position in self._order:
                for variant in variants:
                    if self._counted[variant][position]:
                        continue
                    samples = self._stored(variant, position)
                    numbers = self._unfinished_numbers(position, samples)
                    earlier = plan.earlier.of(plan.cases[position], variant) if plan.earlier else {}
                    self._open[variant, position] = case = OpenCase(variant, position, samples, earlier, len(numbers))
                    for number in numbers:
                        if self.stopped_early:
                            return
                        if variant in plan.targets or number in earlier:
                            self._busy += 1
                            yield case, number
        finally:
            self._release()

    def _release(self) -> None:
        self._busy -= 1
        if not self._busy:
            self.drained.set()

    async def carry_out(self, job: Job) -> None:
        opened, number = job
        case = self.plan.cases[opened.position]
        key = SampleKey(self.plan.suite.id, opened.variant, case.id, number)
        try:
            await self._sampler.finish(key, case, opened.samples, opened.earlier.get(number))
        except ApprovalMissing as missing:
            self.missing_approval = str(missing)
        except Unfinished as error:
            if not (self._gateway.stopper.reason or self.stopped_early):
                self._gateway.stopper.stop(StopReason(str(error)))
        else:
            self._listener(SampleDone(key.suite, opened.samples[number]))
            opened.remaining -= 1
            if not opened.remaining:
                del self._open[opened.variant, opened.position]
                self._count(opened.variant, opened.position, opened.samples)
        finally:
            self._release()

    def count_unfinished_cases(self) -> None:
        """Once, when the suite ends, so that the figures hold every sample that was made."""
        for variant, counted in self._counted.items():
            for position in (position for position, done in enumerate(counted) if not done):
                opened = self._open.pop((variant, position), None)
                if samples := opened.samples if opened else self._stored(variant, position):
                    in_order = [samples[number] for number in sorted(samples)]
                    self.totals[variant].add_case(position, self.plan.cases[position], in_order)
