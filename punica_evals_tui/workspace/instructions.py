"""An instruction class as a suite uses it: with a variant's overrides applied and its prompt files read."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import BadInput, Place
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.instruction_classes import (
    NEEDS_VERSION_2,
    PROMPTS,
    VERSION_2_KEYS,
    ClassFile,
    ClassSettings,
    key_of,
)
from punica_evals_tui.workspace.prompt_files import prompt_file, read_prompt
from punica_evals_tui.workspace.templates import Template
from punica_evals_tui.workspace.validation import KeyPath, Locator


class Instructions:
    """A class's settings in force, and where each was written."""

    def __init__(self, root: Path, written: ClassFile, version: int) -> None:
        self.settings = written.instruction
        self.warnings = list(written.warnings)
        self.version = version
        self._root, self._locate_in_class = root, written.locate
        self._overridden: dict[str, Locator] = {}

    def override(self, variant: ClassSettings, locate: Locator) -> None:
        changes: dict[str, object] = {}
        for name in (name for name in ClassSettings.model_fields if name in variant.model_fields_set):
            key = key_of(name)
            if self.version < 2 and key in VERSION_2_KEYS:
                self.warnings.append(f"{locate([key])}: '{key}' is ignored. {NEEDS_VERSION_2}")
                continue
            if (prompt := name.removesuffix("_file")) in PROMPTS:
                changes = {prompt: None, f"{prompt}_file": None} | changes
            changes[name], self._overridden[key] = getattr(variant, name), locate
        self.settings = self.settings.model_copy(update=changes)

    def locate(self, path: KeyPath) -> Place:
        return self._overridden.get(str(path[0]), self._locate_in_class)(path)

    def prompt(self, name: str) -> Template | None:
        """`name` is one of PROMPTS. None where that prompt is unset or empty."""
        if file := self._file_of(name):
            text = read_prompt(file, self.locate([f"{key_of(name)}File"]))
            if not text.strip():
                self.warnings.append(f"{file.name}: this prompt file is empty")
            return Template(text, file.at) if text else None
        if text := getattr(self.settings, name):
            return Template(text, partial(line_in_yaml, self._root, self.locate([key_of(name)]), text))
        return None

    def prompt_place(self) -> Place:
        """Of the system prompt, or of the user prompt where only that has a text."""
        for name in PROMPTS:
            if file := self._file_of(name):
                return file.at()
            if getattr(self.settings, name):
                return self.locate([key_of(name)])
        return self.locate(["systemPrompt"])

    def _file_of(self, name: str) -> File | None:
        path = getattr(self.settings, f"{name}_file")
        return prompt_file(self._root, path, self.locate([f"{key_of(name)}File"])) if path else None


def line_in_yaml(root: Path, key: Place, text: str, line: int) -> Place:
    """Where a line of a YAML value stands. That is the key's own line unless the value is a block."""
    wanted = "".join(text.split("\n")[line - 1 : line]).strip()
    with suppress(BadInput):
        lines = File.under(root, key.file).read_text(limits.YAML_BYTES).split("\n")
        number = (key.line or 1) + line
        if wanted and "".join(lines[number - 1 : number]).strip() == wanted:
            return Place(key.file, number)
    return key
