"""Spot checks: a fair draw of judged samples for a person, and what their decisions say of each engine."""

import heapq
from collections.abc import Iterable

from punica_evals_tui.datatypes.jsontext import digest
from punica_evals_tui.datatypes.results import Corrected, SuiteResult
from punica_evals_tui.datatypes.rules import Rules
from punica_evals_tui.datatypes.samples import Sample
from punica_evals_tui.hub.analysis.correction import corrected_rate
from punica_evals_tui.store.records import SuiteRecord


def draw(record: SuiteRecord) -> list[tuple[str, int]]:
    """By a hash of suite, case and sample, so that the draw is the same from run to run."""
    if not (wanted := record.setup.rules.spot_checks) or record.header.options.partial:
        return []
    return heapq.nsmallest(wanted, record.judged_samples(), key=lambda sample: digest([record.id, *sample]))


def warnings(result: SuiteResult, rules: Rules) -> list[str]:
    has_verdicts = any(said["pass"] or said["fail"] for said in result.verdicts.values())
    if has_verdicts or not rules.spot_checks or result.partial or result.status != "completed":
        return []
    return ["spotChecks has no verdict to correct: no engine passed or failed an answer"]


def corrected_rates(result: SuiteResult, checked: Iterable[tuple[Sample, bool]]) -> dict[str, Corrected]:
    """`checked` holds drawn samples, each with whether a person passed it."""
    checked, found = list(checked), {}
    for engine, said in result.verdicts.items():
        votes = ((sample.verdicts.get(engine), person) for sample, person in checked)
        pairs = [(verdict.passed, person) for verdict, person in votes if verdict and verdict.passed is not None]
        if estimate := corrected_rate(said["pass"], said["pass"] + said["fail"], pairs):
            found[engine] = Corrected(mean=estimate[0], interval=estimate[1], n=len(pairs))
    return found
