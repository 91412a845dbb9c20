"""Files that change under a run, or between a run and the command that goes on from it."""

import shutil
import venv

import pytest

from punica_evals_tui.hub.running.today import stale
from punica_evals_tui.hub.targets.resolving import Callables
from punica_evals_tui.operations import Workbench
from tests.support.project import case, passing
from tests.support.server import Reply, refuse


def in_mid_run(server, action):
    """The next request sets off the action before it is answered."""
    answer = server.answer

    def first(request):
        server.answer = answer
        action()
        return answer(request)

    server.answer = first


def stale_parts(project):
    workspace = Workbench(project.root).workspace()
    return stale(project.state().record, workspace.suite("s"), Callables.of(workspace)).parts


@pytest.fixture
def on_a_broken_branch(project, server):
    """Main has a healthy baseline, and any whole run would replace it."""
    server.answer = lambda request: "no" if "Broken" in str(request.body) else "ok"
    project.suite(passing(3), top={"baselineUpdate": "always"})
    project.run()
    project.commit()
    project.git("checkout", "-qb", "work")
    project.prompt("Broken.")
    project.git("commit", "-qam", "break it")
    return project


def test_a_checkout_in_mid_run_leaves_the_other_branchs_baseline(on_a_broken_branch, server):
    project = on_a_broken_branch
    healthy = project.baseline.read_bytes()
    in_mid_run(server, lambda: project.git("checkout", "-q", "main"))
    assert project.run().warnings == ["the baseline was not updated: main was checked out while it ran"]
    assert project.baseline.read_bytes() == healthy


def test_a_commit_or_a_decision_in_mid_run_does_not_hold_the_baseline_back(on_a_broken_branch, server):
    project = on_a_broken_branch

    def decide_and_commit():
        project.cases([row | {"decisions": [{"output": "other", "verdict": "pass"}]} for row in passing(3)])
        project.git("commit", "-qam", "decide")

    in_mid_run(server, decide_and_commit)
    assert project.run().baseline_updated


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda project: project.prompt("New."), "systemPrompt changed while it ran"),
        (lambda project: project.profile(model="new"), "model changed while it ran"),
        (lambda project: project.cases(passing(3)), "its cases changed while it ran"),
        (lambda project: project.suite(passing(2), samples=2), "its entry in evals.yaml changed while it ran"),
        (lambda project: project.evals.write_text("["), "its files can no longer be read"),
        (lambda project: shutil.rmtree(project.root / ".punica/runs"), "record was moved or deleted"),
    ],
)
def test_a_run_whose_files_or_record_changed_writes_no_baseline(project, server, edit, said):
    project.suite(passing(2))
    in_mid_run(server, lambda: edit(project))
    result = project.run()
    assert result.passed
    assert said in result.warnings[0]
    assert not project.baseline.exists()


def test_a_workspace_that_is_moved_in_mid_run_gets_nothing_at_its_old_path(project, server):
    project.suite(passing(2))
    in_mid_run(server, lambda: project.root.rename(project.root.with_name("moved")))
    assert "the baseline was not updated" in project.run().warnings[0]
    assert not project.root.exists()


def test_the_rejections_that_a_run_started_with_count(project, server):
    project.suite([row | {"decisions": [{"output": row["input"], "verdict": "fail"}]} for row in passing(3)])
    in_mid_run(server, lambda: project.cases(passing(3)))
    result = project.run()
    assert result.counts.rejected == 3
    assert not result.passed


def test_another_targets_answers_are_taken_only_from_a_run_that_is_named(project):
    project.suite(passing(2))
    run_id = project.run().run_id
    project.prompt("Broken.")
    assert "are another target's" in project.refusal(project.rescore)
    assert "are another target's" in project.cli("baseline", code=2).stderr
    assert [change.field for change in project.rescore(run_id).changes] == ["target.editedSinceAnswers"]
    project.cli("baseline", run_id)


def test_a_prompt_that_git_ignores_is_in_the_baseline_only_as_a_hash(project):
    project.write(".gitignore", "private.md\n")
    project.write("private.md", "The margin is 40%.")
    project.suite(passing(2), target={"model": "main", "systemPromptFile": "private.md"})
    project.commit()
    project.run()
    assert "margin" not in project.baseline.read_text()
    assert project.run().changes == []
    project.write("private.md", "The margin is 45%.")
    assert [change.field for change in project.run().changes] == ["systemPrompt"]
    assert "margin" not in project.baseline.read_text()


def test_so_is_a_prompt_in_a_class_that_git_ignores(project):
    project.write(".gitignore", "c.ic.yaml\n")
    project.prompt("The margin is 40%.")
    project.suite(passing(2))
    project.commit()
    project.run()
    assert "margin" not in project.baseline.read_text()


READS_FILES = """
import pathlib, sys
sys.path.insert(0, str(pathlib.Path(__file__).parent.parent / "vendored"))
import wording

def f(question):
    return wording.START + (pathlib.Path(__file__).parent.parent / "prompt.txt").read_text()
"""


