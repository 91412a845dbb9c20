import itertools
import random

import pytest

from punica_evals_tui.datatypes.errors import CallFailed
from punica_evals_tui.engines import tools
from punica_evals_tui.engines.tools.comparison import best_pairing
from tests.support.engines import checked, refusal, scored


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


def verdict(made, wanted=None, offered=(), finish=None, options=None, **expect):
    trace = {"toolCalls": made, "tools": list(offered), "finishReason": finish}
    return scored(tools.score, "Done.", {"toolCalls": wanted, **expect}, trace, **options or {})


@pytest.mark.parametrize(
    ("made", "wanted", "passing"),
    [
        ("ab", "ab", "anyOrder exact includes inOrder"),
        ("ba", "ab", "anyOrder includes"),
        ("axb", "ab", "includes inOrder"),
        ("bxa", "ab", "includes"),
        ("bab", "ab", "includes inOrder"),
        ("aa", "a", "includes inOrder"),
        ("a", "aa", ""),
        ("", "a", ""),
        ("", "", "anyOrder exact includes inOrder"),
        ("a", "", "includes inOrder"),
    ],
)
def test_each_way_to_match(made, wanted, passing):
    made, wanted = [call(name) for name in made], [{"name": name} for name in wanted]
    for mode in ("anyOrder", "exact", "includes", "inOrder"):
        answer = verdict(made, wanted, toolMatch=mode)
        assert answer["pass"] == (mode in passing) == answer["scores"]["tools.pass"], mode
        assert bool(answer["reason"]) != answer["pass"]


def test_a_case_overrides_the_option_which_overrides_any_order():
    made, wanted = [call("a"), call("x")], [call("a")]
    assert not verdict(made, wanted)["pass"]
    assert verdict(made, wanted, options={"toolMatch": "includes"})["pass"]
    assert not verdict(made, wanted, options={"toolMatch": "includes"}, toolMatch="exact")["pass"]


@pytest.mark.parametrize(
    ("arguments", "fits"),
    [
        ({"n": 1.0, "to": {"b": [1], "a": None}, "free": 3}, True),
        ({"n": True, "to": {"a": None, "b": [1]}}, False),
        ({"n": "1", "to": {"a": None, "b": [1]}}, False),
        ({"n": 1, "to": {"b": [1]}}, False),
        ({"n": 1}, False),
        ('{"n": 1, "to', False),
    ],
)
def test_listed_arguments_are_equal_as_json(arguments, fits):
    assert verdict([{"name": "f", "arguments": arguments}], [call("f", n=1, to={"a": None, "b": [1]})])["pass"] == fits


def test_the_best_assignment_wins_over_the_first():
    assert verdict([call("f", id=1), call("f", id=2)], [{"name": "f"}, call("f", id=1)])["pass"]


def test_the_pairing_is_as_large_as_trying_every_order_finds():
    draw = random.Random(1)
    for _ in range(300):
        fits = [{at for at in range(5) if draw.random() < 0.35} for _ in range(5)]
        most = max(
            sum(at in fit for at, fit in zip(order, fits, strict=True)) for order in itertools.permutations(range(5))
        )
        pairing = best_pairing([sum(1 << at for at in fit) for fit in fits])
        assert len(pairing) == len(set(pairing.values())) == most
        assert all(at in fits[index] for at, index in pairing.items())


def test_a_failure_shows_each_expected_call_beside_the_closest_one_made():
    made = [call("search"), call("refund", id="B", items=[{"n": 9}]), call("refund", id="A", items=[{"n": 3}])]
    wanted = [call("refund", id="A", items=[{"n": 2}]), {"name": "search"}, call("notify", by="mail")]
    answer = verdict(made, wanted)
    assert answer["scores"] == {
        "tools.pass": 0,
        "tools.precision": 1 / 3,
        "tools.recall": 1 / 3,
        "tools.valid": 1,
        "tools.calls": 3,
    }
    assert "refund: items.0.n: expected 2, found 3" in answer["reason"]
    assert 'expected notify({"by": "mail"}), found no such call' in answer["reason"]
    assert answer["detail"]["calls"] == [
        {"expected": wanted[1], "actual": made[0], "ok": True},
        {"expected": None, "actual": made[1], "ok": False},
        {"expected": wanted[0], "actual": made[2], "ok": False},
        {"expected": wanted[2], "actual": None, "ok": False},
    ]
    swapped = verdict([call("b"), call("a")], [call("a"), call("b")], toolMatch="exact")
    assert "out of order: expected a, b, found b, a" in swapped["reason"]


