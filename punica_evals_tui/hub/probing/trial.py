"""Broken answers through a suite's engines and its gate. It calls no target, and stores nothing."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from punica_evals_tui.datatypes.cases import Case, by_answer, majority
from punica_evals_tui.datatypes.errors import Unfinished
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.datatypes.probes import BREAKAGES, BreakageId
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.datatypes.rules import Rules
from punica_evals_tui.datatypes.runs import RunHeader, SuiteSetup
from punica_evals_tui.datatypes.samples import Sample, Verdict
from punica_evals_tui.datatypes.traces import SampleKey, Trace
from punica_evals_tui.gateway.endpoint import Callee
from punica_evals_tui.gateway.gateway import Gateway
from punica_evals_tui.gateway.scope import Call
from punica_evals_tui.hub.analysis.aggregate import Ending, measure
from punica_evals_tui.hub.analysis.compare import Comparer, Side, alone
from punica_evals_tui.hub.analysis.failed_calls import FailedCalls
from punica_evals_tui.hub.analysis.totals import RunningTotals
from punica_evals_tui.hub.analysis.verdict import PeoplesPart, verdict
from punica_evals_tui.hub.probing import breakages
from punica_evals_tui.hub.running.continuing import rescored_answers
from punica_evals_tui.hub.running.early_stop import shuffled
from punica_evals_tui.hub.running.plan import Plan
from punica_evals_tui.hub.running.scoring import Engine, five_fields
from punica_evals_tui.hub.running.summaries import summarise
from punica_evals_tui.store.records import SuiteRecord

_CASES_AT_ONCE = 16


class LastRun:
    """The answers of the last whole run, to the cases that still ask the same."""

    def __init__(self, plan: Plan, record: SuiteRecord) -> None:
        self.record, self._answers = record, rescored_answers(plan, record)
        asked = {case.id: case.input_hash for case in record.cases(content=False)}
        # By case id, its first answer.
        self.outputs: dict[str, Json] = {}
        self.has_tool_calls = False
        self._known = {case.id for case in plan.cases if asked.get(case.id) == case.input_hash}
        for case in plan.cases:
            if answered := [sample for sample in self.samples(case) if sample.error is None]:
                self.outputs[case.id] = answered[0].output
                self.has_tool_calls |= any(sample.trace.tool_calls for sample in answered)

    def samples(self, case: Case) -> list[Sample]:
        return list(self._answers.of(case, None).values()) if case.id in self._known else []


@dataclass
class Findings:
    """The verdict on each breakage that was tried, and on the answers as they were."""

    results: dict[BreakageId, SuiteResult] = field(default_factory=dict)
    unbroken: SuiteResult | None = None
    # The cases that pass on the refusal, or on the error.
    weak_cases: set[str] = field(default_factory=set)


class AsksAModel(Unfinished):
    """An engine that didn't say so calls a model."""

    def __init__(self, engine: str) -> None:
        super().__init__(f"{engine} calls a model")
        self.engine = engine


def refuse_model_calls(callee: Callee, call: Call) -> None:
    """For `Gateway.before_call`."""
    if callee.is_model:
        raise AsksAModel(call.scope.engine)


def without_engines(plan: Plan, names: Sequence[str]) -> Plan:
    """Their thresholds go with them. The keys of `expect` that they read still count as read."""
    setup, rules = plan.setup, plan.setup.rules

    def is_kept(metric: str) -> bool:
        declared = (known.name for name in names for known in rules.declared.get(name, ()))
        return metric not in declared and not any(f"{metric}.".startswith(f"{name}.") for name in names)

    fewer = {
        "thresholds": {metric: bound for metric, bound in rules.thresholds.items() if is_kept(metric)},
        "further": {metric: bounds for metric, bounds in rules.further.items() if is_kept(metric)},
        "declared": {name: metrics for name, metrics in rules.declared.items() if name not in names},
    }
    options = {name: options for name, options in setup.engines.items() if name not in names}
    setup = setup.model_copy(update={"engines": options, "rules": Rules.model_validate(dict(rules) | fewer)})
    return replace(plan, setup=setup, engines=[engine for engine in plan.engines if engine.name not in names])


def with_few_cases(plan: Plan, most: int) -> Plan:
    """A seeded choice. Thresholds on the categories that it lacks are skipped, as in any trial."""
    cases = [plan.cases[position] for position in sorted(shuffled(plan.cases, plan.suite.id)[:most])]
    left_out = {case.category for case in plan.cases} - {case.category for case in cases}
    update = {"some_cases": len(cases) < len(plan.cases), "categories_left_out": sorted(left_out)}
    return replace(plan, cases=cases, setup=plan.setup.model_copy(update=update))


def _for_probe(setup: SuiteSetup, last: LastRun | None) -> SuiteSetup:
    """No breakage is about time or cost, and without a call neither is known."""
    limits = dict.fromkeys(("max_p95_latency_ms", "max_p95_first_token_ms", "max_cost_usd"))
    update: dict[str, object] = {"rules": Rules.model_validate(dict(setup.rules) | limits)}
    if last:
        update |= {"target": last.record.setup.target, "samples": last.record.setup.samples}
    return setup.model_copy(update=update)


