"""A class as a suite uses it: with a variant's overrides applied, and its prompts read into templates."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.errors import BadInput, Place, bad, some
from punica_evals_tui.datatypes.json_values import Json, JsonObject, object_or_empty
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.instruction_classes import PROMPTS, ClassFile, ClassSettings, key_of
from punica_evals_tui.workspace.prompt_files import prompt_file, read_prompt
from punica_evals_tui.workspace.templates import PythonTemplate, Template
from punica_evals_tui.workspace.validation import KeyPath, Locator, validate
from punica_evals_tui.workspace.yamlfile import parse_yaml

# The name under which a target's settings hold what `messagesFile` does.
PROMPT_MESSAGES = "promptMessages"
_ROLES = ("system", "developer", "user", "assistant", "tool")
# Such a file may have templates where JSON has none, so it is known by its looks and not by parsing it.
_JSON_MESSAGES = re.compile(r'\s*(?:\{\s*"messages"\s*:\s*)?\[\s*\{\s*"(?:role|content)"\s*:.*[\]}]\s*', re.DOTALL)
_YAML_MESSAGES = re.compile(r"(?:[ \t]*(?:#.*|---|messages:)?\n)*+[ \t]*- +\{?(?:role|content): ")


@dataclass(frozen=True)
class MessageTemplate:
    """One message of a prompt."""

    role: str
    # The whole content or, where that is a list of blocks, the text of each text block.
    templates: list[Template]
    # The entry of `messagesFile`, whose other keys and blocks are sent as they are.
    written: JsonObject = field(default_factory=dict)


class Instructions:
    """A class's settings in force, and where each was written."""

    def __init__(self, root: Path, written: ClassFile) -> None:
        if written.problems:
            raise BadInput(*written.problems)
        self.settings = written.instruction
        self.warnings: list[str] = []
        self._root, self._locate_in_class = root, written.locate
        self._overridden: dict[str, Locator] = {}
        # Stands in for `messagesFile`, where an earlier run's messages are tried again.
        self._stored_messages: Json = None

    def override(self, variant: ClassSettings, locate: Locator) -> None:
        changes = variant.written_settings
        self._overridden |= dict.fromkeys(map(key_of, changes), locate)
        cleared: dict[str, object] = {}
        for name in PROMPTS:
            if name in changes or f"{name}_file" in changes or variant.messages_file:
                cleared |= {name: None, f"{name}_file": None}
        if any(changes.get(name) is not None for name in cleared):
            cleared["messages_file"] = None
        self.settings = self.settings.model_copy(update=cleared | changes)

    def restore(self, stored: Mapping[str, Json]) -> None:
        """Takes those of a stored target's settings that a class has. A null takes that setting away."""
        place = self.locate(["systemPrompt"])
        keys = {key_of(name): name for name in ClassSettings.model_fields}
        given: JsonObject = {key: value for key, value in stored.items() if key in keys}
        self.override(validate(ClassSettings, given, lambda _: place), lambda _: place)
        removed = [keys[key] for key, value in given.items() if value is None]
        removed += [f"{name}_file" for name in PROMPTS if name in removed]
        if PROMPT_MESSAGES in stored:
            self._stored_messages = stored[PROMPT_MESSAGES]
            removed.append("messages_file")
        defaults = {name: ClassSettings.model_fields[name].default for name in removed}
        self.settings = self.settings.model_copy(update=defaults)

    def locate(self, path: KeyPath) -> Place:
        return self._overridden.get(str(path[0]), self._locate_in_class)(path)

    def files(self) -> dict[str, File]:
        """The files that hold prompts, by the names of the settings that hold their text."""
        files = {
            "systemPrompt": self._file_of("system_prompt_file"),
            "userPrompt": self._file_of("user_prompt_file"),
            PROMPT_MESSAGES: self._file_of("messages_file"),
        }
        return {setting: file for setting, file in files.items() if file}

    def prompt_place(self) -> Place:
        """Of the system prompt, or of the user prompt where only that has a text."""
        files = self.files()
        for name in PROMPTS:
            if file := files.get(key_of(name)) or files.get(PROMPT_MESSAGES):
                return file.at()
            if getattr(self.settings, name):
                return self.locate([key_of(name)])
        return self.locate(["systemPrompt"])

    def messages(self) -> list[MessageTemplate]:
        """The prompt, less what is unset or empty. Raises BadInput."""
        if self._stored_messages is not None:
            place = self.locate(["messagesFile"])
            return self._listed_messages(self._stored_messages, lambda _: place)
        if file := self._file_of("messages_file"):
            text = read_prompt(file, self.locate(["messagesFile"]))
            if file.path.suffix.lower() == ".json":
                return self._listed_messages(_parse_json(text, file), lambda _: file.at())
            document = parse_yaml(text, file.name)
            return self._listed_messages(document.data, document.place)
        prompts = {"system": self._prompt("system_prompt"), "user": self._prompt("user_prompt")}
        return [MessageTemplate(role, [template]) for role, template in prompts.items() if template]

    def _prompt(self, name: str) -> Template | None:
        if file := self._file_of(f"{name}_file"):
            place = self.locate([f"{key_of(name)}File"])
            text = read_prompt(file, place)
            if self.settings.trim_files:
                text = text.strip()
            if _lists_messages(text):
                message = f"{file.name} holds a list of messages, which would be sent as one text"
                raise bad(message, "Name it with `messagesFile`, in place of the two prompts.", place)
            if not text.strip():
                self.warnings.append(f"{file.name}: this prompt file is empty")
            return self._template(text, file.at) if text else None
        if text := getattr(self.settings, name):
            return self._template(text, partial(line_in_yaml, self._root, self.locate([key_of(name)]), text))
        return None

    def _listed_messages(self, entries: Json, locate: Locator) -> list[MessageTemplate]:
        remedy = 'Write it like [{"role": "user", "content": "{{ input }}"}].'
        if not isinstance(entries, list) or not entries:
            raise bad("this is not a list of messages", remedy, locate([]))
        messages = []
        for index, entry in enumerate(entries):
            written = object_or_empty(entry)
            role, content = written.get("role"), written.get("content")
            if not isinstance(role, str) or role not in _ROLES:
                raise bad(f"message {index + 1} needs a 'role': {some(_ROLES)}", remedy, locate([index]))
            if not (isinstance(content, str | list) or (content is None and written.get("tool_calls"))):
                message = f"message {index + 1} has no text as its 'content'"
                raise bad(message, "In YAML, put a template in quotes.", locate([index]))
            place = locate([index, "content"])
            texts = [content] if isinstance(content, str) else _block_texts(content or [], place)
            templates = [self._template(text, partial(line_in_yaml, self._root, place, text)) for text in texts]
            messages.append(MessageTemplate(role, templates, written))
        return messages

    def _template(self, text: str, locate: Callable[[int], Place]) -> Template:
        return PythonTemplate(text, locate) if self.settings.placeholders == "python" else Template(text, locate)

    def _file_of(self, name: str) -> File | None:
        path = getattr(self.settings, name)
        return prompt_file(self._root, path, self.locate([key_of(name)])) if path else None


