"""The pages on CI, the gate and variants do what they say."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.docs import BLOCK, ROOT, follow, page
from tests.support.project import passing

WORKFLOWS = {Path(file).stem: yaml.safe_load(body) for file, _, body in BLOCK.findall(page("ci.md")) if file}


def job_passes(name, project):
    """Runs the job's commands as GitHub would, with the product installed already."""
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT),
        "GITHUB_STEP_SUMMARY": str(project.root.parent / "summary.md"),
    }
    passed = True
    for step in WORKFLOWS[name]["jobs"][name]["steps"]:
        if "run" in step and not step["run"].startswith("pip") and (passed or step.get("if") == "always()"):
            passed &= not subprocess.run(["bash", "-ec", step["run"]], cwd=project.root, env=env).returncode
    return passed


def test_mains_job_commits_new_cases_and_a_branch_that_breaks_them_fails(project, server, tmp_path):
    project.suite(passing(10), thresholds={"assert.pass": {"min": 0.3, "noRegression": True}})
    project.run()
    project.cases(passing(20))
    project.commit()
    project.git("init", "-q", "--bare", str(tmp_path / "origin"))
    project.git("remote", "add", "origin", str(tmp_path / "origin"))
    project.git("push", "-qu", "origin", "main")
    assert job_passes("baseline", project)
    assert '"c19"' in project.git("show", "origin/main:.punica/evals/baseline.json")
    assert job_passes("evals", project)

    server.answer = lambda request: "ok" if int(request.question[3:]) < 10 else "no"
    assert not job_passes("evals", project)


def test_a_failing_night_still_draws_its_history(project, server):
    project.suite(passing(2))
    server.answer = "no"
    assert not job_passes("nightly", project)
    assert "<svg" in (project.root / "history.html").read_text()
    assert not project.baseline.exists()


@pytest.mark.parametrize(("action", "oldest"), [("checkout", 5), ("setup-python", 6), ("upload-artifact", 6)])
def test_no_action_is_on_a_retired_node(action, oldest):
    assert min(map(int, re.findall(rf"actions/{action}@v(\d+)", page("ci.md")))) >= oldest


def test_the_probe_example_runs(bare):
    assert "To catch refusal" in follow("gate.md", bare, "Probe")[-1]


def test_the_page_on_variants_runs(bare, server, monkeypatch):
    monkeypatch.setenv("OPENAI_MODEL", "m")
    server.answer = lambda request: request.body["messages"][0]["content"].split("facts.\n")[-1]
    bare.cli("init")
    variants, compared, _ = follow("variants.md", bare)
    assert re.search(r"\n  terse +FAIL", variants)
    assert ":cold" in compared
