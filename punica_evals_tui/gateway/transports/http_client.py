"""HTTP requests to one address, with a bounded reply and no redirects."""

import asyncio
import ssl
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit
from urllib.request import getproxies, proxy_bypass

from yarl import URL

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import Place, bad
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import CallError, too_large
from punica_evals_tui.gateway.transports.statuses import PROXY_LOGIN
from punica_evals_tui.gateway.transports.tls import trust_store_read_late, trusting_context
from punica_evals_tui.version import __version__
from punica_evals_tui.workspace.urls import URL_REMEDY, is_http_url

with trust_store_read_late():
    import aiohttp

if TYPE_CHECKING:
    import httpx

_SAFE_IN_QUERY = "!$%&'()*+,/:;=?@[\\]^`{|}~"
_TIMEOUT = aiohttp.ClientTimeout(connect=10.0)
_BASE_HEADERS = {
    "Accept": "application/json, */*;q=0.5",
    "Cache-Control": "no-cache",
    "Content-Type": "application/json",
    "User-Agent": f"punica-evals/{__version__}",
}


@dataclass(slots=True)
class Response:
    """A reply, read whole."""

    status: int
    headers: Mapping[str, str]
    text: str


def basic_auth(user: str, password: str) -> str:
    token = b64encode(f"{user}:{password}".encode()).decode()
    secrets.register(password)
    secrets.register(token)
    return f"Basic {token}"


class Server:
    """One address, with its headers, its proxy and a pool of connections."""

    def __init__(
        self, url: str, headers: dict[str, str], place: Place | None = None, tls: ssl.SSLContext | None = None
    ) -> None:
        try:
            parsed = _http_url(url)
            self._target = _without_login(parsed, url)
            self.host = str(parsed.origin()).partition("//")[2]
            self._proxy = _proxy_for(parsed.scheme, self.host)
        except ValueError:
            raise bad("the server's or the proxy's address is not http or https", URL_REMEDY, place) from None
        for name, value in headers.items():
            if not (name + value).isascii() or not (name + value).isprintable() or set(name) & set(" :"):
                remedy = "Use plain ASCII on one line; check any key for characters pasted along with it."
                raise bad(f"the header '{name}' holds a character that HTTP forbids", remedy, place)
        ours = dict(_BASE_HEADERS)
        if parsed.user or parsed.password:
            ours["Authorization"] = basic_auth(parsed.user or "", parsed.password or "")
        # By lower-case name, so that a given header replaces ours however it is spelt.
        self._headers = dict({name.lower(): (name, value) for name, value in (ours | headers).items()}.values())
        for name, value in parsed.query.items():
            if secrets.SECRET_NAME.search(name):
                secrets.register(value)
        self._place, self._tls = place, tls
        self._session: aiohttp.ClientSession | None = None
        # What goes with each request, once connected.
        self._options: dict[str, Any] = {}

    @cached_property
    def url(self) -> "httpx.URL":
        """For a caller that makes other addresses from it."""
        import httpx

        return httpx.URL(str(self._target))

    def _connect(self) -> aiohttp.ClientSession:
        tls = self._tls
        if tls is None:
            # Loading the certificate store takes a while, and plain http has no use for it.
            secure = self._target.scheme == "https" or (self._proxy and self._proxy.scheme == "https")
            try:
                tls = trusting_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            except OSError as error:
                raise CallError(f"SSL_CERT_FILE or SSL_CERT_DIR can't be read: {error}", fatal=True) from None
        self._options = {"allow_redirects": False}
        if proxy := self._proxy:
            # With each request, since aiohttp sends a session's own headers to the proxy too.
            self._options |= {"proxy": proxy.origin(), "headers": (headers := dict(self._headers))}
            if proxy.user or proxy.password:
                # For https the login goes with the request for a tunnel, so that the server never sees it.
                is_tunnel = self._target.scheme == "https"
                to_proxy = self._options.setdefault("proxy_headers", {}) if is_tunnel else headers
                to_proxy["Proxy-Authorization"] = basic_auth(proxy.user or "", proxy.password or "")
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4, ssl=tls),
            headers=None if proxy else self._headers,
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept-Encoding",),
            timeout=_TIMEOUT,
        )

    async def send(self, body: str | None, url: "httpx.URL | None" = None, method: str | None = None) -> Response:
        """Without a method, POST the body, or GET without one. The caller bounds the time."""
        session = self._session = self._session or self._connect()
        method = method or ("GET" if body is None else "POST")
        target = self._target if url is None else URL(str(url), encoded=True)
        data = bytearray()
        try:
            async with session.request(method, target, data=body.encode() if body else None, **self._options) as reply:
                while chunk := await reply.content.readany():
                    data += chunk
                    if len(data) > limits.ANSWER_BYTES:
                        raise too_large()
                    if reply.content.at_eof():
                        break
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, UnicodeError) as error:
            raise self._failure(error) from None
        return Response(reply.status, reply.headers, data.decode(errors="replace").removeprefix("\ufeff"))

    def _failure(self, cause: BaseException) -> CallError:
        if isinstance(cause, aiohttp.ClientHttpProxyError):
            if cause.status == 407:
                return CallError(PROXY_LOGIN, fatal=True)
            message = f"the proxy refused to connect to {self.host} (HTTP {cause.status})"
            return CallError(message, retry=cause.status >= 500, fatal=True)
        if isinstance(cause, aiohttp.ClientSSLError):
            hint = "for a private certificate authority, add it to the system's trust store or set SSL_CERT_FILE"
            return CallError(f"TLS with {self.host} failed ({cause}); {hint}", fatal=True)
        if isinstance(cause, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
            detail = "timed out" if isinstance(cause, asyncio.TimeoutError) else str(cause.os_error)
            refused = isinstance(getattr(cause, "os_error", None), ConnectionRefusedError)
            proxy = " through the proxy" if self._proxy else ""
            detail = "connection refused: nothing is listening" if refused else detail
            message = f"{self.host} is unreachable{proxy} ({detail})"
            return CallError(message, retry=True, fatal=True, unavailable=True, lost=True)
        return CallError(f"the connection to {self.host} was dropped ({type(cause).__name__})", retry=True, lost=True)

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()
            self._session = None


def _http_url(text: str) -> URL:
    """Raises ValueError."""
    if not (is_http_url(text) and text.isprintable()):
        raise ValueError(text)
    return URL(text)


def _without_login(url: URL, as_typed: str) -> URL:
    """The query keeps its own escapes, since a signed one must arrive as it was written."""
    query = quote(urlsplit(as_typed).query, safe=_SAFE_IN_QUERY)
    return URL(f"{url.origin()}{url.raw_path}{'?' if query else ''}{query}", encoded=True)


def _proxy_for(scheme: str, host: str) -> URL | None:
    proxies = getproxies()
    address = proxies.get(scheme) or proxies.get("all")
    if not address or proxy_bypass(host):
        return None
    return _http_url(address if "://" in address else f"http://{address}")
