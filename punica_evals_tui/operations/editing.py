"""What the panel needs around an edit: where a prompt is, what has gone stale, and adding a case."""

from pathlib import Path

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.errors import BadInput, Place, bad
from punica_evals_tui.datatypes.json_values import Json, list_or_empty, object_or_empty
from punica_evals_tui.hub.changes import FILES_READ
from punica_evals_tui.hub.running.today import Stale, stale
from punica_evals_tui.hub.targets.resolving import Callables, prompt_place, resolve_target
from punica_evals_tui.operations.results import WorkspaceResults
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.workspace.dataset import add_case, parse_case, read_dataset
from punica_evals_tui.workspace.disk import editing, write_atomically


def place_of_prompt(results: WorkspaceResults, suite_id: str) -> Place:
    """The target's prompt, or a capability's source. Raises BadInput."""
    suite = results.suite(suite_id)
    if suite.config.target.kind == "recorded":
        raise bad(f"'{suite_id}' scores recorded replies, so it has no prompt")
    return prompt_place(suite, Callables.of(results.workspace))


def describe_target(results: WorkspaceResults, suite_id: str) -> str:
    """Such as "gpt-6-luna at api.openai.com" or "bot.py:answer". It runs no code. Raises BadInput."""
    settings = resolve_target(results.suite(suite_id), Callables.of(results.workspace), None).settings
    if settings["kind"] == "recorded":
        return "recorded replies"
    if model := settings.get("model"):
        return f"{model} at {settings['server']}" if "server" in settings else f"{model} on this machine"
    if command := list_or_empty(settings.get("command")):
        return " ".join(map(jsontext.as_text, command))
    return jsontext.as_text(settings.get("python") or settings.get("url") or settings["id"])


def staleness(results: WorkspaceResults, state: SuiteState) -> Stale:
    """What was edited since the run. It reads every case, but runs no code."""
    try:
        return stale(state.record, results.suite(state.id), Callables.of(results.workspace))
    except BadInput:  # the broken file is shown as a problem
        return Stale([], only_scoring=False)


def stale_parts(results: WorkspaceResults, state: SuiteState) -> list[str]:
    return staleness(results, state).parts


def files_to_watch(results: WorkspaceResults) -> list[Path]:
    """The code of the targets and the checks, and the files that the latest runs' targets depended on."""
    workspace, names = results.workspace, set[str]()
    catalog = Callables.of(workspace).catalog
    for config, _ in workspace.capabilities:
        if source := catalog.get(config.id).source():
            names.add(source.file)
    for runs in results.runs.values():
        for state in runs.states:
            for target in (state.setup.target, *state.setup.variants.values()):
                names |= {*object_or_empty(target.get(FILES_READ)), *object_or_empty(target.get("dependsOn"))}
                if isinstance(function := target.get("python"), str):
                    names.add(function.rpartition(":")[0])
    for suite in workspace.config.suites:
        names |= {engine.python.rpartition(":")[0] for engine in suite.engines if engine.python}
    return [workspace.root / name for name in sorted(names) if (workspace.root / name).is_file()]


def append_case(results: WorkspaceResults, suite_id: str, line: dict[str, Json]) -> Place:
    """Adds a line such as {"id", "input", "expect"} to the suite's dataset, and changes no other byte."""
    known = results.suite(suite_id).dataset
    if not known.takes_decisions:
        raise bad(f"'{suite_id}' is a JSON suite", "Edit its file, or give it a dataset with `punica-evals import`.")
    with editing(file := known.file, results.bench.store.folder):
        dataset = read_dataset(file, version=known.version)
        file.require_writable()
        data = dataset.data
        line_end = b"\r\n" if b"\r\n" in data else b"\n"
        data += b"" if data.endswith(b"\n") else line_end
        add_case(dataset, case := parse_case(line, file, data.count(b"\n") + 1, dataset.version))
        if not write_atomically(file.path, data + jsontext.readable(line).encode() + line_end, only_if=dataset.data):
            raise bad("the file changed while the case was added", "Nothing was changed. Try again.", file.at())
    return file.at(case.line)
