"""Checks that are plain Python functions."""

import pytest

import punica_evals_tui
from tests.support.project import case


def checked(project, code, cases=None, name="polite", **fields):
    project.write("checks.py", code)
    cases = cases or [case("a", "please do"), case("b", "do it")]
    project.suite(cases, engines=[{"python": f"checks.py:{name}"}], **fields)
    result = project.run()
    return result, [sample.verdicts[name] for sample in project.samples()]


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("def polite(output): return 'please' in output", "polite returned False"),
        ("async def polite(*, output): return 'please' in output", "polite returned False"),
        ("def polite(output, word='please', **others): return word in output", "polite returned False"),
        ("def polite(output, /):\n assert 'please' in output, 'too curt'", "too curt"),
        ("async def polite(input):\n assert 'please' in input", "assert 'please' in input"),
        ("def polite(call):\n def model(): return call['model']\n assert 'please' in call['input'], model()", "m"),
    ],
)
def test_a_boolean_or_an_assert_gives_a_verdict(project, code, reason):
    result, (good, bad) = checked(project, code)
    assert (good.passed, bad.passed) == (True, False)
    assert bad.reason == reason
    assert bad.cause
    assert result.metrics["polite.pass"].mean == 0.5
    assert not result.passed


def test_a_number_is_a_score_and_an_engines_answer_is_itself(project):
    result, _ = checked(project, "def polite(output): return len(output)", thresholds={"polite.score": 7})
    assert result.passed
    assert result.metrics["polite.score"].mean == 7
    result, _ = checked(project, "def polite(): return {'scores': {'x': 1}, 'pass': True}", thresholds={"x": 1})
    assert result.passed


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("import re\ndef polite(output):\n assert output\n return re.search('never', output)", "checks.py:2"),
        ("def polite(output):\n 'never' in output", "returned None"),
        ("def polite(output):\n def inner():\n  assert output", "returned None"),
        ("def polite(output): return 'FAIL'", "returned a str"),
        ("def polite(output):\n assert output\n yield", "returned a generator"),
        ("import json\ndef polite(output):\n json.loads(output)", "checks.py:3: JSONDecodeError"),
        ("def polite(output): return float('nan')", "JSON"),
        ("def polite(output): return {'passed': False}", "'passed'"),
    ],
)
def test_anything_else_is_an_error_and_never_a_pass(project, code, said):
    result, verdicts = checked(project, code)
    assert not result.passed
    assert all(said in verdict.error for verdict in verdicts)


def test_it_runs_only_on_cases_with_its_key_where_it_takes_expected(project):
    cases = [case("a", "hi", says="hi"), case("b", "hi", says=None), case("c")]
    _, verdicts = checked(project, "def says(output, expected): return output == expected", cases, "says")
    assert [verdict.passed for verdict in verdicts] == [True, False, None]
    project.suite([case("c")], engines=[{"python": "checks.py:says"}])
    assert "would never run" in project.refusal()


def test_a_key_that_it_does_not_take_fails_the_gate(project):
    result, _ = checked(project, "def polite(output): return True", [case("a", polite="very")])
    assert "'polite'" in result.reason
    assert not result.passed


def test_it_may_decline(project):
    result, _ = checked(project, "def polite(output): return NotImplemented if 'it' in output else True")
    assert result.counts.awaiting == 1


def test_it_can_ask_a_model(project, server):
    code = """
        def polite(output, gateway):
            reply = gateway.invoke_sync("llm.chat", {"messages": [{"role": "user", "content": "yes"}]})
            return reply["output"] == "yes"
    """
    result, _ = checked(project, code)
    assert result.passed
    assert result.engine_spend.calls == 2


@pytest.mark.parametrize("decorator", ["", "@(lambda function: function)"])
def test_an_unknown_parameter_is_refused_with_its_line_before_any_call(project, server, decorator):
    said = project.refusal(lambda: checked(project, f"\n{decorator}\ndef polite(answer=''): return True".lstrip()))
    assert "checks.py:1" in said
    assert "'answer'" in said
    assert server.requests == []


def test_functions_of_one_name_stay_apart_from_each_other_and_from_our_own_check(project):
    project.write("lenient/checks.py", "def label(output): return True")
    project.write("strict/checks.py", "def label(output): return False")
    project.suites(
        project.entry("lenient", [case("a")], engines=[{"python": "lenient/checks.py:label"}]),
        project.entry("strict", [case("a")], engines=[{"python": "strict/checks.py:label"}]),
        project.entry("ours", [case("spam", label="ham"), case("ham", label="spam")], engines=["label"]),
    )
    passed = {suite.id: suite.verdicts["label"]["pass"] for suite in punica_evals_tui.run(root=project.root).suites}
    assert passed == {"lenient": 1, "strict": 0, "ours": 0}


def test_an_assert_that_cannot_fail_is_refused(project):
    said = project.refusal(lambda: checked(project, "def polite(output):\n assert ('please' in output, 'too curt')"))
    assert "checks.py:2: this assert tests a tuple" in said


def test_check_finds_that_without_running_the_code(project):
    project.write("checks.py", "open('ran', 'w')\ndef polite(answer): return True")
    project.suite([case("a")], engines=[{"python": "checks.py:polite"}])
    assert "checks.py:2" in project.refusal(project.check)
    assert not (project.root / "ran").exists()


def test_the_command_runs_it_under_another_name_and_sees_an_edit(project):
    project.write("checks.py", "def polite(output):\n assert 'please' in output, 'too curt'")
    project.suite([case("a", "please")], engines=[{"python": "checks.py:polite", "as": "tone"}])
    assert project.json("run")["suites"][0]["metrics"]["tone.pass"]["mean"] == 1
    project.write("checks.py", "def polite(output):\n assert 'thanks' in output, 'no thanks'")
    result = project.run()
    assert any("tone" in change.field for change in result.changes)
