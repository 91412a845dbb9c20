"""What a run loads, copies and logs."""

import os
import pty
import re
import subprocess
import sys
import threading
from pathlib import Path

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.gateway.transports.child.functions import Function
from tests.support.project import COMMAND, case, passing, wait_for
from tests.support.server import refuse

KEY = "sk-test-0123456789abcdef"


def test_a_plain_run_loads_nothing_for_features_that_it_does_not_use(project):
    project.suite(passing(1))
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "run"]
    listed = subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=True).stderr
    loaded = {row.rpartition("|")[2].strip() for row in listed.splitlines()}
    libraries = {"jinja2", "mcp", "regex", "jsonschema", "dotenv", "multiprocessing"}
    ours = {"transports.cluster", "debug_log"}
    assert "aiohttp" in loaded
    assert not loaded & (libraries | {f"punica_evals_tui.gateway.{name}" for name in ours})


def test_our_engines_get_no_copy_and_change_nothing(project, server, monkeypatch):
    answer, called = Function.answer, []

    async def watched(function, payload, *others):
        before = jsontext.dumps(payload)
        try:
            return await answer(function, payload, *others)
        finally:
            called.append(jsontext.dumps(payload) == before)

    monkeypatch.setattr(Function, "answer", watched)
    monkeypatch.setattr(jsontext, "copy", None)
    server.answer = '{"reason": "", "score": 1, "pass": true}'
    expect = {"contains": ["a"], "jsonSchema": {"type": "object"}, "judge": "Good?", "fields": {"score": 1}}
    expect |= {"label": "x", "reference": ["a", "b"], "toolCalls": [{"name": "f"}], "relevant": ["d"]}
    engines = ["assert", "judge", "fields", "label", "similarity", "tools", "retrieval", "manifest"]
    project.suite([case("a", **expect), case("b", **expect | {"label": "y"})], engines=engines)
    project.run()
    assert (len(called) >= 3 * len(engines), all(called)) == (True, True)


def test_verbose_logs_calls_retries_and_processes_but_no_key(project, server):
    project.profile(apiKeyEnv="MY_KEY", maxRetries=1)
    project.engine("e", "{'pass': True}")
    project.suite(passing(1), engines=["e"])
    server.in_turn(refuse(500, f"\x1b[2J {KEY}", {"Retry-After": "0"}), "ok")
    done = project.cli("--verbose", "run", "--json", env={"MY_KEY": KEY})
    for said in ("'capability': 'llm.chat'", "for retry 1 of 1", "started the Python process", "[redacted]"):
        assert said in done.stderr
    assert (KEY in done.stderr, "\x1b" in done.stderr, jsontext.loads(done.stdout)["pass"]) == (False, False, True)


def test_the_panel_names_the_file_that_it_logs_to(project, tmp_path):
    project.suite(passing(1))
    ours, terminal = pty.openpty()
    with project.start("--verbose", stdin=terminal, stdout=terminal, env={"TMPDIR": str(tmp_path)}) as panel:
        try:
            named = next(filter(None, (re.match("The debug log is in (.*)", line) for line in panel.stderr)))
            threading.Thread(target=panel.stderr.read, daemon=True).start()

            def has_logged_a_call():
                os.write(ours, b"r")
                return "llm.chat" in Path(named[1]).read_text()

            wait_for(has_logged_a_call)
        finally:
            panel.kill()
