"""A suite on the user's own prompt, function or service. Making one calls nothing, and runs none of their code."""

import os
import re
import string
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.errors import BadInput, Problem, bad, clip, count, some
from punica_evals_tui.datatypes.json_values import Json, JsonObject, object_or_empty
from punica_evals_tui.datatypes.messages import is_message_list
from punica_evals_tui.gateway import secrets
from punica_evals_tui.importing import own_code
from punica_evals_tui.importing.content import Content, Destination, Line, checks_and_gate, slug, unused_name
from punica_evals_tui.importing.reading import read_content
from punica_evals_tui.importing.request import Request
from punica_evals_tui.importing.starting import (
    CLAUDE,
    Started,
    finish,
    must_name_a_model,
    schema_files,
    vendor_with_a_key,
)
from punica_evals_tui.importing.suites import new_dataset, plan_dataset, require_readable
from punica_evals_tui.workspace import evals_yaml, profiles
from punica_evals_tui.workspace.connection import host_of
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.file_edits import FileEdit, with_entries, write_all
from punica_evals_tui.workspace.prompt_files import prompt_file, read_prompt
from punica_evals_tui.workspace.templates import Template
from punica_evals_tui.workspace.workspace import Workspace
from punica_evals_tui.workspace.yaml_edits import with_entry, with_value
from punica_evals_tui.workspace.yamlfile import parse_yaml

_NEW_EVALS = """\
# yaml-language-server: $schema=schemas/evals.json
#
# Your suites. The cases of each are in .punica/evals/ID.jsonl, one a line.
# Paths start at the folder that holds .punica/.
version: 2
"""
_LOCAL: JsonObject = {"id": "local", "provider": "local", "model": "HuggingFaceTB/SmolLM2-135M-Instruct"}
_QUESTION_VARIABLE = re.compile(r"(?i)question|query|input|message|text|request")
_ANSWER_FIELDS = {"answer", "reply", "response", "output", "text", "content", "message"}
_MOST_SUGGESTIONS = 20
_MOST_FOLDERS = 200


@dataclass(frozen=True)
class NewSuite:
    """One of `prompt`, `python` and `url`, and what else is known. Relative paths start at the root."""

    prompt: str | None = None
    python: str | None = None
    url: str | None = None
    suite: str | None = None
    model: str | None = None
    # The path of the answer, in a reply that is an object.
    output: str | None = None
    # A file of cases, or else a first case.
    cases: str | None = None
    question: str | None = None
    must_contain: str | None = None
    # The key of the JSON body that carries the first question to a URL.
    field: str = "message"


@dataclass
class _Target:
    """A suite's `target`, and what follows from it."""

    keys: JsonObject
    usual_id: str
    # What a call is, in a few words.
    call: str
    # The keys that a case's input must have. With none, the input is text.
    variables: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    profiles: list[Json] = field(default_factory=list)


def create_own_suite(root: Path, new: NewSuite) -> Started:
    workspace = Workspace(root)
    workspace.require_sound()
    target = _target(workspace, new)
    taken = [*workspace.suite_ids, *workspace.classes, *(config.id for config, _ in workspace.capabilities)]
    suite_id = new.suite or unused_name(slug(target.usual_id), taken)
    dataset = new_dataset(workspace, suite_id)
    if suite_id in taken:
        raise bad(f"there is a target '{suite_id}' already", "Choose another name with --suite ID.")
    source = workspace.file(new.cases) if new.cases else None
    content = _cases_in(workspace, source, target, suite_id) if source else _first_case(new, target, dataset)
    content.profiles += target.profiles
    entry: JsonObject = {"id": suite_id, "target": target.keys}
    if slug(suite_id) != suite_id:
        entry["dataset"] = dataset.name
    entry |= checks_and_gate(content.engines or [{"id": "assert"}], content.minimum) | content.suite
    evals = workspace.file(evals_yaml.PATH)
    if not evals.exists():
        content.files |= {name: text.encode() for name, text in schema_files("evals").items()}
    plan = plan_dataset(workspace, content, source, dataset)
    if evals.exists():
        plan.edits.append(with_entries(evals, "suites", [entry]))
    else:
        plan.edits.append(FileEdit(evals, None, with_entry(evals, _NEW_EVALS.encode(), "suites", entry)))
    require_readable(plan.edits)
    notes = [f"The suite '{suite_id}' calls {target.call}.", *target.notes]
    if source:
        notes.append("\n".join([f"It has {count(plan.cases, 'case')} from {source.name}:", *plan.notes]))
    elif not plan.cases:
        example = {"id": "first", "input": _input("Your question", new, target), "expect": {"contains": "the answer"}}
        notes.append(f"Add your cases to {dataset.name}, one a line:\n{jsontext.readable(example)}")
    return finish(workspace, Started(suite_id, plan.edits, notes=notes))


