"""Each verdicts.json is what promptfoo 0.126.0 itself gave for the config beside it, with a server that echoes."""

import json
import shutil
from pathlib import Path

import pytest

from punica_evals_tui.operations.starting import Request, import_file
from punica_evals_tui.workspace.workspace import Workspace
from tests.support.importing import bring, lines_of, refused, say
from tests.support.project import case
from tests.support.server import Reply

FIXTURES = Path(__file__).parent.parent / "fixtures" / "promptfoo"
NAME = "promptfooconfig.yaml"
WITH_JAVASCRIPT = ("code", "programs", "service", "requests")
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")


def echo_or_script(request):
    question = request.question
    return json.loads(question[2:])[0]["content"] if question.startswith("@@") and question.endswith("]") else question


def config(tests, **others):
    return json.dumps({"prompts": ["{{text}}"], "providers": ["openai:m"], "tests": tests} | others, indent=1)


def checking(*assertions, **others):
    return {"vars": {"text": "a bell"}, "assert": list(assertions)} | others


def suite_of(project):
    return Workspace(project.root).config.suites[-1]


@pytest.mark.parametrize(
    "name",
    ["plain", "templates", "filters", "graders", *(pytest.param(name, marks=needs_node) for name in WITH_JAVASCRIPT)],
)
def test_every_verdict_is_promptfoos_own(bare, server, name):
    folder = shutil.copytree(FIXTURES / name, bare.root / "evals")
    text = (folder / NAME).read_text("utf-8").replace("127.0.0.1:8099", server.origin.removeprefix("http://"))
    # As an editor on Windows saves it.
    (folder / NAME).write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode())
    server.answer = echo_or_script
    import_file(Workspace(bare.root), folder / NAME, Request(suite="new"))
    variants = [variant.id for variant in suite_of(bare).variants]
    bare.run(variants=variants)
    states = [bare.state(), *map(bare.state().of_variant, variants)]
    ours = [
        [state.samples_of(case_id)[0].mark(state.setup) == "pass" for state in states] for case_id in states[0].case_ids
    ]
    assert ours == json.loads((folder / "verdicts.json").read_text())["verdicts"]


def test_a_plain_config_needs_no_adapter_and_keeps_promptfoos_settings(bare, server):
    say(bare, config([checking({"type": "contains", "value": "bell"})]), NAME)
    assert bare.run().passed
    assert server.requests[0].body["temperature"] == 0
    assert not (bare.root / ".punica/promptfoo").exists()


def test_one_failed_test_in_ten_fails_the_gate(bare):
    say(bare, config([checking({"type": "contains", "value": word}) for word in ["bell"] * 9 + ["lock"]]), NAME)
    assert not bare.run().passed


def test_the_users_own_prompt_file_stays_the_one_that_is_measured(bare):
    bare.write("prompt.txt", "Say {{text}}\n")
    say(bare, config([checking({"type": "contains", "value": "Say"})], prompts=["file://prompt.txt"]), NAME)
    assert bare.run().passed
    bare.write("prompt.txt", "Shout {{text}}\n")
    assert not bare.run().passed


def test_each_rubric_is_graded_by_the_grader_that_it_names(bare, server):
    def answer(request):
        if request.body["model"] != "grader":
            return request.question
        verdict = "Is it a poem?" not in json.dumps(request.body)
        return json.dumps({"reason": "I read it.", "score": int(verdict), "pass": verdict})

    rubrics = [{"type": "llm-rubric", "value": "Is it short?"}, {"type": "llm-rubric", "value": "Is it a poem?"}]
    tests = [checking(*rubrics), checking(rubrics[0]), checking(*rubrics, threshold=0.5)]
    say(bare, config(tests, defaultTest={"options": {"provider": "openai:grader"}}), NAME)
    server.answer = answer
    assert not bare.run().passed
    assert [sample.mark(bare.state().setup) for sample in bare.samples()] == ["fail", "pass", "pass"]
    assert sum(request.body["model"] == "grader" for request in server.requests) == 5


