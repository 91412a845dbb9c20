"""Each engine against people's decisions, and people against each other: whether a team can trust its judge."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from punica_evals_tui.datatypes.cases import Case, Decision, Ruling, by_answer, person
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.datatypes.metrics import Direction
from punica_evals_tui.datatypes.model import Record
from punica_evals_tui.datatypes.results import Corrected, SuiteResult
from punica_evals_tui.datatypes.rules import Rules
from punica_evals_tui.datatypes.samples import Verdict
from punica_evals_tui.hub.analysis import statistics
from punica_evals_tui.hub.review.awaiting import Row


class Disagreement(Record):
    case_id: str
    output: Json
    engine: Ruling
    person: Ruling
    reason: str
    note: str


class Against(Record):
    """The same engine as an earlier run had it, on the same answers."""

    agreement: float | None
    # The answers on which only today's engine agrees with people, and those on which only the earlier one did.
    fixed: int
    broke: int
    change: Direction
    p_value: float | None
    # Decided answers that one of the two gave no verdict on.
    left_out: int


class Agreement(Record):
    n: int
    agreement: float | None
    kappa: float | None
    differ: list[Disagreement]
    corrected: Corrected | None = None
    against: Against | None = None


class PeoplesAgreement(Record):
    """Over the answers that two people decided."""

    n: int
    agreement: float
    kappa: float | None


class Vote(NamedTuple):
    """An engine's verdict on one distinct answer."""

    passed: bool
    reason: str


class Judged(NamedTuple):
    """An answer that both people and an engine gave a verdict on."""

    case_id: str
    decision: Decision
    vote: Vote

    @property
    def agrees(self) -> bool:
        return self.vote.passed == (self.decision.verdict == "pass")


def vote_of(verdicts: Iterable[Verdict], rules: Rules) -> Vote | None:
    """An answer that came several times counts once, by the engine's majority; a tie fails."""
    votes = [Vote(passed, verdict.reason) for verdict in verdicts if (passed := verdict.outcome(rules)) is not None]
    passes = sum(vote.passed for vote in votes) * 2 > len(votes)
    return next((vote for vote in votes if vote.passed == passes), None)


def agreement(rows: list[Row], result: SuiteResult, rules: Rules) -> dict[str, Agreement]:
    """Over the distinct answers of one run that a person decided and the engine judged."""
    found = {}
    for engine in result.verdicts:
        judged = []
        for row in rows:
            vote = vote_of((sample.verdicts[engine] for sample in row.samples if engine in sample.verdicts), rules)
            if vote and (decision := row.decision):
                judged.append(Judged(row.case_id, decision, vote))
        found[engine] = _agreement_on(judged, corrected=result.corrected.get(engine))
    return found


def agreement_against(pairs: Sequence[tuple[Judged, Judged]], left_out: int) -> Agreement:
    """Each pair is one answer: by today's engine, and by the earlier one."""
    fixed = sum(today.agrees and not earlier.agrees for today, earlier in pairs)
    broke = sum(earlier.agrees and not today.agrees for today, earlier in pairs)
    p_value = statistics.chance_of_at_least(max(fixed, broke), fixed + broke) if fixed or broke else None
    change: Direction = "same" if pairs and p_value is None else "unclear"
    if p_value is not None and p_value <= statistics.ALPHA:
        change = "better" if fixed > broke else "worse"
    against = Against(
        agreement=sum(earlier.agrees for _, earlier in pairs) / len(pairs) if pairs else None,
        fixed=fixed,
        broke=broke,
        change=change,
        p_value=p_value,
        left_out=left_out,
    )
    return _agreement_on([today for today, _ in pairs], against=against)


def _agreement_on(
    judged: list[Judged], corrected: Corrected | None = None, against: Against | None = None
) -> Agreement:
    differ = [
        Disagreement(
            case_id=each.case_id,
            output=each.decision.output,
            engine="pass" if each.vote.passed else "fail",
            person=each.decision.verdict,
            reason=each.vote.reason,
            note=each.decision.note,
        )
        for each in judged
        if not each.agrees
    ]
    pairs = [(each.vote.passed, each.decision.verdict == "pass") for each in judged]
    return Agreement(
        n=len(judged),
        agreement=1 - len(differ) / len(judged) if judged else None,
        kappa=statistics.kappa(pairs) if judged else None,
        differ=differ,
        corrected=corrected,
        against=against,
    )


def between_people(cases: Iterable[Case]) -> PeoplesAgreement | None:
    """Of each answer, the first two who decided it count: a third is mostly asked only where those differ."""
    pairs = []
    for case in cases:
        # They may have decided on an earlier input of the case.
        inputs = dict.fromkeys(decision.input_hash for decision in case.decisions if decision.input_hash) or [""]
        for decisions in (each for known in inputs for each in by_answer(case.decisions, known).values()):
            if len(decisions) >= 2:
                # Kappa goes by how often each side passes, so a person must always be on the same side.
                one, other = sorted(decisions[:2], key=lambda decision: person(decision.by))
                pairs.append((one.verdict == "pass", other.verdict == "pass"))
    if not pairs:
        return None
    same = sum(one == other for one, other in pairs)
    return PeoplesAgreement(n=len(pairs), agreement=same / len(pairs), kappa=statistics.kappa(pairs))
