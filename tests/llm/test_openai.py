import pytest

from punica_evals_tui.datatypes import limits
from tests.support.project import case, passing, unused_port
from tests.support.server import Reply, refuse, say


@pytest.fixture(autouse=True)
def one_case(project):
    project.suite(passing(1))


def test_each_sample_is_its_own_uncached_request_with_only_what_is_set(project, server):
    project.prompt("Be brief.", temperature=0)
    project.suite(passing(1), samples=5)
    project.run()
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "ok 0"}]
    assert [request.body for request in server.requests] == [{"model": "m", "messages": messages, "temperature": 0}] * 5
    assert {request.headers["cache-control"] for request in server.requests} == {"no-cache"}


@pytest.mark.parametrize(
    ("settings", "sent"),
    [
        ({"maxTokens": 9, "reasoning": "none", "role": "ignored"}, {"max_tokens": 9, "reasoning_effort": "none"}),
        ({"responseFormat": "text"}, {}),
        (
            {"responseFormat": "json_object", "outputSchema": {"type": "object"}},
            {"response_format": {"type": "json_object"}},
        ),
        (
            {"outputSchema": {"type": "object"}},
            {
                "response_format": {
                    "type": "json_schema",
                    "json_schema": {"name": "output", "schema": {"type": "object"}},
                }
            },
        ),
    ],
)
def test_a_classs_settings_reach_the_request(project, server, settings, sent):
    project.prompt(**settings)
    project.profile(extraBody={"top_k": 3})
    project.run()
    assert server.requests[0].body | {"messages": 0} == {"model": "m", "messages": 0, "top_k": 3, **sent}


def test_a_conversation_keeps_its_own_system_prompt(project, server):
    own = [{"role": "system", "content": "Mine."}, {"role": "user", "content": "q"}]
    project.suite([case("a", own), case("b", "plain")])
    project.run()
    assert own in [request.body["messages"] for request in server.requests]


@pytest.mark.parametrize(("name", "expected"), [("other", (1, "big")), ("big", (1, "big")), ("new", (0, "new"))])
def test_a_model_is_named_by_profile_then_by_model(project, server, make_server, name, expected):
    servers = [server, make_server()]
    project.profile({"id": "other", "model": "big", "baseUrl": servers[1].url})
    project.prompt(expertModelId=name)
    project.run()
    assert servers[expected[0]].requests[0].body["model"] == expected[1]


def test_retry_after_is_waited_for_visibly_and_counts_one_sample(project, server):
    project.profile(maxRetries=1)
    server.in_turn(refuse(429, headers={"Retry-After": "1"}), "ok")
    assert "waiting 1.0 s for retry 1 of 1" in project.cli("run").stderr
    assert server.requests[1].at - server.requests[0].at >= 0.99
    assert [row["attempts"] for row in project.json_lines("audit") if row["capability"] == "llm.chat"] == [2]


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (refuse(429, code="insufficient_quota"), "the quota is spent"),
        (refuse(402), "the quota is spent"),
        (
            Reply([{"error": {"message": "x", "details": [{"quotaId": "RequestsPerDayPerProject"}]}}], 429),
            "quota is spent",
        ),
        (refuse(401), "the key was refused"),
        (Reply([{"error": {"code": 400, "message": "API key not valid."}}], 400), "the key was refused"),
        (refuse(403), "access was refused"),
        (refuse(404, "no such model"), "no such model"),
        (refuse(429, headers={"Retry-After": "3600"}), "a wait of 3,600 s"),
    ],
    ids=range(8),
)
def test_what_no_retry_can_mend_stops_the_run(project, server, reply, said):
    project.profile(maxRetries=5, concurrency=1)
    project.suite(passing(5))
    server.answer = reply
    result = project.run()
    assert (result.status, len(server.requests), said in result.reason) == ("error", 1, True)
    server.answer = "ok"
    assert project.resume().passed


def test_nothing_listening_is_exit_3_and_resumable(project):
    project.profile(baseUrl=f"http://127.0.0.1:{unused_port()}/v1", maxRetries=50)
    assert "nothing is listening" in project.json("run", code=3)["reason"]
    project.profile()
    project.cli("resume")


@pytest.mark.parametrize(
    "reply",
    [
        refuse(400, "context too long", code=400),
        refuse(400, code="content_filter", type=None),
        refuse(403, "flagged by moderation"),
        refuse(500, headers={"x-should-retry": "false"}),
        refuse(400, "temperature must be at most 2", param="temperature"),
        say(None, "content_filter"),
        say("x" * (limits.ANSWER_BYTES + 1)),
    ],
    ids=range(7),
)
def test_a_refusal_of_one_case_is_one_failed_call(project, server, reply):
    project.profile(maxRetries=3, concurrency=1)
    project.prompt(temperature=3)
    project.suite(passing(2))
    server.in_turn(reply, "ok")
    result = project.run()
    assert (result.status, result.counts.failed, len(server.requests)) == ("completed", 1, 2)


