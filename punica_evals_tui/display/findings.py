"""What a result says, as plain sentences. The terminal, the panel and the reports all use these."""

import shlex
from collections.abc import Sequence

from punica_evals_tui.datatypes.errors import clip, count, some
from punica_evals_tui.datatypes.json_values import Json, list_or_empty, object_or_empty
from punica_evals_tui.datatypes.jsontext import as_text, readable
from punica_evals_tui.datatypes.metrics import Metric
from punica_evals_tui.datatypes.results import Change, Drop, Latency, Preference, RunResult, Shortfall, SuiteResult
from punica_evals_tui.datatypes.samples import Spend
from punica_evals_tui.display import figures
from punica_evals_tui.display.diffs import changed_lines
from punica_evals_tui.display.figures import number

_NOTES_ON_METRICS = 3
_SHORT_SETTING = 80
_PROMPTS = ("systemPrompt", "userPrompt")
# Settings that are stored as a hash, which would tell a reader nothing.
_EDITS = {"code": "{}'s source file was edited", "imports": "a module that {} imports was edited"}
# `blame` can undo any other change, each named here by its first word.
_CANNOT_UNDO = {"cases", "samples", "engines", "target", "code", "imports", "files", "answeringModel"}
_OPENINGS = {"PASS": "Passed", "FAIL": "Failed", "NOT RUN": "Not run", "UNFINISHED": "Unfinished"}


def regressions(result: SuiteResult) -> list[Drop]:
    """Those that noise doesn't explain."""
    return [drop for drop in result.drops if drop.confirmed]


def fixes(result: SuiteResult) -> list[Drop]:
    return [rise for rise in result.rises if rise.confirmed]


def moved_sentence(result: SuiteResult) -> str:
    """Such as "360 cases got worse, and 76 were fixed." Empty where no case moved."""
    worse, fixed = len(regressions(result)), len(fixes(result))
    if worse and fixed:
        return f"{count(worse, 'case')} got worse, and {count(fixed, 'was', 'were')} fixed."
    if worse:
        return f"{count(worse, 'case')} got worse."
    return f"{count(fixed, 'case was', 'cases were')} fixed." if fixed else ""


def reason_sentence(result: SuiteResult) -> str:
    """The verdict's reasons, for a place that shows PASS or FAIL beside them."""
    return f"{result.reason.rstrip('.')}. {moved_sentence(result)}".strip()


def verdict_sentence(result: SuiteResult) -> str:
    return f"{_OPENINGS[figures.verdict_word(result)[0]]}: {reason_sentence(result)}"


def telling_metrics(result: SuiteResult) -> dict[str, Metric]:
    """The checks' metrics that have a threshold; where none has one, all."""
    gated = {name: metric for name, metric in result.metrics.items() if metric.gated and metric.engine}
    return gated or result.metrics


def comparison_word(result: SuiteResult) -> tuple[str, str]:
    """How B did against A, and that word's colour."""
    changes = {metric.change for metric in telling_metrics(result).values()}
    if "worse" in changes:
        return ("MIXED", "yellow") if "better" in changes else ("WORSE", "red")
    return ("BETTER", "green") if "better" in changes else ("NO CLEAR CHANGE", "dim")


def comparison_sentence(result: SuiteResult) -> str:
    """`result` is B measured against A."""
    clauses = [
        f"B is {metric.change} on {name}, by {number(abs(metric.delta))}"
        for name, metric in telling_metrics(result).items()
        if metric.change in ("worse", "better") and metric.delta is not None
    ]
    said = "; ".join(clauses[:_NOTES_ON_METRICS]) or "Neither run is clearly better over all cases"
    return " ".join(filter(None, [f"{said}.", moved_sentence(result), worse_categories_sentence(result, "B")]))


def worse_categories_sentence(result: SuiteResult, subject: str) -> str:
    """Empty for a suite with one category, which is then the suite itself."""
    if len(result.categories) < 2:
        return ""
    worse = [
        category
        for category, by_metric in result.category_changes.items()
        if any(moved.change == "worse" for moved in by_metric.values())
    ]
    return f"{subject} is worse in {some(worse)}." if worse else ""


def failures(result: RunResult) -> str:
    """How many of a run's suites did not pass, and which."""
    outcomes = {"completed": "failed", "stoppedEarly": "failed", "notRun": "did not run"}
    names: dict[str, list[str]] = {"failed": [], "did not finish": [], "did not run": []}
    for suite in result.suites:
        if not suite.passed:
            names[outcomes.get(suite.status, "did not finish")].append(suite.id)
    total = count(len(result.suites), "suite")
    return "; ".join(f"{len(ids):,} of {total} {outcome}: {some(ids, 20)}" for outcome, ids in names.items() if ids)


def headline_figure(result: SuiteResult) -> str:
    """The one figure for a suite's row. Where no check gave a score, it is how many answers people passed."""
    counts, lead = result.counts, result.metrics.get(result.lead_metric or "")
    if lead and lead.engine and lead.mean is not None:
        return number(lead.mean)
    if counts.decided:
        return f"{counts.decided - counts.rejected - counts.spot_checks_rejected:,} of {counts.decided:,}"
    return number(lead.mean) if lead and lead.gated else figures.NONE


