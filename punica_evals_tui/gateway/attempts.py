"""The attempts of one call: when each goes out, whether it is made again, and when a failure stops the run."""

import asyncio
import logging
import random
import time

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import Unfinished, clip
from punica_evals_tui.datatypes.events import Listener, Notice
from punica_evals_tui.datatypes.traces import ModelCall
from punica_evals_tui.gateway.endpoint import (
    Answer,
    CallContext,
    Callee,
    CallError,
    Disturbed,
    Endpoint,
    Policy,
    Request,
)
from punica_evals_tui.gateway.rate import AdaptiveRate
from punica_evals_tui.gateway.scope import Call, Reply
from punica_evals_tui.gateway.stopping import Stopper, StopReason

_log = logging.getLogger(__name__)

# An outage is waited out for this long for each of `maxRetries`, so a minute by default.
OUTAGE_SECONDS_PER_RETRY = 15.0

_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.5, 8.0
# The server's rate already spaces these retries.
_LONGEST_THROTTLED_BACKOFF = 2.0
_EXTRA_TRIES_PER_RETRY = 10
_RETRIES_BEFORE_FIRST_CONTACT = 2
# Fewer failing calls than this may be bad cases, on a server that is well.
_CALLS_IN_AN_OUTAGE = 4
_MOST_ADJUSTMENTS = 6


class ServerLimits:
    """The calls in flight and the rate of one profile or capability, and what its replies have shown so far."""

    def __init__(self, policy: Policy, rate: AdaptiveRate | None) -> None:
        # Shared with every other profile or capability at the same host. None where calls are not requests.
        self.rate = rate
        self.in_flight = 0
        self.has_answered = False
        # When the newest of the requests that got an answer was sent.
        self.newest_answered = 0.0
        # Since the last answer: the calls that were given up, and those that failed at least once.
        self.lost_in_a_row = self.failing_calls = 0
        # When to stop waiting for the next answer. None while nothing has failed since the last one.
        self.outage_ends: float | None = None
        # The calls that got an answer after a time-out, less those that never did.
        self.timeouts_overcome = 0
        self._concurrency = policy.concurrency
        self._slots: dict[int, asyncio.Semaphore] = {}
        self._gap = 60 / policy.per_minute if policy.per_minute else 0.0
        self._next_start = 0.0

    def slots(self, endpoint: Callee, depth: int) -> asyncio.Semaphore:
        """A capability that makes calls has slots for each depth, so a caller never holds one that its callee needs."""
        depth = depth if endpoint.wants_gateway else 0
        return self._slots.get(depth) or self._slots.setdefault(depth, asyncio.Semaphore(self._concurrency))

    def take_turn(self) -> float:
        """Seconds to wait for `requestsPerMinute`. Spaced evenly, as servers enforce a minute's rate in slices."""
        if not self._gap:
            return 0.0
        now = time.monotonic()
        start = max(now, self._next_start)
        self._next_start = start + self._gap
        return start - now

    def answered(self, sent_at: float) -> None:
        self.has_answered, self.outage_ends = True, None
        self.lost_in_a_row = self.failing_calls = 0
        if sent_at > self.newest_answered:
            self.newest_answered = sent_at


