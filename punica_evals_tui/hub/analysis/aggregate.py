"""From a suite's totals to its measurements. The same samples always give the same figures."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import count, some
from punica_evals_tui.datatypes.metrics import Figures, ThresholdCheck
from punica_evals_tui.datatypes.results import Counts, EarlyStopResult, Latency, Measurements, Status, Table, Unguarded
from punica_evals_tui.datatypes.rules import Figure, Rules, Threshold
from punica_evals_tui.datatypes.runs import RunHeader
from punica_evals_tui.datatypes.samples import OK_RATE
from punica_evals_tui.hub.analysis import statistics
from punica_evals_tui.hub.analysis.allowances import Allowed
from punica_evals_tui.hub.analysis.failed_calls import FailedCalls
from punica_evals_tui.hub.analysis.totals import MetricTotals, RunningTotals, Times


class Ending(NamedTuple):
    """How a suite's run ended, or how it stands so far."""

    status: Status = "interrupted"
    because: str | None = None
    early: EarlyStopResult | None = None
    seconds: float = 0.0
    warnings: Sequence[str] = ()


@dataclass
class Summaries:
    """What the summaries of one variant's engines answered."""

    # By metric: the engine, and the value.
    scores: dict[str, tuple[str, float]] = field(default_factory=dict)
    tables: list[Table] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def measure(
    header: RunHeader,
    totals: RunningTotals,
    cases: Sequence[Case],
    ending: Ending,
    variant: str | None = None,
    summaries: Summaries | None = None,
) -> Measurements:
    setup, summaries, failed_calls = totals.setup, summaries or Summaries(), FailedCalls(totals, cases)
    gauge = _Gauge(totals, cases, failed_calls, partial=ending.status == "stoppedEarly")
    names = _in_order(setup.rules, [*totals.reported, *summaries.scores, *failed_calls.lost_metrics(), OK_RATE])
    metrics = {name: gauge.figures(name, summaries.scores.get(name)) for name in names}
    counts = totals.counts + Counter(engine_errors=len(summaries.errors))
    planned = sum(map(setup.samples_for, cases)) if setup.is_recorded else len(cases) * setup.samples
    shortfalls = [totals.shortfalls[position] for position in sorted(totals.shortfalls)]
    of_suite = [*setup.warnings, *ending.warnings] if variant is None else []
    return Measurements(
        id=setup.id if variant is None else variant,
        name=setup.name if variant is None else "",
        run_id=header.id,
        trace_id=header.trace_id,
        started_at=header.started_at,
        label=header.label,
        commit=header.commit,
        dirty=header.dirty,
        partial=header.options.partial,
        target=setup.target_of(variant),
        samples=setup.samples,
        env_names=setup.env_names,
        baseline_unreadable=setup.baseline_unreadable,
        same_request=setup.same_requests.get(variant or ""),
        status=ending.status,
        stopped_because=ending.because,
        stopped_early=ending.early if variant is None else None,
        warnings=list(dict.fromkeys([*of_suite, *_warnings(totals, metrics)])),
        first_call_error=totals.first_error("call"),
        first_engine_error=totals.first_error("engine") or next(iter(summaries.errors), None),
        counts=Counts(
            cases=len(cases), skipped=setup.skipped, planned=planned, answered_cases=len(totals.answered), **counts
        ),
        metrics=metrics,
        verdicts={engine: dict(said) for engine, said in totals.verdicts.items()},
        unexcused=_unexcused(totals, summaries),
        unguarded=_unguarded(totals, failed_calls, metrics),
        unread_keys=setup.unread_keys,
        categories=_categories(totals, names, cases),
        category_cases=dict(gauge.category_cases),
        tables=summaries.tables,
        flaky=[cases[position].id for position in sorted(totals.flaky)],
        under_allocated=[short.case_id for short in shortfalls],
        shortfalls=shortfalls,
        models_seen=sorted(totals.models),
        target_spend=totals.target_meter.total(),
        reused_spend=totals.reused_meter.total(),
        engine_spend=totals.engine_meter.total(),
        user_spend=totals.user_meter.total(),
        latency_ms=_latency(totals.latencies),
        first_token_ms=_latency(totals.first_tokens),
        seconds=ending.seconds,
    )


def _in_order(rules: Rules, reported: list[str]) -> list[str]:
    """Those with a threshold first, as they were written. A wildcard that matches nothing stands for itself."""
    matching: dict[str, list[str]] = {written: [] for written in rules.names}
    for name in reported:
        for written in rules.entries_for(name):
            matching[written].append(name)
    gated = [name for written, names in matching.items() for name in names or [written]]
    return list(dict.fromkeys(gated + reported))


