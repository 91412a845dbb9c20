"""What a row asks: its input, any further turns, and the reply that a conversation already ends in."""

import keyword
import re
from dataclasses import dataclass, field

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.jsontext import Json, as_text
from punica_evals_tui.datatypes.traces import is_message_list
from punica_evals_tui.importing.fields import Fields
from punica_evals_tui.importing.multiple_choice import Choices, read_choices
from punica_evals_tui.importing.request import simple
from punica_evals_tui.importing.table import Row, Table, is_blank

_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant"}
_JINJA_WORDS = {"true", "false", "none", "self"}


@dataclass
class Question:
    """One row's input."""

    input: Json
    turns: list[str] = field(default_factory=list)
    choices: Choices | None = None
    # The assistant's messages that were taken off the end of the input.
    reply: list[Json] = field(default_factory=list)

    @property
    def reply_text(self) -> str | None:
        content = self.reply[-1].get("content") if self.reply else None
        if isinstance(content, list):
            return "".join(as_text(part.get("text", "")) for part in content if isinstance(part, dict))
        return content if isinstance(content, str) else None


def variable_for(name: str) -> str:
    """A field's name as a prompt's template can use it."""
    variable = re.sub(r"\W+", "_", name).strip("_") if not name.isidentifier() else name
    variable = variable if variable.isidentifier() else "field_" + re.sub(r"[^a-zA-Z0-9]", "", variable)
    return variable + "_" * (keyword.iskeyword(variable) or variable in _JINJA_WORDS)


def read_question(line: int, row: Row, fields: Fields, table: Table, keys: list[str]) -> Question:
    """`keys` name the input's fields in the object that several of them make."""
    values = [row.get(name) for name in fields.input]
    if all(map(is_blank, values)):
        raise table.refusal(line, f"this row has no '{fields.input[0]}'", "Fill it in")
    if len(values) > 1:
        question = Question({key: "" if value is None else value for key, value in zip(keys, values, strict=True)})
    else:
        question = _from_one_field(values[0], simple(fields.input[0]), table)
    if is_blank(question.input):
        raise table.refusal(line, "this conversation has only the assistant's messages", "Add the question")
    if fields.choices:
        question.choices = read_choices(line, row, fields.choices, table)
        if isinstance(question.input, list):
            raise table.refusal(line, "choices can't be added to a conversation", "Leave them out with --choices ''")
        if isinstance(question.input, dict):
            question.input = question.input | {"choices": question.choices.shown()}
        else:
            question.input = f"{as_text(question.input)}\n\n{question.choices.shown()}"
    return question


def _from_one_field(value: Json, name: str, table: Table) -> Question:
    value = conversation_in(value, table)
    if table.untyped and name in ("messages", "turns") and isinstance(value, str):
        value = parsed if isinstance(parsed := jsontext.json_or_text(value), list) else value
    if is_message_list(value):
        asked = max((index + 1 for index, turn in enumerate(value) if turn["role"] != "assistant"), default=0)
        return Question(value[:asked], reply=value[asked:])
    if name == "turns" and isinstance(value, list) and value:
        return Question(value[0], turns=[as_text(turn) for turn in value[1:]])
    return Question(value)


def conversation_in(value: Json, table: Table) -> Json:
    """A list of messages where the value is one, also in a CSV's cell or in ShareGPT's shape; else the value."""
    turns = jsontext.json_or_text(value) if table.untyped and isinstance(value, str) and value[:1] == "[" else value
    if isinstance(turns, list) and all(isinstance(turn, dict) and {"from", "value"} <= turn.keys() for turn in turns):
        turns = [{"role": _SHAREGPT_ROLES.get(str(t["from"]), t["from"]), "content": t["value"]} for t in turns]
    return turns if is_message_list(turns) else value
