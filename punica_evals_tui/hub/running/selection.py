"""Which of a suite's cases and variants a run holds."""

import heapq
import unicodedata
from collections.abc import Iterator, Sequence

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import Problem, some, suggest
from punica_evals_tui.datatypes.jsontext import digest
from punica_evals_tui.datatypes.runs import RunOptions
from punica_evals_tui.workspace.dataset import category_name
from punica_evals_tui.workspace.suite import Suite
from punica_evals_tui.workspace.targets import VariantConfig


def chosen_cases(suite: Suite, options: RunOptions, picked: set[str] | None) -> list[Case]:
    """`picked` has the ids that --failed or --where chose."""
    named, categories = set(options.cases), set(map(category_name, options.categories))
    cases = [
        case
        for case in suite.dataset.cases.values()
        if (case.id in named if named else not case.skip)
        and (not categories or case.category in categories)
        and (picked is None or case.id in picked)
    ]
    if options.limit is None:
        return cases
    # By a hash of the id: the same cases each time, even as the dataset grows.
    chosen = set(heapq.nsmallest(options.limit, (case.id for case in cases), key=digest))
    return [case for case in cases if case.id in chosen]


def lookalike_categories(suite: Suite) -> Iterator[Problem]:
    """A case in `Safety` would slip past a threshold on `safety`."""
    bounds = (bound for written in suite.config.thresholds.values() for bound in written)
    guarded = {bound.category for bound in bounds if bound.category}
    first_cases: dict[str, Case] = {}
    for case in suite.dataset.cases.values() if guarded else ():
        first_cases.setdefault(case.category, case)
    for category in sorted(guarded):
        for other, case in first_cases.items():
            if other != category and _letters(other) == _letters(category):
                message = f"case '{case.id}' is in the category '{other}', and a threshold is on '{category}'"
                remedy = "Spell them alike, or give one of them a clearly different name."
                yield Problem(message, remedy, suite.dataset.file.at(case.line))


def _letters(name: str) -> str:
    """Without case, spacing, punctuation and invisible characters."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    # Unicode's classes of punctuation, separators and controls.
    return "".join(character for character in folded if unicodedata.category(character)[0] not in "PZC")


def chosen_variants(suite: Suite, options: RunOptions) -> list[VariantConfig]:
    listed = [variant for variant in suite.config.variants if {variant.id, "all"} & set(options.variants)]
    taken = {variant.id for variant in listed}
    names = {model: f"model {model}" if model in taken else model for model in options.against}
    return listed + [VariantConfig(id=name, model=model) for model, name in names.items()]


def unknown_names(suites: Sequence[Suite], options: RunOptions) -> Iterator[Problem]:
    """A flag that names nothing, or can act on nothing, in any of the suites."""
    if options.model and all(suite.config.target.kind != "instructionClass" for suite in suites):
        message = f"--model would have no effect on {some(suite.id for suite in suites)}, whose target is no prompt"
        yield Problem(message, "Leave it out. Your own app can take its model from the target's `params`.")
    if not (options.cases or options.categories or options.variants):
        return
    cases = [case for suite in suites for case in suite.dataset.cases.values()]
    variants = dict.fromkeys(variant.id for suite in suites for variant in suite.config.variants)
    for what, asked, known in (
        ("case", options.cases, dict.fromkeys(case.id for case in cases)),
        ("category", map(category_name, options.categories), dict.fromkeys(case.category for case in cases)),
        ("variant", [name for name in options.variants if name != "all"], variants),
    ):
        yield from (
            Problem(f"there is no {what} '{name}'", suggest(name, known)) for name in asked if name not in known
        )
    if "all" in options.variants and not variants:
        yield Problem("there is no variant to run", "List some under the suite's `variants`, or use --against MODEL.")
