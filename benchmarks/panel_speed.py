"""The panel in a real terminal: on a run of 100,000 samples, beside the last release, and during a busy run.

python -m benchmarks.panel_speed [CASES] prints its rows alone, for a smaller run if CASES (4,000 or more) is given.
"""

import sys
from collections import defaultdict
from contextlib import ExitStack
from statistics import median, quantiles

from benchmarks.harness import COMMAND, case, measure, report, serving, spread, workspace
from benchmarks.terminal import panel
from benchmarks.tools import RELEASED, US

CASES, SAMPLES = 20_000, 5
PLACE_MS, KEY_MS, KEY_RATIO = 150, 50, 1.1
ENTER, ESCAPE, HOME, PALETTE = "\r", "\x1b[27u", "\x1b[H", "\x10"
# What is opened, the keys that lead to where it is opened from, the key that opens it, and the last text that it draws.
OPENINGS = [
    ("the cases", "", ENTER, "# Tag"),
    ("the reader", ENTER, ENTER, "] Next"),
    ("home, from the cases", ENTER, ESCAPE, "g Regressed"),
    ("the cases that regressed", "", "g", "# Tag"),
    ("Awaiting a person", "", "a", "# Tag"),
    ("the kinds of failure", "", "F", "Enter lists"),
    ("history", "", "h", "v compares ·"),
    ("two runs compared", "h", "v", "got worse"),
    ("the palette", "", PALETTE, "Enter picks"),
    ("help", "", "?", "Esc closes"),
]


def _p95(seconds):
    return quantiles(seconds, n=20, method="inclusive")[-1] * 1000


def _make_runs(command, root):
    """Half the cases await a person. The baseline is edited so that 400 of the others have regressed."""
    measure([*command, "run", "--samples", 1], root)
    measure([*command, "baseline"], root)
    baseline = root / ".punica/evals/baseline.json"
    baseline.write_text(baseline.read_text().replace('"assert.pass": 0.0', '"assert.pass": 1.0', 400))
    measure([*command, "run"], root)


def _settled(terminal):
    """A person takes a moment over the first screen, and the panel reads ahead meanwhile."""
    terminal.time_to("PASS")
    terminal.drain(4)


def _openings(command, root):
    """Each is opened for the first time since the panel started."""
    times = defaultdict(list)
    for _ in range(5):
        with panel(root, command) as terminal:
            _settled(terminal)
            for name, before, key, text in OPENINGS:
                terminal.press(before)
                terminal.drain(0.4)
                times[name].append(terminal.time_to(text, key) * 1000)
                terminal.press(ESCAPE * 3)
    for name, found in times.items():
        yield report(f"Opening {name}", f"{spread(found, '.0f')} ms", f"{PLACE_MS} ms", median(found) <= PLACE_MS)


def _timed_keys(command, root):
    """Each key's name and seconds. They do the same in both releases, and all decisions are undone."""
    with panel(root, command) as terminal:
        _settled(terminal)

        def timed(keys, text):
            terminal.drain(0.2)
            return terminal.time_to(text, keys)

        def going_through(name, key, numbers):
            return ((name, timed(key, f"Question  Where is order {number},")) for number in numbers)

        yield from going_through("moving in the tree", "j", range(40))
        terminal.press("a")
        yield from going_through("moving among awaiting rows", "j", range(2, 82, 2))
        yield from going_through("deciding", "y", range(82, 162, 2))
        yield from going_through("undoing", "u", range(158, 78, -2))
        terminal.press("z")
        yield from going_through("the reader's next case", "]", range(82, 162, 2))
        terminal.press(ESCAPE * 2 + HOME + ENTER)
        for number in range(3001, 3401, 20):
            terminal.press("/")
            yield "typing in a filter", timed("r", "r ")
            yield "typing in a filter", timed("e", "re ")
            terminal.press(ESCAPE)
            yield from going_through("finding a word in all answers", f"/c{number}{ENTER}", [number])
            terminal.press(ESCAPE)


def _keys(commands, roots, rounds=3):
    """Both panels are open and take turns at each key, so that a busy moment hits both."""
    pairs = defaultdict(list)
    for _ in range(rounds):
        both = (_timed_keys(commands[tool], roots[tool]) for tool in (US, RELEASED))
        for (name, ours), (_, theirs) in zip(*both, strict=True):
            pairs[name].append((ours, theirs))
    for name, found in pairs.items():
        ours, theirs = zip(*found, strict=True)
        said = [f"{median(side) * 1000:.0f} ms, p95 {_p95(side):.0f}" for side in (ours, theirs)]
        ratio = median(ours) / median(theirs)
        figure = f"{said[0]}; {RELEASED.name}: {said[1]}; {ratio:.2f} times"
        yield report(f"A key: {name}", figure, f"at most {KEY_RATIO} times", ratio <= KEY_RATIO)


def on_a_large_run(commands, size):
    """Each release makes its own runs."""
    with serving(answer_bytes=1000) as server, ExitStack() as workspaces:
        roots = {}
        for tool, command in commands.items():
            cases = (case(number, expect=number % 2 == 1) for number in range(size))
            made = workspace(server.url, cases, samples=SAMPLES, profile={"concurrency": 64})
            roots[tool] = workspaces.enter_context(made)
            _make_runs(command, roots[tool])
        return all([*_openings(commands[US], roots[US]), *_keys(commands, roots)])


def _busy_run(in_panel):
    keys = []
    with serving(0.2) as server, workspace(server.url, map(case, range(5120)), profile={"concurrency": 256}) as root:
        if not in_panel:
            measure([*COMMAND, "run"], root)
            return server.stats()["span"], keys
        with panel(root) as terminal:
            terminal.time_to("c20")
            terminal.time_to("Latest answers", "r")
            while server.stats()["calls"] < 5120:
                keys.append(terminal.time_to(f"Question  Where is order {len(keys)},", "j"))
                terminal.drain(0.1)
            terminal.time_to("1 passes")
            return server.stats()["span"], keys


def during_a_run():
    rounds = [(_busy_run(False), _busy_run(True)) for _ in range(3)]
    headless, shown = (median(one[side][0] for one in rounds) for side in (0, 1))
    keys = [seconds for one in rounds for seconds in one[1][1]]
    slower = f"{shown:.2f} s against {headless:.2f} s headless ({shown / headless - 1:+.0%})"
    return all(
        [
            report("5,120 calls in the panel", slower, "within 15%", shown <= headless * 1.15),
            report(
                "A key meanwhile", f"{_p95(keys):.0f} ms (p95 of {len(keys)})", f"{KEY_MS} ms", _p95(keys) <= KEY_MS
            ),
        ]
    )


def run(size=CASES):
    RELEASED.install()
    commands = {US: COMMAND, RELEASED: [RELEASED.bin / "punica-evals"]}
    return all([during_a_run(), on_a_large_run(commands, size)])


if __name__ == "__main__":
    sys.exit(not run(*map(int, sys.argv[1:])))
