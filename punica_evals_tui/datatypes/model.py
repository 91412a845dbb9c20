"""The base of the values that we store or print."""

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from punica_evals_tui.datatypes.json_values import JsonObject


class Record(BaseModel):
    """An immutable value that we store or print: snake_case in Python, camelCase in JSON."""

    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, frozen=True, defer_build=True, allow_inf_nan=False
    )

    def to_json(self) -> JsonObject:
        return self.model_dump(by_alias=True)
