"""What a result says, as plain sentences. The terminal, the panel and the reports all use these."""

import shlex

from punica_evals_tui.datatypes.errors import clip, count, some
from punica_evals_tui.datatypes.jsontext import Json, as_text
from punica_evals_tui.datatypes.results import (
    Change,
    Drop,
    Metric,
    Preference,
    RunResult,
    Shortfall,
    SuiteResult,
)
from punica_evals_tui.datatypes.samples import Spend
from punica_evals_tui.display import figures
from punica_evals_tui.display.diffs import changed_lines

# A suite that can't see a drop of ten points is too small to guard against most regressions.
_USEFUL_DROP = 0.1
_SENSITIVITIES = 3
# Settings that are stored as a hash, which would tell a reader nothing.
_EDITS = {"code": "{}'s source file was edited", "imports": "a module that {} imports was edited"}


def failures(result: RunResult) -> str:
    """How many of a run's suites did not pass, and which."""
    outcomes = {"completed": "failed", "stoppedEarly": "failed", "notRun": "did not run"}
    names: dict[str, list[str]] = {"failed": [], "did not finish": [], "did not run": []}
    for suite in result.suites:
        if not suite.passed:
            names[outcomes.get(suite.status, "did not finish")].append(suite.id)
    total = count(len(result.suites), "suite")
    return "; ".join(f"{len(ids):,} of {total} {outcome}: {some(ids, 20)}" for outcome, ids in names.items() if ids)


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
    reused = f", {count(counts.reused, 'answer')} reused" if counts.reused else ""
    return f"{count(counts.cases, 'case')} x {result.samples}{skipped}{reused}"


def run_marks(result: SuiteResult) -> list[str]:
    """Its label, and whether it is a trial. These go wherever the run is named."""
    return [*([f'"{result.label}"'] if result.label else []), *(["partial"] if result.partial else [])]


def run_line(result: SuiteResult) -> str:
    return " ".join([f"run {result.run_id}", *run_marks(result)])


def corrected_lines(result: SuiteResult) -> list[str]:
    """Each engine's own pass rate, and beside it the rate that people's spot checks give."""
    sentences = []
    for engine, corrected in result.corrected.items():
        said = result.verdicts[engine]
        own = said["pass"] / (said["pass"] + said["fail"])
        passed, mean, low, high = map(figures.number, (own, corrected.mean, *corrected.interval))
        checks = count(corrected.n, "spot check")
        sentences.append(f"{engine} passed {passed}; people would pass {mean} ({low} to {high}), by {checks}")
    return sentences


def early_stop_lines(result: SuiteResult) -> list[str]:
    """The result's reason says how sure the stop was, and what it saved."""
    biased = "The means are partial: the run stopped on bad results, so they may look worse than a whole run's."
    return [biased] if result.stopped_early else []


def run_notes(result: SuiteResult) -> list[str]:
    """What kind of run it was, where that changes how its figures read."""
    trial = "This is a partial run: the suite's verdict and its baseline stay as they were."
    return [*([trial] if result.partial else []), *early_stop_lines(result)]


def env_line(result: SuiteResult) -> str | None:
    return f".env supplied {some(result.env_names, 20)}" if result.env_names else None


def preference_lines(found: Preference) -> list[str]:
    """`change` is for B."""
    counted = [f"B won {found.b:,}", f"A won {found.a:,}", f"{found.tie:,} tied"]
    counted += [f"{found.inconsistent:,} changed with the order of the answers"] * bool(found.inconsistent)
    counted += [f"{found.errors:,} could not be compared"] * bool(found.errors)
    chance = "" if found.p_value is None else f" (sign test, p = {found.p_value:.2g})"
    reading = {"better": "B is better", "worse": "B is worse"}.get(found.change, "Neither is clearly better")
    return [", ".join(counted) + ".", f"{reading}{chance}."]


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
    notes = [said for name, metric in (gated or result.metrics).items() if (said := sensitivity(name, metric))]
    if len(notes) <= _SENSITIVITIES + 1:
        return notes
    return [*notes[:_SENSITIVITIES], f"and {len(notes) - _SENSITIVITIES:,} more metrics whose change is unclear"]


def _setting(value: Json) -> str:
    return "unset" if value is None else clip(as_text(value), 80)


def describe_change(change: Change, width: int = 2000) -> tuple[str, list[str]]:
    """A line, and for long text its diff."""
    before, after = change.before, change.after
    if change.field.startswith("cases."):
        ids = before or after
        return f"{count(len(ids), 'case')} {change.field.removeprefix('cases.')}: {some(ids)}", []
    engine, _, setting = change.field.removeprefix("engines.").rpartition(".")
    if setting in _EDITS:
        return f"{change.field}: {_EDITS[setting].format(f'the engine {engine}' if engine else 'the target')}", []
    if engine.endswith(".uses"):
        what = "model" if setting == "model" else f"model's {setting}"
        return f"the engine {engine.removesuffix('.uses')}'s {what}: {_setting(before)} -> {_setting(after)}", []
    texts = all(isinstance(value, str | None) for value in (before, after))
    if texts and (change.field in ("systemPrompt", "userPrompt") or max(len(before or ""), len(after or "")) > 80):
        return f"{change.field}:", changed_lines(before or "", after or "", width)
    return f"{change.field}: {_setting(before)} -> {_setting(after)}", []


def regressions(result: SuiteResult) -> list[Drop]:
    """Those that noise doesn't explain."""
    return [drop for drop in result.drops if drop.confirmed]


def fixes(result: SuiteResult) -> list[Drop]:
    return [rise for rise in result.rises if rise.confirmed]


def fall(drop: Drop) -> str:
    return f"{drop.metric} {figures.number(drop.before)} -> {figures.number(drop.after)}"


def shortfall(short: Shortfall) -> str:
    used = "unknown" if short.tokens_used is None else f"{short.tokens_used:,}"
    allowed = "no limit set" if short.tokens_allowed is None else f"{short.tokens_allowed:,} allowed"
    return f"{short.why} (tokens: {used} used, {allowed})"


def worse_baseline_note(result: SuiteResult, how: str = "punica-evals baseline {run} --suite {suite}") -> str | None:
    """Without it, the run after a drop says `same`, and the drop is forgotten. `how` puts the old baseline back."""
    if not (better := result.baseline_worse_than):
        return None
    which = "This run is now the baseline, though it" if result.baseline_updated else "The baseline"
    remedy = how.format(run=better, suite=shlex.quote(result.id))
    return f"{which} is worse than the earlier baseline, run {better}. To put that one back: {remedy}"


def baseline_note(result: SuiteResult, how: str) -> str | None:
    """`how` is the command or the key that moves the baseline."""
    if result.baseline_updated:
        return None if result.baseline_worse_than else "This run is now the baseline."
    changes = {metric.change for metric in result.metrics.values() if metric.threshold} or {
        metric.change for metric in result.metrics.values()
    }
    if result.passed and not result.partial and "better" in changes and "worse" not in changes:
        return f"This run is better than the baseline. To make it the new one: {how}"
    return None
