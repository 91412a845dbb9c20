"""Fields to fill in and switches to set, with a line under them that says what Enter would do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rich.text import Text
from textual.containers import HorizontalGroup
from textual.widgets import Static

from punica_evals_tui.display.text import line, plain, shorten
from punica_evals_tui.panel.dialogs.basic import Dialog
from punica_evals_tui.panel.input_loop import REPORTED
from punica_evals_tui.panel.keys import Group, key
from punica_evals_tui.panel.widgets.choices import Options
from punica_evals_tui.panel.widgets.parts import Field, Label

# The border, the outcome and the space around it.
_OTHER_LINES = 8
_NAME_WIDTH = 12


@dataclass(eq=False)
class Switch:
    """An option that is on or off."""

    title: str
    remark: str = ""
    on: bool = False

    def line(self) -> Text:
        box = ("[x] ", "bold green") if self.on else ("[ ] ", "dim")
        return Text.assemble(box, line(self.title), "  ", line(self.remark, "dim"))


class Form(Dialog):
    """The arrows and Tab go from one field or switch to the next."""

    def __init__(self, title: str, verb: str, fields: Mapping[str, Field], switches: Sequence[Switch] = ()) -> None:
        super().__init__(title, f"Tab moves · {'Space ticks · ' if switches else ''}Enter {verb} · Esc cancels")
        self._fields, self._switches = list(fields.values()), switches
        self._list = Options([switch.line() for switch in switches], self._switch_clicked)
        self._outcome = Label(id="outcome")
        self._at = 0
        # Why Enter was refused, until something is changed.
        self._refusal: Text | None = None
        rows = []
        for name, field in fields.items():
            field.when_clicked = self.go_to
            rows.append(HorizontalGroup(Static(shorten(name, _NAME_WIDTH), markup=False, classes="name"), field))
        self.hold(*rows, self._list, self._outcome)

    def outcome(self) -> Text:
        """What Enter would do. An error that it raises shows in its place."""
        raise NotImplementedError

    def submit(self) -> object:
        """Act on the form. An error that it raises is shown in the form, which stays open."""
        raise NotImplementedError

    @property
    def cursor(self) -> Field | Options:
        return self._fields[self._at] if self._at < len(self._fields) else self._list

    def redraw(self) -> None:
        room = max(self.app.size.height - len(self._fields) - _OTHER_LINES, 1)
        self._list.styles.height = min(len(self._switches), room)
        self._list.display = bool(self._switches)
        self._list.highlighted = self._at - len(self._fields) if self.cursor is self._list else None
        try:
            self._outcome.show(self._refusal or self.outcome())
        except REPORTED as error:
            self._outcome.show(plain(str(error), "yellow"))

    def typed(self) -> None:
        self._refusal = None

    def move(self, lines: int) -> None:
        self._at = (self._at + (1 if lines > 0 else -1)) % (len(self._fields) + len(self._switches))

    def go_to(self, field: Field) -> None:
        self._at = self._fields.index(field)

    def _switch_clicked(self) -> None:
        self._at = len(self._fields) + (self._list.highlighted or 0)
        self.tick()

    @key("tab", "Next", Group.MOVE)
    def next_entry(self) -> None:
        self.move(1)

    @key("shift+tab", "Previous", Group.MOVE)
    def previous_entry(self) -> None:
        self.move(-1)

    @key("space x", "Tick or untick", when=lambda form: isinstance(form.cursor, Options))
    def tick(self) -> None:
        index = self._at - len(self._fields)
        switch = self._switches[index]
        switch.on = not switch.on
        self._list.replace_option_prompt_at_index(index, switch.line())
        self.typed()

    @key("enter", "Go ahead")
    def go_ahead(self) -> None:
        try:
            self.submit()
        except REPORTED as error:
            self._refusal = plain(str(error), "red")
