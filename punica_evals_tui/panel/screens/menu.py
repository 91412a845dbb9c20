from typing import ClassVar, NamedTuple

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.geometry import Offset
from textual.screen import ModalScreen
from textual.widgets import OptionList


class MenuItem(NamedTuple):
    key: str
    title: str
    action: str


class Menu(ModalScreen[str | None]):
    """A row's actions, each with its key, so that the menu teaches the keyboard."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,m,q", "dismiss")]

    def __init__(self, items: list[MenuItem], at: Offset) -> None:
        super().__init__()
        self._items, self._at = items, at

    def compose(self) -> ComposeResult:
        pad = max(len(item.key) for item in self._items) + 2
        options = OptionList(
            *(Text.assemble((item.key.ljust(pad), "bold magenta"), item.title) for item in self._items)
        )
        options.styles.width = pad + max(len(item.title) for item in self._items) + 4
        options.styles.offset = self._at + Offset(0, 1)
        yield options

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(self._items[event.option_index].action)

    def on_key(self, event: events.Key) -> None:
        options = self.query_one(OptionList)
        if event.key in ("j", "k"):
            (options.action_cursor_down if event.key == "j" else options.action_cursor_up)()
        elif action := next((item.action for item in self._items if item.key == event.character), None):
            event.stop()
            self.dismiss(action)

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.dismiss()
