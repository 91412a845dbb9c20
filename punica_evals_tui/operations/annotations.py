"""What people have added to a dataset's cases: decisions, tags and notes."""

from collections.abc import Iterable

from punica_evals_tui.datatypes.cases import Case, Decision
from punica_evals_tui.workspace.dataset import read_reviewed
from punica_evals_tui.workspace.disk import File


class Annotations:
    """As the dataset has them now. Every run of its suites shares one, which is updated in place after a write."""

    def __init__(self, cases: Iterable[Case] = ()) -> None:
        # Only the cases that have any, by id.
        self.cases: dict[str, Case] = {}
        self.decisions: dict[str, tuple[Decision, ...]] = {}
        self.update(cases)

    @classmethod
    def read(cls, file: File | None) -> "Annotations":
        """Quick on a large file. A broken one raises BadInput, as it may hide a rejection."""
        return cls(read_reviewed(file).values() if file else ())

    def update(self, cases: Iterable[Case]) -> set[str]:
        """Takes the dataset's reviewed cases anew, and gives the ids of those whose decisions changed."""
        self.cases = {case.id: case for case in cases if case.is_reviewed}
        now = {case.id: case.decisions for case in self.cases.values() if case.decisions}
        changed = {name for name in self.decisions.keys() | now.keys() if self.decisions.get(name) != now.get(name)}
        self.decisions.clear()
        self.decisions.update(now)
        return changed

    def tags(self, case_id: str) -> tuple[str, ...]:
        return self.cases[case_id].tags if case_id in self.cases else ()

    def notes(self, case_id: str) -> tuple[str, ...]:
        """With or without a verdict."""
        if (case := self.cases.get(case_id)) is None:
            return ()
        notes = [*(decision.note for decision in case.decisions), *(note.note for note in case.review_notes)]
        return tuple(note for note in notes if note)