class Retries:
    """The failures of one call so far."""

    def __init__(self, server: ServerLimits, most: int) -> None:
        self.used = self.timeouts = 0
        self._server, self._most = server, most
        # Tries that don't count as retries, since the fault is the whole server's.
        self._extra = 0
        self._first_failure = time.monotonic()
        self._outage_joined: float | None = None

    def after(self, error: CallError) -> tuple[float, str] | None:
        """The seconds to wait and what for, or None to give up. The text is empty where the rate gives the notice."""
        if not error.retry:
            return None
        self._note_failure(error)
        doubled = _FIRST_BACKOFF * 2 ** min(self.used + self._extra, 10)
        rate = self._server.rate
        is_paced = error.throttled and rate is not None and rate.per_second is not None
        backoff = min(doubled, _LONGEST_THROTTLED_BACKOFF if is_paced else _LONGEST_BACKOFF) * random.uniform(0.75, 1)
        wait = backoff if error.wait is None else error.wait
        may_add = self._extra < self._most * _EXTRA_TRIES_PER_RETRY
        if may_add and is_paced and (self._server.in_flight or self._is_worth_waiting()):
            self._extra += 1
            return wait, ""
        if self.used < self._most_for(error):
            self.used += 1
            return wait, f"retry {self.used} of {self._most}"
        if may_add and self._is_outage(error) and self._is_worth_waiting():
            self._extra += 1
            return max(wait, backoff), "the server to come back"
        return None

    def only_throttles(self, error: CallError) -> bool:
        """Whether the server has answered 429 to everything for as long as an outage is waited out."""
        server = self._server
        overdue = server.outage_ends is not None and time.monotonic() > server.outage_ends
        return error.throttled and overdue and not server.in_flight and server.failing_calls >= _CALLS_IN_AN_OUTAGE

    def _note_failure(self, error: CallError) -> None:
        server = self._server
        if error.timed_out:
            self.timeouts += 1
        if server.outage_ends is None:
            patience = OUTAGE_SECONDS_PER_RETRY * max(self._most, 1)
            server.outage_ends = time.monotonic() + (error.wait or 0) + patience
        if self._outage_joined != server.outage_ends:
            self._outage_joined = server.outage_ends
            server.failing_calls += 1

    def _most_for(self, error: CallError) -> int:
        server = self._server
        # A server that was never reached is a wrong address far more often than a short outage.
        if error.fatal and not server.has_answered:
            return min(self._most, _RETRIES_BEFORE_FIRST_CONTACT)
        # A request that timed out may be charged for, so it gets all its retries only where they have helped before.
        if error.timed_out and server.timeouts_overcome <= 0:
            allowed = max(self._most // 3, 1) if server.has_answered else 1
            return self._most if self.timeouts <= allowed else 0
        return self._most

    def _is_outage(self, error: CallError) -> bool:
        server = self._server
        if error.unavailable and error.lost:
            return True  # it can't be reached, which is never one request's fault
        # A server that has answered a later request is up.
        if error.timed_out or error.spent or server.newest_answered > self._first_failure:
            return False
        return error.unavailable or server.failing_calls >= _CALLS_IN_AN_OUTAGE

    def _is_worth_waiting(self) -> bool:
        return self._server.has_answered and time.monotonic() < (self._server.outage_ends or 0)


class Attempts:
    """Makes a call's attempts, within its server's rate."""

    def __init__(self, stopper: Stopper, listener: Listener) -> None:
        self._stopper, self._listener = stopper, listener

    async def make(
        self,
        endpoint: Endpoint[Request, Answer],
        server: ServerLimits,
        request: Request,
        call: Call,
        context: CallContext,
        reply: Reply[Answer],
        charged: list[ModelCall],
    ) -> None:
        """Fills in `reply`, and `charged` with what failed attempts cost. Both are needed even if this raises."""
        is_approved = call.ask or endpoint.policy.needs_approval  # an approval is for one request
        retries: Retries | None = None
        adjustments = 0
        # The time of the failed attempts that the callee worked on. A user would have waited for them too.
        earlier_seconds = 0.0
        while True:
            await self._wait_for_turn(endpoint, server, call)
            reply.attempts += 1
            call.sent, sent_at = True, time.monotonic()
            context.clock.seconds, context.first_token_seconds = 0.0, None
            server.in_flight += 1
            try:
                reply.value = await endpoint.call(request, context)
            except CallError as raised:
                error = raised
            else:
                reply.error, reply.lost = None, False
                reply.latency_ms = milliseconds(earlier_seconds + context.clock.seconds)
                if context.first_token_seconds is not None:
                    reply.first_token_ms = milliseconds(earlier_seconds + context.first_token_seconds)
                server.answered(sent_at)
                if retries and retries.timeouts:
                    server.timeouts_overcome += 1
                return
            finally:
                server.in_flight -= 1

            _log.debug("attempt %d of a call to %s failed: %s", reply.attempts, endpoint.id, error)
            if call.as_tool and not error.lost:
                error.suspect = False  # a tool's own "not found" is for the model to read
            reply.error, reply.lost = str(error), error.lost
            reply.latency_ms = milliseconds(earlier_seconds + context.clock.seconds)
            if error.spent:
                charged.append(error.spent)
            if isinstance(error, Disturbed):
                if is_approved:
                    reply.error += "; a call that needs an approval is not made again without a new one"
                    return
                context.run_alone = True
            elif error.adjusted and adjustments < _MOST_ADJUSTMENTS:
                adjustments += 1
            else:
                if not error.untouched:
                    earlier_seconds += context.clock.seconds
                    if endpoint.policy.retries_only_untouched:
                        error.retry = False
                retries = retries or Retries(server, 0 if is_approved else endpoint.policy.max_retries)
                if not await self._wait_to_retry(server, retries, error):
                    return
                reply.retries += 1

    async def _wait_for_turn(self, endpoint: Callee, server: ServerLimits, call: Call) -> None:
        """Raises where the attempt is no longer wanted."""
        stopper, rate = self._stopper, server.rate
        if rate and (rate.per_second is not None or rate.take_turn()):
            await rate.wait_for_turn(stopper.sleep)
        if seconds := server.take_turn():
            await stopper.sleep(seconds)
        call.require_wanted()
        # An engine that costs nothing still scores the answers that came back.
        if stopper.reason and (endpoint.is_server or endpoint.is_model or not call.scope.engine):
            raise stopper.unfinished()

    async def _wait_to_retry(self, server: ServerLimits, retries: Retries, error: CallError) -> bool:
        """False where the call has failed. Raises Unfinished where the run must stop."""
        if error.throttled and server.rate:
            server.rate.refused(error.wait)
        retry = retries.after(error)
        if retries.only_throttles(error):
            error = CallError(f"the server keeps refusing every request for its rate ({error})", fatal=True)
        elif retry:
            wait, purpose = retry
            _log.debug("waiting %.1f s for %s", wait, purpose or "the server's rate")
            if purpose:
                self._listener(Notice(f"waiting {wait:.1f} s for {purpose}: {clip(str(error), 100)}"))
            await self._stopper.sleep(wait)
            return True
        if error.fatal or (error.suspect and not server.has_answered):
            self._stopper.stop(StopReason(str(error)))
            raise Unfinished(str(error))
        if error.timed_out:
            server.timeouts_overcome -= 1
        is_lost = error.retry or error.suspect or (error.lost and server.rate is not None)
        server.lost_in_a_row = server.lost_in_a_row + 1 if is_lost else 0
        if server.lost_in_a_row >= limits.LOST_IN_A_ROW:
            lost = f"{limits.LOST_IN_A_ROW} calls in a row were lost to the server; the last: {error}"
            self._stopper.stop(StopReason(lost))
        return False


def milliseconds(seconds: float) -> float:
    return round(seconds * 1000, 1)
