"""Finding, before any answer exists, a schema that is broken or checks less than its author meant."""

import json
from collections.abc import Iterator
from functools import lru_cache

from jsonschema import SchemaError
from referencing.exceptions import Unresolvable

from punica_evals_tui.datatypes.errors import clip, nearest
from punica_evals_tui.datatypes.jsontext import Json, dumps
from punica_evals_tui.engines import patterns
from punica_evals_tui.engines.json_schema.formats import FORMATS
from punica_evals_tui.engines.json_schema.validating import REFERENCES, dialect_of, misfit, subschemas

# Keywords that another keyword reads.
_HELPERS = {"then", "else", "minContains", "maxContains", "exclusiveMinimum", "exclusiveMaximum", "dependencies"}
# Keywords that only describe, in JSON Schema and OpenAPI.
_NOTES = {
    *("title", "description", "default", "examples", "example", "deprecated", "readOnly", "writeOnly", "id"),
    *("definitions", "contentEncoding", "contentMediaType", "contentSchema", "discriminator", "components"),
}


def schema_fault(schema: Json) -> str | None:
    """What is wrong with the schema, worded to follow its name; None where it can be used."""
    return _vetted(dumps(schema))[0] if isinstance(schema, dict | bool) else "must be a JSON Schema object"


def unchecked_parts(schema: Json) -> tuple[str, ...]:
    """The keywords and formats of a usable schema that have no effect."""
    return _vetted(dumps(schema))[1] if isinstance(schema, dict) else ()


# Most datasets repeat a few schemas, and vetting one takes milliseconds.
@lru_cache(maxsize=4096)
def _vetted(schema_text: str) -> tuple[str | None, tuple[str, ...]]:
    schema = json.loads(schema_text)
    try:
        dialect = dialect_of(schema)
        dialect.check_schema(schema, format_checker=None)
        parts = list(subschemas(schema))
        keywords = dialect.VALIDATORS.keys() | _HELPERS
        unknown = dict.fromkeys(key for part in parts for key in part if key not in keywords and not _is_note(key))
        if fault := next(_faults(schema, parts, list(unknown), keywords), None):
            return fault, ()
        misfit(schema, {})  # an endless loop of references shows on any value
    except Unresolvable as error:
        return _reference_fault(error), ()
    except RecursionError:
        return "has a $ref that leads back to itself without end", ()
    except (SchemaError, TypeError, AttributeError, ValueError) as error:
        return f"is not a valid JSON Schema ({clip(getattr(error, 'message', str(error)), 120)})", ()
    formats = dict.fromkeys(str(part["format"]) for part in parts if "format" in part)
    unchecked = [f"the keyword '{clip(key, 40)}'" for key in unknown]
    return None, (*unchecked, *(f"the format '{clip(name, 40)}'" for name in formats if name not in FORMATS))


def _is_note(keyword: str) -> bool:
    return keyword in _NOTES or keyword.startswith(("$", "x-"))


def _faults(schema: Json, parts: list[dict[str, Json]], unknown: list[str], keywords: set[str]) -> Iterator[str]:
    for key in unknown:
        if meant := nearest(key, keywords - set(REFERENCES), 0.85):
            yield f"has the unknown keyword '{clip(key, 40)}', which would check nothing; write '{meant}'"
    if unknown and not schema.keys() & keywords:
        yield 'has no keyword of JSON Schema, so any JSON would fit; write it like {"type": "object"}'
    for part in parts:
        for pattern in [*part.get("patternProperties", ()), *([part["pattern"]] if "pattern" in part else [])]:
            try:
                patterns.compiled(pattern)
            except ValueError as error:
                yield f"has the pattern /{clip(pattern, 60)}/, which is not a valid regular expression ({error})"


def _reference_fault(error: Unresolvable) -> str:
    if type(error) is Unresolvable:
        return f"has the $ref '{clip(error.ref, 80)}', and nothing is ever fetched; copy it under $defs"
    target = getattr(error, "anchor", error.ref)
    return f"has the $ref '#{clip(target, 80)}', which points to nothing in the schema"
