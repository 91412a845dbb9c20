"""Whether a threshold allows for an answer that an engine failed. One that none allows for fails the gate."""

from punica_evals_tui.datatypes.rules import Rules
from punica_evals_tui.datatypes.samples import Verdict


def must_score_below_1(rules: Rules, engine: str) -> bool:
    """Where not, any threshold on the engine stands for its verdicts."""
    declared = rules.declared.get(engine, ())
    return bool(declared) and not all(metric.covers_verdicts for metric in declared)


class Excuses:
    """A threshold allows for a failed answer only if that answer counts against it."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._strict = {engine for engine in rules.declared if must_score_below_1(rules, engine)}
        self._covered = {
            engine
            for engine, metrics in rules.declared.items()
            if any(metric.covers_verdicts and rules.threshold_of(metric.name) for metric in metrics)
        }

    def allow(self, engine: str, verdict: Verdict, category: str) -> bool:
        rules, strict = self._rules, engine in self._strict
        return engine in self._covered or any(
            bound.category in (None, category)
            for name, score in verdict.scores.items()
            if not strict or (score < 1 and not rules.lower_is_better(name))
            for bound in rules.thresholds_of(name)
        )
