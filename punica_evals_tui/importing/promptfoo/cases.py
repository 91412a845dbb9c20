"""A config's `tests`, `scenarios` and `defaultTest`, as the lines of a dataset."""

import base64
import csv
import io
import itertools
import math
import mimetypes
import re
from collections.abc import Iterator
from dataclasses import dataclass

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import Place, bad, count
from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.importing.promptfoo.adapter import adapter
from punica_evals_tui.importing.promptfoo.assertions import ADAPTER_KEY, Assertions, from_cell
from punica_evals_tui.importing.promptfoo.config import (
    FILE,
    JAVASCRIPT,
    Node,
    Project,
    Unsupported,
    filled,
    variables_in,
)
from punica_evals_tui.importing.promptfoo.providers import REQUEST_SETTINGS
from punica_evals_tui.workspace.disk import File

_KEYS = ("description", "vars", "assert", "threshold", "options", "metadata")
_REFUSED_KEYS = ("provider", "providers", "prompts", "providerOutput", "assertScoringFunction")
_OPTIONS = ("provider", "transform", "postprocess", "rubricPrompt", "disableVarExpansion", "disableDefaultAsserts")
# promptfoo also lays a test's options over the provider's settings.
_REFUSED_OPTIONS = ("prefix", "suffix", "transformVars", "storeOutputAs", "tools", "tool_choice", *REQUEST_SETTINGS)
_TEXT_COLUMNS = {"__description": "description", "__providerOutput": "providerOutput"}
_MOST_CASES = 100_000


@dataclass
class Case:
    """One test, with one value for each of its variables."""

    place: Place
    variables: JsonObject
    expect: JsonObject
    description: str
    category: Json
    # Why it can't run as it does in promptfoo.
    unsupported: str | None = None


def read_cases(config: Node, project: Project, assertions: Assertions) -> list[Case]:
    default = project.loaded(config["defaultTest"])
    tests = [[default, test] for test in _tests(config["tests"], project)]
    for scenario in (each for entry in config["scenarios"].entries() for each in project.loaded(entry).entries()):
        own = list(_tests(scenario["tests"], project)) or [scenario.holding({})]
        tests += [[default, shared, test] for shared in _tests(scenario["config"], project) for test in own]
    if not tests and default.keys:
        tests = [[default]]
    cases: list[Case] = []
    for layers in tests:
        cases += _cases_of(layers, project, assertions)
        _require_few_enough(len(cases), layers[-1])
    return cases


def _tests(listed: Node, project: Project, depth: int = 0) -> Iterator[Node]:
    for entry in listed.entries():
        if isinstance(entry.value, dict) and "path" not in entry.value:
            yield entry
            continue
        name = entry["path"].text() if isinstance(entry.value, dict) else entry.text()
        with project.noting_unsupported():
            if depth > 4 or not re.search(r"(\.(ya?ml|jsonl?|csv)|\*)$", name, re.IGNORECASE):
                raise entry.unsupported("tests can come only from YAML, JSON, jsonl or CSV, as importing runs no code")
            for file in project.files(entry, name):
                if file.path.suffix.lower() == ".csv":
                    yield from _rows(file)
                    continue
                content = project.read(file)
                yield from _tests(content["tests"] if "tests" in content.keys else content, project, depth + 1)


def _rows(file: File) -> Iterator[Node]:
    text = file.read_text(limits.DATA_FILE_BYTES)
    csv.field_size_limit(limits.LINE_BYTES)
    reader = csv.reader(io.StringIO(text, newline=""), strict=True)
    line = 1
    try:
        names = [name.strip() for name in next(reader, [])]
        if len(names) == 1 and re.search(r"[;\t|]", names[0]):
            raise bad("promptfoo reads only commas between cells", "Save the file with commas.", file.at(1))
        if len(set(names)) < len(names):
            raise bad("a column is there twice", "Rename one of them.", file.at(1))
        line = reader.line_num + 1
        for cells in reader:
            if cells and len(cells) != len(names):
                message = f"this row has {count(len(cells), 'cell')}, and the header {len(names)}"
                raise bad(message, "Put text that holds a comma in double quotes.", file.at(line))
            if any(cells):
                row = dict(zip(names, (cell.replace("\r\n", "\n") for cell in cells), strict=True))
                yield Node.at(file.at(line), file.path.parent, test_in_row(row, file.at(line)))
            line = reader.line_num + 1
    except csv.Error as error:
        raise bad(f"this is not valid CSV: {error}", "Close each quoted cell.", file.at(line)) from None


def test_in_row(row: dict[str, str], place: Place) -> JsonObject:
    variables: JsonObject = {}
    options: JsonObject = {}
    metadata: JsonObject = {}
    test: JsonObject = {"vars": variables, "options": options, "metadata": metadata}
    assertions = [
        from_cell(cell.strip()) for name, cell in row.items() if name.startswith("__expected") and cell.strip()
    ]
    for name, cell in row.items():
        if re.match(r"(?i)_+expected", name) and not name.startswith("__expected"):
            raise bad(f"promptfoo takes the column '{name}' for a variable", "Rename it to __expected.", place)
        if not name.startswith("__"):
            variables[name] = cell
        elif not cell.strip() or name.startswith("__expected"):
            continue
        elif name in _TEXT_COLUMNS:
            test[_TEXT_COLUMNS[name]] = cell
        elif name == "__threshold":
            test["threshold"] = _number(cell, name, place)
        elif name.startswith("__metadata:"):
            metadata[name.removeprefix("__metadata:")] = cell
        elif setting := re.fullmatch(r"__config:__expected([1-9][0-9]*)?:threshold", name):
            for assertion in assertions[int(setting[1] or 1) - 1 :][:1]:
                assertion["threshold"] = _number(cell, name, place)
        elif name in ("__prefix", "__suffix", "__metric"):
            options[name.removeprefix("__")] = cell
        else:
            raise bad(f"promptfoo has no column '{name}'", "Correct its name, or remove it.", place)
    return test | {"assert": [*assertions]}


