"""What can go wrong, and the exit code of each."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum


class ExitCode(IntEnum):
    """How a command ended."""

    PASSED = 0
    FAILED = 1
    BAD_INPUT = 2
    UNFINISHED = 3
    INTERRUPTED = 130


@dataclass(frozen=True, slots=True)
class Place:
    """A file as the user knows it (relative to the root where possible), and a line in it."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True, slots=True)
class Problem:
    """What is wrong, what to do about it, and where."""

    message: str
    remedy: str = ""
    place: Place | None = None

    def __str__(self) -> str:
        text = f"{self.message.rstrip('.')}. {self.remedy}" if self.remedy else self.message
        return f"{self.place}: {text}" if self.place else text


class BadInput(Exception):
    """Bad usage or a bad file, found before any call."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = list(dict.fromkeys(problems))

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class Unfinished(Exception):
    """The run can't go on: a refused key, a spent quota, a full disk. What it has is kept."""


class ApprovalMissing(Unfinished):
    """A call needs a person, and none is here. Other calls can go on."""


class CallFailed(Exception):
    """A call that a capability made through the gateway failed."""


def bad(message: str, remedy: str = "", place: Place | None = None) -> BadInput:
    return BadInput(Problem(message, remedy, place))


@contextmanager
def collecting(problems: list[Problem]) -> Iterator[None]:
    """Gather a step's problems and carry on, so that the user gets them all in one message."""
    try:
        yield
    except BadInput as error:
        problems.extend(error.problems)


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    folded = {name.casefold(): name for name in known}
    matches = difflib.get_close_matches(word[:200].casefold(), folded, n=1, cutoff=cutoff)
    return folded[matches[0]] if matches else None


def suggest(word: str, known: Iterable[str]) -> str:
    """The remedy for a name that isn't known."""
    names = list(known)
    if match := nearest(word, names):
        return f"Did you mean '{match}'?"
    return f"Choose from: {some(names, 12)}." if names else "None is defined yet."


def some(names: Iterable[str], most: int = 5) -> str:
    listed = list(names)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def clip(text: str, most: int = 200) -> str:
    """One short line, for quoting outside text in a message."""
    line = " ".join(text[: most * 4].split())
    return line if len(line) <= most else line[: most - 3] + "..."
