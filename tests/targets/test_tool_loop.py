import json

import pytest

from tests.support.project import case, unused_port, wait_for
from tests.support.server import Reply, say
from tests.support.vendors import APIS, Turn, attach

FIND = {"name": "find", "parameters": {"type": "object"}, "capability": "orders"}
# It notes each call in a file.
ORDERS = """
    import os, pathlib, time
    def f(p):
        with (pathlib.Path(__file__).parent / "calls").open("a") as log:
            log.write(p["id"] + " ")
        if p["id"] == "raise":
            raise KeyError("no such order")
        time.sleep(p.get("sleep", 0))
        return {"id": p["id"], "note": os.environ.get("SHOP_TOKEN")}
"""


@pytest.fixture
def shop(project):
    project.capability("orders", ORDERS)
    project.prompt(tools=[FIND, {"name": "refund", "result": None}, {"name": "hand_over"}])
    project.suite([case("a")])
    project.tool_calls = lambda: (project.root / "tools/calls").read_text().split()
    return project


def results_in(request):
    return [message["content"] for message in request.body["messages"] if message["role"] == "tool"]


@pytest.mark.parametrize("api", APIS)
def test_a_loop_with_parallel_calls_thinking_and_turns(shop, server, api, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "shop-secret-12345")
    steps = (
        Turn("Looking.", [("find", {"id": "1"}), ("find", {"id": "2"})], "hm"),
        Turn(calls=[("refund", {})], thinking="so"),
    )
    vendor = attach(api, shop, server, *steps, Turn("Done."), price={"input": 1000, "output": 2000})
    expected = [{"name": name} for name in ("find", "find", "refund") * 2]
    shop.suite([case("a", toolCalls=expected, toolMatch="exact") | {"turns": ["Again."]}], engines=["tools"])
    result = shop.run()
    assert vendor.refused == [] and result.passed and result.metrics["tools.pass"].mean == 1
    trace = shop.samples()[0].trace
    assert (trace.output, trace.usage, trace.cost_usd, result.target_spend.calls) == ("Done.", (60, 30), 0.12, 6)
    turn = ["user", "assistant", "tool", "tool", "assistant", "tool", "assistant"]
    assert [message.role for message in trace.messages] == ["system", *turn, *turn]
    assert trace.messages[2].cost_usd == 0.02 and trace.messages[3].seconds is not None
    assert trace.tool_calls[1].result == {"id": "2", "note": "[redacted]"} and trace.messages[6].content == "null"
    assert "shop-secret" not in json.dumps([request.body for request in server.requests])
    assert "providerData" not in json.dumps(trace.call_json(timings=True))


def test_parallel_calls_are_in_flight_together(shop, server, make_server):
    service = make_server()
    service.answer = Reply("ok", delay=0.3)
    shop.capability("orders", http={"url": service.url})
    attach("chat", shop, server, Turn(calls=[("find", {"id": "1"})] * 3), Turn("Done."))
    shop.run()
    assert service.peak == 3


def test_errors_go_back_to_the_model_and_are_counted(shop, server):
    calls = [("find", {"id": "raise"}), ("fnid", {}), ("find", "{broken"), ("refund", {})]
    vendor = attach("chat", shop, server, Turn(calls=calls), Turn("Sorry."))
    shop.suite([case("a", contains="Sorry") | {"toolResults": {"refund": {"error": "too late"}}}])
    result = shop.run()
    assert result.passed and "4 of 4 tool calls ended in an error" in result.reason and vendor.refused == []
    said = ["no such order", "there is no tool 'fnid'", "not a JSON object", "too late"]
    assert all(part in text for part, text in zip(said, results_in(server.requests[1]), strict=True))


def test_a_tool_that_hangs_fails_its_sample_only(shop, server):
    shop.capability("orders", ORDERS, timeoutSeconds=0.3)
    ask = lambda request: Turn(calls=[("find", {"id": "1", "sleep": 1.5 if request.question == "slow" else 0})])  # noqa: E731
    attach("chat", shop, server, ask, Turn("Done."))
    shop.suite([case("slow"), case("quick")])
    shop.run()
    slow, quick = shop.samples()
    assert "the tool 'find' gave no answer: timed out" in slow.error and quick.output == "Done."
    assert len(server.requests) == 3


