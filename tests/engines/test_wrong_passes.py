"""Checks that once checked less than they said, each with its honest neighbour; and the kinds of failure."""

import random
import re

import pytest

from punica_evals_tui.datatypes.errors import CallFailed
from punica_evals_tui.engines import assertions, fields, retrieval, tools
from punica_evals_tui.engines.assertions.searching import within_edits
from tests.support.engines import refusal, scored
from tests.support.project import case
from tests.support.server import Reply

THAI = "วันนี้อากาศดีมากและฉันอยากออกไปเดินเล่นที่สวนสาธารณะ"
REQUIRED = {"required": ["a"]}


@pytest.mark.parametrize(
    ("expect", "passing", "failing"),
    [
        ({"contains": 18}, ["18.", "$18.00", "17-18", "[17,18]", "180 or 18"], ["180", "118", "18.5", "1,018", "-18"]),
        ({"contains": 18}, ["18km", "18 kings"], ["18k", "$18bn"]),
        ({"contains": 18}, ["18%", "18, 19", "A18"], ["0.18", "18,000", "18 000", "18,5", "１８０"]),
        ({"containsAny": ["30 days", 1.5]}, ["30 days", "1.50"], ["130 days", "1.55", "11.5"]),
        ({"excludes": "4111"}, ["4112"], ["4111111111111111"]),
        ({"contains": "A", "match": "words"}, ["A", "(A)", "A is it"], ["No data.", "a cat", "A hard one"]),
        ({"contains": "can", "match": "words"}, ["I CAN."], ["scan", "I can’t", "candy"]),
        ({"contains": ["東京", "서울"], "match": "words"}, ["東京です 서울입니다"], ["京都"]),
        ({"contains": "It's 1", "match": "exact"}, ["It's 10"], ["it's 1", "It’s 1"]),
        ({"contains": "It's", "match": "ignoreCase"}, ["IT'S"], ["It’s"]),
        ({"equals": "a", "match": "exact"}, ["a"], ["a\n", "A"]),
        ({"contains": '"a":1', "match": "exact"}, [{"a": 1}], [{"a": 2}]),
        ({"json": True, "match": "exact"}, ["{}"], ["```json\n{}\n```"]),
        ({"jsonSchema": REQUIRED}, ['{"a": 1}'], ['"Sorry"', "[]", "null"]),
        ({"jsonSchema": {"$ref": "#/$defs/x", "$defs": {"x": REQUIRED}}}, ['{"a": 1}'], ['"Sorry"']),
        ({"jsonSchema": {"anyOf": [REQUIRED, {"required": ["b"]}]}}, ['{"b": 1}'], ['"Sorry"']),
        ({"jsonSchema": {"anyOf": [REQUIRED, {"const": "none"}]}}, ['"none"'], ["{}"]),
        ({"jsonSchema": {"minItems": 1}}, ["[1]"], ['"Sorry"', "{}"]),
        ({"jsonSchema": REQUIRED | {"type": ["object", "null"]}}, ["null"], ["1"]),
        ({"jsonSchema": REQUIRED, "match": "exact"}, ['"Sorry"'], ["{}"]),
        ({"containsJson": True}, ['So: {"a": {}}.', "{x} {}"], ["[1]", '{"a": ']),
        ({"containsJson": REQUIRED}, ['{"b": 1} {"a": 1}'], ['{"b": {"a": 1}}']),
        ({"near": {"text": "kitten", "maxEdits": 2}}, ["sittin\n"], ["sitting", "KITTEN"]),
        ({"all": [{"regex": "a"}, {"not": {"regex": "b"}}]}, ["a"], ["ab", "c"]),
        ({"not": {"contains": ["a", "b"]}}, ["a"], ["ab", ""]),
        ({"maxWords": 30}, ["Hello is สวัสดี"], ["word " * 31 + THAI]),
    ],
)
def test_assert(expect, passing, failing):
    found = [scored(assertions.score, output, expect)["pass"] for output in passing + failing]
    assert found == [True] * len(passing) + [False] * len(failing)
    assert refusal(assertions.check, expect) == ""


def test_words_that_cannot_be_counted_are_an_error():
    with pytest.raises(CallFailed, match="where a word ends"):
        scored(assertions.score, THAI, {"maxWords": 3})


