"""A plain Python function as an engine.

This also runs under a project's own interpreter, so it needs only Python 3.10 and its standard library.
"""

from __future__ import annotations

import ast
import inspect
import numbers
import traceback
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

from punica_evals_tui.datatypes.errors import BadInput, CallFailed, Unfinished

PARAMETERS = ("output", "input", "expected", "call", "gateway")


def unknown_parameter(name: str, parameters: dict[str, bool]) -> str | None:
    """What is wrong with a check that has these parameters, each with whether it needs a value.

    Beside one of ours, a parameter with a default is the function's own, as `limit` is in `f(output, limit=80)`.
    """
    takes_ours = any(parameter in PARAMETERS for parameter in parameters)
    for parameter, needs_a_value in parameters.items():
        if parameter not in PARAMETERS and (needs_a_value or not takes_ours):
            return f"{name} has the parameter '{parameter}', and a check can take only {', '.join(PARAMETERS)}"
    return None


def as_engine(function: object, name: str) -> Callable[..., object]:
    """A function of the engine's payload. For an async check it returns an awaitable. Raises CallFailed."""
    if not callable(function):
        raise CallFailed(f"it is a {type(function).__name__}, not a function")
    check = _Check(function, name)

    def score(payload: dict[str, object], gateway: object = None) -> object:
        if (arguments := check.arguments(payload, gateway)) is None:
            return None
        try:
            value = function(*arguments.args, **arguments.kwargs)
        except Exception as error:
            return check.failure(error)
        return finish(value) if inspect.isawaitable(value) else check.answer(value)

    async def finish(running: Awaitable[object]) -> object:
        try:
            value = await running
        except Exception as error:
            return check.failure(error)
        return check.answer(value)

    def score_without_gateway(payload: dict[str, object]) -> object:
        return score(payload)

    return score if "gateway" in check.signature.parameters else score_without_gateway


class _Check:
    """What one function is given, and what its result means."""

    def __init__(self, function: Callable[..., object], name: str) -> None:
        self._name = name
        self.signature = inspect.signature(function)
        code = getattr(inspect.unwrap(function), "__code__", None)
        self._file = code.co_filename if code else ""
        self._line = code.co_firstlineno if code else 0
        with_defaults = self.signature.bind_partial()
        with_defaults.apply_defaults()
        needs_a_value = {each: each not in with_defaults.arguments for each in self.signature.parameters}
        if fault := unknown_parameter(name, needs_a_value):
            raise self._error(fault)
        # `python -O` leaves out every assert.
        self._passes_by_silence = __debug__ and _only_asserts(self._file, self._line)

    def _error(self, message: str, line: int | None = None) -> CallFailed:
        return CallFailed(f"{Path(self._file).name}:{line or self._line}: {message}" if self._file else message)

    def arguments(self, payload: dict[str, object], gateway: object) -> inspect.BoundArguments | None:
        """None for a case that it doesn't run on."""
        expect, call = _mapping(payload.get("expect")), _mapping(_mapping(payload.get("target")).get("call"))
        wanted = self.signature.parameters
        if "expected" in wanted and self._name not in expect:
            return None
        if "expected" not in wanted and self._name in expect:
            raise self._error(f"the case has expect.{self._name}, but {self._name} has no parameter `expected`")
        values = {
            "output": payload.get("output"),
            "input": call.get("input"),
            "expected": expect.get(self._name),
            "call": call,
            "gateway": gateway,
        }
        arguments = self.signature.bind_partial()
        arguments.arguments.update((name, value) for name, value in values.items() if name in wanted)
        arguments.apply_defaults()
        return arguments

    def answer(self, value: object) -> object:
        if hasattr(value, "tolist"):  # numpy's booleans and numbers
            value = value.tolist()
        if value is NotImplemented:
            return None
        if isinstance(value, bool):
            return self._verdict(value, "" if value else f"{self._name} returned False", self._name)
        if isinstance(value, numbers.Real):
            return {"scores": {f"{self._name}.score": float(value)}}
        if isinstance(value, dict):
            return value
        if value is None and self._passes_by_silence:
            return self._verdict(True)
        what = "None" if value is None else f"a {type(value).__name__}"
        remedy = "return True or False, as in `return bool(re.search(...))`, or use only `assert`"
        raise self._error(f"{self._name} returned {what}, which is no verdict; {remedy}")

    def failure(self, error: Exception) -> object:
        """A failed assertion is a verdict. Anything else is raised."""
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == self._file]
        if isinstance(error, AssertionError):
            statement = (frames[-1].line if frames else None) or self._name
            return self._verdict(False, str(error) or statement, statement)
        if isinstance(error, Unfinished | BadInput | CallFailed):  # from a call through `gateway`
            raise error
        raise self._error(f"{type(error).__name__}: {error}", frames[-1].lineno if frames else None) from None

    def _verdict(self, passed: bool, reason: str = "", cause: str = "") -> dict[str, object]:
        scores = {f"{self._name}.pass": float(passed)}
        return {"scores": scores, "pass": passed, "reason": reason, "cause": "" if passed else cause}


def _mapping(value: object) -> dict[str, object]:
    return value if isinstance(value, dict) else {}


def _only_asserts(file: str, first_line: int) -> bool:
    """Whether the function that starts there has an `assert`, and returns no value anywhere."""
    try:
        tree = ast.parse(Path(file).read_bytes())
    except (OSError, SyntaxError, ValueError):
        return False
    for node in ast.walk(tree):
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        if first_line == min(part.lineno for part in (node, *node.decorator_list)):
            statements = list(_own_nodes(node))
            returned = [each.value for each in statements if isinstance(each, ast.Return) and each.value]
            # Declining is no verdict, so it leaves the meaning of None as it is.
            has_value = any(ast.unparse(value) not in ("None", "NotImplemented") for value in returned)
            return not has_value and any(isinstance(each, ast.Assert) for each in statements)
    return False


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Without those of the functions that it defines."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            yield child
            yield from _own_nodes(child)
