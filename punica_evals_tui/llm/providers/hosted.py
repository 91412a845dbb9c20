"""What providers behind HTTP share: the address, the headers, and doing without what a model refuses."""

from abc import abstractmethod
from pathlib import Path
from urllib.parse import urlsplit

from punica_evals_tui.datatypes.errors import Place, bad
from punica_evals_tui.datatypes.jsontext import Json, as_text
from punica_evals_tui.datatypes.traces import ModelCall
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import CallError
from punica_evals_tui.gateway.transports.server import ServerEndpoint, filled_headers
from punica_evals_tui.gateway.transports.statuses import Refused, error_in
from punica_evals_tui.llm.providers.base import ModelEndpoint, ProfileEndpoint
from punica_evals_tui.llm.providers.fallbacks import Body, Fallback
from punica_evals_tui.llm.providers.request import ChatReply, ChatRequest, Tokens
from punica_evals_tui.llm.providers.shutdowns import shutdown_warning
from punica_evals_tui.workspace.connection import host_of
from punica_evals_tui.workspace.profiles import Profile
from punica_evals_tui.workspace.urls import URL_REMEDY, is_http_url

# A baseUrl may be given with one of these at its end.
_PATHS = ("/chat/completions", "/responses", "/embeddings", "/messages")


class ProfileServer(ProfileEndpoint, ServerEndpoint):
    """The server of a profile."""

    # What follows the base URL.
    path: str

    def __init__(self, profile: Profile, place: Place | None, root: Path) -> None:
        super().__init__(profile, place, root)
        self.connection = profile.connection()
        if self.connection.warning:
            self.warn(self.connection.warning)
        if self.connection.is_vendor and (warning := shutdown_warning(profile)):
            self.warn(warning)

    def settings(self) -> dict[str, Json]:
        return super().settings() | {"server": host_of(self.connection.base_url) or None}

    def address(self) -> tuple[str, dict[str, str]]:
        owner, environment = f"the profile '{self.profile.id}'", self.profile.environment
        variable = self.connection.key_variable
        as_written = f"${{{self.connection.source}}}" if self.connection.from_file else self.connection.base_url
        with_key = self.profile.headers | ({"key": f"${{{variable}}}"} if variable else {})
        secrets.refuse_redirection(as_written, with_key, environment, owner, self.place)
        base = secrets.expand(self.connection.base_url, environment, owner, self.place)
        if not is_http_url(base):
            raise bad(f"{self.connection.source} is not an http or https address", URL_REMEDY, self.place)
        # The query string stays, since Azure has its api-version there.
        parts = urlsplit(base)
        prefix = parts.path.rstrip("/")
        prefix = next((prefix.removesuffix(path) for path in _PATHS if prefix.endswith(path)), prefix)
        url = parts._replace(path=self.full_path(prefix)).geturl()
        ours = self.vendor_headers(url, variable and secrets.from_environment(variable, environment, owner, self.place))
        given = filled_headers(self.profile.headers, environment, owner, self.place)
        replaced = {name.lower() for name in given}
        return url, {name: value for name, value in ours.items() if name.lower() not in replaced} | given

    def full_path(self, prefix: str) -> str:
        return prefix + self.path

    def vendor_headers(self, url: str, key: str | None) -> dict[str, str]:
        """As OpenAI and the servers compatible with it take a key."""
        if key is None:
            return {}
        if "/openai/deployments/" in url or "api-version=" in url or host_of(url).endswith(".openai.azure.com"):
            return {"api-key": key}
        return {"Authorization": f"Bearer {key}"}


class HostedModel(ProfileServer, ModelEndpoint):
    """A chat model behind HTTP. A provider implements `body` and `read`, and lists its fallbacks."""

    # In the order in which they are tried and applied.
    fallbacks: tuple[Fallback, ...]

    def __init__(self, profile: Profile, place: Place | None, root: Path) -> None:
        super().__init__(profile, place, root)
        self._learnt: set[tuple[Fallback, str]] = set()

    @abstractmethod
    def body(self, request: ChatRequest) -> Body:
        """The request as the server takes it. Keys whose value is None are left out."""

    @abstractmethod
    def read(self, reply: Json, sent: Body) -> ChatReply:
        """May raise LookupError, TypeError or AttributeError where the reply has another shape."""

    @abstractmethod
    def tokens(self, usage: dict[str, Json]) -> Tokens:
        """From the `usage` of a reply."""

    async def complete(self, request: ChatRequest) -> ChatReply:
        body = {name: value for name, value in self.body(request).items() if value is not None}
        for name, value in self.profile.extra_body.items():
            # A group of settings, such as `reasoning`, is added to. An object with a type of its own replaces ours.
            is_group = isinstance(value, dict) and "type" not in value and isinstance(body.get(name), dict)
            body[name] = body[name] | value if is_group else value
        applied = [one for one in self.fallbacks if one.key(request) in self._learnt] if self._learnt else []
        for fallback in applied:
            body = fallback.change(body)
        try:
            reply = await self.post(body)
        except Refused as refusal:
            if refusal.status in (400, 422) and not refusal.fatal:
                error = error_in(refusal.body) or {"message": refusal.body}
                for fallback in self.fallbacks:
                    if fallback not in applied and fallback.fits(error) and fallback.change(body) != body:
                        self._learnt.add(fallback.key(request))
                        self.warn(f"{self.profile.model} refused {fallback.name}, so it was {fallback.outcome}")
                        raise CallError(str(refusal), adjusted=True) from None
            refusal.spent = self._charged(refusal.body)
            raise
        try:
            return self.read(reply, body)
        except (LookupError, TypeError, AttributeError):
            message = f"the reply is not a chat answer: {as_text(reply)[:2000]}"
            raise CallError(message, retry=True, spent=self._charged(reply)) from None

    def _charged(self, reply: Json) -> ModelCall | None:
        """A reply without an answer may still say what it cost."""
        try:
            return self.spent(self.tokens(reply["usage"]))
        except (LookupError, TypeError, AttributeError):
            return None
