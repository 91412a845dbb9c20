"""A suite's result: its figures while it runs, and at its end the comparison and the verdict."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property

from punica_evals_tui.datatypes.errors import BadInput, count
from punica_evals_tui.datatypes.results import EarlyStopResult, Status, SuiteResult
from punica_evals_tui.gateway.stopping import StopReason
from punica_evals_tui.hub.analysis.aggregate import aggregate
from punica_evals_tui.hub.analysis.baseline_entry import entry_for
from punica_evals_tui.hub.analysis.compare import against, baseline_means, with_deltas
from punica_evals_tui.hub.analysis.variants import against_reference
from punica_evals_tui.hub.review import spot_checks
from punica_evals_tui.hub.review.awaiting import Decisions, Review, with_verdicts
from punica_evals_tui.hub.running.suite_run import SuiteRun
from punica_evals_tui.hub.running.summaries import Summaries
from punica_evals_tui.workspace.dataset import read_decisions


def status_of(stop: StopReason) -> Status:
    return "interrupted" if stop.by_person else "error"


class Conclusion:
    """Turns one started suite's totals into results."""

    def __init__(self, suite: SuiteRun) -> None:
        assert suite.record
        self._suite, self._plan, self._record = suite, suite.plan, suite.record

    def _figures(self, variant: str | None, summaries: Summaries) -> SuiteResult:
        totals = self._suite.totals[variant]
        result = aggregate(self._record.header, totals, self._plan.cases, variant, summaries.scores)
        errors = result.counts.engine_errors + len(summaries.errors)
        update = {
            "seconds": self._suite.seconds,
            "tables": summaries.tables,
            "counts": result.counts.model_copy(update={"engine_errors": errors}),
            "first_engine_error": result.first_engine_error or next(iter(summaries.errors), None),
        }
        return result.model_copy(update=update)

    @cached_property
    def _baseline_means(self) -> dict[str, float]:
        return baseline_means(self._plan.baseline, self._plan.setup, self._plan.cases)

    def so_far(self) -> SuiteResult:
        """Over the cases that are done, with deltas but no tests."""
        reference = with_deltas(self._figures(None, Summaries()), self._baseline_means)
        means = {name: metric.mean for name, metric in reference.metrics.items() if metric.mean is not None}
        variants = [with_deltas(self._figures(variant, Summaries()), means) for variant in self._plan.setup.variants]
        return reference.model_copy(update={"variants": variants})

    def final(
        self, stop: StopReason | None, summaries: Mapping[str | None, Summaries], warnings: list[str]
    ) -> SuiteResult:
        plan, totals = self._plan, self._suite.totals
        status, stopped_because = self._ending(stop)
        ending = {"status": status, "stopped_because": stopped_because}
        reference, *variants = (
            self._figures(variant, summaries.get(variant) or Summaries()).model_copy(update=ending)
            for variant in plan.variants
        )
        if variants:
            entry = entry_for(reference, plan.setup, plan.cases, totals[None].case_means)
            means = {variant: totals[variant].case_means for variant in plan.setup.variants}
            variants = against_reference(variants, means, plan.setup, plan.cases, entry)
        result = against(reference, plan.setup, plan.cases, totals[None].case_means, plan.baseline)
        warnings = [*result.warnings, *warnings, *spot_checks.warnings(result, plan.setup.rules)]
        result = result.model_copy(update={"variants": variants, "warnings": list(dict.fromkeys(warnings))})
        if status == "stoppedEarly":
            result = self._with_early_stop(result)
        decisions = self._decisions()
        return with_verdicts(result, {variant: Review(self._record, decisions, variant) for variant in plan.variants})

    def _ending(self, stop: StopReason | None) -> tuple[Status, str | None]:
        suite = self._suite
        complete = suite.is_complete and not suite.missing_approval
        if stop and not (complete and stop.keeps_finished_suites):
            return status_of(stop), stop.text
        if complete:
            return "completed", None
        if suite.stopped_early:
            return "stoppedEarly", None
        return "error", suite.missing_approval or "the stored run lacks some answers"

    def _with_early_stop(self, result: SuiteResult) -> SuiteResult:
        from punica_evals_tui.hub.running.early_stop import RISK

        finding, every = self._suite.stopped_early, [result, *result.variants]
        assert finding
        saved = [part.counts.planned - part.counts.calls for part in every]
        costs = [_cost_of_one_sample(part) for part in every]
        known = [calls * cost for calls, cost in zip(saved, costs, strict=True) if cost is not None]
        stop = EarlyStopResult(
            metric=finding.metric,
            rule=finding.rule,
            cases=finding.cases_seen,
            confidence=1 - RISK,
            calls_saved=sum(saved) - (self._reusable() - sum(part.counts.reused for part in every)),
            cost_saved_usd=round(sum(known), 12) if len(known) == len(costs) else None,
        )
        usd = stop.cost_saved_usd
        money = "" if usd is None else f" and about ${usd:,.{2 if usd >= 1 else 4}f}"
        because = (
            f"stopped early: after {count(stop.cases, 'case')} it is {stop.confidence:.0%} sure that {finding.claim},"
            f" which saved {count(stop.calls_saved, 'call')}{money}"
        )

        def marked(part: SuiteResult) -> SuiteResult:
            metrics = {name: metric.model_copy(update={"partial": True}) for name, metric in part.metrics.items()}
            return part.model_copy(update={"metrics": metrics, "stopped_because": because})

        return marked(result).model_copy(update={"stopped_early": stop, "variants": list(map(marked, result.variants))})

    def _reusable(self) -> int:
        """The samples that `--reuse` has an answer for, so that leaving them out saves no call."""
        plan, earlier = self._plan, self._plan.earlier
        return sum(len(earlier.of(case, variant)) for case in plan.cases for variant in plan.variants) if earlier else 0

    def _decisions(self) -> Decisions:
        dataset = self._plan.suite.dataset
        if dataset.takes_decisions:
            with suppress(BadInput):  # people may have decided while the suite ran
                return read_decisions(dataset.file)
        return {case.id: case.decisions for case in dataset.cases.values() if case.decisions}


def _cost_of_one_sample(result: SuiteResult) -> float | None:
    spends = [spend for spend in (result.target_spend, result.engine_spend) if spend.calls]
    costs = [spend.cost_usd for spend in spends if spend.cost_usd is not None]
    return sum(costs) / result.counts.calls if costs and len(costs) == len(spends) and result.counts.calls else None
