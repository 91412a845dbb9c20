"""What the panel and the process that makes its runs say to each other."""

from dataclasses import dataclass, field
from typing import Literal

from punica_evals_tui.datatypes.errors import Problem
from punica_evals_tui.datatypes.results import RunResult
from punica_evals_tui.datatypes.runs import Grant, RunOptions


@dataclass(frozen=True)
class Order:
    """A run to make or, with "check", only to count."""

    action: Literal["run", "resume", "rescore", "check"]
    # The suites to run, or the run to go on from.
    subject: list[str] | str
    options: RunOptions = field(default_factory=RunOptions)
    # Answers to approvals that the run has yet to ask for, by their ids.
    given: dict[str, Grant] = field(default_factory=dict)


@dataclass(frozen=True)
class Forecast:
    """The size of a suite's run before it is made."""

    cases: int
    samples: int
    targets: int
    calls: int
    reused: int
    engine_model_calls: int
    # None where it is unknown.
    cost_usd: float | None


@dataclass(frozen=True)
class Ended:
    """How an order ended: with a result, or with the problems that kept it from having one."""

    result: RunResult | None = None
    problems: list[Problem] = field(default_factory=list)
    # The process is gone, or holds code that is stuck, so the next run needs a new one.
    needs_new_process: bool = False
    # What a check found, for each suite that has anything to run.
    forecasts: list[Forecast] = field(default_factory=list)


# A pair answers an approval.
Request = Order | tuple[str, Grant] | Literal["stop", "quit"]


def broke_off(why: str) -> Ended:
    return Ended(problems=[Problem(f"the run broke off: {why}", "Its answers are kept; press s to resume.")])
