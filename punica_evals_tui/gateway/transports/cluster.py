"""`--scheduler`: single attempts go to Dask workers; everything around them stays with the caller."""

import asyncio
import importlib.metadata
import logging
import os
import pickle
import threading
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from punica_evals_tui.datatypes.errors import BadInput, Unfinished, bad, clip
from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import (
    Answer,
    CallContext,
    Callee,
    CallError,
    Endpoint,
    Policy,
    Request,
    Session,
    StandIn,
)
from punica_evals_tui.gateway.footprint import Footprint
from punica_evals_tui.gateway.installed import DISTRIBUTION, require_extra
from punica_evals_tui.gateway.transports.declared import DeclaredEndpoint

if TYPE_CHECKING:
    from distributed import Client

_CONNECT_SECONDS = 5
_WORKER_SECONDS = 20


@dataclass(frozen=True)
class Order:
    """An endpoint as the caller made it: configuration only, with no key in it from the environment."""

    token: str
    endpoint: bytes
    code: list[Json]


@dataclass
class Report:
    """What a worker found when it prepared an endpoint."""

    problem: str = ""
    wants_gateway: bool = False
    policy: Policy = field(default_factory=Policy)
    host: str = ""


@dataclass
class Outcome:
    """How one attempt ended on a worker."""

    value: Json = None
    session: Session = field(default_factory=Session)
    footprint: Footprint = field(default_factory=Footprint)
    seconds: float = 0.0
    first_token_seconds: float | None = None
    error: CallError | None = None
    warnings: list[str] = field(default_factory=list)
    # The worker's own secrets that `value` holds. The caller strikes them, once its engines have seen them.
    secrets: list[str] = field(default_factory=list)


def code_of(endpoint: Callee) -> list[Json]:
    settings = endpoint.settings()
    return [settings.get("code"), settings.get("imports"), settings.get("dependsOn")]


class Cluster:
    """The connection to a Dask scheduler."""

    def __init__(self, address: str) -> None:
        self.address = address
        self._client: Client | None = None
        self.lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._exits = AsyncExitStack()

    @property
    def client(self) -> "Client":
        assert self._client, "it is not connected"
        return self._client

    async def connect(self) -> None:
        require_extra("dask", "--scheduler", "distributed")
        from distributed import Client, LocalCluster

        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        target = self.address
        try:
            if target == "local":
                local = LocalCluster(
                    n_workers=os.cpu_count(),
                    threads_per_worker=8,
                    host="127.0.0.1",
                    dashboard_address=None,
                    scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                    memory_limit=None,
                    silence_logs=logging.CRITICAL,
                    asynchronous=True,
                )
                target = await self._exits.enter_async_context(local)
            client = Client(target, timeout=_CONNECT_SECONDS, asynchronous=True, set_as_default=False)
            self._client = await self._exits.enter_async_context(client)
            await self.client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except (OSError, ValueError) as error:
            found = "has no worker" if self._client else f"is unreachable ({clip(str(error), 100)})"
            raise Unfinished(f"the scheduler at {self.address} {found}") from None
        # A function of the standard library, since a worker without our package can't run one of ours.
        versions = await self.client.run(importlib.metadata.version, DISTRIBUTION, on_error="return")
        ours = importlib.metadata.version(DISTRIBUTION)
        for worker, version in versions.items():
            if version != ours:
                has = f"has version {version} of" if isinstance(version, str) else "lacks"
                raise bad(f"the worker {worker} {has} Punica Evals", f"Install version {ours} there.")
        self._exits.callback(asyncio.ensure_future(self._watch()).cancel)

    async def _watch(self) -> None:
        """Dask queues tasks for ever when its workers are gone."""
        with suppress(Exception):
            while True:
                await asyncio.sleep(1)
                await asyncio.wait_for(self.client.wait_for_workers(1), _WORKER_SECONDS)
        self.lost.set_result(f"the scheduler at {self.address} is gone, or has no worker left")

    async def close(self) -> None:
        with suppress(OSError):
            await self._exits.aclose()


