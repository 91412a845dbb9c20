"""From a suite's totals to its figures. The same samples always give the same result."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import count, some
from punica_evals_tui.datatypes.results import Counts, Latency, Metric, SuiteResult, ThresholdCheck
from punica_evals_tui.datatypes.rules import Rules, Threshold, name_fits
from punica_evals_tui.datatypes.runs import RunHeader
from punica_evals_tui.datatypes.samples import OK_RATE
from punica_evals_tui.hub.analysis import statistics
from punica_evals_tui.hub.analysis.excuses import must_score_below_1
from punica_evals_tui.hub.analysis.metric_totals import MetricTotals
from punica_evals_tui.hub.analysis.totals import RunningTotals

# By metric: the engine whose summary gave it, and its value.
SummaryScores = Mapping[str, tuple[str, float]]


def aggregate(
    header: RunHeader,
    totals: RunningTotals,
    cases: Sequence[Case],
    variant: str | None = None,
    summaries: SummaryScores | None = None,
) -> SuiteResult:
    """Everything but the comparison with a baseline, the verdict, and how the run ended."""
    setup, summaries = totals.setup, summaries or {}
    category_cases = dict(Counter(case.category for case in cases))
    metrics = {
        name: _metric(totals, name, cases, summaries.get(name))
        for name in _in_order(setup.rules, [*totals.reported, *summaries, OK_RATE])
    }
    planned = sum(map(setup.samples_for, cases)) if setup.is_recorded else len(cases) * setup.samples
    sizes = {"cases": len(cases), "skipped": setup.skipped, "planned": planned, "answered_cases": len(totals.answered)}
    shortfalls = [totals.shortfalls[position] for position in sorted(totals.shortfalls)]
    return SuiteResult(
        id=setup.id if variant is None else variant,
        name=setup.name if variant is None else "",
        run_id=header.id,
        trace_id=header.trace_id,
        started_at=header.started_at,
        label=header.label,
        partial=header.options.partial,
        status="interrupted",
        counts=Counts(**sizes, **totals.counts),
        metrics=metrics,
        verdicts={engine: dict(said) for engine, said in totals.verdicts.items()},
        unexcused=_unexcused(totals, metrics),
        unread_keys=setup.unread_keys,
        categories=_categories(totals, list(metrics), cases),
        category_cases=category_cases,
        flaky=[cases[position].id for position in sorted(totals.flaky)],
        shortfalls=shortfalls,
        under_allocated=[short.case_id for short in shortfalls],
        warnings=[*(setup.warnings if variant is None else ()), *_warnings(totals, metrics)],
        target=setup.target_of(variant),
        samples=setup.samples,
        env_names=setup.env_names,
        baseline_unreadable=setup.baseline_unreadable,
        models_seen=sorted(totals.models),
        target_spend=totals.target_meter.total(),
        engine_spend=totals.engine_meter.total(),
        latency_ms=_latency(totals),
        first_call_error=totals.first_error("call"),
        first_engine_error=totals.first_error("engine"),
    )


def _in_order(rules: Rules, reported: list[str]) -> list[str]:
    """Those with a threshold first, as they were written. A wildcard that matches nothing stands for itself."""
    gated = []
    for written in rules.names:
        matching = [name for name in reported if name_fits(written, name) and rules.governing_name(name)]
        gated += matching or [written]
    return list(dict.fromkeys(gated + reported))


def _metric(totals: RunningTotals, name: str, cases: Sequence[Case], summary: tuple[str, float] | None) -> Metric:
    rules = totals.setup.rules
    threshold = rules.threshold_of(name)
    if summary:
        metric = Metric(n=totals.keys[summary[0]].total(), mean=summary[1], threshold=threshold, summary=True)
    else:
        metric = totals.metrics.get(name, MetricTotals()).figures(threshold, totals.setup.samples)
    further = [bound for bound in rules.thresholds_of(name) if not bound.on_suite_mean]
    update = {
        "engine": summary[0] if summary else totals.owners.get(name),
        "lower_is_better": rules.lower_is_better(name),
        "checks": [_check(totals, name, bound, cases) for bound in further],
    }
    return with_met(metric.model_copy(update=update))


def _check(totals: RunningTotals, name: str, bound: Threshold, cases: Sequence[Case]) -> ThresholdCheck:
    setup, category = totals.setup, bound.category
    if category in setup.categories_left_out:
        return ThresholdCheck(threshold=bound, skipped=True)
    if category is not None and not any(case.category == category for case in cases):
        known = some(dict.fromkeys(case.category for case in cases))
        return ThresholdCheck(threshold=bound, problem=f"no case has the category '{category}' (there are: {known})")
    part = (
        totals.metrics.get(name) if category is None else totals.in_category.get((name, category))
    ) or MetricTotals()
    figures = part.figures(None, setup.samples)
    if figures.mean is None:
        # Under a wildcard, it is enough that some of its metrics were scored in this category.
        wildcard = setup.rules.governing_name(name) or name
        if wildcard != name and any(name_fits(wildcard, other) and of == category for other, of in totals.in_category):
            return ThresholdCheck(threshold=bound, skipped=True)
        return ThresholdCheck(threshold=bound, problem="it got no score")
    if category is not None and (outage := _outage_in(category, totals, cases)):
        return ThresholdCheck(threshold=bound, problem=outage)
    if bound.figure not in ("passAll", "passAny"):
        return ThresholdCheck(threshold=bound, value=getattr(figures, bound.figure))
    if figures.pass_all is None or figures.pass_any is None:
        return ThresholdCheck(threshold=bound, problem="it has scores other than 0 and 1")
    value = (figures.pass_all if bound.figure == "passAll" else figures.pass_any)[-1]
    lost = (totals.with_failed_calls | totals.with_engine_errors) - set(part.positions)
    short = part.cases_with_fewer_than(setup.samples) + sum(category in (None, cases[p].category) for p in lost)
    # Both figures leave those cases out, and passAny must not rest on a minority.
    complete = len(part.positions) - part.cases_with_fewer_than(setup.samples)
    if value is None or short > (0 if bound.figure == "passAll" else complete):
        problem = f"{count(short, 'case has', 'cases have')} fewer than {setup.samples} scored samples"
        return ThresholdCheck(threshold=bound, value=value, problem=problem)
    return ThresholdCheck(threshold=bound, value=value)


def _outage_in(category: str, totals: RunningTotals, cases: Sequence[Case]) -> str | None:
    """A category needs answers to half its cases, as a suite does, unless a threshold says how many may fail."""
    if any(bound.category in (None, category) for bound in totals.setup.rules.thresholds_of(OK_RATE)):
        return None
    # Not all the category's cases: a run that stopped early never asked the rest.
    size = sum(cases[position].category == category for position in totals.answered | totals.with_failed_calls)
    answered = sum(cases[position].category == category for position in totals.answered)
    if answered * 2 >= size:
        return None
    return f"only {answered:,} of {count(size, 'case')} got any answer (to allow that, set a threshold on {OK_RATE})"


def with_met(metric: Metric) -> Metric:
    """Sets `met`, on the metric and on each of its further thresholds, from the figures that they hold."""

    def holds(bound: Threshold, value: float | None, regressed: bool) -> bool:
        return value is not None and bound.admits(value) and not (bound.no_regression and regressed)

    def judged(check: ThresholdCheck) -> ThresholdCheck:
        met = not check.problem and holds(check.threshold, check.value, check.regressed)
        return check.model_copy(update={"met": None if check.skipped else met})

    checks = [judged(check) for check in metric.checks]
    met = [check.met for check in checks if check.met is not None]
    if metric.threshold:
        met.append(holds(metric.threshold, metric.mean, metric.change == "worse" or metric.too_few_pairs))
    return metric.model_copy(update={"checks": checks, "met": all(met) if met else None})


def _unexcused(totals: RunningTotals, metrics: dict[str, Metric]) -> dict[str, int]:
    on_whole_suite = {metric.engine for metric in metrics.values() if metric.threshold}
    return {
        engine: answers
        for engine in totals.verdicts
        if (answers := totals.unexcused[engine])
        and (must_score_below_1(totals.setup.rules, engine) or engine not in on_whole_suite)
    }


def _warnings(totals: RunningTotals, metrics: dict[str, Metric]) -> list[str]:
    warnings = [f"answers came from several models: {some(sorted(totals.models))}"] if len(totals.models) > 1 else []
    for engine, said in totals.verdicts.items():
        own = [name for name, metric in metrics.items() if metric.engine == engine]
        if own and not (said["pass"] or said["fail"] or any(metrics[name].gated for name in own)):
            warnings.append(f"{engine} guards nothing: it gives no verdict. Set a threshold on {some(own, 3)}")
    return warnings


def _latency(totals: RunningTotals) -> Latency | None:
    if not (ordered := totals.latencies.ordered()):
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
