"""`--scheduler`: single attempts go to Dask workers; everything around them stays with the caller."""

import asyncio
import importlib.metadata
import logging
import os
import pickle
from contextlib import AsyncExitStack, suppress
from typing import Any

from punica_evals_tui.datatypes.errors import BadInput, Unfinished, bad, clip
from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import Answer, CallContext, CallError, Endpoint, Request, Session, StandIn
from punica_evals_tui.gateway.extras import DISTRIBUTION, require_extra
from punica_evals_tui.gateway.footprint import Footprint
from punica_evals_tui.gateway.transports import cluster_worker
from punica_evals_tui.version import __version__

_CONNECT_SECONDS = 5
_WORKER_SECONDS = 20


class Cluster:
    """The connection to a Dask scheduler."""

    def __init__(self, address: str) -> None:
        self.address = address
        self.client: Any = None
        self.lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._exits = AsyncExitStack()

    async def connect(self) -> None:
        require_extra("dask", "--scheduler", "distributed")
        from distributed import Client, LocalCluster

        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        target: Any = self.address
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
            self.client = await self._exits.enter_async_context(client)
            await self.client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except (OSError, ValueError) as error:
            found = "has no worker" if self.client else f"is unreachable ({clip(str(error), 100)})"
            raise Unfinished(f"the scheduler at {self.address} {found}") from None
        # A function of the standard library, since a worker without our package can't run one of ours.
        versions = await self.client.run(importlib.metadata.version, DISTRIBUTION, on_error="return")
        for worker, version in versions.items():
            if version != __version__:
                has = f"has version {version} of" if isinstance(version, str) else "lacks"
                raise bad(f"the worker {worker} {has} Punica Evals", f"Install version {__version__} there.")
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
        self._order = cluster_worker.Order(os.urandom(8).hex(), pickled, cluster_worker.code_of(local))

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
        reports = await self._cluster.client.run(cluster_worker.prepare, self._order, load)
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

    async def _on_worker(self, payload: Json, session: Session) -> cluster_worker.Outcome:
        lost = self._cluster.lost
        if lost.done():
            raise CallError(lost.result(), fatal=True)
        try:
            # Pickled, so that Dask doesn't read a list or a string in the payload as part of a graph.
            task = self._cluster.client.submit(
                cluster_worker.call, self._order, pickle.dumps((payload, session)), pure=False
            )
            result: asyncio.Future[cluster_worker.Outcome] = asyncio.ensure_future(task.result())
            try:
                either: list[asyncio.Future[cluster_worker.Outcome] | asyncio.Future[str]] = [result, lost]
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
                release = self._cluster.client.run(cluster_worker.release, self._order, on_error="ignore")
                await asyncio.wait_for(release, _CONNECT_SECONDS)
