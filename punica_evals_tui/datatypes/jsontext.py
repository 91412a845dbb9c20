"""Strict JSON: no NaN, no infinity, bounded nesting, and lone surrogates survive."""

import hashlib
import json
import math
import re
from collections.abc import Hashable
from typing import NoReturn, TypeGuard

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.datatypes.python_values import as_builtin

STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
# The last branch swallows an unclosed string, which would otherwise be rescanned at each quote.
_BRACKET_OR_STRING = re.compile(rf'[\[\]{{}}]|{STRING}|".*', re.DOTALL)
# Legal in a JSON string, but can't be encoded, splits lines in editors, or steers a terminal.
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]")


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _finite(text: str) -> float:
    if math.isinf(number := float(text)):
        raise ValueError(f"the number {text[:20]} is too large")
    return number


def _unique_keys(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"the key '{key}' is given twice")
            seen.add(key)
    return mapping


_COMPACT = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=as_builtin)
_CANONICAL = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=as_builtin, sort_keys=True)
_READABLE = json.JSONEncoder(ensure_ascii=False, allow_nan=False)
_UNESCAPED = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=as_builtin)
_STRICT = json.JSONDecoder(parse_constant=_refuse_constant, parse_float=_finite)
_UNAMBIGUOUS = json.JSONDecoder(parse_constant=_refuse_constant, parse_float=_finite, object_pairs_hook=_unique_keys)


def dumps(value: object) -> str:
    """Raises TypeError or ValueError for what JSON can't hold."""
    return _COMPACT.encode(value)


def canonical(value: object) -> str:
    """The same text for the same value, whatever the order of its keys."""
    return _CANONICAL.encode(value)


def loads(text: str, *, unique_keys: bool = False) -> Json:
    """Raises ValueError, or its subclass JSONDecodeError where the position is known."""
    if text.count("[") + text.count("{") > limits.NESTING:
        depth = 0
        for token in _BRACKET_OR_STRING.finditer(text):
            first = text[token.start()]
            if first in "[{":
                depth += 1
            elif first in "]}":
                depth -= 1
            if depth > limits.NESTING:
                message = f"nested deeper than the limit of {limits.NESTING} levels"
                raise json.JSONDecodeError(message, text, token.start())
    decoder = _UNAMBIGUOUS if unique_keys else _STRICT
    value: Json = decoder.decode(text)
    return value


def json_or_text(text: str) -> Json:
    try:
        return loads(text)
    except ValueError:
        return text.removesuffix("\n").removesuffix("\r")


def readable(value: object, indent: int | None = None) -> str:
    """JSON for people to read in a diff: letters stay letters."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, indent=indent) if indent else _READABLE.encode(value)
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def digest(value: object) -> str:
    """Stored in datasets and baselines, so its definition can never change."""
    return hashlib.sha256(canonical(value).encode()).hexdigest()[:16]


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def json_identity(value: Json) -> Hashable:
    """Equal for values that JSON holds equal: 1 is 1.0 but not true, and the order of keys doesn't count."""
    if isinstance(value, dict):
        return frozenset((key, json_identity(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(json_identity, value))
    return (bool, value) if isinstance(value, bool) else value


def same_json(one: Json, other: Json) -> bool:
    return one == other and json_identity(one) == json_identity(other)


def exceeds_bytes(value: object, limit: int) -> bool:
    """Whether a text, or any other value's compact JSON, takes more than `limit` bytes in UTF-8."""
    text = value if isinstance(value, str) else _UNESCAPED.encode(value)
    # A character takes one to four bytes, so most texts need no encoding.
    return len(text) > limit or (len(text) * 4 > limit and len(text.encode(errors="surrogatepass")) > limit)


def pick(value: Json, path: str) -> Json:
    """The part of `value` at a dotted path. Raises LookupError."""
    for step in path.split("."):
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and re.fullmatch(r"-?[0-9]{1,9}", step):
            value = value[int(step)]
        else:
            raise LookupError(path)
    return value


def copy(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: copy(item) for key, item in value.items()}
    return [copy(item) for item in value] if isinstance(value, list) else value
