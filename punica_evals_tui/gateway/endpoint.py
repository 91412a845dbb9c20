"""One place that calls go to: a function, a command, a service or a model."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import Place, clip
from punica_evals_tui.datatypes.events import ignore
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.datatypes.traces import ModelCall
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.clock import WorkClock
from punica_evals_tui.gateway.handle import Handle


class CallError(Exception):
    """One attempt failed. The flags tell the gateway what to do next."""

    def __init__(
        self,
        message: str,
        *,
        retry: bool = False,
        wait: float | None = None,
        fatal: bool = False,
        suspect: bool = False,
        adjusted: bool = False,
        throttled: bool = False,
        unavailable: bool = False,
        timed_out: bool = False,
        lost: bool = False,
        spent: ModelCall | None = None,
    ) -> None:
        super().__init__(clip(secrets.redact(message), 600))
        self.retry = retry
        # Seconds that the server asked for.
        self.wait = wait
        # No other call will fare better: stop the run, once any retries are spent.
        self.fatal = fatal
        # Fatal if nothing has worked yet; else about this one call.
        self.suspect = suspect
        # The request was changed to suit the server: send it again, at no cost in retries.
        self.adjusted = adjusted
        # The server says that calls come too fast, and did no work on this one.
        self.throttled = throttled
        # The server can't be reached, or says that it is down.
        self.unavailable = unavailable
        self.timed_out = timed_out
        # The callee gave no answer of its own, not even an error.
        self.lost = lost or timed_out
        # What the server charged, though it gave no usable answer.
        self.spent = spent


class Disturbed(CallError):
    """The process that ran the call died or was blocked, perhaps by another call in it."""

    # Makes the attempt again with no other call beside it. Takes the call's depth.
    run_alone: Callable[[int], Awaitable[tuple[Json, float]]]


def too_large() -> CallError:
    return CallError(f"the reply is larger than the limit of {limits.ANSWER_BYTES // limits.MB} MB")


@dataclass
class Policy:
    """How an endpoint may be called."""

    concurrency: int = 8
    timeout: float | None = limits.CAPABILITY_SECONDS
    max_retries: int = 0
    per_minute: float | None = None
    needs_approval: bool = False


class Endpoint(ABC):
    """Cheap to make and to pickle: anything costly waits for `prepare` or the first call."""

    kind: str
    # Calls leave this process and may be paid for, so none starts once a run is stopping.
    is_server = False
    is_model = False
    # Only installed code in our own process is sent an answer with its secrets still in it.
    sees_secrets = False
    # It joins several calls into one request, so spacing its calls would only make more requests.
    joins_calls = False
    # It is never sent to a cluster.
    stays_local = False
    # Known once it is loaded.
    wants_gateway = False

    def __init__(self, capability: str, policy: Policy, place: Place | None = None) -> None:
        self.id = capability
        # Endpoints with the same server share its limits on concurrency and rate.
        self.server_id = capability
        self.policy = policy
        self.place = place
        self.warnings: list[str] = []
        self.notify: Callable[[str], None] = ignore

    def host(self) -> str:
        """Endpoints with the same host slow down together when it answers 429. Known once it is prepared."""
        return self.server_id

    def route(self, payload: Json) -> "Endpoint":
        return self

    def settings(self) -> dict[str, Json]:
        """What shapes its answers. This is stored, so it holds no secret."""
        return {}

    def source(self) -> Place | None:
        """Where a person would edit it."""
        return self.place

    def verify(self) -> None:  # noqa: B027
        """Raise BadInput for what can be known without running the workspace's code."""

    async def prepare(self) -> None:
        """Raise BadInput for anything else that can be known before the first call."""
        self.verify()

    async def load(self) -> None:  # noqa: B027
        """Load code that `prepare` left alone because it needs an approval. Raises BadInput."""

    async def warm_up(self) -> None:  # noqa: B027
        """Slow start-up work, which counts toward no call's time."""

    @abstractmethod
    async def attempt(self, payload: Json, handle: Handle | None) -> Json: ...

    async def call(self, payload: Json, handle: Handle | None, clock: WorkClock) -> tuple[Json, float]:
        """One attempt within the time-out: its answer, and the milliseconds that it worked."""
        await self.warm_up()
        return await self.timed(self.attempt(payload, handle), clock)

    async def timed(self, attempt: Awaitable[Json], clock: WorkClock) -> tuple[Json, float]:
        clock.start(self.policy.timeout)
        try:
            value = await attempt
        except (asyncio.CancelledError, CallError):
            if not clock.expired:
                raise
        finally:
            clock.stop()
        # Also where the callee caught its cancellation, and answered anyway.
        if clock.expired:
            setting = "its timeout_seconds" if self.kind == "installed" else "timeoutSeconds"
            where = f" in {self.place.file}" if self.place else ""
            message = f"timed out after {self.policy.timeout:g} s; if it needs longer, raise {setting}{where}"
            raise CallError(message, retry=self.is_server, timed_out=True)
        return value, round(clock.seconds * 1000, 1)

    async def close(self) -> None:  # noqa: B027
        """Release what calls opened."""