class Trial:
    """Goes through the cases once. A breakage of None stands for the answers as they were."""

    def __init__(self, plan: Plan, last: LastRun | None, gateway: Gateway, header: RunHeader) -> None:
        self._plan = replace(plan, setup=_for_probe(plan.setup, last))
        self._last, self._gateway, self._header = last, gateway, header
        known = last.outputs if last else {}
        outputs = {position: known[case.id] for position, case in enumerate(plan.cases) if case.id in known}
        self._others = breakages.other_answers(outputs)
        # Every other case, so that each part of the dataset gets its share.
        self._half = set(list(outputs)[::2])
        self._totals: dict[BreakageId | None, RunningTotals] = {}
        self._people: dict[BreakageId | None, Counter[str]] = defaultdict(Counter)
        self._weak: set[str] = set()

    @property
    def possible(self) -> list[BreakageId]:
        if self._last is None:
            return [*breakages.FIXED_TEXTS, "echo"]
        lacking = {"swapped": not self._others, "noTools": not self._last.has_tool_calls}
        return [breakage for breakage in BREAKAGES if not lacking.get(breakage)]

    async def findings(self, wanted: Sequence[BreakageId]) -> Findings:
        tried: list[BreakageId | None] = [*wanted, None] if self._last else [*wanted]
        self._totals = {breakage: RunningTotals(self._plan.setup) for breakage in tried}
        waiting = iter(enumerate(self._plan.cases))
        try:
            async with asyncio.TaskGroup() as tasks:
                for _ in range(_CASES_AT_ONCE):
                    tasks.create_task(self._work_through(waiting))
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        results = {breakage: await self._result(breakage) for breakage in wanted}
        return Findings(results, await self._result(None) if self._last else None, self._weak)

    async def _work_through(self, waiting: Iterator[tuple[int, Case]]) -> None:
        for position, case in waiting:
            stored = self._last.samples(case) if self._last else []
            scored: list[Sample] = []
            for breakage, totals in self._totals.items():
                traces = self._traces(breakage, position, case, stored)
                samples = [await self._scored(case, number, trace, scored) for number, trace in enumerate(traces, 1)]
                totals.add_case(position, case, samples)
                self._count_decisions(self._people[breakage], case, samples)
                if breakage in ("refusal", "error") and any(s.mark(self._plan.setup) == "pass" for s in samples):
                    self._weak.add(case.id)

    def _traces(self, breakage: BreakageId | None, position: int, case: Case, stored: list[Sample]) -> list[Trace]:
        as_they_were = [sample.trace for sample in stored]
        if breakage is None or (breakage in ("halfWrong", "halfDown") and position not in self._half):
            return as_they_were
        if breakage == "halfDown":
            return [breakages.FAILED_CALL for _ in stored]
        if breakage == "noTools":
            return [breakages.without_tools(trace) for trace in as_they_were]
        if breakage == "swapped" and position not in self._others:
            return as_they_were
        replies = [trace if trace.error is None else Trace() for trace in as_they_were]
        replies = replies or [Trace()] * self._plan.setup.samples
        if breakage == "echo":
            return [breakages.saying(trace, breakages.question_of(case, trace)) for trace in replies]
        output = (
            self._others[position] if breakage == "swapped" else breakages.FIXED_TEXTS.get(breakage, breakages.REFUSAL)
        )
        return [breakages.saying(trace, output) for trace in replies]

    async def _scored(self, case: Case, number: int, trace: Trace, scored: list[Sample]) -> Sample:
        """`scored` holds the case's distinct answers so far, so that none is scored, or paid for, twice."""
        if trace.error is not None:
            return Sample(case.id, number, trace)
        for earlier in scored:
            if (earlier.output, earlier.trace.tool_calls, earlier.trace.response) == (
                trace.output,
                trace.tool_calls,
                trace.response,
            ):
                return Sample(case.id, number, trace, earlier.verdicts)
        verdicts = {engine.name: await self._verdict(engine, case, number, trace) for engine in self._plan.engines}
        scored.append(sample := Sample(case.id, number, trace, verdicts))
        return sample

    async def _verdict(self, engine: Engine, case: Case, number: int, trace: Trace) -> Verdict:
        suite = self._plan.suite.id
        scope = self._gateway.scope(SampleKey(suite, None, case.id, number), engine.name)
        return await engine.score(scope, five_fields(suite, self._plan.setup.target, case, trace))

    def _count_decisions(self, counts: Counter[str], case: Case, samples: list[Sample]) -> None:
        """A broken answer awaits a person as any new one does, which `maxAwaiting` may catch."""
        decisions = by_answer(case.decisions, case.input_hash) if case.decisions else {}
        wanted = [s for s in samples if s.error is None and (decisions or s.mark(self._plan.setup) == "awaiting")]
        for answer, sample in {sample.answer_hash: sample for sample in wanted}.items():
            if decision := majority(decisions.get(answer, ())):
                counts["decided"] += 1
                counts["rejected"] += decision.verdict == "fail" and not decision.spot_check
            else:
                counts["awaiting"] += sample.mark(self._plan.setup) == "awaiting"

    async def _result(self, breakage: BreakageId | None) -> SuiteResult:
        plan, totals, counts = self._plan, self._totals[breakage], self._people[breakage]
        summaries = await summarise(plan, None, totals, self._gateway)
        measured = measure(self._header, totals, plan.cases, Ending("completed"), None, summaries)
        if plan.baseline:
            side = Side(measured, totals.case_means, FailedCalls(totals, plan.cases).worst_case_means)
            facts = Comparer(plan.setup, plan.cases, plan.baseline).facts(side)
        else:
            facts = alone(measured)
        people = PeoplesPart(awaiting=counts["awaiting"], rejected=counts["rejected"], decided=counts["decided"])
        return verdict(facts, plan.setup.rules, {None: people})
