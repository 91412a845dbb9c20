"""One connection to an MCP server, through the official SDK. Importing this takes a second or two."""

import asyncio
import logging
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from contextvars import ContextVar
from pathlib import Path

import anyio
import httpx2
from mcp import Client, MCPError, types
from mcp.client._transport import TransportStreams
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.errors import clip
from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import CallError, too_large
from punica_evals_tui.gateway.transports import process_groups
from punica_evals_tui.gateway.transports.statuses import Refused, failure, unreachable

_PROBE_SECONDS = 2.0
_STDERR_KEPT = 16_384
# Tells us the id of the server's process group, so that it can always be ended, which the SDK doesn't ensure.
_LAUNCHER = 'echo $$ >&2; exec "$@"'
_LAUNCH_POLL_SECONDS = 0.005
# A result often stands twice in one event, as text and as structure, and JSON escapes may lengthen each.
_EVENT_BYTES = 4 * limits.ANSWER_BYTES
# The HTTP refusals that the current call met. The SDK reports them all alike, and sends in its caller's context.
_refusals: ContextVar[list[Refused]] = ContextVar("refusals")

# Without a handler, the SDK prints a traceback for each stray line that a server writes.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class McpSession:
    """Keeps the SDK's client open in a task of its own. Once it is broken, a new one takes its place."""

    def __init__(self) -> None:
        # Each as {name, description?, parameters}.
        self.tools: list[JsonObject] = []
        # Why it can't be used any more.
        self.broken: str | None = None
        self._client: Client | None = None
        self._settled = asyncio.Event()
        self._lifetime = anyio.CancelScope()
        self._task: asyncio.Task[None] | None = None

    def transport(self) -> AbstractAsyncContextManager[TransportStreams]:
        raise NotImplementedError

    def clue(self) -> str:
        """What else is known about a failure."""
        return ""

    def kill(self) -> None:
        """End at once whatever it started."""

    async def start(self, seconds: float) -> None:
        """Leaves `broken` set where the server doesn't come up."""
        self._task = asyncio.create_task(self._hold())
        try:
            await asyncio.wait_for(self._settled.wait(), seconds)
        except TimeoutError:
            self.give_up(f"it did not answer within {seconds:g} s")

    async def _hold(self) -> None:
        try:
            with self._lifetime:
                async with Client(self.transport(), cache=None, validate_tool_results=False) as client:
                    self._client = client
                    await self._list_tools(client)
                    self._settled.set()
                    await anyio.sleep_forever()
        except Exception as error:
            self.give_up(_cause(error))
        finally:
            self.broken = self.broken or "it was closed"
            self._settled.set()

    async def _list_tools(self, client: Client) -> None:
        cursor: str | None = None
        cursors: set[str] = set()
        while len(self.tools) <= limits.MCP_TOOLS and len(cursors) <= limits.MCP_TOOLS:
            page = await client.list_tools(cursor=cursor)
            for tool in page.tools:
                described: JsonObject = {"description": tool.description} if tool.description else {}
                definition: JsonObject = {"name": tool.name, **described, "parameters": tool.input_schema}
                # A model is sent this, and the baseline holds it.
                self.tools.append(secrets.strike(definition))
            if not (cursor := page.next_cursor) and len(self.tools) <= limits.MCP_TOOLS:
                return
            if cursor in cursors:
                raise ValueError("its list of tools never ends: it gives the same nextCursor again")
            cursors.add(cursor or "")
        raise ValueError(f"it lists more than the limit of {limits.MCP_TOOLS:,} tools")

    def give_up(self, why: str) -> None:
        self.broken = self.broken or why + self.clue()
        self.kill()
        self._lifetime.cancel()

    async def call(self, tool: str, arguments: JsonObject, *, as_text: bool) -> Json:
        """Raises CallError, which is `lost` where the server gave no answer."""
        assert self._client
        try:
            result = await self._client.call_tool(tool, arguments)
        except Exception as error:
            raise self.failure(error) from None
        text = "\n".join(map(_text_of, result.content))
        if result.is_error:
            raise CallError(text or jsontext.as_text(result.structured_content or "the tool reported an error"))
        value = text if as_text and text else _value_of(result.structured_content, text)
        if jsontext.exceeds_bytes(value, limits.ANSWER_BYTES):
            raise too_large()
        try:
            return jsontext.loads(jsontext.dumps(value))
        except ValueError as error:
            raise CallError(f"its answer is not strict JSON: {error}") from None

    def failure(self, error: Exception) -> CallError:
        """Why a call got no result. The session is given up where the server has gone."""
        gone = ConnectionClosedError, SessionNotFoundError, anyio.ClosedResourceError, anyio.BrokenResourceError
        if not (self.broken or isinstance(error, gone)):
            return CallError(_cause(error))
        self.give_up(_cause(error))
        message = f"the MCP server went away: {self.broken}"
        return CallError(message, lost=True, retry=True, untouched=isinstance(error, SessionNotFoundError))

    async def give_up_if_blocked(self) -> None:
        """After a time-out: a tool that hangs may hold up the whole server."""
        assert self._client
        try:
            await asyncio.wait_for(self._client.list_tools(), _PROBE_SECONDS)
        except Exception:
            self.give_up("it stopped answering")

    async def close(self) -> None:
        self._lifetime.cancel()
        try:
            if self._task:
                await asyncio.shield(self._task)
        finally:
            self.kill()


