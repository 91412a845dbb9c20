"""A suite's facts: its figures while it runs, and at its end the comparison, which then gets its verdict."""

from collections.abc import Mapping
from functools import cached_property

from punica_evals_tui.datatypes.errors import count
from punica_evals_tui.datatypes.results import EarlyStopResult, Status, SuiteFacts, SuiteResult
from punica_evals_tui.gateway.stopping import StopReason
from punica_evals_tui.hub.analysis.aggregate import Ending, Summaries, measure
from punica_evals_tui.hub.analysis.baseline_rules import Candidate
from punica_evals_tui.hub.analysis.compare import Comparer, Side, alone, variant_facts
from punica_evals_tui.hub.analysis.failed_calls import FailedCalls
from punica_evals_tui.hub.analysis.totals import RunningTotals
from punica_evals_tui.hub.analysis.verdict import verdict
from punica_evals_tui.hub.review import spot_checks
from punica_evals_tui.hub.review.awaiting import Review
from punica_evals_tui.hub.running.early_stop import RISK, Finding
from punica_evals_tui.hub.running.suite_run import SuiteRun


def status_of(stop: StopReason) -> Status:
    return "interrupted" if stop.by_person else "error"


class Conclusion:
    """Turns one started suite's totals into its facts and its result."""

    def __init__(self, suite: SuiteRun) -> None:
        assert suite.record
        self._suite, self._plan, self._record = suite, suite.plan, suite.record

    def _side(self, variant: str | None, ending: Ending, summaries: Summaries | None = None) -> Side:
        totals, cases = self._suite.totals[variant], self._plan.cases
        measured = measure(self._record.header, totals, cases, ending, variant, summaries)
        return Side(measured, totals.case_means, FailedCalls(totals, cases).worst_case_means)

    @cached_property
    def _with_baseline(self) -> Comparer | None:
        plan = self._plan
        return Comparer(plan.setup, plan.cases, plan.baseline) if plan.baseline else None

    def _with_own_target(self, own: Side) -> Comparer:
        plan = self._plan
        return Comparer(plan.setup, plan.cases, Candidate(own.measured, plan.setup, plan.cases, own.means).entry())

    def so_far(self) -> SuiteFacts:
        """Over the cases that are done, with deltas but no tests."""
        ending = Ending(seconds=self._suite.seconds)
        own, *others = (self._side(variant, ending) for variant in self._plan.variants)
        variants = list(map(self._with_own_target(own).so_far, others)) if others else []
        return self._with_baseline.so_far(own, variants) if self._with_baseline else alone(own.measured, variants)

    def final(
        self, stop: StopReason | None, summaries: Mapping[str | None, Summaries], warnings: list[str]
    ) -> SuiteResult:
        plan, ending = self._plan, self._ending(stop, warnings)
        own, *others = (self._side(variant, ending, summaries.get(variant)) for variant in plan.variants)
        comparable = [side for side in others if not side.measured.same_request]
        compared = (
            {facts.id: facts for facts in variant_facts(self._with_own_target(own), comparable)} if others else {}
        )
        variants = [compared.get(side.measured.id) or alone(side.measured) for side in others]
        facts = self._with_baseline.facts(own, variants) if self._with_baseline else alone(own.measured, variants)
        del self._with_baseline  # it holds the baseline, which may be large
        decisions = plan.decisions(self._record.header.started_at)
        people = {variant: Review(self._record, decisions, variant).peoples_part() for variant in plan.variants}
        return verdict(facts, plan.setup.rules, people)

    def _ending(self, stop: StopReason | None, warnings: list[str]) -> Ending:
        suite, seconds = self._suite, self._suite.seconds
        complete = suite.is_complete and not suite.missing_approval
        if stop and not (complete and stop.keeps_finished_suites):
            return Ending(status_of(stop), stop.text, None, seconds, warnings)
        if complete:
            unchecked = spot_checks.warnings(self._record, suite.totals[None].verdicts)
            return Ending("completed", None, None, seconds, [*warnings, *unchecked])
        if finding := suite.stopped_early:
            early = self._savings(finding)
            return Ending("stoppedEarly", _why_early(finding, early), early, seconds, warnings)
        return Ending("error", suite.missing_approval or "the stored run lacks some answers", None, seconds, warnings)

    def _savings(self, finding: Finding) -> EarlyStopResult:
        plan, every = self._plan, self._suite.totals.values()
        planned = plan.samples // len(plan.variants)
        saved = [planned - totals.counts["calls"] for totals in every]
        costs = [_cost_of_one_sample(totals) for totals in every]
        known = [calls * cost for calls, cost in zip(saved, costs, strict=True) if cost is not None]
        return EarlyStopResult(
            metric=finding.metric,
            rule=finding.rule,
            cases=finding.cases_seen,
            confidence=1 - RISK,
            calls_saved=sum(saved) - (self._reusable() - sum(totals.counts["reused"] for totals in every)),
            cost_saved_usd=round(sum(known), 12) if len(known) == len(costs) else None,
        )

    def _reusable(self) -> int:
        """The samples that `--reuse` has an answer for, so that leaving them out saves no call."""
        plan, earlier = self._plan, self._plan.earlier
        return sum(len(earlier.of(case, variant)) for case in plan.cases for variant in plan.variants) if earlier else 0


def _why_early(finding: Finding, stop: EarlyStopResult) -> str:
    usd = stop.cost_saved_usd
    money = "" if usd is None else f" and about ${usd:,.{2 if usd >= 1 else 4}f}"
    return (
        f"stopped early: after {count(stop.cases, 'case')} it is {stop.confidence:.0%} sure that {finding.claim},"
        f" which saved {count(stop.calls_saved, 'call')}{money}"
    )


def _cost_of_one_sample(totals: RunningTotals) -> float | None:
    spends = [meter.total() for meter in (totals.target_meter, totals.engine_meter, totals.user_meter) if meter.calls]
    costs = [spend.cost_usd for spend in spends if spend.cost_usd is not None]
    calls = totals.counts["calls"]
    return sum(costs) / calls if costs and len(costs) == len(spends) and calls else None
