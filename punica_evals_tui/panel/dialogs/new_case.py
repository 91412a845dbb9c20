"""`+`: a new case for a suite's dataset."""

from collections.abc import Callable
from itertools import count

from rich.text import Text

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import BadInput, bad, clip
from punica_evals_tui.datatypes.jsontext import Json, as_text, json_or_text, readable
from punica_evals_tui.display.text import plain
from punica_evals_tui.operations.results import Suite
from punica_evals_tui.panel.dialogs.form import Form
from punica_evals_tui.panel.widgets.field import Field

_MOST_VARIABLES = 6


class NewCaseForm(Form):
    """It has the shape of the selected case, else of the suite's last: one input, or a field for each variable."""

    def __init__(self, suite: Suite, like: Case | None, add: Callable[[dict[str, Json]], None]) -> None:
        cases = suite.dataset.cases
        self._add, self._like = add, like or next(reversed(cases.values()), None) or Case("", "")
        self._free_id = next(name for n in count(len(cases) + 1) if (name := f"case-{n}") not in cases)
        given, expect = self._like.input, self._like.expect
        self._has_variables = isinstance(given, dict) and 0 < len(given) <= _MOST_VARIABLES
        examples = given if self._has_variables else {"Input": given}
        self._inputs = {name: (Field(placeholder=_example(value)), value) for name, value in examples.items()}
        # A bare text is taken for the one check that the suite's cases use.
        texts = [name for name, value in expect.items() if isinstance(value, str)] if isinstance(expect, dict) else []
        has_assert = any(engine.id == "assert" for engine in suite.config.engines)
        self._check = "contains" if has_assert and texts[:1] != ["equals"] else next(iter(texts), None)
        self._expect = Field(placeholder=f"text for {self._check}, or JSON" if self._check else _example(expect))
        self._case_id, self._category = Field(placeholder=self._free_id), Field(placeholder=self._like.category)
        fields = {f"{name} ": field for name, (field, _) in self._inputs.items()}
        fields |= {"Expect": self._expect, "Id": self._case_id, "Category": self._category}
        super().__init__(f"Add a case to {suite.id}", "adds it", fields)

    def _line(self) -> dict[str, Json]:
        values = {name: _value(name, field.text, example) for name, (field, example) in self._inputs.items()}
        line = {"id": self._case_id.text or self._free_id, "input": values if self._has_variables else values["Input"]}
        if text := self._expect.text:
            line["expect"] = {self._check: text} if self._check and text[0] != "{" else _value("Expect", text, {})
        category = self._category.text or self._like.category
        return line | ({} if category == "general" else {"category": category})

    def redraw(self) -> None:
        super().redraw()
        try:
            said = plain(clip(readable(self._line()), 200), "dim")
        except BadInput as error:
            said = plain(str(error), "yellow")
        self.outcome.show(self.refusal or said + Text("" if self._expect.text else "  A person decides it.", "dim"))

    def submit(self) -> None:
        if not any(field.text for field, _ in self._inputs.values()):
            raise bad("The case needs an input")
        self._add(self._line())


def _example(value: Json) -> str:
    return f"such as {clip(as_text(value), 52)}" if value else ""


def _value(name: str, text: str, example: Json) -> Json:
    """Text stays text where the example is text. Elsewhere, what starts as JSON must be JSON."""
    if isinstance(example, str):
        return text
    if (value := json_or_text(text)) == text and text[:1] in ("{", "["):
        raise bad(f"{name} is not valid JSON", 'Write it as {"key": "value"}.')
    return value
