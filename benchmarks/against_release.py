"""Us beside the last release, and beside the least that any tool could do for a call."""

import subprocess
from statistics import median

from benchmarks.harness import case, measure, report, serving, spread, workspace
from benchmarks.terminal import panel
from benchmarks.tools import BARE_LOOP, RELEASED, US, Tool, in_turns

_MOST_MEGABYTES = 90


def _first_screen(tool):
    command = [tool.bin / "punica-evals"]
    with serving() as server, workspace(server.url, map(case, range(11)), samples=3) as root:
        measure([*command, "run"], root)
        with panel(root, command) as terminal:
            return terminal.time_to("PASS")


def _beside(what, other, figure, rounds, form, unit, *, most=None, least=None):
    figures = in_turns((US, other), figure, rounds)
    ratio = median(figures[US]) / median(figures[other])
    said = f"{spread(figures[US], form)}{unit}; {other.name}: {spread(figures[other], form)}{unit}; {ratio:.2f} times"
    target = f"at most {most} times" if most else f"at least {least} times"
    return report(what, said, target, ratio <= most if most else ratio >= least)


def _install_size():
    """What pip adds to an empty environment, compiled files included."""
    (packages,) = US.bin.parent.glob("lib/*/site-packages")
    tooling = ("pip", "setuptools", "pkg_resources", "_distutils_hack")
    ours = [path for path in packages.iterdir() if path.name.partition("-")[0] not in tooling]
    used = subprocess.run(["du", "-sck", *ours], capture_output=True, text=True, check=True).stdout
    megabytes = int(used.splitlines()[-1].split()[0]) / 1024
    return report("The core install", f"{megabytes:.0f} MB", f"{_MOST_MEGABYTES} MB", megabytes < _MOST_MEGABYTES)


def run():
    for tool in (US, RELEASED, BARE_LOOP):
        tool.install()
    return all(
        [
            _beside("CPU per call", RELEASED, lambda tool: tool.cpu_ms_per_call(5000), 7, ".2f", " ms", most=1.25),
            _beside("One case, cold", RELEASED, Tool.cold_seconds, 15, ".2f", " s", most=1.25),
            _beside("The panel's first screen", RELEASED, _first_screen, 9, ".2f", " s", most=1.25),
            _beside("Share of the ideal rate, 256 in flight", BARE_LOOP, Tool.share_of_ideal, 5, ".0f", "%", least=0.9),
            _install_size(),
        ]
    )
