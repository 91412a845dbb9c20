"""Turn a table's rows into a dataset's lines."""

import re
from dataclasses import dataclass, field, replace
from string import ascii_uppercase as LETTERS

from punica_evals_tui.datatypes.errors import BadInput, Problem, bad, collecting, count, some
from punica_evals_tui.datatypes.json_values import Json, JsonObject, object_or_empty
from punica_evals_tui.datatypes.jsontext import canonical
from punica_evals_tui.datatypes.messages import is_message_list
from punica_evals_tui.importing.content import Content, Destination, Line, engines_for
from punica_evals_tui.importing.expectations import Cell, Column, Expectations, expectations_for, looks_for_text
from punica_evals_tui.importing.fields import VAGUE_NAMES, choose_fields
from punica_evals_tui.importing.questions import (
    Question,
    answer_letters,
    conversation_in,
    read_question,
    variable_for,
    without_system_message,
)
from punica_evals_tui.importing.request import Request, simple
from punica_evals_tui.importing.table import Table, is_blank
from punica_evals_tui.workspace.dataset import Dataset, add_case, id_text, parse_case
from punica_evals_tui.workspace.jsonl import MOST_PROBLEMS
from punica_evals_tui.workspace.workspace import Workspace

_FLAGS = {"true": True, "yes": True, "1": True, "x": True, "false": False, "no": False, "0": False}
_PROMPTFOO_COLUMN = re.compile(r"__expected[0-9]*")
# Keys of a dataset's line that a jsonl file may already have, where it is like ours in other ways too.
_OWN_KEYS = ("turns", "tools", "toolResults")
# A log may use these names for anything, so they count only beside an `expect`.
_PEOPLES_KEYS = ("tags", "reviewNotes", "decisions")
_REPLY = "the assistant's last message"


@dataclass
class _Draft:
    """A case on its way from a row, or from the rows of a log that share an id, to a line."""

    line: int
    id: Json
    rows: list[JsonObject]
    question: Question
    expected: Json
    recorded: list[Json] = field(default_factory=list)
    expect: Json = None


def to_content(table: Table, request: Request, destination: Destination, workspace: Workspace) -> Content:
    if not table.rows:
        raise bad("the file has no rows", "Add some under the header.", table.file.at())
    return _Mapper(table, request, destination, workspace).content()


