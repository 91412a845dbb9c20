"""Narrowing a JSON value to one type, for the codecs of what we wrote ourselves.

A value of another type counts as missing. So use these only where nothing is lost by that.
"""

from collections.abc import Mapping, Sequence

from punica_evals_tui.datatypes.json_values import Json


def object_or_empty(value: Json) -> Mapping[str, Json]:
    return value if isinstance(value, dict) else {}


def list_or_empty(value: Json) -> Sequence[Json]:
    return value if isinstance(value, list | tuple) else ()


def text_or_none(value: Json) -> str | None:
    return value if isinstance(value, str) else None


def number_or_none(value: Json) -> float | None:
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def integer_or_none(value: Json) -> int | None:
    number = number_or_none(value)
    return None if number is None else int(number)


def without_nulls(fields: Mapping[str, Json]) -> dict[str, Json]:
    return {key: value for key, value in fields.items() if value is not None}