def _number(cell: str, column: str, place: Place) -> float:
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", cell.strip()):
        raise bad(f"'{column}' must be a number", "Write it like 0.5.", place)
    return float(cell)


def _cases_of(layers: list[Node], project: Project, assertions: Assertions) -> Iterator[Case]:
    """`layers` are `defaultTest`, perhaps a scenario's config, and the test. A later one wins."""
    test = layers[-1]
    metadata = _merged([layer["metadata"] for layer in layers]).mapping()
    description = adapter.printed(test["description"].value)
    options = _merged([layer["options"] for layer in layers])
    written = {
        name: source[name]
        for layer in layers
        for entry in layer["vars"].entries()
        for source in [project.loaded(entry)]
        for name in source.mapping()
    }
    for chosen in _combinations(written, project, expands=not options["disableVarExpansion"].value):
        case = Case(test.place, {name: node.value for name, node in chosen.items()}, {}, description, None)
        case.category = metadata.get("category")
        try:
            case.variables = _resolved(chosen, project)
            for layer in layers:
                project.only_keys(layer, _KEYS, _REFUSED_KEYS)
                project.only_keys(layer["options"], _OPTIONS, _REFUSED_OPTIONS)
            with_threshold = next((layer for layer in reversed(layers) if "threshold" in layer.keys), test)
            asserting = layers[1:] if options["disableDefaultAsserts"].value else layers
            listed = [
                each for layer in asserting for entry in layer["assert"].entries() for each in _named(entry, project)
            ]
            case.expect = assertions.expect_for(with_threshold, listed, case.variables, options)
        except Unsupported as error:
            project.unsupported.append(error.problem)
            case.unsupported = str(error.problem)
        if isinstance(adapted := case.expect.get(ADAPTER_KEY), dict) and metadata:
            adapted["test"] = {"metadata": metadata}
        yield case


def _named(entry: Node, project: Project) -> list[Node]:
    assertions = project.loaded(entry).entries()
    for assertion in assertions:
        assertion.mapping()
    return assertions


def _merged(nodes: list[Node]) -> Node:
    """It has the place of the last that is there."""
    last = next((node for node in reversed(nodes) if node.keys), nodes[-1])
    return last.holding({key: value for node in nodes for key, value in node.mapping().items()})


def _combinations(written: dict[str, Node], project: Project, *, expands: bool) -> Iterator[dict[str, Node]]:
    """A list that starts with text, or a pattern of files, makes one case of each value."""
    choices = []
    for node in written.values():
        if expands and isinstance(node.value, list) and node.value and isinstance(node.value[0], str):
            choices.append(node.entries())
        elif expands and isinstance(node.value, str) and node.value.startswith(FILE) and "*" in node.value:
            choices.append([node.holding(f"{FILE}{file.path}") for file in project.files(node)])
        else:
            choices.append([node])
        _require_few_enough(math.prod(map(len, choices)), node)
    for combination in itertools.product(*choices):
        yield dict(zip(written, combination, strict=True))


def _require_few_enough(cases: int, node: Node) -> None:
    if cases > _MOST_CASES:
        raise bad(f"this makes more than the limit of {_MOST_CASES:,} cases", "Shorten its lists.", node.place)


def _resolved(chosen: dict[str, Node], project: Project) -> JsonObject:
    """With files read, and with variables filled into one another."""
    variables = {name: _value(node, project) for name, node in chosen.items()}
    for _ in range(5):
        for name, value in variables.items():
            if isinstance(value, str) and _reads_only(value, variables, name, chosen[name]):
                variables[name] = filled(value, variables, chosen[name])
    return variables


def _reads_only(text: str, variables: JsonObject, own_name: str, node: Node) -> bool:
    """promptfoo leaves a value as it is where that names a variable which the test lacks."""
    return adapter.is_template(text) and variables_in(text, node) <= (variables.keys() | {"env"}) - {own_name}


def _value(node: Node, project: Project) -> Json:
    if not isinstance(node.value, str):
        return node.value
    if node.value.startswith("package:") or (node.value.startswith(FILE) and node.value.endswith((".py", *JAVASCRIPT))):
        raise node.unsupported("this variable comes from code, which importing doesn't run")
    if not node.value.startswith(FILE):
        return node.value.removesuffix("\n")
    file = project.files(node)[0]
    media_type = mimetypes.guess_type(file.name)[0] or f"image/{file.path.suffix[1:]}"
    if file.path.suffix.lower() in (".png", ".jpg", ".jpeg", ".gif", ".webp"):
        return f"data:{media_type};base64,{base64.b64encode(file.read_bytes(limits.LINE_BYTES)).decode()}"
    if media_type.startswith(("audio/", "video/", "application/pdf")):
        raise node.unsupported(f"{file.name} would have to be converted, as promptfoo does for its kind")
    if file.path.suffix in (".yaml", ".yml"):
        return adapter.dump(project.read(file).value)
    return file.read_text(limits.PROMPT_BYTES).replace("\r\n", "\n").strip()
