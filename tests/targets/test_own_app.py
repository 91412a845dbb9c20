"""A target in the suite, its params, the spend that it reports, its stream, and the files in a case."""

import base64
import random

import pytest

from punica_evals_tui.workspace.workspace import Workspace
from tests.support.project import case
from tests.support.server import Reply
from tests.support.streams import BODIES, TEXT

PNG = b"\x89PNG\r\n\x1a\n" + b"pixels"
PHOTO = {"$file": "cases/a.png"}


def test_a_short_prompt_sends_what_the_long_form_does_and_shares_its_baseline(project, server):
    project.write("p.md", "Be brief.")
    settings = {"systemPromptFile": "p.md", "userPrompt": "Q: {{ input }}", "temperature": 0, "tools": [{"name": "t"}]}
    project.write(".punica/instruction-classes/s.ic.yaml", {"id": "s", "expertModelId": "big", **settings})
    project.suite([case("a", contains="a")], target={"kind": "instructionClass", "id": "s"})
    long = project.run()
    (project.root / ".punica/instruction-classes/s.ic.yaml").unlink()
    project.suites({"id": "s", "target": {"model": "big", **settings}, "engines": ["assert"]})
    short = project.run()
    assert server.requests[0].body == server.requests[1].body
    assert short.target == long.target
    assert short.changes == []
    assert short.metrics["assert.pass"].delta == 0
    assert "p.md" in [file.name for file in Workspace(project.root).files()]


def test_a_short_service_sends_what_the_long_form_does_and_shares_its_baseline(project, server):
    server.answer = Reply({"answer": "a"})
    http = {"url": server.url, "body": {"q": "{{ input }}"}}
    project.capability("s", http=http, timeoutSeconds=5)
    project.suite([case("a", contains="a")], target={"kind": "capability", "id": "s", "output": "answer"})
    long = project.run()
    project.suite([case("a", contains="a")], target={"http": http, "timeoutSeconds": 5, "output": "answer"})
    assert "has one of that id" in project.refusal()
    (project.root / ".punica/capabilities.yaml").unlink()
    short = project.run()
    assert server.requests[0].body == server.requests[1].body
    assert short.target == long.target
    assert short.changes == []


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ({"id": "c"}, "has an `id` and no `kind`"),
        ({"output": "answer"}, "doesn't say what to measure"),
        ({"python": "a.py:f", "command": ["x"]}, "exactly one of"),
        ({"python": "a.py:f", "temperature": 0}, "mixes a prompt's temperature with a capability's python"),
        ({"kind": "instructionClass", "id": "c", "temperature": 0}, "has temperature beside `kind`"),
        ({"model": "m", "systemPromt": "x"}, "Did you mean 'systemPrompt'?"),
        ({"model": "m", "params": {"k": 1}}, "'params' are for a function"),
        ({"model": "m", "usage": "usage"}, "'usage' picks from a capability's reply"),
        ({"kind": "recorded", "params": {"k": 1}}, "'params' are for a function"),
    ],
)
def test_a_target_s_key_that_could_have_no_effect_is_refused(project, target, said):
    project.suite([case("a")], target=target)
    refusal = project.refusal()
    assert "evals.yaml:" in refusal and said in refusal


def test_a_variant_merges_its_params_or_brings_a_short_target_of_its_own(project, server):
    project.write("bot.py", "def f(question, params): return f\"{params['k']} {params['tone']}\"")
    target = {"python": "bot.py:f", "params": {"k": 3, "tone": "dry"}}
    variants = [
        {"id": "more", "params": {"k": 9}},
        {"id": "own", "target": target | {"params": {"k": 1, "tone": "warm"}}},
        {"id": "model", "target": {"model": "small"}},
    ]
    project.suite([case("a", contains="3")], target=target, variants=variants)
    project.run()
    project.run(variants=["all"])
    outputs = {name: project.state().record.samples("a", name)[0].output for name in (None, "more", "own", "model")}
    assert outputs == {None: "3 dry", "more": "9 dry", "own": "1 warm", "model": "a"}
    project.suite([case("a", contains="3")], target=target | {"params": {"k": 4, "tone": "dry"}})
    assert [change.field for change in project.run().changes] == ["params.k"]


