"""A JSON suite: one file of prompts and assertions, with or without a workspace."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import BadInput, Place, Problem, bad, collecting, count, nearest
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, object_or_empty
from punica_evals_tui.datatypes.jsontext import STRING, is_number
from punica_evals_tui.datatypes.messages import is_message_list
from punica_evals_tui.datatypes.samples import OK_RATE
from punica_evals_tui.workspace.capabilities import CapabilityConfig
from punica_evals_tui.workspace.dataset import Dataset, add_case, category_name
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.evals_yaml import SuiteConfig
from punica_evals_tui.workspace.instruction_classes import InstructionClass
from punica_evals_tui.workspace.jsonl import explain, key_lines
from punica_evals_tui.workspace.suite import BUILTIN, Suite
from punica_evals_tui.workspace.validation import KeyPath, Lenient, Locator, Name, invalid, validate

BUILTIN_FILE = File(Path(__file__).parent.parent / "builtin" / "builtin.json", BUILTIN)

_COMMENT = r"//[^\n]*|/\*.*?(?:\*/|\Z)"
_EXTRAS = re.compile(rf'({STRING}|".*)|{_COMMENT}|,(?=(?:\s|(?>{_COMMENT}))*+[\]}}])', re.DOTALL)
_JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")

Label = Annotated[str, BeforeValidator(lambda v: str(v) if is_number(v) else v, json_schema_input_type=str | float)]


class Prompt(Lenient):
    """One case of a JSON suite."""

    id: Annotated[Label, Field(min_length=1)]
    category: Label = "general"
    prompt: str | None = None
    messages: list[JsonObject] | None = None
    expect: JsonObject = Field(default_factory=dict)
    judge: str | None = Field(None, description="A rubric, graded with --judge.")
    skip: bool = False

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if (self.prompt is None) == (self.messages is None):
            raise invalid("needs exactly one of 'prompt' and 'messages'", "Keep or add one.")
        if self.messages is not None and not is_message_list([*self.messages]):
            raise invalid("has malformed 'messages'", 'Write each as {"role": "user", "content": "..."}.')
        return self


class JsonSuite(Lenient):
    """The whole of a JSON suite's file."""

    name: str = ""
    description: str = ""
    model: Name | None = None
    evaluator: Name | None = Field(None, description="A Python file with evaluate(payload), or an engine.")
    prompts: list[Prompt] = Field(min_length=1)


@dataclass(frozen=True)
class ParsedSuite:
    """A JSON suite, its prompts as cases, and the line of each key."""

    content: JsonSuite
    dataset: Dataset
    lines: dict[tuple[str | int, ...], int]


def parse_json_suite(file: File) -> ParsedSuite:
    data = file.read_bytes(limits.DATA_FILE_BYTES)
    # Trailing commas and comments become spaces, so positions still match the file.
    text = _EXTRAS.sub(lambda match: match[1] or re.sub(r"[^\n]", " ", match[0]), file.decode(data))
    try:
        raw = jsontext.loads(text, unique_keys=True)
    except ValueError as error:
        line = error.lineno if isinstance(error, json.JSONDecodeError) else _line_of_repeat(text)
        remedy = 'Check the commas, brackets and straight "double quotes" here.'
        raise bad(explain(error), remedy, file.at(line)) from None
    if not isinstance(raw, dict):
        raise bad("a JSON suite is an object", 'Write it like {"prompts": [...]}.', file.at(1))
    lines = {path: line for path, line in key_lines(text) if len(path) <= 3}

    def locate(path: KeyPath) -> Place:
        return file.at(next((lines[key] for n in (3, 2, 1) if (key := tuple(path[:n])) in lines), 1))

    content = validate(JsonSuite, raw, locate)
    dataset = Dataset(file, {}, data=data, takes_decisions=False)
    problems = _misspelt(raw, JsonSuite, locate, ())
    for index, prompt in enumerate(content.prompts):
        problems += _misspelt(object_or_empty(list_or_empty(raw["prompts"])[index]), Prompt, locate, ("prompts", index))
        expect = prompt.expect | ({"judge": prompt.judge} if prompt.judge else {})
        question: Json = [*prompt.messages] if prompt.messages else prompt.prompt
        line = locate(["prompts", index, "id"]).line or 1
        with collecting(problems):
            add_case(dataset, Case(prompt.id, question, expect, category_name(prompt.category), line, prompt.skip))
    if problems:
        raise BadInput(*problems)
    return ParsedSuite(content, dataset, lines)


