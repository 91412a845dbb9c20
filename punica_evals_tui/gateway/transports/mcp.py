"""The workspace's `mcp` capabilities. A server's id lists its tools, and ID.TOOL calls one."""

import asyncio
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import BadInput, Place, Problem, bad, suggest
from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.clock import WorkClock
from punica_evals_tui.gateway.endpoint import CallContext, CallError, Disturbed, JsonEndpoint
from punica_evals_tui.gateway.footprint import Footprint
from punica_evals_tui.gateway.installed import require_extra
from punica_evals_tui.gateway.threads import in_thread
from punica_evals_tui.gateway.transports.command import Program
from punica_evals_tui.gateway.transports.declared import DeclaredEndpoint, data_url, with_files_as
from punica_evals_tui.gateway.transports.http import shown_url
from punica_evals_tui.gateway.transports.server import filled_headers
from punica_evals_tui.workspace.capabilities import CapabilityConfig
from punica_evals_tui.workspace.environment import Environment
from punica_evals_tui.workspace.templates import has_syntax

if TYPE_CHECKING:
    from punica_evals_tui.gateway.transports.mcp_session import McpSession

_NEEDS_OBJECT = "an MCP tool takes an object of arguments"


class McpServer(DeclaredEndpoint):
    """One server for the whole run, started when it is first needed and again if it dies."""

    kind = "mcp"
    stays_local = True

    def __init__(self, config: CapabilityConfig, place: Place, root: Path, environment: Environment) -> None:
        super().__init__(config, place, root, environment)
        assert config.mcp
        # A model is offered its tools, so it must be started before any call is approved.
        self.must_list_tools = False
        self._config = config.mcp
        self._program = Program(config.mcp.command, root) if config.mcp.command else None
        self.is_server = self._program is None
        self._session: McpSession | None = None
        self._starting = asyncio.Lock()
        self._failed_start: BadInput | None = None
        # Held by a call that runs with no other beside it.
        self._alone = asyncio.Lock()
        self._in_flight = 0
        self._idle = asyncio.Event()
        # The last session that broke while several calls were in it.
        self._broke_under_several_calls: McpSession | None = None

    @property
    def tools(self) -> list[JsonObject] | None:
        """None until it has been started."""
        return self._session.tools if self._session else None

    def settings(self) -> JsonObject:
        own: JsonObject = self._program.settings() if self._program else {"url": shown_url(self._config.url or "")}
        return own | super().settings()

    def source(self) -> Place | None:
        return (self._program and self._program.source()) or self.place

    def verify(self) -> None:
        super().verify()
        require_extra("mcp", f"'{self.id}'", "mcp", place=self.place)
        if self._program:
            self._program.verify(self)
        else:
            self._address()

    def _address(self) -> tuple[str, dict[str, str]]:
        from punica_evals_tui.gateway.transports.http_client import Server

        config, where = self._config, (self.environment, f"'{self.id}'", self.place)
        if templated := next((name for name, text in config.headers.items() if has_syntax(text)), None):
            remedy = "Write a fixed value or ${NAME}: one connection serves every case."
            raise bad(f"the header '{templated}' of an MCP server holds a template", remedy, self.place)
        secrets.refuse_redirection(config.url or "", config.headers, *where)
        url, headers = secrets.expand(config.url or "", *where), filled_headers(config.headers, *where)
        Server(url, headers, self.place)  # checks both, and registers the keys in the URL
        return url, headers

    async def prepare(self) -> None:
        self.verify()
        if self.must_list_tools or not self.policy.needs_approval:  # starting it runs its code
            await self.load()

    async def load(self) -> None:
        await self._running()

    async def _running(self) -> "McpSession":
        async with self._starting:
            if self._failed_start:
                raise self._failed_start
            if self._session is None or self._session.broken:
                await self.close()
                self._session = session = await self._new_session()
                await session.start(max(self.policy.timeout or 0, limits.MCP_START_SECONDS))
                if session.broken:
                    action = "started" if self._program else "reached"
                    remedy = "Run its command by hand to see why." if self._program else "Check its url and headers."
                    message = f"the MCP server '{self.id}' can't be {action}: {session.broken}"
                    self._failed_start = bad(message, remedy, self.place)
                    raise self._failed_start
            return self._session

    async def _new_session(self) -> "McpSession":
        await in_thread(partial(import_module, f"{__name__}_session"))
        from punica_evals_tui.gateway.transports.mcp_session import HttpSession, StdioSession

        if self._program:
            return StdioSession(self._program.argv, self.root, self.environment.for_capabilities())
        return HttpSession(*self._address())

    async def attempt(self, payload: Json, context: CallContext) -> Json:
        return {"tools": [*(self.tools or [])]}

    async def call_tool(self, tool: "McpTool", arguments: Json, context: CallContext) -> Json:
        try:
            if self._program:
                arguments = self.with_paths(arguments)
            else:
                arguments = with_files_as(arguments, partial(data_url, root=self.root))
        except BadInput as error:
            raise CallError(str(error), fatal=True) from None
        if not isinstance(arguments, dict):
            raise CallError(_NEEDS_OBJECT)
        async with self._alone:
            while context.run_alone and self._in_flight:
                self._idle.clear()
                await self._idle.wait()
            self._in_flight += 1
            if context.run_alone:
                return await self._call_counted(tool, arguments, context.clock)
        return await self._call_counted(tool, arguments, context.clock)

    async def _call_counted(self, tool: "McpTool", arguments: JsonObject, clock: WorkClock) -> Json:
        try:
            session = await self._running()
            try:
                return await tool.timed(session.call(tool.name, arguments, as_text=tool.as_text), clock)
            except CallError as error:
                if error.timed_out and self._program:
                    await session.give_up_if_blocked()
                if not (self._program and error.lost and session.broken):
                    raise
                if self._in_flight > 1:
                    self._broke_under_several_calls = session
                if self._broke_under_several_calls is not session:
                    raise
                # Any of the calls may be the cause, so each is made again by itself, and only that one fails.
                raise Disturbed(str(error), lost=True) from None
        except BadInput as error:
            raise CallError(str(error), fatal=True, lost=True) from None
        finally:
            self._in_flight -= 1
            self._idle.set()

    async def close(self) -> None:
        if self._session:
            await self._session.close()


