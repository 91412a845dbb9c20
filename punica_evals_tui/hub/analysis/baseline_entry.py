from punica_evals_tui.hub.analysis.baseline_rules import Candidate  # OLD


def entry_for(result, setup, cases, means, old=None, unanswered=(), with_engine_errors=()):
    return Candidate(result, setup, cases, means, None, unanswered, with_engine_errors).entry(old)
