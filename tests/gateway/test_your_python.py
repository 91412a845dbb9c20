"""An app's own Python: its interpreter, its imports, what it reads, its params and its generators."""

import importlib
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import punica_evals_tui
from punica_evals_tui.gateway.transports import child
from tests.support.project import case, passing, wait_for
from tests.support.server import say

ANSWER_FROM_PROMPTS = "import prompts\ndef f(p): return prompts.TEXT"


@pytest.fixture(params=["in a child", "in this process"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(child, "is_on", request.param == "in a child")


@pytest.fixture
def in_a_child(monkeypatch):
    monkeypatch.setattr(child, "is_on", True)


def answer_of(project, payload="in", **target):
    project.suite([case("a", payload)], target={"kind": "capability", "id": "t", **target})
    project.run()
    (sample,) = project.samples()
    return sample.error or sample.output


@pytest.mark.parametrize(
    ("code", "folder"),
    [
        (ANSWER_FROM_PROMPTS, "."),
        ("def f(p):\n    import prompts\n    return prompts.TEXT", "."),
        ("import os, sys\nsys.path.insert(0, os.path.dirname(__file__) + '/lib')\n" + ANSWER_FROM_PROMPTS, "lib"),
    ],
    ids=["at the top", "in the function", "through sys.path"],
)
def test_two_apps_each_get_their_own_module_of_one_name(project, either_way, code, folder):
    for name, text in (("billing", "ok"), ("support", "wrong")):
        project.write(f"{name}/app.py", code)
        project.write(f"{name}/{folder}/prompts.py", f"TEXT = '{text}'")
        project.capability(name, python=f"{name}/app.py:f")
    project.suites(*(project.entry(name, passing(1), name) for name in ("billing", "support")))
    assert [suite.passed for suite in punica_evals_tui.run(root=project.root).suites] == [True, False]


def test_two_targets_in_one_folder_share_no_module(project, in_a_child):
    project.write("prompts.py", "TEXT = 'wrong'")
    project.write("mended.py", "import prompts\nprompts.TEXT = 'ok'\ndef f(p): return prompts.TEXT")
    project.write("plain.py", ANSWER_FROM_PROMPTS)
    for name in ("mended", "plain"):
        project.capability(name, python=f"{name}.py:f")
    project.suites(*(project.entry(name, passing(1), name) for name in ("mended", "plain")))
    assert [suite.passed for suite in punica_evals_tui.run(root=project.root).suites] == [True, False]


def test_tools_in_one_folder_share_their_modules(project, in_a_child):
    project.write("tools/db.py", "ROWS = []")
    project.capability("add", "import db\ndef f(p): db.ROWS.append(p)")
    project.capability("list", "import db\ndef f(p): return db.ROWS")
    project.capability("t", "def f(p, gateway): gateway.invoke_sync('add', p); return gateway.invoke_sync('list', 0)")
    assert answer_of(project) == ["in"]


def test_imports_look_in_the_folder_then_the_root_then_installed_packages(project, either_way, tmp_path, monkeypatch):
    for name in ("one", "two", "three"):
        (tmp_path / "site-packages").mkdir(exist_ok=True)
        (tmp_path / f"site-packages/order_{name}.py").write_text("PLACE = 'installed'")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    project.write("tools/order_one.py", "PLACE = 'folder'")
    project.write("order_one.py", "PLACE = 'root'")
    project.write("order_two.py", "PLACE = 'root'\ndef f(p): return PLACE")
    project.capability(
        "t", "import order_one as a, order_two as b, order_three as c\nf = lambda p: [a.PLACE, b.PLACE, c.PLACE]"
    )
    assert answer_of(project) == ["folder", "root", "installed"]
    project.capability("t", python="order_two:f")
    assert answer_of(project) == "root"


def test_a_file_may_have_the_name_of_a_module_that_we_use(project, either_way):
    project.write("tools/queue.py", "NAME = 'mine'")
    project.capability("t", "import queue\ndef f(p): return queue.NAME")
    assert answer_of(project) == "mine"


def test_a_file_in_a_package_finds_that_package(project, either_way):
    project.write("src/shop/__init__.py", "")
    project.write("src/shop/words.py", "A, B = 'a', 'b'")
    project.write("src/shop/bot.py", "from shop.words import A\nfrom .words import B\ndef f(p): return A + B")
    project.capability("t", python="src/shop/bot.py:f")
    assert answer_of(project) == "ab"


def test_a_missing_module_names_the_key(project):
    project.capability("t", "import absent\ndef f(p): pass")
    project.suite(passing(1), target="t")
    assert "`interpreter`" in project.refusal()


def oldest_python():
    """3.10 where this machine has it, and else our own."""
    for found in (*Path.home().glob(".pyenv/versions/3.10*/bin/python"), shutil.which("python3.10")):
        if found and subprocess.run([found, "-S", "-c", ""], capture_output=True).returncode == 0:
            return found
    return sys.executable


def test_a_check_runs_in_its_own_interpreter_and_its_asserts_hold(project, monkeypatch):
    monkeypatch.setenv("PYTHONOPTIMIZE", "1")
    project.write("checks.py", "def first(output):\n    assert output == 'ok 0', 'another one'")
    project.suite(passing(2), engines=["assert", {"python": "checks.py:first", "interpreter": str(oldest_python())}])
    assert project.run().metrics["first.pass"].mean == 0.5


def test_an_interpreter_with_nothing_of_ours_runs_it(project):
    subprocess.run([oldest_python(), "-m", "venv", "--without-pip", project.root / ".venv"], check=True)
    (packages,) = project.root.glob(".venv/lib/*/site-packages")
    (packages / "only_there.py").write_text("WORD = 'there'")
    code = """
        import dataclasses, datetime, importlib.util, only_there
        Answer = dataclasses.make_dataclass('Answer', ['word', 'day', 'sees_our_libraries', 'asked'])
        async def f(p, params, gateway):
            asked = await gateway.invoke('llm.chat', {'messages': [{'role': 'user', 'content': params['say']}]})
            ours = bool(importlib.util.find_spec('pydantic'))
            return Answer(only_there.WORD, datetime.date(2026, 1, 2), ours, asked['output'])
    """
    project.capability("t", code, interpreter=".venv/bin/python")
    answer = answer_of(project, params={"say": "hi"})
    assert answer == {"word": "there", "day": "2026-01-02", "sees_our_libraries": False, "asked": "hi"}


@pytest.mark.parametrize(("interpreter", "said"), [("gone/python", "Create that"), ("./tools", "tools/bin/python")])
def test_an_interpreter_that_is_not_there_is_found_without_starting_one(project, interpreter, said):
    project.capability("t", "def f(p): pass", interpreter=interpreter)
    project.suite(passing(1), target="t")
    assert said in project.refusal(project.check)


def test_check_starts_no_interpreter(project):
    project.write("python", "#!/bin/sh\ntouch $0.ran; echo no such thing; exit 4").chmod(0o755)
    project.capability("t", "def f(p): pass", interpreter="./python")
    project.suite(passing(1), target="t")
    project.check()
    assert not (project.root / "python.ran").exists()
    assert "exited with status 4: no such thing" in project.refusal()


def test_params_reach_a_function_and_a_command(project, either_way):
    project.capability("t", "def f(p, params): params['n'] += 1; return [p, params]")
    assert answer_of(project, params={"n": 1}) == ["in", {"n": 2}]
    project.capability("t", command=["sh", "-c", 'echo "$PUNICA_PARAMS"'])
    assert answer_of(project, params={"n": "é"}) == {"n": "é"}


def test_params_for_a_function_that_takes_none_are_refused(project):
    project.capability("t", "def f(params): return params")
    assert answer_of(project) == "in"
    assert "has no parameter of that name" in project.refusal(lambda: answer_of(project, params={"n": 1}))


def test_an_image_is_its_absolute_path(project):
    path = project.write("cases/r.png", b"\x89PNG\r\n\x1a\n0000")
    project.capability("t", "def f(p): return p['photo']")
    assert answer_of(project, {"photo": {"$file": "cases/r.png"}}) == str(path)


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_generator_is_a_stream_of_text(project, either_way, kind):
    body = "yield ''; time.sleep(0.1); yield 'I can'; yield None; time.sleep(0.2); yield 'not'"
    project.capability("t", f"import time\n{kind} f(p): {body}")
    assert answer_of(project) == "I cannot"
    trace = project.samples()[0].trace
    assert 100 <= trace.first_token_ms < trace.latency_ms


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("yield 'ok'; raise ValueError('half way')", "ValueError: half way"),
        ("yield {'text': 'ok'}", "it yields a dict"),
        (r"""yield from ['{"text": "I can"}\n', '{"text": "not"}\n']""", "it yields lines of JSON"),
        ("yield from itertools.repeat('x' * 100_000)", "limit of 8 MB"),
    ],
)
def test_a_generator_that_gives_no_whole_text_is_a_failed_call(project, body, said):
    project.capability("t", f"import itertools\ndef f(p): {body}")
    assert said in answer_of(project)