SPENDING = {"kind": "recorded", "output": "answer", "usage": "meta.usage", "cost": "meta.usd"}


def spending(usage, usd=0.25):
    return case("a", contains="yes") | {"recorded": [{"answer": "yes", "meta": {"usage": usage, "usd": usd}}] * 2}


@pytest.mark.parametrize(
    "usage",
    [
        {"inputTokens": 10, "outputTokens": 5},
        {"prompt_tokens": 10, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 4}},
        {"input_tokens": 6, "cache_read_input_tokens": 4, "output_tokens": 5},
    ],
)
def test_a_reply_s_own_spend_is_counted_and_gated(project, usage):
    project.suite([spending(usage)], target=SPENDING, maxCostUsd=0.4)
    result = project.run()
    spend = result.target_spend
    assert (spend.input_tokens, spend.output_tokens, spend.cost_usd) == (20, 10, 0.5)
    assert not result.passed


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (spending({"tokens": 3}), "(target.usage)"),
        (spending(None, -1), "(target.cost)"),
        (spending(None, "free"), "free"),
    ],
)
def test_a_spend_that_can_not_be_read_is_a_failed_call(project, line, said):
    project.suite([line], target=SPENDING)
    assert not project.run().passed
    assert said in project.samples()[0].error


def test_a_conversation_s_spend_is_that_of_all_its_turns(project, server):
    server.answer = Reply({"answer": "yes", "usd": "0.25"})
    project.suite(
        [case("a") | {"turns": ["b", "c"]}], target={"http": {"url": server.url}, "output": "answer", "cost": "usd"}
    )
    assert project.run().target_spend.cost_usd == 0.75
    project.rescore()
    assert project.samples()[0].trace.cost_usd == 0.75


@pytest.mark.parametrize("protocol", ["openai", "responses", "anthropic", "vercel"])
def test_a_stream_gives_its_text_its_calls_and_its_first_token(project, server, protocol):
    server.answer = Reply(BODIES[protocol], headers={"Content-Type": "text/event-stream"})
    project.suite([case("a")], target={"http": {"url": server.url, "stream": protocol}})
    project.run()
    trace = project.samples()[0].trace
    assert trace.output == TEXT
    assert trace.tool_calls
    assert 0 < trace.first_token_ms <= trace.latency_ms
    assert (trace.usage is None) == (protocol == "vercel")
    project.rescore()
    assert project.samples()[0].trace == trace


@pytest.fixture
def photos(project):
    project.write("cases/a.png", PNG)
    project.write("cases/note.txt", b"\xef\xbb\xbf{{ a }}\r\nnote")
    project.prompt(userPrompt="{{ note }}: {{ photo }} What is it?")
    project.suite([case("a", {"photo": PHOTO, "note": {"$file": "cases/note.txt"}})])
    return project


def test_a_model_gets_a_picture_where_its_variable_stands_and_any_other_file_as_text(photos, server):
    server.answer = "A cat."
    photos.run()
    before, picture, after = server.requests[0].question
    assert (before["text"], after["text"]) == ("{{ a }}\nnote: ", " What is it?")
    assert picture["image_url"]["url"] == f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
    assert [(one.name, one.size) for one in photos.samples()[0].trace.attachments] == [("cases/a.png", len(PNG))]


@pytest.mark.parametrize("question", [PHOTO, [{"role": "user", "content": ["What is it?", PHOTO]}]])
def test_a_picture_may_be_the_whole_input_or_stand_in_a_conversation(photos, server, question):
    server.answer = "A cat."
    photos.prompt()
    photos.suite([case("a", question)])
    photos.run()
    assert server.requests[0].question[-1]["type"] == "image_url"


