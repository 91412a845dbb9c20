"""Recorded answers as a target: what a product already said."""

from collections.abc import Iterator, Sequence

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import Problem
from punica_evals_tui.datatypes.traces import Trace
from punica_evals_tui.gateway.endpoint import Endpoint
from punica_evals_tui.gateway.scope import CallScope
from punica_evals_tui.hub.targets.base import MakeReady
from punica_evals_tui.hub.targets.replies import picking_settings, trace_of_reply
from punica_evals_tui.hub.targets.scripts import refuse, unused_tools
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.targets import TargetConfig


class RecordedTarget:
    """Answers each sample with the case's reply of that number, and makes no call."""

    def __init__(self, config: TargetConfig, dataset: File) -> None:
        self.settings = {"kind": config.kind, "id": config.id} | picking_settings(config)
        self.warnings: list[str] = []
        self.endpoint: Endpoint | None = None
        # The replies are no part of the input's hash, so an edit to one would go unseen.
        self.is_reusable = False
        self._config, self._dataset = config, dataset

    async def prepare(self, make_ready: MakeReady) -> None:
        """There is nothing to call."""

    def check(self, cases: Sequence[Case]) -> None:
        refuse(self._problems(cases))
        self.warnings += unused_tools(cases, self._dataset, "a recorded target")

    def _problems(self, cases: Sequence[Case]) -> Iterator[Problem]:
        for case in cases:
            if case.recorded is None or case.recorded == []:
                fault = "has no recorded reply", 'Add "recorded": ["the answer"], or "skip": true.'
            elif not isinstance(case.recorded, list):
                fault = "has a 'recorded' that is not a list", 'Write it like ["the answer"], with one for each sample.'
            elif len(case.recorded) > limits.SAMPLES:
                fault = f"has more recorded replies than the limit of {limits.SAMPLES:,}", "Keep fewer."
            else:
                continue
            yield Problem(f"case '{case.id}' {fault[0]}", fault[1], self._dataset.at(case.line))

    def calls_for(self, case: Case) -> int:
        return 0

    async def run(self, case: Case, number: int, scope: CallScope) -> Trace:
        return trace_of_reply(case.recorded[number - 1], self._config, Trace())