def _lists_messages(text: str) -> bool:
    if '"role"' in text and _JSON_MESSAGES.fullmatch(text):
        return True
    return "role:" in text and "content:" in text and _YAML_MESSAGES.match(text) is not None


def _parse_json(text: str, file: File) -> Json:
    try:
        return jsontext.loads(text, unique_keys=True)
    except ValueError as error:
        remedy = "JSON has no comments, code fences or trailing commas, and a template must stand inside a string."
        raise bad(f"this is not valid JSON: {error}", remedy, file.at(getattr(error, "lineno", None))) from None


def _block_texts(blocks: Json, place: Place) -> list[str]:
    texts = []
    for block in blocks if isinstance(blocks, list) else ():
        fields = object_or_empty(block)
        if fields.get("type") == "text" and isinstance(text := fields.get("text"), str):
            texts.append(text)
        elif not fields or re.search(r'\{\{|\{%|\{\w+\}|"\$file"', jsontext.dumps(block)):
            remedy = 'Put the file in the case as {"$file": PATH}, and its variable in a block of text.'
            raise bad("only a block of the type `text` is filled from a case", remedy, place)
    return texts


def line_in_yaml(root: Path, key: Place, text: str, line: int) -> Place:
    """Where a line of a YAML value stands. That is the key's own line unless the value is a block."""
    wanted = "".join(text.split("\n")[line - 1 : line]).strip()
    with suppress(BadInput):
        lines = File.under(root, key.file).read_text(limits.YAML_BYTES).split("\n")
        number = (key.line or 1) + line
        if wanted and "".join(lines[number - 1 : number]).strip() == wanted:
            return Place(key.file, number)
    return key
