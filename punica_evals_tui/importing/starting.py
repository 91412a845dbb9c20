"""The starters: small suites in commented files that teach the format."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import BadInput, Place, bad, suggest
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.datatypes.starters import KINDS
from punica_evals_tui.workspace import capabilities, evals_yaml, instruction_classes, profiles
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.file_edits import FileEdit, with_entries, write_all
from punica_evals_tui.workspace.schemas import schema_text
from punica_evals_tui.workspace.workspace import Workspace

_TEMPLATES = Path(__file__).parent.parent / "starters"
_SCHEMAS = ("evals", "llm-profiles", "capabilities", "instruction-class")
# The files to which a starter adds its entries where they exist, each with the key of its list.
_LISTS = {capabilities.PATH: "capabilities", evals_yaml.PATH: "suites"}


@dataclass(frozen=True)
class Started:
    """What creating a starter did to each file, by its path from the root, and what else the user should know."""

    created: list[str]
    kept: list[str]
    extended: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def default_profile() -> str:
    return "openai" if os.environ.get("OPENAI_API_KEY") or os.environ.get("OPENAI_BASE_URL") else "local"


def starter_files(profile: str, kind: str | None = None) -> dict[str, str]:
    """The text of each file of a new workspace."""
    files = _templates(_TEMPLATES)
    if kind:
        shared = {name: files[name] for name in (profiles.PATH, capabilities.PATH)}
        files = shared | _templates(_TEMPLATES / "kinds" / kind)
    files[profiles.PATH] = files[profiles.PATH].replace("default: local", f"default: {profile}")
    return files | {f".punica/schemas/{name}.json": schema_text(name) for name in _SCHEMAS}


def _templates(folder: Path) -> dict[str, str]:
    paths = [path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file()]
    return {
        f".punica/{path.as_posix()}": (folder / path).read_text("utf-8")
        for path in paths
        # Installing the package compiles the starters' Python files.
        if path.parts[0] != "kinds" and "__pycache__" not in path.parts
    }


def create_starter(root: Path, kind: str | None = None) -> Started:
    """Overwrites nothing. With a kind, adds that suite to those that the workspace has."""
    if kind is not None and kind not in KINDS:
        raise bad(f"there is no starter '{kind}'", suggest(kind, KINDS))
    files = starter_files(default_profile(), kind)
    present = [name for name in files if File.under(root, name).exists()]
    new = {name: text for name, text in files.items() if name not in present}
    if evals_yaml.PATH in present:
        # Beside someone's suites, a new profiles file would change which model they call.
        new.pop(profiles.PATH, None)
    if kind:
        return _add_kind(Workspace(root), kind, files, new)
    if evals_yaml.PATH in present:
        new = {name: text for name, text in new.items() if "/schemas/" in name or name == capabilities.PATH}
    _write(root, new, [])
    return Started(list(new), present)


def _add_kind(workspace: Workspace, kind: str, files: dict[str, str], new: dict[str, str]) -> Started:
    if workspace.problems:
        raise BadInput(*workspace.problems)
    present = [name for name in files if workspace.file(name).exists()]
    if kind in workspace.suite_ids:
        return Started([], [], notes=[f"{evals_yaml.PATH} already has a suite '{kind}', so nothing was added."])
    _require_free_paths(workspace, files, present)
    _require_free_ids(workspace, files, new)
    declared = {config.id for config, _ in workspace.capabilities}
    additions = []
    for name, key in _LISTS.items():
        entries = _with_comments(files[name]).get(key, ()) if name in present else ()
        if entries := [entry for entry in entries if key == "suites" or entry["id"] not in declared]:
            additions.append(with_entries(workspace.file(name), key, entries))
    _write(workspace.root, new, additions)
    extended = [change.file.name for change in additions]
    notes = []
    if kind == "agent" and evals_yaml.PATH in present and workspace.config.version < 2:
        notes.append(
            f"The suite runs as it is. Before you switch it to a model, set `version: 2` in {evals_yaml.PATH}."
        )
    return Started(list(new), [], extended, notes)


def _require_free_paths(workspace: Workspace, files: dict[str, str], present: list[str]) -> None:
    """The starter must not run on a user's own file that happens to have the name of one of its own."""
    for name in present:
        if name not in (*_LISTS, profiles.PATH) and "/schemas/" not in name:
            file = workspace.file(name)
            if file.read_text(limits.DATA_FILE_BYTES).splitlines() != files[name].splitlines():
                raise _taken("this file's name", file.at())


def _require_free_ids(workspace: Workspace, files: dict[str, str], new: dict[str, str]) -> None:
    ours = {entry["id"]: entry["python"] for entry in _with_comments(files[capabilities.PATH]).get("capabilities", ())}
    for config, place in workspace.capabilities:
        if config.id in ours and config.python != ours[config.id]:
            raise _taken(f"the capability id '{config.id}'", place)
    for name, text in new.items():
        if name.startswith(instruction_classes.FOLDER) and (found := _with_comments(text)["id"]) in workspace.classes:
            raise _taken(f"the class id '{found}'", workspace.classes[found][1])


def _taken(what: str, place: Place) -> BadInput:
    remedy = "Nothing was changed. Rename yours, or try the starter in an empty folder outside this workspace."
    return bad(f"the starter needs {what}", remedy, place)


def _with_comments(text: str) -> Json:
    from ruamel.yaml import YAML

    yaml = YAML()
    yaml.preserve_quotes = True
    return yaml.load(text)


def _write(root: Path, new: dict[str, str], additions: list[FileEdit]) -> None:
    changes = [*(FileEdit(File.under(root, name), None, text.encode()) for name, text in new.items()), *additions]
    if changes:
        # evals.yaml puts the other files to use, so it is written last.
        write_all(root, sorted(changes, key=lambda change: change.file.name == evals_yaml.PATH))
