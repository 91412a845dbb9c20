"""A whole config as one suite. Each pair of a provider and a prompt is a target: the first the suite's, the others
its variants. A pair goes through the adapter only where a target of our own would not send the same request.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.errors import BadInput, Place, Problem, bad, count, some
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, object_or_empty
from punica_evals_tui.gateway import secrets
from punica_evals_tui.importing.content import Content, Line, slug, unused_name
from punica_evals_tui.importing.own_code import find_interpreter
from punica_evals_tui.importing.promptfoo.adapter import adapter
from punica_evals_tui.importing.promptfoo.assertions import ADAPTER_KEY, Assertions
from punica_evals_tui.importing.promptfoo.cases import Case, read_cases, test_in_row
from punica_evals_tui.importing.promptfoo.config import (
    FILE,
    JAVASCRIPT,
    Node,
    Project,
    Unsupported,
    file_and_function,
    filled,
    variables_in,
)
from punica_evals_tui.importing.promptfoo.providers import Model, Program, Provider, Providers, Service
from punica_evals_tui.importing.table import row_refusal
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.template_faults import TemplateFault
from punica_evals_tui.workspace.templates import Template
from punica_evals_tui.workspace.workspace import Workspace

_FOLDER = ".punica/promptfoo"
_ADAPTER_FILES = ("adapter.py", "call_node.mjs", "call_python.py")
_KEYS = ("prompts", "providers", "targets", "tests", "scenarios", "defaultTest", "env", "evaluateOptions")
_QUIET_KEYS = ("description", "assertionTemplates", "$schema")
_REFUSED_KEYS = ("extensions", "nunjucksFilters")
_PROMPT_FILE = re.compile(r"[^\n{]*\.(txt|md|j2|jsonl?|ya?ml|csv|py|sh|[cm]?[jt]s)(:[\w.]+)?|[^\s{]*\*[^\s{]*")
_PATH_IN_REPLY = re.compile(r"json((?:\??\.[A-Za-z_]\w*|\[[0-9]+\])*)")


@dataclass(frozen=True)
class _Prompt:
    """A template, perhaps from a file that holds nothing else, or a function that makes one."""

    name: str | None
    node: Node
    template: str = ""
    file: File | None = None
    code: JsonObject | None = None


def read_config(workspace: Workspace, file: File, suite_id: str, skip_unsupported: bool) -> Content:
    project = Project(workspace.root, file.path.parent)
    config = project.read(file)
    if not {"providers", "targets", "prompts"} & set(config.keys):
        raise bad("this is no promptfoo config, as it has no `providers`", "Save a table as CSV or jsonl.", file.at())
    with project.noting_unsupported():
        project.only_keys(config, (*_KEYS, *_QUIET_KEYS), _REFUSED_KEYS)
        project.only_keys(config["evaluateOptions"], ["repeat"])
    providers = Providers(project, workspace, config["env"].mapping())
    _note_variables(config["env"], project)
    asked = list(_read_providers(config, project, providers))
    prompts = list(_read_prompts(config["prompts"], project))
    assertions = Assertions(project, providers)
    cases = read_cases(config, project, assertions)
    if "redteam" in config.keys:
        project.unsupported.append(
            Problem("`redteam` has a model invent tests, which we don't", "", config["redteam"].place)
        )
    running = [case for case in cases if not case.unsupported]
    builder = _Builder(project, suite_id, running, Content([], [], is_test_suite=True, minimum=1))
    targets = builder.targets(asked, prompts) if running else {}
    _require_enough(project, file, skip_unsupported, {"test": running, "provider with a prompt": list(targets)})

    content = builder.content
    reference, *variants = targets
    content.suite["target"] = targets[reference]
    if variants:
        content.suite["variants"] = [{"id": name, "target": targets[name]} for name in variants]
    if repeat := config["evaluateOptions"]["repeat"].number():
        content.suite["samples"] = int(repeat)
    content.lines = [Line(case.place, _row(number, case)) for number, case in enumerate(cases, 1)]
    builder.add_engines(assertions, [case.expect for case in running])
    content.notes = [f"{count(len(cases), 'test')} <- cases, numbered from 1", f"the target is {reference}"]
    if variants:
        content.notes.append(f"`run --variant all` also runs {some(variants, 12)}")
    content.notes += project.notes
    if project.unused_keys:
        content.notes.append(f"left out, as they hold no check: {some(dict.fromkeys(project.unused_keys), 20)}")
    content.notes += [f"not carried over: {problem}" for problem in dict.fromkeys(project.unsupported)]
    if skipped := len(cases) - len(running):
        content.notes.append(f"{count(skipped, 'case')} would lose a check, and got `skip: true` with the reason")
    return content


class CellReader:
    """Reads the `__expected` cells of a table that is imported with no config."""

    def __init__(self, workspace: Workspace, file: File) -> None:
        self._file = file
        self._project = Project(workspace.root, file.path.parent)
        self._assertions = Assertions(self._project, Providers(self._project, workspace))

    def expect_for(self, row: JsonObject, line: int) -> JsonObject | None:
        place = self._file.at(line)
        cells = {name: jsontext.as_text(value) for name, value in row.items() if value is not None}
        test = Node.at(place, self._project.folder, test_in_row(cells, place))
        if not test["assert"].value:
            return None
        try:
            expect = self._assertions.expect_for(test, test["assert"].entries(), row, test["options"])
        except Unsupported as error:
            raise row_refusal(place, error.problem.message, "Change the cell") from None
        if ADAPTER_KEY in expect:
            raise row_refusal(
                place, "this row has code or a threshold", "Import the promptfoo config that names this file"
            )
        return expect

    def add_needs_to(self, content: Content) -> None:
        content.engines = list(self._assertions.engines.values())
        content.profiles = [*self._assertions.providers.profiles]
        content.notes += self._project.notes


def _require_enough(project: Project, file: File, skip_unsupported: bool, found: dict[str, Sequence[object]]) -> None:
    lacking = next((what for what, items in found.items() if not items), None)
    if lacking:
        last = Problem(f"the config has no {lacking} that can be carried over", "Nothing was written.", file.at(1))
        raise BadInput(*project.unsupported, last)
    if project.unsupported and not skip_unsupported:
        remedy = "To go on without what is listed, add --skip-unsupported: a case that would lose a check is skipped."
        raise BadInput(*project.unsupported, Problem("nothing was written", remedy))


def _row(number: int, case: Case) -> JsonObject:
    row: JsonObject = {"id": number}
    if case.description:
        row["description"] = case.description
    row |= {"input": case.variables, "expect": case.expect}
    if isinstance(case.category, str):
        row["category"] = case.category
    return row | {"skip": True, "reason": case.unsupported} if case.unsupported else row


def _note_variables(env: Node, project: Project) -> None:
    for name in env.keys:
        if secrets.SECRET_NAME.search(name):
            secrets.register(env[name].text())
    if env.keys:
        project.notes.append(f"`env` was not copied: put {some(env.keys, 12)} into .env")


def _read_providers(config: Node, project: Project, providers: Providers) -> Iterator[Provider]:
    for entry in config["providers" if "providers" in config.keys else "targets"].entries():
        for node in (project.loaded(entry) if str(entry.value).startswith(FILE) else entry).entries():
            with project.noting_unsupported():
                yield providers.read(node)


def _read_prompts(listed: Node, project: Project) -> Iterator[_Prompt]:
    if listed.value is None:
        yield _Prompt(None, listed, "{{prompt}}")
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
                yield _Prompt(name, entry, text)


def _prompts_in_files(name: str | None, node: Node, project: Project) -> Iterator[_Prompt]:
    path, function = file_and_function(node.text())
    for file in project.files(node, path):
        suffix, own_name = file.path.suffix.lower(), name or slug(function or file.path.stem)
        if suffix in JAVASCRIPT or (suffix == ".py" and function):
            code = project.code(node.holding(f"{FILE}{file.path}:{function}"), "", function)
            yield _Prompt(own_name, node, code=code)
            continue
        if suffix not in (".txt", ".md", ".j2", ".json", ".yaml", ".yml"):
            raise node.unsupported(f"{file.name} is no text, JSON or YAML, and names no function")
        text = file.read_text(limits.PROMPT_BYTES).replace("\r\n", "\n")
        parts = [part.strip() for part in re.split(r"(?m)^\s*---\s*$", text) if part.strip()]
        if suffix == ".txt" and re.search(r"(?m)^\s*---\s*$", text):
            project.notes.append(
                f"{file.name} holds several prompts, so each was copied into evals.yaml: edit it there"
            )
            yield from (_Prompt(f"{own_name}-{number}", node, part) for number, part in enumerate(parts, 1))
        elif FILE in text and suffix in (".json", ".yaml", ".yml"):
            raise node.unsupported(f"{file.name} takes parts of its prompt from other files")
        else:
            is_inside = file.path.is_relative_to(project.root)
            yield _Prompt(own_name, node, adapter.prompt_in(file.path), file if is_inside else None)


@dataclass
class _Builder:
    """Makes the targets, and adds what they need to `content`."""

    project: Project
    suite_id: str
    cases: list[Case]
    content: Content

    def targets(self, providers: list[Provider], prompts: list[_Prompt]) -> dict[str, JsonObject]:
        usable = []
        for prompt in prompts:
            with self.project.noting_unsupported():
                self._sent(prompt)
                usable.append(prompt)
        self._fill_in_blanks(usable, providers)
        targets: dict[str, JsonObject] = {}
        for provider in providers:
            for number, prompt in enumerate(usable, 1):
                parts = [provider.name] if len(providers) > 1 or len(usable) == 1 else []
                if len(usable) > 1:
                    parts.append(prompt.name or f"prompt-{number}")
                name = unused_name("-".join(parts), [*targets, "all", "reference"])
                with self.project.noting_unsupported():
                    targets[name] = self._own_target(provider, prompt) or self._adapted(provider, prompt)
        return targets

    def add_engines(self, assertions: Assertions, expects: list[JsonObject]) -> None:
        self.content.engines = list(assertions.engines.values())
        self.content.profiles = [*assertions.providers.profiles]
        if adapted := [expect[ADAPTER_KEY] for expect in expects if ADAPTER_KEY in expect]:
            name = f"{slug(self.suite_id)}-promptfoo"
            self.content.capabilities.append({"id": f"evals.{name}.score", **self._adapter("score", adapted)})
            entry: JsonObject = {"id": name, "as": ADAPTER_KEY}
            options = self._settings(adapted)
            self.content.engines.append(entry | {"options": options} if options else entry)

    def _sent(self, prompt: _Prompt) -> list[str]:
        """What promptfoo sends for each case."""
        structure = jsontext.json_or_text(prompt.template)
        if isinstance(structure, list | dict):
            return [adapter.dump(filled(structure, case.variables, prompt.node), 2) for case in self.cases]
        return [str(filled(prompt.template, case.variables, prompt.node)) for case in self.cases]

    def _fill_in_blanks(self, prompts: list[_Prompt], providers: list[Provider]) -> None:
        """A missing variable is empty to promptfoo, and an error to us. So the cases get it, as an empty text."""
        before = [self._sent(prompt) for prompt in prompts]
        names = {name for each in prompts for name in variables_in(jsontext.json_or_text(each.template), each.node)}
        if any(not isinstance(provider, Model) for provider in providers):
            return  # code and services could tell an empty variable from a missing one
        written = [case.variables for case in self.cases]
        for case in self.cases:
            case.variables = case.variables | dict.fromkeys(sorted(names - case.variables.keys()), "")
        if [self._sent(prompt) for prompt in prompts] != before:
            for case, variables in zip(self.cases, written, strict=True):
                case.variables = variables

    def _own_target(self, provider: Provider, prompt: _Prompt) -> JsonObject | None:
        if prompt.code:
            return None
        if isinstance(provider, Model):
            keys = self._prompt_keys(prompt)
            return provider.settings | keys if keys else None
        return self._http_target(provider, prompt) if isinstance(provider, Service) else None

    def _prompt_keys(self, prompt: _Prompt) -> JsonObject | None:
        """The keys of a target that sends the same messages for every case, if there are any."""
        wanted = [adapter.messages_of(text) for text in self._sent(prompt)]
        structure = jsontext.json_or_text(prompt.template)
        if not variables_in(structure, prompt.node):
            return None  # we refuse a prompt that sends nothing of the case
        if isinstance(structure, list):
            if prompt.file:
                return {"messagesFile": prompt.file.name} if self._fills_alike(structure, wanted) else None
            return None
        if not self._fills_alike([{"role": "user", "content": prompt.template}], wanted):
            return None
        if not prompt.file:
            return {"userPrompt": prompt.template}
        keys: JsonObject = {"userPromptFile": prompt.file.name}
        return keys | {"trimFiles": True} if prompt.file.path.suffix == ".txt" else keys

    def _fills_alike(self, template: Json, wanted: Sequence[Json]) -> bool:
        """Whether our own templates give what promptfoo's do."""
        templates: dict[str, Template] = {}

        def ours(part: Json, variables: JsonObject) -> Json:
            if isinstance(part, dict):
                return {key: ours(item, variables) for key, item in part.items()}
            if isinstance(part, list):
                return [ours(item, variables) for item in part]
            if not isinstance(part, str):
                return part
            return templates.setdefault(part, Template(part, lambda line: Place("", line))).text(variables)

        try:
            return all(ours(template, case.variables) == one for case, one in zip(self.cases, wanted, strict=True))
        except (BadInput, TemplateFault):
            return False

    def _http_target(self, service: Service, prompt: _Prompt) -> JsonObject | None:
        path = _PATH_IN_REPLY.fullmatch(str(service.transform.value or "json").strip())
        code = jsontext.dumps([case.expect.get(ADAPTER_KEY) for case in self.cases])
        # Only the adapter tells code what the prompt was, and reads a prompt's file anew.
        if not path or prompt.file or re.search(r'prompt|"file"', code) or path[1].endswith(".length"):
            return None
        request: JsonObject = {key: service.http[key] for key in ("url", "headers", "body") if key in service.http}
        inlined = _with_prompt(request, prompt.template)
        wanted = [
            adapter.with_json_parsed(filled(request, case.variables | {"prompt": sent}, prompt.node))
            for case, sent in zip(self.cases, self._sent(prompt), strict=True)
        ]
        sends_the_case = variables_in(inlined, prompt.node) and (service.http["method"] == "GET" or "body" in request)
        if not sends_the_case or not self._fills_alike(inlined, wanted):
            return None
        output = ".".join(re.findall(r"\w+", path[1])) or "."
        return {"http": service.http | object_or_empty(inlined), "output": output}

    def _adapted(self, provider: Provider, prompt: _Prompt) -> JsonObject:
        params: JsonObject = {"prompt": prompt.template}
        if prompt.code or prompt.file:
            params = {"promptFile": prompt.file.name} if prompt.file else {"promptCode": prompt.code}
        if isinstance(provider, Service):
            params["provider"] = self._service(provider, prompt)
        else:
            params["provider"] = provider.provider if isinstance(provider, Program) else provider.settings
        target = self._adapter("answer", params)
        target |= {"params": params | self._settings(params), "output": "output"}
        # A model's spend is counted by the gateway. Code may report its own.
        is_code = isinstance(provider, Program) and "code" in provider.provider
        return target | {"usage": "usage", "cost": "cost"} if is_code else target

    def _service(self, service: Service, prompt: _Prompt) -> JsonObject:
        """The adapter fills the body. The capability fills the address and the headers, which may hold keys."""
        http = dict(service.http)
        provider: JsonObject = {"body": http.pop("body", None)}
        for case in self.cases:
            filled(provider["body"], case.variables | {"prompt": ""}, prompt.node)
        if "${" in jsontext.dumps(provider["body"]):
            raise service.transform.unsupported("this service's body holds a key, and needs the adapter too")
        if http["method"] != "GET":
            http["body"] = "{{ body }}"
        declared = [object_or_empty(entry) for entry in self.content.capabilities]
        name = next((str(entry["id"]) for entry in declared if entry["http"] == http), None)
        if name is None:
            name = unused_name(f"{slug(self.suite_id)}.{service.name}", [str(entry["id"]) for entry in declared])
            self.content.capabilities.append({"id": name, "http": http})
        if service.transform.value not in (None, "json"):
            provider["transformResponse"] = self.project.code(service.transform, "javascript", "")
        return {"http": name} | provider

    def _adapter(self, function: str, uses: Json) -> JsonObject:
        """The keys of a capability that is one of the adapter's functions."""
        for name in _ADAPTER_FILES:
            self.content.files[f"{_FOLDER}/{name}"] = (Path(adapter.__file__).parent / name).read_bytes()
        keys: JsonObject = {"python": f"{_FOLDER}/adapter.py:{function}"}
        programs: set[str] = set()
        files: set[Path] = set()
        for part in _objects_in(uses):
            if part.get("language") == "javascript":
                programs.add("node")
            if "language" in part and "file" in part:
                files.add(self.project.folder / str(part["file"]))
            files.update(self.project.folder / str(word) for word in list_or_empty(part.get("exec")))
        if programs:
            keys["needs"] = [*programs]
        if inside := [path for path in files if os.path.isfile(path) and path.is_relative_to(self.project.root)]:  # noqa: PTH113
            keys["dependsOn"] = [*sorted(File.under(self.project.root, path).name for path in inside)]
        return keys

    def _settings(self, uses: Json) -> JsonObject:
        """Where the adapter runs code, and with which Python."""
        root, folder = self.project.root, self.project.folder
        settings: JsonObject = {}
        if folder != root and folder.is_relative_to(root):
            settings["folder"] = folder.relative_to(root).as_posix()
        if any(part.get("language") == "python" for part in _objects_in(uses)):
            settings["python"] = find_interpreter(root, folder) or "python3"
        return settings


def _with_prompt(template: Json, prompt: str) -> Json:
    """With the prompt's own template wherever `{{ prompt }}` stands."""
    if isinstance(template, dict):
        return {key: _with_prompt(item, prompt) for key, item in template.items()}
    if isinstance(template, list):
        return [_with_prompt(item, prompt) for item in template]
    return re.sub(r"\{\{\s*prompt\s*\}\}", lambda _: prompt, template) if isinstance(template, str) else template


def _objects_in(value: Json) -> Iterator[JsonObject]:
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else list_or_empty(value):
        yield from _objects_in(inner)
