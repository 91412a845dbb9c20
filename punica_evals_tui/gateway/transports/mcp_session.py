"""One connection to an MCP server, through the official SDK. Importing this takes a second or two."""

import asyncio
import logging
import os
import signal
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
import httpx2
from mcp import Client, MCPError, types
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.errors import clip
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import CallError, too_large

_PROBE_SECONDS = 2.0
_STDERR_KEPT = 16_384
# Starts the server so that its process group can always be ended, which the SDK doesn't ensure. The first line
# tells us the group's id, and the second ends the group if we are killed.
_LAUNCHER = """echo $$ >&2
( (while kill -0 $PPID; do command -p sleep 1 || exit; done; kill -9 -$$) >/dev/null 2>&1 </dev/null & )
exec "$@"
"""

# Without a handler, the SDK prints a traceback for each stray line that a server writes.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Session:
    """Keeps the SDK's client open in a task of its own. Once it is broken, a new one takes its place."""

    def __init__(self) -> None:
        # Each as {name, description?, parameters}.
        self.tools: list[dict[str, Json]] = []
        # Why it can't be used any more.
        self.broken: str | None = None
        self._client: Client | None = None
        self._settled = asyncio.Event()
        self._lifetime = anyio.CancelScope()
        self._task: asyncio.Task[None] | None = None

    def transport(self) -> AbstractAsyncContextManager[Any]:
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
        cursor = None
        for _ in range(limits.MCP_TOOLS):
            page = await client.list_tools(cursor=cursor)
            for tool in page.tools:
                described = {"description": tool.description} if tool.description else {}
                self.tools.append({"name": tool.name, **described, "parameters": tool.input_schema})
            if len(self.tools) > limits.MCP_TOOLS:
                break
            if not (cursor := page.next_cursor):
                return
        raise ValueError(f"it lists more than the limit of {limits.MCP_TOOLS:,} tools")

    def give_up(self, why: str) -> None:
        self.broken = self.broken or why + self.clue()
        self.kill()
        self._lifetime.cancel()

    async def call(self, tool: str, arguments: dict[str, Json], *, as_text: bool) -> Json:
        """Raises CallError, which is `lost` where the server gave no answer."""
        assert self._client
        try:
            result = await self._client.call_tool(tool, arguments)
        except Exception as error:
            if not (self.broken or self.is_outage(error)):
                raise CallError(_cause(error)) from None
            self.give_up(_cause(error))
            raise CallError(f"the MCP server went away: {self.broken}", lost=True, retry=True) from None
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

    def is_outage(self, error: Exception) -> bool:
        gone = ConnectionClosedError, SessionNotFoundError, anyio.ClosedResourceError, anyio.BrokenResourceError
        return isinstance(error, gone)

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


class StdioSession(Session):
    """A server that we start, in a process group of its own."""

    def __init__(self, argv: list[str], root: Path, variables: dict[str, str]) -> None:
        super().__init__()
        arguments = ["-c", _LAUNCHER, "sh", *argv]
        self._server = StdioServerParameters(command="/bin/sh", args=arguments, cwd=root, env=variables)
        self._stderr = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self._killed = False

    def transport(self) -> AbstractAsyncContextManager[Any]:
        return stdio_client(self._server, errlog=self._stderr)

    def _written(self, start: int, size: int) -> str:
        return "" if self._stderr.closed else os.pread(self._stderr.fileno(), size, start).decode(errors="replace")

    def clue(self) -> str:
        size = 0 if self._stderr.closed else os.fstat(self._stderr.fileno()).st_size
        said = self._written(max(size - _STDERR_KEPT, 0), _STDERR_KEPT).partition("\n")[2]
        said = " ".join(secrets.redact(said).split())[-300:]
        return f"; its last output: {said}" if said else ""

    def kill(self) -> None:
        if not self._killed and (group := self._written(0, 20).partition("\n")[0]).isdecimal():
            self._killed = True
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(int(group), signal.SIGKILL)

    async def close(self) -> None:
        try:
            await super().close()
        finally:
            self._stderr.close()


class HttpSession(Session):
    """A server that speaks streamable HTTP."""

    def __init__(self, url: str, headers: dict[str, str]) -> None:
        super().__init__()
        self._url, self._headers = url, headers
        # Of the latest request. The SDK reports each refusal alike.
        self._status = 200

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        hooks: dict[str, list[Callable[..., Any]]] = {"response": [self._note_status]}
        timeout = httpx2.Timeout(None, connect=10.0)
        async with (
            httpx2.AsyncClient(headers=self._headers, timeout=timeout, event_hooks=hooks) as client,
            streamable_http_client(self._url, http_client=client) as streams,
        ):
            yield streams

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._status = response.status_code

    def clue(self) -> str:
        return f" (HTTP {self._status})" if self._status >= 300 else ""

    def is_outage(self, error: Exception) -> bool:
        refused = isinstance(error, MCPError) and error.message == "Server returned an error response"
        return refused or super().is_outage(error)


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
    is_wrapped = isinstance(structured, dict) and structured.keys() == {"result"} and text and structured != parsed
    return structured["result"] if is_wrapped else structured