def model_of(result: SuiteResult) -> str:
    """Empty for a target that is no model."""
    return as_text(result.target.get("model") or "")


def target_line(result: SuiteResult) -> str:
    name, model = as_text(result.target.get("id", "")), model_of(result)
    if not model:
        return name
    if served := [seen for seen in result.models_seen if seen != model]:
        model += f" (answered by {some(served, 3)})"
    return model if name in ("", result.id) else f"{name} on {model}"


def _spent(spend: Spend) -> list[str]:
    tokens = "tokens unknown"
    if spend.input_tokens is not None:
        tokens = f"{spend.input_tokens:,} tokens in, {spend.output_tokens:,} out"
    if spend.cost_usd is None and spend.known_cost_usd:
        return [tokens, f"cost at least {figures.money(spend.known_cost_usd, estimated=spend.estimated)}"]
    return [tokens, f"cost {figures.money(spend.cost_usd, estimated=spend.estimated)}"]


def _timing(name: str, times: Latency) -> str:
    return f"{name} p50 {figures.duration(times.p50 / 1000)}, p95 {figures.duration(times.p95 / 1000)}"


def usage_parts(result: SuiteResult) -> list[str]:
    parts = []
    if result.latency_ms:
        parts.append(_timing("latency", result.latency_ms))
    if result.first_token_ms:
        parts.append(_timing("first token", result.first_token_ms))
    if result.counts.retries:
        parts.append(count(result.counts.retries, "retry", "retries"))
    if result.target_spend.calls:
        parts += _spent(result.target_spend)
    for who, spend in (("checks", result.engine_spend), ("simulated user", result.user_spend)):
        if spend.calls:
            parts.append(f"{who}: " + ", ".join([count(spend.calls, "model call"), *_spent(spend)]))
    return parts


def size_line(result: SuiteResult) -> str:
    counts = result.counts
    skipped = f", {counts.skipped:,} skipped" if counts.skipped else ""
    reused = f", {count(counts.reused, 'answer')} reused" if counts.reused else ""
    return f"{count(counts.cases, 'case')} x {result.samples}{skipped}{reused}"


def run_marks(result: SuiteResult) -> list[str]:
    """Its label, and whether it is a trial. These go wherever the run is named."""
    marks = [f'"{result.label}"'] if result.label else []
    return [*marks, "trial"] if result.partial else marks


def commit_text(result: SuiteResult) -> str:
    """Empty outside git."""
    if not result.commit:
        return ""
    return f"{result.commit[:7]} with edits" if result.dirty else result.commit[:7]


def run_line(result: SuiteResult) -> str:
    named = " ".join([f"run {result.run_id}", *run_marks(result)])
    return f"{named}, commit {commit_text(result)}" if result.commit else named


def env_line(result: SuiteResult) -> str | None:
    return f".env supplied {some(result.env_names, 20)}" if result.env_names else None


def check_changed_note(result: SuiteResult) -> str | None:
    if not result.check_changed:
        return None
    checks = dict.fromkeys(c.field.split(".")[1] for c in result.changes if c.field.startswith("engines."))
    named = f" ({some(checks)})" if checks else ""
    return f"The check changed{named} and the target didn't, so new scores don't mean that the product changed."


def run_notes(result: SuiteResult) -> list[str]:
    """What kind of run it was, where that changes how its figures read."""
    notes = []
    if result.partial:
        notes.append("This is a trial: the suite's verdict and its baseline stay as they were.")
    if result.stopped_early:
        notes.append("The run stopped on bad results, so its means may look worse than a whole run's.")
    return notes


def corrected_lines(result: SuiteResult) -> list[str]:
    """Each check's own pass rate, and beside it the rate that people's spot checks give."""
    sentences = []
    for engine, corrected in result.corrected.items():
        said = result.verdicts[engine]
        own = number(said["pass"] / (said["pass"] + said["fail"]))
        people = f"{number(corrected.mean)} ({figures.span(corrected.interval)})"
        sentences.append(f"{engine} passed {own}; people would pass {people}, by {count(corrected.n, 'spot check')}")
    return sentences


def preference_lines(found: Preference) -> list[str]:
    """`change` is for B."""
    counted = [f"B won {found.b:,}", f"A won {found.a:,}", f"{found.tie:,} tied"]
    if found.inconsistent:
        counted.append(f"{found.inconsistent:,} changed with the order of the answers")
    if found.errors:
        counted.append(f"{found.errors:,} could not be compared")
    chance = "" if found.p_value is None else f" (sign test, p = {found.p_value:.2g})"
    reading = {"better": "B is better", "worse": "B is worse"}.get(found.change, "Neither is clearly better")
    return [", ".join(counted) + ".", f"{reading}{chance}."]


