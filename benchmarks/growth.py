"""python -m benchmarks.growth: what ten times the turns, the distinct fields and the tool calls cost."""

import sys

from benchmarks.harness import COMMAND, measure, report, workspace, write

NO_SERVER = "http://127.0.0.1:1/v1"
FIELD_CASES = 3_000
AGENT = """
def answer(payload):
    messages = payload["messages"]
    return messages + [{"role": "assistant", "content": f"answer {len(messages)} " * 20}]
"""


def record_megabytes(turns):
    cases = [{"id": "a", "input": "Hello", "turns": [f"question {n} " * 20 for n in range(turns)]}]
    cases[0]["expect"] = {"contains": "answer"}
    target = {"kind": "capability", "id": "agent", "messages": "."}
    with workspace(NO_SERVER, cases, target=target) as root:
        write(root, "agent.py", AGENT)
        write(root, ".punica/capabilities.yaml", {"capabilities": [{"id": "agent", "python": "agent.py:answer"}]})
        measure([*COMMAND, "run"], root)
        return sum(path.stat().st_size for path in root.glob(".punica/runs/*/run.db")) / 1024**2


def _recorded(cases, engine, **target):
    """The cost of a second run, which has a baseline to compare with."""
    suite = {"target": {"kind": "recorded", **target}, "engines": [engine], "thresholds": {f"{engine}.pass": 0.5}}
    with workspace(NO_SERVER, cases, **suite) as root:
        measure([*COMMAND, "run"], root)
        return measure([*COMMAND, "run"], root)


def cpu_seconds(distinct_fields):
    """The same number of cases, each with one field."""
    answers = [{f"field{n % distinct_fields}": n} for n in range(FIELD_CASES)]
    cases = [{"id": n, "input": n, "expect": {"fields": one}, "recorded": [one]} for n, one in enumerate(answers)]
    return _recorded(cases, "fields").cpu


def peak_megabytes(tool_calls):
    calls = [{"name": "look_up", "arguments": {"order": n}} for n in range(tool_calls)]
    messages = [{"role": "assistant", "content": "Done.", "tool_calls": calls[::-1]}]
    case = {"id": "a", "input": "Look them all up.", "expect": {"toolCalls": calls}, "recorded": [messages]}
    return _recorded([case], "tools", messages=".").megabytes


def _ten_times(what, cost_of, few, unit, most_times):
    small, large = cost_of(few), cost_of(few * 10)
    figure = f"{small:.1f} to {large:.1f} {unit}"
    return report(f"{few:,} to {few * 10:,} {what}", figure, f"{most_times} times", large <= small * most_times)


def run():
    return [
        _ten_times("turns: the record", record_megabytes, 30, "MB", 12),
        _ten_times(f"distinct fields in {FIELD_CASES:,} cases: CPU", cpu_seconds, 300, "s", 1.5),
        _ten_times("tool calls to match: memory", peak_megabytes, 200, "MB", 1.5),
    ]


if __name__ == "__main__":
    print("| Growth | Cost | At most | Met |\n|---|---|---|---|")
    sys.exit(not all(run()))
