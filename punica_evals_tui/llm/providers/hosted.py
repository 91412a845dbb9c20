"""What providers behind HTTP share: the address, the headers, and doing without what a model refuses."""

import asyncio
import re
from abc import abstractmethod
from pathlib import Path
from urllib.parse import urlsplit

from punica_evals_tui.datatypes.chat import ChatRequest
from punica_evals_tui.datatypes.errors import Place, bad, some
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, object_or_empty, without_nulls
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.datatypes.message_reader import UnknownShape
from punica_evals_tui.datatypes.messages import Attachment
from punica_evals_tui.datatypes.traces import ModelCall, Usage
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import CallContext, CallError
from punica_evals_tui.gateway.streams.vendors import VendorStream
from punica_evals_tui.gateway.transports.server import ServerEndpoint, filled_headers
from punica_evals_tui.gateway.transports.statuses import Refused, error_in
from punica_evals_tui.llm.providers import known_models
from punica_evals_tui.llm.providers.base import ModelEndpoint, ProfileEndpoint
from punica_evals_tui.llm.providers.fallbacks import Fallback
from punica_evals_tui.llm.providers.prices import listed_cost
from punica_evals_tui.llm.providers.request import Incoming, Outgoing, Tokens
from punica_evals_tui.workspace.connection import host_of
from punica_evals_tui.workspace.profiles import PATH, Profile
from punica_evals_tui.workspace.urls import URL_REMEDY, is_http_url

# A baseUrl may be given with one of these at its end.
_PATHS = ("/chat/completions", "/responses", "/embeddings", "/messages")
_LISTING_SECONDS = 10
_MUST_REASON = re.compile(
    r"(?:reasoning|thinking)\W.{0,60}(?:mandatory|can(?:not|'t) be (?:disabled|turned off))|thinking\W+type\W+disabled",
    re.IGNORECASE,
)


