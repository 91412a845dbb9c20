"""A question's choices: how they are shown, and which letter its answer stands for."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from string import ascii_uppercase as LETTERS

from punica_evals_tui.datatypes.errors import bad, clip
from punica_evals_tui.datatypes.jsontext import Json, as_text
from punica_evals_tui.importing.table import Row, Table, is_blank, parsed_cell


@dataclass(frozen=True)
class Choices:
    """One question's choices, in order. `names` are what the file calls them, usually A, B and so on."""

    texts: list[str]
    names: list[str]

    def shown(self) -> str:
        listed = "\n".join(f"{letter}. {text}" for letter, text in zip(LETTERS, self.texts, strict=False))
        return f"{listed}\n\nAnswer with the letter of the right choice."


def read_choices(line: int, row: Row, fields: list[str], table: Table) -> Choices:
    value: Json = row.get(fields[0]) if len(fields) == 1 else [row.get(name) for name in fields]
    match parsed_cell(value) if isinstance(value, str) else value:
        case {"text": list(texts), "label": list(names)}:
            pass
        case dict(named):
            texts, names = list(named.values()), list(named)
        case [{"text": _, "label": _}, *_] as items if all(isinstance(item, dict) for item in items):
            texts, names = ([item.get(key) for item in items] for key in ("text", "label"))
        case list(texts):
            names = list(LETTERS)
        case _:
            texts = names = []
    while texts and is_blank(texts[-1]):  # this question has fewer choices than the table has columns
        texts = texts[:-1]
    if (
        not 2 <= len(texts) <= len(names)
        or texts[len(LETTERS) :]
        or any(is_blank(t) or isinstance(t, dict) for t in texts)
    ):
        message = f"'{', '.join(fields)}' does not list 2 to {len(LETTERS)} choices"
        remedy = """Write them like ["Lima", "Quito"]. If they are not choices, add --choices ''"""
        raise table.refusal(line, message, remedy)
    shown = [as_text(text).strip() for text in texts]
    unlettered = [re.sub(rf"^\(?{letter} ?[.):]\s*", "", text) for letter, text in zip(LETTERS, shown, strict=False)]
    all_lettered = all(new and new != old for new, old in zip(unlettered, shown, strict=True))
    return Choices(unlettered if all_lettered else shown, [as_text(name) for name in names[: len(texts)]])


def _only_place(wanted: str, among: list[str]) -> int | None:
    for fold in (str, str.casefold):
        if len(places := [index for index, text in enumerate(among) if fold(text) == fold(wanted)]) == 1:
            return places[0]
    return None


def _counted_from(first: int) -> Callable[[str, Choices], int | None]:
    return lambda answer, choices: _only_place(
        answer.removesuffix(".0"), [str(first + index) for index in range(len(choices.texts))]
    )


# The ways in which an answer may point at a choice, by the values of --choice-by.
_READINGS: dict[str, Callable[[str, Choices], int | None]] = {
    "letter": lambda answer, choices: _only_place(answer.strip("()."), choices.names),
    "text": lambda answer, choices: _only_place(answer, choices.texts),
    "index0": _counted_from(0),
    "index1": _counted_from(1),
}
_MEANINGS = {
    "letter": "a choice's letter",
    "text": "a choice's text",
    "index0": "a position, counted from 0",
    "index1": "a position, counted from 1",
}


def answer_letters(
    answers: Sequence[tuple[int, Json, Choices]], table: Table, chosen: str | None
) -> tuple[list[str], str]:
    """Each answer as a letter, and what the file's answers are. One reading must fit the whole column."""
    found: dict[str, list[str]] = {name: [] for name in ([chosen] if chosen else _READINGS)}
    for line, answer, choices in answers:
        text = as_text(answer).strip()
        places = {name: place for name in found if (place := _READINGS[name](text, choices)) is not None}
        if not places:
            how = f" as {' or '.join(_MEANINGS[name] for name in found)}" if len(found) < len(_READINGS) else ""
            message = f"the answer '{clip(text, 40)}' does not name one of this row's choices{how}"
            remedy = "Correct it, say how answers are written with --choice-by, or read no choices with --choices ''"
            raise table.refusal(line, message, remedy)
        found = {name: found[name] for name in places}
        for name, place in places.items():
            found[name].append(LETTERS[place])
    for index, (line, answer, _) in enumerate(answers):
        if len({letters[index] for letters in found.values()}) > 1:
            flags = ", or ".join(f"--choice-by {name} for {letters[index]}" for name, letters in found.items())
            message = f"the answer '{clip(as_text(answer), 40)}' could name several choices"
            raise bad(message, f"Add {flags}.", table.file.at(line))
    name, letters = next(iter(found.items()))
    return letters, _MEANINGS[name]
