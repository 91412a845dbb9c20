"""What every command that makes calls shares: signals, progress, reports and the exit code."""

import asyncio
import os
import signal
from collections.abc import Callable, Coroutine
from contextlib import closing
from typing import Any, TypeVar

from punica_evals_tui.cli.output import Output
from punica_evals_tui.cli.progress import progress_for_stderr
from punica_evals_tui.cli.reports import Reports
from punica_evals_tui.datatypes.errors import BadInput, ExitCode, Unfinished
from punica_evals_tui.datatypes.results import RunResult
from punica_evals_tui.datatypes.runs import Grant
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.runs import Control, Runs

T = TypeVar("T")
Work = Callable[[Runs, Control], Coroutine[Any, Any, T]]


def drive(output: Output, workbench: Workbench, work: Work[T], given: dict[str, Grant] | None = None) -> T:
    output.reserve()
    os.chdir(workbench.root)  # so that a Python capability finds its files from any folder

    async def main(control: Control) -> T:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                asyncio.get_running_loop().add_signal_handler(number, control.stop)
        return await work(Runs(workbench), control)

    with closing(progress_for_stderr()) as progress:
        control = Control(progress, given=given)
        try:
            return asyncio.run(main(control))
        except Unfinished:
            if control.stopping:
                raise KeyboardInterrupt from None
            raise


def run_and_report(
    output: Output, work: Work[RunResult], reports: Reports, given: dict[str, Grant] | None = None
) -> ExitCode:
    workbench = Workbench()
    with reports.around_work():
        try:
            result = drive(output, workbench, work, given)
        except (BadInput, Unfinished) as error:
            if reports.as_json:
                output.json(RunResult.not_started(str(error)).to_json())
            raise
    if reports.as_json:
        _print_json(output, result)
    if reports.files or not reports.as_json:
        from punica_evals_tui.display.evidence import evidence_of
        from punica_evals_tui.display.reports.terminal import run_report

        evidence = evidence_of(workbench, result)
        if not reports.as_json:
            output.print(run_report(result, evidence, output.width))
            output.flush()
        reports.write(result, evidence)
    return result.exit_code


def _print_json(output: Output, result: RunResult) -> None:
    output.json(result.to_json())
    for suite in result.suites:
        for warning in suite.warnings:
            output.warn(f"warning: {warning}")
        if suite.status in ("error", "interrupted", "stoppedEarly"):
            output.warn(f"{suite.id}: {suite.reason}. To make the rest: punica-evals resume {suite.run_id}")