class ProfileServer(ProfileEndpoint, ServerEndpoint):
    """The server of a profile."""

    # What follows the base URL.
    path: str

    def __init__(self, profile: Profile, place: Place | None, root: Path) -> None:
        super().__init__(profile, place, root)
        self.connection = profile.connection()
        self.host_name = host_of(self.connection.base_url)
        if self.connection.is_vendor and (warning := known_models.shutdown_warning(profile)):
            self.warn(warning)

    def settings(self) -> JsonObject:
        return super().settings() | {"server": self.host_name or None}

    @property
    def is_local(self) -> bool:
        return self.host_name in ("localhost", "::1") or bool(re.fullmatch(r"127(\.\d+){3}", self.host_name))

    def cost_of(self, usage: Usage, cached: int = 0, cache_written: int = 0) -> ModelCall:
        if self.profile.price:
            return super().cost_of(usage, cached, cache_written)
        cost = listed_cost(self.host_name, self.profile.model, usage, cached, cache_written)
        return ModelCall(usage, cost, estimated=cost is not None)

    async def prepare(self) -> None:
        await super().prepare()
        if self.profile.model:
            return
        models = await self.served_models()
        if len(models) != 1:
            serves = f"serves {some(models, 20)}" if models else "lists no models at /models"
            message = f"no model is named, and the server at {self.connection.source} {serves}"
            raise bad(message, f"Name one with --model, as the target's `model`, or in {PATH}.", self.place)
        self.profile = self.profile.model_copy(update={"model": models[0]})

    async def served_models(self) -> list[str]:
        """What the server lists at /models. Empty where it doesn't answer with a list."""
        server = self.server()
        url = server.url.copy_with(path=server.url.path.removesuffix(self.path) + "/models")
        try:
            async with asyncio.timeout(_LISTING_SECONDS):
                listing = object_or_empty(self.body_of(await server.send(None, url)))
        except (CallError, TimeoutError):
            return []
        return [
            as_text(entry["id"]) for entry in map(object_or_empty, list_or_empty(listing.get("data"))) if "id" in entry
        ]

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
    stream_reader: type[VendorStream]

    def __init__(self, profile: Profile, place: Place | None, root: Path) -> None:
        super().__init__(profile, place, root)
        self._learnt: set[tuple[Fallback, str]] = set()

    @abstractmethod
    def body(self, request: Outgoing) -> JsonObject:
        """The request as the server takes it. Keys whose value is None are left out."""

    @abstractmethod
    def read(self, reply: JsonObject, sent: JsonObject) -> Incoming | None:
        """None where the reply is no answer at all. Raises UnknownShape for a part of one that we can't read."""

    @abstractmethod
    def tokens(self, usage: JsonObject) -> Tokens:
        """From the `usage` of a reply."""

    def require_attachment(self, attachment: Attachment) -> None:
        if why := known_models.why_not_attachable(self.profile, self.host_name, attachment):
            message = f"{self.profile.model} can't be sent {attachment.name}: {why}"
            raise bad(message, "Convert the file, or choose another model.", self.place)

    def require_settings(self, request: ChatRequest) -> None:
        if ignored := known_models.ignored_setting(self.profile, self.host_name, self.outgoing(request)):
            setting, remedy = ignored
            raise bad(f"{self.profile.model} ignores {setting}, so that setting can't be measured", remedy)

    def sent_settings(self, request: ChatRequest) -> JsonObject:
        return self._body_to_send(self.outgoing(request._replace(messages=())))

    def _applied(self, request: Outgoing) -> list[Fallback]:
        return [one for one in self.fallbacks if one.key(request) in self._learnt] if self._learnt else []

    def _body_to_send(self, request: Outgoing) -> JsonObject:
        body = without_nulls(self.body(request))
        if self.profile.stream:
            body["stream"] = True
        for name, value in self.profile.extra_body.items():
            # A group of settings, such as `reasoning`, is added to. An object with a type of its own replaces ours.
            ours = body.get(name)
            if isinstance(value, dict) and isinstance(ours, dict) and "type" not in value:
                value = ours | value
            body[name] = value
        for fallback in self._applied(request):
            body = fallback.change(body)
        return body

    async def complete(self, request: Outgoing, context: CallContext) -> Incoming:
        applied, body = self._applied(request), self._body_to_send(request)
        try:
            if self.profile.stream:
                reply: Json = await self.post_streamed(body, self.stream_reader(as_whole=True), context)
            else:
                reply = await self.post(body)
        except Refused as refusal:
            if refusal.status in (400, 404, 422) and not refusal.fatal:
                self._adjust_to(refusal, request, body, applied)
            refusal.spent = self._charged(refusal.body)
            raise
        try:
            answer = self.read(object_or_empty(reply), body)
        except UnknownShape as unknown:
            raise CallError(f"the model's reply {unknown}", spent=self._charged(reply)) from None
        if answer is None:
            message = f"the reply is not a chat answer: {as_text(reply)[:2000]}"
            raise CallError(message, retry=True, spent=self._charged(reply))
        if not self.connection.is_vendor and known_models.prompt_was_cut(request, answer.tokens.input):
            message = (
                f"the server read only {answer.tokens.input:,.0f} tokens of a longer prompt; "
                "raise its context length (for Ollama, OLLAMA_CONTEXT_LENGTH)"
            )
            raise CallError(message, spent=self.spent(answer.tokens))
        return answer

    def _adjust_to(self, refusal: Refused, request: Outgoing, body: JsonObject, applied: list[Fallback]) -> None:
        """Where a setting is at fault, raises the CallError that sends the request again or stops the run."""
        error = error_in(refusal.body) or {"message": refusal.body}
        must_reason = request.reasoning == "none" and _MUST_REASON.search(as_text(error.get("message")))
        for fallback in self.fallbacks:
            if fallback not in applied and fallback.fits(error) and fallback.change(body) != body:
                if must_reason and not fallback.keeps_meaning:
                    continue
                self._learnt.add(fallback.key(request))
                if not fallback.keeps_meaning:
                    self.warn(f"{self.profile.model} refused {fallback.name}, so it was {fallback.outcome}")
                raise CallError(str(refusal), adjusted=True)
        if must_reason:
            message = f"{self.profile.model} can't do without reasoning: remove `reasoning: none` ({refusal})"
            raise CallError(message, fatal=True)

    def _charged(self, reply: Json) -> ModelCall | None:
        """A reply without an answer may still say what it cost."""
        usage = object_or_empty(object_or_empty(reply).get("usage"))
        return self.spent(self.tokens(usage)) if usage else None
