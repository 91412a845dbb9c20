"""python -m benchmarks.durability: kills, a failing server and inputs past each limit."""

import json
import random
import subprocess
import sys
import time

from benchmarks.harness import COMMAND, ENVIRONMENT, case, json_of, measure, point_at, report, serving, workspace, write
from punica_evals_tui.datatypes import limits

KILLS, CASES, SAMPLES, IN_FLIGHT = 50, 400, 5, 16
CALLS = CASES * SAMPLES
_VARYING = ("runId", "traceId", "startedAt", "seconds", "latencyMs", "baselineRunId", "baselineUpdated")


def _comparable(result):
    return {key: value for key, value in result["suites"][0].items() if key not in _VARYING}


def _kill_once(root, server, rng):
    """The calls paid for twice. Four kills in five land among the calls; the rest at the start or the end."""
    runs, before = set(root.glob(".punica/runs/*/run.db")), server.stats()["calls"]
    after_calls = rng.choice([rng.randrange(CALLS)] * 8 + [0, CALLS])
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*COMMAND, "run"], cwd=root, env=ENVIRONMENT, **quiet) as process:
        while server.stats()["calls"] - before < after_calls and process.poll() is None:
            time.sleep(0.004)
        time.sleep(rng.random() * {0: 0.9, CALLS: 0.06}.get(after_calls, 0.004))
        process.kill()
    baseline = json.loads((root / ".punica/evals/baseline.json").read_text())
    assert len(baseline["suites"]["s"]["cases"]) == CASES
    began = set(root.glob(".punica/runs/*/run.db")) != runs
    result = json_of(root, "resume" if began else "run")
    return result, server.stats()["calls"] - before - CALLS, process.returncode == -9


def kills():
    rng, settings = random.Random(0), {"samples": SAMPLES, "profile": {"concurrency": IN_FLIGHT}}
    with serving(0.005) as server, workspace(server.url, map(case, range(CASES)), **settings) as root:
        dataset = (root / "cases.jsonl").read_bytes()
        unbroken = [json_of(root, "run") for _ in range(2)][-1]
        trials = []
        while sum(killed for *_, killed in trials) < KILLS:
            trials.append(_kill_once(root, server, rng))
            assert (root / "cases.jsonl").read_bytes() == dataset
    same = sum(_comparable(result) == _comparable(unbroken) for result, _, killed in trials if killed)
    most = max(repeated for _, repeated, _ in trials)
    return [
        report(f"{CALLS:,} calls, killed and resumed", f"{same} of {KILLS} results equal", "all", same == KILLS),
        report("Calls paid for twice, at most", most, f"{IN_FLIGHT} in flight", most <= IN_FLIGHT),
    ]


def failing_server():
    profile = {"concurrency": 128, "maxRetries": 15, "timeoutSeconds": 1}
    with (
        serving() as clean,
        serving(0, 0.3) as shaky,
        workspace(clean.url, map(case, range(CASES)), samples=SAMPLES) as root,
    ):
        expected = json_of(root, "run", "--no-baseline")["suites"][0]["metrics"]
        point_at(root, shaky.url, **profile)
        same = json_of(root, "run")["suites"][0]["metrics"] == expected
        figure = f"{'the same' if same else 'other'} metrics, after {shaky.stats()['calls']:,} requests"
    return [report(f"{CALLS:,} calls, 30% of requests failing", figure, "the same", same)]


def _past_each_limit():
    def line(**fields):
        return {"cases.jsonl": json.dumps({"id": 1, "input": "a" * 60 + "!", **fields})}

    def target(**capability):
        suite = {"id": "s", "target": {"kind": "capability", "id": "t"}, "dataset": "cases.jsonl"}
        declared = {"capabilities": [{"id": "t", "timeoutSeconds": 0.5, **capability}]}
        return {".punica/evals.yaml": {"suites": [suite]}, ".punica/capabilities.yaml": declared}

    aliases = "a: &a [x,x,x,x,x,x,x,x,x]\n" + "".join(
        f"{new}: &{new} [{','.join(['*' + old] * 9)}]\n" for old, new in zip("abcdefgh", "bcdefghi", strict=True)
    )
    yield "a YAML file's size", {".punica/evals.yaml": "#" * (limits.YAML_BYTES + 1)}, "limit"
    yield "YAML aliases", {".punica/evals.yaml": aliases}, "limit"
    yield "YAML nesting", {".punica/evals.yaml": "[" * 500_000}, "limit"
    yield "a dataset's size", {"cases.jsonl": limits.DATA_FILE_BYTES + 1}, "limit"
    yield "a line's length", {"cases.jsonl": limits.DATA_FILE_BYTES}, "limit"
    yield "JSON nesting", {"cases.jsonl": '{"id": 1, "input": ' + "[" * 5_000_000}, "limit"
    yield "samples", {".punica/evals.yaml": "suites: [{samples: 1000000000}]"}, "limit"
    yield "a regex's size", line(expect={"regex": "((a{1000}){1000}){1000}"}), "limit"
    yield "a regex's time", line(expect={"regex": "^You asked: (a|aa)+$"}), "limit"
    yield "an answer's size", line(input="a" * (limits.ANSWER_BYTES - 100)), "limit"
    yield "a command's output", target(command=["yes"]), "limit"
    yield "a command's time (0.5 s)", target(command=["sleep", "600"]), "timed out"
    stuck = {"t.py": "def f(p):\n    while True: pass"}
    yield "a function's time (0.5 s)", target(python="t.py:f") | stuck, "timed out"


def refusals():
    with serving() as server:
        for name, files, said in _past_each_limit():
            with workspace(server.url, [case(0)]) as root:
                for path, content in files.items():
                    if isinstance(content, int):
                        with (root / path).open("wb") as stream:
                            stream.truncate(content)
                    else:
                        write(root, path, content)
                yield _refused(name, root, said)
    with (
        serving(600) as server,
        workspace(server.url, [case(0)], profile={"timeoutSeconds": 0.5, "maxRetries": 0}) as root,
    ):
        yield _refused("a request's time (0.5 s)", root, "timed out")


def _refused(name, root, said):
    cost = measure([*COMMAND, "run"], root, codes=(1, 2))
    held = said in cost.output and cost.wall < 2 and cost.megabytes < 500
    return report(f"Past {name}", f"{cost.wall:.2f} s, {cost.megabytes:.0f} MB", "2 s, 500 MB", held)


if __name__ == "__main__":
    print("| Trial | Result | Target | Met |\n|---|---|---|---|")
    parts = {"kills": kills, "failing": failing_server, "limits": refusals}
    results = [held for name in sys.argv[1:] or parts for held in parts[name]()]
    sys.exit(not all(results))
