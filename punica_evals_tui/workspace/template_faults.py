"""How a template fails, and what else the sandbox shares with the code that loads without Jinja."""

from typing import Literal

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import nearest
from punica_evals_tui.datatypes.json_values import JsonObject

# Only with the space, so that Markdown's `## Rules {#rules}` is text.
COMMENT_START = "{# "
# `json` keeps the type of a value that stands alone; `url` percent-encodes each value.
Form = Literal["text", "json", "url"]


class TemplateFault(Exception):
    """A template can't be read, or can't be filled with some value."""

    def __init__(self, message: str, remedy: str, line: int = 1) -> None:
        super().__init__(message)
        self.message, self.remedy, self.line = message, remedy, line


def missing_variable(name: str, variables: JsonObject, line: int, remedy: str) -> TemplateFault:
    """`remedy` is for where we have no better guess."""
    if not isinstance(variables["input"], dict) and len(variables) == 1:
        remedy = "Make the input an object with that key. The variable `input` is the whole input."
    elif meant := nearest(name, variables):
        remedy = f"Did you mean '{meant}'?"
        if not meant.isidentifier():
            remedy += f' Jinja reads it as input["{meant}"].'
    return TemplateFault(f"the input has no variable '{name}'", remedy, line)


def too_large() -> TemplateFault:
    message = f"the filled template is larger than the limit of {limits.PROMPT_BYTES // limits.MB} MB"
    return TemplateFault(message, "Shorten the values.")