def figure_of(part: MetricTotals, figure: Figure, samples: int) -> float | None:
    """None where there is no score, or where passAll or passAny meet scores other than 0 and 1."""
    if not part.means:
        return None
    if figure == "mean":
        return statistics.mean(part.means)
    if figure in ("p50", "p95"):
        return statistics.percentile(part.scores.ordered(), 0.5 if figure == "p50" else 0.95)
    if not part.scores.only_0_or_1:
        return None
    pass_all, pass_any = statistics.pass_all_and_any(part.tallies, samples)
    return pass_all[-1] if figure == "passAll" else pass_any[-1]


class _Gauge:
    """Measures each metric, and what each of its thresholds asks about."""

    def __init__(
        self, totals: RunningTotals, cases: Sequence[Case], failed_calls: FailedCalls, *, partial: bool
    ) -> None:
        self._totals, self._cases, self._failed_calls, self._partial = totals, cases, failed_calls, partial
        self._setup, self._rules = totals.setup, totals.setup.rules
        self.category_cases = Counter(case.category for case in cases)

    def figures(self, name: str, summary: tuple[str, float] | None) -> Figures:
        threshold = self._rules.threshold_of(name)
        checks = [self._check(name, bound) for bound in self._rules.thresholds_of(name) if not bound.on_suite_mean]
        if summary:
            engine, value = summary
            return Figures(
                n=self._totals.keys[engine].total(),
                mean=value,
                engine=engine,
                lower_is_better=self._rules.lower_is_better(name),
                threshold=threshold,
                checks=checks,
                failed_calls=sum(gap.failed_calls for gap in self._totals.gaps.values()) if threshold else 0,
                summary=True,
            )
        part = self._part(name, None)
        scores, ordered = part.scores, part.scores.ordered()
        failed_calls, worst = self._with_failed_calls(name, threshold) if threshold else (0, None)
        passes = bool(ordered) and scores.only_0_or_1
        pass_all, pass_any = statistics.pass_all_and_any(part.tallies, self._setup.samples) if passes else (None, None)
        within = scores.count_within(threshold) / len(ordered) if ordered and threshold and threshold.bounded else None
        return Figures(
            n=len(ordered),
            mean=statistics.mean(part.means) if ordered else None,
            p50=statistics.percentile(ordered, 0.5) if ordered else None,
            p95=statistics.percentile(ordered, 0.95) if ordered else None,
            pass_rate=within,
            variance=statistics.mean(part.variances) if part.variances else None,
            interval=statistics.interval(part.means, unit_range=scores.within_0_and_1) if ordered else None,
            pass_all=pass_all,
            pass_any=pass_any,
            engine=self._totals.owners.get(name),
            lower_is_better=self._rules.lower_is_better(name),
            threshold=threshold,
            checks=checks,
            failed_calls=failed_calls,
            worst=worst,
            partial=self._partial,
        )

    def _part(self, name: str, category: str | None) -> MetricTotals:
        totals = self._totals
        found = totals.metrics.get(name) if category is None else totals.in_category.get((name, category))
        return found or MetricTotals()

    def _with_failed_calls(self, name: str, bound: Threshold) -> tuple[int, float | None]:
        """The failed calls that count against a threshold, and its figure with the worst score in their place."""
        if not (gaps := self._failed_calls.gaps(name, bound.category)):
            return 0, None
        part, samples = self._part(name, bound.category), self._setup.samples
        worst_scores = self._failed_calls.worst_scores(name, bound) or []
        values = [figure_of(part.filled(name, gaps, score), bound.figure, samples) for score in worst_scores]
        outside = [value for value in values if value is None or not bound.admits(value)]
        return sum(gap.failed_calls for gap in gaps.values()), next(iter(outside or values), None)

    def _check(self, name: str, bound: Threshold) -> ThresholdCheck:
        category = bound.category
        if category in self._setup.categories_left_out:
            return ThresholdCheck(threshold=bound, skipped=True)
        if category is not None and (problem := self._too_little_of(category)):
            return ThresholdCheck(threshold=bound, problem=problem)
        part = self._part(name, category)
        failed_calls, worst = self._with_failed_calls(name, bound)
        if not part.means:
            if not failed_calls and self._wildcard_measures_others(name, bound):
                return ThresholdCheck(threshold=bound, skipped=True)
            return ThresholdCheck(threshold=bound, problem="it got no score")
        return ThresholdCheck(
            threshold=bound,
            value=figure_of(part, bound.figure, self._setup.samples),
            failed_calls=failed_calls,
            worst=worst,
            problem=self._too_few_samples(part, bound),
        )

    def _wildcard_measures_others(self, name: str, bound: Threshold) -> bool:
        """Under a wildcard, it is enough that some of its metrics were scored in the category."""
        if bound in self._rules.written_under(name):
            return False
        scored = (other for other, category in self._totals.in_category if category == bound.category)
        return any(bound in self._rules.thresholds_of(other) for other in scored)

    def _too_little_of(self, category: str) -> str | None:
        """A category needs answers to half its cases, and its skipped cases are among them."""
        totals, skipped = self._totals, self._setup.skipped_in.get(category, 0)
        if not (self.category_cases[category] or skipped):
            return f"no case has the category '{category}' (there are: {some(self.category_cases)})"
        if skipped > self.category_cases[category] and not self._setup.some_cases:
            return f"{skipped:,} of its {count(skipped + self.category_cases[category], 'case')} have `skip`"
        if totals.allowances.ok_rate_covers(category):
            return None
        # Not all the category's cases: a run that stopped early never asked the rest.
        asked = [p for p in totals.answered | totals.with_failed_calls if self._cases[p].category == category]
        answered = sum(position in totals.answered for position in asked)
        size = len(asked) + (0 if self._setup.some_cases else skipped)
        if answered * 2 >= size:
            return None
        return f"only {answered:,} of {count(size, 'case')} got any answer (to allow that, set a min on {OK_RATE})"

    def _too_few_samples(self, part: MetricTotals, bound: Threshold) -> str | None:
        """passAll and passAny leave out a case that lacks samples, and passAny must not rest on a minority."""
        if bound.figure not in ("passAll", "passAny"):
            return None
        if not part.scores.only_0_or_1:
            return "it has scores other than 0 and 1"
        totals, samples = self._totals, self._setup.samples
        unscored = (totals.with_failed_calls | totals.with_engine_errors) - set(part.positions)
        complete = len(part.positions) - part.cases_with_fewer_than(samples)
        short = part.cases_with_fewer_than(samples) + sum(bound.covers(self._cases[p].category) for p in unscored)
        if short > (0 if bound.figure == "passAll" else complete):
            return f"{count(short, 'case has', 'cases have')} fewer than {samples} scored samples"
        return None