@pytest.mark.parametrize(
    "way",
    [
        {"code": r"def f(p): yield 'data: I can\n\n'; yield 'data: not\n\n'"},
        {"command": ["echo", "data: I\n"]},
        {"command": ["echo", '{"delta": "I can"}\n{"delta": "not"}']},
    ],
)
def test_event_frames_from_a_function_or_a_command_are_never_scored(project, way):
    project.capability("t", **way)
    project.suite([case("a", excludes="cannot")], target="t")
    assert "raw frames" in project.run().reason


def reused(project):
    return project.run(reuse=True).counts.reused


OPEN = "import os, sys\nROOT = os.path.dirname(os.path.dirname(__file__))\n"


@pytest.mark.parametrize(
    ("code", "edited"),
    [
        ("def f(p): return open(ROOT + '/data/words.py').read()", "data/words.py"),
        ("TEXT = open(ROOT + '/data/words.py').read()\ndef f(p): return TEXT", "data/words.py"),
        ("sys.path.insert(0, ROOT + '/data')\nfrom words import ok\ndef f(p): return 'ok'", "data/words.py"),
        ("def f(p): return ['ok', *os.listdir(ROOT + '/data')][0]", "data/new.md"),
        ("def f(p):\n    try: return open(ROOT + '/own.md').read()\n    except OSError: return 'ok'", "own.md"),
        ("def f(p): return open(ROOT + '/my-packages/a.md').read()", "my-packages/a.md"),
    ],
    ids=[
        "in a call",
        "at import",
        "a module",
        "a listed folder",
        "a file that was missing",
        "a folder like site-packages",
    ],
)
def test_an_edit_to_what_it_read_is_asked_afresh(project, either_way, code, edited):
    project.write("data/words.py", "ok = 1")
    project.write("my-packages/a.md", "ok")
    project.capability("t", OPEN + code)
    project.suite(passing(1), target="t")
    project.run()
    project.write("unrelated.md", "")
    assert reused(project) == 1
    project.write(edited, "ok = 22")
    assert reused(project) == 0


