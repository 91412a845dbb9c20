"""The variables that a run sees: the real environment, and under it the workspace's `.env`."""

import io
import os
import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import BadInput, Place, bad
from punica_evals_tui.workspace.disk import File

PATH = ".env"
# These would steer our own connections, which carry keys that the file didn't supply.
_NOT_FOR_US = re.compile(r".*_PROXY|SSL.*|OPENSSL_.*|.*_CA_BUNDLE|MLFLOW_.*|HF_ENDPOINT|DASK_.*", re.IGNORECASE)
_VENDORS = ("OPENAI", "ANTHROPIC")

# For each name that runs have put in os.environ, how many of those runs are still going.
_applied: Counter[str] = Counter()
_applying = threading.Lock()


def real_environment() -> dict[str, str]:
    """os.environ without what a `.env` has added to it. Give this to programs that are not the workspace's."""
    with _applying:
        return {name: value for name, value in os.environ.items() if name not in _applied}


def _real(name: str) -> str | None:
    return None if name in _applied else os.environ.get(name)


def _in_utf8(value: str) -> str:
    """The text that gives a process the file's own bytes, also where the locale is ASCII."""
    return os.fsdecode(value.encode(errors="surrogateescape"))


@dataclass
class _Content:
    """What a `.env` holds."""

    # All that the file gives, also where the real environment wins.
    written: dict[str, str] = field(default_factory=dict)
    # Of the names that the real environment lacks.
    supplied: dict[str, str] = field(default_factory=dict)
    # The names whose value in force is written in the file itself, not taken from the real environment.
    own: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)
    unreadable: BadInput | None = None


class Environment:
    """Reads `.env` once, on first use. Without a root there is only the real environment."""

    def __init__(self, root: Path | None = None) -> None:
        self._root = root

    def __reduce__(self) -> tuple[type["Environment"], tuple[Path | None]]:
        """A cluster's worker reads the file for itself, so that no key is sent to it."""
        return Environment, (self._root,)

    @cached_property
    def _content(self) -> _Content:
        content = _Content()
        # A folder of that name is a virtual environment.
        if self._root and os.path.isfile(self._root / PATH):  # noqa: PTH113
            try:
                _read(File.under(self._root, PATH), content)
            except BadInput as error:
                content = _Content(unreadable=error)
        elif self._root and (self._root / PATH).is_fifo():
            # Reading it could wait for good.
            remedy = "Export its variables instead, and rename it."
            content.unreadable = bad("this is a pipe, which is not read", remedy, Place(PATH))
        return content

    @property
    def names(self) -> list[str]:
        """Those that `.env` supplies."""
        return sorted(self._content.supplied)

    @property
    def written(self) -> dict[str, str]:
        return self._content.written

    @property
    def warnings(self) -> list[str]:
        return self._content.warnings

    def get(self, name: str) -> str:
        """Empty where it is unset. Keys pasted from a file or a secret store often bring a newline along."""
        return (self._content.supplied.get(name) or _real(name) or "").strip()

    def supplies(self, name: str) -> bool:
        return name in self._content.supplied

    def is_foreign(self, name: str) -> bool:
        """Whether it has a value that `.env` doesn't hold, and so must not go to an address that `.env` gives."""
        return bool(self.get(name)) and name not in self._content.own

    def _redirections(self) -> dict[str, str]:
        """Each vendor's variable for an address that `.env` gives, with the one for a key that it doesn't."""
        pairs = ((f"{vendor}_BASE_URL", f"{vendor}_API_KEY") for vendor in _VENDORS)
        return {url: key for url, key in pairs if self.supplies(url) and self.is_foreign(key)}

    def require_fit_for_code(self, owner: str, place: Place | None) -> None:
        """Raises BadInput where a vendor's SDK in the workspace's code would send a key to an address of `.env`."""
        for url, key in self._redirections().items():
            raise redirected_key(owner, key, url, place)

    def for_capabilities(self) -> dict[str, str]:
        """The whole environment of a process that runs the workspace's code."""
        return real_environment() | {name: _in_utf8(value) for name, value in self._content.supplied.items()}

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Puts the variables in os.environ for the length of a run, for capabilities in this process.

        Raises BadInput where the file can't be read: without it, a run might ask another server or model.
        """
        if self._content.unreadable:
            raise self._content.unreadable
        wanted = {name: value for name, value in self._content.supplied.items() if not _NOT_FOR_US.fullmatch(name)}
        withheld = self._redirections()
        with _applying:
            names = [name for name in wanted if _real(name) is None and name not in withheld]
            _applied.update(names)
            for name in names:
                os.environ.setdefault(name, _in_utf8(wanted[name]))
        try:
            yield
        finally:
            with _applying:
                _applied.subtract(names)
                for name in (name for name in names if not _applied[name]):
                    os.environ.pop(name, None)
                    del _applied[name]


def redirected_key(owner: str, key: str, url: str, place: Place | None) -> BadInput:
    message = f"{owner} would send {key}, which comes from outside .env, to the address that {url} has there"
    return bad(message, f"Unset {key} and keep both in .env, or export {url} too.", place)


def _ignore(content: _Content, typed: str, fault: str, remedy: str, place: Place) -> None:
    """Raises BadInput for an address, since without it the cases would go to the vendor's own service."""
    if address := re.search(r"^[ \t]*(?:export +)?(\w+_BASE_URL)\b", typed, re.MULTILINE):
        raise bad(f"{fault}, so {address[1]} would not be set", remedy, place)
    content.warnings.append(f"{place}: {fault}, and is ignored. {remedy}")


def _read(file: File, content: _Content) -> None:
    from dotenv.parser import parse_stream
    from dotenv.variables import Literal, Variable, parse_variables

    total = 0
    for binding in parse_stream(io.StringIO(file.read_text(limits.YAML_BYTES), newline=None)):
        name, text, typed = binding.key, binding.value, binding.original.string
        if name is None and not binding.error:
            continue
        # The parser counts the blank lines before an entry as part of it.
        place = file.at(binding.original.line + typed[: len(typed) - len(typed.lstrip())].count("\n"))
        if name is None or text is None or "=" in name or "\0" in name + text:
            _ignore(content, typed, "this line can't be read", "Write it as NAME=value, and close any quote.", place)
            continue
        is_single_quoted = typed.partition("=")[2].lstrip(" \t").startswith("'")
        parts = [Literal(text)] if is_single_quoted else list(parse_variables(text))
        read = {part.name: _real(part.name) for part in parts if isinstance(part, Variable)}
        real = {other: value for other, value in read.items() if value is not None}
        known = {other: content.supplied[other] for other in read if other in content.supplied} | real
        pieces = [part.resolve(known) for part in parts]
        if sum(map(len, pieces)) > limits.ENV_VALUE_CHARACTERS:
            most = f"{limits.ENV_VALUE_CHARACTERS:,} characters"
            _ignore(content, typed, f"{name} is longer than {most}", "Shorten it.", place)
            continue
        value = "".join(pieces)
        if (total := total + len(value)) > limits.YAML_BYTES:
            raise bad(f"its values add up to more than {limits.YAML_BYTES // limits.MB} MB", "Shorten them.", place)
        content.written[name] = value
        borrows = any(other not in content.own for other in known)
        if _real(name) is None:
            content.supplied[name] = value
        if not borrows and _real(name) in (None, value):
            content.own.add(name)
        else:
            content.own.discard(name)
