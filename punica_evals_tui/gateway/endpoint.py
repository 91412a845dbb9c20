"""One place that calls go to: a function, a command, a service or a model."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, Self

from typing_extensions import TypeVar

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.errors import Place, bad, clip
from punica_evals_tui.datatypes.events import ignore
from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.datatypes.traces import ModelCall
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.clock import WorkClock
from punica_evals_tui.gateway.footprint import Footprint
from punica_evals_tui.gateway.handle import Handle, NestedCalls

# A bare `Endpoint` takes and gives JSON, as the workspace's own capabilities do.
Request = TypeVar("Request", default=Json)
Answer = TypeVar("Answer", default=Json)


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
        untouched: bool = False,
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
        # The request is known to have had no effect, so that sending it again is safe.
        self.untouched = untouched or throttled
        # What the server charged, though it gave no usable answer.
        self.spent = spent


class Disturbed(CallError):
    """The process that ran the call died or was blocked, perhaps by another call in it. It is made again, alone."""


def too_large(most_bytes: int = limits.ANSWER_BYTES) -> CallError:
    return CallError(f"the reply is larger than the limit of {most_bytes // limits.MB} MB")


@dataclass
class Policy:
    """How an endpoint may be called."""

    concurrency: int = 8
    timeout: float | None = limits.CAPABILITY_SECONDS
    max_retries: int = 0
    per_minute: float | None = None
    needs_approval: bool = False
    # A failure of the user's own service is the product's failure, and a second request might act twice.
    retries_only_untouched: bool = False


@dataclass(frozen=True)
class Codec(Generic[Request, Answer]):
    """An endpoint's requests and answers as JSON: for the run's record, for approvals, and for `gateway.invoke`.

    A stored step is found by the hash of `write_request`'s result, so that must stay the same between releases.
    `read_request` raises BadInput for a payload that is no request.
    """

    write_request: Callable[[Request], Json]
    read_request: Callable[[Json], Request]
    write_answer: Callable[[Answer], Json]
    read_answer: Callable[[Json], Answer]


def _as_it_is(value: Json) -> Json:
    return value


# A stored answer is copied, since its reader may change it.
JSON_CODEC: Codec[Json, Json] = Codec(_as_it_is, _as_it_is, _as_it_is, jsontext.copy)


class Cookie(NamedTuple):
    """One that a service has set."""

    name: str
    value: str
    domain: str
    path: str


@dataclass(slots=True)
class Session:
    """What the calls of one sample share, as one visitor's requests would."""

    id: str = ""
    cookies: tuple[Cookie, ...] = ()


@dataclass(slots=True)
class CallContext:
    """What an endpoint is given for one call, beside the request."""

    clock: WorkClock = field(default_factory=WorkClock)
    # Only for an endpoint that `wants_gateway`.
    handle: Handle | None = None
    session: Session = field(default_factory=Session)
    # How many calls stand above this one.
    depth: int = 0
    # The last attempt raised Disturbed.
    run_alone: bool = False
    # The calls that a function in the child has made, kept for such a second attempt.
    nested: NestedCalls | None = None
    # Into this attempt, where its answer came in pieces.
    first_token_seconds: float | None = None

    def note_first_token(self) -> None:
        """Call this when a piece of the answer arrives. Only the first call counts."""
        if self.first_token_seconds is None:
            self.first_token_seconds = self.clock.elapsed()


