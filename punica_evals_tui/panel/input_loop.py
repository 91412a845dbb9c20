"""Keys and clicks, handled strictly one after another.

Textual hands each event to a widget's own queue, so in a burst a key can reach a screen that the key
before it has already closed. Here each event's action ends, and any screen that it opened is ready,
before the next event is looked at.
"""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from textual import events
from textual.app import App
from textual.errors import NoWidget
from textual.reactive import var
from textual.screen import Screen
from textual.widget import Widget

from punica_evals_tui.datatypes.errors import BadInput, Unfinished
from punica_evals_tui.display.text import plain
from punica_evals_tui.panel.keys import Action, Group, actions_of, key, key_name
from punica_evals_tui.panel.widgets.pane import Pane
from punica_evals_tui.panel.widgets.parts import Click, Clickable, Field, Label, Movable

# The errors that are shown as a message, after which the panel goes on.
REPORTED = (BadInput, Unfinished, OSError)
# About how long a person takes to notice that the screen has changed.
REACTION_SECONDS = 0.4

_DOUBLE_CLICK_SECONDS = 0.4
_RIGHT_BUTTON = 3
_WHEEL_LINES = 3
_ALL_THE_WAY = 1_000_000_000
_MESSAGE_SECONDS, _ERROR_SECONDS = 5, 10
# These reach the app from a dialog, and while one types.
_ALWAYS = ("ctrl+q", "ctrl+c")


class KeyedScreen(Screen[None], inherit_bindings=False):
    """A place or a dialog. Its keys come from `@key`, and it can draw itself from its state at any time."""

    AUTO_FOCUS = ""
    # A dialog has the keyboard to itself.
    IS_DIALOG = False

    def __init__(self) -> None:
        super().__init__()
        # Each screen composes this, so that what the app says shows over a dialog too.
        self.message_line = Label(id="message")

    @property
    def cursor(self) -> Widget | None:
        """The widget that the keys move in, or that typing goes to."""
        return None

    def redraw(self) -> None:
        """Called after every key and click, and whenever the data changes."""

    def typed(self) -> None:
        """Called when a key has changed a field's text."""

    def action_for_key(self, name: str) -> Callable[[], object] | None:
        """For a key that no binding takes."""
        return None

    def clicked_outside(self) -> None:
        """Called for a click on none of its widgets."""

    def on_mount(self) -> None:
        # Before the first frame, so that a screen appears complete.
        self.redraw()

    def move(self, lines: int) -> None:
        if isinstance(self.cursor, Movable):
            self.cursor.move(lines)

    @property
    def page_size(self) -> int:
        return max(self.cursor.size.height - 2, 1) if self.cursor else 1

    @key("j down", "Down", Group.MOVE)
    def move_down(self) -> None:
        self.move(1)

    @key("k up", "Up", Group.MOVE)
    def move_up(self) -> None:
        self.move(-1)

    @key("pagedown ctrl+d", "A page down", Group.MOVE)
    def page_down(self) -> None:
        self.move(self.page_size)

    @key("pageup ctrl+u", "A page up", Group.MOVE)
    def page_up(self) -> None:
        self.move(-self.page_size)

    @key("home", "To the start", Group.MOVE)
    def move_to_start(self) -> None:
        self.move(-_ALL_THE_WAY)

    @key("end G", "To the end", Group.MOVE)
    def move_to_end(self) -> None:
        self.move(_ALL_THE_WAY)


