"""Each recipe in docs/recipes.md does what it says, and each starter also runs on a model."""

import base64
import json
import re
from pathlib import Path

import pytest

from punica_evals_tui.importing.pictures import starter_pictures
from punica_evals_tui.importing.starting import create_starter, starter_files
from tests.support.docs import follow, page
from tests.support.server import Reply, say

TITLES = {
    "extraction": "Extraction",
    "classifier": "A classifier",
    "rag": "RAG",
    "agent": "An agent",
    "logs": "Production logs",
}
SWITCH = re.compile(r"(?m)^.*\n *# .*, use this line in place of the one above:\n( *)# ")


def cases(kind):
    lines = starter_files("local", kind)[f".punica/evals/{kind or 'support'}.jsonl"].splitlines()
    return {json.dumps(case["input"]): case for case in map(json.loads, lines)}


def expect_of(kind, question):
    return cases(kind)[json.dumps(question)]["expect"]


def calling(name, arguments, call_id="call_1"):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return say(None, "tool_calls", tool_calls=[{"id": call_id, "type": "function", "function": function}])


def right_answer(kind, request):
    """What a model that makes no mistake would reply."""
    messages = request.body["messages"]
    if kind == "rag":
        return request.question  # it holds the passages
    if kind == "vision":
        shown = next(part["image_url"]["url"] for part in request.question if part["type"] == "image_url")
        number = list(starter_pictures().values()).index(base64.b64decode(shown.partition(",")[2]))
        return list(cases(kind).values())[number]["expect"]["label"]
    expect = cases(kind).get(json.dumps(messages[1]["content"]), {}).get("expect", {"contains": ["Sorry."]})
    if kind == "extraction":
        return json.dumps(expect["fields"] | {"customer": {"name": expect["fields"].pop("customer.name")}})
    made = sum(message["role"] == "tool" for message in messages)
    for call in expect.get("toolCalls", [])[made:]:
        return calling(call["name"], call["arguments"], f"call_{made}")
    return expect.get("label") or (expect.get("contains") or expect.get("containsAny") or ["30 days"])[0]


def see_through_the_server(project):
    """In place of the local model, which is too slow for every test."""
    profiles = project.root / ".punica/llm-profiles.yaml"
    local = "provider: local\n    model: HuggingFaceTB/SmolVLM-256M-Instruct"
    profiles.write_text(profiles.read_text().replace(local, "model: m"))


@pytest.mark.parametrize("kind", TITLES)
def test_a_starter_passes_with_no_key_and_fails_after_its_marked_change(bare, monkeypatch, kind):
    monkeypatch.delenv("OPENAI_BASE_URL")
    follow("recipes.md", bare, TITLES[kind])
    files = "".join(starter_files("local", kind).values())
    ((old, new, line),) = re.findall(r"To see the suite fail, change `(.*)` to `(.*)` in the next line.\n(.*)", files)
    assert f"-{line}\n+{line.replace(old, new)}\n" in page("recipes.md", TITLES[kind])


def test_a_python_app(bare):
    follow("recipes.md", bare, "A Python app")


def test_a_streaming_service(bare, server):
    first_messages = {}

    def stream(request):
        first = first_messages.setdefault(request.headers["x-session"], request.body["message"])
        tokens = "".join(f"event: token\ndata: {json.dumps({'delta': letter})}\n\n" for letter in first)
        return Reply(
            f'{tokens}event: done\ndata: {{"usd": 0.01}}\n\n'.encode(), headers={"Content-Type": "text/event-stream"}
        )

    def point_at_the_server(command):
        bare.evals.write_text(bare.evals.read_text().replace("http://127.0.0.1:9000", server.origin))

    server.answer = stream
    follow("recipes.md", bare, "A streaming service", point_at_the_server)
    assert len(first_messages) == 1


def test_images(bare, server):
    server.answer = lambda request: right_answer("vision", request)
    follow("recipes.md", bare, "Images", lambda command: "run" in command and see_through_the_server(bare))


def test_a_simulated_user(bare, server):
    def talk(request):
        said = json.dumps(request.body["messages"])
        if request.body["model"] == "small":
            return "[DONE]" if "Refunded." in said else "It is A-17."
        if request.body["messages"][-1]["role"] == "tool":
            return "Refunded."
        return calling("refund", {"id": "A-17"}) if "A-17" in said else "What is the order number?"

    server.answer = talk
    follow("recipes.md", bare, "A simulated user")
    assert [request.body["model"] for request in server.requests].count("small") == 2


