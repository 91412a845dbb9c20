"""Validation by `jsonschema`, with our own version of each keyword that is slow or inexact there."""

import json
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from fractions import Fraction
from functools import cache, lru_cache
from itertools import islice
from typing import Protocol, Self

from jsonschema import Draft7Validator, Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from referencing import Registry
from referencing.jsonschema import DRAFT202012, specification_with

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import CallFailed, clip
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, object_or_empty
from punica_evals_tui.datatypes.jsontext import dumps, is_number, json_identity
from punica_evals_tui.engines.json_schema.formats import fits_format
from punica_evals_tui.engines.patterns import RegexClock

REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
# Enough to choose a telling one from. An answer may have millions.
_MOST_ERRORS = 100

_KEYWORDS_OF_OBJECTS = {"required", "properties", "additionalProperties", "patternProperties", "minProperties"}
_KEYWORDS_OF_LISTS = {"items", "prefixItems", "minItems", "maxItems", "uniqueItems", "contains"}

Errors = Iterator[ValidationError]


class _Resolved(Protocol):
    contents: Json
    resolver: "_Resolver"


class _Resolver(Protocol):
    def lookup(self, reference: str) -> _Resolved: ...


class _Walker(Protocol):
    """What `jsonschema` hands to a keyword. Its own types leave these parts out."""

    # It has no public way to follow a reference from inside a keyword.
    _resolver: _Resolver

    def descend(
        self, instance: Json, schema: Json, path: str | None = None, schema_path: str | None = None
    ) -> Errors: ...

    def evolve(self, *, schema: Json, _resolver: _Resolver) -> Self: ...


_Keyword = Callable[[_Walker, Json, Json, JsonObject], Errors]


class _Clock(RegexClock):
    """The time that validating one answer may take, in regular expressions and in all."""

    def __init__(self) -> None:
        super().__init__()
        self._deadline = time.thread_time() + limits.SCHEMA_SECONDS

    def require_time_left(self) -> None:
        if time.thread_time() > self._deadline:
            raise CallFailed(f"the JSON Schema took longer than the limit of {limits.SCHEMA_SECONDS:g} s; simplify it")

    def matches(self, pattern: str, text: str) -> bool:
        self.require_time_left()
        return super().matches(pattern, text)


_clock: ContextVar[_Clock] = ContextVar("clock")


def _pattern(_: _Walker, pattern: str, value: Json, __: Json) -> Errors:
    if isinstance(value, str) and not _clock.get().matches(pattern, value):
        yield ValidationError(f"{clip(value, 60)!r} does not match {pattern!r}")


def _pattern_properties(validator: _Walker, patterns: JsonObject, value: Json, _: Json) -> Errors:
    for pattern, subschema in patterns.items():
        for key, item in object_or_empty(value).items():
            if _clock.get().matches(pattern, key):
                yield from validator.descend(item, subschema, path=key, schema_path=pattern)


def _listed_keys(value: JsonObject, schema: JsonObject) -> set[str]:
    named, patterns = object_or_empty(schema.get("properties")), object_or_empty(schema.get("patternProperties"))
    return {key for key in value if key in named or any(_clock.get().matches(pattern, key) for pattern in patterns)}


def _other_properties(validator: _Walker, subschema: Json, value: JsonObject, covered: set[str]) -> Errors:
    others = [key for key in value if key not in covered]
    if subschema is False and others:
        yield ValidationError(f"Additional properties are not allowed ({', '.join(map(repr, others[:10]))})")
    elif isinstance(subschema, dict):
        for key in others:
            yield from validator.descend(value[key], subschema, path=key)


def _additional_properties(validator: _Walker, subschema: Json, value: Json, schema: JsonObject) -> Errors:
    if isinstance(value, dict):
        yield from _other_properties(validator, subschema, value, _listed_keys(value, schema))


def _unevaluated_properties(validator: _Walker, subschema: Json, value: Json, schema: JsonObject) -> Errors:
    if isinstance(value, dict):
        rest = {keyword: part for keyword, part in schema.items() if keyword != "unevaluatedProperties"}
        yield from _other_properties(validator, subschema, value, _evaluated_keys(validator, value, rest))


def _evaluated_keys(validator: _Walker, value: JsonObject, schema: Json) -> set[str]:
    """The keys that the schema describes, itself or through the subschemas that hold for the value."""

    def holds(subschema: Json) -> bool:
        return next(validator.descend(value, subschema), None) is None

    if not isinstance(schema, dict):
        return set()
    if "additionalProperties" in schema or "unevaluatedProperties" in schema:
        return set(value)
    _clock.get().require_time_left()
    keys = _listed_keys(value, schema)
    for reference in filter(None, map(schema.get, REFERENCES)):
        found = validator._resolver.lookup(str(reference))
        keys |= _evaluated_keys(
            validator.evolve(schema=found.contents, _resolver=found.resolver), value, found.contents
        )
    choices = list_or_empty(schema.get("anyOf")) + list_or_empty(schema.get("oneOf"))
    parts = [*list_or_empty(schema.get("allOf")), *filter(holds, choices)]
    parts += [part for key, part in object_or_empty(schema.get("dependentSchemas")).items() if key in value]
    if "if" in schema:
        parts += [schema["if"], schema.get("then")] if holds(schema["if"]) else [schema.get("else")]
    return keys.union(*(_evaluated_keys(validator, value, part) for part in parts))


