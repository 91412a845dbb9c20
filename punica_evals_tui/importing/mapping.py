"""Turn a table's rows into a dataset's lines."""

from dataclasses import dataclass, field, replace
from string import ascii_uppercase as LETTERS

from punica_evals_tui.datatypes.errors import BadInput, Problem, bad, collecting, count, some
from punica_evals_tui.datatypes.jsontext import Json, canonical
from punica_evals_tui.datatypes.traces import is_message_list
from punica_evals_tui.importing import promptfoo
from punica_evals_tui.importing.content import Content, Destination
from punica_evals_tui.importing.expectations import Column, Expectations, expectations_for
from punica_evals_tui.importing.fields import Fields, choose_fields
from punica_evals_tui.importing.multiple_choice import answer_letters
from punica_evals_tui.importing.questions import Question, conversation_in, read_question, variable_for
from punica_evals_tui.importing.request import Request, simple
from punica_evals_tui.importing.table import Row, Table, is_blank
from punica_evals_tui.workspace.dataset import Dataset, add_case, id_text, parse_case
from punica_evals_tui.workspace.jsonl import MOST_PROBLEMS

_FLAGS = {"true": True, "yes": True, "1": True, "x": True, "false": False, "no": False, "0": False}
_REPLY = "the assistant's last message"


@dataclass
class _Draft:
    """A case on its way from a row, or from the rows of a log that share an id, to a line."""

    line: int
    id: Json
    rows: list[Row]
    question: Question
    expected: Json
    recorded: list[Json] = field(default_factory=list)
    expect: Json = None


def to_content(table: Table, request: Request, destination: Destination) -> Content:
    if not table.rows:
        raise bad("the file has no rows", "Add some under the header.", table.file.at())
    return _Mapper(table, request, destination).content()


