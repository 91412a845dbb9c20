"""Keeps keys out of everything we store or show, by striking them from what a call returns."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from urllib.parse import parse_qsl, unquote, urlsplit

from punica_evals_tui.datatypes.errors import Place, bad
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.workspace.environment import Environment

MASK = "[redacted]"
SECRET_NAME = re.compile(r"auth|key|token|secret|passw|cookie|credential", re.IGNORECASE)
_SECRET_VARIABLE = re.compile(r"(?:^|_)(?:API_?KEY|ACCESS_KEY|SECRET_KEY|TOKEN|SECRET|PASSWORD)$")
VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
# Placeholder keys such as "ollama" are also words, and striking those would change an answer's score.
_SHORTEST_IN_ANSWERS = 8
_SHORTEST_IN_ERRORS = 4

_in_errors: tuple[str, ...] = ()
_in_answers: tuple[str, ...] = ()


def _with(known: Iterable[str], value: str) -> tuple[str, ...]:
    return tuple(sorted({*known, value}, key=len, reverse=True))


def register(value: str, *, also_in_answers: bool = True) -> None:
    global _in_errors, _in_answers
    value = value.strip()
    if len(value) >= _SHORTEST_IN_ERRORS:
        _in_errors = _with(_in_errors, value)
    if also_in_answers and len(value) >= _SHORTEST_IN_ANSWERS:
        _in_answers = _with(_in_answers, value)


def register_in_url(url: str) -> None:
    """Its password, and the value of each parameter that is named like a key."""
    with suppress(ValueError):
        parts = urlsplit(url)
        register(unquote(parts.password or ""))
        for name, value in parse_qsl(parts.query):
            if SECRET_NAME.search(name):
                register(value)


def register_environment(also: Iterable[str] = (), environment: Environment | None = None) -> None:
    """A command or Python capability can print any key that it sees."""
    named = set(also)
    for name, value in (environment.for_capabilities() if environment else os.environ).items():
        if name in named or (_SECRET_VARIABLE.search(name) and len(value) >= 12):
            register(value)


def keys_in(headers: Mapping[str, str]) -> list[str]:
    """The variables that those headers read and that hold a key, going by the header's name or the variable's."""
    read = ((header, name) for header, template in headers.items() for name in VARIABLE.findall(template))
    return [name for header, name in read if SECRET_NAME.search(f"{header} {name}")]


def from_environment(
    name: str, environment: Environment, needed_by: str, place: Place | None, *, secret: bool = True
) -> str:
    if not (value := environment.get(name)):
        remedy = f"Set it: export {name}=..., or add it to .env."
        raise bad(f"{needed_by} needs the environment variable {name}", remedy, place)
    register(value, also_in_answers=secret)
    return value


def expand(
    template: str, environment: Environment, needed_by: str, place: Place | None, *, secret: bool = False
) -> str:
    def value(match: re.Match[str]) -> str:
        is_secret = secret or bool(SECRET_NAME.search(match[1]))
        return from_environment(match[1], environment, needed_by, place, secret=is_secret)

    return VARIABLE.sub(value, template)


def refuse_redirection(
    url: str, headers: Mapping[str, str], environment: Environment, owner: str, place: Place | None
) -> None:
    """Raises BadInput where `.env` chooses the host that a key from elsewhere would go to."""
    origin = re.split(r"(?<![:/])/|\?", url)[0]
    login, _, host = origin.rpartition("@")
    if chosen := next(filter(environment.supplies, VARIABLE.findall(host)), None):
        parameters = dict(part.partition("=")[::2] for part in re.split("[?&]", url))
        keys = [*keys_in(headers), *keys_in(parameters), *VARIABLE.findall(login)]
        keys += filter(SECRET_NAME.search, VARIABLE.findall(url))
        if key := next(filter(environment.is_foreign, keys), None):
            message = f"{owner} would send {key}, which comes from outside .env, to the address that {chosen} has there"
            raise bad(message, "Set both in .env, or both in the environment.", place)


def any_known() -> bool:
    return bool(_in_answers)


def redact(text: str) -> str:
    for secret in _in_errors:
        text = text.replace(secret, MASK)
    return text


def redact_answer(value: Json) -> Json:
    if not _in_answers:
        return value
    if isinstance(value, str):
        for secret in _in_answers:
            value = value.replace(secret, MASK)
    elif isinstance(value, dict):
        return {redact_answer(key): redact_answer(item) for key, item in value.items()}
    elif isinstance(value, list):
        return [redact_answer(item) for item in value]
    return value


def redact_cut_off(value: Json) -> Json:
    """Strikes the start of a secret where a quote ends in "..." before the secret does."""
    if isinstance(value, dict):
        return {key: redact_cut_off(item) for key, item in value.items()}
    if isinstance(value, list):
        return [redact_cut_off(item) for item in value]
    for secret in _in_answers if isinstance(value, str) else ():
        if secret[:_SHORTEST_IN_ANSWERS] in value:
            for length in range(len(secret) - 1, _SHORTEST_IN_ANSWERS - 1, -1):
                value = value.replace(f"{secret[:length]}...", f"{MASK}...")
    return value


def found_in(value: Json) -> list[str]:
    """The secrets that `redact_answer` would strike from it."""
    if isinstance(value, str):
        return [secret for secret in _in_answers if secret in value]
    parts = [*value, *value.values()] if isinstance(value, dict) else value if isinstance(value, list) else ()
    return list({secret for part in parts for secret in found_in(part)}) if _in_answers else []
