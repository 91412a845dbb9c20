"""The attempts of one call: when each goes out, and when a failure stops the run."""

import logging
import time

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import Unfinished, clip
from punica_evals_tui.datatypes.events import Listener, Notice
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.datatypes.traces import ModelCall
from punica_evals_tui.gateway.endpoint import CallError, Disturbed, Endpoint
from punica_evals_tui.gateway.handle import Handle
from punica_evals_tui.gateway.retries import Retries
from punica_evals_tui.gateway.scope import Call, Reply
from punica_evals_tui.gateway.server_limits import ServerLimits
from punica_evals_tui.gateway.stopping import Stopper, StopReason

_log = logging.getLogger(__name__)
_MOST_ADJUSTMENTS = 6


class Attempts:
    """Makes a call's attempts, within its server's rate."""

    def __init__(self, stopper: Stopper, listener: Listener) -> None:
        self._stopper, self._listener = stopper, listener

    async def make(
        self,
        endpoint: Endpoint,
        server: ServerLimits,
        payload: Json,
        call: Call,
        handle: Handle | None,
        reply: Reply,
        charged: list[ModelCall],
    ) -> None:
        """Fills in `reply`, and `charged` with what failed attempts cost."""
        stopper, rate, adjustments = self._stopper, server.rate, 0
        retries: Retries | None = None
        disturbed: Disturbed | None = None
        while True:
            if rate and (rate.per_second is not None or rate.take_turn()):
                await rate.wait_for_turn(stopper.sleep)
            if turn := server.take_turn():
                await stopper.sleep(turn)
            call.require_wanted()
            # An engine that costs nothing still scores the answers that came back.
            if stopper.reason and (endpoint.is_server or endpoint.is_model or not call.scope.engine):
                raise stopper.unfinished()
            reply.attempts += 1
            call.sent, sent_at = True, time.monotonic()
            server.in_flight += 1
            try:
                attempt = disturbed.run_alone(call.depth) if disturbed else endpoint.call(payload, handle, call.clock)
                reply.value, reply.latency_ms = await attempt
            except CallError as raised:
                error = raised
                # A tool's own "not found" is for the model to read.
                error.suspect &= error.lost or not call.as_tool
            else:
                reply.error, reply.lost = None, False
                server.answered(sent_at)
                if retries and retries.timeouts:
                    server.timeouts_overcome += 1
                return
            finally:
                server.in_flight -= 1

            _log.debug("attempt %d of a call to %s failed: %s", reply.attempts, endpoint.id, error)
            reply.error, reply.lost = str(error), error.lost
            charged += [error.spent] if error.spent else []
            is_approved = call.ask or endpoint.policy.needs_approval  # an approval is for one request
            if isinstance(error, Disturbed):
                if is_approved:
                    reply.error += "; a call that needs an approval is not made again without a new one"
                    return
                disturbed = error
            elif error.adjusted and adjustments < _MOST_ADJUSTMENTS:
                adjustments += 1
            else:
                retries = retries or Retries(server, 0 if is_approved else endpoint.policy.max_retries)
                if not await self._wait_to_retry(server, retries, error):
                    return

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
        server.timeouts_overcome -= error.timed_out
        server.lost_in_a_row = server.lost_in_a_row + 1 if error.retry or error.suspect else 0
        if server.lost_in_a_row >= limits.LOST_IN_A_ROW:
            lost = f"{limits.LOST_IN_A_ROW} calls in a row were lost to the server; the last: {error}"
            self._stopper.stop(StopReason(lost))
        return False
