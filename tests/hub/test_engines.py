import json
import shutil

import pytest

from tests.support.project import case, passing
from tests.support.server import say


def test_an_engine_gets_five_fields_and_then_its_options_verbatim(project, server):
    server.answer = say("<think>hm</think>\nHi")
    project.engine("spy", "{'pass': True, 'detail': p}")
    options = {"nested": {"a": [1, None]}, "suite": "overridden"}
    project.suite([case(7, "q", any="thing")], engines=[{"id": "spy", "options": options}])
    project.run()
    payload = project.samples()[0].verdicts["spy"].detail
    call = payload["target"].pop("call")
    target = {"kind": "instructionClass", "id": "c"}
    assert payload == {"output": "Hi", "expect": {"any": "thing"}, "caseId": "7", "target": target, **options}
    assert (call["input"], call["model"], call["finishReason"], call["costUsd"]) == ("q", "m", "stop", None)
    assert (call["usage"], call["latencyMs"] >= 0) == ({"inputTokens": 10, "outputTokens": 5}, True)


def test_an_engine_in_another_language_scores_and_a_bare_verdict_has_no_rows(project):
    project.write("size.sh", """if grep -q '"output": "ok'; then echo '{"scores": {"sh.ok": 1}}'; else echo null; fi""")
    project.capability("evals.sh.score", command=[shutil.which("sh"), "size.sh"])
    project.capability("evals.bare.score", command=["echo", '{"pass": false, "reason": "too curt"}'])
    project.suite([*passing(2), case("other")], engines=["sh", "bare"])
    result = project.run()
    assert {name: metric.n for name, metric in result.metrics.items()} == {"sh.ok": 2, "target.okRate": 3}
    assert result.verdicts["bare"] == {"pass": 0, "fail": 3, "declined": 0}
    assert result.reason == "bare failed 3 answers"


@pytest.mark.parametrize(
    "answer",
    [
        "{'scores': {'x': float('nan')}}",
        "{'scores': {'x': float('inf')}, 'pass': True}",
        "{'scores': {'x': 10**400}}",
        "{'scores': {'x': '1'}}",
        "{'scores': {'x': True}}",
        "{'scores': {'x': None}}",
        "{'scores': [1]}",
        "{'pass': 'false'}",
        "True",
        "{'scores': {'target.okRate': 1}}",
        "{'scores': {'assert.pass': 1}}",
        "__import__('time').sleep(5)",
        "__import__('sys').exit(0)",
    ],
)
def test_a_malformed_answer_is_an_engine_error(project, answer):
    project.engine("e", answer, timeoutSeconds=1)
    project.suite(passing(1), engines=["assert", "e"])
    result = project.run()
    assert (result.passed, result.counts.engine_errors, result.counts.awaiting) == (False, 1, 0)
    assert "x" not in result.metrics


@pytest.mark.parametrize("answer", ["None", "{}", "{'reason': 'not mine', 'scores': {}}"])
def test_an_engine_may_decline(project, answer):
    project.engine("e", answer)
    project.suite([case("a")], engines=["e"])
    assert project.run().counts.awaiting == 1


def test_an_engine_cannot_change_what_the_next_one_sees(project):
    project.engine("vandal", "p['expect'].clear()")
    project.suite([case("a", contains="never")], engines=["vandal", "assert"], samples=2)
    assert project.run().metrics["assert.pass"].mean == 0


def test_another_function_of_the_same_file_is_a_change_where_the_baseline_names_the_earlier_one(project):
    project.write("e.py", "def f(p): return {'pass': True}\ndef g(p): return {'pass': True}")
    project.capability("evals.e.score", python="e.py:f")
    project.suite([case("a")], engines=["e"])
    project.run()
    project.capability("evals.e.score", python="e.py:g")
    assert [change.field for change in project.run(update_baseline=False).changes] == ["engines.e.python"]
    baseline = json.loads(project.baseline.read_text())
    del baseline["suites"]["s"]["engineSettings"]["e"]["python"]
    project.baseline.write_text(json.dumps(baseline))
    assert project.run().changes == []


def test_an_engines_check_can_refuse_expectations_but_only_in_a_run(project, server):
    project.engine("e", "None")
    project.capability(
        "evals.e.check", "def f(p): return {'problems': [{'caseId': c['caseId'], 'message': 'no'} for c in p['cases']]}"
    )
    project.suite([case("a")], engines=["e"])
    assert "only a run calls it" in project.cli("check").stdout
    assert project.refusal() == ".punica/evals/s.jsonl:1: case 'a': no"
    assert server.requests == []
