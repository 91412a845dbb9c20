"""The values of `format` that are checked.

`jsonschema` checks most formats only where some optional package happens to be installed, and a
verdict must not depend on that.
"""

import datetime
import ipaddress
import re
from collections.abc import Callable

from punica_evals_tui.engines import patterns

_TIME = r"(?:[01]\d|2[0-3]):[0-5]\d:(?:[0-5]\d|60)(?:\.\d++)?(?:Z|[+-](?:[01]\d|2[0-3]):[0-5]\d)"
_DURATION_TIME = r"(?:T(?=\d)(?:\d++H)?(?:\d++M)?(?:\d++(?:\.\d++)?S)?)?"
_HOST = r"(?=.{1,253}\Z)(?:(?!-)[a-z0-9-]{1,63}(?<!-)(?:\.(?!\Z)|\Z))++"
_MAILBOX = r"""(?:[\w!#$%&'*+/=?^`{|}~-]++(?:\.[\w!#$%&'*+/=?^`{|}~-]++)*+|"(?:[^"\\\n]|\\.)*+")"""
_URI_PART = r"(?:[\w.~:/?#\[\]@!$&'()*+,;=-]|%[0-9a-f]{2})*+"
_SCHEME = r"[a-z][a-z0-9+.-]*+:"
_POINTER = r"(?:/(?:[^~/]|~[01])*+)*+"
_NOT_ASCII = re.compile(r"[^\x00-\x7f\s]")

Format = Callable[[str], object]


def _like(pattern: str) -> Format:
    return lambda text: re.fullmatch(pattern, text, re.ASCII | re.IGNORECASE)


def _in_any_script(ascii_format: Format) -> Format:
    return lambda text: ascii_format(_NOT_ASCII.sub("a", text))


def _date(text: str) -> object:
    return _like(r"\d{4}-\d\d-\d\d")(text) and datetime.date.fromisoformat(text)


def _email(text: str) -> object:
    mailbox, _, host = text.rpartition("@")
    return _like(_MAILBOX)(mailbox) and _like(rf"{_HOST}|\[(?:IPv6:)?[0-9a-f:.]++\]")(host)


# Each returns something false, or raises ValueError, for a text that doesn't fit.
FORMATS: dict[str, Format] = {
    "date": _date,
    "time": _like(_TIME),
    "date-time": lambda text: _date(text[:10]) and _like(f"T{_TIME}")(text[10:]),
    "duration": _like(rf"P(?!\Z)(?:\d++W|(?:\d++Y)?(?:\d++M)?(?:\d++D)?{_DURATION_TIME})"),
    "email": _email,
    "idn-email": _in_any_script(_email),
    "hostname": _like(_HOST),
    "idn-hostname": _in_any_script(_like(_HOST)),
    "ipv4": ipaddress.IPv4Address,
    "ipv6": lambda text: not ipaddress.IPv6Address(text).scope_id,
    "uri": _like(_SCHEME + _URI_PART),
    "uri-reference": _like(_URI_PART),
    "iri": _in_any_script(_like(_SCHEME + _URI_PART)),
    "iri-reference": _in_any_script(_like(_URI_PART)),
    "uuid": _like(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"),
    "json-pointer": _like(_POINTER),
    "regex": patterns.compiled,
}


def fits_format(name: str, text: str) -> bool:
    """True for a format that isn't known, as JSON Schema asks."""
    try:
        return name not in FORMATS or bool(FORMATS[name](text))
    except ValueError:
        return False
