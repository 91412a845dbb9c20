"""Which of a suite's cases and variants a run holds."""

import heapq
from collections.abc import Iterator, Sequence

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import Problem, suggest
from punica_evals_tui.datatypes.jsontext import digest
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.datatypes.runs import RunOptions
from punica_evals_tui.hub.review.awaiting import Review
from punica_evals_tui.store.records import SuiteRecord
from punica_evals_tui.workspace.dataset import category_name
from punica_evals_tui.workspace.suite import Suite
from punica_evals_tui.workspace.targets import VariantConfig


def chosen_cases(suite: Suite, options: RunOptions, failing: set[str] | None) -> list[Case]:
    """`failing` has the ids that --failed picks."""
    named, categories = set(options.cases), set(map(category_name, options.categories))
    cases = [
        case
        for case in suite.dataset.cases.values()
        if (case.id in named if named else not case.skip)
        and (not categories or case.category in categories)
        and (failing is None or case.id in failing)
    ]
    if options.limit is None:
        return cases
    # By a hash of the id: the same cases each time, even as the dataset grows.
    chosen = set(heapq.nsmallest(options.limit, (case.id for case in cases), key=digest))
    return [case for case in cases if case.id in chosen]


def failing_cases(record: SuiteRecord, suite: Suite) -> set[str]:
    """Those that failed, erred, regressed or were rejected in a stored run."""
    failing = {case_id for case_id, marks in record.marks_by_case().items() if "f" in marks or "e" in marks}
    decisions = {case.id: case.decisions for case in suite.dataset.cases.values() if case.decisions}
    result = record.result()
    if result:
        failing |= {*result.regressed, *_behind_missed_checks(record, result)}
    return failing | Review(record, decisions).rejected_cases()


def _behind_missed_checks(record: SuiteRecord, result: SuiteResult) -> Iterator[str]:
    """A sample's mark goes by the threshold on the suite's mean, so it shows no miss of any other."""
    for name, metric in result.metrics.items():
        for bound in (check.threshold for check in metric.checks if check.met is False):
            ids, within = record.case_ids(), record.case_ids_in(bound.category) if bound.category else None
            missing = (ids[position] for position, mean in record.case_means(name) if not bound.admits(mean))
            yield from (case_id for case_id in missing if within is None or case_id in within)


def chosen_variants(suite: Suite, options: RunOptions) -> list[VariantConfig]:
    listed = [variant for variant in suite.config.variants if {variant.id, "all"} & set(options.variants)]
    taken = {variant.id for variant in listed}
    names = {model: f"model {model}" if model in taken else model for model in options.against}
    return listed + [VariantConfig(id=name, model=model) for model, name in names.items()]


def unknown_names(suites: Sequence[Suite], options: RunOptions) -> Iterator[Problem]:
    """A flag that names nothing in any of the suites."""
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
