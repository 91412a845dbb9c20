"""Filtering what awaits a person, without giving away the verdict on a spot check."""

from collections.abc import Callable

from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.datatypes.runs import Approval
from punica_evals_tui.operations.suite_state import Row
from punica_evals_tui.panel.inspection import Inspection

Item = Row | Approval
# Up to this many rows, a filter's words are looked for in each row's own answer, and not in any of its case's.
_READ_FOR_FILTER = 300


def is_blind(item: Item) -> bool:
    return isinstance(item, Row) and item.spot_check and item.decision is None


def filtered(items: list[Item], words: list[str], inspection_of: Callable[[Item], Inspection]) -> list[Item]:
    cases: dict[tuple[object, str | None], set[str] | None] = {}
    found: list[Item] = []
    for item in items:
        # Asking the run about a spot check would give its verdict away.
        if isinstance(item, Row) and not item.spot_check:
            if (source := (item.record, item.variant)) not in cases:
                query = " ".join(word for word in words if word != item.suite.casefold())
                cases[source] = inspection_of(item).matching(query)
            if (ids := cases[source]) is None or item.case_id in ids:
                found.append(item)
        elif all(word in _own_words(item) for word in words):
            found.append(item)
    if len(found) > _READ_FOR_FILTER:
        return found
    plain = [word for word in words if not word.startswith(("is:", "category:"))]
    return [item for item in found if all(word in _own_words(item) for word in plain)]


def _own_words(item: Item) -> str:
    """All that a filter may match in it, terms included."""
    if isinstance(item, Approval):
        said = f"{item.capability} {as_text(item.payload)} is:awaiting"
    else:
        said = f"{as_text(item.case.input)} {as_text(item.output)} category:{item.case.category}"
        said += " is:awaiting" * item.awaiting + ("" if is_blind(item) else f" {item.samples[0].reason}")
    return f"{item.suite} {item.case_id} {said}".casefold()
