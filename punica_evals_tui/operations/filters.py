"""The filter language of the panel, `--where` and the HTML report, whose script has the same rules."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from punica_evals_tui.datatypes.errors import bad, nearest, suggest


class Kind(StrEnum):
    """What a case can be. Each is a term, such as `is:failed`."""

    REGRESSED = "regressed"
    DISPUTED = "disputed"
    FAILED = "failed"
    ERROR = "error"
    FLAKY = "flaky"
    AWAITING = "awaiting"
    DECIDED = "decided"
    OVERRULED = "overruled"
    FIXED = "fixed"
    PASSED = "passed"


class Field(StrEnum):
    """What stands before a term's colon."""

    WORD = ""
    IS = "is"
    CATEGORY = "category"
    TAG = "tag"
    CAUSE = "cause"
    ID = "id"
    CELL = "cell"
    VARIANT = "variant"
    BY = "by"


FILTER_HINT = 'words, "a phrase", is:failed, category:NAME, tag:NAME, cause:TEXT'
FILTER_HELP = {
    'word, "a phrase"': "in the id, the input, an answer, a reason or a note",
    "is:failed": "an answer failed, or met an error",
    "is:error": "a call failed, or a check could not be made",
    "is:passed": "every answer passed",
    "is:regressed, is:fixed": "it got worse, or better, than before",
    "is:flaky": "some answers passed and some failed",
    "is:disputed": "the variants differ on it",
    "is:awaiting, is:decided": "a person has yet to decide an answer, or has decided one",
    "is:overruled": "a person's verdict differs from the checks'",
    "category:NAME, tag:NAME": "it has that category, or that tag",
    "cause:TEXT": "it failed in that way",
    "id:A,B": "it is one of those",
    'cell:"label A → B"': "it counts in that cell of a check's table",
    "variant:ID": "makes the other terms ask about that variant",
    "by:METRIC": "orders the cases by that metric, worst first",
}
_TERM = re.compile(
    rf"""
    (?:(?P<field>{"|".join(field for field in Field if field)}):)?
    (?: "(?P<double>(?:[^"]|"")*)"?    # inside quotes, a quote is doubled; the last may be still to come
      | '(?P<single>[^']*)'(?!\S)
      | (?P<bare>\S*)
    )""",
    re.VERBOSE | re.IGNORECASE,
)


class Term(NamedTuple):
    """One condition. Letter case never matters."""

    field: Field
    value: str

    def __str__(self) -> str:
        """As one would type it."""
        is_plain = re.fullmatch(r"""[^\s"':]+""", self.value)
        typed = self.value if is_plain else '"' + self.value.replace('"', '""') + '"'
        return f"{self.field}:{typed}" if self.field else typed


@dataclass(frozen=True)
class Filter:
    """Terms that must all hold. It is false where it has none."""

    terms: tuple[Term, ...] = ()

    @classmethod
    def parse(cls, text: str, *, typing: bool = False) -> "Filter":
        """Raises BadInput for an unknown `is:`, a misspelt field or a missing value.

        While a person is `typing`, a half-typed term is completed where it can be, and else left out.
        """
        terms = []
        for match in _TERM.finditer(text):
            field = Field((match["field"] or "").lower())
            value = (match["double"] or "").replace('""', '"') or match["single"] or match["bare"] or ""
            if not value:
                if match[0] and not typing:
                    raise bad(f"the filter's {match[0]} has no value", 'Write it as in category:"customer service".')
            elif field is not Field.IS:
                if match["bare"] and not (field or typing):
                    _refuse_a_misspelt_field(value)
                terms.append(Term(field, value))
            elif kind := _kind(value.lower(), typing):
                terms.append(Term(field, kind))
        return cls(tuple(terms))

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __str__(self) -> str:
        return " ".join(map(str, self.terms))

    def value_of(self, field: Field) -> str | None:
        return next((term.value for term in self.terms if term.field is field), None)

    @property
    def conditions(self) -> list[Term]:
        """Without the terms that only choose the variant or the order."""
        return [term for term in self.terms if term.field not in (Field.VARIANT, Field.BY)]

    def holds_for(self, text: str, kinds: Collection[Kind] = (), named: Collection[Term] = ()) -> bool:
        """For a row that is no case, such as a suite or a blocked call. `named` has its category, tags and so on."""
        own = {(Field.IS, str(kind)) for kind in kinds} | {(term.field, term.value.casefold()) for term in named}
        return all(
            term.value.casefold() in text.casefold()
            if term.field is Field.WORD
            else (term.field, term.value.casefold()) in own
            for term in self.conditions
        )


def _refuse_a_misspelt_field(word: str) -> None:
    """As a word to look for, `tags:tone` would match nothing, which reads as "no such failure"."""
    name, _, value = word.partition(":")
    if value and (meant := nearest(name.lower(), filter(None, Field), 0.8)):
        raise bad(f"there is no filter '{name}:'", f"Did you mean '{meant}:'? To look for it as text, quote it.")


def _kind(word: str, typing: bool) -> Kind | None:
    fitting = [kind for kind in Kind if kind == word or (typing and kind.startswith(word))]
    if not fitting:
        raise bad(f"there is no filter 'is:{word}'", suggest(f"is:{word}", [f"is:{kind}" for kind in Kind]))
    return fitting[0] if len(fitting) == 1 else None
