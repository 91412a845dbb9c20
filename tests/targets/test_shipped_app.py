"""A FastAPI app in an environment of its own, with pydantic 1 and nothing of ours, measured with no adapter."""

import os
import socket
import subprocess
import sys
import venv

import pytest

import punica_evals_tui
from tests.support.project import case

APP = """
import importlib.util
import json
from pathlib import Path

import pydantic
from fastapi import FastAPI
from fastapi.responses import StreamingResponse

assert pydantic.VERSION.startswith("1.") and not importlib.util.find_spec("httpx")
app = FastAPI()
CALL = {"id": "1", "type": "function", "function": {"name": "find_order", "arguments": "{}"}}


class Question(pydantic.BaseModel):
    text: str


class Answer(pydantic.BaseModel):
    history: list
    usd: float


def answer(question):
    history = [
        {"role": "assistant", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "1", "content": "found"},
        {"role": "assistant", "content": Path("prompts/policy.md").read_text()},
    ]
    return Answer(history=history, usd=0.002)


def letters(question):
    yield from answer(question).history[-1]["content"]


@app.post("/chat")
def chat(question: Question):
    deltas = [{"tool_calls": [{"index": 0, **CALL}]}, *({"content": one} for one in letters(question.text))]
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
    chunks.append({"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 7, "cost": 0.002}})
    events = (f"data: {data}\\n\\n" for data in [*map(json.dumps, chunks), "[DONE]"])
    return StreamingResponse(events, media_type="text/event-stream")
"""


@pytest.fixture
def address(project):
    """Where the app is served, from the project's own environment."""
    project.write("shop/app.py", APP)
    venv.create(project.root / ".venv", symlinks=True)
    python = project.root / ".venv/bin/python"
    install = ["install", "--quiet", "--no-compile", "pydantic<2", "fastapi<0.120", "uvicorn"]
    subprocess.run([sys.executable, "-m", "pip", "--python", python, *install], check=True)
    with socket.create_server(("127.0.0.1", 0)) as listening:
        serve = [python, "-m", "uvicorn", "shop.app:app", "--fd", str(listening.fileno())]
        variables = os.environ | {"PYTHONPATH": ""}
        with subprocess.Popen(serve, cwd=project.root, env=variables, pass_fds=[listening.fileno()]) as process:
            yield f"http://127.0.0.1:{listening.getsockname()[1]}/chat"
            process.kill()


def test_it_is_measured_as_a_function_and_over_its_stream(project, address):
    def run(**options):
        return punica_evals_tui.run(root=project.root, update_baseline=True, **options).suites

    own = {"interpreter": ".venv/bin/python"}
    function = own | {"python": "shop/app.py:answer", "messages": "history", "cost": "usd"}
    http = {"url": address, "body": {"text": "{{ message }}"}, "stream": "openai"}
    service = {"http": http, "cost": "usage.cost", "dependsOn": ["prompts/*"]}
    with_call = [case("a", contains="30 days", toolCalls=[{"name": "find_order"}])]
    project.suites(
        project.entry("function", with_call, function, engines=["assert", "tools"]),
        project.entry("service", with_call, service, engines=["assert", "tools"]),
        project.entry("generator", [case("a", contains="30 days")], own | {"python": "shop/app.py:letters"}),
    )
    project.write("prompts/policy.md", "Within 30 days.")
    results = run()
    assert [result.passed for result in results] == [True, True, True]
    assert [result.target_spend.cost_usd for result in results] == [0.002, 0.002, None]
    assert [result.first_token_ms is not None for result in results] == [False, True, True]
    assert [result.counts.reused for result in run(reuse=True)] == [1, 0, 1]

    project.write("prompts/policy.md", "Within 14 days.")
    for result in run(reuse=True):
        assert not result.passed
        assert result.counts.reused == 0
        assert [change.field for change in result.changes] == ["files.prompts/policy.md"]
