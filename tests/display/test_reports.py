import re

import pytest
from junitparser import Error, Failure, JUnitXml
from markdown_it import MarkdownIt

from punica_evals_tui.display import figures
from punica_evals_tui.display.diffs import changed_lines, word_diff
from tests.support.project import HOSTILE, case, passing
from tests.support.server import refuse

CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")


def junit(project):
    return [test for suite in JUnitXml.fromfile(str(project.root / "out/r.xml")) for test in suite]


def is_red(tests):
    return any(isinstance(found, Failure | Error) for test in tests for found in test.result)


def test_junit_parses_with_hostile_ids_and_answers(project, server, command):
    server.answer = HOSTILE + "]]><x>&"
    project.suite([case(HOSTILE, "q", contains="never"), case("a\x00", "q", contains="see"), case("a\\x00", "q")])
    project.run()
    command("report", "--junit", "out/r.xml")
    tests = junit(project)
    assert len({(test.classname, test.name) for test in tests}) == 4
    assert "🙂" in tests[1].name
    assert "🙂]]><x>&" in tests[1].result[0].text


@pytest.mark.parametrize(
    ("thresholds", "answer", "code"),
    [
        ({"assert.pass": 0.5}, None, 0),
        ({"assert.pass": 0.9}, None, 1),
        ({"assert.regex": 1}, "ok never", 1),
        ({}, refuse(401), 3),
        ({"x": "bad"}, None, 2),
    ],
    ids=["passes with a failed case", "fails", "fails with no failed case", "unfinished", "bad file"],
)
def test_junit_is_red_exactly_when_the_gate_is(project, server, thresholds, answer, code):
    server.answer = answer or server.answer
    project.suite([*passing(1), case("bad", contains="never")], thresholds=thresholds)
    project.cli("run", "--junit", "out/r.xml", code=code)
    assert is_red(junit(project)) == (code != 0)


def test_a_report_path_that_cannot_be_written_is_found_before_any_call(project, server):
    project.suite(passing(1))
    assert "can't be written" in project.cli("run", "--junit", ".punica/evals.yaml/r.xml", code=2).stderr
    assert server.requests == []


def test_markdown_holds_its_tables_and_shows_text_as_text(project, server, command):
    odd = "a|b <img src=x> *c* [d](e) `f`\n# g"
    project.suite([case(odd, "ok", contains="ok"), *passing(5)])
    project.run()
    server.answer = lambda request: refuse(400, odd) if request.question == "ok 0" else "no"
    project.prompt("```\n<img src=y>")
    project.run()
    command("report", "--markdown", "r.md")
    html = MarkdownIt("commonmark").enable("table").render((project.root / "r.md").read_text("utf-8"))
    assert "<td>a|b &lt;img src=x&gt; *c* [d](e) `f`\\n# g</td>\n<td>assert.pass 1.00 -&gt; 0.00</td>" in html
    assert not re.search("<img|<a |<em|<h1", html)
    for part in ("Evals: FAIL", "<td>worse</td>", "<td>-1.00</td>", "- Be brief.\n+ ```"):
        assert part in html


def test_no_control_character_reaches_the_terminal(project, server, command):
    server.answer = lambda request: refuse(400, HOSTILE) if request.question == "fail" else HOSTILE
    project.suite([case(HOSTILE, "q"), case("b", "fail"), case("c", HOSTILE, contains="never")])
    for printed in (project.cli("run", code=1).stdout, command("show"), command("awaiting"), command("audit")):
        assert "[/bold] [@click=app.quit]x[/] \\x1b[2J" in printed
        assert not CONTROLS.search(printed)


def test_a_narrow_encoding_changes_no_exit_code(project):
    project.suite([case("東京", "Łódź 🙂", contains="never")])
    project.run()
    for command, code in (("run", 1), ("show", 0)):
        assert project.cli(command, code=code, env={"PYTHONIOENCODING": "cp1252"}).stdout


def test_rounding_never_hides_a_miss_or_a_cost():
    assert [figures.number(value) for value in (0.996, 0.001, None, 1234.5)] == ["0.996", "0.001", "-", "1234"]
    assert figures.number(0.9999) == "0.999"
    assert [figures.money(value) for value in (None, 0.00002, 1e-9)] == ["unknown", "$0.000020", "under $0.000001"]


def test_only_a_narrow_interval_shows_a_tiny_end():
    assert figures.span((0.00021, 0.4)) == "0.00 to 0.40"
    assert figures.span((0.00021, 0.0004)) == "2.1e-04 to 4.0e-04"


def test_diffs_are_marked_by_signs():
    assert word_diff("It's 30 days.", "It's 60 days.").plain == "It's [-30-]{+60+} days."
    assert changed_lines("x" * 200 + " old", "x" * 200 + " new", 40) == ["- ...xxxxxxxxx old", "+ ...xxxxxxxxx new"]
