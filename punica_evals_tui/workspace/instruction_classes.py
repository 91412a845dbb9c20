"""`.punica/instruction-classes/*.ic.yaml`: prompts, tools and their settings."""

from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import ConfigDict, Field, model_validator

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import BadInput, Place, Problem, bad, collecting, nearest
from punica_evals_tui.datatypes.json_values import Json, JsonObject, object_or_empty
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.tools import Tools
from punica_evals_tui.workspace.validation import Locator, Name, Strict, invalid, validate
from punica_evals_tui.workspace.yamlfile import Document, read_yaml

FOLDER = ".punica/instruction-classes"
DEFAULT_MAX_STEPS = 8
# Each of these has a twin that ends in `_file`.
PROMPTS = ("system_prompt", "user_prompt")
RENAME_IF_OWN = "If the key is your own, rename it."
# Other tools that share this format don't have these keys, so a file may be using the names for its own ends.
_ONLY_OUR_KEYS = (
    "systemPromptFile",
    "userPrompt",
    "userPromptFile",
    "messagesFile",
    "placeholders",
    "trimFiles",
    "tools",
    "toolChoice",
    "maxSteps",
)
_BELONG_ELSEWHERE = {
    "model": "A class names its model with `expertModelId`.",
    "turns": "It belongs in a line of the dataset.",
    "toolResults": "It belongs in a line of the dataset.",
    "variants": "It belongs in the suite, in evals.yaml.",
}


class ClassSettings(Strict):
    """What a class sets and a variant may override."""

    system_prompt: str | None = Field(None, description="A template, filled from each case's input.")
    system_prompt_file: Name | None = Field(None, description="A file that holds it, from the workspace's root.")
    user_prompt: str | None = Field(None, description="A template for the user's message.")
    user_prompt_file: Name | None = Field(None, description="A file that holds it, from the workspace's root.")
    messages_file: Name | None = Field(
        None, description="A JSON or YAML list of {role, content} templates, in place of the two prompts."
    )
    placeholders: Literal["jinja", "python"] | None = Field(
        None, description="jinja, the default, fills {{ name }}. python fills {name}, as str.format does."
    )
    trim_files: bool = Field(False, description="Strip the white space around the text of each prompt's file.")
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
            text, file = getattr(self, name), getattr(self, f"{name}_file")
            if text is not None and file:
                raise invalid(f"has both `{key_of(name)}` and `{key_of(name)}File`", "Keep one.")
            if self.messages_file and (text or file):
                key = key_of(name) if text else f"{key_of(name)}File"
                raise invalid(f"has both `messagesFile` and `{key}`", "Keep one: the file stands for both prompts.")
        return self

    @property
    def prompt_paths(self) -> list[str]:
        return [path for path in (self.system_prompt_file, self.user_prompt_file, self.messages_file) if path]

    @property
    def written_settings(self) -> dict[str, object]:
        """Those of ClassSettings that were written, by their fields' names."""
        return {name: getattr(self, name) for name in ClassSettings.model_fields if name in self.model_fields_set}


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
    # What stops a suite that runs this class. The rest of the workspace is not held up by it.
    problems: tuple[Problem, ...] = ()


def class_files(root: Path) -> list[File]:
    # Editors and macOS leave hidden companions beside a file.
    found = [path for path in (root / FOLDER).glob("*.ic.y*ml") if not path.name.startswith(".")]
    return [File.under(root, path) for path in sorted(found)]


def read_classes(root: Path, problems: list[Problem]) -> dict[str, ClassFile]:
    classes: dict[str, ClassFile] = {}
    for file in class_files(root):
        with collecting(problems):
            written = _read_class(read_yaml(file))
            if (class_id := written.instruction.id) in classes:
                message = f"the class id '{class_id}' is already used in {classes[class_id].place.file}"
                problems.append(Problem(message, "Give each its own id.", written.locate(["id"])))
            classes[class_id] = written
    return classes


def _read_class(document: Document) -> ClassFile:
    data: Json = {} if document.data is None else document.data
    problems = _misplaced_keys(object_or_empty(data), document)
    try:
        found = validate(InstructionClass, data, document.place)
    except BadInput as error:
        if not isinstance(data, dict):
            raise
        shared = {key: value for key, value in data.items() if key not in _ONLY_OUR_KEYS}
        found = validate(InstructionClass, shared, document.place)
        problems += [replace(problem, remedy=f"{problem.remedy} {RENAME_IF_OWN}") for problem in error.problems]
    if not problems and found.system_prompt is None and found.user_prompt is None and not found.prompt_paths:
        raise bad("'systemPrompt' is missing", "Add it, or `systemPromptFile`.", document.place())
    return ClassFile(found, document.place(["systemPrompt"]), document.place, tuple(problems))


def _misplaced_keys(data: JsonObject, document: Document) -> list[Problem]:
    """Keys that we wouldn't act on though their writer expects us to, so that another target would be measured."""
    known = list(map(key_of, ClassSettings.model_fields))
    problems = []
    for key, value in data.items():
        if value is None or key in known:
            continue
        meant = nearest(key, known, 0.88)
        remedy = _BELONG_ELSEWHERE.get(key) or (f"Did you mean '{meant}'?" if meant and meant not in data else "")
        if remedy and not (key == "model" and data.get("expertModelId")):
            problems.append(
                Problem(f"'{key}' would have no effect", f"{remedy} {RENAME_IF_OWN}", document.place([key]))
            )
    return problems
