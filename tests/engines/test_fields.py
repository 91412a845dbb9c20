import pytest

from punica_evals_tui.engines import fields
from tests.support.engines import checked, refusal, scored


def verdict(output, wanted, **call):
    return scored(fields.score, output, {"fields": wanted}, call)


@pytest.mark.parametrize(
    ("wanted", "found", "right"),
    [
        ("Ada Lovelace", '" ada LOVELACE "', True),
        ("Straße", '"STRASSE"', True),
        ("Ada", '"Ada L."', False),
        (12.5, "12.50", True),
        (1200, "1.2e3", True),
        (12.5, "12.51", False),
        (12.5, '"12.5"', False),
        ("007", '"7"', False),
        (True, "1", False),
        (0, "false", False),
        (None, "null", True),
        (None, '""', False),
        (["a", {"b": 1}], '["A ", {"b": 1.0}]', True),
        (["a", "b"], '["b", "a"]', False),
        ({"a": 1}, '{"a": 1, "b": 2}', False),
    ],
)
def test_text_ignores_case_and_numbers_compare_by_value(wanted, found, right):
    answer = verdict(f'{{"x": {found}}}', {"x": wanted})
    assert (answer["pass"], answer["scores"]) == (right, {"fields.pass": right, "fields.x": right})


@pytest.mark.parametrize(
    "output",
    [
        {"items": [{"sku": "B-1"}], "No.": 7},
        '```json\n{"items": [{"sku": "B-1"}], "No.": 7}\n```',
        '<think>{"No.": 8}</think>{"items": [{"sku": "B-1"}], "No.": 7}',
    ],
)
def test_the_answer_is_json_or_text_that_holds_it(output):
    assert verdict(output, {"items.0.sku": "b-1", "No.": 7})["pass"]


def test_a_failure_shows_expected_beside_found():
    answer = verdict({"who": {"name": "Ada"}, "total": "12"}, {"who.name": "Ada", "total": 12, "due": None})
    assert answer["scores"] == {"fields.pass": 0, "fields.who.name": 1, "fields.total": 0, "fields.due": 0}
    assert answer["reason"] == 'total: expected 12, found "12"; due: expected null, found no such field'
    assert answer["detail"]["fields"][1:] == [
        {"path": "total", "expected": 12, "actual": "12", "found": True, "ok": False},
        {"path": "due", "expected": None, "actual": None, "found": False, "ok": False},
    ]


@pytest.mark.parametrize("output", ["The total is 12.", "", None, '{"total": 12', '{"total": NaN}', "[" * 20_000])
def test_an_answer_that_is_not_json_scores_0_on_every_field(output):
    answer = verdict(output, {"total": 12, "due": None})
    assert not answer["pass"] and set(answer["scores"].values()) == {0}
    assert len(answer["reason"]) < 300


def test_a_field_called_pass_leaves_the_verdicts_metric_alone():
    answer = verdict({"pass": True, "n": 1}, {"pass": True, "n": 2})
    assert answer["scores"] == {"fields.pass": 0, 'fields."pass"': 1, "fields.n": 0}


def test_an_answer_that_was_cut_short_fails():
    assert "token limit" in verdict('{"n": 1}', {"n": 1}, finishReason="length")["reason"]


def test_it_declines_without_its_key():
    assert [scored(fields.score, "{}", expect) for expect in (None, {}, "text", {"json": True})] == [None] * 4


@pytest.mark.parametrize("wanted", [{}, ["a"], "a", {"": 1}, {"items[0].sku": 1}, {"$.a": 1}, {"items.*.sku": 1}])
def test_a_bad_expectation_is_refused_at_its_case(wanted):
    assert refusal(fields.check, {"fields": wanted}).startswith("c0: ")


def test_check_declares_the_fields_of_every_case_of_the_suite():
    others = [{"caseId": "x", "expect": {"fields": {"b.c": 1}}}]
    declared = checked(fields.check, {"fields": {"a": 1}}, None, otherCases=others)
    assert [metric["name"] for metric in declared["metrics"]] == ["fields.pass", "fields.a", "fields.b.c"]
    assert (declared["keys"], declared["problems"]) == (["fields"], [])
    assert "no option 'strict'" in refusal(fields.check, strict=True)
    assert "Did you mean 'fields'" in refusal(fields.check, {"field": {"a": 1}})
