"""What a person asks of `import`, by its flags."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Request:
    """The flags of `import`. For a field, None means to look for a usual name, and '' that there is none."""

    suite: str | None = None
    target: str | None = None
    append: bool = False

    id: str | None = None
    input: tuple[str, ...] = ()
    expected: str | None = None
    category: str | None = None
    output: str | None = None
    choices: tuple[str, ...] = ()

    expect_as: str | None = None
    choice_by: str | None = None
    decimal: str | None = None
    quotes: str | None = None
    short_rows: bool = False
    skip_line: tuple[int, ...] = ()
    keep_line: tuple[int, ...] = ()

    @property
    def named_fields(self) -> list[str]:
        names = (self.id, *self.input, self.expected, self.category, self.output, *self.choices)
        return [name for name in names if name]

    @property
    def is_about_a_table(self) -> bool:
        return self != Request(self.suite, self.target, self.append)


def simple(name: str) -> str:
    """A field's name without what doesn't matter in it."""
    return re.sub(r"[\s_-]", "", name).casefold()
