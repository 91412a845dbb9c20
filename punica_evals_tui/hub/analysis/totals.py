"""A suite's samples, added up a case at a time. No answer is kept, and the order of the cases makes no difference."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import NamedTuple

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.jsontext import canonical
from punica_evals_tui.datatypes.results import Shortfall
from punica_evals_tui.datatypes.rules import Threshold
from punica_evals_tui.datatypes.runs import SuiteSetup
from punica_evals_tui.datatypes.samples import OK_RATE, Meter, Sample, Verdict
from punica_evals_tui.datatypes.traces import Trace
from punica_evals_tui.hub.analysis import statistics
from punica_evals_tui.hub.analysis.allowances import Allowances, Allowed

_MOST_COUNTED = 4096


class Distribution:
    """Numbers, kept as counts where few of them differ, as pass-or-fail scores do."""

    def __init__(self) -> None:
        self._counts: dict[float, int] = {}
        self._others = array("d")

    def add(self, number: float) -> None:
        if number in self._counts:
            self._counts[number] += 1
        elif len(self._counts) < _MOST_COUNTED:
            self._counts[number] = 1
        else:
            self._others.append(number)

    def __len__(self) -> int:
        return sum(self._counts.values()) + len(self._others)

    def ordered(self) -> list[float]:
        numbers = list(self._others)
        for number, times in self._counts.items():
            numbers += [number] * times
        numbers.sort()
        return numbers

    def count_within(self, threshold: Threshold) -> int:
        counted = sum(times for number, times in self._counts.items() if threshold.admits(number))
        return counted + sum(map(threshold.admits, self._others))

    @property
    def only_0_or_1(self) -> bool:
        return self._counts.keys() <= {0.0, 1.0}

    @property
    def within_0_and_1(self) -> bool:
        return all(min(part) >= 0 and max(part) <= 1 for part in (self._counts, self._others) if part)


class Gap(NamedTuple):
    """A case's failed calls, and the scores of its other samples."""

    failed_calls: int
    scores: Mapping[str, Sequence[float]]


class MetricTotals:
    """The scores of one metric over a suite, or over one of its categories."""

    def __init__(self) -> None:
        self.positions = array("q")
        self.means = array("d")
        self.variances = array("d")
        self.scores = Distribution()
        # Cases by their number of scored samples, and of those that scored 1.
        self.tallies: Counter[tuple[int, int]] = Counter()

    def add_case(self, position: int, scores: list[float]) -> float:
        """Gives the case's mean."""
        self.positions.append(position)
        self.means.append(mean := statistics.mean(scores))
        if len(scores) > 1:
            self.variances.append(0.0 if min(scores) == max(scores) else statistics.variance(scores))
        for score in scores:
            self.scores.add(score)
        self.tallies[len(scores), scores.count(1.0)] += 1
        return mean

    def case_means(self) -> Iterator[tuple[int, float]]:
        return zip(self.positions, self.means, strict=True)

    def cases_with_fewer_than(self, samples: int) -> int:
        return sum(cases for (scored, _), cases in self.tallies.items() if scored < samples)

    def filled(self, metric: str, gaps: Mapping[int, Gap], score: float) -> "MetricTotals":
        """A copy with that score in the place of each failed call."""
        filled, means = deepcopy(self), dict(self.case_means())
        for position, gap in gaps.items():
            before = list(gap.scores.get(metric, ()))
            after = before + [score] * gap.failed_calls
            means[position] = statistics.mean(after)
            if before:
                filled.tallies[len(before), before.count(1.0)] -= 1
            filled.tallies[len(after), after.count(1.0)] += 1
            for _ in range(gap.failed_calls):
                filled.scores.add(score)
        filled.positions, filled.means = array("q", means), array("d", means.values())
        return filled


class Times:
    """How long the calls took that answered, and those that failed."""

    def __init__(self) -> None:
        self._answered, self._failed = Distribution(), Distribution()

    def add(self, milliseconds: float | None, *, failed: bool) -> None:
        if milliseconds is not None:
            (self._failed if failed else self._answered).add(milliseconds)

    def ordered(self) -> list[float]:
        """Of the failed calls only the slow ones count: a time-out is a long wait, but a refusal is no quick answer."""
        if not (answered := self._answered.ordered()):
            return []
        slow = statistics.percentile(answered, 0.95)
        answered += [time for time in self._failed.ordered() if time > slow]
        answered.sort()
        return answered


