import sys

import psutil
import pytest

from punica_evals_tui.datatypes import limits
from tests.support.project import case, passing, wait_for
from tests.support.server import Reply, refuse


def output_of(project, payload="in", **fields):
    project.suite([case("a", payload)], target="t", **fields)
    project.run()
    (sample,) = project.samples()
    return sample.error or sample.output


@pytest.mark.parametrize("prefix", ["def", "async def"])
def test_a_python_function_gets_the_input_as_it_is(project, prefix):
    project.capability("t", f"{prefix} f(p): return [p]")
    assert output_of(project, {"q": [1, None]}) == [{"q": [1, None]}]


def test_a_module_and_its_helpers_are_read_afresh_for_each_run(project):
    project.write("shop/__init__.py", "")
    project.write("shop/search.py", "from shop.words import WORD\ndef answer(p): return WORD")
    project.capability("t", python="shop.search:answer")
    for word in ("one", "two"):
        project.write("shop/words.py", f"WORD = '{word}'")
        assert output_of(project) == word
    assert not list(project.root.rglob("__pycache__"))


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("g = print", "defines no 'f'"),
        ("def f(p:", "t.py:1: this is not valid Python"),
        ("import absent\ndef f(p): pass", "No module named 'absent'"),
    ],
)
def test_code_that_cannot_load_is_bad_input(project, code, said):
    project.capability("t", code)
    project.suite([case("a")], target="t")
    assert said in project.refusal()


@pytest.mark.parametrize("prefix", ["def", "async def"])
def test_printing_and_exiting_cost_one_call_and_leave_json_valid(project, prefix):
    body = "print('noise'); os.system('echo more'); return sys.exit(3) if p == 'ok 0' else p"
    project.capability("t", f"import os, sys\nprint('at import')\n{prefix} f(p): {body}")
    project.suite(passing(3), target="t")
    result = project.json("run", code=1)
    assert result["suites"][0]["counts"]["answered"] == 2
    assert "SystemExit: 3" in result["reason"]


@pytest.mark.parametrize(
    "code",
    [
        "def f(p): time.sleep(600)",
        "async def f(p): time.sleep(600)",
        "async def f(p): await asyncio.to_thread(time.sleep, 600)",
        "def f(p):\n    while True: pass",
    ],
)
def test_a_stuck_function_times_out_and_does_not_hang_the_exit(project, code):
    project.capability("t", f"import asyncio, time\n{code}", timeoutSeconds=0.3)
    project.suite(passing(1), target="t")
    assert "timed out after 0.3 s" in project.json("run", code=1)["reason"]


@pytest.mark.parametrize(
    "how", ["def f(p, gateway): return gateway.invoke_sync", "async def f(p, gateway): return await gateway.invoke"]
)
def test_a_function_can_ask_for_the_gateway(project, how):
    project.capability("t", how + "('llm.chat', {'messages': [{'role': 'user', 'content': p}]})")
    project.suite([case("a", "hi", equals="hi")], target={"kind": "capability", "id": "t", "output": "output"})
    result = project.run()
    assert (result.passed, result.target_spend.input_tokens) == (True, 10)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["cat"], {"text": "$(id); `x` Łódź"}),
        (["echo", "plain $HOME *"], "plain $HOME *"),
        (["sh", "-c", "echo why >&2; exit 4"], "sh exited with status 4: why"),
        (["yes"], "the reply is larger than the limit of 8 MB"),
    ],
)
def test_a_command_runs_without_a_shell(project, command, expected):
    project.capability("t", command=command)
    assert output_of(project, {"text": "$(id); `x` Łódź"}) == expected


def test_a_command_may_ignore_a_large_input(project):
    project.capability("t", command=["echo", "done"])
    assert output_of(project, "x" * 2_000_000) == "done"


def test_a_command_that_times_out_leaves_no_child(project):
    project.capability("t", command=["sh", "-c", "sleep 600 & echo $! > child; wait"], timeoutSeconds=1)
    assert "timed out" in output_of(project)
    child = int((project.root / "child").read_text())
    wait_for(lambda: not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE)


def test_a_missing_program_is_found_before_any_call(project):
    project.capability("t", command=["no-such-program"])
    project.suite([case("a")], target="t")
    assert "capabilities.yaml:3: 't' runs 'no-such-program', which is not found" in project.refusal()


def test_an_answer_past_the_limit_is_a_failed_call(project):
    project.capability("t", f"def f(p): return 'x' * {limits.ANSWER_BYTES + 1}")
    assert "limit of 8 MB" in output_of(project)


def test_a_rag_service_behind_an_auth_header(project, server, monkeypatch):
    http = {"url": f"{server.origin}/ask", "headers": {"Authorization": "Bearer ${RAG_PASS}"}}
    project.capability("rag", http=http, concurrency=2, maxRetries=1)
    project.engine("sources", "{'scores': {'sources': len(p['target']['call']['response']['sources'])}}")
    target = {"kind": "capability", "id": "rag", "output": "answer"}
    project.suite([case(n, {"q": n}, equals="30 days") for n in range(6)], target=target, engines=["assert", "sources"])
    assert "needs the environment variable RAG_PASS" in project.refusal()

    monkeypatch.setenv("RAG_PASS", "rag-secret-123\n")
    reply = Reply({"answer": "30 days", "sources": ["a", "b"], "debug": "rag-secret-123"}, delay=0.1)
    server.in_turn(refuse(503, headers={"Retry-After": "0"}), reply)
    result = project.run()
    assert (result.passed, result.metrics["sources"].mean, server.peak, len(server.requests)) == (True, 2, 2, 7)
    assert server.requests[-1].headers["authorization"] == "Bearer rag-secret-123"
    assert "rag-secret-123" not in project.stored()

    server.answer = Reply({"text": "moved"})
    assert "the reply has no 'answer' (target.output); it has text" in project.run().reason


def test_opening_a_workspace_runs_none_of_its_code(project, server):
    marker = "open('ran', 'w')\ndef f(p): return None"
    for name in ("t", "evals.e.score", "evals.e.check"):
        project.capability(name, marker)
    project.capability("cmd", command=[sys.executable, "-c", "open('ran', 'w')"])
    project.suite([case("a")], target="t", engines=["e"])
    for command in ("check", "catalog", "awaiting", "history"):
        project.cli(command)
    assert not (project.root / "ran").exists()
    project.cli("run", code=1)
    assert (project.root / "ran").exists()


def test_a_broken_installed_plugin_harms_only_suites_that_use_it(project, tmp_path):
    project.write("site/bad-1.dist-info/METADATA", "Name: bad\nVersion: 1\n")
    project.write("site/bad-1.dist-info/entry_points.txt", "[punica.capabilities]\nevals.bad.score = bad_plugin:f\n")
    project.write("site/bad_plugin.py", "raise RuntimeError('boom')")
    project.suites(project.entry("s", passing(1)), project.entry("t", passing(1), engines=["bad"]))
    env = {"PYTHONPATH": str(project.root / "site")}
    assert "evals.bad.score" in project.cli("catalog", env=env).stdout
    project.cli("run", "s", env=env)
    assert "RuntimeError: boom" in project.cli("run", "t", env=env, code=2).stderr
