"""Sends each call of a capability to the endpoint of the profile that it names."""

from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar, cast

from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.gateway.endpoint import Endpoint, Policy
from punica_evals_tui.llm.providers import connect
from punica_evals_tui.llm.providers.base import ProfileEndpoint
from punica_evals_tui.workspace.profiles import Profiles

if TYPE_CHECKING:
    from punica_evals_tui.gateway.handle import Handle

E = TypeVar("E", bound=ProfileEndpoint)


class ProfileRouter(Endpoint, Generic[E]):
    """Keeps one endpoint for each profile and model. A subclass checks the payload in `route`."""

    kind = "model"
    capability: str

    def __init__(self, profiles: Profiles, root: Path) -> None:
        super().__init__(self.capability, Policy())
        self._profiles = profiles
        self._root = root
        self._endpoints: dict[tuple[str, str], E] = {}
        self._by_name: dict[str | None, E] = {}

    def named(self, name: str | None) -> E:
        if name not in self._by_name:
            profile = self._profiles.resolve(name)
            key = profile.id, profile.model
            if key not in self._endpoints:
                place = self._profiles.places.get(profile.id)
                self._endpoints[key] = cast(E, connect(self.capability, profile, place, self._root))
            self._by_name[name] = self._endpoints[key]
        return self._by_name[name]

    async def attempt(self, payload: Json, handle: "Handle | None") -> Json:
        return await self.route(payload).attempt(payload, handle)