def _unique_items(_: _Walker, wanted: bool, value: Json, __: Json) -> Errors:
    if wanted and isinstance(value, list) and len(set(map(json_identity, value))) < len(value):
        yield ValidationError("the list has non-unique elements")


def _multiple_of(_: _Walker, step: float, value: Json, __: Json) -> Errors:
    # From the digits as written: in binary, 19.99 is no multiple of 0.01.
    if is_number(value) and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")


def _format(_: _Walker, name: str, value: Json, __: Json) -> Errors:
    if isinstance(value, str) and not fits_format(name, value):
        yield ValidationError(f"{clip(value, 60)!r} is not a {name!r}; remove 'format' to allow any text")


def _timed(keyword: _Keyword) -> _Keyword:
    """References can make the work grow exponentially, so each one looks at the clock."""

    def follow(validator: _Walker, reference: Json, value: Json, schema: JsonObject) -> Errors:
        _clock.get().require_time_left()
        return keyword(validator, reference, value, schema)

    return follow


@cache
def _bounded(dialect: type[Validator]) -> type[Validator]:
    ours: dict[str, object] = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "unevaluatedProperties": _unevaluated_properties,
        "uniqueItems": _unique_items,
        "multipleOf": _multiple_of,
        "format": _format,
    }
    stock = dialect.VALIDATORS
    keywords = {name: keyword for name, keyword in ours.items() if name in stock}
    keywords |= {name: _timed(stock[name]) for name in REFERENCES if name in stock}
    # Newer drafts dropped it, but most schemas don't say which draft they were written for.
    keywords["dependencies"] = stock.get("dependencies", Draft7Validator.VALIDATORS["dependencies"])
    extend: Callable[[type[Validator], dict[str, object]], type[Validator]] = validators.extend
    return extend(dialect, keywords)


def dialect_of(schema: Json) -> type[Validator]:
    return validators.validator_for(object_or_empty(schema), default=Draft202012Validator)


def subschemas(schema: Json) -> Iterator[JsonObject]:
    """The schema, and each one that it holds or refers to. Raises `referencing`'s Unresolvable."""
    specification = specification_with(dialect_of(schema).META_SCHEMA["$schema"], default=DRAFT202012)
    # An empty registry has no way to fetch anything.
    waiting = [(schema, Registry[Json]().resolver_with_root(specification.create_resource(schema)))]
    seen = set()
    while waiting:
        part, resolver = waiting.pop()
        if not isinstance(part, dict) or id(part) in seen:
            continue
        seen.add(id(part))
        yield part
        for reference in map(part.get, REFERENCES):
            if isinstance(reference, str):
                found = resolver.lookup(reference)
                waiting.append((found.contents, found.resolver))
        for inner in specification.subresources_of(part):
            if isinstance(inner, dict):
                waiting.append((inner, resolver.in_subresource(specification.create_resource(inner))))


@lru_cache(maxsize=256)
def _validator(schema_text: str) -> Validator:
    schema = json.loads(schema_text)
    dialect = dialect_of(schema)
    # At each `$schema`, `jsonschema` would switch to its own validator, which has no time limit.
    for part in list(subschemas(schema)):
        part.pop("$schema", None)
    return _bounded(dialect)(schema, registry=Registry())


def misfit(schema: Json, value: Json) -> str | None:
    """Why the value doesn't fit the schema, or None. Call it off the event loop. Raises CallFailed past a limit."""
    _clock.set(_Clock())
    errors = _validator(dumps(schema)).iter_errors(value)
    error = best_match(islice(errors, _MOST_ERRORS))
    return None if error is None else f"{clip(error.message, 160)} (at {clip(error.json_path, 80)})"


def not_the_implied_type(schema: Json, value: Json) -> str | None:
    """JSON Schema lets any text fit {"required": ["a"]}. At the top of a schema, its writer means an object."""
    keywords = _top_keywords(schema, schema)
    implied = {"an object": _KEYWORDS_OF_OBJECTS, "a list": _KEYWORDS_OF_LISTS}
    meant = [name for name, its_keywords in implied.items() if keywords & its_keywords]
    found = "an object" if isinstance(value, dict) else "a list" if isinstance(value, list) else None
    if "type" in keywords or not meant or found in meant:
        return None
    return f"{clip(dumps(value), 60)} is not {' or '.join(meant)}"


def _top_keywords(part: Json, root: Json, depth: int = 0) -> set[str]:
    """Those that apply to the whole value, also through `allOf`, a `$ref` by path, and choices that agree."""
    if not isinstance(part, dict) or depth > 3:
        return set()
    others = list_or_empty(part.get("allOf")).copy()
    if isinstance(reference := part.get("$ref"), str) and reference.startswith("#/"):
        target = root
        for step in reference.split("/")[1:]:
            target = object_or_empty(target).get(step)
        others.append(target)
    keywords = set(part).union(*(_top_keywords(other, root, depth + 1) for other in others))
    for name in ("anyOf", "oneOf"):
        choices = [_top_keywords(choice, root, depth + 1) for choice in list_or_empty(part.get(name))]
        if all(choice & (_KEYWORDS_OF_OBJECTS | _KEYWORDS_OF_LISTS) and "type" not in choice for choice in choices):
            keywords.update(*choices)
    return keywords
