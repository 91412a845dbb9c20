"""Tell which kind of file is being imported, and read it."""

import re

from punica_evals_tui.datatypes import jsontext, limits
from punica_evals_tui.datatypes.errors import bad, some
from punica_evals_tui.datatypes.json_values import JsonObject, object_or_empty
from punica_evals_tui.gateway import secrets
from punica_evals_tui.importing.content import Content, Destination, Line, checks_and_gate
from punica_evals_tui.importing.csv_table import read_csv
from punica_evals_tui.importing.mapping import to_content
from punica_evals_tui.importing.questions import without_system_message
from punica_evals_tui.importing.request import Request
from punica_evals_tui.importing.spans import holds_traces
from punica_evals_tui.importing.table import is_one_object, only_wanted_rows, read_json_rows
from punica_evals_tui.importing.traces import read_traces
from punica_evals_tui.workspace import capabilities
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.json_suite import engines_of, parse_json_suite
from punica_evals_tui.workspace.workspace import Workspace

_JSON = (".json", ".jsonc")
_JSONL = (".jsonl", ".ndjson")
_CSV = (".csv", ".tsv", ".txt")
_YAML = (".yaml", ".yml")


def read_content(workspace: Workspace, file: File, request: Request, suite_id: str, to: Destination) -> Content:
    suffix = file.path.suffix.lower()
    if suffix not in _JSON + _JSONL + _CSV + _YAML:
        remedy = "Give a .json, .csv or .jsonl file, or a promptfooconfig.yaml. Save a spreadsheet as CSV UTF-8."
        raise bad("this kind of file can't be imported", remedy, file.at())
    secrets.register_environment(environment=workspace.environment)
    if suffix not in _YAML and holds_traces(file):
        return read_traces(file, request, to)
    text = file.read_text(limits.DATA_FILE_BYTES)
    is_document = suffix in _JSON and is_one_object(text)
    keys = _keys_at_the_top(text) if is_document and not request.rows else set()
    if suffix in _YAML or (keys & {"providers", "targets"} and keys & {"prompts", "tests", "redteam"}):
        from punica_evals_tui.importing.promptfoo.suite import read_config

        request.require_only("a promptfoo config", file, "skip_unsupported")
        return read_config(workspace, file, suite_id, request.skip_unsupported)
    if "prompts" in keys:
        request.require_only("a JSON suite, which has fixed fields", file, "target", "output", "append")
        return _from_json_suite(workspace, file, request, suite_id, to)
    if request.skip_unsupported or (request.rows and suffix in _CSV):
        flag = "--skip-unsupported" if request.skip_unsupported else "--rows"
        raise bad(f"{flag} does not apply to this table", "Leave it out.", file.at())
    if suffix in _CSV:
        table = read_csv(file, text, request)
    else:
        table = read_json_rows(file, text, request, as_document=is_document)
    if request.skip_line:
        table.notes.append(f"left out any row that starts on line {some(map(str, request.skip_line), 12)}")
    return to_content(only_wanted_rows(table, request), request, to, workspace)


def _keys_at_the_top(text: str) -> set[str]:
    """A JSON suite may have comments, and then any key may be at the top."""
    document = jsontext.json_or_text(text)
    return set(document) if isinstance(document, dict) else set(re.findall(r'"(\w+)"\s*:', text))


def _from_json_suite(workspace: Workspace, file: File, request: Request, suite_id: str, to: Destination) -> Content:
    if request.recorded:
        raise bad("a JSON suite has no recorded answers", "Leave out --output.", file.at())
    parsed = parse_json_suite(file)
    notes = ["input <- prompt or messages; id, category, expect and skip as they are"]
    lines = []
    for case in parsed.dataset.cases.values():
        question = without_system_message(case.input) if to.has_system_prompt else case.input
        if question != case.input:
            notes.append("left out the cases' system messages, so the target's own is sent")
        row: JsonObject = {"id": case.id, "input": question, "expect": case.expect, "category": case.category}
        lines.append(Line(file.at(case.line), row | {"skip": True} if case.skip else row))
    has_rubrics = any("judge" in object_or_empty(line.row["expect"]) for line in lines)
    if has_rubrics:
        notes.append("expect.judge <- judge, which the default profile grades")
    place = file.at(parsed.lines.get(("evaluator",)))
    engines, declared = engines_of(parsed.content, file, "" if has_rubrics else None, place)
    # As when the file itself is run, every prompt must pass.
    content = Content(lines, notes, is_test_suite=True, minimum=1)
    content.engines = [entry for entry in engines if entry["id"] in ("assert", "judge")]
    if parsed.content.model:
        content.prompt["expertModelId"] = parsed.content.model
    if declared and parsed.content.evaluator:
        engines[-1] = {"id": f"{suite_id}-evaluator"}
        module = workspace.file(file.path.parent / parsed.content.evaluator).name
        content.capabilities.append({"id": f"evals.{suite_id}-evaluator.score", "python": f"{module}:evaluate"})
        notes.append(f"the evaluator is the engine '{suite_id}-evaluator', in {capabilities.PATH}")
    # An evaluator's metrics are unknown, so it is listed with no threshold.
    content.suite["engines"] = checks_and_gate(engines)["engines"]
    return content
