"""The starters, which are small suites in commented files, and what every `init` does around its suite."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from ruamel.yaml import YAML

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.errors import BadInput, Place, bad, suggest
from punica_evals_tui.datatypes.json_values import JsonObject, list_or_empty, object_or_empty
from punica_evals_tui.datatypes.starters import KINDS
from punica_evals_tui.importing.pictures import starter_pictures
from punica_evals_tui.importing.suites import with_profiles
from punica_evals_tui.workspace import capabilities, environment, evals_yaml, git, profiles
from punica_evals_tui.workspace.file_edits import FileEdit, with_entries, write_all
from punica_evals_tui.workspace.schemas import schema_text
from punica_evals_tui.workspace.workspace import Workspace

_TEMPLATES = Path(__file__).parent.parent / "starters"
_SCHEMAS = ("evals", "llm-profiles", "capabilities", "instruction-class")
_FIRST_SUITE = "support"
CLAUDE: JsonObject = {"id": "claude", "provider": "anthropic", "model": "claude-sonnet-4-6"}


@dataclass(frozen=True)
class Started:
    """What `init` did, and what else the user should know."""

    # None where no suite was added.
    suite: str | None
    edits: list[FileEdit] = field(default_factory=list)
    # Files that were there already, by their path from the root.
    kept: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def created(self) -> list[str]:
        return [edit.file.name for edit in self.edits if edit.before is None]

    @property
    def extended(self) -> list[str]:
        return [edit.file.name for edit in self.edits if edit.before is not None]


def vendor_with_a_key(workspace: Workspace) -> str | None:
    """Going by the environment and `.env`."""
    if workspace.environment.get("OPENAI_API_KEY") or workspace.environment.get("OPENAI_BASE_URL"):
        return "openai"
    return "claude" if workspace.environment.get("ANTHROPIC_API_KEY") else None


def must_name_a_model(workspace: Workspace) -> bool:
    """Whether calls would go to a server of the user's own, with nothing to say which of its models is meant."""
    default = workspace.profiles.default
    return not default.model and not default.connection().is_vendor


def starter_files(profile: str, kind: str | None = None, model: str | None = None) -> dict[str, str]:
    """The text of each file of a new workspace."""
    files = _templates(_TEMPLATES)
    models = files[profiles.PATH].replace("default: local", f"default: {profile}")
    if model and profile == "openai":
        models = models.replace(
            "    provider: openai\n", f"    provider: openai\n    model: {jsontext.readable(model)}\n", 1
        )
    if profile == "claude":
        before, entry = models.split("  # - id: claude\n")
        models = before + "  - id: claude\n" + entry.replace("  #   ", "    ")
        models = models.replace(str(CLAUDE["model"]), jsontext.readable(model) if model else str(CLAUDE["model"]))
    if kind:
        files = _templates(_TEMPLATES / "kinds" / kind)
        models += "\n" + files.pop(profiles.PATH).partition("profiles:\n")[2] if profiles.PATH in files else ""
    return files | {profiles.PATH: models} | schema_files(*_SCHEMAS)


def schema_files(*names: str) -> dict[str, str]:
    return {f".punica/schemas/{name}.json": schema_text(name) for name in names}


def _templates(folder: Path) -> dict[str, str]:
    paths = [path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file()]
    return {
        f".punica/{path.as_posix()}": (folder / path).read_text("utf-8")
        for path in paths
        # Installing the package compiles the starters' Python files.
        if path.parts[0] != "kinds" and "__pycache__" not in path.parts
    }


def create_starter(root: Path, kind: str | None = None, model: str | None = None) -> Started:
    """Overwrites nothing. With a kind, adds that suite to those that the workspace has."""
    if kind is not None and kind not in KINDS:
        raise bad(f"there is no starter '{kind}'", suggest(kind, KINDS))
    workspace = Workspace(root)
    has_suites = workspace.file(evals_yaml.PATH).exists()
    if model and (has_suites or workspace.file(profiles.PATH).exists()):
        raise bad("--model would change what this workspace calls", f"Name the model in {profiles.PATH}.")
    profile = vendor_with_a_key(workspace) or ("openai" if model else "local")
    files = {name: text.encode() for name, text in starter_files(profile, kind, model).items()}
    if kind == "vision":
        files |= starter_pictures()
    present = [name for name in files if workspace.file(name).exists()]
    new = {name: data for name, data in files.items() if name not in present}
    if has_suites:
        # Beside someone's suites, a new profiles file would change which model they call.
        new.pop(profiles.PATH, None)
    if kind:
        return _add_kind(workspace, kind, files, new)
    if has_suites:
        new = {name: data for name, data in new.items() if "/schemas/" in name}
    edits = [FileEdit(workspace.file(name), None, data) for name, data in new.items()]
    return finish(workspace, Started(None if has_suites else _FIRST_SUITE, edits, present))


