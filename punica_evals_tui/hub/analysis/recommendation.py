"""Which variant to pick, in words that a person could sign."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from punica_evals_tui.datatypes.errors import count, some
from punica_evals_tui.datatypes.metrics import Metric
from punica_evals_tui.datatypes.results import SuiteFacts, SuiteResult

_FRACTIONS = ["half", "a third", "a quarter", "a fifth", "a sixth", "a seventh", "an eighth", "a ninth", "a tenth"]


class Recommendation(NamedTuple):
    """The advice, and the variant that it picks, if it picks one."""

    text: str
    variant: str | None = None


def recommend(own: SuiteFacts, variants: Sequence[SuiteResult], *, own_passed: bool) -> Recommendation | None:
    """Goes by the suite's lead metric. A variant that harms a category is never named, however good its mean."""
    comparable = [variant for variant in variants if not variant.same_request]
    if not comparable:
        return None
    if own.status != "completed":
        return Recommendation("Nothing can be picked: the run did not finish.")
    lead = next((name for name, metric in own.metrics.items() if metric.engine and not metric.summary), None)
    if lead is None:
        return Recommendation("Nothing can be picked: no check scored the answers.")
    scored = [variant for variant in comparable if lead in variant.metrics and variant.metrics[lead].paired]
    scored.sort(key=lambda variant: _gain(variant.metrics[lead]), reverse=True)
    not_worse = [variant for variant in scored if variant.metrics[lead].change != "worse"]
    sound = [variant for variant in not_worse if not _harmed_categories(variant)]
    harmed = _about_harm([variant for variant in not_worse if _harmed_categories(variant)])
    keep = f"Keep {_name(own)}" if own_passed else "Nothing can be picked yet"

    better = [variant for variant in sound if variant.metrics[lead].change == "better"]
    if best := next((variant for variant in better if variant.passed), None):
        figures = f"{best.metrics[lead].mean:.2f} against {own.metrics[lead].mean:.2f}"
        return Recommendation(f"Pick {best.id}: it is better than {_name(own)} ({lead} {figures}).{harmed}", best.id)
    if level := [variant for variant in sound if variant.passed]:
        return Recommendation(_cannot_tell(own, level, lead, some_fail=len(level) < len(variants)) + harmed)
    if better:
        return Recommendation(f"{keep}: {better[0].id} has a better {lead}, but fails the gate.{harmed}")
    if not_worse:
        why = (
            "no variant both passes the gate and is as good in every category"
            if harmed
            else "no variant passes the gate"
        )
        return Recommendation(f"{keep}: {why}.{harmed}")
    others = "every variant is worse" if len(scored) == len(variants) else "no variant with answers is as good"
    return Recommendation(f"{keep}: {others} on {lead}.")


def _name(own: SuiteFacts) -> str:
    return f"the suite's own target ({own.target.get('model') or own.target.get('id') or own.id})"


def _gain(metric: Metric) -> float:
    delta = metric.delta or 0
    return -delta if metric.lower_is_better else delta


def _harmed_categories(variant: SuiteResult) -> list[str]:
    """Those in which it is worse, or in which most cases broke, though they be too few for the test."""
    return [
        category
        for category, by_metric in variant.category_changes.items()
        if any(found.change == "worse" or found.broken * 2 > found.paired for found in by_metric.values())
    ]


def _about_harm(variants: Sequence[SuiteResult]) -> str:
    if not variants:
        return ""
    categories = dict.fromkeys(category for variant in variants for category in _harmed_categories(variant))
    return f" {count(len(variants), 'variant is', 'variants are')} ruled out, for doing worse in {some(categories, 3)}."


def _cannot_tell(own: SuiteFacts, level: Sequence[SuiteResult], lead: str, *, some_fail: bool) -> str:
    start = f"This suite can't tell {some([variant.id for variant in level], 3)} from {_name(own)} on {lead}"
    own_cost = _cost(own)
    costs = {variant.id: cost for variant in level if (cost := _cost(variant)) is not None}
    cheaper = [variant for variant in level if own_cost and costs.get(variant.id, math.inf) < own_cost]
    if not (own_cost and cheaper):
        return f"{start}: {level[0].id} is {_at_most_poorer(level[0].metrics[lead])}."
    cheapest = min(cheaper, key=lambda variant: costs[variant.id])
    among = "Of those that pass, " if some_fail else ""
    price = _share_of_price(costs[cheapest.id] / own_cost)
    return f"{start}. {among}{cheapest.id} costs {price}, and is {_at_most_poorer(cheapest.metrics[lead])}."


def _cost(facts: SuiteFacts) -> float | None:
    """Of one answer, so that failed calls don't make a target look cheap."""
    cost, answers = facts.cost_of_answers, facts.counts.answered
    return cost / answers if cost is not None and answers else None


def _share_of_price(share: float) -> str:
    if not share:
        return "nothing"
    if share > 0.55:
        return f"{max(1 - share, 0.01):.0%} less"
    times = round(1 / share)
    if times - 2 >= len(_FRACTIONS):
        return f"1/{times:,} as much"
    return _FRACTIONS[times - 2] if math.isclose(share * times, 1, rel_tol=0.1) else f"{1 - share:.0%} less"


def _at_most_poorer(metric: Metric) -> str:
    """By the 95% interval of the difference, rounded away from 0."""
    if metric.delta_interval is None:
        return "too little measured to say how much poorer it may be"
    low, high = metric.delta_interval
    loss = math.ceil(round(100 * (high if metric.lower_is_better else -low), 9)) / 100
    word = "higher" if metric.lower_is_better else "lower"
    return f"at most {loss:.2f} {word}" if loss > 0 else f"no {word}"
