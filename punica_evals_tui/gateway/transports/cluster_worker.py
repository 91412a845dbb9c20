"""The part of `--scheduler` that runs inside a Dask worker."""

import asyncio
import os
import pickle
import threading
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from punica_evals_tui.datatypes.errors import BadInput, bad
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.endpoint import CallContext, Callee, CallError, Endpoint, Policy, Session
from punica_evals_tui.gateway.footprint import Footprint
from punica_evals_tui.gateway.transports.declared import DeclaredEndpoint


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


async def prepare(order: Order, load: bool) -> Report:
    try:
        endpoint = await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(_endpoint_for(order, load=load), _loop()))
    except BadInput as error:
        return Report("; ".join(problem.message for problem in error.problems))
    return Report("", endpoint.wants_gateway, endpoint.policy, endpoint.host())


def call(order: Order, pickled: bytes) -> Outcome:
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


async def release(order: Order) -> None:
    async def close() -> None:
        ready = _ready.pop(order.token, None)
        if ready and ready.done() and not ready.exception():
            await ready.result().close()

    await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(close(), _loop()))
