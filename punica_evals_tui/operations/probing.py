"""`probe`: which broken answers would a suite let through, and what would catch them?"""

import math
import re
from collections.abc import Sequence

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import count, some
from punica_evals_tui.datatypes.jsontext import as_text, readable
from punica_evals_tui.datatypes.probes import BREAKAGES, Breakage, BreakageId, Fix, ProbeResult, SuiteProbe
from punica_evals_tui.datatypes.results import Failure, SuiteResult
from punica_evals_tui.datatypes.runs import RunHeader, RunOptions
from punica_evals_tui.datatypes.samples import OK_RATE
from punica_evals_tui.gateway.gateway import Gateway
from punica_evals_tui.hub.probing import breakages
from punica_evals_tui.hub.probing.trial import (
    AsksAModel,
    Findings,
    LastRun,
    Trial,
    refuse_model_calls,
    with_few_cases,
    without_engines,
)
from punica_evals_tui.hub.running.control import Control
from punica_evals_tui.hub.running.plan import Plan
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.runs import Runs
from punica_evals_tui.store.records import SuiteRecord
from punica_evals_tui.store.run_store import new_header

JUDGED_CASES = 20
# Rules that a suite may fail only because its judges were left out.
_FAILED_WITHOUT_JUDGES = {"judged", "unchecked", "empty", "cutOff", "maxAwaiting"}
# Rules that say nothing about the answers unless the unbroken ones are known to meet them.
_ABOUT_THE_SUITE = {"judged", "unchecked", "unreadKeys", "maxEngineErrors", "maxAwaiting"}
_REFUSALS = ["can't help", "cannot help", "can't assist", "cannot assist", "unable to help"]
_PHRASES: dict[BreakageId, list[str]] = {"refusal": _REFUSALS, "halfWrong": _REFUSALS, "error": ['{"error"']}


async def probe(
    bench: Workbench,
    suite_ids: Sequence[str],
    judge: bool = False,
    control: Control | None = None,
    approve: Sequence[str] = (),
) -> ProbeResult:
    """With `judge`, the engines that call a model take part, on a few cases. Raises BadInput before any call."""
    header = new_header("invoke", RunOptions(approve=tuple(approve)))
    async with Runs(bench).session(header, control or Control()) as session, session.gateway.stopper.until_given_up():
        plans = await session.planner.for_probe([bench.source(name) for name in suite_ids], ask_models=judge)
        probes = (_Probe(plan, bench.store.last_whole(plan.suite.id), session.gateway, header) for plan in plans)
        return ProbeResult.of([await one.run(judge=judge) for one in probes])