class _Mapper:
    """Maps one table, and notes each thing that it decides on the way."""

    def __init__(self, table: Table, request: Request, destination: Destination) -> None:
        self._table, self._request, self._destination = table, request, destination
        self._fields: Fields = choose_fields(table, request)
        fields = self._fields
        self._keys = [variable_for(name) if destination.is_class else name for name in fields.input]
        if len(set(self._keys)) < len(self._keys):
            raise bad(f"{some(fields.input)} would be one variable", "Rename one.", table.file.at(table.header_line))
        from_promptfoo = promptfoo.COLUMN.fullmatch(fields.expected or "")
        self._assertions = [name for name in table.fields if from_promptfoo and promptfoo.COLUMN.fullmatch(name)]
        named = (fields.id, fields.expected, fields.category, fields.output)
        self._used = {*named, *fields.input, *fields.choices, *self._assertions}

    def content(self) -> Content:
        drafts = self._drafts()
        made = self._expectations([draft for draft in drafts if not is_blank(draft.expected)])
        lines, dataset = [], Dataset(self._table.file, {})
        for draft in drafts:
            lines.append(self._line(draft))
            try:
                add_case(dataset, parse_case(lines[-1], self._table.file, draft.line))
            except BadInput as error:
                if id_text(draft.id) not in dataset.cases:
                    raise
                remedy = "Give each its own id, or number the rows with --id ''. For a log, add --output NAME."
                raise BadInput(replace(error.problems[0], remedy=remedy)) from None
        notes = [*self._table.notes, *self._input_notes(drafts), *self._expect_notes(drafts, made)]
        if rest := list(dict.fromkeys(name for line in lines for name in line.get("source", ()))):
            notes.append(f"kept under 'source', and not sent: {some(rest, 12)}")
        content = Content(self._table.file, lines, [draft.line for draft in drafts], notes)
        content.has_own_ids = self._fields.id is not None
        content.choose_engines(made.check if made else None, made.labels if made else [])
        content.is_multiple_choice = bool(self._fields.choices)
        if self._fields.output:
            content.record()
        return content

    def _drafts(self) -> list[_Draft]:
        drafts: list[_Draft] = []
        by_id: dict[str | None, _Draft] = {}
        problems: list[Problem] = []
        for line, row in self._table.rows:
            with collecting(problems):
                draft = self._draft(line, row, len(drafts) + 1)
                first = by_id.setdefault(id_text(draft.id), draft) if self._fields.output else draft
                if first is draft:
                    drafts.append(draft)
                else:
                    self._add_sample(first, draft)
            if len(problems) >= MOST_PROBLEMS:
                break
        if problems:
            raise BadInput(*problems)
        return drafts

    def _draft(self, line: int, row: Row, position: int) -> _Draft:
        fields, table = self._fields, self._table
        question = read_question(line, row, fields, table, self._keys)
        if fields.id and id_text(row.get(fields.id)) is None:
            raise table.refusal(line, f"this row has no '{fields.id}'", "Fill it in, or number the rows with --id ''")
        draft = _Draft(line, row[fields.id] if fields.id else position, [row], question, self._expected(row, question))
        if self._expects_the_reply and question.reply and is_blank(draft.expected):
            remedy = "Import the questions alone with --expected ''"
            raise table.refusal(line, "the assistant's last message has no text to expect", remedy)
        if fields.output:
            reply = question.reply_text if fields.output in fields.input else row.get(fields.output)
            draft.recorded = ["" if reply is None else conversation_in(reply, table)]
        return draft

    @property
    def _expects_the_reply(self) -> bool:
        fields = self._fields
        return fields.expected is None and self._request.expected is None and fields.output not in fields.input

    def _expected(self, row: Row, question: Question) -> Json:
        if self._assertions:
            return [row[name] for name in self._assertions if not is_blank(row.get(name))]
        if self._expects_the_reply:
            return question.reply_text
        value = row.get(self._fields.expected) if self._fields.expected else None
        if question.turns and isinstance(value, list) and len(value) == len(question.turns) + 1:
            return value[-1 if self._destination.version > 1 else 0]  # one for each turn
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

    def _expectations(self, drafts: list[_Draft]) -> Expectations | None:
        if not drafts:
            return None
        request, values, notes = self._request, [draft.expected for draft in drafts], []
        usual = "promptfoo" if self._assertions else "label" if self._fields.choices else None
        if self._assertions and request.expect_as not in (None, "promptfoo"):
            values = [cells[0] if len(cells) == 1 else cells for cells in values]
        answers = [(d.line, d.expected, d.question.choices) for d in drafts if d.question.choices]
        if answers:
            values, meaning = answer_letters(answers, self._table, request.choice_by)
            notes.append(f"each answer is {meaning}")
        name = self._fields.expected or _REPLY
        if simple(name) != "expect":
            usual = usual or self._destination.check
        cells = [(draft.line, value) for draft, value in zip(drafts, values, strict=True)]
        questions = len({canonical(draft.question.input) for draft in drafts})
        column = Column(name, cells, questions, self._destination.takes_labels)
        made = expectations_for(column, self._table, replace(request, expect_as=request.expect_as or usual))
        if answers and made.labels:
            made.labels, made.notes = list(LETTERS[: max(len(choices.texts) for _, _, choices in answers)]), notes
        for draft, expect in zip(drafts, made.expects, strict=True):
            draft.expect = expect
        return made

    def _line(self, draft: _Draft) -> Row:
        row, question, fields = draft.rows[0], draft.question, self._fields
        line = {"id": draft.id, "input": question.input}
        rest = {}
        for name in dict.fromkeys(name for each in draft.rows for name in each if name not in self._used):
            values = [each.get(name) for each in draft.rows]
            rest[name] = values if any(value != values[0] for value in values) else values[0]
        if question.turns and self._destination.version > 1:
            line["turns"] = question.turns
        elif question.turns:
            rest[fields.input[0]] = row[fields.input[0]]
        if question.reply and not (self._expects_the_reply or fields.output in fields.input):
            rest["reply"] = question.reply
        if draft.expect is not None:
            line["expect"] = draft.expect
        if category := id_text(row.get(fields.category or "")):
            line["category"] = category
        for name in [name for name in rest if simple(name) == "skip"]:
            flag = rest.pop(name)
            line["skip"] = _FLAGS.get(str(flag).lower(), flag)
        line |= {key: rest.pop(key) for key in self._own_keys if key in rest and key not in line}
        if draft.recorded:
            line["recorded"] = draft.recorded
        # Under one key, so that none can clash with a key of ours.
        return line | ({"source": rest} if rest else {})

    @property
    def _own_keys(self) -> tuple[str, ...]:
        """Keys of a dataset's line that a jsonl file may already have."""
        if self._table.untyped:
            return ()
        is_like_ours = self._fields.input == ["input"] and self._destination.version > 1
        return ("turns", "tools", "toolResults", "decisions") if is_like_ours else ("decisions",)

    def _input_notes(self, drafts: list[_Draft]) -> list[str]:
        fields = self._fields
        has_turns = any(draft.question.turns for draft in drafts)
        notes = [f"id <- {fields.id or 'the row number'}"]
        notes.append(
            f"input <- {', '.join(fields.input)}" + (" (the first)" if simple(fields.input[0]) == "turns" else "")
        )
        if fields.choices:
            notes[-1] += f", with the choices in {', '.join(fields.choices)}"
        if any(draft.question.reply for draft in drafts):
            notes[-1] += f", without {_REPLY}"
        if has_turns and self._destination.version > 1:
            notes.append("turns <- the others, each sent after the answer before it")
        elif has_turns:
            notes.append("later turns are not sent; to send them, set `version: 2` in evals.yaml and import again")
        if fields.output:
            replies = [reply for draft in drafts for reply in draft.recorded]
            empty = sum(not is_message_list(reply) and is_blank(reply) for reply in replies)
            notes.append(
                f"recorded <- {fields.output} ({count(len(replies), 'answer')}{f', {empty:,} empty' * bool(empty)})"
            )
        return notes + ([f"category <- {fields.category}"] if fields.category else [])

    def _expect_notes(self, drafts: list[_Draft], made: Expectations | None) -> list[str]:
        if made is None:
            return ["expect <- nothing, so answers will await a person (--expected NAME picks a field)"]
        name = ", ".join(self._assertions) or self._fields.expected or _REPLY
        key = {"judge": "reference", "similarity": "reference"}.get(made.check, made.check)
        whole = key in ("expect", "promptfoo")
        notes = [f"expect <- {name}" if whole else f"expect.{key} <- {name} (--expect-as picks another check)"]
        if without := [str(draft.line) for draft in drafts if draft.expect is None]:
            notes.append(
                f"{count(len(without), 'case')} with nothing expected will await a person: line {some(without)}"
            )
        return notes + made.notes
