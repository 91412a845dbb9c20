"""Whether a suite passes, and why, in plain words. It needs only the figures, so a decision can redo it at once."""

from collections.abc import Iterator

from punica_evals_tui.datatypes.errors import clip, count, nearest, some
from punica_evals_tui.datatypes.results import Metric, SuiteResult, ThresholdCheck
from punica_evals_tui.datatypes.rules import Rules, Threshold
from punica_evals_tui.datatypes.samples import OK_RATE


def gate(result: SuiteResult, rules: Rules, compared_with: str = "the baseline") -> SuiteResult:
    if result.status != "completed":
        counts = result.counts
        made = f"; {counts.calls:,} of {count(counts.planned, 'call')} made" if counts.planned else ""
        reason = f"{result.stopped_because or 'the run did not finish'}{made}"
        return result.model_copy(update={"passed": False, "reason": reason})
    causes = [
        *_metric_causes(result, compared_with),
        *_engine_causes(result, rules),
        *_people_causes(result, rules),
        *_answer_causes(result),
        *_cost_causes(result, rules),
    ]
    met = "every threshold is met" if rules.names else "nothing failed; no threshold is set"
    reason = "; ".join([*(causes or [met]), *_call_notes(result, rules), *_other_notes(result, rules)])
    return result.model_copy(update={"passed": not causes, "reason": reason})


def _beside(value: float, bound: float) -> str:
    """As few digits as keep the value on its own side of the bound."""
    for digits in range(2, 16):
        shown = round(value, digits)
        if shown != bound and (shown < bound) == (value < bound):
            return f"{shown:.15g}"
    return repr(value)


def _miss(name: str, value: float, threshold: Threshold) -> str:
    below = threshold.min is not None and value < threshold.min
    bound = threshold.min if below else threshold.max
    assert bound is not None
    return f"{name} {_beside(value, bound)} is {'below' if below else 'above'} {bound:.15g}"


def _metric_causes(result: SuiteResult, compared_with: str) -> Iterator[str]:
    reported = [name for name, metric in result.metrics.items() if metric.n]
    for name, metric in result.metrics.items():
        if metric.gated and metric.mean is None and (metric.threshold or metric.met is False):
            meant = nearest(name, reported, 0.5)
            nothing = "matches no metric" if name.endswith("*") else "got no score"
            yield f"{name} has a threshold but {nothing}" + (f" (did you mean {meant}?)" if meant else "")
            continue
        if (threshold := metric.threshold) and metric.mean is not None:
            if not threshold.admits(metric.mean):
                yield _miss(name, metric.mean, threshold)
            if threshold.no_regression and result.baseline_run_id:
                yield from _regression(name, metric, compared_with)
        if result.baseline_unreadable and any(bound.no_regression for bound in _thresholds(metric)):
            yield f"{name} has noRegression, but the baseline can't be read"
        yield from (_missed_check(name, check, compared_with) for check in metric.checks if check.met is False)


def _thresholds(metric: Metric) -> list[Threshold]:
    return [*filter(None, [metric.threshold]), *(check.threshold for check in metric.checks)]


def _missed_check(name: str, check: ThresholdCheck, compared_with: str) -> str:
    bound = check.threshold
    what = (
        name
        + (f" {bound.figure}" if bound.figure != "mean" else "")
        + (f" in {bound.category}" if bound.category else "")
    )
    if check.problem or check.value is None:
        return f"{what} has a threshold, but {check.problem}"
    if not bound.admits(check.value):
        return _miss(what, check.value, bound)
    return f"{what} is worse than {compared_with}, or too few of its cases pair with it (noRegression)"


def _regression(name: str, metric: Metric, compared_with: str) -> Iterator[str]:
    if metric.summary:
        yield f"{name} has noRegression, but is one figure for the whole suite, which can't be tested"
    elif metric.change == "worse":
        before = "" if metric.baseline is None else f"'s {metric.baseline:.3g}"
        yield f"{name} {metric.mean:.3g} is worse than {compared_with}{before} (noRegression)"
    elif metric.too_few_pairs or (metric.baseline_cases is None and not metric.paired):
        few = f"only {metric.paired:,} of {metric.baseline_cases:,} cases pair" if metric.paired else "no case pairs"
        yield f"{name} has noRegression, but {few} with {compared_with} (set a new one with `baseline`)"


def _gated_metrics(result: SuiteResult, engine: str) -> list[str]:
    return [name for name, metric in result.metrics.items() if metric.gated and metric.engine == engine]


def _engine_errors(result: SuiteResult) -> str:
    counts = result.counts
    scored = f"{counts.judged:,} of {counts.answered:,} scored"
    return f"{count(counts.engine_errors, 'engine error')}, {scored} ({clip(result.first_engine_error or '')})"


