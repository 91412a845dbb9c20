"""What a row asks: its input, its choices, any further turns, and the reply that a conversation already ends in."""

import keyword
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile
from string import ascii_uppercase as LETTERS

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.errors import bad, clip
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, object_or_empty
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.datatypes.message_reader import UnknownShape, final_answer, read_conversation, read_input
from punica_evals_tui.datatypes.messages import is_message_list
from punica_evals_tui.importing.fields import Fields
from punica_evals_tui.importing.request import simple
from punica_evals_tui.importing.table import Table, is_blank, parsed_cell

_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant", "function_call": "assistant", "observation": "tool"}
_JINJA_WORDS = {"true", "false", "none", "self"}


@dataclass(frozen=True)
class Choices:
    """One question's choices, in order. `names` are what the file calls them, usually A, B and so on."""

    texts: list[str]
    names: list[str]

    def shown(self) -> str:
        listed = "\n".join(f"{letter}. {text}" for letter, text in zip(LETTERS, self.texts, strict=False))
        return f"{listed}\n\nAnswer with the letter of the right choice."


@dataclass
class Question:
    """One row's input."""

    input: Json
    turns: list[Json] = field(default_factory=list)
    choices: Choices | None = None
    # The assistant's messages that were taken off the end of the input.
    reply: list[Json] = field(default_factory=list)

    @property
    def reply_text(self) -> str:
        return final_answer(read_input(self.reply))


def variable_for(name: str) -> str:
    """A field's name as a prompt's template can use it."""
    variable = re.sub(r"\W+", "_", name).strip("_") if not name.isidentifier() else name
    variable = variable if variable.isidentifier() else "field_" + re.sub(r"[^a-zA-Z0-9]", "", variable)
    return f"{variable}_" if keyword.iskeyword(variable) or variable in _JINJA_WORDS else variable


def read_question(line: int, row: JsonObject, fields: Fields, table: Table, keys: list[str]) -> Question:
    """`keys` name the input's fields in the object that several of them make."""
    values = [row.get(name) for name in fields.input]
    if all(map(is_blank, values)):
        raise table.refusal(line, f"this row has no '{fields.input[0]}'", "Fill it in")
    if len(values) > 1:
        question = Question({key: "" if value is None else value for key, value in zip(keys, values, strict=True)})
    else:
        question = _from_one_field(values[0], simple(fields.input[0]), line, table)
    if is_blank(question.input):
        raise table.refusal(line, "this conversation has only the assistant's messages", "Add the question")
    if fields.choices:
        question.choices = _read_choices(line, row, fields.choices, table)
        if isinstance(question.input, list):
            raise table.refusal(line, "choices can't be added to a conversation", "Leave them out with --choices ''")
        if isinstance(question.input, dict):
            question.input = question.input | {"choices": question.choices.shown()}
        else:
            question.input = f"{as_text(question.input)}\n\n{question.choices.shown()}"
    return question


def _from_one_field(value: Json, name: str, line: int, table: Table) -> Question:
    value = conversation_in(value, line, table)
    if table.untyped and name in ("messages", "turns") and isinstance(value, str):
        value = parsed if isinstance(parsed := jsontext.json_or_text(value), list) else value
    if is_message_list(value):
        asked = max((index + 1 for index, turn in enumerate(value) if turn["role"] != "assistant"), default=0)
        return Question([*value[:asked]], reply=[*value[asked:]])
    if name == "turns" and isinstance(value, list) and value:
        return Question(value[0], turns=[turn if isinstance(turn, dict) else as_text(turn) for turn in value[1:]])
    return Question(value)


def conversation_in(value: Json, line: int, table: Table) -> Json:
    """A list of messages where the value is one, also in a CSV's cell or in ShareGPT's shape; else the value."""
    turns = jsontext.json_or_text(value) if table.untyped and isinstance(value, str) and value[:1] == "[" else value
    if not isinstance(turns, list) or not turns:
        return value
    if not all({"from", "value"} <= object_or_empty(turn).keys() for turn in turns):
        return [*turns] if is_message_list(turns) else value
    try:
        read = read_conversation([_from_sharegpt(object_or_empty(turn)) for turn in turns])
    except UnknownShape as error:
        raise table.refusal(line, f"this conversation {error}", "Correct it") from None
    return [message.to_chat() for message in read.messages]


def _from_sharegpt(turn: JsonObject) -> Json:
    speaker = as_text(turn["from"]).lower()
    role = _SHAREGPT_ROLES.get(speaker, speaker)
    if speaker == "function_call":
        return {"role": role, "tool_calls": jsontext.json_or_text(as_text(turn["value"]))}
    return {"role": role, "content": turn["value"]}


def without_system_message(question: Json) -> Json:
    """A log's conversation starts with the system prompt of its day, which would replace the one to be measured."""
    if not is_message_list(question):
        return question
    return [*dropwhile(lambda message: message["role"] in ("system", "developer"), question)]


def _read_choices(line: int, row: JsonObject, fields: list[str], table: Table) -> Choices:
    value: Json = row.get(fields[0]) if len(fields) == 1 else [row.get(name) for name in fields]
    texts, names = _texts_and_names(parsed_cell(value) if isinstance(value, str) else value)
    while texts and is_blank(texts[-1]):  # this question has fewer choices than the table has columns
        texts = texts[:-1]
    has_odd_choice = any(is_blank(text) or isinstance(text, dict) for text in texts)
    if has_odd_choice or not 2 <= len(texts) <= min(len(names), len(LETTERS)):
        message = f"'{', '.join(fields)}' does not list 2 to {len(LETTERS)} choices"
        remedy = """Write them like ["Lima", "Quito"]. If they are not choices, add --choices ''"""
        raise table.refusal(line, message, remedy)
    shown = [as_text(text).strip() for text in texts]
    unlettered = [re.sub(rf"^\(?{letter} ?[.):]\s*", "", text) for letter, text in zip(LETTERS, shown, strict=False)]
    all_lettered = all(new and new != old for new, old in zip(unlettered, shown, strict=True))
    return Choices(unlettered if all_lettered else shown, [as_text(name) for name in names[: len(texts)]])


def _texts_and_names(choices: Json) -> tuple[list[Json], list[Json]]:
    if isinstance(choices, dict):
        if isinstance(texts := choices.get("text"), list) and isinstance(names := choices.get("label"), list):
            return texts, names
        return [*choices.values()], [*choices]
    items = [object_or_empty(item) for item in list_or_empty(choices)]
    if items and all({"text", "label"} <= item.keys() for item in items):
        return [item["text"] for item in items], [item["label"] for item in items]
    return list_or_empty(choices), [*LETTERS]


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
