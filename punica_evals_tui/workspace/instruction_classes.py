"""`.punica/instruction-classes/*.ic.yaml`: prompts, tools and their settings."""

from pathlib import Path
from typing import NamedTuple, Self

from pydantic import ConfigDict, Field, model_validator

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import Place, Problem, collecting, nearest
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.tools import Tools
from punica_evals_tui.workspace.validation import Locator, Name, Strict, invalid, validate
from punica_evals_tui.workspace.yamlfile import Document, read_yaml

FOLDER = ".punica/instruction-classes"
DEFAULT_MAX_STEPS = 8
# Under version 1 of evals.yaml a class may use these names for its own ends.
VERSION_2_KEYS = ("userPrompt", "userPromptFile", "tools", "toolChoice", "maxSteps")
NEEDS_VERSION_2 = "It needs `version: 2` in evals.yaml."
# Each of these has a twin that ends in `_file`.
PROMPTS = ("system_prompt", "user_prompt")
_BELONG_ELSEWHERE = {
    "model": "A class names its model with `expertModelId`; a variant does so with `model`.",
    "turns": "It belongs in a line of the dataset.",
    "toolResults": "It belongs in a line of the dataset.",
    "variants": "It belongs in the suite, in evals.yaml.",
}


class ClassSettings(Strict):
    """What a class sets and a variant may override."""

    system_prompt: str | None = Field(None, description="A template, where a case's input is an object.")
    system_prompt_file: Name | None = Field(None, description="A file that holds it, from the workspace's root.")
    user_prompt: str | None = Field(None, description="A template for the user's message.")
    user_prompt_file: Name | None = Field(None, description="A file that holds it, from the workspace's root.")
    expert_model_id: str | None = Field(None, description="A profile's id or model, or a model's name.")
    temperature: float | None = Field(None, ge=0)
    max_tokens: int | None = Field(None, ge=1)
    response_format: str | dict[str, Json] | None = Field(None, description="text, json_object, json_schema")
    output_schema: dict[str, Json] | None = None
    reasoning: str | None = Field(None, description="The reasoning effort: none, low, medium, high...")
    tools: Tools | None = None
    tool_choice: Name | None = Field(None, description="auto, required, none or a tool's name.")
    max_steps: int = Field(DEFAULT_MAX_STEPS, ge=1, le=limits.STEPS_PER_TURN, description="Model calls in one turn.")

    @model_validator(mode="after")
    def _gives_each_prompt_once(self) -> Self:
        for name in PROMPTS:
            if getattr(self, name) is not None and getattr(self, f"{name}_file"):
                raise invalid(f"has both `{key_of(name)}` and `{key_of(name)}File`", "Keep one.")
        return self

    @property
    def prompt_paths(self) -> list[str]:
        return [path for path in (self.system_prompt_file, self.user_prompt_file) if path]


def key_of(field: str) -> str:
    """A setting's name as it is written in a file."""
    return ClassSettings.model_fields[field].alias or field


class InstructionClass(ClassSettings):
    """Other Punica tools share this format, so keys that we don't use are ignored."""

    model_config = ConfigDict(extra="ignore")

    id: Name


class ClassFile(NamedTuple):
    """A class, and where it was written."""

    instruction: InstructionClass
    place: Place
    locate: Locator
    warnings: list[str]


def class_files(root: Path) -> list[File]:
    # Editors and macOS leave hidden companions beside a file.
    found = [path for path in (root / FOLDER).glob("*.ic.y*ml") if not path.name.startswith(".")]
    return [File.under(root, path) for path in sorted(found)]


def read_classes(root: Path, problems: list[Problem], version: int) -> dict[str, ClassFile]:
    """`version` is that of evals.yaml."""
    classes: dict[str, ClassFile] = {}
    for file in class_files(root):
        with collecting(problems):
            document = read_yaml(file)
            data = {} if document.data is None else document.data
            ignored = _ignored_keys(data, version) if isinstance(data, dict) else {}
            in_force = {key: value for key, value in data.items() if key not in ignored} if ignored else data
            found = validate(InstructionClass, in_force, document.place)
            if found.system_prompt is None and found.user_prompt is None and not found.prompt_paths:
                problems.append(_no_prompt(document, ignored))
                continue
            if found.id in classes:
                message = f"the class id '{found.id}' is already used in {classes[found.id].place.file}"
                problems.append(Problem(message, "Give each its own id.", document.place(["id"])))
            warnings = [f"{document.place([key])}: '{key}' is ignored. {advice}" for key, advice in ignored.items()]
            classes[found.id] = ClassFile(found, document.place(["systemPrompt"]), document.place, warnings)
    return classes


def _ignored_keys(data: dict[str, Json], version: int) -> dict[str, str]:
    """The keys that we don't act on though their writer probably expects us to, each with advice."""
    known = list(map(key_of, ClassSettings.model_fields))
    ignored = {}
    for key in (key for key, value in data.items() if value is not None):
        if version < 2 and key in VERSION_2_KEYS:
            ignored[key] = NEEDS_VERSION_2
        elif version < 2 and key == "systemPromptFile" and data.get("systemPrompt") is not None:
            ignored[key] = "Remove `systemPrompt` to use the file."
        elif key in _BELONG_ELSEWHERE:
            ignored[key] = _BELONG_ELSEWHERE[key]
        elif key not in known and (meant := nearest(key, known, 0.88)) and meant not in data:
            ignored[key] = f"Did you mean '{meant}'?"
    return ignored


def _no_prompt(document: Document, ignored: dict[str, str]) -> Problem:
    if key := next((key for key in ignored if "promp" in key.lower() or "system" in key.lower()), None):
        return Problem(f"'systemPrompt' is missing, and '{key}' is ignored", ignored[key], document.place([key]))
    return Problem("'systemPrompt' is missing", "Add it, or `systemPromptFile`.", document.place())
