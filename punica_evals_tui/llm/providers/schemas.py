"""An `outputSchema`, as each server takes it."""

from collections.abc import Iterator

from punica_evals_tui.datatypes.jsontext import Json, as_text

_SCHEMA_MAPS = ("properties", "$defs", "definitions")
_SCHEMA_LISTS = ("anyOf", "oneOf", "allOf")
_KEPT_BY_ANTHROPIC = frozenset({"type", "title", "description", "required", "enum", "const", "$ref", "default"})
_ANTHROPIC_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")
_ANNOTATIONS = ("$schema", "$id", "$comment")


def _subschemas(schema: Json) -> Iterator[dict[str, Json]]:
    if isinstance(schema, dict):
        yield schema
        for keyword, value in schema.items():
            if keyword in _SCHEMA_MAPS and isinstance(value, dict):
                value = list(value.values())
            elif keyword not in (*_SCHEMA_LISTS, "items"):
                continue
            for inner in value if isinstance(value, list) else [value]:
                yield from _subschemas(inner)


def _is_object(schema: dict[str, Json]) -> bool:
    kind = schema.get("type")
    return "properties" in schema or "object" in (kind if isinstance(kind, list) else [kind])


def can_be_strict(schema: Json) -> bool:
    """OpenAI enforces a schema only where every object requires all its properties and allows no others."""
    objects = list(filter(_is_object, _subschemas(schema)))
    try:
        return (
            bool(objects)
            and objects[0] is schema
            and all(one.get("additionalProperties") is False for one in objects)
            and all(set(one.get("required", ())) == set(one.get("properties", ())) for one in objects)
        )
    except TypeError:
        return False  # it is no valid schema, which the server will say


def for_anthropic(schema: Json, loosened: set[str]) -> Json:
    """Without the keywords that Anthropic refuses. Those go into the description, and their names into `loosened`."""
    if not isinstance(schema, dict):
        return schema
    kept: dict[str, Json] = {}
    described = {}
    for keyword, value in schema.items():
        if keyword in _SCHEMA_MAPS and isinstance(value, dict):
            kept[keyword] = {name: for_anthropic(inner, loosened) for name, inner in value.items()}
        elif keyword in _SCHEMA_LISTS and isinstance(value, list):
            kept["anyOf" if keyword == "oneOf" else keyword] = [for_anthropic(inner, loosened) for inner in value]
            loosened.update({keyword} & {"oneOf"})
        elif keyword == "items" and isinstance(value, dict):
            kept[keyword] = for_anthropic(value, loosened)
        elif (
            keyword in _KEPT_BY_ANTHROPIC
            or (keyword == "minItems" and value in (0, 1))
            or (keyword == "format" and value in _ANTHROPIC_FORMATS)
            or (keyword == "additionalProperties" and value is False)
        ):
            kept[keyword] = value
        elif keyword not in _ANNOTATIONS:
            described[keyword] = value
    if _is_object(schema):
        kept = {"properties": {}} | kept | {"additionalProperties": False}
        if not kept["properties"] and schema.get("additionalProperties") is not False:
            loosened.add("an object without properties")
    if described:
        loosened.update(described)
        kept["description"] = f"{kept.get('description', '')} {as_text(described)}".strip()
    return kept
