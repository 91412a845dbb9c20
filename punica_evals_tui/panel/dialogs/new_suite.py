"""The form that asks where one's own prompt, function or service is, and for a first case."""

from collections.abc import Callable
from typing import NamedTuple

from rich.text import Text

from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.display.text import plain
from punica_evals_tui.operations import starting
from punica_evals_tui.operations.starting import NewSuite
from punica_evals_tui.panel.dialogs.form import Form
from punica_evals_tui.panel.widgets.parts import Field


class Kind(NamedTuple):
    """One of the three things of one's own that a suite can measure."""

    title: str
    remark: str
    # The name of the field that says where it is, and what that field shows while it is empty.
    source: str
    example: str


PROMPT = Kind("My prompt", "a file with a prompt, and a model to send it to", "Prompt file", "prompts/system.md")
FUNCTION = Kind("My Python function", "it gets a question and returns the answer", "Function", "app.py:answer")
SERVICE = Kind("My HTTP service", "an address to POST a question to", "Address", "http://127.0.0.1:8000/chat")


class OwnSuiteForm(Form):
    """Enter goes on to the next field, and from the last to the question whether to call."""

    def __init__(self, kind: Kind, source: str, model: str, then: Callable[[NewSuite, str], None]) -> None:
        self._kind, self._then = kind, then
        self._source = Field(source, f"such as {kind.example}")
        self._model, self._key = Field(model, "a model's name, or local"), Field("message")
        self._question = Field(placeholder="something that your users ask")
        self._expected = Field(placeholder="text that a right answer has; empty, and you decide")
        fields = {kind.source: self._source}
        if kind is PROMPT:
            fields["Model"] = self._model
        if kind is SERVICE:
            fields["JSON key"] = self._key
        self._described: tuple[NewSuite, str] | None = None
        super().__init__(kind.title, "goes on", fields | {"Question": self._question, "Must contain": self._expected})
        if source:
            self.move(1)

    def _new_suite(self) -> NewSuite:
        source = self._source.text
        return NewSuite(
            prompt=source if self._kind is PROMPT else None,
            python=source if self._kind is FUNCTION else None,
            url=source if self._kind is SERVICE else None,
            model=(self._model.text or None) if self._kind is PROMPT else None,
            question=self._question.text or None,
            must_contain=self._expected.text or None,
            field=self._key.text or "message",
        )

    def _call(self) -> str:
        """Raises BadInput where the suite can't be made."""
        new = self._new_suite()
        if self._described is None or self._described[0] != new:
            self._described = new, starting.describe_call(self.panel.results.root, new)
        return self._described[1]

    def outcome(self) -> Text:
        if self.cursor is self._source:
            return Text("Paths start at this folder." if self._kind is not SERVICE else " ", "dim")
        if self.cursor is self._key:
            return Text("The key of the request's JSON body that carries the question.", "dim")
        return plain(f"It will call {self._call()}.", "dim")

    def submit(self) -> None:
        if not self._source.text:
            self.go_to(self._source)
            raise bad(f"Give the {self._kind.source.lower()}", f"It is like {self._kind.example}.")
        call = self._call()
        if self.cursor is not self._expected:
            self.move(1)
        elif not self._question.text:
            self.go_to(self._question)
            raise bad("Give a first question")
        else:
            self._then(self._new_suite(), call)
