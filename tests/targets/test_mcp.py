import asyncio
import json
import socket
import sys
import threading
from pathlib import Path

import psutil
import pytest

from punica_evals_tui.datatypes.runs import RunOptions
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.runs import Control, Runs
from tests.support.project import case, unused_port, wait_for
from tests.support.vendors import Turn, attach

V2 = {"version": 2}
OWN = {"command": [sys.executable, "-S", str(Path(__file__).parents[1] / "support/mcp_server.py")]}


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def own(project):
    """Gives the number of servers that were started, and checks afterwards that no process is left."""
    pids = project.write("pids", "")
    project.capability("own", mcp=OWN)
    yield lambda: len(pids.read_text().splitlines())
    wait_for(lambda: not any(map(is_running, map(int, pids.read_text().split()))), 5)


@pytest.fixture
def over_http():
    """A server of the SDK's own, which wants a key."""
    import uvicorn
    from mcp.server import MCPServer

    served = MCPServer("sums", log_level="CRITICAL")

    @served.tool()
    def add(a: int, b: int) -> int:
        """Adds two numbers."""
        return a + b

    inner = served.streamable_http_app()

    async def app(scope, receive, send):
        if scope["type"] != "http" or (b"x-key", b"sums-key-123") in scope["headers"]:
            return await inner(scope, receive, send)
        await send({"type": "http.response.start", "status": 401})
        return await send({"type": "http.response.body"})

    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, log_level="critical"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        yield {"url": f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", "headers": {"X-Key": "sums-key-123"}}
        server.should_exit = True
        thread.join(10)


def test_real_servers_on_stdio_and_http_are_targets_and_tools(project, server, over_http):
    project.capability("time", mcp={"command": [sys.executable, "-m", "mcp_server_time"]})
    project.capability("sums", mcp=over_http)
    project.prompt(tools=[{"mcp": "time"}, {"name": "plus", "capability": "sums.add"}])
    tokyo = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    vendor = attach(
        "chat", project, server, Turn(calls=[("convert_time", tokyo), ("plus", {"a": 1, "b": 2})]), Turn("ok")
    )
    as_target = {"kind": "capability", "id": "time.convert_time", "output": "time_difference"}
    project.suites(
        project.entry("agent", [case("a", contains="ok")]),
        project.entry("time", [case("a", tokyo, equals="+9.0h")], as_target),
        project.entry("sums", [case("a", {"a": 2, "b": 3}, equals=5)], "sums.add"),
        **V2,
    )
    result = asyncio.run(Runs(Workbench(project.root)).run([], RunOptions(), Control()))
    assert [suite.metrics["assert.pass"].mean for suite in result.suites] == [1, 1, 1] and vendor.refused == []
    offered = {tool["function"]["name"]: tool["function"] for tool in server.requests[0].body["tools"]}
    assert list(offered) == ["get_current_time", "convert_time", "plus"]
    assert (offered["plus"]["description"], offered["plus"]["parameters"]["required"]) == (
        "Adds two numbers.",
        ["a", "b"],
    )
    converted, total = (message["content"] for message in server.requests[1].body["messages"][-2:])
    assert "T21:00:00+09:00" in converted and total == "3"
    project.capability("sums", mcp=over_http | {"headers": {}})
    assert "HTTP 401" in project.refusal(lambda: project.run("sums"))


def test_one_process_serves_a_run_and_check_starts_none(project, server, own):
    project.write(".env", "FROM_FILE=yes")
    project.prompt(tools=[{"mcp": "own"}])
    attach("chat", project, server, Turn(calls=[("with_dot", {"a": 1}), ("fail", {})]), Turn("ok"))
    project.suite([case("a"), case("b")], V2, samples=3)
    asyncio.run(Runs(Workbench(project.root)).check([], RunOptions()))
    assert own() == 0
    assert project.run().counts.tool_errors == 6 and own() == 1
    worked, failed = project.samples()[0].trace.tool_calls
    assert (worked.name, json.loads(worked.result), failed.error) == ("with.dot", {"a": 1, "seen": "yes"}, "no luck")
    assert project.run(reuse=True).counts.reused == 0


def test_a_tool_can_be_invoked_directly_and_through_the_gateway(project, own):
    project.capability("outer", "async def f(p, gateway):\n    return (await gateway.invoke('own.echo', p))['a']")

    def invoke(name):
        return asyncio.run(Runs(Workbench(project.root)).invoke(name, {"a": 1}, RunOptions(), Control())).value

    assert (invoke("own.echo"), invoke("outer"), len(invoke("own")["tools"])) == ({"a": 1, "seen": None}, 1, 5)
    assert "Did you mean 'echo'?" in project.refusal(lambda: invoke("own.ecko"))


@pytest.mark.parametrize(("fault", "said"), [("die", "out of luck"), ("hang", "timed out")])
def test_a_call_that_ends_or_blocks_the_server_costs_one_sample(project, own, fault, said, monkeypatch):
    monkeypatch.setattr("punica_evals_tui.gateway.transports.mcp_session._PROBE_SECONDS", 0.3)
    project.capability("own", mcp=OWN, timeoutSeconds=1, concurrency=3)
    project.suite([case(str(n), {"then": fault if n == 1 else ""}) for n in range(6)], target="own.echo")
    project.run()
    errors = {sample.case_id: sample.error for sample in project.samples() if sample.error}
    assert list(errors) == ["1"] and said in errors["1"]


@pytest.mark.parametrize(
    ("mcp", "said"),
    [
        ({"command": ["sh", "-c", "echo $$ >> pids; echo no such module >&2"]}, "its last output: no such module"),
        ({"command": ["sh", "-c", "echo $$ >> pids; exec sleep 600"]}, "did not answer within 1 s"),
        ({"command": ["no-such-server"]}, "which is not found"),
        ({"url": "http://127.0.0.1:PORT/mcp"}, "can't be reached"),
    ],
)
def test_a_server_that_never_starts_is_one_message(project, server, own, mcp, said, monkeypatch):
    monkeypatch.setattr("punica_evals_tui.datatypes.limits.MCP_START_SECONDS", 1)
    project.capability("own", mcp=json.loads(json.dumps(mcp).replace("PORT", str(unused_port()))), timeoutSeconds=1)
    project.prompt(tools=[{"mcp": "own"}])
    project.suite([case("a"), case("b")], V2)
    refusal = project.refusal()
    assert said in refusal and refusal.startswith(".punica/capabilities.yaml:3: ") and "\n" not in refusal
    assert server.requests == []


def test_names_are_checked_against_the_server_s_list_before_any_call(project, server, own):
    project.prompt(tools=[{"mcp": "own"}])
    project.suite([case("a") | {"toolResults": {"ecko": 1}}], V2)
    assert "Did you mean 'echo'?" in project.refusal()
    project.suite([case("a") | {"tools": [{"mcp": "own"}, {"name": "echo"}]}], V2)
    assert "two tools are called 'echo'" in project.refusal() and server.requests == []


def test_a_server_that_needs_an_approval_starts_only_with_one(project, own):
    project.capability("own", mcp=OWN, approval="step")
    project.suite([case("a", {})], target="own.echo")
    assert project.run().counts.answered == 0 and own() == 0
    assert project.resume(approve=("own",)).counts.answered == 1


def test_a_blocked_server_ends_when_the_run_is_killed(project, own):
    project.suite([case("a", {})], target="own.hang")
    with project.start("run") as process:
        wait_for((project.root / "hanging").exists)
        process.kill()
    assert own() == 1
