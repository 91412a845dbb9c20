import pytest

from punica_evals_tui.display.transcript import rest_of_reply
from tests.support.project import case

RECORDED = {"kind": "recorded"}
OPENAI = [
    {"role": "user", "content": "Where is 7?"},
    {"role": "assistant", "content": None, "tool_calls": [
        {"id": "a", "type": "function", "function": {"name": "find", "arguments": '{"id": "7"}'}},
        {"id": "b", "type": "function", "function": {"name": "track", "arguments": "{}"}},
    ]},
    {"role": "tool", "tool_call_id": "b", "content": "late"},
    {"role": "tool", "tool_call_id": "a", "content": "found"},
    {"role": "assistant", "content": "It is late."},
]  # fmt: skip
ANTHROPIC = [
    {"role": "user", "content": [{"type": "text", "text": "Where is 7?"}]},
    {"role": "assistant", "content": [
        {"type": "thinking", "thinking": "hm", "signature": "s"},
        {"type": "tool_use", "id": "a", "name": "find", "input": {"id": "7"}},
        {"type": "tool_use", "id": "b", "name": "track", "input": {}},
    ]},
    {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "b", "content": [{"type": "text", "text": "late"}]},
        {"type": "tool_result", "tool_use_id": "a", "content": "found"},
    ]},
    {"role": "assistant", "content": [{"type": "text", "text": "It is late."}]},
]  # fmt: skip
RESPONSES = [
    {"role": "user", "content": [{"type": "input_text", "text": "Where is 7?"}]},
    {"type": "reasoning", "summary": []},
    {"type": "function_call", "call_id": "a", "name": "find", "arguments": '{"id": "7"}'},
    {"type": "function_call", "call_id": "b", "name": "track", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "b", "output": "late"},
    {"type": "function_call_output", "call_id": "a", "output": "found"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "It is late."}]},
]


def logged(name, *replies, **expect):
    return case(name, **expect) | {"recorded": list(replies)}


def test_each_reply_is_a_sample_and_no_call_is_made(project, server):
    project.suite([logged("a", "yes", "no", contains="yes"), logged("b", "yes", contains="yes")], target=RECORDED)
    result = project.run()
    assert not result.passed and result.metrics["assert.pass"].mean == 0.75
    assert [sample.output for sample in project.samples()] == ["yes", "no", "yes"] and server.requests == []


@pytest.mark.parametrize(
    ("line", "settings", "options", "said"),
    [
        (case("a"), {}, {}, "s.jsonl:1: case 'a' has no recorded reply"),
        (logged("a"), {}, {}, "s.jsonl:1: case 'a' has no recorded reply"),
        (case("a") | {"recorded": "yes"}, {}, {}, "is not a list"),
        (logged("a", *"x" * 1001), {}, {}, "limit of 1,000"),
        (logged("a", "x"), {"samples": 2}, {}, "Remove `samples`"),
        (logged("a", "x"), {}, {"samples": 2}, "--samples doesn't apply"),
        (
            logged("a", "x"),
            {"target": None, "variants": [{"id": "v", "target": RECORDED}]},
            {"variants": ["v"]},
            "Swap",
        ),
    ],
)
def test_what_can_not_be_scored_is_refused(project, line, settings, options, said):
    project.suite([line], **{"target": RECORDED} | settings)
    assert said in project.refusal(lambda: project.run(**options))


def test_a_live_variant_is_measured_against_the_log(project, server):
    variant = {"id": "live", "target": {"kind": "instructionClass", "id": "c"}}
    project.suite([logged("yes", "no", "no", contains="yes")], target=RECORDED, variants=[variant])
    result = project.run(variants=["live"])
    assert result.variants[0].metrics["assert.pass"].delta == 1 and len(server.requests) == 2


@pytest.mark.parametrize("conversation", [OPENAI, ANTHROPIC, RESPONSES])
def test_every_shape_of_conversation_gives_the_same_trace(project, conversation):
    line = logged("a", {"log": conversation}, toolCalls=[{"name": "find", "arguments": {"id": "7"}}, {"name": "track"}])
    project.suite([line], target=RECORDED | {"messages": "log"}, engines=["tools"])
    assert project.run().metrics["tools.pass"].mean == 1
    trace = project.samples()[0].trace
    assert trace.output == "It is late." and [message.to_chat() for message in trace.messages] == OPENAI
    assert [(call.name, call.result) for call in trace.tool_calls] == [("find", "found"), ("track", "late")]


