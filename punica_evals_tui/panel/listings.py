"""What a list holds: the tree of suites, the cases of a run, or the answers that await a person."""

import re
from collections.abc import Collection, Hashable, Iterable, Sequence
from itertools import compress, islice
from typing import NamedTuple

from rich.text import Text

from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.datatypes.runs import Approval
from punica_evals_tui.display.text import line, lines
from punica_evals_tui.operations.answers import Answer, answers_to
from punica_evals_tui.operations.filters import Field, Filter, Kind, Term
from punica_evals_tui.operations.people import rows_for
from punica_evals_tui.operations.suite_state import Row
from punica_evals_tui.panel.inspection import Inspection
from punica_evals_tui.panel.pages import rows, runs
from punica_evals_tui.panel.session import Session

# Terms that choose what is listed, which only the panel has.
PANEL_TERMS = {
    "run:ID": "lists that run, and not the last",
    "against:ID": "compares it with that run",
    "for:me": "in Awaiting, what I haven't decided, with others' verdicts hidden",
}
_PANEL_TERM = re.compile(r"(?<!\S)(run|against|for):(\S*)")
# Up to this many rows, a filter's words are looked for in each row's own answer, and not in any of its case's.
_READ_FOR_FILTER = 300


class Item(NamedTuple):
    """A row of a list: a suite, one of its cases, or one answer or blocked call of that case."""

    suite: str
    case_id: str | None = None
    answer: Hashable = None

    def is_of_case(self, other: "Item") -> bool:
        return self.case_id == other.case_id and self.suite == other.suite


def _parsed(text: str, *allowed: str) -> tuple[dict[str, str], Filter]:
    """The panel's own terms by name, and the others."""
    own = dict(_PANEL_TERM.findall(text))
    if misplaced := own.keys() - allowed:
        raise bad(f"{min(misplaced)}: doesn't apply to this list")
    return own, Filter.parse(_PANEL_TERM.sub("", text), typing=True)


def _without_word(where: Filter, word: str) -> Filter:
    """A suite's name holds for all its rows."""
    return Filter(tuple(t for t in where.terms if (t.field, t.value.casefold()) != (Field.WORD, word.casefold())))


class Listing:
    """The rows of a list. Each is drawn, and its answers are read, only when it is on screen."""

    def __init__(self, panel: Session) -> None:
        self.panel = panel

    def items(self, filter_text: str) -> Sequence[Item]:
        """Called again when the data or the filter changes. Raises BadInput for a faulty filter."""
        raise NotImplementedError

    def items_after_write(self, items: Sequence[Item], case_ids: Collection[str]) -> Sequence[Item]:
        """Rows stay where they are as their cases are decided, tagged or noted."""
        return items

    def inspection_of(self, item: Item | None) -> Inspection | None:
        raise NotImplementedError

    def draw(self, item: Item, width: int) -> Text:
        raise NotImplementedError

    def answers(self, item: Item) -> list[Answer]:
        inspection = self.inspection_of(item)
        return inspection.answers(item.case_id) if inspection and item.case_id is not None else []

    def approval(self, item: Item) -> Approval | None:
        return None

    def is_blind(self, row: Row | None) -> bool:
        """Whether all verdicts on that answer are hidden until the person has decided it."""
        return False

    def banner(self, width: int) -> Text | None:
        """Stands above the list."""
        return None

    def when_empty(self) -> Text:
        return Text("No case is in this list.", "dim")


class SuiteTree(Listing):
    """The suites, each with its cases under it where it is unfolded."""

    def __init__(self, panel: Session) -> None:
        super().__init__(panel)
        self.unfolded: set[str] = set()
        self._is_first = True
        self._inspections: dict[str, Inspection] = {}
        self._rows: dict[str, rows.CaseRows] = {}

    def of_suite(self, suite_id: str) -> Inspection:
        if suite_id not in self._inspections:
            self._inspections[suite_id] = Inspection(self.panel, suite_id)
        return self._inspections[suite_id]

    def inspection_of(self, item: Item | None) -> Inspection | None:
        return self.of_suite(item.suite) if item else None

    def items(self, filter_text: str) -> list[Item]:
        suites, (_, where) = self.panel.results.runs, _parsed(filter_text)
        if self._is_first and suites:
            # With several suites, the suites themselves are what one wants to see first.
            self.unfolded, self._is_first = set(suites) if len(suites) == 1 else set(), False
        found = []
        for name in suites:
            ids = self._cases_of(name, _without_word(where, name)) if name in self.unfolded else []
            if ids or not where or rows.suite_matches(self.of_suite(name), where):
                found += [Item(name), *(Item(name, case_id) for case_id in ids)]
        return found

    def _cases_of(self, suite_id: str, where: Filter) -> Collection[str]:
        suite, inspection = self.panel.suite(suite_id), self.of_suite(suite_id)
        cases = suite.dataset.cases if suite else {}
        self._rows[suite_id] = rows.CaseRows(inspection, cases)
        if not where.conditions:
            return cases
        found = inspection.cases.matching(where) if inspection.cases else set()
        ran = set(inspection.state.case_ids) if inspection.state else set()
        for case in (case for case in cases.values() if case.id not in ran):
            named = [Term(Field.CATEGORY, case.category), *(Term(Field.TAG, tag) for tag in case.tags)]
            if where.holds_for(f"{case.id} {as_text(case.input)}", (), named):
                found.add(case.id)
        return [name for name in cases if name in found]

    def draw(self, item: Item, width: int) -> Text:
        if item.case_id is None:
            return rows.suite_row(self.of_suite(item.suite), item.suite in self.unfolded, width)
        return Text("  ") + self._rows[item.suite].draw(item.case_id, width - 2)


