"""What a run leaves in the baseline, and whether it may. docs/gate.md gives the rules and their reasons."""

import math
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import count
from punica_evals_tui.datatypes.results import Measurements
from punica_evals_tui.datatypes.runs import SuiteSetup
from punica_evals_tui.datatypes.samples import OK_RATE
from punica_evals_tui.hub import changes
from punica_evals_tui.hub.analysis import statistics
from punica_evals_tui.hub.analysis.compare import SMALL_SUITE, CaseMeans, Comparer, Pairs
from punica_evals_tui.store.baseline import Baseline, CaseEntry, MetricEntry, SharedMeans

# A pinned baseline moves only where luck would do as well this seldom. A looser test would ratchet it up.
BEYOND_DOUBT = 0.001
# An unchanged target is run hundreds of times. So it must meet this, where its cases moved both ways as noise does.
BEYOND_DOUBT_IF_UNCHANGED = 0.00001
_ACCEPT = "punica-evals baseline"


class Candidate(NamedTuple):
    """One target's answers to a suite, as a baseline would hold them."""

    measured: Measurements
    setup: SuiteSetup
    cases: Sequence[Case]
    means: CaseMeans
    passed: bool | None = None
    # The positions of the cases with no answer at all, and of those with an engine error.
    unanswered: Container[int] = ()
    with_engine_errors: Container[int] = ()

    @property
    def is_outage(self) -> bool:
        counts = self.measured.counts
        unscored = sum(p in self.unanswered or p in self.with_engine_errors for p in range(len(self.cases)))
        if not counts.answered or unscored * 2 > counts.cases:
            return True
        return not self.passed and counts.failed * 2 >= counts.calls

    def entry(self, old: Baseline | None = None) -> Baseline:
        """An outage says nothing about a case and must not hide its next regression, so `old` fills the gaps."""
        measured, cases = self.measured, self.case_entries()
        for position, case in enumerate(self.cases if old else ()):
            if old and position in self.unanswered and case.id in old.cases:
                cases[case.id] = old.cases[case.id]._replace(run_id=old.run_of(case.id))
            elif old and position in self.with_engine_errors:
                means = {**old.paired_means(case), **cases[case.id].means}
                cases[case.id] = cases[case.id]._replace(means=dict(sorted(means.items())))
        held = {name for case in cases.values() for name in case.means}
        metrics = {name: metric for name, metric in (old.metrics if old else {}).items() if name in held}
        for name, figures in measured.metrics.items():
            if figures.mean is not None:
                metrics[name] = MetricEntry(mean=figures.mean, n=figures.n)
        return Baseline(
            run_id=measured.run_id,
            started_at=measured.started_at,
            passed=self.passed,
            pinned=self.setup.rules.guards_regression,
            samples=self.setup.samples,
            target=changes.shareable(measured.target, self.setup.private),
            models=measured.models_seen,
            engines=self.setup.engines,
            engine_settings=self.setup.engine_settings,
            metrics=metrics,
            cases=cases,
        )

    def case_entries(self) -> dict[str, CaseEntry]:
        shared = SharedMeans()
        by_position: list[dict[str, float]] = [{}] * len(self.cases)
        for name in sorted(self.measured.metrics):
            for position, mean in self.means(name):
                by_position[position] = shared.one_copy_of(by_position[position] | {name: mean})
        return {
            case.id: CaseEntry(case.input_hash, case.expect_hash, means)
            for case, means in zip(self.cases, by_position, strict=True)
        }


class Move(NamedTuple):
    """What to write, if anything, and what to tell the user."""

    entry: Baseline | None = None
    note: str | None = None
    warning: str | None = None


def next_baseline(run: Candidate, old: Baseline | None, *, unless_worse: bool) -> Move:
    """For a whole run that is no outage."""
    if run.setup.rules.guards_regression:
        return _next_pinned(run, old)
    if old is None or old.run_id == run.measured.run_id:
        return _replacing(run.entry(old), old)
    comparer = Comparer(run.setup, run.cases, old)
    if unless_worse:
        if why := _step_down(run, old, comparer):
            return Move(note=f"The baseline stays, as {why}. To make this run the new one: {_ACCEPT}")
        return _replacing(run.entry(old), old)
    found = {comparer.pairs(name, run.means(name)).test[0] for name in run.measured.metrics}
    # Noise between equally bad runs must not make `prune` forget the good one.
    worse_than = old.worse_than if "better" not in found else None
    if worse_than is None and "worse" in found:
        worse_than = old.run_id
    return _replacing(run.entry(old).model_copy(update={"worse_than": worse_than}), old)


def _replacing(entry: Baseline, old: Baseline | None, note: str = "This run is the new baseline.") -> Move:
    return Move() if old and entry.has_the_figures_of(old) else Move(entry, note)