@pytest.mark.parametrize(
    ("name", "content", "parts"),
    [
        ("prompt.txt", "no", ["files.prompt.txt"]),
        ("vendored/wording.py", "START = 'Well, '", ["files.vendored/wording.py"]),
        (".env", "MOOD=bad", []),
    ],
)
def test_reuse_asks_afresh_after_an_edit_to_what_a_function_read(project, name, content, parts):
    project.write("prompt.txt", "ok")
    project.write("vendored/wording.py", "START = ''")
    project.write(".env", "MOOD=good")
    project.capability("t", READS_FILES)
    project.suite(passing(2), target="t")
    project.run()
    project.write("unread.txt", "Something else.")
    assert project.run(reuse=True).counts.reused == 2
    project.write(name, content)
    assert stale_parts(project) == parts
    assert project.run(reuse=True).counts.reused == 0


@pytest.mark.parametrize("edit", ["port", "path", "header"])
def test_reuse_asks_afresh_where_the_model_is_reached_another_way(project, server, make_server, edit):
    project.suite(passing(2))
    project.run()
    project.profile(concurrency=3, timeoutSeconds=9)
    assert project.run(reuse=True).counts.reused == 2
    ways = {
        "port": {"baseUrl": make_server().url},
        "path": {"baseUrl": f"{server.origin}/next/v1"},
        "header": {"headers": {"X-Release": "next"}},
    }
    project.profile(**ways[edit])
    assert project.run(reuse=True).counts.reused == 0


def test_reuse_asks_afresh_after_a_change_to_a_variable_that_a_function_names(project, monkeypatch):
    monkeypatch.setenv("SHOP_REPLY", "ok")
    project.capability("t", "import os\ndef f(question):\n    return os.environ['SHOP_REPLY']\n")
    project.suite(passing(2), target="t")
    project.run()
    monkeypatch.setenv("UNRELATED", "1")
    assert project.run(reuse=True).counts.reused == 2
    monkeypatch.setenv("SHOP_REPLY", "no")
    assert not project.run(reuse=True).passed


@pytest.mark.parametrize("has_own_python", [False, True])
def test_reuse_asks_afresh_after_a_package_is_upgraded(project, monkeypatch, has_own_python):
    environment = project.root / ".venv"
    venv.create(environment, symlinks=True)
    (packages,) = environment.glob("lib/*/site-packages")
    if not has_own_python:
        monkeypatch.syspath_prepend(packages)
    (packages / "shop-1.0.dist-info").mkdir()
    interpreter = {"interpreter": ".venv/bin/python"} if has_own_python else {}
    project.capability("t", "def f(question):\n    return 'ok'\n", **interpreter)
    project.suite(passing(2), target="t")
    project.run()
    assert project.run(reuse=True).counts.reused == 2
    (packages / "shop-1.0.dist-info").rename(packages / "shop-2.0.dist-info")
    assert project.run(reuse=True).counts.reused == 0


def test_reuse_asks_a_function_afresh_that_calls_a_service_itself(project, server):
    server.answer = Reply("ok")
    code = f"from urllib.request import urlopen\ndef f(question): return urlopen('{server.url}').read().decode()"
    project.capability("t", code)
    project.suite(passing(2), target="t")
    assert project.run().passed
    server.answer = Reply("no")
    assert not project.run(reuse=True).passed


def test_a_result_is_stale_after_a_case_is_skipped_and_a_trial_only_for_its_own_cases(project):
    first, second = passing(2)
    project.suite([first, second])
    project.run()
    project.cases([first, second | {"skip": True}])
    assert stale_parts(project) == ["1 case"]
    project.run(cases=["c1"])
    assert stale_parts(project) == []
    project.cases([first])
    assert stale_parts(project) == ["1 case"]


def test_a_rescore_that_leaves_out_a_new_case_is_still_held_to_a_whole_runs_rules(project):
    guarded = [row | {"category": "safety", "skip": row["id"] != "c0"} for row in passing(10)]
    project.suite(guarded, thresholds={"assert.pass": {"min": 1, "category": "safety"}})
    assert not project.run().passed
    project.cases([*guarded, case("new", contains="new")])
    assert not project.rescore().passed
    assert stale_parts(project) == ["1 case"]


def test_a_judge_on_its_servers_only_model_is_not_stale(project, server, monkeypatch):
    server.answer = '{"score": 1, "reason": "fine"}'
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    project.profile(model=None, baseUrl=None)
    project.suite([case("a", judge="It is polite.")], engines=["judge"])
    project.run()
    assert stale_parts(project) == []
    project.profile(model="another")
    assert stale_parts(project) == ["model", "checks"]


def test_mending_a_key_in_env_lets_a_run_resume(project, server):
    server.answer = lambda request: "ok" if "right" in request.headers["authorization"] else refuse(401)
    project.profile(apiKeyEnv="SHOP_KEY")
    project.suite([case("a", contains="ok")])
    project.write(".env", "SHOP_KEY=sk-wrong-0123456789")
    assert project.run().status == "error"
    project.write(".env", "SHOP_KEY=sk-right-0123456789")
    assert project.resume().passed


def test_variants_that_a_server_made_the_same_are_not_compared(project, server):
    unsupported = refuse(400, "Unsupported parameter: 'temperature'", param="temperature", code="unsupported_parameter")
    server.answer = lambda request: unsupported if "temperature" in request.body else "ok"
    project.prompt(temperature=0)
    project.suite(passing(2), variants=[{"id": "hot", "temperature": 1}, {"id": "other", "model": "x"}])
    hot, other = project.run(variants=["all"]).variants
    assert not hot.passed
    assert "temperature was not sent" in hot.reason
    assert other.passed