@pytest.mark.parametrize(("name", "content"), [("cases/a.png", PNG + b"!"), ("cases/note.txt", b"other")])
def test_a_file_s_content_counts_in_the_input_s_hash(photos, server, name, content):
    server.answer = "A cat."
    photos.run()
    assert photos.run(reuse=True).counts.reused == 1
    photos.write(name, content)
    edited = photos.run(reuse=True)
    assert edited.counts.reused == 0


def test_a_function_gets_a_picture_s_path_from_the_input_and_from_params(photos):
    photos.write("bot.py", "def f(question, params): return [question, params]")
    target = {"python": "bot.py:f", "output": ".", "params": {"logo": PHOTO, "rules": {"$file": "cases/note.txt"}}}
    photos.suite([case("a", {"photo": PHOTO}, contains="png")], target=target)
    photos.run()
    path = str(photos.root / "cases/a.png")
    assert photos.samples()[0].output == [{"photo": path}, {"logo": path, "rules": "{{ a }}\nnote"}]
    photos.write("cases/note.txt", "other")
    assert [change.field for change in photos.run().changes] == ["files.cases/note.txt"]


@pytest.mark.parametrize(
    ("reference", "said"),
    [
        ({"$file": "cases/gone.png"}, "does not exist"),
        ({"$file": "../out.png"}, "outside the workspace"),
        ({"$file": "cases/link.png"}, "outside the workspace"),
        ({"$file": ".env"}, "may hold keys"),
        ({"$file": "cases"}, "not a file"),
        ({"$file": "cases/big.png"}, "limit of 20 MB"),
        ({"$file": "cases/pointer.png"}, "git lfs pull"),
        ({"$file": "cases/a.zip"}, "not UTF-8 text"),
        ({"$file": 3}, "is not a path"),
        (PHOTO | {"detail": "low"}, "other keys beside it (detail)"),
        ({"$file": "../out.png", "type": "attachment", "sha256": "0", "bytes": 1}, "outside the workspace"),
    ],
)
def test_a_file_that_can_not_be_sent_is_refused_before_any_call(photos, server, reference, said):
    (photos.root / "cases/link.png").symlink_to(photos.write("../out.png", PNG))
    photos.write(".env", "A=1")
    photos.write("cases/pointer.png", "version https://git-lfs.github.com/spec/v1")
    photos.write("cases/a.zip", b"PK\0\1")
    with photos.write("cases/big.png", PNG).open("r+b") as big:
        big.truncate(21 * 1024 * 1024)
    photos.suite([case("a", {"photo": PHOTO, "note": ""}), case("b", {"photo": reference, "note": ""})])
    refusal = photos.refusal()
    assert "s.jsonl:2: case 'b'" in refusal and said in refusal
    assert server.requests == []
    assert len(Workspace(photos.root).suite("s").dataset.cases) == 2


@pytest.mark.parametrize(
    ("system", "prompt", "said"),
    [
        ("", "{{ note }}", "would not be sent"),
        ("", "{{ photo | truncate(9) }}", "would not be sent"),
        ("{{ photo }}", "{{ note }}", "outside the user's message"),
    ],
)
def test_a_picture_that_the_model_would_not_get_is_refused(photos, system, prompt, said):
    photos.prompt(system, userPrompt=prompt)
    assert said in photos.refusal()


def test_a_variant_may_leave_the_picture_out(photos, server):
    server.answer = "A cat."
    photos.suite([case("a", {"photo": PHOTO, "note": "n"})], variants=[{"id": "blind", "userPrompt": "{{ note }}"}])
    photos.run(variants=["blind"])
    assert "n" in [request.question for request in server.requests]


def test_no_sample_repeats_a_picture_s_bytes(photos, server):
    server.answer = "A cat."
    photos.write("cases/a.png", PNG + random.Random(0).randbytes(300_000))
    photos.run(samples=20)
    assert len(photos.stored()) < 600_000
