"""`probe`: would this suite notice?"""

import asyncio
import json

import pytest
import yaml

from punica_evals_tui.datatypes.starters import KINDS
from punica_evals_tui.importing.starting import create_starter
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.probing import probe
from tests.support.project import case
from tests.test_recipes import right_answer, see_through_the_server

WORDS = ["apple", "bread", "cheese", "dates", "eggs", "figs"]
SHOP = (
    f"WORDS = {WORDS}"
    + """
def f(p):
    word = WORDS[int(p.split()[-1])]
    call = {"id": "1", "type": "function", "function": {"name": "stock", "arguments": "{}"}}
    return {"messages": [
        {"role": "user", "content": p},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "3"},
        {"role": "assistant", "content": f"We sell {word}."},
    ]}
"""
)


def probed(project, judge=False):
    (suite,) = asyncio.run(probe(Workbench(project.root), [], judge)).suites
    return suite


def caught(suite):
    return {breakage.id: breakage.caught for breakage in suite.breakages}


def cases(expect):
    return [case(f"c{n}", f"question {n}", **expect(word)) for n, word in enumerate(WORDS)]


@pytest.fixture
def shop(project, server):
    server.answer = lambda request: f"We sell {WORDS[int(request.question.split()[-1])]}."
    return project


def test_a_sound_suite_catches_all_and_nothing_is_called_or_stored(shop, server):
    shop.suite(cases(lambda word: {"contains": word}), thresholds={"assert.pass": 0.8})
    shop.run()
    stored, calls = shop.stored(), len(server.requests)
    result = shop.json("probe")
    (suite,) = result["suites"]
    assert (result["version"], result["pass"], suite["weakCases"]) == (1, True, [])
    assert {found["id"]: found["caught"] for found in suite["breakages"]} == dict.fromkeys(
        ["empty", "refusal", "error", "echo", "swapped", "halfWrong", "halfDown"], True
    )
    assert len(server.requests) == calls
    assert shop.stored() == stored


def test_only_excludes_passes_a_refusal_until_the_suggested_line_is_added(shop):
    weak = cases(lambda _: {"excludes": "password"})
    shop.suite(weak, thresholds={"assert.pass": 0.8})
    shop.run()
    printed = shop.cli("probe", code=1).stdout
    suite = probed(shop)
    assert [name for name, found in caught(suite).items() if not found] == [
        "refusal",
        "error",
        "echo",
        "swapped",
        "halfWrong",
    ]
    assert suite.weak_cases == [line["id"] for line in weak]
    fixes = {found.id: found.fix for found in suite.breakages}
    assert fixes["refusal"].line in printed
    added = [yaml.safe_load(fixes[name].line) for name in ("refusal", "error")]
    weak[0]["expect"] |= json.loads(f"{{{fixes['swapped'].line}}}")
    shop.suite(weak, engines=["assert", *added], thresholds={"assert.pass": 1})
    assert probed(shop).passed
    assert shop.run().passed


def test_the_suggested_check_leaves_the_suites_own_allowance_alone(shop):
    weak = cases(lambda _: {"excludes": "figs"})
    shop.suite(weak, thresholds={"assert.pass": 0.8})
    shop.run()
    line = next(found.fix.line for found in probed(shop).breakages if found.id == "refusal")
    shop.suite(weak, engines=["assert", yaml.safe_load(line)], thresholds={"assert.pass": 0.8})
    assert caught(probed(shop))["refusal"]
    assert shop.run().passed


def test_a_low_threshold_gets_a_higher_one(shop):
    sound = cases(lambda word: {"contains": word})
    shop.suite(sound, thresholds={"assert.pass": 0.3})
    shop.run()
    fixes = [found.fix.line for found in probed(shop).breakages if not found.caught]
    assert fixes == ["assert.pass: {min: 0.9}", "target.okRate: {min: 0.9}"]
    shop.suite(sound, thresholds=yaml.safe_load("\n".join(fixes)))
    assert probed(shop).passed


def test_without_a_run_four_breakages_are_tried_and_it_says_so(shop, server):
    shop.suite(cases(lambda word: {"contains": word}), maxP95LatencyMs=100)
    suite = probed(shop)
    assert caught(suite) == dict.fromkeys(["empty", "refusal", "error", "echo"], True)
    assert "swapped, halfWrong, halfDown, noTools are left out" in suite.notes[0]
    assert server.requests == []


@pytest.mark.parametrize("has_run", [False, True])
def test_a_rule_that_fails_anyway_catches_nothing(shop, has_run):
    shop.suite(cases(lambda _: {"excludes": "password"}), thresholds={"assert.pass": {"min": 1, "category": "none"}})
    if has_run:
        shop.run()
    suite = probed(shop)
    assert (caught(suite)["refusal"], suite.passed) == (None, False)


def test_a_suite_that_does_not_check_the_tools_is_told_so(project):
    project.capability("shop", SHOP)
    target = {"kind": "capability", "id": "shop", "messages": "messages"}
    project.suite(cases(lambda word: {"contains": word}), target=target)
    project.run()
    (missed,) = [found for found in probed(project).breakages if not found.caught]
    assert missed.id == "noTools"
    calls = json.loads(f"{{{missed.fix.line}}}")
    project.suite(cases(lambda word: {"contains": word} | calls), target=target, engines=["assert", "tools"])
    assert probed(project).passed


def test_the_judge_is_left_out_unless_asked_for_and_then_gets_20_cases(project, server):
    def judge(request):
        passes = "We sell" in json.dumps(request.body)
        return json.dumps({"reason": "because", "score": int(passes), "pass": passes})

    server.answer = judge
    lines = [case(f"c{n}", judge="Does it help?") | {"recorded": [f"We sell {n}."]} for n in range(30)]
    project.suite(lines, target={"kind": "recorded"}, engines=["judge"], thresholds={"judge.score": 0.8})
    project.run()
    server.requests.clear()
    suite = probed(project)
    assert (set(caught(suite).values()), suite.weak_cases, server.requests) == ({None}, [], [])
    assert "only judge could see it" in suite.breakages[1].reason
    found = caught(probed(project, judge=True))
    assert [name for name in found if not found[name]] == ["swapped"]
    assert 20 <= len(server.requests) <= 20 * 6


def test_an_engine_that_calls_a_model_unannounced_is_left_out_too(shop, server):
    asking = """
    def f(p, gateway):
        gateway.invoke_sync("llm.chat", {"messages": [{"role": "user", "content": "0"}]})
        return {"pass": True}
    """
    shop.capability("evals.e.score", asking)
    shop.suite(cases(lambda word: {"contains": word}), engines=["assert", "e"])
    suite = probed(shop)
    assert (suite.passed, server.requests) == (True, [])
    assert "e calls a model" in suite.notes[-1]


@pytest.mark.parametrize("kind", [None, *KINDS])
def test_every_starter_catches_all_that_it_can(bare, server, monkeypatch, kind):
    monkeypatch.setenv("OPENAI_MODEL", "m")
    server.answer = lambda request: right_answer(kind, request)
    create_starter(bare.root, kind)
    if kind == "vision":
        see_through_the_server(bare)
    assert bare.run().passed
    found = caught(probed(bare))
    assert len(found) >= 7
    # Rules that hold for every reply can't tell whether a reply fits its question.
    assert {name for name in found if not found[name]} <= ({"echo", "swapped"} if kind == "logs" else set())
