"""python -m benchmarks [PART]...: the speed table of docs/benchmarks.md. Exits 1 where a target is missed."""

import sys

from benchmarks import (
    against_peers,
    against_release,
    at_scale,
    chart,
    groups,
    growth,
    heavy_work,
    many_suites,
    panel_speed,
    streams,
    throttled,
    traces,
)
from benchmarks.harness import HERE


def peers():
    held, charts = against_peers.run()
    (HERE.parent / "docs" / "benchmarks.svg").write_text(chart.draw(charts))
    return held


PARTS = {
    "peers": peers,
    "release": against_release.run,
    "streams": streams.run,
    "suites": many_suites.run,
    "throttled": throttled.run,
    "panel": panel_speed.run,
    "scale": at_scale.large_run,
    "groups": groups.run,
    "growth": growth.run,
    "traces": traces.run,
    "local": heavy_work.local_model,
    "cluster": heavy_work.cluster,
}

if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"unknown: {', '.join(unknown)}; choose from {', '.join(PARTS)}")
print("| Measure | Result | Target | Met |\n|---|---|---|---|")
results = [PARTS[name]() for name in sys.argv[1:] or PARTS]
sys.exit(not all(results))