def test_a_file_that_it_also_writes_is_no_part_of_it(project, in_a_child):
    project.capability("t", "def f(p):\n    open('log', 'a').write('x')\n    open('log').read()\n    return p")
    project.suite(passing(1), target="t")
    project.run()
    assert project.run().changes == []
    assert reused(project) == 1


@pytest.mark.parametrize(
    "deed",
    [
        "__import__('socket').create_connection(('127.0.0.1', PORT)).close()",
        "os.system('true')",
        "__import__('ctypes').CDLL(__import__('regex')._regex.__file__)",
        "open(ROOT + '/../outside.md').read()",
    ],
)
def test_a_function_that_reaches_outside_is_always_asked_afresh(project, server, either_way, deed):
    (project.root.parent / "outside.md").write_text("")
    project.capability("t", f"{OPEN}PORT = {server.origin.rpartition(':')[2]}\ndef f(p): {deed}; return p")
    project.suite(passing(1), target="t")
    project.run()
    assert reused(project) == 0


def test_a_file_that_compiled_code_read_gives_no_stale_pass(project, either_way):
    importlib.import_module("pyarrow")  # so that this process has it before the function asks for it
    project.write("answer.txt", "ok")
    code = "import pyarrow\ndef f(p): return pyarrow.OSFile(ROOT + '/answer.txt').read().decode()"
    project.capability("t", OPEN + code)
    project.suite(passing(1), target="t", thresholds={"assert.pass": 1})
    assert project.run().passed
    project.write("answer.txt", "wrong")
    assert not project.run(reuse=True).passed


def test_a_function_with_only_harmless_compiled_code_is_reused(project, either_way):
    project.capability("t", "import ctypes, json, math, pydantic, yaml\npydantic.TypeAdapter(int)\ndef f(p): return p")
    project.suite(passing(1), target="t")
    project.run()
    assert reused(project) == 1


def test_depends_on_adds_files_to_any_capability(project):
    project.write("prompts/deep/a.md", "one")
    project.capability("t", command=["cat"], dependsOn=["prompts/*"])
    project.suite(passing(1), target="t")
    project.run()
    project.write("prompts/deep/a.md", "two")
    assert "prompts/deep/a.md" in str(project.run().changes)
    project.capability("t", command=["cat"], dependsOn=["promts/*"])
    assert "'promts/*' in dependsOn matches no file" in project.refusal()


def test_a_key_that_a_function_prints_is_struck(project, in_a_child, monkeypatch, capfd):
    monkeypatch.setenv("STRIPE_KEY", "Printed-key-0192")
    code = (
        "import os\ndef f(p):\n    for letter in os.environ['STRIPE_KEY']: os.write(1, letter.encode())\n    return p"
    )
    project.capability("t", code)
    answer_of(project)
    assert capfd.readouterr().err == "[redacted]"


def test_a_command_ends_when_the_run_is_killed(project):
    project.capability("t", command=["sh", "-c", "sleep 600 & read line; echo $! > new; mv new pid; wait"])
    project.suite(passing(1), target="t")
    with project.start("run") as process:
        wait_for((project.root / "pid").exists)
        process.kill()
    pid = (project.root / "pid").read_text().strip()
    wait_for(lambda: subprocess.getoutput(f"ps -o stat= -p {pid}") in ("", "Z"))


def test_time_in_which_we_were_stopped_does_not_count(project, server):
    server.answer = say("ok", delay=0.3)
    project.profile(timeoutSeconds=2)
    project.suite(passing(2), maxP95LatencyMs=2000)
    with project.start("run") as process:
        wait_for(lambda: server.requests)
        os.kill(process.pid, signal.SIGSTOP)
        time.sleep(2.5)
        os.kill(process.pid, signal.SIGCONT)
        assert process.wait() == 0
    assert len(server.requests) == 2
