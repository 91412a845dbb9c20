"""What a check that is a plain Python function reads and reports, told from its source without running it."""

import ast

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.engine_answers import CheckAnswer, Finding
from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.datatypes.json_values import object_or_empty
from punica_evals_tui.datatypes.rules import DeclaredMetric
from punica_evals_tui.gateway.transports.check_function import unknown_parameter
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.suite import Suite

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def check_answer(name: str, function_name: str, file: File | None, suite: Suite) -> CheckAnswer:
    """In place of an engine's `check`. Raises BadInput for a parameter or an assert that can't be meant.

    Where the source doesn't tell, as for a function that is imported or decorated, loading it vets its parameters.
    """
    metrics = [
        DeclaredMetric(name=f"{name}.pass", unit=True),
        DeclaredMetric(name=f"{name}.score"),
        # It may return an engine's answer, with scores of any name.
        DeclaredMetric(name="*"),
    ]
    function = _plain_function(file, function_name) if file else None
    if file is None or function is None:
        return CheckAnswer(keys=[name], metrics=metrics)
    parameters = _parameters(function.args)
    if fault := unknown_parameter(function_name, parameters):
        raise bad(fault, "Rename it, or remove it.", file.at(function.lineno))
    for node in ast.walk(function):
        if isinstance(node, ast.Assert) and isinstance(node.test, ast.Tuple):
            remedy = 'Remove the brackets around the test and its message: assert test, "message".'
            raise bad("this assert tests a tuple, so it can't fail", remedy, file.at(node.lineno))
    if "expected" not in parameters:
        return CheckAnswer(keys=[], metrics=metrics)
    if any(name in object_or_empty(case.expect) for case in suite.dataset.cases.values() if not case.skip):
        return CheckAnswer(keys=[name], metrics=metrics)
    message = f"{function_name} takes `expected`, and no case has expect.{name}, so it would never run"
    remedy = f'Give a case "expect": {{"{name}": ...}}, or remove that parameter.'
    return CheckAnswer(problems=[Finding(message=message, remedy=remedy)], keys=[name], metrics=metrics)


def _parameters(arguments: ast.arguments) -> dict[str, bool]:
    """Each with whether it needs a value."""
    positional = [*arguments.posonlyargs, *arguments.args]
    without_default = len(positional) - len(arguments.defaults)
    found = {each.arg: place < without_default for place, each in enumerate(positional)}
    for each, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        found[each.arg] = default is None
    return found | {each.arg: False for each in (arguments.vararg, arguments.kwarg) if each}


def _plain_function(file: File, name: str) -> _Function | None:
    try:
        statements = ast.parse(file.read_bytes(limits.LINE_BYTES)).body
    except (SyntaxError, ValueError):
        return None
    found = [node for node in statements if isinstance(node, _Function) and node.name == name]
    return found[-1] if found and not found[-1].decorator_list else None
