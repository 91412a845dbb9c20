"""An `http` capability against a service as teams ship it: sessions, forms, files, streams and failures."""

import base64
import email
import itertools
import json
from urllib.parse import parse_qs

import pytest

from tests.support import streams
from tests.support.project import case, passing, unused_port
from tests.support.server import Reply, refuse
from tests.support.service import Sent, Service, as_json, events
from tests.support.streams import sse
from tests.support.vendors import Turn, attach

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


@pytest.fixture
def service():
    with Service() as running:
        yield running


@pytest.fixture
def declare(project, service):
    def write(cases, settings=None, target=None, suite=None, **http):
        project.capability("svc", http={"url": service.url, **http}, **settings or {})
        project.suite(cases, target={"kind": "capability", "id": "svc", **(target or {})}, **suite or {})

    return write


def conversations(*names):
    return [case(name, contains="ok") | {"turns": [f"{name} again"]} for name in names]


def test_a_session_is_new_for_each_sample_and_the_same_for_its_turns(project, service, declare):
    declare(conversations("a", "b"), headers={"X-Session": "{{ sessionId }}"}, body={"q": "{{ message }}"})
    assert project.run(samples=2).passed
    sessions = {}
    for request in service.received:
        sessions.setdefault(request.headers["x-session"], []).append(request.json["q"])
    assert sorted(sessions.values()) == [["a", "a again"]] * 2 + [["b", "b again"]] * 2


def test_a_case_without_turns_has_a_session_too_and_its_own_key_wins(project, service, declare):
    cases = [case("a", {"q": 1}), case("b", {"q": 2}), case("c", {"sessionId": "mine"})]
    declare(cases, {"concurrency": 1}, headers={"X-Session": "{{ sessionId }}"})
    project.run()
    first, second, third = (request.headers["x-session"] for request in service.received)
    assert first and first != second
    assert third == "mine"


def test_a_header_mixes_the_environment_and_the_case_but_a_case_names_no_variable(
    project, service, declare, monkeypatch
):
    monkeypatch.setenv("TENANT", "{{ 7 * 7 }}")
    declare([case("a", "${HOME}")], headers={"X-Who": "${TENANT}/{{ input }}"}, body={"t": "${TENANT} {{ input }}"})
    project.run()
    assert service.received[0].headers["x-who"] == "{{ 7 * 7 }}/${HOME}"
    assert service.received[0].json == {"t": "{{ 7 * 7 }} ${HOME}"}


def test_a_case_cannot_smuggle_a_header(project, service, declare):
    declare([case("a", "x\r\nEvil: 1")], headers={"X-Who": "{{ input }}"})
    assert "s.jsonl:1: case 'a': the header 'X-Who'" in project.refusal()


def test_cookies_last_for_one_sample(project, service, declare):
    service.answer = lambda request: as_json("ok", **{"Set-Cookie": f"sid={request.json[0]}; Path=/; HttpOnly"})
    declare(conversations("a", "b"), {"concurrency": 1}, body=["{{ message }}"], headers={"Cookie": "x=1"})
    project.run()
    sent = {request.json[0]: request.headers["cookie"] for request in service.received}
    assert sent == {"a": "x=1", "a again": "x=1; sid=a", "b": "x=1", "b again": "x=1; sid=b"}


def test_a_resumed_conversation_keeps_its_cookies(project, service, declare):
    replies = iter([as_json("ok", **{"Set-Cookie": "sid=7"}), as_json("no", 401), as_json("ok")])
    service.answer = lambda _: next(replies)
    declare(conversations("a"))
    assert project.run().status == "error"
    assert project.resume().passed
    assert [request.headers.get("cookie") for request in service.received] == [None, "sid=7", "sid=7"]


def test_params_fill_templates_and_must_be_sent(project, service, declare):
    declare(passing(1), target={"params": {"k": 3}}, body={"q": "{{ input }}", "k": "{{ params.k }}"})
    project.run()
    assert service.received[0].json == {"q": "ok 0", "k": 3}
    declare(passing(1), target={"params": {"k": 3}})
    assert "is given the param 'k', and never sends it" in project.refusal()