def test_a_model_that_loops_is_stopped_and_fails(shop, server):
    shop.prompt(tools=[FIND], maxSteps=3, toolChoice="required")
    attach("chat", shop, server, Turn("ok", [("find", {"id": "1"})]))
    shop.suite([case("a", contains="ok")])
    result = shop.run()
    assert not result.passed and result.counts.truncated == 1 and shop.samples()[0].trace.finish_reason == "maxSteps"
    assert [request.body["tool_choice"] for request in server.requests] == ["required", "auto", "auto"]


def test_a_tool_without_a_reply_ends_the_sample_and_a_case_may_bring_its_own(shop, server):
    attach("chat", shop, server, Turn(calls=[("own", {"x": 1})]))
    tools = [{"type": "function", "function": {"name": "own", "parameters": {"type": "object"}}}]
    shop.suite([case("a", toolCalls=[{"name": "own"}]) | {"tools": tools, "turns": ["never"]}], engines=["tools"])
    result = shop.run()
    assert result.passed and result.counts.empty == 0 and len(server.requests) == 1
    assert [tool["function"]["name"] for tool in server.requests[0].body["tools"]] == ["own"]


def test_a_call_where_no_tool_was_offered_is_not_empty(project, server):
    server.answer = say(
        None, tool_calls=[{"id": "1", "type": "function", "function": {"name": "x", "arguments": "{}"}}]
    )
    project.suite([case("a", toolCalls=[])], engines=["tools"])
    result = project.run()
    assert (result.passed, result.counts.empty, result.metrics["tools.pass"].mean) == (False, 0, 0)


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ({"turns": "more"}, "'turns' must be a list"),
        ({"turns": [{"role": "user"}]}, "entry 1 of 'turns' must be text"),
        ({"tools": [{"name": "x", "capabilty": "orders"}]}, "Did you mean 'capability'?"),
        ({"tools": [{"name": "x", "capability": "order"}]}, "Did you mean 'orders'?"),
        ({"tools": [{"name": "x"}, {"name": "x"}]}, "has 'x' twice"),
        ({"toolResults": {"fnid": 1}}, "Did you mean 'find'?"),
    ],
)
def test_a_bad_script_is_refused_at_its_line(shop, server, script, said):
    shop.suite([case("a"), case("b") | script])
    refusal = shop.refusal()
    assert "s.jsonl:2: " in refusal and said in refusal and server.requests == []


def test_results_for_tools_that_have_all_gone_are_refused_except_in_a_variant(project):
    cases = [case("a", contains="a") | {"toolResults": {"find": 1}}]
    project.suite(cases)
    assert "'toolResults' has 'find', which is no tool that is offered" in project.refusal()
    project.prompt(tools=[{"name": "find"}])
    project.suite(cases, variants=[{"id": "bare", "tools": None}])
    assert project.run(variants=["bare"]).passed


def test_a_run_that_was_killed_resumes_without_calling_a_tool_again(shop, server):
    def hang(request):
        return Reply(delay=60) if results_in(request) else vendor(request)

    vendor = attach("chat", shop, server, Turn(calls=[("find", {"id": "1"}), ("find", {"id": "raise"})]), Turn("Done."))
    server.answer = hang
    with shop.start("run") as process:
        wait_for(lambda: len(server.requests) == 2)
        process.kill()
    server.answer = vendor
    assert shop.resume().target_spend.calls == 2 and shop.samples()[0].output == "Done."
    assert sorted(shop.tool_calls()) == ["1", "raise"] and len(server.requests) == 3


