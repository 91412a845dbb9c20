"""Calls one piece of Python for adapter.py. It reads the call on stdin, and prints the reply as its last line.

What the function raises is the reply's `error`. A file that can't be loaded ends the process.
"""

import asyncio
import dataclasses
import importlib
import inspect
import json
import math
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path


def from_file(file: Path, name: str) -> Callable[..., object]:
    sys.path[0] = str(file.parent)
    found: Callable[..., object] = getattr(importlib.import_module(file.stem), name)
    return found


def from_source(source: str, parameters: list[str]) -> Callable[..., object]:
    """One line is an expression. More need their own `return`."""
    body = source if "\n" in source else f"return {source}"
    defined: dict[str, Callable[..., object]] = {}
    exec(f"def main({', '.join(parameters)}):\n{textwrap.indent(body, '    ')}", {"json": json, "math": math}, defined)
    return defined["main"]


def as_json(value: object) -> object:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    return value.item() if hasattr(value, "item") else str(value)  # numpy's numbers have `item`


def main() -> None:
    call = json.load(sys.stdin)
    function = from_file(Path(call["file"]).resolve(), call["function"]) if "file" in call else None
    try:
        result = (function or from_source(call["source"], list(call["arguments"])))(*call["arguments"].values())
        reply = {"result": asyncio.run(result) if inspect.iscoroutine(result) else result}
    except Exception as error:
        reply = {"error": f"{call.get('file', 'the Python')} raised {type(error).__name__}: {error}"}
    print("\n" + json.dumps(reply, default=as_json))


if __name__ == "__main__":
    main()
