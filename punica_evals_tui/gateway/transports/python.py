"""Capabilities that are Python functions: installed ones, and the workspace's own."""

import ast
import asyncio
import shutil
import sys
from abc import abstractmethod
from functools import cached_property, partial
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Self

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.errors import BadInput, CallFailed, Place, Unfinished, bad, suggest
from punica_evals_tui.datatypes.json_values import Json, JsonObject, object_or_empty
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import CallContext, CallError, Disturbed, JsonEndpoint, Policy
from punica_evals_tui.gateway.footprint import Footprint, Observed, file_hash
from punica_evals_tui.gateway.handle import NestedCalls
from punica_evals_tui.gateway.installed import name_and_version
from punica_evals_tui.gateway.transports import child
from punica_evals_tui.gateway.transports.child.functions import Function, Source, Wants, cancelled_by_itself, not_json
from punica_evals_tui.gateway.transports.child.modules import SharedModules, file_of, search_folders
from punica_evals_tui.gateway.transports.child.process import Child, ChildDied, Children, Launch
from punica_evals_tui.gateway.transports.declared import DeclaredEndpoint
from punica_evals_tui.gateway.transports.frames import refuse_frames
from punica_evals_tui.gateway.transports.imports import Imports
from punica_evals_tui.gateway.watching import Watch
from punica_evals_tui.workspace.capabilities import CapabilityConfig
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.environment import Environment, real_environment

_OUR_PACKAGE = "punica_evals_tui."
# A time-out may be another call's fault where the child was blocked for this share of it.
_BLOCKED_SHARE = 0.2
# For `Children.alone`: an import is no call, so it has no depth of its own.
_LOADING = -1


class FunctionEndpoint(JsonEndpoint):
    """A function that is imported once, before its first call."""

    _loading: asyncio.Future[None] | None = None

    @abstractmethod
    async def _import(self) -> Wants:
        """Raises CallFailed or TimeoutError."""

    @property
    def _import_seconds(self) -> float:
        return max(self.policy.timeout or 0, limits.CAPABILITY_SECONDS)

    async def prepare(self) -> None:
        self.verify()
        if not self.policy.needs_approval:  # importing runs code too
            await self.load()

    async def load(self) -> None:
        self._loading = self._loading or asyncio.ensure_future(self._load_once())
        await asyncio.shield(self._loading)

    async def _load_once(self) -> None:
        try:
            self.wants_gateway = (await self._import()).gateway
        except (CallFailed, TimeoutError) as error:
            message = f"'{self.id}' can't be loaded: {_why_not_loaded(error)}"
            raise bad(message, "Fix its code, or install what it imports.", self.place) from None

    async def close(self) -> None:
        if self._loading:
            self._loading.cancel()


class InstalledEndpoint(FunctionEndpoint):
    """A function of an installed package, such as one of our engines. It runs in this process."""

    kind = "installed"
    sees_secrets = True

    def __init__(self, entry: EntryPoint) -> None:
        super().__init__(entry.name, Policy())
        self.reference = entry.value
        self.package = name_and_version(entry.dist) if entry.dist else ""
        self._function: Function | None = None

    def settings(self) -> JsonObject:
        return {"package": self.package}

    def footprint(self) -> Footprint:
        # Another package's function is not watched, so it may have used anything.
        return Footprint(reached_outside=not self.reference.startswith(_OUR_PACKAGE))

    def _find(self) -> object:
        function = EntryPoint(self.id, self.reference, "").load()
        self.policy.timeout = getattr(function, "timeout_seconds", self.policy.timeout)
        self.policy.concurrency = getattr(function, "concurrency", self.policy.concurrency)
        return function

    async def _import(self) -> Wants:
        async with asyncio.timeout(self._import_seconds):
            # An async one shares our event loop: a hop to another thread would cost more than a typical check does.
            self._function = await Function.load(self._find, shares_loop=True)
        return self._function.wants

    async def attempt(self, request: Json, context: CallContext) -> Json:
        assert self._function
        # Another package's function gets a copy, so that it can't change a case for the next sample or engine.
        payload = request if self.reference.startswith(_OUR_PACKAGE) else jsontext.copy(request)
        try:
            text = await _answer_here(self._function, payload, {}, context)
            answer = _read_answer(text)
        except CallFailed as error:
            raise CallError(str(secrets.redact_cut_off(str(error)))) from None
        # An engine that sees a secret may quote the answer, and cut its quote off inside the secret.
        return secrets.redact_cut_off(answer) if "..." in text else answer


class Processes:
    """Where the workspace's functions run, for the length of one run."""

    def __init__(self) -> None:
        # By interpreter, and by what the functions of a group have in common.
        self.children: dict[tuple[str | None, str], Children] = {}
        # For those that run in this process.
        self.modules: SharedModules | None = None
        self.watches: dict[str, tuple[Watch, Observed]] = {}
        # One is imported here at a time, since it may change `sys.path` for the next.
        self.importing = asyncio.Lock()

    def __reduce__(self) -> tuple[type["Processes"], tuple[()]]:
        """A cluster's worker has its own."""
        return Processes, ()

    async def close(self) -> None:
        if self.modules:
            self.modules.forget()
            self.modules = None
        await asyncio.gather(*(children.close() for children in self.children.values()))


