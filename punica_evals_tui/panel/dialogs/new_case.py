"""`+`: a new case for a suite's dataset."""

from collections.abc import Callable
from itertools import count

from rich.text import Text

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import bad, clip
from punica_evals_tui.datatypes.json_values import Json, JsonObject, object_or_empty
from punica_evals_tui.datatypes.jsontext import json_or_text, readable
from punica_evals_tui.display.answers import preview
from punica_evals_tui.display.text import plain
from punica_evals_tui.operations.results import Suite
from punica_evals_tui.panel.dialogs.form import Form
from punica_evals_tui.panel.widgets.parts import Field

_MOST_VARIABLES = 6


class NewCaseForm(Form):
    """It has the shape of the selected case, else of the suite's last: one input, or a field for each variable."""

    def __init__(self, suite: Suite, selected: Case | None, add: Callable[[str, JsonObject], None]) -> None:
        cases = suite.dataset.cases
        like = selected or next(reversed(cases.values()), None) or Case("", "")
        self._add = add
        self._free_id = next(name for n in count(len(cases) + 1) if (name := f"case-{n}") not in cases)
        variables = object_or_empty(like.input)
        self._has_variables = 0 < len(variables) <= _MOST_VARIABLES
        self._examples: JsonObject = variables if self._has_variables else {"Question": like.input}
        self._inputs = {name: Field(placeholder=_example(value)) for name, value in self._examples.items()}
        # A bare text is taken for the one check that the suite's cases use.
        texts = [name for name, value in object_or_empty(like.expect).items() if isinstance(value, str)]
        has_assert = any(engine.id == "assert" for engine in suite.config.engines)
        self._check = "contains" if has_assert and texts[:1] != ["equals"] else next(iter(texts), None)
        self._expect = Field(placeholder=f"text for {self._check}, or JSON" if self._check else _example(like.expect))
        self._case_id = Field(placeholder=self._free_id)
        category = selected.category if selected and selected.category != "general" else ""
        self._category = Field(category, placeholder="none")
        # The space keeps a variable that is called Id apart from the field below.
        fields = {f"{name} ": field for name, field in self._inputs.items()}
        fields |= {"Expect": self._expect, "Id": self._case_id, "Category": self._category}
        super().__init__(f"Add a case to {suite.id}", "adds it", fields)

    def _line(self) -> JsonObject:
        values = {name: _value(name, field.text, self._examples[name]) for name, field in self._inputs.items()}
        line: JsonObject = {"id": self._case_id.text or self._free_id}
        line["input"] = values if self._has_variables else values["Question"]
        if text := self._expect.text:
            line["expect"] = {self._check: text} if self._check and text[0] != "{" else _value("Expect", text, {})
        if self._category.text:
            line["category"] = self._category.text
        return line

    def outcome(self) -> Text:
        unchecked = "" if self._expect.text else "  A person decides it."
        return plain(clip(readable(self._line()), 200) + unchecked, "dim")

    def submit(self) -> None:
        if not any(field.text for field in self._inputs.values()):
            raise bad("The case needs an input")
        self._add(self._case_id.text or self._free_id, self._line())


def _example(value: Json) -> str:
    return f"such as {clip(preview(value), 50)}" if value else ""


def _value(name: str, text: str, example: Json) -> Json:
    """Text stays text where the example is text. Elsewhere, what starts as JSON must be JSON."""
    if isinstance(example, str):
        return text
    if (value := json_or_text(text)) == text and text[:1] in ("{", "["):
        raise bad(f"{name} is not valid JSON", 'Write it as {"key": "value"}.')
    return value