def read_json_suite(file: File, judge: str | None) -> Suite:
    """The suite as the hub runs it. `judge` is None unless rubrics are to be graded."""
    parsed = parse_json_suite(file)
    content, place = parsed.content, file.at(parsed.lines.get(("evaluator",), 1))
    engines, capabilities = engines_of(content, file, judge, place)
    suite_id = file.name if not Path(file.name).is_absolute() else file.path.name
    config = SuiteConfig.model_validate(
        {
            "id": suite_id,
            "target": {"kind": "instructionClass", "id": suite_id},
            "dataset": file.name,
            "engines": engines,
            "thresholds": {"assert.pass": 1, OK_RATE: 1},
        }
    )
    instruction = InstructionClass.model_validate({"id": suite_id, "systemPrompt": "", "expertModelId": content.model})
    rubrics = sum(
        1 for case in parsed.dataset.cases.values() if object_or_empty(case.expect).get("judge") and not case.skip
    )
    warnings = [f"{count(rubrics, 'rubric')} not graded; add --judge"] if rubrics and judge is None else []
    return Suite(config, file.name, parsed.dataset, lambda _: place, content.name, instruction, capabilities, warnings)


def engines_of(
    content: JsonSuite, file: File, judge: str | None, place: Place
) -> tuple[list[JsonObject], dict[str, CapabilityConfig]]:
    engines: list[JsonObject] = [{"id": "assert", "options": {"checkAll": True, "ignoreKeys": ["judge"]}}]
    if judge is not None:
        engines.append({"id": "judge", "options": {"model": judge} if judge else {}})
    evaluator = content.evaluator
    if evaluator is None:
        return engines, {}
    if evaluator.endswith(_JAVASCRIPT):
        remedy = (
            "Make it read the JSON payload on stdin and print its verdict, declare it as a command engine "
            'in .punica/capabilities.yaml, and set "evaluator": "custom":\n'
            f"  capabilities:\n    - id: evals.custom.score\n      command: [node, {json.dumps(evaluator)}]"
        )
        raise bad("a JavaScript evaluator can't be loaded as a module", remedy, place)
    if not evaluator.endswith(".py"):
        return [*engines, {"id": evaluator}], {}
    capability = CapabilityConfig.model_validate(
        {"id": "evals.evaluator.score", "python": f"{file.path.parent / evaluator}:evaluate"}
    )
    return [*engines, {"id": "evaluator"}], {capability.id: capability}


def _misspelt(raw: JsonObject, model: type[Lenient], locate: Locator, at: KeyPath) -> list[Problem]:
    # Other keys are harmless, but a misspelt `expect` would pass any answer.
    known = model.model_fields.keys()
    return [
        Problem(f"unknown key '{key}'", f"Did you mean '{meant}'?", locate([*at, key]))
        for key in sorted(raw.keys() - known)
        if (meant := nearest(key, known, 0.8)) and meant not in raw
    ]


def _line_of_repeat(text: str) -> int:
    """Where a key comes a second time, else where a number is not finite: json reports neither."""
    seen = set()
    for path, line in key_lines(text):
        if path in seen:
            return line
        seen.add(path)
    odd = next((match for match in re.finditer(rf"{STRING}|(NaN|Infinity)", text) if match[1]), None)
    return text.count("\n", 0, odd.start()) + 1 if odd else 1
