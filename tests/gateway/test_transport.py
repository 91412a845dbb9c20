import gzip
import json
import ssl
import sys
import time
from base64 import b64encode
from email.utils import formatdate

import pytest
import trustme

from punica_evals_tui.gateway.transports.statuses import failure, retry_after
from tests.support.project import passing, unused_port
from tests.support.server import Reply, refuse, say

KEY = "sk-test-0123456789abcdef"


@pytest.fixture
def keyed(project, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    project.profile(apiKeyEnv="MY_KEY")
    project.suite(passing(1))
    return project


@pytest.mark.parametrize(
    ("reply", "code"), [(refuse(401, f"bad key {KEY}"), 3), (refuse(400, KEY), 1), (f"ok {KEY}", 0)], ids=range(3)
)
def test_an_echoed_key_is_in_no_file_report_or_screen(keyed, server, reply, code):
    server.answer = reply
    done = keyed.cli("run", "--junit", ".punica/j.xml", "--markdown", ".punica/m.md", code=code)
    everything = done.stdout + done.stderr + keyed.stored()
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert (KEY in everything, "[redacted]" in everything) == (False, True)


def test_a_key_that_a_command_prints_is_struck_too(keyed):
    keyed.capability("t", command=["sh", "-c", "echo $MY_KEY >&2; exit 1"])
    keyed.suite(passing(1), target="t")
    assert "status 1: [redacted]" in keyed.run().reason


def test_a_redirect_is_not_followed(keyed, server, make_server):
    elsewhere = make_server()
    server.answer = Reply("", 307, {"Location": elsewhere.url})
    assert "redirects are not followed" in keyed.run().reason
    assert elsewhere.requests == []


def test_a_key_cannot_smuggle_a_header(keyed, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "abc\r\nX-Evil: 1")
    assert "HTTP forbids" in keyed.refusal()


def test_the_usual_key_goes_only_to_the_usual_server(project, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    project.suite(passing(1))
    project.run()
    (project.root / ".punica/llm-profiles.yaml").unlink()
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    project.run()
    assert [request.headers.get("authorization") for request in server.requests] == [None, f"Bearer {KEY}"]


def test_a_proxy_from_the_environment_is_used(project, server, monkeypatch):
    behind = f"http://127.0.0.1:{unused_port()}/v1"
    project.profile(baseUrl=behind)
    project.suite(passing(1))
    monkeypatch.setenv("http_proxy", server.origin)
    assert project.run().status == "error", "no_proxy covers loopback"
    monkeypatch.setenv("no_proxy", "")
    assert project.run().passed
    assert server.requests[0].path == f"{behind}/chat/completions"


def test_tls_trusts_ssl_cert_file(project, make_server, monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    project.profile(baseUrl=make_server(tls=context).url)
    project.suite(passing(1))
    assert "set SSL_CERT_FILE" in project.run().reason
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert project.run().passed


def test_retry_after_in_each_form():
    assert retry_after({"retry-after-ms": "250", "retry-after": "9"}) == 0.25
    assert retry_after({"retry-after": "1.5"}) == 1.5
    assert retry_after({"retry-after": formatdate(time.time() + 100, usegmt=True)}) == pytest.approx(100, abs=30)
    assert [retry_after({"retry-after": odd}) for odd in ("soon", "nan", "-1")] == [None, None, 0]


def test_a_reply_that_comes_compressed_unasked_is_read(project, server):
    server.answer = Reply(gzip.compress(json.dumps(say("ok").body).encode()), headers={"Content-Encoding": "gzip"})
    project.suite(passing(1))
    assert project.run().passed


def test_tls_trusts_the_systems_store(project, make_server, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    project.profile(baseUrl=make_server(tls=context).url)
    project.suite(passing(1))
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    monkeypatch.setattr(sys, "platform", "linux")
    # A test can't add to the real store, so this stands in for the call that loads it.
    monkeypatch.setattr(ssl.SSLContext, "set_default_verify_paths", lambda self: authority.configure_trust(self))
    assert project.run().passed


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_that_wants_a_login_stops_the_run(project, server, monkeypatch, scheme):
    project.profile(baseUrl=f"{scheme}://127.0.0.1:{unused_port()}/v1", maxRetries=3, concurrency=1)
    project.suite(passing(3))
    monkeypatch.setenv(f"{scheme}_proxy", server.origin)
    monkeypatch.setenv("no_proxy", "")
    server.answer = Reply("<html>Log in</html>", 407)
    result = project.run()
    assert (result.status, "HTTP 407" in result.reason, len(server.requests)) == ("error", True, 1)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_gets_the_login_in_its_address(project, server, monkeypatch, scheme):
    project.profile(baseUrl=f"{scheme}://127.0.0.1:{unused_port()}/v1")
    project.suite(passing(1))
    monkeypatch.setenv(f"{scheme}_proxy", server.origin.replace("//", "//ada:p%40ss-w0rd-1@"))
    monkeypatch.setenv("no_proxy", "")
    server.answer = Reply("", 403)
    assert "403" in project.run().reason
    assert server.requests[0].headers["proxy-authorization"] == "Basic " + b64encode(b"ada:p@ss-w0rd-1").decode()


@pytest.mark.parametrize(
    ("body", "said"),
    [(gzip.compress(b" " * 9_000_000), "larger than the limit"), (b"not gzip", "dropped")],
    ids=range(2),
)
def test_a_compressed_reply_that_is_too_large_or_broken_is_one_failed_call(project, server, body, said):
    server.answer = Reply(body, headers={"Content-Encoding": "gzip"})
    project.suite(passing(1))
    assert said in project.run().reason


def error(message="no", **fields):
    return {"error": {"message": message, **fields}}


SPENT = [
    (400, error("You have reached your specified API usage limits. You will regain access on 2027-01-01.")),
    (400, error("Your credit balance is too low to access the Anthropic API.")),
    (429, error(type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"})),
    (429, error(code="insufficient_quota")),
    (429, [error(details=[{"violations": [{"quotaId": "GenerateRequestsPerDayPerModel"}]}, {"retryDelay": "3s"}])]),
    (400, error("API key not valid. Please pass a valid API key.")),
    (200, error(code=402)),
]


@pytest.mark.parametrize(("status", "body"), SPENT)
def test_only_a_model_servers_text_can_stop_the_run(status, body):
    from_model, from_service = (failure(status, {}, body, "h", from_model=flag) for flag in (True, False))
    assert (from_model.fatal, from_model.retry, from_model.throttled) == (True, False, False)
    assert (from_service.fatal, "quota is spent" in str(from_service)) == (False, False)


@pytest.mark.parametrize("said", ["tools.0: pricePerDay is required", "Invalid input: 'what are my usage limits?'"])
def test_a_model_server_that_quotes_the_request_does_not_stop_the_run(said):
    assert not failure(400, {}, error(said), "h", from_model=True).fatal


def test_a_services_complaint_is_one_failed_call(project, server):
    project.capability("t", http={"url": server.url}, concurrency=1)
    project.suite(passing(2), target="t")
    server.in_turn(refuse(422, "pricePerDay is required"), Reply('"ok"'))
    result = project.run()
    assert (result.status, result.counts.failed) == ("completed", 1)


def test_a_429_about_rate_is_throttling_and_its_body_may_say_how_long_to_wait():
    body = [error(details=[{"violations": [{"quotaId": "RequestsPerMinute"}]}, {"retryDelay": "12s"}])]
    refused = failure(429, {}, body, "h", from_model=True)
    assert (refused.retry, refused.throttled, refused.wait) == (True, True, 12)
    assert failure(429, {}, error('upstream: {"retryDelay": "1.5s"}'), "h").wait == 1.5
    assert not failure(503, {}, error(), "h").throttled


@pytest.mark.parametrize(
    ("status", "body", "outcome"),
    [
        (402, error(metadata={"reason": "in_flight_budget_exhausted"}), "waited out"),
        (403, error("Key limit exceeded (monthly)"), "stops the run"),
        (403, error("No", metadata={"reasons": ["violence"]}), "one failed call"),
        (403, error("Request blocked: prompt injection"), "one failed call"),
        (429, error("Request too large for gpt-6-luna", code="rate_limit_exceeded"), "one failed call"),
    ],
)
def test_a_vendors_refusal_goes_by_its_cause(status, body, outcome):
    refused = failure(status, {"retry-after": "2"}, body, "h", from_model=True)
    assert (refused.retry and refused.throttled) == (outcome == "waited out")
    assert (refused.fatal or refused.suspect) == (outcome == "stops the run")


def test_the_cause_behind_openrouters_error_is_shown():
    assert "too long" in str(failure(400, {}, error("Provider returned error", metadata={"raw": "too long"}), "h"))


def test_a_key_in_the_address_reaches_no_log_of_the_program_that_hosts_us(project, server, caplog):
    project.profile(baseUrl=f"{server.url}?key={KEY}")
    project.suite(passing(1))
    with caplog.at_level("INFO"):
        assert project.run().passed
    assert KEY not in caplog.text
