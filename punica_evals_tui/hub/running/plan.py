"""One suite of a run, as it stands before the first call."""

from dataclasses import dataclass, field

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.datatypes.runs import SuiteSetup
from punica_evals_tui.hub.running.earlier_answers import EarlierAnswers
from punica_evals_tui.hub.running.scoring import Engine
from punica_evals_tui.hub.targets.base import Target
from punica_evals_tui.store.baseline import Baseline
from punica_evals_tui.store.records import SuiteRecord
from punica_evals_tui.workspace.suite import Suite


@dataclass
class Plan:
    """What to run, with what, and what to measure it against."""

    suite: Suite
    cases: list[Case]
    setup: SuiteSetup
    # By variant, where None is the reference. Empty where stored answers are only scored again.
    targets: dict[str | None, Target] = field(default_factory=dict)
    engines: list[Engine] = field(default_factory=list)
    baseline: Baseline | None = None
    # Model calls that engines say they will make, for one sample of each case.
    engine_model_calls: int = 0
    # Another run's answers, to take in place of calling the target.
    earlier: EarlierAnswers | None = None
    # This suite in the run that is being resumed.
    resumed: SuiteRecord | None = None

    @property
    def variants(self) -> list[str | None]:
        return [None, *self.setup.variants]

    @property
    def samples(self) -> int:
        """Over all cases and variants."""
        return sum(map(self.setup.samples_for, self.cases)) * len(self.variants)

    def calls_to(self, variant: str | None) -> int:
        """The fewest target calls that the run will make, retries and tool steps aside."""
        target, setup, earlier = self.targets[variant], self.setup, self.earlier
        return sum(
            target.calls_for(case) * (setup.samples_for(case) - (len(earlier.of(case, variant)) if earlier else 0))
            for case in self.cases
        )

    def warn(self, *warnings: str) -> None:
        self.setup.warnings.extend(warning for warning in warnings if warning not in self.setup.warnings)

    def update_setup(self, **changes: Json) -> None:
        self.setup = self.setup.model_copy(update=changes)