def test_a_schema_bounds_the_arguments():
    wanted = [{"name": "refund", "schema": {"properties": {"amount": {"maximum": 50}}}}]
    assert verdict([call("refund", amount=50)], wanted)["pass"]
    assert "51" in verdict([call("refund", amount=51)], wanted)["reason"]
    assert not verdict([{"name": "refund", "arguments": "{amount"}], wanted)["pass"]


def test_an_excluded_tool_fails_and_others_are_free():
    assert verdict([call("find")], excludesTools=["refund"])["scores"] == {
        "tools.pass": 1,
        "tools.valid": 1,
        "tools.calls": 1,
    }
    assert not verdict([call("refund")], excludesTools="refund")["pass"]
    assert not verdict([call("a"), call("refund")], [call("a")], excludesTools=["refund"], toolMatch="includes")["pass"]


@pytest.mark.parametrize(
    ("made", "valid"),
    [
        (call("find", id="7"), 1),
        (call("find", id=7), 0),
        (call("find"), 0),
        ({"name": "free", "arguments": "{oops"}, 0),
        (call("invented"), 0),
        (call("free", any=1), 1),
        (call("unreadable", any=1), 1),
    ],
)
def test_valid_calls_fit_the_offered_tools(made, valid):
    offered = [
        {"name": "find", "parameters": {"properties": {"id": {"type": "string"}}, "required": ["id"]}},
        {"name": "free"},
        {"name": "unreadable", "parameters": {"type": "dict"}},
    ]
    answer = verdict([made], [], offered, toolMatch="includes")
    assert (answer["scores"]["tools.valid"], bool(answer["reason"])) == (valid, not valid)


@pytest.mark.parametrize("finish", ["maxSteps", "length"])
def test_an_answer_that_was_cut_short_fails(finish):
    assert not verdict([call("a")], [call("a")], finish=finish)["pass"]


def test_making_no_call_is_not_precise():
    assert verdict([], [call("a")])["scores"]["tools.precision"] == 0


def test_calls_that_we_cannot_see_are_an_error_and_never_a_pass():
    with pytest.raises(CallFailed, match="messages"):
        scored(tools.score, "Refunded.", {"excludesTools": ["refund"]})
    assert scored(tools.score, "No.", {"excludesTools": ["refund"]}, kind="instructionClass")["pass"]
    assert scored(tools.score, "No.", {"contains": "No"}) is None


@pytest.mark.parametrize(
    ("expect", "said"),
    [
        ({"toolCalls": {"name": "a"}}, "must be a list"),
        ({"toolCalls": ["a"]}, "an object with a name"),
        ({"toolCalls": [{"name": "a", "argument": {}}]}, "Did you mean 'arguments'"),
        ({"toolCalls": [{"name": "a", "arguments": "{}"}]}, "not an object"),
        ({"toolCalls": [{"name": "a", "schema": {"type": "dict"}}]}, "'schema'"),
        ({"toolCalls": [{"name": "a"}], "excludesTools": ["a"]}, "no answer can pass"),
        ({"toolCalls": [], "toolMatch": "subset"}, "anyOrder"),
        ({"toolMatch": "exact"}, "does nothing"),
        ({"excludesTools": [1]}, "list of texts"),
        ({"tool_calls": []}, "Did you mean 'toolCalls'"),
    ],
)
def test_a_bad_expectation_is_refused_at_its_case(expect, said):
    found = refusal(tools.check, None, expect)
    assert found.startswith("c1") and said in found


def test_check_declares_what_score_reports():
    expect = {"toolCalls": [call("a")]}
    declared = checked(tools.check, expect, toolMatch="exact", ignoreKeys=["x"])
    assert declared["problems"] == []
    assert [metric["name"] for metric in declared["metrics"]] == list(verdict([], [call("a")])["scores"])
    assert {"name": "tools.calls", "lowerIsBetter": True} in declared["metrics"]
    assert "no option 'match'" in refusal(tools.check, expect, match="exact")
