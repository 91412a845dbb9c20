"""Finding the changes that broke some cases, from noisy answers. docs/blame.md gives the method and its figures.

Changes are only numbers here. A trial asks one case once, with some of the changes undone.
"""

import math
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate, cycle, islice
from typing import Literal, NamedTuple

Undone = frozenset[int]

# The risk of naming an innocent change. It is shared among this many confirmations that may come to nothing.
RISK = 0.05
_MOST_REFUTED = 10
# Fresh samples a side: a first batch, and a second only where the first gave a p below _PROMISING.
_CONFIRMING_SAMPLES = (14, 28)
_PROMISING = 0.2
# Bisecting stops once one change has this much of the belief.
_SURE = 0.95
# The chance that a case fails where nothing breaks it.
_NOISE = 0.12
# The chance that a case fails under its culprit, and how likely each is beforehand. A missing fact breaks nearly
# every answer, and a higher temperature only some.
_STRENGTHS = {0.88: 0.8, 0.5: 0.2}
# A case passes or fails once one outcome leads the other by this many samples.
_LEAD = 2
_MOST_SAMPLES = 6
# With few cases, each is asked more often, so that both ends get about this many answers.
_ANSWERS_AT_EACH_END = 10


class Trial(NamedTuple):
    case: str
    undone: Undone


class OutOfCalls(Exception):
    """No more trials can be made. The search ends with what it knows."""


# Makes the trials, and says of each whether its case passed: None where that can't be told. The text says what for.
Ask = Callable[[Sequence[Trial], str], Awaitable[Sequence[bool | None]]]


@dataclass
class Finding:
    """Each case is in `broke`, or in one of the three lists of cases."""

    # By change.
    broke: dict[int, list[str]] = field(default_factory=dict)
    # They pass with nothing undone.
    chance: list[str] = field(default_factory=list)
    # They fail with everything undone.
    failing_anyway: list[str] = field(default_factory=list)
    unexplained: list[str] = field(default_factory=list)
    # The changes that may be behind the unexplained cases.
    suspects: set[int] = field(default_factory=set)

    @property
    def verdict(self) -> Literal["changes", "chance", "failing anyway", "unclear"]:
        if self.broke:
            return "changes"
        if self.suspects or len(self.unexplained) > len(self.chance) + len(self.failing_anyway):
            return "unclear"
        return "chance" if len(self.chance) >= len(self.failing_anyway) else "failing anyway"


@dataclass
class _Tally:
    passed: int = 0
    failed: int = 0

    @property
    def lead(self) -> int:
        return self.passed - self.failed

    @property
    def known(self) -> int:
        return self.passed + self.failed


class _Question(NamedTuple):
    """These cases fail with `undone` undone, and pass with all but `kept` undone. Which change is between?"""

    cases: list[str]
    undone: Undone = frozenset()
    kept: frozenset[int] = frozenset()


async def search(change_count: int, cases: Sequence[str], ask: Ask, risk: float = RISK) -> Finding:
    return await _Search(change_count, ask, risk).run(cases)


