"""The process that makes the panel's runs.

Apart from the panel, calls and keys never wait for each other, and a target that prints, hangs or
crashes can't take the screen with it. It stays between runs, so that a local model loads once.
"""

import asyncio
import os
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import NoReturn

from punica_evals_tui.datatypes.blame import BlameOptions
from punica_evals_tui.datatypes.errors import BadInput, Problem, Unfinished
from punica_evals_tui.datatypes.events import Event, RunFinished, SampleDone
from punica_evals_tui.gateway.threads import any_abandoned
from punica_evals_tui.hub.running.control import Control
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.people import agreement_against
from punica_evals_tui.operations.probing import probe
from punica_evals_tui.operations.runs import Runs
from punica_evals_tui.operations.worker import ChecksCompared, Ended, Forecast, Order, broke_off
from punica_evals_tui.own_process import set_up_process

_BATCH_SECONDS = 0.05
# Time for a local model to notice that its run was stopped.
_SETTLE_SECONDS = 1.0


class WorkerProcess:
    """Carries out the panel's orders one at a time, and sends back what happens."""

    def __init__(self, panel: Connection) -> None:
        self._panel = panel
        self._orders: SimpleQueue[tuple[Order, Control] | None] = SimpleQueue()
        self._outbox: SimpleQueue[Event | Ended] = SimpleQueue()

    def serve(self) -> None:
        for loop in (self._listen, self._report):
            threading.Thread(target=loop, daemon=True).start()
        runs = Runs(Workbench())
        while job := self._orders.get():
            ended = _attempt(runs, *job)
            deadline = time.monotonic() + _SETTLE_SECONDS
            while any_abandoned() and time.monotonic() < deadline:
                time.sleep(0.02)
            self._outbox.put(replace(ended, needs_new_process=any_abandoned()))

    def _listen(self) -> None:
        control = Control()
        with suppress(EOFError, OSError):  # the panel was killed
            while (request := self._panel.recv()) != "quit":
                if isinstance(request, Order):
                    # The panel finds a waiting call in its run's record, so only a stored run can ask for approval.
                    control = Control(self._tell, attended=request.stores_a_run, given=request.given)
                    self._orders.put((request, control))
                elif request == "stop":
                    control.stop()
                else:
                    control.answer(request.approval_id, request.grant)
        control.stop()
        self._orders.put(None)

    def _tell(self, event: Event) -> None:
        # The panel reads samples from the run's record, and gets the result when the order ends.
        if not isinstance(event, SampleDone | RunFinished):
            self._outbox.put(event)

    def _report(self) -> None:
        with suppress(OSError):
            while True:
                first = self._outbox.get()
                time.sleep(_BATCH_SECONDS)
                self._panel.send([first, *(self._outbox.get() for _ in range(self._outbox.qsize()))])


def _attempt(runs: Runs, order: Order, control: Control) -> Ended:
    try:
        return asyncio.run(carry_out(runs, order, control))
    except BadInput as error:
        return Ended(problems=error.problems)
    except (Unfinished, OSError) as error:
        return Ended(problems=[] if control.stopping else [Problem(str(error))])
    except Exception as error:
        return broke_off(f"{type(error).__name__}: {error}")


async def carry_out(runs: Runs, order: Order, control: Control) -> Ended:
    if order.action == "probe":
        return Ended(await probe(Workbench(), order.sources, control=control, approve=order.options.approve))
    if order.action == "agreement":
        (earlier,) = Workbench().states(order.run_id, order.sources[0])
        return Ended(ChecksCompared(*await agreement_against(runs, earlier, order.options, control)))
    if not order.agreed:
        others = {"resume": _forecast_of_resume, "rescore": _forecast_of_rescore, "blame": _forecast_of_blame}
        forecast = await others.get(order.action, _forecast)(runs, order)
        if order.action == "check" or (forecast and forecast.is_costly):
            return Ended(forecast=forecast)
    if order.action == "resume":
        return Ended(await runs.resume(order.run_id, order.options, control))
    if order.action == "blame":
        return Ended(await runs.blame(order.sources[0], BlameOptions(approve=order.options.approve), control))
    if order.action == "rescore":
        return Ended(await runs.rescore(order.run_id, order.options, control))
    return Ended(await runs.run(order.sources, order.options, control))


async def _forecast(runs: Runs, order: Order) -> Forecast:
    estimates = await runs.check(order.sources, order.options)
    costs = [estimate.cost_usd for estimate in estimates if estimate.cost_usd is not None]
    return Forecast(
        cases=sum(estimate.cases for estimate in estimates),
        calls=sum(estimate.calls for estimate in estimates),
        reused=sum(estimate.reused for estimate in estimates),
        check_calls=sum(estimate.engine_model_calls for estimate in estimates),
        remote_calls=sum(estimate.model_calls for estimate in estimates if not estimate.local),
        cost_usd=sum(costs) if costs else None,
    )


async def _forecast_of_resume(runs: Runs, order: Order) -> Forecast | None:
    """The whole run's, cut to the share that is still to do. None where it can't be counted; `resume` says why."""
    with suppress(BadInput):
        states = Workbench().states(order.run_id)
        if not states:
            return None
        header = states[0].header
        whole = await _forecast(runs, Order("check", [suite.source for suite in header.suites], header.options))
        made = sum(part.counts.calls for state in states for part in (state.figures, *state.figures.variants))
        left = max(whole.calls - made, 0)
        share = left / max(whole.calls, 1)
        cost = None if whole.cost_usd is None else whole.cost_usd * share
        return Forecast(whole.cases, left, 0, round(whole.check_calls * share), round(whole.remote_calls * share), cost)
    return None


async def _forecast_of_rescore(runs: Runs, order: Order) -> Forecast | None:
    """Only the checks make calls. None where a run can't be counted, as when its target's key is missing."""
    with suppress(BadInput):
        run = await _forecast(runs, order)
        return Forecast(run.cases, 0, 0, run.check_calls, min(run.remote_calls, run.check_calls), None)
    return None


async def _forecast_of_blame(runs: Runs, order: Order) -> Forecast:
    plan = await runs.plan_blame(order.sources[0], BlameOptions(approve=order.options.approve))
    return Forecast(plan.cases, plan.most_calls, 0, 0, 0 if plan.local else plan.most_calls, plan.cost_usd)


def main() -> NoReturn:
    set_up_process()
    descriptor = int(sys.argv.pop())
    os.set_inheritable(descriptor, False)
    WorkerProcess(Connection(descriptor)).serve()
    # Every record is closed by now, and unloading a local model would keep the panel from quitting for seconds.
    os._exit(0)