def _add_kind(workspace: Workspace, kind: str, files: dict[str, bytes], new: dict[str, bytes]) -> Started:
    workspace.require_sound()
    if kind in workspace.suite_ids:
        return Started(kind, notes=[f"{evals_yaml.PATH} already has a suite '{kind}', so nothing was added."])
    own = _templates(_TEMPLATES / "kinds" / kind)
    # The starter must not run on a user's own file that happens to have the name of one of its own.
    for name in files.keys() - new.keys() - {evals_yaml.PATH, profiles.PATH, capabilities.PATH}:
        file = workspace.file(name)
        if "/schemas/" not in name and file.read_bytes(limits.DATA_FILE_BYTES).splitlines() != files[name].splitlines():
            raise _taken("this file's name", file.at())
    edits = [FileEdit(workspace.file(name), None, data) for name, data in new.items()]
    if profiles.PATH not in new:
        listed = [profile.id for profile in workspace.profiles.all]
        if entries := [entry for entry in _entries(own, profiles.PATH, "profiles") if entry["id"] not in listed]:
            edits.append(with_profiles(workspace, [*entries]))
    if capabilities.PATH not in new:
        wanted = {entry["id"]: entry for entry in _entries(own, capabilities.PATH, "capabilities")}
        for config, place in workspace.capabilities:
            if config.id in wanted and wanted.pop(config.id)["python"] != config.python:
                raise _taken(f"the capability id '{config.id}'", place)
        if wanted:
            edits.append(with_entries(workspace.file(capabilities.PATH), "capabilities", list(wanted.values())))
    if evals_yaml.PATH not in new:
        edits.append(with_entries(workspace.file(evals_yaml.PATH), "suites", _entries(own, evals_yaml.PATH, "suites")))
    return finish(workspace, Started(kind, edits))


def _entries(files: dict[str, str], name: str, key: str) -> list[JsonObject]:
    """The entries of a starter's list, with their comments."""
    yaml = YAML()
    yaml.preserve_quotes = True
    content = object_or_empty(yaml.load(files.get(name, "")))
    return [object_or_empty(entry) for entry in list_or_empty(content.get(key))]


def _taken(what: str, place: Place) -> BadInput:
    remedy = "Nothing was changed. Rename yours, or try the starter in an empty folder outside this workspace."
    return bad(f"the starter needs {what}", remedy, place)


def finish(workspace: Workspace, started: Started) -> Started:
    """Keeps `.env` out of git, and writes all the files or none."""
    edits, notes = list(started.edits), list(started.notes)
    keys = workspace.file(environment.PATH)
    if git.is_tracked(workspace.root, environment.PATH):
        notes.append(
            f"Git already tracks {keys.name}. If it holds keys, run `git rm --cached {keys.name}`, and replace them."
        )
    # A folder of that name is a virtual environment.
    elif not keys.path.is_dir() and _git_would_take_keys(workspace):
        edits.append(_ignoring_keys(workspace))
        notes.append(f"{keys.name} is where keys go, so it is now in .gitignore.")
    # evals.yaml puts the other files to use, so it is written last.
    edits.sort(key=lambda edit: edit.file.name == evals_yaml.PATH)
    write_all(workspace.root, edits)
    return replace(started, edits=edits, notes=notes)


def _git_would_take_keys(workspace: Workspace) -> bool:
    if git.is_repository(workspace.root):
        return not git.is_ignored(workspace.root, environment.PATH)
    # It may become a repository later.
    ignored = workspace.file(".gitignore")
    is_listed = ignored.exists() and b".env" in ignored.read_bytes(limits.YAML_BYTES).split()
    return workspace.file(environment.PATH).exists() and not is_listed


def _ignoring_keys(workspace: Workspace) -> FileEdit:
    file = workspace.file(".gitignore")
    before = file.read_bytes(limits.YAML_BYTES) if file.exists() else None
    newline = b"\r\n" if before and b"\r\n" in before else b"\n"
    start = before + newline if before and not before.endswith(b"\n") else before or b""
    return FileEdit(file, before, start + environment.PATH.encode() + newline)
