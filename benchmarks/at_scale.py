"""The panel under load, and a run of 100,000 samples."""

from statistics import median, quantiles

from benchmarks.harness import COMMAND, case, json_of, measure, report, serving, workspace
from benchmarks.terminal import panel


def _p95(seconds):
    return quantiles(seconds, n=20, method="inclusive")[-1] * 1000


def _busy_run(in_panel):
    keys = []
    with serving(0.2) as server, workspace(server.url, map(case, range(5120)), profile={"concurrency": 256}) as root:
        if not in_panel:
            measure([*COMMAND, "run"], root)
            return server.stats()["span"], keys
        with panel(root) as terminal:
            terminal.time_to("Not run yet")
            terminal.time_to("Latest answers", "r")
            while server.stats()["calls"] < 5120:
                keys.append(terminal.time_to(f"▌  c{len(keys)} ", "j"))
                terminal.drain(0.1)
            terminal.time_to("PASS")
            return server.stats()["span"], keys


def panel_during_a_run():
    rounds = [(_busy_run(False), _busy_run(True)) for _ in range(3)]
    headless, shown = (median(one[side][0] for one in rounds) for side in (0, 1))
    keys = [seconds for one in rounds for seconds in one[1][1]]
    slower = f"{shown:.2f} s against {headless:.2f} s headless ({shown / headless - 1:+.0%})"
    return all(
        [
            report("5,120 calls in the panel", slower, "within 15%", shown <= headless * 1.15),
            report("A key meanwhile", f"{_p95(keys):.0f} ms (p95 of {len(keys)})", "50 ms", _p95(keys) <= 50),
        ]
    )


def _second_run(root, server, cases):
    """Against a baseline in which half of the cases scored otherwise, so that the paired test has work."""
    measure([*COMMAND, "run", "--samples", 1], root)
    measure([*COMMAND, "baseline"], root)
    baseline = root / ".punica/evals/baseline.json"
    baseline.write_text(baseline.read_text().replace('"assert.pass": 1.0', '"assert.pass": 0.8', cases // 4))
    cost = measure([*COMMAND, "run"], root)
    assert "better" in cost.output
    assert server.stats()["calls"] == cases * 6
    return cost


def large_run():
    def cases(count):
        return (case(number, expect=number % 2 == 1) for number in range(count))

    settings = {"samples": 5, "profile": {"concurrency": 64}}
    with serving() as server, workspace(server.url, cases(2000), **settings) as root:
        small = _second_run(root, server, 2000)
    with serving() as server, workspace(server.url, cases(20_000), **settings) as root:
        large = _second_run(root, server, 20_000)
        ratio = f"{large.wall:.1f} s, {large.wall / small.wall:.1f} times 10,000 samples' {small.wall:.1f} s"
        return all(
            [
                report("100,000 samples: memory", f"{large.megabytes:.0f} MB", "300 MB", large.megabytes < 300),
                report("100,000 samples: time", ratio, "11 times", large.wall <= 11 * small.wall),
                *_panel_on(root),
            ]
        )


def _panel_on(root):
    opening = []
    for _ in range(5):
        with panel(root) as terminal:
            opening.append(terminal.time_to("Awaiting a person: 10,000"))
    with panel(root) as terminal:
        terminal.time_to("Awaiting a person: 10,000")
        terminal.time_to("s / c0", "a")

        def timed(keys, text):
            terminal.drain(0.3)
            return terminal.time_to(text, keys)

        times = {"moving": [timed("j", f"s / c{2 * n} ") for n in range(1, 21)]}
        times["deciding"] = [timed("y", f"s / c{2 * n} ") for n in range(21, 41)]
        terminal.time_to("", "/order ")
        times["filtering"] = []
        for number in range(3002, 3402, 20):
            for key in str(number // 10):
                terminal.press(key)
            times["filtering"].append(timed("2", f"s / c{number} "))
            for _ in str(number):
                terminal.press("\x7f")
    assert len(json_of(root, "awaiting")) == 9980
    yield report("Its panel opens, 10,000 rows awaiting", f"{median(opening):.2f} s", "2 s", median(opening) <= 2)
    for what, seconds in times.items():
        yield report(f"There, {what}", f"{_p95(seconds):.0f} ms (p95 of {len(seconds)})", "100 ms", _p95(seconds) < 100)
