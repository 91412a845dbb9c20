"""An `outputSchema`, as each server takes it."""

from collections.abc import Iterator

from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, object_or_empty
from punica_evals_tui.datatypes.jsontext import as_text

_SCHEMA_MAPS = ("properties", "$defs", "definitions")
_SCHEMA_LISTS = ("anyOf", "oneOf", "allOf")
_KEPT_BY_ANTHROPIC = frozenset({"type", "title", "description", "required", "enum", "const", "$ref", "default"})
_ANTHROPIC_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")
_ANNOTATIONS = ("$schema", "$id", "$comment")


def _subschemas(schema: Json) -> Iterator[JsonObject]:
    if isinstance(schema, dict):
        yield schema
        for keyword, value in schema.items():
            if keyword in _SCHEMA_MAPS and isinstance(value, dict):
                value = list(value.values())
            elif keyword not in (*_SCHEMA_LISTS, "items"):
                continue
            for inner in value if isinstance(value, list) else [value]:
                yield from _subschemas(inner)


def _is_object(schema: JsonObject) -> bool:
    kind = schema.get("type")
    return "properties" in schema or "object" in (kind if isinstance(kind, list) else [kind])


def can_be_strict(schema: Json) -> bool:
    """OpenAI enforces a schema only where every object requires all its properties and allows no others."""
    objects = list(filter(_is_object, _subschemas(schema)))
    return bool(objects) and objects[0] is schema and all(map(_is_closed, objects))


def _is_closed(schema: JsonObject) -> bool:
    required = set(map(as_text, list_or_empty(schema.get("required"))))
    return schema.get("additionalProperties") is False and required == set(object_or_empty(schema.get("properties")))


def for_anthropic(schema: Json, loosened: set[str]) -> Json:
    """Without the keywords that Anthropic refuses. Those go into the description, and their names into `loosened`."""
    if not isinstance(schema, dict):
        return schema
    kept: JsonObject = {}
    described = {}
    for keyword, value in schema.items():
        if keyword in _SCHEMA_MAPS and isinstance(value, dict):
            kept[keyword] = {name: for_anthropic(inner, loosened) for name, inner in value.items()}
        elif keyword in _SCHEMA_LISTS and isinstance(value, list):
            kept["anyOf" if keyword == "oneOf" else keyword] = [for_anthropic(inner, loosened) for inner in value]
            if keyword == "oneOf":
                loosened.add(keyword)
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
        kept = {"properties": {}, **kept, "additionalProperties": False}
        if not kept["properties"] and schema.get("additionalProperties") is not False:
            loosened.add("an object without properties")
    if described:
        loosened.update(described)
        kept["description"] = f"{kept.get('description', '')} {as_text(described)}".strip()
    return kept
