"""The facts of one suite in a stored run: as the run left them, or counted again where it was killed."""

from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import BadInput, bad
from punica_evals_tui.datatypes.results import SuiteFacts, SuiteResult
from punica_evals_tui.hub.analysis.aggregate import Ending, measure
from punica_evals_tui.hub.analysis.baseline_rules import Candidate
from punica_evals_tui.hub.analysis.compare import Comparer, Side, alone
from punica_evals_tui.hub.analysis.totals import RunningTotals
from punica_evals_tui.store.baseline import Baseline, editing_baselines
from punica_evals_tui.store.records import SuiteRecord
from punica_evals_tui.workspace.disk import File

# A killed run's figures are worked out from its samples up to this many; past it, its last progress is shown.
_RECOUNTED_UP_TO = 50_000


class StoredFacts:
    """Reads nothing until it is asked. A `variant` of None is the suite's own target."""

    def __init__(self, record: SuiteRecord) -> None:
        self.record = record
        self._facts: SuiteFacts | None = None
        self._totals: dict[str | None, RunningTotals] = {}
        self._live = False

    def facts(self, live: bool = False) -> SuiteFacts:
        """`live` says that some process is running the suite right now."""
        if self._facts is None:
            self._live = live
            stored = self.record.result(or_progress=True)
            if stored and (self.record.status or live or stored.counts.planned > _RECOUNTED_UP_TO):
                self._facts = stored
            else:
                self._facts = self._recounted(Ending(seconds=stored.seconds if stored else 0))
        return self._facts

    def _recounted(self, ending: Ending) -> SuiteFacts:
        record = self.record
        own, *variants = (
            measure(record.header, self._totals_of(variant), self._cases, ending, variant)
            for variant in (None, *record.setup.variants)
        )
        others = [alone(variant) for variant in variants]
        if self._live or (baseline := record.baseline()) is None:
            return alone(own, others)
        return Comparer(record.setup, self._cases, baseline).facts(Side(own, self._totals_of(None).case_means), others)

    def _of_variant(self, variant: str | None) -> SuiteFacts:
        facts = self.facts()
        return facts if variant is None else next(part for part in facts.variants if part.id == variant)

    @cached_property
    def _cases(self) -> list[Case]:
        return list(self.record.cases(content=False))

    def _totals_of(self, variant: str | None) -> RunningTotals:
        if variant not in self._totals:
            self._totals[variant] = totals = RunningTotals(self.record.setup)
            for position, case in enumerate(() if self._live else self._cases):
                totals.add_case(position, case, self.record.samples(case.id, variant))
        return self._totals[variant]

    def case_means(self, metric: str, variant: str | None = None) -> Iterable[tuple[int, float]]:
        """By the case's position. Empty while the suite runs."""
        if self.record.has_case_means():
            return self.record.case_means(metric, variant)
        return self._totals_of(variant).case_means(metric)

    def candidate(self, variant: str | None = None, passed: bool | None = None) -> Candidate:
        gaps = self.record.cases_with_errors() if variant is None else ((), ())
        means = partial(self.case_means, variant=variant)
        return Candidate(self._of_variant(variant), self.record.setup, self._cases, means, passed, *gaps)

    def as_baseline(self, variant: str | None = None) -> Baseline:
        means = partial(self.case_means, variant=variant)
        return Candidate(self._of_variant(variant), self.record.setup, self._cases, means).entry()

    def against(self, variant: str | None, baseline: Baseline) -> SuiteFacts:
        """With another run in the baseline's place. It has the suite's id, also for a variant."""
        measured = self._of_variant(variant).model_copy(update={"id": self.record.id})
        side = Side(measured, partial(self.case_means, variant=variant))
        return Comparer(self.record.setup, self._cases, baseline).facts(side)


def set_baselines(file: File, runs: Path, chosen: Sequence[tuple[StoredFacts, SuiteResult]], force: bool) -> None:
    """For the `baseline` command. Raises BadInput, and then writes nothing."""
    candidates = {stored.record.id: stored.candidate(passed=result.passed) for stored, result in chosen}
    for suite, run in candidates.items():
        name = f"run {run.measured.run_id} of '{suite}'"
        if run.measured.status != "completed":
            raise bad(f"{name} did not finish", "Finish it with `punica-evals resume`.")
        if not run.measured.counts.answered:
            raise bad(f"no call answered in {name}", "Choose another run.")
        if run.setup.some_cases and not force:
            raise bad(f"{name} holds only some of the cases", "Choose a whole run, or add --force.")
        if run.is_outage and not force:
            remedy = "Fill in the rest with `punica-evals resume`, or add --force."
            raise bad(f"{name} is an outage: too few of its cases were answered and scored", remedy)
    with editing_baselines(file, runs, force=force) as baselines:
        for suite, run in candidates.items():
            try:
                old = baselines.get(suite)
            except BadInput:
                if not force:
                    raise
                old = None
            baselines.put(suite, run.entry(old))