class McpTool(JsonEndpoint):
    """One tool of a server, within that server's limits."""

    kind = "mcp"
    stays_local = True

    def __init__(self, server: McpServer, name: str, *, as_text: bool = False) -> None:
        """`as_text` prefers the text of a result, which is what a model is meant to read, to its structure."""
        super().__init__(f"{server.id}.{name}", server.policy, server.place)
        self.server, self.server_id, self.name, self.as_text = server, server.id, name, as_text
        self.is_server = server.is_server

    @property
    def definition(self) -> JsonObject:
        """As the server lists it. Empty until that has been started."""
        return next((tool for tool in self.server.tools or () if tool["name"] == self.name), {})

    def settings(self) -> JsonObject:
        return self.server.settings()

    def source(self) -> Place | None:
        return self.server.source()

    def footprint(self) -> Footprint:
        return self.server.footprint()

    def verify(self) -> None:
        self.server.verify()

    def problems(self, payloads: list[Json]) -> Iterator[tuple[int, Problem]]:
        problem = Problem(_NEEDS_OBJECT, 'Write the input like {"name": "value"}.')
        return ((position, problem) for position, payload in enumerate(payloads) if not isinstance(payload, dict))

    async def prepare(self) -> None:
        await self.server.prepare()
        self._require_listed()

    async def load(self) -> None:
        await self.server.load()
        self._require_listed()

    def _require_listed(self) -> None:
        if self.server.tools is not None and not self.definition:
            remedy = suggest(self.name, [str(tool["name"]) for tool in self.server.tools])
            raise bad(f"the MCP server '{self.server.id}' has no tool '{self.name}'", remedy, self.place)

    async def call(self, payload: Json, context: CallContext) -> Json:
        return await self.server.call_tool(self, payload, context)

    async def attempt(self, payload: Json, context: CallContext) -> Json:
        return await self.call(payload, context)

    async def close(self) -> None:
        await self.server.close()
