"""What stands around a run: the front end that watches or stops it, its budget, and those who hear of its end."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress

from punica_evals_tui.datatypes.errors import clip
from punica_evals_tui.datatypes.events import Listener, RunFinished, ignore
from punica_evals_tui.datatypes.runs import Grant
from punica_evals_tui.datatypes.traces import ModelCall
from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.gateway import Gateway
from punica_evals_tui.gateway.installed import installed
from punica_evals_tui.gateway.stopping import Stopper, StopReason

# A person is waiting, so answers in flight get less time than after a refused key.
_INTERRUPTED = StopReason("the run was interrupted", by_person=True, grace=1.0)
_SUBSCRIBER_SECONDS = 30


class Control:
    """Lets a front end listen to one run, stop it and answer its approvals, from any thread."""

    def __init__(
        self, listener: Listener = ignore, *, attended: bool = False, given: Mapping[str, Grant] | None = None
    ) -> None:
        self.listener = listener
        # Whether a person can answer approvals while the run goes.
        self.attended = attended
        self.given = dict(given or {})
        self.stopping = False
        self._bound: tuple[asyncio.AbstractEventLoop, Gateway] | None = None

    def bind(self, gateway: Gateway) -> None:
        self._bound = asyncio.get_running_loop(), gateway
        if self.stopping:
            gateway.stopper.stop(_INTERRUPTED)

    def stop(self) -> None:
        """A second call gives up on the answers in flight."""
        self.stopping = True
        self._tell(lambda gateway: gateway.stopper.stop(_INTERRUPTED))

    def answer(self, approval_id: str, grant: Grant) -> None:
        self.given[approval_id] = grant
        self._tell(lambda gateway: gateway.approvals.answer(approval_id, grant))

    def _tell(self, action: Callable[[Gateway], None]) -> None:
        if self._bound:
            with suppress(RuntimeError):  # the run has just ended, and its loop with it
                self._bound[0].call_soon_threadsafe(action, self._bound[1])


class Budget:
    """Stops a run once its model calls have cost too much, or an unknown amount."""

    def __init__(self, max_cost: float, stopper: Stopper) -> None:
        self._max_cost, self._stopper = max_cost, stopper
        self._spent = 0.0

    def spend(self, call: ModelCall) -> None:
        self._spent += call.cost_usd or 0.0
        if call.cost_usd is None or self._spent >= self._max_cost:
            why = "is unknown, and could pass" if call.cost_usd is None else "reached"
            text = f"the cost {why} --max-cost (${self._max_cost:g})"
            self._stopper.stop(StopReason(text, grace=None, keeps_finished_suites=True))


async def tell_subscribers(event: RunFinished) -> list[str]:
    """Their warnings. Nothing that one does can change the verdict."""
    warnings: list[str] = []
    for entry in installed("punica.subscribers"):
        try:
            async with asyncio.timeout(_SUBSCRIBER_SECONDS):
                own_copy = RunFinished(event.root, event.result.model_copy(deep=True))
                warnings += await entry.load()(own_copy) or []
        except (Exception, SystemExit) as error:
            warnings.append(f"the subscriber '{entry.name}' failed: {type(error).__name__}: {error}")
    return [clip(secrets.redact(str(warning)), 400) for warning in warnings]
