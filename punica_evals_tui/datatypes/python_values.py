"""Python values as JSON. The child process uses this too, so it must run on Python 3.10 with nothing installed."""

import dataclasses
import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from uuid import UUID


def as_builtin(value: object) -> object:
    """What stands for a Python value in JSON. Dates, enums, decimals and the like are written as pydantic does."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: _field_value(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if hasattr(value, "tolist"):  # numpy and torch values
        return value.tolist()
    if hasattr(value, "model_dump"):
        with suppress(TypeError, ValueError):  # it holds something that only we can write, such as an array
            return value.model_dump(mode="json")
        return value.model_dump()
    if hasattr(value, "__fields__") and hasattr(value, "dict"):  # pydantic 1
        return _field_value(value.dict())
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, date | time):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, Decimal | UUID | PurePath):
        return str(value)
    if not isinstance(value, Iterable):
        with suppress(ImportError, ValueError, RuntimeError):
            from pydantic_core import to_jsonable_python

            return to_jsonable_python(value)
    raise TypeError(f"a {type(value).__name__} is not JSON")


def _field_value(value: object) -> object:
    """An object's field may hold a set, or a dict whose keys are dates or enums."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, list | tuple):
        return [_field_value(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key if isinstance(key, str | int | float | None) else as_builtin(key): _field_value(item)
        for key, item in value.items()
    }


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False, default=as_builtin)


def json_text(value: object) -> str:
    """Compact, with letters as they are. Raises TypeError or ValueError for what JSON can't hold."""
    return _ENCODER.encode(value)
