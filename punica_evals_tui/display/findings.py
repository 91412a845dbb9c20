"""What a result says, as plain sentences. The terminal, the panel and the reports all use these."""

from punica_evals_tui.contracts.errors import clip, count, some
from punica_evals_tui.contracts.jsontext import Json, as_text
from punica_evals_tui.contracts.results import Change, Drop, Metric, Shortfall, SuiteResult
from punica_evals_tui.contracts.samples import Spend
from punica_evals_tui.display import figures
from punica_evals_tui.display.diffs import changed_lines

# A suite that can't see a drop of ten points is too small to guard against most regressions.
_USEFUL_DROP = 0.1


def target_line(result: SuiteResult) -> str:
    asked = result.target.get("model")
    served = [model for model in result.models_seen if model != asked]
    model = f" on {asked}" + (f" (answered by {some(served, 3)})" if served else "") if asked else ""
    name = result.target.get("id", "")
    return (f"{name}{model}" if name != result.id else model.removeprefix(" on ") or name).strip()


def _tokens(spend: Spend) -> str:
    if spend.input_tokens is None:
        return "tokens unknown"
    return f"{spend.input_tokens:,} tokens in, {spend.output_tokens:,} out"


def _cost(spend: Spend) -> str:
    if spend.cost_usd is None and spend.known_cost_usd:
        return f"cost at least {figures.money(spend.known_cost_usd)}"
    return f"cost {figures.money(spend.cost_usd)}"


def usage_parts(result: SuiteResult) -> list[str]:
    parts = []
    if latency := result.latency_ms:
        parts.append(f"latency p50 {figures.duration(latency.p50 / 1000)}, p95 {figures.duration(latency.p95 / 1000)}")
    if result.target_spend.calls:
        parts += [_tokens(result.target_spend), _cost(result.target_spend)]
    if (engines := result.engine_spend).calls:
        parts.append(f"engines: {count(engines.calls, 'model call')}, {_tokens(engines)}, {_cost(engines)}")
    return parts


def size_line(result: SuiteResult) -> str:
    counts = result.counts
    skipped = f", {counts.skipped:,} skipped" if counts.skipped else ""
    return f"{count(counts.cases, 'case')} x {result.samples}{skipped}"


def verdict_lines(result: SuiteResult) -> list[str]:
    return [
        f"{engine}: " + ", ".join(f"{times:,} {word}" for word, times in said.items() if times)
        for engine, said in result.verdicts.items()
        if any(said.values())
    ]


def sensitivity(name: str, metric: Metric) -> str | None:
    if metric.change != "unclear":
        return None
    if not metric.paired:
        return f"{name}: no case pairs with the baseline, so nothing was tested"
    if metric.detectable is None:
        return f"{name}: too small to tell; {count(metric.paired, 'paired case')} can detect no drop, 5 are the fewest"
    drop = f"{count(metric.paired, 'paired case')} can detect a drop of about {figures.number(metric.detectable)}"
    return f"{name}: {'too small to tell' if metric.detectable > _USEFUL_DROP else 'within noise'}; {drop}"


def sensitivities(result: SuiteResult) -> list[str]:
    """For the metrics that the gate reads, else for all."""
    gated = {name: metric for name, metric in result.metrics.items() if metric.threshold and metric.engine}
    return [said for name, metric in (gated or result.metrics).items() if (said := sensitivity(name, metric))]


def _setting(value: Json) -> str:
    return "unset" if value is None else clip(as_text(value), 80)


def describe_change(change: Change, width: int = 2000) -> tuple[str, list[str]]:
    """A line, and for long text its diff."""
    before, after = change.before, change.after
    if change.field.startswith("cases."):
        ids = before or after
        return f"{count(len(ids), 'case')} {change.field.removeprefix('cases.')}: {some(ids)}", []
    if change.field == "code":
        return "code: the target's source file was edited", []
    texts = all(isinstance(value, str | None) for value in (before, after))
    if texts and (change.field == "systemPrompt" or max(len(before or ""), len(after or "")) > 80):
        return f"{change.field}:", changed_lines(before or "", after or "", width)
    return f"{change.field}: {_setting(before)} -> {_setting(after)}", []


def regressions(result: SuiteResult) -> list[Drop]:
    """Those that noise doesn't explain."""
    return [drop for drop in result.drops if drop.confirmed]


def fall(drop: Drop) -> str:
    return f"{drop.metric} {figures.number(drop.before)} -> {figures.number(drop.after)}"


def shortfall(short: Shortfall) -> str:
    used = "unknown" if short.tokens_used is None else f"{short.tokens_used:,}"
    allowed = "no limit set" if short.tokens_allowed is None else f"{short.tokens_allowed:,} allowed"
    return f"{short.why} (tokens: {used} used, {allowed})"


def baseline_note(result: SuiteResult, how: str) -> str | None:
    """`how` is the command or the key that moves the baseline."""
    if result.baseline_updated:
        return "This run is now the baseline."
    changes = {metric.change for metric in result.metrics.values() if metric.threshold} or {
        metric.change for metric in result.metrics.values()
    }
    if result.passed and "better" in changes and "worse" not in changes:
        return f"This run is better than the baseline. To make it the new one: {how}"
    return None
