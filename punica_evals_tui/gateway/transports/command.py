"""Capabilities that are programs: JSON on stdin; JSON, or plain text, on stdout; no shell."""

import asyncio
import os
import shutil
import signal
from contextlib import suppress
from pathlib import Path

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.errors import Place, bad
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import CallContext, CallError, JsonEndpoint, Policy, too_large
from punica_evals_tui.gateway.transports.modules import Modules, code_hash
from punica_evals_tui.workspace.disk import File, why

_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".sh", ".php", ".lua", ".jl", ".R", ".jar")
_STDERR_KEPT = 16_384


class _Child(asyncio.SubprocessProtocol):
    """Collects what a running command writes."""

    def __init__(self) -> None:
        self.stdout = bytearray()
        self.stderr = b""
        self.exited = asyncio.Event()
        self.closed = asyncio.Event()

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


class CommandEndpoint(JsonEndpoint):
    """A program that is started for each call."""

    kind = "command"

    def __init__(self, capability: str, policy: Policy, place: Place, argv: list[str], modules: Modules) -> None:
        super().__init__(capability, policy, place)
        self.argv = argv
        self.modules = modules

    def _scripts(self) -> list[Path]:
        # Only what looks like code: another argument may be a file that the command writes to.
        named = [part for part in self.argv if part.endswith(_SCRIPTS) and len(part.split()) == 1]
        return [self.modules.root / part for part in named if not part.startswith("-")]

    def _programs(self) -> list[Path]:
        return [self.modules.root / self.argv[0]] if self.argv[0].startswith(".") else []

    def settings(self) -> dict[str, Json]:
        code = " ".join(filter(None, map(code_hash, dict.fromkeys(self._programs() + self._scripts()))))
        return {"command": secrets.strike([*self.argv]), "code": code or None}

    def source(self) -> Place | None:
        root = self.modules.root
        script = next((path for path in self._scripts() + self._programs() if path.is_file()), None)
        return File.under(root, script).at() if script else self.place

    def verify(self) -> None:
        program = self.argv[0]
        if "\0" in "".join(self.argv) or not shutil.which(self.modules.root / program if "/" in program else program):
            remedy = "Install it or make it executable. Each argument is its own entry of the list."
            raise bad(f"'{self.id}' runs '{program}', which is not found", remedy, self.place)
        script = self.modules.root / "".join(self.argv[1:2])
        if script in self._scripts() and not script.exists():
            raise bad(f"{self.argv[1]} does not exist", "Create it, or correct the path.", self.place)

    async def attempt(self, payload: Json, context: CallContext) -> Json:
        start = asyncio.ensure_future(
            asyncio.get_running_loop().subprocess_exec(
                _Child,
                *self.argv,
                cwd=self.modules.root,
                env=self.modules.environment.for_capabilities(),
                start_new_session=True,
            )
        )
        try:
            # Shielded, so that a stop at this moment still gets hold of the process to end it.
            transport, child = await asyncio.shield(start)
            stdin = transport.get_pipe_transport(0)
            assert isinstance(stdin, asyncio.WriteTransport)
            stdin.write(jsontext.readable(payload).encode() + b"\n")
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
        return jsontext.json_or_text(child.stdout.decode("utf-8-sig", "replace"))


async def _end(transport: asyncio.SubprocessTransport, child: _Child) -> None:
    """End the whole process group, and let the pipes drain."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(transport.get_pid(), signal.SIGKILL)
    try:
        # A descendant that left the group can hold a pipe open for good.
        with suppress(TimeoutError):
            await asyncio.wait_for(child.closed.wait(), 1)
    finally:
        transport.close()
