"""A workspace in a temporary folder, and the product run on it."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import textwrap
import time

import pytest
import yaml

import punica_evals_tui
from punica_evals_tui.datatypes.runs import RunOptions
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.history import audit_trail
from punica_evals_tui.operations.results import WorkspaceResults
from punica_evals_tui.operations.runs import Control, Runs
from tests.support.forked import run_command

COMMAND = [sys.executable, "-m", "punica_evals_tui"]
HOSTILE = "see [/tmp/x] and [b + [/bold] [@click=app.quit]x[/] \x1b[2J\x1b]0;t\x07\x9b\u202e\x00\ufffe\ud83d 🙂"


def case(name, question=None, **expect):
    return {"id": name, "input": name if question is None else question} | ({"expect": expect} if expect else {})


def passing(count, prefix="c"):
    """Cases that the echoing server gets right."""
    return [case(f"{prefix}{n}", f"ok {n}", contains="ok") for n in range(count)]


def strict_json(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def unused_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


class Project:
    def __init__(self, root, url):
        self.root, self.url = root, url
        self.dataset = root / ".punica/evals/s.jsonl"
        self.baseline = root / ".punica/evals/baseline.json"
        self.evals = root / ".punica/evals.yaml"
        self._capabilities = {}
        self.profile()
        self.prompt()

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = yaml.safe_dump(content, sort_keys=False)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return path

    def profile(self, *others, **fields):
        main = {"id": "main", "provider": "openai", "model": "m", "baseUrl": self.url, "maxRetries": 0} | fields
        self.write(".punica/llm-profiles.yaml", {"version": 1, "profiles": [main, *others]})

    def prompt(self, text="Be brief.", **settings):
        self.write(".punica/instruction-classes/c.ic.yaml", {"id": "c", "systemPrompt": text, **settings})

    def cases(self, cases, name="s"):
        return self.write(f".punica/evals/{name}.jsonl", "".join(json.dumps(row) + "\n" for row in cases).encode())

    def entry(self, name, cases, target=None, **fields):
        self.cases(cases, name)
        if not isinstance(target, dict):
            target = {"kind": "capability", "id": target} if target else {"kind": "instructionClass", "id": "c"}
        return {"id": name, "target": target, "dataset": f".punica/evals/{name}.jsonl", "engines": ["assert"], **fields}

    def suites(self, *entries, **top):
        self.write(".punica/evals.yaml", {"version": 1, "suites": list(entries), **top})

    def suite(self, cases, top=None, **fields):
        self.suites(self.entry("s", cases, **fields), **top or {})

    def capability(self, name, code=None, **fields):
        """`code` is a Python file that defines `f`."""
        if code:
            file = f"tools/{name.replace('.', '_')}.py"
            self.write(file, code)
            fields["python"] = f"{file}:f"
        self._capabilities[name] = {"id": name, **fields}
        self.write(".punica/capabilities.yaml", {"version": 1, "capabilities": list(self._capabilities.values())})

    def engine(self, name, expression, **fields):
        self.capability(f"evals.{name}.score", f"def f(p):\n    return {expression}\n", **fields)

    def run(self, *suites, **options):
        """In this process; the first suite's result."""
        return punica_evals_tui.run(*suites, root=self.root, **{"update_baseline": True} | options).suites[0]

    def resume(self, run=None, **options):
        return asyncio.run(Runs(Workbench(self.root)).resume(run, RunOptions(**options), Control())).suites[0]

    def rescore(self, run=None):
        return asyncio.run(Runs(Workbench(self.root)).rescore(run, RunOptions(), Control())).suites[0]

    def refusal(self, action=None):
        with pytest.raises(punica_evals_tui.BadInput) as refused:
            (action or self.run)()
        return str(refused.value)

    def samples(self):
        state = self.state()
        return [sample for case_id in state.case_ids for sample in state.samples_of(case_id)]

    def state(self, run=None):
        return Workbench(self.root).states(run)[0]

    def audit(self, run=None):
        return list(audit_trail(Workbench(self.root), run)[1])

    def check(self, *suites, **options):
        return asyncio.run(Runs(Workbench(self.root)).check(suites, RunOptions(**options)))[0]

    def results(self):
        return WorkspaceResults(Workbench(self.root))

    def start(self, *arguments, env=None, **popen):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        options = {"cwd": self.root, "env": os.environ | (env or {}), "encoding": "utf-8", "errors": "replace"}
        return subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes | options | popen)

    def cli(self, *arguments, code=0, **popen):
        """The real command, in its own process. One with no `popen` options is forked, which is quicker."""
        done = self._start_and_wait(*arguments, **popen) if popen else run_command([*map(str, arguments)], self.root)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def _start_and_wait(self, *arguments, **popen):
        with self.start(*arguments, **popen) as process:
            try:
                out, err = process.communicate(timeout=240)
            finally:
                process.kill()
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def json(self, *arguments, **options):
        return strict_json(self.cli(*arguments, "--json", **options).stdout)

    def json_lines(self, *arguments):
        return [strict_json(line) for line in self.cli(*arguments, "--json").stdout.splitlines()]

    def git(self, *arguments):
        return subprocess.run(["git", *arguments], cwd=self.root, check=True, capture_output=True, text=True).stdout

    def commit(self):
        self.git("init", "-q", "-b", "main")
        self.git("config", "user.name", "test")
        self.git("config", "user.email", "test@example.com")
        self.git("add", "-A")
        self.git("commit", "-qm", "state")

    def stored(self):
        """Everything under .punica/, as one text."""
        files = (path for path in (self.root / ".punica").rglob("*") if path.is_file())
        return "\n".join(path.read_text("utf-8", "replace") for path in files)