def test_similar_becomes_a_cosine_with_its_threshold(bare):
    (line,) = bring(bare, config([checking({"type": "similar", "value": "a chime", "threshold": 0.6})]), NAME)
    assert line["expect"] == {"reference": "a chime", "minCosine": 0.6}
    assert suite_of(bare).engines[0].options["model"] == "text-embedding-3-large"


def test_no_key_is_copied(bare):
    keys = [f"made-up-{name}-0123456789" for name in ("model", "header", "query", "env", "code")]
    bare.write("provider.py", "")
    service = {"url": f"http://127.0.0.1/?key={keys[2]}&q={{{{text}}}}", "headers": {"X-Api-Key": keys[1]}}
    providers = [
        {"id": "groq:m", "config": {"apiKey": keys[0]}},
        {"id": "http", "config": service},
        {"id": "file://provider.py", "config": {"apiToken": keys[4]}},
    ]
    said = say(bare, config([checking()], providers=providers, env={"OPENAI_API_KEY": keys[3]}), NAME)
    assert [key for key in keys if key in bare.stored() + said] == []
    assert "put it into .env as GROQ_API_KEY" in said


def test_a_key_for_another_host_is_not_given_the_vendors_variable(bare):
    provider = {"id": "openai:m", "config": {"apiBaseUrl": "https://llm.example/v1", "apiKey": "made-up-0123456789"}}
    assert "as LLM_EXAMPLE_API_KEY" in say(bare, config([checking()], providers=[provider]), NAME)


@pytest.mark.parametrize(
    "body",
    [
        {"q": "{{text}}", "token": "{{env.SHOP_TOKEN}}"},
        '{"q": "{{text}}", "token": "{{env.SHOP_TOKEN}}"{% if no %},{% endif %}}',
    ],
)
def test_a_service_gets_its_keys_from_env_and_its_query_whole(bare, server, body):
    bare.write(".env", "SHOP_TOKEN=made-up-0123456789")
    service = {"url": server.origin, "method": "POST", "body": body, "queryParams": {"to": "a&b {{text}}"}}
    service |= {"headers": {"Content-Type": "application/json"}, "transformResponse": "json.a"}
    service["auth"] = {"type": "bearer", "token": "{{ env.SHOP_TOKEN }}"}
    if isinstance(body, str):
        del service["transformResponse"]
    server.answer = Reply({"a": "a bell"})
    say(
        bare,
        config([checking({"type": "contains", "value": "bell"})], providers=[{"id": "http", "config": service}]),
        NAME,
    )
    assert bare.run().passed
    (request,) = server.requests
    assert request.headers["authorization"] == "Bearer made-up-0123456789"
    assert request.body == {"q": "a bell", "token": "made-up-0123456789"}
    assert request.path.endswith("?to=a%26b%20a%20bell")
    assert "made-up-0123456789" not in bare.stored()


def test_code_gets_its_settings_with_their_variables_filled(bare):
    bare.write(".env", "SHOP=Lisbon")
    bare.write("p.py", "def call_api(prompt, options, context): return {'output': str(options['config'])}")
    provider = {"id": "file://p.py", "config": {"shop": "{{ env.SHOP }}", "tokenizer": "cl100k_base"}}
    tests = [checking({"type": "contains-all", "value": ["Lisbon", "cl100k_base"]})]
    say(bare, config(tests, providers=[provider]), NAME)
    assert bare.run().passed


def test_a_models_name_comes_from_its_variable_or_its_default(project):
    text = config([checking()], providers=["openai:chat:{{ env.BIG }}", "openai:chat:{{ env.A or env.B or 'small' }}"])
    assert "needs the variable BIG" in refused(project, text, NAME)
    project.write(".env", "BIG=large")
    say(project, text, NAME)
    assert [profile.model for profile in Workspace(project.root).profiles.all] == ["m", "large", "small"]


