"""The small widgets, most of them Textual's own, as the input loop drives them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar, NamedTuple, Protocol, runtime_checkable

from rich.cells import cell_len
from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.containers import HorizontalGroup
from textual.reactive import reactive, var
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Input, Static

from punica_evals_tui.display.text import ends, line, safe
from punica_evals_tui.panel.keys import Action

KEY_STYLE = "bold magenta"
_EDITING = {binding.key: binding.action for binding in Binding.make_bindings(Input.BINDINGS)}
_LINE_BREAK = "↵"
_COUNT_WIDTH = 22


class Click(NamedTuple):
    """A press of a mouse button, at a place inside a widget."""

    x: int
    y: int
    # The meta of the style under the pointer, by which Textual's lists and tables tell their rows apart.
    meta: dict[str, object]
    right: bool = False
    double: bool = False


@runtime_checkable
class Clickable(Protocol):
    """A widget that answers clicks. The input loop asks it directly, so that clicks keep their order among keys."""

    def clicked(self, click: Click) -> Callable[[], object] | None:
        """The action that the click asks for."""


@runtime_checkable
class Movable(Protocol):
    """A list with a cursor, or a page that scrolls."""

    def move(self, lines: int) -> None: ...


class Label(Static):
    """Wrapped text that is as high as it needs to be, and hidden when empty. It never takes markup."""

    def __init__(self, text: Text | None = None, *, id: str) -> None:
        super().__init__("", id=id, markup=False)
        self.text = Text()
        self.display = False
        self.show(text)

    def show(self, text: Text | None) -> None:
        text = text or Text()
        if (text, text.style) != (self.text, self.text.style):
            self.text, rows = text, text.plain.split("\n")
            # A new layout draws the whole screen again, so there is none where the height stays.
            keeps_height = len(rows) == self.size.height and max(map(cell_len, rows)) <= self.size.width
            self.update(text, layout=not keeps_height)
            self.display = bool(text)


class Bar(Widget):
    """One line, with a text at each end."""

    left = reactive(Text())
    right = reactive(Text())

    def render_line(self, y: int) -> Strip:
        text = ends(self.left, self.right, self.size.width)
        return Strip(text.render(self.app.console)).apply_style(self.rich_style)


class Footer(Bar):
    """A few keys that keep their places. One that doesn't apply now is dimmed."""

    def __init__(self) -> None:
        super().__init__(id="footer")
        self._places: list[tuple[range, Action]] = []

    def show(self, actions: Sequence[tuple[Action, bool]]) -> None:
        """Each action comes with whether it applies."""
        text, self._places = Text(), []
        for action, applies in actions:
            start = text.cell_len
            text.append(action.key, KEY_STYLE if applies else "dim")
            text.append(f" {action.binding.short}", "" if applies else "dim")
            if applies:
                self._places.append((range(start, text.cell_len), action))
            text.append("  ")
        text.rstrip()
        self.left = text

    def clicked(self, click: Click) -> Callable[[], object] | None:
        return next((action for place, action in self._places if click.x in place), None)


class Field(Input, inherit_css=False):
    """One line to type in. A line break in it shows as ↵."""

    COMPONENT_CLASSES: ClassVar[set[str]] = Input.COMPONENT_CLASSES

    def __init__(self, text: str = "", placeholder: str = "") -> None:
        super().__init__(_shown(text), _shown(placeholder), select_on_focus=False)
        self.cursor_blink = False
        self.when_clicked: Callable[[Field], object] | None = None
        self._given = text

    @property
    def text(self) -> str:
        return self._given if self.value == _shown(self._given) else self.value.replace(_LINE_BREAK, "\n").strip()

    def put(self, text: str) -> None:
        self._given, self.value = text, _shown(text)
        self.cursor_position = len(self.value)

    def takes(self, event: events.Key) -> bool:
        return event.is_printable or (event.key in _EDITING and event.key not in ("enter", "ctrl+c"))

    async def receive(self, event: events.Key | events.Paste) -> None:
        if isinstance(event, events.Paste):
            self.replace(_shown(event.text.replace("\r\n", "\n").replace("\r", "\n")), *self.selection)
        elif event.is_printable:
            self.replace(_shown(event.character or ""), *self.selection)
        else:
            await self.run_action(_EDITING[event.key])

    def clicked(self, click: Click) -> Callable[[], object] | None:
        return partial(self.when_clicked, self) if self.when_clicked else None


def _shown(text: str) -> str:
    return safe(text).replace("\n", _LINE_BREAK)


def hint(*parts: str) -> Text:
    """Each part starts with a key, as in "r runs it". Empty parts are left out."""
    pairs = (part.partition(" ") for part in parts if part)
    return Text(" · ", "dim").join(Text.assemble((key, f"not dim {KEY_STYLE}"), f" {does}") for key, _, does in pairs)


class FindLine(HorizontalGroup):
    """The filter of a list or the search of a page, with a status at its right. It is a field while one types."""

    typing = var(False)

    def __init__(self, placeholder: str) -> None:
        self.field, self._bar = Field(placeholder=placeholder), Bar()
        self._slash = Static("/ ", classes="slash")
        super().__init__(self._slash, self.field, self._bar)

    @property
    def text(self) -> str:
        return self.field.text.strip()

    def start(self, text: str) -> None:
        self.field.put(text)
        self.typing = True

    def show(self, text: str, when_empty: str, news: Text, count: str) -> None:
        self._slash.display = self.field.display = self.typing
        self._bar.styles.width = _COUNT_WIDTH if self.typing else "1fr"
        shown = Text.assemble(("/ ", KEY_STYLE), line(text, "bold") if text else (when_empty, "dim"))
        self._bar.left = Text() if self.typing else shown
        self._bar.right = Text.assemble("" if self.typing else news, (f"  {count}", "dim"))
