"""Answers from another run, which `rescore` and `--reuse` take in place of calling the target."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.runs import SuiteSetup
from punica_evals_tui.datatypes.samples import Sample, Verdict
from punica_evals_tui.hub.targets.base import Target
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


class ReusedAnswers:
    """The answers of the last whole run whose input and target are unchanged, as far as files can show that."""

    def __init__(self, record: SuiteRecord, setup: SuiteSetup, targets: Mapping[str | None, Target]) -> None:
        self._record, self._setup = record, setup
        stored = record.setup
        # For each of this run's variants, the stored one with the same settings.
        self._sources = {
            variant: other
            for variant, target in targets.items()
            for other in reversed([None, *stored.variants])
            if target.is_reusable and stored.target_of(other) == target.settings
        }
        self._unchanged = {name for name, known in setup.capabilities.items() if stored.capabilities.get(name) == known}

    def of(self, case: Case, variant: str | None) -> dict[int, Sample]:
        found = self._record.position_and_hash(case.id)
        if variant not in self._sources or found is None or found[1] != case.input_hash:
            return {}
        samples = self._record.samples(case.id, self._sources[variant], most=self._setup.samples)
        return {
            sample.number: Sample(case.id, sample.number, replace(sample.trace, reused=True), {}, variant)
            for sample in samples
            if sample.error is None and not sample.trace.struck and self._made_only_unchanged_calls(sample)
        }

    def _made_only_unchanged_calls(self, sample: Sample) -> bool:
        is_class = self._record.setup.target_of(sample.variant)["kind"] == "instructionClass"
        if is_class and not (sample.trace.tools and sample.trace.tool_calls):
            return True
        steps = self._record.steps(sample.case_id, sample.number, sample.variant)
        # A version 1 record and a rescore have no steps, so what their target called is unknown.
        header = self._record.header
        return header.version > 1 and header.kind == "run" and all(step.capability in self._unchanged for step in steps)
