"""How did each case do? One list, in one order and with one filter, for the panel, `show` and the reports."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Literal, NamedTuple

from punica_evals_tui.datatypes.errors import bad, suggest
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.datatypes.results import Drop, SuiteResult
from punica_evals_tui.datatypes.samples import Mark
from punica_evals_tui.operations.answers import Answer, answers_to, reason_of_worst
from punica_evals_tui.operations.causes import REJECTED, causes_of
from punica_evals_tui.operations.filters import Field, Filter, Kind, Term
from punica_evals_tui.operations.suite_state import MarkCounts, SuiteState
from punica_evals_tui.operations.trials import TrialOutcome, trial_outcome
from punica_evals_tui.store import case_index

REFERENCE = "reference"
EVERY_CASE = Filter()
_NO_SAMPLES = MarkCounts()
_SEARCHES_KEPT = 20


class CaseRow(NamedTuple):
    """What a list shows of a case."""

    id: str
    # One for each sample.
    marks: list[Mark]
    kinds: list[Kind]
    # Why its worst answer did not pass. Empty where all did.
    reason: str
    tags: tuple[str, ...]
    notes: tuple[str, ...]
    # How its score moved since the run that it is measured against.
    move: Drop | None


class Group(NamedTuple):
    """The failed cases that share a cause or a tag."""

    name: str
    by: Literal["cause", "tag"]
    # Worst first.
    case_ids: list[str]

    @property
    def filter(self) -> Filter:
        return Filter((Term(Field(self.by), self.name),))


class Side(NamedTuple):
    """A run whose answers to a case are shown, under a heading."""

    title: str
    state: SuiteState


def cell_filter(engine: str, key: Json) -> Filter:
    """For the cases behind a cell of an engine's table."""
    return Filter((Term(Field.CELL, _cell_name(engine, key)),))


def _cell_name(engine: str, key: Json) -> str:
    return f"{engine} " + (" → ".join(map(as_text, key)) if isinstance(key, list) else as_text(key))


