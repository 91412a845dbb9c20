"""What a suite's figures leave in the baseline."""

from collections.abc import Container, Sequence

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.datatypes.runs import SuiteSetup
from punica_evals_tui.datatypes.samples import OK_RATE
from punica_evals_tui.hub.analysis.compare import CaseMeans, paired_means
from punica_evals_tui.store.baseline import Baseline, MetricEntry, SharedMeans


def entry_for(
    result: SuiteResult,
    setup: SuiteSetup,
    cases: Sequence[Case],
    means: CaseMeans,
    old: Baseline | None = None,
    unanswered: Container[int] = (),
    with_engine_errors: Container[int] = (),
) -> Baseline:
    """An outage says nothing about a case and must not hide its next regression, so `old` fills the gaps."""
    by_position: list[tuple[tuple[str, float], ...]] = [()] * len(cases)
    alike: dict[tuple[tuple[str, float], ...], tuple[tuple[str, float], ...]] = {}
    for name in sorted(result.metrics):
        for position, mean in means(name):
            longer = (*by_position[position], (name, mean))
            by_position[position] = alike.setdefault(longer, longer) if len(alike) < 10_000 else longer
    shared, entries = SharedMeans(), {}
    for position, case in enumerate(cases):
        own = dict(by_position[position])
        if old and position in with_engine_errors and (before := paired_means(old, case)):
            own = dict(sorted((before | own).items()))
        kept = old.cases.get(case.id) if old and position in unanswered else None
        entries[case.id] = kept or shared.entry(case.input_hash, case.expect_hash, own)
    held = {name for entry in entries.values() for name in entry.means} | {OK_RATE}
    metrics = {name: metric for name, metric in (old.metrics if old else {}).items() if name in held}
    for name, metric in result.metrics.items():
        if metric.mean is not None:
            metrics[name] = MetricEntry(mean=metric.mean, n=metric.n)
    return Baseline(
        run_id=result.run_id,
        started_at=result.started_at,
        samples=setup.samples,
        target=result.target,
        engines=setup.engines,
        engine_settings=setup.engine_settings,
        metrics=metrics,
        cases=entries,
    )
