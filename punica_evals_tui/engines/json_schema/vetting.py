"""Finding, before any answer exists, a schema that is broken or checks less than its author meant."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from jsonschema import ValidationError
from referencing import Registry
from referencing.exceptions import Unresolvable

from punica_evals_tui.datatypes.errors import clip, nearest
from punica_evals_tui.datatypes.json_values import Json, JsonObject, object_or_empty
from punica_evals_tui.datatypes.jsontext import dumps
from punica_evals_tui.engines import patterns
from punica_evals_tui.engines.json_schema.formats import FORMATS
from punica_evals_tui.engines.json_schema.validating import REFERENCES, dialect_of, misfit, subschemas

# Keywords that another keyword reads.
_HELPERS = {"then", "else", "minContains", "maxContains", "exclusiveMinimum", "exclusiveMaximum", "dependencies"}
# Keywords that only describe, in JSON Schema and OpenAPI.
_NOTES = {
    *("title", "description", "default", "examples", "example", "deprecated", "readOnly", "writeOnly", "id"),
    *("definitions", "contentEncoding", "contentMediaType", "contentSchema", "discriminator", "components"),
    *("nullable", "xml", "externalDocs", "propertyOrdering"),
}
# Formats that only describe, in OpenAPI.
_DESCRIBING_FORMATS = {"int32", "int64", "float", "double", "byte", "binary", "password"}


class _Vetted(NamedTuple):
    fault: str | None
    unchecked_parts: tuple[str, ...] = ()


def schema_fault(schema: Json) -> str | None:
    """What is wrong with the schema, worded to follow its name; None where it can be used."""
    return _vetted(dumps(schema)).fault if isinstance(schema, dict | bool) else "must be a JSON Schema object"


def unchecked_parts(schema: Json) -> tuple[str, ...]:
    """The keywords and formats of a usable schema that have no effect."""
    return _vetted(dumps(schema)).unchecked_parts if isinstance(schema, dict) else ()


# Most datasets repeat a few schemas, and vetting one takes milliseconds.
@lru_cache(maxsize=4096)
def _vetted(schema_text: str) -> _Vetted:
    schema = json.loads(schema_text)
    try:
        dialect = dialect_of(schema)
        # Unlike `check_schema`, this leaves patterns to our own reader, which knows more of them.
        dialect(dialect.META_SCHEMA, registry=Registry()).validate(schema)
        parts = list(subschemas(schema))
        keywords = dialect.VALIDATORS.keys() | _HELPERS
        unknown = dict.fromkeys(key for part in parts for key in part if key not in keywords and not _is_note(key))
        if fault := next(_faults(schema, parts, list(unknown), keywords), None):
            return _Vetted(fault)
        misfit(schema, {})  # an endless loop of references shows on any value
    except Unresolvable as error:
        return _Vetted(_reference_fault(error))
    except RecursionError:
        return _Vetted("has a $ref that leads back to itself without end")
    except (ValidationError, TypeError, AttributeError, ValueError) as error:
        return _Vetted(f"is not a valid JSON Schema ({clip(getattr(error, 'message', str(error)), 120)})")
    formats = dict.fromkeys(str(part["format"]) for part in parts if "format" in part)
    known_formats = FORMATS.keys() | _DESCRIBING_FORMATS
    unchecked = [f"the keyword '{clip(key, 40)}'" for key in unknown]
    unchecked += [f"the format '{clip(name, 40)}'" for name in formats if name not in known_formats]
    return _Vetted(None, tuple(unchecked))


def _is_note(keyword: str) -> bool:
    return keyword in _NOTES or keyword.startswith(("$", "x-"))


def _faults(schema: Json, parts: list[JsonObject], unknown: list[str], keywords: set[str]) -> Iterator[str]:
    for key in unknown:
        if meant := nearest(key, keywords - set(REFERENCES), 0.85):
            yield f"has the unknown keyword '{clip(key, 40)}', which would check nothing; write '{meant}'"
    if unknown and not object_or_empty(schema).keys() & keywords:
        yield 'has no keyword of JSON Schema, so any JSON would fit; write it like {"type": "object"}'
    for part in parts:
        for pattern in [*object_or_empty(part.get("patternProperties")), str(part.get("pattern", ""))]:
            try:
                patterns.compiled(pattern)
            except ValueError as error:
                yield f"has the pattern /{clip(pattern, 60)}/, which is not a valid regular expression ({error})"


def _reference_fault(error: Unresolvable) -> str:
    if type(error) is Unresolvable:
        return f"has the $ref '{clip(error.ref, 80)}', and nothing is ever fetched; copy it under $defs"
    target = getattr(error, "anchor", error.ref)
    return f"has the $ref '#{clip(target, 80)}', which points to nothing in the schema"
