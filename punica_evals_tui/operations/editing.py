"""What the panel needs around an edit: what a target is and where, what has gone stale, and reverting a change."""

from pathlib import Path

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.blame import Blame, BlamedChange
from punica_evals_tui.datatypes.errors import BadInput, Place, bad
from punica_evals_tui.datatypes.json_values import list_or_empty, object_or_empty
from punica_evals_tui.hub.changes import FILES_READ
from punica_evals_tui.hub.running.today import Stale, stale
from punica_evals_tui.hub.targets.resolving import Callables, prompt_place, resolve_target
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.results import WorkspaceResults
from punica_evals_tui.operations.suite_state import SuiteState
from punica_evals_tui.workspace.file_edits import FileEdit

__all__ = ["Stale", "describe_target", "files_to_watch", "place_of_prompt", "revert_edit", "staleness"]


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


def revert_edit(bench: Workbench, blame: Blame, change: BlamedChange) -> FileEdit:
    """The edit that takes one of the changes back, for `file_edits.write_all`. Raises BadInput."""
    from punica_evals_tui.hub.blame.reverting import revert

    workspace = bench.workspace()
    workspace.require_sound()
    return revert(workspace.suite(blame.suite), Callables.of(workspace), change)
