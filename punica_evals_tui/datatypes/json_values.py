"""The type of a JSON value, for the wire, the store and the payload that engines get."""

from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    Json: TypeAlias = bool | int | float | str | list["Json"] | dict[str, "Json"] | None
else:
    # A value that was parsed as JSON needs no second check, so pydantic is told to take it as it is.
    Json = object

JsonObject: TypeAlias = dict[str, Json]


def object_or_empty(value: Json) -> JsonObject:
    """For an optional group of keys, such as a reply's `usage`."""
    return value if isinstance(value, dict) else {}


def list_or_empty(value: Json) -> list[Json]:
    return value if isinstance(value, list) else []


def text_or_none(value: Json) -> str | None:
    return value if isinstance(value, str) else None


def number_or_none(value: Json) -> float | None:
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def integer_or_none(value: Json) -> int | None:
    number = number_or_none(value)
    return None if number is None else int(number)


def without_nulls(fields: JsonObject) -> JsonObject:
    return {key: value for key, value in fields.items() if value is not None}
