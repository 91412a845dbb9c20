"""Setting a workspace up: a suite on one's own product, a starter, an import, and what there is to use."""

from dataclasses import dataclass
from pathlib import Path

from punica_evals_tui.datatypes.errors import BadInput, count
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty, object_or_empty
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.datatypes.messages import is_message_list
from punica_evals_tui.datatypes.starters import KINDS
from punica_evals_tui.hub.targets.resolving import Callables, first_messages
from punica_evals_tui.importing.content import slug
from punica_evals_tui.importing.own_suite import (
    NewSuite,
    answer_fields,
    candidates,
    create_own_suite,
    describe_call,
    models_on_offer,
    set_output,
)
from punica_evals_tui.importing.request import Request
from punica_evals_tui.importing.starting import Started, create_starter, must_name_a_model
from punica_evals_tui.importing.suites import plan_more_cases, plan_new_suite
from punica_evals_tui.workspace.dataset import parse_case
from punica_evals_tui.workspace.file_edits import FileEdit, write_all
from punica_evals_tui.workspace.json_suite import BUILTIN_FILE
from punica_evals_tui.workspace.schemas import schema_text
from punica_evals_tui.workspace.suite import BUILTIN
from punica_evals_tui.workspace.workspace import Workspace

__all__ = [
    "KINDS",
    "CatalogEntry",
    "Imported",
    "NewSuite",
    "Request",
    "Started",
    "answer_fields",
    "candidates",
    "create_own_suite",
    "create_starter",
    "describe_call",
    "import_file",
    "list_capabilities",
    "missing_local_model",
    "models_on_offer",
    "must_name_a_model",
    "schema_text",
    "set_output",
]

_MOST_LINES = 14
_MOST_CHARACTERS = 800
_MOST_MESSAGES = 6


@dataclass(frozen=True)
class Imported:
    """What an import did."""

    suite: str
    # To show: how the file was read, its first case, and what was written.
    lines: list[str]
    edits: list[FileEdit]


@dataclass(frozen=True)
class CatalogEntry:
    """One capability that a workspace can call."""

    id: str
    kind: str
    source: str
    approval: str


def import_file(workspace: Workspace, source: str | Path, request: Request) -> Imported:
    """Nothing is written unless all of it can be."""
    workspace.require_sound()
    file = BUILTIN_FILE if source == BUILTIN else workspace.file(Path(source).resolve())
    suite_id = request.suite or slug("basics" if source == BUILTIN else file.path.stem)
    plan = (plan_more_cases if request.append else plan_new_suite)(workspace, file, request, suite_id)
    if not request.dry_run:
        write_all(workspace.root, plan.edits)
    lines = list(plan.notes)
    if plan.first_case:
        lines += _as_it_will_run(Workspace(workspace.root), suite_id, plan.first_case)
    create, add = ("would create", "would add") if request.dry_run else ("created", "added")
    for edit in plan.edits:
        if edit.before is None:
            lines.append(f"{create} {edit.file.name}")
        elif not request.append:
            lines.append(f"{add} to {edit.file.name}")
    if request.append:
        lines.append(f"{add} {count(plan.cases, 'case')} to the suite '{suite_id}'; {plan.known:,} already there")
    else:
        lines.append(f"{add} the suite '{suite_id}' ({count(plan.cases, 'case')})")
    return Imported(suite_id, lines, [] if request.dry_run else plan.edits)


def _as_it_will_run(workspace: Workspace, suite_id: str, row: JsonObject) -> list[str]:
    """So that a person sees at once whether the file was read rightly."""
    entry = next((suite for suite in workspace.config.suites if suite.id == suite_id), None)
    # After a dry run there is no such suite.
    if entry is None or entry.target.kind != "instructionClass":
        return _preview(row, row["input"])
    try:
        suite = workspace.suite(suite_id)
        messages = first_messages(workspace, suite, parse_case(row, suite.dataset.file, 0))
    except BadInput as error:
        return [*_preview(row, row["input"]), f"warning: it can't run yet: {error}"]
    return _preview(row, [message.to_chat() for message in messages] if messages else row["input"])


def _preview(row: JsonObject, sent: Json) -> list[str]:
    parts: list[tuple[str, Json]] = [("input", sent)]
    if is_message_list(sent):
        parts = [(str(message["role"]), message.get("content") or message.get("tool_calls")) for message in sent]
    if left_out := len(parts[_MOST_MESSAGES:]):
        parts[1 : left_out + 1] = [("...", count(left_out, "more message"))]
    parts += [("then", turn) for turn in list_or_empty(row.get("turns"))]
    for reply in list_or_empty(row.get("recorded"))[:1]:
        parts.append(("recorded", object_or_empty(reply).get("output", reply)))
    parts.append(("expect", row.get("expect", "nothing: a person decides")))
    shown = ["", f"The first case, '{row['id']}', as it will be run:"]
    for name, value in parts:
        first, *others = _shortened(as_text(value))
        shown += [f"  {name:<9} {first}", *(f"{'':<12}{other}".rstrip() for other in others)]
    return [*shown, ""]


def _shortened(text: str) -> list[str]:
    """Keeps the end too, since choices and results stand there."""
    if len(text) > _MOST_CHARACTERS:
        text = f"{text[: _MOST_CHARACTERS // 2]} [...] {text[-_MOST_CHARACTERS // 2 :]}"
    lines = text.split("\n")
    return lines if len(lines) <= _MOST_LINES else [*lines[:5], "[...]", *lines[6 - _MOST_LINES :]]


def list_capabilities(workspace: Workspace) -> list[CatalogEntry]:
    workspace.require_sound()
    catalog = Callables.of(workspace).catalog
    return [
        CatalogEntry(
            endpoint.id,
            endpoint.kind,
            str(endpoint.place or endpoint.settings().get("package", "built in")),
            "step" if endpoint.policy.needs_approval else "none",
        )
        for endpoint in map(catalog.get, catalog.ids)
    ]


def missing_local_model(workspace: Workspace, profile: str | None = None) -> str | None:
    """What to install, where that profile, or the default one, is a local model that can't be loaded."""
    try:
        if profile or workspace.profiles.default.provider == "local":
            Callables.of(workspace).models.named(profile).verify()
    except BadInput as error:
        return str(error)
    return None
