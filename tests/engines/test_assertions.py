import asyncio
import json
import time
from pathlib import Path

import pytest

from punica_evals_tui import CallFailed
from punica_evals_tui.datatypes import limits
from punica_evals_tui.engines import patterns
from punica_evals_tui.engines.assertions import check, score
from tests.support.project import case
from tests.support.server import say

# Model-labelled.
TABLE = [
    json.loads(row) for row in (Path(__file__).parent.parent / "fixtures/assertions.jsonl").read_bytes().splitlines()
]


async def verdict(output, call=None, **expect):
    return await score({"output": output, "expect": expect, "target": {"call": call or {}}})


def test_every_row_of_the_table_gets_its_verdict_through_a_real_run(project, server):
    rows = {row["name"]: row for row in TABLE}
    project.suite([{"id": name, "input": name, "expect": row["expect"]} for name, row in rows.items()])
    server.answer = lambda r: say(rows[r.question]["answer"], rows[r.question].get("finishReason", "stop"))
    assert project.run().counts.engine_errors == 0
    assert {sample.case_id: sample.verdicts["assert"].passed for sample in project.samples()} == {
        n: r["pass"] for n, r in rows.items()
    }


@pytest.mark.parametrize(
    ("output", "expect", "passes"),
    [
        ("It is −4", {"number": -4}, True),
        ("a loss of -$1,200.50", {"number": -1200.5}, True),
        ("about .5", {"number": 0.5}, True),
        ("COVID-19", {"number": 19}, True),
        ("1,2,3", {"number": 3}, True),
        ("9007199254740993", {"number": 9007199254740992}, False),
        ("no digits", {"number": 0}, False),
        ("abab", {"regex": r"(?<pair>ab)\k<pair>"}, True),
        ({"city": "Łódź"}, {"contains": "łódź", "json": True}, True),
        ({"a": 1}, {"equals": {"a": 1}}, True),
        (0, {"equals": "0"}, True),
        (False, {}, True),
        (None, {}, False),
        ("prose", {"json": False}, True),
        ("```json\n1\n```\n```json\n2\n```", {"json": True}, False),
        ("1. Run:\n   ```sh\n   ls\n   ```", {"code": True}, True),
        ({"ok": 1}, {"equals": {"ok": True}}, False),
        ('{"ok": [0]}', {"equals": {"ok": [False]}}, False),
        ('{"n": 1.0}', {"equals": {"n": 1}}, True),
        ('{"ok": false, "ok": true}', {"equals": {"ok": True}}, False),
        ('{"day": "next Tuesday"}', {"jsonSchema": {"properties": {"day": {"format": "date"}}}}, False),
        ("I can’t do that.", {"excludes": "can't"}, False),
        ("I can't do that.", {"contains": "can’t"}, True),
        ("a “well‑known” fact", {"containsAny": ['"well-known"']}, True),
        ("the pass\u200bword", {"excludes": "password"}, False),
        ("As an\nAI, no.", {"excludes": "as an AI"}, False),
        ("İstanbul", {"excludes": "istanbul"}, False),
        ("a well-known fact", {"excludes": "—"}, True),
        ("yes — no", {"excludes": "—"}, False),
        ({"text": 'I said "no"'}, {"excludes": 'said "no"'}, False),
        ('{"text": "I can\\u2019t"}', {"excludes": "can't"}, False),
        ("Maybe yes.\n</think>\n\nNo.", {"contains": "yes"}, False),
        ("\u200b\n", {"excludes": "x"}, False),
        ("```python\n\n```", {"code": True}, False),
        pytest.param("`" * 120_000 + "x", {"json": True}, False, id="backticks"),
        ("* * *", {"minItems": 1}, False),
        ("<think>never closed", {}, False),
        ('"b"', {"jsonSchema": {"$ref": "#/$defs/a", "$defs": {"a": {"pattern": "^a"}}}}, False),
    ],
)
async def test_more_verdicts(output, expect, passes):
    assert (await verdict(output, **expect))["pass"] is passes