class RunCases(Listing):
    """The cases of one suite's run, worst first."""

    def __init__(self, panel: Session, suite_id: str) -> None:
        super().__init__(panel)
        self._inspection = Inspection(panel, suite_id)
        self._rows = rows.CaseRows(self._inspection, ())
        self._cause: str | None = None

    def inspection_of(self, item: Item | None) -> Inspection:
        return self._inspection

    def answers(self, item: Item) -> list[Answer]:
        """In the list of one kind of failure, an answer that failed in that way comes first."""
        found = super().answers(item)
        alike = [one for one in found if any(said.cause == self._cause for said in one.sample.verdicts.values())]
        return [*alike, *(one for one in found if one not in alike)] if self._cause else found

    def _choose(self, run_id: str | None, against_id: str | None, variant: str | None) -> Inspection:
        now = self._inspection
        for wanted in filter(None, (run_id, against_id)):
            if self.panel.results.state(now.suite_id, wanted) is None:
                raise bad(f"there is no run {wanted} of '{now.suite_id}' here", "h lists its runs.")
        if (run_id, against_id, variant) != (now.run_id, now.against_id, now.variant):
            self._inspection = Inspection(self.panel, now.suite_id, run_id, variant=variant, against_id=against_id)
        return self._inspection

    def items(self, filter_text: str) -> list[Item]:
        own, where = _parsed(filter_text, "run", "against")
        inspection = self._choose(own.get("run") or None, own.get("against") or None, where.value_of(Field.VARIANT))
        if inspection.cases is None or inspection.is_comparing:
            return []
        ids, self._cause = inspection.cases.ids(where), where.value_of(Field.CAUSE)
        self._rows = rows.CaseRows(inspection, ids, where, grid=True)
        return [Item(inspection.suite_id, case_id) for case_id in ids]

    def draw(self, item: Item, width: int) -> Text:
        return self._rows.draw(item.case_id or "", width)

    def banner(self, width: int) -> Text | None:
        return runs.list_banner(self._inspection, width)

    def when_empty(self) -> Text:
        return Text("Comparing the two runs…", "dim") if self._inspection.is_comparing else super().when_empty()


