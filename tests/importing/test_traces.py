"""The fixtures are what each convention's own instrumentation of the OpenAI SDK recorded, for one chat with a tool."""

import base64
import json
import re
from pathlib import Path

import pytest

from tests.support.importing import bring, jsonl, lines_of, refused, say

FIXTURES = Path(__file__).parent.parent / "fixtures" / "traces"
CALL = {"id": "call_1", "type": "function", "function": {"name": "find_order", "arguments": '{"id": "A-17"}'}}
REPLY = {
    "output": "Order A-17 is on its way.",
    "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Where is order A-17?"},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "content": '{"status": "on its way"}', "tool_call_id": "call_1"},
        {"role": "assistant", "content": "Order A-17 is on its way."},
    ],
    "sources": [],
    "usage": {"inputTokens": 60, "outputTokens": 13},
}
GENAI = (FIXTURES / "genai.json").read_text()


def span(trace, number, start, end, attributes, parent=None):
    listed = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    times = {"startTimeUnixNano": str(start), "endTimeUnixNano": str(end)}
    ids = {"traceId": f"{trace:032x}", "spanId": f"{number:016x}", "parentSpanId": f"{parent:016x}" if parent else ""}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [ids | times | {"attributes": listed}]}]}]}


def chat(*said, **others):
    """The attributes of a model call. The user and the assistant take turns, and the last text is the answer."""
    attributes = {"openinference.span.kind": "LLM", "llm.output_messages.0.message.content": said[-1]}
    for number, text in enumerate(said[:-1]):
        attributes[f"llm.input_messages.{number}.message.role"] = "assistant" if number % 2 else "user"
        attributes[f"llm.input_messages.{number}.message.content"] = text
    return attributes | others


@pytest.mark.parametrize("name", ["genai", "openinference", "openllmetry", "two-libraries"])
def test_each_convention_gives_the_same_case(project, name):
    (line,) = bring(project, (FIXTURES / f"{name}.json").read_bytes(), "traces.json")
    assert line["input"] == "Where is order A-17?"
    assert line["recorded"] == [REPLY]


def in_hex(text):
    return re.sub(r'(?<=Id": ")[^"]+', lambda found: base64.b64decode(found[0]).hex().upper(), text)


SAVED = {
    "indented, from Windows": lambda text: "\ufeff" + json.dumps(json.loads(text), indent=1).replace("\n", "\r\n"),
    "an array": lambda text: f"[{text}]",
    "lines, exported twice": lambda text: f"\ufeff{text.strip()}\r\n\r\n{in_hex(text)}",
    "batches": lambda text: text.replace("resourceSpans", "batches").replace(
        "scopeSpans", "instrumentationLibrarySpans"
    ),
    "an operation of another name": lambda text: text.replace('"chat"', '"converse"'),
    "snake case": lambda text: re.sub(r'"[a-z]\w+":', lambda key: re.sub("([A-Z])", r"_\1", key[0]).lower(), text),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_how_traces_were_saved_changes_nothing(project, save):
    assert [line["recorded"] for line in bring(project, save(GENAI), "traces.jsonl")] == [[REPLY]]


def test_the_recorded_calls_are_checked_with_no_call(bare, server):
    say(bare, GENAI, "traces.json")
    bare.evals.write_text(bare.evals.read_text().replace("[assert]", "[tools]"))
    for tool, passes in (("refund", True), ("find_order", False)):
        bare.cases([lines_of(bare)[0] | {"expect": {"excludesTools": [tool]}}], "new")
        assert bare.run().passed == passes
    assert server.requests == []


def test_the_apps_own_question_and_answer_win_over_its_prompts(project):
    app = {
        "openinference.span.kind": "CHAIN",
        "input.value": '{"query": "Peru?"}',
        "output.value": '{"answer": "Lima"}',
    }
    found = {"openinference.span.kind": "RETRIEVER", "retrieval.documents.0.document.content": "Lima is the capital."}
    found["retrieval.documents.1.document.content"] = "Lima is the capital."
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "refund"}
    spans = [span(1, 2, 2, 3, found, 1), span(1, 3, 4, 5, chat("Context: ... Q: Peru?", "lima"), 1)]
    (line,) = bring(project, jsonl(*spans, span(1, 4, 6, 7, tool, 1), span(1, 1, 1, 9, app)), "t.jsonl")
    (reply,) = line["recorded"]
    assert line["input"] == "Peru?"
    assert reply["output"] == "Lima"
    assert reply["sources"] == [{"text": "Lima is the capital."}] * 2
    assert "refund" in json.dumps(reply["messages"])


@pytest.mark.parametrize(("second", "calls"), [((2, 3), 1), ((5, 6), 2)], ids=["inside the first", "after it"])
def test_a_tool_call_with_two_ids_is_one_call_only_where_two_libraries_recorded_it(project, second, calls):
    def refunding(call_id):
        prefix = "llm.output_messages.0.message.tool_calls.0.tool_call."
        return chat("Refund me.", "") | {f"{prefix}id": call_id, f"{prefix}function.name": "refund"}

    parent = 1 if calls == 1 else None
    spans = [span(1, 1, 1, 4, refunding("a")), span(1, 2, *second, refunding("b"), parent)]
    (line,) = bring(project, jsonl(*spans, span(1, 3, 7, 8, chat("Refund me.", "Done."))), "t.jsonl")
    assert json.dumps(line["recorded"]).count('"refund"') == calls


def test_a_trace_with_no_content_is_counted_and_explained(project):
    hidden = span(2, 1, 1, 2, chat("__REDACTED__", "__REDACTED__"))
    assert "CAPTURE_MESSAGE_CONTENT=span_only" in refused(project, jsonl(hidden), "t.jsonl")
    said = say(project, jsonl(span(1, 1, 1, 2, chat("a", "b")), hidden), "t.jsonl")
    assert "left out 1 trace with no content" in said


def test_a_target_is_asked_the_same_questions_with_what_came_before(project, server):
    rows = jsonl(span(1, 1, 1, 2, chat("Peru?", "Lima", "And Chile?", "Santiago")), json.loads(GENAI))
    say(project, rows, "t.jsonl", target="c")
    project.run("new")
    assert sorted([message["content"] for message in request.body["messages"]] for request in server.requests) == [
        ["Be brief.", "Peru?", "Lima", "And Chile?"],
        ["Be brief.", "Where is order A-17?"],
    ]


def test_attributes_pick_traces_and_stay_out_unless_kept(project):
    rows = jsonl(
        *(span(n, 1, 1, 2, chat(f"q{n}", "a", env=env, user="ada")) for n, env in enumerate(["prod", "dev"], 1))
    )
    (line,) = bring(project, rows, "t.jsonl", where=("env=prod",), keep_field=("env",))
    assert line["source"] == {"env": "prod"}
    assert "ada" not in project.stored()
    assert len(bring(project, rows, "t.jsonl", append=True)) == 2


def test_a_cut_line_or_an_unknown_part_is_refused_at_its_line(project):
    assert "t.jsonl:2: this is not valid JSON" in refused(project, GENAI + GENAI[:200], "t.jsonl")
    assert "unknown type 'hologram'" in refused(project, GENAI.replace('\\"tool_call\\"', '\\"hologram\\"'), "t.jsonl")
