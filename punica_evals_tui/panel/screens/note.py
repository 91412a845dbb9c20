from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen
from textual.widgets import Input

from punica_evals_tui.display.text import one_line


class NoteDialog(ModalScreen[str | None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss")]

    def __init__(self, note: str) -> None:
        super().__init__()
        self._shown = one_line(note, 100_000)
        self._note = note

    def compose(self) -> ComposeResult:
        field = Input(self._shown, select_on_focus=False)
        field.border_title, field.border_subtitle = "Note", "Enter keeps it, Esc cancels"
        yield field

    def on_mount(self) -> None:
        self.set_focus(self.query_one(Input))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.dismiss(self._note if event.value == self._shown else event.value.strip())