class RunningTotals:
    """All that the figures of one variant need. Cases are named by their position in the run."""

    def __init__(self, setup: SuiteSetup) -> None:
        self.setup = setup
        self.allowances = Allowances(setup.rules)
        # By the names of the fields of Counts, and of Unguarded.
        self.counts: Counter[str] = Counter()
        self.unguarded: Counter[str] = Counter()
        # By engine.
        self.verdicts = {engine: {"pass": 0, "fail": 0, "declined": 0} for engine in setup.engines}
        self.unexcused: Counter[str] = Counter()
        self.only_scored: Counter[str] = Counter()
        # By engine, the samples under each of its keys, for its summary.
        self.keys: dict[str, Counter[str]] = defaultdict(Counter)
        self.metrics: dict[str, MetricTotals] = defaultdict(MetricTotals)
        # By metric and category, for the categories that have thresholds of their own.
        self.in_category: dict[tuple[str, str], MetricTotals] = defaultdict(MetricTotals)
        # By metric, the engine that reports it.
        self.owners: dict[str, str] = {}
        self.target_meter, self.reused_meter, self.engine_meter, self.user_meter = Meter(), Meter(), Meter(), Meter()
        self.latencies, self.first_tokens = Times(), Times()
        self.models: set[str] = set()
        self.flaky: set[int] = set()
        self.shortfalls: dict[int, Shortfall] = {}
        self.answered: set[int] = set()
        self.with_failed_calls: set[int] = set()
        self.with_engine_errors: set[int] = set()
        # The cases with failed calls that no threshold on target.okRate allows for.
        self.gaps: dict[int, Gap] = {}
        # The earliest of each kind in the dataset's order, with its position.
        self._first_errors: dict[str, tuple[int, str]] = {}
        self._first_seen: dict[str, tuple[int, int]] = {}
        self._gated_categories = {bound.category for bounds in setup.rules.further.values() for bound in bounds}

    def add_case(self, position: int, case: Case, samples: Iterable[Sample]) -> dict[str, float]:
        """Once for each case, with its samples in order. Gives the case's means."""
        scores: dict[str, list[float]] = defaultdict(list)
        failed_before = self.counts["failed"]
        marks = {self._add_sample(position, case, sample, scores) for sample in samples}
        if "pass" in marks and "fail" in marks:
            self.flaky.add(position)
        failed_calls = self.counts["failed"] - failed_before
        if failed_calls and not self.allowances.ok_rate_covers(case.category):
            self.gaps[position] = Gap(failed_calls, {name: scores[name] for name in scores if name != OK_RATE})
        means = {}
        for order, (name, of_case) in enumerate(scores.items()):
            means[name] = self.metrics[name].add_case(position, of_case)
            self._first_seen[name] = min(self._first_seen.get(name, (position, order)), (position, order))
            if case.category in self._gated_categories:
                self.in_category[name, case.category].add_case(position, of_case)
        return means

    def _add_sample(self, position: int, case: Case, sample: Sample, scores: dict[str, list[float]]) -> str:
        """Gives the sample's mark."""
        trace, counts = sample.trace, self.counts
        self._add_calls(trace)
        if trace.user_error is not None:
            self._add_engine_error(position, f"the simulated user: {trace.user_error}")
            return "error"
        has_answer = sample.answers(case)
        scores[OK_RATE].append(float(has_answer))
        if trace.error is not None:
            counts["failed"] += 1
            self.with_failed_calls.add(position)
            self._note_error("call", position, trace.error)
            return "error"
        counts["answered"] += 1
        counts["empty"] += not has_answer
        self.answered.add(position)
        if trace.model is not None:
            self.models.add(trace.model)
        if why := trace.cut_short:
            counts["truncated"] += 1
            self._note_shortfall(position, sample, why)
        judging = {}
        for engine, verdict in sample.verdicts.items():
            if engine in self.verdicts and self._add_verdict(position, sample, engine, verdict):
                judging[engine] = verdict
                for name, score in verdict.scores.items():
                    scores[name].append(score)
                    self.owners[name] = engine
        counts["judged"] += bool(judging)
        is_whole = has_answer and not trace.cut_short
        if not is_whole and self._goes_unnoticed(case, judging):
            if trace.cut_short:
                self.unguarded["cut_off"] += 1
            elif not self.allowances.ok_rate_covers(case.category):
                self.unguarded["empty"] += 1
        self._account_for(case.category, judging, is_whole=is_whole)
        return sample.mark(self.setup)

    def _add_calls(self, trace: Trace) -> None:
        counts, failed = self.counts, trace.error is not None
        counts["calls"] += 1
        counts["reused"] += trace.reused
        counts["retries"] += trace.retries
        counts["at_max_turns"] += trace.reached_max_turns
        if trace.tool_calls:
            counts["tool_calls"] += len(trace.tool_calls)
            counts["tool_errors"] += sum(call.error is not None for call in trace.tool_calls)
        if trace.reused:
            self.reused_meter.add(trace.spent)
        else:
            self.target_meter.add(trace.spent)
            self.user_meter.add(trace.user_calls)
        self.latencies.add(trace.latency_ms, failed=failed)
        never_began = failed and trace.first_token_ms is None
        self.first_tokens.add(trace.latency_ms if never_began else trace.first_token_ms, failed=failed)

    def _add_verdict(self, position: int, sample: Sample, engine: str, verdict: Verdict) -> bool:
        """Whether the engine judged or scored the answer."""
        self.engine_meter.add(verdict.model_calls)
        if verdict.error is not None:
            self._add_engine_error(position, f"{engine}: {verdict.error}")
            return False
        if verdict.key is not None:
            self.keys[engine][canonical(verdict.key)] += 1
        if verdict.passed is not None:
            self.verdicts[engine]["pass" if verdict.passed else "fail"] += 1
        elif not verdict.scores:
            self.verdicts[engine]["declined"] += 1
            return False
        if isinstance(verdict.detail, dict) and (why := verdict.detail.get("underAllocated")):
            self._note_shortfall(position, sample, str(why))
        return True

    def _goes_unnoticed(self, case: Case, judging: Mapping[str, Verdict]) -> bool:
        """For an empty or cut-off answer. A check for all cases, such as one for rudeness, may well pass it."""
        if case.expect:
            return not judging
        return not any(
            verdict.passed is False
            or any(self.allowances.low_score(name, score, case.category) for name, score in verdict.scores.items())
            for verdict in judging.values()
        )

    def _account_for(self, category: str, judging: Mapping[str, Verdict], *, is_whole: bool) -> None:
        """Counts the answer where it failed, or was only scored, and no threshold allows for that."""
        if judging and all(verdict.passed is None for verdict in judging.values()):
            self._account_for_scores(category, judging)
        allowed = []
        for engine, verdict in judging.items():
            if verdict.passed is False:
                allowed.append(self.allowances.failed_answer(engine, verdict.scores, category, is_whole=is_whole))
                if allowed[-1] is Allowed.NO:
                    self.unexcused[engine] += 1
            elif verdict.passed is None:
                allowed.append(self.allowances.zero_scores(verdict.scores, category))
        self.unguarded["without_baseline"] += Allowed.WITH_BASELINE in allowed

    def _account_for_scores(self, category: str, judging: Mapping[str, Verdict]) -> None:
        """An answer with scores and no verdict is checked only by a threshold."""
        scores = [name for verdict in judging.values() for name in verdict.scores]
        declared = self.setup.rules.declared
        summaries = [known.name for engine in judging for known in declared.get(engine, ()) if known.summary]
        if self.allowances.by_any_threshold([*scores, *summaries], category) is Allowed.NO:
            self.only_scored.update(judging.keys())

    def _add_engine_error(self, position: int, error: str) -> None:
        self.counts["engine_errors"] += 1
        self.with_engine_errors.add(position)
        self._note_error("engine", position, error)

    def _note_error(self, kind: str, position: int, error: str) -> None:
        if kind not in self._first_errors or position < self._first_errors[kind][0]:
            self._first_errors[kind] = position, error

    def first_error(self, kind: str) -> str | None:
        return self._first_errors[kind][1] if kind in self._first_errors else None

    def _note_shortfall(self, position: int, sample: Sample, why: str) -> None:
        if position not in self.shortfalls:
            # The allowance is for one call, and in a conversation it is the last that fell short.
            calls, allowed = sample.trace.spent, sample.trace.max_tokens
            usage = calls[-1].usage if calls else sample.trace.usage
            used = usage.output_tokens if usage else None
            self.shortfalls[position] = Shortfall(
                case_id=sample.case_id, why=why, tokens_used=used, tokens_allowed=allowed
            )

    @property
    def reported(self) -> list[str]:
        """The engines' metrics, in the order that the dataset first shows them."""
        return sorted((name for name in self._first_seen if name != OK_RATE), key=self._first_seen.__getitem__)

    def case_means(self, metric: str) -> Iterator[tuple[int, float]]:
        return self.metrics[metric].case_means() if metric in self.metrics else iter(())