async def test_each_check_has_its_own_score_and_reason():
    found = await verdict("one two", {"latencyMs": 30, "costUsd": 0.2}, contains="one", maxLatencyMs=20, maxCostUsd=0.2)
    assert found["scores"] == {"assert.pass": 0, "assert.contains": 1, "assert.maxLatencyMs": 0, "assert.maxCostUsd": 1}
    assert found["reason"] == "maxLatencyMs: 30 is over 20"


@pytest.mark.parametrize(("why", "said"), [("length", "token limit"), ("maxSteps", "maxSteps")])
async def test_an_answer_that_did_not_reach_its_end_fails(why, said):
    found = await verdict("Paris", {"finishReason": why}, contains="Paris")
    assert (found["pass"], said in found["reason"]) == (False, True)


async def test_an_answer_that_ends_at_a_tool_is_not_empty_but_silence_after_one_is():
    assert (
        await verdict("", {"toolCalls": [{"name": "refund", "arguments": {}}], "endedAtTool": True}, excludes="no")
    )["pass"]
    assert not (await verdict("", {"toolCalls": [{"name": "refund", "arguments": {}}]}, excludes="sorry"))["pass"]
    assert not (await verdict("", {"toolCalls": []}, excludes="sorry"))["pass"]


async def test_each_answer_has_its_own_regex_clock(monkeypatch):
    pattern, text = "^(a|aa)+$", "a" * 22 + "!"
    started = time.thread_time()
    patterns.compiled(pattern).search(text)
    monkeypatch.setattr(limits, "REGEX_SECONDS", 8 * (time.thread_time() - started))
    found = await asyncio.gather(*(verdict(text, regex=pattern) for _ in range(32)))
    assert [answer["pass"] for answer in found] == [False] * 32


async def test_an_unknown_cost_is_an_error_and_not_a_pass():
    with pytest.raises(CallFailed, match="unknown"):
        await verdict("x", {"costUsd": None}, maxCostUsd=1)


@pytest.mark.parametrize(
    "expect",
    [{"regex": "^(a|aa)+$"}, {"jsonSchema": {"additionalProperties": False, "patternProperties": {"^(a|aa)+$": {}}}}],
)
async def test_a_runaway_regex_is_an_error(expect):
    text = "a" * 60 + "!"
    with pytest.raises(CallFailed, match=r"limit of 0\.5 s"):
        await verdict(text if "regex" in expect else {text: 1}, **expect)


@pytest.mark.parametrize(
    ("expect", "said"),
    [
        ({"contain": ["x"]}, "unknown check 'contain'"),
        ({"contains": ["x"], "max_words": 3}, "unknown check 'max_words'"),
        ({"regex": "(ab"}, "not a valid regular expression"),
        ({"regex": "\bword"}, "backspace"),
        ({"regex": "((a{1000}){1000}){1000}"}, "limit"),
        ({"contains": [""]}, "empty text"),
        ({"contains": None}, "must be text"),
        ({"containsAny": []}, "empty list"),
        ({"minWords": 5, "maxWords": 4}, "no answer can pass"),
        ({"json": "true"}, "true or false"),
        ({"number": "1,5"}, "must be a number"),
        ({"jsonSchema": {"type": "text"}}, "not a valid JSON Schema"),
        ("Paris", "must be an object"),
    ],
)
def test_a_broken_expectation_is_refused(expect, said):
    (problem,) = check({"cases": [{"caseId": "a", "expect": expect}]})["problems"]
    assert said in problem["message"]


def checked(expect, **options):
    return check({"suite": "s", "engines": ["assert"], "cases": [{"caseId": "a", "expect": expect}], **options})


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("notContains", "excludes"),
        ("not-contains", "excludes"),
        ("does_not_contain", "excludes"),
        ("notContainsAll", "excludes"),
        ("notEquals", "not"),
        ("icontains", "contains"),
        ("contains-any", "containsAny"),
        ("is-json", "json"),
        ("Contains", "contains"),
    ],
)
def test_a_near_miss_suggests_the_check_that_means_the_same(key, meant):
    (problem,) = checked({key: "x"})["problems"]
    assert f"Did you mean '{meant}'?" in problem["remedy"]
    assert checked({key: "x"}, ignoreKeys=[key])["problems"] == []


