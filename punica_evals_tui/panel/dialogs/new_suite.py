"""`i`: from nothing to a first scored answer. Nothing is overwritten, and `u` takes back all that was written."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from rich.text import Text

from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.display.text import line, lines, plain
from punica_evals_tui.operations import starting
from punica_evals_tui.operations.starting import NewSuite, Started
from punica_evals_tui.operations.worker import Order
from punica_evals_tui.panel.actions.running import Running
from punica_evals_tui.panel.dialogs.basic import Ask, Choice, Confirm, Option, Page, Question
from punica_evals_tui.panel.dialogs.form import Form
from punica_evals_tui.panel.widgets.parts import Field

_MOST_OPTIONS = 8


class _Kind(NamedTuple):
    """One of the three things of one's own that a suite can measure."""

    title: str
    remark: str
    # The name of the field that says where it is, and what that field shows while it is empty.
    source: str
    example: str


_PROMPT = _Kind("My prompt", "a file with a prompt, and a model to send it to", "Prompt file", "prompts/system.md")
_FUNCTION = _Kind("My Python function", "it gets a question and returns the answer", "Function", "app.py:answer")
_SERVICE = _Kind("My HTTP service", "an address to POST a question to", "Address", "http://127.0.0.1:8000/chat")


class _OwnSuiteForm(Form):
    """Enter goes on to the next field, and from the last to the question whether to call."""

    def __init__(self, kind: _Kind, source: str, model: str, then: Callable[[NewSuite, str], None]) -> None:
        self._kind, self._then = kind, then
        self._source = Field(source, f"such as {kind.example}")
        self._model, self._key = Field(model, "a model's name, or local"), Field("message")
        self._question = Field(placeholder="something that your users ask")
        self._expected = Field(placeholder="text that a right answer has; empty, and you decide")
        fields = {kind.source: self._source}
        if kind is _PROMPT:
            fields["Model"] = self._model
        if kind is _SERVICE:
            fields["JSON key"] = self._key
        self._described: tuple[NewSuite, str] | None = None
        super().__init__(kind.title, "goes on", fields | {"Question": self._question, "Must contain": self._expected})
        if source:
            self.move(1)

    def _new_suite(self) -> NewSuite:
        source = self._source.text
        return NewSuite(
            prompt=source if self._kind is _PROMPT else None,
            python=source if self._kind is _FUNCTION else None,
            url=source if self._kind is _SERVICE else None,
            model=(self._model.text or None) if self._kind is _PROMPT else None,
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
            return Text("Paths start at this folder." if self._kind is not _SERVICE else " ", "dim")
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


class NewSuiteSteps:
    """Each step opens a dialog, which leads to the next."""

    def __init__(self, running: Running) -> None:
        self._running, self._panel, self._root = running, running.panel, running.panel.results.root

    def ask_what(self) -> None:
        own = [_PROMPT, _FUNCTION, _SERVICE]
        options = [Option(str(n), k.title, partial(self._ask_source, k), k.remark) for n, k in enumerate(own, 1)]
        options.append(Option("4", "A file to import", self._ask_file, "cases in a table, a log, a promptfoo config"))
        options.append(Option("5", "An example", self._ask_example, "a small suite that runs as it is"))
        question = "What do you want to measure? Nothing is called until you say yes."
        self._panel.open(Choice("A new suite", options, question))

    # One's own prompt, function or service

    def _ask_source(self, kind: _Kind) -> None:
        found = [] if kind is _SERVICE else starting.candidates(self._root)
        found = [name for name in found if (":" in name) == (kind is _FUNCTION)][:_MOST_OPTIONS]
        if not found[1:]:
            self._ask_details(kind, found[0] if found else "")
            return
        options = [Option(str(n), name, partial(self._ask_details, kind, name)) for n, name in enumerate(found, 1)]
        other = Option("0", "Another one", partial(self._ask_details, kind, ""))
        self._panel.open(Choice(kind.title, [*options, other], "Which one?"))

    def _ask_details(self, kind: _Kind, source: str) -> None:
        model = next(iter(starting.models_on_offer(self._root)), "")
        self._panel.open(_OwnSuiteForm(kind, source, model, self._ask_to_call))

    def _ask_to_call(self, new: NewSuite, call: str) -> None:
        written = Text("The suite and its first case are written under .punica/.", "dim")
        about = lines(plain(f"It calls {call}."), line(f"The question: {new.question}"), written)
        self._panel.open(Confirm("Make one call?", about, "makes the call", partial(self._create_and_run, new)))

    def _create_and_run(self, new: NewSuite) -> None:
        started = starting.create_own_suite(self._root, new)
        self._show(started)
        if suite_id := started.suite:
            self._running.start(Order("run", [suite_id]), [suite_id], partial(self._ask_answer_field, suite_id))

    def _ask_answer_field(self, suite_id: str) -> None:
        """Where the reply is an object, the checks need to be told which of its fields is the answer."""
        runs = self._panel.results.runs.get(suite_id)
        samples = runs.latest.latest_samples(1) if runs and runs.latest else []
        reply = samples[0].output if samples else None
        if not (fields := starting.answer_fields(reply)):
            self._show_answer(suite_id)
            return
        options = [
            Option(str(n) if n < 10 else "", path, partial(self._pick_field, suite_id, path), text)
            for n, (path, text) in enumerate(fields[:100], 1)
        ]
        self._panel.open(choice := Choice("The reply has several fields", options, "Which one is the answer?"))
        choice.came_unasked()

    def _pick_field(self, suite_id: str, path: str) -> None:
        self._panel.wrote_files(f"picked the field {path}", starting.set_output(self._root, suite_id, path))
        self._running.start(Order("run", [suite_id]), [suite_id], partial(self._show_answer, suite_id))

    def _show_answer(self, suite_id: str) -> None:
        suite = self._panel.suite(suite_id)
        if suite and self._panel.top is self._running.home:
            self._running.go_home(suite_id, next(iter(suite.dataset.cases), None))
            self._panel.tell("That is your first scored answer. + adds a case, and r on the suite runs them all.")

    # A file, or an example

    def _ask_file(self) -> None:
        advice = Text("CSV, JSON, JSON lines, a promptfoo config, or OpenTelemetry traces.", "dim")
        self._panel.open(Ask([Question("The file to import", "", self._import, lambda _: advice)]))

    def _import(self, path: str) -> None:
        imported = starting.import_file(self._panel.results.bench.workspace(), self._root / path, starting.Request())
        self._show(Started(imported.suite, imported.edits))
        report = plain("\n".join(imported.lines))
        self._panel.open(Page(f"Imported as {imported.suite}", lambda _: report))

    def _ask_example(self) -> None:
        kinds = [(None, "Answer a shop's customers from a prompt's facts"), *starting.KINDS.items()]
        options = [
            Option(str(n), kind or "support", partial(self._ask_model, kind), about)
            for n, (kind, about) in enumerate(kinds, 1)
        ]
        self._panel.open(Choice("Which example?", options))

    def _ask_model(self, kind: str | None) -> None:
        """A server of the user's own has no model that we could take for granted."""
        if self._panel.has_evals_file or starting.models_on_offer(self._root):
            self._add_example(kind, "")
        else:
            question = Question("Which of your server's models should answer?", "", partial(self._add_example, kind))
            self._panel.open(Ask([question]))

    def _add_example(self, kind: str | None, model: str) -> None:
        started = starting.create_starter(self._root, kind, model or None)
        self._show(started)
        if started.notes:
            self._panel.tell(" ".join(started.notes))

    def _show(self, started: Started) -> None:
        self._panel.wrote_files(f"made the suite {started.suite}", started.edits)
        self._running.go_home(started.suite)
