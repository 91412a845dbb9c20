"""Each of tests/fixtures/format-N was written by a release. Never regenerate one: add a folder beside it."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from punica_evals_tui.datatypes.cases import answer_hash
from punica_evals_tui.datatypes.jsontext import digest
from punica_evals_tui.hub.running.today import stale
from punica_evals_tui.hub.targets.resolving import Callables
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.history import make_baseline, prune, recent_results
from punica_evals_tui.store import run_file
from tests.support.project import case, passing, strict_json

FIXTURE = Path(__file__).parent.parent / "fixtures" / "format-1"


def copied(fixture, project):
    shutil.copytree(fixture, project.root, dirs_exist_ok=True)
    (project.root / "dot-punica").rename(project.root / ".punica")
    return project


@pytest.fixture
def stored(bare):
    return copied(FIXTURE, bare)


def holds(new, old):
    """Objects may have gained keys."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return isinstance(new, list) and len(new) == len(old) and all(map(holds, new, old))
    return new == old


def files_of(project):
    return {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file()}


def facts(name):
    """What the release that wrote the fixture printed as JSON, without its sentences."""
    text = (FIXTURE.parent / "format-1-printed" / f"{name}.json.txt").read_text()
    return json.loads(f"[{','.join(text.splitlines())}]" if name.startswith(("show", "audit")) else text)


@pytest.mark.parametrize("command", ["show latest", "show latest~1", "audit latest", "audit latest~1"])
def test_a_version_1_record_has_all_its_samples_and_calls(stored, command):
    before = files_of(stored)
    assert holds(stored.json_lines(*command.split()), facts(command.replace(" ", "-").replace("~", "-")))
    assert before.items() <= files_of(stored).items()


def test_a_version_1_workspace_has_all_its_figures_and_undecided_answers(stored):
    history = [{key: value for key, value in run.items() if key != "reason"} for run in facts("history")]
    assert holds(stored.json("history"), history)
    assert holds(stored.json("awaiting", "--all"), facts("awaiting"))


def test_a_version_1_result_gains_the_facts_that_follow_from_it(stored):
    figures = stored.state().record.result()
    assert figures.counts.answered_cases == 4
    assert figures.metrics["assert.pass"].baseline_cases == 2


def test_a_version_1_record_opens_in_a_folder_that_cannot_be_written(stored, monkeypatch):
    connect = run_file._connect

    def read_only(address):
        return connect(f"{address}?mode=ro" if address.endswith(".new") else address)

    monkeypatch.setattr(run_file, "_connect", read_only)
    before = files_of(stored)
    assert len(stored.samples()) == 8
    assert files_of(stored) == before


def test_a_version_1_run_is_rescored_and_compared_with_a_new_one(stored):
    before = files_of(stored)
    (rescored,) = stored.json("rescore", "latest~1", "--approve", "evals.size.score")["suites"]
    new = stored.run(approve=["evals.size.score"])
    compared = stored.state().against(stored.state("20261225-174145-68734")).metrics["assert.pass"]
    assert (rescored["metrics"]["assert.pass"]["mean"], new.changes) == (0.5, [])
    assert (compared.change, compared.paired, compared.delta) == ("same", 2, 0)
    assert before.items() <= files_of(stored).items()


def test_a_version_1_run_resumes_against_its_version_1_baseline(stored):
    before = files_of(stored)
    (result,) = stored.json("resume", "--approve", "evals.size.score")["suites"]
    metric = result["metrics"]["assert.pass"]
    assert (metric["baseline"], metric["change"], metric["paired"], result["changes"]) == (0.5, "same", 2, [])
    assert sum(row["capability"] == "shout" for row in stored.json_lines("audit")) == 8
    assert before.items() <= files_of(stored).items()


def test_a_version_2_workspace_opens_whole_and_resumes_from_its_steps(bare):
    project = copied(FIXTURE.with_name("format-2"), bare)
    first = project.state("first")
    (message,) = {sample.trace.messages[0].text for sample in first.samples_of("right")}
    assert (first.result.passed, message, first.samples_of("right")[0].output) == (
        True,
        "Be brief.",
        "Łódź has shipped",
    )
    assert [first.marks(name)[0] for name in first.case_ids] == ["pass", "fail", "pass", "awaiting"]
    assert (project.state().result.status, len(project.state().approvals)) == ("error", 8)

    result = project.resume(approve=["notify"])
    metric = result.metrics["assert.pass"]
    assert (result.passed, metric.change, metric.paired, result.changes) == (True, "same", 2, [])
    assert (result.variants[0].metrics["assert.pass"].mean, result.counts.decided) == (0, 1)
    assert sum(row["capability"] == "look_up" for row in project.audit()) == 8


