"""Templates in prompts and HTTP requests. Jinja is loaded only for a text that uses its syntax."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.errors import Place, Problem, Unfinished, bad
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.workspace.environment import real_environment
from punica_evals_tui.workspace.template_faults import Form, TemplateFault

if TYPE_CHECKING:
    from punica_evals_tui.workspace.template_sandbox import Parsed


def has_syntax(text: str) -> bool:
    return "{{" in text or "{%" in text or "{#" in text


def variables_of(value: Json) -> dict[str, Json]:
    """An object's keys, and `input` for the whole value."""
    return {"input": value, **value} if isinstance(value, dict) else {"input": value}


@dataclass
class Template:
    """One template, and where it was written."""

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

    def render(self, value: Json) -> Json:
        """Raises TemplateFault where the value doesn't fit, and BadInput where the template is at fault."""
        if not has_syntax(self.source):
            return self.source
        if not self._is_within_limits:
            self._require_within_limits([value])
        return self._parsed.render(variables_of(value))

    def problems(self, values: list[Json]) -> Iterator[tuple[int, Problem]]:
        """The position of each value that it can't be filled with, and why. Raises BadInput as `render` does."""
        if not (values and has_syntax(self.source)):
            return
        self._require_within_limits(values)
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
