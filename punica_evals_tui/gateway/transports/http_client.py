"""HTTP requests to one server. httpx builds each request and reads each reply, and aiohttp carries them."""

import ipaddress
import os
import ssl
import sys
from collections.abc import Callable, Mapping
from contextlib import aclosing, suppress
from functools import lru_cache
from typing import NamedTuple
from urllib.request import getproxies

import aiohttp
import httpx
import truststore
from httpx_aiohttp import AiohttpTransport

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import Place, bad, clip
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import CallError, Cookie, Session, too_large
from punica_evals_tui.gateway.transports.statuses import PROXY_LOGIN, unreachable
from punica_evals_tui.version import __version__
from punica_evals_tui.workspace.urls import URL_REMEDY, is_http_url, is_legal_header

_BASE_HEADERS = {
    "Accept": "application/json, */*;q=0.5",
    "Cache-Control": "no-cache",
    "User-Agent": f"punica-evals/{__version__}",
}
# Only connecting has a limit of its own. The caller's time-out covers the whole call.
_TIMEOUT = {"timeout": httpx.Timeout(None, connect=10.0).as_dict()}
# Shorter than most servers keep an idle connection, so that none is closed just as a request goes out on it.
_KEEP_ALIVE_SECONDS = 4
# What httpx's own transport allows. aiohttp's default is 8,190.
_HEADER_BYTES = 100 * 1024

# A field's name, with its file's name, content and media type.
FormFile = tuple[str, tuple[str, bytes, str]]


class Response(NamedTuple):
    """A reply, read whole."""

    status: int
    headers: Mapping[str, str]
    text: str