@pytest.mark.parametrize(
    "reply",
    [
        Reply({"error": {"code": 502, "message": "provider fell over"}}),
        Reply("<html><b>Bad gateway</b></html>", 502),
        Reply("<html>a login page</html>"),
        Reply({"choices": []}),
        Reply(drop=True),
        Reply(drip=True),
        say("late", delay=30),
        say("half", "error"),
        refuse(503, "Loading model", code=503),
    ],
    ids=range(9),
)
def test_a_passing_fault_is_retried_and_then_one_failed_call(project, server, reply):
    project.profile(maxRetries=1, timeoutSeconds=1)
    server.answer = reply
    result = project.run()
    assert (result.status, result.counts.failed, len(server.requests)) == ("completed", 1, 2)


def test_max_retries_0_and_twenty_lost_in_a_row(project, server):
    project.profile(concurrency=1)
    project.suite(passing(30))
    server.answer = refuse(500)
    result = project.run()
    assert (result.status, len(server.requests), "20 calls in a row" in result.reason) == ("error", 20, True)
    server.answer = refuse(400)
    assert project.run().status == "completed"


def test_null_content_at_the_limit_is_empty_and_truncated(project, server):
    project.profile(maxRetries=3)
    project.prompt(maxTokens=5)
    server.answer = say(None, "length", reasoning_content="thinking...")
    result = project.run()
    assert (result.counts.truncated, result.metrics["assert.pass"].mean, len(server.requests)) == (1, 0, 1)
    assert (result.metrics["target.okRate"].mean, result.shortfalls[0].tokens_allowed) == (0, 5)


def test_a_reasoning_models_refusals_are_learnt_once_and_reported(project, server):
    def strict(request):
        if "max_tokens" in request.body:
            return refuse(400, "Use max_completion_tokens", code="unsupported_parameter", param="max_tokens")
        if "temperature" in request.body:
            return refuse(400, "Only 1", code="unsupported_value", param="temperature")
        return (
            refuse(400, "Unrecognized request argument supplied: reasoning_effort")
            if "reasoning_effort" in request.body
            else "ok"
        )

    server.answer = strict
    project.profile(concurrency=1)
    project.prompt(maxTokens=9, temperature=0.2, reasoning="none")
    project.suite(passing(3))
    result = project.run()
    assert (result.passed, len(server.requests), server.requests[-1].body["max_completion_tokens"]) == (True, 6, 9)
    assert [warning.split()[2] for warning in result.warnings] == ["max_tokens,", "temperature,", "reasoning_effort,"]


def test_the_model_that_answered_is_recorded_beside_the_one_asked_for(project, server):
    server.answer = say("ok", model="loaded.gguf")
    assert "on m (answered by loaded.gguf)" in project.cli("run").stdout
    call = project.json_lines("show")[0]["call"]
    assert (call["requestedModel"], call["model"]) == ("m", "loaded.gguf")


def test_usage_may_be_missing_or_carry_the_cost(project, server):
    project.profile(price={"input": 1, "output": 1})
    server.answer = Reply(say("ok").body | {"usage": None})
    assert project.run().target_spend.cost_usd is None
    project.profile()
    server.answer = Reply(say([{"type": "text", "text": "ok"}]).body | {"usage": {"cost": 0.5}})
    result = project.run()
    assert (result.passed, result.target_spend.cost_usd) == (True, 0.5)


@pytest.mark.parametrize(
    ("base", "path", "header"),
    [
        ("/openai/deployments/d?api-version=1", "/openai/deployments/d/chat/completions?api-version=1", "api-key"),
        ("/v1beta/openai/", "/v1beta/openai/chat/completions", "authorization"),
        ("/v1/chat/completions", "/v1/chat/completions", "authorization"),
    ],
)
def test_base_urls_of_other_servers(project, server, monkeypatch, base, path, header):
    monkeypatch.setenv("MY_KEY", "k")
    project.profile(baseUrl=server.origin + base, apiKeyEnv="MY_KEY")
    project.run()
    assert (server.requests[0].path, server.requests[0].headers[header][-1]) == (path, "k")


def test_concurrency_and_rate_are_kept(project, server):
    project.suite(passing(9))
    server.answer = say("ok", delay=0.2)
    project.run(concurrency=3)
    assert server.peak == 3
    project.profile(requestsPerMinute=600)
    project.run()
    assert server.requests[-1].at - server.requests[9].at > 0.5