class CaseList:
    """The cases of one run, or of one of its variants.

    It follows decisions, tags and notes as they are made, while the order stays as it was first worked out.
    Make a new one when a run is replaced.
    """

    def __init__(
        self,
        state: SuiteState,
        before: SuiteState | None = None,
        *,
        later: SuiteState | None = None,
        figures: SuiteResult | None = None,
        is_comparison: bool = False,
    ) -> None:
        """`before` is the baseline's run, if its record is here; a variant is measured against its reference.

        `later` is a trial or an unfinished run that came after. `figures` replace those that the run stored.
        """
        self.state, self.later, self._figures = state, later, figures
        self.is_comparison = is_comparison
        self.before = before or (None if state.variant is None else state.of_variant(None))
        self._later_list = CaseList(later) if later else None
        self._variants: dict[str, CaseList] = {}
        self._searches: dict[str, set[str]] = {}

    @classmethod
    def compared(cls, a: SuiteState, b: SuiteState) -> "CaseList":
        """B's cases, with A in the baseline's place. It reads every case's scores, so it may take a while."""
        return cls(b, a, figures=b.against(a), is_comparison=True)

    @property
    def figures(self) -> SuiteResult:
        return self._figures or self.state.figures

    @property
    def variant_ids(self) -> list[str]:
        """Those that are shown beside these cases."""
        return [] if self.is_comparison or self.state.variant is not None else list(self.state.setup.variants)

    def of_variant(self, name: str) -> "CaseList":
        """That variant's cases, measured against the reference. Raises BadInput."""
        known = {variant.casefold(): variant for variant in self.state.setup.variants}
        variant = name if name in self.state.setup.variants else known.get(name.casefold())
        if variant is None:
            if name.casefold() == REFERENCE:
                return self
            raise bad(f"run {self.state.header.id} has no variant '{name}'", suggest(name, known.values()))
        if variant not in self._variants:
            self._variants[variant] = CaseList(self.state.of_variant(variant))
        return self._variants[variant]

    @cached_property
    def regressed(self) -> dict[str, Drop]:
        """The cases that got worse beyond noise, worst first."""
        return {drop.case_id: drop for drop in self.figures.drops if drop.confirmed}

    @cached_property
    def fixed(self) -> dict[str, Drop]:
        return {rise.case_id: rise for rise in self.figures.rises if rise.confirmed}

    @cached_property
    def _flaky(self) -> set[str]:
        return set(self.figures.flaky)

    @cached_property
    def disputed(self) -> dict[str, float]:
        """The cases on which the variants differ, each with the gap between the best and the worst of them."""
        if not self.variant_ids:
            return {}
        scores: dict[str, list[float]] = {}
        for state in (self.state, *map(self.state.of_variant, self.variant_ids)):
            for case_id, score in _case_scores(state).items():
                scores.setdefault(case_id, []).append(score)
        return {case_id: max(each) - min(each) for case_id, each in scores.items() if max(each) > min(each)}

    @property
    def trial(self) -> TrialOutcome | None:
        """How the later run's cases did, against this one's."""
        return trial_outcome(self.later, self.state) if self.later else None

    @cached_property
    def worst_first(self) -> list[str]:
        """Regressed cases, those on which variants differ, then by how many samples failed or await a person."""
        ordered = self._by_badness(self.state.case_ids)
        return list(dict.fromkeys([*self.regressed, *ordered, *(self.later.case_ids if self.later else ())]))

    def _by_badness(self, case_ids: Iterable[str]) -> list[str]:
        counts, disputed = self.state.mark_counts(), self.disputed
        alike: dict[tuple[float, int, int], list[str]] = defaultdict(list)
        for case_id in case_ids:
            counted = counts.get(case_id, _NO_SAMPLES)
            alike[disputed.get(case_id, 0), counted.failed + counted.errors, counted.awaiting].append(case_id)
        return [case_id for badness in sorted(alike, reverse=True) for case_id in alike[badness]]

    def chosen_by(self, where: Filter) -> "CaseList":
        """The list of the variant that the filter names, else this one."""
        variant = where.value_of(Field.VARIANT)
        return self if variant is None else self.of_variant(variant)

    def ids(self, where: Filter = EVERY_CASE) -> list[str]:
        """The matching cases, worst first. Raises BadInput for a variant or a metric that the run lacks."""
        self.require_known(where)
        listed, metric = self.chosen_by(where), where.value_of(Field.BY)
        ordered = listed.worst_first if metric is None else listed._by_mean(metric)
        if not where.conditions:
            return ordered
        found = self.matching(where)
        return [case_id for case_id in ordered if case_id in found]

    def _by_mean(self, metric: str) -> list[str]:
        """Cases without that score come last."""
        means = self.state.case_means(metric)
        having = [case_id for case_id in self.state.case_ids if case_id in means]
        having.sort(key=means.__getitem__, reverse=self.figures.metrics[metric].lower_is_better)
        return list(dict.fromkeys([*having, *self.worst_first]))

    def require_known(self, where: Filter) -> None:
        """Raises BadInput if the filter names a variant or a metric that the run lacks."""
        metrics, metric = self.chosen_by(where).figures.metrics, where.value_of(Field.BY)
        if metric is not None and metric not in metrics:
            raise bad(f"run {self.state.header.id} has no metric '{metric}'", suggest(metric, metrics))

    @property
    def failed_count(self) -> int:
        alike = Counter(self.state.mark_counts().values())
        return sum(cases for counted, cases in alike.items() if counted.bad)

    def failed(self, among: Iterable[str] | None = None) -> list[str]:
        """The cases with a failed answer or an error, worst first."""
        found = self._of_kind(Kind.FAILED)
        if among is not None:
            found.intersection_update(among)
        ordered = self._by_badness(case_id for case_id in self.state.case_ids if case_id in found)
        return [case_id for case_id in dict.fromkeys([*self.regressed, *ordered]) if case_id in found]

    def matching(self, where: Filter) -> set[str]:
        """The cases for which each term holds, in this run or in the later one. Raises BadInput."""
        listed = self.chosen_by(where)
        found = [listed._with_term(term) for term in where.conditions]
        return set.intersection(*found) if found else set(listed.worst_first)

    def _with_term(self, term: Term) -> set[str]:
        wanted = term.value.casefold()
        match term.field:
            case Field.IS:
                found = self._of_kind(Kind(wanted))
            case Field.CATEGORY:
                found = self.state.record.case_ids_in(wanted)
            case Field.TAG:
                found = _named(self._tagged(), wanted)
            case Field.CAUSE:
                found = self._with_cause(wanted)
            case Field.ID:
                found = {case_id for case_id in (term.value, *term.value.split(",")) if self.state.has_case(case_id)}
            case Field.CELL:
                found = _named(self._cells, wanted)
            case _:
                found = self._with_word(term.value)
        if self._later_list is None:
            return found
        if term == Term(Field.IS, Kind.FIXED):
            return found.union(trial_outcome(self._later_list.state, self.state).fixed)
        return found | self._later_list._with_term(term)

    def _of_kind(self, kind: Kind) -> set[str]:
        if kind is Kind.AWAITING:
            return {row.case_id for row in self.state.review.rows(decided=False)}
        if kind is Kind.DECIDED:
            return {row.case_id for row in self.state.review.decided_rows()}
        if kind is Kind.OVERRULED:
            return {case_id for case_id in self.state.annotated() if self.state.is_overruled(case_id)}
        if kind in (Kind.FAILED, Kind.ERROR, Kind.PASSED):
            counts = self.state.mark_counts()
            fitting = {counted for counted in set(counts.values()) if kind in _kinds_by_marks(counted)}
            return {case_id for case_id, counted in counts.items() if counted in fitting}
        return set(self._by_figures()[kind])

    def _by_figures(self) -> dict[Kind, dict[str, Drop] | dict[str, float] | set[str]]:
        return {
            Kind.REGRESSED: self.regressed,
            Kind.DISPUTED: self.disputed,
            Kind.FLAKY: self._flaky,
            Kind.FIXED: self.fixed,
        }

    def _with_word(self, word: str) -> set[str]:
        if word not in self._searches:
            if len(self._searches) >= _SEARCHES_KEPT:
                self._searches.clear()
            self._searches[word] = self.state.record.search(word)
        notes = {case_id: " ".join(self.state.notes(case_id)) for case_id in self.state.annotated()}
        in_notes = (case_id for case_id, text in notes.items() if word.casefold() in text.casefold())
        return self._searches[word].union(in_notes)

    def _with_cause(self, wanted: str) -> set[str]:
        """A whole cause stands for itself alone, so that `contains` doesn't bring `containsAny` along."""
        causes = self._caused()
        return _named(causes, wanted) or _joined(ids for name, ids in causes.items() if wanted in name.casefold())

    def _tagged(self) -> dict[str, set[str]]:
        tagged: dict[str, set[str]] = {}
        for case_id in self.state.annotated():
            for tag in self.state.tags(case_id):
                tagged.setdefault(tag, set()).add(case_id)
        return tagged

    @cached_property
    def _stored_causes(self) -> dict[str, set[str]]:
        caused: dict[str, set[str]] = {}
        for failure in case_index.failures(self.state.record, self.state.variant):
            for cause in causes_of(failure):
                caused.setdefault(cause, set()).update(failure.case_ids)
        return caused

    def _caused(self) -> dict[str, set[str]]:
        rejected = {case_id for case_id in self.state.annotated() if "fail" in self.state.rulings(case_id).values()}
        return self._stored_causes | ({REJECTED: rejected} if rejected else {})

    @cached_property
    def _cells(self) -> dict[str, set[str]]:
        cells: dict[str, set[str]] = {}
        for case_id, engine, key in case_index.summary_keys(self.state.record, self.state.variant):
            cells.setdefault(_cell_name(engine, key), set()).add(case_id)
        return cells

    def groups(self, among: Iterable[str] | None = None) -> list[Group]:
        """The failed cases by cause and by tag, largest first. A case is in every group that fits it."""
        rank = {case_id: place for place, case_id in enumerate(self.failed(among))}

        def grouped(by: Literal["cause", "tag"], named: dict[str, set[str]]) -> list[Group]:
            return [Group(name, by, sorted(rank.keys() & ids, key=rank.__getitem__)) for name, ids in named.items()]

        groups = [*grouped("cause", self._caused()), *grouped("tag", self._tagged())]
        return sorted((group for group in groups if group.case_ids), key=lambda g: (-len(g.case_ids), g.by, g.name))

    def named_terms(self) -> dict[str, list[Term]]:
        """By case, the causes, tags and cells that match it, for a page that filters by itself."""
        terms: dict[str, list[Term]] = {}
        for part, named in ((Field.CAUSE, self._caused()), (Field.TAG, self._tagged()), (Field.CELL, self._cells)):
            for name, case_ids in named.items():
                for case_id in case_ids:
                    terms.setdefault(case_id, []).append(Term(part, name))
        return terms

    def kinds_of(self, case_id: str) -> list[Kind]:
        kinds = _kinds_by_marks(MarkCounts.of(self.state.marks(case_id)))
        kinds.update(kind for kind, case_ids in self._by_figures().items() if case_id in case_ids)
        if any(row.awaiting for row in self.state.rows_of(case_id)):
            kinds.add(Kind.AWAITING)
        if self.state.rulings(case_id):
            kinds.add(Kind.DECIDED)
        if self.state.is_overruled(case_id):
            kinds.add(Kind.OVERRULED)
        return [kind for kind in Kind if kind in kinds]

    def reason(self, case_id: str) -> str:
        """Why its worst answer did not pass. Empty where all did."""
        return reason_of_worst(self.state, case_id, has_regressed=case_id in self.regressed)

    def row(self, case_id: str) -> CaseRow:
        """Reads only this case, so ask only for the rows in view."""
        state = self.state
        move = self.regressed.get(case_id) or self.fixed.get(case_id)
        marks, kinds = state.marks(case_id), self.kinds_of(case_id)
        return CaseRow(case_id, marks, kinds, self.reason(case_id), state.tags(case_id), state.notes(case_id), move)

    def sides(self, case_id: str) -> list[Side]:
        """The runs whose answers belong side by side for this case, the earlier on the left."""
        tried = self.later if self.later and self.later.has_case(case_id) else None
        run = tried or self.state
        sides: list[tuple[str, SuiteState | None]]
        if tried and not tried.setup.variants:
            sides = [("Before", self.state), ("Now", tried)]
        elif self.is_comparison:
            sides = [("A", self.before), ("B", self.state)]
        elif self.state.variant is not None:
            sides = [(REFERENCE, self.before), (self.state.variant, self.state)]
        else:
            has_moved = case_id in self.regressed or case_id in self.fixed
            sides = [("Baseline", self.before if has_moved else None)]
            sides.append((REFERENCE if run.setup.variants else "This run", run))
            sides += [(variant, run.of_variant(variant)) for variant in run.setup.variants]
        return [Side(title, state) for title, state in sides if state and state.has_case(case_id)]

    def answers(self, case_id: str) -> list[Answer]:
        """Those of the later run first, and those of other variants last. One that both runs gave shows once."""
        states = [state for state in (self.later, self.state) if state]
        if self.state.variant is None:
            states += [state.of_variant(variant) for state in states for variant in state.setup.variants]
        distinct: dict[object, Answer] = {}
        for state in states:
            for answer in answers_to(state, case_id):
                distinct.setdefault((answer.key, answer.mark), answer)
        return list(distinct.values())


def _kinds_by_marks(counted: MarkCounts) -> set[Kind]:
    holds = {Kind.FAILED: counted.bad > 0, Kind.ERROR: counted.errors > 0, Kind.PASSED: counted.all_passed}
    return {kind for kind in holds if holds[kind]}


def _case_scores(state: SuiteState) -> dict[str, float]:
    """Each case's share of passes or, where the engines give only scores, its mean of the lead metric."""
    counts, lead = state.mark_counts(), state.figures.lead_metric
    scores = state.case_means(lead) if lead and any(counted.scored for counted in counts.values()) else {}
    for case_id, counted in counts.items():
        if judged := counted.passed + counted.bad:
            scores[case_id] = counted.passed / judged
    return scores


def _named(case_ids_by_name: dict[str, set[str]], wanted: str) -> set[str]:
    return _joined(case_ids for name, case_ids in case_ids_by_name.items() if name.casefold() == wanted)


def _joined(sets: Iterable[set[str]]) -> set[str]:
    return set[str]().union(*sets)
