"""What the front ends need to import a file."""

from pathlib import Path

from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.datatypes.jsontext import Json
from punica_evals_tui.importing.appending import append_cases
from punica_evals_tui.importing.preview import first_case, preview
from punica_evals_tui.importing.request import Request
from punica_evals_tui.importing.suite import create_suite, slug
from punica_evals_tui.llm.prompts import first_messages
from punica_evals_tui.workspace.dataset import parse_case
from punica_evals_tui.workspace.json_suite import BUILTIN_FILE
from punica_evals_tui.workspace.suite import BUILTIN
from punica_evals_tui.workspace.workspace import Workspace

__all__ = ["Request", "import_file"]


def import_file(workspace: Workspace, source: str | Path, request: Request) -> list[str]:
    """The lines to show: how the file was read, its first case, and what was written."""
    if workspace.problems:
        raise BadInput(*workspace.problems)
    file = BUILTIN_FILE if source == BUILTIN else workspace.file(Path(source).resolve())
    suite_id = request.suite or slug("basics" if source == BUILTIN else file.path.stem)
    imported = (append_cases if request.append else create_suite)(workspace, file, request, suite_id)
    lines = imported.content.lines
    shown = _as_it_will_run(Workspace(workspace.root), suite_id, first_case(lines)) if lines else []
    return [*imported.content.notes, *shown, *imported.done]


def _as_it_will_run(workspace: Workspace, suite_id: str, line: dict[str, Json]) -> list[str]:
    suite = next((suite for suite in workspace.config.suites if suite.id == suite_id), None)
    if suite is None or suite.target.kind != "instructionClass" or suite.target.id not in workspace.classes:
        return preview(line, None)
    dataset = workspace.file(suite.dataset)
    try:
        case = parse_case(line, dataset, 0, workspace.config.version)
        return preview(line, first_messages(workspace, suite.target.id, case, dataset))
    except BadInput as error:
        return [*preview(line, None), f"warning: it can't run yet: {error}"]
