"""What a person asks of `import`, by its flags."""

import re
from dataclasses import dataclass, fields

from punica_evals_tui.datatypes.errors import bad
from punica_evals_tui.workspace.disk import File

# A later group of names counts only where no field has a name of an earlier one.
INPUT_NAMES = [("input", "prompt", "question", "messages"), ("turns", "conversations"), ("userinput",)]


@dataclass(frozen=True)
class Request:
    """The flags of `import`. For a field, None means to look for a usual name, and '' that there is none."""

    suite: str | None = None
    target: str | None = None
    append: bool = False
    dry_run: bool = False
    skip_unsupported: bool = False

    id: str | None = None
    input: tuple[str, ...] = ()
    expected: str | None = None
    category: str | None = None
    # With a target, the path of the answer in its reply. Without one, the field that holds a recorded answer.
    output: str | None = None
    choices: tuple[str, ...] = ()
    keep_field: tuple[str, ...] = ()
    # Each is FIELD=VALUE.
    where: tuple[str, ...] = ()
    rows: str | None = None

    expect_as: str | None = None
    choice_by: str | None = None
    decimal: str | None = None
    quotes: str | None = None
    short_rows: bool = False
    skip_line: tuple[int, ...] = ()
    keep_line: tuple[int, ...] = ()

    @property
    def recorded(self) -> str | None:
        """The field that holds a recorded answer."""
        return None if self.target else self.output

    @property
    def named_fields(self) -> list[str]:
        names = (self.id, *self.input, self.expected, self.category, self.recorded, *self.choices, *self.keep_field)
        return [name for name in names if name]

    def names_input(self, name: str) -> bool:
        named = [simple(flag) for flag in self.input if flag]
        return simple(name) in (named or [usual for group in INPUT_NAMES for usual in group])

    def wanted_values(self) -> dict[str, set[str]]:
        """By field, the values that --where keeps, in lower case."""
        wanted: dict[str, set[str]] = {}
        for condition in self.where:
            name, equals, value = condition.partition("=")
            if not (name.strip() and equals):
                raise bad(f"--where {condition} names no field and value", "Write it like --where lang=en.")
            wanted.setdefault(name.strip(), set()).add(value.strip().casefold())
        return wanted

    def require_only(self, kind: str, file: File, *allowed: str) -> None:
        """Refuses a flag that this kind of file has no use for."""
        for flag in fields(self):
            if flag.name not in ("suite", "dry_run", *allowed) and getattr(self, flag.name) != flag.default:
                raise bad(f"--{flag.name.replace('_', '-')} does not apply to {kind}", "Leave it out.", file.at())


def simple(name: str) -> str:
    """A field's name without what doesn't matter in it."""
    return re.sub(r"[\s_-]", "", name).casefold()