class _Mapper:
    """Maps one table, and notes each thing that it decides on the way."""

    def __init__(self, table: Table, request: Request, destination: Destination, workspace: Workspace) -> None:
        self._workspace = workspace
        self._table, self._request, self._destination = table, request, destination
        self._fields = choose_fields(table, request)
        fields = self._fields
        self._keys = [variable_for(name) if destination.is_prompt else name for name in fields.input]
        if len(set(self._keys)) < len(self._keys):
            raise bad(f"{some(fields.input)} would be one variable", "Rename one.", table.file.at(table.header_line))
        # promptfoo's own columns, such as __expected2 and __threshold.
        self._assertions: list[str] = []
        if _PROMPTFOO_COLUMN.fullmatch(fields.expected or "") and request.expect_as in (None, "promptfoo"):
            self._assertions = [name for name in table.fields if name.startswith("__")]
        self._own_keys: list[str] = []
        if fields.input == ["input"] and not table.untyped:
            ours = _OWN_KEYS + _PEOPLES_KEYS if "expect" in table.fields else _OWN_KEYS
            self._own_keys = [key for key in ours if key in table.fields]
        self._skip = next((name for name in table.fields if simple(name) == "skip"), None)
        named = (fields.id, fields.expected, fields.category, fields.output)
        self._used = {*named, *fields.input, *fields.choices, *fields.kept, *self._assertions}
        self._used |= {self._skip, *self._own_keys}

    def content(self) -> Content:
        drafts = self._drafts()
        content = Content([], [*self._table.notes, *self._input_notes(drafts)], self._fields.id is not None)
        if self._destination.has_system_prompt:
            self._leave_out_system_messages(drafts, content)
        if self._assertions or self._request.expect_as == "promptfoo":
            self._expect_as_promptfoo(drafts, content)
        elif expecting := [draft for draft in drafts if not is_blank(draft.expected)]:
            self._expect(expecting, content)
        content.notes += _awaiting_notes(drafts)
        if self._fields.output:
            content.suite["target"] = self._recorded_target(drafts)
        elif variables := _variables(drafts):
            content.prompt["userPrompt"] = "\n\n".join(f"{name}:\n{{{{ {name} }}}}" for name in variables)
        content.lines = self._lines(drafts)
        # A field of which a nested part is used is named too, as its other parts stay out.
        if left_out := [name for name in self._table.fields if name not in self._used]:
            content.notes.append(f"left out: {some(left_out, 30)} (--keep-field NAME keeps one)")
        if self._own_keys:
            content.notes.append(f"as they are: {', '.join(self._own_keys)}")
        if self._fields.kept:
            content.notes.append(f"kept under 'source', and not sent: {some(self._fields.kept, 12)}")
        return content

    def _lines(self, drafts: list[_Draft]) -> list[Line]:
        file = self._table.file
        lines, dataset = [], Dataset(file, {})
        for draft in drafts:
            row = self._row(draft)
            case = parse_case(row, file, draft.line)
            try:
                add_case(dataset, case)
            except BadInput as error:
                remedy = "Give each its own id, or number the rows with --id ''. For a log, add --output NAME."
                raise BadInput(replace(error.problems[0], remedy=remedy)) from None
            lines.append(Line(file.at(draft.line), row))
        return lines

    def _drafts(self) -> list[_Draft]:
        drafts: list[_Draft] = []
        by_id: dict[str | None, _Draft] = {}
        problems: list[Problem] = []
        for line, row in self._table.rows:
            with collecting(problems):
                draft = self._draft(line, row, len(drafts) + 1)
                first = by_id.setdefault(id_text(draft.id), draft)
                if first is not draft and self._fields.output:
                    self._add_sample(first, draft)
                elif first is not draft and self._request.append and first.rows == draft.rows:
                    self._table.notes.append(f"left out line {line}, which repeats line {first.line}")
                else:
                    drafts.append(draft)
            if len(problems) >= MOST_PROBLEMS:
                break
        if problems:
            raise BadInput(*problems)
        return drafts

    def _draft(self, line: int, row: JsonObject, position: int) -> _Draft:
        fields, table = self._fields, self._table
        question = read_question(line, row, fields, table, self._keys)
        if fields.id and id_text(row.get(fields.id)) is None:
            raise table.refusal(line, f"this row has no '{fields.id}'", "Fill it in, or number the rows with --id ''")
        draft = _Draft(line, row[fields.id] if fields.id else position, [row], question, self._expected(row, question))
        if self._expects_the_reply and question.reply and is_blank(draft.expected):
            remedy = "Import the questions alone with --expected ''"
            raise table.refusal(line, "the assistant's last message has no text to expect", remedy)
        if question.reply and self._request.expected is None and simple(fields.expected or "") in VAGUE_NAMES:
            message = f"'{fields.expected}' could be the right answer, or could rate the reply that this row ends in"
            remedy = f"Add --expected {fields.expected} to expect it, or --expected '' to import the questions alone."
            raise bad(message, remedy, table.file.at(line))
        if fields.output:
            reply = question.reply_text if fields.output in fields.input else row.get(fields.output)
            draft.recorded = ["" if reply is None else conversation_in(reply, line, table)]
        return draft

    @property
    def _expects_the_reply(self) -> bool:
        fields = self._fields
        return fields.expected is None and self._request.expected is None and fields.output not in fields.input

    def _expected(self, row: JsonObject, question: Question) -> Json:
        if self._expects_the_reply:
            return question.reply_text
        value = row.get(self._fields.expected) if self._fields.expected else None
        if question.turns and isinstance(value, list) and len(value) == len(question.turns) + 1:
            return value[-1]  # it has one for each turn, and the last answer is the one that is scored
        return value

    def _add_sample(self, first: _Draft, other: _Draft) -> None:
        first.expected = other.expected if is_blank(first.expected) else first.expected
        same_input = canonical(first.question.input) == canonical(other.question.input)
        if not same_input or not (is_blank(other.expected) or canonical(first.expected) == canonical(other.expected)):
            message = (
                f"the id '{other.id}' has another {'expected answer' if same_input else 'input'} on line {first.line}"
            )
            raise self._table.refusal(other.line, message, "To make each row a case of its own, add --id ''")
        first.rows += other.rows
        first.recorded += other.recorded

    def _leave_out_system_messages(self, drafts: list[_Draft], content: Content) -> None:
        changed = 0
        for draft in drafts:
            if (rest := without_system_message(draft.question.input)) != draft.question.input:
                if not rest:
                    raise self._table.refusal(draft.line, "this conversation asks nothing", "Add the question")
                draft.question.input = rest
                changed += 1
        if changed:
            content.notes.append(
                f"left out the system message of {count(changed, 'case')}, so the target's own is sent"
            )

    def _expect(self, drafts: list[_Draft], content: Content) -> None:
        name = self._fields.expected or _REPLY
        cells: list[Cell] = [(draft.line, draft.expected) for draft in drafts]
        usual = None if simple(name) == "expect" else self._destination.check
        answers = [(d.line, d.expected, d.question.choices) for d in drafts if d.question.choices]
        if answers:
            letters, meaning = answer_letters(answers, self._table, self._request.choice_by)
            cells, usual = [(draft.line, letter) for draft, letter in zip(drafts, letters, strict=True)], "label"
        questions = len({canonical(draft.question.input) for draft in drafts})
        column = Column(name, cells, questions, self._destination.takes_labels)
        made = expectations_for(column, self._table, replace(self._request, expect_as=self._request.expect_as or usual))
        if answers and made.labels:
            made.labels = list(LETTERS[: max(len(choices.texts) for _, _, choices in answers)])
            made.notes = [f"each answer is {meaning}"]
        for draft, expect in zip(drafts, made.expects, strict=True):
            draft.expect = expect
        key = "reference" if made.check in ("judge", "similarity") else made.check
        mapped = f"expect <- {name}" if key == "expect" else f"expect.{key} <- {name} (--expect-as picks another check)"
        content.notes += [mapped, *made.notes]
        content.engines = _engines(made)
        listed = ", ".join(made.labels)
        # A system prompt may be a template, where a brace would be syntax.
        if listed and not answers and "{" not in listed:
            content.prompt["systemPrompt"] = f"Answer with exactly one of these: {listed}."

    def _expect_as_promptfoo(self, drafts: list[_Draft], content: Content) -> None:
        from punica_evals_tui.importing.promptfoo.suite import CellReader

        reader = CellReader(self._workspace, self._table.file)
        for draft in drafts:
            cells = draft.rows[0] if self._assertions else draft.rows[0] | {"__expected": draft.expected}
            draft.expect = reader.expect_for(cells, draft.line)
        reader.add_needs_to(content)
        content.notes.append(f"expect <- {', '.join(self._assertions) or self._fields.expected}")

    def _recorded_target(self, drafts: list[_Draft]) -> JsonObject:
        if all(is_message_list(reply) for draft in drafts for reply in draft.recorded):
            for draft in drafts:
                draft.recorded = [{"messages": reply} for reply in draft.recorded]
            return {"kind": "recorded", "messages": "messages"}
        for draft in drafts:
            reply = draft.recorded[0]
            if isinstance(reply, dict) and looks_for_text(draft.expect):
                message = f"this answer is an object of {some(reply)}, so its check could match any of them"
                remedy = f"Name the one to check, as in --output {self._fields.output}.{next(iter(reply), 'answer')}"
                raise self._table.refusal(draft.line, message, remedy)
        return {"kind": "recorded"}

    def _row(self, draft: _Draft) -> JsonObject:
        first, fields = draft.rows[0], self._fields
        row: JsonObject = {"id": draft.id, "input": draft.question.input}
        if draft.question.turns:
            row["turns"] = draft.question.turns
        if draft.expect is not None:
            row["expect"] = draft.expect
        if category := id_text(first.get(fields.category or "")):
            row["category"] = category
        if self._skip in first:
            row["skip"] = _FLAGS.get(str(first[self._skip]).lower(), first[self._skip])
        row |= {key: first[key] for key in self._own_keys if key in first and key not in row}
        if draft.recorded:
            row["recorded"] = draft.recorded
        # Under one key, so that none can clash with a key of ours.
        source: JsonObject = {}
        for name in fields.kept:
            values = [each.get(name) for each in draft.rows]
            if any(value is not None for value in values):
                source[name] = values if any(value != values[0] for value in values) else values[0]
        return row | {"source": source} if source else row

    def _input_notes(self, drafts: list[_Draft]) -> list[str]:
        fields = self._fields
        asked = f"input <- {', '.join(fields.input)}"
        if simple(fields.input[0]) == "turns":
            asked += " (the first)"
        if fields.choices:
            asked += f", with the choices in {', '.join(fields.choices)}"
        if any(draft.question.reply for draft in drafts):
            asked += f", without {_REPLY}"
        notes = [f"id <- {fields.id or 'the row number'}", asked]
        if any(draft.question.turns for draft in drafts):
            notes.append("turns <- the others, each sent after the answer before it")
        if fields.output:
            replies = [reply for draft in drafts for reply in draft.recorded]
            size = count(len(replies), "answer")
            if empty := sum(map(is_blank, replies)):
                size += f", {empty:,} empty"
            notes.append(f"recorded <- {fields.output} ({size})")
        if fields.category:
            notes.append(f"category <- {fields.category}")
        return notes


def _engines(made: Expectations) -> list[JsonObject]:
    if made.check == "judge":
        return [{"id": "judge", "options": {"preset": "correct"}}]
    if made.labels:
        return [{"id": "label", "options": {"labels": [*made.labels]}}]
    return engines_for(key for expect in made.expects for key in object_or_empty(expect))


def _awaiting_notes(drafts: list[_Draft]) -> list[str]:
    without = [str(draft.line) for draft in drafts if draft.expect is None]
    if len(without) == len(drafts):
        return ["expect <- nothing, so answers will await a person (--expected NAME picks a field)"]
    if without:
        return [f"{count(len(without), 'case')} with nothing expected will await a person: line {some(without)}"]
    return []


def _variables(drafts: list[_Draft]) -> list[str]:
    """The keys of the inputs, where all are objects with the same ones, which a template can name."""
    names = object_or_empty(drafts[0].question.input).keys()
    are_alike = all(object_or_empty(draft.question.input).keys() == names for draft in drafts)
    return list(names) if are_alike and all(variable_for(name) == name for name in names) else []
