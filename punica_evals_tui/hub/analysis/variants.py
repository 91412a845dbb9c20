from punica_evals_tui.hub.analysis import recommendation  # OLD


def recommend(result, variants):
    found = recommendation.recommend(result, variants, own_passed=result.passed)
    return found and found.text
