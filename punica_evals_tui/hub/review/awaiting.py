"""One run's answers as a person sees them: the same answer to the same case is one row."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

from punica_evals_tui.datatypes.cases import (
    Case,
    Decision,
    Ruling,
    by_answer,
    calls_made,
    is_tied,
    lookalike_hash,
    majority,
    now,
    person,
)
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.datatypes.jsontext import digest
from punica_evals_tui.datatypes.samples import Sample
from punica_evals_tui.hub.analysis.verdict import PeoplesPart
from punica_evals_tui.store.dataset_edits import NewDecision
from punica_evals_tui.store.records import SuiteRecord

# By case id, as the dataset has them now.
Decisions = Mapping[str, tuple[Decision, ...]]


@dataclass(eq=False)
class Row:
    """One distinct answer to one case. The answer and the case are read from the record only when asked for."""

    record: SuiteRecord
    variant: str | None
    position: int
    case_id: str
    input_hash: str
    answer_hash: int
    # Every engine declined it, at least once.
    unjudged: bool = False
    # It was drawn for a person to check the engines by.
    spot_check: bool = False
    # Its place in that draw, from 1. Spot checks are listed in this order, since they count only up to the first gap.
    draw_rank: int = 0
    # One for each person who decided it.
    decisions: tuple[Decision, ...] = ()
    # Every decision of its case when the row was made, so that a write can tell what the person had not seen.
    shown: tuple[Decision, ...] = ()
    # It is undecided, and another answer to this case was rejected.
    after_rejection: bool = False

    @property
    def suite(self) -> str:
        return self.record.id

    @property
    def run_id(self) -> str:
        return self.record.header.id

    @property
    def key(self) -> tuple[str, str, str, int]:
        """The same in every run that has this answer."""
        return self.record.id, self.case_id, self.input_hash, self.answer_hash

    @property
    def decision(self) -> Decision | None:
        """The one that counts: the majority's, and on a tie a rejection."""
        return majority(self.decisions)

    @property
    def tied(self) -> bool:
        return is_tied(self.decisions)

    @property
    def awaiting(self) -> bool:
        return self.tied if self.decisions else self.unjudged or self.spot_check

    def decision_by(self, name: str) -> Decision | None:
        return next((decision for decision in self.decisions if decision.is_by(name)), None)

    def new_decision(self, verdict: Ruling, by: str, note: str | None = None) -> NewDecision:
        """To write with `write_decisions`. Without a note, the person's earlier one stays if its verdict does."""
        earlier = self.decision_by(by)
        if note is None:
            note = earlier.note if earlier and earlier.verdict == verdict else ""
        decision = Decision(
            output=self.output,
            verdict=verdict,
            input_hash=self.input_hash,
            note=note,
            by=by,
            at=now(),
            tool_calls=self.tool_calls,
            spot_check=earlier.spot_check if earlier else self.spot_check and not self.unjudged,
        )
        return NewDecision(self.case_id, decision, self.shown)

    @cached_property
    def case(self) -> Case:
        """As it was run; its line may have been edited since."""
        return self.record.case(self.case_id) or Case(self.case_id, None)

    @cached_property
    def samples(self) -> list[Sample]:
        made = self.record.samples(self.case_id, self.variant)
        return [sample for sample in made if sample.error is None and sample.answer_hash == self.answer_hash]

    @property
    def output(self) -> Json:
        return self.samples[0].output if self.samples else None

    @property
    def tool_calls(self) -> tuple[Json, ...]:
        return calls_made(self.samples[0].trace.tool_calls) if self.samples else ()

    @property
    def id(self) -> str:
        """What `decide` takes."""
        return digest([self.suite, self.case_id, self.case.input, self.output, *self.tool_calls])[:12]


