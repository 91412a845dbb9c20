"""Spot checks: a fair draw of judged samples for a person."""

import heapq
from collections.abc import Mapping

from punica_evals_tui.datatypes.jsontext import digest
from punica_evals_tui.store.records import SuiteRecord


def _wanted(record: SuiteRecord) -> int:
    return 0 if record.header.options.partial else record.setup.rules.spot_checks


def draw(record: SuiteRecord) -> list[tuple[str, int]]:
    """By a hash of suite, case and sample, so that the draw is the same from run to run."""
    if not (wanted := _wanted(record)):
        return []
    return heapq.nsmallest(wanted, record.judged_samples(), key=lambda sample: digest([record.id, *sample]))


def warnings(record: SuiteRecord, verdicts: Mapping[str, Mapping[str, int]]) -> list[str]:
    if not _wanted(record) or any(said["pass"] or said["fail"] for said in verdicts.values()):
        return []
    return ["spotChecks has no verdict to correct: no check passed or failed an answer"]
