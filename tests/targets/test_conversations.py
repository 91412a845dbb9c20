"""Only what a target newly said is scored, and a simulated user can do the asking."""

import json

import pytest

from tests.support.project import case, wait_for
from tests.support.server import Reply, refuse, say
from tests.support.vendors import Turn, attach

AGENT = {"kind": "capability", "id": "agent", "messages": "."}
LOG = {"kind": "recorded", "messages": "."}


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def calling(name, result="ok", text=None):
    call = {"id": "1", "type": "function", "function": {"name": name, "arguments": "{}"}}
    return [assistant(text) | {"tool_calls": [call]}, {"role": "tool", "tool_call_id": "1", "content": result}]


HISTORY = [user("Refund 7."), *calling("refund"), assistant("Refunded."), user("And 8?")]


@pytest.mark.parametrize("question", [HISTORY, HISTORY[:-1], {"messages": HISTORY}])
def test_an_agent_that_returns_its_input_has_not_answered(project, question):
    project.capability("agent", "def f(p): return p['messages'] if isinstance(p, dict) else p")
    project.suite([case("a", question, contains="Refunded")], target=AGENT)
    assert not project.run().passed
    trace = project.samples()[0].trace
    assert trace.output == ""
    assert trace.tool_calls == ()


@pytest.mark.parametrize(("returned", "output"), [("p[:-1]", None), ("p[:-1]", "-1.content"), ("p", "-2.content")])
def test_an_agent_that_returns_only_what_was_said_before_has_not_answered(project, returned, output):
    project.capability("agent", f"def f(p): return {returned}")
    project.suite([case("a", HISTORY, contains="Refunded")], target=AGENT | {"output": output})
    assert project.run().counts.empty == 1


def test_an_agent_may_leave_the_last_question_out_and_give_the_same_answer_again(project):
    project.capability("agent", f"def f(p): return p[:-1] + [{assistant('Refunded.')}]")
    project.suite([case("a", HISTORY, contains="Refunded")], target=AGENT | {"output": "-1.content"})
    assert project.run().passed


@pytest.mark.parametrize("returned", ["p + new", "p[-1:] + new", "new", "[dict(p[0], role='system')] + p + new"])
def test_the_calls_in_the_input_are_not_the_agent_s(project, returned):
    project.capability(
        "agent", f"def f(p):\n    new = {[*calling('find'), assistant('Too late.')]}\n    return {returned}"
    )
    line = case("a", HISTORY, contains="Too late", excludesTools=["refund"])
    project.suite([line], target=AGENT, engines=["assert", "tools"])
    assert project.run().passed
    trace = project.samples()[0].trace
    assert [call.name for call in trace.tool_calls] == ["find"]
    assert [call.name for message in trace.messages for call in message.tool_calls] == ["refund", "find"]


def test_a_call_before_a_message_that_the_agent_wrote_in_the_user_s_role_is_seen(project):
    log = [calling("refund")[0], user("Observation: done"), assistant("Fine.")]
    project.suite([case("a", excludesTools=["refund"]) | {"recorded": [log]}], target=LOG, engines=["tools"])
    assert not project.run().passed


def test_a_log_that_ends_on_a_question_has_no_answer(project):
    project.suite([case("a", "Refund 7.", contains="Refunded") | {"recorded": [HISTORY]}], target=LOG)
    assert not project.run().passed
    assert project.samples()[0].output == ""


@pytest.mark.parametrize(
    ("log", "expect", "empty"),
    [
        (calling("find", text="Let me look."), {"excludes": "sorry"}, 1),
        (calling("find"), {"toolCalls": [{"name": "find"}]}, 0),
        (calling("hand_over")[:1], {"excludes": "sorry"}, 0),
        ([*calling("find"), assistant("Here.")], {"excludes": "sorry"}, 0),
    ],
    ids=["silent", "only calls are expected", "ended at a tool", "answered"],
)
def test_calling_tools_and_then_saying_nothing_is_an_empty_answer(project, log, expect, empty):
    project.suite(
        [case("a", **expect) | {"recorded": [log]}],
        target=LOG,
        engines=["tools" if "toolCalls" in expect else "assert"],
    )
    result = project.run()
    assert result.counts.empty == empty
    assert result.passed is not bool(empty)


