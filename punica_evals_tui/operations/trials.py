"""How a trial's cases did, against the whole run before it."""

from dataclasses import dataclass, field

from punica_evals_tui.operations.suite_state import MarkCounts, SuiteState


@dataclass(frozen=True)
class TrialOutcome:
    """A trial's cases, by whether any of their samples failed before and now."""

    fixed: list[str] = field(default_factory=list)
    still_failing: list[str] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)
    still_passing: list[str] = field(default_factory=list)
    # Not in the whole run, or not finished in the trial.
    other: list[str] = field(default_factory=list)


def trial_outcome(trial: SuiteState, whole: SuiteState) -> TrialOutcome:
    outcome, counts_now, counts_before = TrialOutcome(), trial.mark_counts(), whole.mark_counts()
    for case_id in trial.case_ids:
        before, now = counts_before.get(case_id), counts_now.get(case_id, MarkCounts())
        all_made = trial.status == "completed" or now.done >= trial.setup.samples
        is_settled = now.done and all_made and not (now.missing or now.awaiting)
        if before is None or not (now.bad or is_settled):
            outcome.other.append(case_id)
        elif before.bad:
            (outcome.still_failing if now.bad else outcome.fixed).append(case_id)
        else:
            (outcome.broken if now.bad else outcome.still_passing).append(case_id)
    return outcome
