"""Turn one file into a dataset, a suite in evals.yaml and, where it needs one, an instruction class."""

import re
from dataclasses import dataclass

from punica_evals_tui.datatypes.errors import bad, count, suggest
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.importing.content import Content, Destination
from punica_evals_tui.importing.questions import variable_for
from punica_evals_tui.importing.reading import read_content
from punica_evals_tui.importing.request import Request
from punica_evals_tui.workspace import capabilities, evals_yaml, instruction_classes
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.file_edits import FileEdit, with_entries, write_all
from punica_evals_tui.workspace.workspace import Workspace
from punica_evals_tui.workspace.yaml_edits import to_yaml

_NEW_VERSION = 2


@dataclass(frozen=True)
class Imported:
    """What an import added, and what it did, in sentences."""

    content: Content
    done: list[str]


def create_suite(workspace: Workspace, file: File, request: Request, suite_id: str) -> Imported:
    """Nothing is written unless all of it can be."""
    if request.target and request.output:
        raise bad("--output scores recorded answers, so there is no target to call", "Leave out --target.")
    evals = workspace.file(evals_yaml.PATH)
    version = workspace.config.version if evals.exists() else _NEW_VERSION
    target = _target(workspace, request.target) if request.target else {"kind": "instructionClass", "id": suite_id}
    is_class = target["kind"] == "instructionClass" and not request.output
    content = read_content(workspace, file, request, suite_id, Destination(version, is_class))
    if is_class and version < 2 and len(set(request.input)) > 1:
        remedy = "Set `version: 2` there, and import again. It also turns on tools and turns in your other suites."
        raise bad("several --input fields need a userPrompt, which version 1 ignores", remedy, evals.at())
    dataset = workspace.file(f".punica/evals/{slug(suite_id)}.jsonl")
    created = [FileEdit(dataset, None, content.as_bytes())]
    needs_class = not (request.target or content.target)
    if needs_class:
        class_file = workspace.file(f"{instruction_classes.FOLDER}/{slug(suite_id)}.ic.yaml")
        created.append(FileEdit(class_file, None, _new_class(suite_id, content, version).encode()))
    clash = next((change.file.name for change in created if change.file.exists()), None)
    if clash or suite_id in workspace.suite_ids or (needs_class and suite_id in workspace.classes):
        append = ", or add the new cases with --append" if suite_id in workspace.suite_ids else ""
        raise bad(f"{clash or repr(suite_id)} already exists", f"Choose another name with --suite ID{append}.")
    entry = {
        "id": suite_id,
        "target": content.target or target,
        "dataset": dataset.name,
        "engines": content.engines,
        "thresholds": content.thresholds,
    }
    edited = [with_entries(evals, "suites", [entry])]
    if content.evaluator:
        edited.insert(0, with_entries(workspace.file(capabilities.PATH), "capabilities", [content.evaluator]))
    write_all(workspace.root, created + edited)
    done = [*_gate_notes(content), *(f"created {change.file.name}" for change in created)]
    return Imported(
        content, [*done, f"added the suite '{suite_id}' ({count(len(content.lines), 'case')}) to {evals.name}"]
    )


def slug(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).strip("-.")[:80] or "imported"


def _target(workspace: Workspace, name: str) -> dict[str, str]:
    known = dict.fromkeys((config.id for config, _ in workspace.capabilities), "capability")
    known |= dict.fromkeys(workspace.classes, "instructionClass")
    if name not in known:
        raise bad(f"there is no instruction class or capability '{name}'", suggest(name, known))
    return {"kind": known[name], "id": name}


def _new_class(suite_id: str, content: Content, version: int) -> str:
    settings: dict[str, Json] = {"id": suite_id, "systemPrompt": ""}
    listed = ", ".join(content.labels)
    # A system prompt may be a template, where a brace would be syntax.
    if listed and not content.is_multiple_choice and "{" not in listed:
        settings["systemPrompt"] = f"Answer with exactly one of these: {listed}."
    if version > 1 and (variables := _variables(content)):
        settings["userPrompt"] = "\n\n".join(f"{name}:\n{{{{ {name} }}}}" for name in variables)
    if content.model:
        settings["expertModelId"] = content.model
    return "# Give it your own prompt and settings, or point the suite at another target.\n" + to_yaml(settings)


def _variables(content: Content) -> list[str]:
    """The keys of the inputs, where all are objects with the same ones."""
    first = content.lines[0]["input"]
    alike = all(isinstance(line["input"], dict) and line["input"].keys() == first.keys() for line in content.lines)
    return list(first) if alike and all(variable_for(key) == key for key in first) else []


def _gate_notes(content: Content) -> list[str]:
    engine = content.engine_ids[0]
    if len(content.thresholds) > 1 or not any("expect" in line for line in content.lines):
        return []
    if engine in ("similarity", "retrieval"):
        return [f"{engine} gives no verdict, so no answer fails the suite until you set a threshold on a score of it"]
    metric = "judge.score" if engine == "judge" else f"{engine}.pass"
    return [f"any failed check fails the suite until you set a threshold on {metric}"]
