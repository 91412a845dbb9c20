"""Keeps keys out of everything we store or show: which values are keys, and striking them from text and JSON."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import overload
from urllib.parse import quote, quote_plus, unquote

from punica_evals_tui.datatypes.errors import Place, bad
from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.workspace.environment import Environment, redirected_key

MASK = "[redacted]"
VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
# Of a header, or of a variable that a header or an address reads.
SECRET_NAME = re.compile(r"auth|key|token|secret|passw|cookie|credential", re.IGNORECASE)

# These two match a name in snake case. Under the first, any value is a secret.
_SURE_NAME = re.compile(
    r"(api_?key|(access|secret|private)_?key|(access|auth|api|refresh)_?token|secret|passw(or)?d|passphrase"
    r"|authorization|_pwd)(_\d+)?$"
)
# Under this one a value may be harmless, as in ORDER_KEY=created_at.
_LIKELY_NAME = re.compile(r"(^|_)(key|token|auth|pass|pw|pat|cookie|credentials?|sig|signature)(_\d+)?$|secret_|_key_")
_HARMLESS_NAME = re.compile(r"(sort|partition|foreign|cache|public|idempotency)_key$|_(name|file|path|dir)$")
_ORDINARY_VALUE = re.compile(r"[a-z]{1,15}([_.-][a-z]{1,15}){0,2}|[\d.]{1,11}|<.*>|.*\s.*", re.DOTALL)
# Defaults that are also words. Striking them would change honest answers.
_PLACEHOLDERS = frozenset({"password", "postgres", "changeme", "required", "optional", "redacted", MASK})

_VENDOR_KEY = re.compile(
    r"(?<![\w-])(?:sk-(?=[\w-]{0,60}\d)[\w-]{16,}|[sr]k_(?:live|test)_\w{10,}"
    r"|(?:gh[pousr]|github_pat|hf|gsk)_[A-Za-z0-9_]{30,}"
    r"|(?:xai|glpat|xox[abps])-[\w-]{20,}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}|eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]+)"
    # Slack's and Discord's webhooks and Telegram's bots have their key in the path.
    r"|(?<=hooks\.slack\.com/services/)[\w/]{20,}|(?<=/api/webhooks/)\d+/[\w-]{30,}|(?<=/bot)\d+:[\w-]{30,}"
)
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)([^/\s]{1,500})@")
# As in `Bearer abc`, `Authorization: Basic abc`, `https://abc@host` and curl's `-u name:abc`.
_TOKEN_IN_TEXT = re.compile(
    r"(?:\bBearer |\bAuthorization: ?\w+ |(?<!\S)(?:-u|--user) [\w.@-]{1,99}:|https://(?=\w{16,99}@))([\w.~+/=!-]{8,})"
)
# As in `--token abc`, `?key=abc`, `X-Api-Key: abc` and `"secret": "abc"`.
_NAMED_IN_TEXT = re.compile(
    r"""(?<![\w-])(?:--([\w-]{1,60}) |([\w-]{1,60})["']? ?[=:] ?)["']?(?=([^\s"'&;,]{8,500}))"""
)

# A key as short as "ollama" is also a word, and striking that would change an answer's score.
_SHORTEST_IN_ANSWERS = 8
_SHORTEST_IN_ERRORS = 4

# Longest first, since one secret may hold another.
_in_errors: tuple[str, ...] = ()
_in_answers: tuple[str, ...] = ()


def register(value: str, *, also_in_answers: bool = True) -> None:
    """From now on it is struck, also where it is escaped for a URL or for JSON."""
    global _in_errors, _in_answers
    value = value.strip()
    if len(value) >= _SHORTEST_IN_ERRORS and value not in _in_errors:
        _in_errors = _longest_first([*_in_errors, *_spellings(value)])
    if also_in_answers and len(value) >= _SHORTEST_IN_ANSWERS and value not in _in_answers:
        _in_answers = _longest_first([*_in_answers, *_spellings(value)])


def _longest_first(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(values), key=len, reverse=True))


def _spellings(value: str) -> set[str]:
    data = value.encode(errors="replace")
    in_urls = {quote(data), quote(data, safe=""), quote_plus(data)}
    in_lower_case = {re.sub("%..", lambda escape: escape[0].lower(), text) for text in in_urls}
    # A key of several lines may be printed a line at a time.
    lines = (line for line in value.splitlines() if len(line) >= 32 and not line.startswith("-----"))
    return {*lines, value, json.dumps(value)[1:-1], repr(value)[1:-1], *in_urls, *in_lower_case}


def register_environment(also: Iterable[str] = (), environment: Environment | None = None) -> None:
    """The workspace's code can print any key that it sees. `also` names variables that are known to hold one."""
    named = set(also)
    variables = [*os.environ.items(), *(environment.written.items() if environment else ())]
    for name, value in variables:
        if name in named or _is_key_variable(name, value.strip()):
            register(value)
        elif name.lower().endswith(("_pass", "_pw")) and len(value) >= _SHORTEST_IN_ANSWERS:
            register(value, also_in_answers=False)  # a password of plain words, or a setting such as FIRST_PASS
        register_written(value)