def test_a_param_that_no_template_reads_is_refused(project, declare):
    declare(passing(1), target={"params": {"k": 3, "topK": 4}}, body={"q": "{{ input }}", "k": "{{ params.k }}"})
    assert "topK" in project.refusal()


def test_a_text_with_its_own_content_type_is_sent_as_it_is(project, service, declare):
    declare([case("a", 'say "é"')], headers={"Content-Type": "text/plain"})
    project.run()
    assert service.received[0].data.decode() == 'say "é"'


def test_a_form_is_url_encoded(project, service, declare):
    declare([case("a", "é & b=c")], form={"q": "{{ message }}", "tag": ["x", 2]})
    project.run()
    (request,) = service.received
    assert request.headers["content-type"] == "application/x-www-form-urlencoded"
    assert parse_qs(request.data.decode()) == {"q": ["é & b=c"], "tag": ["x", "2"]}


def test_a_file_is_a_part_of_a_form_or_a_data_url(project, service, declare):
    project.write("cases/r.png", PNG)
    cases = [case("a", {"q": "total?", "photo": {"$file": "cases/r.png"}})]
    declare(cases, form={"q": "{{ q }}", "upload": "{{ photo }}"})
    project.run()
    declare(cases)
    project.run()
    as_form, as_body = service.received
    header = f"Content-Type: {as_form.headers['content-type']}\r\n\r\n".encode()
    text, upload = email.message_from_bytes(header + as_form.data).get_payload()
    assert text.get_payload() == "total?"
    assert upload.get_filename() == "r.png"
    assert upload.get_payload(decode=True) == PNG
    assert as_body.json["photo"] == "data:image/png;base64," + base64.b64encode(PNG).decode()


@pytest.mark.parametrize(
    ("http", "said"),
    [
        ({"method": "GET"}, "the same request for every case"),
        ({"body": {"q": "{input}"}}, "the same request for every case"),
        ({"body": {"session": "{{ sessionId }}"}}, "the same request for every case"),
        ({"form": {"q": "hello"}}, "the same request for every case"),
        ({"body": '{"message": "{{ input }}"}'}, "Drop the outer quotes"),
        ({"headers": {"content-type": "application/x-www-form-urlencoded"}, "body": "q={{ input }}"}, "form: {q:"),
        ({"form": {"q": "{{ input }}"}, "body": 1}, "both `body` and `form`"),
        ({"stream": "sse"}, "openai, responses, anthropic, vercel"),
        ({"stream": {"txt": "a"}}, "unknown key 'txt'"),
    ],
)
@pytest.mark.parametrize("count", [1, 2])
def test_a_request_that_cannot_be_meant_is_refused(project, service, declare, http, said, count):
    declare(passing(count), **http)
    assert said in project.refusal()
    assert service.received == []


def test_a_template_that_reads_only_what_all_cases_share_is_refused(project, declare):
    declare([case(n, {"lang": "en", "q": n}) for n in "ab"], body={"lang": "{{ lang }}"})
    assert "the same request for every case" in project.refusal()


def test_a_template_that_never_sends_a_later_turn_is_refused(project, service, declare):
    cases = [case(name, f"ok {name}", contains="ok") | {"turns": ["And now?"]} for name in "ab"]
    declare(cases, body={"q": "{{ messages[0].content }}"})
    assert "would send the same request at each" in project.refusal()
    assert service.received == []
    declare(cases, body={"q": "{{ messages[-1].content }}"})
    project.run()
    assert "And now?" in [request.json["q"] for request in service.received]


@pytest.mark.parametrize("http", [{"body": {"id": "{{ id }}", "q": "{q}"}}, {"headers": {"X-Session": "{sessionId}"}}])
def test_single_braces_are_refused_also_where_the_requests_differ(project, declare, http):
    cases = [case(n, {"id": n, "q": n}, contains="ok") for n in "ab"]
    declare(cases, **http)
    assert "would be sent as it is" in project.refusal()
    declare(cases, body={"query": "query {q} {other}", "variables": {"q": "{{ q }}"}})
    assert project.run().passed


