"""What the benchmarks share: the server, a workspace, and a process with its cost."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

HERE = Path(__file__).parent
COMMAND = [sys.executable, "-m", "punica_evals_tui"]
# Nothing may leave this machine, or reach a developer's own models or tracker.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not re.match(r"OPENAI_|ANTHROPIC_|MLFLOW_|LOGFIRE_|PYTHONDONTWRITE", name)
} | {
    "no_proxy": "127.0.0.1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "OTEL_SDK_DISABLED": "true",
}


@dataclass
class Server:
    url: str

    def stats(self):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{self.url}/stats") as reply:
            return json.load(reply)


def serving(latency=0.0, failing=0.0, answer_bytes=0):
    return running_server("server.py", latency, failing, answer_bytes)


@contextmanager
def running_server(script, *arguments):
    command = [sys.executable, HERE / script, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Server(process.stdout.readline().strip())
        finally:
            process.kill()


def write(root, name, content):
    path = root / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return path


def case(number, *, expect=True):
    """One in ten fails its check."""
    wanted = {"expect": {"contains": f"order {number}" if number % 10 != 9 else "a refund"}} if expect else {}
    return {"id": f"c{number}", "input": f"Where is order {number}, and when will it arrive?", **wanted}


@contextmanager
def workspace(url, cases, *, profile=None, **suite):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        write(root, "cases.jsonl", "".join(json.dumps(row) + "\n" for row in cases))
        write(root, ".punica/instruction-classes/c.ic.yaml", {"id": "c", "systemPrompt": "Be brief."})
        point_at(root, url, **profile or {})
        target = {"kind": "instructionClass", "id": "c"}
        plain = {"id": "s", "target": target, "dataset": "cases.jsonl", "engines": ["assert"]}
        write(root, ".punica/evals.yaml", {"suites": [plain | {"thresholds": {"assert.pass": 0.5}} | suite]})
        yield root


def point_at(root, url, **profile):
    write(root, ".punica/llm-profiles.yaml", {"profiles": [{"id": "p", "model": "m", "baseUrl": url, **profile}]})


@dataclass
class Cost:
    wall: float
    cpu: float
    megabytes: float
    code: int
    output: str


def measure(command, root, codes=(0,)):
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), cwd=root, env=ENVIRONMENT, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        output.seek(0)
        peak = usage.ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024)
        cost = Cost(wall, usage.ru_utime + usage.ru_stime, peak, process.returncode, output.read())
    if cost.code not in codes:
        raise SystemExit(f"{command} exited with {cost.code}:\n{cost.output[-3000:]}")
    return cost


def json_of(root, *arguments):
    done = subprocess.run([*COMMAND, *arguments, "--json"], cwd=root, env=ENVIRONMENT, capture_output=True)
    return json.loads(done.stdout)


def spread(figures, form):
    """The median, and the lowest and highest."""
    return f"{median(figures):{form}} ({min(figures):{form}} to {max(figures):{form}})"


def report(what, figure, target="", holds=None):
    print(f"| {what} | {figure} | {target} | {'' if holds is None else 'yes' if holds else 'NO'} |", flush=True)
    return holds is not False