def test_from_traces_to_a_gate(bare):
    bare.write("traces.jsonl", (Path(__file__).parent / "fixtures/traces/openinference.json").read_bytes())
    follow("recipes.md", bare, "From traces to a gate")


def test_a_model_switch(bare, server):
    def answer(request):
        is_spoilt = request.body["model"] == "small" and "shop" in request.question.lower()
        return "No idea." if is_spoilt else right_answer(None, request)

    server.answer = answer
    follow("recipes.md", bare, "A model switch")


def test_a_better_judge(bare, server):
    unhelpful = {"chat-06": "customer_name", "chat-10": "next to the station", "chat-17": "We love cycling"}

    def grade(request):
        asked = json.dumps(request.body)
        passes = "Is the reply polite?" in asked or not any(text in asked for text in unhelpful.values())
        return json.dumps({"reason": "I read it.", "score": int(passes), "pass": passes})

    def decide_all(command):
        if command.endswith("agreement logs"):
            results = bare.results()
            results.load_datasets()
            for row in list(results.rows()):
                results.decide([row], "fail" if row.case_id in unhelpful else "pass", {})

    server.answer = grade
    follow("recipes.md", bare, "A better judge", decide_all)


def test_a_nightly_job(bare):
    follow("recipes.md", bare, "A nightly job")
    assert "label.pass" in (bare.root / "history.html").read_text("utf-8")
    assert not bare.baseline.exists()


@pytest.mark.parametrize("kind", ["extraction", "classifier", "agent"])
def test_a_starters_variant_runs_a_model_on_the_same_cases(bare, server, kind):
    create_starter(bare.root, kind)
    server.answer = lambda request: right_answer(kind, request)
    (variant,) = bare.run(variants=["model"], samples=1).variants
    assert variant.passed, variant.reason


def test_the_rag_starters_commented_line_lets_a_model_write(bare, server):
    create_starter(bare.root, "rag")
    code = bare.root / ".punica/targets/rag.py"
    code.write_text(SWITCH.sub(r"\1", code.read_text()))
    server.answer = lambda request: right_answer("rag", request)
    assert bare.run().passed
    assert len(server.requests) == len(cases("rag"))


def test_the_rag_starters_commented_lines_reach_a_service_and_a_judge(bare, server, make_server):
    service, passage = make_server(), "You can return an unused bicycle within 30 days."
    service.answer = Reply({"answer": "Within 30 days.", "sources": [{"id": "returns", "text": passage}]})
    server.answer = json.dumps({"claims": [{"claim": "The limit is 30 days.", "supported": True}]})
    create_starter(bare.root, "rag")
    text = SWITCH.sub(r"\1", bare.evals.read_text()).replace("http://127.0.0.1:9000", service.origin)
    bare.evals.write_text(text.replace("# - {id: judge", "- {id: judge"))
    result = bare.run(cases=["return"])
    assert result.metrics["judge.score"].mean == 1
    assert service.requests[0].body == {"question": "How long do I have to return a bicycle?"}
    assert passage in server.requests[0].question


def test_the_first_starter_fails_when_it_falls_to_its_minimum(bare, server):
    create_starter(bare.root)
    server.answer = lambda request: right_answer(None, request)
    assert bare.run().metrics["assert.pass"].mean == 1
    forgotten = [case["input"] for case in cases(None).values() if "expect" in case][:8]
    server.answer = lambda request: "No idea." if request.question in forgotten else right_answer(None, request)
    fallen = bare.run()
    assert fallen.metrics["assert.pass"].mean == 0.6
    assert not fallen.passed


@pytest.mark.parametrize("reply", ['{"error": "upstream 500"}', "{}", "Shipping takes a while."])
def test_the_logs_starter_fails_an_error_and_a_cases_own_expectation(bare, reply):
    create_starter(bare.root, "logs")
    expect = {} if reply.startswith("{") else {"expect": {"contains": "5 days"}}
    bare.cases([{"id": "a", "input": "How long?", "recorded": [reply], **expect}], "logs")
    assert not bare.run().passed


def test_init_with_a_kind_adds_to_the_workspace_above(bare):
    create_starter(bare.root)
    printed = bare.cli("-C", bare.write("src/app.py", "").parent, "init", "--kind", "logs").stdout
    assert "extended .punica/evals.yaml" in printed
    assert bare.run("logs").passed
