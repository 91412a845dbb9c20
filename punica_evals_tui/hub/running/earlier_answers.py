"""Answers from another run, which `rescore` and `--reuse` take in place of calling the target."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.runs import SuiteSetup
from punica_evals_tui.datatypes.samples import Sample, Verdict
from punica_evals_tui.hub.changes import changes_since
from punica_evals_tui.hub.targets.replies import picked_again
from punica_evals_tui.store.records import SuiteRecord
from punica_evals_tui.workspace.targets import TargetConfig


class EarlierAnswers(Protocol):
    def of(self, case: Case, variant: str | None) -> dict[int, Sample]:
        """By sample number. Each has only the verdicts that must not be made again."""


class RescoredAnswers:
    """Every answer of a stored run, failed calls too."""

    def __init__(self, record: SuiteRecord, configs: Mapping[str | None, TargetConfig]) -> None:
        """`configs` has the variants whose output is picked from a reply."""
        self._record, self._configs = record, configs

    def of(self, case: Case, variant: str | None) -> dict[int, Sample]:
        samples = self._record.samples(case.id, variant)
        for sample in samples:
            sample.verdicts = self._kept_verdicts(case, sample) if sample.trace.struck else {}
            if variant in self._configs:
                sample.trace = picked_again(sample.trace, self._configs[variant], case)
        return {sample.number: sample for sample in samples}

    def _kept_verdicts(self, case: Case, sample: Sample) -> dict[str, Verdict]:
        """Only the first scoring saw the secret, so its verdicts stand while the expectation is the same."""
        before = self._record.case(case.id)
        if before is None or before.expect_hash != case.expect_hash:
            return {}
        return {name: replace(said, model_calls=()) for name, said in sample.verdicts.items() if said.error is None}


def _is_whole(sample: Sample) -> bool:
    return sample.error is None and sample.trace.user_error is None and not sample.trace.struck


class ReusedAnswers:
    """The answers of the last whole run that nothing known could have changed. In any doubt, a case is asked afresh."""

    def __init__(self, record: SuiteRecord, setup: SuiteSetup, root: Path) -> None:
        self._record, self._samples = record, setup.samples
        stored = record.setup
        # For each of this run's variants, the stored one that is the same. Its own name is tried first.
        self.sources: dict[str | None, str | None] = {}
        stored_variants: list[str | None] = [None, *stored.variants]
        for variant in (None, *setup.variants):
            for other in sorted(stored_variants, key=lambda name: name != variant):
                surroundings = setup.surroundings.get(variant or "")
                if surroundings is None or surroundings != stored.surroundings.get(other or ""):
                    continue
                if not changes_since(stored.target_of(other), setup.target_of(variant), root):
                    self.sources.setdefault(variant, other)
        self._unchanged = {name for name, known in setup.capabilities.items() if stored.capabilities.get(name) == known}

    def of(self, case: Case, variant: str | None) -> dict[int, Sample]:
        if variant not in self.sources or self._record.input_hash(case.id) != case.input_hash:
            return {}
        samples = self._record.samples(case.id, self.sources[variant], most=self._samples)
        return {
            sample.number: Sample(case.id, sample.number, replace(sample.trace, reused=True), {}, variant)
            for sample in samples
            if _is_whole(sample) and self._made_only_unchanged_calls(sample)
        }

    def _made_only_unchanged_calls(self, sample: Sample) -> bool:
        stored = self._record.setup
        is_model = stored.target_of(sample.variant)["kind"] == "instructionClass"
        if is_model and not (sample.trace.tools and sample.trace.tool_calls):
            return True
        if (sample.variant or "") in stored.reached_outside:
            return False
        steps = self._record.steps(sample.case_id, sample.number, sample.variant)
        return all(step.capability in self._unchanged for step in steps)