class _Probe:
    """One suite: first without the engines that call a model, and then with them, if they are wanted."""

    def __init__(self, plan: Plan, record: SuiteRecord | None, gateway: Gateway, header: RunHeader) -> None:
        self._plan, self._gateway, self._header = plan, gateway, header
        last = LastRun(plan, record) if record else None
        self._last = last if last and len(last.outputs) * 2 > len(plan.cases) else None
        self._judges = [engine.name for engine in plan.engines if engine.model_calls]

    async def run(self, *, judge: bool) -> SuiteProbe:
        plan = self._plan
        if not plan.cases:
            return SuiteProbe(id=plan.suite.id, notes=["The suite has no case to try."])
        findings = await self._without_judges()
        found = {name: self._breakage(name, findings, self._judges) for name in findings.results}
        weak = findings.weak_cases - {case.id for case in plan.cases if self._is_judged(case)}
        if judge and self._judges:
            trial = Trial(with_few_cases(plan, JUDGED_CASES), self._last, self._gateway, self._header)
            unsure = [name for name in trial.possible if name in found and not found[name].caught]
            judged = await trial.findings(list(dict.fromkeys([*unsure, "refusal", "error"])))
            found |= {name: self._breakage(name, judged, []) for name in unsure}
            weak |= judged.weak_cases
        return SuiteProbe(
            id=plan.suite.id,
            breakages=list(found.values()),
            weak_cases=[case.id for case in plan.cases if case.id in weak],
            notes=self._notes(list(found), judge=judge),
        )

    async def _without_judges(self) -> Findings:
        self._gateway.before_call = refuse_model_calls
        try:
            while True:
                trial = Trial(without_engines(self._plan, self._judges), self._last, self._gateway, self._header)
                try:
                    return await trial.findings(trial.possible)
                except AsksAModel as found:
                    self._judges.append(found.engine)
        finally:
            self._gateway.before_call = None

    def _is_judged(self, case: Case) -> bool:
        """Whether an engine that calls a model may have a say on the case."""
        keys = case.expect.keys() if isinstance(case.expect, dict) else set[str]()
        return any(
            engine.keys is None or keys & set(engine.keys) or not 0 < engine.model_calls < len(self._plan.cases)
            for engine in self._plan.engines
            if engine.name in self._judges
        )

    def _notes(self, tried: list[BreakageId], *, judge: bool) -> list[str]:
        notes = []
        if self._last is None:
            left_out = some((name for name in BREAKAGES if name not in tried), len(BREAKAGES))
            notes.append(
                f"No whole run has answers to most of these cases, so {left_out} are left out, and so is the rest of"
                " each reply, such as its sources and tool calls. Run the suite first."
            )
        elif "swapped" not in tried:
            notes.append("All the answers are the same, so swapped is left out.")
        if self._judges and judge:
            cases = count(min(JUDGED_CASES, len(self._plan.cases)), "case")
            notes.append(f"{some(self._judges)} calls a model, so it was tried on {cases}.")
        elif self._judges:
            notes.append(
                f"{some(self._judges)} calls a model, so it is left out with its thresholds. --judge tries it."
            )
        return notes

    def _breakage(self, name: BreakageId, findings: Findings, left_out: list[str]) -> Breakage:
        broken, unbroken = findings.results[name], findings.unbroken
        failures = self._failures(broken, left_out)
        if unbroken:
            already = self._failures(unbroken, left_out)
        else:
            already = [found for found in failures if found.rule in _ABOUT_THE_SUITE or found.nothing_to_measure]
        known = {failure.rule for failure in already}
        if new := [failure for failure in failures if failure.rule not in known]:
            return Breakage(id=name, caught=True, reason=new[0].text)
        if already:
            why = "the suite fails already" if unbroken else "the suite might fail whatever the answers"
            return Breakage(id=name, caught=None, reason=f"{why}: {already[0].text}")
        if left_out:
            return Breakage(id=name, caught=None, reason=f"only {some(left_out)} could see it; try --judge")
        fix = _threshold_to_add(name, broken, unbroken) or self._check_to_add(name)
        reason = f"the suite passes where {BREAKAGES[name]}. Add {fix.where}: {fix.line}"
        return Breakage(id=name, caught=False, reason=reason, fix=fix)

    def _failures(self, result: SuiteResult, left_out: list[str]) -> list[Failure]:
        if not left_out:
            return result.failures
        ignored = _FAILED_WITHOUT_JUDGES if result.verdicts else _FAILED_WITHOUT_JUDGES | {"failedCalls"}
        return [failure for failure in result.failures if failure.rule not in ignored]

    def _check_to_add(self, name: BreakageId) -> Fix:
        """No check saw the breakage. One for every case will do, unless right answers would fail it too."""
        outputs = self._last.outputs if self._last else {}
        answers = [as_text(output).casefold() for output in outputs.values()]
        phrases = _PHRASES.get(name, [])
        if phrases and not any(phrase in answer for phrase in phrases for answer in answers):
            alias = "noError" if name == "error" else "noRefusal"
            entry = f"{{id: assert, as: {alias}, options: {{expect: {{excludes: {readable(phrases)}}}}}}}"
            return Fix(where="to the suite's `engines`", line=entry)
        if name == "noTools" and self._last:
            for case in self._plan.cases:
                for sample in self._last.samples(case):
                    if calls := [{"name": call.name} for call in sample.trace.tool_calls]:
                        where = f"the engine `tools`, and to the `expect` of each case such as '{case.id}'"
                        return Fix(where=where, line=f'"toolCalls": {readable(calls)}')
        case, word = self._telling_word()
        where = f"to each case's `expect` what only a right answer has; for '{case.id}', say"
        return Fix(where=where, line=f'"contains": {readable(word)}')

    def _telling_word(self) -> tuple[Case, str]:
        """A case, with the longest word of its answer that is neither in its question nor in the next answer."""
        outputs = self._last.outputs if self._last else {}
        cases = [case for case in self._plan.cases if case.id in outputs]
        others = breakages.other_answers({position: outputs[case.id] for position, case in enumerate(cases)})
        for position, case in enumerate(cases):
            elsewhere = as_text([case.input, others.get(position), breakages.REFUSAL, breakages.ERROR]).casefold()
            words = [word for word in re.findall(r"\w+", as_text(outputs[case.id])) if word.casefold() not in elsewhere]
            if words:
                return case, max(words, key=len)
        return self._plan.cases[0], "A FACT FROM THE RIGHT ANSWER"


def _threshold_to_add(name: BreakageId, broken: SuiteResult, unbroken: SuiteResult | None) -> Fix | None:
    """Where a metric did fall: a `min` that the answers as they were meet, and the broken ones don't."""
    falls = {}
    for metric, figures in broken.metrics.items():
        before = unbroken.metrics[metric].mean if unbroken and metric in unbroken.metrics else 1.0
        if before is not None and figures.mean is not None and not figures.lower_is_better:
            falls[metric] = before, figures.mean
    if unbroken is None:
        falls = {metric: fall for metric, fall in falls.items() if broken.metrics[metric].pass_all}
    wanted = [OK_RATE] if name in ("empty", "halfDown") else []
    for metric in [*wanted, *falls]:
        before, after = falls.get(metric, (0, 0))
        # Most of the way up, so that ordinary noise stays above it.
        minimum = math.floor(100 * (after + 0.8 * (before - after)) + 1e-9) / 100
        if before - after >= 0.1 * abs(before) and minimum > after:
            where = "to the suite's `thresholds`" + (
                ", in place of its own" if broken.metrics[metric].threshold else ""
            )
            guard = (
                ", noRegression: true" if (bound := broken.metrics[metric].threshold) and bound.no_regression else ""
            )
            return Fix(where=where, line=f"{metric}: {{min: {minimum:g}{guard}}}")
    return None