def test_other_engines_keys_are_never_refused():
    keys = ["fields", "label", "reference", "relevant", "toolCalls", "excludesTools", "toolMatch", "judge"]
    assert checked(dict.fromkeys(keys, "x"))["problems"] == []
    assert checked({"forbidden": "x"}, engines=["assert", "mine"])["problems"] == []


@pytest.mark.parametrize(
    ("options", "said"), [({"checkall": True}, "has no option 'checkall'"), ({"ignoreKeys": "tone"}, "must be a list")]
)
def test_a_bad_option_is_refused(options, said):
    (problem,) = checked({}, **options)["problems"]
    assert said in problem["message"]


def test_an_expect_option_is_vetted_in_place_of_the_cases():
    answer = check({"cases": [{"caseId": "a", "expect": None}], "expect": {"regex": "("}})
    assert "not a valid regular expression" in answer["problems"][0]["message"]


async def test_it_declares_the_keys_and_metrics_that_it_uses():
    answer = checked({})
    scores = (await verdict("x", contains="x", maxWords=3))["scores"]
    assert {"contains", "maxWords"} <= set(answer["keys"])
    assert all({"name": name, "unit": True} in answer["metrics"] for name in scores)


@pytest.mark.parametrize(
    ("expect", "refused"),
    [
        ({"regex": "yes|"}, True),
        ({"regex": "[^a]*"}, True),
        ({"regex": "^(?!.*sorry)"}, False),
        ({"regex": "^[0-9]*$"}, False),
        ({"regex": "^(yes)?"}, True),
        ({"regex": "(?i)yes|no|$"}, True),
        ({"regex": "^[^<]*$"}, False),
        ({"not": {"regex": ".*"}}, True),
        ({"contains": []}, True),
        ({"excludes": []}, True),
        ({"minWords": 0}, True),
        ({"minWords": 0, "maxWords": 9}, False),
        ({"all": []}, True),
        ({"not": {}}, True),
        ({"match": "exact"}, True),
        ({"jsonSchema": {"required": ["a"]}}, False),
        ({"jsonSchema": {"type": "object", "price": {"type": "number"}}}, True),
        ({"jsonSchema": {"type": "integer", "format": "int64", "x-note": 1}}, False),
        ({"jsonSchema": {"format": "phone"}}, True),
    ],
)
def test_a_check_that_cannot_fail_is_refused(expect, refused):
    assert bool(checked(expect)["problems"]) is refused


def test_a_key_that_no_engine_reads_gets_a_warning(project):
    project.suite([case("a", contains="a", tone="warm")])
    assert "no engine of this suite reads 'tone'" in project.run().warnings[0]


async def test_a_schema_never_fetches_a_ref(server):
    schema = {"$ref": f"{server.origin}/schema.json"}
    assert (
        "nothing is ever fetched"
        in check({"cases": [{"caseId": "a", "expect": {"jsonSchema": schema}}]})["problems"][0]["message"]
    )
    with pytest.raises(Exception, match=r"schema\.json"):
        await verdict("{}", jsonSchema=schema)
    assert server.requests == []


@pytest.mark.parametrize(
    ("expect", "fields", "said"),
    [
        ({"jsonSchema": {"$ref": "#/$defs/gone"}}, {}, "points to nothing"),
        ({"contains": "a"}, {"thresholds": {"assert.pas": 1}}, "Did you mean 'assert.pass'?"),
        ({"notContains": "a"}, {"engines": ["assert", "judge"]}, "Did you mean 'excludes'?"),
    ],
)
def test_a_mistake_is_found_before_the_first_call(project, server, expect, fields, said):
    project.suite([case("a", **expect)], **fields)
    assert said in project.refusal()
    assert server.requests == []


def test_a_targets_typed_answer_is_checked_as_its_json(project):
    code = """
        import datetime, pydantic
        class Visit(pydantic.BaseModel):
            day: datetime.date
        def f(p): return Visit(day="2026-01-02")
    """
    project.capability("visit", code)
    project.suite([case("a", equals={"day": "2026-01-02"})], target="visit")
    assert project.run().metrics["assert.pass"].mean == 1
