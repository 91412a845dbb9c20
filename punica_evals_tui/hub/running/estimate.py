"""What the next run will cost, going by the last."""

from typing import NamedTuple

from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.datatypes.json_values import JsonObject
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.datatypes.traces import Usage
from punica_evals_tui.hub.running.plan import Plan
from punica_evals_tui.llm.providers.base import ModelEndpoint
from punica_evals_tui.store.run_store import RunStore


class Estimate(NamedTuple):
    """The size of one suite in a run that has not started."""

    id: str
    cases: int
    skipped: int
    samples: int
    # The settings of each target, and the fewest calls to it. None is the reference.
    targets: dict[str | None, JsonObject]
    calls_by_variant: dict[str | None, int]
    reused: int
    engine_model_calls: int
    # None where it is unknown.
    cost_usd: float | None
    warnings: list[str]
    # The fewest calls to a model, by the targets and the engines, and whether every such model is on this machine.
    model_calls: int
    local: bool

    @property
    def calls(self) -> int:
        return sum(self.calls_by_variant.values())


def estimate(plan: Plan, store: RunStore) -> Estimate:
    setup, earlier = plan.setup, plan.earlier
    reused = {v: sum(len(earlier.of(case, v)) for case in plan.cases) if earlier else 0 for v in plan.variants}
    per_variant = plan.samples // len(plan.variants)
    calls = {variant: plan.calls_to(variant) for variant in plan.variants}
    engine_calls = round(plan.engine_model_calls * plan.samples / max(len(plan.cases), 1))
    to_models = (
        number for variant, number in calls.items() if isinstance(plan.targets[variant].endpoint, ModelEndpoint)
    )
    return Estimate(
        id=setup.id,
        cases=len(plan.cases),
        skipped=setup.skipped,
        samples=setup.samples,
        targets={variant: setup.target_of(variant) for variant in plan.variants},
        calls_by_variant=calls,
        reused=sum(reused.values()),
        engine_model_calls=engine_calls,
        cost_usd=_cost(plan, store, {variant: per_variant - reused[variant] for variant in plan.variants}),
        warnings=setup.warnings,
        model_calls=sum(to_models) + engine_calls,
        local=plan.is_local,
    )


def _cost(plan: Plan, store: RunStore, asked: dict[str | None, int]) -> float | None:
    """`asked` has the number of samples that each variant's target will make."""
    try:
        results = (record.result() for record in store.of_suite(plan.suite.id))
        last = next((result for result in results if result and result.counts.answered > result.counts.reused), None)
    except BadInput:
        return None
    if last is None:
        return None
    engines = last.engine_spend.cost_usd if last.engine_spend.calls or plan.engine_model_calls else 0.0
    total = None if engines is None else engines / last.counts.answered * plan.samples
    for variant, samples in asked.items():
        cost = _target_cost(plan, variant, last) if samples else 0.0
        if total is None or cost is None:
            return None
        total += cost / (last.counts.answered - last.counts.reused) * samples
    return total


def _target_cost(plan: Plan, variant: str | None, last: SuiteResult) -> float | None:
    spend, endpoint = last.target_spend, plan.targets[variant].endpoint
    if endpoint is None:
        return 0.0
    if isinstance(endpoint, ModelEndpoint) and endpoint.has_price and spend.input_tokens and spend.output_tokens:
        # At today's price, which also serves for a change of model. A price may rise with the size of one call.
        one_call = Usage(round(spend.input_tokens / spend.calls), round(spend.output_tokens / spend.calls))
        return (endpoint.cost_of(one_call).cost_usd or 0.0) * spend.calls
    same = all(last.target.get(name) == plan.setup.target_of(variant).get(name) for name in ("id", "model"))
    return spend.cost_usd if same else None
