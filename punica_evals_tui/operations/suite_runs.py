"""The runs that stand for one suite, and what awaits a person in them."""

from dataclasses import dataclass

from punica_evals_tui.datatypes.runs import Approval
from punica_evals_tui.operations.suite_state import Row, SuiteState


@dataclass
class SuiteRuns:
    """The runs that stand for one suite now."""

    # The last whole run, which gives the suite its verdict.
    whole: SuiteState | None = None
    # The latest run where that is a later one: a trial, an unfinished run, or one in progress.
    beside: SuiteState | None = None

    @property
    def latest(self) -> SuiteState | None:
        return self.beside or self.whole

    @property
    def standing(self) -> SuiteState | None:
        """The one to show for the suite: its last whole run, and until there is one, its latest."""
        return self.whole or self.beside

    @property
    def states(self) -> list[SuiteState]:
        return [state for state in (self.whole, self.beside) if state]

    @property
    def approvals(self) -> list[Approval]:
        return self.beside.approvals if self.beside else []

    @property
    def _with_variants(self) -> list[SuiteState]:
        return [state.of_variant(variant) for state in self.states for variant in (None, *state.setup.variants)]

    @property
    def awaiting_count(self) -> int:
        """Answers and blocked calls. Quick, however many answers of the last whole run await."""
        if not self.states:
            return 0
        first, *others = (state.review for state in self._with_variants)
        more = {row.key for review in others if review.awaiting for row in review.rows(decided=False)}
        listed = {row.key for case_id in {key[1] for key in more} for row in first.rows_of(case_id) if row.awaiting}
        return first.awaiting + len(more - listed) + len(self.approvals)

    @property
    def flagged_cases(self) -> set[str]:
        """Those that had an answer rejected when the run was first read."""
        return {case_id for state in self.states[:1] for case_id, flagged in state.review.flagged.items() if flagged}

    def rows(self, *, decided: bool) -> list[Row]:
        """An answer that several runs or variants gave is one row. Spot checks keep the order of their draw."""
        if len(states := self._with_variants) <= 1:
            return states[0].review.rows(decided=decided) if states else []
        distinct: dict[object, Row] = {}
        for state in states:
            for row in state.review.rows(decided=decided):
                distinct.setdefault(row.key, row)
        position = {case_id: index for index, case_id in enumerate(states[0].case_ids)}
        return sorted(distinct.values(), key=lambda row: (row.draw_rank, position.get(row.case_id, len(position))))
