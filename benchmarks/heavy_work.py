"""Where the work is heavy: the local model in batches, and a CPU-bound engine on a cluster."""

import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack

from benchmarks.harness import ENVIRONMENT, case, json_of, report, serving, workspace, write

_ENGINE = "def score(payload):\n    return {'scores': {'x': sum(n * n for n in range(3_000_000)) % 2}}\n"
_TIMED_LOCAL = """
import punica_evals_tui as evals
cases = ["returns", "shipping", "warranty", "late-return", "city", "address", "closed", "email"]
evals.run(cases=cases[:1], samples=1)  # loads the model
for options in ({"concurrency": 1}, {}):
    (suite,) = evals.run(cases=cases, samples=5, **options).suites
    assert suite.counts.answered == 40
    print(suite.seconds)
"""


def local_model():
    with tempfile.TemporaryDirectory() as root:
        options = {"cwd": root, "env": ENVIRONMENT, "check": True, "capture_output": True, "text": True}
        subprocess.run([sys.executable, "-m", "punica_evals_tui", "init"], **options)
        alone, batched = map(float, subprocess.run([sys.executable, "-c", _TIMED_LOCAL], **options).stdout.split())
    figure = f"{batched:.1f} s against {alone:.1f} s one at a time ({alone / batched:.1f} times)"
    return report("The local model, 8 cases x 5", figure, "3 times", alone / batched >= 3)


def cluster():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address, seconds = f"tcp://127.0.0.1:{port}", []
    settings = {"engines": ["heavy"], "thresholds": {}}
    with serving() as server, workspace(server.url, map(case, range(100)), **settings) as root, ExitStack() as exits:
        write(root, "heavy.py", _ENGINE)
        write(
            root,
            ".punica/capabilities.yaml",
            {"capabilities": [{"id": "evals.heavy.score", "python": "heavy.py:score"}]},
        )

        def dask(ready, *arguments):
            local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            log = root / f"{time.monotonic_ns()}.log"
            stream = exits.enter_context(log.open("w"))
            command = [sys.executable, "-m", "dask", *arguments, *local]
            process = exits.enter_context(subprocess.Popen(command, cwd=root, env=ENVIRONMENT, stderr=stream))
            exits.callback(process.kill)
            while ready not in log.read_text() and process.poll() is None:
                time.sleep(0.1)

        dask("Scheduler at", "scheduler", "--port", str(port))
        for _ in range(2):
            dask("Registered to", "worker", address, "--nthreads", "1", "--no-nanny")
            (suite,) = json_of(root, "run", "--scheduler", address)["suites"]
            assert suite["counts"]["judged"] == 100
            seconds.append(suite["seconds"])
    one, two = seconds
    figure = f"{two:.1f} s on two workers, {one:.1f} s on one ({one / two:.2f} times)"
    return report("A CPU-bound engine, 100 answers", figure, "1.6 times", one / two >= 1.6)
