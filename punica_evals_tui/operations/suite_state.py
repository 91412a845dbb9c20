"""One suite of one stored run, as the front ends read it. Nothing is read until it is asked for."""

from collections.abc import Iterable
from functools import cached_property

from punica_evals_tui.datatypes.cases import Case, Ruling
from punica_evals_tui.datatypes.messages import Attachment
from punica_evals_tui.datatypes.results import SuiteFacts, SuiteResult
from punica_evals_tui.datatypes.runs import Approval, RunHeader, SuiteSetup
from punica_evals_tui.datatypes.samples import Mark, Sample
from punica_evals_tui.hub.analysis.verdict import verdict
from punica_evals_tui.hub.review.agreement import Agreement, Disagreement, agreement
from punica_evals_tui.hub.review.awaiting import Review, Row
from punica_evals_tui.hub.stored_facts import StoredFacts
from punica_evals_tui.operations.annotations import Annotations
from punica_evals_tui.store.case_index import MarkCounts, mark_counts
from punica_evals_tui.store.records import SuiteRecord
from punica_evals_tui.store.run_file import RunFile, is_claimed

__all__ = ["Agreement", "Disagreement", "MarkCounts", "Row", "SuiteState"]


class SuiteState:
    """One suite of one run: its figures, cases and samples, with people's decisions.

    It shows the run as it was when first read: make a new one to see how a run in progress went on.
    """

    def __init__(self, record: SuiteRecord, annotations: Annotations | None = None, variant: str | None = None) -> None:
        self.record, self.variant = record, variant
        self.annotations = annotations or Annotations()
        self.decisions = self.annotations.decisions
        self._facts = StoredFacts(record)
        self._variants: dict[str | None, SuiteState] = {variant: self}

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def header(self) -> RunHeader:
        return self.record.header

    @property
    def setup(self) -> SuiteSetup:
        return self.record.setup

    @property
    def status(self) -> str | None:
        """How the suite ended. None while it runs, or where its run was killed."""
        return self.record.status

    @property
    def is_whole(self) -> bool:
        return self.record.is_whole

    @cached_property
    def live(self) -> bool:
        """Some process is running it right now."""
        return self.record.status is None and self.still_running()

    def still_running(self) -> bool:
        return is_claimed(self.record.run.folder)

    def of_variant(self, variant: str | None) -> "SuiteState":
        """The same suite, with that variant's samples and figures. None is the reference."""
        if variant not in self._variants:
            self._variants[variant] = other = SuiteState(self.record, self.annotations, variant)
            other._variants, other._facts = self._variants, self._facts
        return self._variants[variant]

    @cached_property
    def review(self) -> Review:
        return Review(self.record, self.decisions, self.variant)

    def decisions_changed(self, case_id: str) -> None:
        for state in self._variants.values():
            if "review" in vars(state):
                state.review.refresh(case_id)

    @cached_property
    def approvals(self) -> list[Approval]:
        return self.record.approvals()

    @cached_property
    def figures(self) -> SuiteResult:
        """As the run stored them. Use `result` for the verdict."""
        if self.variant is not None:
            return next(part for part in self.of_variant(None).figures.variants if part.id == self.variant)
        facts = self._facts.facts(self.live)
        return facts if isinstance(facts, SuiteResult) else verdict(facts, self.setup.rules, {})

    @property
    def result(self) -> SuiteResult:
        """With the verdict as people's decisions have it now."""
        if self.variant is not None:
            return next(part for part in self.of_variant(None).result.variants if part.id == self.variant)
        return self.judged(self.figures)

    def case_means(self, metric: str) -> dict[str, float]:
        """By case id. Empty while the suite runs."""
        if self.live:
            return {}
        return {self.case_ids[position]: mean for position, mean in self._facts.case_means(metric, self.variant)}

    def against(self, other: "SuiteState") -> SuiteResult:
        """These answers with another run's in the baseline's place, and the verdict that follows."""
        facts = self._facts.against(self.variant, other._facts.as_baseline(other.variant))
        return self.judged(facts)

    def judged(self, figures: SuiteFacts) -> SuiteResult:
        """The verdict on these figures, or on what `against` gave, as people's decisions have it now."""
        states: dict[str | None, SuiteState] = {None: self}
        states |= {variant.id: self.of_variant(variant.id) for variant in figures.variants}
        return verdict(figures, self.setup.rules, {name: state.review.peoples_part() for name, state in states.items()})

    @cached_property
    def case_ids(self) -> list[str]:
        """In the dataset's order."""
        return self.record.case_ids()

    def cases(self, ids: Iterable[str] | None = None) -> Iterable[Case]:
        """All of them, or those of `ids` that the run has, in the dataset's order."""
        if ids is None:
            return self.record.cases()
        return sorted(filter(None, map(self.case, set(ids))), key=lambda case: case.line)

    def case(self, case_id: str) -> Case | None:
        """As it was run; its line may have been edited since."""
        return self.record.case(case_id)

    def has_case(self, case_id: str) -> bool:
        return self.record.position_and_hash(case_id) is not None

    def annotated(self) -> list[str]:
        """The run's cases that have a decision, a tag or a note."""
        return [case_id for case_id in self.annotations.cases if case_id in self._stored_counts]

    def tags(self, case_id: str) -> tuple[str, ...]:
        """As the dataset has them now."""
        return self.annotations.tags(case_id)

    def notes(self, case_id: str) -> tuple[str, ...]:
        """What people wrote about the case, with or without a verdict."""
        return self.annotations.notes(case_id)

    def samples_of(self, case_id: str) -> list[Sample]:
        return self.record.samples(case_id, self.variant)

    def latest_samples(self, most: int) -> list[Sample]:
        """Newest first, of any variant."""
        return self.record.latest_samples(most)

    def attachment(self, file: Attachment) -> bytes | None:
        """As it was when the run sent it."""
        return self.record.attachment(file.sha256)

    def rows_of(self, case_id: str) -> list[Row]:
        """Its distinct answers, each of which can be decided."""
        return self.review.rows_of(case_id)

    def rulings(self, case_id: str) -> dict[int, Ruling]:
        """What people decided, by sample number."""
        if not self.decisions.get(case_id):
            return {}
        decided = {row.answer_hash: row.decision.verdict for row in self.rows_of(case_id) if row.decision}
        return {n: decided[answer] for n, _, answer in self.record.marks(case_id, self.variant) if answer in decided}

    def is_overruled(self, case_id: str) -> bool:
        """A person passed an answer that the checks failed, or the reverse."""
        if not (rulings := self.rulings(case_id)):
            return False
        checked = {number: mark for number, mark, _ in self.record.marks(case_id, self.variant)}
        return any({ruling, checked[number]} == {"pass", "fail"} for number, ruling in rulings.items())

    def marks(self, case_id: str) -> list[Mark]:
        """One for each sample of a case. A person's rejection outranks an engine's pass."""
        made = {number: mark for number, mark, _ in self.record.marks(case_id, self.variant)}
        for number, ruling in self.rulings(case_id).items():
            if ruling == "fail" or made[number] in ("awaiting", "scored"):
                made[number] = ruling
        case = self.case(case_id) if self.setup.is_recorded else None
        planned = self.setup.samples_for(case) if case else self.setup.samples
        return [made.get(number, "missing") for number in range(1, planned + 1)]

    def mark_counts(self) -> dict[str, MarkCounts]:
        """For every case with samples, with people's decisions. Quick on a large run."""
        decided = self.decisions.keys() & self._stored_counts.keys()
        return self._stored_counts | {case_id: MarkCounts.of(self.marks(case_id)) for case_id in decided}

    @cached_property
    def _stored_counts(self) -> dict[str, MarkCounts]:
        return mark_counts(self.record, self.variant)

    def reopened(self) -> "SuiteState":
        """The same, with a connection of its own to the record. Two threads must never share one."""
        record = SuiteRecord(RunFile(self.record.run.folder), self.record.index, self.record.status)
        return SuiteState(record, self.annotations).of_variant(self.variant)

    def read_ahead(self) -> None:
        """On another thread: read what listing its cases and its awaiting rows will need."""
        record = self.reopened().record
        vars(self).setdefault("case_ids", record.case_ids())
        vars(self).setdefault("_stored_counts", mark_counts(record, self.variant))
        if review := vars(self).get("review"):
            review.unjudged_rows(record)

    def agreement(self) -> dict[str, Agreement]:
        return agreement(self.review.decided_rows(), self.result, self.setup.rules)
