"""What particular servers want, ignore or get wrong."""

import pytest

from punica_evals_tui.datatypes.chat import ChatRequest
from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.gateway.endpoint import CallError
from tests.support.project import case, passing
from tests.support.server import Reply, refuse, say
from tests.support.streams import ARGUMENTS, BODIES, TEXT, sse
from tests.support.vendors import APIS, Turn, attach

QUESTION = {"role": "user", "content": "q"}
CLAUDE_SAYS_OK = Reply({"content": [{"type": "text", "text": "ok"}], "stop_reason": "end_turn"})


@pytest.fixture
def played(server, project, monkeypatch):
    """Makes the loopback server, as a proxy, answer for a vendor's host."""

    def play(host, **profile):
        monkeypatch.setenv("http_proxy", server.origin)
        project.profile(baseUrl=f"http://{host}/v1", **profile)

    return play


async def test_sonnet_is_told_not_to_think_in_the_form_that_it_takes(project, server, connect, ask):
    project.profile(provider="anthropic")
    said = refuse(400, '"thinking.type.disabled" is not supported for this model. Use "thinking.type.between_tools".')
    server.answer = lambda request: said if request.body["thinking"] == {"type": "disabled"} else CLAUDE_SAYS_OK
    model = connect()
    assert (await ask(model, reasoning="none"))["output"] == "ok"
    assert server.requests[-1].body["thinking"] == {"type": "between_tools"}
    assert model.warnings == []


@pytest.mark.parametrize(
    ("provider", "said"),
    [
        ("openai", "Reasoning is mandatory for this endpoint and cannot be disabled."),
        ("anthropic", '"thinking.type.disabled" is not supported for this model.'),
    ],
)
def test_a_model_that_must_reason_stops_the_run_and_names_the_setting(provider, said, project, server):
    project.profile(provider=provider, reasoning="none", concurrency=1)
    project.suite(passing(5))
    server.answer = refuse(400, said)
    result = project.run()
    assert result.status == "error"
    assert "remove `reasoning: none`" in result.reason
    assert len(server.requests) == 1


async def test_openrouter_must_use_a_server_that_takes_every_setting(played, server, connect, ask):
    played("openrouter.ai", extraBody={"provider": {"sort": "price"}})
    await ask(connect(), temperature=0)
    assert server.requests[0].body["provider"] == {"require_parameters": True, "sort": "price"}


@pytest.mark.parametrize(
    ("host", "model", "settings", "is_refused"),
    [
        ("generativelanguage.googleapis.com", "gemini-3.6-flash", {"temperature": 0}, True),
        ("openrouter.ai", "google/gemini-4-pro", {"temperature": 0}, True),
        ("generativelanguage.googleapis.com", "gemini-3.6-flash", {}, False),
        ("generativelanguage.googleapis.com", "gemini-2.5-flash", {"temperature": 0}, False),
        ("api.deepseek.com", "deepseek-v4-flash", {"temperature": 0}, True),
        ("api.deepseek.com", "deepseek-v4-flash", {"temperature": 0, "reasoning": "none"}, False),
        ("127.0.0.1:8000", "deepseek-ai/DeepSeek-V4", {"temperature": 0}, False),
    ],
)
async def test_a_setting_that_is_known_to_be_ignored_is_refused(host, model, settings, is_refused, played, connect):
    played(host, model=model)
    try:
        connect().require_settings(ChatRequest(**settings))
        said = ""
    except BadInput as error:
        said = str(error)
    assert ("ignores temperature" in said) == is_refused


@pytest.mark.parametrize(("tokens_read", "passes"), [(2050, False), (5200, True)])
def test_a_prompt_that_the_server_cut_is_a_failed_call(tokens_read, passes, project, server):
    project.suite([case("long", "some words " * 2500, contains="ok")])
    server.answer = Reply(say("ok").body | {"usage": {"prompt_tokens": tokens_read, "completion_tokens": 1}})
    result = project.run()
    assert result.passed == passes
    assert result.counts.failed == (0 if passes else 1)


