"""A suite's samples, added up a case at a time. No answer is kept, and the order of the cases makes no difference."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.jsontext import canonical
from punica_evals_tui.datatypes.results import Shortfall
from punica_evals_tui.datatypes.runs import SuiteSetup
from punica_evals_tui.datatypes.samples import OK_RATE, Meter, Sample, Verdict
from punica_evals_tui.hub.analysis.excuses import Excuses
from punica_evals_tui.hub.analysis.metric_totals import Distribution, MetricTotals


class RunningTotals:
    """All that the figures of one variant need. Cases are named by their position in the run."""

    def __init__(self, setup: SuiteSetup) -> None:
        self.setup = setup
        self.counts: Counter[str] = Counter()
        self.verdicts = {engine: {"pass": 0, "fail": 0, "declined": 0} for engine in setup.engines}
        self.unexcused: Counter[str] = Counter()
        # By engine, the samples under each of its keys, for its summary.
        self.keys: dict[str, Counter[str]] = defaultdict(Counter)
        self.metrics: dict[str, MetricTotals] = defaultdict(MetricTotals)
        # By metric and category, for the categories that have thresholds of their own.
        self.in_category: dict[tuple[str, str], MetricTotals] = defaultdict(MetricTotals)
        self.owners: dict[str, str] = {}
        self.target_meter, self.engine_meter = Meter(), Meter()
        self.latencies = Distribution()
        self.models: set[str] = set()
        self.flaky: set[int] = set()
        self.shortfalls: dict[int, Shortfall] = {}
        self.answered: set[int] = set()
        self.with_failed_calls: set[int] = set()
        self.with_engine_errors: set[int] = set()
        # The earliest of each kind in the dataset's order, with its position.
        self._first_errors: dict[str, tuple[int, str]] = {}
        self._first_seen: dict[str, tuple[int, int]] = {}
        self._excuses = Excuses(setup.rules)
        self._gated_categories = {bound.category for bounds in setup.rules.further.values() for bound in bounds}

    def add_case(self, position: int, case: Case, samples: Iterable[Sample]) -> dict[str, float]:
        """Once for each case, with its samples in order. Gives the case's means."""
        scores: dict[str, list[float]] = defaultdict(list)
        marks = {self._add_sample(position, case, sample, scores) for sample in samples}
        if "pass" in marks and "fail" in marks:
            self.flaky.add(position)
        means = {}
        for order, (name, of_case) in enumerate(scores.items()):
            means[name] = self.metrics[name].add_case(position, of_case)
            self._first_seen[name] = min(self._first_seen.get(name, (position, order)), (position, order))
            if case.category in self._gated_categories:
                self.in_category[name, case.category].add_case(position, of_case)
        return means

    def _add_sample(self, position: int, case: Case, sample: Sample, scores: dict[str, list[float]]) -> str:
        trace, counts, has_output = sample.trace, self.counts, sample.has_output
        counts["calls"] += 1
        scores[OK_RATE].append(1.0 if has_output else 0.0)
        if trace.reused:
            counts["reused"] += 1
        else:
            self.target_meter.add(trace.spent)
        if trace.tool_calls:
            counts["tool_calls"] += len(trace.tool_calls)
            counts["tool_errors"] += sum(call.error is not None for call in trace.tool_calls)
        if trace.error is not None:
            counts["failed"] += 1
            self.with_failed_calls.add(position)
            self._note_error("call", position, trace.error)
            return "error"
        counts["answered"] += 1
        counts["empty"] += not has_output
        self.answered.add(position)
        if trace.latency_ms is not None:
            self.latencies.add(trace.latency_ms)
        if trace.model is not None:
            self.models.add(trace.model)
        if why := trace.cut_short:
            counts["truncated"] += 1
            self._note_shortfall(position, sample, why)
        judged = False
        for engine, verdict in sample.verdicts.items():
            if engine in self.verdicts and self._add_verdict(position, case, sample, engine, verdict):
                judged = True
                for name, score in verdict.scores.items():
                    scores[name].append(score)
                    self.owners[name] = engine
        counts["judged"] += judged
        return sample.mark(self.setup)

    def _add_verdict(self, position: int, case: Case, sample: Sample, engine: str, verdict: Verdict) -> bool:
        """Whether the engine judged or scored the answer."""
        self.engine_meter.add(verdict.model_calls)
        if verdict.error is not None:
            self.counts["engine_errors"] += 1
            self.with_engine_errors.add(position)
            self._note_error("engine", position, f"{engine}: {verdict.error}")
            return False
        if verdict.key is not None:
            self.keys[engine][canonical(verdict.key)] += 1
        if verdict.passed:
            self.verdicts[engine]["pass"] += 1
        elif verdict.passed is False:
            self.verdicts[engine]["fail"] += 1
            self.unexcused[engine] += not self._excuses.allow(engine, verdict, case.category)
        elif not verdict.scores:
            self.verdicts[engine]["declined"] += 1
            return False
        if isinstance(verdict.detail, dict) and (why := verdict.detail.get("underAllocated")):
            self._note_shortfall(position, sample, str(why))
        return True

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
