"""`--max-cost`."""

from punica_evals_tui.datatypes.traces import ModelCall
from punica_evals_tui.gateway.stopping import Stopper, StopReason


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