class StdioSession(McpSession):
    """A server that we start, in a process group of its own."""

    def __init__(self, argv: list[str], root: Path, variables: dict[str, str]) -> None:
        super().__init__()
        arguments = ["-c", _LAUNCHER, "sh", *argv]
        self._server = StdioServerParameters(command="/bin/sh", args=arguments, cwd=root, env=variables)
        self._stderr = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self._group: int | None = None

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[TransportStreams]:
        async with stdio_client(self._server, errlog=self._stderr) as streams:
            with anyio.CancelScope(shield=True):
                while "\n" not in self._written(0, 20):
                    await anyio.sleep(_LAUNCH_POLL_SECONDS)
            self._group = int(self._written(0, 20).partition("\n")[0])
            process_groups.guard(self._group)
            yield streams

    def _written(self, start: int, size: int) -> str:
        return "" if self._stderr.closed else os.pread(self._stderr.fileno(), size, start).decode(errors="replace")

    def clue(self) -> str:
        size = 0 if self._stderr.closed else os.fstat(self._stderr.fileno()).st_size
        said = self._written(max(size - _STDERR_KEPT, 0), _STDERR_KEPT).partition("\n")[2]
        said = " ".join(secrets.redact(said).split())[-300:]
        return f"; its last output: {said}" if said else ""

    def kill(self) -> None:
        if self._group:
            process_groups.end(self._group)

    async def close(self) -> None:
        try:
            await super().close()
        finally:
            self._stderr.close()


class HttpSession(McpSession):
    """A server that speaks streamable HTTP."""

    def __init__(self, url: str, headers: dict[str, str]) -> None:
        super().__init__()
        self._url, self._headers = url, headers
        self._host = httpx2.URL(url).netloc.decode()
        # Of the latest request, to say why the server can't be reached.
        self._status = 200

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[TransportStreams]:
        timeout = httpx2.Timeout(None, connect=10.0)
        async with (
            httpx2.AsyncClient(
                headers=self._headers, timeout=timeout, event_hooks={"response": [self._note]}
            ) as client,
            streamable_http_client(
                self._url, http_client=client, max_sse_event_size=_EVENT_BYTES, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    async def _note(self, response: httpx2.Response) -> None:
        if response.request.method != "POST":
            return
        self._status = response.status_code
        if response.is_error:
            await response.aread()
            body = jsontext.json_or_text(response.text)
            _refusals.get([]).append(failure(response.status_code, response.headers, body, self._host))

    def clue(self) -> str:
        return f" (HTTP {self._status})" if self._status >= 300 else ""

    async def call(self, tool: str, arguments: JsonObject, *, as_text: bool) -> Json:
        _refusals.set([])
        return await super().call(tool, arguments, as_text=as_text)

    def failure(self, error: Exception) -> CallError:
        """One request's failure is its own, as with any `http` capability. The session goes on."""
        if self.broken or isinstance(error, SessionNotFoundError):
            return super().failure(error)
        if refusals := _refusals.get():
            return refusals[-1]
        if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
            return unreachable(self._host, _cause(error.__cause__))
        if isinstance(error, ConnectionClosedError):
            return CallError(f"the connection to {self._host} was dropped", retry=True, lost=True)
        if isinstance(error, MCPError) and error.message.startswith("SSE stream failed") and "exceed" in error.message:
            return too_large()
        return super().failure(error)


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ConnectionClosedError):
        return "the connection closed"
    return clip(secrets.redact(str(error))) or type(error).__name__


def _text_of(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.EmbeddedResource):
        return getattr(block.resource, "text", f"[resource: {block.resource.uri}]")
    return f"[resource: {block.uri}]" if isinstance(block, types.ResourceLink) else f"[{block.type}: {block.mime_type}]"


def _value_of(structured: Json, text: str) -> Json:
    """The structured result; without one, the text, read as JSON where it is that."""
    parsed = jsontext.json_or_text(text)
    if structured is None:
        return parsed
    # The SDK's servers wrap a result that is no object.
    if isinstance(structured, dict) and structured.keys() == {"result"} and text and structured != parsed:
        return structured["result"]
    return structured
