from punica_evals_tui.hub.analysis.verdict import PeoplesPart, verdict  # OLD


def gate(result, rules, compared_with):
    names = ("awaiting", "decided", "rejected", "after_rejection", "spot_checks_awaiting", "spot_checks_rejected")
    part = PeoplesPart(**{name: getattr(result.counts, name) for name in names})
    found = verdict(result.model_copy(update={"variants": []}), rules, {None: part})
    return found.model_copy(update={"corrected": result.corrected, "variants": result.variants})
