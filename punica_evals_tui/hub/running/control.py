"""How a front end watches a run, stops it and answers its approvals, from any thread."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress

from punica_evals_tui.datatypes.events import Listener, ignore
from punica_evals_tui.datatypes.runs import Grant
from punica_evals_tui.gateway.gateway import Gateway
from punica_evals_tui.gateway.stopping import StopReason

# A person is waiting, so answers in flight get less time than after a refused key.
_INTERRUPTED = StopReason("the run was interrupted", by_person=True, grace=1.0)


class Control:
    """Lets a front end listen to one run, stop it and answer its approvals."""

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