@pytest.mark.parametrize(
    ("api", "key", "kinds"),
    [("responses", "input", ["reasoning", "message"]), ("anthropic", "messages", ["thinking", "redacted_thinking"])],
)
async def test_thinking_goes_back_after_a_turn_without_a_tool_call(api, key, kinds, project, server, connect, ask):
    vendor = attach(api, project, server, Turn("Hello.", thinking="hm"))
    model = connect()
    first = await ask(model)
    await ask(model, [QUESTION, first["message"], QUESTION])
    between = server.requests[1].body[key][1:-1]
    sent_back = between[0]["content"] if api == "anthropic" else between
    assert [item["type"] for item in sent_back][:2] == kinds
    assert sent_back == vendor.replied[0]["content" if api == "anthropic" else "output"]


async def test_anthropic_keeps_cache_control_and_a_later_system_message(project, server, connect, ask):
    project.profile(provider="anthropic")
    server.answer = CLAUDE_SAYS_OK
    cached = {"type": "text", "text": "Rules.", "cache_control": {"type": "ephemeral"}}
    later = {"role": "system", "content": "Now in French."}
    await ask(connect(), [{"role": "system", "content": [cached]}, QUESTION, later, QUESTION])
    assert server.requests[0].body["system"] == [cached]
    assert server.requests[0].body["messages"] == [QUESTION, later, QUESTION]


async def test_an_older_claude_gets_a_later_system_message_in_its_prompt(project, server, connect, ask):
    project.profile(provider="anthropic")
    server.in_turn(refuse(400, 'messages: Unexpected role "system".'), CLAUDE_SAYS_OK)
    model = connect()
    await ask(model, [QUESTION, {"role": "system", "content": "Now in French."}])
    assert server.requests[1].body["system"] == [{"type": "text", "text": "Now in French."}]
    assert "moved to the system prompt" in model.warnings[0]


@pytest.mark.parametrize(("api", "path"), [("responses", "/responses"), ("chat", "/deployments/d/chat/completions")])
async def test_azures_deployment_address(api, path, project, server, connect, ask):
    attach(api, project, server, Turn("ok"), baseUrl=f"{server.origin}/openai/deployments/d?api-version=1")
    server.answer.path = "?api-version=1"
    await ask(connect())
    assert server.requests[0].path == f"/openai{path}?api-version=1"


async def test_a_part_of_a_reply_that_we_do_not_know_is_named(project, server, connect, ask):
    project.profile(provider="anthropic")
    server.answer = Reply({"content": [{"type": "text", "text": "ok"}, {"type": "hologram"}]})
    with pytest.raises(CallError, match="hologram"):
        await ask(connect())


async def test_what_the_server_really_gets_leaves_out_what_it_refused(server, connect, ask):
    server.in_turn(refuse(400, "Unsupported value", param="temperature"), "ok")
    model, cold, hot = connect(), ChatRequest(temperature=0), ChatRequest(temperature=1)
    assert model.sent_settings(cold) != model.sent_settings(hot)
    await ask(model, temperature=0)
    assert model.sent_settings(cold) == model.sent_settings(hot)


@pytest.mark.parametrize("api", APIS)
async def test_a_profile_that_streams(api, project, server, connect, ask):
    attach(api, project, server, stream=True)
    body = BODIES["openai" if api == "chat" else api]
    server.answer, model = Reply(body), connect()
    answer = await ask(model, tools=[{"name": "refund"}, {"name": "log"}])
    assert server.requests[0].body["stream"] is True
    assert answer["output"] == TEXT
    assert [call["function"]["name"] for call in answer["toolCalls"]] == ["refund", "log"]
    assert ARGUMENTS["order"] in answer["toolCalls"][0]["function"]["arguments"]
    assert answer["usage"] == {"inputTokens": 10, "outputTokens": 5}
    assert "firstTokenMs" in answer
    server.answer = Reply(body[: len(body) // 2])
    with pytest.raises(CallError, match="was cut"):
        await ask(model)


async def test_a_spent_quota_inside_a_stream_stops_the_run(project, server, connect, ask):
    project.profile(stream=True)
    server.answer = Reply(sse({"error": {"code": "insufficient_quota", "message": "no credit"}}))
    with pytest.raises(CallError) as raised:
        await ask(connect())
    assert raised.value.fatal
