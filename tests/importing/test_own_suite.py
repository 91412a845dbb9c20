"""`init --prompt`, `--python` and `--url`."""

import sys

import pytest

from punica_evals_tui.operations.starting import (
    NewSuite,
    answer_fields,
    candidates,
    create_own_suite,
    create_starter,
    describe_call,
    set_output,
)
from punica_evals_tui.workspace.file_edits import undo_all
from punica_evals_tui.workspace.workspace import Workspace
from tests.support.docs import follow
from tests.support.project import passing
from tests.support.server import Reply


def start(project, **new):
    return create_own_suite(project.root, NewSuite(**new))


def target_of(project):
    return Workspace(project.root).config.suites[-1].target


def test_the_first_page_goes_from_a_key_in_env_to_each_verdict(bare, server, make_server, monkeypatch):
    service = make_server()
    service.answer = Reply({"reply": "You have 30 days."})
    server.answer = lambda request: request.body["messages"][0]["content"]
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    bare.write(".env", f"OPENAI_API_KEY=made-up-key-123\nOPENAI_BASE_URL={server.url}\n")

    def point_at_the_service(command):
        if "run chat" in command:
            bare.evals.write_text(bare.evals.read_text().replace("http://127.0.0.1:8000", service.origin))
        if command == "punica-evals run":
            assert len([line for line in bare.evals.read_text().splitlines() if line[0] != "#"]) <= 12

    follow("start.md", bare, before=point_at_the_service)
    assert server.requests[0].headers["authorization"] == "Bearer made-up-key-123"
    assert service.requests[0].body == {"message": "How long do I have to return a bicycle?"}


def test_it_adds_a_suite_keeps_every_byte_and_can_be_undone(project, server):
    project.suite(passing(1))
    before = b"# Ours.\r\n" + project.evals.read_bytes().replace(b"\n", b"\r\n")
    project.evals.write_bytes(before)
    project.write("s.md", "Be brief.")
    started = start(project, prompt="s.md")
    assert started.suite == "s-2"
    assert project.evals.read_bytes().startswith(before)
    assert server.requests == []
    undo_all(project.root, started.edits)
    assert project.evals.read_bytes() == before


def test_a_suite_with_no_case_says_how_to_add_one(bare):
    bare.write("p.md", "Be brief.")
    assert '{"id": "first"' in start(bare, prompt="p.md").notes[-1]
    assert '"input"' in bare.refusal()


@pytest.mark.parametrize(
    ("name", "text", "question", "sent"),
    [
        ("p.md", 'Reply as {"a": 1}.', "Hi", ['Reply as {"a": 1}.', "Hi"]),
        ("p.md", "Sum up: {{ article }}", "Hi", ["Sum up: Hi"]),
        ("p.txt", 'Sum up {text} as {{"a": 1}}', "Hi", ['Sum up Hi as {"a": 1}']),
        ("p.md", "You work at {{ shop }}.", '{"shop": "X", "question": "Hi"}', ["You work at X.", "Hi"]),
        ("p.json", '[{"role": "user", "content": "Q: {{ q }}"}]', "Hi", ["Q: Hi"]),
    ],
    ids=range(5),
)
def test_each_kind_of_prompt_file_is_sent_with_the_question(bare, server, name, text, question, sent):
    bare.write(name, text)
    start(bare, prompt=name, model="m", question=question, must_contain="Hi")
    assert bare.run().passed
    assert [message["content"] for message in server.requests[0].body["messages"]] == sent


def test_cases_come_from_a_table(bare):
    bare.write("p.md", "Say {{ word }}")
    bare.write("words.csv", "word,answer\nbell,bell\nlock,key\n")
    start(bare, prompt="p.md", model="m", cases="words.csv")
    assert bare.run().metrics["assert.pass"].mean == 0.5


@pytest.mark.parametrize("reference", ["src/app/bot.py:answer", "app.bot:answer"])
def test_a_function_gets_its_projects_interpreter_and_is_not_imported(bare, reference):
    bare.write("src/app/bot.py", "open('imported', 'w')\ndef answer(q):\n    return {'reply': q, 'docs': []}")
    (bare.root / ".venv/bin").mkdir(parents=True)
    (bare.root / ".venv/bin/python").symlink_to(sys.executable)
    assert candidates(bare.root) == ["src/app/bot.py:answer"]
    start(bare, python=reference)
    assert target_of(bare).interpreter == ".venv/bin/python"
    assert target_of(bare).output == "reply"
    assert not (bare.root / "imported").exists()


def test_the_answers_field_is_picked_from_a_services_reply(bare, server):
    reply = {"id": 7, "data": {"answer": "Lima"}}
    server.answer = Reply(reply)
    new = NewSuite(url=f"{server.origin}/ask", question="Peru?", must_contain="Lima")
    assert describe_call(bare.root, new).endswith('/ask, with {"message": "Peru?"}')
    create_own_suite(bare.root, new)
    assert not bare.run().passed
    assert answer_fields(reply) == [("data.answer", "Lima"), ("id", "7")]
    set_output(bare.root, "ask", "data.answer")
    assert bare.run().passed


@pytest.mark.parametrize(
    ("new", "said"),
    [
        ({"prompt": "gone.md"}, "does not exist"),
        ({"prompt": ".env"}, "may hold keys"),
        ({"python": "bot.py"}, "as in bot.py:answer"),
        ({"python": "bot.py:anwser"}, "Did you mean 'answer'"),
        ({"python": "bot.py:answer", "model": "m"}, "--model is for a prompt"),
        ({"url": "localhost:8000"}, "Write it like http://"),
        ({"url": "http://ada:made-up-secret@127.0.0.1/"}, "holds a key"),
        ({"url": "http://127.0.0.1/", "python": "bot.py:answer"}, "one thing"),
    ],
    ids=range(8),
)
def test_a_mistake_is_named_and_writes_nothing(bare, new, said):
    bare.write("bot.py", "def answer(q): ...")
    bare.write(".env", "A=1")
    assert said in bare.refusal(lambda: start(bare, **new))
    assert not (bare.root / ".punica").exists()


@pytest.mark.parametrize(("variable", "default"), [("OPENAI_API_KEY", "openai"), ("ANTHROPIC_API_KEY", "claude")])
def test_the_starter_uses_a_key_that_is_only_in_env(bare, monkeypatch, variable, default):
    for name in ("OPENAI_BASE_URL", "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    bare.write(".env", f"{variable}=made-up-key-123")
    create_starter(bare.root, model="mine")
    profile = Workspace(bare.root).profiles.default
    assert profile.id == default
    assert profile.model == "mine"


def test_init_keeps_env_out_of_git(bare):
    bare.write(".gitignore", b"build/\r\ndist")
    bare.commit()
    bare.write(".env", "A=1")
    assert "now in .gitignore" in create_starter(bare.root).notes[0]
    assert (bare.root / ".gitignore").read_bytes() == b"build/\r\ndist\r\n.env\r\n"
    assert ".env" not in bare.git("status", "--porcelain")
    assert create_starter(bare.root, "logs").notes == []