def _engine_causes(result: SuiteResult, rules: Rules) -> Iterator[str]:
    for engine, said in result.verdicts.items():
        if said["fail"] and not _gated_metrics(result, engine):
            yield f"{engine} failed {count(said['fail'], 'answer')}"
        elif unexcused := result.unexcused.get(engine):
            overall = next((known.name for known in rules.declared.get(engine, ())), f"{engine}'s scores")
            remedy = f"to allow some, set a threshold on {overall}"
            yield f"{engine} failed {count(unexcused, 'answer')} that no threshold counts ({remedy})"
    if result.counts.engine_errors > rules.max_engine_errors:
        yield f"{_engine_errors(result)}, above maxEngineErrors {rules.max_engine_errors}"
    if unread := result.unread_keys:
        keys = some(f"'{key}' ({count(cases, 'case')})" for key, cases in unread.items())
        yield f"no engine checked {keys}: add the engine that reads it, or list it in an engine's option ignoreKeys"


def _people_causes(result: SuiteResult, rules: Rules) -> Iterator[str]:
    counts = result.counts
    if counts.rejected > rules.max_rejected:
        yield f"a person rejected {count(counts.rejected, 'answer')}, above maxRejected {rules.max_rejected}"
    if rules.max_awaiting is not None and counts.awaiting > rules.max_awaiting:
        yield f"more answers await a person than maxAwaiting {rules.max_awaiting}"


def _answer_causes(result: SuiteResult) -> Iterator[str]:
    counts = result.counts
    ok_rate = result.metrics.get(OK_RATE, Metric()).threshold
    if not counts.answered:
        yield "no call answered" + ("" if counts.cases else ": every case is skipped")
        return
    if not (counts.judged or counts.decided) and (result.verdicts or ok_rate is None):
        yield "no answer was scored, judged or decided"
    guarded = ok_rate and (ok_rate.min is not None or (ok_rate.no_regression and result.baseline_run_id))
    if counts.answered_cases is not None and counts.answered_cases * 2 < counts.cases and not guarded:
        few = f"only {counts.answered_cases:,} of {count(counts.cases, 'case')} got any answer"
        yield f"{few} (to allow that, set a threshold on {OK_RATE})"


def _cost_causes(result: SuiteResult, rules: Rules) -> Iterator[str]:
    if (slowest := rules.max_p95_latency_ms) is not None:
        if result.latency_ms is None:
            yield "maxP95LatencyMs is set, but no call's latency is known"
        elif result.latency_ms.p95 > slowest:
            yield f"p95 latency {_beside(result.latency_ms.p95, slowest)} ms is above maxP95LatencyMs {slowest:g}"
    if (dearest := rules.max_cost_usd) is not None:
        all_reused = 0 < result.counts.reused == result.counts.calls
        cost = 0.0 if all_reused else result.target_spend.cost_usd
        if cost is None:
            yield "maxCostUsd is set, but the target's cost is unknown (give its profile a price)"
        elif cost > dearest:
            yield f"the target's cost ${_beside(cost, dearest)} is above maxCostUsd {dearest:g}"


def _call_notes(result: SuiteResult, rules: Rules) -> Iterator[str]:
    """What a pass must not hide about the calls and the engines."""
    counts = result.counts
    if counts.failed:
        yield f"{count(counts.failed, 'call')} failed ({clip(result.first_call_error or '')})"
    if counts.tool_errors:
        yield f"{counts.tool_errors:,} of {count(counts.tool_calls, 'tool call')} ended in an error"
    for engine, said in result.verdicts.items():
        if said["fail"] > result.unexcused.get(engine, 0) and _gated_metrics(result, engine):
            yield f"{engine} failed {said['fail']:,} of {count(said['pass'] + said['fail'], 'answer')}"
    if 0 < counts.engine_errors <= rules.max_engine_errors:
        yield _engine_errors(result)


def _other_notes(result: SuiteResult, rules: Rules) -> Iterator[str]:
    """What a pass must not hide about people's decisions, and about thresholds that were not tested."""
    counts = result.counts
    if 0 < counts.rejected <= rules.max_rejected:
        yield f"a person rejected {count(counts.rejected, 'answer')}"
    if counts.awaiting:
        yield f"{count(counts.awaiting, 'answer awaits', 'answers await')} a person"
    if counts.after_rejection:
        yield f"{count(counts.after_rejection, 'new answer')} to cases that were rejected before"
    if counts.spot_checks_rejected:
        yield f"a person rejected {count(counts.spot_checks_rejected, 'spot check')}"
    if counts.spot_checks_awaiting:
        yield f"{count(counts.spot_checks_awaiting, 'spot check awaits', 'spot checks await')} a person"
    skipped = (c.threshold.category for m in result.metrics.values() for c in m.checks if c.skipped)
    if left_out := [name for name in dict.fromkeys(skipped) if name and name not in result.category_cases]:
        yield f"thresholds on {some(left_out)} were skipped, as this run has no such case"
    if rules.guards_regression and not (result.baseline_run_id or result.baseline_unreadable):
        yield "there is no baseline yet, so noRegression had nothing to compare with"
    guarded = {name: m for name, m in result.metrics.items() if m.threshold and m.threshold.no_regression}
    if new := [name for name, metric in guarded.items() if metric.baseline_cases == 0 and not metric.too_few_pairs]:
        which = "these cases" if len(new) == len(guarded) else f"the cases with {some(new)}"
        yield f"{which} are not in the baseline, so noRegression had nothing to compare with"