def register_written(value: Json) -> None:
    """The keys that someone wrote into a setting, such as an address, a body or a command."""
    for key in _keys_written_in(value):
        register(key)


def _is_key_variable(name: str, value: str) -> bool:
    """A variable's name says more than a field's does, so here a value that looks like words may be a key too."""
    name = name.lower()
    if value.lower() in _PLACEHOLDERS or _HARMLESS_NAME.search(name) or _is_path(value):
        return False
    if _SURE_NAME.search(name) and len(value) >= 6:
        return True
    return _is_key(name, value) or (bool(_LIKELY_NAME.search(name)) and len(value) >= 12)


def _is_path(value: str) -> bool:
    return value.startswith("/") and os.path.exists(value)  # noqa: PTH110


def _is_key(name: str, value: str) -> bool:
    """Going by the name that it stands under, and by its look."""
    if len(value) < _SHORTEST_IN_ERRORS or value.lower() in _PLACEHOLDERS or "{{" in value or "${" in value:
        return False
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name[-100:]).lower()
    if _SURE_NAME.search(words):
        return len(value) >= _SHORTEST_IN_ANSWERS or not _ORDINARY_VALUE.fullmatch(value)
    if not _LIKELY_NAME.search(words) or _HARMLESS_NAME.search(words) or len(value) < _SHORTEST_IN_ANSWERS:
        return False
    return not (_is_path(value) or _ORDINARY_VALUE.fullmatch(value))


def _keys_written_in(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield from _VENDOR_KEY.findall(value)
        yield from (token for token in _TOKEN_IN_TEXT.findall(value) if _is_key("token", token))
        for _, password in _URL_PASSWORD.findall(value):
            if _is_key("password", password):
                yield from (password, unquote(password))
        for flag, name, text in _NAMED_IN_TEXT.findall(value):
            # In running text, only a value that looks like a key is one.
            if _is_key(flag or name, text) and _is_key("token", text):
                yield from (text, unquote(text))
    elif isinstance(value, dict):
        for name, item in value.items():
            if isinstance(item, str) and _is_key(name, item):
                yield item
            yield from _keys_written_in(item)
    elif isinstance(value, list):
        for flag, item in pairwise(value):
            if not (isinstance(flag, str) and isinstance(item, str)):
                continue
            if flag in ("-u", "--user"):
                yield from _keys_written_in(f"{flag} {item}")
            elif flag.startswith("--") and _is_key(flag, item):
                yield item
        for item in value:
            yield from _keys_written_in(item)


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
            raise redirected_key(owner, key, chosen, place)


def any_known() -> bool:
    return bool(_in_answers)


def redact(text: str) -> str:
    """For an error or a line of a log: known secrets, any URL's password, and what looks like a vendor's key."""
    return _URL_PASSWORD.sub(rf"\1{MASK}@", _VENDOR_KEY.sub(MASK, _masked(text, _in_errors)))


@overload
def redact_answer(value: str) -> str: ...
@overload
def redact_answer(value: JsonObject) -> JsonObject: ...
@overload
def redact_answer(value: list[Json]) -> list[Json]: ...
@overload
def redact_answer(value: Json) -> Json: ...
def redact_answer(value: Json) -> Json:
    """Strikes only known secrets, since a guess would change what is scored."""
    if not _in_answers:
        return value
    return _with_each_text(value, lambda text: _masked(text, _in_answers))


@overload
def strike(value: str) -> str: ...
@overload
def strike(value: JsonObject) -> JsonObject: ...
@overload
def strike(value: Json) -> Json: ...
def strike(value: Json) -> Json:
    """For settings and imported rows: strikes known secrets, and what its name or its shape shows to be a key."""
    keys = _longest_first([*_in_answers, *_keys_written_in(value)])
    return _with_each_text(value, lambda text: _masked(text, keys)) if keys else value


def redact_cut_off(value: Json) -> Json:
    """Strikes the start of a secret where a quote ends in "..." before the secret does."""
    return _with_each_text(value, _without_cut_off_secrets) if _in_answers else value


def _without_cut_off_secrets(text: str) -> str:
    for secret in _in_answers:
        if secret[:_SHORTEST_IN_ANSWERS] in text:
            for length in range(len(secret) - 1, _SHORTEST_IN_ANSWERS - 1, -1):
                text = text.replace(f"{secret[:length]}...", f"{MASK}...")
    return text


def found_in(value: Json) -> list[str]:
    """The secrets that `redact_answer` would strike from it."""
    found: set[str] = set()

    def search(text: str) -> str:
        found.update(secret for secret in _in_answers if secret in text)
        return text

    _with_each_text(value, search)
    return list(found)


def _masked(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, MASK)
    return text


def _with_each_text(value: Json, change: Callable[[str], str]) -> Json:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {change(key): _with_each_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_each_text(item, change) for item in value]
    return value