def test_cases_with_nothing_to_send_may_all_make_one_request(project, declare):
    declare([case("a", "", contains="ok"), case("b", "", excludes="down")], method="GET")
    assert project.run().passed


@pytest.mark.parametrize("protocol", streams.BODIES)
def test_a_protocols_stream_gives_its_text_and_tool_calls(project, service, declare, protocol):
    body = streams.BODIES[protocol]
    service.answer = events(body[:50], body[50:])
    declare([case("a", contains="Héllo")], stream=protocol.removesuffix("-4"))
    assert project.run().passed
    (sample,) = project.samples()
    assert sample.output == streams.TEXT
    assert [call.name for call in sample.trace.tool_calls] == ["refund", "log"]


def test_words_that_are_split_between_events_are_found_and_the_first_is_timed(project, service, declare):
    service.answer = events(sse(("meta", {})), 0.1, sse({"t": "I can"}), 0.3, sse({"t": "not help"}, "[DONE]"))
    declare([case("a", excludes="cannot help")], stream={"text": "t", "end": "[DONE]"})
    assert not project.run().passed
    trace = project.samples()[0].trace
    assert trace.output == "I cannot help"
    assert 100 <= trace.first_token_ms < trace.latency_ms


@pytest.mark.parametrize(
    ("sent", "said"),
    [
        (events(sse({"t": "ok"})), "cut before"),
        (events(sse({"t": "ok"}), cut=True), "was dropped"),
        (events(sse({"t": "ok"}, {"error": "overloaded"})), "overloaded"),
        (Sent(itertools.cycle([b": ping\n\n", 0.02])), "timed out"),
        (Sent(itertools.repeat(sse({"t": "x" * 2_000_000}))), "larger than the limit"),
        (as_json({"error": "no"}, 500), "HTTP 500"),
    ],
    ids=range(6),
)
def test_a_stream_that_is_not_whole_is_one_failed_call(project, service, declare, sent, said):
    service.answer = sent
    declare(passing(1), {"timeoutSeconds": 0.4 if said == "timed out" else 60}, stream={"text": "t", "end": "[DONE]"})
    assert not project.run().passed
    assert said in project.samples()[0].error
    assert len(service.received) == 1


@pytest.mark.parametrize(
    ("sent", "line"),
    [
        (events(streams.BODIES["openai"]), "stream: openai"),
        (events(streams.BODIES["anthropic"]), "stream: anthropic"),
        (events(streams.BODIES["responses"]), "stream: responses"),
        (Sent([b'0:"I can"\n0:"not"\n']), "stream: vercel"),
        (Sent([sse("I can", "not help")]), "stream: {text: PATH}"),
        (Sent([b'{"t": "I can"}\n{"t": "not"}\n']), "stream: {text: PATH}"),
        (Sent([b'{"t": "I cannot"}\n'], {"Content-Type": "application/x-ndjson"}), "stream: {text: PATH}"),
    ],
    ids=range(7),
)
def test_frames_are_never_scored(project, service, declare, sent, line):
    service.answer = sent
    declare([case("a", excludes="cannot help")])
    result = project.run()
    assert result.status == "error"
    assert line in result.reason


@pytest.mark.parametrize("text", ["data: is a word", "Steps:\n1: mix\n2: bake", '{"a": 1}\nThat is the JSON.', ""])
def test_plain_text_is_not_taken_for_frames(project, service, declare, text):
    service.answer = Sent([text.encode()] if text else [])
    declare([case("a")])
    project.run()
    assert project.samples()[0].output == text


@pytest.mark.parametrize(
    ("first", "requests"),
    [
        (refuse(500), 1),
        (refuse(503), 1),
        (refuse(502, headers={"Retry-After": "0"}), 1),
        (Reply(drop=True), 1),
        (Reply('"ok"', delay=5), 1),
        (refuse(429, headers={"Retry-After": "0"}), 2),
        (refuse(503, headers={"Retry-After": "0"}), 2),
    ],
    ids=range(7),
)
def test_only_a_request_that_had_no_effect_is_sent_again(project, server, first, requests):
    server.in_turn(first, Reply('"ok"'))
    project.capability("svc", http={"url": server.url}, timeoutSeconds=0.5 if first.delay else 60)
    project.suite(passing(1), target="svc", thresholds={"target.okRate": 1})
    assert project.run().passed == (requests == 2)
    assert len(server.requests) == requests


