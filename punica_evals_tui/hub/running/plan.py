"""One suite of a run, as it stands before the first call."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from punica_evals_tui.datatypes.cases import Case, Decision
from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.datatypes.json_values import Json, object_or_empty
from punica_evals_tui.datatypes.runs import SuiteSetup
from punica_evals_tui.hub.changes import FILES_READ
from punica_evals_tui.hub.running.earlier_answers import EarlierAnswers
from punica_evals_tui.hub.running.scoring import Engine
from punica_evals_tui.hub.targets.base import Target
from punica_evals_tui.store.baseline import Baseline
from punica_evals_tui.store.records import SuiteRecord
from punica_evals_tui.workspace.dataset import read_decisions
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
    # False once a model on another machine is known to be among those that the run calls.
    is_local: bool = True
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

    def update_setup(self, **changes: object) -> None:
        self.setup = self.setup.model_copy(update=changes)

    def take_target_settings(self) -> None:
        variants = {name: dict(target.settings) for name, target in self.targets.items() if name is not None}
        self.update_setup(target=dict(self.targets[None].settings), variants=variants)

    def note_footprint(self, variant: str | None, files: Mapping[str, Json], *, reached_outside: bool) -> bool:
        """Takes in what a target has read or reached while it ran. True if any of it was new."""
        target, name = self.setup.target_of(variant), variant or ""
        known = object_or_empty(target.get(FILES_READ))
        reads_more = not files.keys() <= known.keys()
        reaches_further = reached_outside and name not in self.setup.reached_outside
        if reads_more:
            target[FILES_READ] = dict(sorted({**files, **known}.items()))
        if reaches_further:
            self.setup.reached_outside.append(name)
        return reads_more or reaches_further

    def decisions(self, started_at: str) -> dict[str, tuple[Decision, ...]]:
        """By case: those that the run started with, and those that people have made since.

        The file is not simply read again, as a checkout in mid-run would then take rejections away.
        """
        dataset = self.suite.dataset
        decisions = {case.id: case.decisions for case in dataset.cases.values() if case.decisions}
        if not dataset.takes_decisions:
            return decisions
        with suppress(BadInput):
            for case_id, in_file in read_decisions(dataset.file).items():
                at_start = decisions.get(case_id, ())
                made = [new for new in in_file if new not in at_start and _made_since(new, started_at)]
                replaced = {(new.answer_hash, new.by) for new in made}
                decisions[case_id] = (*(old for old in at_start if (old.answer_hash, old.by) not in replaced), *made)
        return decisions


def _made_since(decision: Decision, started_at: str) -> bool:
    """A decision's time is in whole seconds. One with no readable time counts only if it rejects."""
    try:
        return datetime.fromisoformat(decision.at) >= datetime.fromisoformat(started_at).replace(microsecond=0)
    except (ValueError, TypeError):
        return decision.verdict == "fail"
