"""Server addresses and headers in the files that people write."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator

from punica_evals_tui.workspace.validation import invalid

URL_REMEDY = "Write it like http://127.0.0.1:8000/v1."


def is_http_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def is_legal_header(name: str, value: str) -> bool:
    return (name + value).isascii() and (name + value).isprintable() and " " not in name and ":" not in name


def _http_url(text: str) -> str:
    # One that takes a part from the environment is checked once that is filled in.
    if "${" not in text and not is_http_url(text.strip()):
        raise invalid("is not an http or https address", URL_REMEDY)
    return text.strip()


HttpUrl = Annotated[str, AfterValidator(_http_url)]
