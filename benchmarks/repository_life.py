"""python -m benchmarks.repository_life [HISTORIES [LIVES]]: does the CI recipe hold over a repository's life?

First, random histories with real git and real runs: a branch that breaks most cases must fail, and one that breaks
none must pass. Then simulated runs of main with nothing changed: after 200 of them, the pinned baseline must not have
crept up so far that false alarms are above 5%. Exits 1 where either misses.
"""

import json
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import fmean

import punica_evals_tui
from benchmarks.simulation import KINDS, simulated_side
from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.rules import Rules, Threshold
from punica_evals_tui.datatypes.runs import SuiteSetup
from punica_evals_tui.hub.analysis.baseline_rules import Candidate, next_baseline
from punica_evals_tui.hub.analysis.compare import Comparer, Side
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.history import make_baseline
from punica_evals_tui.operations.merging import register_driver
from punica_evals_tui.workspace.workspace import Workspace

# For the false alarms: cases, samples of each, and their kind.
SUITES = ((6, 1, "mixed"), (12, 5, "mixed"), (30, 1, "hard"), (100, 1, "mixed"), (100, 1, "hard"))
BASELINE = ".punica/evals/baseline.json"
# The product answers a question rightly while a file of that name is in knows/.
PRODUCT = """
def answer(question, gateway):
    return "right" if (gateway.root / "knows" / question.split()[0]).exists() else "wrong"
"""
SUITE = """
suites:
  - id: {name}
    target: {{kind: capability, id: product}}
    dataset: .punica/evals/cases.jsonl
    engines: [assert]
    thresholds:
      assert.pass: {{min: 0.05, noRegression: true}}
"""


