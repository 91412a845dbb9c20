"""A whole config as one suite. Its first pair of a provider and a prompt is the target, and the others variants."""

from collections.abc import Iterator, Sequence

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.errors import BadInput, Problem, bad, count, some
from punica_evals_tui.datatypes.json_values import JsonObject
from punica_evals_tui.gateway import secrets
from punica_evals_tui.importing.content import Content, Line
from punica_evals_tui.importing.promptfoo.assertions import ADAPTER_KEY, Assertions
from punica_evals_tui.importing.promptfoo.cases import Case, read_cases, test_in_row
from punica_evals_tui.importing.promptfoo.config import (
    FILE,
    Node,
    Project,
    Unsupported,
)
from punica_evals_tui.importing.promptfoo.prompts import read_prompts
from punica_evals_tui.importing.promptfoo.providers import Provider, Providers
from punica_evals_tui.importing.promptfoo.targets import TargetBuilder
from punica_evals_tui.importing.table import row_refusal
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.workspace import Workspace

_KEYS = ("prompts", "providers", "targets", "tests", "scenarios", "defaultTest", "env", "evaluateOptions")
_QUIET_KEYS = ("description", "assertionTemplates", "$schema", "commandLineOptions")
_REFUSED_FLAGS = ("grader", "vars", "filterRange", "filterSample")
_REFUSED_KEYS = ("extensions", "nunjucksFilters")


def read_config(workspace: Workspace, file: File, suite_id: str, skip_unsupported: bool) -> Content:
    project = Project(workspace.root, file.path.parent)
    config = project.read(file)
    if not {"providers", "targets", "prompts"} & {key.lower() for key in config.keys}:
        raise bad("this is no promptfoo config, as it has no `providers`", "Save a table as CSV or jsonl.", file.at())
    with project.noting_unsupported():
        project.only_keys(config, (*_KEYS, *_QUIET_KEYS), _REFUSED_KEYS)
        project.only_keys(config["evaluateOptions"], ["repeat"])
        project.only_keys(config["commandLineOptions"], ["repeat"], _REFUSED_FLAGS)
    providers = Providers(project, workspace, config["env"].mapping())
    _note_variables(config["env"], project)
    asked = list(_read_providers(config, project, providers))
    prompts = list(read_prompts(config["prompts"], project))
    assertions = Assertions(project, providers)
    cases = read_cases(config, project, assertions)
    if "redteam" in config.keys:
        project.unsupported.append(
            Problem("`redteam` has a model invent tests, which we don't", "", config["redteam"].place)
        )
    running = [case for case in cases if not case.unsupported]
    builder = TargetBuilder(project, suite_id, running, Content([], [], is_test_suite=True, minimum=1))
    targets = builder.targets(asked, prompts) if running else {}
    _require_enough(project, file, skip_unsupported, {"test": running, "provider with a prompt": list(targets)})

    content = builder.content
    reference, *variants = targets
    content.suite["target"] = targets[reference]
    if variants:
        content.suite["variants"] = [{"id": name, "target": targets[name]} for name in variants]
    if repeat := config["commandLineOptions"]["repeat"].number() or config["evaluateOptions"]["repeat"].number():
        content.suite["samples"] = int(repeat)
    content.lines = [Line(case.place, _row(number, case)) for number, case in enumerate(cases, 1)]
    builder.add_engines(assertions, [case.expect for case in running])
    content.notes = [f"{count(len(cases), 'test')} <- cases, numbered from 1", f"the target is {reference}"]
    if variants:
        content.notes.append(f"`run --variant all` also runs {some(variants, 12)}")
    content.notes += project.notes
    if project.unused_keys:
        content.notes.append(
            f"left out these keys, which change no check: {some(dict.fromkeys(project.unused_keys), 20)}"
        )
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
