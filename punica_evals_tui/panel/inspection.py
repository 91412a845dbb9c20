"""What a screen looks at: a suite's run, the trial since, and the run that it is measured against."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.results import Drop, SuiteResult
from punica_evals_tui.datatypes.samples import Mark, Sample
from punica_evals_tui.operations.case_lists import TERMS, TrialOutcome, matching, trial_outcome
from punica_evals_tui.operations.suite_state import Row, SuiteState
from punica_evals_tui.panel.shell import Shell

T = TypeVar("T")
_WORST_FIRST: list[Mark] = ["error", "fail", "awaiting", "missing", "scored", "pass"]


@dataclass(frozen=True)
class Answer:
    """One distinct answer to a case, or one way in which its call failed, with the samples that gave it."""

    state: SuiteState
    case: Case
    # The worst first, each with its mark.
    samples: list[Sample]
    marks: list[Mark]
    # What a person decides. A failed call has none.
    row: Row | None
    # The engines' verdicts are hidden, as it awaits a spot check.
    blind: bool = False

    @property
    def sample(self) -> Sample:
        return self.samples[0]

    @property
    def key(self) -> tuple[object, ...]:
        return self.state.header.id, self.state.variant, self.row.key if self.row else (self.case.id, self.sample.error)


def answers_to(state: SuiteState, case_id: str) -> list[Answer]:
    """The worst first."""
    if (case := state.case(case_id)) is None:
        return []
    marks, rows = dict(enumerate(state.marks(case_id), 1)), {row.answer_hash: row for row in state.rows_of(case_id)}
    groups: dict[int | str, list[Sample]] = {}
    for sample in sorted(state.samples_of(case_id), key=lambda s: _WORST_FIRST.index(marks.get(s.number, "missing"))):
        groups.setdefault(sample.answer_hash if sample.error is None else sample.error, []).append(sample)
    return [
        Answer(state, case, samples, [marks.get(s.number, "missing") for s in samples], rows.get(name))  # type: ignore[arg-type]
        for name, samples in groups.items()
    ]


def filter_words(query: str) -> list[str]:
    """A term that is still being typed is completed where it can be, and else left out."""
    words = []
    for word in query.casefold().split():
        fitting = [term for term in TERMS if term.startswith(word)] if word.startswith("is:") else []
        if word != "category:" and len(fitting) <= 1:
            words += fitting or [word]
    return words


def _was_measured_against(state: SuiteState, other: SuiteState) -> bool:
    """A baseline fills the gaps that errors leave from the one before it, so then it is not just that run."""
    counts = other.figures.counts
    same = state.figures.baseline_run_id == other.header.id and state.variant is other.variant is None
    return same and state.record.status == "completed" and not (counts.failed or counts.engine_errors)


class Inspection:
    """With no `run_id` it follows the suite: its last whole run, and any later run beside that."""

    def __init__(
        self,
        panel: Shell,
        suite_id: str,
        run_id: str | None = None,
        variant: str | None = None,
        against: SuiteState | None = None,
    ) -> None:
        """`against` takes the place of the run's own baseline."""
        self.panel, self.suite_id, self.run_id, self.variant, self.against = panel, suite_id, run_id, variant, against
        self._cache: dict[str, tuple[Hashable, Any]] = {}

    def cached(self, name: str, inputs: Hashable, make: Callable[[], T]) -> T:
        if name not in self._cache or self._cache[name][0] != inputs:
            self._cache[name] = inputs, make()
        value: T = self._cache[name][1]
        return value

    @property
    def state(self) -> SuiteState | None:
        runs = self.panel.results.runs.get(self.suite_id)
        state = self.panel.results.state(self.suite_id, self.run_id) if self.run_id else runs.standing if runs else None
        return state.of_variant(self.variant) if state and self.variant in state.setup.variants else state

    @property
    def later(self) -> SuiteState | None:
        """A trial, an unfinished run or one in progress, which came after `state`."""
        runs = self.panel.results.runs.get(self.suite_id)
        return runs.beside if runs and runs.whole and not self.run_id else None

    @property
    def figures(self) -> SuiteResult:
        """Of `state`, measured against `before`."""
        if (state := self.state) is None:
            return SuiteResult(id=self.suite_id)
        if (other := self.against) is None or _was_measured_against(state, other):
            return state.figures
        return self.cached("figures", state, lambda: state.reopened().against(other.reopened()))

    @property
    def before(self) -> SuiteState | None:
        """None where there is no baseline, or its run's record is not on this machine."""
        if self.against or (state := self.state) is None:
            return self.against
        if state.variant is not None:
            return state.of_variant(None)
        run_id = state.figures.baseline_run_id
        return self.panel.results.state(self.suite_id, run_id) if run_id else None

    @property
    def outcome(self) -> TrialOutcome | None:
        if (later := self.later) is None or (state := self.state) is None:
            return None
        return self.cached("outcome", self.inputs, lambda: trial_outcome(later, state))

    @property
    def inputs(self) -> Hashable:
        """Equal for as long as the runs and the decisions are the same."""
        return self.state, self.later, self.panel.decision_count

    @property
    def moves(self) -> dict[str, tuple[Drop, bool]]:
        """The cases whose score differs from `before`, each with whether it got better."""
        found = self.figures

        def collect() -> dict[str, tuple[Drop, bool]]:
            moved = [*((rise, True) for rise in found.rises), *((drop, False) for drop in found.drops)]
            return {move[0].case_id: move for move in sorted(moved, key=lambda move: move[0].confirmed)}

        return self.cached("moves", self.state, collect)

    def case(self, case_id: str) -> Case | None:
        """As it was last run, else as the dataset has it."""
        ran = (state.case(case_id) for state in (self.later, self.state) if state)
        suite = self.panel.suite(self.suite_id)
        return next(filter(None, ran), None) or (suite.dataset.cases.get(case_id) if suite else None)

    def answers(self, case_id: str) -> list[Answer]:
        """Those of the later run first, and those of other variants last. One that both runs gave shows once."""
        states = [state for state in (self.later, self.state) if state]
        if self.variant is None:
            states += [state.of_variant(variant) for state in states for variant in state.setup.variants]
        distinct: dict[object, Answer] = {}
        for answer in (answer for state in states for answer in answers_to(state, case_id)):
            distinct.setdefault((answer.key[1:], answer.marks[0]), answer)
        return list(distinct.values())

    def matching(self, query: str) -> set[str] | None:
        """The cases for which every word holds in one of the runs. None where the query has no word yet."""
        found = [self._matching_word(index, word) for index, word in enumerate(filter_words(query))]
        return set.intersection(*found) if found else None

    def _matching_word(self, index: int, word: str) -> set[str]:
        state, later, is_term = self.state, self.later, word.startswith("is:")
        found: set[str] = set()
        if state:
            inputs = state, word, is_term and self.panel.decision_count
            found = self.cached(f"word {index}", inputs, lambda: matching(state, word, self.figures))
        if word == "is:fixed":
            return found.union(self.outcome.fixed if self.outcome else ())
        return found | matching(later, word) if later else found
