"""Templates in prompts and HTTP requests. Jinja is loaded only for a text that uses its syntax."""

import os
import re
import signal
import string
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.errors import Place, Problem, Unfinished, bad, clip
from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.workspace.environment import real_environment
from punica_evals_tui.workspace.template_faults import COMMENT_START, Form, TemplateFault, missing_variable, too_large

if TYPE_CHECKING:
    from punica_evals_tui.workspace.template_sandbox import Parsed

_SINGLE_BRACES = re.compile(r"(?<![{$])\{(\w+)(?::[^{}\s]*)?\}(?!\})")


def has_syntax(text: str) -> bool:
    return "{{" in text or "{%" in text or COMMENT_START in text


def variables_of(value: Json) -> JsonObject:
    """An object's keys, and `input` for the whole value."""
    return {"input": value, **value} if isinstance(value, dict) else {"input": value}


@dataclass
class Template:
    """One template in Jinja's syntax, and where it was written."""

    source: str
    # From a line of the template, counted from 1, to its place in a file.
    locate: Callable[[int], Place]
    form: Form = "text"
    _is_within_limits: bool = False

    @cached_property
    def _parsed(self) -> "Parsed":
        from punica_evals_tui.workspace.template_sandbox import Parsed

        try:
            return Parsed(self.source, self.form)
        except TemplateFault as fault:
            raise bad(fault.message, fault.remedy, self.locate(fault.line)) from None

    @property
    def variables(self) -> set[str]:
        """The names that it reads. Raises BadInput where its syntax is wrong."""
        return self._parsed.variables if has_syntax(self.source) else set()

    def verify(self) -> None:
        """Raises BadInput where its syntax is wrong."""
        _ = self.variables

    def refuse_single_braces(self, unread: set[str], remedy: str) -> None:
        """Raises BadInput for a `{name}` that is meant to send one of those keys of the input."""
        for found in _SINGLE_BRACES.finditer(self.source):
            if found[1] in unread:
                message = f"{found[0]} would be sent as it is, and the value of '{found[1]}' not at all"
                raise bad(message, remedy, self.locate(self.source.count("\n", 0, found.start()) + 1))

    def text(self, value: Json) -> str:
        """As `render`, for a template whose form is not `json`."""
        return jsontext.as_text(self.render(value))

    def render(self, value: Json) -> Json:
        """Raises TemplateFault where the value doesn't fit, and BadInput where the template is at fault."""
        if not has_syntax(self.source):
            return self.source
        if not self._is_within_limits:
            self._require_within_limits([value])
        return self._parsed.render(variables_of(value))

    def problems(self, values: list[Json]) -> Iterator[tuple[int, Problem]]:
        """The position of each value that it can't be filled with, and why. Raises BadInput as `render` does."""
        if values and has_syntax(self.source):
            self._require_within_limits(values)
            yield from self._unfilled(values)

    def _unfilled(self, values: list[Json]) -> Iterator[tuple[int, Problem]]:
        for position, value in enumerate(values):
            try:
                self.render(value)
            except TemplateFault as fault:
                yield position, Problem(f"{fault.message} ({self.locate(fault.line)})", fault.remedy)

    def _require_within_limits(self, values: Iterable[Json]) -> None:
        """A template that computes could run without end, so it is first filled in a process that has limits."""
        if not self._parsed.only_looks_up:
            lines = map(jsontext.dumps, [[self.source, self.form], *map(variables_of, values)])
            command = [sys.executable, "-P", "-m", f"{__package__}.template_sandbox"]
            given = "\n".join(lines).encode()
            variables = real_environment() | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
            status = subprocess.run(command, input=given, capture_output=True, env=variables).returncode
            if status == -signal.SIGINT:
                raise Unfinished("the run was stopped")
            if status:
                most = f"{limits.TEMPLATE_SECONDS:g} s or {limits.TEMPLATE_MEMORY_BYTES // limits.MB} MB"
                message = f"filling this template takes more than the limit of {most}"
                raise bad(message, "Simplify it, or put the computed text in the case.", self.locate(1))
        self._is_within_limits = True


# A format such as `.2f` or `>8`. Its numbers are short, so a value can't be padded to gigabytes.
_FORMAT_SPEC = re.compile(r"(?:[^{}\d]|\d{1,3}(?!\d))*")
_DOUBLE_BRACES = "With `placeholders: python`, write a brace that is text twice: {{ or }}."


class PythonTemplate(Template):
    """A prompt whose `{name}` and `{{` mean what they do to `str.format`."""

    @cached_property
    def _pieces(self) -> list[tuple[str, str | None, str, int]]:
        """Each text, with the name, the format and the line of the placeholder after it."""
        pieces, line = [], 1
        try:
            for text, name, spec, conversion in string.Formatter().parse(self.source):
                line += text.count("\n")
                if name is not None and not (name.isidentifier() and _FORMAT_SPEC.fullmatch(spec or "")):
                    written = clip(f"{name}:{spec}" if spec else name, 40)
                    raise bad(f"{{{written}}} is not a plain name", _DOUBLE_BRACES, self.locate(line))
                if conversion not in (None, "s"):
                    raise bad(f"{{{name}!{conversion}}} is not a plain name", f"Write {{{name}}}.", self.locate(line))
                pieces.append((text, name, spec or "", line))
        except ValueError as error:
            raise bad(f"this is not a valid template: {error}", _DOUBLE_BRACES, self.locate(line)) from None
        return pieces

    @property
    def variables(self) -> set[str]:
        return {name for _, name, _, _ in self._pieces if name is not None}

    def render(self, value: Json) -> Json:
        variables, filled, size = variables_of(value), [], 0
        for text, name, spec, line in self._pieces:
            piece = text if name is None else text + _formatted(name, spec, variables, line)
            filled.append(piece)
            if (size := size + len(piece)) > limits.PROMPT_BYTES:
                raise too_large()
        return "".join(filled)

    def problems(self, values: list[Json]) -> Iterator[tuple[int, Problem]]:
        return self._unfilled(values)

    def refuse_single_braces(self, unread: set[str], remedy: str) -> None:
        """Here they are placeholders."""


def _formatted(name: str, spec: str, variables: JsonObject, line: int) -> str:
    if name not in variables:
        raise missing_variable(name, variables, line, f"Add it to the input. {_DOUBLE_BRACES}")
    value = variables[name]
    try:
        return format(value if jsontext.is_number(value) else jsontext.as_text(value), spec)
    except (ValueError, OverflowError) as error:
        raise TemplateFault(
            f"the template can't be filled: {error}", "Correct the template or the value.", line
        ) from None
