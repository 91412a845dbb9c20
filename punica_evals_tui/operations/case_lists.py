"""A run's cases as lists: worst first, filtered, and a trial against the whole run before it."""

from dataclasses import dataclass

from punica_evals_tui.datatypes.errors import bad, suggest
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.operations.suite_state import SuiteState

TERMS = ("is:failed", "is:passed", "is:error", "is:regressed", "is:fixed", "is:flaky", "is:awaiting")


def worst_first(state: SuiteState, metric: str | None = None) -> list[str]:
    """Case ids by their mean of one metric; else regressions first, then by how many samples failed."""
    if metric is not None:
        means, known = state.case_means(metric), state.figures.metrics.get(metric)
        sign = -1 if known and known.lower_is_better else 1
        return sorted((name for name in state.case_ids if name in means), key=lambda name: sign * means[name])
    fell = dict.fromkeys(drop.case_id for drop in state.figures.drops if drop.confirmed)
    letters = state.mark_letters()
    badness = {marks: marks.count("f") + marks.count("e") + marks.count("a") / 1001 for marks in set(letters.values())}
    rank = {name: -badness[marks] for name, marks in letters.items()}
    return [*fell, *sorted((name for name in state.case_ids if name not in fell), key=lambda name: rank.get(name, 0))]


def matching(state: SuiteState, query: str, compared: SuiteResult | None = None) -> set[str]:
    """The cases for which every word and term holds. `compared` says what regressed, if not the run's own figures.

    Raises BadInput for an unknown `is:` term.
    """
    found = set(state.case_ids)
    for word in query.split():
        if word.casefold().startswith("is:"):
            found &= _with_term(state, word.casefold(), compared or state.figures)
        elif word.casefold().startswith("category:"):
            found &= state.record.case_ids_in(word.partition(":")[2])
        else:
            found &= state.record.search(word)
    return found


def _with_term(state: SuiteState, term: str, figures: SuiteResult) -> set[str]:
    match term:
        case "is:regressed":
            return {drop.case_id for drop in figures.drops if drop.confirmed}
        case "is:fixed":
            return {rise.case_id for rise in figures.rises if rise.confirmed}
        case "is:flaky":
            return set(figures.flaky)
        case "is:awaiting":
            return {row.case_id for row in state.review.rows(decided=False)}
        case "is:passed":
            return {name for name, marks in state.mark_letters().items() if set(marks) == {"p"}}
        case "is:failed" | "is:error":
            return {name for name, marks in state.mark_letters().items() if term[3] in marks}
    raise bad(f"there is no filter '{term}'", suggest(term, TERMS))


@dataclass(frozen=True)
class TrialOutcome:
    """A trial's cases, by whether any of their samples failed before and now."""

    fixed: list[str]
    still_failing: list[str]
    broken: list[str]
    still_passing: list[str]
    # Not in the whole run, or not finished in the trial.
    other: list[str]


def trial_outcome(trial: SuiteState, whole: SuiteState) -> TrialOutcome:
    outcome, now, before = TrialOutcome([], [], [], [], []), trial.mark_letters(), whole.mark_letters()
    finished = trial.record.status == "completed"
    lists = {
        (True, False): outcome.fixed,
        (True, True): outcome.still_failing,
        (False, True): outcome.broken,
        (False, False): outcome.still_passing,
    }
    for name in trial.case_ids:
        failed = bool(set(before.get(name, "")) & {"f", "e"}), bool(set(now.get(name, "")) & {"f", "e"})
        # A case is not fixed while one of its samples is still to be made, scored or decided.
        is_open = set(now.get(name, "m")) & {"m", "a"} or not (finished or len(now[name]) >= trial.setup.samples)
        known = name in before and (failed[1] or not is_open)
        (lists[failed] if known else outcome.other).append(name)
    return outcome