def verdict_lines(result: SuiteResult) -> list[str]:
    words = {"pass": "passed", "fail": "failed", "declined": "had nothing to check"}
    return [
        f"{engine}: " + ", ".join(f"{times:,} {words.get(word, word)}" for word, times in said.items() if times)
        for engine, said in result.verdicts.items()
        if any(said.values())
    ]


def _a_few(notes: list[str]) -> list[str]:
    if len(notes) <= _NOTES_ON_METRICS + 1:
        return notes
    return [*notes[:_NOTES_ON_METRICS], f"and likewise for {len(notes) - _NOTES_ON_METRICS:,} more metrics"]


def sensitivity(name: str, metric: Metric) -> str | None:
    """Why a change can't be called worse or better."""
    if metric.change != "unclear":
        return None
    if not metric.paired:
        return f"{name}: no case is the same in both runs, so nothing was compared"
    cases = count(metric.paired, "case")
    if metric.detectable is None:
        return f"{name}: with {cases} in both runs, no change can be told from luck; that takes 5 or more"
    return f"{name}: the change may be luck; with {cases}, a drop of about {number(metric.detectable)} would show"


def sensitivities(result: SuiteResult) -> list[str]:
    return _a_few([said for name, metric in telling_metrics(result).items() if (said := sensitivity(name, metric))])


def _setting(value: Json) -> str:
    return "unset" if value is None else clip(as_text(value), _SHORT_SETTING)


def _as_lines(value: Json) -> str:
    return "" if value is None else value if isinstance(value, str) else readable(value, indent=1)


def describe_change(change: Change, width: int = 2000) -> tuple[str, list[str]]:
    """A line, and for a prompt or a long setting its diff."""
    field, before, after = change.field, change.before, change.after
    if field.startswith("cases."):
        ids = [as_text(case_id) for case_id in list_or_empty(before or after)]
        return f"{count(len(ids), 'case')} {field.removeprefix('cases.')}: {some(ids)}", []
    if field.startswith("files."):
        what = "added" if before is None else "removed" if after is None else "edited"
        return f"{field.removeprefix('files.')} was {what}", []
    if "$hash" in object_or_empty(before) | object_or_empty(after):
        return f"{field} was edited (git ignores its file, so its text is not kept)", []
    if field in _EDITS:
        return _EDITS[field].format("the target"), []
    if field == "answeringModel":
        return f"the server answered with another model: {_setting(before)} -> {_setting(after)}", []
    if field == "engines":
        field = "the checks"
    elif field.startswith("engines."):
        check, _, setting = field.removeprefix("engines.").partition(".")
        if setting in _EDITS:
            return _EDITS[setting].format(f"the check {check}"), []
        setting = "model" if setting == "uses.model" else setting.replace("uses.", "model's ")
        field = f"the check {check}'s {setting}"
    if field in _PROMPTS or max(len(as_text(before)), len(as_text(after))) > _SHORT_SETTING:
        return f"{field}:", changed_lines(_as_lines(before), _as_lines(after), width)
    return f"{field}: {_setting(before)} -> {_setting(after)}", []


def what_changed(changes: Sequence[Change]) -> str:
    """In one short line, for a row of history."""
    parts = []
    for change in changes:
        said, diff = describe_change(change, _SHORT_SETTING)
        if diff:
            parts.append(f"{said.removesuffix(':')} edited")
        else:
            parts.append(said.partition(":")[0] if change.field.startswith("cases.") else said)
    return some(parts, 3)


def blame_advice(result: SuiteResult) -> str | None:
    """The command to give, where cases got worse and there is a change that `blame` can undo."""
    can_undo = any(change.field.partition(".")[0] not in _CANNOT_UNDO for change in result.changes)
    if not (can_undo and regressions(result)) or result.partial or result.status != "completed":
        return None
    return shlex.join(["punica-evals", "blame", result.id])


def fall(drop: Drop) -> str:
    return f"{drop.metric} {number(drop.before)} -> {number(drop.after)}"


def shortfall(short: Shortfall) -> str:
    used = "unknown" if short.tokens_used is None else f"{short.tokens_used:,}"
    allowed = "no limit set" if short.tokens_allowed is None else f"{short.tokens_allowed:,} allowed"
    return f"{short.why} (tokens: {used} used, {allowed})"


def worse_baseline_note(result: SuiteResult, how: str = "punica-evals baseline {run} --suite {suite}") -> str | None:
    """Said once, by the run that lowered the baseline. `how` puts the old one back."""
    if not (result.baseline_updated and result.baseline_worse_than):
        return None
    remedy = how.format(run=result.baseline_worse_than, suite=shlex.quote(result.id))
    earlier = f"the earlier one, run {result.baseline_worse_than}"
    return f"This run is now the baseline, though it is worse than {earlier}. To put that one back: {remedy}"


def baseline_state(result: SuiteResult) -> str:
    """What the run did to the baseline, or else what it was measured against."""
    if said := worse_baseline_note(result) or result.baseline_note:
        return said
    if result.baseline_updated:
        return "This run is now the baseline."
    return f"The baseline is run {result.baseline_run_id}." if result.baseline_run_id else "There is no baseline yet."
