"""The thresholds of a plan that `--stop-early` can watch."""

from functools import partial

from punica_evals_tui.datatypes.samples import OK_RATE
from punica_evals_tui.hub.analysis.compare import paired_means
from punica_evals_tui.hub.running.early_stop import Guard
from punica_evals_tui.hub.running.plan import Plan


def guards_of(plan: Plan) -> list[Guard]:
    """Those on the mean of a metric whose scores are declared to be from 0 to 1. Warns where there is none."""
    rules = plan.setup.rules
    declared = [known.name for metrics in rules.declared.values() for known in metrics]
    named = [name for name in dict.fromkeys([*rules.names, *declared, OK_RATE]) if not name.endswith("*")]
    guards = [
        Guard(
            name,
            bound,
            rules.lower_is_better(name),
            partial(_baseline_mean, plan, name) if plan.baseline else None,
            None if bound.category is None else partial(_is_in, plan, bound.category),
        )
        for name in named
        if name == OK_RATE or ((known := rules.declaration(name)) and known.unit and not known.summary)
        for bound in rules.thresholds_of(name)
        if bound.figure == "mean"
    ]
    if not any(guard.rules for guard in guards):
        plan.warn("--stop-early has nothing to watch: it needs a threshold on the mean of scores from 0 to 1")
    return guards


def _baseline_mean(plan: Plan, metric: str, position: int) -> float | None:
    means = paired_means(plan.baseline, plan.cases[position]) if plan.baseline else None
    return means.get(metric) if means else None


def _is_in(plan: Plan, category: str, position: int) -> bool:
    return plan.cases[position].category == category