class Callee:
    """An endpoint, apart from the types of its calls.

    Cheap to make and to pickle: anything costly waits for `prepare` or the first call.
    """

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
    # Its answer is a stream's reply: `{text, ...}`.
    streams = False
    # Known once it is loaded.
    wants_gateway = False
    # Shows a line of progress.
    notify: Callable[[str], None] = staticmethod(ignore)

    def __init__(self, capability: str, policy: Policy, place: Place | None = None) -> None:
        self.id = capability
        # Endpoints with the same server share its limits on concurrency and rate.
        self.server_id = capability
        self.policy = policy
        self.place = place
        self.warnings: list[str] = []

    def host(self) -> str:
        """Endpoints with the same host slow down together when it answers 429. Known once it is prepared."""
        return self.server_id

    def settings(self) -> JsonObject:
        """What shapes its answers. This is stored, so it holds no secret."""
        return {}

    @property
    def surroundings(self) -> JsonObject:
        """The variables and packages that its code may use. A variable may be a key, so only a hash is stored."""
        return {}

    def footprint(self) -> Footprint:
        """What its answers have depended on so far, beside its settings."""
        return Footprint()

    def source(self) -> Place | None:
        """Where a person would edit it."""
        return self.place

    def verify(self) -> None:
        """Raise BadInput for what can be known without running the workspace's code."""

    async def prepare(self) -> None:
        """Raise BadInput for anything else that can be known before the first call."""
        self.verify()

    async def load(self) -> None:
        """Load code that `prepare` left alone because it needs an approval. Raises BadInput."""

    async def warm_up(self) -> None:
        """Slow start-up work, which counts toward no call's time."""

    async def close(self) -> None:
        """Release what calls opened. It may be called twice."""


class Endpoint(Callee, ABC, Generic[Request, Answer]):
    """Takes a `Request` and gives an `Answer`. A subclass sets `codec`."""

    codec: Codec[Request, Answer]
    # Its stand-in, in a run with `--scheduler`.
    on_cluster: "Endpoint[Request, Answer] | None" = None
    _json_view: "Endpoint[Json, Json] | None" = None

    def __getstate__(self) -> dict[str, object]:
        """What is left out stays with this process, and a copy makes its own."""
        return {name: value for name, value in vars(self).items() if name not in ("on_cluster", "notify", "_server")}

    @property
    def as_json(self) -> "Endpoint[Json, Json]":
        """The same endpoint, for callers that have only JSON."""
        self._json_view = self._json_view or _JsonView(self)
        return self._json_view

    def as_target(self, params: JsonObject) -> Self:
        """The endpoint that a suite measures, within the same limits. Raises BadInput where it takes no `params`."""
        if params:
            remedy = "Remove them: only a `python`, `command` or `http` target is given params."
            raise bad(f"'{self.id}' takes no params", remedy, self.place)
        return self

    def route(self, payload: Json) -> "Endpoint[Json, Json]":
        """The endpoint that takes this payload. Raises BadInput."""
        return self.as_json

    @abstractmethod
    async def attempt(self, request: Request, context: CallContext) -> Answer:
        """Raises CallError."""

    async def call(self, request: Request, context: CallContext) -> Answer:
        """One attempt within the time-out. Afterwards `context.clock` holds the time that it worked."""
        await self.warm_up()
        return await self.timed(self.attempt(request, context), context.clock)

    async def timed(self, attempt: Awaitable[Answer], clock: WorkClock) -> Answer:
        clock.start(self.policy.timeout)
        try:
            answer = await attempt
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
        return answer


class JsonEndpoint(Endpoint[Json, Json]):
    """An endpoint whose requests and answers are JSON already."""

    codec = JSON_CODEC

    @property
    def as_json(self) -> Endpoint:
        return self


class StandIn(Callee):
    """Takes another endpoint's place, with its id, its limits and its flags."""

    def __init__(self, original: Callee) -> None:
        super().__init__(original.id, original.policy, original.place)
        self.kind, self.server_id, self.warnings = original.kind, original.server_id, original.warnings
        self.is_server, self.is_model = original.is_server, original.is_model
        self.sees_secrets, self.joins_calls = original.sees_secrets, original.joins_calls
        self.stays_local, self.streams = original.stays_local, original.streams


class _JsonView(StandIn, JsonEndpoint, Generic[Request, Answer]):
    """A typed endpoint behind its codec."""

    def __init__(self, typed: Endpoint[Request, Answer]) -> None:
        super().__init__(typed)
        self._typed = typed

    def host(self) -> str:
        return self._typed.host()

    def settings(self) -> JsonObject:
        return self._typed.settings()

    def verify(self) -> None:
        self._typed.verify()

    async def prepare(self) -> None:
        self._typed.notify = self.notify
        await self._typed.prepare()

    async def warm_up(self) -> None:
        await self._typed.warm_up()

    async def attempt(self, request: Json, context: CallContext) -> Json:
        codec = self._typed.codec
        return codec.write_answer(await self._typed.attempt(codec.read_request(request), context))

    async def close(self) -> None:
        await self._typed.close()
