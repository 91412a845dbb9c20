"""The keys that change other files than a dataset: the editor, the baseline and a run's label."""

import os
import shlex
import subprocess
from functools import partial
from pathlib import Path

from textual.app import SuspendNotSupported

from punica_evals_tui.datatypes.errors import Place, bad
from punica_evals_tui.datatypes.jsontext import readable
from punica_evals_tui.display import figures
from punica_evals_tui.display.text import lines, plain
from punica_evals_tui.operations.history import label_run, make_baseline
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.operations.undoing import recording
from punica_evals_tui.panel.actions.selection import Keys
from punica_evals_tui.panel.dialogs.basic import Ask, Confirm, Question
from punica_evals_tui.panel.keys import key
from punica_evals_tui.panel.pages.runs import run_name
from punica_evals_tui.panel.session import EVALS_FILE, Write

_GOTO_FLAG = {"code", "code-insiders", "codium", "cursor", "windsurf"}
_PATH_COLON_LINE = {"subl", "zed", "hx", "helix"}
_LINE_FLAG = {"idea", "pycharm", "webstorm", "kate", "mate"}


def editor_command(path: Path, line: int | None) -> list[str]:
    """Raises ValueError for a setting with an unclosed quote."""
    command = shlex.split(os.environ.get("EDITOR") or os.environ.get("VISUAL") or "") or ["vi"]
    name, at = Path(command[0]).name, line or 1
    if name in _GOTO_FLAG:
        return [*command, "--goto", f"{path}:{at}"]
    if name in _PATH_COLON_LINE:
        return [*command, f"{path}:{at}"]
    return [*command, *(["--line", str(at)] if name in _LINE_FLAG else [f"+{at}"]), str(path)]


def _run_editor(command: list[str]) -> str | None:
    """Why it could not be started, if so. An exception would leave the app suspended, with no screen."""
    try:
        subprocess.run(command, check=False)
    except OSError as error:
        return str(error)
    except KeyboardInterrupt:
        pass
    return None


class Editing(Keys):
    """Each write can be undone."""

    def _edit(self, place: Place) -> None:
        path = self.panel.results.root / place.file
        if not path.parent.is_dir() or place.file == "builtin":
            raise bad("The built-in suite can't be edited", "`punica-evals import builtin` copies it.")
        with recording(self.panel.results.root, path) as edits:
            try:
                command = editor_command(path, place.line)
                with self.panel.suspend():
                    failure = _run_editor(command)
            except (ValueError, SuspendNotSupported) as error:
                failure = str(error)
        if failure:
            self.panel.tell(f"$EDITOR can't be started: {failure}", error=True)
        self.panel.wrote_files(f"edited {path.name}", edits)

    def has_prompt(self) -> bool:
        suite = self.panel.suite(self.inspection.suite_id) if self.on_suite() else None
        return suite is not None and suite.config.target.kind != "recorded"

    @key("p", "Edit the prompt, or the target's code, in $EDITOR", when=has_prompt)
    def edit_prompt(self) -> None:
        from punica_evals_tui.operations.editing import place_of_prompt

        self._edit(place_of_prompt(self.panel.results, self.inspection.suite_id))

    @key(
        "e",
        "Edit this suite or case, or the error, in $EDITOR",
        when=lambda keys: keys.on_suite() or keys.panel.has_evals_file,
    )
    def edit_selected(self) -> None:
        self.panel.need_datasets()
        suite = self.panel.suite(self.inspection.suite_id) if self.on_suite() else None
        if broken := next((problem.place for problem in self.panel.problems if problem.place), None):
            self._edit(broken)
        elif suite and self.case_id is not None:
            case = suite.dataset.cases.get(self.case_id)
            self._edit(suite.dataset.file.at(case.line if case else None))
        else:
            self._edit((suite and suite.place) or Place(EVALS_FILE, 1))

    @key("", "Copy the answer", when=lambda keys: keys.browser.answer)
    def copy_answer(self) -> None:
        if answer := self.browser.answer:
            value = answer.sample.output if answer.sample.error is None else answer.sample.error
            text = (value if isinstance(value, str) else readable(value, 2)).encode(errors="replace").decode()
            self.panel.copy_to_clipboard(text)
            self.panel.tell(f"Sent {len(text):,} characters to the terminal's clipboard.")

    @key("", "Label the run", when=Keys.on_finished_run)
    def label_selected_run(self) -> None:
        self.ask_for_label(self.state)

    def ask_for_label(self, state: SuiteState) -> None:
        header = state.header
        keep = partial(self._label, header.id, header.label)
        self.panel.open(Ask([Question(f"Label of run {header.id}", header.label, keep)]))

    def _label(self, run_id: str, before: str, label: str) -> None:
        def put(text: str) -> None:
            label_run(self.panel.results.bench, run_id, text)
            self.panel.reload()

        put(label)
        self.panel.wrote(Write(f'labelled the run "{label}"', partial(put, before)))

    @key("b", "Make this run the baseline", when=lambda keys: keys.on_finished_run() and not keys.on_answers())
    def make_baseline(self) -> None:
        self.ask_for_baseline(self.state.of_variant(None))

    def on_answers(self) -> bool:
        """In Awaiting, `b` would be a slip of the finger from `n`."""
        return not self.inspection.compares

    def ask_for_baseline(self, state: SuiteState) -> None:
        if state.setup.some_cases:
            raise bad("A trial of some cases can't be the baseline", "Run the whole suite first.")
        if state.result.passed or state.status != "completed":
            self._make_baseline(state)
            return
        after = "Later runs would be compared with it, so what it broke would no longer show."
        about = lines(plain(state.result.reason, "red"), plain(after))
        agree = partial(self._make_baseline, state)
        self.panel.open(Confirm("This run failed. Make it the baseline?", about, "makes it the baseline", agree))

    def _make_baseline(self, state: SuiteState) -> None:
        results = self.panel.results
        if (file := results.workspace.baseline_file) is None:
            raise bad("A baseline needs a workspace", "i makes one.")
        with recording(results.root, file.path) as edits:
            make_baseline(results.bench, [state])
        self.panel.moved_baselines.add(state.id)
        self.panel.wrote_files("moved the baseline", edits)
        word, _ = figures.verdict_word(state.result)
        self.panel.tell(f"The baseline of {state.id} is now {run_name(state)} ({word}).")
