"""A case's `turns`, `tools` and `toolResults`, checked."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import BadInput, Problem
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.jsonl import MOST_PROBLEMS
from punica_evals_tui.workspace.tools import Script
from punica_evals_tui.workspace.validation import validate


def script_of(case: Case, dataset: File) -> Script:
    """Raises BadInput, at the case's line."""
    try:
        return validate(Script, case.script or {}, lambda _: dataset.at(case.line))
    except BadInput as error:
        raise BadInput(*(replace(p, message=f"case '{case.id}': {p.message}") for p in error.problems)) from None


def turns_of(case: Case) -> list[str] | None:
    """For a case whose script was checked."""
    return case.script.get("turns") if case.script else None


def unused_tools(cases: Sequence[Case], dataset: File, target: str) -> Iterator[str]:
    """Warnings for a target to which we offer no tools."""
    for key in ("tools", "toolResults"):
        if case := next((case for case in cases if key in (case.script or ())), None):
            yield f"{dataset.at(case.line)}: '{key}' has no effect on {target}"


def refuse(problems: Iterable[Problem]) -> None:
    """Raises BadInput with the first of them, if there are any."""
    if first := list(islice(problems, MOST_PROBLEMS)):
        raise BadInput(*first)
