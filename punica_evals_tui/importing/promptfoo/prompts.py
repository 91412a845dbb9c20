"""A config's `prompts`: texts, files and functions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.json_values import JsonObject
from punica_evals_tui.importing.content import slug
from punica_evals_tui.importing.promptfoo.adapter import adapter
from punica_evals_tui.importing.promptfoo.config import (
    FILE,
    JAVASCRIPT,
    Node,
    Project,
    file_and_function,
)
from punica_evals_tui.workspace.disk import File

_PROMPT_FILE = re.compile(r"[^\n{]*\.(txt|md|j2|jsonl?|ya?ml|csv|py|sh|[cm]?[jt]s)(:[\w.]+)?|[^\s{]*\*[^\s{]*")


@dataclass(frozen=True)
class Prompt:
    """A template, perhaps from a file that holds nothing else, or a function that makes one."""

    name: str | None
    node: Node
    template: str = ""
    file: File | None = None
    code: JsonObject | None = None


def read_prompts(listed: Node, project: Project) -> Iterator[Prompt]:
    if listed.value is None:
        yield Prompt(None, listed, "{{prompt}}")
    entries = listed.entries()
    if isinstance(listed.value, dict) and not {"id", "raw"} & set(listed.keys):  # paths, each with its label
        entries = [listed[key].holding({"id": key, "label": listed[key].value}) for key in listed.keys]
    for entry in entries:
        with project.noting_unsupported():
            name = None
            if isinstance(entry.value, dict):
                project.only_keys(entry, ("id", "raw", "label"), ("config", "function"))
                label = entry["label"].value or (entry["raw"].value and entry["id"].value)
                name, entry = slug(str(label)) if label else None, entry["raw" if "raw" in entry.keys else "id"]
            if isinstance(entry.value, list):
                raise entry.unsupported("a prompt must be text, or a file")
            text = entry.text()
            if text.startswith(("exec:", "langfuse://", "portkey://", "helicone://")):
                raise entry.unsupported("this prompt comes from a program or a service")
            if text.startswith(FILE) or _PROMPT_FILE.fullmatch(text):
                yield from _prompts_in_files(name, entry, project)
            else:
                yield Prompt(name, entry, text)


def _prompts_in_files(name: str | None, node: Node, project: Project) -> Iterator[Prompt]:
    path, function = file_and_function(node.text())
    for file in project.files(node, path):
        suffix, own_name = file.path.suffix.lower(), name or slug(function or file.path.stem)
        if suffix in JAVASCRIPT or (suffix == ".py" and function):
            code = project.code(node.holding(f"{FILE}{file.path}:{function}"), "", function)
            yield Prompt(own_name, node, code=code)
            continue
        if suffix not in (".txt", ".md", ".j2", ".json", ".yaml", ".yml"):
            raise node.unsupported(f"{file.name} is no text, JSON or YAML, and names no function")
        text = file.read_text(limits.PROMPT_BYTES).replace("\r\n", "\n")
        parts = [part.strip() for part in re.split(r"(?m)^\s*---\s*$", text) if part.strip()]
        if suffix == ".txt" and re.search(r"(?m)^\s*---\s*$", text):
            project.notes.append(
                f"{file.name} holds several prompts, so each was copied into evals.yaml: edit it there"
            )
            yield from (Prompt(f"{own_name}-{number}", node, part) for number, part in enumerate(parts, 1))
        elif FILE in text and suffix in (".json", ".yaml", ".yml"):
            raise node.unsupported(f"{file.name} takes parts of its prompt from other files")
        else:
            is_inside = file.path.is_relative_to(project.root)
            yield Prompt(own_name, node, adapter.prompt_in(file.path), file if is_inside else None)
