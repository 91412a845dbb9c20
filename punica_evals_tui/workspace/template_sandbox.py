"""Jinja, set up so that a value stays data and a template reaches nothing else.

As a program, it fills one template with each line of its input, and dies where that passes a limit.
"""

import json
import resource
import signal
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache, cached_property, wraps
from typing import NoReturn
from urllib.parse import quote

import jinja2
from jinja2 import nodes
from jinja2.exceptions import SecurityError
from jinja2.filters import make_attrgetter
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.errors import clip, nearest
from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.workspace.template_faults import COMMENT_START, Form, TemplateFault, missing_variable, too_large

# A template made of only these does a fixed amount of work for each of its parts.
_LOOKUPS = (
    *(nodes.Output, nodes.TemplateData, nodes.Name, nodes.Const, nodes.Getitem),
    *(nodes.If, nodes.CondExpr, nodes.Not, nodes.And, nodes.Or),
)
# Each fill adds this to the time that is left, so a template that is slow for every case is refused too.
_SECONDS_ADDED = 0.05
_LITERAL_BRACES = "To send braces as they are, put them between {% raw %} and {% endraw %}."
# Jinja's filters that take text, and would turn any other value into Python's `repr`.
_TEXT_FILTERS = (
    "capitalize", "center", "e", "escape", "forceescape", "format", "indent", "lower", "replace", "safe", "striptags",
    "title", "trim", "truncate", "upper", "urlize", "wordcount", "wordwrap",
)  # fmt: skip


def _as_data(value: object) -> Json:
    """Raises for what is missing, and for any of Python's objects, such as a method that was not called."""
    if isinstance(value, jinja2.Undefined):
        value._fail_with_undefined_error()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {key: _as_data(item) for key, item in value.items()}
    if isinstance(value, Iterable):
        return [_as_data(item) for item in value]
    raise TypeError(f"it gives a {type(value).__name__}, which is not data")


def _to_json(value: object, indent: int | None = None) -> str:
    return json.dumps(_as_data(value), ensure_ascii=False, allow_nan=False, indent=indent)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else _to_json(value)


def _in_url(value: object) -> str:
    text = quote(_as_text(value), safe="", errors="replace")
    # As a part of a path, these would mean this folder and the one above it.
    return text.replace(".", "%2E") if text in (".", "..") else text


@jinja2.pass_eval_context
def _join(context: nodes.EvalContext, items: Iterable[object], d: str = "", attribute: str | int | None = None) -> str:
    return d.join(map(_as_text, map(make_attrgetter(context.environment, attribute), items)))


def _printable(value: object) -> object:
    """A value that Python would write differently from JSON, as its JSON."""
    return _to_json(value) if value is None or isinstance(value, dict | list | bool) else value


def _taking_text(function: Callable[..., object]) -> Callable[..., object]:
    # Some filters are passed Jinja's environment before their value.
    at = 1 if hasattr(function, "jinja_pass_arg") else 0

    @wraps(function)
    def on_text(*arguments: object, **options: object) -> object:
        further = [_to_json(one) if isinstance(one, dict | list) else one for one in arguments[at + 1 :]]
        return function(*arguments[:at], _as_text(arguments[at]), *further, **options)

    return on_text


class _ValuesAsData(NodeTransformer):
    """Rewrites the parts of a template in which Jinja would treat a value as a Python object."""

    def visit_Getattr(self, node: nodes.Getattr) -> nodes.Node:
        """`order.items` means `order["items"]`."""
        return nodes.Getitem(self.visit(node.node), nodes.Const(node.attr), node.ctx, lineno=node.lineno)

    def visit_Call(self, node: nodes.Call) -> nodes.Node:
        """Only a call, such as `order.items()`, reaches a method."""
        method = node.node
        self.generic_visit(node)
        if isinstance(method, nodes.Getattr) and isinstance(node.node, nodes.Getitem):
            node.node = nodes.Getattr(node.node.node, method.attr, method.ctx, lineno=method.lineno)
        return node

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        """`a ~ b` would write a list as Python does."""
        self.generic_visit(node)
        node.nodes = [nodes.Filter(item, "string", [], [], None, None, lineno=node.lineno) for item in node.nodes]
        return node


class _Sandbox(ImmutableSandboxedEnvironment):
    """Jinja's sandbox, in which a missing key is missing, and never the method of that name."""

    intercepted_binops = frozenset({"%"})

    def getitem(self, obj: object, argument: object) -> object:
        if isinstance(argument, str) and isinstance(obj, dict) and argument in obj:
            return obj[argument]
        if isinstance(argument, str) and argument[:1] != "_" and isinstance(obj, dict | list | str | int | float):
            return self.undefined(f"there is no key '{argument}'", obj, argument)
        return super().getitem(obj, argument)

    def call_binop(self, context: Context, operator: str, left: object, right: object) -> object:
        """`"%s" % value` writes JSON too."""
        if isinstance(left, str) and "%(" not in left:
            right = tuple(map(_printable, right)) if isinstance(right, tuple) else _printable(right)
        return super().call_binop(context, operator, left, right)

    def wrap_str_format(self, value: object) -> Callable[..., str] | None:
        """And so does `"{}".format(value)`."""
        formatting = super().wrap_str_format(value)
        if formatting is None or formatting.__name__ != "format":
            return formatting

        def with_json(*values: object, **named: object) -> str:
            return formatting(*map(_printable, values), **{name: _printable(one) for name, one in named.items()})

        return with_json

    def unsafe_undefined(self, obj: object, attribute: str) -> NoReturn:
        raise SecurityError(f"'{attribute}' is out of a template's reach")


