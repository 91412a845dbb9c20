"""Streamed answers: CPU for each chunk, and how true the time to the first token is."""

import sys
from statistics import median

from benchmarks.harness import COMMAND, HERE, json_of, measure, report, running_server, spread, workspace

_ROUNDS = 5


def _streaming(chunks, wait=0.0, gap=0.0):
    return running_server("stream_server.py", chunks, wait, gap)


def _suite(server, calls):
    cases = ({"id": number, "input": f"q{number}", "expect": {"contains": "order"}} for number in range(calls))
    return workspace(server.url, cases, profile={"stream": True, "concurrency": 64})


def _cpu_seconds(chunks):
    """Ours and the SDK's, for one answer of that many chunks."""
    with _streaming(chunks) as server, _suite(server, 1) as root:
        ours = measure([*COMMAND, "run"], root)
        theirs = measure([sys.executable, HERE / "peers/sdk_stream.py", server.url], root)
    assert int(theirs.output) == chunks * len("order ")
    return ours.cpu, theirs.cpu


def _chunk_costs():
    ours, theirs, growth = [], [], []
    for _ in range(_ROUNDS):
        (ours_1, theirs_1), (ours_small, _), (ours_large, theirs_large) = map(_cpu_seconds, (1, 10_000, 100_000))
        ours.append((ours_large - ours_1) / 100_000 * 1e6)
        theirs.append((theirs_large - theirs_1) / 100_000 * 1e6)
        growth.append(ours_large / ours_small)
    said = f"{spread(ours, '.1f')} µs; OpenAI's SDK: {spread(theirs, '.1f')} µs"
    yield report("CPU per chunk", said, "half of the SDK's", median(ours) <= median(theirs) / 2)
    yield report("CPU of a run of 100,000 chunks, against 10,000", spread(growth, ".1f"), "11", median(growth) <= 11)


def _first_token():
    ours, bare = [], []
    with _streaming(20, wait=0.2, gap=0.02) as server, _suite(server, 640) as root:
        for _ in range(_ROUNDS):
            ours.append(json_of(root, "run")["suites"][0]["firstTokenMs"]["p95"])
            bare.append(
                float(measure([sys.executable, HERE / "peers/bare_streams.py", server.url, 640, 64], root).output)
            )
    said = f"{spread(ours, '.0f')} ms; a bare httpx loop: {spread(bare, '.0f')} ms"
    return report("First token, 64 streams in flight (p95)", said, "within 10 ms", median(ours) <= median(bare) + 10)


def run():
    return all([*_chunk_costs(), _first_token()])
