"""Each recipe in docs/recipes.md does what it says, and each starter also runs on a model."""

import json
import re

import pytest

from punica_evals_tui.datatypes.starters import KINDS
from punica_evals_tui.importing.starting import create_starter, starter_files
from tests.support.docs import follow, page
from tests.support.server import Reply, say

TITLES = dict(zip(KINDS, ["Extraction", "A classifier", "RAG", "An agent", "Production logs"], strict=True))
SWITCH = re.compile(r"(?m)^.*\n *# .*, use this line in place of the one above:\n( *)# ")


def cases(kind):
    lines = starter_files("local", kind)[f".punica/evals/{kind}.jsonl"].splitlines()
    return {case["input"]: case for case in map(json.loads, lines)}


@pytest.mark.parametrize("kind", KINDS)
def test_a_starter_passes_with_no_key_and_fails_after_its_marked_change(bare, monkeypatch, kind):
    monkeypatch.delenv("OPENAI_BASE_URL")
    follow("recipes.md", bare, TITLES[kind])
    files = "".join(starter_files("local", kind).values())
    ((old, new, line),) = re.findall(r"To see the suite fail, change `(.*)` to `(.*)` in the next line.\n(.*)", files)
    assert f"-{line}\n+{line.replace(old, new)}\n" in page("recipes.md", TITLES[kind])
    assert "target.okRate: 1" in bare.evals.read_text()


def test_choosing_a_model(bare, server):
    known = cases("classifier")
    server.answer = lambda request: (
        "other" if request.body["model"] == "small" else known[request.question]["expect"]["label"]
    )
    follow("recipes.md", bare, "Choosing a model")
    assert len(server.requests) == 3 * len(known)
    assert not bare.baseline.exists()


def test_gating_a_pull_request(bare):
    bare.write("README", "A project.")
    bare.commit()
    follow("recipes.md", bare, "Gating a pull request")


def test_trusting_a_judge(bare, server):
    def grade(request):
        relevant = "next to the station" not in request.question
        return json.dumps({"reason": "I read it.", "score": int(relevant), "pass": relevant})

    def decide_all(command):
        if "agreement" in command:
            results = bare.results()
            results.load_datasets()
            for row in list(results.rows()):
                results.decide([row], "fail" if row.case_id in ("chat-06", "chat-10", "chat-17") else "pass", {})

    server.answer = grade
    follow("recipes.md", bare, "Trusting a judge", decide_all)


def right_answer(kind, request):
    """What a model that makes no mistake would reply."""
    messages = request.body["messages"]
    if kind == "rag":
        return request.question  # it holds the passages
    expect = cases(kind)[messages[1]["content"]]["expect"]
    if kind == "extraction":
        return json.dumps(expect["fields"] | {"customer": {"name": expect["fields"].pop("customer.name")}})
    made = sum(message["role"] == "tool" for message in messages)
    for call in expect.get("toolCalls", [])[made:]:
        function = {"name": call["name"], "arguments": json.dumps(call["arguments"])}
        return say(None, "tool_calls", tool_calls=[{"id": f"call_{made}", "type": "function", "function": function}])
    return "Done."


@pytest.mark.parametrize("kind", ["extraction", "rag", "agent"])
def test_the_commented_line_switches_a_starter_to_a_model(bare, server, kind):
    for name in create_starter(bare.root, kind).created:
        if "To measure a model" in (text := (bare.root / name).read_text("utf-8")):
            bare.write(name, SWITCH.sub(r"\1", text).encode())
    server.answer = lambda request: right_answer(kind, request)
    result = bare.run()
    assert (result.passed, result.warnings) == (True, []), result.reason
    assert result.target_spend.calls == len(server.requests) >= len(cases(kind))


def test_the_rag_starters_commented_lines_reach_a_service_and_a_judge(bare, server, make_server):
    service, passage = make_server(), "You can return an unused bicycle within 30 days."
    service.answer = Reply({"answer": "Within 30 days.", "sources": [{"id": "returns", "text": passage}]})
    server.answer = json.dumps({"claims": [{"claim": "The limit is 30 days.", "supported": True}]})
    create_starter(bare.root, "rag")
    declared = bare.root / ".punica/capabilities.yaml"
    declared.write_text(SWITCH.sub(r"\1", declared.read_text()).replace("http://127.0.0.1:9000", service.origin))
    bare.evals.write_text(bare.evals.read_text().replace("# - {id: judge", "- {id: judge"))
    result = bare.run(cases=["return"])
    assert (result.passed, result.metrics["judge.score"].mean) == (True, 1)
    assert service.requests[0].body == {"question": "How long do I have to return a bicycle?"}
    assert passage in server.requests[0].question


def test_init_with_a_kind_adds_to_the_workspace_above(bare):
    create_starter(bare.root)
    printed = bare.cli("-C", bare.write("src/app.py", "").parent, "init", "--kind", "logs").stdout
    assert "extended .punica/evals.yaml" in printed and "punica-evals run logs" in printed
    assert bare.run("logs").passed
