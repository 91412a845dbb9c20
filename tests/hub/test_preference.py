"""`compare A B --by judge`."""

import asyncio
import json
import re

import pytest

from punica_evals_tui.datatypes.runs import RunOptions
from punica_evals_tui.hub.running.control import Control
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.runs import Runs
from tests.support.project import case
from tests.support.server import refuse


def answers_shown(request):
    return re.findall(r"<(?:first|second)-answer-\w+>\n(.*)\n", request.question)


def fair(request):
    first, second = ("good" in answer for answer in answers_shown(request))
    return json.dumps({"reason": "r", "winner": "tie" if first == second else "first" if first else "second"})


@pytest.fixture
def judge(project, make_server):
    server = make_server()
    server.answer = fair
    project.profile({"id": "big", "model": "big", "baseUrl": server.url, "maxRetries": 0})
    return server


def suite(project, cases, options=None, **fields):
    engines = [{"id": "judge", "options": options or {"model": "big"}}]
    project.suite([case(str(n)) for n in range(cases)], engines=engines, **fields)


@pytest.fixture
def runs(project, server, judge):
    """Makes two runs from pairs of answers, and gives their ids."""

    def make(pairs):
        project.suite([case(str(n)) for n in range(len(pairs))])
        ids = []
        for side in (0, 1):
            server.answer = lambda request, side=side: pairs[int(request.question)][side]
            project.run()
            ids.append(project.state().header.id)
        suite(project, len(pairs))
        return ids

    return make


def prefer(project, a, b):
    bench = Workbench(project.root)
    pair = bench.variant_states(a, None)[0], bench.variant_states(b, None)[0]
    return asyncio.run(Runs(bench).prefer([pair], "judge", RunOptions(), Control()))[0]


def test_each_pair_is_shown_in_both_orders_and_equal_answers_cost_nothing(project, judge, runs):
    a, b = runs([("bad", "good")] * 9 + [("good", "poor"), ("good", "good too"), ("same", "same")])
    found = project.json("compare", a, b, "--by", "judge")["suites"][0]["preference"]
    assert [found[key] for key in ("a", "b", "tie", "inconsistent", "change")] == [1, 9, 2, 0, "better"]
    shown = [answers_shown(request) for request in judge.requests]
    assert (len(shown), shown.count(["bad", "good"]), shown.count(["good", "bad"])) == (22, 9, 9)
    assert prefer(project, b, a)[0].change == "worse"


def test_a_judge_that_always_picks_the_first_gives_no_winner(project, judge, runs):
    judge.answer = '{"reason": "r", "winner": "first"}'
    found, _ = prefer(project, *runs([("bad", "good")] * 8))
    assert (found.a, found.b, found.inconsistent, found.change) == (0, 0, 8, "unclear")


def test_a_reply_without_a_winner_is_an_error_and_no_tie(project, judge, runs):
    judge.answer = "Both have their merits."
    found, warning = prefer(project, *runs([("bad", "good")]))
    assert (found.tie, found.errors, found.change) == (0, 1, "unclear")
    assert "gave no winner" in warning


def test_a_misspelt_option_makes_no_call(project, server, judge, runs):
    ids = runs([("bad", "good")])
    suite(project, 1, {"modle": "big"})
    assert "Did you mean 'model'?" in prefer(project, *ids)[1]
    assert (len(server.requests), judge.requests) == (2, [])


def test_a_variant_is_compared_with_its_reference(project, server, judge):
    server.answer = lambda request: "good" if request.body["model"] == "large" else "bad"
    project.suite([case(str(n)) for n in range(6)], variants=[{"id": "dear", "model": "large"}])
    project.run(variants=["dear"])
    suite(project, 6)
    found, _ = prefer(project, "latest", "latest:dear")
    assert (found.a, found.b, found.change) == (0, 6, "better")


def test_cases_that_one_side_did_not_answer_are_counted(project, judge, runs):
    found, warning = prefer(project, *runs([("bad", "good"), ("good", refuse(400))]))
    assert (found.a, found.b) == (0, 1)
    assert "leaves out 1 case" in warning
