"""A run's progress on stderr: a live bar on a terminal, a line now and then in a pipe."""

import logging
import os
import sys
import time
from typing import TYPE_CHECKING

from punica_evals_tui.datatypes import events
from punica_evals_tui.datatypes.samples import Meter
from punica_evals_tui.display.figures import money
from punica_evals_tui.display.text import line, one_line

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_PLAIN_PROGRESS_SECONDS = 15
_PLAIN_NOTICE_SECONDS = 2
_NOTICE_SHOWN_SECONDS = 5


def _plan(started: events.BlameStarted) -> str:
    from punica_evals_tui.display.blame import blame_plan

    return blame_plan(started)


class PlainProgress:
    """Lines for a pipe, or for a terminal that also shows the debug log."""

    def __init__(self) -> None:
        self._counts: dict[str, list[int]] = {}
        self._next_line = time.monotonic() + _PLAIN_PROGRESS_SECONDS
        self._next_notice = 0.0

    def __call__(self, event: events.Event) -> None:
        now = time.monotonic()
        match event:
            case events.SampleDone(suite):
                counts = self._counts[suite]
                counts[0] += 1
                if now > self._next_line:
                    self._next_line = now + _PLAIN_PROGRESS_SECONDS
                    self._say(f"{suite}: {counts[0]:,} of {counts[1]:,} calls")
            case events.SuiteStarted(_, suite, planned, finished):
                self._counts[suite] = [finished, planned]
            case events.BlameStarted():
                self._say(_plan(event))
            case events.BlameProgress(calls, most_calls, doing) if now > self._next_line:
                self._next_line = now + _PLAIN_PROGRESS_SECONDS
                self._say(f"{calls:,} of at most {most_calls:,} calls: {doing}")
            case events.Notice(text) if text and now > self._next_notice:
                self._next_notice = now + _PLAIN_NOTICE_SECONDS
                self._say(text)

    def _say(self, text: str) -> None:
        print(one_line(text), file=sys.stderr, flush=True)

    def close(self) -> None:
        """Nothing to clear."""


class LiveProgress:
    """A bar for each suite that is running."""

    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console
        from rich.table import Column

        self._bar: Progress = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(24),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(compact=True),
            progress.TextColumn("{task.fields[note]}", "dim", markup=False, table_column=Column(no_wrap=True, ratio=1)),
            console=Console(stderr=True, color_system=None if os.environ.get("NO_COLOR") else "auto"),
            transient=True,
            expand=True,
            refresh_per_second=5,
        )
        self._tasks: dict[str, TaskID] = {}
        self._meter = Meter()
        self._notice_until = 0.0

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.SampleDone(suite, sample):
                self._bar.advance(self._tasks[suite])
                self._meter.add(() if sample.trace.reused else sample.trace.spent)
                if time.monotonic() > self._notice_until:
                    self._bar.update(self._tasks[suite], note=self._spent())
            case events.SuiteStarted(_, suite, planned, finished):
                self._bar.start()
                self._tasks[suite] = self._bar.add_task(one_line(suite, 30), total=planned, completed=finished, note="")
            case events.SuiteFinished(result) if len(self._tasks) > 1:
                self._bar.remove_task(self._tasks.pop(result.id))
            case events.BlameStarted():
                self._bar.console.print(line(_plan(event)))
                self._bar.start()
                self._tasks["blame"] = self._bar.add_task("blame", total=event.most_calls, note="")
            case events.BlameProgress(calls, _, doing):
                self._bar.update(self._tasks["blame"], completed=calls, note=doing)
            case events.Notice(text) if self._tasks:
                self._notice_until = time.monotonic() + _NOTICE_SHOWN_SECONDS
                self._bar.update(list(self._tasks.values())[-1], note=one_line(text))

    def _spent(self) -> str:
        spend = self._meter.total()
        tokens = "" if spend.input_tokens is None else f"{spend.input_tokens + (spend.output_tokens or 0):,} tokens"
        return tokens + ("" if spend.cost_usd is None else f", {money(spend.cost_usd)}")

    def close(self) -> None:
        self._bar.stop()


def progress_for_stderr() -> PlainProgress | LiveProgress:
    is_verbose = logging.getLogger(__name__).isEnabledFor(logging.DEBUG)
    return LiveProgress() if sys.stderr.isatty() and not is_verbose else PlainProgress()