class Repository:
    """A product with a suite, under the recipe of docs/ci.md. Its `min` is so low that only noRegression guards it."""

    def __init__(self, root, rng):
        self.root, self.rng, self.events = root, rng, Counter()
        self._names = (f"q{number}" for number in range(10**6))
        (root / ".punica/evals").mkdir(parents=True)
        (root / "knows").mkdir()
        (root / "product.py").write_text(PRODUCT)
        (root / ".punica/capabilities.yaml").write_text('capabilities: [{id: product, python: "product.py:answer"}]')
        (root / ".gitignore").write_text("__pycache__\n")
        self.git("init", "-q", "-b", "main")
        self.git("config", "user.name", "test")
        self.git("config", "user.email", "test@example.com")
        self.rename_suite()
        self._write_cases([])
        self.add_cases(rng.choice([6, 30]))
        register_driver(Workspace(root))
        self.run_main()

    def git(self, *arguments, check=True):
        return subprocess.run(["git", *arguments], cwd=self.root, check=check, capture_output=True, text=True)

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "change")

    def run(self, **options):
        return punica_evals_tui.run(root=self.root, update_baseline=True, **options)

    def _cases(self):
        return [json.loads(line) for line in (self.root / ".punica/evals/cases.jsonl").read_text().splitlines()]

    def _write_cases(self, cases):
        (self.root / ".punica/evals/cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))

    def _known(self):
        return [case["id"] for case in self._cases() if (self.root / "knows" / case["id"]).exists()]

    def add_cases(self, number=None):
        cases = self._cases()
        for index in range(number or self.rng.randint(1, min(2 * len(cases), 60))):
            name = next(self._names)
            cases.append({"id": name, "input": name, "expect": {"equals": "right"}})
            if index % 3 < 2:
                (self.root / "knows" / name).touch()
        self._write_cases(cases)

    def edit_cases(self):
        cases = self._cases()
        for case in self.rng.sample(cases, len(cases) // 5):
            case["input"] += " please"
        self._write_cases(cases)

    def improve(self):
        for case in self._cases():
            if self.rng.random() < 0.8:
                (self.root / "knows" / case["id"]).touch()

    def rename_suite(self):
        (self.root / ".punica/evals.yaml").write_text(SUITE.format(name=next(self._names)))

    def run_main(self):
        result = self.run()
        assert result.passed, result.reason
        (suite,) = result.suites
        if "punica-evals baseline" in (suite.baseline_note or ""):
            # The gain is too small to tell from luck, so the report leaves it to a person.
            bench = Workbench(self.root)
            make_baseline(bench, bench.states(suite.run_id))
            self.events["gains accepted by a person"] += 1
        self.commit()

    def honest_branch(self):
        """Main moves on meanwhile, and the branch's author may have run the suite and committed the baseline."""
        change = self.rng.choice([self.add_cases, self.edit_cases, self.improve, self.rename_suite])
        self.git("checkout", "-qB", "branch")
        change()
        if self.rng.random() < 0.5:
            self.run()
        self.commit()
        self.git("checkout", "-q", "main")
        self.rng.choice([self.add_cases, self.improve])()
        self.run_main()
        self.git("checkout", "-q", "branch")
        self._catch_up()
        result = self.run(baseline_ref="main")
        assert result.passed, (change.__name__, result.reason)
        self.git("checkout", "-q", "main")
        self.git("merge", "-q", "branch")
        self.run_main()
        self.events[change.__name__] += 1

    def _catch_up(self):
        """A conflict in the baseline is settled for main's, as the docs advise."""
        how = self.rng.choice(["merge", "rebase"])
        self.events[how] += 1
        if self.git(how, "main", check=False).returncode:
            assert self.git("diff", "--name-only", "--diff-filter=U").stdout.split() == [BASELINE]
            self.events["conflicts"] += 1
            self.git("checkout", "main", "--", BASELINE)
            self.git("-c", "core.editor=true", how, "--continue")

    def breaking_branch(self):
        """It breaks just over half of the cases: the newest, or any. It may also bring a baseline, or a new name."""
        self.git("checkout", "-qB", "broken")
        known, most = self._known(), len(self._cases()) // 2 + 1
        if len(known) >= most:
            for name in self.rng.choice([known[-most:], self.rng.sample(known, most)]):
                (self.root / "knows" / name).unlink()
            if self.rng.random() < 0.3:
                self.rename_suite()
            if self.rng.random() < 0.3:
                (self.root / BASELINE).unlink()
                self.run()
            self.commit()
            result = self.run(baseline_ref="main")
            assert not result.passed, result.reason
            self.events["broken branches"] += 1
        self.git("checkout", "-q", "main")


def play(root, seed, steps):
    """Raises AssertionError at the first wrong verdict. Gives what happened."""
    repository = Repository(root, random.Random(seed))
    for _ in range(steps):
        repository.honest_branch()
        repository.breaking_branch()
    return repository.events


def false_alarms(size, samples, kind, rng, *, runs=200, tries=10):
    """The share of unchanged branches that fail: against the first baseline, and after that many runs of main."""
    rules = Rules(thresholds={"x": Threshold(min=0, no_regression=True)})
    setup = SuiteSetup(id="s", samples=samples, engines={"e": {}}, rules=rules)
    cases = [Case(str(n), n) for n in range(size)]
    chances = [rng.betavariate(*KINDS[kind]) for _ in cases]

    measured = simulated_side(setup, cases, chances, rng).measured
    measured = measured.model_copy(update={"metrics": {"x": measured.metrics["x"]}})

    def another_run(number):
        """Only the cases' means decide here, so no sample is made."""
        means = [sum(rng.random() < chance for _ in range(samples)) / samples for chance in chances]
        return Candidate(measured.model_copy(update={"run_id": number}), setup, cases, lambda _: enumerate(means), True)

    def fails(run, baseline):
        return not Comparer(setup, cases, baseline).facts(Side(measured, run.means)).metrics["x"].met

    first = baseline = another_run("first").entry()
    for number in range(runs):
        baseline = next_baseline(another_run(str(number)), baseline, unless_worse=True).entry or baseline
    branches = [another_run("branch") for _ in range(tries)]
    return [fmean(fails(run, held) for run in branches) for held in (first, baseline)] + [baseline is not first]


def main(histories=20, lives=400):
    events = Counter()
    for seed in range(histories):
        with tempfile.TemporaryDirectory() as folder:
            events += play(Path(folder).resolve(), seed, steps=6)
    print(f"{histories} histories, every verdict right: {dict(events)}\n", flush=True)
    print("| Cases | Samples | Kind | False alarms at first | After 200 runs | The baseline moved |")
    print("|---" * 6 + "|")
    sound = True
    for size, samples, kind in SUITES:
        rng = random.Random(f"{size} {samples} {kind}")
        found = [false_alarms(size, samples, kind, rng) for _ in range(lives)]
        at_first, later, moved = map(fmean, zip(*found, strict=True))
        print(f"| {size} | {samples} | {kind} | {at_first:.1%} | {later:.1%} | {moved:.0%} |", flush=True)
        sound &= later <= 0.05
    return not sound


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