class InputLoop(App[None], inherit_bindings=False):
    """The part of the app that turns keys and clicks into actions, and says what came of them."""

    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False

    # A line over the footer, which goes away by itself.
    message = var("", init=False)

    def __init__(self) -> None:
        super().__init__()
        # The objects whose keys work in every place.
        self.key_owners: Sequence[object] = [self]
        # When the event that is being handled was made, by `time.monotonic`.
        self.event_time = 0.0
        self.message_is_error = False
        self._message_time = 0.0
        self._opening: list[Awaitable[object]] = []
        self._last_click = (0.0, -1, -1)

    @property
    def top(self) -> KeyedScreen:
        assert isinstance(self.screen, KeyedScreen)
        return self.screen

    @property
    def field(self) -> Field | None:
        """The field that typing goes to, if any."""
        return cursor if isinstance(cursor := self.top.cursor, Field) else None

    def tell(self, message: str, *, error: bool = False) -> None:
        self.message_is_error, self._message_time = error, time.monotonic()
        self.message = message
        self.set_timer(_ERROR_SECONDS if error else _MESSAGE_SECONDS, partial(self._expire, self._message_time))

    def _expire(self, told_at: float) -> None:
        if told_at == self._message_time:
            self.message = ""

    def watch_message(self) -> None:
        self.call_next(self.redraw)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except REPORTED as error:
            self.tell(str(error), error=True)

    def bound(self) -> Iterator[Action]:
        """All that has a binding on the screen on top, whether it applies now or not."""
        return actions_of(self.top, *self.key_owners)

    def applies(self, action: Action) -> bool:
        is_shut_out = action.owner is not self.top and (self.top.IS_DIALOG or self.field is not None)
        if is_shut_out and not any(name in _ALWAYS for name in action.binding.keys):
            return False
        return action.available

    def actions(self) -> list[Action]:
        """What can be done now, in the order of the help."""
        groups = list(Group)
        return sorted(filter(self.applies, self.bound()), key=lambda action: groups.index(action.binding.group))

    def open(self, screen: KeyedScreen) -> None:
        self._opening.append(self.push_screen(screen))

    def close(self) -> None:
        """Close the screen on top, unless it is the first."""
        if len(self.screen_stack) > 1:
            self.pop_screen()
            for pane in self.screen.query(Pane):
                pane.forget_painted()

    def redraw(self) -> None:
        if self.screen_stack and (screen := self.top).is_mounted:
            with self.reporting():
                for visible in self._visible_screens():
                    visible.redraw()
            screen.message_line.set_class(self.message_is_error, "-error")
            screen.message_line.show(plain(self.message))
            wanted = screen.cursor if screen.cursor and screen.cursor.can_focus else None
            if screen.focused is not wanted:
                screen.set_focus(wanted, scroll_visible=False)

    def _visible_screens(self) -> Iterator[KeyedScreen]:
        """The place on top, and the dialogs over it."""
        for screen in reversed(self.screen_stack):
            assert isinstance(screen, KeyedScreen)
            yield screen
            if not screen.IS_DIALOG:
                return

    async def until(self, condition: Callable[[], object], seconds: float = 5.0) -> bool:
        """Let the screen work until a condition holds. No key is handled meanwhile."""
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            await asyncio.sleep(0.002)
        return bool(condition())

    async def on_event(self, event: events.Event) -> None:
        if not isinstance(event, events.InputEvent | events.Paste):
            await super().on_event(event)
            if isinstance(event, events.Resize):
                self.redraw()
        elif self.screen_stack and (action := self._action_for(event)):
            self.event_time = event.time
            # An error outlasts the rest of a burst of keys.
            if not self.message_is_error or time.monotonic() > self._message_time + 1:
                self.message = ""
            await self.act(action)

    async def act(self, action: Callable[[], object]) -> None:
        with self.reporting():
            if inspect.isawaitable(outcome := action()):
                await outcome
        if self._opening:
            while self._opening:
                await self._opening.pop()
            await self.until(lambda: self.screen.size)
        self.redraw()

    def _action_for(self, event: events.Event) -> Callable[[], object] | None:
        field = self.field
        if isinstance(event, events.Paste):
            return partial(self._type, field, event) if field else None
        if isinstance(event, events.Key):
            if field and field.takes(event):
                return partial(self._type, field, event)
            name = key_name(event)
            found = (action for action in self.bound() if name in action.binding.keys and self.applies(action))
            return next(found, None) or self.top.action_for_key(name)
        if isinstance(event, events.MouseDown | events.MouseScrollDown | events.MouseScrollUp):
            with suppress(NoWidget):
                widget, _ = self.screen.get_widget_at(*event.screen_offset)
                return self._click(widget, event) if isinstance(event, events.MouseDown) else _wheel(widget, event)
        return None

    async def _type(self, field: Field, event: events.Key | events.Paste) -> None:
        before = field.value
        await field.receive(event)
        if field.value != before:
            self.top.typed()

    def _click(self, widget: Widget, event: events.MouseDown) -> Callable[[], object] | None:
        if widget is self.screen:
            return self.top.clicked_outside
        x, y = event.screen_offset
        (then, *where), self._last_click = self._last_click, (event.time, x, y)
        double = where == [x, y] and event.time - then < _DOUBLE_CLICK_SECONDS
        if not isinstance(widget, Clickable):
            return None
        inside, meta = event.screen_offset - widget.content_region.offset, self.screen.get_style_at(x, y).meta
        return widget.clicked(Click(inside.x, inside.y, meta, event.button == _RIGHT_BUTTON, double))


def _wheel(widget: Widget, event: events.MouseEvent) -> Callable[[], object] | None:
    lines = _WHEEL_LINES if isinstance(widget, Pane) else 1
    down = isinstance(event, events.MouseScrollDown)
    return partial(widget.move, lines if down else -lines) if isinstance(widget, Movable) else None
