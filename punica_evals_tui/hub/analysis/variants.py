"""Variants against the reference, and which of them to pick."""

from collections.abc import Mapping, Sequence

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import some
from punica_evals_tui.datatypes.results import Metric, SuiteResult
from punica_evals_tui.datatypes.runs import SuiteSetup
from punica_evals_tui.hub.analysis import statistics
from punica_evals_tui.hub.analysis.aggregate import with_met
from punica_evals_tui.hub.analysis.compare import CaseMeans, Comparison
from punica_evals_tui.store.baseline import Baseline

_REFERENCE = "the reference"


def against_reference(
    variants: Sequence[SuiteResult],
    means: Mapping[str, CaseMeans],
    setup: SuiteSetup,
    cases: Sequence[Case],
    reference: Baseline,
) -> list[SuiteResult]:
    comparisons = [Comparison(setup, cases, means[variant.id], reference) for variant in variants]
    tested = [comparison.tested(variant) for comparison, variant in zip(comparisons, variants, strict=True)]
    for name in dict.fromkeys(name for variant in tested for name in variant.metrics):
        having = [variant.metrics for variant in tested if name in variant.metrics]
        for metrics, corrected in zip(having, holm([metrics[name] for metrics in having]), strict=True):
            metrics[name] = corrected
    return [comparison.with_moved_cases(variant) for comparison, variant in zip(comparisons, tested, strict=True)]


def holm(tests: Sequence[Metric]) -> list[Metric]:
    """One metric's tests, one for each variant. The chance of any false `worse`, or `better`, stays at 5%."""
    corrected = list(tests)
    for direction in ("worse", "better"):
        claims = sorted((test.p_value or 0, index) for index, test in enumerate(tests) if test.change == direction)
        holding = True
        for rank, (p_value, index) in enumerate(claims):
            holding = holding and p_value <= statistics.ALPHA / (len(tests) - rank)
            if not holding:
                corrected[index] = with_met(tests[index].model_copy(update={"change": "unclear"}))
    return corrected


def recommend(reference: SuiteResult, variants: Sequence[SuiteResult]) -> str:
    """One sentence, going by the suite's lead metric. Each result must have its verdict."""
    lead = next((name for name, metric in reference.metrics.items() if metric.engine and not metric.summary), None)
    if lead is None or reference.status != "completed":
        return "Nothing can be picked: " + ("the run did not finish." if lead else "no engine scored the answers.")
    sign = -1 if reference.metrics[lead].lower_is_better else 1
    scored = [variant for variant in variants if lead in variant.metrics and variant.metrics[lead].paired]
    scored.sort(key=lambda variant: -sign * (variant.metrics[lead].mean or 0))
    better = [variant for variant in scored if variant.metrics[lead].change == "better"]
    level = [variant for variant in scored if variant.metrics[lead].change != "worse"]

    if best := next((variant for variant in better if variant.passed), None):
        figures = f"{best.metrics[lead].mean:.2f} against {reference.metrics[lead].mean:.2f}"
        return f"Pick {best.id}: its {lead} is better than the reference's ({figures})."
    if better:
        start = "Keep the reference" if reference.passed else "None passes yet"
        return f"{start}: {better[0].id} has a better {lead}, but fails the gate."
    if not level:
        others = "every variant is worse" if len(scored) == len(variants) else "no variant with answers is as good"
        return f"Keep the reference: {others} on {lead}."
    names = some([variant.id for variant in level], 3)
    return f"This suite can't tell {names} from the reference on {lead}{_cheapest(reference, level)}."


def _cheapest(reference: SuiteResult, level: Sequence[SuiteResult]) -> str:
    costs = {_REFERENCE: reference.target_spend.cost_usd} | {v.id: v.target_spend.cost_usd for v in level if v.passed}
    known = {name: cost for name, cost in costs.items() if cost is not None}
    if len(known) < len(costs) or len(set(known.values())) < 2 or reference.counts.reused:
        return ""
    return f"; {min(known, key=known.__getitem__)} costs the least"