def test_the_edit_distance_is_that_of_the_usual_table():
    draw = random.Random(1)
    for _ in range(500):
        one, other = ("".join(draw.choices("abc", k=draw.randrange(8))) for _ in range(2))
        row = list(range(len(other) + 1))
        for letter in one:
            above, row = row, [row[0] + 1]
            for at, theirs in enumerate(other):
                row.append(min(above[at] + (letter != theirs), above[at + 1] + 1, row[at] + 1))
        assert [within_edits(one, other, most) for most in range(9)] == [most >= row[-1] for most in range(9)]


@pytest.mark.parametrize(
    ("engine", "expect"),
    [
        ("assert", {"contains": "30"}),
        ("assert", {"not": {"number": 7}}),
        ("label", {"label": "30"}),
        ("similarity", {"reference": "30"}),
    ],
)
def test_text_is_not_looked_for_in_a_reply_with_several_parts(project, engine, expect):
    row = case("a", **expect) | {"recorded": [{"answer": "No idea.", "sources": ["30"]}]}
    for target, errors in (({}, 1), ({"output": "answer"}, 0), ({"output": "."}, 0)):
        project.suite([row], target={"kind": "recorded", **target}, engines=[engine])
        assert project.run().counts.engine_errors == errors
        if errors:
            assert "an object with answer, sources" in project.samples()[0].reason


@pytest.mark.parametrize("answer", ["{'passed': False, 'score': 0}", "{'scores': {'x': 1}, 'ok': False}"])
def test_an_engines_answer_with_other_keys_is_an_error_that_names_the_right_ones(project, answer):
    project.engine("e", answer)
    project.suite([case("a", contains="a")], engines=["assert", "e"])
    assert not project.run().passed
    assert "the keys of an answer are scores, pass, reason, cause" in project.samples()[0].reason


def test_a_cases_own_expectation_is_not_lost_behind_the_option_expect(project):
    always = {"id": "assert", "as": "always", "options": {"expect": {"excludes": "error"}}}
    project.suite([case("a", contains="a")], engines=[always])
    assert not project.run().passed
    project.suite([case("a", contains="a")], engines=[always, "assert"])
    assert project.run().passed


def test_excluding_a_tool_that_is_not_offered_is_refused(project, server):
    project.prompt(tools=[{"name": "issue_refund"}])
    project.suite([case("a", excludesTools=["refund"])], engines=["tools"])
    assert "Did you mean 'issue_refund'?" in project.refusal()
    assert server.requests == []
    project.suite([case("a", excludesTools=["issue_refund"])], engines=["tools"])
    assert project.run().passed


@pytest.mark.parametrize(
    ("made", "output", "expect", "cause"),
    [
        ('{"id": 1', "Done.", {"toolCalls": [{"name": "find"}]}, "find with broken arguments"),
        ({"id": 2}, "Done.", {"toolCalls": [{"name": "find", "arguments": {"id": 1}}]}, "find.id"),
        ({}, "Done.", {"toolCalls": [{"name": "book"}], "toolMatch": "includes"}, "book not called"),
        ({}, "Done.", {"toolCalls": []}, "find not expected"),
        ({}, "", {"excludesTools": ["refund"]}, "empty answer"),
        (None, "", {"toolCalls": []}, "empty answer"),
        ({}, "", {"toolCalls": [{"name": "find"}]}, None),
    ],
)
def test_tools(made, output, expect, cause):
    calls = [] if made is None else [{"name": "find", "arguments": made}]
    verdict = scored(tools.score, output, expect, {"toolCalls": calls})
    assert verdict.get("cause") == cause
    assert verdict["pass"] is (cause is None)


@pytest.mark.parametrize(("given", "passes"), [(1, True), (3, False)])
def test_a_log_may_end_on_the_users_goodbye_but_an_answer_in_the_input_is_not_the_agents(project, given, passes):
    said = [{"role": role, "content": "text"} for role in ("user", "assistant", "user")]
    row = case("a", said[:given], toolCalls=[]) | {"recorded": [{"messages": said}]}
    project.suite([row], target={"kind": "recorded", "messages": "messages"}, engines=["tools"])
    assert project.run().passed is passes


def test_two_thousand_calls_are_paired():
    calls = [{"name": "f", "arguments": {"n": n % 1000}} for n in range(2000)]
    assert scored(tools.score, "Done.", {"toolCalls": calls}, {"toolCalls": calls[::-1]})["pass"]
    assert "limit of 5,000" in refusal(tools.check, {"toolCalls": calls * 3})


