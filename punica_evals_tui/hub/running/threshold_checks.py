"""Thresholds that can't mean what their writer meant. Each is found before the first call."""

import re
import unicodedata
from collections.abc import Iterator

from punica_evals_tui.datatypes.errors import Problem, suggest
from punica_evals_tui.datatypes.rules import DeclaredMetric, name_fits
from punica_evals_tui.datatypes.samples import OK_RATE
from punica_evals_tui.hub.running.plan import Plan


def threshold_problems(plan: Plan) -> Iterator[Problem]:
    """Once the plan's engines have declared their metrics."""
    rules = plan.setup.rules
    known = [*(metric for metrics in rules.declared.values() for metric in metrics), DeclaredMetric(name=OK_RATE)]
    all_declare = 0 < len(rules.declared) == len(plan.engines)
    for name in rules.names:
        place = plan.suite.locate(["thresholds", name])
        own = rules.declaration(name)
        if all_declare and not own and name != OK_RATE and not name.endswith("*"):
            yield Problem(f"no check of this suite reports '{name}'", suggest(name, (m.name for m in known)), place)
        summaries = [m.name for m in known if m.summary and (m is own or name_fits(name, m.name))]
        if summaries and any(bound.no_regression or not bound.on_suite_mean for bound in rules.written_under(name)):
            message = (
                f"{summaries[0]} is one figure for the whole suite, so it takes no noRegression, category or figure"
            )
            yield Problem(message, "Give it a min or a max.", place)
        if own and own.lower_is_better and name in plan.suite.config.bare_thresholds:
            message = f"lower is better for {name}, and a bare number would be a minimum"
            yield Problem(message, "Write {max: ...} for a limit, or {min: ...} if you mean that.", place)
    yield from _lookalike_categories(plan)


def _plain(category: str) -> str:
    """Without case, punctuation and spaces. A + or # stays, as C, C++ and C# are three things."""
    return re.sub(r"[^\w+#]|_", "", unicodedata.normalize("NFKC", category).casefold())


def _lookalike_categories(plan: Plan) -> Iterator[Problem]:
    """A case in `Safety` would slip past a threshold on `safety`."""
    dataset = plan.suite.dataset
    guarded = {bound.category for bounds in plan.setup.rules.further.values() for bound in bounds if bound.category}
    spellings = {_plain(category): category for category in sorted(guarded)}
    first_cases = {case.category: case for case in reversed(dataset.cases.values())} if guarded else {}
    for category, case in reversed(first_cases.items()):
        meant = spellings.get(_plain(category))
        if meant and _plain(category) and category not in guarded:
            message = (
                f"the category '{category}' differs only in case or punctuation from '{meant}', which has a threshold"
            )
            yield Problem(message, "Spell them the same, or give one of them another name.", dataset.file.at(case.line))
