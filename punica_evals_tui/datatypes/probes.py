"""What `probe` found, and the shape of its JSON."""

from typing import Literal

from pydantic import Field

from punica_evals_tui.datatypes.errors import ExitCode
from punica_evals_tui.datatypes.model import Record

BreakageId = Literal["empty", "refusal", "error", "echo", "swapped", "halfWrong", "halfDown", "noTools"]

# What each breakage does to the answers, as a report says it.
BREAKAGES: dict[BreakageId, str] = {
    "empty": "every answer is empty",
    "refusal": "every answer is a refusal",
    "error": "every answer is an error message",
    "echo": "every answer repeats its question",
    "swapped": "every answer is another case's",
    "halfWrong": "half of the answers are a refusal",
    "halfDown": "half of the calls fail",
    "noTools": "no tool is called",
}


class Fix(Record):
    """A line to add to a suite, and where it goes."""

    where: str
    line: str


class Breakage(Record):
    """One way to break the answers, and whether the gate would fail. `caught` is None where that can't be told."""

    id: BreakageId
    caught: bool | None
    reason: str
    fix: Fix | None = None


class SuiteProbe(Record):
    """One suite's breakages."""

    id: str
    breakages: list[Breakage] = Field(default_factory=list)
    # The cases that pass on the refusal, or on the error.
    weak_cases: list[str] = Field(default_factory=list)
    # What was left out, and why.
    notes: list[str] = Field(default_factory=list)

    @property
    def passed(self) -> bool:
        return bool(self.breakages) and all(breakage.caught for breakage in self.breakages)


class ProbeResult(Record):
    """All the suites of one `probe`."""

    version: int = 1
    passed: bool = Field(default=False, alias="pass")
    suites: list[SuiteProbe] = Field(default_factory=list)

    @classmethod
    def of(cls, suites: list[SuiteProbe]) -> "ProbeResult":
        return cls(passed=bool(suites) and all(suite.passed for suite in suites), suites=suites)

    @property
    def exit_code(self) -> ExitCode:
        return ExitCode.PASSED if self.passed else ExitCode.FAILED
