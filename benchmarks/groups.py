"""python -m benchmarks.groups [SAMPLES]: `show --groups` on a large run, against `history`."""

import sys
from statistics import median

from benchmarks.harness import COMMAND, measure, report, spread, workspace

_MOST_TIMES = 2
_CHECKS = [{"contains": "refund"}, {"maxWords": 2}, {"number": 7}, {"excludes": "order"}]


def _case(number, samples):
    """Three in ten fail, in four ways. One in a hundred has a tag."""
    expect = _CHECKS[number % 4] if number % 10 < 3 else {"contains": "order"}
    line = {"id": f"c{number}", "input": f"Where is order {number}?", "expect": expect}
    tags = {"tags": ["late"]} if number % 100 == 0 else {}
    return line | tags | {"recorded": [f"Your order is {number + 10} miles away."] * samples}


def _ratio(cases, samples):
    rows = (_case(number, samples) for number in range(cases))
    with workspace("http://127.0.0.1:1/v1", rows, target={"kind": "recorded"}) as root:
        measure([*COMMAND, "run"], root)
        # They take turns, so that a busy moment hits both.
        commands = [[*COMMAND, "history"], [*COMMAND, "show", "--groups"]]
        rounds = [[measure(command, root) for command in commands] for _ in range(7)]
    assert "tagged late" in rounds[0][1].output
    history, groups = ([costs[side].wall for costs in rounds] for side in (0, 1))
    ratio = median(groups) / median(history)
    figure = f"{spread(groups, '.2f')} s against {spread(history, '.2f')} s ({ratio:.2f} times)"
    what = f"`show --groups` on {cases:,} cases x {samples}, against `history`"
    return report(what, figure, f"{_MOST_TIMES} times", ratio <= _MOST_TIMES)


def run(samples=100_000):
    return all([_ratio(samples // 10, 10), _ratio(samples, 1)])


if __name__ == "__main__":
    sys.exit(not run(*map(int, sys.argv[1:])))
