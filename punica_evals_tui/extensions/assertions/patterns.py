"""Regular expressions and JSON Schemas, bounded in time and kept off the network."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import regex

from punica_evals_tui.contracts import limits
from punica_evals_tui.contracts.errors import CallFailed, clip
from punica_evals_tui.contracts.jsontext import Json

_PART = re.compile(r"\\.|\[(?:\\.|[^\]\\])*+\]|\{([0-9]{1,12})(?:,[0-9]*)?\}|.", re.DOTALL)
_NAMED_BACKREFERENCE = re.compile(r"\\k<(\w+)>|\\.", re.DOTALL)


def _expanded_size(pattern: str) -> int:
    """The compiler writes counted repeats out, and no time-out covers that."""
    sizes, last = [0], 0
    for part in _PART.finditer(pattern):
        if part[1]:
            sizes[-1] += last * max(int(part[1]) - 1, 0)
            last *= max(int(part[1]), 1)
        elif part[0] == "(":
            sizes.append(0)
        else:
            last = sizes.pop() if part[0] == ")" and len(sizes) > 1 else 1
            sizes[-1] += last
    return sum(sizes)


@lru_cache(maxsize=1024)
def compiled(pattern: str) -> "regex.Pattern[str]":
    """Raises ValueError."""
    if len(pattern) > limits.REGEX_REPEATS or _expanded_size(pattern) > limits.REGEX_REPEATS:
        raise ValueError(f"with its repeats written out, it passes the limit of {limits.REGEX_REPEATS:,} parts")
    try:
        return regex.compile(_NAMED_BACKREFERENCE.sub(lambda m: f"(?P={m[1]})" if m[1] else m[0], pattern))
    except (regex.error, RecursionError, OverflowError, KeyError) as error:
        raise ValueError(str(error)) from None


def matches(pattern: str, text: str) -> bool:
    try:
        return compiled(pattern).search(text, timeout=limits.REGEX_SECONDS, concurrent=True) is not None
    except TimeoutError:
        message = f"the regex /{clip(pattern, 60)}/ took longer than the limit of {limits.REGEX_SECONDS:g} s"
        raise CallFailed(f"{message}; simplify it") from None


@cache
def _bounded(dialect: Any) -> Any:
    from jsonschema import ValidationError, validators

    def pattern(_: Any, wanted: str, instance: Json, __: Json) -> Iterator[Any]:
        if isinstance(instance, str) and not matches(wanted, instance):
            yield ValidationError(f"{instance!r} does not match {wanted!r}")

    def after_a_bounded_try(keyword: str) -> Any:
        def check(validator: Any, value: Json, instance: Json, schema: Json) -> Any:
            for wanted in schema.get("patternProperties", ()) if isinstance(instance, dict) else ():
                for key in instance:
                    matches(wanted, key)
            return dialect.VALIDATORS[keyword](validator, value, instance, schema)

        return check

    guarded = {key: after_a_bounded_try(key) for key in ("patternProperties", "additionalProperties")}
    return validators.extend(dialect, {"pattern": pattern, **guarded})  # type: ignore[no-untyped-call]


def _dialect(schema: Json) -> Any:
    from jsonschema import Draft202012Validator, validators

    return validators.validator_for(schema, default=Draft202012Validator)


def _remote_references(schema: Json) -> Iterator[str]:
    if isinstance(schema, dict) and isinstance(reference := schema.get("$ref"), str) and reference[:1] != "#":
        yield reference
    if isinstance(schema, dict | list):
        for part in schema.values() if isinstance(schema, dict) else schema:
            yield from _remote_references(part)


def schema_fault(schema: Json) -> str | None:
    from jsonschema import SchemaError

    try:
        _dialect(schema).check_schema(schema, format_checker=None)
    except (SchemaError, TypeError, AttributeError) as error:
        return f"is not a valid JSON Schema ({clip(getattr(error, 'message', str(error)), 120)})"
    if reference := next(_remote_references(schema), None):
        return f"has the $ref '{clip(reference, 80)}', and nothing is ever fetched; copy it under $defs"
    return None


def misfit(schema: Json, value: Json) -> str | None:
    from jsonschema.exceptions import best_match
    from referencing import Registry

    # Without $schema, so that a `$ref: "#"` doesn't swap the bounded validator for the stock one.
    bare = {key: part for key, part in schema.items() if key != "$schema"} if isinstance(schema, dict) else schema
    # An empty registry has no way to retrieve anything.
    error = best_match(_bounded(_dialect(schema))(bare, registry=Registry()).iter_errors(value))
    return None if error is None else f"{clip(error.message, 120)} (at {error.json_path})"
