"""A prompt's templates and a case's input, as the first messages to a model."""

import re
import secrets
from collections.abc import Iterable, Iterator, Sequence

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import Problem, bad
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, object_or_empty
from punica_evals_tui.datatypes.messages import (
    SYSTEM_ROLES,
    Attachment,
    Message,
    Text,
    attachments_in,
    is_message_list,
    opening_messages,
)
from punica_evals_tui.workspace.dataset import Dataset
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.instructions import PROMPT_MESSAGES, Instructions, MessageTemplate
from punica_evals_tui.workspace.templates import Template, variables_of

# Tells a system prompt that was meant as a template from one that only shows some JSON, such as {{"a": 1}}.
_USES_JINJA = re.compile(r"\{\{-?\s*[^\W\d][\w.]*\s*(?:[|\[(~]|-?\}\}|(?:if|or)\b)|\{%-?\s*(?:if|for|set|raw)\b")
# While a template is filled, an attachment is a text that no case can hold: a random number, then its own.
_MARK = f"\ue000{secrets.randbits(64)}:"
_MARKED = re.compile(f"{_MARK}([0-9]+)\ue001")


def at_their_lines(found: Iterable[tuple[int, Problem]], cases: Sequence[Case], dataset: File) -> Iterator[Problem]:
    """Each problem comes with the position of its case."""
    for position, problem in found:
        case = cases[position]
        yield Problem(f"case '{case.id}': {problem.message}", problem.remedy, dataset.at(case.line))


class Prompt:
    """The messages that a class sends before, or around, each case's input."""

    def __init__(self, instructions: Instructions) -> None:
        self._all = instructions.messages()
        self._system = [message for message in self._all if message.role in SYSTEM_ROLES]
        self._others = [message for message in self._all if message.role not in SYSTEM_ROLES]
        self._is_python = instructions.settings.placeholders == "python"
        self._place = instructions.prompt_place
        # The templates that are filled even where the input is no object. The rest are then sent as typed.
        self._always_filled = [
            template
            for message in self._all
            for template in message.templates
            if message.role not in SYSTEM_ROLES or self._is_python or _USES_JINJA.search(template.source)
        ]

    def settings(self) -> JsonObject:
        listed: list[Json] = [message.written for message in self._all if message.written]
        texts = {f"{one.role}Prompt": one.templates[0].source for one in self._all if not one.written}
        return {**texts, PROMPT_MESSAGES: listed or None, "placeholders": "python" if self._is_python else None}

    def messages(self, question: Json) -> tuple[Message, ...]:
        """For an input that `problems` has passed."""
        attachments: list[Attachment] = []
        value = _with_marks(question, attachments)
        filled = [self._fill(message, value, attachments) for message in self._sent_with(question)]
        if self._wraps(question):
            return tuple(filled)
        return *(message for message in filled if message.text), *opening_messages(None, question)

    def _wraps(self, question: Json) -> bool:
        """Whether the templates make the user's message. Else the input itself is sent."""
        return bool(self._others) and not is_message_list(question)

    def _sent_with(self, question: Json) -> list[MessageTemplate]:
        if not is_message_list(question):
            return self._all
        return [] if any(message["role"] in SYSTEM_ROLES for message in question) else self._system

    def _is_filled(self, template: Template, value: Json) -> bool:
        return isinstance(value, dict) or any(template is other for other in self._always_filled)

    def _fill(self, message: MessageTemplate, value: Json, attachments: list[Attachment]) -> Message:
        texts = [one.text(value) if self._is_filled(one, value) else one.source for one in message.templates]
        if not message.written:
            return Message(message.role, tuple(_split_at_marks(texts[0], attachments)))
        content = message.written.get("content")
        if isinstance(content, str):
            content = Message(message.role, tuple(_split_at_marks(texts[0], attachments))).content
        elif isinstance(content, list):
            content = list(_filled_blocks(content, iter(texts), attachments))
        return Message.from_json(message.written | {"content": content})

    def problems(self, cases: Sequence[Case], dataset: File) -> Iterator[Problem]:
        """Of the cases that can't be sent. Raises BadInput where a template itself is at fault."""
        sendable = []
        for case in cases:
            is_sent_as_it_is = (
                isinstance(case.input, str) or is_message_list(case.input) or Attachment.from_json(case.input)
            )
            if self._others or is_sent_as_it_is:
                sendable.append(case)
            else:
                yield _needs_user_prompt(case, dataset)
        for message in self._all:
            for template in message.templates:
                its_cases = [case for case in sendable if self._is_filled_for(message, template, case.input)]
                values = [_with_marks(case.input, []) for case in its_cases]
                yield from at_their_lines(template.problems(values), its_cases, dataset)

    def _is_filled_for(self, message: MessageTemplate, template: Template, question: Json) -> bool:
        is_object = isinstance(question, dict) and not Attachment.from_json(question)
        is_filled = is_object or self._is_filled(template, None)
        return is_filled and any(message is sent for sent in self._sent_with(question))

    def attachment_problems(self, cases: Sequence[Case], dataset: File, *, all_are_sent: bool) -> Iterator[Problem]:
        """For cases that `problems` has passed."""
        for case in cases:
            if not (given := list(attachments_in(case.input))):
                continue
            messages = self.messages(case.input)
            sent = [attachment for message in messages for attachment in message.attachments]
            misplaced = [one for message in messages if message.role != "user" for one in message.attachments]
            unsent = [attachment for attachment in given if attachment not in sent] if all_are_sent else []
            for attachment in misplaced[:1] or unsent[:1]:
                fault = "stands outside the user's message" if misplaced else "would not be sent to the model"
                remedy = "Put its variable in the user's prompt, with no filter."
                yield Problem(f"case '{case.id}': {attachment.name} {fault}", remedy, dataset.at(case.line))

    def require_measured(self, dataset: Dataset) -> None:
        """Raises BadInput where an edit to the prompt, or to the inputs, would change nothing that is sent."""
        inputs = [case.input for case in dataset.cases.values() if not case.skip]
        if not inputs:
            return
        if self._system and not any(map(self._sent_with, inputs)):
            message = "the system prompt would never be sent, as every case has a system message of its own"
            remedy = 'Remove those from the cases or, to measure them, write `systemPrompt: ""`.'
            raise bad(message, remedy, self._place())
        if not self._others:
            return
        place = next((one.templates[0].locate(1) for one in reversed(self._others) if one.templates), self._place())
        wrapped = [question for question in inputs if self._wraps(question)]
        if not wrapped:
            message = "the user prompt would never be sent, as every case is a conversation, which is sent as it is"
            raise bad(message, "Remove that prompt, or make the inputs text or objects.", place)
        has_objects = any(isinstance(question, dict) for question in wrapped)
        templates = [one for message in self._all for one in message.templates] if has_objects else self._always_filled
        read = {name for template in templates for name in template.variables}
        given = {name for question in wrapped for name in variables_of(question)}
        # A prompt that reads the input's keys may well show {input} as an example.
        unread = given - read - {"input"}
        for template in templates:
            template.refuse_single_braces(unread, "Set `placeholders: python`, or write it with two braces.")
        if read.isdisjoint(given) and any(question not in ("", {}, None) for question in wrapped):
            remedy = "Write {{ input }} or {{ KEY }} in it. For a prompt that has {KEY}, set `placeholders: python`."
            if self._is_python:
                remedy = "Write {input} or {KEY} in it. For a prompt that has {{ KEY }}, remove `placeholders`."
            raise bad("the prompt reads nothing of the input, so every case would send the same", remedy, place)


