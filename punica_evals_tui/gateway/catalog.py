"""Everything callable, by id. Listing it loads nothing."""

from collections.abc import Callable
from functools import partial

from punica_evals_tui.datatypes.errors import Place, bad, suggest
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import Endpoint
from punica_evals_tui.gateway.installed import installed
from punica_evals_tui.gateway.transports.command import CommandEndpoint
from punica_evals_tui.gateway.transports.http import HttpEndpoint
from punica_evals_tui.gateway.transports.mcp import McpServer, McpTool
from punica_evals_tui.gateway.transports.python import InstalledEndpoint, Processes, PythonEndpoint
from punica_evals_tui.workspace.capabilities import CapabilityConfig
from punica_evals_tui.workspace.workspace import Workspace


class Catalog:
    """Makes endpoints by id. Each run has its own, since endpoints keep connections and what a server refused."""

    def __init__(self, workspace: Workspace) -> None:
        self.root, self.environment = workspace.root, workspace.environment
        self._processes = Processes()
        self._made: dict[str, Endpoint] = {}
        self._makers: dict[str, Callable[[], Endpoint]] = {
            entry.name: partial(InstalledEndpoint, entry) for entry in installed("punica.capabilities")
        }
        # The workspace's own come last, so they can stand in for installed ones.
        for config, place in workspace.capabilities:
            self._makers[config.id] = partial(self.declare, config, place)
        self._mcp_servers = [config.id for config, _ in workspace.capabilities if config.mcp]
        variables = [profile.api_key_env for profile in workspace.profiles.all if profile.api_key_env]
        servers = [config.http or config.mcp for config, _ in workspace.capabilities]
        for with_headers in (*workspace.profiles.all, *filter(None, servers)):
            variables += secrets.keys_in(with_headers.headers)
        secrets.register_environment(variables, self.environment)
        for profile in workspace.profiles.all:
            secrets.register_written([profile.extra_body, profile.base_url, {**profile.headers}])
        for config, _ in workspace.capabilities:
            secrets.register_written(config.model_dump(mode="json", include={"command", "http", "mcp"}))

    def __contains__(self, capability: str) -> bool:
        return capability in self._makers

    @property
    def ids(self) -> list[str]:
        return sorted(self._makers)

    def engines_with(self, stage: str) -> list[str]:
        """The engines that have the capability `evals.ENGINE.STAGE`."""
        names = (name for name in self.ids if name.startswith("evals.") and name.endswith(f".{stage}"))
        return [name.removeprefix("evals.").removesuffix(f".{stage}") for name in names]

    def add(self, endpoint: Endpoint) -> None:
        self._makers.setdefault(endpoint.id, lambda: endpoint)

    def get(self, capability: str, place: Place | None = None) -> Endpoint:
        if (endpoint := self.find(capability)) is None:
            remedy = f"{suggest(capability, self.ids)} Your own go in .punica/capabilities.yaml."
            raise bad(f"the capability '{capability}' is not in the catalog", remedy, place)
        return endpoint

    def find(self, capability: str) -> Endpoint | None:
        """Also any ID.TOOL of an MCP server, since only the running server knows its tools."""
        if capability not in self._made:
            if capability in self._makers:
                self._made[capability] = self._makers[capability]()
            elif servers := [name for name in self._mcp_servers if capability.startswith(f"{name}.")]:
                server = self.get(max(servers, key=len))
                assert isinstance(server, McpServer)
                self._made[capability] = McpTool(server, capability.removeprefix(f"{server.id}."))
        return self._made.get(capability)

    def declare(self, config: CapabilityConfig, place: Place) -> Endpoint:
        if config.http:
            return HttpEndpoint(config, place, self.root, self.environment)
        if config.mcp:
            return McpServer(config, place, self.root, self.environment)
        if config.command:
            return CommandEndpoint(config, place, self.root, self.environment)
        return PythonEndpoint(config, place, self.root, self.environment, self._processes)

    def declare_check(self, config: CapabilityConfig, place: Place, name: str) -> Endpoint:
        """A plain Python function, as the engine `name`."""
        return PythonEndpoint(config, place, self.root, self.environment, self._processes, check=name)