@cache
def _sandbox(for_url: bool) -> _Sandbox:
    finalize: Callable[[object], str] = _in_url if for_url else _as_text
    # Asking for the context keeps Jinja from passing the template's own text through `finalize`.
    sandbox = _Sandbox(
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        optimized=False,
        comment_start_string=COMMENT_START,
        finalize=jinja2.pass_context(lambda _, value: finalize(value)),
    )
    # Jinja's own escape for HTML, or write lists as Python does.
    sandbox.filters |= {"tojson": _to_json, "string": _as_text, "pprint": _as_text, "join": _join}
    sandbox.filters |= {name: _taking_text(sandbox.filters[name]) for name in _TEXT_FILTERS}
    # The same case must give the same prompt each time.
    del sandbox.filters["random"], sandbox.globals["lipsum"]
    return sandbox


class Parsed:
    """A template whose syntax is sound. Nothing in it is worked out before `render`."""

    def __init__(self, source: str, form: Form) -> None:
        self._sandbox = _sandbox(form == "url")
        try:
            self._tree = self._sandbox.parse(source)
            _ValuesAsData().visit(self._tree)
            parts = list(self._tree.find_all(nodes.Node))
        except jinja2.TemplateSyntaxError as error:
            raise TemplateFault(
                f"this is not a valid template: {error.message}", _LITERAL_BRACES, error.lineno
            ) from None
        except (RecursionError, ValueError):
            raise TemplateFault("the template is nested too deeply, or a number is too long", "Simplify it.") from None
        for part in parts:
            self._require_known(part)
        # `range` and `namespace` are Jinja's only where they are called. Elsewhere they name a case's variable.
        called = {
            part.node.name for part in parts if isinstance(part, nodes.Call) and isinstance(part.node, nodes.Name)
        }
        self._uncalled_globals = self._sandbox.globals.keys() - called
        self.only_looks_up = all(isinstance(part, _LOOKUPS) for part in parts)
        self.variables = {part.name for part in parts if isinstance(part, nodes.Name) and part.ctx == "load"}
        only = self._tree.body[0] if len(self._tree.body) == 1 else None
        self._stands_alone = form == "json" and isinstance(only, nodes.Output) and len(only.nodes) == 1
        if self._stands_alone and isinstance(only, nodes.Output):
            assignment = nodes.Assign(nodes.Name("value", "store"), only.nodes[0], lineno=1)
            self._tree = nodes.Template([assignment], lineno=1)
        self._tree.set_environment(self._sandbox)

    def _require_known(self, part: nodes.Node) -> None:
        if isinstance(part, nodes.Include | nodes.Extends | nodes.Import | nodes.FromImport):
            raise TemplateFault("a template can't read another file", "Put that text in this one.", part.lineno)
        if isinstance(part, nodes.Filter | nodes.Test):
            kind, known = (
                ("test", self._sandbox.tests) if isinstance(part, nodes.Test) else ("filter", self._sandbox.filters)
            )
            if part.name not in known:
                remedy = f"Did you mean '{meant}'?" if (meant := nearest(part.name, known, 0.75)) else "Remove it."
                raise TemplateFault(f"there is no {kind} '{part.name}'", remedy, part.lineno)

    @cached_property
    def _compiled(self) -> jinja2.Template:
        missing = {name: self._sandbox.undefined(name=name) for name in self._uncalled_globals}
        return self._sandbox.from_string(self._tree, missing)

    def render(self, variables: JsonObject) -> Json:
        """Raises TemplateFault."""
        try:
            filled = self._value(variables) if self._stands_alone else self._text(variables)
            if jsontext.exceeds_bytes(filled, limits.PROMPT_BYTES):
                raise too_large()
        except (TemplateFault, MemoryError):
            raise
        except Exception as error:
            raise _explained(error, variables) from None
        return filled

    def _value(self, variables: JsonObject) -> Json:
        value = _as_data(vars(self._compiled.make_module(variables))["value"])
        return value if isinstance(value, str) else jsontext.loads(jsontext.dumps(value))

    def _text(self, variables: JsonObject) -> str:
        pieces, size = [], 0
        for piece in self._compiled.generate(variables):
            if (size := size + len(piece)) > limits.PROMPT_BYTES:
                raise too_large()
            pieces.append(piece)
        return "".join(pieces)


def _explained(error: Exception, variables: JsonObject) -> TemplateFault:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "<template>"]
    line, said = (lines[-1] if lines else None) or 1, clip(str(error))
    if not isinstance(error, jinja2.UndefinedError):
        return TemplateFault(f"the template can't be filled: {said}", "Correct the template or the value.", line)
    remedy = "Add it to the input, or make it optional with `| default('')`."
    if not said.endswith(" is undefined"):
        return TemplateFault(f"the input lacks a part that the template reads: {said}", remedy, line)
    return missing_variable(said.removesuffix(" is undefined").strip("'"), variables, line, remedy)


def _fill_within_limits() -> None:
    with suppress(ValueError, OSError):  # macOS has no such limit, so only the time is bounded there
        resource.setrlimit(resource.RLIMIT_AS, (limits.TEMPLATE_MEMORY_BYTES, limits.TEMPLATE_MEMORY_BYTES))
    parsed = Parsed(*json.loads(sys.stdin.readline()))
    left = limits.TEMPLATE_SECONDS
    for line in sys.stdin:
        variables = json.loads(line)
        # The signal has no handler, so it ends the process even inside a long multiplication.
        signal.setitimer(signal.ITIMER_PROF, min(left + _SECONDS_ADDED, limits.TEMPLATE_SECONDS))
        with suppress(TemplateFault):  # the caller meets it again, and reports it
            parsed.render(variables)
        left = signal.setitimer(signal.ITIMER_PROF, 0)[0]


if __name__ == "__main__":
    _fill_within_limits()
