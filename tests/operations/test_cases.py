"""The one list of cases: its filter, its order, its groups and its sides."""

import pytest

from punica_evals_tui import BadInput
from punica_evals_tui.operations.cases import CaseList
from punica_evals_tui.operations.causes import kind_of_error
from punica_evals_tui.operations.filters import Field, Filter, Kind, Term
from tests.support.project import case

BOT = """
def f(question):
    if "boom" in str(question):
        raise KeyError(question)
    return str(question)
"""


@pytest.fixture
def cases(project):
    project.capability("bot", BOT)
    rows = [
        case("good", "ok then", contains="ok"),
        case("wrong", "no way out", contains="ok") | {"category": "customer service"},
        case("down1", "boom 1", contains="ok"),
        case("down2", "boom 2", contains="ok"),
        case("open", "anything"),
    ]
    project.suite(rows, target="bot", samples=1)
    project.run()
    return CaseList(project.state())


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("", ["wrong", "down1", "down2", "open", "good"]),
        ("is:failed", ["wrong", "down1", "down2"]),
        ("id:good,down2,absent", ["down2", "good"]),
        ("by:assert.pass id:good,wrong", ["wrong", "good"]),
        ("IS:Error", ["down1", "down2"]),
        ("is:passed", ["good"]),
        ("is:awaiting", ["open"]),
        ('category:"Customer Service"', ["wrong"]),
        ("category:'customer service'", ["wrong"]),
        ('"way out"', ["wrong"]),
        ('"out way"', []),
        ("out way", ["wrong"]),
        ("cause:KeyError down2", ["down2"]),
        ("tag:none", []),
    ],
)
def test_a_filter_picks_cases_worst_first(cases, typed, expected):
    assert cases.ids(Filter.parse(typed)) == expected


def test_each_group_is_what_its_own_filter_lists(cases):
    groups = cases.groups()
    assert [group.case_ids for group in groups] == [["down1", "down2"], ["wrong"]]
    assert groups[0].name == "failed call: KeyError"
    for group in groups:
        assert cases.ids(Filter.parse(str(group.filter))) == group.case_ids


def test_a_row_says_why_its_case_failed(cases):
    assert cases.row("wrong").kinds == [Kind.FAILED]
    assert "ok" in cases.row("wrong").reason
    assert cases.row("down1").reason.startswith("the call failed")
    assert cases.row("good").reason == ""


@pytest.mark.parametrize("value", ["plain", "two words", 'say "hi"', "it's", "'a'", "a:b", "is:failed", "back\\", "→"])
@pytest.mark.parametrize("field", [Field.WORD, Field.TAG])
def test_a_term_reads_back_as_it_was_written(field, value):
    written = Filter((Term(field, value), Term(Field.WORD, "next")))
    assert Filter.parse(str(written)) == written


def test_a_half_typed_term_is_completed_only_while_typing():
    assert str(Filter.parse('is:reg is:f tag: cause:"two wo', typing=True)) == 'is:regressed cause:"two wo"'
    with pytest.raises(BadInput, match="is:regressed"):
        Filter.parse("is:regresed")
    with pytest.raises(BadInput, match="no value"):
        Filter.parse("tag:")


def test_a_misspelt_field_is_refused_and_other_words_with_a_colon_are_looked_for():
    with pytest.raises(BadInput, match="Did you mean 'tag:'"):
        Filter.parse("tags:tone")
    assert [term.field for term in Filter.parse('"tags:tone" http://shop 12:30 tags').terms] == [Field.WORD] * 4


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("HTTP 500: request 17 failed", "HTTP 500: request 18 failed"),
        ("KeyError: 'a'", "KeyError: 'b'"),
        ("timed out after 3 s", "timed out after 30 s"),
        ("order 'A7' is locked since 12:01", "order 'B9' is locked since 13:02"),
    ],
)
def test_errors_that_differ_only_in_particulars_are_one_kind(first, second):
    assert kind_of_error(first) == kind_of_error(second)
    assert kind_of_error(first) != kind_of_error("HTTP 429: slow down")


def test_a_row_gives_the_reason_of_its_worst_sample_wherever_that_stands(project, server):
    answers = iter(["ok", "ok", "no"])
    server.answer = lambda request: next(answers)
    project.profile(concurrency=1)
    project.suite([case("a", contains="ok")], samples=3)
    project.run()
    cases = CaseList(project.state())
    assert cases.reason("a") == 'contains: missing "ok"'
    assert cases.failed_count == 1