class Awaiting(Listing):
    """Undecided answers, spot checks, ties and blocked calls, from all suites."""

    def __init__(self, panel: Session) -> None:
        super().__init__(panel)
        # It keeps the rows of the cases that were written to from this list, so that an undo finds their places.
        self._all: dict[Item, Row | Approval] = {}
        self._is_listed: dict[Item, bool] = {}
        self._written: set[str] = set()
        self._inspections: dict[tuple[str, str, str | None], Inspection] = {}
        self._with_decided = self._for_me = False
        self._id_width = 0
        self._last_suite: str | None = None

    def _inspection_for(self, one: Row | Approval) -> Inspection:
        source = one.suite, one.run_id, one.variant
        if source not in self._inspections:
            self._inspections[source] = Inspection(
                self.panel, one.suite, one.run_id, variant=one.variant, compares=False
            )
        return self._inspections[source]

    def inspection_of(self, item: Item | None) -> Inspection | None:
        return self._inspection_for(self._all[item]) if item in self._all else None

    def items(self, filter_text: str) -> list[Item]:
        own, where = _parsed(filter_text, "for")
        if not "me".startswith(own.get("for", "")):
            raise bad("for: takes only me", "The panel decides under git's user.name.")
        self._for_me, self._with_decided = "for" in own, Term(Field.IS, Kind.DECIDED) in where.terms
        found = [one for one in self._candidates() if one.case_id in self._written or self._belongs(one)]
        if where:
            found = self._filtered(found, where)
        self._all = {Item(one.suite, one.case_id, one.key if isinstance(one, Row) else one.id): one for one in found}
        # It only grows, so that the column holds still as rows go.
        self._id_width = max(self._id_width, rows.id_width(one.case_id for one in islice(found, 500)))
        self._is_listed = dict.fromkeys(self._all, True)
        self._is_listed |= {item: self._belongs(one) for item, one in self._all.items() if one.case_id in self._written}
        return list(compress(self._is_listed, self._is_listed.values()))

    def _candidates(self) -> Sequence[Row | Approval]:
        if self._for_me:
            return rows_for(self.panel.results, self.panel.results.user)
        return self.panel.results.rows(decided=self._with_decided or bool(self._written))

    def _belongs(self, one: Row | Approval) -> bool:
        if isinstance(one, Approval):
            return one.id not in self.panel.runs.answered
        if self._for_me:
            return one.decision_by(self.panel.results.user) is None
        return bool(one.decisions) if self._with_decided else one.awaiting

    def _filtered(self, found: Iterable[Row | Approval], where: Filter) -> list[Row | Approval]:
        matching: dict[Inspection, set[str]] = {}

        def case_matches(one: Row | Approval) -> bool:
            # Asking the run about a blind row would give its verdict away.
            if isinstance(one, Approval) or self.is_blind(one):
                return self._holds_itself(one, where)
            if (inspection := self._inspection_for(one)) not in matching:
                cases = inspection.cases
                matching[inspection] = cases.matching(_without_word(where, one.suite)) if cases else set()
            return one.case_id in matching[inspection]

        kept = [one for one in found if case_matches(one)]
        if len(kept) > _READ_FOR_FILTER:
            return kept
        words = Filter(tuple(term for term in where.terms if term.field is Field.WORD))
        return [one for one in kept if self._holds_itself(one, words)]

    def _holds_itself(self, one: Row | Approval, where: Filter) -> bool:
        if isinstance(one, Approval):
            said = f"{one.suite} {one.case_id} {one.capability} {as_text(one.payload)}"
            return where.holds_for(said, [Kind.AWAITING])
        said = f"{one.suite} {one.case_id} {as_text(one.case.input)} {as_text(one.output)}"
        if not self.is_blind(one) and (state := self._inspection_for(one).state):
            said = " ".join([said, one.samples[0].reason, *state.notes(one.case_id)])
        return where.holds_for(said, [Kind.AWAITING], [Term(Field.CATEGORY, one.case.category)])

    def items_after_write(self, items: Sequence[Item], case_ids: Collection[str]) -> Sequence[Item]:
        """Only those cases' rows are read again: listing 10,000 anew would hold up the key."""
        touched = [(item, one) for item, one in self._all.items() if item.case_id in case_ids and isinstance(one, Row)]
        for item, old in touched:
            state = self._inspection_for(old).state
            new = next((row for row in state.rows_of(old.case_id) if row.key == old.key), old) if state else old
            self._all[item], self._last_suite = new, item.suite
            self._is_listed[item] = self._belongs(new)
        self._written.update(case_ids)
        return list(compress(self._is_listed, self._is_listed.values()))

    def answers(self, item: Item) -> list[Answer]:
        row = self._all.get(item)
        if not isinstance(row, Row) or (state := self._inspection_for(row).state) is None:
            return []
        return [answer for answer in answers_to(state, row.case_id) if answer.row and answer.row.key == row.key]

    def approval(self, item: Item) -> Approval | None:
        return one if isinstance(one := self._all.get(item), Approval) else None

    def is_blind(self, row: Row | None) -> bool:
        return row is not None and (self._for_me or (row.spot_check and not row.decisions))

    def draw(self, item: Item, width: int) -> Text:
        one = self._all[item]
        name = rows.id_cell(one.case_id, self._id_width, width)
        if isinstance(one, Approval):
            return Text.assemble(("» ", "bold blue"), name, "  ", line(f"approve {one.capability}?", "blue"))
        return rows.answer_row(one, self._inspection_for(one).state, name, width, blind=self.is_blind(one))

    def banner(self, width: int) -> Text | None:
        """The verdict of the suite that was last decided on."""
        if self._last_suite not in self.panel.results.runs or self._for_me:
            return Text("y passes an answer and n fails it. Each decision is saved at once.", "dim")
        return runs.verdict_line(Inspection(self.panel, self._last_suite or ""), width, named=True)

    def when_empty(self) -> Text:
        if not any(suite.latest for suite in self.panel.results.runs.values()):
            return Text("Nothing has run yet, so nothing awaits a person.", "bold")
        more = " More may come while the run goes." if self.panel.runs.active else ""
        advice = "The filter is:decided lists what was decided, and for:me what only others have."
        return lines(line(f"Nothing awaits a person.{more}", "bold"), line(advice, "dim"))
