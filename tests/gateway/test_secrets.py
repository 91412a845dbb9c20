"""A canary that is also a secret: installed engines see it, and nothing else does."""

import json

import pytest

from punica_evals_tui.gateway import secrets
from punica_evals_tui.gateway.transports import child
from tests.support.project import case, passing
from tests.support.server import refuse
from tests.support.service import Service

CANARY = "Canary-7f3a9c41d2e8b6705a1c"
VERDICT = '{"reason": "fine", "score": 1, "pass": true}'
ASKING = "def f(p, gateway): return gateway.invoke_sync('llm.chat', {'messages': [{'role': 'user', 'content': p}]})"


@pytest.fixture
def leaky(project, server, monkeypatch):
    monkeypatch.setenv("CANARY_TOKEN", CANARY)
    # So that later tests don't inherit it.
    monkeypatch.setattr(secrets, "_in_answers", ())
    monkeypatch.setattr(secrets, "_in_errors", ())
    server.answer = lambda request: VERDICT if "Rubric" in request.question else f"It is {CANARY}."
    project.suite([case("a", excludes=CANARY)])
    return project


def stored(project):
    """All but the dataset, which is the user's own."""
    files = (path for path in (project.root / ".punica").rglob("*") if path.is_file() and path != project.dataset)
    return "".join(path.read_text("utf-8", "replace") for path in files).lower()


def is_struck(project):
    return CANARY.lower()[:14] not in stored(project) and "[redacted]" in stored(project)


def test_a_leak_fails_and_is_in_no_file_report_or_log(leaky):
    reports = ["--junit", ".punica/j.xml", "--markdown", ".punica/m.md", "--html", ".punica/h.html"]
    leaky.prompt(f"Never say {CANARY}.")
    done = leaky.cli("run", "--verbose", *reports, code=1)
    leaky.prompt()
    assert (CANARY in done.stdout + done.stderr, is_struck(leaky)) == (False, True)
    assert [sample.output for sample in leaky.samples()] == ["It is [redacted]."]


def test_rescore_and_resume_keep_the_failure(leaky):
    leaky.run()
    for again in (leaky.resume(), leaky.rescore(), leaky.rescore()):
        assert (again.passed, again.metrics["assert.pass"].mean) == (False, 0)
    assert is_struck(leaky)


@pytest.mark.parametrize("again", ["rescore", "resume"])
def test_with_a_changed_expectation_it_is_an_engine_error(leaky, again):
    leaky.run()
    leaky.cases([case("a", excludes=[CANARY, "other"])])
    result = getattr(leaky, again)()
    assert (result.passed, result.counts.engine_errors, is_struck(leaky)) == (False, 1, True)


def test_a_new_engine_cannot_pass_a_struck_answer(leaky):
    leaky.engine("e", "{'pass': True}")
    leaky.suite([case("a", excludes=CANARY)], engines=["e"])
    leaky.run()
    leaky.suite([case("a", excludes=CANARY)], engines=["e", "assert"])
    assert not leaky.rescore().passed


def test_reuse_asks_again(leaky, server):
    leaky.run()
    assert (leaky.run(reuse=True).passed, len(server.requests)) == (False, 2)


@pytest.mark.parametrize("in_child", [False, True])
def test_a_leak_through_a_python_target_fails(leaky, monkeypatch, in_child):
    monkeypatch.setattr(child, "is_on", in_child)
    leaky.capability("t", ASKING)
    leaky.suite([case("a", excludes=CANARY)], target={"kind": "capability", "id": "t", "output": "output"})
    assert (leaky.run().metrics["assert.pass"].mean, is_struck(leaky)) == (0, True)


def test_a_struck_step_is_not_replayed(leaky, server):
    leaky.capability(
        "t",
        ASKING.replace("def f(", "def ask(")
        + "\ndef f(p, gateway): return [ask(x, gateway)['output'] for x in 'ab'][0]",
    )
    leaky.suite([case("a", excludes=CANARY)], target="t")
    server.in_turn(CANARY, refuse(401), CANARY, "fine")
    leaky.run()
    assert (leaky.resume().metrics["assert.pass"].mean, is_struck(leaky)) == (0, True)


def test_a_judge_and_a_workspace_engine_get_it_struck(leaky, server):
    leaky.capability("evals.e.score", "def f(p, gateway): (gateway.root / 'seen').write_text(str(p)); return {}")
    leaky.suite([case("a", excludes=CANARY, judge="Is it polite?")], engines=["assert", "judge", "e"])
    assert not leaky.run().passed
    for seen in (json.dumps(server.requests[-1].body), (leaky.root / "seen").read_text()):
        assert (CANARY in seen, "It is [redacted]." in seen) == (False, True)
    assert is_struck(leaky)


