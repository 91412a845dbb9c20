"""Calls that are made from inside other calls: their time, slots, approvals, cost and stop."""

import asyncio

import pytest

from punica_evals_tui.datatypes.runs import RunOptions
from punica_evals_tui.gateway.transports import child
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.runs import Control, Runs
from tests.support.project import passing, wait_for
from tests.support.server import Reply, refuse, say

CHAT = "import asyncio, time\ndef chat(text): return 'llm.chat', {'messages': [{'role': 'user', 'content': text}]}\n"
PRICE = {"input": 1000, "output": 2000}


@pytest.fixture(params=[False, True], ids=["here", "child"])
def either_process(request, monkeypatch):
    monkeypatch.setattr(child, "is_on", request.param)


def target(project, code, cases=1, **fields):
    project.capability("t", CHAT + code, **fields)
    project.suite(passing(cases), target="t")


def decide(project, grant):
    """Answers the one open approval, and resumes."""
    (asked,) = project.results().rows()
    control = Control(given={asked.id: grant})
    return asyncio.run(Runs(Workbench(project.root)).resume(None, RunOptions(), control)).suites[0]


@pytest.mark.usefixtures("either_process")
def test_waiting_for_a_slot_is_neither_time_out_nor_latency(project, server):
    project.profile(concurrency=1)
    server.answer = say("ok", delay=0.2)
    target(project, "def f(p, gateway): return gateway.invoke_sync(*chat(p))['output']", 8, timeoutSeconds=1)
    assert project.run().counts.answered == 8
    assert all(200 <= sample.trace.latency_ms < 1000 for sample in project.samples())


def test_the_time_of_a_nested_call_does_count(project, server):
    server.answer = say("ok", delay=30)
    target(project, "def f(p, gateway): return gateway.invoke_sync(*chat(p))", timeoutSeconds=0.3)
    assert "timed out after 0.3 s; if it needs longer, raise timeoutSeconds" in project.run().reason


@pytest.mark.usefixtures("either_process")
def test_a_capability_may_call_itself_but_not_for_ever(project):
    code = (
        "def f(p, gateway): return p[0] if isinstance(p, list) else gateway.invoke_sync('t', p if p == 'ok 0' else [p])"
    )
    target(project, code, 17, timeoutSeconds=20)
    assert project.run().counts.answered == 16
    assert "deeper than the limit of 8" in project.samples()[0].error


@pytest.mark.usefixtures("either_process")
def test_a_caught_stop_is_no_answer(project, server):
    code = """async def f(p, gateway):
    try: return (await gateway.invoke(*chat(p)))['output']
    except Exception: return 'sorry'"""
    target(project, code, 3)
    server.answer = refuse(401)
    assert (project.run().status, project.samples()) == ("error", [])
    server.answer = "ok"
    assert project.resume().counts.answered == 3


@pytest.mark.parametrize(
    "body",
    [
        "def f(p, gateway):\n    time.sleep(0.4)\n    try: gateway.invoke_sync(*chat(p))\n",
        "async def f(p, gateway):\n    try: await asyncio.sleep(9)\n    except BaseException: pass\n"
        "    try: await gateway.invoke(*chat(p))\n",
    ],
    ids=["sync", "async"],
)
def test_a_function_that_has_timed_out_can_make_no_call(project, server, body):
    noted = "    except Exception as error: (gateway.root / 'said').write_text(str(error))\n    return 'ok'"
    target(project, body + noted, timeoutSeconds=0.2)
    project.capability("wait", "import time\ndef f(p): time.sleep(0.8); return p")
    project.suites(project.entry("s", passing(1), target="t"), project.entry("other", passing(1), target="wait"))
    assert "timed out" in project.run().reason
    wait_for((project.root / "said").exists)
    assert ("can make no more calls" in (project.root / "said").read_text(), server.requests) == (True, [])


def test_an_approval_is_for_one_request(project, server):
    server.answer = Reply("no", 500)
    project.capability("pay", http={"url": server.url}, approval="step")
    project.suite(passing(1), target="pay")
    project.run()
    assert (decide(project, "once").counts.failed, len(server.requests)) == (1, 1)


@pytest.mark.parametrize("second", ["'b'", "'a'"], ids=["different", "equal"])
@pytest.mark.usefixtures("either_process")
def test_each_of_two_approved_calls_runs_once(project, server, second):
    server.answer = Reply('"ok"')
    project.capability("pay", http={"url": server.url}, approval="step")
    target(project, f"def f(p, gateway): gateway.invoke_sync('pay', 'a'); return gateway.invoke_sync('pay', {second})")
    project.run()
    assert (decide(project, "once").status, len(server.requests)) == ("error", 1)
    assert decide(project, "once").passed
    assert [repr(request.body) for request in server.requests] == ["'a'", second]


def test_two_approved_calls_that_are_made_together_each_run_once(project, server):
    server.answer = Reply('"ok"', delay=0.1)
    project.capability("pay", http={"url": server.url}, approval="step")
    code = "async def f(p, gateway): return await asyncio.gather(*(gateway.invoke('pay', x) for x in 'ab'))"
    target(project, code)
    project.run()
    decide(project, "once")
    assert (decide(project, "once").status, [request.body for request in server.requests]) == ("completed", ["a", "b"])


@pytest.mark.parametrize(
    "code",
    [
        "def f(p, gateway): gateway.invoke_sync(*chat(p)); raise ValueError",
        "async def fail(): await asyncio.sleep(0.2); raise ValueError\n"
        "async def f(p, gateway): await asyncio.gather(gateway.invoke(*chat(p)), fail())",
    ],
    ids=["after it", "while it is out"],
)
@pytest.mark.usefixtures("either_process")
def test_a_model_call_is_costed_though_its_caller_raises(project, server, code):
    project.profile(price=PRICE)
    server.answer = say("ok", delay=0.4)
    target(project, code)
    result = project.run()
    assert (result.counts.failed, result.target_spend.cost_usd) == (1, 0.02)


def test_resume_replays_a_finished_call_and_counts_its_cost_once(project, server):
    project.profile(price=PRICE)
    target(project, "def f(p, gateway): return [gateway.invoke_sync(*chat(x))['output'] for x in 'ab'][1]")
    server.in_turn("one", refuse(401), "ok")
    project.run()
    result = project.resume()
    assert (result.passed, result.target_spend.cost_usd, len(server.requests)) == (True, 0.04, 3)
