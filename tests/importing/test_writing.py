import errno
import json
import os

import pytest

from punica_evals_tui.datatypes.errors import Unfinished
from punica_evals_tui.workspace import file_edits
from punica_evals_tui.workspace.workspace import Workspace
from tests.support.importing import bring, jsonl, lines_of, refused, say
from tests.support.project import case

CSV = "question,answer\nPeru?,Lima\n"


def test_a_json_suite_gives_the_same_figures_once_imported(project):
    prompts = [{"id": "a", "prompt": "yes", "expect": {"contains": ["no"]}}, {"id": "b", "prompt": "b"}]
    project.write("e.py", "def evaluate(p): return {'scores': {'size': len(p['output'])}}")
    bring(project, json.dumps({"model": "x", "evaluator": "e.py", "prompts": prompts}), "in.json")
    direct, imported = project.run("in.json"), project.run("new")
    assert {n: m.mean for n, m in imported.metrics.items()} == {n: m.mean for n, m in direct.metrics.items()}
    assert (imported.passed, imported.target["model"], imported.metrics["size"].mean) == (False, "x", 2)


OLD = "id: s, target: {kind: instructionClass, id: c}, dataset: .punica/evals/s.jsonl"


@pytest.mark.parametrize(
    "text",
    [
        f"# top\nsuites:   # why\n    - {{{OLD}}}  # tail\n      # inner\n\n# about this\nbaseline:   b.json\n",
        f"\ufeffsuites:\r\n- {{{OLD}}}\r\n# end",
        f"suites:\n  - {{{OLD}}}",
        f"suites: [{{{OLD}}}]  # flow\n",
        "suites: []  # none yet\n",
        "suites:\n# none yet\nversion: 1\n",
        "# only a comment",
    ],
    ids=range(7),
)
def test_evals_yaml_only_gains_text(project, text):
    project.cases([case("a")])
    project.write(".punica/evals.yaml", text.encode())
    bring(project, CSV)
    remaining = iter(project.evals.read_bytes())
    assert all(byte in remaining for byte in text.encode())
    assert Workspace(project.root).suite_ids == ["s"] * (OLD in text) + ["new"]


@pytest.mark.parametrize("failing", range(4))
def test_a_failed_write_leaves_nothing_behind(bare, monkeypatch, failing):
    writes, write = iter(range(4)), file_edits.write_atomically

    def until_the_disk_is_full(path, data, **options):
        if next(writes) == failing:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, data, **options)

    monkeypatch.setattr(file_edits, "write_atomically", until_the_disk_is_full)
    with pytest.raises(Unfinished, match="Nothing was changed"):
        say(bare, json.dumps({"evaluator": "e.py", "prompts": [{"id": "a", "prompt": "a"}]}), "in.json")
    assert [path.name for path in bare.root.iterdir()] == ["in.json"]


def test_an_edit_made_meanwhile_is_kept_and_the_import_taken_back(project, monkeypatch):
    project.suite([case("a")])
    project.capability("other", command=["true"])
    before, write = project.stored(), file_edits.write_atomically

    def edit_first(path, data, **options):
        if path == project.evals:
            path.write_text(path.read_text() + "# mine")
        return write(path, data, **options)

    monkeypatch.setattr(file_edits, "write_atomically", edit_first)
    suite = json.dumps({"evaluator": "e.py", "prompts": [{"id": "a", "prompt": "a"}]})
    assert "has changed meanwhile" in project.refusal(lambda: say(project, suite, "in.json"))
    assert project.evals.read_text().endswith("# mine")
    assert project.stored().replace("# mine", "") == before


def test_a_read_only_evals_yaml_is_refused(project):
    project.suite([case("a")])
    project.evals.chmod(0o444)
    assert "read-only" in refused(project, CSV)


def test_a_json_suite_takes_no_field_flags(project):
    assert "fixed fields" in refused(project, '{"prompts": []}', "in.json", input="a")


def test_append_adds_new_ids_and_changes_no_byte(project):
    bring(project, "id,question,answer\na,Peru?,Lima\n")
    dataset = project.root / ".punica/evals/new.jsonl"
    mine = b'\xef\xbb\xbf\r\n{"id":"a", "input":"Peru?","expect":{"contains":"Lim"},"decisions":[]}'
    dataset.write_bytes(mine)
    config, grown = project.evals.read_bytes(), "id,question,answer\nb,Chile?,Santiago\na,Peru?,Lima\n"
    said = say(project, grown, append=True)
    after = mine + b'\r\n{"id": "b", "input": "Chile?", "expect": {"contains": ["Santiago"], "match": "words"}}\r\n'
    assert (dataset.read_bytes(), project.evals.read_bytes()) == (after, config)
    assert "another expectation or category: a" in said
    assert "added 0 cases" in say(project, grown, append=True)
    assert dataset.read_bytes() == after


def test_append_tells_numbered_rows_apart_by_their_content(project):
    bring(project, "question\na\nb\n")
    for _ in range(2):
        say(project, "question\nc\nb\nd\n", append=True)
    assert [(line["id"], line["input"]) for line in lines_of(project)] == [(1, "a"), (2, "b"), (3, "c"), (4, "d")]


def test_append_refuses_a_known_id_with_another_input(project):
    bring(project, "id,question\n1,a\n")
    said = refused(project, "id,question\n2,b\n1,c\n", append=True)
    assert all(part in said for part in ("in.csv:3: the suite already has the id '1', with another input", "--id ''"))
    assert [line["id"] for line in bring(project, "id,question\n1,c\n", append=True, id="")] == ["1", 2]


def test_append_keeps_to_what_the_suite_can_check(project):
    assert "no suite 'new'" in refused(project, CSV, append=True)
    bring(project, "question,label\na,spam\nb,ham\n")
    assert bring(project, "question,answer\nc,Spam\n", append=True)[-1]["expect"] == {"label": "Spam"}
    assert "in.csv:2: 'eggs' is not one of the suite's labels" in refused(
        project, "question,label\nd,eggs\n", append=True
    )
    assert "need the engine 'assert'" in refused(project, CSV, append=True, expect_as="equals")
    assert "an object of a" in refused(project, jsonl({"input": {"a": 1}}), "in.jsonl", append=True)
    assert "Leave out --output" in refused(project, CSV, append=True, output="answer")


def test_a_new_suite_has_a_floor_and_guards_against_a_drop(bare):
    say(bare, CSV)
    thresholds = Workspace(bare.root).config.suites[0].rules().thresholds
    assert thresholds["target.okRate"].min == 1
    assert thresholds["assert.pass"].min == 0.8
    assert thresholds["assert.pass"].no_regression


def test_a_json_suites_rubrics_are_graded_once_imported(project, server):
    say(project, json.dumps({"prompts": [{"id": "a", "prompt": "Hello", "judge": "Is it rude?"}]}), "in.json")
    for verdict in (False, True):
        graded = json.dumps({"reason": "I read it.", "score": 0.9 if verdict else 0, "pass": verdict})
        server.answer = lambda request, graded=graded: "Hi." if request.question == "Hello" else graded
        result = project.run("new")
        assert result.passed == verdict, result.reason


@pytest.mark.parametrize("header", ["id", "other"])
def test_append_takes_a_repeated_row_once(project, header):
    bring(project, f"{header},question,answer\n1,Peru?,Lima\n")
    more = f"{header},question,answer\n" + "2,Ecuador?,Quito\n" * 2
    assert [line["input"] for line in bring(project, more, append=True)] == ["Peru?", "Ecuador?"]