def test_a_version_3_workspace_opens_whole(bare):
    project = copied(FIXTURE.with_name("format-3"), bare)
    first, latest = project.state("first"), project.state()
    (chat,) = first.samples_of("chat")
    assert [message.text for message in chat.trace.messages[-2:]] == ["question 11", "Noted: question 11"]
    assert len(chat.trace.messages) == 26
    assert first.samples_of("long")[0].output == "Noted: " + "Łódź " * 500
    assert latest.result.counts.decided == 1

    result = project.run()
    assert result.changes == []
    assert result.baseline_run_id == first.header.id
    assert result.metrics["assert.pass"].paired == 3
    assert project.state().record.baseline().run_of("later") == latest.header.id


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-2-model", "format-3"])
def test_no_stored_run_is_stale_where_nothing_changed(bare, name):
    bench = Workbench(copied(FIXTURE.with_name(name), bare).root)
    workspace = bench.workspace()
    assert workspace.suite_ids
    for suite in workspace.suite_ids:
        assert stale(bench.store.last_whole(suite), workspace.suite(suite), Callables.of(workspace)).parts == []


def test_a_version_2_baseline_of_a_prompt_and_its_judge_shows_no_change(bare, server):
    project = copied(FIXTURE.with_name("format-2-model"), bare)
    profiles = project.root / ".punica/llm-profiles.yaml"
    profiles.write_text(profiles.read_text().replace("http://127.0.0.1:24001/v1", server.url))
    server.in_turn("Hello!", '{"reason": "It is polite.", "score": 1}')
    result = project.run("prompt")
    assert result.changes == []
    assert result.metrics["judge.score"].paired == 1


def test_the_hash_in_decisions_and_baselines_never_changes():
    assert digest({"b": ["Łódź", 1.5], "a": None}) == "5ae3191449d7d950"
    assert (answer_hash("Łódź"), answer_hash(1, ({"name": "f", "arguments": {}},))) == (
        1870020950959493340,
        -6244000824666987277,
    )


def test_everything_that_we_write_has_a_version(project):
    project.suite(passing(2))
    folder = project.root / ".punica/runs" / project.run().run_id
    assert strict_json(project.baseline.read_text())["version"] == 1
    assert sorted(path.name for path in folder.iterdir()) == ["lock", "run.db"]
    with closing(sqlite3.connect(folder / "run.db")) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (3,)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ('{"version": 2, "suites": {}}', "a newer release wrote this"),
        ('{\n<<<<<<< HEAD\n"version": 1\n=======\n>>>>>>> x\n}', "baseline.json:2: the baseline holds merge-conflict"),
        ('{"version": 1, "suites": {"s": {"runId": 5}}}', "damaged"),
        ("", "damaged"),
    ],
)
def test_an_unreadable_baseline_is_overwritten_only_by_force(project, server, content, said):
    project.suite(passing(1))
    project.baseline.write_text(content)
    assert said in project.refusal()
    assert server.requests == []
    assert said in project.run(no_baseline=True).warnings[0]
    bench = Workbench(project.root)
    assert "baseline --force" in project.refusal(lambda: make_baseline(bench, [project.state()]))
    assert project.baseline.read_text() == content
    make_baseline(bench, [project.state()], force=True)
    assert project.run().metrics["assert.pass"].change == "same"


def test_a_newer_run_record_is_named_and_left_alone(project):
    project.suite(passing(1))
    project.run()
    file = project.root / ".punica/runs" / project.run().run_id / "run.db"
    with closing(sqlite3.connect(file)) as connection:
        connection.execute("PRAGMA user_version = 99")
    newer = file.read_bytes()
    assert "a newer release" in project.refusal(project.resume)
    assert prune(Workbench(project.root), 0, dry=False)[0] == []
    assert file.read_bytes() == newer


@pytest.mark.parametrize(("name", "content"), [("run.db", ""), ("run.db", "not a database"), ("run.json", "{")])
def test_a_damaged_old_record_is_skipped_with_a_warning_and_can_be_pruned(project, name, content):
    project.suite([*passing(1), case("open")])
    project.write(f".punica/runs/20200101-000000-00000/{name}", content)
    good, bench = project.run().run_id, Workbench(project.root)
    results, (warning,) = recent_results(bench, None, 30)
    assert ([result.run_id for result in results], project.results().awaiting_count) == ([good], 1)
    assert "run 20200101-000000-00000 was skipped" in warning
    assert prune(bench, 0, dry=False)[0] == ["20200101-000000-00000"]


def test_a_damaged_latest_record_is_never_passed_over_for_an_older_one(project):
    project.suite(passing(1))
    project.run()
    project.write(".punica/runs/29990101-000000-00000/run.db", "")
    assert "damaged" in project.refusal(project.resume)
    assert "was skipped" in project.cli("history").stderr


def test_run_records_stay_out_of_git(project):
    project.suite(passing(1))
    project.commit()
    project.run()
    assert project.git("status", "--porcelain") == "?? .punica/evals/baseline.json\n"


def test_a_guard_never_passes_against_a_baseline_that_cannot_be_read(project):
    project.suite(passing(1), thresholds={"assert.pass": {"noRegression": True}})
    project.baseline.write_text("<<<<<<< HEAD")
    result = project.run(no_baseline=True)
    assert (result.passed, result.reason) == (False, "assert.pass has noRegression, but the baseline can't be read")