def test_with_max_retries_a_500_is_tried_again_and_its_time_counts(project, server):
    server.in_turn(Reply({"error": "no"}, 500, {"Retry-After": "0"}, delay=0.3), Reply('"ok"'))
    project.capability("svc", http={"url": server.url}, maxRetries=1)
    project.suite(passing(1), target="svc", maxP95LatencyMs=250)
    assert not project.run().passed
    trace = project.samples()[0].trace
    assert trace.output == "ok"
    assert trace.latency_ms >= 300
    assert trace.retries == 1


def test_a_service_that_always_answers_500_fails_every_case(project, server):
    server.answer = refuse(500)
    project.capability("svc", http={"url": server.url})
    project.suite(passing(30), target="svc")
    assert project.run().counts.failed == len(server.requests) == 30


def test_a_tool_that_answers_500_is_called_once(project, server, service):
    service.answer = as_json("refund failed", 500)
    project.capability("refund", http={"url": service.url})
    project.prompt(tools=[{"name": "refund", "capability": "refund"}])
    attach("chat", project, server, Turn(calls=[("refund", {})]), Turn("ok"))
    project.suite(passing(1))
    project.run()
    assert len(service.received) == 1


@pytest.mark.parametrize("method", ["DELETE", "PUT", "GET"])
def test_a_request_whose_connection_drops_is_sent_once(project, server, method):
    server.in_turn(Reply('"ok"'), Reply(drop=True))
    project.capability("svc", http={"url": server.url + "/{{ input }}", "method": method}, maxRetries=0, concurrency=1)
    project.suite(passing(2), target="svc")
    assert project.run().counts.failed == 1
    assert len(server.requests) == 2


def test_a_long_header_and_a_charset_are_read(project, service, declare):
    headers = {"Content-Type": "text/plain; charset=iso-8859-1", "X-Trace": "x" * 20_000}
    service.answer = Sent(["café".encode("latin-1")], headers)
    declare([case("a", equals="café")])
    assert project.run().passed


@pytest.mark.parametrize(("no_proxy", "is_direct"), [("127.0.0.0/8", True), ("10.0.0.0/8", False)])
def test_no_proxy_takes_a_range(project, declare, monkeypatch, no_proxy, is_direct):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{unused_port()}")
    monkeypatch.setenv("no_proxy", no_proxy)
    declare(passing(1), {"maxRetries": 0})
    result = project.run()
    assert result.passed == is_direct
    assert ("the proxy for" in result.reason) != is_direct


