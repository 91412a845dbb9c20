"""The public Python API. Everything else in this package may change between releases."""

import asyncio
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict, Unpack

from punica_evals_tui.datatypes.errors import BadInput, CallFailed, Unfinished
from punica_evals_tui.datatypes.results import Metric, RunResult, SuiteResult
from punica_evals_tui.datatypes.runs import checked_options
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.runs import Control, Runs
from punica_evals_tui.operations.runs import Handle as Gateway

__all__ = ["BadInput", "CallFailed", "Gateway", "Metric", "RunResult", "SuiteResult", "run", "run_async"]


class Options(TypedDict, total=False):
    """The flags of `punica-evals run`, by the same names."""

    samples: int
    cases: Sequence[str]
    limit: int
    model: str
    concurrency: int
    max_cost: float
    approve: Sequence[str]
    judge: str
    no_baseline: bool
    update_baseline: bool
    baseline_ref: str
    scheduler: str
    failed: bool
    categories: Sequence[str]
    reuse: bool
    variants: Sequence[str]
    against: Sequence[str]
    stop_early: bool
    label: str


async def run_async(
    *suites: str | os.PathLike[str], root: str | os.PathLike[str] = ".", **options: Unpack[Options]
) -> RunResult:
    """Run suites (ids, JSON suites' paths, "builtin"), or all. Raises BadInput before any call."""
    names = [os.fspath(suite) for suite in suites]
    if not options.pop("update_baseline", True):
        options["no_baseline"] = True
    try:
        return await Runs(Workbench(root)).run(names, checked_options(**options), Control())
    except Unfinished as error:
        return RunResult.not_started(str(error))


def run(*suites: str | os.PathLike[str], root: str | os.PathLike[str] = ".", **options: Unpack[Options]) -> RunResult:
    """The same, for code that isn't async."""
    work = run_async(*suites, root=root, **options)
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # a notebook
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, work).result()
    return asyncio.run(work)
