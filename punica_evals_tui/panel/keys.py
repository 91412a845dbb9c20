"""Keys are declared on the methods that they call. The footer, help, menu and palette are made from them."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import cache
from typing import TypeVar

from textual import events

from punica_evals_tui.datatypes.errors import BadInput

Method = TypeVar("Method", bound=Callable[..., object])
_SIGNS = {"down": "↓", "up": "↑", "left": "←", "right": "→", "escape": "Esc", "pagedown": "PgDn", "pageup": "PgUp"}


class Group(Enum):
    """The headings of the help, in order. The menu lists the first three."""

    SELECTION = "What is selected"
    RUN = "Run"
    GO = "Go to"
    MOVE = "Move"
    PANEL = "The panel"


@dataclass(frozen=True)
class Binding:
    """What some keys do. One with no key is reached through the menu and the palette."""

    keys: tuple[str, ...]
    title: str
    group: Group
    # The word that the footer shows.
    short: str
    when: Callable[..., object] | None
    method: str


@dataclass(frozen=True)
class Action:
    """A binding, with the object that has it."""

    binding: Binding
    owner: object

    @property
    def available(self) -> bool:
        with suppress(BadInput):  # a damaged run record
            return self.binding.when is None or bool(self.binding.when(self.owner))
        return False

    @property
    def key(self) -> str:
        """Its first key, as a person would write it."""
        return key_label(self.binding.keys[0]) if self.binding.keys else ""

    def __call__(self) -> object:
        return getattr(self.owner, self.binding.method)()


def key(
    keys: str, title: str, group: Group = Group.SELECTION, short: str = "", when: Callable[..., object] | None = None
) -> Callable[[Method], Method]:
    """Bind keys, separated by spaces, to a method. `when` gets the method's owner, and says if the keys apply now."""

    def bind(method: Method) -> Method:
        vars(method)["binding"] = Binding(tuple(keys.split()), title, group, short, when, method.__name__)
        return method

    return bind


@cache
def bindings_of(kind: type) -> list[Binding]:
    members = (member for base in kind.__mro__ for member in vars(base).values() if callable(member))
    return [member.binding for member in members if isinstance(getattr(member, "binding", None), Binding)]


def actions_of(*owners: object) -> Iterator[Action]:
    for owner in owners:
        kind: type = type(owner)
        yield from (Action(binding, owner) for binding in bindings_of(kind))


def key_name(event: events.Key) -> str:
    return event.character if event.is_printable and event.character and event.key != "space" else event.key


def key_label(name: str) -> str:
    return _SIGNS.get(name) or (name if len(name) == 1 or "+" in name else name.capitalize())