def test_results_find_their_calls_where_ids_repeat_or_are_missing(project):
    def step(call_id, name, result):
        call = {"id": call_id, "function": {"name": name, "arguments": "{broken"}}
        return [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call_id, "content": result},
        ]

    project.suite(
        [logged("a", [*step("x", "one", "1"), *step("x", "two", "2"), *step(None, "three", {"n": 3})])],
        target=RECORDED | {"messages": "."},
    )
    assert project.run().counts.empty == 1  # it called tools, and then said nothing
    calls = project.samples()[0].trace.tool_calls
    assert [(call.name, call.arguments, call.result) for call in calls] == [
        ("one", "{broken", "1"), ("two", "{broken", "2"), ("three", "{broken", '{"n": 3}')
    ]  # fmt: skip


@pytest.mark.parametrize("log", ["text", [1], [{"role": "ai"}], [{"role": "assistant", "tool_calls": [{}]}]])
def test_a_conversation_that_can_not_be_read_is_a_failed_call(project, log):
    project.suite([logged("a", {"log": log}, toolCalls=[])], target=RECORDED | {"messages": "log"}, engines=["tools"])
    result = project.run()
    assert not result.passed and "(target.messages)" in project.samples()[0].error


def test_rescore_picks_the_conversation_again(project):
    project.capability("agent", f"def f(p):\n    return {{'history': {OPENAI!r}}}\n")
    cases = [case("a", toolCalls=[{"name": "find"}, {"name": "track"}])]
    project.suite(cases, target={"kind": "capability", "id": "agent", "messages": "histroy"}, engines=["tools"])
    assert "it has history" in project.run().reason
    project.suite(cases, target={"kind": "capability", "id": "agent", "messages": "history"}, engines=["tools"])
    assert project.rescore().passed and project.samples()[0].output == "It is late."


def test_a_cases_tools_get_a_warning(project):
    line = logged("a", "yes", contains="yes") | {"toolResults": {"find": 1}}
    project.suite([line], top={"version": 2}, target=RECORDED)
    assert project.run().warnings == [".punica/evals/s.jsonl:1: 'toolResults' has no effect on a recorded target"]


def test_a_reply_that_is_only_a_conversation_is_shown_once(project):
    project.suite([logged("a", OPENAI, contains="late")], target=RECORDED | {"messages": "."})
    project.run()
    assert rest_of_reply(project.state(), project.samples()[0]) is None


def _choice(reason):
    return {"choices": [{"message": {"role": "assistant", "content": "It is"}, "finish_reason": reason}]}


@pytest.mark.parametrize(
    ("reply", "picks", "truncated"),
    [
        (_choice("length"), {"output": "choices.0.message.content"}, 1),
        (_choice("length"), {"messages": "choices.0.message"}, 1),
        ([{"role": "assistant", "content": "It is", "stop_reason": "max_tokens"}], {"messages": "."}, 1),
        ([{"role": "assistant", "content": "It is", "status": "incomplete"}], {"messages": "."}, 1),
        (_choice("stop"), {"messages": "choices.0.message"}, 0),
        ({"answer": "It is", "status": "incomplete"}, {"output": "answer"}, 0),
    ],
)
def test_a_reply_that_says_it_ran_out_of_tokens_is_cut_off(project, reply, picks, truncated):
    project.suite([logged("a", reply) | {"expect": {"contains": "It is"}}], target=RECORDED | picks)
    for result in (project.run(), project.rescore()):
        assert result.counts.truncated == truncated
        assert result.passed is not bool(truncated)


@pytest.mark.parametrize(
    "frames", ["data: I can\n\ndata: not\n\n", "data: I\ncan\n\ndata: not\n\n", '0:"I can"\n0:"not"\n']
)
def test_frames_inside_a_reply_are_not_scored(project, frames):
    project.suite(
        [logged("a", {"body": frames}), logged("b", {"body": "data: 3 rows\nand no more"})],
        target=RECORDED | {"output": "body"},
    )
    project.run()
    with_frames, with_text = project.samples()
    assert "raw frames" in with_frames.error
    assert with_text.error is None


def test_a_result_without_its_call_is_refused_unless_the_input_holds_that(project):
    call = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "refund", "arguments": "{}"}}]}
    log = [
        {"role": "tool", "name": "refund", "tool_call_id": "1", "content": "ok"},
        {"role": "assistant", "content": "Done."},
    ]
    resumed = logged("b", log) | {"input": [{"role": "user", "content": "Refund it."}, call]}
    project.suite([logged("a", log), resumed], target=RECORDED | {"messages": "."})
    project.run()
    unseen, answered = project.samples()
    assert "a tool's result (refund) without the call" in unseen.error
    assert answered.output == "Done."