class _Search:
    def __init__(self, change_count: int, ask: Ask, risk: float) -> None:
        self._all, self._ask = frozenset(range(change_count)), ask
        self._level = risk / _MOST_REFUTED / len(_CONFIRMING_SAMPLES)
        self._refuted = 0
        self._finding = Finding()
        self._questions: deque[_Question] = deque()
        # Where the latest bisection stands, in case the calls run out in it.
        self._likely = set(self._all)

    async def run(self, cases: Sequence[str]) -> Finding:
        finding = self._finding
        with suppress(OutOfCalls):
            rounds = max(_LEAD, math.ceil(_ANSWERS_AT_EACH_END / len(cases)))
            self._questions.append(_Question(await self._reproduced(cases, rounds)))
            while self._questions:
                await self._answer(self._questions.popleft())
        settled = {*finding.chance, *finding.failing_anyway}.union(*finding.broke.values())
        finding.unexplained = [case for case in cases if case not in settled]
        if finding.unexplained:
            finding.suspects = (finding.suspects | self._likely or set(self._all)) - finding.broke.keys()
        else:
            finding.suspects = set()
        return finding

    async def _tallies(self, trials: Sequence[Trial], doing: str, into: dict[Trial, _Tally]) -> None:
        for trial, passed in zip(trials, await self._ask(trials, doing), strict=True):
            tally = into.setdefault(trial, _Tally())
            tally.passed += passed is True
            tally.failed += passed is False

    async def _reproduced(self, cases: Sequence[str], rounds: int) -> list[str]:
        """The cases that pass more often with everything undone than with nothing, the clearest first."""
        tallies: dict[Trial, _Tally] = {}
        ends = dict.fromkeys([self._all, Undone()])  # one and the same where there is no change to undo

        def gap(case: str) -> int:
            return tallies[Trial(case, self._all)].passed - tallies[Trial(case, Undone())].passed

        clear_gap = max(_LEAD, math.ceil(rounds / 3))
        asked = [*cases] * rounds
        for _ in range(3):
            trials = [Trial(case, end) for case in asked for end in ends]
            await self._tallies(trials, "asking with all the changes, and with none", tallies)
            if not (asked := [case for case in cases if 0 < gap(case) < clear_gap]):
                break
        for case in cases:
            now, before = tallies[Trial(case, Undone())], tallies[Trial(case, self._all)]
            if gap(case) >= clear_gap:
                continue
            if now.known and now.lead >= 0:
                self._finding.chance.append(case)
            elif now.known and before.known and before.lead <= 0:
                self._finding.failing_anyway.append(case)
        return sorted((case for case in cases if gap(case) >= clear_gap), key=gap, reverse=True)

    async def _answer(self, question: _Question) -> None:
        """Bisects on one case, and sees which others the suspect explains. Then the same for those that are left."""
        left, tried = list(question.cases), Counter[str]()
        is_first = not (question.undone or question.kept)
        # With one case or two, a misleading answer would else end the search.
        most_tries = 1 if len(left) > 2 else 2
        while self._refuted < _MOST_REFUTED:
            lead_case = min(left, key=tried.__getitem__, default=None)
            if lead_case is None or tried[lead_case] >= most_tries:
                return
            tried[lead_case] += 1
            if (suspect := await self._bisect(lead_case, question)) is not None:
                explained = await self._examine(suspect, lead_case, question._replace(cases=left))
                left = [case for case in left if case not in explained]
            self._likely = set()
            if lead_case in left and is_first and not await self._reproduced([lead_case], rounds=3):
                left.remove(lead_case)

    async def _bisect(self, case: str, question: _Question) -> int | None:
        """The change at which the case starts to fail, when the changes are made in their order."""
        changes = sorted(self._all - question.undone - question.kept)
        belief = _Belief(len(changes))
        # A cut at 3 makes the first three changes, and undoes the others.
        cuts = set(range(1, len(changes)))
        for _ in range(10 + 4 * len(changes).bit_length()):
            if not cuts or max(belief.shares) >= _SURE:
                break
            up_to = [0.0, *accumulate(belief.shares)]
            cut = min(sorted(cuts), key=lambda at: abs(up_to[at] - 0.5))
            trial = Trial(case, question.undone.union(changes[cut:]))
            outcomes = [passed for passed in await self._ask([trial] * 2, "narrowing it down") if passed is not None]
            if not outcomes:  # such as a mix of changes that can't be sent
                cuts.remove(cut)
            for passed in outcomes:
                belief.update(cut, passed)
            least = max(belief.shares) / 10
            self._likely = {change for change, share in zip(changes, belief.shares, strict=True) if share >= least}
        return changes[belief.shares.index(max(belief.shares))] if changes else None

    async def _examine(self, suspect: int, lead_case: str, question: _Question) -> list[str]:
        """The cases that the suspect is shown to break. What that leaves open becomes a new question."""
        cases, undone, kept = question
        others = [case for case in cases if case != lead_case]
        if await self._passing([lead_case], undone | {suspect}):
            beside, broken = undone, [lead_case, *await self._passing(others, undone | {suspect})]
        else:
            # A later change may break the case by itself too. Then the suspect shows only with those undone.
            beside = undone | {change for change in self._all - kept if change > suspect}
            if beside == undone or not await self._broken_by(suspect, [lead_case], beside):
                return []
            broken = [lead_case, *await self._broken_by(suspect, others, beside)]
        if suspect not in self._finding.broke and not await self._confirmed(suspect, broken, beside):
            self._refuted += 1
            self._finding.suspects.add(suspect)
            return []
        known = self._finding.broke.setdefault(suspect, [])
        known += [case for case in broken if case not in known]
        if beside != undone:
            self._questions.append(_Question(broken, undone | {suspect}, kept))
        elif (rest := self._all - kept - {suspect}) != undone:
            # Those that survive this change by itself break only together with another.
            self._questions.append(_Question(await self._passing(broken, rest), undone, kept | {suspect}))
        return broken

    async def _broken_by(self, suspect: int, cases: Sequence[str], beside: Undone) -> list[str]:
        back = await self._passing(cases, beside | {suspect})
        passing_anyway = await self._passing(back, beside)
        return [case for case in back if case not in passing_anyway]

    async def _passing(self, cases: Sequence[str], undone: Undone) -> list[str]:
        tallies: dict[Trial, _Tally] = {}
        undecided = [Trial(case, undone) for case in cases]
        for _ in range(_MOST_SAMPLES // _LEAD):
            if undecided:
                await self._tallies(undecided * _LEAD, "seeing which cases come back", tallies)
                undecided = [trial for trial in undecided if abs(tallies[trial].lead) < _LEAD]
        return [case for case in cases if tallies[Trial(case, undone)].lead >= _LEAD]

    async def _confirmed(self, suspect: int, cases: Sequence[str], beside: Undone) -> bool:
        """On fresh samples only, as those that picked the suspect are biased toward it."""
        self._likely = {suspect}
        tallies: dict[Trial, _Tally] = {}
        for batch in _CONFIRMING_SAMPLES:
            asked = islice(cycle(cases), batch)
            trials = [Trial(case, undone) for case in asked for undone in (beside | {suspect}, beside)]
            await self._tallies(trials, "confirming on fresh samples", tallies)
            without = _total(tally for trial, tally in tallies.items() if suspect in trial.undone)
            with_it = _total(tally for trial, tally in tallies.items() if suspect not in trial.undone)
            p = fisher_p(without.passed, without.failed, with_it.passed, with_it.failed)
            if p <= self._level:
                return True
            if p > _PROMISING:
                break
        return False


class _Belief:
    """Which of some changes breaks a case, by Bayes' rule."""

    def __init__(self, change_count: int) -> None:
        # For each strength, a weight for each change.
        self._weights = {strength: [prior] * change_count for strength, prior in _STRENGTHS.items()}
        # The probability that each change is the culprit.
        self.shares = [1 / change_count for _ in range(change_count)]

    def update(self, cut: int, passed: bool) -> None:
        """Takes in a trial that made the changes before `cut`, and undid the others."""
        for strength, weights in self._weights.items():
            for change in range(len(weights)):
                fails = strength if change < cut else _NOISE
                weights[change] *= 1 - fails if passed else fails
        by_change = [sum(weights) for weights in zip(*self._weights.values(), strict=True)]
        total = sum(by_change)
        self.shares = [weight / total for weight in by_change]


def _total(tallies: Iterable[_Tally]) -> _Tally:
    listed = list(tallies)
    return _Tally(sum(tally.passed for tally in listed), sum(tally.failed for tally in listed))


def fisher_p(passed: int, failed: int, other_passed: int, other_failed: int) -> float:
    """Fisher's exact test, one-sided: how likely chance alone is to give the first side this many passes, or more."""
    size, passes, failures = passed + failed, passed + other_passed, failed + other_failed
    ways = sum(math.comb(passes, k) * math.comb(failures, size - k) for k in range(passed, size + 1))
    return ways / math.comb(passes + failures, size)
