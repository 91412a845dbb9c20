"""The type of a JSON value, for the wire, the store and the payload that engines get."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    Json: TypeAlias = bool | int | float | str | Sequence["Json"] | Mapping[str, "Json"] | None
else:
    # A value that was parsed as JSON needs no second check, so pydantic is told to take it as it is.
    Json = object

JsonObject: TypeAlias = dict[str, Json]
