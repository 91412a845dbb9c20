"""Strict JSON: no NaN, no infinity, bounded nesting, and lone surrogates survive."""

import dataclasses
import hashlib
import json
import math
import re
from collections.abc import Callable
from typing import Any, NoReturn, TypeGuard

from punica_evals_tui.contracts import limits

Json = Any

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


def _as_builtin(value: object) -> Json:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    for method in ("model_dump", "tolist"):  # pydantic models; numpy and torch values
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"a {type(value).__name__} is not JSON")


_COMPACT = json.JSONEncoder(allow_nan=False, separators=(",", ":"), default=_as_builtin)
_CANONICAL = json.JSONEncoder(allow_nan=False, separators=(",", ":"), sort_keys=True)
_STRICT = json.JSONDecoder(parse_constant=_refuse_constant, parse_float=_finite)
_UNAMBIGUOUS = json.JSONDecoder(parse_constant=_refuse_constant, parse_float=_finite, object_pairs_hook=_unique_keys)

dumps: Callable[[Json], str] = _COMPACT.encode
canonical: Callable[[Json], str] = _CANONICAL.encode


def loads(text: str, *, unique_keys: bool = False) -> Json:
    """Raises ValueError, or its subclass JSONDecodeError where the position is known."""
    if text.count("[") + text.count("{") > limits.NESTING:
        depth = 0
        for token in _BRACKET_OR_STRING.finditer(text):
            first = text[token.start()]
            depth += (first in "[{") - (first in "]}")
            if depth > limits.NESTING:
                message = f"nested deeper than the limit of {limits.NESTING} levels"
                raise json.JSONDecodeError(message, text, token.start())
    return (_UNAMBIGUOUS if unique_keys else _STRICT).decode(text)


def json_or_text(text: str) -> Json:
    try:
        return loads(text)
    except ValueError:
        return text.removesuffix("\n").removesuffix("\r")


def readable(value: Json, indent: int | None = None) -> str:
    """JSON for people to read in a diff: letters stay letters."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, indent=indent)
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def digest(value: Json) -> str:
    """Stored in datasets and baselines, so its definition can never change."""
    return hashlib.sha256(canonical(value).encode()).hexdigest()[:16]


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def is_number(value: Json) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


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
