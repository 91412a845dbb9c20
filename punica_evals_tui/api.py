"""The public Python API. Everything else in this package may change between releases."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypedDict, Unpack

from pydantic import PrivateAttr

from punica_evals_tui.datatypes import results
from punica_evals_tui.datatypes.errors import BadInput, CallFailed, Unfinished, clip
from punica_evals_tui.datatypes.metrics import Metric
from punica_evals_tui.datatypes.results import SuiteResult
from punica_evals_tui.datatypes.runs import checked_options
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.cases import CaseList
from punica_evals_tui.operations.runs import Control, Runs
from punica_evals_tui.operations.runs import Handle as Gateway
from punica_evals_tui.operations.sample_lines import SampleResult, sample_results
from punica_evals_tui.operations.suite_state import SuiteState

__all__ = [
    "BadInput",
    "CallFailed",
    "Gateway",
    "Metric",
    "RunResult",
    "SampleResult",
    "SuiteResult",
    "run",
    "run_async",
]

_CASES_NAMED = 10


class RunResult(results.RunResult):
    """All the suites of one run. Its samples stay in the run's record until they are asked for."""

    _root: Path = PrivateAttr(default_factory=Path)

    def samples(self) -> Iterator[SampleResult]:
        """What `show --json` prints: each case in the dataset's order, and after the suite's own target any variant."""
        for state in self._states().values():
            variants = [state.of_variant(variant) for variant in (None, *state.setup.variants)]
            for case in state.cases():
                for variant in variants:
                    yield from sample_results(variant, case)

    def assert_passed(self) -> None:
        """Raises an AssertionError that names the worst cases with their reasons."""
        __tracebackhide__ = True  # pytest then points at the caller's line
        if self.passed:
            return
        try:
            states = self._states()
        except BadInput:  # the record is gone, and the verdict still stands
            states = {}
        failed = [suite for suite in self.suites if not suite.passed]
        lines = [line for suite in failed for line in _failure_lines(suite, states.get(suite.id))]
        raise AssertionError("\n".join(lines) or self.reason)

    def _states(self) -> dict[str, SuiteState]:
        ran = next((suite for suite in self.suites if suite.status != "notRun"), None)
        return {state.id: state for state in Workbench(self._root).states(ran.run_id)} if ran else {}


def _failure_lines(suite: SuiteResult, state: SuiteState | None) -> Iterator[str]:
    yield f"{suite.id} failed: {suite.reason}"
    if state is None:
        return
    cases = CaseList(state)
    worst = list(dict.fromkeys([*cases.regressed, *cases.failed()]))
    for case_id in worst[:_CASES_NAMED]:
        yield f"  {case_id}: {clip(cases.reason(case_id), 300) or 'its score fell'}"
    if more := len(worst[_CASES_NAMED:]):
        yield f"  and {more:,} more: punica-evals show {suite.run_id} --failed"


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
    where: str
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
    # A test often mocks the product, and such a run must not become what later ones are measured against.
    if not options.pop("update_baseline", False):
        options["no_baseline"] = True
    bench = Workbench(root)
    try:
        found = await Runs(bench).run(names, checked_options(**options), Control())
    except Unfinished as error:
        found = results.RunResult.not_started(str(error))
    result = RunResult.model_validate(dict(found))
    result._root = bench.root
    return result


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
