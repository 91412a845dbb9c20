"""Each pair of a provider and a prompt as a target.

A pair goes through the adapter only where a target of our own would not send the same request.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.errors import BadInput, Place
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, object_or_empty
from punica_evals_tui.importing.content import Content, slug, unused_name
from punica_evals_tui.importing.own_code import find_interpreter
from punica_evals_tui.importing.promptfoo.adapter import adapter
from punica_evals_tui.importing.promptfoo.assertions import ADAPTER_KEY, Assertions
from punica_evals_tui.importing.promptfoo.cases import Case
from punica_evals_tui.importing.promptfoo.config import (
    Project,
    filled,
    variables_in,
)
from punica_evals_tui.importing.promptfoo.prompts import Prompt
from punica_evals_tui.importing.promptfoo.providers import Model, Program, Provider, Service
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.template_faults import TemplateFault
from punica_evals_tui.workspace.templates import Template

_FOLDER = ".punica/promptfoo"
_ADAPTER_FILES = ("adapter.py", "call_node.mjs", "call_python.py")
_PATH_IN_REPLY = re.compile(r"json((?:\??\.[A-Za-z_]\w*|\[[0-9]+\])*)")


@dataclass
class TargetBuilder:
    """Makes the targets, and adds what they need to `content`."""

    project: Project
    suite_id: str
    cases: list[Case]
    content: Content

    def targets(self, providers: list[Provider], prompts: list[Prompt]) -> dict[str, JsonObject]:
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

    def _sent(self, prompt: Prompt) -> list[str]:
        """What promptfoo sends for each case."""
        structure = jsontext.json_or_text(prompt.template)
        if isinstance(structure, list | dict):
            return [adapter.dump(filled(structure, case.variables, prompt.node), 2) for case in self.cases]
        return [str(filled(prompt.template, case.variables, prompt.node)) for case in self.cases]

    def _fill_in_blanks(self, prompts: list[Prompt], providers: list[Provider]) -> None:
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

    def _own_target(self, provider: Provider, prompt: Prompt) -> JsonObject | None:
        if prompt.code or provider.transform:
            return None
        if isinstance(provider, Model):
            keys = self._prompt_keys(prompt)
            return provider.settings | keys if keys else None
        return self._http_target(provider, prompt) if isinstance(provider, Service) else None

    def _prompt_keys(self, prompt: Prompt) -> JsonObject | None:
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

    def _http_target(self, service: Service, prompt: Prompt) -> JsonObject | None:
        path = _PATH_IN_REPLY.fullmatch(str(service.reader.value or "json").strip())
        code = jsontext.dumps([case.expect.get(ADAPTER_KEY) for case in self.cases])
        # Only the adapter tells code what the prompt was, and reads a prompt's file anew.
        if not path or prompt.file or re.search(r'prompt|"file"', code) or path[1].endswith(".length"):
            return None
        if service.config["transformRequest"].value or isinstance(service.http.get("body"), str):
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

    def _adapted(self, provider: Provider, prompt: Prompt) -> JsonObject:
        params: JsonObject = {"prompt": prompt.template}
        if prompt.code or prompt.file:
            params = {"promptFile": prompt.file.name} if prompt.file else {"promptCode": prompt.code}
        if isinstance(provider, Service):
            params["provider"] = self._service(provider, prompt)
        else:
            params["provider"] = provider.provider if isinstance(provider, Program) else provider.settings
        if provider.transform:
            params["transform"] = provider.transform
        target = self._adapter("answer", params)
        target |= {"params": params | self._settings(params), "output": "output"}
        # A model's spend is counted by the gateway. Code may report its own.
        is_code = isinstance(provider, Program) and "code" in provider.provider
        return target | {"usage": "usage", "cost": "cost"} if is_code else target

    def _service(self, service: Service, prompt: Prompt) -> JsonObject:
        """The adapter fills the body. The capability fills the address and the headers, which may hold keys."""
        http = dict(service.http)
        provider: JsonObject = {"body": http.pop("body", None)}
        for case in self.cases:
            filled(provider["body"], case.variables | {"prompt": ""}, prompt.node)
        if service.config["request"].value:
            provider["isRaw"] = True
        if service.config["transformRequest"].value:
            provider["transformRequest"] = self.project.code(service.config["transformRequest"], "javascript", "")
        if http["method"] != "GET":
            http["body"] = "{{ body }}"
        declared = [object_or_empty(entry) for entry in self.content.capabilities]
        name = next((str(entry["id"]) for entry in declared if entry["http"] == http), None)
        if name is None:
            name = unused_name(f"{slug(self.suite_id)}-service", [str(entry["id"]) for entry in declared])
            self.content.capabilities.append({"id": name, "http": http})
        if service.reader.value not in (None, "json"):
            provider["transformResponse"] = self.project.code(service.reader, "javascript", "")
        return {"http": name} | provider

    def _adapter(self, function: str, uses: Json) -> JsonObject:
        """The keys of a capability that is one of the adapter's functions."""
        for name in _ADAPTER_FILES:
            self.content.files[f"{_FOLDER}/{name}"] = (Path(adapter.__file__).parent / name).read_bytes()
        keys: JsonObject = {"python": f"{_FOLDER}/adapter.py:{function}"}
        files: set[Path] = set()
        for part in _objects_in(uses):
            if part.get("language") == "javascript":
                keys["needs"] = ["node"]
            if "language" in part and "file" in part:
                files.add(self.project.folder / str(part["file"]))
            files.update(self.project.folder / str(word) for word in list_or_empty(part.get("exec")))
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
