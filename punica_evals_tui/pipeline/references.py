"""`${stage}` and `${stage.path}` in a stage's input."""

import re
from collections.abc import Collection, Iterator

from punica_evals_tui.datatypes.jsontext import Json, as_text, pick

_REFERENCE = re.compile(r"\$\{\s*([^${}]*?)\s*\}")


def references(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield from _REFERENCE.findall(value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from references(item)


def stage_named(reference: str, ids: Collection[str]) -> str | None:
    """The longest id that fits, since an id may hold dots too."""
    return max((name for name in ids if f"{reference}.".startswith(f"{name}.")), key=len, default=None)


def fill(value: Json, answers: dict[str, Json]) -> Json:
    """A reference alone keeps its type; inside text it becomes text. Raises LookupError."""

    def resolve(reference: str) -> Json:
        if (stage := stage_named(reference, answers)) is None:
            raise LookupError(reference)
        try:
            return answers[stage] if reference == stage else pick(answers[stage], reference[len(stage) + 1 :])
        except LookupError:
            raise LookupError(reference) from None

    if isinstance(value, str):
        whole = _REFERENCE.fullmatch(value)
        return resolve(whole[1]) if whole else _REFERENCE.sub(lambda match: as_text(resolve(match[1])), value)
    if isinstance(value, dict):
        return {key: fill(item, answers) for key, item in value.items()}
    return [fill(item, answers) for item in value] if isinstance(value, list) else value
