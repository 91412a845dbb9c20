"""Which failed answers and failed calls a suite's thresholds allow for. One that none allows for fails the gate."""

from collections.abc import Collection, Iterable, Mapping
from enum import IntEnum

from punica_evals_tui.datatypes.rules import Rules, Threshold
from punica_evals_tui.datatypes.samples import OK_RATE


class Allowed(IntEnum):
    """From the strictest up, so that `min` means "each of them" and `max` "any of them"."""

    NO = 0
    # Only a noRegression with no bound counts it, which says nothing until there is a baseline.
    WITH_BASELINE = 1
    YES = 2


def _allowed_by(bounds: Iterable[Threshold]) -> Allowed:
    return max((Allowed.YES if bound.bounded else Allowed.WITH_BASELINE for bound in bounds), default=Allowed.NO)


class Allowances:
    """A threshold allows for a failed answer only where that answer counts against it.

    So `assert.contains: 0.9` allows for a few answers that lack a word, and for none that is too long.
    """

    def __init__(self, rules: Rules) -> None:
        self._rules = rules

    def ok_rate_covers(self, category: str) -> bool:
        """Whether a `min` on target.okRate says how many of that category's calls may fail."""
        return any(bound.min is not None for bound in self._bounds(OK_RATE, category))

    def by_any_threshold(self, metrics: Iterable[str], category: str) -> Allowed:
        return _allowed_by(bound for metric in metrics for bound in self._bounds(metric, category))

    def failed_answer(self, engine: str, scores: Mapping[str, float], category: str, *, is_whole: bool) -> Allowed:
        """An answer that is not whole, being empty or cut off, has failed more than the checks that it missed."""
        by_metric = {name: self.low_score(name, score, category) for name, score in scores.items()}
        declared = self._rules.declared.get(engine)
        if not declared or declared[0].name not in scores:
            # Its overall metric isn't known, so any of its scores may stand for the verdict.
            return max([*by_metric.values(), self._covering_verdicts(engine, category)])
        overall = declared[0].name
        for_all = max(by_metric[overall], self._covering_verdicts(engine, category))
        if for_all is Allowed.YES or not is_whole:
            return for_all
        failed_checks = [
            name for name, score in scores.items() if name != overall and self._is_failed_check(name, score, category)
        ]
        return max(for_all, min((by_metric[name] for name in failed_checks), default=Allowed.NO))

    def failed_call(self, engine: str, metrics: Collection[str], category: str) -> Allowed:
        """It may have failed any of the engine's checks, so it needs a threshold on the overall metric."""
        declared = self._rules.declared.get(engine)
        for_verdicts = self._covering_verdicts(engine, category)
        if not declared or declared[0].name not in metrics:
            return max(self.by_any_threshold(metrics, category), for_verdicts)
        overall = declared[0]
        if overall.unit and not overall.lower_is_better:
            return max(self.low_score(overall.name, 0, category), for_verdicts)
        return max(self.by_any_threshold([overall.name], category), for_verdicts)

    def zero_scores(self, scores: Mapping[str, float], category: str) -> Allowed:
        """Where an engine gives no verdict, a score of 0 stands for a failed answer."""
        zeros = (name for name, score in scores.items() if score == 0)
        return max((self.low_score(name, 0, category) for name in zeros), default=Allowed.NO)

    def low_score(self, metric: str, score: float, category: str) -> Allowed:
        """By the thresholds that this score counts against: it is 0, or outside their bounds."""
        known = self._rules.declaration(metric)
        if known and known.lower_is_better:
            return Allowed.NO  # such as the number of tool calls, which says nothing of right and wrong

        def counts_against(bound: Threshold) -> bool:
            if not bound.bounded:
                return score < 1
            return not bound.admits(score) or (score == 0 and not bound.lower_is_better)

        return _allowed_by(filter(counts_against, self._bounds(metric, category)))

    def _is_failed_check(self, metric: str, score: float, category: str) -> bool:
        known = self._rules.declaration(metric)
        if known and known.unit and not known.lower_is_better and score == 0:
            return True
        return self.low_score(metric, score, category) is not Allowed.NO

    def _covering_verdicts(self, engine: str, category: str) -> Allowed:
        covering = [known.name for known in self._rules.declared.get(engine, ()) if known.covers_verdicts]
        return self.by_any_threshold(covering, category)

    def _bounds(self, metric: str, category: str) -> list[Threshold]:
        return [bound for bound in self._rules.thresholds_of(metric) if bound.covers(category)]