class Review:
    """People's decisions about one variant's answers. Only cases with a decision or a spot check are read whole."""

    def __init__(self, record: SuiteRecord, decisions: Decisions, variant: str | None = None) -> None:
        self._record, self._decisions, self._variant = record, decisions, variant
        self._draw = record.spot_check_draw() if variant is None else []
        self._draw_ranks = {sample: rank for rank, sample in enumerate(self._draw, 1)}
        # The cases whose rows are listed first. Fixed now, so that rejecting one row doesn't reshuffle the rest.
        self.flagged: dict[str, bool] = {}
        self._rows: dict[str, list[Row]] = {}
        self._unjudged: list[Row] | None = None
        self._counts: Counter[str] = Counter()
        for case_id in dict.fromkeys([*decisions, *(case_id for case_id, _ in self._draw)]):
            self.flagged[case_id] = any(map(_is_rejection, self.decisions(case_id)))
            self.refresh(case_id)

    def decisions(self, case_id: str) -> tuple[Decision, ...]:
        return self._decisions.get(case_id, ())

    def rows_of(self, case_id: str) -> list[Row]:
        """Every distinct answer to a case, judged or not."""
        return self._rows[case_id] if case_id in self._rows else self._read_rows(case_id)

    def _read_rows(self, case_id: str) -> list[Row]:
        if (found := self._record.position_and_hash(case_id)) is None:
            return []
        position, input_hash = found
        rows: dict[int, Row] = {}
        for number, mark, answer in self._record.marks(case_id, self._variant):
            if answer is not None:
                row = rows.setdefault(answer, Row(self._record, self._variant, position, case_id, input_hash, answer))
                row.unjudged |= mark == "awaiting"
                if rank := self._draw_ranks.get((case_id, number)):
                    row.spot_check, row.draw_rank = True, min(rank, row.draw_rank or rank)
        decisions = self.decisions(case_id)
        standing = by_answer(decisions, input_hash)
        rejected_before = any(map(_is_rejection, decisions))
        for row in rows.values():
            row.shown, row.decisions = decisions, _decisions_on(row, standing)
            row.after_rejection = rejected_before and not row.decisions
        return list(rows.values())

    def refresh(self, case_id: str) -> None:
        """After a decision for that case."""
        self._counts.subtract(_kinds(self._rows.get(case_id, [])))
        self._rows[case_id] = self._read_rows(case_id)
        self._counts.update(_kinds(self._rows[case_id]))

    @cached_property
    def _unjudged_count(self) -> int:
        return self._record.unjudged_count(self._variant)

    def unjudged_rows(self, reader: SuiteRecord | None = None) -> list[Row]:
        """Read once. Another thread passes a `reader` with a connection of its own."""
        if self._unjudged is None:
            found = (reader or self._record).unjudged(self._variant)
            self._unjudged = [Row(self._record, self._variant, *row, unjudged=True) for row in found]
        return self._unjudged

    @property
    def awaiting(self) -> int:
        """Rows that await a person, spot checks among them."""
        return self._answers_awaiting + self._counts["spot_checks_awaiting"]

    @property
    def _answers_awaiting(self) -> int:
        return self._unjudged_count - self._counts["unjudged_decided"] + self._counts["tied"]

    def rows(self, *, decided: bool) -> list[Row]:
        """Those that await a person, and with `decided` the rest too: in the dataset's order, then the draw's."""
        read_whole = self._rows
        rows = [row for row in self.unjudged_rows() if row.case_id not in read_whole]
        rows += [
            row for of_case in read_whole.values() for row in of_case if row.awaiting or (decided and row.decision)
        ]
        rows.sort(key=attrgetter("draw_rank", "position"))
        return rows

    def decided_rows(self) -> list[Row]:
        return sorted((row for rows in self._rows.values() for row in rows if row.decision), key=lambda r: r.position)

    def peoples_part(self) -> PeoplesPart:
        return PeoplesPart(
            awaiting=self._answers_awaiting,
            rejected=self._counts["rejected"],
            decided=self._counts["decided"],
            after_rejection=self._counts["after_rejection"],
            spot_checks_awaiting=self._counts["spot_checks_awaiting"],
            spot_checks_rejected=self._counts["spot_checks_rejected"],
            checked=list(self._checked()),
        )

    def _checked(self) -> Iterator[tuple[Sample, bool]]:
        """Each drawn sample with whether a person passed it, up to the first that is undecided."""
        for case_id, number in self._draw:
            found = ((row, s) for row in self._rows[case_id] if row.decision for s in row.samples if s.number == number)
            row, sample = next(found, (None, None))
            if row is None or row.decision is None or sample is None:
                return
            yield sample, row.decision.verdict == "pass"


def _decisions_on(row: Row, standing: dict[int, tuple[Decision, ...]]) -> tuple[Decision, ...]:
    """Those on this very answer, and from anyone else, a rejection of an answer that reads the same."""
    people = {person(decision.by): decision for decision in standing.get(row.answer_hash, ())}
    for decisions in standing.values():
        for decision in decisions:
            if decision.verdict == "fail" and person(decision.by) not in people and _reads_the_same(row, decision):
                people[person(decision.by)] = decision
    return tuple(people.values())


def _reads_the_same(row: Row, decision: Decision) -> bool:
    return lookalike_hash(row.output, row.tool_calls) == lookalike_hash(decision.output, decision.tool_calls)


def _is_rejection(decision: Decision) -> bool:
    return decision.verdict == "fail" and not decision.spot_check


def _kinds(rows: list[Row]) -> Iterator[str]:
    """The name of each count that these rows add one to."""
    for row in rows:
        if (decision := row.decision) is None:
            if row.after_rejection:
                yield "after_rejection"
            if row.spot_check and not row.unjudged:
                yield "spot_checks_awaiting"
            continue
        yield "decided"
        if row.unjudged:
            yield "unjudged_decided"
        if row.tied:
            yield "tied"
        if decision.verdict == "fail":
            yield "spot_checks_rejected" if decision.spot_check else "rejected"
