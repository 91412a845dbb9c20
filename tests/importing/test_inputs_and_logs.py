import json
import stat

import pytest

from punica_evals_tui.workspace.workspace import Workspace
from tests.support.importing import bring, jsonl, lines_of, refused, say
from tests.support.project import case

TICKETS = 'Ticket subject,in,team\n"{{ 7*7 }}",<b>,x\nLate,,y\n'
FIELDS = ("Ticket subject", "in")
TURNS = jsonl({"question_id": 81, "category": "writing", "turns": ["first", "second"], "reference": ["one", "two"]})


def sent(server):
    return [[message["content"] for message in request.body["messages"]] for request in server.requests]


def test_several_inputs_are_all_sent_as_typed(bare, server):
    said = say(bare, TICKETS, input=FIELDS)
    assert [line["input"] for line in lines_of(bare)] == [
        {"Ticket_subject": "{{ 7*7 }}", "in_": "<b>"},
        {"Ticket_subject": "Late", "in_": ""},
    ]
    bare.run(cases=["1"])
    assert sent(server) == [["Ticket_subject:\n{{ 7*7 }}\n\nin_:\n<b>"]]
    assert "user      Ticket_subject:\n            {{ 7*7 }}" in said


def test_a_capability_gets_the_fields_by_their_own_names(project):
    project.suite([case("a")])
    project.capability("app", command=["cat"])
    assert list(bring(project, TICKETS, input=FIELDS, target="app")[0]["input"]) == list(FIELDS)


def test_later_turns_are_sent_and_the_last_is_checked(bare, server):
    bare.write("question.jsonl", TURNS)
    assert "id <- question_id" in bare.cli("import", "question.jsonl", "--expected", "reference").stdout
    server.answer = lambda request: "two" if len(request.body["messages"]) > 1 else "one"
    result = bare.run()
    assert sent(server) == [["first"], ["first", "one", "second"]]
    assert (result.passed, list(result.categories)) == (True, ["writing"])


LOG = [
    {"id": "a", "question": "Peru?", "answer": "Lima", "ground_truth": "Lima", "trial": 0},
    {"id": "b", "question": "Chile?", "answer": None, "ground_truth": "Santiago", "trial": 0},
    {"id": "a", "question": "Peru?", "answer": "Cusco", "ground_truth": "Lima", "trial": 1},
]


def test_a_log_is_scored_with_no_call(project, server):
    lines = bring(project, jsonl(*LOG), "in.jsonl", output="answer", keep_field=("trial",))
    assert [(line["recorded"], line["source"]) for line in lines] == [
        (["Lima", "Cusco"], {"trial": [0, 1]}),
        ([""], {"trial": 0}),
    ]
    result = project.run()
    assert (result.passed, result.metrics["assert.pass"].mean, server.requests) == (False, 0.25, [])
    assert "new" not in Workspace(project.root).classes


@pytest.mark.parametrize(("change", "said"), [({"question": "x"}, "input"), ({"ground_truth": "x"}, "expected answer")])
def test_the_rows_of_one_id_must_agree(project, change, said):
    message = refused(project, jsonl(LOG[0], LOG[2] | change), "in.jsonl", output="answer")
    assert f"in.jsonl:2: the id 'a' has another {said} on line 1" in message


@pytest.mark.parametrize("flags", [{}, {"input": "task"}])
def test_a_logged_conversation_is_scored_by_its_last_answer(project, flags):
    messages = [{"role": "user", "content": "Lima?"}, {"role": "assistant", "content": "Cusco"}]
    say(project, jsonl({"task": "t", "messages": messages, "ideal": "Lima"}), "in.jsonl", output="messages", **flags)
    assert not project.run().passed
    assert project.samples()[0].output == "Cusco"


def test_a_log_that_grew_is_appended(project):
    rows = [{"question": "Peru?", "reply": reply} for reply in ("Lima", "Cusco", "Lima")]
    say(project, jsonl(rows[0]), "in.jsonl", output="reply")
    lines = bring(project, jsonl(*rows), "in.jsonl", output="reply", append=True)
    assert [(line["id"], line["recorded"]) for line in lines] == [(1, ["Lima"]), (2, ["Cusco"])]
    assert "--output NAME" in refused(project, jsonl(*rows), "in.jsonl", append=True)