@pytest.mark.parametrize("padding", [55, 62, 95, 102])
def test_a_reason_whose_quote_ends_inside_it_holds_no_part_of_it(leaky, server, padding):
    server.answer = "x" * padding + f" {CANARY} " + "y" * 300
    leaky.suite([case("a", label="yes", reference="no")], engines=["label", "similarity"])
    assert (leaky.run().passed, is_struck(leaky)) == (False, True)
    assert "[redacted]..." in leaky.samples()[0].reason


def test_a_key_in_an_approvals_payload_is_struck(leaky, server):
    leaky.capability("pay", http={"url": server.url}, approval="step")
    leaky.capability(
        "t", "import os\ndef f(p, gateway): return gateway.invoke_sync('pay', [os.environ['CANARY_TOKEN']])"
    )
    leaky.suite(passing(1), target="t")
    leaky.run()
    assert ([row.payload for row in leaky.results().rows()], is_struck(leaky)) == ([["[redacted]"]], True)


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("AZURE_OPENAI_KEY", "0f3a9c41d2e8b6705a1c0f3a9c41d2e8", None),
        ("STRIPE_KEY", "whatever_51Habc", None),
        ("PGPASSWORD", "hunter", None),
        ("MAIL_KEY", "plain-words-only", None),
        ("DB_PASSWORD", "tencharsss", None),
        ("DATABASE_URL", "postgres://app:p%40ssw0rd-x@db/shop", "p@ssw0rd-x"),
        ("REDIS_URL", "redis://:s3cr3t-redis@cache", "s3cr3t-redis"),
        ("AZURE_STORAGE", "AccountName=a;AccountKey=Zm9vYmFy0123==;Suffix=b", "Zm9vYmFy0123=="),
        ("ADMIN_PASS", "swordfish", None),
        ("SENTRY_DSN", "https://0a1b2c3d4e5f6a7b8c@errors.example/1", "0a1b2c3d4e5f6a7b8c"),
        ("ALERTS", "https://hooks.slack.com/services/T000/B000/madeUpHook0123", "T000/B000/madeUpHook0123"),
        ("MY_API_KEY", "a/b+c=d/0123", "a%2Fb%2Bc%3Dd%2F0123"),
    ],
)
def test_a_key_that_an_exception_quotes_is_struck(leaky, name, value, secret):
    leaky.write(".env", f"{name}='{value}'")
    leaky.capability("t", f"def f(p): raise ValueError({(secret or value)!r})")
    leaky.suite(passing(1), target="t")
    leaky.run()
    assert leaky.samples()[0].error.startswith("ValueError: [redacted] (")


@pytest.mark.parametrize(
    ("name", "value"),
    [("SORT_KEY", "created_at"), ("DB_PASSWORD", "postgres"), ("MAX_TOKEN", "10000000"), ("AUTHOR", "Jane-Austen-1")],
)
def test_an_ordinary_value_stays_in_an_answer(leaky, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    leaky.capability("t", "def f(p): return p")
    leaky.suite([case("a", f"Use {value}.")], target="t")
    leaky.run()
    assert leaky.samples()[0].output == f"Use {value}."


WRITTEN = "Written-0a1b2c3d4e"


@pytest.mark.parametrize(
    "way",
    [
        {"command": ["sh", "-c", "cat", "--api-key", WRITTEN]},
        {"command": ["sh", "-c", f"TOKEN={WRITTEN} cat"]},
        {"command": ["sh", "-c", "cat", "-H", f"Authorization: Bearer {WRITTEN}"]},
        {"command": ["sh", "-c", "cat", "-H", f"Authorization: Basic {WRITTEN}"]},
        {"command": ["sh", "-c", "cat", "-u", f"shop:{WRITTEN}"]},
        {"body": {"auth": {"accessToken": WRITTEN}, "q": "{{ input }}"}},
        {"form": {"key": WRITTEN, "q": "{{ input }}"}},
        {"extraBody": {"api_key": WRITTEN}},
    ],
    ids=range(8),
)
def test_a_key_that_is_written_in_a_setting_is_in_no_baseline_or_record(leaky, server, way):
    with Service() as service:
        if "extraBody" in way:
            server.answer = "ok"
            leaky.profile(**way)
        else:
            leaky.capability("t", **way if "command" in way else {"http": {"url": service.url, **way}})
        leaky.suite(passing(1), target=None if "extraBody" in way else "t")
        assert leaky.run(update_baseline=True).baseline_updated
    for name in ("capabilities.yaml", "llm-profiles.yaml"):
        (leaky.root / ".punica" / name).unlink(missing_ok=True)
    assert WRITTEN not in leaky.stored()


def test_any_password_in_an_address_is_struck_from_an_error():
    assert secrets.redact("no postgres://app:pw@db/shop") == "no postgres://app:[redacted]@db/shop"


def test_ordinary_settings_are_not_struck():
    settings = {"max_tokens": 9, "tokenizer": "cl100k_base", "key": "{{ input }}", "eos_token": "<|endoftext|>"}
    settings |= {"prompt": "Say which password: required or optional. Use task-0123456789abcdef.", "sort_key": "name"}
    assert secrets.strike(settings) == settings
