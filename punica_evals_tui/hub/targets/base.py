"""What the scheduler asks of every kind of target."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.datatypes.traces import Trace
from punica_evals_tui.gateway.endpoint import Endpoint
from punica_evals_tui.gateway.scope import CallScope

# Gives the endpoint to call in that one's place. Raises BadInput. Under `check` it runs no code.
MakeReady = Callable[[Endpoint], Awaitable[Endpoint]]


class Target(Protocol):
    """Answers cases. Making one reads files, but runs no code and calls nothing."""

    # `kind`, `id`, and all that shapes an answer. It is stored, and compared to find what changed.
    settings: dict[str, Json]
    warnings: list[str]
    # Where most of its calls go, which sets how many samples run at once. None where it makes no call.
    endpoint: Endpoint | None

    @property
    def is_reusable(self) -> bool:
        """Equal settings mean equal behaviour, so `--reuse` may take its earlier answers."""

    async def prepare(self, make_ready: MakeReady) -> None: ...

    def check(self, cases: Sequence[Case]) -> None:
        """Raises BadInput for cases that it can't take."""

    def calls_for(self, case: Case) -> int:
        """The fewest calls that one sample of the case takes."""

    async def run(self, case: Case, number: int, scope: CallScope) -> Trace:
        """One sample. A failure is a trace with an error. Secrets are struck from the trace afterwards."""
