"""Capabilities that are Python functions: installed ones, and the workspace's own."""

import ast
import asyncio
from abc import abstractmethod
from importlib.metadata import EntryPoint
from typing import TYPE_CHECKING, Any

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.errors import CallFailed, Place, bad, suggest
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import CallContext, CallError, JsonEndpoint, Policy
from punica_evals_tui.gateway.installed import name_and_version
from punica_evals_tui.gateway.transports import child
from punica_evals_tui.gateway.transports.functions import Function, read_answer
from punica_evals_tui.gateway.transports.modules import Modules, code_hash
from punica_evals_tui.workspace.disk import File

if TYPE_CHECKING:
    from punica_evals_tui.gateway.transports.child.function import FunctionInChild

_OUR_PACKAGE = "punica_evals_tui."


class FunctionEndpoint(JsonEndpoint):
    """A function in this process."""

    # Installed async functions share our event loop: a hop to another thread would cost more than
    # a typical check does.
    _shares_loop = False
    # It gets a copy of the payload, so that it can't change a case for the next sample or engine.
    _may_change_payload = True

    def __init__(self, capability: str, policy: Policy, place: Place | None = None) -> None:
        super().__init__(capability, policy, place)
        self._function: Function | None = None
        self._loading: asyncio.Future[None] | None = None

    @abstractmethod
    def _find(self) -> Any:
        """Import the function."""

    async def prepare(self) -> None:
        self.verify()
        if not self.policy.needs_approval:  # importing runs code too
            await self.load()

    async def load(self) -> None:
        self._loading = self._loading or asyncio.ensure_future(self._load_once())
        await asyncio.shield(self._loading)

    async def _load_once(self) -> None:
        try:
            await self._import(max(self.policy.timeout or 0, limits.CAPABILITY_SECONDS))
        except (CallFailed, TimeoutError) as error:
            message = f"'{self.id}' can't be loaded: {str(CallError(str(error))) or 'its import does not end'}"
            raise bad(message, "Fix its code, or install what it imports.", self.place) from None

    async def _import(self, seconds: float) -> None:
        async with asyncio.timeout(seconds):
            self._function = await Function.load(self._find, shares_loop=self._shares_loop)
        self.wants_gateway = self._function.wants_gateway

    async def attempt(self, payload: Json, context: CallContext) -> Json:
        assert self._function is not None
        try:
            argument = jsontext.copy(payload) if self._may_change_payload else payload
            text = await self._function.answer(argument, context.handle)
            answer = read_answer(text)
        except CallFailed as error:
            raise CallError(secrets.redact_cut_off(str(error))) from None
        # An engine that sees a secret may quote the answer, and cut its quote off inside the secret.
        return secrets.redact_cut_off(answer) if self.sees_secrets and "..." in text else answer

    async def close(self) -> None:
        if self._loading:
            self._loading.cancel()


class InstalledEndpoint(FunctionEndpoint):
    """A function of an installed package, such as one of our engines."""

    kind = "installed"
    sees_secrets = True
    _shares_loop = True

    def __init__(self, entry: EntryPoint) -> None:
        super().__init__(entry.name, Policy())
        self.reference = entry.value
        self.package = name_and_version(entry.dist) if entry.dist else ""
        self._may_change_payload = not entry.value.startswith(_OUR_PACKAGE)

    def settings(self) -> dict[str, Json]:
        return {"package": self.package}

    def _find(self) -> Any:
        function = EntryPoint(self.id, self.reference, "").load()
        self.policy.timeout = getattr(function, "timeout_seconds", self.policy.timeout)
        self.policy.concurrency = getattr(function, "concurrency", self.policy.concurrency)
        return function


class PythonEndpoint(FunctionEndpoint):
    """A function of the workspace. It runs in a child process, unless this process is someone else's."""

    kind = "python"

    def __init__(self, capability: str, policy: Policy, place: Place, reference: str, modules: Modules) -> None:
        super().__init__(capability, policy, place)
        self.reference = reference
        self.modules = modules
        self._in_child: FunctionInChild | None = None

    def settings(self) -> dict[str, Json]:
        if (path := self.modules.path_of(self.reference)) is None:
            return {"python": self.reference, "code": None}
        from punica_evals_tui.gateway.transports.imports import imports_hash

        imports = imports_hash(self.modules.root, path, self.reference)
        return {"python": self.reference, "code": code_hash(path)} | ({"imports": imports} if imports else {})

    def source(self) -> Place | None:
        path = self.modules.path_of(self.reference)
        return File.under(self.modules.root, path).at() if path else self.place

    def verify(self) -> None:
        if (path := self.modules.path_of(self.reference)) is None:
            return
        file = File.under(self.modules.root, path)
        if not file.exists():
            raise bad(f"{file.name} does not exist", "Create it, or correct the path.", self.place)
        source = file.read_bytes(limits.LINE_BYTES)
        try:
            tree = ast.parse(source)
        except (SyntaxError, ValueError, RecursionError) as error:
            place = file.at(getattr(error, "lineno", None))
            raise bad(f"this is not valid Python: {error.args[0]}", "Fix it.", place) from None
        name = self.reference.rpartition(":")[2].partition(".")[0]
        if name.encode() not in source and b"import *" not in source:
            functions = [n.name for n in tree.body if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)]
            raise bad(f"{file.name} defines no '{name}'", suggest(name, functions), self.place)

    def _find(self) -> Any:
        return self.modules.load(self.reference)

    async def _import(self, seconds: float) -> None:
        if not child.is_on:
            return await super()._import(seconds)
        from punica_evals_tui.gateway.transports.child.function import FunctionInChild

        self._in_child = FunctionInChild(self, self.reference, self.modules, seconds)
        self.wants_gateway = await self._in_child.load()
        return None

    async def call(self, payload: Json, context: CallContext) -> Json:
        if self._in_child is None:
            return await super().call(payload, context)
        return await self._in_child.call(payload, context)

    async def close(self) -> None:
        await super().close()
        self.modules.forget()
        if self._in_child:
            await self._in_child.close()