def test_the_first_case_is_shown_in_the_targets_own_prompt(project):
    project.prompt("Be brief.", userPrompt="About {{ subject }}: {{ body }}")
    project.suites(version=2)
    said = say(project, "subject,body\na,b\n", input=("subject", "body"), target="c")
    assert "  system    Be brief.\n  user      About a: b\n" in said
    said = say(project, "subject,text\na,b\n", input=("subject", "text"), target="c", suite="other")
    assert all(part in said.partition("it can't run yet")[2] for part in ("case '1'", "body"))


SYSTEM = [{"role": "system", "content": "Last year's prompt."}, {"role": "user", "content": "Peru?"}]


def test_a_logs_system_message_never_replaces_the_targets(project, server):
    said = say(project, jsonl({"messages": SYSTEM, "ideal": "Peru"}), "in.jsonl", target="c")
    assert "left out the system message of 1 case" in said
    project.run("new")
    assert sent(server) == [["Be brief.", "Peru?"]]


def test_a_target_that_replies_with_an_object_needs_its_answer_named(project):
    project.suite([case("a")])
    project.capability("bot", "def f(q):\n    return {'answer': 'No idea.', 'sources': ['Lima']}")
    table = "question,answer\nPeru?,Lima\n"
    assert "--output answer" in refused(project, table, target="bot")
    say(project, table, target="bot", output="answer")
    assert project.run("new").metrics["assert.pass"].mean == 0


def test_a_recorded_object_needs_its_answer_named(project):
    rows = jsonl({"question": "Peru?", "reply": {"answer": "No idea.", "sources": ["Lima"]}, "ideal": "Lima"})
    assert "--output reply.answer" in refused(project, rows, "in.jsonl", output="reply")
    assert bring(project, rows, "in.jsonl", output="reply.answer")[0]["recorded"] == ["No idea."]


def test_sharegpts_calls_become_tool_messages(project):
    call = json.dumps({"name": "find", "arguments": {"city": "Lima"}})
    turns = [("human", "Peru?"), ("function_call", call), ("observation", "found"), ("gpt", "Lima")]
    rows = jsonl({"conversations": [{"from": who, "value": value} for who, value in turns]})
    _, calling, result = bring(project, rows, "in.jsonl")[0]["input"]
    assert calling["tool_calls"][0]["function"]["name"] == "find"
    assert result == {"role": "tool", "content": "found", "tool_call_id": calling["tool_calls"][0]["id"]}


def test_a_private_log_leaves_its_keys_and_other_fields_behind(project):
    key = "sk-proj-" + "a1B2" * 10
    row = {"question": f"Is {key} valid?", "reply": "Yes", "email": "ada@example.com", "plan": "pro"}
    project.write("in.jsonl", b"").chmod(0o600)
    said = say(project, jsonl(row), "in.jsonl", output="reply", keep_field=("plan",))
    assert lines_of(project) == [
        {"id": 1, "input": "Is [redacted] valid?", "recorded": ["Yes"], "source": {"plan": "pro"}}
    ]
    assert "left out: email" in said
    assert key not in said
    assert stat.S_IMODE((project.root / ".punica/evals/new.jsonl").stat().st_mode) == 0o600


def test_a_row_cannot_name_a_file(project):
    rows = jsonl({"input": {"doc": {"$file": "secrets.txt"}}})
    assert "in.jsonl:1: this case has a `$file`" in refused(project, rows, "in.jsonl")


def test_a_dry_run_writes_nothing(bare):
    said = say(bare, "question,answer\nPeru?,Lima\n", dry_run=True)
    assert "would create .punica/evals/new.jsonl" in said
    assert "Peru?" in said
    assert not (bare.root / ".punica").exists()


def test_a_question_that_differs_only_in_case_or_spacing_is_no_new_case(project):
    said = say(project, "question,answer\nIs it open?,\nis  IT open?,\nIS IT OPEN?,Daily\n")
    assert [line["id"] for line in lines_of(project)] == [1, 3]
    assert "left out in.csv:3: it asks the same as case '1'" in said
    say(project, "question\nIs it  OPEN?\nNew?\nNew?\n", append=True)
    assert [line["input"] for line in lines_of(project)[2:]] == ["New?"]


@pytest.mark.parametrize(("others", "kept"), [({}, False), ({"expect": {"contains": "Lima"}}, True)])
def test_tags_are_copied_from_a_dataset_of_ours_and_not_from_a_log(project, others, kept):
    (line,) = bring(project, jsonl({"input": "Peru?", "tags": ["ada@example.com"]} | others), "in.jsonl")
    assert ("tags" in line) == kept