class Server:
    """One address, with its headers and a pool of connections. Redirects are not followed."""

    def __init__(
        self, url: str, headers: Mapping[str, str], place: Place | None = None, tls: ssl.SSLContext | None = None
    ) -> None:
        try:
            given = httpx.URL(url)
        except (httpx.InvalidURL, ValueError):
            given = None
        if given is None or not is_http_url(url):
            raise bad("the server's address is not http or https", URL_REMEDY, place)
        for name, value in headers.items():
            if not is_legal_header(name, value):
                remedy = "Use plain ASCII on one line; check any key for characters pasted along with it."
                raise bad(f"the header '{name}' holds a character that HTTP forbids", remedy, place)
        self.url = given.copy_with(userinfo=b"", fragment=None)
        self.host = given.netloc.decode()
        self._headers = httpx.Headers(_BASE_HEADERS)
        if given.userinfo:
            self._headers["Authorization"] = basic_auth(given.username, given.password)
        self._headers.update(headers)
        self._json_headers = self._headers.copy()
        self._json_headers.setdefault("Content-Type", "application/json")
        for name, value in given.params.multi_items():
            if secrets.SECRET_NAME.search(name):
                secrets.register(value)
        try:
            self._routes = _Routes(verify=tls or _trusted(given), trust_env=not _in_no_proxy_range(given.host))
        except (httpx.InvalidURL, ValueError):
            raise bad("the proxy's address is not http or https", URL_REMEDY, place) from None
        except OSError as error:
            raise bad(f"SSL_CERT_FILE or SSL_CERT_DIR can't be read: {error}", "Correct it, or unset it.") from None

    def at(self, url: str) -> httpx.URL:
        """Another address on this server. Raises CallError."""
        try:
            return httpx.URL(url).copy_with(userinfo=b"", fragment=None)
        except httpx.InvalidURL as error:
            raise CallError(f"the filled URL can't be sent ({error})") from None

    def request(
        self,
        method: str,
        url: httpx.URL | None = None,
        *,
        text: str | None = None,
        form: Mapping[str, list[str]] | None = None,
        files: list[FormFile] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> httpx.Request:
        """`text` is the body, which is JSON unless a header says otherwise."""
        all_headers = self._headers if text is None else self._json_headers
        if headers:
            all_headers = all_headers.copy()
            all_headers.update(headers)
        return httpx.Request(
            method,
            url or self.url,
            content=text,
            data=form,
            files=files,
            headers=all_headers,
            extensions=_TIMEOUT,
        )

    async def send(self, body: str | None, url: httpx.URL | None = None) -> Response:
        """POST that JSON text, or GET without one."""
        return await self.read(await self.open(self.request("GET" if body is None else "POST", url, text=body)))

    async def open(self, request: httpx.Request, session: Session | None = None) -> httpx.Response:
        """The reply with its body still unread. Pass it to `read` or `read_chunks`, which close it.

        With a session, its cookies are sent, and it keeps those that the reply sets.
        """
        if session and session.cookies:
            written = request.headers.pop("Cookie", "")
            _jar(session).set_cookie_header(request)
            if both := "; ".join(filter(None, [written, request.headers.get("Cookie")])):
                request.headers["Cookie"] = both
        try:
            response = await self._routes.carrier_for(request.url).handle_async_request(request)
        except _CONNECTION_ERRORS as error:
            raise self._failure(error) from None
        if session and "set-cookie" in response.headers:
            cookies = _jar(session)
            cookies.extract_cookies(response)
            session.cookies = tuple(Cookie(one.name, one.value or "", one.domain, one.path) for one in cookies.jar)
        return response

    async def read(self, response: httpx.Response, enough: int | None = None) -> Response:
        """With `enough`, only until that many bytes have come."""
        body = bytearray()

        def take(chunk: bytes) -> bool:
            body.extend(chunk)
            return enough is not None and len(body) >= enough

        await self.read_chunks(response, take, limits.ANSWER_BYTES)
        text = body.decode(_encoding(response.headers.get("Content-Type", "")), "replace")
        return Response(response.status_code, response.headers, text.removeprefix("\ufeff"))

    async def read_chunks(self, response: httpx.Response, take: Callable[[bytes], object], most_bytes: int) -> None:
        """Gives `take` each piece of the body as it arrives, until the body ends or `take` returns True."""
        size = 0
        try:
            async with aclosing(response):
                async for chunk in response.aiter_bytes():
                    size += len(chunk)
                    if size > most_bytes:
                        raise too_large(most_bytes)
                    if take(chunk):
                        break
        except _CONNECTION_ERRORS as error:
            raise self._failure(error) from None

    def _failure(self, error: Exception) -> CallError:
        cause = error.__cause__ or error
        if isinstance(cause, aiohttp.ClientHttpProxyError):
            if cause.status == 407:
                return CallError(PROXY_LOGIN, fatal=True)
            message = f"the proxy refused to connect to {self.host} (HTTP {cause.status})"
            return CallError(message, retry=cause.status >= 500, fatal=True, untouched=True)
        if isinstance(cause, aiohttp.ClientSSLError):
            hint = "for a private certificate authority, add it to the system's trust store or set SSL_CERT_FILE"
            return CallError(f"TLS with {self.host} failed ({cause}); {hint}", fatal=True)
        if isinstance(cause, aiohttp.ConnectionTimeoutError):
            return unreachable(self.host, "timed out")
        if isinstance(cause, aiohttp.ClientConnectorError):
            is_refused = isinstance(cause.os_error, ConnectionRefusedError)
            detail = "connection refused: nothing is listening" if is_refused else str(cause.os_error)
            is_proxy = (cause.host, cause.port) != (self.url.host, self.url.port or _USUAL_PORTS[self.url.scheme])
            return unreachable(f"the proxy for {self.host}" if is_proxy else self.host, detail)
        said = clip(str(cause), 100) or type(cause).__name__
        return CallError(f"the connection to {self.host} was dropped ({said})", retry=True, lost=True)

    async def close(self) -> None:
        await self._routes.aclose()


_USUAL_PORTS = {"http": 80, "https": 443}
# httpx-aiohttp lets some of aiohttp's errors through as they are.
_CONNECTION_ERRORS = (httpx.HTTPError, aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, UnicodeError)


@lru_cache
def _encoding(content_type: str) -> str:
    return httpx.Response(200, headers={b"Content-Type": content_type.encode()}).encoding or "utf-8"


def _jar(session: Session) -> httpx.Cookies:
    cookies = httpx.Cookies()
    for cookie in session.cookies:
        cookies.set(*cookie)
    return cookies


def basic_auth(user: str, password: str) -> str:
    """The value of an Authorization header. Both it and the password become secrets."""
    request = next(httpx.BasicAuth(user, password).auth_flow(httpx.Request("GET", "/")))
    header = request.headers["Authorization"]
    secrets.register(password)
    secrets.register(header.removeprefix("Basic "))
    return header


def _trusted(url: httpx.URL) -> ssl.SSLContext:
    """What SSL_CERT_FILE or SSL_CERT_DIR names, or else the system's trust store."""
    if url.scheme == "https" and (os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")):
        return httpx.create_ssl_context()
    if url.scheme == "https" and sys.platform == "linux":
        # Here truststore reads OpenSSL's store again for each connection. That blocks every call in flight for
        # 50 ms, which would count as their latency.
        context = httpx.create_ssl_context()
        context.load_default_certs()
        return context
    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _in_no_proxy_range(host: str) -> bool:
    """httpx reads a range in NO_PROXY, such as 10.0.0.0/8, as its first address alone."""
    for entry in getproxies().get("no", "").split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip(), strict=False):
                return True
    return False


class _Carrier(AiohttpTransport):
    """httpx's own transport takes five times the CPU, and can't keep hundreds of requests in flight."""

    def get_client(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            max_line_size=_HEADER_BYTES,
            max_field_size=_HEADER_BYTES,
            middlewares=(_send_once,),
        )


async def _send_once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """On these errors aiohttp would send a GET, PUT or DELETE again by itself. Retries are the gateway's choice."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientPayloadError(str(error)) from None


class _Routes(httpx.AsyncClient):
    """Chooses between a proxy and a direct connection as httpx does, and uses our carrier for both.

    Its own `send` is not used: that would share cookies between samples, and log each URL with any key in it.
    """

    def __init__(self, *, verify: ssl.SSLContext, trust_env: bool) -> None:
        self._tls = verify
        super().__init__(verify=verify, trust_env=trust_env)

    def carrier_for(self, url: httpx.URL) -> httpx.AsyncBaseTransport:
        return self._transport_for_url(url)

    def _init_transport(self, *_: object, **__: object) -> httpx.AsyncBaseTransport:
        return _Carrier(verify=self._tls)

    def _init_proxy_transport(self, proxy: httpx.Proxy, *_: object, **__: object) -> httpx.AsyncBaseTransport:
        return _Carrier(verify=self._tls, proxy=proxy)