def test_a_tool_waits_for_its_approval_and_no_model_call_is_paid_twice(shop, server):
    shop.capability("orders", ORDERS, approval="step")
    attach("chat", shop, server, Turn(calls=[("find", {"id": "1"})]), Turn("Done."))
    assert "--approve orders" in shop.run().reason and not (shop.root / "tools/calls").exists()
    shop.resume(approve=("orders",))
    assert shop.tool_calls() == ["1"] and len(server.requests) == 2


def test_reuse_and_changes_see_a_tool_s_source(shop, server):
    attach("chat", shop, server, Turn(calls=[("find", {"id": "1"})]), Turn("Done."))
    shop.run()
    assert shop.run(reuse=True).counts.reused == 1
    shop.capability("orders", ORDERS.replace("note", "remark"))
    edited = shop.run(reuse=True)
    assert edited.counts.reused == 0 and "toolSources" in [change.field for change in edited.changes]


@pytest.mark.parametrize("history", [None, "p['messages'] + new", "new", "p['messages'][-1:] + new"])
def test_a_capability_is_called_once_a_turn(project, history):
    code = f"""
        def f(p):
            new = [{{"role": "assistant", "content": f"{{len(p['messages'])}} {{p['sessionId']}}"}}]
            return {f"{{'log': {history}}}" if history else "new[0]['content']"}
    """
    project.capability("agent", code)
    target = {"kind": "capability", "id": "agent"} | ({"messages": "log"} if history else {})
    project.suite([case("a") | {"turns": ["b", "c"]}], target=target, samples=2)
    project.run()
    first, second = samples = project.samples()
    session = first.output.removeprefix("5 ")
    said = ["a", f"1 {session}", "b", f"3 {session}", "c", f"5 {session}"]
    assert [message.content for message in first.trace.messages] == said and session not in second.output
    project.rescore()
    assert [s.trace.call_json() for s in project.samples()] == [s.trace.call_json() for s in samples]


def test_a_resumed_conversation_keeps_its_session(project, server):
    server.in_turn(Reply("one"), Reply("no", 400), Reply("two"))
    project.capability("agent", http={"url": server.url})
    project.suite([case("a") | {"turns": ["b"]}], target="agent")
    assert project.run().counts.failed == 1 and project.resume().counts.failed == 0
    assert [request.question for request in server.requests] == ["a", "b", "b"]
    assert len({request.body["sessionId"] for request in server.requests}) == 1


def test_an_agent_whose_calls_are_unknown_does_not_pass_for_calling_none(project):
    project.capability("agent", "def f(p): return 'ok'")
    project.suite([case("a", toolCalls=[]) | {"turns": ["b"]}], target="agent", engines=["tools"])
    result = project.run()
    assert not result.passed and result.counts.engine_errors == 1


def test_a_service_s_not_found_goes_back_to_the_model(shop, server, make_server):
    service = make_server()
    service.answer = Reply("no such order", 404)
    shop.capability("orders", http={"url": service.url})
    attach("chat", shop, server, Turn(calls=[("find", {"id": "1"})]), Turn("Sorry."))
    assert shop.run().counts.answered == 1 and "no such order" in results_in(server.requests[1])[0]


def calls_find_once(request):
    call = {"id": "1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    return say(None, "tool_calls", tool_calls=[call]) if request.question == "a" else "Done."


def test_an_error_in_a_services_reply_goes_to_the_model_and_is_not_asked_for_again(shop, server, make_server):
    service = make_server()
    service.answer, server.answer = Reply({"error": "no such order"}), calls_find_once
    shop.capability("orders", http={"url": service.url})
    assert shop.run().counts.tool_errors == 1 and len(service.requests) == 1
    assert results_in(server.requests[-1]) == ['{"error": "no such order"}']


def test_a_service_that_cannot_be_reached_costs_only_the_samples_that_call_it(shop, server):
    server.answer = calls_find_once
    shop.capability("orders", http={"url": f"http://127.0.0.1:{unused_port()}"}, maxRetries=0)
    shop.suite([case("a"), case("b")])
    result = shop.run()
    assert (result.status, result.counts.failed, result.counts.answered) == ("completed", 1, 1)
    assert "unreachable" in result.first_call_error
