"""Whether a suite passes, and why, in plain words. It needs only the facts, so a decision can redo it at once."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from punica_evals_tui.datatypes.errors import clip, count, nearest, some
from punica_evals_tui.datatypes.metrics import Metric, ThresholdCheck
from punica_evals_tui.datatypes.results import Corrected, Failure, Judgement, Latency, SuiteFacts, SuiteResult
from punica_evals_tui.datatypes.rules import Rules, close
from punica_evals_tui.datatypes.samples import OK_RATE, Sample
from punica_evals_tui.hub.analysis import statistics
from punica_evals_tui.hub.analysis.correction import corrected_rates
from punica_evals_tui.hub.analysis.recommendation import Recommendation, recommend

_ALLOW_FAILED_CALLS = f"to allow some, set a min on {OK_RATE}"


class PeoplesPart(NamedTuple):
    """What people's decisions say of one target's distinct answers."""

    awaiting: int = 0
    rejected: int = 0
    decided: int = 0
    after_rejection: int = 0
    spot_checks_awaiting: int = 0
    spot_checks_rejected: int = 0
    # The decided spot checks, in the order of the draw, each with whether a person passed it.
    checked: Sequence[tuple[Sample, bool]] = ()


def verdict(facts: SuiteFacts, rules: Rules, people: Mapping[str | None, PeoplesPart]) -> SuiteResult:
    """`people` goes by variant, where None is the suite's own target."""
    variants = [
        _Gate(variant, rules, people.get(variant.id, PeoplesPart()), "the suite's own target").result()
        for variant in facts.variants
    ]
    gate = _Gate(facts, rules, people.get(None, PeoplesPart()), "the baseline")
    if not variants:
        return gate.result()
    return gate.result(variants, recommend(facts, variants, own_passed=not gate.failures))


def _beside(value: float, *bounds: float) -> str:
    """As few digits as keep the value on its own side of each bound."""
    for digits in range(2, 16):
        shown = round(value, digits)
        if all(shown != bound and (shown < bound) == (value < bound) for bound in bounds):
            return f"{shown:.15g}"
    return repr(value)


def _percent(share: float) -> str:
    return f"{share * 100:.12g}%"