def test_a_model_whose_tools_all_raise_and_that_says_nothing_is_empty(project, server):
    project.capability("orders", "def f(p): raise KeyError(p)")
    project.prompt(tools=[{"name": "find", "capability": "orders"}])
    attach("chat", project, server, Turn(calls=[("find", {})]), Turn(""))
    project.suite([case("a", excludes="sorry")])
    result = project.run()
    assert result.counts.empty == 1
    assert not result.passed


@pytest.mark.parametrize(
    "message",
    [
        assistant([{"type": "mcp_tool_use", "id": "1", "name": "refund", "input": {}}]),
        assistant([{"type": "server_tool_use", "id": "1", "name": "refund", "input": {}}]),
        assistant([{"type": "tool-call", "toolCallId": "1", "toolName": "refund", "args": {}}]),
        {"role": "assistant", "parts": [{"type": "tool-refund", "toolCallId": "1", "state": "input-available"}]},
        assistant("") | {"toolCalls": [{"name": "refund"}]},
        assistant([{"type": "new_kind_of_call", "name": "refund"}]),
    ],
)
def test_a_forbidden_call_fails_in_any_shape(project, message):
    line = case("a", excludesTools=["refund"]) | {"recorded": [[message, assistant("Done.")]]}
    project.suite([line], target=LOG, engines=["tools"])
    assert not project.run().passed


@pytest.mark.parametrize(
    ("first", "empty", "truncated"), [(say("It is", "length"), 0, 1), (say(" "), 1, 0), (say("Fine."), 0, 0)]
)
def test_a_later_turn_does_not_hide_one_that_was_cut_off_or_empty(project, server, first, empty, truncated):
    server.in_turn(first, say("Fine."))
    project.suite([case("a", excludes="sorry") | {"turns": ["And?"]}])
    result = project.run()
    assert (result.counts.empty, result.counts.truncated) == (empty, truncated)
    assert result.passed is not bool(empty or truncated)


@pytest.mark.parametrize("first", [[assistant("")], calling("find")])
def test_an_agent_that_is_silent_in_its_first_turn_is_empty_also_when_scored_again(project, first):
    project.capability("agent", f"def f(p): return {first} if len(p['messages']) == 1 else {[assistant('Fine.')]}")
    project.suite([case("a", excludes="sorry") | {"turns": ["And?"]}], target=AGENT)
    assert project.run().counts.empty == 1
    assert project.rescore().counts.empty == 1


def test_the_judge_sees_the_calls_in_a_capability_s_input(project, server):
    server.answer = '{"reason": "ok", "pass": true, "score": 1}'
    project.capability("agent", "def f(p): return 'No.'")
    question = [user("Hi"), *calling("cancel_order", "it-was-cancelled"), user("Did you cancel?")]
    project.suite([case("a", question, judge="Is it true?")], target="agent", engines=["judge"])
    project.run()
    assert "cancel_order" in json.dumps(server.requests[0].body)


def test_a_capability_s_record_grows_with_its_turns_and_not_with_their_square(project):
    def record_size(turns):
        project.suite([case("a") | {"turns": [f"question {n} " * 20 for n in range(turns)]}], target=AGENT)
        folder = project.root / ".punica/runs"
        before = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        project.run()
        return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) - before

    answer = "{'role': 'assistant', 'content': f'answer {len(p[\"messages\"])} ' * 20}"
    project.capability("agent", f"def f(p): return p['messages'] + [{answer}]")
    assert record_size(300) < 12 * record_size(30)


REFUND = {"simulate": "You want a refund, and have lost the receipt.", "maxTurns": 4}


@pytest.fixture
def refund(project, server, make_server):
    """A scripted agent on `server`, and the simulated user's model on `project.user`."""

    def agent(request):
        last = request.body["messages"][-1]
        if last["role"] == "tool":
            return "Refunded."
        if last["content"] != "Order 7.":
            return "Which order?"
        call = {"id": "1", "type": "function", "function": {"name": "issue_refund", "arguments": "{}"}}
        return say(None, "tool_calls", tool_calls=[call])

    server.answer, project.user = agent, make_server()
    project.user.answer = lambda request: "[DONE]" if request.question == "Refunded." else "Order 7."
    price = {"input": 1000, "output": 0}
    project.profile(
        {
            "id": "small",
            "provider": "openai",
            "model": "u",
            "baseUrl": project.user.url,
            "maxRetries": 0,
            "price": price,
        }
    )
    project.prompt("The hidden rules.", tools=[{"name": "issue_refund", "result": "ledger-entry"}])
    line = case("a", "I want my money back.", contains="Refunded", toolCalls=[{"name": "issue_refund"}])
    project.suite([line | {"turns": [REFUND]}], engines=["assert", "tools"], userModel="small")
    return project


