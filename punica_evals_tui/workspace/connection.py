"""Where a profile's calls go, and with which key. Nothing else reads the vendors' usual variables."""

from typing import NamedTuple
from urllib.parse import urlsplit

from punica_evals_tui.workspace.environment import Environment

_HOMES = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}


class Connection(NamedTuple):
    """A server's address, and the variable that holds its key."""

    # May hold ${NAME}.
    base_url: str
    # The setting or variable that gave the address, for messages.
    source: str
    key_variable: str | None
    # The vendor's own service, as against another server that speaks its API.
    is_vendor: bool
    # `.env` gave the address, through the vendor's usual variable.
    from_file: bool


def host_of(url: str) -> str:
    """Without the port, which changes each time some local servers start."""
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def connection(provider: str, base_url: str | None, key_variable: str | None, environment: Environment) -> Connection:
    """A profile with its own baseUrl gets only the key that it names."""
    home, url_variable, usual_key = _HOMES[provider], f"{provider.upper()}_BASE_URL", f"{provider.upper()}_API_KEY"
    url = base_url or environment.get(url_variable) or home
    if key_variable is None and base_url is None and (url == home or environment.get(usual_key)):
        key_variable = usual_key
    # Regional addresses, such as eu.api.openai.com, are the vendor's too.
    is_vendor = f".{host_of(url)}".endswith(f".{host_of(home)}")
    from_file = not base_url and environment.supplies(url_variable)
    return Connection(url, "baseUrl" if base_url else url_variable, key_variable, is_vendor, from_file)