def _needs_user_prompt(case: Case, dataset: File) -> Problem:
    message = f"case '{case.id}': for a model, 'input' is text or a list of {{role, content}}"
    is_object = isinstance(case.input, dict)
    remedy = "To fill a template from its keys, give the target a `userPrompt`." if is_object else "Put it in quotes."
    return Problem(message, remedy, dataset.at(case.line))


def _with_marks(value: Json, attachments: list[Attachment]) -> Json:
    """The value with a mark in each attachment's place. The attachments are added to the list."""
    if attachment := Attachment.from_json(value):
        attachments.append(attachment)
        return f"{_MARK}{len(attachments) - 1}\ue001"
    if isinstance(value, dict):
        return {key: _with_marks(item, attachments) for key, item in value.items()}
    return [_with_marks(item, attachments) for item in value] if isinstance(value, list) else value


def _split_at_marks(text: str, attachments: list[Attachment]) -> Iterator[Text | Attachment]:
    if _MARK not in text:
        yield Text(text)
        return
    # `split` gives a text, then a mark's number, and so on in turn.
    for position, piece in enumerate(_MARKED.split(text)):
        if position % 2:
            yield attachments[int(piece)]
        elif piece.strip():  # some servers refuse a blank block
            yield Text(piece)


def _filled_blocks(blocks: Json, texts: Iterator[str], attachments: list[Attachment]) -> Iterator[Json]:
    for block in map(object_or_empty, list_or_empty(blocks)):
        if block.get("type") != "text" or not isinstance(block.get("text"), str):
            yield block
            continue
        for part in _split_at_marks(next(texts, ""), attachments):
            yield block | {"text": part.text} if isinstance(part, Text) else part.to_json()