class _Gate:
    """The rules of the gate, on one target's facts."""

    def __init__(self, facts: SuiteFacts, rules: Rules, people: PeoplesPart, compared_with: str) -> None:
        self._facts, self._rules, self._people, self._compared_with = facts, rules, people, compared_with
        self._counts = facts.counts
        self._corrected = corrected_rates(facts.verdicts, people.checked)
        self._is_finished = facts.status == "completed"
        self.failures = list(self._all_failures()) if self._is_finished else [self._unfinished()]

    def result(self, variants: Sequence[SuiteResult] = (), advice: Recommendation | None = None) -> SuiteResult:
        notes = [*self._call_notes(), *self._people_notes(), *self._baseline_notes()] if self._is_finished else []
        met = "every threshold is met" if self._rules.names else "nothing failed; no threshold is set"
        said = [failure.text for failure in self.failures] or [met]
        judgement = Judgement(
            passed=not self.failures,
            reason="; ".join(dict.fromkeys(said + notes)),
            failures=self.failures,
            notes=notes,
            corrected=self._corrected,
            recommendation=advice.text if advice else None,
            recommended=advice.variant if advice else None,
        )
        people = {name: number for name, number in self._people._asdict().items() if name != "checked"}
        return SuiteResult.judged(self._facts, self._counts.model_copy(update=people), judgement, list(variants))

    def _unfinished(self) -> Failure:
        counts = self._counts
        made = f"; {counts.calls:,} of {count(counts.planned, 'call')} made" if counts.planned else ""
        return Failure(rule="finished", text=f"{self._facts.stopped_because or 'the run did not finish'}{made}")

    def _all_failures(self) -> Iterator[Failure]:
        for why in dict.fromkeys(part.same_request for part in [self._facts, *self._facts.variants]):
            if why:
                yield Failure(rule="variants", text=why)
        if not self._counts.answered:
            yield Failure(rule="answers", text=self._why_no_answer())
            if not self._counts.cases:
                return
        for name, metric in self._facts.metrics.items():
            yield from self._metric_failures(name, metric)
        yield from self._engine_failures()
        yield from self._answer_failures()
        yield from self._people_failures()
        yield from self._limit_failures()

    def _why_no_answer(self) -> str:
        if self._counts.cases:
            return "no call answered"
        if self._counts.skipped:
            return "no call answered: every case is skipped"
        return (
            'the suite has no case yet: add a line such as {"id": "a", "input": "...", "expect": {...}} to its dataset'
        )

    def _metric_failures(self, name: str, metric: Metric) -> Iterator[Failure]:
        if metric.mean is None and metric.met is False and (metric.threshold or not metric.checks[0].problem):
            meant = nearest(name, (other for other, found in self._facts.metrics.items() if found.n), 0.5)
            nothing = "matches no metric" if name.endswith("*") else "got no score"
            hint = (
                f" (did you mean {meant}?)" if meant and not (self._counts.failed or self._counts.engine_errors) else ""
            )
            yield Failure(rule=name, text=f"{name} has a threshold but {nothing}{hint}", nothing_to_measure=True)
            return
        for check in metric.all_checks:
            bound = check.threshold
            what = name if bound.figure == "mean" else f"{name} {bound.figure}"
            what += f" in {bound.category}" if bound.category else ""
            if check.skipped:
                continue
            if missed := self._missed_bound(what, metric, check):
                yield Failure(rule=what, text=missed, nothing_to_measure=check.problem is not None)
            if bound.no_regression and (regression := self._regression(what, metric, check)):
                yield Failure(rule=f"{what} noRegression", text=regression, nothing_to_measure=not check.regressed)

    def _missed_bound(self, what: str, metric: Metric, check: ThresholdCheck) -> str | None:
        if check.problem or check.value is None:
            return f"{what} has a threshold, but {check.problem}"
        if not check.within_bounds:
            return self._miss(what, metric, check, check.value)
        if check.holds_with_failed_calls:
            return None
        failed = f"{count(check.failed_calls, 'call')} failed"
        if check.worst is None:
            return f"{failed}, and {what} has no worst score to count in their place ({_ALLOW_FAILED_CALLS})"
        without = f"{check.value:.3g} without them"
        missed = self._miss(what, metric, check, check.worst)
        return f"{failed}, and with them {missed}; it is {without} ({_ALLOW_FAILED_CALLS})"

    def _miss(self, what: str, metric: Metric, check: ThresholdCheck, value: float) -> str:
        bound = check.threshold
        below = bound.min is not None and value < bound.min
        limit = (bound.min if below else bound.max) or 0
        shown = _beside(value, limit)
        if not (below and bound.figure == "mean" and metric.pass_all and not metric.lower_is_better):
            return f"{what} {shown} is {'below' if below else 'above'} {limit:.15g}"
        answers = "answers" if metric.engine else "calls"
        where = f" in {bound.category}" if bound.category else ""
        verb = "pass" if metric.engine else "give an answer"
        return f"{_percent(float(shown))} of {answers}{where} {verb}, and {_percent(limit)} must ({what})"

    def _regression(self, what: str, metric: Metric, check: ThresholdCheck) -> str | None:
        other, rule = self._compared_with, f"({what} has noRegression)"
        if self._facts.baseline_unreadable:
            return f"{what} has noRegression, but the baseline can't be read"
        if metric.summary:
            return f"{what} has noRegression, but is one figure for the whole suite, which can't be tested"
        on_suite = check.threshold.category is None
        if check.too_few_pairs:
            few = "fewer than half of its cases pair"
            if on_suite:
                few = (
                    f"only {metric.paired:,} of {metric.baseline_cases or 0:,} cases pair"
                    if metric.paired
                    else "no case pairs"
                )
            return f"{what} has noRegression, but {few} with {other} (set a new one with `baseline`)"
        if not check.regressed:
            return None
        if not on_suite:
            return f"{what} is worse than {other} (noRegression)"
        if metric.change == "worse":
            return f"the answers are worse than {other}'s, by {abs(metric.delta or 0):.2g} {rule}"
        if metric.too_many_broken:
            return (
                f"{metric.broken} of {count(metric.paired, 'case')} always passed in {other} and now always fail {rule}"
            )
        failed = count(metric.failed_calls, "call")
        return f"{failed} failed, and with them the answers are worse than {other}'s {rule}; {_ALLOW_FAILED_CALLS}"

    def _gated_metrics(self, engine: str) -> list[str]:
        return [name for name, metric in self._facts.metrics.items() if metric.gated and metric.engine == engine]

    def _overall_metric(self, engine: str) -> str:
        own = (name for name, metric in self._facts.metrics.items() if metric.engine == engine)
        declared = (known.name for known in self._rules.declared.get(engine, ()) if known.name in self._facts.metrics)
        return next(declared, next(own, f"{engine}'s scores"))

    def _engine_errors(self) -> str:
        counts, first = self._counts, clip(self._facts.first_engine_error or "")
        return (
            f"{count(counts.engine_errors, 'engine error')}, {counts.judged:,} of {counts.answered:,} scored ({first})"
        )

    def _engine_failures(self) -> Iterator[Failure]:
        facts = self._facts
        for engine, said in facts.verdicts.items():
            if said["fail"] and not self._gated_metrics(engine):
                yield Failure(rule=engine, text=f"{engine} failed {count(said['fail'], 'answer')}")
            elif unexcused := facts.unexcused.get(engine):
                yield Failure(rule=engine, text=self._unexcused(engine, unexcused))
        for engine, answers in facts.unguarded.only_scored.items():
            why = f"{engine} gives only scores, and none has a threshold (set one on {self._overall_metric(engine)})"
            yield Failure(rule="unchecked", text=f"nothing checked {count(answers, 'answer')}: {why}")
        if text := self._failed_with_nothing_to_compare():
            yield Failure(rule="noRegression", text=text)
        if self._counts.engine_errors > self._rules.max_engine_errors:
            allowed = self._rules.max_engine_errors
            above = f", above maxEngineErrors {allowed}" if allowed else ""
            yield Failure(rule="maxEngineErrors", text=self._engine_errors() + above)
        if unread := facts.unread_keys:
            keys = some(f"'{key}' ({count(cases, 'case')})" for key, cases in unread.items())
            remedy = "add the check that reads it to `engines`, or list it in a check's option ignoreKeys"
            yield Failure(rule="unreadKeys", text=f"nothing checked {keys}: {remedy}")

    def _failed_with_nothing_to_compare(self) -> str | None:
        """noRegression with no min says nothing of cases that have no baseline, such as the new ones of a trial."""
        facts = self._facts
        if not (answers := facts.unguarded.without_baseline) or any(m.paired for m in facts.metrics.values()):
            return None
        failed = f"{count(answers, 'answer')} failed"
        if facts.baseline_run_id:
            return (
                f"{failed}, and {self._compared_with} has none of these cases (to allow some, give noRegression a min)"
            )
        remedy = "to accept this run as one, use `punica-evals baseline`; or give noRegression a min"
        return f"{failed}, and there is no baseline for noRegression to compare with ({remedy})"

    def _unexcused(self, engine: str, answers: int) -> str:
        overall = self._overall_metric(engine)
        remedy = f"to allow some, set a threshold on {overall}"
        if self._rules.threshold_of(overall):
            remedy = "a threshold counts a failed answer only where its score is 0 or outside the bounds"
        return f"{engine} failed {count(answers, 'answer')} that no threshold counts ({remedy})"

    def _answer_failures(self) -> Iterator[Failure]:
        counts, unguarded = self._counts, self._facts.unguarded
        if not counts.answered:
            return
        ok_rate = self._rules.threshold_of(OK_RATE)
        if not (counts.judged or self._people.decided) and (self._facts.verdicts or ok_rate is None):
            yield Failure(rule="judged", text="no answer was scored, judged or decided")
        if counts.answered_cases * 2 < counts.cases and not (ok_rate and ok_rate.min is not None):
            few = f"only {counts.answered_cases:,} of {count(counts.cases, 'case')} got any answer"
            yield Failure(rule="answers", text=f"{few} (to allow that, set a min on {OK_RATE})")
        elif unguarded.failed_calls:
            text = f"no threshold allows for {count(unguarded.failed_calls, 'failed call')} ({_ALLOW_FAILED_CALLS})"
            yield Failure(rule="failedCalls", text=text)
        if unguarded.empty:
            text = f"{count(unguarded.empty, 'answer is', 'answers are')} empty, and no check noticed"
            yield Failure(rule="empty", text=f"{text} ({_ALLOW_FAILED_CALLS})")
        if unguarded.cut_off:
            text = f"{count(unguarded.cut_off, 'answer was', 'answers were')} cut off, and no check noticed"
            yield Failure(rule="cutOff", text=f"{text} (raise maxTokens, or maxSteps)")

    def _people_failures(self) -> Iterator[Failure]:
        people, rules = self._people, self._rules
        if people.rejected > rules.max_rejected:
            above = f", above maxRejected {rules.max_rejected}" if rules.max_rejected else ""
            yield Failure(rule="maxRejected", text=f"a person rejected {count(people.rejected, 'answer')}{above}")
        if rules.max_awaiting is not None and people.awaiting > rules.max_awaiting:
            yield Failure(rule="maxAwaiting", text=f"more answers await a person than maxAwaiting {rules.max_awaiting}")
        for engine, said in self._facts.verdicts.items():
            if people.spot_checks_rejected and said["pass"] and (text := self._refuted(engine, said)):
                yield Failure(rule=f"{engine} spotChecks", text=text)

    def _refuted(self, engine: str, said: Mapping[str, int]) -> str | None:
        """Spot checks fail a suite where the share that must pass is above all that people might pass."""
        judged = said["pass"] + said["fail"]
        estimate = self._corrected.get(engine) or self._most_that_people_pass(judged)
        overall = self._overall_metric(engine)
        bounds = {name: self._rules.threshold_of(name) for name in self._gated_metrics(engine)}
        shares = {
            name: bound.min for name, bound in bounds.items() if bound and bound.min is not None and bound.min <= 1
        }
        if shares:
            name = overall if overall in shares else min(shares, key=shares.__getitem__)
            needed, claim = shares[name], f"{shares[name]:.0%} must (the min of {name})"
        else:
            needed = said["pass"] / judged
            claim = f"{engine} passes {needed:.0%} (to allow that, set a min on {overall})"
        if needed <= estimate.interval[1]:
            return None
        return f"by their spot checks, people would pass at most {estimate.interval[1]:.0%} of the answers, and {claim}"

    def _most_that_people_pass(self, judged: int) -> Corrected:
        """While too few spot checks are decided to correct an engine, those that still await count as passes."""
        rejected = self._people.spot_checks_rejected
        drawn = max(min(self._rules.spot_checks, judged), rejected)
        rulings = [0.0] * rejected + [1.0] * (drawn - rejected)
        interval = statistics.interval(rulings, unit_range=True) or (0.0, 1.0)
        return Corrected(mean=statistics.mean(rulings), interval=interval, n=drawn)

    def _limit_failures(self) -> Iterator[Failure]:
        facts, rules = self._facts, self._rules
        yield from _too_slow("maxP95LatencyMs", rules.max_p95_latency_ms, facts.latency_ms, "latency")
        first_token = facts.first_token_ms
        yield from _too_slow("maxP95FirstTokenMs", rules.max_p95_first_token_ms, first_token, "time to first token")
        if (dearest := rules.max_cost_usd) is None:
            return
        if (cost := facts.cost_of_answers) is None:
            remedy = "give its profile a `price`, or the target a `cost`"
            yield Failure(rule="maxCostUsd", text=f"maxCostUsd is set, but the target's cost is unknown ({remedy})")
        elif cost > dearest:
            reused = ", reused answers included" if facts.reused_spend.calls else ""
            text = f"the target's cost ${_beside(cost, dearest)} is above maxCostUsd {dearest:g}{reused}"
            yield Failure(rule="maxCostUsd", text=text)

    def _call_notes(self) -> Iterator[str]:
        facts, counts = self._facts, self._counts
        if counts.failed:
            yield f"{count(counts.failed, 'call')} failed ({clip(facts.first_call_error or '')})"
        for name, metric in facts.metrics.items():
            if metric.met and metric.worst is not None and metric.mean is not None:
                yield f"{name} is {metric.mean:.3g} without the failed calls, and {metric.worst:.3g} with them"
        if counts.retries:
            yield f"{count(counts.retries, 'retry was', 'retries were')} needed"
        if counts.tool_errors:
            yield f"{counts.tool_errors:,} of {count(counts.tool_calls, 'tool call')} ended in an error"
        if counts.at_max_turns:
            yield f"{count(counts.at_max_turns, 'conversation')} reached maxTurns before the simulated user was done"
        for engine, said in facts.verdicts.items():
            gated = [facts.metrics[name] for name in self._gated_metrics(engine)]
            if said["fail"] > facts.unexcused.get(engine, 0) and gated and all(m.met is not False for m in gated):
                yield self._allowed_failures(engine, said)
        if 0 < counts.engine_errors <= self._rules.max_engine_errors:
            yield self._engine_errors()

    def _allowed_failures(self, engine: str, said: Mapping[str, int]) -> str:
        name = self._overall_metric(engine)
        metric, bound = self._facts.metrics.get(name), self._rules.threshold_of(name)
        if metric and metric.pass_all and metric.mean is not None and bound and bound.min:
            shown = f"{metric.mean:.15g}" if close(metric.mean, bound.min) else _beside(metric.mean, bound.min, 1)
            return f"{_percent(float(shown))} of answers pass, and {_percent(bound.min)} must ({name})"
        return f"the thresholds allow for the {count(said['fail'], 'answer')} that {engine} failed"

    def _people_notes(self) -> Iterator[str]:
        people = self._people
        if 0 < people.rejected <= self._rules.max_rejected:
            yield f"a person rejected {count(people.rejected, 'answer')}"
        if people.awaiting:
            yield f"{count(people.awaiting, 'answer awaits', 'answers await')} a person"
        if people.after_rejection:
            yield f"{count(people.after_rejection, 'new answer')} to cases that were rejected before"
        if people.spot_checks_rejected:
            yield f"a person rejected {count(people.spot_checks_rejected, 'spot check')}"
        if people.spot_checks_awaiting:
            yield f"{count(people.spot_checks_awaiting, 'spot check awaits', 'spot checks await')} a person"

    def _baseline_notes(self) -> Iterator[str]:
        """The thresholds that were not tested, or not on every case."""
        facts = self._facts
        checks = [(metric, check) for metric in facts.metrics.values() for check in metric.all_checks]
        skipped = dict.fromkeys(check.threshold.category for _, check in checks if check.skipped)
        if left_out := [name for name in skipped if name and name not in facts.category_cases]:
            yield f"thresholds on {some(left_out)} were skipped, as this run has no such case"
        if not self._rules.guards_regression or facts.baseline_unreadable:
            return
        if not facts.baseline_run_id:
            if not facts.unguarded.without_baseline:
                yield "there was no baseline before this run, so nothing was compared"
        elif cases := max((metric.unpaired for metric, check in checks if check.threshold.no_regression), default=0):
            yield f"noRegression could not guard {count(cases, 'case')}, new or edited since {self._compared_with}"


def _too_slow(key: str, slowest: float | None, measured: Latency | None, what: str) -> Iterator[Failure]:
    if slowest is None:
        return
    if measured is None:
        yield Failure(rule=key, text=f"{key} is set, but no call's {what} is known")
    elif measured.p95 > slowest:
        yield Failure(rule=key, text=f"p95 {what} {_beside(measured.p95, slowest)} ms is above {key} {slowest:g}")
