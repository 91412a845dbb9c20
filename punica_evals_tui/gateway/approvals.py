"""Calls that wait for a person."""

import asyncio
from collections.abc import Callable, Iterable, Mapping

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import ApprovalMissing
from punica_evals_tui.datatypes.events import ApprovalAsked, ApprovalSettled, Listener
from punica_evals_tui.datatypes.runs import Approval, Grant


class Approvals:
    """The approvals of one run: those given beforehand, and the requests that wait for an answer."""

    def __init__(
        self, listener: Listener, *, attended: bool, for_the_run: Iterable[str], given: Mapping[str, Grant]
    ) -> None:
        self.for_the_run = set(for_the_run)
        # Requests without an answer, by id. They outlive the run, in its record.
        self.open: dict[str, Approval] = {}
        self.on_change: list[Callable[[Approval], None]] = []
        self._listener = listener
        self._attended = attended
        self._given = dict(given)
        self._waiters: dict[str, asyncio.Future[Grant | None]] = {}

    @property
    def blocked(self) -> int:
        return len(self._waiters)

    async def ask(self, approval: Approval, server_id: str) -> Grant:
        """Raises ApprovalMissing where nobody is there to answer. Approving an MCP server approves its tools."""
        if approval.capability in self.for_the_run or server_id in self.for_the_run:
            return "run"
        while approval.id in self.open:
            approval = approval.model_copy(update={"nth": approval.nth + 1})
        grant = self._given.pop(key := approval.id, None)
        if grant is None and (self._attended or len(self.open) < limits.OPEN_APPROVALS):
            self.open[key] = approval
            if self._attended:
                self._waiters[key] = asyncio.get_running_loop().create_future()
            self._changed(approval)
            self._listener(ApprovalAsked(approval))
            try:
                grant = await self._waiters[key] if self._attended else None
            finally:
                self._waiters.pop(key, None)
        if grant is None:
            raise ApprovalMissing(f"'{approval.capability}' needs an approval: --approve {approval.capability}")
        return grant

    def answer(self, approval_id: str, grant: Grant) -> None:
        if (asked := self.open.get(approval_id)) is None:
            self._given[approval_id] = grant  # a resumed run hasn't come to it yet
            return
        settled = [asked]
        if grant == "run":
            self.for_the_run.add(asked.capability)
            settled = [other for other in self.open.values() if other.capability == asked.capability]
        for approval in settled:
            del self.open[approval.id]
            if (waiter := self._waiters.get(approval.id)) and not waiter.done():
                waiter.set_result(grant)
            self._listener(ApprovalSettled(approval))
            self._changed(approval)

    def stop_waiting(self) -> None:
        self._attended = False
        for waiter in self._waiters.values():
            if not waiter.done():
                waiter.set_result(None)

    def _changed(self, approval: Approval) -> None:
        for callback in self.on_change:
            callback(approval)
