"""Numbers out of JSON values, and objects without their nulls."""

from punica_evals_tui.datatypes.json_values import Json, JsonObject


def number_or_none(value: Json) -> float | None:
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def integer_or_none(value: Json) -> int | None:
    number = number_or_none(value)
    return None if number is None else int(number)


def without_nulls(fields: JsonObject) -> JsonObject:
    return {key: value for key, value in fields.items() if value is not None}