@pytest.mark.parametrize("body", ["raise OSError", "return {'output': 'Fine by me.'}"])
def test_a_grader_that_fails_gives_no_score(bare, body):
    bare.write("g.py", f"def call_api(prompt, options, context): {body}")
    rubric = {"type": "llm-rubric", "value": "Is it short?", "provider": "file://g.py"}
    say(bare, config([checking(rubric, {"type": "contains", "value": "bell"}, threshold=0.5)]), NAME)
    result = bare.run()
    assert not result.passed
    assert "promptfoo.score" not in result.metrics


def test_assertions_at_the_top_of_a_config_are_not_dropped(project):
    text = config([checking()], **{"assert": [{"type": "contains", "value": "lock"}]})
    assert "promptfoo ignores `assert` here" in refused(project, text, NAME)


def test_a_setting_that_we_could_not_read_back_writes_nothing(project):
    providers = [{"id": "openai:m", "config": {"temperature": "low"}}]
    assert f"{NAME}: 'temperature' must be a number" in refused(
        project, config([checking()], providers=providers), NAME
    )


def test_new_profiles_leave_the_default_as_it_was(bare):
    say(bare, config([checking()], providers=["anthropic:messages:claude-x"]), NAME)
    assert Workspace(bare.root).profiles.default.provider == "openai"


@pytest.mark.parametrize(
    ("test", "said"),
    [
        (checking({"type": "moderation"}), "`moderation` has no counterpart"),
        (checking({"type": "regex", "value": "yes|"}), "checks nothing"),
        (checking({"type": "contains", "value": "{{ env.HOME }}"}), "reads `env`"),
        (checking(options={"transformVars": "vars"}), "`transformVars` has no counterpart"),
        (checking(options={"max_tokens": 5}), "`max_tokens` has no counterpart"),
        (checking({"type": "contains", "value": "{{ text | truncate(3) }}"}), "No filter named 'truncate'"),
        ({"vars": {"text": "a"}, "expected": "b"}, "checks go under a test's `assert`"),
        ({"vars": {"text": "a"}, "asserts": []}, "probably means `assert`"),
    ],
    ids=range(8),
)
def test_what_cannot_be_carried_over_is_refused_or_skips_its_case(project, test, said):
    project.suite([case("a")])
    text = config([checking({"type": "contains", "value": "bell"}), test])
    message = refused(project, text, NAME)
    assert said in message
    assert message.startswith(f"{NAME}:2")
    say(project, text, NAME, skip_unsupported=True)
    whole, skipped = lines_of(project)
    assert "skip" not in whole
    assert skipped["skip"] is True
    assert said in skipped["reason"]


@pytest.mark.parametrize("path", ["../outside.txt", "link.txt", ".env", "../*.txt"])
def test_a_file_outside_the_project_is_refused_whatever_the_flags(project, path):
    (project.root.parent / "outside.txt").write_text("private")
    (project.root / "link.txt").symlink_to(project.root.parent / "outside.txt")
    project.write(".env", "A=1")
    text = config([{"vars": {"text": f"file://{path}"}}])
    assert "outside the project's folder, or may hold keys" in refused(project, text, NAME, skip_unsupported=True)


@pytest.mark.parametrize(
    ("table", "said"), [("text;__expected\na;b\n", "only commas"), ("text,__Expected\na,b\n", "Rename it")]
)
def test_a_table_that_promptfoo_would_misread_is_refused(project, table, said):
    project.write("tests.csv", table)
    assert said in refused(project, config("file://tests.csv"), NAME)


def test_importing_runs_no_code_and_javascript_needs_node(bare, server, monkeypatch):
    bare.write("check.js", "require('fs').writeFileSync('ran', ''); module.exports = () => true;")
    say(bare, config([checking({"type": "javascript", "value": "file://check.js"})]), NAME)
    monkeypatch.setenv("PATH", str(bare.root))
    assert "'node'" in bare.refusal(bare.check)
    assert "'node'" in bare.refusal()
    assert server.requests == []
    assert not (bare.root / "ran").exists()
