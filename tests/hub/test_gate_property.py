"""Making an answer worse, or its call fail, never turns a fail into a pass."""

import random
from dataclasses import dataclass, replace

import pytest

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.rules import DeclaredMetric, Rules, Threshold
from punica_evals_tui.datatypes.runs import RunHeader, SuiteSetup
from punica_evals_tui.datatypes.samples import OK_RATE, Sample, Verdict
from punica_evals_tui.datatypes.traces import Trace
from punica_evals_tui.hub.analysis.aggregate import Ending, measure
from punica_evals_tui.hub.analysis.baseline_rules import Candidate
from punica_evals_tui.hub.analysis.compare import Comparer, Side, alone
from punica_evals_tui.hub.analysis.failed_calls import FailedCalls
from punica_evals_tui.hub.analysis.totals import RunningTotals
from punica_evals_tui.hub.analysis.verdict import verdict

CHECKS = ("contains", "excludes", "maxWords")
DECLARED = {"assert": [DeclaredMetric(name=f"assert.{name}", unit=True) for name in ("pass", *CHECKS)]}
HEADER = RunHeader(id="r", trace_id="t", started_at="")


@dataclass(frozen=True)
class Answer:
    missed: frozenset = frozenset()
    cut_off: bool = False
    engine_error: bool = False
    failed_call: bool = False

    def sample(self, case):
        """With the verdicts that `assert` gives, and those of a user's engine that declares nothing."""
        if self.failed_call:
            return Sample(case.id, 1, Trace(error="down"))
        scores = {f"assert.{check}": float(check not in self.missed) for check in case.expect}
        passed = all(scores.values()) and not self.cut_off
        right = "own" not in self.missed
        verdicts = {
            "assert": Verdict({"assert.pass": float(passed)} | scores, passed),
            "own": Verdict(error="raised") if self.engine_error else Verdict({"own.score": float(right)}, right),
        }
        return Sample(case.id, 1, Trace("said", finish_reason="length" if self.cut_off else "stop"), verdicts)

    def worse(self, rng):
        return rng.choice(
            [
                replace(self, missed=self.missed | {rng.choice([*CHECKS, "own"])}),
                replace(self, cut_off=True),
                replace(self, engine_error=True),
                replace(self, failed_call=True),
            ]
        )


def random_rules(rng):
    def bound():
        minimum, category = rng.choice([0, 0.3, 0.6, 0.9, 1]), rng.choice([None, None, "a", "b"])
        return rng.choice(
            [
                Threshold(min=minimum, category=category),
                Threshold(min=minimum, category=category),
                Threshold(no_regression=True, category=category),
                Threshold(min=minimum, category=category, figure=rng.choice(["passAll", "passAny", "p50"])),
            ]
        )

    names = rng.sample(
        ["assert.pass", "assert.*", "assert.*", *(f"assert.{check}" for check in CHECKS)], rng.randint(0, 3)
    )
    written = {name: bound() for name in [*names, *rng.sample(["own.score", "own.*"], rng.randint(0, 2))]}
    if rng.random() < 0.2:
        written[OK_RATE] = rng.choice([Threshold(min=1), Threshold(no_regression=True)])
    on_mean = {name: bound for name, bound in written.items() if bound.on_suite_mean}
    further = {name: [bound] for name, bound in written.items() if not bound.on_suite_mean}
    return Rules(thresholds=on_mean, further=further, declared=DECLARED)


def side_of(setup, cases, answers):
    totals = RunningTotals(setup)
    for position, case in enumerate(cases):
        totals.add_case(position, case, [answer.sample(case) for answer in answers[position]])
    measured = measure(HEADER, totals, cases, Ending("completed"))
    return Side(measured, totals.case_means, FailedCalls(totals, cases).worst_case_means)


def result_of(setup, cases, answers, baseline):
    side = side_of(setup, cases, answers)
    facts = Comparer(setup, cases, baseline).facts(side) if baseline else alone(side.measured)
    return verdict(facts, setup.rules, {})


@pytest.mark.parametrize("seed", range(2))
def test_no_fault_turns_a_fail_into_a_pass(seed, suites=120):
    rng, verdicts = random.Random(seed), []
    for _ in range(suites):
        setup = SuiteSetup(
            id="s", samples=rng.choice([1, 2]), engines={"assert": {}, "own": {}}, rules=random_rules(rng)
        )
        cases = [
            Case(str(n), n, dict.fromkeys(rng.sample(CHECKS, rng.randint(1, 2)), "x"), rng.choice("ab"))
            for n in range(rng.randint(2, 10))
        ]
        answers = [[Answer()] * setup.samples for _ in cases]
        sound = side_of(setup, cases, answers)
        baseline = Candidate(sound.measured, setup, cases, sound.means).entry() if rng.random() < 0.7 else None
        before = result_of(setup, cases, answers, baseline)
        # A few answers get worse again and again, so that faults pile up on one answer too.
        harmed = [(rng.randrange(len(cases)), rng.randrange(setup.samples)) for _ in range(3)]
        for position, number in rng.choices(harmed, k=6):
            answers[position][number] = answers[position][number].worse(rng)
            after = result_of(setup, cases, answers, baseline)
            only_broke_the_engine = all(failure.rule == "maxEngineErrors" for failure in before.failures)
            assert before.passed or only_broke_the_engine or not after.passed, (
                before.reason,
                after.reason,
                setup.rules,
            )
            verdicts.append(after.passed)
            before = after
    assert 0.05 < sum(verdicts) / len(verdicts) < 0.5