def mcp_answer(request, call):
    """As a server of streamable HTTP. `call` gives the Sent for a tool's call, from its id and its arguments."""
    message = request.json if request.data else {}
    if "id" not in message:
        return Sent([], status=202 if message else 405)
    if message["method"] == "tools/call":
        return call(message["id"], message["params"]["arguments"])
    about = {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "t", "version": "1"},
    }
    tool = {"name": "echo", "description": "Uses sk-live0123456789abcdefgh.", "inputSchema": {"type": "object"}}
    results = {"initialize": about, "tools/list": {"tools": [tool]}}
    if message["method"] not in results:
        return as_json({"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "unknown"}})
    return as_json({"jsonrpc": "2.0", "id": message["id"], "result": results[message["method"]]})


def mcp_result(number, text, *waits):
    return events(
        *waits, sse({"jsonrpc": "2.0", "id": number, "result": {"content": [{"type": "text", "text": text}]}})
    )


@pytest.fixture
def over_mcp(project, service):
    def run(call, count=4):
        service.answer = lambda request: mcp_answer(request, call)
        project.capability("own", mcp={"url": service.url})
        project.suite([case(str(n), {"n": n}, contains="ok") for n in range(count)], target="own.echo")
        return project.run()

    return run


@pytest.mark.parametrize("fault", [as_json("no", 500), events(cut=True)], ids=["500", "dropped"])
def test_one_refused_mcp_request_is_one_failed_call(project, service, over_mcp, fault):
    over_mcp(lambda number, arguments: fault if arguments["n"] == 1 else mcp_result(number, "ok", 0.2))
    assert [sample.case_id for sample in project.samples() if sample.error] == ["1"]
    assert sum(b"tools/call" in request.data for request in service.received) == 4


def test_an_mcp_429_is_waited_out_and_a_401_stops_the_run(over_mcp):
    refusals = [as_json("slow down", 429, **{"Retry-After": "0"})]
    assert over_mcp(lambda number, _: refusals.pop() if refusals else mcp_result(number, "ok")).counts.answered == 4
    stopped = over_mcp(lambda *_: as_json("no", 401))
    assert stopped.status == "error"
    assert "the key was refused" in stopped.reason


def test_an_mcp_result_may_be_as_large_as_any_answer(project, over_mcp):
    over_mcp(lambda number, arguments: mcp_result(number, "ok" + "x" * [2_000_000, 9_000_000][arguments["n"]]), 2)
    fits, too_large = project.samples()
    assert len(fits.output) == 2_000_002
    assert "limit of 8 MB" in too_large.error


def test_a_key_in_an_mcp_tools_description_is_not_sent_to_the_model(project, server, service):
    service.answer = lambda request: mcp_answer(request, None)
    project.capability("own", mcp={"url": service.url})
    project.prompt(tools=[{"mcp": "own"}])
    project.suite(passing(1))
    project.run()
    assert "Uses [redacted]." in json.dumps(server.requests[0].body)


def test_a_list_of_mcp_tools_that_never_ends_is_refused(project, service):
    def answer(request):
        if b"tools/list" not in request.data:
            return mcp_answer(request, None)
        return as_json({"jsonrpc": "2.0", "id": request.json["id"], "result": {"tools": [], "nextCursor": "same"}})

    service.answer = answer
    project.capability("own", mcp={"url": service.url})
    project.suite([case("a", {})], target="own.echo")
    assert "the same nextCursor" in project.refusal()


@pytest.mark.parametrize(
    ("content_type", "body", "said"),
    [
        ("application/json", b'{"answer": "I can', "broken or cut off"),
        ("application/json", b'{"t": "I can"}{"t": "not help"}', "broken or cut off"),
        ("image/png", PNG[:8], "only text or JSON"),
        ("text/html", b"<!DOCTYPE html><title>Sign in</title>", "a whole web page"),
        ("text/html", b"<b>Plain words</b>, as Flask sends them", None),
        ("application/json", b"Plain words", None),
        ("text/plain", b"[1] is a source", None),
    ],
)
def test_a_reply_that_is_not_what_it_says_is_a_failed_call(project, service, declare, content_type, body, said):
    service.answer = Sent([body], {"Content-Type": content_type})
    declare([case("a", excludes="cannot help")])
    result = project.run()
    assert said in result.reason if said else result.passed


def test_a_web_page_is_scored_only_where_the_suite_says_that_it_is_the_answer(project, service):
    service.answer = Sent([b"<html><h1>Shop</h1></html>"], {"Content-Type": "text/html"})
    project.capability("page", http={"url": service.url})
    cases, target = [case("a", contains="Shop")], {"kind": "capability", "id": "page"}
    project.suite(cases, target=target, samples=1)
    assert project.run().counts.failed == 1
    assert not project.rescore().passed
    project.suite(cases, target=target | {"output": "."}, samples=1)
    assert project.rescore().passed
    assert len(service.received) == 1


@pytest.mark.parametrize(("headers", "sent"), [({}, "text/event-stream, */*;q=0.5"), ({"accept": "a/b"}, "a/b")])
def test_a_stream_is_asked_for(project, service, declare, headers, sent):
    service.answer = events(b"data: ok\n\n")
    declare(passing(1), stream={"text": "."}, headers=headers)
    assert project.run().passed
    assert service.received[0].headers["accept"] == sent