class RemoteEndpoint(StandIn, Endpoint[Request, Answer]):
    """Makes an endpoint's attempts on a worker. One that needs the gateway runs here, and its own calls go out.

    An installed one also runs here for a payload that holds a secret, which it must see and a worker must not.
    """

    def __init__(self, local: Endpoint[Request, Answer], cluster: Cluster) -> None:
        super().__init__(local)
        self.codec, self.stays_local = local.codec, True
        self._local, self._cluster = local, cluster
        self._host, self._is_loaded = local.server_id, False
        self._footprint = Footprint()
        pickled = pickle.dumps(local.as_json)
        self._order = Order(os.urandom(8).hex(), pickled, code_of(local))

    def host(self) -> str:
        return self._host

    def footprint(self) -> Footprint:
        return self._footprint | self._local.footprint()

    def settings(self) -> JsonObject:
        return self._local.settings()

    async def prepare(self) -> None:
        await self._prepare_workers(load=not self.policy.needs_approval)

    async def load(self) -> None:
        if not self._is_loaded:
            await self._prepare_workers(load=True)

    async def _prepare_workers(self, *, load: bool) -> None:
        reports = await self._cluster.client.run(_prepare_on_worker, self._order, load)
        for worker, report in reports.items():
            if report.problem:
                remedy = "Workers need the workspace's code and their own keys: see docs/cluster.md."
                raise bad(f"the worker {worker} can't run '{self.id}': {report.problem}", remedy, self.place)
            self.wants_gateway, self._host = report.wants_gateway, report.host
            self.policy.timeout = report.policy.timeout
            if self.kind == "installed":
                self.policy.concurrency = report.policy.concurrency
        if self.wants_gateway:
            await self._local.load()
        self._is_loaded = load

    async def call(self, request: Request, context: CallContext) -> Answer:
        payload = self.codec.write_request(request)
        if self.wants_gateway or (self.sees_secrets and secrets.redact_answer(payload) != payload):
            try:
                await self._local.load()
            except BadInput as error:
                raise CallError(f"an answer with a secret in it is scored here, not on a worker: {error}") from None
            return await self._local.call(request, context)
        outcome = await self._on_worker(payload, context.session)
        for secret in outcome.secrets:
            secrets.register(secret)
        context.clock.add_remote_work(outcome.seconds)
        self._footprint |= outcome.footprint
        context.session.cookies = outcome.session.cookies
        context.first_token_seconds = outcome.first_token_seconds
        self.warnings += [warning for warning in outcome.warnings if warning not in self.warnings]
        if outcome.error is not None:
            # Again, since the worker struck only the secrets that it knows.
            outcome.error.args = (secrets.redact(str(outcome.error)),)
            raise outcome.error
        return self.codec.read_answer(outcome.value)

    async def attempt(self, request: Request, context: CallContext) -> Answer:
        return await self.call(request, context)

    async def _on_worker(self, payload: Json, session: Session) -> Outcome:
        lost = self._cluster.lost
        if lost.done():
            raise CallError(lost.result(), fatal=True)
        try:
            # Pickled, so that Dask doesn't read a list or a string in the payload as part of a graph.
            task = self._cluster.client.submit(
                _call_on_worker, self._order, pickle.dumps((payload, session)), pure=False
            )
            result: asyncio.Future[Outcome] = asyncio.ensure_future(task.result())
            try:
                either: list[asyncio.Future[Outcome] | asyncio.Future[str]] = [result, lost]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                if result.done():
                    return result.result()
            finally:
                result.cancel()
                task.release()
        except Exception as error:
            # A call that takes down each worker it lands on is one failed call.
            killed = type(error).__name__ == "KilledWorker"
            message = f"the cluster lost the call ({type(error).__name__}: {error})"
            raise CallError(message, fatal=not killed, lost=True) from None
        raise CallError(lost.result(), fatal=True)

    async def close(self) -> None:
        await self._local.close()
        if not self._cluster.lost.done():
            with suppress(Exception):
                release = self._cluster.client.run(_release_on_worker, self._order, on_error="ignore")
                await asyncio.wait_for(release, _CONNECT_SECONDS)


# The rest runs inside a worker.

_ready: dict[str, asyncio.Future[Endpoint]] = {}
_starting = threading.Lock()


@cache
def _own_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def _loop() -> asyncio.AbstractEventLoop:
    """Apart from Dask's, whose heartbeat must not wait for a call."""
    with _starting:
        return _own_loop()


async def _open(order: Order) -> Endpoint:
    endpoint: Endpoint = pickle.loads(order.endpoint)
    secrets.register_environment()
    if isinstance(endpoint, DeclaredEndpoint):
        # The worker's copy: where it is told, else where the caller has it, else where it started.
        if given := os.environ.get("PUNICA_WORKSPACE"):
            endpoint.root = Path(given)
        elif not endpoint.root.is_dir():
            endpoint.root = Path.cwd()
    endpoint.verify()
    if code_of(endpoint) != order.code:
        raise bad("its copy of the code differs from the caller's")
    await endpoint.prepare()
    return endpoint


async def _endpoint(order: Order) -> Endpoint:
    if order.token not in _ready:
        _ready[order.token] = asyncio.ensure_future(_open(order))
    return await _ready[order.token]


async def _endpoint_for(order: Order, *, load: bool) -> Endpoint:
    endpoint = await _endpoint(order)
    if load:
        await endpoint.load()
    return endpoint


async def _prepare_on_worker(order: Order, load: bool) -> Report:
    try:
        endpoint = await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(_endpoint_for(order, load=load), _loop()))
    except BadInput as error:
        return Report("; ".join(problem.message for problem in error.problems))
    return Report("", endpoint.wants_gateway, endpoint.policy, endpoint.host())


def _call_on_worker(order: Order, pickled: bytes) -> Outcome:
    async def attempt() -> Outcome:
        try:
            endpoint = await _endpoint_for(order, load=True)
        except BadInput as error:  # a worker that joined late
            return Outcome(error=CallError(f"a worker can't run this call: {error}", fatal=True))
        payload, session = pickle.loads(pickled)
        context, outcome = CallContext(session=session), Outcome(warnings=endpoint.warnings)
        try:
            outcome.value = await endpoint.call(payload, context)
            outcome.secrets = secrets.found_in(outcome.value)
        except CallError as error:
            outcome.error = error
        outcome.seconds, outcome.first_token_seconds = context.clock.seconds, context.first_token_seconds
        outcome.session, outcome.footprint = session, endpoint.footprint()
        return outcome

    return asyncio.run_coroutine_threadsafe(attempt(), _loop()).result()


async def _release_on_worker(order: Order) -> None:
    async def close() -> None:
        ready = _ready.pop(order.token, None)
        if ready and ready.done() and not ready.exception():
            await ready.result().close()

    await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(close(), _loop()))
