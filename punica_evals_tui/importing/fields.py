"""Which field of a table is the id, the input, the expected answer and so on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from punica_evals_tui.datatypes.errors import BadInput, Problem, some, suggest
from punica_evals_tui.importing.request import INPUT_NAMES, Request, simple
from punica_evals_tui.importing.table import Table

# These name the right answer, unless the table holds a model's answers too. Then they may rate those.
VAGUE_NAMES = ("label", "target", "completion")
_MODELS_ANSWER = re.compile(r"(?:model)?(?:output|response|reply|prediction)[0-9ab]?|modelanswer")
# A later group of names counts only where no field has a name of an earlier one.
_USUAL_NAMES: dict[str, Sequence[tuple[str, ...]]] = {
    "id": [("id", "questionid", "caseid")],
    "input": INPUT_NAMES,
    "expected": [
        ("expected", "ideal", "answer", "expect", "expectedanswer", "expectedoutput"),
        ("groundtruth", "correctanswer", "goldanswer", "answerkey", "expected1"),
        VAGUE_NAMES,
    ],
    "category": [("category",)],
}
# Beside one of these, `answer` may be what a model once said.
_TRUTH = re.compile(
    r"groundtruth|^gold|^(?:correct|true|right)answer|^(?:reference(?:answer)?|target|label|truth|gt)$|^expected"
)
# A question makes no sense without these.
_CONTEXT = {"context", "contexts", "passage", "instruction", "system", "systemprompt", "article", "document", "story"}
_CHOICE_LISTS = {"choices", "options", "endings", "answerchoices"}
_CHOICE_COLUMN = re.compile(r"[a-j]|(?:choice|option|opt?|answer|ending)[a-j0-9]")


@dataclass(frozen=True)
class Fields:
    """The names of the fields that have a role."""

    id: str | None
    input: list[str]
    expected: str | None
    category: str | None
    output: str | None
    # One field that lists a question's choices, or a field for each.
    choices: list[str]
    # Copied under `source`.
    kept: list[str]


def choose_fields(table: Table, request: Request) -> Fields:
    chooser = _Chooser(table, request)
    inputs = [chooser.field("input", flag or None) for flag in dict.fromkeys(request.input) or [None]]
    expected = chooser.field("expected", request.expected)
    # Ragas names its fields so. Beside another input, a `reference` may well be a citation.
    if expected is None and request.expected is None and simple(inputs[0] or "") == "userinput":
        expected = next((name for name in table.fields if simple(name) == "reference"), None)
    fields = Fields(
        chooser.field("id", request.id),
        [name for name in inputs if name],
        expected,
        chooser.field("category", request.category),
        chooser.field("output", request.recorded),
        chooser.choices(has_answer=expected is not None),
        [name for flag in request.keep_field if (name := chooser.field("keep-field", flag))],
    )
    if not chooser.problems:
        chooser.question_guesses(fields)
    if chooser.problems:
        raise BadInput(*chooser.problems)
    return fields


class _Chooser:
    """Finds each role's field, and gathers the reasons why it can't."""

    def __init__(self, table: Table, request: Request) -> None:
        self.problems: list[Problem] = []
        self._table, self._request = table, request
        taken = {simple(name) for name in request.named_fields if name not in request.keep_field}
        self._free = [name for name in table.fields if simple(name) not in taken]
        # A log's `messages` can hold both the input and the answer.
        self._free += [name for name in table.fields if simple(name) == "messages" == simple(request.recorded or "")]
        self._has_answers = bool(request.recorded) or any(
            _MODELS_ANSWER.fullmatch(simple(name)) for name in table.fields
        )

    def field(self, role: str, flag: str | None) -> str | None:
        fields = self._table.fields
        if flag is None:
            groups = ([name for name in self._free if simple(name) in group] for group in _USUAL_NAMES.get(role, ()))
            found = next(filter(None, groups), [])
            found = [name for name in found if not (self._has_answers and simple(name) in VAGUE_NAMES)]
        else:
            found = [flag] if flag in fields else [name for name in fields if simple(name) == simple(flag)]
        if flag == "":
            return None
        if len(found) > 1:
            self._refuse(f"{some(found)} could each be the {role}", f"Choose with --{role} NAME.")
        elif flag and not found:
            self._refuse(f"there is no field '{flag}'", suggest(flag, fields))
        elif role == "input" and not found:
            self._refuse(f"none of the fields ({some(fields, 12)}) is named like an input", "Choose with --input NAME.")
        return found[0] if found else None

    def choices(self, *, has_answer: bool) -> list[str]:
        if self._request.choices:
            return [name for flag in self._request.choices if (name := self.field("choices", flag))]
        if lists := [name for name in self._free if simple(name) in _CHOICE_LISTS and self._may_list_choices(name)]:
            return lists[:1]
        columns = sorted((name for name in self._free if _CHOICE_COLUMN.fullmatch(simple(name))), key=simple)
        ends = "".join(simple(name)[-1] for name in columns)
        are_in_order = any(order.startswith(ends) for order in ("abcdefghij", "0123456789", "123456789"))
        return columns if has_answer and len(columns) > 1 and are_in_order else []

    def _may_list_choices(self, name: str) -> bool:
        """In a log, `options` are a request's settings, and `choices` a server's replies."""
        value = next((row[name] for _, row in self._table.rows if row.get(name)), None)
        if isinstance(value, dict):
            return all(len(key) == 1 or key in ("text", "label") for key in value)
        if isinstance(value, list) and isinstance(value[0], dict):
            return not {"message", "finish_reason"} & value[0].keys()
        return value is not None

    def question_guesses(self, fields: Fields) -> None:
        """Refuse where the usual names would give a wrong suite."""
        if self._request.expected is None and simple(fields.expected or "") == "answer":
            for rival in [name for name in self._free if _TRUTH.search(simple(name))][:1]:
                remedy = f"Choose with --expected NAME. To score recorded answers, add --output {fields.expected}."
                self._refuse(f"{fields.expected}, {rival} could each be the expected", remedy)
        context = [name for name in self._free if simple(name) in _CONTEXT]
        if context and not self._request.input and not fields.output:
            both = " ".join(f"--input {_flag(name)}" for name in (*context, *fields.input))
            remedy = f"Send it too with {both}, or leave it out with --input {_flag(fields.input[0])}."
            self._refuse(f"'{context[0]}' looks like part of the question, and would not be sent", remedy)

    def _refuse(self, message: str, remedy: str) -> None:
        self.problems.append(Problem(message, remedy, self._table.file.at(self._table.header_line)))


def _flag(name: str) -> str:
    return f"'{name}'" if " " in name else name