def describe_call(root: Path, new: NewSuite) -> str:
    """Raises BadInput where the suite can't be made."""
    target = _target(Workspace(root), new)
    if new.url and new.question:
        return f"{target.call}, with {jsontext.readable(_input(new.question, new, target))}"
    return target.call


def _target(workspace: Workspace, new: NewSuite) -> _Target:
    if [new.prompt, new.python, new.url].count(None) != 2:
        raise bad("a suite measures one thing", "Give one of --prompt FILE, --python FILE:FUNCTION and --url URL.")
    if new.prompt is not None:
        if new.output:
            raise bad("a model's answer is text, so --output has nothing to pick", "Leave it out.")
        return _with_model(_prompt_target(workspace, new.prompt), workspace, new.model)
    if new.model:
        raise bad("--model is for a prompt; your own code chooses its model", "Leave it out.")
    target = _python_target(workspace, new.python) if new.python is not None else _url_target(new.url or "")
    if new.output:
        target.keys["output"], target.notes = new.output, []
    if new.url:
        target.notes.insert(0, "Each case's input is posted as the request's JSON body.")
    return target


def _prompt_target(workspace: Workspace, path: str) -> _Target:
    file = prompt_file(workspace.root, path)
    if not file.exists():
        raise bad(f"the prompt file {file.name} does not exist", "Correct the path.")
    text = read_prompt(file, file.at())
    if not text.strip():
        raise bad("the prompt file is empty", "Write your prompt into it.", file.at())
    messages = parse_yaml(text, file.name).data if file.path.suffix.lower() in (".json", ".yaml", ".yml") else None
    texts = [jsontext.as_text(each.get("content")) for each in messages] if is_message_list(messages) else [text]
    target = _Target({}, file.path.stem, f"with the prompt in {file.name}")
    target.variables = [name for each in texts for name in _placeholders(each)]
    in_braces = bool(target.variables)
    if not in_braces:
        target.variables = sorted({name for each in texts for name in Template(each, file.at).variables})
    target.variables = list(dict.fromkeys(target.variables))
    asks = any(map(_QUESTION_VARIABLE.search, target.variables))
    if is_message_list(messages):
        target.keys["messagesFile"] = file.name
    elif not target.variables:
        target.keys["systemPromptFile"] = file.name
    elif not asks and ("system" in file.name.lower() or text.lstrip().startswith("You")):
        target.keys = {"systemPromptFile": file.name, "userPrompt": "{question}" if in_braces else "{{ question }}"}
        target.variables.append("question")
    else:
        target.keys["userPromptFile"] = file.name
    if in_braces:
        target.keys["placeholders"] = "python"
    if target.variables == ["input"]:
        target.variables = []  # it stands for the whole input
    return target


def _placeholders(text: str) -> list[str]:
    """The names in a text that is written for `str.format`. None if it isn't."""
    try:
        names = [name for _, name, _, _ in string.Formatter().parse(text) if name is not None]
    except ValueError:
        return []
    is_jinja = re.search(r"\{\{\s*\w+\s*(\}\}|\|)", text)
    return names if all(name.isidentifier() for name in names) and not is_jinja else []


