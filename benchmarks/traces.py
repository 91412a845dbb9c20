"""Importing a large file of traces: its memory, and how its time grows."""

import json
import tempfile
from pathlib import Path

from benchmarks.harness import COMMAND, measure, report

_SYSTEM = "You answer for a bicycle shop. " * 8


def _export(number):
    """One trace of one model call. That makes the most cases for a number of spans."""
    attributes = {
        "openinference.span.kind": "LLM",
        "llm.input_messages.0.message.role": "system",
        "llm.input_messages.0.message.content": _SYSTEM,
        "llm.input_messages.1.message.role": "user",
        "llm.input_messages.1.message.content": f"Where is order {number}? It should have come on Friday.",
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": f"Order {number} is on its way, and will reach you tomorrow.",
        "llm.token_count.prompt": "80",
        "llm.token_count.completion": "14",
    }
    span = {
        "traceId": f"{number + 1:032x}",
        "spanId": f"{number + 1:016x}",
        "startTimeUnixNano": str(number * 1000),
        "endTimeUnixNano": str(number * 1000 + 500),
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
    }
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def _cost_of_importing(spans):
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "traces.jsonl").open("w") as file:
            file.writelines(json.dumps(_export(number)) + "\n" for number in range(spans))
        cost = measure([*COMMAND, "import", "traces.jsonl"], folder)
    assert f"({spans:,} cases)" in cost.output
    return cost


def run():
    small, large = _cost_of_importing(10_000), _cost_of_importing(100_000)
    growth = large.cpu / small.cpu
    said = f"{growth:.1f} ({large.cpu:.1f} s against {small.cpu:.1f} s)"
    return all(
        [
            report("Importing 100,000 spans: memory", f"{large.megabytes:.0f} MB", "300 MB", large.megabytes < 300),
            report("Its CPU, against 10,000 spans", said, "11", growth <= 11),
        ]
    )
