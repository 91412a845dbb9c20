"""The dialogs that many keys share: a list to pick from, a question, a line to type, and a page to read."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalGroup
from textual.geometry import Offset
from textual.widget import Widget

from punica_evals_tui.display.text import line, plain
from punica_evals_tui.panel.input_loop import REACTION_SECONDS, REPORTED, KeyedScreen
from punica_evals_tui.panel.keys import Group, key, key_label
from punica_evals_tui.panel.session import Session
from punica_evals_tui.panel.widgets.choices import Options
from punica_evals_tui.panel.widgets.pane import Pane
from punica_evals_tui.panel.widgets.parts import KEY_STYLE, Field, Label

_NARROWEST_QUESTION = 64


class Dialog(KeyedScreen):
    """A box with a title, and a hint about its keys, over the place that opened it."""

    IS_DIALOG = True

    def __init__(self, title: str, hint: str) -> None:
        super().__init__()
        self.box = VerticalGroup(id="box")
        self.retitle(title, hint)
        self._deaf_until = 0.0
        self._parts: Sequence[Widget] = ()
        self._cursor: Widget | None = None

    def hold(self, *parts: Widget, cursor: Widget | None = None) -> None:
        """The box's widgets, from the top, and the one that gets the keys."""
        self._parts, self._cursor = parts, cursor

    @property
    def cursor(self) -> Widget | None:
        return self._cursor

    @property
    def panel(self) -> Session:
        assert isinstance(self.app, Session)
        return self.app

    def retitle(self, title: str, hint: str) -> None:
        self.box.border_title, self.box.border_subtitle = line(title, "bold"), line(hint)

    def compose(self) -> ComposeResult:
        with self.box:
            yield from self._parts
        yield self.message_line

    def came_unasked(self) -> None:
        """It opens by itself and not on a key, so a key that is on its way was meant for something else."""
        self._deaf_until = time.monotonic() + REACTION_SECONDS

    def finish(self, then: Callable[[], object]) -> object:
        """Close the box, and act on what is under it."""
        if self.panel.event_time < self._deaf_until:
            return None
        self.panel.close()
        return then()

    @key("escape q", "Close", Group.PANEL)
    def cancel(self) -> None:
        self.panel.close()

    def clicked_outside(self) -> None:
        self.cancel()


class Option(NamedTuple):
    """One thing to pick, by its key or with Enter."""

    key: str
    title: str
    action: Callable[[], object]
    remark: str = ""


class Choice(Dialog):
    """Each option shows its key, so that a menu teaches the keyboard."""

    def __init__(self, title: str, options: Sequence[Option], question: str = "", at: Offset | None = None) -> None:
        """`at` puts the box beside a row, and not in the middle."""
        super().__init__(title, "Enter picks · Esc closes")
        self._options, self._at = options, at
        key_width = max(len(option.key) for option in options) + 2
        title_width = max(cell_len(option.title) for option in options) + 2
        lines = [
            line(one.key.ljust(key_width), KEY_STYLE) + line(one.title.ljust(title_width)) + line(one.remark, "dim")
            for one in options
        ]
        self._question, self._list = Label(plain(question), id="question"), Options(lines, self.pick)
        self._width = max(*(text.cell_len + 6 for text in lines), _NARROWEST_QUESTION if question else 0)
        self.set_class(at is not None, "-beside")
        self.hold(self._question, self._list, cursor=self._list)

    def redraw(self) -> None:
        room, around = self.app.size, 7 if self._question.text else 2
        width, height = min(self._width, room.width), max(min(len(self._options), room.height - around), 1)
        self.box.styles.width, self._list.styles.height = width, height
        if self._at is not None:
            self.box.styles.offset = min(self._at.x, room.width - width), min(self._at.y, room.height - height - 2)

    @key("enter", "Pick this one")
    def pick(self) -> object:
        return self.finish(self._options[self._list.highlighted or 0].action)

    def action_for_key(self, name: str) -> Callable[[], object] | None:
        picked = next((option for option in self._options if option.key == key_label(name)), None)
        return partial(self.finish, picked.action) if picked else None


class Confirm(Dialog):
    """Shows what is about to happen. Only `y` goes ahead, so that an Enter too many does no harm."""

    def __init__(self, question: str, about: Text, verb: str, action: Callable[[], object]) -> None:
        super().__init__(question, f"y {verb} · n cancels")
        self._action = action
        self.hold(Label(about, id="about"))

    @key("y", "Go ahead")
    def go_ahead(self) -> object:
        return self.finish(self._action)

    @key("n", "Cancel")
    def refuse(self) -> None:
        self.finish(lambda: None)


class Question(NamedTuple):
    """What a text is for, what it is so far, and what keeps it."""

    title: str
    text: str
    keep: Callable[[str], object]
    # What to show under the text as it is typed.
    advice: Callable[[str], Text] | None = None


class Ask(Dialog):
    """One line of text. With a second question, Tab gives the text to that one. A text that is refused stays."""

    def __init__(self, questions: Sequence[Question], offered: Sequence[str] = ()) -> None:
        """↑ and ↓ go through the `offered` texts."""
        super().__init__("", "")
        self._question, self._other = questions[0], questions[1] if questions[1:] else None
        self._offered = offered
        self._field, self._under = Field(self._question.text), Label(id="under")
        self._refusal: Text | None = None
        self.hold(self._field, self._under, cursor=self._field)

    def redraw(self) -> None:
        other = f"Tab: {self._other.title[0].lower()}{self._other.title[1:]} · " if self._other else ""
        self.retitle(self._question.title, f"{other}Enter keeps it · Esc cancels")
        advice = self._question.advice
        self._under.show(self._refusal or (advice(self._field.text) if advice else None))

    def typed(self) -> None:
        self._refusal = None

    def move(self, lines: int) -> None:
        texts = ["", *self._offered]
        if self._offered:
            at = texts.index(self._field.text) if self._field.text in texts else 0
            self._field.put(texts[(at + lines) % len(texts)])

    @key("tab", "Give the text to the other one")
    def switch(self) -> None:
        if self._other:
            if self._field.text == self._question.text:
                self._field.put(self._other.text)
            self._question, self._other = self._other, self._question

    @key("enter", "Keep it")
    def keep(self) -> None:
        try:
            self._question.keep(self._field.text)
        except REPORTED as error:
            self._refusal = plain(str(error), "red")
            return
        # Keeping the text may have led elsewhere.
        if self.panel.top is self:
            self.panel.close()


class Page(Dialog):
    """Something to read, such as the help or a report."""

    def __init__(self, title: str, content: Callable[[int], RenderableType]) -> None:
        """`content` gets the width that it may fill. It is made again when the data changes."""
        super().__init__(title, "j k scroll · Esc closes")
        self._content, self._pane = content, Pane(id="page", more="more")
        self.hold(self._pane, cursor=self._pane)

    def redraw(self) -> None:
        self._pane.show("page", self.panel.version, lambda: self._content(self._pane.size.width))

    @key("space", "A page down", Group.MOVE)
    def next_page(self) -> None:
        self.page_down()

    @key("? enter", "Close", Group.PANEL)
    def close_page(self) -> None:
        self.cancel()
