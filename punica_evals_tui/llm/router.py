"""`llm.chat` and `llm.embed`, through which targets and engines reach a model. docs/models.md describes both."""

from pathlib import Path
from typing import Generic, TypeVar

from punica_evals_tui.datatypes.chat import ChatRequest
from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.datatypes.json_values import Json, object_or_empty
from punica_evals_tui.gateway.endpoint import CallContext, Endpoint, JsonEndpoint, Policy
from punica_evals_tui.llm.providers import CHAT, EMBED, connect
from punica_evals_tui.llm.providers.base import ModelEndpoint, ProfileEndpoint
from punica_evals_tui.llm.providers.embedder import Embedder
from punica_evals_tui.workspace.profiles import Profiles

Served = TypeVar("Served", bound=ProfileEndpoint)


class ProfileRouter(JsonEndpoint, Generic[Served]):
    """Sends each call to the profile that it names. A subclass checks the payload in `route`."""

    kind = "model"
    capability: str
    endpoint_type: type[Served]

    def __init__(self, profiles: Profiles, root: Path) -> None:
        super().__init__(self.capability, Policy())
        self._profiles = profiles
        self._root = root
        # One for each profile and model.
        self._endpoints: dict[tuple[str, str], Served] = {}
        self._by_name: dict[str | None, Served] = {}

    def named(self, name: str | None) -> Served:
        if name not in self._by_name:
            profile = self._profiles.resolve(name)
            key = profile.id, profile.model
            if key not in self._endpoints:
                endpoint = connect(self.capability, profile, self._profiles.places.get(profile.id), self._root)
                assert isinstance(endpoint, self.endpoint_type)
                self._endpoints[key] = endpoint
            self._by_name[name] = self._endpoints[key]
        return self._by_name[name]

    async def attempt(self, request: Json, context: CallContext) -> Json:
        return await self.route(request).attempt(request, context)


class Models(ProfileRouter[ModelEndpoint]):
    """The workspace's chat models."""

    capability = CHAT
    endpoint_type = ModelEndpoint

    def route(self, payload: Json) -> Endpoint[Json, Json]:
        return self.named(ChatRequest.from_json(payload).model).as_json


class Embeddings(ProfileRouter[Embedder]):
    """The workspace's embedding models."""

    capability = EMBED
    endpoint_type = Embedder

    def route(self, payload: Json) -> Endpoint[Json, Json]:
        request = object_or_empty(payload)
        texts = request.get("texts")
        if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
            raise bad(f"{EMBED} needs a list of texts", 'Send {"texts": ["...", "..."]}.')
        return self.named(str(request.get("model") or ""))
