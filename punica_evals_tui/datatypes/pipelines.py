"""How a pipeline ended. This is the shape of `pipeline --json`."""

from typing import Literal

from pydantic import Field

from punica_evals_tui.datatypes.errors import ExitCode
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.datatypes.model import Record

StageStatus = Literal["passed", "failed", "error", "interrupted", "notRun", "skipped"]


class StageResult(Record):
    """How one stage ended, and what it answered."""

    id: str
    status: StageStatus
    reason: str = ""
    output: Json = None


class PipelineResult(Record):
    """All the stages of one pipeline."""

    version: int = 1
    passed: bool = Field(alias="pass")
    reason: str
    trace_id: str
    stages: list[StageResult]

    @property
    def exit_code(self) -> ExitCode:
        statuses = {stage.status for stage in self.stages}
        if "interrupted" in statuses:
            return ExitCode.INTERRUPTED
        if "error" in statuses:
            return ExitCode.UNFINISHED
        return ExitCode.PASSED if self.passed else ExitCode.FAILED