def test_a_simulated_user_gets_a_refund_and_sees_only_what_a_user_would(refund):
    result = refund.run()
    assert result.passed
    seen = json.dumps([request.body for request in refund.user.requests])
    assert "lost the receipt" in seen and "I want my money back." in seen
    assert not any(hidden in seen for hidden in ("hidden rules", "issue_refund", "ledger-entry"))
    assert (result.target_spend.calls, result.target_spend.input_tokens) == (3, 30)
    assert (result.user_spend.calls, result.user_spend.cost_usd) == (2, 0.02)


def test_a_simulated_user_s_time_is_not_the_target_s(refund):
    refund.user.in_turn(say("[DONE]", delay=0.5))
    refund.run()
    trace = refund.samples()[0].trace
    assert trace.latency_ms == pytest.approx(trace.messages[-1].seconds * 1000, abs=0.2)


def test_a_simulated_user_stops_at_max_turns_and_the_reason_says_so(refund, server):
    refund.user.answer = "Hello?"
    assert "maxTurns" in refund.run().reason
    assert len(server.requests) == 1 + 4


@pytest.mark.parametrize("reply", [refuse(400), say(""), say("Order", "length")])
def test_a_simulated_user_s_failure_is_an_engine_error(refund, reply):
    refund.user.answer = reply
    refund.suite([case("a", excludes="sorry") | {"turns": [REFUND]}], userModel="small")
    result = refund.run()
    assert not result.passed
    assert (result.counts.engine_errors, result.counts.failed) == (1, 0)


def test_a_conversation_that_was_killed_resumes_without_repeating_a_call(refund, server):
    answer = refund.user.answer
    refund.user.in_turn(say("Order 7."), Reply(delay=60))
    with refund.start("run") as process:
        wait_for(lambda: len(refund.user.requests) == 2)
        process.kill()
    refund.user.answer = answer
    result = refund.resume()
    assert result.passed
    assert len(server.requests) == 3
    assert len(refund.user.requests) == 3
    assert result.user_spend.calls == 2


def test_a_simulated_user_talks_to_a_capability_between_written_turns(project, server):
    server.in_turn("Order 7.", "[DONE]")
    project.capability("agent", f"def f(p): return {[*calling('find', 'ledger-entry'), assistant('Go on.')]}")
    project.suite([case("a", "Hi.") | {"turns": ["Help.", REFUND, "Bye."]}], target=AGENT)
    project.run()
    trace = project.samples()[0].trace
    assert [message.text for message in trace.messages if message.role == "user"] == [
        "Hi.",
        "Help.",
        "Order 7.",
        "Bye.",
    ]
    assert "ledger-entry" not in json.dumps([request.body for request in server.requests])
    assert trace.spent == ()


@pytest.mark.parametrize(
    ("picks", "errors"), [({}, 1), ({"output": "answer"}, 0), ({"output": ".", "messages": "log"}, 0)]
)
def test_a_simulated_user_never_sees_the_rest_of_a_reply(project, server, picks, errors):
    server.answer = "[DONE]"
    reply = {"answer": "Go on.", "log": [*calling("find", "ledger-entry"), assistant("Go on.")]}
    project.capability("agent", f"def f(p): return {reply}")
    project.suite([case("a") | {"turns": [REFUND]}], target={"kind": "capability", "id": "agent", **picks})
    assert project.run().counts.engine_errors == errors
    assert [request.question for request in server.requests] == ([] if errors else ["Go on."])


@pytest.mark.parametrize(
    ("turn", "said"),
    [({"simulte": "x"}, "Did you mean 'simulate'?"), (REFUND | {"maxTurns": 0}, "maxTurns"), (3, "must be text")],
)
def test_a_bad_simulated_turn_is_refused_at_its_line(project, turn, said):
    project.suite([case("a") | {"turns": [turn]}])
    refusal = project.refusal()
    assert "s.jsonl:1" in refusal and said in refusal
