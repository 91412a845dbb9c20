"""Keys and clicks, handled strictly one after another.

Textual hands each event to a widget's own queue, so in a burst a key can reach a screen that the key
before it has already closed. Here each event's action ends, and any screen that it opened is ready,
before the next event is looked at.
"""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import ClassVar, cast

from textual import events
from textual.app import App
from textual.errors import NoWidget
from textual.screen import Screen

from punica_evals_tui.datatypes.errors import BadInput, Unfinished
from punica_evals_tui.panel.bindings import Action, actions_of, key_name
from punica_evals_tui.panel.widgets.field import Field
from punica_evals_tui.panel.widgets.pointer import Click, Pointable

# The errors that are shown as a message, after which the panel goes on.
REPORTED = (BadInput, Unfinished, OSError)

_DOUBLE_CLICK_SECONDS = 0.4
_RIGHT_BUTTON = 3
_WHEEL_LINES = 3
# These reach the app from a dialog, and while one types.
_ALWAYS = ("ctrl+q", "ctrl+c")


class KeyedScreen(Screen[None], inherit_bindings=False):
    """A screen or a dialog whose keys come from `@key`, and which can draw itself from its state at any time."""

    AUTO_FOCUS = ""
    # Whether the app's own keys work on it.
    WITH_APP_KEYS: ClassVar[bool] = True

    @property
    def loop(self) -> "InputLoop":
        return cast("InputLoop", self.app)

    @property
    def field(self) -> Field | None:
        """The field that typing goes to, if any."""
        return None

    def redraw(self) -> None:
        """Called after every key and click, and whenever the data changes."""

    def uncovered(self) -> None:
        """Called when the screen over it has closed."""

    def typed(self) -> None:
        """Called when a key has changed the field's text."""

    def action_for_key(self, name: str) -> Callable[[], object] | None:
        """For a key that no binding takes."""
        return None

    def field_clicked(self, field: Field) -> None:
        """Called for a click on one of its fields."""

    def clicked_outside(self) -> None:
        """Called for a click on none of its widgets."""

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.ScreenResume):
            event.refresh_styles = False  # its widgets were styled as they were mounted
        await super().on_event(event)

    def on_mount(self) -> None:
        # Before the first frame, so that a screen appears complete.
        self.redraw()


class InputLoop(App[None], inherit_bindings=False):
    """The part of the app that turns keys and clicks into actions."""

    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        # Neither is used, and each would add a widget to every screen.
        self._disable_tooltips = self._disable_notifications = True
        # When the event that is being handled was made, by `time.monotonic`.
        self.event_time = 0.0
        self._opening: list[Awaitable[object]] = []
        self._last_click = (0.0, -1, -1)

    @property
    def top(self) -> KeyedScreen:
        assert isinstance(self.screen, KeyedScreen)
        return self.screen

    def tell(self, message: str, *, error: bool = False) -> None:
        raise NotImplementedError

    def input_arrived(self) -> None:
        """Called before the action of each key or click."""

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except REPORTED as error:
            self.tell(str(error), error=True)

    def actions(self) -> list[Action]:
        """What can be done on the screen on top. A key that is bound twice counts once."""
        taken: set[str] = set()
        found = []
        for action in actions_of(self.top, self):
            keys = action.binding.keys
            if self._reaches(action) and not (keys and keys[0] in taken) and action.available:
                taken.update(keys)
                found.append(action)
        return found

    def _reaches(self, action: Action) -> bool:
        if action.owner is self.top or (self.top.WITH_APP_KEYS and self.top.field is None):
            return True
        return any(name in _ALWAYS for name in action.binding.keys)

    def open(self, screen: KeyedScreen) -> None:
        self._opening.append(self.push_screen(screen))

    def close(self) -> None:
        """Close the screen on top, unless it is the first."""
        if len(self.screen_stack) > 1:
            self.pop_screen()
            self.top.uncovered()

    def redraw(self) -> None:
        if self.screen_stack and (screen := self.top).is_mounted:
            screen.redraw()
            if screen.focused is not screen.field:
                screen.set_focus(screen.field, scroll_visible=False)

    async def until(self, condition: Callable[[], object], seconds: float = 2.0) -> bool:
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
            self.input_arrived()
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
        field = self.top.field
        if isinstance(event, events.Paste):
            return partial(self._type, field, event) if field else None
        if isinstance(event, events.Key):
            if field and field.takes(event):
                return partial(self._type, field, event)
            name = key_name(event)
            bound = (action for action in actions_of(self.top, self) if name in action.binding.keys)
            found = next((action for action in bound if self._reaches(action) and action.available), None)
            return found or self.top.action_for_key(name)
        if isinstance(event, events.MouseDown | events.MouseScrollDown | events.MouseScrollUp):
            return self._pointer_action(event)
        return None

    async def _type(self, field: Field, event: events.Key | events.Paste) -> None:
        before = field.value
        await field.receive(event)
        if field.value != before:
            self.top.typed()

    def _pointer_action(self, event: events.MouseEvent) -> Callable[[], object] | None:
        x, y = event.screen_offset
        with suppress(NoWidget):
            widget, _ = self.screen.get_widget_at(x, y)
            if not isinstance(event, events.MouseDown):
                lines = _WHEEL_LINES if isinstance(event, events.MouseScrollDown) else -_WHEEL_LINES
                return partial(widget.wheeled, lines) if isinstance(widget, Pointable) else None
            if widget is self.screen:
                return self.top.clicked_outside
            if isinstance(widget, Field):
                return partial(self.top.field_clicked, widget)
            (then, *where), self._last_click = self._last_click, (event.time, x, y)
            double = where == [x, y] and event.time - then < _DOUBLE_CLICK_SECONDS
            if isinstance(widget, Pointable):
                inside = event.screen_offset - widget.content_region.offset
                return widget.clicked(Click(*inside, right=event.button == _RIGHT_BUTTON, double=double))
        return None