@pytest.mark.parametrize(
    ("score", "output", "expect", "cause"),
    [
        (assertions.score, "a", {"contains": "a", "maxWords": 0}, "maxWords"),
        (assertions.score, "a", {"all": [{"contains": "a"}, {"not": {"regex": "a"}}]}, "not regex"),
        (assertions.score, "8", {"number": 7}, "number"),
        (assertions.score, "Sorry", {"all": [{"number": 7}]}, "no number"),
        (assertions.score, " ", {"contains": "a"}, "empty answer"),
        (fields.score, {"items": [{"price": 1}]}, {"fields": {"items.0.price": 2}}, "items.price"),
        (fields.score, "Sorry", {"fields": {"total": 2}}, "not JSON"),
        (retrieval.score, ["b"], {"relevant": ["a"]}, "no relevant source found"),
    ],
)
def test_a_failure_names_its_kind(score, output, expect, cause):
    assert scored(score, output, expect)["cause"] == cause


def test_min_cosine_gives_a_verdict(project, make_server):
    vectors, embedder = {"north": [0, 1], "east": [1, 0], "north-east": [3, 4]}, make_server()
    embedder.answer = lambda request: Reply(
        {"data": [{"index": at, "embedding": vectors[text]} for at, text in enumerate(request.body["input"])]}
    )
    project.profile({"id": "embedder", "provider": "openai", "model": "e", "baseUrl": embedder.url})
    cases = [case(answer, reference="north-east", minCosine=0.75) for answer in ("north", "east")]
    project.suite(cases, engines=[{"id": "similarity", "options": {"model": "embedder"}}])
    assert project.run().metrics["similarity.pass"].mean == 0.5
    assert [sample.verdicts["similarity"].passed for sample in project.samples()] == [True, False]


GOOD = '{"reason": "fine", "score": 1, "pass": true}'
EARLIER_CALLS = [
    [
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "find_order", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "1", "content": "shipped"},
    ],
    [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "find_order", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "shipped"}]},
    ],
]


@pytest.mark.parametrize("earlier", EARLIER_CALLS)
@pytest.mark.parametrize("target", [{"kind": "recorded"}, "bot"])
def test_the_judge_sees_the_tool_calls_in_the_input(project, server, earlier, target):
    server.answer = GOOD
    project.capability("bot", "def f(p): return 'On its way.'")
    question = [{"role": "user", "content": "Order 7?"}, *earlier, {"role": "user", "content": "And now?"}]
    project.suite(
        [case("a", question, judge="True?") | {"recorded": ["On its way."]}], target=target, engines=["judge"]
    )
    assert project.run().passed
    shown = re.findall(r"<tool-(?:call|result)-\w+>\n(.*)", server.requests[0].question)
    assert shown == ["find_order {}", "shipped"]


PNG = b"\x89PNG\r\n\x1a\n" + bytes(30)
URL = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}}


@pytest.mark.parametrize(
    "question",
    [{"photo": {"$file": "a.png"}}, [{"role": "user", "content": [{"type": "text", "text": "What?"}, URL]}]],
)
def test_the_judge_gets_the_image(project, server, question):
    server.answer = GOOD
    project.write("a.png", PNG)
    row = case("a", question, judge="Right?") | {"recorded": ["A cat."]}
    project.suite([row], target={"kind": "recorded"}, engines=["judge"])
    assert project.run().passed
    (image,) = [block for block in server.requests[0].body["messages"][1]["content"] if block["type"] != "text"]
    assert image["image_url"]["url"].startswith("data:image/png;base64,iVBORw0KGgo")


def test_a_judge_that_cannot_take_the_file_refuses_before_the_first_call(project, server, make_server):
    judge = make_server()
    project.profile({"id": "big", "provider": "anthropic", "model": "claude", "baseUrl": judge.origin})
    project.write("a.png", PNG + bytes(19_000_000))
    engines = [{"id": "judge", "options": {"model": "big"}}]
    project.suite([case("a", [{"role": "user", "content": [{"$file": "a.png"}]}], judge="Right?")], engines=engines)
    assert "a.png" in project.refusal()
    assert server.requests == judge.requests == []
