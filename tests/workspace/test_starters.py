"""Creating a starter never changes what a user wrote. tests/test_recipes.py runs each one."""

import pytest

from punica_evals_tui.datatypes.starters import KINDS
from punica_evals_tui.importing.starting import create_starter, starter_files
from punica_evals_tui.workspace.workspace import Workspace
from tests.support.project import passing


def files(project):
    paths = (path for path in project.root.rglob("*") if path.is_file() and "runs" not in path.parts)
    return {path.relative_to(project.root).as_posix(): path.read_bytes() for path in paths}


def only_inserted(before, after):
    same = next((at for at, pair in enumerate(zip(before, after, strict=False)) if pair[0] != pair[1]), len(before))
    return after.endswith(before[same:])


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_every_kind_joins_a_workspace_with_its_comments(project, line_end):
    project.capability("mine", "def f(p): return p")
    project.suite(passing(1), top={"baselineUpdate": "manual"})
    (project.root / ".punica/llm-profiles.yaml").unlink()
    project.evals.write_bytes(
        b"# Ours.\n".replace(b"\n", line_end) + project.evals.read_bytes().replace(b"\n", line_end)
    )
    before = files(project)
    for kind in KINDS:
        create_starter(project.root, kind)
    after = files(project)
    assert all(only_inserted(before[name], after[name]) for name in before)
    workspace = Workspace(project.root)
    assert workspace.problems == []
    assert workspace.suite_ids == ["s", *KINDS]
    assert workspace.profiles.default.id == "openai"
    for kind in KINDS:
        suite = starter_files("local", kind)[".punica/evals.yaml"].partition("suites:\n")[2]
        comments = [line[line.index("# ") :] for line in suite.splitlines() if "# " in line]
        assert [comment for comment in comments if comment not in project.evals.read_text()] == []


def test_adding_a_kind_again_changes_nothing(bare):
    create_starter(bare.root, "rag")
    bare.write(".punica/targets/rag.py", "# mine")
    before = files(bare)
    assert "already has a suite 'rag'" in create_starter(bare.root, "rag").notes[0]
    assert files(bare) == before


def test_a_suite_that_was_deleted_comes_back_beside_its_files(bare):
    create_starter(bare.root, "agent")
    bare.evals.write_text("")
    assert create_starter(bare.root, "agent").extended == [".punica/evals.yaml"]
    workspace = Workspace(bare.root)
    assert (workspace.problems, workspace.suite_ids) == ([], ["agent"])


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("evals/agent.jsonl", '{"id": 1, "input": "mine"}', "agent.jsonl: the starter needs this file's name"),
        ("capabilities.yaml", "capabilities:\n- {id: orders.find, command: [cat]}", "yaml:2: the starter needs"),
        ("evals.yaml", "suites: [", "evals.yaml:1"),
    ],
)
def test_a_name_that_is_taken_or_a_broken_file_changes_nothing(project, name, content, said):
    project.suite(passing(1))
    project.write(f".punica/{name}", content)
    before = files(project)
    assert said in project.refusal(lambda: create_starter(project.root, "agent"))
    assert files(project) == before


def test_a_read_only_evals_file_leaves_no_other_file_behind(project):
    project.suite(passing(1))
    project.evals.chmod(0o444)
    before = files(project)
    assert "read-only" in project.refusal(lambda: create_starter(project.root, "rag"))
    assert files(project) == before


def test_an_unknown_kind_is_refused(bare):
    assert "Did you mean 'classifier'" in bare.refusal(lambda: create_starter(bare.root, "classify"))
