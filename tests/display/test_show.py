"""`show`'s filter, limit and groups, and the same samples through the Python API."""

import json
import re
import shlex

import pytest

import punica_evals_tui
from punica_evals_tui import BadInput
from punica_evals_tui.operations.cases import CaseList
from punica_evals_tui.operations.filters import Filter
from tests.support import scenes
from tests.support.project import case, passing
from tests.support.server import refuse


@pytest.fixture
def failing(project, server):
    server.answer = lambda request: refuse(400, request.question) if "down" in request.question else request.question
    rows = [
        case("good", "ok", contains="ok") | {"tags": ["wrong tone"]},
        case("down1", contains="ok"),
        case("down2", contains="ok"),
        *(case(f"miss{n}", "no", contains="ok") | {"category": "customer service"} for n in range(3)),
        case("long", "a b c", maxWords=1) | {"tags": ["wrong tone"], "reviewNotes": [{"note": "Rambles on"}]},
    ]
    project.suite(rows, samples=1)
    return punica_evals_tui.run(root=project.root)


def shown_ids(command, *arguments):
    return [json.loads(line)["caseId"] for line in command("show", "--json", *arguments).splitlines()]


def test_groups_count_failed_cases_by_cause_and_by_tag(failing, command):
    (suite,) = json.loads(command("show", "--groups", "--json"))["suites"]
    assert (suite["id"], suite["failed"]) == ("s", 6)
    assert suite["groups"] == [
        {"name": "contains", "by": "cause", "cases": ["miss0", "miss1", "miss2"]},
        {"name": "failed call: HTTP 400", "by": "cause", "cases": ["down1", "down2"]},
        {"name": "maxWords", "by": "cause", "cases": ["long"]},
        {"name": "wrong tone", "by": "tag", "cases": ["long"]},
    ]
    advised = shlex.split(command("show", "--groups").partition("punica-evals show ")[2])
    assert shown_ids(command, *advised) == ["miss0", "miss1", "miss2"]
    (narrowed,) = json.loads(command("show", "--groups", "--where", "down", "--limit", "1", "--json"))["suites"]
    assert narrowed["failed"] == 2
    assert [group["name"] for group in narrowed["groups"]] == ["failed call: HTTP 400"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--where 'tag:\"wrong tone\"'", ["long", "good"]),
        ("--where 'tag:\"wrong tone\"' --where is:passed", ["good"]),
        ("--where 'tag:\"wrong tone\"' --failed", ["long"]),
        ("--where rambles", ["long"]),
        ("--where 'category:\"customer service\"' --limit 2", ["miss0", "miss1"]),
        ("--where cause:400", ["down1", "down2"]),
        ("--limit 1", ["down1"]),
        ("--where nothing", []),
    ],
)
def test_where_and_limit_pick_cases(failing, command, arguments, expected):
    assert shown_ids(command, *shlex.split(arguments)) == expected


@pytest.mark.parametrize("where", ["is:faild", "variant:mini", "by:asert.pass", "tag:"])
def test_a_filter_that_cannot_be_meant_is_refused(failing, command, where):
    with pytest.raises(BadInput):
        command("show", "--where", where)


def test_a_filter_can_ask_about_one_variant(project, server, command):
    scenes.with_variants(project, server)
    lines = [
        json.loads(line) for line in command("show", "--json", "--where", "variant:weak is:regressed").splitlines()
    ]
    assert {line["variant"] for line in lines} == {"weak"}
    assert sorted({line["caseId"] for line in lines}) == [f"c{n}" for n in range(2, 10)]


def test_tags_and_notes_are_followed_as_they_are_written_and_undone(failing, project):
    results, before = project.results(), project.dataset.read_bytes()
    cases = CaseList(results.runs["s"].whole)
    results.tag("s", ["miss0", "miss1"], "terse")
    assert cases.ids(Filter.parse("tag:terse")) == ["miss0", "miss1"]
    results.undo(results.last_write)
    assert cases.ids(Filter.parse("tag:terse")) == []
    results.note("s", "down1", "The stub is off")
    assert cases.ids(Filter.parse("stub")) == ["down1"]
    results.undo(results.last_write)
    assert project.dataset.read_bytes() == before


def test_the_api_yields_the_lines_that_show_prints(failing, command):
    samples = list(failing.samples())
    assert [sample.to_json() for sample in samples] == list(map(json.loads, command("show", "--json").splitlines()))
    last = samples[-1]
    assert isinstance(last, punica_evals_tui.SampleResult)
    assert (last.input, last.expect, last.category, last.tags) == ("a b c", {"maxWords": 1}, "general", ["wrong tone"])
    assert last.passed is False


def test_assert_passed_names_the_worst_cases(failing, project):
    with pytest.raises(AssertionError, match="s failed: ") as raised:
        failing.assert_passed()
    assert "\n  down1: the call failed" in str(raised.value)
    assert '\n  miss0: contains: missing "ok"' in str(raised.value)
    project.suite(passing(1))
    punica_evals_tui.run(root=project.root).assert_passed()


def test_the_api_writes_a_baseline_only_when_asked(project):
    project.suite(passing(1))
    assert not punica_evals_tui.run(root=project.root).suites[0].baseline_updated
    assert not project.baseline.exists()
    assert punica_evals_tui.run(root=project.root, update_baseline=True).suites[0].baseline_updated


def test_a_groups_example_is_of_its_own_kind(project, command):
    scenes.recorded(project, [case("a", contains="ok", maxWords=2) | {"recorded": ["no", "ok and so on"]}], ["assert"])
    assert re.search(r"\n  contains +1 +a: contains: .*\n  maxWords +1 +a: maxWords: ", command("show", "--groups"))


def test_run_where_takes_every_filter_and_refuses_one_that_picks_nothing(failing, project):
    (trial,) = project.json("run", "--where", "is:failed", "--where", "tag:'wrong tone'", code=1)["suites"]
    assert trial["partial"]
    assert trial["counts"]["cases"] == 1
    assert "orders a list" in project.refusal(lambda: project.run(where="by:assert.pass"))
    assert "nothing" in project.refusal(lambda: project.run(where="nothing"))


def test_a_score_with_no_reason_names_its_threshold(project, command):
    project.engine("tone", '{"scores": {"tone.warmth": 0.25}}')
    project.suite([case("a")], engines=["tone"], thresholds={"tone.warmth": 0.5})
    project.run()
    assert "a: tone.warmth is 0.25, outside its threshold" in command("show", "--groups")


def test_no_failure_in_an_unfinished_run_is_not_taken_for_none(project, server):
    server.answer = refuse(401)
    project.suite(passing(2))
    project.run()
    assert "s has not finished" in project.cli("show", "--groups", "--json").stderr
