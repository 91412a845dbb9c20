"""Strict models for files that people write, and their errors in plain words."""

from collections.abc import Callable, Sequence
from typing import Annotated, ClassVar, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails, PydanticCustomError

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import BadInput, Place, Problem, nearest, suggest
from punica_evals_tui.datatypes.json_values import Json

KeyPath = Sequence[str | int]
Locator = Callable[[KeyPath], Place]
M = TypeVar("M", bound=BaseModel)

UPGRADE = "Upgrade Punica Evals to open it."
_SHAPES = {
    "string_type": ("text", "Put it in quotes."),
    "int_type": ("a whole number", "Write one without quotes or a point."),
    "float_type": ("a number", "Write one without quotes and with a point, such as 0.9."),
    "bool_type": ("true or false", "Write one of the two, without quotes."),
    "list_type": ("a list", "Write it as [a, b]."),
    "dict_type": ("a mapping", "Write it as key: value pairs."),
    "model_type": ("a mapping", "Write it as key: value pairs."),
}


def invalid(message: str, remedy: str) -> PydanticCustomError:
    """For a validator to raise."""
    return PydanticCustomError("punica", "{message}", {"message": message, "remedy": remedy})


def known_version(newest: int) -> Callable[[int], int]:
    def check(version: int) -> int:
        if not 1 <= version <= newest:
            remedy = UPGRADE if version > newest else f"Write {newest}."
            raise invalid(f"is {version}, and the newest version that this release reads is {newest}", remedy)
        return version

    return check


def _filled(text: str) -> str:
    if not text.strip():
        raise invalid("is empty", "Give it a value.")
    return text


Version = Annotated[int, AfterValidator(known_version(1))]
Name = Annotated[str, AfterValidator(_filled)]
Seconds = Annotated[float, Field(gt=0, le=7 * 86_400)]
Concurrency = Annotated[int, Field(ge=1, le=limits.CONCURRENCY)]
Retries = Annotated[int, Field(ge=0, le=100)]
PerMinute = Annotated[float, Field(ge=0.01)]


class Strict(BaseModel):
    """An unknown key is an error."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        extra="forbid",
        strict=True,
        frozen=True,
        defer_build=True,
        allow_inf_nan=False,
    )

    # The keys whose null is a value of its own.
    keeps_null: ClassVar[frozenset[str]] = frozenset()

    @model_validator(mode="before")
    @classmethod
    def _blank_means_unset(cls, data: Json) -> Json:
        # `thresholds:` with every entry commented out reads as null.
        if not isinstance(data, dict):
            return data
        known = _fields(cls).keys() - cls.keeps_null
        return {key: value for key, value in data.items() if value is not None or key not in known}


class Lenient(Strict):
    """Punica's own formats: fields that we don't use are ignored."""

    model_config = ConfigDict(extra="ignore")


def validate(model: type[M], data: Json, locate: Locator) -> M:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        details = error.errors(include_url=False, include_input=False)
    for detail in details:
        detail["loc"] = _as_written(detail["loc"], data)
    problems = {(*detail["loc"],): _explain(model, detail, locate) for detail in details[:100]}
    # A misspelt key is one mistake, not an unknown key and a missing one.
    hints = {(path[:-1], problem.remedy) for path, problem in problems.items()}
    raise BadInput(
        *(
            problem
            for path, problem in problems.items()
            if not (path and problem.message.endswith("is missing"))
            or (path[:-1], f"Did you mean '{path[-1]}'?") not in hints
        )
    )


def _as_written(path: tuple[str | int, ...], data: Json) -> tuple[str | int, ...]:
    """Without the index of a list that a validator made out of a single value."""
    written = []
    for step in path:
        if isinstance(step, str) or isinstance(data, list):
            written.append(step)
            if isinstance(data, dict):
                data = data.get(str(step), data)
            elif isinstance(data, list) and isinstance(step, int) and step < len(data):
                data = data[step]
    return tuple(written)


def repeated(ids: Sequence[str], what: str, locate: Callable[[int], Place]) -> list[Problem]:
    first: dict[str, int] = {}
    return [
        Problem(
            f"the {what} '{name}' is already used on line {locate(first[name]).line}",
            "Give each its own id.",
            locate(index),
        )
        for index, name in enumerate(ids)
        if first.setdefault(name, index) != index
    ]


def _explain(model: type[BaseModel], detail: ErrorDetails, locate: Locator) -> Problem:
    # Values are never quoted here: one could be a key pasted in the wrong place.
    path, kind = detail["loc"], detail["type"]
    key = next((f"'{step}'" for step in reversed(path) if isinstance(step, str)), "the file")
    if path and isinstance(path[-1], int):
        key = f"entry {path[-1] + 1} of {key}"
    if kind == "extra_forbidden":
        message, remedy = f"unknown key {key}", _remedy_for_unknown(model, path)
    elif kind == "missing":
        message, remedy = f"{key} is missing", "Add it."
    elif kind == "punica":
        message, remedy = f"{key} {detail['msg']}", detail["ctx"]["remedy"]
    elif kind in _SHAPES:
        message, remedy = f"{key} must be {_SHAPES[kind][0]}", _SHAPES[kind][1]
    elif kind == "too_short":
        message, remedy = f"{key} is empty", "Add at least one entry."
    elif kind == "less_than_equal":
        message, remedy = f"{key} is above the limit of {detail['ctx']['le']:,g}", "Lower it."
    else:
        message, remedy = f"{key} {detail['msg'].replace('Input should', 'must')}", "Correct the value."
    return Problem(message, remedy, locate(path))


def _remedy_for_unknown(model: type[BaseModel], path: KeyPath) -> str:
    key, known = str(path[-1]), _fields(_model_at(model, path[:-1]))
    if key.isdecimal():
        return "Write a decimal number with a point, as a comma starts a new key."
    for name, annotation in known.items():
        if (inner := _model_in(annotation)) and key in _fields(inner) and not nearest(key, known, 0.9):
            return f"It belongs under '{name}'."
    if len(path) > 1 and isinstance(path[-2], str) and key in _fields(_model_at(model, path[:-2])):
        return f"It belongs beside '{path[-2]}', not under it."
    return suggest(key, known)


def _fields(model: type[BaseModel]) -> dict[str, object]:
    return {field.alias or to_camel(name): field.annotation for name, field in model.model_fields.items()}


def _model_in(annotation: object) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _model_at(model: type[BaseModel], path: KeyPath) -> type[BaseModel]:
    for step in path:
        model = _model_in(_fields(model).get(str(step))) or model
    return model