def _engines_under_a_summarys_threshold(totals: RunningTotals, summaries: Summaries) -> set[str]:
    """An engine that declares no metrics has a summary that stands for all its answers."""
    rules = totals.setup.rules
    guarded = {engine for name, (engine, _) in summaries.scores.items() if rules.threshold_of(name)}
    return guarded - rules.declared.keys()


def _unexcused(totals: RunningTotals, summaries: Summaries) -> dict[str, int]:
    covered = _engines_under_a_summarys_threshold(totals, summaries)
    return {
        engine: totals.unexcused[engine]
        for engine in totals.verdicts
        if totals.unexcused[engine] and engine not in covered
    }


def _unguarded(totals: RunningTotals, failed_calls: FailedCalls, metrics: Mapping[str, Figures]) -> Unguarded:
    calls = failed_calls.allowed()
    summarised = {metric.engine for metric in metrics.values() if metric.summary and metric.gated}
    return Unguarded(
        failed_calls=calls[Allowed.NO],
        empty=totals.unguarded["empty"],
        cut_off=totals.unguarded["cut_off"],
        only_scored={engine: answers for engine, answers in totals.only_scored.items() if engine not in summarised},
        without_baseline=totals.unguarded["without_baseline"] + calls[Allowed.WITH_BASELINE],
    )


def _warnings(totals: RunningTotals, metrics: Mapping[str, Figures]) -> list[str]:
    warnings = [f"answers came from several models: {some(sorted(totals.models))}"] if len(totals.models) > 1 else []
    for engine, said in totals.verdicts.items():
        own = [name for name, metric in metrics.items() if metric.engine == engine]
        decides = said["pass"] or said["fail"] or any(metrics[name].gated for name in own)
        if own and not decides and not totals.only_scored[engine]:
            warnings.append(f"{engine} guards nothing: it gives no verdict. Set a threshold on {some(own, 3)}")
    return warnings


def _latency(times: Times) -> Latency | None:
    if not (ordered := times.ordered()):
        return None
    return Latency(p50=statistics.percentile(ordered, 0.5), p95=statistics.percentile(ordered, 0.95))


def _categories(totals: RunningTotals, metrics: list[str], cases: Sequence[Case]) -> dict[str, dict[str, float]]:
    table: dict[str, dict[str, float]] = {case.category: {} for case in cases}
    for metric in metrics:
        grouped = defaultdict(list)
        for position, mean in totals.case_means(metric):
            grouped[cases[position].category].append(mean)
        for category, means in grouped.items():
            table[category][metric] = statistics.mean(means)
    return table
