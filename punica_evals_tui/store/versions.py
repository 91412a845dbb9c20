"""Everything that we write carries a format version, and a newer one is never guessed at."""

import json
from collections.abc import Callable

from punica_evals_tui.datatypes.errors import BadInput, Place, Problem, bad
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.workspace.validation import UPGRADE

# Of our JSON files. A run's database has its own.
VERSION = 1


class NewerFormat(BadInput):
    """A later release wrote the file. It is not damaged, so nothing may delete it."""


def newer_release(found: int, known: int, place: Place, remedy: str = "") -> NewerFormat:
    message = f"a newer release wrote this (format version {found}; this one reads {known})"
    return NewerFormat(Problem(message, f"{UPGRADE} {remedy}".strip(), place))


def parse_stored(
    text: str, name: str, remedy: str, hook: Callable[[dict[str, Json]], Json] | None = None
) -> dict[str, Json]:
    try:
        data = json.loads(text, object_hook=hook)
    except (ValueError, RecursionError) as error:
        raise bad("the file is damaged: not JSON", remedy, Place(name, getattr(error, "lineno", 1))) from None
    require_version(data, name, remedy)
    stored: dict[str, Json] = data
    return stored


def require_version(data: Json, name: str, remedy: str) -> None:
    version = data.get("version") if isinstance(data, dict) else None
    if type(version) is int and version > VERSION:
        raise newer_release(version, VERSION, Place(name, 1), remedy)
    if version != VERSION:
        raise bad("the file has no format version that we know", remedy, Place(name, 1))
