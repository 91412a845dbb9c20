"""The workspace's `http` capabilities."""

import copy
import re
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.errors import BadInput, Place, Problem, bad
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import CallContext, CallError, JsonEndpoint, Policy
from punica_evals_tui.gateway.transports.server import ServerEndpoint, filled_headers
from punica_evals_tui.gateway.transports.statuses import Refused
from punica_evals_tui.workspace.capabilities import HttpConfig
from punica_evals_tui.workspace.connection import host_of
from punica_evals_tui.workspace.environment import Environment
from punica_evals_tui.workspace.template_faults import TemplateFault
from punica_evals_tui.workspace.templates import Template, has_syntax

if TYPE_CHECKING:
    import httpx

_WITHOUT_BODY = ("GET", "DELETE")
# As in ?filter={%22a%22:1}, where the brace stands before an escape and opens no tag.
_BRACE_BEFORE_ESCAPE = re.compile(r"\{(?=%[0-9])")
_TEMPLATE_PART = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", re.DOTALL)


def shown_url(url: str) -> str:
    """Without the parts that may hold a key, or that change each time a local server starts."""
    url = url.partition("?")[0]
    return url.rpartition("@")[2] if "${" in url else host_of(url) + urlsplit(url).path


def _texts_in(body: Json) -> Iterator[str]:
    if isinstance(body, str):
        yield body
    for part in body.values() if isinstance(body, dict) else body if isinstance(body, list) else ():
        yield from _texts_in(part)


class HttpEndpoint(ServerEndpoint, JsonEndpoint):
    """A service that is sent the payload, or a URL and a body that are filled from it."""

    kind = "http"
    _is_tool = False

    def __init__(
        self, capability: str, policy: Policy, place: Place, config: HttpConfig, environment: Environment
    ) -> None:
        super().__init__(capability, policy, place)
        self.config, self._environment, self._written_at = config, environment, place
        escaped = _BRACE_BEFORE_ESCAPE.sub("%7B", config.url)
        # Empty where the URL is the same for every payload.
        self._url_source = escaped if has_syntax(escaped) else ""
        if any(secrets.VARIABLE.search(text) for text in _texts_in(config.body)):
            self.warnings.append(f"{place}: ${{NAME}} is read in the URL and in headers; the body sends it as typed")
        if config.method in _WITHOUT_BODY and config.body is None and not self._url_source:
            self.warnings.append(f"{place}: a {config.method} sends no payload. Put {{{{ input }}}} in the URL")

    def as_tool(self) -> "HttpEndpoint":
        """The same service, within the same limits, for a model to call.

        An error in a 200 reply is the tool's answer, and a server that can't be reached costs only that sample.
        """
        tool = copy.copy(self)
        tool._is_tool, tool._server = True, None
        return tool

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_url", "_body_texts")}

    @cached_property
    def _url(self) -> Template | None:
        return Template(self._url_source, lambda _: self._written_at, "url") if self._url_source else None

    @cached_property
    def _body_texts(self) -> dict[str, Template]:
        texts = filter(has_syntax, _texts_in(self.config.body))
        return {text: Template(text, lambda _: self._written_at, "json") for text in texts}

    def _templates(self) -> list[Template]:
        return [*filter(None, [self._url]), *self._body_texts.values()]

    def settings(self) -> dict[str, Json]:
        config, query = self.config, self._url_source.partition("?")[2]
        shaping = {
            "method": None if config.method == "POST" else config.method,
            # As a hash, since it may hold a key.
            "query": jsontext.digest(query) if has_syntax(query) else None,
            "body": secrets.strike(config.body),
        }
        return {"url": shown_url(config.url)} | {name: value for name, value in shaping.items() if value is not None}

    def verify(self) -> None:
        for template in self._templates():
            template.verify()
        super().verify()

    def address(self) -> tuple[str, dict[str, str]]:
        config, owner = self.config, f"'{self.id}'"
        if first := _TEMPLATE_PART.search(self._url_source):
            fixed = self._with_variables(self._url_source[: first.start()])
            if not re.match(r"[^/]+//[^/?]+[/?]", fixed):
                message = "the URL has a template in its host, so a case could send the headers anywhere"
                raise bad(message, "Put templates in the path or the query only.", self.place)
        secrets.refuse_redirection(config.url, config.headers, self._environment, owner, self.place)
        headers = filled_headers(config.headers, self._environment, owner, self.place)
        return self._with_variables(_TEMPLATE_PART.sub("", self._url_source) or config.url), headers

    def _with_variables(self, url: str) -> str:
        return secrets.expand(url, self._environment, f"'{self.id}'", self.place)

    def problems(self, payloads: list[Json]) -> Iterator[tuple[int, Problem]]:
        """The position of each payload that can't be sent, and why."""
        for template in self._templates():
            yield from template.problems(payloads)

    async def attempt(self, payload: Json, context: CallContext) -> Json:
        config = self.config
        try:
            url = self._filled_url(self._url, payload) if self._url else None
            body = payload if config.body is None else self._filled(config.body, payload)
        except TemplateFault as fault:
            raise CallError(f"{fault.message} ({self.place})") from None
        except BadInput as error:
            raise CallError(str(error), fatal=True) from None
        text = None if config.body is None and config.method in _WITHOUT_BODY else jsontext.dumps(body)
        try:
            server = self.server()
            response = await server.read(await server.open(server.request(config.method, url, json_text=text)))
        except CallError as error:
            error.fatal &= not (self._is_tool and error.unavailable)
            raise
        if self._is_tool and 200 <= response.status < 300:
            return jsontext.json_or_text(response.text)
        try:
            return self.body_of(response)
        except Refused as refusal:
            # Where the URL names a record, "not found" is about that one call.
            refusal.suspect &= not (url and refusal.status == 404)
            raise

    def _filled_url(self, template: Template, payload: Json) -> "httpx.URL":
        import httpx

        # Values are percent-encoded by now, so none of them can name a variable.
        url = self._with_variables(template.render(payload))
        try:
            return httpx.URL(url).copy_with(userinfo=b"", fragment=None)
        except httpx.InvalidURL as error:
            raise CallError(f"the filled URL can't be sent ({error})") from None

    def _filled(self, part: Json, payload: Json) -> Json:
        if isinstance(part, dict):
            return {key: self._filled(value, payload) for key, value in part.items()}
        if isinstance(part, list):
            return [self._filled(value, payload) for value in part]
        return self._body_texts[part].render(payload) if isinstance(part, str) and part in self._body_texts else part