class PythonEndpoint(DeclaredEndpoint, FunctionEndpoint):
    """A function of the workspace. It runs in a child process, unless this process is someone else's."""

    kind = "python"

    def __init__(
        self,
        config: CapabilityConfig,
        place: Place,
        root: Path,
        environment: Environment,
        processes: Processes,
        check: str = "",
    ) -> None:
        """`check` is the name of the check that a plain function serves as."""
        super().__init__(config, place, root, environment)
        assert config.python
        self._source, self._interpreter = Source(config.python, check), config.interpreter
        self._processes = processes
        self._is_target = False
        self._code_when_loaded: JsonObject = {}
        # Once it is loaded it has one of these two, and `_observed`.
        self._children: Children | None = None
        self._function: Function | None = None
        self._observed: Observed | None = None

    def as_target(self, params: JsonObject) -> Self:
        target = super().as_target(params)
        target._is_target = True
        target._loading = target._children = target._function = None
        return target

    @property
    def _file(self) -> Path | None:
        return file_of(self.root, self._source.reference)

    @property
    def _group(self) -> str:
        """A target's file has a process to itself. Other functions share one with the rest of their folder."""
        if self._is_target:
            return f"target {self._source.reference.rpartition(':')[0]}"
        return f"folder {search_folders(self.root, self._source.reference)[0]}"

    def settings(self) -> JsonObject:
        interpreter: JsonObject = {"interpreter": self._interpreter} if self._interpreter else {}
        return {"python": self._source.reference} | self._code() | interpreter | super().settings()

    def _code(self) -> JsonObject:
        if (file := self._file) is None:
            return {"code": None}
        code: JsonObject = {"code": file_hash(self.root, file)}
        if imports := Imports(self.root, self._source.reference).hash():
            code["imports"] = imports
        return code

    @cached_property
    def surroundings(self) -> JsonObject:
        words = Imports(self.root, self._source.reference).words()
        variables: JsonObject = {name: value for name, value in real_environment().items() if name.upper() in words}
        return {"variables": variables, "packages": [*self._packages()]}

    def _packages(self) -> list[str]:
        """Those in its Python's environment, each by a name that holds its version."""
        try:
            python = self._python()
        except BadInput:
            return []
        folders = Path(python).parent.parent.glob("lib/python*/*-packages") if python else map(Path, sys.path)
        return sorted({package.name for folder in folders for package in folder.glob("*.*-info")})

    def footprint(self) -> Footprint:
        return self._observed.footprint() if self._observed else Footprint()

    def source(self) -> Place | None:
        return File.under(self.root, self._file).at() if self._file else self.place

    def verify(self) -> None:
        super().verify()
        self._python()
        if (path := self._file) is None:
            return
        file = File.under(self.root, path)
        if not file.exists():
            raise bad(f"{file.name} does not exist", "Create it, or correct the path.", self.place)
        source = file.read_bytes(limits.LINE_BYTES)
        try:
            tree = ast.parse(source)
        except (SyntaxError, ValueError, RecursionError) as error:
            if self._interpreter:
                return  # it may be a newer Python than ours
            place = file.at(getattr(error, "lineno", None))
            raise bad(f"this is not valid Python: {error.args[0]}", "Fix it.", place) from None
        name = self._source.reference.rpartition(":")[2].partition(".")[0]
        if name.encode() not in source and b"import *" not in source:
            functions = [n.name for n in tree.body if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)]
            raise bad(f"{file.name} defines no '{name}'", suggest(name, functions), self.place)

    def _python(self) -> str | None:
        """The path of `interpreter`. Its links are not resolved, since a virtual environment is known by that path."""
        if (name := self._interpreter) is None:
            return None
        path = self.root / Path(name).expanduser()
        if found := shutil.which(path if "/" in name else name):
            return found
        remedy = f"Write {name.rstrip('/')}/bin/python." if path.is_dir() else "Create that environment, or correct it."
        raise bad(f"the interpreter '{name}' is not a program that can be run", remedy, self.place)

    async def _import(self) -> Wants:
        self._code_when_loaded = self._code()
        wants = None
        if not (child.is_on or self._interpreter):
            async with self._processes.importing:
                wants = await self._import_here()
        if wants is None:
            wants = await self._import_in_child()
        if self.params and not wants.params:
            remedy = "Give it one, as in `def answer(payload, params)`, or remove `params`."
            raise bad(
                f"'{self.id}' is given params, and its function has no parameter of that name", remedy, self.place
            )
        return wants

    async def _import_here(self) -> Wants | None:
        """None where one of its modules can't be imported in this process."""
        processes, reference = self._processes, self._source.reference
        modules = processes.modules = processes.modules or SharedModules(self.root)
        names = Imports(self.root, reference).top_level_names
        if taken := modules.claim(reference, names):
            reason = f"'{taken}' is another module in this one"
            self.warnings.append(f"'{self.id}' runs in a process of its own, which patches don't reach, as {reason}")
            return None
        if self._group not in processes.watches:
            processes.watches[self._group] = Watch(self.root), Observed(self.root)
            if modules.has_imported(names):
                processes.watches[self._group][0].note_outside()  # what that import read was not seen
        watch, self._observed = processes.watches[self._group]
        async with asyncio.timeout(self._import_seconds):
            self._function = await Function.load(partial(self._source.find, modules), watch=watch)
        self._observed.add(watch.take_new())
        return self._function.wants

    async def _import_in_child(self) -> Wants:
        launch = Launch(self.root, self._python(), self.environment.for_capabilities())
        children = self._processes.children.setdefault((self._interpreter, self._group), Children(launch))
        self._children, self._observed = children, children.observed
        try:
            return await children.shared().load(self._source, self._import_seconds)
        except ChildDied:
            pass  # perhaps through another function's call
        try:
            async with children.alone(_LOADING) as process:
                return await process.load(self._source, self._import_seconds)
        except ChildDied as death:
            raise CallFailed(f"its process {death}") from None

    async def call(self, request: Json, context: CallContext) -> Json:
        if self._children is None:
            answer = await super().call(request, context)
        elif context.run_alone:
            answer = await self._call_alone(self._children, request, context)
        else:
            answer = await self._call_shared(self._children.shared(), request, context)
        if self._is_target:
            refuse_frames(answer)
        return answer

    def _params(self) -> JsonObject:
        return object_or_empty(self.with_paths(self.params))

    async def attempt(self, request: Json, context: CallContext) -> Json:
        """In this process."""
        assert self._function
        watch, observed = self._processes.watches[self._group]
        try:
            return _read_answer(await _answer_here(self._function, self.with_paths(request), self._params(), context))
        except CallFailed as error:
            raise CallError(str(error)) from None
        finally:
            observed.add(watch.take_new())

    async def _call_shared(self, process: Child, payload: Json, context: CallContext) -> Json:
        """Raises Disturbed where another call in the same child may have spoilt this one."""
        blocked_before = 0.0
        try:
            await self._load_again(process)
            blocked_before = process.seconds_blocked
            return await self.timed(self._attempt_in(process, payload, context), context.clock)
        except ChildDied as death:
            raise Disturbed(f"its process {death}", lost=True) from None
        except CallError as error:
            blocked = process.seconds_blocked - blocked_before
            was_blocked = process.is_blocked or blocked > context.clock.seconds * _BLOCKED_SHARE
            if error.timed_out and was_blocked and process.calls_made > 1:
                raise Disturbed(str(error), timed_out=True) from None
            raise

    async def _call_alone(self, children: Children, payload: Json, context: CallContext) -> Json:
        async with children.alone(context.depth) as process:
            if context.nested:
                context.nested.start_again()
            try:
                await self._load_again(process)
                return await self.timed(self._attempt_in(process, payload, context), context.clock)
            except ChildDied as death:
                raise CallError(f"its process {death}", lost=True) from None

    async def _load_again(self, process: Child) -> None:
        if not process.has(self._source) and self._code() != self._code_when_loaded:
            raise Unfinished(f"'{self.id}' needs a new process, and its code was edited since the run began")
        try:
            await process.load(self._source, self._import_seconds)
        except (CallFailed, TimeoutError) as error:
            raise Unfinished(f"'{self.id}' can't be loaded again in a new process: {_why_not_loaded(error)}") from None

    async def _attempt_in(self, process: Child, request: Json, context: CallContext) -> Json:
        if context.handle and context.nested is None:
            context.nested = NestedCalls(context.handle)
        payload = self.with_paths(request)
        try:
            text = await process.call(self._source, payload, self._params(), context.nested, context.note_first_token)
            return _read_answer(text)
        except CallFailed as error:
            raise CallError(str(error)) from None

    async def close(self) -> None:
        await super().close()
        await self._processes.close()


async def _answer_here(function: Function, payload: Json, params: JsonObject, context: CallContext) -> str:
    loop = asyncio.get_running_loop()

    def on_first_piece() -> None:
        loop.call_soon_threadsafe(context.note_first_token)

    try:
        return await function.answer(payload, context.handle, params, on_first_piece)
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise cancelled_by_itself() from None


def _read_answer(text: str) -> Json:
    try:
        return jsontext.loads(text)
    except (ValueError, RecursionError) as error:
        raise not_json(error) from None


def _why_not_loaded(error: Exception) -> str:
    return str(CallError(str(error))) or "its import does not end"