def _with_model(target: _Target, workspace: Workspace, model: str | None) -> _Target:
    known = [profile.id for profile in workspace.profiles.all]
    has_profiles, vendor = bool(workspace.profiles.places), vendor_with_a_key(workspace)
    wants_claude = bool(model and model.startswith("claude") and workspace.environment.get("ANTHROPIC_API_KEY"))
    if model == "local" and model not in known:
        target.profiles, called = [_LOCAL], "a small model on this machine"
    elif not has_profiles and (vendor == "claude" or wants_claude):
        profile = CLAUDE | {"model": model} if model and model != CLAUDE["id"] else CLAUDE
        target.profiles, called, model = [profile], f"{profile['model']} at Anthropic", str(profile["id"])
    elif not model and must_name_a_model(workspace):
        called = f"the model at {host_of(workspace.profiles.default.connection().base_url)}"
        target.notes.append("Unless that server lists exactly one model, name one as the target's `model`.")
    else:
        found = workspace.profiles.resolve(model)
        server = "this machine" if found.provider == "local" else host_of(found.connection().base_url)
        called = f"{found.model} at {server}"
        if not has_profiles and vendor is None:
            target.notes.append(
                "No key was found. Put OPENAI_API_KEY=... into .env, and OPENAI_BASE_URL for another server."
            )
    target.call = f"{called}, {target.call}"
    if model:
        target.keys = {"model": model} | target.keys
    return target


def _python_target(workspace: Workspace, reference: str) -> _Target:
    path, _, function = reference.rpartition(":")
    if not path or not function:
        file = workspace.file(path or reference)
        names = own_code.functions_in(file) if file.path.is_file() else {}
        remedy = (
            f"Add one of {some(names)}, as in {file.name}:{next(iter(names))}." if names else "Write app.py:answer."
        )
        raise bad(f"'{reference}' names no function", remedy)
    folder = workspace.root
    if path.endswith(".py") or "/" in path:
        file = workspace.file(path)
        own_code.require_name(file, function)
        path, folder = file.name, file.path.parent
    target = _Target({"python": f"{path}:{function}"}, Path(path).stem, f"{function} in {path}")
    if interpreter := own_code.find_interpreter(workspace.root, folder):
        target.keys["interpreter"] = interpreter
        target.call += f", run by {interpreter}"
    returned = own_code.fields_returned(workspace.root, f"{path}:{function}")
    if len(usual := [name for name in returned if name in _ANSWER_FIELDS]) == 1:
        target.keys["output"] = usual[0]
        target.notes.append(f"It returns {some(returned)}, and `{usual[0]}` is checked. The target's `output` says so.")
    elif returned:
        target.notes.append(f"It returns {some(returned)}. To check the text of one, name it as the target's `output`.")
    return target


def _url_target(url: str) -> _Target:
    if not url.startswith(("http://", "https://")) or not host_of(url):
        raise bad("--url needs an address", "Write it like http://127.0.0.1:8000/chat.")
    if "${" not in url and secrets.strike(url) != url:
        raise bad(
            "this address holds a key, which would go into git", "Put it into .env, and write ${NAME} in its place."
        )
    name = Path(urlsplit(url).path).name or "service"
    note = "If the reply is an object, name its answer's field as the target's `output`."
    return _Target({"http": {"url": url}}, name, f"POST {url}", notes=[note])


def _input(question: str, new: NewSuite, target: _Target) -> Json:
    if isinstance(typed := jsontext.json_or_text(question), dict):
        return typed
    if new.url:
        return {new.field: question}
    return dict.fromkeys(target.variables, question) if target.variables else question


def _first_case(new: NewSuite, target: _Target, dataset: File) -> Content:
    content = Content([], [], is_test_suite=True)
    if new.question:
        if len(target.variables) > 1 and not isinstance(jsontext.json_or_text(new.question), dict):
            example = jsontext.readable(dict.fromkeys(target.variables, "..."))
            raise bad(f"the prompt needs {some(target.variables)}", f"Type the question as {example}.")
        expect: JsonObject = {"contains": [new.must_contain]} if new.must_contain else {}
        row: JsonObject = {"id": "first", "input": _input(new.question, new, target), "expect": expect}
        content.lines = [Line(dataset.at(1), row)]
    return content


