"""Capabilities that are programs: JSON on stdin; JSON, or plain text, on stdout; no shell."""

import asyncio
import shutil
from contextlib import suppress
from pathlib import Path

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.errors import Place, bad
from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import CallContext, Callee, CallError, too_large
from punica_evals_tui.gateway.footprint import file_hash
from punica_evals_tui.gateway.transports import process_groups
from punica_evals_tui.gateway.transports.declared import DeclaredEndpoint
from punica_evals_tui.gateway.transports.frames import refuse_frames
from punica_evals_tui.workspace.capabilities import CapabilityConfig
from punica_evals_tui.workspace.disk import File, why
from punica_evals_tui.workspace.environment import Environment

_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".sh", ".php", ".lua", ".jl", ".R", ".jar")
_STDERR_KEPT = 16_384


class _RunningCommand(asyncio.SubprocessProtocol):
    """Collects what a running command writes."""

    def __init__(self) -> None:
        self.stdout = bytearray()
        self.stderr = b""
        self.exited = asyncio.Event()
        self.closed = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        process_groups.guard(transport.get_pid())

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.stderr = (self.stderr + data)[-_STDERR_KEPT:]
        elif len(self.stdout) <= limits.ANSWER_BYTES:
            self.stdout += data
        else:
            self.exited.set()  # enough: the caller ends it

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


class Program:
    """A command line of the workspace, and the files that it names."""

    def __init__(self, argv: list[str], root: Path) -> None:
        self.argv, self._root = argv, root

    def _scripts(self) -> list[Path]:
        # Only what looks like code: another argument may be a file that the command writes to.
        named = [part for part in self.argv if part.endswith(_SCRIPTS) and len(part.split()) == 1]
        return [self._root / part for part in named if not part.startswith("-")]

    def _executables(self) -> list[Path]:
        return [self._root / self.argv[0]] if self.argv[0].startswith(".") else []

    def settings(self) -> JsonObject:
        hashes = (file_hash(self._root, path) for path in dict.fromkeys(self._executables() + self._scripts()))
        return {"command": secrets.strike([*self.argv]), "code": " ".join(filter(None, hashes)) or None}

    def source(self) -> Place | None:
        script = next((path for path in self._scripts() + self._executables() if path.is_file()), None)
        return File.under(self._root, script).at() if script else None

    def verify(self, owner: Callee) -> None:
        name = self.argv[0]
        if "\0" in "".join(self.argv) or not shutil.which(self._root / name if "/" in name else name):
            remedy = "Install it or make it executable. Each argument is its own entry of the list."
            raise bad(f"'{owner.id}' runs '{name}', which is not found", remedy, owner.place)
        if len(self.argv) > 1 and (script := self._root / self.argv[1]) in self._scripts() and not script.exists():
            raise bad(f"{self.argv[1]} does not exist", "Create it, or correct the path.", owner.place)


class CommandEndpoint(DeclaredEndpoint):
    """A program that is started for each call."""

    kind = "command"

    def __init__(self, config: CapabilityConfig, place: Place, root: Path, environment: Environment) -> None:
        super().__init__(config, place, root, environment)
        self.argv = config.command or []

    def settings(self) -> JsonObject:
        return Program(self.argv, self.root).settings() | super().settings()

    def source(self) -> Place | None:
        return Program(self.argv, self.root).source() or self.place

    def verify(self) -> None:
        super().verify()
        Program(self.argv, self.root).verify(self)

    async def attempt(self, payload: Json, context: CallContext) -> Json:
        params = jsontext.dumps(self.with_paths(self.params))
        start = asyncio.ensure_future(
            asyncio.get_running_loop().subprocess_exec(
                _RunningCommand,
                *self.argv,
                cwd=self.root,
                env=self.environment.for_capabilities() | {"PUNICA_PARAMS": params},
                start_new_session=True,
            )
        )
        try:
            # Shielded, so that a stop at this moment still gets hold of the process to end it.
            transport, child = await asyncio.shield(start)
            stdin = transport.get_pipe_transport(0)
            assert isinstance(stdin, asyncio.WriteTransport)
            stdin.write(jsontext.readable(self.with_paths(payload)).encode() + b"\n")
            stdin.write_eof()
            await child.exited.wait()
        except OSError as error:
            raise CallError(f"{self.argv[0]} can't be started: {why(error)}", suspect=True, lost=True) from None
        finally:
            with suppress(OSError):
                await _end(*await start)
        if len(child.stdout) > limits.ANSWER_BYTES:
            raise too_large()
        if status := transport.get_returncode():
            said = secrets.redact(child.stderr.decode(errors="replace")).strip()[-400:]
            message = f"{self.argv[0]} exited with status {status}" + (f": {said}" if said else "")
            raise CallError(message, lost=status < 0)  # ended by a signal
        text = child.stdout.decode("utf-8-sig", "replace")
        refuse_frames(text)
        return jsontext.json_or_text(text)


async def _end(transport: asyncio.SubprocessTransport, child: _RunningCommand) -> None:
    """End the whole process group, and let the pipes drain."""
    process_groups.end(transport.get_pid())
    try:
        # A descendant that left the group can hold a pipe open for good.
        with suppress(TimeoutError):
            await asyncio.wait_for(child.closed.wait(), 1)
    finally:
        transport.close()