def _step_down(run: Candidate, old: Baseline, comparer: Comparer) -> str | None:
    metrics = run.measured.metrics
    gated = [name for name, figures in metrics.items() if figures.gated or not run.setup.rules.names]
    pairs = {name: comparer.pairs(name, run.means(name)) for name in [*gated, OK_RATE]}
    if worse := [name for name in gated if pairs[name].test[0] == "worse"]:
        return f"{worse[0]} got worse"
    if run.passed:
        return None
    if old.passed:
        return "it passed the gate and this run fails it"
    for name, of_metric in pairs.items():
        deltas = of_metric.deltas
        if metrics[name].summary and name in old.metrics:
            deltas = statistics.differences([(old.metrics[name]["mean"], metrics[name].mean or 0)])
        if _is_poorer(of_metric, deltas):
            return f"this run fails the gate and is poorer on {name}"
    return None


def _is_poorer(pairs: Pairs, deltas: Sequence[float]) -> bool:
    return pairs.is_worse(statistics.mean_difference(deltas))


def _next_pinned(run: Candidate, old: Baseline | None) -> Move:
    """Were it to follow each run, small drops would add up unseen."""
    if not run.passed:
        return Move()
    # A failed run from before the suite had noRegression is nothing that anyone chose to guard.
    if old is None or old.run_id == run.measured.run_id or (old.passed is False and not old.pinned):
        return _replacing(run.entry(old), old, "This run is the baseline, and noRegression pins it.")
    guarded = list(_guarded_pairs(run, old))
    poorer = any(_is_poorer(pairs, pairs.deltas) for _, pairs in guarded)
    if not poorer and (proven := [name for name, pairs in guarded if _is_better_beyond_doubt(pairs, run, old)]):
        return Move(run.entry(old), f"This run is the new baseline, as {proven[0]} is better beyond doubt.")
    taken = _cases_to_take_in(run, old)
    notes = [f"The baseline took in {count(len(taken), 'case')}."] if taken else []
    if not poorer and any(_looks_better(pairs) for _, pairs in guarded):
        notes.append(f"This run beats the baseline, though not beyond doubt. To have the gain guarded: {_ACCEPT}")
    return Move(old.with_cases(taken) if taken else None, " ".join(notes) or None)


def _looks_better(pairs: Pairs) -> bool:
    """A few mended cases prove nothing, but whoever mended them knows that it was no luck."""
    return pairs.test[0] == "better" or (pairs.mended > 0 and not any(map(pairs.is_worse, pairs.deltas)))


def _guarded_pairs(run: Candidate, old: Baseline) -> Iterator[tuple[str, Pairs]]:
    comparer = Comparer(run.setup, run.cases, old)
    for name in run.measured.metrics:
        for bound in run.setup.rules.thresholds_of(name):
            if bound.no_regression:
                means = (found for found in run.means(name) if bound.covers(run.cases[found[0]].category))
                yield name, comparer.pairs(name, means)


def _is_better_beyond_doubt(pairs: Pairs, run: Candidate, old: Baseline) -> bool:
    change, p_value = pairs.test
    if change == "better" and p_value is not None and p_value <= BEYOND_DOUBT:
        return not _looks_like_luck(pairs, run, old)
    if len(pairs) >= SMALL_SUITE or not pairs.mended:
        return False
    # Luck takes a case from all failing to all passing most often where it passes half of the time.
    samples = min(run.setup.samples, old.samples)
    by_luck = math.comb(len(pairs), pairs.mended) * 0.25 ** (samples * pairs.mended)
    return by_luck <= BEYOND_DOUBT


def _looks_like_luck(pairs: Pairs, run: Candidate, old: Baseline) -> bool:
    measured = run.measured
    found = changes.since_baseline(old, run.setup, run.cases, measured.target, measured.models_seen)
    if any(not change.field.startswith("cases.") for change in found) or not any(map(pairs.is_worse, pairs.deltas)):
        return False
    return statistics.approximate_sign_flip(pairs.deltas) > BEYOND_DOUBT_IF_UNCHANGED


def _cases_to_take_in(run: Candidate, old: Baseline) -> dict[str, CaseEntry]:
    """Those that are new or edited, and those that the baseline has no score for, as their calls failed then."""
    entries, taken = run.case_entries(), {}
    for position, case in enumerate(run.cases):
        if position in run.unanswered:
            continue
        before, now = old.paired_means(case), entries[case.id]
        if before.keys() <= {OK_RATE} and now.means.keys() > before.keys():
            taken[case.id] = now._replace(run_id=run.measured.run_id)
        elif before and now.means.keys() - before.keys():
            # An engine was added, or had an error then. The scores that were there stay pinned.
            taken[case.id] = old.cases[case.id]._replace(means=dict(sorted({**now.means, **before}.items())))
    return taken