def _cases_in(workspace: Workspace, file: File, target: _Target, suite_id: str) -> Content:
    is_prompt = not target.keys.keys() & {"python", "http"}
    destination = Destination(is_prompt, has_system_prompt="userPromptFile" not in target.keys)
    try:
        content = read_content(workspace, file, Request(input=tuple(target.variables)), suite_id, destination)
    except BadInput as error:
        if "--" not in str(error):
            raise
        remedy = f"Leave out --cases, and then give those flags to `import {file.name} --append --suite {suite_id}`."
        raise BadInput(*error.problems, Problem("`init` takes no flags about fields", remedy)) from None
    if "target" in content.suite:
        raise bad("this file has a target of its own", f"Make a suite of it with `import {file.name}`.", file.at())
    if len(target.variables) == 1:
        name = target.variables[0]
        content.lines = [Line(line.place, line.row | {"input": {name: line.row["input"]}}) for line in content.lines]
    return content


def models_on_offer(root: Path) -> list[str]:
    """The first is the suggestion."""
    workspace = Workspace(root)
    if workspace.profiles.places:
        return list(dict.fromkeys(profile.id for profile in (workspace.profiles.default, *workspace.profiles.all)))
    if must_name_a_model(workspace):
        return []
    offers = {"openai": profiles.DEFAULT_MODEL, "claude": str(CLAUDE["model"])}
    return [offers.get(vendor_with_a_key(workspace) or "", "local")]


def candidates(root: Path) -> list[str]:
    """Prompt files, and then FILE:FUNCTION, that a suite could measure."""
    prompts: list[str] = []
    functions: list[str] = []
    for path in _project_files(root):
        name = path.relative_to(root).as_posix()
        if path.suffix in (".txt", ".md", ".j2", ".jinja", ".prompt") and re.search("prompt|system", name.lower()):
            prompts.append(name)
        elif path.suffix == ".py" and "test" not in name and len(functions) < _MOST_SUGGESTIONS:
            defined = own_code.functions_in(File.under(root, path)) if path.stat().st_size < limits.YAML_BYTES else {}
            functions += [f"{name}:{key}" for key, node in defined.items() if node.args.args and key[0] != "_"]
    return prompts[:_MOST_SUGGESTIONS] + functions[:_MOST_SUGGESTIONS]


def _project_files(root: Path) -> Iterator[Path]:
    """Only of the first folders, since the root may be someone's home."""
    for (folder, folders, names), _ in zip(os.walk(root), range(_MOST_FOLDERS), strict=False):
        if "pyvenv.cfg" in names:
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if name[0] not in "._" and name != "node_modules")
        paths = (Path(folder, name) for name in sorted(names))
        yield from (path for path in paths if path.is_file() and os.access(path, os.R_OK))


def answer_fields(reply: Json, prefix: str = "") -> list[tuple[str, str]]:
    """The path and the start of each value in a reply that could be its answer. There are none in a plain text."""
    parts = {str(index): item for index, item in enumerate(reply[:3])} if isinstance(reply, list) else reply
    found = []
    for key, value in object_or_empty(parts).items():
        if isinstance(value, dict | list):
            found += answer_fields(value, f"{prefix}{key}.")
        elif value is not None:
            found.append((prefix + key, clip(jsontext.as_text(value))))
    return sorted(found, key=lambda entry: entry[0].rpartition(".")[2] not in _ANSWER_FIELDS)


def set_output(root: Path, suite_id: str, path: str) -> list[FileEdit]:
    workspace = Workspace(root)
    file = workspace.file(evals_yaml.PATH)
    if suite_id not in workspace.suite_ids:
        raise bad(f"there is no suite '{suite_id}'", "Nothing was changed.", file.at())
    before = file.read_bytes(limits.YAML_BYTES)
    key_path: list[str | int] = ["suites", workspace.suite_ids.index(suite_id), "target", "output"]
    edits = [FileEdit(file, before, with_value(file, before, key_path, path))]
    write_all(root, edits)
    return edits
