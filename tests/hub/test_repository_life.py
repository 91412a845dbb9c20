"""The pull-request recipe, with real git. `python -m benchmarks.repository_life` plays many more histories."""

import json
import random
import subprocess
from statistics import fmean

import pytest

from benchmarks import repository_life
from punica_evals_tui.operations.merging import register_driver
from punica_evals_tui.workspace.workspace import Workspace
from tests.support.project import passing

GUARD = {"assert.pass": {"noRegression": True}}
LOOSE = {"assert.pass": 0.1}
LOOSE_GUARD = {"assert.pass": {"min": 0.1, "noRegression": True}}


def wrong_on(server, numbers):
    server.answer = lambda request: "no" if int(request.question.split()[1]) in numbers else "ok"


def test_in_a_random_history_every_branch_gets_the_right_verdict(tmp_path):
    assert repository_life.play(tmp_path.resolve(), seed=0, steps=3)["broken branches"] == 3


def test_the_baseline_does_not_creep_up_on_luck():
    rng = random.Random(0)
    assert fmean(repository_life.false_alarms(30, 1, "hard", rng)[1] for _ in range(5)) <= 0.05


def test_cases_that_main_gained_are_guarded(project, server):
    project.suite(passing(40), thresholds=GUARD)
    project.run()
    project.cases(passing(100))
    project.run()
    project.commit()
    assert project.run(baseline_ref="main").passed
    wrong_on(server, range(40, 100))
    assert not project.run(baseline_ref="main").passed


def test_an_improvement_on_main_is_guarded(project, server):
    project.suite(passing(100), thresholds=LOOSE_GUARD)
    for wrong in (60, 15):
        wrong_on(server, range(wrong))
        project.run()
    project.commit()
    wrong_on(server, range(60))
    assert not project.run(baseline_ref="main").passed


def test_with_no_baseline_on_main_wrong_answers_fail(project, server):
    project.suite(passing(30), thresholds=GUARD)
    project.commit()
    assert project.run(baseline_ref="main").passed
    wrong_on(server, range(30))
    assert not project.run(baseline_ref="main").passed


def diverge(project, on_branch, on_main):
    """Leaves the branch checked out."""
    project.git("init", "-q", "-b", "main")
    register_driver(Workspace(project.root))
    project.commit()
    project.git("branch", "branch")
    for name, change in (("branch", on_branch), ("main", on_main)):
        project.git("checkout", "-q", name)
        change()
        project.commit()
    project.git("checkout", "-q", "branch")


def git_exit(project, *arguments):
    return subprocess.run(["git", *arguments], cwd=project.root, capture_output=True).returncode


def pass_rate(project):
    return json.loads(project.baseline.read_text())["suites"]["s"]["metrics"]["assert.pass"]["mean"]


@pytest.fixture
def moved_on_both(project, server):
    """The branch's baseline is at 0.875, and main's, which is later, at 0.25."""

    def run(wrong):
        wrong_on(server, range(wrong))
        project.run()

    def make(then_on_branch=lambda: None):
        project.suite(passing(8), thresholds=LOOSE, top={"baselineUpdate": "always"})
        run(4)
        diverge(project, lambda: (run(1), project.commit(), then_on_branch()), lambda: run(6))

    return make


@pytest.mark.parametrize("how", ["merge", "rebase"])
def test_a_baseline_that_a_branch_put_under_no_regression_conflicts(project, moved_on_both, how):
    moved_on_both(lambda: project.suite(passing(8), thresholds=LOOSE_GUARD))
    assert git_exit(project, how, "main") == 1
    assert "<<<<<<<" in project.baseline.read_text()


@pytest.mark.parametrize(
    ("command", "kept"),
    [(["merge", "--no-edit"], 0.25), (["merge", "--no-edit", "-X", "ours"], 0.875), (["rebase", "-Xtheirs"], 0.875)],
)
def test_git_is_obeyed_where_it_names_a_side(project, moved_on_both, command, kept):
    moved_on_both(lambda: project.write("notes.txt", "later"))
    assert git_exit(project, *command, "main") == 0
    assert pass_rate(project) == kept


def test_a_datasets_conflict_goes_to_the_side_that_git_names(project):
    first, second = passing(2)
    project.suite([first, second])
    diverge(
        project,
        lambda: project.cases([first | {"input": "ours"}, second | {"category": "kept"}]),
        lambda: project.cases([first | {"input": "theirs"}, second]),
    )
    assert git_exit(project, "merge", "--no-edit", "--strategy-option=theirs", "main") == 0
    lines = [json.loads(line) for line in project.dataset.read_text().splitlines()]
    assert lines == [first | {"input": "theirs"}, second | {"category": "kept"}]


def test_the_cases_that_two_branches_took_in_are_all_kept(project):
    def add(prefix):
        project.cases([*passing(4), *passing(2, prefix)])
        project.run()

    project.suite(passing(4), thresholds=GUARD)
    project.run()
    diverge(project, lambda: add("x"), lambda: add("y"))
    assert git_exit(project, "merge", "--no-edit", "main") == 0
    result = project.run()
    assert (result.metrics["assert.pass"].paired, result.baseline_updated) == (8, False)
