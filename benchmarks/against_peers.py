"""Us, pydantic-evals and Inspect on the same cases and server, each in its own environment."""

import re
import subprocess
import venv
from statistics import median

from benchmarks.harness import HERE, case, measure, report, serving, workspace

US, PYDANTIC, INSPECT = "Punica Evals", "pydantic-evals", "Inspect"
_PACKAGES = {US: [str(HERE.parent)], PYDANTIC: ["pydantic-evals", "openai"], INSPECT: ["inspect-ai", "openai"]}
_SCRIPTS = {PYDANTIC: "with_pydantic_evals.py", INSPECT: "with_inspect.py"}
IDEAL_SECONDS = 5120 / 256 * 0.2


def _bin(tool):
    return HERE.parent / ".venv" / "benchmarks" / tool.lower().replace(" ", "-") / "bin"


def _install(tool):
    """Peers are installed once; we are installed anew, as a user would get us."""
    done = _bin(tool).parent / "installed"
    if not done.exists():
        venv.create(_bin(tool).parent, with_pip=True)
    if tool == US or not done.exists():
        subprocess.run([_bin(tool) / "pip", "install", "-q", *_PACKAGES[tool]], check=True, capture_output=True)
        done.touch()
    name = "punica-evals-tui" if tool == US else _PACKAGES[tool][0]
    script = f"import importlib.metadata as m; print(m.version('{name}'))"
    return subprocess.run([_bin(tool) / "python", "-c", script], capture_output=True, text=True).stdout.strip()


def _run(tool, calls, concurrency, latency=0.0):
    """The process's cost, and the server's time from the first call to the last reply."""
    with serving(latency) as server, workspace(server.url, map(case, range(calls))) as root:
        if tool == US:
            command = [_bin(tool) / "punica-evals", "run", "--concurrency", concurrency]
        else:
            command = [_bin(tool) / "python", HERE / "peers" / _SCRIPTS[tool], server.url, concurrency]
        cost, stats = measure(command, root), server.stats()
    # The same work, with the same result.
    assert stats["calls"] == calls, (tool, stats)
    assert re.search(rf"(mean|assert.pass) +{'1.00' if calls == 1 else '0.90'}", cost.output), cost.output
    return cost, stats["span"]


def _medians(figure, rounds):
    """Tools take turns, so that a busy minute hits them all."""
    taken = [{tool: figure(tool) for tool in _PACKAGES} for _ in range(rounds)]
    return {tool: median(one[tool] for one in taken) for tool in _PACKAGES}


def _share_of_ideal(tool):
    """The median of as many runs as start within half a minute: a peer's one run can take several."""
    spans = []
    while sum(spans) < 30:
        spans.append(_run(tool, 5120, 256, 0.2)[1])
    return IDEAL_SECONDS / median(spans) * 100


def run():
    report("Versions", ", ".join(f"{tool} {_install(tool)}" for tool in _PACKAGES))
    cold = _medians(lambda tool: _run(tool, 1, 1)[0].wall, 7)
    cpu = _medians(lambda tool: (_run(tool, 2000, 64)[0].cpu - _run(tool, 1, 64)[0].cpu) / 1999 * 1000, 3)
    rate = {tool: _share_of_ideal(tool) for tool in _PACKAGES}

    def listed(figures, form):
        return ", ".join(f"{tool} {form.format(value)}" for tool, value in figures.items())

    cheap = cpu[US] <= min(cpu[PYDANTIC] / 2, cpu[INSPECT] / 15)
    quick = cold[US] <= min(cold[PYDANTIC], cold[INSPECT]) / 2
    held = [
        report("CPU per call", listed(cpu, "{:.2f} ms"), "1/2 of pydantic-evals, 1/15 of Inspect", cheap),
        report("One case, cold", listed(cold, "{:.2f} s"), "1/2 of the faster peer", quick),
        report("Share of the ideal rate", listed(rate, "{:.0f}%"), "80%", rate[US] >= 80),
    ]
    charts = [
        ("CPU per call (less is better)", cpu, "{:.2f} ms"),
        ("One case, from a cold process (less is better)", cold, "{:.2f} s"),
        ("Share of the ideal rate, 256 in flight (more is better)", rate, "{:.0f}%"),
    ]
    return all(held), charts
