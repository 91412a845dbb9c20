"""Each engine against people's decisions: whether a team can trust its judge."""

from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.datatypes.model import Record
from punica_evals_tui.datatypes.results import Corrected, SuiteResult
from punica_evals_tui.datatypes.rules import Rules
from punica_evals_tui.hub.analysis import statistics
from punica_evals_tui.hub.review.awaiting import Row


class Disagreement(Record):
    case_id: str
    output: Json
    engine: str
    person: str
    reason: str
    note: str


class Agreement(Record):
    n: int
    agreement: float | None
    kappa: float | None
    differ: list[Disagreement]
    corrected: Corrected | None = None


def agreement(rows: list[Row], result: SuiteResult, rules: Rules) -> dict[str, Agreement]:
    """Over the distinct answers of one run that a person decided and the engine judged."""
    return {
        engine: _of_engine(rules, engine, rows).model_copy(update={"corrected": result.corrected.get(engine)})
        for engine in result.verdicts
    }


def _of_engine(rules: Rules, engine: str, rows: list[Row]) -> Agreement:
    pairs, differ = [], []
    for row in rows:
        verdicts = [sample.verdicts[engine] for sample in row.samples if engine in sample.verdicts]
        votes = [(vote, verdict) for verdict in verdicts if (vote := verdict.outcome(rules)) is not None]
        if row.decision is None or not votes:
            continue
        # An answer that came several times counts once, by the engine's majority; a tie fails.
        passed = sum(vote for vote, _ in votes) * 2 > len(votes)
        pairs.append((passed, row.decision.verdict == "pass"))
        if pairs[-1][0] != pairs[-1][1]:
            differ.append(
                Disagreement(
                    case_id=row.case_id,
                    output=row.output,
                    engine="pass" if passed else "fail",
                    person=row.decision.verdict,
                    reason=next(verdict.reason for vote, verdict in votes if vote == passed),
                    note=row.decision.note,
                )
            )
    if not pairs:
        return Agreement(n=0, agreement=None, kappa=None, differ=[])
    return Agreement(n=len(pairs), agreement=1 - len(differ) / len(pairs), kappa=statistics.kappa(pairs), differ=differ)
