"""The keys that change files: the editor, a new case, a label, the baseline and the starters."""

from functools import partial

from textual.app import SuspendNotSupported

from punica_evals_tui.datatypes.errors import Place, bad
from punica_evals_tui.datatypes.jsontext import Json, readable
from punica_evals_tui.datatypes.starters import KINDS
from punica_evals_tui.display import figures
from punica_evals_tui.panel.actions.base import Selecting, on_case, on_run, on_suite
from punica_evals_tui.panel.bindings import Group, key
from punica_evals_tui.panel.pages.runs import run_name


class EditingKeys(Selecting):
    """Each imports what it needs when it is first used, so that the panel opens without it."""

    def show_in_tree(self, suite_id: str, case_id: str | None = None) -> None:
        raise NotImplementedError

    def edit(self, place: Place) -> None:
        from punica_evals_tui.panel.editor import editor_command, run_editor

        path = self.results.root / place.file
        if not path.parent.is_dir() or place.file == "builtin":
            raise bad("The built-in suite can't be edited", "`punica-evals import builtin` copies it.")
        try:
            command = editor_command(path, place.line)
            with self.suspend():
                failure = run_editor(command)
        except (ValueError, SuspendNotSupported) as error:
            failure = str(error)
        if failure:
            self.tell(f"$EDITOR can't be started: {failure}", error=True)
        self.reload()

    @key("p", "Open the prompt in $EDITOR", short="Prompt", when=on_suite)
    def edit_prompt(self) -> None:
        from punica_evals_tui.operations.editing import place_of_prompt

        self.need_datasets()
        self.edit(place_of_prompt(self.results, self.selected().suite_id))

    @key("e", "Open it, or the error, in $EDITOR", short="Edit", when=lambda app: on_suite(app) or app.has_evals_file)
    def edit_selected(self) -> None:
        broken = next((problem.place for problem in self.problems if problem.place), None)
        if place := broken or self.view.edit_place():
            self.edit(place)

    @key("C", "Copy the answer", short="Copy", when=on_case)
    def copy_answer(self) -> None:
        if not (answers := self.view.answers()):
            raise bad("There is no answer here to copy")
        sample = answers[0].sample
        value = sample.output if sample.error is None else sample.error
        text = (value if isinstance(value, str) else readable(value, 2)).encode(errors="replace").decode()
        self.copy_to_clipboard(text)
        self.tell(f"Sent {len(text):,} characters to the terminal's clipboard.")

    @key("+", "Add a case", short="Add case", when=on_suite)
    def add_case(self) -> None:
        from punica_evals_tui.panel.dialogs.new_case import NewCaseForm

        self.need_datasets()
        suite = self.results.suite(self.selected().suite_id)
        self.open(NewCaseForm(suite, suite.dataset.cases.get(self.view.case_id or ""), partial(self._append, suite.id)))

    def _append(self, suite_id: str, line: dict[str, Json]) -> None:
        from punica_evals_tui.operations.editing import append_case

        place = append_case(self.results, suite_id, line)
        self.reload()
        self.show_in_tree(suite_id, line["id"])
        self.tell(f"Added at {place}. r tries it.")

    @key("l", "Label the run", short="Label", when=on_run)
    def label_run(self) -> None:
        from punica_evals_tui.panel.dialogs.prompt import Prompt, Question

        header = (self.view.shown_run() or self.selected_run()[1]).header
        self.open(Prompt(Question(f"Label of run {header.id}", header.label, partial(self._label, header.id))))

    def _label(self, run_id: str, label: str) -> None:
        from punica_evals_tui.operations.history import label_run

        label_run(self.results.bench, run_id, label)
        self.reload()

    # Not where answers are decided, as `b` is next to `n`.
    @key("b", "Make the run the baseline", short="Baseline", when=lambda app: on_run(app) and not app.view.DECIDES)
    def make_baseline(self) -> None:
        from punica_evals_tui.operations.history import make_baseline

        state = self.selected_run()[1].of_variant(None)
        if state.setup.some_cases:
            raise bad("A trial of some cases can't be the baseline", "W runs the whole suite.")
        make_baseline(self.results.bench, [state])
        self.facts.outdate()
        self.changed()
        self.tell(f"The baseline of {state.id} is now {run_name(state)} ({figures.verdict_word(state.result)[0]}).")

    @key("X", "Discard the pending note", when=lambda app: app.notes)
    def discard_note(self) -> None:
        self.tell(f"Discarded the note: {self.notes.popitem()[1].text}")
        self.changed()

    @key("i", "Create the starter", Group.PANEL, "Create the starter", when=lambda app: not app.has_evals_file)
    def create_plain_starter(self) -> None:
        self.create_starter(None)

    @key("i", "Add a starter of another kind", Group.PANEL, when=lambda app: len(app.screen_stack) == 1)
    def choose_starter(self) -> None:
        from punica_evals_tui.panel.dialogs.choice import Choice, Option

        kinds = enumerate(KINDS.items(), 1)
        options = [Option(str(n), kind, partial(self.create_starter, kind), about) for n, (kind, about) in kinds]
        self.open(Choice("Add a starter to this workspace", options))

    def create_starter(self, kind: str | None) -> None:
        from punica_evals_tui.operations.starting import create_starter

        started = create_starter(self.results.root, kind)
        self.reload()
        if kind in self.results.runs:
            self.show_in_tree(kind)
        if started.notes:
            self.tell(" ".join(started.notes))
