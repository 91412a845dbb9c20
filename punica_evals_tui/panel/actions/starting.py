"""`i`: from nothing to a first scored answer. Nothing is overwritten, and `u` takes back all that was written."""

from functools import partial

from rich.text import Text

from punica_evals_tui.datatypes.runs import RunOptions
from punica_evals_tui.display.text import line, lines, plain
from punica_evals_tui.operations import starting
from punica_evals_tui.operations.starting import NewSuite, Started
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.operations.worker import Order
from punica_evals_tui.panel.actions.running import Running
from punica_evals_tui.panel.dialogs.basic import Ask, Choice, Confirm, Option, Page, Question
from punica_evals_tui.panel.dialogs.new_suite import FUNCTION, PROMPT, SERVICE, Kind, OwnSuiteForm

_MOST_OPTIONS = 8


class NewSuiteSteps:
    """Each step opens a dialog, which leads to the next."""

    def __init__(self, running: Running) -> None:
        self._running, self._panel, self._root = running, running.panel, running.panel.results.root

    def ask_what(self) -> None:
        own = [PROMPT, FUNCTION, SERVICE]
        options = [Option(str(n), k.title, partial(self._ask_source, k), k.remark) for n, k in enumerate(own, 1)]
        options.append(Option("4", "A file to import", self._ask_file, "cases in a table, a log, a promptfoo config"))
        options.append(Option("5", "An example", self._ask_example, "a small suite that runs as it is"))
        question = "What do you want to measure? Nothing is called until you say yes."
        self._panel.open(Choice("A new suite", options, question))

    # One's own prompt, function or service

    def _ask_source(self, kind: Kind) -> None:
        found = [] if kind is SERVICE else starting.candidates(self._root)
        found = [name for name in found if (":" in name) == (kind is FUNCTION)][:_MOST_OPTIONS]
        if not found[1:]:
            self._ask_details(kind, found[0] if found else "")
            return
        options = [Option(str(n), name, partial(self._ask_details, kind, name)) for n, name in enumerate(found, 1)]
        other = Option("0", "Another one", partial(self._ask_details, kind, ""))
        self._panel.open(Choice(kind.title, [*options, other], "Which one?"))

    def _ask_details(self, kind: Kind, source: str) -> None:
        model = next(iter(starting.models_on_offer(self._root)), "")
        self._panel.open(OwnSuiteForm(kind, source, model, self._ask_to_call))

    def _ask_to_call(self, new: NewSuite, call: str) -> None:
        written = Text("The suite and its first case are written under .punica/.", "dim")
        about = lines(plain(f"It calls {call}."), line(f"The question: {new.question}"), written)
        self._panel.open(Confirm("Make one call?", about, "makes the call", partial(self._create_and_run, new)))

    def _create_and_run(self, new: NewSuite) -> None:
        started = starting.create_own_suite(self._root, new)
        self._show(started)
        if suite_id := started.suite:
            # Until the answer's field is picked, the whole reply is scored, and that must not be the baseline.
            order = Order("run", [suite_id], RunOptions(no_baseline=True))
            self._running.start(order, [suite_id], lambda _: self._ask_answer_field(suite_id))

    def _ask_answer_field(self, suite_id: str) -> None:
        """Where the reply is an object, the checks need to be told which of its fields is the answer."""
        runs = self._panel.results.runs.get(suite_id)
        if not (runs and (state := runs.latest) and (samples := state.latest_samples(1))):
            return
        if samples[0].error is not None:
            self._panel.tell("The call failed. e opens the suite, and r tries it again.", error=True)
            return
        if not (fields := starting.answer_fields(samples[0].output)):
            self._show_answer(suite_id)
            return
        options = [
            Option(str(n) if n < 10 else "", path, partial(self._pick_field, state, path), text)
            for n, (path, text) in enumerate(fields[:100], 1)
        ]
        self._panel.open(choice := Choice("The reply", options, "Which of its fields is the answer?"))
        choice.came_unasked()

    def _pick_field(self, state: SuiteState, path: str) -> None:
        self._panel.wrote_files(f"picked the field {path}", starting.set_output(self._root, state.id, path))
        order = Order("rescore", [state.id], state.header.options, state.header.id)
        self._running.start(order, [state.id], lambda _: self._show_answer(state.id))

    def _show_answer(self, suite_id: str) -> None:
        suite = self._panel.suite(suite_id)
        if suite and self._panel.top is self._running.home:
            self._running.go_home(suite_id, next(iter(suite.dataset.cases), None))
            self._panel.tell("That is your first answer. + adds a case, and r on the suite runs them all.")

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
