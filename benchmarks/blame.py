"""How often `blame` is right, in a seeded simulation: 20 regressed cases, and one answer in ten flipped.

Run it with `python -m benchmarks.blame`. It makes no call, and its figures are the same on every machine.
"""

import asyncio
import random
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from punica_evals_tui.hub.blame.search import Finding, OutOfCalls, Trial, search

CASES = [f"case-{number}" for number in range(20)]
FLIPPED = 0.1
MAX_CALLS = 500


@dataclass(frozen=True)
class Scenario:
    name: str
    culprits: int
    # Whether a case fails, from its number and from which of the culprits are in force.
    fails: Callable[[int, list[bool]], bool]
    changes: int = 16
    max_calls: int | None = MAX_CALLS
    # For a scenario with no culprit: the verdicts that are right.
    verdicts: tuple[str, ...] = ()
    # The share of a broken case's answers that are wrong, before any is flipped.
    strength: float = 1.0


ONE = Scenario("one culprit", 1, lambda case, made: made[0])
TWO = Scenario("two, with different cases", 2, lambda case, made: made[case % 2])
TOGETHER = Scenario("a pair that breaks only together", 2, lambda case, made: all(made))
EACH_ALONE = Scenario("two that each break the same cases", 2, lambda case, made: any(made))
FEW = Scenario("one culprit for 3 cases, and chance for 17", 1, lambda case, made: case < 3 and made[0])
WEAK = Scenario("one culprit that breaks half of the answers", 1, lambda case, made: made[0], strength=0.5)
CHANCE = Scenario("no culprit", 0, lambda case, made: False, verdicts=("chance",))
FLAKY = Scenario(
    "no culprit, and cases that pass half the time",
    0,
    lambda case, made: True,
    verdicts=("chance", "unclear"),
    strength=0.5,
)
MOVED = Scenario("a model that moved", 0, lambda case, made: True, verdicts=("failing anyway",))
MANY = Scenario("one culprit among 160, with no cap", 1, lambda case, made: made[0], changes=160, max_calls=None)
SCENARIOS = [ONE, TWO, TOGETHER, EACH_ALONE, FEW, WEAK, CHANCE, FLAKY, MOVED, MANY]


@dataclass(frozen=True)
class Figures:
    # The shares of the trials in which it was right, and in which it named an innocent change.
    right: float
    innocent: float
    median_calls: float


async def _one_trial(scenario: Scenario, seed: int) -> tuple[set[int], Finding, int]:
    """The culprits, what was found, and the calls that it took."""
    chance = random.Random(f"{scenario.name} {seed}")
    culprits, calls = chance.sample(range(scenario.changes), scenario.culprits), 0

    async def ask(trials: Sequence[Trial], doing: str) -> list[bool | None]:
        nonlocal calls
        if scenario.max_calls and calls + len(trials) > scenario.max_calls:
            calls = scenario.max_calls
            raise OutOfCalls
        calls += len(trials)
        outcomes: list[bool | None] = []
        for case, undone in trials:
            is_broken = scenario.fails(CASES.index(case), [culprit not in undone for culprit in culprits])
            passes = not (is_broken and chance.random() < scenario.strength)
            outcomes.append(not passes if chance.random() < FLIPPED else passes)
        return outcomes

    finding = await search(scenario.changes, CASES, ask)
    return set(culprits), finding, calls


def _is_right(scenario: Scenario, culprits: set[int], finding: Finding) -> bool:
    if culprits:
        return culprits <= finding.broke.keys()
    return finding.verdict in scenario.verdicts


def simulate(scenario: Scenario, trials: int) -> Figures:
    async def all_trials() -> list[tuple[set[int], Finding, int]]:
        return [await _one_trial(scenario, seed) for seed in range(trials)]

    outcomes = asyncio.run(all_trials())
    return Figures(
        right=sum(_is_right(scenario, culprits, finding) for culprits, finding, _ in outcomes) / trials,
        innocent=sum(bool(finding.broke.keys() - culprits) for culprits, finding, _ in outcomes) / trials,
        median_calls=statistics.median(calls for _, _, calls in outcomes),
    )


def run(trials: int = 1000) -> None:
    print("| Scenario | Right | Named an innocent change | Median calls |\n|---|---|---|---|")
    for scenario in SCENARIOS:
        figures = simulate(scenario, trials)
        print(f"| {scenario.name} | {figures.right:.1%} | {figures.innocent:.1%} | {figures.median_calls:.0f} |")


if __name__ == "__main__":
    run()
