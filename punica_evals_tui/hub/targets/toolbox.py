"""From the tools that a class or a case lists to the endpoints that answer them."""

from collections.abc import Iterator, Sequence

from punica_evals_tui.datatypes.chat import TOOL_MODES
from punica_evals_tui.datatypes.errors import Place, bad, suggest
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.datatypes.traces import ToolDefinition
from punica_evals_tui.gateway.catalog import Catalog
from punica_evals_tui.gateway.endpoint import Endpoint
from punica_evals_tui.gateway.transports.http import HttpEndpoint
from punica_evals_tui.gateway.transports.mcp import McpServer, McpTool
from punica_evals_tui.hub.targets.base import MakeReady
from punica_evals_tui.llm.tool_loop import Tool
from punica_evals_tui.workspace.tools import ToolConfig


def callable_endpoint(catalog: Catalog, capability: str, role: str, place: Place) -> Endpoint[Json, Json]:
    """`role` is "target" or "tool". Raises BadInput where the capability can't be that."""
    endpoint = catalog.get(capability, place)
    if endpoint.kind == "model":
        remedy = "To measure a model, use an instruction class." if role == "target" else "Wrap it in your own."
        raise bad(f"{capability} is no {role}", remedy, place)
    if isinstance(endpoint, McpServer):
        everything = f", or offer them all with `- mcp: {capability}`" if role == "tool" else ""
        remedy = f"Name one of its tools, as {capability}.TOOL{everything}."
        raise bad(f"{capability} is an MCP server, not a {role}", remedy, place)
    return endpoint


class Toolbox:
    """The capabilities behind one target's tools."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._endpoints: dict[str, Endpoint[Json, Json]] = {}
        self._servers: dict[str, McpServer] = {}
        # The tools of each server, once it runs.
        self._listed: dict[str, list[Tool]] = {}

    @property
    def has_servers(self) -> bool:
        return bool(self._servers)

    def add(self, config: ToolConfig, place: Place) -> None:
        """Raises BadInput where the tool names a capability that can't answer it."""
        if config.mcp:
            if not isinstance(server := self._catalog.get(config.mcp, place), McpServer):
                raise bad(f"{config.mcp} is no MCP server", "Give the tool a `name` and a `capability`.", place)
            self._servers[server.id] = server
        elif config.capability and config.capability not in self._endpoints:
            endpoint = callable_endpoint(self._catalog, config.capability, "tool", place)
            if isinstance(endpoint, McpTool):
                self._servers[endpoint.server.id] = endpoint.server
                endpoint = McpTool(endpoint.server, endpoint.name, as_text=True)
            elif isinstance(endpoint, HttpEndpoint):
                endpoint = endpoint.as_tool()
            self._endpoints[config.capability] = endpoint

    async def prepare(self, make_ready: MakeReady) -> None:
        for server in self._servers.values():
            server.must_list_tools = True
            await make_ready(server)
            if server.tools is not None:  # under `check` it is not started
                listed = map(ToolDefinition.from_json, server.tools)
                tools = [Tool(one, McpTool(server, one.name, as_text=True)) for one in listed]
                self._listed[server.id] = tools
        for name, endpoint in self._endpoints.items():
            self._endpoints[name] = await make_ready(endpoint)

    def tools(self, configs: Sequence[ToolConfig], results: dict[str, Json]) -> list[Tool]:
        """`results` replace the real calls."""
        tools = (tool for config in configs for tool in self._tools_of(config))
        return [t._replace(has_result=True, result=results[t.name]) if t.name in results else t for t in tools]

    def _tools_of(self, config: ToolConfig) -> Iterator[Tool]:
        if config.mcp:
            yield from self._listed.get(config.mcp, ())
            return
        endpoint = self._endpoints.get(config.capability or "")
        written = config.model_dump(include={"name", "description", "parameters"}, exclude_none=True)
        definition = endpoint.definition | written if isinstance(endpoint, McpTool) else written
        yield Tool(ToolDefinition.from_json(definition), endpoint, config.has_result, config.result)

    def names(self, configs: Sequence[ToolConfig]) -> list[str] | None:
        """None until each of their MCP servers has listed its tools."""
        if any(config.mcp and config.mcp not in self._listed for config in configs):
            return None
        return [tool.name for tool in self.tools(configs, {})]

    def require_names(
        self, configs: Sequence[ToolConfig], results: dict[str, Json], choice: str | None, place: Place
    ) -> None:
        """Raises BadInput where two tools share a name, or `toolResults` or `toolChoice` names none of them."""
        if (names := self.names(configs)) is None:
            return
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            remedy = "List that server's tools one by one, each with a `name` and `capability: ID.TOOL`."
            raise bad(f"two tools are called '{twice}'", remedy, place)
        for name in results:
            if name not in names:
                raise bad(f"'toolResults' has '{name}', which is no tool that is offered", suggest(name, names), place)
        if choice == "required" and not names:
            raise bad("toolChoice is 'required', and no tool is offered", "Add a tool, or write `auto`.", place)
        if choice and choice not in (known := [*TOOL_MODES, *names]):
            raise bad(f"toolChoice '{choice}' is no tool that is offered", suggest(choice, known), place)
