import json

import pytest

from tests.support.project import case, passing

C_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def test_a_decision_is_one_changed_line_and_holds_for_that_answer(project, server):
    project.suite([*passing(1), case("open", "hello")], samples=3)
    project.run()
    project.commit()
    (row,) = project.json("awaiting")
    assert row.items() >= {"kind": "answer", "suite": "s", "caseId": "open", "output": "hello", "count": 3}.items()
    assert "PASS" in project.cli("decide", row["id"], "pass", "--note", "fine").stdout

    old, new = [text[1:] for text in project.git("diff", "-U0").splitlines() if text[:2] in ("-{", "+{")]
    assert new.startswith(old[:-1] + ', "decisions": [')
    (decision,) = json.loads(new)["decisions"]
    assert list(decision) == ["output", "inputHash", "verdict", "note", "by", "at"]
    assert (decision["note"], decision["by"]) == ("fine", "test")
    assert project.results().rows() == []
    assert project.run().counts.awaiting == 0
    server.answer = "ok, another"
    assert project.run().counts.awaiting == 1


def test_a_changed_input_asks_again_unless_the_decision_has_no_hash(project, server):
    server.answer = "same"
    decided = [{"output": "same", "verdict": "pass"}]
    project.suite([case("a") | {"decisions": decided}, case("b") | {"decisions": [decided[0] | {"inputHash": "old"}]}])
    project.run()
    assert [row.case.id for row in project.results().rows()] == ["b"]


def test_a_rejection_fails_the_gate_at_once_and_in_later_runs(project, server):
    project.suite([*passing(1), case("first"), case("open")])
    assert project.run().passed
    said = project.cli("decide", project.results().rows()[1].id, "fail").stdout
    assert "FAIL s: a person rejected 1 answer" in said
    assert (project.json("history")[0]["pass"], len(server.requests)) == (False, 3)
    result = project.run()
    assert (result.passed, result.counts.rejected, result.metrics["assert.pass"].n) == (False, 1, 1)

    server.answer = "ok, reworded"
    assert project.run().passed
    assert [(row["caseId"], row["rejectedBefore"]) for row in project.json("awaiting")] == [
        ("open", True),
        ("first", False),
    ]


def test_a_persons_pass_never_overrides_an_engine(project):
    project.suite([case("a", contains="never") | {"decisions": [{"output": "a", "verdict": "pass"}]}])
    assert not project.run().passed


def test_json_answers_are_the_same_whatever_their_key_order(project):
    project.capability("echo", "def f(p): return p")
    decided = {"decisions": [{"output": {"b": 2, "a": 1}, "verdict": "pass"}, {"output": "1", "verdict": "pass"}]}
    project.suite([case("map", {"a": 1, "b": 2}) | decided, case("number", 1) | decided], target="echo")
    project.run()
    assert [row.case.id for row in project.results().rows()] == ["number"]


def test_text_survives_the_c_locale(project, server):
    project.suite([])
    project.dataset.write_bytes(line := '{"id": "ż", "input": "Łódź 東京"}'.encode())
    project.cli("run", code=1, env=C_LOCALE)
    assert server.requests[0].question == "Łódź 東京"
    project.cli(
        "decide", project.json("awaiting", env=C_LOCALE)[0]["id"], "pass", "--note", "żółć", env={"LC_ALL": "C"}
    )
    written = project.dataset.read_bytes()
    assert written.startswith(line[:-1] + ', "decisions": [{"output": "Łódź 東京"'.encode())
    assert '"note": "żółć"'.encode() in written


def test_a_lone_surrogate_is_stored_shown_judged_and_decided(project, server):
    server.answer = "half \ud83d"
    project.suite([case("judged", regex="half", minWords=1), case("open")])
    project.cli("run")
    assert "half \\ud83d" in project.cli("show").stdout
    project.cli("decide", project.json("awaiting")[0]["id"], "pass")
    counts = project.run().counts
    assert counts.decided == 1
    assert counts.judged == 1


def test_a_read_only_dataset_keeps_its_row_in_the_list(project):
    project.suite([case("a")])
    project.run()
    project.dataset.chmod(0o444)
    (row,) = project.results().rows()
    assert "read-only" in project.cli("decide", row.id, "pass", code=2).stderr
    assert [each.id for each in project.results().rows()] == [row.id]


def test_agreement_counts_each_decided_answer_once(project):
    table = [("ok", "pass")] * 20 + [("ok", "fail")] * 5 + [("no", "pass")] * 10 + [("no", "fail")] * 15
    decided = [
        case(n, a, contains="ok") | {"decisions": [{"output": a, "verdict": v}]} for n, (a, v) in enumerate(table)
    ]
    project.suite([*decided, *passing(3)], samples=2)
    project.run()
    found = project.json("agreement", "s")["assert"]
    assert (found["n"], found["agreement"], found["kappa"]) == (50, pytest.approx(0.7), pytest.approx(0.4))
    assert len(found["differ"]) == 15
    assert "70.0%" in project.cli("agreement", "s").stdout
