"""What `prune` keeps, and what does not count as damage."""

import resource
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.history import prune, recent_results
from punica_evals_tui.store import run_file
from tests.support.project import case, passing


def database_of(project, run_id):
    return project.root / ".punica/runs" / run_id / "run.db"


def pruned(project):
    return prune(Workbench(project.root), 0, dry=False)[0]


def test_prune_keeps_what_the_baseline_and_undecided_answers_need(project):
    project.suite([*passing(1), case("open")])
    baseline, *others, latest = [project.run(no_baseline=n > 0).run_id for n in range(4)]
    assert len(project.json("prune", "--keep", 0, "--dry-run")["removed"]) == 2
    assert sorted(project.json("prune", "--keep", 0)["removed"]) == others
    assert [run["runId"] for run in project.json("history")] == [latest, baseline]
    assert len(project.json("awaiting")) == 1


def test_prune_keeps_a_run_with_a_label(project):
    project.suite(passing(1))
    _, plain, _ = [project.run(no_baseline=True, label=label).run_id for label in ("release", None, None)]
    assert pruned(project) == [plain]


def test_prune_keeps_the_run_behind_another_branchs_baseline(project):
    project.suite(passing(1))
    project.run()
    project.commit()
    project.git("checkout", "-qb", "work")
    project.prompt("Second.")
    replaced = project.run().run_id
    project.prompt("Third.")
    project.run()
    assert pruned(project) == [replaced]


def test_a_record_that_another_program_has_locked_is_not_damaged(project, monkeypatch):
    monkeypatch.setattr(run_file, "_BUSY_SECONDS", 0.01)
    project.suite(passing(1))
    locked, _ = [project.run(no_baseline=True).run_id for _ in range(2)]
    with closing(sqlite3.connect(database_of(project, locked))) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert pruned(project) == []
        assert "can't be read just now" in project.refusal(lambda: project.state(locked))
    assert pruned(project) == [locked]


def test_the_baselines_run_is_kept_even_when_it_is_damaged(project):
    project.suite(passing(1))
    baseline, _ = [project.run().run_id for _ in range(2)]
    database_of(project, baseline).write_text("not a database")
    assert pruned(project) == []


def test_a_record_in_wal_mode_opens_in_a_folder_that_cannot_be_written(project):
    project.suite(passing(2))
    file = database_of(project, project.run().run_id)
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA journal_mode = WAL")
    # Root can write anywhere, but not even root can make a file behind a link to nowhere.
    for suffix in ("wal", "shm"):
        file.with_name(f"run.db-{suffix}").symlink_to("/missing/file")
    assert len(project.samples()) == 2


@pytest.fixture
def few_open_files():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(list(Path("/dev/fd").iterdir())) + 80, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_open_files_do_not_grow_with_the_history(project, few_open_files):
    project.suite(passing(1))
    folder = database_of(project, project.run().run_id).parent
    for number in range(150):
        copy = shutil.copytree(folder, folder.with_name(f"20200101-000000-{number:05}"))
        with closing(sqlite3.connect(copy / "run.db")) as database, database:
            database.execute("UPDATE run SET header = json_set(header, '$.id', ?)", [copy.name])
    bench = Workbench(project.root)
    held = list(bench.store.newest_first())
    results, warnings = recent_results(bench, None, 1000)
    assert warnings == []
    assert len(results) == len(held) == 151
    assert project.run().passed
    assert len(pruned(project)) == 150


@pytest.mark.parametrize(
    ("settings", "question", "sent", "copies"),
    [
        ({}, "Hello", "Hello", 1),
        ({"userPrompt": "Q: {{ input }}"}, "Hello", "Q: Hello", 2),
        ({}, [{"role": "user", "content": [{"type": "text", "text": "Hello", "cache_control": {}}]}], "Hello", 2),
    ],
    ids=["plain", "template", "blocks"],
)
def test_a_conversation_reads_back_as_sent_and_a_plain_one_is_not_stored(
    project, server, settings, question, sent, copies
):
    server.answer = lambda request: "a rare answer"
    project.prompt("Be brief.", **settings)
    project.suite([case("a", question, contains="rare")], samples=1)
    file = database_of(project, project.run().run_id)
    *asked, answer = project.samples()[0].trace.messages
    assert [message.to_chat() for message in asked] == server.requests[0].body["messages"]
    assert asked[-1].text == sent
    assert answer.text == "a rare answer"
    assert answer.seconds > 0
    with closing(sqlite3.connect(file)) as database:
        ((stored,),) = database.execute("SELECT call || output FROM samples")
    assert stored.count("a rare answer") == copies
